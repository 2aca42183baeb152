"""An intercept: minimise ‖b - Ax - c‖. That is a first column of ones, whose coefficient is c."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck_properties.model.dtypes import (
    Array,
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
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm


def _generate_offsets(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return A and b, sometimes with a constant column or with large means."""
    if problem.dtype in ("int64", "rational"):
        return {"intercept": True}
    A, b = normalize_extreme_matrix(source, to_double(problem.A)), to_double(problem.b).copy()
    n, max_shift = A.shape[1], source.mantissa_bits // 3
    if source.draw_boolean(0.1):  # Its mean is rounded, so centring leaves noise instead of zeros.
        A[:, source.draw_index(n)] = source.choose((0.1, 0.1, 1, 1 / 3, -2.7))
    if source.draw_boolean(0.2):
        offsets = (1 + source.draw_naturals(9, n)) * source.draw_mask(0.7, n)
        A += np.ldexp(offsets, source.draw_integer(0, max_shift))
    if source.draw_boolean(0.4):
        mantissa = source.choose((1, -3, 0.7))
        b += np.ldexp(mantissa, get_max_exponent(b) + source.draw_integer(0, max_shift))
    return {"intercept": True, "A": A, "b": b}


def normalize_extreme_matrix(source: RandomSource, A: Array) -> Array:
    """Return a copy of A, usually scaled towards 1 if its scale is extreme.

    Beside a column of ones, such an A is too ill-conditioned to judge.
    """
    exponent = get_max_exponent(A)
    if abs(exponent) > source.mantissa_bits // 3 and not source.draw_boolean(0.2):
        return scale_by_power_of_two(A, -exponent)
    return A.copy()


def _add_ones_column(standard_form: StandardForm, _: Arrays) -> StandardForm:
    """Return `standard_form` with a column of ones prepended to A, for the intercept."""
    A = standard_form.A
    ones = np.ones((len(A), 1), A.dtype)
    return replace(standard_form, A=np.hstack([ones, A]), has_intercept=True)


FORM = Form(
    "intercept",
    {"intercept": ArraySpec((), "switch")},
    _generate_offsets,
    lambda _: {"intercept": True},
    _add_ones_column,
    Objective(offset="intercept"),
    ReproducerStep(on_inputs="A, x = np.insert(A, 0, 1, axis=1), np.append(intercept, x)"),
    excluded_fields=("ones_column",),
)
