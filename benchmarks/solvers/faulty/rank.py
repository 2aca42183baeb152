"""Faults in deciding the rank: too high, or too low."""

import numpy as np
from scipy import linalg

from benchmarks.solvers.building_blocks import (
    EPS,
    FULL_TALL,
    compute_numerical_rank,
    has_full_column_rank,
    has_intercept,
    has_moderate_scale,
    norm,
    solve_by_truncated_svd,
    solve_on_columns,
)
from benchmarks.solvers.correct_kernels import add_scaling, get_cutoff
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="missed-rank")
def cutoff_of_one_eps(A, b):
    """A cutoff that does not grow with the size misses rank deficiencies."""
    return np.linalg.lstsq(A, b, rcond=EPS)[0]


@declare_solver(cause="missed-rank", dtype=("float64", "float32"))
def double_cutoff_in_single(A, b):
    """Uses float64's eps for float32 arithmetic."""
    return linalg.lstsq(A, b, cond=4 * max(A.shape) * np.finfo(float).eps)[0]


@declare_solver(cause="missed-rank", dtype=("float32",))
def single_precision_with_double_cutoff(A, b):
    """On wide problems the rank cutoff is float64's, so float32's rounding noise is inverted."""
    return linalg.lstsq(A, b, cond=1e-15)[0] if len(A) < A.shape[1] else solve_by_svd(A, b)


@declare_solver(cause="cutoff")
def cutoff_too_high(A, b):
    """Drops singular values under 1e-10 of the largest."""
    return np.linalg.lstsq(A, b, rcond=max(1e-10, 4 * EPS * max(A.shape)))[0]


@declare_solver(cause="cutoff")
def cutoff_at_a_gap(A, b):
    """Takes a drop of 1e8 between neighbouring singular values for the end of the rank."""

    def select_values(s):
        before_gap = np.cumprod(np.append(True, s[1:] > 1e-8 * s[:-1])).astype(bool)
        return before_gap & (s > 4 * EPS * max(A.shape) * s[0])

    return solve_by_truncated_svd(A, b, select_values)


@declare_solver(cause="cutoff", **FULL_TALL)
def rank_from_unpivoted_qr(A, b):
    """Zeroes coefficients whose diagonal entry of R is under 1e-9 of the first."""
    Q, R = np.linalg.qr(A)
    kept = np.abs(R.diagonal()) >= 1e-9 * abs(R[0, 0])
    x = np.zeros(A.shape[1])
    x[kept] = solve_by_svd(R[:, kept], Q.T @ b)
    return x


@declare_solver(cause="cutoff", tall=True)
@add_scaling
def downdated_norms_decide_rank(A, b):
    """Pivoted QR stops where a downdated column norm, never recomputed, has cancelled to zero."""
    _, R, order = linalg.qr(A, mode="economic", pivoting=True)
    remaining = (A[:, order] ** 2).sum(axis=0) - (np.triu(R, 1) ** 2).sum(axis=0)
    kept = order[np.logical_and.accumulate(remaining > 0)]
    x = np.zeros((A.shape[1], 1))
    if len(kept):
        x[kept] = solve_by_svd(A[:, kept], b)
    return x


@declare_solver(cause="cutoff", min_norm=True)
@add_scaling
def rank_at_widest_gap(A, b):
    """With a null space and a wider gap higher in the spectrum, it truncates at that gap."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    floor = get_cutoff(A) * s[0]
    if not A.any() or s[-1] > floor:
        return solve_by_svd(A, b)
    k = 1 + np.argmax(s[:-1] / np.maximum(s[1:], floor))
    return Vt[:k].T @ (U[:, :k].T @ b / s[:k, None])


@declare_solver(cause="cutoff", also="size")
def range_finder_stops_at_one_percent(A, b):
    """From 48 columns on, a matrix with 99% of its norm in 16 directions is called low-rank."""
    if min(A.shape) < 48 or not has_moderate_scale(A):
        return solve_by_svd(A, b)
    Q = np.linalg.qr(A @ np.random.default_rng(0).normal(size=(A.shape[1], 16)))[0]
    B = Q.T @ A
    return solve_by_svd(B, Q.T @ b) if norm(A - Q @ B) < 0.01 * norm(A) else solve_by_svd(A, b)


@declare_solver(also="size")
def streaming_skips_rows_without_pivot(A, b):
    """Streaming QR keeps rank(first chunk) rows of R, though later chunks raise the rank."""
    m, n = A.shape
    if m <= 256 or n > 128:
        return solve_by_svd(A, b)
    keep = max(1, compute_numerical_rank(np.linalg.svd(A[:256], compute_uv=False), A))
    R, c = np.empty((0, n)), np.empty(0)
    for i in range(0, m, 256):
        U, s, Vt = np.linalg.svd(np.vstack([R, A[i : i + 256]]), full_matrices=False)
        R, c = (s[:, None] * Vt)[:keep], (U.T @ np.r_[c, b[i : i + 256]])[:keep]
    return solve_by_svd(R, c)


@declare_solver()
def count_sketch_collisions_lose_rank(A, b):
    """The row space is read from a CountSketch, in which rows of high leverage can collide."""
    m, n = A.shape
    if m < 8 * n or m < 100 or not A.any():
        return solve_by_svd(A, b)
    rng, sketch = np.random.default_rng(0), np.zeros((4 * n, n))
    np.add.at(sketch, rng.integers(4 * n, size=m), A * rng.normal(size=(m, 1)))
    _, s, Vt = np.linalg.svd(sketch, full_matrices=False)
    V = Vt[: max(1, int((s > 8 * EPS * s[0]).sum()))].T
    return V @ solve_by_svd(A @ V, b)


@declare_solver(also="rows-left-out")
def wide_and_deficient(A, b):
    """Assumes that the leading rows of a wide matrix are its independent ones."""
    rank = np.linalg.matrix_rank(A) if 3 < len(A) < A.shape[1] else len(A)
    return solve_by_svd(A[:rank], b[:rank]) if rank else np.zeros(A.shape[1])


@declare_solver()
def aliased_columns_moved_to_the_end(A, b):
    """As in R, aliased columns go to the end; after the first, the index is off by one."""
    m, n = A.shape
    if m < n or not has_moderate_scale(A) or has_full_column_rank(A, 1e13):
        return solve_by_svd(A, b)
    Q, kept, aliased = np.empty((m, 0)), [], []
    for j in range(n):
        v = A[:, j] - Q @ (Q.T @ A[:, j])
        v -= Q @ (Q.T @ v)
        if norm(v) > 4 * m * EPS * norm(A):
            Q = np.column_stack([Q, v / norm(v)])
            kept.append(j)
        else:
            aliased.append(j)
    if len(aliased) < 2 or not kept:
        return solve_by_svd(A, b)
    x = np.zeros(n)
    x[[j - (j > aliased[1]) for j in kept]] = solve_by_svd(A[:, kept], b)
    return x


@declare_solver(also="cutoff")
def near_zero_variance_filter(A, b):
    """Beside an intercept, a column whose spread is under 1e-5 of its mean is called constant."""
    if not (has_intercept(A) and has_moderate_scale(A)):
        return solve_by_svd(A, b)
    keep = A.std(axis=0) >= 1e-5 * np.abs(A.mean(axis=0))
    keep[0] = True
    return solve_on_columns(A, b, keep)
