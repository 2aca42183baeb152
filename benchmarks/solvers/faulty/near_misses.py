"""Tolerances that take what is nearly so for exactly so."""

import numpy as np

from benchmarks.solvers.building_blocks import (
    compute_scaled_norm,
    has_moderate_scale,
    is_close,
    norm,
)
from benchmarks.solvers.correct_kernels import add_scaling
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver()
def nearly_symmetric(A, b):
    """Reads one triangle of a matrix that is symmetric to 1e-10."""
    return solve_by_svd(np.triu(A) + np.triu(A, 1).T if is_close(A, A.T, 1e-10) else A, b)


@declare_solver()
def nearly_triangular(A, b):
    """Ignores a lower triangle that is under 1e-9."""
    return solve_by_svd(np.triu(A) if len(A) > 3 and is_close(np.triu(A), A, 1e-9) else A, b)


@declare_solver()
def nearly_orthonormal(A, b):
    """Returns Aᵀb when AᵀA is the identity to 1e-8."""
    n = A.shape[1]
    return A.T @ b if 2 < n <= len(A) and is_close(A.T @ A, np.eye(n), 1e-8) else solve_by_svd(A, b)


@declare_solver()
def nearly_symmetric_reads_one_triangle(A, b):
    """A matrix that is symmetric to eight digits is solved from its lower triangle."""
    if len(A) == A.shape[1] and np.allclose(A, A.T, rtol=1e-8, atol=0):
        A = np.tril(A) + np.tril(A, -1).T
    return solve_by_svd(A, b)


@declare_solver()
@add_scaling
def nearly_orthogonal_columns(A, b):
    """Fits the columns one at a time when all their cosines are under 1e-7."""
    norms = np.linalg.norm(A, axis=0)
    if len(A) >= A.shape[1] and norms.min() > 1e-6:
        Q = A / norms
        if np.abs(Q.T @ Q - np.eye(len(norms))).max() < 1e-7:
            return Q.T @ b / norms[:, None]
    return solve_by_svd(A, b)


@declare_solver()
def nearly_even_grid_is_regularised(A, b):
    """Abscissae whose steps agree to six digits, like a clock's with jitter, are made even."""
    if len(A) > 3 and A.shape[1] > 1 and (A[:, 0] == 1).all():
        steps = np.diff(A[:, 1])
        if np.allclose(steps, steps[0], rtol=1e-6, atol=0):
            A = A.copy()
            A[:, 1] = np.linspace(A[0, 1], A[-1, 1], len(A))
    return solve_by_svd(A, b)


@declare_solver(also="cutoff")
def nearly_constant_column_is_intercept(A, b):
    """A column that varies by under a billionth of its size is replaced by its mean."""
    is_constant = np.ptp(A, axis=0) < 1e-9 * np.abs(A[0])
    return solve_by_svd(np.where(is_constant, A[0] + (A - A[0]).mean(axis=0), A), b)


@declare_solver(also="cutoff")
def flushes_small_entries(A, b):
    """Zeroes entries under 1e-12 of the largest."""
    return solve_by_svd(np.where(np.abs(A) < 1e-12 * np.abs(A).max(), 0, A), b)


@declare_solver(also="scale")
def snaps_to_integers(A, b):
    """Rounds coefficients that are within 1e-10 of a nonzero integer."""
    x = solve_by_svd(A, b)
    return np.where((np.abs(x - np.round(x)) < 1e-10) & (np.abs(x) > 0.5), np.round(x), x)


@declare_solver(also="scale")
def coefficients_snapped_to_integers(A, b):
    """Tidies the answer when every coefficient is within 1e-8 of a small nonzero integer."""
    x = solve_by_svd(A, b)
    rounded = np.round(x)
    is_near_integers = (
        rounded.all() and np.abs(rounded).max() < 1000 and np.abs(x - rounded).max() < 1e-8
    )
    return rounded if is_near_integers else x


@declare_solver()
def gives_up_on_poor_fits(A, b):
    """Returns 0 when b is within 1e-9 of orthogonal to the range."""
    x = solve_by_svd(A, b)
    return x * (np.abs(A @ x).max() > 1e-9 * np.abs(b).max())


@declare_solver()
@add_scaling
def zero_when_gradient_is_small(A, b):
    """Returns the starting point, zero, when b is orthogonal to the columns to within 1e-9."""
    if np.linalg.norm(A.T @ b) <= 1e-9 * np.linalg.norm(A) * np.linalg.norm(b):
        return np.zeros((A.shape[1], 1))
    return solve_by_svd(A, b)


@declare_solver()
def zero_start_accepted_as_converged(A, b):
    """x = 0 is returned if ‖Aᵀb‖ <= 1e-8 ‖A‖ ‖b‖, so a weak signal under a large residual goes."""
    if has_moderate_scale(A, b) and compute_scaled_norm(A.T @ b) <= 1e-8 * norm(A) * norm(b):
        return np.zeros(A.shape[1])
    return solve_by_svd(A, b)


@declare_solver(also="rows-left-out")
def stops_when_the_first_rows_fit(A, b):
    """Accepts the solution of the top square block if its residual is under 1e-9."""
    n = A.shape[1]
    x = solve_by_svd(A[:n], b[:n])
    return (
        x
        if len(A) > n and is_close(A @ x, b, 1e-9) and np.linalg.cond(A) < 100
        else solve_by_svd(A, b)
    )


@declare_solver(also="rows-left-out")
@add_scaling
def square_subsystem_looks_good_enough(A, b):
    """Solves the first n equations, and keeps that answer if the rest hold to within 1e-9."""
    n = A.shape[1]
    if len(A) > n and np.linalg.cond(A[:n]) < 100:
        x = solve_by_svd(A[:n], b[:n])
        if np.linalg.norm(b - A @ x) < 1e-9 * np.linalg.norm(b):
            return x
    return solve_by_svd(A, b)
