"""The steps from a family's matrix to a whole problem: transformations, b, dtype, format, forms."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lsqcheck_properties.forms import FORMS, sort_forms
from lsqcheck_properties.generation.edge_cases import draw_edge_case, draw_extreme_scales
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.generation.follow_ups import draw_follow_up
from lsqcheck_properties.generation.rhs import draw_rhs_matrix
from lsqcheck_properties.generation.shapes import (
    FEW_SHAPES_LENGTH,
    Shape,
    has_few_shapes,
    is_affordable_shape,
)
from lsqcheck_properties.generation.transformations import TRANSFORMATIONS, Transformation
from lsqcheck_properties.model.call import MEMORY_VIEWS, SPARSE_VARIANTS, Container, InputFormat
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, cast_array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource

# The names that `skip` accepts besides those of families, with their summaries.
VARIATIONS = {
    "twists": "Unequal row and column scales, zero rows and pivots, outliers, tiny entries.",
    "extreme-scales": "A or b with a norm past 2^±16, up to the limit of the range.",
    "layouts": "Fortran order; strided, padded, reversed and read-only views; one shared buffer.",
    "sequels": "A problem that closely resembles the previous one, at times in the same arrays.",
    "many-shapes": "All but about 70 shapes. Skip it for a solver that compiles for each shape.",
    "equal-bounds": "A lower bound that equals its upper bound.",
    "zero-ridge": "A ridge penalty of exactly 0.",
    "constant-response": "b = 0, or a constant b with an intercept, where R² is undefined.",
}

_TRANSFORMATION_COUNTS = (0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 3)
# Many combinations of choices give the zero matrix, so most of those are drawn again.
_ZERO_MATRIX_REDRAW_PROBABILITY = 0.7
_FOLLOW_UP_PROBABILITY = 0.13
_MULTI_RHS_PROBABILITY = 0.25
_EXTREME_SCALE_PROBABILITY = 0.17
_UNUSUAL_LAYOUT_PROBABILITY = 0.2
# Products overflow int64 long before this, and float64 still holds every such integer.
_MAX_INTEGER_BITS = 50


def generate_problems(
    source: RandomSource,
    family: str,
    shape: Shape,
    contract: Contract,
    count: int = 1,
    adjust_matrix: Transformation | None = None,
) -> Iterator[Problem]:
    """Yield up to `count` problems of one family, shape and dtype, with the contract's forms.

    `adjust_matrix` is applied to each A before b is drawn. A problem that overflows is left out.
    The others may still be outside the contract, which `filter_admissible` decides.
    """
    dtypes = [dtype for dtype in contract.dtype if is_affordable_shape(shape, dtype)]
    source.set_dtype(source.choose(dtypes or contract.dtype))
    previous = None
    for _ in range(count):
        with np.errstate(all="ignore"):
            A = draw_matrix(source, family, shape, contract)
            if not A.any() and source.draw_boolean(_ZERO_MATRIX_REDRAW_PROBABILITY):
                A = draw_matrix(source, family, shape, contract)
            if adjust_matrix:
                A = adjust_matrix(source, A)
            problem = draw_problem(source, family, A, contract)
            if problem and previous and source.draw_boolean(_FOLLOW_UP_PROBABILITY):
                problem = draw_follow_up(source, previous, problem, dtypes, contract)
            if not (problem and problem.has_valid_entries):
                continue
            if "sequels" not in contract.skip:
                previous = problem
            problem = draw_edge_case(source, problem, contract)
        yield problem


def draw_matrix(source: RandomSource, family: str, shape: Shape, contract: Contract) -> Array:
    """Return a matrix of `family`, of at most `shape`, with random transformations applied."""
    A = FAMILIES[family].build(source, *shape)
    if source.is_complex and A.dtype.kind != "c" and source.draw_boolean(0.6):
        units = np.array([1, 1j, -1, -1j])  # They keep the exact rank and the singular values.
        A = A * units[source.draw_naturals(4, len(A), 1).astype(int)]
        A = A * units[source.draw_naturals(4, A.shape[1]).astype(int)]
    A = A.astype(complex if source.is_complex else float)
    if "twists" not in contract.skip and not FAMILIES[family].has_designed_rhs:
        for _ in range(source.choose(_TRANSFORMATION_COUNTS)):
            A = source.choose(TRANSFORMATIONS)(source, A)
    if contract.sparse and source.draw_boolean(0.25):
        A *= source.draw_mask(source.choose((0.2, 0.6)), *A.shape) | (np.eye(*A.shape) == 1)
    if contract.overdetermined:  # Many families and transformations crop A to a square.
        missing_rows = A.shape[1] + (contract.min_excess_rows or 0) - len(A)
        A = np.vstack([A, source.draw_entries(max(missing_rows, 0), A.shape[1])])
    if contract.ones_column:
        A[:, 0] = 1
    return A


def draw_problem(
    source: RandomSource,
    family: str,
    A: Array,
    contract: Contract,
    b: Array | None = None,
    has_neutral_forms: bool = False,
) -> Problem | None:
    """Return a problem with this A and a random scale, format and forms; None on overflow.

    `b` is drawn too if it is None, or if the problem is to have several right-hand sides.
    """
    if contract.multi_rhs and source.draw_boolean(_MULTI_RHS_PROBABILITY):
        b = draw_rhs_matrix(source, A, FEW_SHAPES_LENGTH if has_few_shapes(contract) else None)
    elif b is None:
        b = FAMILIES[family].draw_rhs(source, A)
    if "extreme-scales" not in contract.skip and source.draw_boolean(_EXTREME_SCALE_PROBABILITY):
        A, b = draw_extreme_scales(source, A, b)
    A, b = _cast_to_dtype(source, A), _cast_to_dtype(source, b)
    input_format = draw_input_format(source, contract)
    problem = Problem.from_system(A, b, input_format=input_format, family=family)
    for form in (FORMS[name] for name in contract.forms):
        try:
            if has_neutral_forms:
                problem = problem.add_form(form, form.get_neutral_arrays(problem))
            else:
                problem = problem.add_form(form, form.generate(source, problem))
        except ValueError, OverflowError:
            return None
        if form.replaces_A and (build_abscissae := FAMILIES[family].build_abscissae):
            problem = problem.replace_arrays(t=build_abscissae(source, len(b)))
    if contract.ones_column and "A" in problem.arrays:
        problem.A[:, 0] = cast_array(np.ones(1), problem.dtype)
    return problem


def add_missing_forms(source: RandomSource, problem: Problem, contract: Contract) -> Problem:
    """Return `problem` with random arrays for each form of `contract` that it lacks.

    Its existing arrays stay as they are.
    """
    source.set_dtype(problem.dtype)
    for form in (FORMS[name] for name in contract.forms if not problem.has_form(name)):
        drawn = form.generate(source, problem) if problem.size else form.get_neutral_arrays(problem)
        problem = problem.add_form(form, {name: drawn[name] for name in form.arrays})
    return sort_forms(problem)


def _cast_to_dtype(source: RandomSource, array: Array) -> Array:
    """Return a C-ordered copy of `array` in the dtype of `source`."""
    if source.dtype == "int64":
        return _cast_to_integers(source, array)
    if source.dtype == "rational":
        return _cast_to_rationals(source, array)
    return cast_array(array, source.dtype)


def _cast_to_integers(source: RandomSource, array: Array) -> Array:
    """Return `array` as int64; scaled and rounded, unless it holds integers that fit."""
    bits = math.frexp(np.abs(array).max())[1]
    if bits > _MAX_INTEGER_BITS or (np.round(array) != array).any():
        target_bits = source.choose((3, 7, 15, 31, 40, _MAX_INTEGER_BITS))
        array = np.round(np.ldexp(array, target_bits - bits))
    return cast_array(array, "int64")


def _cast_to_rationals(source: RandomSource, array: Array) -> Array:
    """Return `array` as fractions, at times with denominators or offsets that no float holds."""
    fractions = cast_array(np.nan_to_num(array), "rational")
    if source.draw_boolean(0.6):
        fractions /= (source.draw_naturals(12, array.shape[-1]) + 1).astype(int).astype(object)
    if source.draw_boolean(0.15):
        index = source.draw_index(array.size)
        fractions.flat[index] += Fraction(1, 10 ** source.draw_integer(10, 40))
    return fractions


def get_containers(contract: Contract) -> list[Container]:
    """Return the types that A may have under `contract`, the default first."""
    sparse: list[Container] = ["csr", "csc", "coo"] if contract.sparse else []
    operator: list[Container] = ["operator"] if contract.operator else []
    return sparse + operator or ["dense"]


def draw_input_format(source: RandomSource, contract: Contract) -> InputFormat:
    """Return a container, a memory layout and call variants that `contract` allows."""
    container = source.choose(get_containers(contract))
    allowed_variants = contract.quirks
    if container not in ("dense", "operator"):
        allowed_variants += SPARSE_VARIANTS
    variants = []
    if allowed_variants and source.draw_boolean(0.7):
        variants = [variant for variant in allowed_variants if source.draw_boolean(0.4)]
    layout = "c"
    if "layouts" not in contract.skip and source.draw_boolean(_UNUSUAL_LAYOUT_PROBABILITY):
        views = [view for view in MEMORY_VIEWS if view != "read-only" or not contract.may_overwrite]
        A_view, b_view = source.choose(["fortran", *views]), source.choose(views)
        layouts = [f"c+{b_view}"]
        if container == "dense":
            layouts += [A_view, A_view, f"{A_view}+c", f"{A_view}+{b_view}", "shared"]
        layout = source.choose(layouts)
    return InputFormat(layout, container, tuple(variants))
