"""Float candidates for a preconditioner X with XᵀHX near I, for pivots, and for null vectors."""

import math
from contextlib import suppress

import numpy as np
from numpy.linalg import norm

from lsqcheck_oracle.arithmetic.rational import Array
from lsqcheck_oracle.certificates import complement_indices
from lsqcheck_oracle.gram.matrix import ImplicitGram

# A column counts as dependent when the pivots leave less than this fraction of its squared norm.
_MIN_RELATIVE_PIVOT = 2.0**-36
_MIN_RELATIVE_QR_PIVOT = 2.0**-44
_MAX_NULL_RESIDUAL = 2.0**-46
_BASIS_CHANGE_BITS = 43
# Dependences in real data have small coefficients. The second clears every denominator up to 16.
_MULTIPLIERS = 2**8, 2**10 * 45_045
_MAX_DISTANCE_FROM_INTEGER = 0.05
_MAX_INTEGER = 2**50
_MAX_UNBLOCKED_SIZE = 48


def is_numerically_null(H: ImplicitGram, N: Array) -> bool:
    """Return True if N has columns, and the rows of H map a combination of them to about zero."""
    v = N @ np.cos(np.arange(N.shape[1]))
    blocks = H.iterate_weighted_rows()
    return N.size > 0 and all(norm(Y @ v) <= _MAX_NULL_RESIDUAL * norm(Y) * norm(v) for Y in blocks)


def compute_from_cholesky(H: Array) -> Array | None:
    """Return the inverse Cholesky factor of H, or None if H is too ill-conditioned to refine."""
    with suppress(np.linalg.LinAlgError):
        L = np.linalg.cholesky(H)
        if (L.diagonal() ** 2 > _MIN_RELATIVE_PIVOT * H.diagonal()).all():
            return _invert_triangular(L.T)
    return None


def compute_from_qr(Y: Array) -> Array | None:
    """Return R⁻¹ for Y = QR, which does not square kappa, or None if Y is numerically singular."""
    R = np.asarray(np.linalg.qr(Y, mode="r"))
    relative_pivots = np.abs(R.diagonal()) / norm(R, axis=0)
    return _invert_triangular(R) if relative_pivots.min() > _MIN_RELATIVE_QR_PIVOT else None


def compute_basis_change(H: Array) -> Array:
    """Return an integer matrix C for which CᵀHC has about 2^-48 times the condition number of H."""
    shift = np.finfo(float).eps * float(norm(H, 1)) or 1
    while True:
        with suppress(np.linalg.LinAlgError):
            C = _invert_triangular(np.linalg.cholesky(H + shift * np.eye(len(H))).T)
            exponent = _BASIS_CHANGE_BITS - math.frexp(np.abs(C).max())[1]
            return np.asarray(np.rint(np.ldexp(C, exponent)))
        shift *= 8


def factor_with_pivoting(H: Array) -> tuple[list[int], Array, Array]:
    """Return the pivots of a pivoted Cholesky factorization, a preconditioner, and null vectors.

    In the non-pivot rows, the preconditioner is zero and the null vectors are the identity.
    """
    size = len(H)
    R, remaining, pivots = np.zeros_like(H), H.diagonal().copy(), []
    inverse_diagonal = np.where(remaining > 0, 1 / remaining, 0)
    for k in range(size):
        j = int((remaining * inverse_diagonal).argmax())
        if not remaining[j] * inverse_diagonal[j] > _MIN_RELATIVE_PIVOT:
            break
        R[k] = (H[j] - R[:k, j] @ R[:k]) / math.sqrt(remaining[j])
        remaining -= R[k] ** 2
        pivots.append(j)
    rank, free = len(pivots), complement_indices(pivots, size)
    X = np.zeros((size, rank))
    X[pivots] = _invert_triangular(np.triu(R[:rank, pivots]))
    N = -X @ R[:rank, free]
    N[free] = np.eye(len(free))
    return pivots, X, N


def find_integer_multiples(N: Array) -> list[Array]:
    """Return the multiples of N, by a few fixed multipliers, whose entries are nearly integers."""
    return [
        B
        for B in (N * multiplier for multiplier in _MULTIPLIERS)
        if np.abs(B - np.rint(B)).max() < _MAX_DISTANCE_FROM_INTEGER
        and np.abs(B).max() < _MAX_INTEGER
    ]


def _invert_triangular(R: Array) -> Array:
    """Invert an upper triangular matrix by blocks, several times faster than `np.linalg.inv`."""
    if len(R) <= _MAX_UNBLOCKED_SIZE:
        return np.linalg.inv(R)
    X, half = np.zeros(R.shape), len(R) // 2
    X[:half, :half] = _invert_triangular(R[:half, :half])
    X[half:, half:] = _invert_triangular(R[half:, half:])
    X[:half, half:] = -X[:half, :half] @ R[:half, half:] @ X[half:, half:]
    return X
