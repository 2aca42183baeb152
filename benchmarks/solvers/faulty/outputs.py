"""Faults with several right-hand sides, and in what is reported beside x."""

import numpy as np

from benchmarks.solvers import correct
from benchmarks.solvers.building_blocks import EPS, compute_scaled_norm, has_moderate_scale
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(multi_rhs=True)
def square_b_transposed(A, b):
    """Guesses the orientation of b from its shape."""
    return solve_by_svd(A, b.T if b.ndim == 2 and b.shape[0] == b.shape[1] else b)


@declare_solver(multi_rhs=True)
def zero_rhs_shifts_the_others(A, b):
    """Zero right-hand sides are skipped, and the answers are packed without their gaps."""
    if b.ndim == 1:
        return solve_by_svd(A, b)
    return solve_by_svd(A, b[:, np.argsort(~b.any(axis=0), kind="stable")])


@declare_solver(multi_rhs=True)
def later_rhs_solved_as_difference(A, b):
    """Later right-hand sides are solved as updates of the first, which swamps a far smaller one."""
    if b.ndim == 1:
        return solve_by_svd(A, b)
    return np.where(b.any(axis=0), solve_by_svd(A, b[:, :1]) + solve_by_svd(A, b - b[:, :1]), 0)


@declare_solver(multi_rhs=True)
def square_rhs_orientation_guessed(A, b):
    """Accepts right-hand sides as rows too, and guesses wrongly when b is square."""
    return solve_by_svd(A, b.T if b.shape[-1] == len(A) else b)


@declare_solver(multi_rhs=True)
def empty_right_side_ends_the_loop(A, b):
    """The loop over right-hand sides has `break` for `continue` at a zero column."""
    x = solve_by_svd(A, b)
    if b.ndim == 2:
        x[:, ~np.logical_and.accumulate(b.any(axis=0))] = 0
    return x


@declare_solver(multi_rhs=True)
def right_sides_compressed_together(A, b):
    """Four or more right-hand sides are cut to their joint rank, which erases a small one."""
    if b.ndim == 1 or b.shape[1] < 4 or not b.any():
        return solve_by_svd(A, b)
    U, s, Vt = np.linalg.svd(b, full_matrices=False)
    k = int((s > 1e-7 * s[0]).sum())
    return solve_by_svd(A, U[:, :k] * s[:k]) @ Vt[:k]


@declare_solver(multi_rhs=True)
def wide_path_workspace_holds_m_right_sides(A, b):
    """On wide problems B goes through an m x m workspace, whose offset is never advanced."""
    m, n = A.shape
    if b.ndim == 2 and 1 < m < n and b.shape[1] > m:
        b = b[:, np.arange(b.shape[1]) % m]
    return solve_by_svd(A, b)


@declare_solver()
def rank_off_for_zero_matrix(A, b):
    """Reports a rank of at least 1."""
    rank = np.linalg.matrix_rank(A, rtol=4 * max(A.shape) * np.finfo(float).eps)
    return {"x": solve_by_svd(A, b), "rank": max(rank, 1)}


@declare_solver()
def rss_by_subtraction(A, b):
    """Reports ‖b‖² - ‖Ax‖², which cancels on a good fit."""
    x = solve_by_svd(A, b)
    return {"x": x, "rss": abs(b @ b - (A @ x) @ (A @ x))}


@declare_solver()
def rss_ignores_rows_without_predictors(A, b):
    """Zero rows of A are dropped before the fit, and their share of rss goes with them."""
    used = A.any(axis=1) if A.any() else slice(None)
    return {
        "x": solve_by_svd(A, b),
        "rss": correct.with_extras.create_solver()(A[used], b[used]).get("rss"),
    }


@declare_solver()
def rss_omits_empty_rows(A, b):
    """Empty rows of A are removed first, and their part of b is missing from rss."""
    x = solve_by_svd(A, b)
    with np.errstate(over="ignore"):
        rss = np.square(compute_scaled_norm((b - A @ x)[A.any(axis=1)]))
    return {"x": x, "rss": rss} if has_moderate_scale(b) else {"x": x}


@declare_solver(also="cutoff")
def rank_reported_with_another_cutoff(A, b):
    """x uses the safe cutoff, but the reported rank counts values above sqrt(eps)."""
    s = np.linalg.svd(A, compute_uv=False)
    return {"x": solve_by_svd(A, b), "rank": int((s > EPS**0.5 * s[0]).sum())}
