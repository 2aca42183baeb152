"""What a campaign reports about a solver beside its findings."""

import numpy as np
import pytest

import lsqcheck
from benchmarks.detection import group_by_contract, load_solver_specs, run_solver_specs
from lsqcheck.engine import minimization
from tests.helpers import SMALL_OPTIONS, solve_correctly


@pytest.fixture(autouse=True)
def no_shrinking(monkeypatch):
    monkeypatch.setattr(minimization, "SHRINKING_BUDGET", 0)


def run_check(solver, **keywords):
    return lsqcheck.check(solver, database=False, **SMALL_OPTIONS | keywords)


def test_the_observed_guarantees_and_cutoff_are_reported():
    report = run_check(lambda A, b: np.linalg.lstsq(A, b, rcond=1e-7)[0], cases=600)
    (cutoff,) = report.cutoffs
    assert 1e-9 < cutoff.dropped <= 1e-7 < cutoff.kept < 1e-5
    assert report.promises["min-norm"].status == "pass"
    assert report.promises["scale-invariant"].status == "fail"
    assert report.lost_digits.count > 0


def test_a_forward_stable_solver_is_told_its_accuracy_class():
    report = run_check(lambda A, b: np.linalg.pinv(A, rcond=1e-14) @ b, cases=600)
    assert [report.promises[name].status for name in ("stable", "forward")] == ["fail", "pass"]
    assert report.remedy == ["--accuracy forward"]


def test_silent_single_precision_suggests_its_dtype():
    report = run_check(lambda A, b: solve_correctly(A, b).astype(np.float32), cases=60)
    assert "--dtype float32" in str(report)


def test_what_a_lazy_result_raises_is_the_solvers_error():
    class LazyResult:
        def __array__(self, *_, **__):
            raise np.linalg.LinAlgError("  at frame\n" * 99 + "singular")

    report = run_check(lambda A, b: solve_correctly(A, b) if len(A) > 1 else LazyResult(), cases=60)
    (finding,) = report.findings
    assert (finding.symptom, finding.example.message) == ("raises", "LinAlgError: singular")


def test_the_libraries_that_a_wrapper_imports_are_recorded():
    report = run_check(lambda A, b: solve_correctly(A, b), cases=1)
    assert report.environment["imports"] == f"pytest {pytest.__version__}"


def test_a_library_that_a_wrapper_imports_in_its_body_is_recorded():
    def solve(A, b):
        import scipy.linalg

        return scipy.linalg.lstsq(A, b)[0]

    assert "scipy 1." in run_check(solve, cases=1).environment["imports"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "specs", group_by_contract(load_solver_specs("correct")), ids=lambda specs: specs[0].name
)
def test_correct_solvers_are_not_blamed(specs):
    reports = run_solver_specs(specs, cases=50, triage_seconds=0)
    assert [report.solver.name for report in reports if not report.ok] == []
