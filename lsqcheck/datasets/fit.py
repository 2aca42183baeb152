"""The exact fit of a dataset, and its summary: the document that `lsqcheck solve --json` prints."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.dataset import CertifiedValues, Dataset
from lsqcheck.datasets.exact import ExactMatrix, Mask, get_numerators, get_shape, select_submatrix
from lsqcheck.datasets.limits import check_solution_cost
from lsqcheck.datasets.model import BIASING_KEYWORDS
from lsqcheck.errors import UsageError
from lsqcheck_oracle import CertifiedStatistics, ComplexFraction, Solution, solve
from lsqcheck_properties.forms import ARRAY_SPECS
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_reports.formatting import (
    FLOAT_DIGITS,
    format_fraction,
    round_square_root,
    round_to_decimal,
)

_FORMAT = 1
_CONSTRAINT_NAMES = {"nonnegative": "nonnegative", "lower": "bounds", "C": "equality"}
# Guard digits make it unlikely that a statistic's ball straddles a rounding boundary.
_GUARD_DIGITS = 15
# The incomplete beta function is too slow for the precision that the other statistics allow.
_MAX_P_VALUE_DIGITS = 100
_NIST_TOLERANCE = Fraction(1, 10**14)


class ExactFit:
    """The exact fit of a dataset. `unconstrained` is the solution without `constraints`.

    Columns of zeros never reach the oracle. Nor do rows of zeros, unless the dataset is a
    regression, whose statistics count them.
    """

    def __init__(self, dataset: Dataset, *, allow_slow: bool = False) -> None:
        """Solve `dataset` without constraints. `allow_slow` skips the check of the cost."""
        self.dataset, keywords = dataset, dataset.keywords
        self.constraints = {key: keywords[key] for key in keywords.keys() & BIASING_KEYWORDS}
        """The ridge penalty, unless it is zero, and the constraints on x."""
        if not self.constraints.get("ridge"):
            self.constraints.pop("ridge", None)
        self.is_complete = np.ones(dataset.shape[0], bool)
        for is_missing in dataset.missing_rows.values():
            self.is_complete &= ~is_missing
        self.is_observed = self.is_complete
        if dataset.weights is not None:
            self.is_observed = self.is_complete & _find_nonzero(dataset.weights, axis=1)
        if not self.is_observed.any():
            raise UsageError("every row has a missing value or no weight: there is nothing to fit")

        self._rows = self.is_complete
        if dataset.response is None and not keywords.keys() & {"fixed_effects", "error_covariance"}:
            self._rows = self.is_observed & _find_nonzero(dataset.A, axis=1)
            self._rows[np.argmax(self.is_observed)] = True  # The oracle needs a row and a column.
        A = select_submatrix(dataset.A, rows=self._rows)
        self._columns = _find_nonzero(A, axis=0) | bool(keywords.keys() & {"lower", "C"})
        self._columns[0] = True
        self._A = select_submatrix(A, columns=self._columns)
        if not allow_slow:
            check_solution_cost(self._A, dataset)
        self.unconstrained = self._solve_model(self._A)

    @cached_property
    def _solution(self) -> Solution:
        """The solution under the ridge penalty and constraints, which exempt the intercept."""
        column_count = get_shape(self._A)[1]
        if not self.constraints or (self.dataset.intercept and column_count == 1):
            return self.unconstrained
        if not self.dataset.intercept:
            return self._solve_model(self._A, **self.constraints)
        predictors = select_submatrix(self._A, columns=np.arange(column_count) > 0)
        return self._solve_model(predictors, intercept=True, **self.constraints)

    @cached_property
    def x(self) -> NDArray[Any]:
        """A column for each right-hand side, with the intercept first."""
        solution, x = self._solution, self._solution.x
        if solution is not self.unconstrained and self.dataset.intercept:
            x = np.vstack([solution.intercept, x])
        return self._restore_zero_columns(x, x[0, 0] * 0)

    @cached_property
    def rss(self) -> NDArray[Any]:
        """The residual sum of squares for each column of b, over all observed rows."""
        unfitted = self.is_observed & ~self._rows & _find_nonzero(self.dataset.b, axis=1)
        unfitted_rss = self._compute_sum_of_squares(unfitted, about_mean=False)
        return np.asarray(self._solution.rss + unfitted_rss)

    @cached_property
    def r_squared(self) -> Fraction | None:
        """About the mean if the model has a constant, and otherwise about zero, as at NIST."""
        (total,) = self._compute_sum_of_squares(self._rows, about_mean=self.has_constant)
        return 1 - self.rss[0] / total if total else None

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept or fixed effects."""
        return self.dataset.intercept or "fixed_effects" in self.dataset.keywords

    @property
    def dependent_columns(self) -> list[int]:
        """The indices of the linearly dependent columns of A, including its zero columns."""
        is_dependent = np.zeros(get_shape(self._A)[1], bool)
        is_dependent[list(self.unconstrained.dependent_columns)] = True
        return [int(j) for j in np.flatnonzero(self._restore_zero_columns(is_dependent, True))]

    @cached_property
    def estimable(self) -> list[bool]:
        """Whether each coefficient is the same in every least-squares solution."""
        is_estimable = np.array(self.unconstrained.estimable)
        return list(map(bool, self._restore_zero_columns(is_estimable, False)))

    @cached_property
    def statistics(self) -> CertifiedStatistics:
        """The oracle's statistics, for which a column of ones is one of the columns of A."""
        options = self._solution.inference_options._replace(has_constant=self.has_constant)
        return CertifiedStatistics(self._solution, options)

    def enclose_statistic(self, name: str, bits: int) -> Any:
        """Return balls around the output `name` of a regression, with None for what was dropped."""
        balls = np.array(self.statistics.enclose(name, bits), dtype=object)
        masks = {"rows": self._rows, "columns": self._columns}
        axes = [masks[axis] for axis in OUTPUTS[name].axes or () if axis in masks]
        if not axes:
            return balls.item()
        restored = np.full([len(mask) for mask in axes], None)
        restored[np.ix_(*axes)] = balls.reshape([mask.sum() for mask in axes])
        return restored.tolist()

    def _compute_sum_of_squares(self, rows: Mask, *, about_mean: bool) -> Any:
        """Return the weighted sum of squares of each b in `rows`, about its mean or about zero."""
        if not rows.any():
            return 0
        A = np.full((rows.sum(), 1), float(about_mean))
        keywords = self._select_row_keywords(rows)
        metric = {key: keywords[key] for key in keywords.keys() & {"weights", "error_covariance"}}
        return solve(A, select_submatrix(self.dataset.b, rows=rows), **metric).rss

    def _solve_model(self, A: ExactMatrix, **keywords: Any) -> Solution:
        """Return the solution for `A` and `keywords`, with the rest of the dataset's model."""
        return solve(
            A,
            select_submatrix(self.dataset.b, rows=self._rows),
            covariance_type=self.dataset.covariance_type,
            frequency_weights="frequency_weights" in self.dataset.keywords,
            **self._select_row_keywords(self._rows),
            **keywords,
        )

    def _select_row_keywords(self, rows: Mask) -> dict[str, Any]:
        """Return the weights and each other keyword that is indexed by row, at `rows`."""
        keywords = {}
        for key, array in self.dataset.keywords.items():
            if row_axis_count := ARRAY_SPECS[key].axes.count("rows"):
                keywords[key] = array[np.ix_(*[rows] * row_axis_count)]
        if self.dataset.weights is not None:
            weights = select_submatrix(self.dataset.weights, rows=rows)
            keywords["weights"] = weights[:, 0] if isinstance(weights, np.ndarray) else weights
        return keywords

    def _restore_zero_columns(self, values: NDArray[Any], fill_value: Any) -> NDArray[Any]:
        """Return `values` with a row of `fill_value` for each column that was not solved for."""
        restored = np.full((len(self._columns), *values.shape[1:]), fill_value, dtype=values.dtype)
        restored[self._columns] = values
        return restored


def _find_nonzero(matrix: ExactMatrix, axis: int) -> Mask:
    """Return a mask of the columns (axis 0) or rows (axis 1) that have a nonzero entry."""
    return np.asarray(np.any(get_numerators(matrix), axis=axis), dtype=bool)


def summarize_fit(
    fit: ExactFit, digits: int | None, *, fractions: bool, outputs: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the document, with Decimals of `digits` digits, or for None the nearest floats.

    With `fractions`, the rational results are also given exactly. `outputs` names further
    statistics to include.
    """
    dataset, has_one_rhs = fit.dataset, len(fit.rss) == 1
    rational: dict[str, Any] = {"x": fit.x, "rss": fit.rss}
    if has_one_rhs:
        rational = {"x": fit.x[:, 0], "rss": fit.rss[0]}
    if dataset.response is not None:
        rational["r_squared"] = fit.r_squared
    if "ridge" in fit.constraints:
        rational["ridge"] = Fraction(fit.constraints["ridge"])
    summary = {
        "format": _FORMAT,
        "name": dataset.name,
        "shape": dataset.shape,
        "columns": dataset.columns,
        "rank": fit.unconstrained.rank,
        "dependent_columns": fit.dependent_columns,
        "condition_number": fit.unconstrained.condition_number,
        "scaled_condition_number": fit.unconstrained.scaled_condition_number,
        **_map_numbers(partial(round_to_decimal, digits=digits), rational),
    }
    for keyword in fit.constraints.keys() & _CONSTRAINT_NAMES:
        summary["constraints"] = _CONSTRAINT_NAMES[keyword]
    if dataset.weights is not None:
        summary["weighted_rows"] = int(fit.is_observed.sum())
    if "frequency_weights" in dataset.keywords:
        summary["observations"] = fit.statistics.observation_count
    if "missing" in dataset.keywords:
        summary["incomplete_rows"] = int((~fit.is_complete).sum())
    if "fixed_effects" in dataset.keywords:
        summary["fixed_effects"] = fit.unconstrained.free_count
    if "error_covariance" in dataset.keywords:
        summary["gls"] = True
    if dataset.response is not None:
        summary |= {"response": dataset.response, "intercept": dataset.intercept}
        # A ridge or a constraint biases the coefficients, so the usual inference does not hold.
        if not fit.constraints:
            summary |= _summarize_inference(fit, digits)
    if outputs and dataset.response is None:
        raise UsageError("--include needs a regression: real data, one b, and --covariance-type")
    summary |= {name: _round_statistic(fit, name, digits) for name in outputs}
    summary["notes"] = dataset.notes
    if fractions:
        summary["fractions"] = _map_numbers(format_fraction, rational)
    if dataset.certified:
        differing = _list_differences(dataset.certified, fit)
        summary["certified"] = asdict(dataset.certified) | {"differing": differing}
    return summary


def _summarize_inference(fit: ExactFit, digits: int | None) -> dict[str, Any]:
    """Return the standard errors, t and p values and related statistics, rounded to `digits`."""
    inference = {
        "degrees_of_freedom": fit.statistics.degrees_of_freedom,
        "estimable": fit.estimable,
        "covariance_type": fit.dataset.covariance_type,
        "standard_errors": _round_statistic(fit, "standard_errors", digits),
        "t_values": _round_statistic(fit, "t_values", digits),
        "p_values": _round_statistic(fit, "p_values", digits and min(digits, _MAX_P_VALUE_DIGITS)),
        "residual_sd": _compute_residual_sd(fit, digits),
        "adjusted_r_squared": _round_statistic(fit, "adjusted_r_squared", digits),
    }
    if fit.statistics.cluster_count:
        inference["clusters"] = fit.statistics.cluster_count
    return inference


def _compute_residual_sd(fit: ExactFit, digits: int | None) -> Decimal | None:
    """Return sqrt(RSS / degrees of freedom) rounded to `digits`, or None if the divisor is 0."""
    degrees_of_freedom = fit.statistics.degrees_of_freedom
    if not degrees_of_freedom:
        return None
    return round_square_root(fit.rss[0] / degrees_of_freedom, digits)


def _round_statistic(fit: ExactFit, name: str, digits: int | None) -> Any:
    """Return the output `name` as Decimals in nested lists, with None where it is undefined."""
    bits = math.ceil(((digits or FLOAT_DIGITS) + _GUARD_DIGITS) * math.log2(10))
    return _map_numbers(partial(_round_ball, digits=digits), fit.enclose_statistic(name, bits))


def _round_ball(ball: Any, digits: int | None) -> Decimal | None:
    """Return the midpoint of an `arb` as `round_to_decimal` would, or None if it is NaN.

    A p-value can be too small for a Fraction to hold, so the digits come from FLINT.
    """
    if not ball.is_finite():
        return None
    precision = digits or FLOAT_DIGITS
    value = Decimal(ball.mid().str(precision + _GUARD_DIGITS, radius=False))
    if digits is None and sys.float_info.min <= abs(float(value)) <= sys.float_info.max:
        return Decimal(repr(float(value)))
    return Context(prec=precision, Emin=MIN_EMIN, Emax=MAX_EMAX).create_decimal(value)


def _list_differences(certified: CertifiedValues, fit: ExactFit) -> list[str]:
    """Return the names of the certified quantities that the fit does not match to 14 digits."""
    quantities: dict[str, tuple[Any, Any]] = {
        "coefficients": (fit.x[:, 0], certified.coefficients),
        "standard_errors": (
            _round_statistic(fit, "standard_errors", FLOAT_DIGITS),
            certified.standard_errors,
        ),
        "residual_sd": ([_compute_residual_sd(fit, FLOAT_DIGITS)], [certified.residual_sd]),
        "r_squared": ([fit.r_squared], [certified.r_squared]),
    }
    return [
        name
        for name, (computed, expected) in quantities.items()
        if not all(map(_is_close, computed, expected, strict=True))
    ]


def _is_close(value: Fraction | Decimal | None, certified: Decimal) -> bool:
    """Return True if `value` is within the relative `_NIST_TOLERANCE` of `certified`."""
    expected = Fraction(certified)
    return value is not None and abs(Fraction(value) - expected) <= abs(expected) * _NIST_TOLERANCE


def _map_numbers(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each real number in nested dicts, arrays and complex numbers."""
    if isinstance(value, ComplexFraction):
        value = {"real": value.real, "imag": value.imag}
    if isinstance(value, dict):
        return {key: _map_numbers(function, item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_map_numbers(function, item) for item in value]
    return None if value is None else function(value)
