"""Right-hand sides: in the range of A, near it, far from it, orthogonal to it, or patterned."""

import math
from collections.abc import Callable

import numpy as np

from lsqcheck_oracle import solve
from lsqcheck_properties.generation.transformations import insert_outlier
from lsqcheck_properties.model.dtypes import Array, scale_by_power_of_two
from lsqcheck_properties.model.random_source import (
    RandomSource,
    compute_column_norms,
    compute_moduli,
    multiply_entries,
)

RhsBuilder = Callable[[RandomSource, Array], Array]

_MAX_SIZE_FOR_EXACT_RESIDUAL = 48
# With more columns, Gram-Schmidt would cost more than the solve.
_MAX_COLUMNS_FOR_GRAM_SCHMIDT = 140
# A unit vector that Gram-Schmidt reduces below this norm is treated as dependent.
_MIN_INDEPENDENT_NORM = 2.0**-45
# Each column of b costs as much to judge as a whole problem.
_MAX_USUAL_RHS_COUNT = 12
_MAX_SIZE_WITH_MANY_RHS = 6000
# Blocked code often starts only when m, n and the number of right-hand sides are all large.
_BLOCK_SIZE = 32


def _draw_coefficients(source: RandomSource, A: Array) -> Array:
    """Return an x for A: random, constant, sparse, graded, or in the units of the columns."""
    n = A.shape[1]
    x = source.draw_entries(n)
    match source.draw_integer(0, 9):
        case 0:
            return np.ones(n)
        case 1:
            return np.asarray(x * source.draw_mask(0.5, n))
        case 2:
            spread = source.draw_integer(4, source.mantissa_bits - 6)
            exponents = source.draw_exponents(n, spread) - source.choose((0, spread))
            return scale_by_power_of_two(x, exponents)
        case 3:
            return np.asarray(source.draw_integers(3, n) + source.draw_epsilon() * x)
        case 4 | 5 | 6:  # Every column contributes to Ax, whatever its scale.
            return scale_by_power_of_two(x, -np.frexp(np.abs(A).max(axis=0))[1].clip(-200, 200))
    return x


def _get_scale(array: Array) -> float:
    """Return a power of two near the largest entry of `array`."""
    return 2.0 ** math.frexp(np.abs(array).max())[1]


def draw_random_rhs(source: RandomSource, A: Array) -> Array:
    """Return a b that is independent of the entries of A."""
    return source.draw_entries(len(A))


def draw_rhs_in_range(source: RandomSource, A: Array) -> Array:
    """Return a multiple of a column of A, or the rounded Ax for a random x."""
    if source.draw_boolean(0.15):
        return np.asarray(A[:, source.draw_index(A.shape[1])] * source.choose((1, 1, -2)))
    return np.asarray(multiply_entries(A, _draw_coefficients(source, A)).sum(axis=1))


def draw_rhs_near_range(source: RandomSource, A: Array) -> Array:
    """Return Ax plus small noise, in every row or in one."""
    b, m = draw_rhs_in_range(source, A), len(A)
    if source.draw_boolean(0.7):
        noise = source.draw_entries(m)
    else:
        noise = np.arange(m) == source.draw_index(m)
    noise_level = source.choose((source.draw_epsilon(), source.draw_epsilon(), 0.125))
    return np.asarray(b + noise * _get_scale(b) * noise_level)


def draw_orthogonal_rhs(source: RandomSource, A: Array) -> Array:
    """Return a b with Aᴴb = 0: exactly for a small integer A, and otherwise to rounding error."""
    m, n = A.shape
    is_small = A.size <= _MAX_SIZE_FOR_EXACT_RESIDUAL
    if is_small and not source.is_complex and (np.round(A) == A).all():
        residual = solve(A, source.draw_integers(3, m)).residual
        integers = residual * math.lcm(*(entry.denominator for entry in residual))
        if 0 < np.abs(integers).max() < 2**source.mantissa_bits:
            return np.asarray(integers, dtype=float)
    if min(m, n) > _MAX_COLUMNS_FOR_GRAM_SCHMIDT:
        return draw_random_rhs(source, A)
    vectors = np.vstack([(A / compute_column_norms(A)).T, source.draw_normal(m)])
    return _orthogonalize_last_row(vectors, min(n, m - 1))


def draw_rhs_along_weakest_direction(source: RandomSource, A: Array) -> Array:
    """Return a b with a large component along the singular vector of A's one small value."""
    k = min(A.shape)
    if k > _MAX_COLUMNS_FOR_GRAM_SCHMIDT:
        return draw_random_rhs(source, A)
    columns = A[:, :k] / compute_column_norms(A[:, :k])
    direction = _orthogonalize_last_row(columns.T.copy(), k - 1)
    direction /= compute_column_norms(direction[:, None])
    return np.asarray(direction + columns[:, 0] * source.choose((0, 1)))


def _orthogonalize_last_row(vectors: Array, count: int) -> Array:
    """Return the last row of `vectors`, made orthogonal to its first `count` rows of unit norm.

    This is modified Gram-Schmidt, and it overwrites `vectors`.
    """
    for j in range(count):
        norm = math.sqrt(multiply_entries(vectors[j], vectors[j].conj()).real.sum())
        if norm > _MIN_INDEPENDENT_NORM:
            q = vectors[j] / norm
            components = multiply_entries(vectors[j + 1 :], q.conj()).sum(axis=1)
            vectors[j + 1 :] -= multiply_entries(components[:, None], q)
    return np.asarray(vectors[-1])


def draw_rhs_far_from_range(source: RandomSource, A: Array) -> Array:
    """Return Ax plus a residual that is at least as large."""
    fit, residual = draw_rhs_in_range(source, A), draw_orthogonal_rhs(source, A)
    residual_scale = _get_scale(fit) / source.choose((1, 2.0**-6, source.draw_epsilon()))
    return np.asarray(fit + residual * residual_scale)


def draw_zero_rhs(source: RandomSource, A: Array) -> Array:
    """Return b = 0."""
    return np.zeros(len(A))


def draw_patterned_rhs(source: RandomSource, A: Array) -> Array:
    """Return a b that is constant, sparse, sorted, centred, offset, graded, or has an outlier."""
    m, n = A.shape
    b, rows = source.draw_entries(m), np.arange(m)
    match source.draw_integer(0, 13):
        case 0 | 1:
            return np.full(m, source.choose((1.0, 1.0, -3.0, 0.1)))
        case 2:
            return np.asarray(1 + source.draw_epsilon() * b)
        case 3:
            return np.asarray(rows == source.draw_index(m), dtype=float)
        case 4:
            mask = source.choose((source.draw_mask(0.3, m), rows > source.draw_index(m)))
            return np.asarray(b * mask)
        case 5:
            return np.sort(b)
        case 6:
            return np.asarray(b - b.mean() if source.draw_boolean(0.5) else (-1.0) ** rows)
        case 7:
            return np.asarray(compute_moduli(b) * source.choose((1, -1)))
        case 8:
            return source.draw_naturals(2, m)
        case 9:
            spread = source.draw_integer(8, source.mantissa_bits)
            return scale_by_power_of_two(b, -source.draw_exponents(m, spread))
        case 10:
            return np.asarray(b + 1 / source.draw_epsilon())
        case 11 | 12:  # A nonlinear function of each row, so equal rows get equal entries.
            terms = multiply_entries(A, source.draw_normal(n)) - _get_scale(A) / 3
            return np.asarray(compute_moduli(terms).sum(axis=1))
    return insert_outlier(source, b[:, None])[:, 0]


# A builder that is listed more than once is chosen more often.
RHS_BUILDERS: tuple[RhsBuilder, ...] = (
    *[draw_random_rhs] * 18,
    *[draw_rhs_in_range, draw_patterned_rhs] * 11,
    *[draw_rhs_near_range] * 9,
    *[draw_rhs_far_from_range, draw_orthogonal_rhs] * 4,
    draw_zero_rhs,
)


def draw_rhs(source: RandomSource, A: Array) -> Array:
    """Return a vector b for A, from any of the builders."""
    return source.choose(RHS_BUILDERS)(source, A)


def draw_rhs_matrix(source: RandomSource, A: Array, column_count: int | None = None) -> Array:
    """Return a matrix b for A, whose columns may repeat or differ in scale."""
    k = column_count or _draw_rhs_count(source, *A.shape)
    if k == len(A) and source.draw_boolean(0.3):
        return np.eye(k)
    B = np.column_stack([draw_rhs(source, A) for _ in range(k)])
    if source.draw_boolean(0.15):
        target, other = source.draw_index_pair(k)
        B[:, target] = B[:, other] * source.choose((1, -1, 1 + source.draw_epsilon()))
    if source.draw_boolean(0.2):
        return scale_by_power_of_two(B, -source.draw_exponents(k, source.mantissa_bits // 2))
    return B


def _draw_rhs_count(source: RandomSource, m: int, n: int) -> int:
    """Return the number of columns of b: usually few, or m or n, and rarely past a block size."""
    count = source.choose((1, 2, 2, 3))
    if source.draw_boolean(0.3):
        return source.choose([k for k in (4, 5, m, m, n, n + 1) if k <= _MAX_USUAL_RHS_COUNT])
    if m * n <= 40 and source.draw_boolean(0.04):
        return source.choose((9, 17, 33, 65))
    if 9 <= n <= 51 and m <= 3 * n + 1 and source.draw_boolean(0.06):
        return source.choose((20, 20, n + 1, 33))  # These determine the size of a workspace.
    if min(m, n) > _BLOCK_SIZE and m * n <= _MAX_SIZE_WITH_MANY_RHS and source.draw_boolean(0.2):
        return source.choose((17, _BLOCK_SIZE + 1))
    return count
