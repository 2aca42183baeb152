"""Extreme scales, and the edge cases that a contract may add: empty, non-finite, full range."""

import math

import numpy as np

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import (
    PRECISIONS,
    Array,
    compute_magnitudes,
    get_max_exponent,
    scale_by_power_of_two,
)
from lsqcheck_properties.model.problem import Axis, Problem
from lsqcheck_properties.model.random_source import RandomSource

# A norm can exceed the largest entry by this many bits.
_NORM_HEADROOM_BITS = 10
_MAX_EXACT_DTYPE_EXPONENT = 100
# The square of 2^-e is subnormal for e in this range, which a test for underflow to zero misses.
_SUBNORMAL_SQUARE_EXPONENTS = 515, 538
_MAX_DIMENSION_BEFORE_EMPTYING = 20
_EMPTY_PROBABILITY = 0.02
_NON_FINITE_PROBABILITY = 0.02
_RANGE_LIMIT_PROBABILITY = 0.12


def draw_extreme_scales(source: RandomSource, A: Array, b: Array) -> tuple[Array, Array]:
    """Return A and b, one or both scaled by a very large or very small power of two."""
    limit = PRECISIONS[source.dtype].exponent_range - _NORM_HEADROOM_BITS
    if source.dtype in ("int64", "rational"):
        limit = _MAX_EXACT_DTYPE_EXPONENT
    max_shift = min(limit, source.choose((30, 60, 80, 160, 600, limit, limit)))
    shift = source.draw_integer(max_shift // 3, max_shift) * source.choose((1, -1))
    if limit > max(_SUBNORMAL_SQUARE_EXPONENTS) and source.draw_boolean(0.06):
        shift = -source.draw_integer(*_SUBNORMAL_SQUARE_EXPONENTS)
    other_shift = source.draw_integer(max(-limit, shift - limit), min(limit, shift + limit))
    A_shift, b_shift = source.choose(
        ((shift, shift), (shift, shift), (shift, 0), (0, shift), (shift, other_shift))
    )
    return _shift_exponents(A, A_shift, limit), _shift_exponents(b, b_shift, limit)


def _shift_exponents(array: Array, shift: int, limit: int) -> Array:
    """Return `array` times 2^`shift`, with `shift` clipped to keep columns within 2^±`limit`."""
    maxima = np.atleast_1d(compute_magnitudes(array).max(axis=0))
    if not maxima.any():
        return array
    lowest, highest = math.frexp(maxima[maxima > 0].min())[1], math.frexp(maxima.max())[1]
    return scale_by_power_of_two(array, min(max(shift, -limit - lowest), limit - highest))


def draw_edge_case(source: RandomSource, problem: Problem, contract: Contract) -> Problem:
    """Return `problem`, or rarely an empty, non-finite or full-range variant that is covered."""
    is_floating = problem.b.dtype.kind in "fc"
    is_small = max(problem.shape) <= _MAX_DIMENSION_BEFORE_EMPTYING
    if contract.empty and is_small and source.draw_boolean(_EMPTY_PROBABILITY):
        return _make_empty(source, problem)
    if contract.non_finite and is_floating and source.draw_boolean(_NON_FINITE_PROBABILITY):
        return _insert_non_finite(source, problem)
    is_scalable = is_floating and "A" in problem.arrays
    if contract.full_range and is_scalable and source.draw_boolean(_RANGE_LIMIT_PROBABILITY):
        return _scale_to_range_limit(source, problem)
    return problem


def _make_empty(source: RandomSource, problem: Problem) -> Problem:
    """Return `problem` with one or two axes of length 0, where its forms allow that."""
    standard_form = problem.to_standard_form()
    axes: list[Axis] = ["rhs"] if problem.b.ndim == 2 else []
    if not (standard_form.equality or standard_form.has_intercept):
        axes.append("rows")
    if not standard_form.equality and "A" in problem.arrays:
        axes.append("columns")
    if not axes:
        return problem
    empty_axes = {source.choose(axes) for _ in range(source.choose((1, 1, 2)))}
    return problem.delete_slices(dict.fromkeys(empty_axes, slice(None)))


def _insert_non_finite(source: RandomSource, problem: Problem) -> Problem:
    """Return `problem` with NaN or infinity in a few entries of A or b."""
    first_name = next(iter(problem.arrays))
    name = source.choose((first_name, first_name, first_name, "b"))
    array = problem.arrays[name].copy()
    for _ in range(source.choose((1, 1, 1, 2, min(array.size, 9)))):
        array.flat[source.draw_index(array.size)] = source.choose((np.inf, np.nan, -np.inf))
    return problem.replace_arrays(**{name: array})


def _scale_to_range_limit(source: RandomSource, problem: Problem) -> Problem:
    """Return `problem` scaled until a norm of A or b overflows, or eps times one underflows."""
    precision = PRECISIONS[problem.dtype]
    max_exponent = precision.max_normal_exponent + (2 if precision.is_complex else 3)
    limit = source.choose((max_exponent, -precision.max_normal_exponent))

    def draw_exponent(max_distance: int) -> int:
        return limit - int(np.sign(limit)) * source.draw_integer(0, max_distance)

    first, second = (draw_exponent(source.choose((0, 2, source.mantissa_bits))) for _ in range(2))
    moderate = draw_exponent(precision.exponent_range * 7 // 8)
    exponents = source.choose(
        ((first, first), (first, second), (first, moderate), (moderate, first))
    )
    A, b = (
        scale_by_power_of_two(array, exponent - get_max_exponent(array))
        for array, exponent in zip(problem, exponents, strict=True)
    )
    return problem.replace_arrays(A=A, b=b)
