"""The covariance of x and the statistics that follow from it. docs/regression.md has the bounds.

Libraries differ on these under a penalty or a constraint, on whether a row of weight zero is an
observation, and on what to report for a coefficient that is not estimable. None of that is judged.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from lsqcheck_oracle import COVARIANCE_TYPES, compute_p_values
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.outputs.fit import Fit
from lsqcheck_properties.outputs.spec import (
    CONSTANT_RESPONSE,
    NO_DEGREES_OF_FREEDOM,
    NOT_JUDGED,
    Expectation,
    OutputSpec,
)

# The covariance types whose formula contains the number of observations.
_COUNTING_TYPES = ("classical", "HC1", "cluster")
# HC2 and HC3 are judged only if 1 - leverage is this many times the leverage's error bound.
_MIN_GAP_RATIO = 100


class _StandardErrorBounds(NamedTuple):
    """For each entry of z, its exact standard error e and the terms of the error bounds."""

    exact: Array
    coefficient_bound: Array  # Of z itself.
    perturbation_bound: Array  # Of e, from perturbations of the data.
    product_bound: Array  # The root of that of e², from rounding in the sandwich product.

    @property
    def below(self) -> Array:
        """The amount by which each returned standard error may be less than `exact`."""
        min_square = self.exact**2 - self.product_bound**2
        min_root = np.sqrt(min_square.clip(0))
        return np.asarray(self.exact - np.maximum(min_root - self.perturbation_bound, 0))

    @property
    def above(self) -> Array:
        """The amount by which each returned standard error may exceed `exact`."""
        max_root = np.hypot(self.exact, self.product_bound)
        return np.asarray(max_root - self.exact + self.perturbation_bound)


def _has_comparable_covariance(fit: Fit) -> bool:
    """Return True if libraries agree on the definition of the covariance for this problem."""
    is_counting = fit.contract.covariance_type in _COUNTING_TYPES
    return fit.has_inference and (fit.has_unambiguous_count or not is_counting)


def _find_undefined_covariance(fit: Fit) -> Expectation | None:
    """Return the expectation for a covariance that divides by m - k = 0 or by G - 1 = 0."""
    if not _has_comparable_covariance(fit) or fit.contract.covariance_type not in _COUNTING_TYPES:
        return None
    if not fit.statistics.degrees_of_freedom:
        return NO_DEGREES_OF_FREEDOM
    if fit.statistics.cluster_count == 1:
        return Expectation.from_undefined("there is only one cluster")
    return None


@lru_cache(maxsize=1)  # The outputs of one fit are judged one after the other.
def _compute_standard_error_bounds(fit: Fit) -> _StandardErrorBounds | None:
    """Return the bounds, which are NaN for an inestimable entry; None if none can be judged."""
    if not (_has_comparable_covariance(fit) and fit.has_data_in_range):
        return None
    # Bounds need no proof.
    estimate = replace(fit, is_certified=False) if fit.is_certified else fit
    statistics, covariance_type = estimate.statistics, fit.contract.covariance_type
    if not statistics.degrees_of_freedom or statistics.cluster_count == 1:
        return None
    exact, roots = fit.get_statistic("standard_errors"), np.sqrt(statistics.variance_factors)
    coefficient_bound = roots * fit.projection_bound
    leverage_term = 0.0
    if covariance_type == "classical":
        factor = 1 / math.sqrt(statistics.degrees_of_freedom)
    elif covariance_type in ("HC2", "HC3"):
        gap = statistics.leverage_gap
        if not gap > _MIN_GAP_RATIO * fit.leverage_bound:
            return None
        factor = 1 / (gap if covariance_type == "HC3" else math.sqrt(gap))
        leverage_term = fit.leverage_bound / gap
    else:
        factor = math.sqrt(statistics.small_sample_factor)
    bound = factor * coefficient_bound + leverage_term * exact
    if covariance_type != "classical" and fit.reference.standard_form.indicator_column_count:
        # A sandwich's cancellation depends on the choice of indicators; this holds for any.
        score_scales = factor * roots * fit.errors.kappa * fit.residual_norm
    else:
        score_scales = estimate.get_statistic("score_scales")
    product_bound = math.sqrt(fit.delta) * score_scales

    estimable_roots = roots[roots == roots]
    if not estimable_roots.size:
        return None
    # Variances leave the range of floats long before x does.
    largest, smallest = float(estimable_roots.max()), float(estimable_roots.min())
    magnitudes = [largest, smallest, largest * fit.b_unit, smallest * fit.delta * fit.b_unit]
    if covariance_type != "classical":  # The scores are products of A and r.
        magnitudes += [fit.b_unit / smallest, fit.delta * fit.b_unit / largest]
    if not fit.has_squares_in_range(*magnitudes):
        return None
    return _StandardErrorBounds(exact, coefficient_bound, bound, product_bound)


def _compute_standard_error_expectation(fit: Fit, returned: Array, entries: slice) -> Expectation:
    """Return the expectation for the standard errors of the given `entries` of z."""
    if undefined := _find_undefined_covariance(fit):
        return undefined
    bounds = _compute_standard_error_bounds(fit)
    if bounds is None:
        return Expectation.from_valid_range(returned, 0, math.inf)
    exact, below = bounds.exact[entries], bounds.below[entries]
    # NaN is acceptable if b is constant, or if rounding can make a sandwich's diagonal negative.
    may_be_nan = fit.has_constant_response | (
        (below >= exact) & (fit.contract.covariance_type != "classical")
    )
    is_skipped = np.isnan(below) | (may_be_nan & np.isnan(returned))
    return Expectation(exact, np.where(is_skipped, np.inf, below), bounds.above[entries], exact)


def _compute_x_error_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact standard errors of x in `fit`, and their error bounds."""
    return _compute_standard_error_expectation(fit, returned, fit.x_entries)


def _compute_intercept_error_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the intercept's exact standard error and bounds; only ≥ 0 without an intercept."""
    if not fit.reference.standard_form.has_intercept:
        return Expectation.from_valid_range(returned, 0, math.inf)
    return _compute_standard_error_expectation(fit, returned, slice(1))


def _compute_covariance_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact covariance matrix of x in `fit`, and each entry's error bound."""
    if undefined := _find_undefined_covariance(fit):
        return undefined
    bounds = _compute_standard_error_bounds(fit)
    if bounds is None or (fit.has_constant_response and np.isnan(returned).all()):
        return NOT_JUDGED
    e, _, g, t = (terms[fit.x_entries] for terms in bounds)
    bound = np.outer(e + g, g) + np.outer(g, e) + np.outer(t, t)
    exact = fit.get_statistic("covariance")[fit.x_entries, fit.x_entries]
    return Expectation.from_bound(exact, bound, np.outer(e, e))


def _compute_t_value_expectation(fit: Fit, _: Array) -> Expectation:
    """Return the exact t statistics of x in `fit` and their bounds; complex data is not judged."""
    reference = fit.reference
    if reference.A.dtype.kind == "c":
        return NOT_JUDGED
    if undefined := _find_undefined_covariance(fit):
        return undefined
    bounds = _compute_standard_error_bounds(fit)
    if bounds is None:
        return NOT_JUDGED
    if fit.has_constant_response:  # Each estimable coefficient but the constant has t = 0 / 0.
        is_undefined = np.isfinite(bounds.coefficient_bound) & np.isfinite(bounds.exact)
        is_undefined[0] &= not fit.has_constant
        bound = np.where(is_undefined, 0, np.inf)[fit.x_entries]
        return CONSTANT_RESPONSE._replace(below=bound, above=bound)
    exact = fit.get_statistic("t_values")
    below = bounds.below
    bound = bounds.coefficient_bound + np.abs(exact) * np.maximum(below, bounds.above)
    bound /= bounds.exact - below
    exact, bound = exact[fit.x_entries], bound[fit.x_entries]
    return Expectation.from_bound(exact, bound, np.maximum(np.abs(exact), 1))


def _compute_p_value_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact p-values of x in `fit`, with bounds from those of the t statistics."""
    t_values = _compute_t_value_expectation(fit, returned)
    has_ambiguous_freedom = not fit.has_unambiguous_count
    if t_values is NOT_JUDGED or has_ambiguous_freedom:
        return Expectation.from_valid_range(returned, 0, 1 + fit.delta)
    if t_values.undefined_reason:
        return t_values
    freedom, magnitude = _count_t_freedom(fit), np.abs(t_values.exact)
    # The distribution is commonly evaluated at freedom / (freedom + t²), which is rounded.
    rounding = np.sqrt(magnitude**2 + 4 * fit.reference.eps * (freedom + magnitude**2)) - magnitude
    t_bound = t_values.above + rounding
    max_magnitude, min_magnitude = magnitude + t_bound, np.maximum(magnitude - t_bound, 0)
    magnitudes = np.array([max_magnitude, min_magnitude])
    lowest, highest = compute_p_values(magnitudes, freedom)
    exact = fit.get_statistic("p_values")[fit.x_entries]
    below = np.where(np.isfinite(t_bound), np.clip(exact - lowest + fit.delta, 0, exact), np.inf)
    return Expectation(exact, below, np.maximum(highest - exact, 0) + fit.delta)


def _count_t_freedom(fit: Fit) -> int:
    """Return the degrees of freedom of the t distribution: G - 1 with clusters, else m - k."""
    statistics = fit.statistics
    cluster_count: int = statistics.cluster_count
    return cluster_count - 1 if cluster_count else statistics.degrees_of_freedom


def _compute_freedom_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the exact residual degrees of freedom of `fit`, or only a range if ill-defined."""
    standard_form = fit.reference.standard_form
    if not (standard_form.is_unbiased and fit.is_well_posed):
        max_count = max(standard_form.observation_count, standard_form.data_row_count)
        return Expectation.from_valid_range(returned, -fit.reference.n, max_count)
    exact = float(standard_form.observation_count - fit.reference.rank)
    with_all_rows = standard_form.data_row_count - fit.reference.rank
    if not fit.has_unambiguous_count and returned == with_all_rows:
        exact = float(with_all_rows)
    return Expectation(exact, 0.0, 0.0)


def _list_freedom_alternatives(fit: Fit) -> Iterator[tuple[str, float]]:
    """Yield each common miscount of m - k, with its formula."""
    reference, standard_form = fit.reference, fit.reference.standard_form
    count, rank = standard_form.observation_count, reference.rank
    yield "m", count
    if standard_form.indicator_column_count:
        yield (
            "m - k with the fixed effects not counted",
            (count - rank + standard_form.indicator_column_count),
        )
    if standard_form.has_intercept:
        yield "m - k with the intercept not counted", count - rank + 1
    yield "m - n with dependent columns counted", count - reference.n
    if standard_form.has_frequency_weights:
        yield "m - k with m the number of rows", standard_form.data_row_count - rank
    if standard_form.row_indices is not None:
        yield "m - k with the dropped rows counted", reference.problem.shape[0] - rank
    yield "m - 1", count - 1
    yield "m - k - 1", count - rank - 1
    yield "m - k + 1", count - rank + 1


def _list_variance_ratios(fit: Fit) -> Iterator[tuple[str, float]]:
    """Yield the factor by which each common mistake in a small-sample formula scales variances."""
    statistics, covariance_type = fit.statistics, fit.contract.covariance_type
    count, cluster_count = statistics.observation_count, statistics.cluster_count
    if cluster_count > 1:
        yield "without the small-sample factor", 1 / statistics.small_sample_factor
        yield "without the factor G / (G - 1)", (cluster_count - 1) / cluster_count
    if covariance_type in _COUNTING_TYPES:
        for formula, freedom in _list_freedom_alternatives(fit):
            if freedom > 0:
                yield f"with {formula} in place of m - k", statistics.degrees_of_freedom / freedom
    yield "with the variances multiplied by (m - 1) / m", (count - 1) / count
    if count > 1:
        yield "with the variances multiplied by m / (m - 1)", count / (count - 1)


def _list_covariance_alternatives(fit: Fit, name: str, noun: str) -> Iterator[tuple[str, Array]]:
    """Yield the statistic `name` under each other covariance type and each mistaken factor."""
    if _compute_standard_error_bounds(fit) is None:
        return
    standard_form, covariance_type = fit.reference.standard_form, fit.contract.covariance_type
    entries = slice(1) if name == "intercept_standard_error" else fit.x_entries
    statistic = "standard_errors" if name == "intercept_standard_error" else name
    index = (entries, entries) if name == "covariance" else (entries,)
    if standard_form.error_covariance is None:
        for other_type in COVARIANCE_TYPES:
            if other_type not in (covariance_type, "cluster"):
                yield f"the {other_type} {noun}", fit.get_statistic(statistic, other_type)[index]
    for mistake, ratio in _list_variance_ratios(fit):
        if name == "p_values":
            t_values = fit.get_statistic("t_values") / math.sqrt(ratio)
            values = compute_p_values(t_values, _count_t_freedom(fit))
        else:
            exponent = {"covariance": 1, "standard_errors": 0.5, "t_values": -0.5}[statistic]
            values = fit.get_statistic(statistic) * ratio**exponent
        yield f"the {covariance_type} {noun} {mistake}", values[index]
    if statistic == "standard_errors":
        yield "the variances", fit.get_statistic(statistic)[index] ** 2
    if name == "p_values":
        yield from _list_distribution_alternatives(fit)


def _list_distribution_alternatives(fit: Fit) -> Iterator[tuple[str, Array]]:
    """Yield the p-values that the right t-values give under other distributions."""
    t_values = fit.get_statistic("t_values")[fit.x_entries]
    yield "the one-sided p-values", fit.get_statistic("p_values")[fit.x_entries] / 2
    normal_p_values = [math.erfc(abs(value) / math.sqrt(2)) for value in t_values]
    yield "the p-values of the normal distribution", np.array(normal_p_values)
    freedoms = [("m - k", fit.statistics.degrees_of_freedom), *_list_freedom_alternatives(fit)]
    for formula, freedom in freedoms:
        p_values = compute_p_values(t_values, int(freedom))
        yield f"the p-values with degrees of freedom {formula}", p_values


SPECS = (
    OutputSpec(
        "degrees_of_freedom",
        "degrees of freedom",
        "difference from observations - rank",
        (),
        _compute_freedom_expectation,
        _list_freedom_alternatives,
    ),
    OutputSpec(
        "standard_errors",
        "standard errors",
        "largest relative error",
        ("columns", "rhs"),
        _compute_x_error_expectation,
        partial(_list_covariance_alternatives, name="standard_errors", noun="standard errors"),
    ),
    OutputSpec(
        "intercept_standard_error",
        "intercept's standard error",
        "relative error",
        ("rhs",),
        _compute_intercept_error_expectation,
        partial(
            _list_covariance_alternatives, name="intercept_standard_error", noun="standard error"
        ),
    ),
    OutputSpec(
        "covariance",
        "covariance",
        "largest error, over the product of the standard errors",
        ("columns", "columns", "rhs"),
        _compute_covariance_expectation,
        partial(_list_covariance_alternatives, name="covariance", noun="covariance"),
        value_type="entry",
    ),
    OutputSpec(
        "t_values",
        "t-values",
        "largest error, over max(|t|, 1)",
        ("columns", "rhs"),
        _compute_t_value_expectation,
        partial(_list_covariance_alternatives, name="t_values", noun="t-values"),
    ),
    OutputSpec(
        "p_values",
        "p-values",
        "largest error",
        ("columns", "rhs"),
        _compute_p_value_expectation,
        partial(_list_covariance_alternatives, name="p_values", noun="p-values"),
    ),
)
