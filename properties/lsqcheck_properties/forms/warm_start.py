"""A warm start: the solver is given an initial guess `x0`, which must not change the fit."""

import numpy as np

from lsqcheck_properties.model.dtypes import Array, as_columns, get_max_exponent, to_double
from lsqcheck_properties.model.problem import Arrays, ArraySpec, Form, Problem, Units
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

# Rounding errors grow with ‖A‖ ‖x0‖, but the error bounds do not. So that product is limited, to a
# multiple of ‖b‖ that leaves most of the bounds' margin.
_MAX_RELATIVE_NORM = 8
_MAX_SIZE_FOR_EXACT_START = 400


def _generate_initial_guess(source: RandomSource, problem: Problem) -> Arrays:
    """Return zero, a random vector, or the exact solution with or without a perturbation."""
    standard_form, n = problem.to_standard_form(), problem.shape[1]
    x0 = source.draw_entries(n) * source.choose((1, 0, 1, 1, 1))
    x0 = x0 / (2 * _compute_relative_norm(standard_form, x0) or 1) * source.choose((1, 2.0**-10, 8))
    if problem.size <= _MAX_SIZE_FOR_EXACT_START and source.draw_boolean(0.3):
        x_exact = standard_form.solve().to_numpy()[standard_form.free_column_count :]
        guess = x_exact + x0 * source.choose((0, source.draw_epsilon()))
        if _compute_relative_norm(standard_form, guess) <= _MAX_RELATIVE_NORM / 2:
            x0 = guess
    if standard_form.bounds:  # Libraries require a feasible start.
        x0 = x0.clip(*(bound[standard_form.free_column_count :] for bound in standard_form.bounds))
    return {"x0": x0}


def _compute_relative_norm(standard_form: StandardForm, x0: Array) -> float:
    """Return ‖A‖_F ‖x0‖ / ‖b‖, which is infinite if only b is zero."""
    norms, exponents = [], []
    for array in (*standard_form.apply_weights(), x0):
        magnitudes = np.abs(to_double(as_columns(array)))
        exponents.append(get_max_exponent(magnitudes))
        norms.append(np.sqrt(np.square(np.ldexp(magnitudes, -exponents[-1])).sum()))
    A_norm, b_norm, x0_norm = norms
    if not A_norm * x0_norm:
        return 0.0
    with np.errstate(all="ignore"):
        ratio = A_norm * x0_norm / b_norm
        return float(np.ldexp(ratio, exponents[0] + exponents[2] - exponents[1]))


def _validate_initial_guess(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` unchanged; raise ValueError if x0 is too large to judge the result."""
    relative_norm = _compute_relative_norm(standard_form, arrays["x0"])
    if relative_norm > _MAX_RELATIVE_NORM:
        raise ValueError(
            f"‖A‖ ‖x0‖ is {relative_norm:.3g} times ‖b‖, but the limit is {_MAX_RELATIVE_NORM}"
        )
    return standard_form


FORM = Form(
    "warm_start",
    {"x0": ArraySpec(("columns",), "entry", Units(A=-1, b=1))},
    _generate_initial_guess,
    lambda problem: {"x0": np.zeros(problem.shape[1])},
    _validate_initial_guess,
    is_solve_keyword=False,
    excluded_fields=("multi_rhs",),
)
