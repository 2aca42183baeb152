"""Generalised least squares: minimise rᵀV⁻¹r, where V is the covariance of the errors."""

from dataclasses import replace

import numpy as np

from lsqcheck_properties.model.dtypes import Array, scale_by_power_of_two
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
    Units,
)
from lsqcheck_properties.model.random_source import RandomSource, multiply_matrices
from lsqcheck_properties.model.standard_form import StandardForm

_WHITENING_STEP = """\
# Whiten the rows: eliminate in the covariance, and divide by the square roots of its pivots.
table = np.column_stack([to_exact(error_covariance), A, b])
for index in range(len(b)):
    table[index + 1 :] -= np.outer(table[index + 1 :, index] / table[index, index], table[index])
table /= to_exact(np.sqrt(table.diagonal().astype(float)))[:, None]
A, b = table[:, len(b) : -1], table[:, -1]
"""


def _generate_error_covariance(source: RandomSource, problem: Problem) -> Arrays:
    """Return a random positive definite `error_covariance` for the rows of `problem`."""
    m, max_shift = len(problem.b), source.mantissa_bits // 8
    if problem.dtype == "int64" or source.draw_boolean(0.25):  # A few common factors.
        loadings = source.draw_integers(3, m, source.draw_integer(1, m))
        V = multiply_matrices(loadings, loadings.conj().T) + np.eye(m)
    else:
        V = _generate_correlation(source, m)
    if source.draw_boolean(0.4):  # Unequal variances.
        exponents = source.draw_exponents(m, source.draw_integer(1, max_shift))
        V = scale_by_power_of_two(V, exponents + exponents[:, None])
    if problem.dtype != "int64" and source.draw_boolean(0.3):  # V's own scale must not matter.
        V = scale_by_power_of_two(V, source.draw_integer(0, 5 * max_shift) * source.choose((-1, 1)))
    return {"error_covariance": V}


def _generate_correlation(source: RandomSource, m: int) -> Array:
    """Return a positive definite m x m correlation matrix of a kind that is used in practice."""
    rows = np.arange(m)
    lags = np.abs(rows - rows[:, None])
    correlation = source.choose((0.5, 0.25, 0.875, 1 - 2.0 ** -(source.mantissa_bits // 4)))
    match source.choose(("autoregressive", "moving-average", "blocks", "independent")):
        case "autoregressive":
            factors = np.where(rows, correlation * source.choose((1, 1, -1)), 1.0)
            return np.asarray(np.cumprod(factors)[lags])
        case "moving-average":
            return np.asarray(np.eye(m) + (lags == 1) * correlation / 2)
        case "blocks":
            blocks = rows // source.draw_integer(1, m)
            return np.asarray(np.where(lags, (blocks == blocks[:, None]) * correlation, 1.0))
    return np.eye(m)


def _add_error_covariance(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with the error covariance matrix of `arrays`."""
    return replace(standard_form, error_covariance=arrays["error_covariance"])


FORM = Form(
    "gls",
    {"error_covariance": ArraySpec(("rows", "rows"), units=Units(weights=-1))},
    _generate_error_covariance,
    lambda problem: {"error_covariance": np.eye(len(problem.b))},
    _add_error_covariance,
    Objective(loss="({residual})ᵀ error_covariance⁻¹ ({residual})"),
    ReproducerStep(on_fractions=_WHITENING_STEP),
    excluded_fields=("empty", "rolling", "expanding", "incremental"),
    # The exact inverse of V costs about m⁴, and a ridge penalty adds a row for each column.
    max_row_count=24,
    max_column_count=12,
)
