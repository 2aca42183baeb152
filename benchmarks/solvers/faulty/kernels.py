"""Slips in a reflector, a rotation or a pivot."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import lsqr

from benchmarks.solvers.building_blocks import (
    FULL_TALL,
    compute_scaled_norm,
    has_full_column_rank,
    has_moderate_scale,
    norm,
    normalize_problem,
    solve_by_householder,
)
from benchmarks.solvers.correct_kernels import add_scaling
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(**FULL_TALL)
def householder_wrong_sign(A, b):
    """Its first reflector cancels when the column is nearly reduced already."""
    A, b, scale = normalize_problem(A, b)
    v = A[:, 0].copy()
    v[0] -= np.linalg.norm(v)
    if v @ v > 1e-200:
        A, b = (M - 2 * np.multiply.outer(v, v @ M) / (v @ v) for M in (A, b))
        A[1:, 0] = 0
    return solve_by_svd(A, b) * scale


@declare_solver()
def elimination_when_square(A, b):
    """Partial pivoting on well-conditioned square systems: exact until the pivots grow."""
    if A.shape[0] == A.shape[1] and A.any() and np.linalg.cond(A) < 1e4:
        return np.linalg.solve(A, b)
    return solve_by_svd(A, b)


@declare_solver()
def no_pivoting_when_symmetric(A, b):
    """LDLᵀ with no pivoting on symmetric matrices with a positive diagonal."""
    n = A.shape[1]
    if not (np.array_equal(A, A.T) and A.diagonal().min() > 0 and np.linalg.cond(A) < 1e4):
        return solve_by_svd(A, b)
    M = np.column_stack([A, b])
    for j in range(n):
        if not M[j, j]:
            return solve_by_svd(A, b)
        M[j + 1 :] -= np.outer(M[j + 1 :, j] / M[j, j], M[j])
    return linalg.solve_triangular(M[:, :n], M[:, n], check_finite=False)


@declare_solver(full_rank=True)
@add_scaling
def tridiagonal_without_pivoting(A, b):
    """The Thomas algorithm on tridiagonal systems guards against zero pivots, not small ones."""
    n = A.shape[1]
    if len(A) != n or n < 3 or max(linalg.bandwidth(A)) > 1:
        return solve_by_svd(A, b)
    W = np.hstack([A, b])
    for i in range(n):
        if W[i, i] == 0:
            return solve_by_svd(A, b)
        W[i + 1 : i + 2] -= W[i + 1 : i + 2, i : i + 1] / W[i, i] * W[i]
    return linalg.solve_triangular(W[:, :n], W[:, n:])


@declare_solver(full_rank=True)
@add_scaling
def pivot_growth_unchecked(A, b):
    """Square systems go to LU with partial pivoting, whose growth is never looked at."""
    return np.linalg.solve(A, b) if len(A) == A.shape[1] else solve_by_svd(A, b)


@declare_solver()
@add_scaling
def jacobi_angle_with_sign_of_zero(A, b):
    """The two-column SVD takes sign(0) = 0, so it never rotates columns of equal length."""
    if A.shape[1] != 2 or len(A) < 2 or np.linalg.cond(A) > 10:
        return solve_by_svd(A, b)
    (p, inner), (_, q) = A.T @ A
    t = np.sign(q - p) * 2 * inner / ((abs(q - p) + np.hypot(q - p, 2 * inner)) or 1)
    V = np.array([[1, t], [-t, 1]]) / np.hypot(1, t)
    W = A @ V
    return V @ (W.T @ b / (W**2).sum(axis=0)[:, None])


@declare_solver()
def reflector_sign_of_zero(A, b):
    """Householder's sign comes from np.sign, which is 0 when the pivot is exactly zero."""
    if not has_full_column_rank(A):
        return solve_by_svd(A, b)
    return solve_by_householder(A, b, lambda v: -np.sign(v[0]) * compute_scaled_norm(v))


@declare_solver()
def reflector_skipped_when_norm_equals_pivot(A, b):
    """A column is taken as already reduced when its norm rounds to its pivot's size."""
    if not has_full_column_rank(A, 1e12):
        return solve_by_svd(A, b)

    def compute_diagonal(v):
        return (
            None
            if compute_scaled_norm(v) == abs(v[0])
            else -np.copysign(compute_scaled_norm(v), v[0])
        )

    return solve_by_householder(A, b, compute_diagonal)


@declare_solver()
def clustered_singular_vectors_unpaired(A, b):
    """U and V come from separate eigenproblems, paired by sign only: wrong if values repeat."""
    m, n = A.shape
    if not (m <= 64 and has_moderate_scale(A, b) and has_full_column_rank(A, 10)):
        return solve_by_svd(A, b)
    U, V = np.linalg.eigh(A @ A.T)[1][:, -n:], np.linalg.eigh(A.T @ A)[1]
    s = np.copysign(norm(A @ V, axis=0), np.einsum("ij,ij->j", U, A @ V))
    x = V @ (U.T @ b / s)
    for _ in range(2):
        x += V @ (U.T @ (b - A @ x) / s)
    return x


@declare_solver(also="size conditioning")
@add_scaling
def sparse_path_hits_iteration_cap(A, b):
    """Large sparse matrices go to LSQR, and its stopping at the iteration cap goes unnoticed."""
    if min(A.shape) < 30 or np.count_nonzero(A) > 0.1 * A.size:
        return solve_by_svd(A, b)
    return lsqr(A, b[:, 0], atol=1e-15, btol=1e-15, conlim=0, iter_lim=4 * min(A.shape))[0][:, None]
