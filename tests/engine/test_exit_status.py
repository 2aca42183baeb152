"""A pass must be true, and so must the advice that comes with a failure."""

import time

import numpy as np
import pytest

import lsqcheck
from lsqcheck_properties.generation.families.registry import FAMILIES
from tests.helpers import (
    SMALL_OPTIONS,
    double_when_wide,
    read_saved_report,
    solve_correctly,
    write_solver_file,
)

pytestmark = pytest.mark.slow


def refuse_when(condition):
    def solve(A, b):
        if condition(*A.shape):
            raise NotImplementedError("not this shape")
        return solve_correctly(A, b)

    return solve


def slow_down(solve, seconds_per_call, monkeypatch):
    """Return `solve`, wrapped so that each call advances `time.time`, and the list of its calls."""
    get_time, shapes = time.time, []
    monkeypatch.setattr(time, "time", lambda: get_time() + seconds_per_call * len(shapes))

    def solve_slowly(A, b):
        shapes.append(A.shape)
        return solve(A, b)

    return solve_slowly, shapes


def test_refusals_are_counted_apart_from_passes():
    report = lsqcheck.check(refuse_when(lambda m, n: m < n), **SMALL_OPTIONS)
    assert report.ok
    assert report.unsupported == SMALL_OPTIONS["cases"] - report.cases > 0
    assert "not this shape" in str(report)


@pytest.mark.parametrize(
    ("condition", "shortfall"),
    [(lambda m, n: n > 1, "little-judged"), (lambda m, n: True, "nothing-decided")],
)
def test_run_that_judged_little_is_no_pass(condition, shortfall):
    report = lsqcheck.check(refuse_when(condition), **SMALL_OPTIONS)
    assert (report.exit_status, report.shortfall) == (2, shortfall)
    assert str(report).startswith("UNDECIDED")


def test_contract_that_decides_nothing_is_no_pass():
    assert lsqcheck.check(solve_correctly, tolerance=0.2, **SMALL_OPTIONS).exit_status == 2


@pytest.mark.parametrize(("answer_count", "exit_status"), [(20, 2), (160, 0)])
def test_max_time_passes_only_once_every_family_has_run(answer_count, exit_status, monkeypatch):
    solve, _ = slow_down(solve_correctly, 1000, monkeypatch)
    report = lsqcheck.check(solve, max_time=1000 * answer_count, **SMALL_OPTIONS)
    assert (report.stopped, report.exit_status) == ("max-time", exit_status)
    assert (report.table.keys() >= FAMILIES.keys()) == report.ok
    assert "--max-time" in str(report)


def test_pass_states_what_it_decided():
    def solve_with_rank(A, b):
        return {"x": solve_correctly(A, b), "rank": min(A.shape)}

    report = lsqcheck.check(solve_with_rank, rcond=3e-5, full_rank=True, **SMALL_OPTIONS)
    coverage = report.coverage
    assert (coverage.max_rows, coverage.max_cols, coverage.outputs) == (12, 6, ["x", "rank"])
    assert 10 < coverage.max_condition < 1 / 3e-5


def test_no_advice_merely_hides_a_failure():
    def add_two_percent(A, b):
        return solve_correctly(A, b) * (1.02 if A.shape[1] > 2 else 1)

    report = lsqcheck.check(add_two_percent, tolerance=3e-4, **SMALL_OPTIONS)
    assert report.findings
    assert not any(finding.remedy for finding in report.findings)


def test_no_advice_rests_on_the_shapes_of_a_few_failures():
    def double_for_six_columns(A, b):
        return solve_correctly(A, b) * (2 if A.shape[1] == 6 else 1)

    report = lsqcheck.check(double_for_six_columns, cases=40, max_cols=6)
    assert report.findings
    assert "--tall" not in report.remedy


def test_missed_rank_is_backward_stable():
    report = lsqcheck.check(lambda A, b: np.linalg.lstsq(A, b, rcond=1e-17)[0], **SMALL_OPTIONS)
    assert [finding.cause for finding in report.findings] == ["missed-rank"]
    assert [report.promises[name].status for name in ("stable", "forward")] == ["pass", "fail"]


def test_triage_of_a_slow_solver_stops_at_its_deadline(monkeypatch):
    solve, shapes = slow_down(double_when_wide, 10, monkeypatch)
    assert lsqcheck.check(solve, **SMALL_OPTIONS).findings
    assert len(shapes) < SMALL_OPTIONS["cases"] + 20


def test_comparison_says_that_it_narrowed_the_problems(cli):
    assert "narrowed" in cli("compare", "numpy", "scipy-lsmr", "--cases", 20).output


def test_workaround_for_scipy_comes_before_the_advice(cli):
    flags = "--cases", 400, "--max-rows", 24, "--max-cols", 8, "--dtype", "float64"
    result = cli("run", "scipy-gelsy", *flags)
    findings = read_saved_report()["findings"]  # A wrong x and a wrong rank are separate findings.
    assert {finding["cause"] for finding in findings} == {"missed-rank"}
    for finding in findings:
        assert list(finding["cure"]["options"]) == ["cond"]
        assert finding["cure"]["tried"] == finding["failures"]
    assert result.output.index("cond=") < result.output.index("--full-rank")


def test_crash_that_starts_at_a_size_is_diagnosed(cli):
    solver = write_solver_file("if len(A) > 20: os._exit(3)")
    cli("run", solver, "--cases", 40, "--max-rows", 40, "--max-cols", 4)
    (finding,) = read_saved_report()["findings"]
    assert (finding["symptom"], finding["cause"], finding["number"]) == ("crashes", "size", 21)
