"""Unstable shortcuts for the benchmark of the targeted search.

Each returns X, or None if its estimate exceeds `threshold`. A higher threshold is less safe.
"""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import lsqr

from benchmarks.solvers.correct_kernels import add_scaling, get_cutoff, solve_by_truncated_svd

EPS = np.finfo(float).eps


def compute_condition_number(A):
    return np.linalg.cond(A) if len(A) >= A.shape[1] else np.inf


def solve_normal_equations(A, B, threshold):
    if compute_condition_number(A) < threshold:
        return np.linalg.lstsq(A.T @ A, A.T @ B, rcond=0)[0]
    return None


def solve_seminormal_equations(A, B, threshold):
    if compute_condition_number(A) < threshold:
        return linalg.cho_solve((linalg.qr(A, mode="economic")[1], False), A.T @ B)
    return None


def solve_by_classical_gram_schmidt(A, B, threshold):
    if compute_condition_number(A) >= threshold:
        return None
    Q = A.copy()
    for j in range(A.shape[1]):
        Q[:, j] -= Q[:, :j] @ (Q[:, :j].T @ A[:, j])
        Q[:, j] /= np.linalg.norm(Q[:, j])
    return linalg.solve_triangular(np.triu(Q.T @ A), Q.T @ B, check_finite=False)


def solve_without_pivoting(A, B, threshold):
    if len(A) != A.shape[1] or np.linalg.cond(A) > 1e8:
        return None
    W = np.hstack([A, B])
    for j in range(len(A)):
        if not np.abs(W[j:, j]).max() < threshold * abs(W[j, j]):
            return None
        W[j + 1 :] -= np.outer(W[j + 1 :, j] / W[j, j], W[j])
    return linalg.solve_triangular(W[:, : len(A)], W[:, len(A) :])


def multiply_by_pseudoinverse(A, B, threshold):
    return np.linalg.pinv(A) @ B if np.linalg.cond(A) < threshold else None


def reflect_with_wrong_sign(A, B, threshold):
    v = A[:, 0] - np.eye(len(A))[0] * np.copysign(np.linalg.norm(A[:, 0]), A[0, 0])
    if not np.linalg.norm(A[:, 0]) < threshold * np.linalg.norm(v):
        return None
    A, B = (M - 2 * np.outer(v, v @ M) / (v @ v) for M in (A, B))
    A[1:, 0] = 0
    return solve_by_truncated_svd(A, B, get_cutoff(A))


def solve_with_low_cutoff(A, B, threshold):
    return solve_by_truncated_svd(A, B, get_cutoff(A) / threshold)


def flush_small_entries(A, B, threshold):
    is_regular = np.linalg.cond(A) < 1e8
    return (
        solve_by_truncated_svd(A * (np.abs(A) > threshold * EPS), B, get_cutoff(A))
        if is_regular
        else None
    )


def flush_small_coefficients(A, B, threshold):
    X = solve_by_truncated_svd(A, B, get_cutoff(A))
    return X * (np.abs(X) > threshold * EPS * np.abs(X).max())


def stop_lsqr_early(A, B, threshold):
    if np.linalg.cond(A) > 30:
        return None
    return lsqr(A, B[:, 0], atol=threshold * EPS, btol=threshold * EPS, iter_lim=99)[0][:, None]


SHORTCUTS = [
    solve_normal_equations,
    solve_seminormal_equations,
    solve_by_classical_gram_schmidt,
    solve_without_pivoting,
    multiply_by_pseudoinverse,
    reflect_with_wrong_sign,
    solve_with_low_cutoff,
    flush_small_entries,
    flush_small_coefficients,
    stop_lsqr_early,
]


def create_solver(shortcut, threshold):
    """Return an SVD solver that takes `shortcut` wherever that does not return None."""

    @add_scaling
    def solve(A, B):
        X = shortcut(A, B, threshold) if A.any() else None
        return solve_by_truncated_svd(A, B, get_cutoff(A)) if X is None else X

    return lambda A, b: {"x": solve(A, b), "singular_values": linalg.svdvals(A)}
