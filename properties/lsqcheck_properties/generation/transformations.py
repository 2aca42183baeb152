"""Transformations that apply to a matrix of any family.

Those in `TRANSFORMATIONS` are chosen at random, and may overwrite their argument. Those after it
give a condition number within known limits.
"""

from collections.abc import Callable

import numpy as np

from lsqcheck_properties.model.dtypes import Array, scale_by_power_of_two
from lsqcheck_properties.model.random_source import (
    RandomSource,
    compute_column_norms,
    compute_moduli,
)

Transformation = Callable[[RandomSource, Array], Array]

_MISSING_VALUE_SENTINELS = (-1, 99, -99, 999, -999, 9999, -9999, 255, 32767, -32768, 65535, 1e20)
# Subnormal entries make the exact solution costly.
_MAX_SIZE_WITH_SUBNORMALS = 200
_MAX_CROPPED_DIMENSION = 99
# `make_ill_conditioned(A, angle)` has a condition number between 1 / angle and this / angle.
_MAX_KAPPA_TIMES_ANGLE = 5
_MAX_ANGLE = 0.5
# A smaller angle, in units of roundoff, would not survive the cast to the problem's dtype.
_MIN_ANGLE_BITS = 8


def scale_columns(source: RandomSource, A: Array) -> Array:
    """Return A with its columns scaled by very different powers of two."""
    spread = source.draw_integer(3, source.choose((20, 40, 60, 110))) * source.mantissa_bits // 53
    exponents = source.draw_exponents(A.shape[1], spread) - source.choose((0, spread // 2, spread))
    return scale_by_power_of_two(A, exponents)


def scale_rows(source: RandomSource, A: Array) -> Array:
    """Return A with its rows scaled by very different powers of two."""
    spread = source.draw_integer(3, source.choose((15, 30, 60))) * source.mantissa_bits // 53
    exponents = source.draw_exponents(len(A), spread) - source.choose((0, spread))
    return scale_by_power_of_two(A, exponents[:, None])


def set_rows_to_zero(source: RandomSource, A: Array) -> Array:
    """Return A with zero rows: one, scattered ones, or a run at either end."""
    (m, n), rows = A.shape, np.arange(len(A))
    run_length = source.choose((source.draw_index(m), m // 2, max(m - n, 0)))
    single, scattered = rows == source.draw_index(m), source.draw_mask(0.3, m)
    A[source.choose((single, scattered, rows < run_length, rows >= m - run_length))] = 0
    return A


def insert_small_pivot(source: RandomSource, A: Array) -> Array:
    """Return A with a zero or tiny pivot, an almost eliminated column, or leading zeros."""
    m, n = A.shape
    j = source.choose((0, source.draw_index(min(m, n))))
    match source.draw_integer(0, 4):
        case 0:
            A[j, j] = 0
        case 1:
            A[j, j] *= source.draw_epsilon()
        case 2:
            np.fill_diagonal(A, 0)
        case 3:
            A[j + 1 :, : j + 1] *= source.choose((0, source.draw_epsilon(), source.draw_epsilon()))
        case _:
            A[: source.choose((m - 1, m // 2, source.draw_index(m))), source.draw_index(n)] = 0
    return A


def change_signs(source: RandomSource, A: Array) -> Array:
    """Return A with entries of one sign only, or with columns that sum to zero."""
    if source.draw_boolean(0.25):
        A[-1] -= A.sum(axis=0) * source.draw_mask(0.7, A.shape[1])
        return A
    return np.asarray(compute_moduli(A) * source.choose((1, -1)), dtype=A.dtype)


def permute_rows_or_columns(source: RandomSource, A: Array) -> Array:
    """Return A with its rows or columns shuffled, or its rows sorted by one column."""
    m, n = A.shape
    match source.draw_integer(0, 3):
        case 0:
            return np.asarray(A[source.draw_permutation(m)])
        case 1:
            return np.asarray(A[:, source.draw_permutation(n)])
    ascending = np.argsort(A[:, source.draw_index(n)].real, kind="stable")
    return np.asarray(A[ascending[:: source.choose((1, -1))]])


def duplicate_row(source: RandomSource, A: Array) -> Array:
    """Return A with one row equal, opposite or very close to another."""
    target, other = source.draw_index_pair(len(A))
    A[target] = A[other] * source.choose((1, 1, -1, 1 + source.draw_epsilon()))
    return A


def insert_tiny_entries(source: RandomSource, A: Array) -> Array:
    """Return A with some entries replaced by tiny values, negative zeros or subnormals."""
    mask = source.draw_mask(source.choose((0.1, 0.4)), *A.shape)
    if source.draw_boolean(0.15) and A.size <= _MAX_SIZE_WITH_SUBNORMALS:
        A[mask] = source.choose((-0.0, 2.0**-1060 if source.mantissa_bits == 53 else 2.0**-140))
    else:
        A[mask] = (source.draw_epsilon() * source.draw_normal(*A.shape))[mask]
    return A


def insert_outlier(source: RandomSource, A: Array) -> Array:
    """Return A with one huge entry, or one value that some file formats use for "missing"."""
    outlier = source.choose((source.choose(_MISSING_VALUE_SENTINELS), 1 / source.draw_epsilon()))
    A[source.draw_index(len(A)), source.draw_index(A.shape[1])] = outlier
    return A


def perturb_entries(source: RandomSource, A: Array) -> Array:
    """Return A with a small relative perturbation of one entry, one column, or most entries."""
    row, column, every = source.draw_index(len(A)), source.draw_index(A.shape[1]), slice(None)
    index: tuple[int | slice, ...] = source.choose(
        ((row, column), (every, column), (every, slice(1, None)), (every, every))
    )
    A[index] *= 1 + source.draw_epsilon() * source.draw_real_normal(*A[index].shape)
    return A


def make_nearly_parallel(source: RandomSource, A: Array) -> Array:
    """Return A with two nearly parallel columns (rows, if wide), which no scaling corrects."""
    vectors = A.T if len(A) >= A.shape[1] else A
    target, other = source.draw_index_pair(len(vectors))
    angle = 2.0 ** -source.draw_integer(4, source.mantissa_bits * 2 // 3)
    vectors[target] = vectors[other] + angle * vectors[target]
    return A


def copy_column_prefix(source: RandomSource, A: Array) -> Array:
    """Return A with a column that is constant, or equal to another, in its leading rows only."""
    target, other = source.draw_index_pair(A.shape[1])
    rows = slice(source.choose((len(A) - 1, len(A) // 2, 9 * len(A) // 10)))
    if source.draw_boolean(0.6):
        A[rows, target] = A[rows, other]
    else:
        A[rows, target] = source.choose((1, A[0, target]))
    return A


def crop_to_square(source: RandomSource, A: Array) -> Array:
    """Return the leading square of a small A, since square systems often have their own path."""
    k = min(A.shape)
    return A[:k, :k] if max(A.shape) <= _MAX_CROPPED_DIMENSION else A


def shorten_mantissas(source: RandomSource, A: Array) -> Array:
    """Return A rounded to entries that a narrower dtype would hold exactly."""
    unit = 2.0 ** (np.frexp(np.abs(A).max())[1] - source.choose((4, 8, 11, 24)))
    return np.asarray(np.round(A / unit) * unit)


def standardize_entries(source: RandomSource, A: Array) -> Array:
    """Return A with centred or unit-norm columns, or unit-norm rows; exactly or almost."""
    if source.draw_boolean(0.5):
        A = A - A.mean(axis=0) * source.choose((1, 1 + source.draw_epsilon()))
    if source.draw_boolean(0.7):
        by_column = source.draw_boolean(0.75)
        A = A / (compute_column_norms(A) if by_column else compute_column_norms(A.T)[:, None])
    return A


def change_phases(source: RandomSource, A: Array) -> Array:
    """Return a complex A made real, imaginary or almost real; or a real A with negated columns."""
    if not source.is_complex:
        return np.asarray(A * (2 * source.draw_naturals(2, A.shape[1]) - 1))
    if source.draw_boolean(0.5):
        return np.asarray(A.real * source.choose((1 + 0j, 1j, 1 + 1j)))
    return np.asarray(A.real + 1j * source.draw_epsilon() * source.draw_real_normal(*A.shape))


# A transformation that is listed more than once is chosen more often.
TRANSFORMATIONS: tuple[Transformation, ...] = (
    *[scale_columns] * 5,
    *[make_nearly_parallel, perturb_entries] * 3,
    *[scale_rows, set_rows_to_zero, insert_small_pivot, insert_tiny_entries, insert_outlier] * 2,
    change_signs,
    permute_rows_or_columns,
    duplicate_row,
    copy_column_prefix,
    crop_to_square,
    shorten_mantissas,
    standardize_entries,
    change_phases,
)


def make_well_conditioned(A: Array, max_condition: float = 2) -> Array:
    """Return A plus a multiple of the identity, with a condition number of at most `max_condition`.

    Integer entries stay integers.
    """
    identity = np.eye(*A.shape, dtype=A.dtype)
    if max_condition == 1 or not A.any():
        return identity
    moduli = compute_moduli(A)
    norm_bound = np.sqrt(moduli.sum(axis=0).max() * moduli.sum(axis=1).max())
    shift = norm_bound * (max_condition + 1) / (max_condition - 1)
    return np.asarray(A + identity * (np.ceil(shift) if shift > 1 else shift))


def make_ill_conditioned(A: Array, angle: float) -> Array:
    """Return A made well-conditioned, except that two columns (rows, if wide) meet at `angle`."""
    A = make_well_conditioned(A)
    vectors = A.T if len(A) >= A.shape[1] else A
    if len(vectors) > 1:
        vectors[1] = vectors[0] + angle * vectors[1]
    return A


def limit_condition_number(source: RandomSource, A: Array, max_condition: float) -> Array:
    """Return a variant of A with a condition number of at most `max_condition`, often near it."""
    min_angle = _MAX_KAPPA_TIMES_ANGLE / max_condition
    if min_angle > _MAX_ANGLE:
        return make_well_conditioned(A, max_condition)
    angle = max(min_angle, 2.0 ** (_MIN_ANGLE_BITS - source.mantissa_bits))
    if source.draw_boolean(0.5):
        angle = max(angle, 2.0 ** -source.draw_integer(1, -int(np.frexp(angle)[1]) + 1))
    return make_ill_conditioned(A, angle)
