"""Campaigns on a user's own strategy."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lsqcheck
from tests.helpers import read_saved_report, solve_correctly, write_solver_file

ENTRIES = st.integers(1, 50).map(float)
SYSTEMS = st.tuples(arrays(float, (4, 2), elements=ENTRIES), arrays(float, 4, elements=ENTRIES))


def test_the_strategy_gives_the_problems_and_shrinks_them():
    def double_when_b_is_large(A, b):
        return solve_correctly(A, b) * (2 if b[2] > 20 else 1)

    report = lsqcheck.check(double_when_b_is_large, problems=SYSTEMS, cases=100)
    assert (report.cases, set(report.table)) == (100, {"strategy"})
    A, b = report.findings[0].example.problem.to_problem()
    assert (A.shape, A.max() <= 2, b.tolist()) == ((4, 2), True, [1, 1, 21, 1])


def test_a_strategy_with_few_problems_passes_on_those_and_gains_the_contracts_forms():
    seen_weights = []

    def solve_weighted(A, b, weights):
        seen_weights.extend(weights)
        return solve_correctly(A * weights[:, None] ** 0.5, b * weights**0.5)

    systems = st.tuples(st.just([[1, 0], [0, 1], [1, 1]]), st.permutations([1, 2, 4]))
    report = lsqcheck.check(solve_weighted, problems=systems, weights=True)
    assert (report.ok, report.cases, report.not_run) == (True, 6, 0)
    assert np.ptp(seen_weights) > 0


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (3, "not a Hypothesis strategy"),
        (st.booleans(), r"must give \(A, b\), not a bool"),
        (st.just((np.eye(2), np.ones(3))), r"b\.shape\[0\] is 3"),
        (st.just((np.eye(2), np.eye(2))), r"within the contract.*b \(2, 2\)"),
    ],
)
def test_the_error_for_an_unusable_strategy_names_the_cause(strategy, message):
    with pytest.raises(lsqcheck.UsageError, match=message):
        lsqcheck.check(solve_correctly, problems=strategy)


def test_the_command_takes_a_strategy_from_a_file(cli):
    Path("mine.py").write_text(
        "from lsqcheck.strategies import problems\nwide = problems(shape='wide')"
    )
    solver = write_solver_file("if not is_wide(A): return 0")
    options = ("--cases", 15, "--min-cols", 3, "--max-rows", 2)
    assert cli("run", solver, "--strategy", "mine.py:wide", *options).exit_code == 0
    assert list(read_saved_report()["table"]) == ["strategy"]
