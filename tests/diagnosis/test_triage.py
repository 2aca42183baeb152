"""Whole campaigns, for what needs the shrinker, a session or the report."""

import itertools

import numpy as np
import pytest

import lsqcheck
from benchmarks.detection import load_solver_specs, run_solver_specs
from benchmarks.solvers import faulty
from lsqcheck.engine import minimization, triage
from lsqcheck_properties.diagnosis import causes
from lsqcheck_properties.triage import advice
from tests.helpers import SMALL_OPTIONS, double_when_wide, solve_correctly


def run_check(solver, **keywords):
    return lsqcheck.check(solver, database=False, **SMALL_OPTIONS | keywords)


@pytest.fixture(autouse=True)
def no_time_limits(monkeypatch):
    monkeypatch.setattr(triage, "STAGE_SECONDS", dict.fromkeys(triage.STAGE_SECONDS, 3600.0))


@pytest.fixture
def brief_shrinking(monkeypatch):
    monkeypatch.setattr(minimization, "SHRINKING_BUDGET", 100)


def test_the_experiment_describes_the_example_that_is_shown():
    report = run_check(lambda A, b: solve_correctly(A * (np.abs(A).max() > 2.0**-40), b))
    (finding,) = report.findings
    assert (finding.cause, finding.shape) == ("scale", (1, 1))
    assert 2.0**-40 <= finding.number <= 2.0**-39
    exponent = np.frexp(finding.example.problem.to_problem().A)[1].item()
    assert finding.experiment == f"The example passes when A is multiplied by 2^{-exponent}."
    assert finding.experiment in " ".join(str(report).split())
    assert (finding.remedy, finding.repeats) == (["--skip extreme-scales"], (20, 20))


def test_shrinking_does_not_end_on_a_degenerate_input_with_another_fault():
    def solve(A, b):
        is_faulty = A.shape[1] >= 4 or A.size == 1
        return solve_correctly(A, b) * (2 if is_faulty else 1)

    assert run_check(solve).findings[0].shape[1] == 4


def test_an_exception_is_shown_with_its_traceback(brief_shrinking):
    def estimate_variance(degrees_of_freedom):
        return 1 / degrees_of_freedom

    def solve(A, b):
        return solve_correctly(A, b) + 0 * estimate_variance(len(A) - A.shape[1])

    (finding,) = run_check(solve).findings
    assert finding.title == "raises ZeroDivisionError (as many rows as unknowns)"
    assert "in estimate_variance" in finding.example.traceback[-1]


def test_a_failure_that_does_not_recur_keeps_the_call_before_it():
    calls = itertools.count()
    report = run_check(lambda A, b: solve_correctly(A, b) * (np.nan if next(calls) == 9 else 1))
    (finding,) = report.findings
    assert (finding.failures, finding.repeats) == (1, (0, 20))
    assert finding.example.before


def test_a_stale_cache_is_shown_with_the_call_that_filled_it(brief_shrinking):
    cache = {}

    def solve(A, b):
        if cache.get("shape") != A.shape:
            cache.update(shape=A.shape, A=A.copy())
        return solve_correctly(cache["A"], b)

    finding = run_check(solve).findings[0]
    assert (finding.cause, "previous call" in finding.experiment) == ("state", True)
    assert finding.example.before.A != finding.example.problem.A


def test_a_suggested_cutoff_holds_on_another_seed(brief_shrinking):
    def solve(A, b):
        return np.linalg.lstsq(A, b, rcond=1e-7)[0]

    assert run_check(solve).remedy == ["--rcond 1e-07"]
    assert run_check(solve, rcond=1e-7, seed=1).ok


@pytest.mark.parametrize("error", [OverflowError, KeyError])
@pytest.mark.parametrize(
    ("module", "name"),
    [
        (minimization, "shrink_failure"),
        (causes, "Diagnosis"),
        (causes.invocation, "vary_rounding"),
        (advice, "find_clearing_relaxations"),
        (triage, "iter_facts"),
    ],
)
def test_an_internal_error_loses_no_verdict(monkeypatch, module, name, error):
    def solve(A, b):
        return double_when_wide(A, b) * (1 if b.flags.c_contiguous else 3)

    def raise_error(*_):
        raise error

    monkeypatch.setattr(minimization, "SHRINKING_BUDGET", 0)
    monkeypatch.setattr(module, name, raise_error)
    report = run_check(solve, cases=60)
    assert 0 < report.counts.failed == sum(finding.failures for finding in report.findings)


def test_a_short_run_catches_the_planted_faults_of_layout():
    common = load_solver_specs("layout", package=faulty)[:4]
    reports = run_solver_specs(common, cases=150, triage_seconds=0)
    assert [report.ok for report in reports] == [False] * 4
