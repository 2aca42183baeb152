"""Correct solvers, each with the strongest contract that it keeps. Any finding is a false alarm."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import lsqr

from benchmarks.solvers.correct_kernels import (
    add_column_scaling,
    add_scaling,
    bidiagonalise,
    compute_truncated_svd,
    conjugate_transpose,
    convert_to_floating,
    get_cutoff,
    get_eps,
    get_max_exponent,
    orthogonalise_columns,
    reduce_rows,
    scale_by_power_of_two,
    select_independent_columns,
    solve_by_lq,
    solve_by_qr,
    solve_by_truncated_svd,
)
from benchmarks.solvers.spec import SolverSpec, declare_solver

ANY_INPUT = {"dtype": ("float64", "float32", "complex128", "complex64", "int64"), "multi_rhs": True}
MIN_NORM = {**ANY_INPUT, "min_norm": True}
UNIQUE = {**MIN_NORM, "full_rank": True, "tall": True, "scale_invariant": True}
RCOND = 1e-6
TOLERANCE = 1e-10


@declare_solver(**MIN_NORM)
@add_scaling
def svd(A, B):
    """The SVD, applied factor by factor."""
    return solve_by_truncated_svd(A, B, get_cutoff(A))


@declare_solver(**UNIQUE)
@add_column_scaling
def householder(A, B):
    """Householder QR."""
    return solve_by_qr(A, B)


@declare_solver(**UNIQUE, max_cols=64)
@add_column_scaling
def givens(A, B):
    """Givens QR; each step rotates the lower half of the remaining rows into the upper half."""
    m, n = A.shape
    W = np.hstack([A, B])
    for j in range(n):
        rows = m - j
        while half := rows // 2:
            top, bottom = W[j : j + half, j:], W[j + rows - half : j + rows, j:]
            r = np.hypot(np.abs(top[:, :1]), np.abs(bottom[:, :1]))
            is_negligible = (
                r < get_eps(A) ** 2
            )  # A rotation made of subnormal numbers is not unitary.
            r[is_negligible] = 1
            c, s = (
                np.where(is_negligible, 1, top[:, :1] / r),
                np.where(is_negligible, 0, bottom[:, :1] / r),
            )
            top[:], bottom[:] = c.conj() * top + s.conj() * bottom, c * bottom - s * top
            rows -= half
    return linalg.solve_triangular(W[:n, :n], W[:n, n:])


@declare_solver(**UNIQUE)
@add_column_scaling
def gram_schmidt(A, B):
    """Modified Gram-Schmidt on [A B], which Björck showed to be backward stable."""
    n = A.shape[1]
    W = np.vstack([A.T, B.T])
    R = np.zeros((n, len(W)), A.dtype)
    for j in range(n):
        R[j, j] = np.linalg.norm(W[j])
        q = W[j] / R[j, j]
        R[j, j + 1 :] = W[j + 1 :] @ q.conj()
        W[j + 1 :] -= np.outer(R[j, j + 1 :], q)
    return linalg.solve_triangular(R[:, :n], R[:, n:])


@declare_solver(**MIN_NORM, full_rank=True)
@add_scaling
def qr_or_lq(A, B):
    """QR for tall problems and LQ for wide ones."""
    return solve_by_qr(A, B) if len(A) >= A.shape[1] else solve_by_lq(A, B)


@declare_solver(**MIN_NORM)
@add_scaling
def complete_orthogonal(A, B):
    """A complete orthogonal decomposition: QR of independent columns, then LQ."""
    if not A.any():
        return A.T @ B
    Q, _ = linalg.qr(A[:, select_independent_columns(A)], mode="economic")
    return solve_by_lq(conjugate_transpose(Q) @ A, conjugate_transpose(Q) @ B)


@declare_solver(**ANY_INPUT)
@add_scaling
def basic_solution(A, B):
    """A solution that is zero outside a set of independent columns, so not of minimum norm."""
    X = np.zeros((A.shape[1], B.shape[1]), A.dtype)
    if A.any():
        columns = select_independent_columns(A)
        X[columns] = solve_by_qr(A[:, columns], B)
    return X


@declare_solver(**MIN_NORM, max_cols=12)
@add_scaling
def jacobi(A, B):
    """The one-sided Jacobi SVD, of the adjoint of QR's triangle."""
    Q, R = linalg.qr(A, mode="economic")
    W, V = orthogonalise_columns(conjugate_transpose(R))
    s = np.linalg.norm(W, axis=0)
    is_kept = s > get_cutoff(A) * s.max()
    return (W[:, is_kept] / s[is_kept]) @ (
        conjugate_transpose(V[:, is_kept]) @ (conjugate_transpose(Q) @ B) / s[is_kept, None]
    )


@declare_solver(**MIN_NORM, accuracy="forward")
@add_scaling
def pseudoinverse(A, B):
    """The explicit pseudoinverse, times b."""
    U, s, Vh = compute_truncated_svd(A, get_cutoff(A))
    return conjugate_transpose((U / s) @ Vh) @ B


@declare_solver(**UNIQUE, accuracy="squared")
@add_column_scaling
def cholesky(A, B):
    """Cholesky on the normal equations."""
    return linalg.cho_solve(
        linalg.cho_factor(conjugate_transpose(A) @ A), conjugate_transpose(A) @ B
    )


@declare_solver(**MIN_NORM, rcond=RCOND)
@add_scaling
def truncated(A, B):
    """The SVD, truncated at a declared cutoff, or at the usual size of rounding if that is more."""
    return solve_by_truncated_svd(A, B, max(RCOND, 8 * max(A.shape) ** 0.5 * get_eps(A)))


@declare_solver(**MIN_NORM, tolerance=TOLERANCE, max_cols=40)
@add_scaling
def golub_kahan(A, B):
    """A hybrid LSQR: bidiagonalisation with reorthogonalisation, then the small problem's SVD."""
    X = np.zeros((A.shape[1], B.shape[1]), A.dtype)
    for j in np.flatnonzero(B.any(axis=0)):
        U, V = bidiagonalise(A, B[:, j], TOLERANCE / 4)
        if V.size:
            W, s, Zh = compute_truncated_svd(conjugate_transpose(U) @ (A @ V), 0)
            is_kept = s > max(TOLERANCE, get_cutoff(A)) * linalg.svdvals(A)[0]
            y = conjugate_transpose(W[:, is_kept]) @ (conjugate_transpose(U) @ B[:, j]) / s[is_kept]
            X[:, j] = V @ (conjugate_transpose(Zh[is_kept]) @ y)
    return X


def declare_lsqr(tolerance):
    """Return the spec of SciPy's LSQR at this stopping tolerance."""

    @add_scaling
    def solve(A, B):
        options = {"atol": tolerance, "btol": tolerance, "conlim": 0, "iter_lim": 10_000}
        return np.column_stack([lsqr(A, b, **options)[0] for b in B.T])

    return SolverSpec(
        f"lsqr_{tolerance:g}", lambda: solve, {"min_norm": True, "tolerance": tolerance}
    )


loose_lsqr, looser_lsqr = declare_lsqr(1e-4), declare_lsqr(1e-3)
single_svd = replace(svd, name="single_svd", contract={"min_norm": True, "dtype": ("float32",)})
single_qr = replace(householder, name="single_qr", contract={**UNIQUE, "dtype": ("float32",)})


@declare_solver(**MIN_NORM)
def with_extras(A, b):
    """LAPACK's gelss, with the rank, the singular values and, where a float can hold it, rss."""
    A, B = convert_to_floating(A, b)
    A_exponent, B_exponents = get_max_exponent(A), get_max_exponent(B, 0)
    A, B = scale_by_power_of_two(A, -A_exponent), scale_by_power_of_two(B, -B_exponents)
    X, _, rank, s = linalg.lstsq(A, B, cond=get_cutoff(A), lapack_driver="gelss")
    result = {
        "x": scale_by_power_of_two(X, B_exponents - A_exponent).reshape(-1, *b.shape[1:]),
        "rank": rank,
        "singular_values": scale_by_power_of_two(s, A_exponent),
    }
    if np.abs(B_exponents).max() < 450:
        result["rss"] = scale_by_power_of_two(
            (np.abs(B - A @ X).astype(float) ** 2).sum(axis=0), 2 * B_exponents
        )
    return result


@declare_solver(dtype=("rational",), min_norm=True, multi_rhs=True, max_rows=24, max_cols=6)
def fractions(A, b):
    """Gauss-Jordan reduces the normal equations to R x = c; then x = Rᵀ (R Rᵀ)⁻¹ c, exactly."""
    A, b = (np.frompyfunc(Fraction, 1, 1)(array) for array in (A, b))
    n = A.shape[1]
    if not np.count_nonzero(A):
        return A.T @ b
    R, C = np.hsplit(reduce_rows(A.T @ np.column_stack([A, b])), [n])
    Y = reduce_rows(np.hstack([R @ R.T, C]))[:, len(R) :]
    return (R.T @ Y).reshape(n, *b.shape[1:])
