"""The targeted search."""

from itertools import islice

import numpy as np
import pytest

import lsqcheck
from lsqcheck.engine import minimization, targeted_search
from tests.helpers import solve_correctly


@pytest.fixture
def limit_shards(monkeypatch):
    """A function that ends the search after a number of shards, so that it is repeatable."""
    generate_shards = targeted_search._generate_shards
    monkeypatch.setattr(minimization, "SHRINKING_BUDGET", 0)
    return lambda count: monkeypatch.setattr(
        targeted_search,
        "_generate_shards",
        lambda *arguments: islice(generate_shards(*arguments), count),
    )


def test_a_search_that_finds_nothing_reports_its_closeness(limit_shards):
    limit_shards(2)
    report = lsqcheck.check(solve_correctly, hunt=600, cases=60, max_rows=9, max_cols=4)
    assert report.ok
    assert report.cases == 60 + report.hunt.cases
    assert 0 < report.hunt.closeness < 1


@pytest.mark.slow
def test_the_search_reaches_a_fault_that_sampling_only_comes_near(limit_shards):
    def solve_with_growing_error(A, b):
        """The error doubles with each distinct entry over 0.9 of the largest."""
        magnitudes = np.abs(A)
        large_count = len(set(magnitudes[magnitudes > 0.9 * magnitudes.max()]))
        return solve_correctly(A, b) * (1 + 1e-15 * 2.0**large_count)

    limit_shards(70)
    options = {"max_rows": 6, "max_cols": 3, "only": "random", "skip": "twists"}
    assert lsqcheck.check(solve_with_growing_error, cases=800, **options).ok
    assert lsqcheck.check(solve_with_growing_error, cases=100, hunt=600, **options).findings


def test_the_search_follows_reported_singular_values_and_judges_few_of_its_calls(limit_shards):
    calls = []

    def solve_with_spurious_values(A, b):
        """A singular value that should be 0 grows with each zero row."""
        calls.append(A)
        U, values, Vh = np.linalg.svd(A, full_matrices=False)
        cutoff = max(A.shape) * np.finfo(float).eps * values[0]
        values[values < cutoff] = cutoff * min(0.3 + 0.15 * (~A.any(axis=1)).sum(), 1.2)
        x = Vh.T @ np.divide(U.T @ b, values, out=0 * values, where=values > cutoff)
        return {"x": x, "singular_values": values}

    limit_shards(8)
    options = {"min_rows": 16, "max_rows": 20, "min_cols": 4, "max_cols": 6, "tall": True}
    options |= {"only": "dependent-columns", "skip": ["twists", "extreme-scales"], "cases": 20}
    assert lsqcheck.check(solve_with_spurious_values, **options).ok
    report = lsqcheck.check(solve_with_spurious_values, hunt=600, **options)
    assert report.findings
    assert report.hunt.cases < len(calls) / 5
