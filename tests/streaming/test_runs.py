"""Streams from end to end: campaigns, presets, reproducers and the state machine."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

import lsqcheck
from benchmarks.solvers.streaming import CORRECT_SOLVERS, FAULTY_SOLVERS, GivensFit, RecomputingFit
from benchmarks.streaming import iterate_measurements
from lsqcheck.worker.presets.streaming_presets import PRESETS, fit_rolling_ols
from lsqcheck.worker.streaming import replay_calls
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.streams import ADD_ROW, REMOVE_ROW, SOLVE
from tests.helpers import read_saved_report

FAULTS_BY_NAME = {spec.name: spec for spec in FAULTY_SOLVERS}
STALE_SOLVER_SOURCE = """\
import numpy as np

class Fit:
    def __init__(self, column_count):
        self.rows, self.x = [], None

    def add_row(self, a, y):
        self.rows, self.x = [*self.rows, (*a, y)], None

    def remove_row(self, a, y):
        self.rows.remove((*a, y))

    def solve(self):
        if self.x is None:
            rows = np.array(self.rows)
            self.x = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-14)[0]
        return self.x
"""


def run_reproducer(finding):
    command = [sys.executable, f"lsqcheck-out/{finding['reproducer']}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("spec", CORRECT_SOLVERS, ids=lambda spec: spec.name)
def test_a_correct_solver_passes(spec):
    contract = Contract.from_keywords({**spec.contract, "max_rows": 24})
    measurements = islice(iterate_measurements(spec, contract, seed=0), 30)
    statuses = [measurement.get_verdict(contract).status for measurement in measurements]
    assert "fail" not in statuses
    assert statuses.count("pass") >= 10


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("lag", "belongs to row i - 1"),
        ("long-window", "window + 1 rows"),
        ("never-removes", "no row is removed"),
        ("downdating", "--history-dependent"),
    ],
)
def test_a_planted_fault_gets_its_cause(name, statement):
    spec = FAULTS_BY_NAME[name]
    report = lsqcheck.check(
        spec.create_solver(), cases=10, max_rows=16, max_cols=2, **spec.contract
    )
    assert statement in report.findings[0].diagnosis


def test_a_class_without_remove_row_is_rebuilt_from_the_remaining_rows():
    calls = np.array([ADD_ROW, ADD_ROW, SOLVE, REMOVE_ROW, SOLVE])
    x = replay_calls(GivensFit, np.ones((5, 1)), np.array([1.0, 3, 0, 0, 0]), calls)["x"]
    np.testing.assert_allclose(x[:, 0], [np.nan, np.nan, 2, np.nan, 3])


@pytest.mark.slow
def test_rolling_ols_is_shown_to_keep_the_error_of_a_removed_row(working_directory):
    contract = {**PRESETS["statsmodels-rolling"].contract, "skip": "extreme-scales"}
    lsqcheck.check(fit_rolling_ols, cases=10, out="lsqcheck-out", **contract)
    finding = read_saved_report()["findings"][0]
    assert finding["cause"] == "removed-rows"
    assert finding["shape"][0] <= 8
    assert "FAIL" in run_reproducer(finding).stderr


@pytest.mark.slow
def test_the_reproducer_of_an_incremental_failure_replays_the_shortest_calls(cli, tmp_path):
    solver_path = tmp_path / "stale.py"
    solver_path.write_text(STALE_SOLVER_SOURCE)
    assert cli("run", "stale.py:Fit", "--incremental", "--cases", 6).exit_code == 1
    finding = read_saved_report()["findings"][0]
    assert finding["shape"][0] <= 6  # At most three rows are added; then solve, remove_row, solve.
    assert "FAIL" in run_reproducer(finding).stderr
    solver_path.write_text(STALE_SOLVER_SOURCE.replace("if self.x is None", "if True"))
    assert run_reproducer(finding).returncode == 0


def test_the_state_machine_passes_a_correct_class():
    solve_counts = []

    class CountingFit(RecomputingFit):
        def solve(self):
            solve_counts.append(len(self.rows))
            return super().solve()

    machine = lsqcheck.create_state_machine(CountingFit, weights=True, ridge=True)
    run_state_machine_as_test(machine, settings=settings(max_examples=10, stateful_step_count=15))
    assert solve_counts


def test_the_state_machine_shrinks_a_failure_to_the_shortest_calls():
    machine = lsqcheck.create_state_machine(FAULTS_BY_NAME["ignores-removals"].create_solver())
    phases = [Phase.generate, Phase.shrink]
    with pytest.raises(AssertionError, match="wrong") as raised:
        run_state_machine_as_test(machine, settings=settings(stateful_step_count=8, phases=phases))
    notes = "\n".join(raised.value.__notes__)
    assert [notes.count(f".{name}(") for name in ("add_row", "remove_row", "solve")] == [2, 1, 1]


def test_the_state_machine_refuses_a_function():
    with pytest.raises(lsqcheck.UsageError, match="add_row and solve"):
        lsqcheck.create_state_machine(np.linalg.lstsq)


def test_a_stale_solution_is_not_taken_for_the_error_of_a_removed_row():
    spec = FAULTS_BY_NAME["stale-solution"]
    report = lsqcheck.check(spec.create_solver(), cases=6, **spec.contract)
    assert {finding.cause for finding in report.findings} == {"unknown"}
