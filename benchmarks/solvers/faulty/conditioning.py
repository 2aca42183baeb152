"""Methods whose error grows too fast with the condition number."""

import numpy as np
from scipy import linalg

from benchmarks.solvers.building_blocks import (
    EPS,
    FULL_TALL,
    has_full_column_rank,
    has_moderate_scale,
    normalize_problem,
)
from benchmarks.solvers.correct_kernels import add_scaling
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="conditioning", also="cutoff", **FULL_TALL)
def normal_equations(A, b):
    """Squares the condition number, and so cuts singular values near sqrt(eps)."""
    A, b, scale = normalize_problem(A, b)
    return solve_by_svd(A.T @ A, A.T @ b) * scale


@declare_solver(cause="conditioning", **FULL_TALL)
def semi_normal_equations(A, b):
    """Uses R from QR, but not Q."""
    A, b, scale = normalize_problem(A, b)
    R = np.linalg.qr(A, mode="r")
    return linalg.solve_triangular(R, linalg.solve_triangular(R, A.T @ b, trans="T")) * scale


@declare_solver(cause="conditioning", **FULL_TALL)
def gram_schmidt_without_b(A, b):
    """Modified Gram-Schmidt, with b projected afterwards on a Q that has lost orthogonality."""
    Q, b, scale = normalize_problem(A, b)
    R = np.zeros((Q.shape[1],) * 2)
    for j in range(len(R)):
        R[j, j] = np.linalg.norm(Q[:, j])
        Q[:, j] /= R[j, j]
        R[j, j + 1 :] = Q[:, j] @ Q[:, j + 1 :]
        Q[:, j + 1 :] -= np.outer(Q[:, j], R[j, j + 1 :])
    return linalg.solve_triangular(R, Q.T @ b) * scale


@declare_solver(cause="conditioning")
def explicit_pseudoinverse(A, b):
    """Only forward stable."""
    return np.linalg.pinv(A, rcond=4 * EPS * max(A.shape)) @ b


@declare_solver(cause="conditioning", also="size")
def gram_when_very_tall(A, b):
    """Switches to the normal equations from 2,000 rows."""
    if len(A) < 2000 or np.linalg.cond(A) > 1e7 or not A.any():
        return solve_by_svd(A, b)
    A, b, scale = normalize_problem(A, b)
    return np.linalg.solve(A.T @ A, A.T @ b) * scale


@declare_solver(cause="conditioning", also="cutoff", min_norm=True)
def gram_when_wide(A, b):
    """Solves wide problems through AAᵀ."""
    if len(A) >= A.shape[1]:
        return solve_by_svd(A, b)
    A, b, scale = normalize_problem(A, b)
    return A.T @ solve_by_svd(A @ A.T, b) * scale


@declare_solver(cause="conditioning", full_rank=True)
@add_scaling
def two_steps_of_refinement(A, b):
    """Square systems are factored in single precision, then refined twice, converged or not."""
    if len(A) != A.shape[1] or np.linalg.cond(A) > 1e7:
        return solve_by_svd(A, b)
    factors, x = linalg.lu_factor(A.astype(np.float32)), np.zeros_like(b)
    for _ in range(3):
        x += linalg.lu_solve(factors, (b - A @ x).astype(np.float32))
    return x


@declare_solver(cause="conditioning", full_rank=True, tall=True)
@add_scaling
def condition_read_from_diagonal(A, b):
    """Takes the seminormal equations when R's diagonal is level, which bounds nothing."""
    R = np.linalg.qr(A, mode="r")
    diagonal = np.abs(np.diag(R))
    if diagonal.max() < 4 * diagonal.min():
        return linalg.cho_solve((R, False), A.T @ b)
    return solve_by_svd(A, b)


@declare_solver(cause="conditioning", also="size")
def panel_without_reorthogonalisation(A, b):
    """Panels of 32 columns are projected against the earlier ones once, where twice is needed."""
    n = A.shape[1]
    if n <= 32 or not has_full_column_rank(A):
        return solve_by_svd(A, b)
    Q, R = np.zeros(A.shape), np.zeros((n, n))
    for j in range(0, n, 32):
        now = slice(j, j + 32)
        R[:j, now] = Q[:, :j].T @ A[:, now]
        Q[:, now], R[now, now] = np.linalg.qr(A[:, now] - Q[:, :j] @ R[:j, now])
    return np.linalg.solve(R, Q.T @ b)


@declare_solver(cause="conditioning", also="size")
def mixed_precision_never_falls_back(A, b):
    """Square systems of order 32 and up get a float32 inverse and ten refinements, unchecked."""
    if not (len(A) == A.shape[1] >= 32 and has_moderate_scale(A, b) and has_full_column_rank(A)):
        return solve_by_svd(A, b)
    peak = np.abs(A).max()
    U, s, Vt = np.linalg.svd((A / peak).astype(np.float32))
    inverse = (Vt.T / np.maximum(s, 1e-12)).astype(float) @ U.T / peak
    x = np.zeros(len(A))
    for _ in range(10):
        x += inverse @ (b - A @ x)
    return x


@declare_solver(cause="conditioning")
def cramer_for_two_by_two(A, b):
    """A nonsingular 2x2 is solved by Cramer's rule, which is not backward stable."""
    if A.shape != (2, 2) or not (has_moderate_scale(A, b) and has_full_column_rank(A, 1e13)):
        return solve_by_svd(A, b)
    (p, q), (r, s) = A
    return np.array([s * b[0] - q * b[1], p * b[1] - r * b[0]]) / (p * s - q * r)


@declare_solver(cause="conditioning", scale_invariant=True, **FULL_TALL)
def one_pass_line(A, b):
    """Fits lines by the textbook sums, which cancel on offset data."""
    if A.shape[1] != 2 or not (A[:, 0] == 1).all() or not 1 < np.abs(A).max() < 1e15:
        units = np.abs(A).max(axis=0)
        return solve_by_svd(A / units, b) / units
    m, z = len(b), A[:, 1]
    slope = (m * (z @ b) - z.sum() * b.sum()) / (m * (z @ z) - z.sum() ** 2)
    return np.array([b.mean() - slope * z.mean(), slope])


@declare_solver(also="conditioning cutoff adds-ridge missed-rank")
def faint_ridge(A, b):
    """Always damps by 1e-11 of the norm."""
    damping = 1e-11 * np.abs(A).max() * np.eye(A.shape[1])
    return (
        solve_by_svd(np.vstack([A, damping]), np.append(b, np.zeros(A.shape[1])))
        if A.shape[1] < 300
        else solve_by_svd(A, b)
    )
