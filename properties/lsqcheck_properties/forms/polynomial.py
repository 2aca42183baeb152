"""A polynomial: A is the Vandermonde matrix of t, and x has the lowest power first."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck_properties.model.dtypes import (
    Array,
    as_columns,
    get_max_exponent,
    is_finite,
    to_double,
)
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

# Offsets of t, up to years, day numbers and timestamps. Single precision gets the first three.
_OFFSETS = (1, 10, -30, 100, 1990, 20000, 17 * 10**8)
# A power whose binary exponent is under this loses digits to underflow.
_MIN_POWER_EXPONENT = -1000


def _generate_polynomial(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return random abscissae `t`, values `b` and a `degree`, sized for `problem`."""
    m, n = problem.shape
    degree = source.choose((n - 1, min(n - 1, source.draw_integer(0, 3)), min(n, m) - 1))
    if source.draw_boolean(0.25):
        t = to_double(problem.A[:, source.draw_index(n)])
    else:
        t = _generate_abscissae(source, m)
    b = to_double(problem.b)
    if problem.dtype == "int64":
        t = np.round(t * 4)
    elif source.draw_boolean(0.5):  # b is a polynomial, exactly or with noise.
        points = (t - t.mean()) / (np.ptp(t.real) or 1) if source.draw_boolean(0.6) else t
        curve = (np.vander(points, degree + 1) * source.draw_entries(degree + 1)).sum(axis=1)
        noise = as_columns(b) * source.choose((0, source.draw_epsilon(), 0.125))
        b = (curve[:, None] + noise).reshape(b.shape)
    return {"t": t, "b": b, "degree": degree}


def _generate_abscissae(source: RandomSource, m: int) -> Array:
    """Return m points: evenly spaced, random or repeated; sometimes offset, scaled or shuffled."""
    steps = np.arange(m, dtype=float)
    if source.draw_boolean(0.5):
        repeated = steps // 2
    else:
        repeated = source.draw_naturals(source.choose((2, 3, 5)), m)
    normal, uniform = source.draw_normal(m), source.draw_uniform(m) * 10
    t = source.choose((steps, steps / m, 2 * steps / m - 1, normal, uniform, repeated))
    if source.draw_boolean(0.3):
        t = t + source.choose(_OFFSETS[: source.mantissa_bits // 7])
    elif source.draw_boolean(0.15):
        t = t * source.choose((1e-3, 0.1, 60, 1e3))
    return np.asarray(t[source.draw_permutation(m)] if source.draw_boolean(0.3) else t)


def _get_centered_abscissae(problem: Problem) -> dict[str, Any]:
    """Return consecutive integers `t` around 0, and the `degree` n - 1 for n columns."""
    m, n = problem.shape
    return {"t": np.arange(m) - m // 2, "degree": n - 1}


def _expand_powers(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Replace A by the powers of t. Rounding moves each by a few eps, which delta covers."""
    t, degree = arrays["t"], int(arrays["degree"])
    if degree < 0:
        raise ValueError(f"degree must not be negative, but is {degree}")
    with np.errstate(over="ignore", invalid="ignore"):
        A = np.vander(t if t.dtype == object else to_double(t), degree + 1, increasing=True)
    underflows = t.dtype != object and get_max_exponent(t) * degree < _MIN_POWER_EXPONENT
    if underflows or not is_finite(A):
        raise ValueError(f"t to the power {degree} is outside float64's range")
    return replace(standard_form, A=A, abscissae=t)


FORM = Form(
    "polynomial",
    {"t": ArraySpec(("rows",)), "degree": ArraySpec((), "count")},
    _generate_polynomial,
    _get_centered_abscissae,
    _expand_powers,
    Objective(model="x₀ - x₁t - x₂t² - …"),
    ReproducerStep(on_inputs="A = np.vander(t.astype(x.dtype), degree + 1, increasing=True)"),
    replaces_A=True,
    excluded_fields=("sparse", "operator"),
    max_column_count=13,
)
