"""The accuracy test, and the statistics of a comparison."""

from pathlib import Path

import numpy as np
import pytest

import lsqcheck
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.triage.accuracy import AccuracyStatistics, ErrorPair, quantize
from tests.helpers import QUICK_FLAGS, read_saved_report, write_solver_file

SMALL, TALL = (Problem.from_system(np.ones((m, 1)), np.ones(m)) for m in (5, 200))
PERTURB = "return solve_correctly(A, b) * (1 + 60 * 2.0**-52 * (-1) ** np.arange(A.shape[1]))"


def estimate_ratios(small_loss, tall_loss):
    """Return estimates by size class, for errors that scatter by a factor of about 2."""
    rng, statistics = np.random.default_rng(0), AccuracyStatistics()
    for problem, count, loss in ((SMALL, 2000, small_loss), (TALL, 150, tall_loss)):
        for error, reference in rng.lognormal(1, 0.7, (count, 2)):
            pair = ErrorPair(problem, SolverResult(), quantize(loss * error), quantize(reference))
            statistics.add_pair(pair)
    return {estimate.size_class: estimate for estimate in statistics.estimate_ratios()}


@pytest.mark.parametrize(
    ("small_loss", "tall_loss", "expected"),
    [
        (1, 1, []),
        (1.4, 1.4, []),
        (0.01, 0.01, []),
        (1.8, 1.8, ["all problems"]),
        (1, 4, ["m >= 100"]),
    ],
)
def test_only_a_significant_loss_exceeds_the_ratio(small_loss, tall_loss, expected):
    estimates = estimate_ratios(small_loss, tall_loss)
    assert [name for name, estimate in estimates.items() if estimate.exceeds(1.5)] == expected


def test_large_loss_is_not_clipped():
    estimate = estimate_ratios(100, 100)["all problems"]
    assert estimate.lower < 100 < estimate.upper < 120


@pytest.mark.slow
def test_passing_solver_fails_against_its_more_accurate_baseline(cli):
    command = "run", write_solver_file("pass"), *QUICK_FLAGS, "--baseline", "known.json"
    assert cli(*command, "--update-baseline").exit_code == 0
    assert cli(*command).exit_code == 0
    write_solver_file(PERTURB)
    assert cli(*command).exit_code == 1
    report = lsqcheck.load_report("lsqcheck-out/report.json")
    assert not report.findings
    assert report.accuracy.example.error > 10 * report.accuracy.example.reference_error
    assert cli(*command, "--seed", 7).exit_code == 1
    assert cli(*command, "--max-error-ratio", 500).exit_code == 0


@pytest.mark.slow
def test_comparison_shows_a_loss_and_fails_only_past_the_ratio(cli):
    solvers = write_solver_file("pass", "old.py"), write_solver_file(PERTURB, "new.py")
    assert cli("compare", *solvers, *QUICK_FLAGS, "--max-error-ratio", 2).exit_code == 1
    assert cli("compare", *solvers, *QUICK_FLAGS).exit_code == 0
    old, new = map(lsqcheck.load_report, sorted(Path("lsqcheck-out").glob("*/report.json")))
    assert old.digits[0].median > new.digits[0].median + 1
    assert new.accuracy.ratios[0].lower > 10
    assert 0 < old.seconds_per_solve < 1


@pytest.mark.slow
@pytest.mark.usefixtures("no_triage")
def test_loose_solver_does_not_remove_the_hard_problems_of_a_comparison(cli):
    solver = write_solver_file("if np.linalg.cond(A) > 1e7: return np.zeros(A.shape[1])")
    flags = *QUICK_FLAGS, "--full-rank", "--tall", "--skip", "extreme-scales"
    assert cli("compare", "scipy-lsmr", solver, *flags).exit_code == 1
    (directory,) = Path("lsqcheck-out").glob("2-*")
    assert read_saved_report(directory)["findings"]


def test_ratio_without_a_reference_is_refused():
    with pytest.raises(lsqcheck.UsageError, match="needs errors to compare with"):
        lsqcheck.check(np.linalg.lstsq, max_error_ratio=2)
