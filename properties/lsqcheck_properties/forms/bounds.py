"""Bounds: minimise within lower <= x <= upper. An intercept or a fixed effect has no bounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck_properties.model.dtypes import (
    Array,
    as_columns,
    get_max_exponent,
    scale_by_power_of_two,
    to_double,
)
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
    Units,
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

# Under bounds, the judge has no rule for the minimum-norm solution or for a change of units.
EXCLUDED_FIELDS = ("min_norm", "scale_invariant")
MAX_COLUMN_COUNT = 128
CLIP_STEP = """\
{% if intercept_size %}
lower = np.append([-np.inf] * {{ intercept_size }}, lower)
upper = np.append([np.inf] * {{ intercept_size }}, upper)
{% endif %}
x_feasible = to_exact(np.clip(0 * x, lower, upper))
x_clipped = to_exact(np.clip(x, lower, upper))
violation, x = norm(x - x_clipped), x_clipped
"""

_COMMON_BOUNDS = ((0, np.inf), (0, 1), (-1, 1), (1e-8, np.inf), (-np.inf, 0), (1, 3), (-1e20, 1e20))


def _generate_bounds(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return random `lower` and `upper` for `problem`, and any data that replaces its own."""
    n = problem.shape[1]
    if _has_float_matrix(problem) and source.draw_boolean(0.12 if n < 5 else 0.03):
        return _generate_positive_floor(source, problem)
    lower, upper = np.sort(_generate_corners(source, problem), axis=0)
    for bound, infinity in ((lower, -np.inf), (upper, np.inf)):
        if source.draw_boolean(0.3):
            bound[source.draw_mask(source.choose((0.4, 1.0)), n)] = infinity
    boundary_point = np.asarray(np.where(np.isfinite(lower), lower, np.minimum(upper, 0)))
    feasible_point = np.clip(boundary_point + source.draw_naturals(4, n), lower, upper)
    data = generate_degenerate_data(source, problem, boundary_point, feasible_point)
    return {"lower": lower, "upper": upper, **data}


def _has_float_matrix(problem: Problem) -> bool:
    """Return True if the problem has an A whose entries need not be integers."""
    return "A" in problem.arrays and problem.dtype != "int64"


def _generate_positive_floor(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return data with a positive solution and a small positive lower bound.

    One column is often zero, so that only its bound determines that coefficient.
    """
    (m, n), unit = problem.shape, 10.0 ** source.draw_integer(2, 7)
    A = scale_by_power_of_two(to_double(problem.A), -get_max_exponent(problem.A)) * unit
    if source.draw_boolean(0.75):
        A[:, source.draw_index(n)] = 0
    b = (A * (0.2 + source.draw_uniform(n))).sum(axis=1) + source.draw_normal(m) * unit / 8
    lower, upper = np.full(n, source.choose((1e-8, 1e-3, 0.1))), np.full(n, np.inf)
    return {"A": A, "b": np.broadcast_to(b, problem.b.T.shape).T, "lower": lower, "upper": upper}


def _generate_corners(source: RandomSource, problem: Problem) -> tuple[Array, Array]:
    """Return opposite corners of a common box, or of one near the unconstrained solution."""
    n = problem.shape[1]
    if source.draw_boolean(0.4):
        low, high = source.choose(_COMMON_BOUNDS)
        lower, upper = np.full(n, float(low)), np.full(n, float(high))
        if source.draw_boolean(0.25):  # One variable has a narrow interval.
            index = source.draw_index(n)
            upper[index] = lower[index] = max(low, -1)
            upper[index] += source.choose((1e-12, source.draw_epsilon(), 1))
        return lower, upper
    x = _solve_unconstrained(problem)
    size = np.ldexp(1.0, get_max_exponent(x))
    first, second = size * source.draw_integers(4, 2, n) / source.choose((4, 4, 3))
    match source.draw_integer(0, 7):
        case 0:  # The box touches x.
            first = np.where(source.draw_mask(0.5, n), x, first)
        case 1:  # The box contains x, or just fails to.
            first = x - size * source.draw_epsilon() * source.draw_integers(1, n)
            second = x + size
        case 2:
            first, second = x * source.choose((0.5, 0.9, 1.5)), x * source.choose((0, 0.25, 2))
        case 3:  # Some intervals have no width, or almost none.
            narrow = first + size * source.choose((1e-12, 1e-12, 0))
            return first, np.where(source.draw_mask(0.4, n), narrow, first + size)
    return first, np.where(first == second, first + size, second)


def _solve_unconstrained(problem: Problem) -> Array:
    """Return the finite part of x for the first right-hand side, with no bounds."""
    n = problem.shape[1]
    try:
        z = as_columns(problem.to_standard_form().solve().to_numpy())[:, 0]
    except ValueError:  # An earlier form overflowed, so this problem will be discarded.
        z = np.zeros(n)
    return np.asarray(np.nan_to_num(z[-n:]))


def generate_degenerate_data(
    source: RandomSource, problem: Problem, boundary_point: Array, feasible_point: Array
) -> Arrays:
    """Sometimes return an A and b that make the active set ambiguous; else no arrays.

    They have opposite columns, or an exact fit with many coefficients at `boundary_point`.
    """
    if not _has_float_matrix(problem) or not source.draw_boolean(0.3):
        return {}
    A, n = to_double(problem.A).copy(), len(feasible_point)
    if source.draw_boolean(0.3):
        target, origin = source.draw_index_pair(n)
        if n > 2 and source.draw_boolean(0.6):  # Nearly opposite columns, and dependent rows.
            A = source.draw_integers(9, *A.shape).astype(float)
            A[: max(len(A) - n + 1, 1)] = A[-1] * source.choose((0, 1))
            A[:, target] = np.ldexp(A[:, target], -source.draw_integer(6, 16)) - A[:, origin]
        else:
            A[:, target] = -A[:, origin] * source.choose((1, 1, 2))
        return {"A": A}
    A = np.abs(A) if source.draw_boolean(0.4) else A
    x = np.where(source.draw_mask(source.choose((0.2, 0.5)), n), feasible_point, boundary_point)
    noise_level = source.choose((0, 0, source.draw_epsilon(), 0.125))
    b = (A * x).sum(axis=1) + noise_level * to_double(as_columns(problem.b)[:, 0])
    return {"A": A, "b": np.broadcast_to(b, problem.b.T.shape).T}


def _get_infinite_bounds(problem: Problem) -> Arrays:
    """Return `lower` = -inf and `upper` = inf for each column of `problem`."""
    n = problem.shape[1]
    return {"lower": np.full(n, -np.inf), "upper": np.full(n, np.inf)}


def add_bounds(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return the standard form with the bounds in `arrays` on x, and none on the rest of z."""
    free_indices = [0] * standard_form.free_column_count
    lower = np.insert(arrays["lower"], free_indices, -np.inf)
    upper = np.insert(arrays["upper"], free_indices, np.inf)
    return replace(standard_form, bounds=(lower, upper))


_BOUND_SPEC = ArraySpec(("columns",), "bound", Units(A=-1, b=1))

FORM = Form(
    "bounds",
    {"lower": _BOUND_SPEC, "upper": _BOUND_SPEC},
    _generate_bounds,
    _get_infinite_bounds,
    add_bounds,
    Objective(condition="subject to lower <= x <= upper"),
    ReproducerStep(on_fractions=CLIP_STEP),
    excluded_fields=(*EXCLUDED_FIELDS, "nonnegative"),
    max_column_count=MAX_COLUMN_COUNT,
)
