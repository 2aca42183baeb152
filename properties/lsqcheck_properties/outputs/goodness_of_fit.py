"""Fitted values, residuals, leverage and R². docs/regression.md derives the bounds."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from lsqcheck_properties.model.dtypes import Array, as_columns, to_double
from lsqcheck_properties.outputs.fit import Fit
from lsqcheck_properties.outputs.spec import (
    CONSTANT_RESPONSE,
    MAX_FLOAT,
    NO_DEGREES_OF_FREEDOM,
    NOT_JUDGED,
    Expectation,
    OutputSpec,
)

# R² is judged only if sqrt(tss) is this many times the error bound of ‖r‖.
_MIN_VARIATION_RATIO = 4


def _get_row_statistic(fit: Fit, name: str) -> Array:
    """Return a statistic of the data rows, without those of a ridge penalty."""
    return np.asarray(fit.get_statistic(name)[: fit.reference.standard_form.data_row_count])


def _get_weights(fit: Fit) -> Array:
    """Return the data rows' weights in float64: ones if there are none, and 1 / Vᵢᵢ under GLS."""
    standard_form = fit.reference.standard_form
    if standard_form.error_covariance is not None:
        return np.asarray(1 / to_double(standard_form.error_covariance.diagonal()).real)
    if standard_form.weights is None:
        return np.ones(standard_form.data_row_count)
    return standard_form.weights[: standard_form.data_row_count].astype(float)


def _insert_dropped_rows(fit: Fit, values: Array) -> Array:
    """Return `values` with NaN inserted for each row that has a missing entry."""
    row_indices = fit.reference.standard_form.row_indices
    if row_indices is None:
        return values
    padded = np.full(fit.reference.problem.shape[0], np.nan, values.dtype)
    padded[row_indices] = values
    return padded


def _compute_row_expectation(fit: Fit, _: Array, name: str) -> Expectation:
    """Return the expectation for the unweighted fitted values or residuals.

    A row of weight zero gets an infinite bound: libraries predict it, or leave it out.
    """
    if not fit.has_data_in_range:
        return NOT_JUDGED
    row_scales = _insert_dropped_rows(fit, 1 / np.sqrt(_get_weights(fit)))
    if not fit.is_well_posed:  # Any finite value is possible, unless Ax may overflow.
        if not fit.has_squares_in_range((fit.errors.x_norm + 1) * fit.b_unit):
            return NOT_JUDGED
        bound = np.where(np.isfinite(row_scales), MAX_FLOAT, np.inf)
        return Expectation(0.0, bound, bound, is_sharp=False)
    exact = _insert_dropped_rows(fit, _get_row_statistic(fit, name))
    return Expectation.from_bound(exact, fit.projection_bound * row_scales, fit.b_norm * row_scales)


def _list_row_alternatives(fit: Fit, name: str) -> Iterator[tuple[str, Array]]:
    """Yield the statistics of the rows that are commonly returned in place of `name`."""
    noun, values, weights = name.replace("_", " "), _get_row_statistic(fit, name), _get_weights(fit)
    alternatives = {
        f"the negated {noun}": -values,
        f"the {noun} times the square roots of the weights": values * np.sqrt(weights),
        f"the {noun} times the weights": values * weights,
    }
    for description, alternative in alternatives.items():
        yield description, _insert_dropped_rows(fit, alternative)


def _compute_leverage_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact leverages of `fit` and their bounds; only about [0, 1] if it is biased."""
    standard_form = fit.reference.standard_form
    if not (fit.is_well_posed and fit.has_data_in_range):
        return NOT_JUDGED
    if standard_form.error_covariance is not None:  # An oblique projector's diagonal is unbounded.
        return NOT_JUDGED
    if not standard_form.is_unbiased:
        return Expectation.from_valid_range(returned, -fit.leverage_bound, 1 + fit.leverage_bound)
    bound = np.where(standard_form.is_observed, fit.leverage_bound, np.inf)
    exact = _insert_dropped_rows(fit, fit.statistics.leverage)
    return Expectation.from_bound(exact, _insert_dropped_rows(fit, bound), 1.0)


def _list_leverage_alternatives(fit: Fit) -> Iterator[tuple[str, Array]]:
    """Yield the description and values of each quantity commonly mistaken for the leverage."""
    if not fit.reference.standard_form.is_unbiased:
        return
    leverage, weights = fit.statistics.leverage, _get_weights(fit)
    alternatives = {
        "1 - leverage": 1 - leverage,
        "the leverage times the weights": leverage * weights,
        "the leverage divided by the weights": leverage / weights,
    }
    for description, alternative in alternatives.items():
        yield description, _insert_dropped_rows(fit, alternative)


def _get_response(fit: Fit) -> Array:
    """Return the data rows of the fit's right-hand side, unweighted."""
    standard_form = fit.reference.standard_form
    return to_double(as_columns(standard_form.b)[: standard_form.data_row_count, fit.rhs_index])


def _compute_sums_of_squares(
    fit: Fit, weights: Array, mean_weights: Array | None
) -> tuple[float, float]:
    """Return the data rows' rss and tss. tss is about 0 if `mean_weights` is None."""
    b = _get_response(fit)
    if mean_weights is not None:
        b = b - np.average(b, weights=mean_weights)
    rss, tss = (
        float(np.sum(np.abs(np.sqrt(weights) * values) ** 2, where=weights > 0))
        for values in (_get_row_statistic(fit, "residuals"), b)
    )
    return rss, tss


def _compute_r_squared_expectation(fit: Fit, _: Array) -> Expectation:
    """Return the exact R² of `fit` and its error bound, unless it is undefined or not judged."""
    standard_form = fit.reference.standard_form
    if standard_form.error_covariance is not None:  # Libraries define tss in different ways.
        return NOT_JUDGED
    if fit.has_constant_response:
        return CONSTANT_RESPONSE
    if not (fit.is_well_posed and fit.has_data_in_range):
        return NOT_JUDGED
    if standard_form.is_unbiased:
        rss, tss = fit.residual_norm**2, float(fit.get_statistic("tss"))
        root_bound = fit.residual_norm_bound
    else:  # The data's residual is not stationary at x*, so its error is of first order.
        weights = _get_weights(fit)
        rss, tss = _compute_sums_of_squares(fit, weights, weights if fit.has_constant else None)
        root_bound = max(fit.projection_bound, fit.residual_norm_bound)
    if not math.sqrt(tss) > _MIN_VARIATION_RATIO * root_bound:
        return NOT_JUDGED
    # The terms are for 1 - rss / tss, for the explained sum of squares over tss, and for tss.
    unexplained, relative_bound = rss / tss, root_bound / math.sqrt(tss)
    bound = relative_bound * (2 * math.sqrt(unexplained) + relative_bound + 2 + 4 * unexplained)
    exact = float(fit.get_statistic("r_squared")) if standard_form.is_unbiased else 1 - unexplained
    return Expectation.from_bound(exact, bound, max(abs(exact), 1))


def _list_r_squared_definitions(fit: Fit) -> Iterator[tuple[str, float]]:
    """Yield R² with each choice of weights and of the centre of b."""
    weights = _get_weights(fit)
    ones = np.ones_like(weights)
    choices = {
        "R² about the mean": (weights, weights),
        "R² about zero": (weights, None),
        "the unweighted R²": (ones, ones if fit.has_constant else None),
        "R² about the unweighted mean": (weights, ones),
    }
    for description, (sum_weights, mean_weights) in choices.items():
        rss, tss = _compute_sums_of_squares(fit, sum_weights, mean_weights)
        yield description, 1 - np.divide(rss, tss)
    scaled_variance = np.var(np.sqrt(weights) * _get_response(fit))
    description = "R² with tss about the mean of b times the square roots of the weights"
    rss, _ = _compute_sums_of_squares(fit, weights, None)
    yield description, 1 - np.divide(rss, len(weights) * scaled_variance)


def _list_r_squared_alternatives(fit: Fit) -> Iterator[tuple[str, float]]:
    """Yield the description and value of each other definition of R² for `fit`."""
    if fit.has_constant_response:
        return
    yield from _list_r_squared_definitions(fit)
    if fit.has_inference:
        yield "the adjusted R²", fit.get_statistic("adjusted_r_squared")


def _compute_adjusted_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact adjusted R² of `fit` and its bound, unless undefined or not judged."""
    r_squared = _compute_r_squared_expectation(fit, returned)
    if r_squared.undefined_reason:
        return r_squared
    if not (fit.has_inference and fit.has_unambiguous_count):
        return NOT_JUDGED
    statistics = fit.statistics
    if not statistics.degrees_of_freedom:
        return NO_DEGREES_OF_FREEDOM
    if r_squared is NOT_JUDGED:
        return NOT_JUDGED
    exact = float(fit.get_statistic("adjusted_r_squared"))
    growth = statistics.observation_count / statistics.degrees_of_freedom
    return Expectation.from_bound(exact, growth * r_squared.above, max(abs(exact), 1))


def _list_adjusted_alternatives(fit: Fit) -> Iterator[tuple[str, float]]:
    """Yield R² unadjusted, each other R² adjusted, and R² adjusted with each common miscount."""
    if fit.has_constant_response or not fit.statistics.degrees_of_freedom:
        return
    r_squared = fit.get_statistic("r_squared")
    yield "the unadjusted R²", r_squared
    count, freedom = fit.statistics.observation_count, fit.statistics.degrees_of_freedom
    total_freedom = count - fit.has_constant
    for description, value in _list_r_squared_definitions(fit):
        yield f"{description}, adjusted", 1 - (1 - value) * total_freedom / freedom
    factors = {
        "m / (m - k)": (count, freedom),
        "(m - 1) / (m - k)": (count - 1, freedom),
        "m - k - 1 in place of m - k": (total_freedom, freedom - 1),
        "m - k + 1 in place of m - k": (total_freedom, freedom + 1),
    }
    for formula, (numerator, denominator) in factors.items():
        yield f"R² adjusted with {formula}", 1 - (1 - r_squared) * np.divide(numerator, denominator)


SPECS = (
    *(
        OutputSpec(
            name,
            name.replace("_", " "),
            "largest weighted error, over ‖b‖",
            ("rows", "rhs"),
            partial(_compute_row_expectation, name=name),
            partial(_list_row_alternatives, name=name),
            value_type="entry",
        )
        for name in ("fitted_values", "residuals")
    ),
    OutputSpec(
        "leverage",
        "leverage",
        "largest error",
        ("rows",),
        _compute_leverage_expectation,
        _list_leverage_alternatives,
    ),
    OutputSpec(
        "r_squared",
        "R²",
        "error",
        ("rhs",),
        _compute_r_squared_expectation,
        _list_r_squared_alternatives,
    ),
    OutputSpec(
        "adjusted_r_squared",
        "adjusted R²",
        "error",
        ("rhs",),
        _compute_adjusted_expectation,
        _list_adjusted_alternatives,
    ),
)
