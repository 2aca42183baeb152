"""The definitions of the regression statistics, for arrays of floats or of balls.

A subclass supplies the arithmetic and a few base quantities. These are indexed by the rows and
columns of the real problem, and their last axis is the right-hand side. NaN marks an undefined
statistic.

In a complex problem, the real and imaginary rows of one observation act as a cluster of two.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix
from lsqcheck_oracle.normal_equations import NormalEquations
from lsqcheck_oracle.norms import SolutionNorms
from lsqcheck_oracle.real_problem import RealProblem

COVARIANCE_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


class InferenceOptions(NamedTuple):
    """The choices that affect the statistics but not the fit.

    `clusters` has an integer label for each row of the problem. `has_constant` makes R² compare the
    fit with the mean, rather than with zero.
    """

    covariance_type: str = "classical"
    clusters: Array | None = None
    frequency_weights: bool = False
    has_constant: bool = False


class Fit(Protocol):
    """The members of `Solution` that the statistics use."""

    problem: RealProblem
    design: NormalEquations
    free_count: int
    has_intercept: bool
    is_unbiased: bool

    @property
    def rank(self) -> int: ...
    @property
    def z_exact(self) -> RationalMatrix: ...
    @property
    def kept_rows(self) -> Array: ...
    @property
    def estimable_columns(self) -> frozenset[int]: ...
    def lengths(self, column: int, resolution: int | None) -> SolutionNorms: ...


def cached_statistic[Value](compute: Callable[[Any], Value]) -> cached_property[Value]:
    """Return a cached property in which overflow and NaN cause no NumPy warning."""
    return cached_property(np.errstate(all="ignore")(compute))


class StatisticsFormulas(ABC):
    """The statistics of one fit. Each public one has a last axis of length k if b is m x k."""

    # A subclass defines these lazily. G is AᵀWA, and an observed row has a positive weight.
    _nan: Any
    _coefficients: Array  # z.
    _fitted_and_residuals: tuple[Array, Array]  # Az and b - Az, for all rows.
    _rss: Array
    _tss: Array
    _weights: Array  # At the observed rows.
    _influence: Array  # W A G⁻¹, at the observed rows and the reported columns.
    _inverse_gram: Array  # A generalized inverse of G, at the reported rows and columns.
    _hat_diagonal: Array  # The diagonal of A G⁻¹ AᵀW, at the observed rows.

    def __init__(self, fit: Fit, options: InferenceOptions) -> None:
        self._fit, self._options, self._problem = fit, options, fit.problem
        self._component_count = step = fit.problem.component_count
        # The unknowns with a standard error are any intercept, then x.
        self._x_offset = int(fit.has_intercept)
        first = 0 if fit.has_intercept else fit.free_count
        self._reported_columns = list(range(first * step, fit.design.column_count))

    # The arithmetic.

    @abstractmethod
    def _convert(self, value: Fraction) -> Any:
        """Return an exact number as a scalar of this arithmetic."""

    @abstractmethod
    def _multiply(self, left: Array, right: Array) -> Array:
        """Return the matrix product."""

    @abstractmethod
    def _is_zero(self, values: Array) -> Array:
        """Return the mask of the entries that are exactly zero."""

    @abstractmethod
    def _to_complex(self, real: Array, imag: Array) -> Array:
        """Return real + i imag."""

    @abstractmethod
    def _compute_p_values(self, t_values: Array, degrees_of_freedom: int) -> Array:
        """Return the two-sided tail probabilities of Student's t distribution."""

    @abstractmethod
    def _snap_gaps(self, gaps: Array) -> Array:
        """Return the values of 1 - leverage, with those that are zero made exactly zero."""

    def _snap_scores(self, scores: Array) -> Array:
        """Return sums of influence times residual, with those that are zero made exactly zero."""
        return scores

    def _take_roots(self, squares: Array) -> Array:
        """Return the elementwise square roots of `squares`."""
        return np.asarray(np.sqrt(squares))

    def _subtract_rss(self, factor: Fraction) -> Array:
        """Return tss - factor × rss."""
        return np.asarray(self._tss - self._rss * self._convert(factor))

    # Counts.

    @cached_property
    def _is_observed(self) -> Array:
        """For each row of the real problem, True if its weight is positive."""
        if (weights := self._problem.weights) is None:
            return np.ones(len(self._problem.A.values), bool)
        return np.asarray(weights.array[:, 0] != 0)

    @cached_property
    def observation_count(self) -> int:
        """The number of rows of positive weight, or the sum of the frequency weights."""
        weights = self._problem.weights
        if self._options.frequency_weights and weights is not None:
            return int(weights.scale * weights.array.sum()) // self._component_count
        return int(self._is_observed.sum()) // self._component_count

    @cached_property
    def degrees_of_freedom(self) -> int:
        """The number of observations minus the rank."""
        self._require_unbiased("degrees_of_freedom")
        return self.observation_count - self._fit.rank

    @cached_property
    def _cluster_codes(self) -> Array:
        """For each observed row of the real problem, the index of its cluster."""
        labels = np.repeat(np.asarray(self._options.clusters), self._component_count)
        codes: Array = np.unique(labels[self._is_observed], return_inverse=True)[1]
        return codes

    @cached_property
    def cluster_count(self) -> int:
        """The number of clusters with an observation; 0 unless the covariance is clustered."""
        is_clustered = self._options.covariance_type == "cluster"
        return int(self._cluster_codes.max()) + 1 if is_clustered else 0

    @cached_property
    def _factor(self) -> Fraction | None:
        """The small-sample factor of the covariance, or None if the covariance is undefined."""
        count, freedom = self.observation_count, self.degrees_of_freedom
        covariance_type, cluster_count = self._options.covariance_type, self.cluster_count
        if not freedom or cluster_count == 1:
            return None
        if covariance_type == "cluster":
            return Fraction(cluster_count, cluster_count - 1) * Fraction(count - 1, freedom)
        return Fraction(count, freedom) if covariance_type == "HC1" else Fraction(1)

    @cached_property
    def small_sample_factor(self) -> Any:
        """m / (m - k) for HC1, G / (G - 1) × (m - 1) / (m - k) for G clusters, and otherwise 1."""
        return self._nan if self._factor is None else self._convert(self._factor)

    # Statistics of the rows.

    @cached_statistic
    def fitted_values(self) -> Array:
        """Ax plus any intercept or fixed effects, unweighted. NaN in a dropped row."""
        fitted = self._merge_components(self._fitted_and_residuals[0])
        return self._reshape_like_b(self._restore_dropped_rows(fitted))

    @cached_statistic
    def residuals(self) -> Array:
        """b minus the fitted values, unweighted. NaN in a dropped row."""
        residuals = self._merge_components(self._fitted_and_residuals[1])
        return self._reshape_like_b(self._restore_dropped_rows(residuals))

    @cached_statistic
    def _observed_leverage(self) -> Array:
        """The leverage of each observed row; under frequency weights, that of one repetition."""
        self._require_unbiased("leverage")
        if self._problem.error_covariance is not None:
            raise ValueError("leverage has no unique definition with error_covariance")
        if self._options.frequency_weights:
            return np.asarray(self._hat_diagonal / self._weights)
        return self._hat_diagonal

    @cached_statistic
    def leverage(self) -> Array:
        """The diagonal of the hat matrix. It is 0 in a row of weight zero, NaN in a dropped row."""
        leverage = np.full(len(self._is_observed), self._convert(Fraction(0)))
        leverage[self._is_observed] = self._observed_leverage
        return self._restore_dropped_rows(leverage[:: self._component_count])

    @cached_statistic
    def _gaps(self) -> Array:
        """1 - leverage at the observed rows, exactly zero where the leverage is 1."""
        return self._snap_gaps(1 - self._observed_leverage)

    @cached_statistic
    def leverage_gap(self) -> Any:
        """1 minus the largest leverage."""
        return self._gaps[np.argmin(self._gaps.astype(float))]

    # Sums of squares.

    @cached_statistic
    def rss(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._reshape_like_b(self._rss)

    @cached_statistic
    def tss(self) -> Any:
        """The weighted sum of squares of b: about its mean if the model has a constant."""
        return self._reshape_like_b(self._tss)

    @cached_statistic
    def r_squared(self) -> Any:
        """1 - rss / tss."""
        return self._reshape_like_b(self._divide(self._subtract_rss(Fraction(1)), self._tss))

    @cached_statistic
    def adjusted_r_squared(self) -> Any:
        """1 - (1 - R²) (m - c) / (m - k), where c is 1 if the model has a constant, else 0."""
        if not (freedom := self.degrees_of_freedom):
            return self._reshape_like_b(self._rss * self._nan)
        ratio = Fraction(self.observation_count - int(self._options.has_constant), freedom)
        return self._reshape_like_b(self._divide(self._subtract_rss(ratio), self._tss))

    # The covariance of the coefficients.

    @cached_property
    def _is_estimable(self) -> Array:
        """For any intercept and each entry of x, True if the data determine it."""
        columns = self._reported_columns[:: self._component_count]
        return np.array([column in self._fit.estimable_columns for column in columns])

    @cached_statistic
    def _has_covariance(self) -> bool:
        """True if the requested covariance is defined for at least one coefficient."""
        if self._factor is None or not self._is_estimable.any():
            return False
        # HC2 and HC3 divide a zero residual by zero in a row of leverage 1.
        divides_by_gap = self._options.covariance_type in ("HC2", "HC3")
        return not (divides_by_gap and self._is_zero(self._gaps).any())

    def _sum_within_clusters(self, rows: Array) -> Array:
        """Return the sums of observed rows by cluster; without clusters, by observation."""
        if self._options.covariance_type != "cluster":
            step = self._component_count
            return rows if step == 1 else np.asarray(rows[::step] + rows[1::step])
        order = np.argsort(self._cluster_codes, kind="stable")
        starts = np.searchsorted(self._cluster_codes[order], np.arange(self.cluster_count))
        return np.add.reduceat(rows[order], starts)

    @cached_statistic
    def _score_divisors(self) -> Array | None:
        """For each observation, the divisor of its score for repetitions and for HC2 or HC3."""
        covariance_type, divisors = self._options.covariance_type, []
        if self._options.frequency_weights and covariance_type != "cluster":
            divisors.append(self._take_roots(self._weights))
        if covariance_type == "HC2":
            divisors.append(self._take_roots(self._gaps))
        elif covariance_type == "HC3":
            divisors.append(self._gaps)
        return np.prod(divisors, axis=0)[:: self._component_count, None] if divisors else None

    def _adjust_scores(self, scores: Array) -> Array:
        """Return `scores`, which has a row for each cluster, divided by `_score_divisors`."""
        return scores if self._score_divisors is None else scores / self._score_divisors

    def _get_observed_residuals(self, rhs_index: int) -> Array:
        """Return one right-hand side's residuals at the observed rows, as a column."""
        return np.asarray(self._fitted_and_residuals[1][self._is_observed, rhs_index, None])

    def _compute_real_covariance(self, rhs_index: int, *, diagonal_only: bool) -> Array:
        """Return the covariance of the reported unknowns of the real problem."""
        assert self._factor is not None
        if self._options.covariance_type == "classical":
            divisor = self.degrees_of_freedom * self._component_count
            variance = self._rss[rhs_index] / divisor
            inverse = self._inverse_gram
            return np.asarray((inverse.diagonal() if diagonal_only else inverse) * variance)
        scores = self._sum_within_clusters(
            self._influence * self._get_observed_residuals(rhs_index)
        )
        S = self._adjust_scores(self._snap_scores(scores))
        sandwich = (S * S).sum(axis=0) if diagonal_only else self._multiply(S.T, S)
        return np.asarray(sandwich * self._convert(self._factor))

    @cached_statistic
    def _standard_errors(self) -> Array:
        """The standard errors of any intercept and of x."""
        rhs_count, is_estimable = self._fit.design.rhs_count, self._is_estimable
        errors = np.full((len(is_estimable), rhs_count), self._nan)
        if self._has_covariance:
            for j in range(rhs_count):
                diagonal = self._compute_real_covariance(j, diagonal_only=True)
                variances = diagonal.reshape(-1, self._component_count).sum(axis=1)[is_estimable]
                errors[is_estimable, j] = self._take_roots(variances)
        return errors

    @cached_statistic
    def standard_errors(self) -> Array:
        """The square roots of the diagonal of `covariance`."""
        return self._reshape_like_b(self._standard_errors[self._x_offset :])

    @cached_statistic
    def intercept_standard_error(self) -> Any:
        """The standard error of the intercept. Raises ValueError if the fit has none."""
        if not self._fit.has_intercept:
            raise ValueError("intercept_standard_error needs intercept=True")
        return self._reshape_like_b(self._standard_errors[0])

    @cached_statistic
    def covariance(self) -> Array:
        """The n x n covariance of x. It is NaN in the row and column of an inestimable entry."""
        size, matrices = len(self._is_estimable), []
        for j in range(self._fit.design.rhs_count):
            if not self._has_covariance:
                matrices.append(np.full((size, size), self._nan))
                continue
            V = self._compute_real_covariance(j, diagonal_only=False)
            if self._component_count == 2:
                V = self._to_complex(V[::2, ::2] + V[1::2, 1::2], V[1::2, ::2] - V[::2, 1::2])
            V[~self._is_estimable] = V[:, ~self._is_estimable] = self._nan
            matrices.append(V)
        stacked = np.stack(matrices, axis=-1)
        return self._reshape_like_b(stacked[self._x_offset :, self._x_offset :])

    @cached_statistic
    def t_values(self) -> Array:
        """x divided by its standard errors."""
        if self._component_count == 2:
            raise ValueError("t_values and p_values need a real problem, but this one is complex")
        x = self._coefficients[self._fit.free_count :]
        return self._reshape_like_b(self._divide(x, self._standard_errors[self._x_offset :]))

    @cached_statistic
    def p_values(self) -> Array:
        """Two-sided, by Student's t with `degrees_of_freedom`, or with G - 1 for G clusters."""
        t_values = self.t_values
        freedom = self.cluster_count - 1 if self.cluster_count else self.degrees_of_freedom
        return self._compute_p_values(t_values, freedom)

    @cached_statistic
    def variance_factors(self) -> Array:
        """The diagonal of (AᴴWA)⁻¹ for the entries of x; NaN for an inestimable one."""
        self._require_unbiased("variance_factors")
        factors = self._inverse_gram.diagonal()[:: self._component_count].copy()
        factors[~self._is_estimable] = self._nan
        return factors[self._x_offset :]

    # Helpers.

    def _require_unbiased(self, name: str) -> None:
        """Raise ValueError for the statistic `name` if the fit has a ridge or constraints."""
        if not self._fit.is_unbiased:
            raise ValueError(
                f"{name}, and the statistics that depend on it, have no meaning under a ridge or "
                "constraints"
            )

    def _divide(self, numerators: Array, denominators: Array) -> Array:
        """Return the quotients, with NaN where the denominator is exactly zero."""
        divisors = denominators.copy()
        divisors[self._is_zero(denominators)] = self._nan
        return np.asarray(numerators / divisors)

    def _merge_components(self, rows: Array) -> Array:
        """Return `rows`, with each pair (real, imaginary) merged if the problem is complex."""
        return rows if self._component_count == 1 else self._to_complex(rows[::2], rows[1::2])

    def _restore_dropped_rows(self, rows: Array) -> Array:
        """Return `rows` with a row of NaN inserted for each row that had a missing value."""
        kept_rows = self._fit.kept_rows
        restored = np.full((len(kept_rows), *rows.shape[1:]), self._nan, dtype=rows.dtype)
        restored[kept_rows] = rows
        return restored

    def _reshape_like_b(self, values: Array) -> Array:
        """Remove the last axis if b is a vector. A result of no dimensions becomes a scalar."""
        return values[..., 0][()] if self._problem.is_vector else values
