"""Shortcuts for the designs of regression that apply where they should not."""

import numpy as np

from benchmarks.solvers.building_blocks import (
    EPS,
    has_full_column_rank,
    has_intercept,
    has_moderate_scale,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver()
def one_hot_test_trusts_row_sums(A, b):
    """Nonnegative rows that sum to 1 are taken for one-hot, so mixtures get group means."""
    if (A >= 0).all() and (A.sum(axis=1) == 1).all():
        return solve_by_svd(np.eye(A.shape[1])[A.argmax(axis=1)], b)
    return solve_by_svd(A, b)


@declare_solver()
def constant_response_goes_to_intercept(A, b):
    """A constant b is put on the first constant column, as if that column always held ones."""
    constant = np.flatnonzero((np.ptp(A, axis=0) == 0) & (A[0] != 0))
    if len(b) > 2 and np.ptp(b) == 0 and len(constant):
        return b[0] * (np.arange(A.shape[1]) == constant[0])
    return solve_by_svd(A, b)


@declare_solver()
def any_constant_column_taken_as_ones(A, b):
    """A constant column is handled by centring, and its coefficient is not divided by its value."""
    x = solve_by_svd(A, b)
    constant_columns = np.flatnonzero((A[0] == A).all(axis=0) & (A[0] != 0))
    if len(A) > A.shape[1] > 1 and len(constant_columns) == 1:
        x[constant_columns] *= A[0, constant_columns]
    return x


@declare_solver()
def fixed_effects_swept_once(A, b):
    """Two factors are absorbed by one pass of demeaning, which is exact only when balanced."""
    binary = ((A == 0) | (A == 1)).all(axis=0) & A.any(axis=0)
    filled, ends, start = 0, [], 0
    for j in range(int(np.r_[binary, False].argmin())):
        filled = filled + A[:, j]
        if (filled == 1).all():
            if j > start:
                ends.append((start, j + 1))
            filled, start = 0, j + 1
    if len(ends) != 2 or start == A.shape[1] or not has_moderate_scale(A):
        return solve_by_svd(A, b)
    W = np.column_stack([A[:, start:], b])
    for lo, hi in ends:
        D = A[:, lo:hi]
        W = W - D @ (D.T @ W / D.sum(axis=0)[:, None])
    if not has_full_column_rank(np.column_stack([A[:, : ends[0][1]], A[:, start:]]), 1e6):
        return solve_by_svd(A, b)
    slopes = solve_by_svd(W[:, :-1], W[:, -1])
    return np.r_[solve_by_svd(A[:, :start], b - A[:, start:] @ slopes), slopes]


@declare_solver()
def replicates_weighted_by_count(A, b):
    """Replicated rows are merged and multiplied by their count, not by its square root."""
    rows, group, count = np.unique(A, axis=0, return_inverse=True, return_counts=True)
    if 2 * len(rows) > len(A):
        return solve_by_svd(A, b)
    return solve_by_svd(rows * count[:, None], np.bincount(group.ravel(), b))


@declare_solver()
def constant_response_returns_intercept(A, b):
    """A constant b is given to the first column if that is constant at its ends, as ones are."""
    if len(A) > 2 and np.ptp(b) == 0 and A[0, 0] == A[-1, 0] == 1:
        return np.r_[b[0], np.zeros(A.shape[1] - 1)]
    return solve_by_svd(A, b)


@declare_solver()
def polynomial_recognised_by_three_columns(A, b):
    """Columns 1, t, t² select the polynomial path, which takes the others for higher powers."""
    n = A.shape[1]
    if n > 3 and has_intercept(A) and 0 < np.abs(A[:, 1]).max() < 1e200 ** (1 / n):
        t = A[:, 1]
        if len(np.unique(t)) > n and np.allclose(A[:, 2], t * t, rtol=2 * EPS, atol=0):
            A = np.vander(t, n, increasing=True)
    return solve_by_svd(A, b)


@declare_solver()
def ridge_rows_assumed_to_have_zero_targets(A, b):
    """A trailing block λI is recognised as a penalty, and the prior mean in b is ignored."""
    m, n = A.shape
    if m > n > 1 and A[-1, -1] and np.array_equal(A[-n:], A[-1, -1] * np.eye(n)):
        b = np.r_[b[:-n], np.zeros(n)]
    return solve_by_svd(A, b)
