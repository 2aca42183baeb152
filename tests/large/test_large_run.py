"""`--large` from the plan to the reproducer, at small sizes of the constructions."""

import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import lsqcheck
from benchmarks.solvers import large_solvers
from lsqcheck.errors import UsageError
from lsqcheck_properties.large.construction import LARGE_FAMILIES
from lsqcheck_properties.large.plan import plan_large_run
from lsqcheck_properties.model.contract import Contract
from tests.helpers import read_saved_report, solve_correctly, write_solver_file

SMALL_RUN = {"large": True, "max_rows": 2000, "max_cols": 60, "cases": 8}


def list_constructions(count, **keywords):
    contract = Contract.from_keywords(keywords)
    problems = islice(plan_large_run(contract, [contract], seed=0), count)
    return [problem.construction for problem in problems]


def test_the_plan_starts_at_100_000_rows_and_covers_each_family_and_residual():
    constructions = list_constructions(4, sparse=True)
    assert len({construction.family for construction in constructions}) == 4
    assert {construction.residual for construction in constructions} == {"zero", "small", "large"}
    assert {construction.shape[0] for construction in constructions} == {100_000}


def test_the_plan_obeys_the_contract():
    sizes = {"min_rows": 3001, "max_rows": 3001, "min_cols": 70, "max_cols": 70}
    dtypes = ["float32", "int64"]
    constructions = list_constructions(6, operator=True, full_rank=True, dtype=dtypes, **sizes)
    assert {(c.shape, c.dtype, c.container) for c in constructions} == {
        ((3001, 70), "float32", "operator")
    }
    assert not any(LARGE_FAMILIES[c.family].is_deficient for c in constructions)
    assert max(c.stiffness for c in list_constructions(6, max_condition=100, max_rows=500)) <= 100


@pytest.mark.parametrize(
    ("solver", "keywords"),
    [
        (solve_correctly, {"min_norm": True}),
        (large_solvers.solve_lsqr, {"operator": True, "min_norm": True, "tolerance": 1e-10}),
        (large_solvers.solve_sparse_lu, {"sparse": True, "ridge": True}),
    ],
)
def test_correct_solvers_pass(solver, keywords):
    report = lsqcheck.check(solver, **SMALL_RUN, **keywords)
    assert (report.ok, report.cases, report.decided) == (True, 8, 8)
    assert report.coverage.max_rows == 2000


def test_an_intercept_is_judged():
    def fit_with_offset(A, b, offset):
        x = solve_correctly(A - A.mean(axis=0), b - b.mean())
        return {"x": x, "intercept": (b - A @ x).mean() + offset, "residuals": b}

    keywords = {**SMALL_RUN, "intercept": True, "max_condition": 1000}
    assert lsqcheck.check(fit_with_offset, options={"offset": 0}, **keywords).ok
    assert not lsqcheck.check(fit_with_offset, options={"offset": 0.01}, **keywords).ok


def test_the_normal_equations_fail_on_a_small_residual():
    def solve_normal_equations(A, b):
        return np.linalg.solve(A.T @ A, A.T @ b)

    assert not lsqcheck.check(solve_normal_equations, full_rank=True, **SMALL_RUN).ok
    assert lsqcheck.check(
        solve_normal_equations, full_rank=True, accuracy="squared", **SMALL_RUN
    ).ok


def test_a_refusal_is_no_pass_and_fail_fast_stops():
    def refuse_problem(A, b):
        if len(b) > 100:
            raise NotImplementedError("too large")
        return solve_correctly(A, b)

    report = lsqcheck.check(refuse_problem, **SMALL_RUN)
    assert (report.exit_status, report.unsupported) == (2, 8)
    report = lsqcheck.check(lambda A, b: solve_correctly(A, b) * 2, fail_fast=True, **SMALL_RUN)
    assert (report.stopped, report.cases, report.findings[0].shape[1]) == ("fail-fast", 1, 16)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": True}, "--large cannot be combined with --weights"),
        ({"dtype": "complex128"}, "needs dtype float64 or float32"),
        ({"only": "random"}, "'random' is not a family of --large"),
        ({"only": "smoother"}, "no dense family"),
        ({"max_cols": 3}, "needs 16 columns"),
        ({"min_rows": 10**6, "min_cols": 10**4}, "500,000,000 entries"),
        ({"rcond": 0.5, "max_rows": 200}, "has an unambiguous rank"),
        ({"hunt": 1}, "--large cannot be combined with --hunt"),
    ],
)
def test_an_impossible_run_is_refused(keywords, message):
    with pytest.raises(UsageError, match=message):
        lsqcheck.check(solve_correctly, large=True, **keywords)


@pytest.mark.slow
def test_a_finding_shrinks_and_its_reproducer_and_case_fail_until_the_fix(cli):
    body = "A = A.toarray()\nif len(b) > 300 and not os.environ.get('FIXED'):\n    b = b * 1.001"
    solver = write_solver_file(body)
    flags = ["--large", "--sparse", "--max-rows", "2000", "--max-cols", "60", "--cases", "4"]
    assert cli("run", solver, *flags).exit_code == 1
    (finding,) = read_saved_report()["findings"]
    assert 300 < finding["shape"][0] <= 600
    assert finding["facts"][0].startswith("It passes with shape")
    case, script = (Path("lsqcheck-out", finding[key]) for key in ("case", "reproducer"))
    assert case.stat().st_size < 3000
    for is_fixed in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FIXED", "1" if is_fixed else "")
            expected_status = 0 if is_fixed else 1
            process = subprocess.run([sys.executable, script], capture_output=True, text=True)
            assert (process.returncode, "error" in process.stdout) == (expected_status, True)
            assert cli("replay", case, solver).exit_code == expected_status
