"""The named test matrices of numerical analysis, and those that defeat careless pivoting."""

from itertools import accumulate

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.random_source import (
    RandomSource,
    compute_moduli,
    multiply_entries,
    rotate_rows,
)

# Higher powers would overflow, or make the exact solution too costly.
_MAX_UNROUNDED_COLUMNS = 11


def build_hilbert(source: RandomSource, m: int, n: int) -> Array:
    """Return a Hilbert or Cauchy matrix."""
    rows, columns = np.ogrid[:m, :n]
    row_step, offset = source.choose((1, 1, 3)), source.choose((1, 1, 0.5, 4))
    return np.asarray(1 / (rows * row_step + columns + offset))


def build_polynomial(source: RandomSource, m: int, n: int) -> Array:
    """Return a Vandermonde matrix: on [0, 1], on [-1, 1], off centre, or on 0, 1, 2, ..."""
    jitter = source.choose((0, 0, source.draw_epsilon())) * source.draw_uniform(m)
    grid, scattered = np.arange(m) + jitter, source.draw_normal(m)
    points = source.choose(
        (grid, grid + 1, grid / m, 2 * grid / m - 1, scattered, -3 - 6 * grid / m, grid % 5)
    )
    if n > _MAX_UNROUNDED_COLUMNS:
        points = np.round(points / max(compute_moduli(points).max(), 1) * 64) / 64
        A = _build_vandermonde(points, n) + np.eye(m, n) * source.draw_epsilon()
        return np.asarray(np.round(A * 2.0**52) / 2.0**52)
    A = _build_vandermonde(points, n)
    return A if source.draw_boolean(0.7) else A[:, ::-1]


def _build_vandermonde(points: Array, n: int) -> Array:
    """Return the matrix with columns 1, t, t², ..., with the same rounding on every processor."""
    columns = accumulate([points] * (n - 1), multiply_entries, initial=np.ones_like(points))
    return np.column_stack(list(columns))


def build_lauchli(source: RandomSource, m: int, n: int) -> Array:
    """Return Läuchli's matrix: ones above a tiny diagonal, so that AᵀA rounds to singular."""
    A = np.eye(m, n, k=-1) * source.draw_epsilon()
    A[0] = 1
    return A if source.draw_boolean(0.7) else A[::-1]


def build_kahan(source: RandomSource, m: int, n: int) -> Array:
    """Return Kahan's triangular matrix or a variant: nearly singular, with no small pivot."""
    k = min(m, n)
    t = source.choose((0.05, 0.1, 0.15, 0.3) if k > 16 else (0.15, 0.3, 0.5, 0.8))
    cosine, sine = 2 * t / (1 + t * t), (1 - t * t) / (1 + t * t)
    if source.draw_boolean(0.45):
        cosine, sine = source.choose((1, 0.5) if k > 16 else (1, 2, 8)), 1
    A = np.eye(m, n) - cosine * np.triu(np.ones((m, n)), 1)
    A[:k] *= np.vander([sine], k, increasing=True).T
    return rotate_rows(source, A) if source.draw_boolean(0.25) else A


def build_pivot_growth(source: RandomSource, m: int, n: int) -> Array:
    """Return Wilkinson's matrix: well-conditioned, with exponential growth in elimination."""
    if max(m, n) <= 3 * min(m, n) and source.draw_boolean(0.7):
        m = n = min(m, n)
    A = np.eye(m, n) - np.tril(np.ones((m, n)), -1) * source.choose((1, 1, 0.9))
    A[:, -1] = 1 + source.draw_uniform(m) * source.choose((0, 1))
    return A


def build_clustered_columns(source: RandomSource, m: int, n: int) -> Array:
    """Return groups of large columns, equal or a few entries apart, among small independent ones.

    Pivoted QR loses the norm of such a column to cancellation, and must recompute it.
    """
    A, bits = source.draw_integers(3, m, n), source.mantissa_bits
    # Past 1 / sqrt(eps), the rounding error of an exact copy outweighs the small columns.
    has_exact_copies = source.draw_boolean(0.4)
    cluster_count = 1 + source.draw_index(min(m, n) // 8 + 1)
    centres = source.draw_integers(3, m, cluster_count)
    centres *= 2 ** (bits // 2 + 1 if has_exact_copies else bits // 4 + 3)
    count = 3 * cluster_count if has_exact_copies else 2 + source.draw_integer(n // 4, n // 2)
    members = source.draw_permutation(n)[:count]
    A[:, members] = centres[:, source.draw_indices(cluster_count, len(members))]
    if not has_exact_copies:
        A[source.draw_indices(m, len(members[::2])), members[::2]] += 1
    # Without repeated rows, a wide matrix would have full rank whichever pivots were chosen.
    A[m - source.draw_integer(0, m // 8) :] = A[0]
    return A
