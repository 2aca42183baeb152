"""Scalings and factorisations for the correct solvers, all in the input's own precision.

They use SciPy's LAPACK, because NumPy's computes in double precision whatever it is given.
"""

from functools import wraps

import numpy as np
from scipy import linalg


def get_eps(A):
    return float(np.finfo(A.dtype).eps)


def get_cutoff(A):
    """Return the fraction of the largest singular value under which the others are noise."""
    return 8 * max(A.shape) * get_eps(A)


def conjugate_transpose(A):
    return A.conj().T


def get_max_exponent(A, axis=None):
    return np.frexp(np.abs(A).max(axis=axis))[1]


def scale_by_power_of_two(A, exponent):
    """Return a new array, A times 2**exponent, even where 2**exponent itself would overflow."""
    if np.iscomplexobj(A):
        return np.ldexp(A.real, exponent) + 1j * np.ldexp(A.imag, exponent)
    return np.ldexp(A, exponent)


def convert_to_floating(A, b):
    """Return floating-point copies of one dtype, with b as a matrix."""
    dtype = np.result_type(A, b, np.float32)
    return A.astype(dtype), b.astype(dtype).reshape(len(b), -1)


def add_scaling(kernel, axis=None):
    """Return a solver that calls `kernel` with A and each column of B scaled to a size near 1."""

    @wraps(kernel)
    def solve(A, b):
        A, B = convert_to_floating(A, b)
        A_exponents, B_exponents = get_max_exponent(A, axis), get_max_exponent(B, 0)
        X = kernel(scale_by_power_of_two(A, -A_exponents), scale_by_power_of_two(B, -B_exponents))
        return scale_by_power_of_two(X, B_exponents - np.reshape(A_exponents, (-1, 1))).reshape(
            -1, *b.shape[1:]
        )

    return solve


def add_column_scaling(kernel):
    """Return a solver like that of `add_scaling`, which scales each column of A separately."""
    return add_scaling(kernel, axis=0)


def compute_truncated_svd(A, cutoff):
    U, s, Vh = linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
    is_kept = s > cutoff * s[0]
    return U[:, is_kept], s[is_kept], Vh[is_kept]


def solve_by_truncated_svd(A, B, cutoff):
    U, s, Vh = compute_truncated_svd(A, cutoff)
    return conjugate_transpose(Vh) @ (conjugate_transpose(U) @ B / s[:, None])


def solve_by_qr(A, B):
    Q, R = linalg.qr(A, mode="economic")
    return linalg.solve_triangular(R, conjugate_transpose(Q) @ B)


def solve_by_lq(A, B):
    Q, R = linalg.qr(conjugate_transpose(A), mode="economic")
    return Q @ linalg.solve_triangular(R, B, trans="C")


def select_independent_columns(A, cutoff=None):
    """Return column indices by Golub, Klema and Stewart's method, safe even for Kahan's matrix."""
    _, s, Vh = compute_truncated_svd(A, (cutoff or get_cutoff(A)) / 2)
    return linalg.qr(Vh, mode="r", pivoting=True)[1][: len(s)]


def orthogonalise_columns(G):
    """Return GV and a unitary V by one-sided Jacobi: GV has orthogonal or negligible columns."""
    n = G.shape[1]
    W = np.vstack([G, np.eye(n, dtype=G.dtype)])
    negligible = get_eps(G) * np.abs(G).max()
    pairs = np.array(np.triu_indices(n, 1))
    rounds = [pairs[:, pairs.sum(axis=0) % n == k] for k in range(n)]  # Each is disjoint.
    for _ in range(40):
        converged = True
        for i, j in rounds:
            P, Q = W[:-n, i], W[:-n, j]
            p, q = np.linalg.norm(P, axis=0), np.linalg.norm(Q, axis=0)
            inner = (P.conj() * Q).sum(axis=0)
            needs_rotation = (np.abs(inner) > 4 * get_eps(G) * p * q) & (
                np.minimum(p, q) > negligible
            )
            if not needs_rotation.any():
                continue
            converged = False
            i, j, p, q, inner = (values[needs_rotation] for values in (i, j, p, q, inner))
            zeta = (q - p) * (q + p) / (2 * np.abs(inner))
            t = np.copysign(1, zeta) / (np.abs(zeta) + np.hypot(1, zeta))
            c = 1 / np.hypot(1, t)
            s = c * t * (inner / np.abs(inner))
            W[:, i], W[:, j] = c * W[:, i] - s.conj() * W[:, j], s * W[:, i] + c * W[:, j]
        if converged:
            break
    return W[:-n], W[-n:]


def bidiagonalise(A, b, tolerance):
    """Return Golub and Kahan's bases U and V, reorthogonalised, from b until they are invariant."""
    m, n = A.shape
    U, V = np.zeros((min(m, n + 1), m), A.dtype), np.zeros((min(m, n), n), A.dtype)
    min_norm = max(tolerance, 8 * get_eps(A)) * np.linalg.norm(A, axis=0).max()

    def extend_basis(basis, k, w):
        """Store the new direction of w as row k of `basis`; return False if it has none."""
        if k == len(basis):
            return False
        for _ in range(2):
            w = w - (basis[:k] @ w.conj()).conj() @ basis[:k]
        norm = np.linalg.norm(w)
        if norm > min_norm:
            basis[k] = w / norm
        return norm > min_norm

    U[0] = b / np.linalg.norm(b)
    k = 0
    while extend_basis(V, k, (U[k].conj() @ A).conj()):
        k += 1
        if not extend_basis(U, k, A @ V[k - 1]):
            break
    return U[: k + 1].T, V[:k].T


def reduce_rows(M):
    """Return the nonzero rows of the reduced row echelon form of a matrix of Fractions."""
    M, k = M.copy(), 0
    for j in range(M.shape[1]):
        if len(candidates := np.flatnonzero(M[k:, j])):
            M[[k, k + candidates[0]]] = M[[k + candidates[0], k]]
            row = M[k] / M[k, j]
            M -= np.outer(M[:, j], row)
            M[k] = row
            k += 1
    return M[:k]
