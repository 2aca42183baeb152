"""Families defined by their entries, rank or spectrum."""

import numpy as np

from lsqcheck_properties.model.dtypes import Array, scale_by_power_of_two
from lsqcheck_properties.model.random_source import RandomSource, multiply_matrices, rotate_rows

# Integers below this are exact in float32, so a dependence among them survives the cast.
_MAX_COMBINED_ENTRY = 2**22


def build_random(source: RandomSource, m: int, n: int) -> Array:
    """Return dense entries: normal, uniform, heavy-tailed, or short decimals."""
    match source.draw_integer(0, 5):
        case 0:
            return source.draw_uniform(m, n)
        case 1:
            A = source.draw_normal(m, n)
            return scale_by_power_of_two(A, source.draw_naturals(24, m, n).astype(int) - 12)
        case 2:
            return source.draw_integers(999, m, n) / source.choose((10, 100))
    return source.draw_normal(m, n)


def build_integers(source: RandomSource, m: int, n: int) -> Array:
    """Return whole numbers, with many ties and cancellations: bits, signs, digits, counts."""
    match source.draw_integer(0, 6):
        case 0:
            return source.draw_naturals(2, m, n)
        case 1:
            return np.asarray(2 * source.draw_naturals(2, m, n) - 1)
        case 2:
            return source.draw_naturals(source.choose((4, 10, 256, 2**16, 2**33)), m, n)
    return source.draw_integers(source.choose((1, 2, 3, 9, 100)), m, n)


def build_sparse(source: RandomSource, m: int, n: int) -> Array:
    """Return mostly zeros, sometimes with a permuted diagonal that keeps the rank full."""
    A = source.draw_entries(m, n)
    A *= source.draw_mask(source.choose((0.01, 0.04, 0.1, 0.25, 0.5)), m, n)
    if source.draw_boolean(0.6):
        k = min(m, n)
        diagonal = source.draw_naturals(9, k) + 1
        A[source.draw_permutation(m)[:k], source.draw_permutation(n)[:k]] = diagonal
    return A


def build_low_rank(source: RandomSource, m: int, n: int) -> Array:
    """Return a product of integer factors, of any rank below full."""
    rank = 1 + source.draw_index(max(min(m, n) - 1, 1))
    limit = source.choose((1, 2, 3, 5, 9, 30))
    left, right = source.draw_integers(limit, m, rank), source.draw_integers(limit, rank, n)
    if source.draw_boolean(0.15):  # Exactly deficient, and ill-conditioned within its rank.
        spread = source.draw_integer(4, source.mantissa_bits - 16)
        left = scale_by_power_of_two(left, source.draw_exponents(rank, spread))
    return multiply_matrices(left, right)


def build_dependent_columns(source: RandomSource, m: int, n: int) -> Array:
    """Return columns (rows, if wide) that are copies, multiples or sums of others."""
    if m < n and source.draw_boolean(0.6):
        return build_dependent_columns(source, n, m).T
    uses_sums = source.draw_boolean(0.45)
    if uses_sums:
        A = source.draw_integers(source.choose((3, 9, 1000)), m, n)
    else:
        A = source.draw_entries(m, n)
    for _ in range(source.choose((1, 1, 1, 2, 3, max(n // 2, 1)))):
        target, other = source.draw_index_pair(n)
        if uses_sums:
            weights = source.draw_integers(2, n) * source.draw_mask(source.choose((0.3, 1.0)), n)
            weights[[target, other]] = 0, source.choose((1, 3, -1))
            combination = (A * weights).sum(axis=1)
            if np.abs(combination).max() < _MAX_COMBINED_ENTRY:
                A[:, target] = combination
        else:
            A[:, target] = A[:, other] * source.choose((1, 1, 1, -1, 2, 0.5, -4, 1024))
    return A


def build_zeros(source: RandomSource, m: int, n: int) -> Array:
    """Return a matrix with zero columns, with one nonzero row or entry, or of zeros only."""
    A = source.draw_entries(m, n)
    match source.draw_integer(0, 9):
        case 0:
            A[:] = 0
        case 1:
            A[np.arange(m) != source.draw_index(m)] = 0
        case 2:
            A[:] = 0
            A[source.draw_index(m), source.draw_index(n)] = source.draw_integer(1, 9)
        case 3 | 4:
            A[:, source.draw_mask(0.4, n)] = 0
        case _:
            A[:, source.draw_index(n)] = 0
    return A


def build_graded_spectrum(source: RandomSource, m: int, n: int) -> Array:
    """Return singular values that decay evenly, in clusters or in one step, down past eps."""
    k, bits = min(m, n), source.mantissa_bits
    if k > 16 and source.draw_boolean(0.3):  # Large square systems often have their own code path.
        m = n = k
    max_exponent = source.draw_integer(1, bits + 6 if source.draw_boolean(0.3) else bits * 3 // 4)
    if source.draw_boolean(0.25):
        exponents = np.where(np.arange(k) >= source.draw_integer(1, max(k - 1, 1)), max_exponent, 0)
    else:
        exponents = np.sort(source.draw_exponents(k, max_exponent))
    singular_values = np.ldexp(1 + source.draw_uniform(k) * source.choose((0, 1)), -exponents)
    return _build_from_singular_values(source, singular_values, m, n)


def build_near_cutoff(source: RandomSource, m: int, n: int) -> Array:
    """Return one singular value near max(m, n) eps, with b along its singular vector.

    In a tall matrix, a value just under that is far above the rounding error, which grows as √m.
    """
    singular_values = np.ones(min(m, n))
    if len(singular_values) > 1:
        exponent = source.choose((-1, -1, -1, -2, -3, 0, 2)) + 1 - source.mantissa_bits
        singular_values[-1] = np.ldexp(max(m, n) * (1 + source.draw_uniform()), exponent)
    return _build_from_singular_values(source, singular_values, m, n)


def _build_from_singular_values(source: RandomSource, values: Array, m: int, n: int) -> Array:
    """Return U diag(`values`) Vᴴ for random orthogonal U and V; there are min(m, n) values."""
    rows = rotate_rows(source, np.eye(n, len(values)) * values).T
    return rotate_rows(source, np.vstack([rows, np.zeros((m - len(values), n))]))


def build_nearly_dependent(source: RandomSource, m: int, n: int) -> Array:
    """Return perturbed copies or sums of columns, or a rounded low-rank product."""
    if m < n and source.draw_boolean(0.6):
        return build_nearly_dependent(source, n, m).T
    A = source.draw_entries(m, n)
    target, other = source.draw_index_pair(n)
    match source.draw_integer(0, 6):
        case 0:
            rank = source.draw_integer(1, max(min(m, n) - 1, 1))
            A = multiply_matrices(source.draw_normal(m, rank), source.draw_normal(rank, n))
            noise_level = source.choose((0, source.draw_epsilon(), source.draw_epsilon()))
            return np.asarray(A + noise_level * source.draw_normal(m, n))
        case 1:
            A[:, 1:] *= source.draw_epsilon()
            return np.cumsum(A, axis=1)
        case 2:
            noise = source.draw_epsilon() * source.draw_entries(m)
            A[:, target] = A.sum(axis=1) - A[:, target] + noise
        case 3 | 4:  # The two columns differ in one row only.
            A[:, target] = A[:, other]
            A[source.draw_index(m), target] += source.choose((1, source.draw_epsilon()))
        case _:
            A[:, target] = A[:, other] + source.draw_epsilon() * source.draw_entries(m)
    return A
