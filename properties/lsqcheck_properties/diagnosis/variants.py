"""Problems derived from a failing one, which differ from it in one controlled respect."""

import sys
from dataclasses import replace

import numpy as np

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, compute_magnitudes, get_max_exponent, to_double
from lsqcheck_properties.model.problem import Axis, Batch, Problem

# Factors for A and b, over 256. They change every rounding error, and keep short mantissas short.
_ROUNDING_FACTORS = ((259, 263), (269, 257), (271, 277))
_ROUNDING_DENOMINATOR = 256
# Integer noise under this size would round to a singular matrix too often.
_MIN_INTEGER_NOISE = 16
_EXTRA_ROW_COUNT = 3
# Whole numbers, since weights may be counts.
_PARAMETER_RANGE = (2, 8)


def get_design_name(problem: Problem) -> str:
    """Return the name of the array that determines the design matrix: A, or the abscissae."""
    return next(iter(problem.arrays))


def remove_batch(problem: Problem) -> Problem:
    """Return `problem` without the other members of its batch."""
    return replace(problem, batch=problem.batch and Batch())


def resize_axis(problem: Problem, axis: Axis, length: int, start: int = 0) -> Problem:
    """Return `problem` with `length` entries of `axis` from index `start`, repeated cyclically."""
    arrays, indices = {}, np.arange(start, start + length)
    for name, spec in problem.array_specs.items():
        array = problem.arrays[name]
        for index, array_axis in enumerate(spec.axes[: array.ndim]):
            if array_axis == axis:
                array = np.take(array, indices, axis=index, mode="wrap")
        if spec.axes == (axis, axis):  # A covariance matrix repeats along its diagonal.
            blocks = indices // len(problem.arrays[name])
            array = array * np.equal.outer(blocks, blocks)
        if spec.kind == "count" and axis == "columns":
            array = array + (length - problem.shape[1])
        arrays[name] = array
    return remove_batch(problem.replace_arrays(**arrays))


def extend_to_overdetermined(
    problem: Problem, contract: Contract, min_column_count: int = 1
) -> Problem:
    """Return `problem` with columns and rows repeated to be tall, as far as `contract` allows."""
    m, n = problem.shape
    n = max(n, min(min_column_count, contract.max_cols or min_column_count))
    m = max(m, min(2 * n + _EXTRA_ROW_COUNT, contract.max_rows or sys.maxsize))
    return resize_axis(resize_axis(problem, "columns", n), "rows", m)


def perturb_design(
    problem: Problem, contract: Contract, size: float, seed: int = 0, by_column: bool = False
) -> Problem:
    """Return `problem` with noise added to A, of `size` times A's or each column's peak."""
    name = get_design_name(problem)
    design = add_noise(problem.arrays[name], size, np.random.default_rng(seed), by_column)
    if contract.ones_column and design.ndim == 2:
        design[:, 0] = 1
    return problem.replace_arrays(**{name: design})


def randomize_rhs(problem: Problem, seed: int) -> Problem:
    """Return `problem` with noise added to b, as large as b itself."""
    return problem.replace_arrays(b=add_noise(problem.b, 1, np.random.default_rng([seed, 1])))


def normalize_scale(problem: Problem) -> Problem:
    """Return the equivalent problem with A and b near 1, if they are floats."""
    if problem.b.dtype.kind not in "fc":
        return problem
    return problem.rescale(*(-get_max_exponent(np.nan_to_num(array)) for array in problem))


def randomize_problem(problem: Problem, contract: Contract, seed: int) -> Problem:
    """Return a random problem of the same shape, with entries, weights and penalties near 1."""
    rng, design_name = np.random.default_rng([seed, 2]), get_design_name(problem)
    problem = normalize_scale(problem)  # Any bounds keep their size relative to x.
    arrays = {
        name: rng.integers(*_PARAMETER_RANGE, array.shape)
        for name, array in problem.arrays.items()
        if problem.array_specs[name].kind == "real" and array.ndim < 2
    }
    arrays |= {name: np.zeros_like(problem.arrays[name]) for name in (design_name, "b")}
    return randomize_rhs(perturb_design(problem.replace_arrays(**arrays), contract, 1, seed), seed)


def vary_rounding(problem: Problem) -> list[Problem]:
    """Return copies of `problem` with A and b times factors near 1, which round differently."""
    name = get_design_name(problem)
    denominator = 1 if problem.dtype == "int64" else _ROUNDING_DENOMINATOR
    return [
        problem.replace_arrays(
            **{name: problem.arrays[name] * (design_factor / denominator)},
            b=problem.b * (rhs_factor / denominator),
        )
        for design_factor, rhs_factor in _ROUNDING_FACTORS
    ]


def mix_rows(problem: Problem, seed: int) -> Problem:
    """Return `problem` with a random reflection applied to A and b. It keeps a column of ones.

    The abscissae of a polynomial cannot be mixed, so such a problem is returned as it is.
    """
    if "A" not in problem.arrays:
        return problem
    A, b = to_double(problem.A), to_double(problem.b)
    normal = np.random.default_rng(seed).normal(size=len(b))
    is_ones = (A == 1).all(axis=0)
    if problem.to_standard_form().has_intercept or is_ones.any():
        normal -= normal.mean()
    normal /= np.linalg.norm(normal)
    mixed_A, mixed_b = (array - 2 * np.multiply.outer(normal, normal @ array) for array in (A, b))
    return problem.replace_arrays(A=np.where(is_ones, 1, mixed_A), b=mixed_b)


def shift_rhs(problem: Problem, shift: Array) -> Problem:
    """Return `problem` with the leading rows of `shift` added to b."""
    return problem.replace_arrays(b=to_double(problem.b) + shift[: len(problem.b)])


def add_noise(
    array: Array, size: float, rng: np.random.Generator, by_column: bool = False
) -> Array:
    """Return `array` in double precision, plus uniform noise of `size` times its peak."""
    values = to_double(array)
    peak = compute_magnitudes(values).max(axis=0 if by_column else None, initial=0)
    amplitude = size * np.where(peak, peak, 1)
    noise: Array = rng.uniform(-1, 1, array.shape)
    if array.dtype.kind == "c":
        noise = noise + 1j * rng.uniform(-1, 1, array.shape)
    if array.dtype.kind == "i":
        amplitude = np.maximum(amplitude, _MIN_INTEGER_NOISE)
    return np.asarray(values + amplitude * noise)
