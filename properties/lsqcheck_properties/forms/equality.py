"""Equality constraints: minimise subject to Cx = d. Every right-hand side has the same d."""

from dataclasses import replace

import numpy as np

from lsqcheck_properties.model.dtypes import Array, get_max_exponent, scale_by_power_of_two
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

_CONSTRAINT_STEP = """\
C, d = to_exact(C), to_exact(d)
{% if intercept_size %}
C = np.insert(C, [0] * {{ intercept_size }}, 0, axis=1)
{% endif %}
sigma_C, V_C = compute_svd(C)
is_used = sigma_C > sigma_C[0] / 10**14
x_feasible = V_C[is_used] @ (C.T @ d) / sigma_C[is_used] ** 2  # In the basis V_C.
violation = norm((C @ x - d) / (sigma_C[0] or 1))
"""


def _generate_constraints(source: RandomSource, problem: Problem) -> Arrays:
    """Return random `C` and `d` of the constraints Cx = d, sized for `problem`."""
    (m, n), bits = problem.shape, source.mantissa_bits
    min_count = max(n - m, 1)  # With fewer constraints, x would not be unique.
    p = source.choose(
        (min_count, min_count, min(min_count + 1, n), source.draw_integer(min_count, n), n)
    )
    C = _generate_constraint_matrix(source, p, n)
    d = source.choose((np.ones(p), np.zeros(p), source.draw_entries(p), source.draw_entries(p)))
    if problem.dtype == "int64":
        return {"C": np.round(4 * C), "d": np.round(4 * d)}
    if source.draw_boolean(0.7):  # Scale d like x, so that neither b nor d is negligible.
        A, b = problem
        d = scale_by_power_of_two(d, get_max_exponent(b) - get_max_exponent(A))
    if source.draw_boolean(0.2):  # The constraints' own units must not matter.
        exponent = source.draw_integer(-bits, bits)
        C, d = scale_by_power_of_two(C, exponent), scale_by_power_of_two(d, exponent)
    return {"C": C, "d": d}


def _generate_constraint_matrix(source: RandomSource, p: int, n: int) -> Array:
    """Return a p x n matrix C: dense, or with one of the structures that constraints have."""
    C, bits = source.draw_entries(p, n), source.mantissa_bits
    match source.draw_integer(0, 7):
        case 0 | 1:  # A fixed sum.
            C[0] = 1
        case 2:  # Fixed coefficients.
            C[:] = np.eye(n)[source.draw_permutation(n)[:p]]
        case 3:  # Fixed differences.
            C[:] = np.eye(p, n) - np.eye(p, n, k=1)
        case 4:  # Nearly dependent rows.
            C[-1] = C[0] + C[-1] * 2.0 ** -source.draw_integer(2, bits // 2)
        case 5:  # Rows of unequal scale.
            C = scale_by_power_of_two(C, -source.draw_exponents(p, bits // 4)[:, None])
    return C


def _get_sum_constraint(problem: Problem) -> Arrays:
    """Return `C` and `d` of the one constraint that the entries of x sum to 1."""
    return {"C": np.ones((1, problem.shape[1])), "d": np.ones(1)}


def _add_constraints(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with Cx = d from `arrays`; C is zero at the free columns."""
    C = np.insert(arrays["C"], [0] * standard_form.free_column_count, 0, axis=1)
    return replace(standard_form, equality=(C, arrays["d"]))


FORM = Form(
    "equality",
    {
        "C": ArraySpec(("constraints", "columns")),
        "d": ArraySpec(("constraints",), units=Units(A=-1, b=1)),
    },
    _generate_constraints,
    _get_sum_constraint,
    _add_constraints,
    Objective(condition="subject to Cx = d"),
    ReproducerStep(on_fractions=_CONSTRAINT_STEP),
    excluded_fields=("scale_invariant",),
    max_column_count=40,
)
