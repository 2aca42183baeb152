"""The weighted, possibly constrained least-squares problem to which every form reduces exactly."""

import sys
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from lsqcheck_oracle import Solution, solve
from lsqcheck_properties.model.dtypes import (
    Array,
    cast_array,
    compute_magnitudes,
    is_finite,
    to_double,
)


@dataclass(frozen=True, eq=False)
class StandardForm:
    """Minimise Σ wᵢ |b - Az|ᵢ², within any `bounds` on z, and subject to any `equality` Cz = d.

    z is x, after the intercept or the coefficients of the fixed effects' indicator columns. The
    last `penalty_row_count` rows represent a ridge penalty. The rows before them are the problem's
    `row_indices`, or all of its rows if that is None. If A holds the rounded powers of
    `abscissae`, those determine the rank of the exact powers. With an `error_covariance` V, the
    data rows contribute rᴴV⁻¹r. `clusters` and `has_frequency_weights` affect only statistics.
    """

    A: Array
    b: Array
    weights: Array | None = None
    has_intercept: bool = False
    indicator_column_count: int = 0
    penalty_row_count: int = 0
    bounds: tuple[Array, Array] | None = None
    equality: tuple[Array, Array] | None = None
    abscissae: Array | None = None
    row_indices: Array | None = None
    error_covariance: Array | None = None
    clusters: Array | None = None
    has_frequency_weights: bool = False

    @property
    def is_constrained(self) -> bool:
        """True if there are bounds or equality constraints."""
        return bool(self.bounds or self.equality)

    @property
    def is_unbiased(self) -> bool:
        """Whether there is neither a penalty nor a constraint."""
        return not (self.penalty_row_count or self.is_constrained)

    @property
    def has_equal_bounds(self) -> bool:
        """True if some unknown's lower bound equals its upper bound."""
        return self.bounds is not None and bool(np.equal(*self.bounds).any())

    @property
    def free_column_count(self) -> int:
        """The number of leading entries of z that are not in x: no penalty or bound applies."""
        return self.has_intercept + self.indicator_column_count

    @property
    def data_row_count(self) -> int:
        """The number of rows of A, excluding a ridge's penalty rows."""
        return len(self.A) - self.penalty_row_count

    @property
    def is_observed(self) -> Array:
        """For each data row, whether its weight is positive."""
        if self.weights is None:
            return np.ones(self.data_row_count, dtype=bool)
        return np.asarray(self.weights[: self.data_row_count] > 0)

    @property
    def observation_count(self) -> int:
        """The sum of the frequency weights, or else the number of rows of positive weight."""
        if self.has_frequency_weights and self.weights is not None:
            return sum(map(int, self.weights[: self.data_row_count]))
        return int(self.is_observed.sum())

    @property
    def min_rank(self) -> int:
        """The rank of the exact powers of the abscissae, which rounding can lower; else 0."""
        if self.abscissae is None:
            return 0
        points = self.abscissae
        if self.weights is not None:
            points = points[self.weights[: len(points)] > 0]
        return min(len(set(points.tolist())), int(self.A.shape[1]))

    def solve(self) -> Solution:
        """Return the oracle's solution z, or raise ValueError if the data are invalid."""
        keywords: dict[str, Any] = {"weights": self.weights}
        if self.error_covariance is not None:
            keywords = {"error_covariance": self._extend_covariance(self.error_covariance)}
        keywords |= zip(("lower", "upper"), self.bounds or (), strict=False)
        keywords |= zip(("C", "d"), self.equality or (), strict=False)
        return solve(self.A, self.b, **keywords)

    def _extend_covariance(self, V: Array) -> Array:
        """Return V, with the exact variance 1 / λ for each row of a ridge penalty."""
        if self.weights is None:
            return V
        variance = 1 / Fraction(self.weights.item(-1))
        extended = np.diag(np.full(len(self.A), variance, dtype=object))
        extended[: len(V), : len(V)] = V
        return extended

    def apply_weights(self) -> tuple[Array, Array]:
        """Return A and b with each row times the square root of its weight, and whitened by V.

        The products are rounded, so they serve for norms and singular values, never for errors.
        Raises ValueError if they overflow, or if all of A or b underflows.
        """
        if self.weights is None and self.error_covariance is None:
            return self.A, self.b
        return self._weight_rows("A", self.A), self._weight_rows("b", self.b)

    def _weight_rows(self, name: str, array: Array) -> Array:
        """Return one array of `apply_weights`. `name` is for the error message."""
        is_exact = array.dtype == object
        weighted = array.copy() if is_exact else to_double(array).copy()
        with np.errstate(over="ignore", invalid="ignore"):
            if self.weights is not None:
                roots = np.sqrt(self.weights.astype(float))
                weighted = (weighted.T * (cast_array(roots, "rational") if is_exact else roots)).T
            if self.error_covariance is not None:
                whitening, m = self._whitening_matrix, self.data_row_count
                whitening = cast_array(whitening, "rational") if is_exact else whitening
                weighted[:m] = whitening @ weighted[:m]
        if is_exact:
            return weighted
        observed_rows = array if self.weights is None else array[self.weights > 0]
        underflows = compute_magnitudes(weighted).max(initial=0) < sys.float_info.min
        if (underflows and observed_rows.any()) or not is_finite(weighted):
            raise ValueError(f"{name}, once weighted, is outside float64's range")
        return weighted

    @cached_property
    def _whitening_matrix(self) -> Array:
        """L⁻¹ in floats, where V = LLᴴ."""
        assert self.error_covariance is not None
        try:
            return np.linalg.inv(np.linalg.cholesky(to_double(self.error_covariance)))
        except np.linalg.LinAlgError:
            raise ValueError("error_covariance is too close to singular to be judged") from None

    def pad_empty_axes(self) -> Self:
        """Return the problem with one zero along each axis of length 0, which keeps residuals."""
        (m, n), b = self.A.shape, self.b
        if m and n and b.size:
            return self
        return replace(
            self,
            A=self.A if m and n else np.zeros((m or 1, n or 1), b.dtype),
            b=b if b.size else np.zeros([length or 1 for length in b.shape], b.dtype),
            weights=self.weights if m else None,
            bounds=self.bounds if n else None,
        )
