"""The statistics in float64, from one SVD that is truncated at the exact rank.

The errors are those of a backward-stable solver, and nothing is proved. They are for screening
answers quickly, where a disagreement is then decided by `CertifiedStatistics`.
"""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.outputs import round_to_floats
from lsqcheck_oracle.arithmetic.rational import Array
from lsqcheck_oracle.regression.formulas import StatisticsFormulas, cached_statistic

# A residual under 2^-64 of ‖b‖ counts as zero, and so does 1 - leverage under 2^-46.
_RESOLUTION_BITS = 64
_MAX_ZERO_GAP = 2.0**-46
# A unit vector is taken to be in the row space if the square of the rest is under this.
_MAX_SQUARED_NULL_COMPONENT = 2.0**-40


def compute_p_values(t_values: Array, degrees_of_freedom: int) -> Array:
    """Return the two-sided tail probabilities of Student's t distribution, in floats."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(float(degrees_of_freedom), -np.abs(t_values)))


class _Factorization(NamedTuple):
    """The whitened A has the orthonormal range `U`, and the generalized inverse `X` Uᵀ.

    The rows of `Vh` are an orthonormal basis of the row space, after the columns are equilibrated.
    """

    U: Array
    X: Array
    Vh: Array


class EstimatedStatistics(StatisticsFormulas):
    """Float statistics of a fit. They are meaningful only where their squares do not overflow."""

    _nan = math.nan

    def _convert(self, value: Fraction) -> float:
        """Return `value` rounded to a float."""
        return float(value)

    def _multiply(self, left: Array, right: Array) -> Array:
        """Return the matrix product of `left` and `right`."""
        return np.asarray(left @ right)

    def _is_zero(self, values: Array) -> Array:
        """Return the mask of the entries of `values` that equal zero."""
        return np.asarray(values == 0)

    def _to_complex(self, real: Array, imag: Array) -> Array:
        values: Array = real + 1j * imag
        return values

    def _compute_p_values(self, t_values: Array, degrees_of_freedom: int) -> Array:
        """Return the two-sided tail probabilities of Student's t at `t_values`."""
        return compute_p_values(t_values, degrees_of_freedom)

    def _snap_gaps(self, gaps: Array) -> Array:
        """Return `gaps` (1 - leverage), with those not above `_MAX_ZERO_GAP` set to zero."""
        return np.where(gaps > _MAX_ZERO_GAP, gaps, 0)

    @cached_statistic
    def _A(self) -> Array:
        """The matrix of the real problem, rounded to floats."""
        return _to_floats(self._problem.A)

    @cached_statistic
    def _b(self) -> Array:
        """The right-hand sides of the real problem, rounded to floats."""
        return _to_floats(self._problem.b)

    @cached_statistic
    def _weights(self) -> Array:
        """The weights of the observed rows as floats; ones if the fit is unweighted."""
        if (weights := self._problem.weights) is None:
            return np.ones(len(self._A))
        return np.asarray(round_to_floats(weights)[self._is_observed, 0])

    @cached_statistic
    def _whitening(self) -> Array | None:
        """A matrix T with TᵀT = V⁻¹, if there is an error covariance V."""
        if (V := self._problem.error_covariance) is None:
            return None
        floats: Any = round_to_floats(V)
        roots = floats.diagonal() ** 0.5
        correlations: Any = np.nan_to_num(floats / roots / roots[:, None])
        eigenvalues, vectors = np.linalg.eigh(correlations)
        eigenvalue_roots: Any = abs(eigenvalues) ** 0.5
        whitening: Array = (vectors / eigenvalue_roots).T / roots
        return whitening

    def _whiten(self, rows: Array) -> Array:
        """Return the observed rows, transformed so that the weighted norm is the 2-norm."""
        if self._whitening is not None:
            return np.asarray(self._whitening @ rows)
        if self._problem.weights is None:
            return rows
        weighted: Array = rows[self._is_observed] * self._weights[:, None] ** 0.5
        return weighted

    @cached_statistic
    def _factorization(self) -> _Factorization:
        """U and X such that XUᵀ is a generalized inverse of the whitened A, from an SVD."""
        A, rank = np.nan_to_num(self._whiten(self._A)), self._fit.design.solver.rank
        exponents: Any = -np.frexp(np.abs(A).max(axis=0))[1]
        equilibrated: Any = np.ldexp(A, exponents)
        U, singular_values, Vh = np.linalg.svd(equilibrated, full_matrices=False)
        X: Any = Vh[:rank].T / singular_values[:rank]
        return _Factorization(U[:, :rank], np.ldexp(X, exponents[:, None]), Vh[:rank])

    @cached_property
    def _is_estimable(self) -> Array:
        """For any intercept and each entry of x, True if its unit vector is in the row space.

        The exact test needs the echelon form, which is costly for a large rank-deficient A.
        """
        columns = self._reported_columns[:: self._component_count]
        null_components = 1 - _sum_squares(self._factorization.Vh[:, columns])
        return np.asarray(null_components < _MAX_SQUARED_NULL_COMPONENT)

    @cached_statistic
    def _coefficients(self) -> Array:
        """All unknowns z: from the SVD, or the rounded exact ones if the fit is biased."""
        if not self._fit.is_unbiased:
            return round_to_floats(self._fit.z_exact)
        U, X, _ = self._factorization
        return np.asarray(X @ (U.T @ self._whiten(self._b)))

    @cached_statistic
    def _residual_norms(self) -> Array:
        """The certified norms of the residuals, so that an exact fit is recognized."""
        rhs_indices = range(self._fit.design.rhs_count)
        norms = [self._fit.lengths(j, _RESOLUTION_BITS).residual for j in rhs_indices]
        return np.array(norms, dtype=float)

    @cached_statistic
    def _fitted_and_residuals(self) -> tuple[Array, Array]:
        """Az and b - Az in floats. An exact unbiased fit has zero observed residuals."""
        fitted = self._A @ self._coefficients
        residuals = self._b - fitted
        if self._fit.is_unbiased:
            residuals[np.ix_(self._is_observed, self._residual_norms == 0)] = 0
        return fitted, residuals

    @cached_statistic
    def _rss(self) -> Array:
        """The weighted residual sum of squares of each right-hand side."""
        if self._fit.is_unbiased:
            return self._residual_norms**2
        return _sum_squares(self._whiten(self._fitted_and_residuals[1]))

    @cached_statistic
    def _tss(self) -> Array:
        """The weighted total sum of squares of each b, about its mean if `has_constant`."""
        b, step = self._b, self._component_count
        if not self._options.has_constant:
            return _sum_squares(self._whiten(b))
        constants = np.tile(np.eye(step), (len(b) // step, 1))
        # Subtracting one observation first makes the tss of a constant b exactly zero.
        first = int(self._is_observed.argmax())
        b = self._whiten(b - constants @ b[first : first + step])
        constants = self._whiten(constants)
        constants /= np.linalg.norm(constants, axis=0)
        return _sum_squares(b - constants @ (constants.T @ b))

    @cached_statistic
    def _inverse_gram(self) -> Array:
        """A generalized inverse of G = AᵀWA, at the reported rows and columns."""
        X = self._factorization.X[self._reported_columns]
        return np.asarray(X @ X.T)

    @cached_statistic
    def _influence(self) -> Array:
        """W A G⁻¹, at the observed rows and the reported columns."""
        U, X, _ = self._factorization
        return np.asarray(np.sqrt(self._weights)[:, None] * (U @ X[self._reported_columns].T))

    @cached_statistic
    def _hat_diagonal(self) -> Array:
        """The diagonal of the hat matrix A G⁻¹ AᵀW, at the observed rows."""
        return np.asarray((self._factorization.U**2).sum(axis=1))

    @cached_statistic
    def score_scales(self) -> Array:
        """|G⁻¹| times the column norms of the absolute scores, which bounds a sandwich's rounding.

        It is zero for the classical covariance.
        """
        scales = np.zeros((len(self._is_estimable), self._fit.design.rhs_count))
        if self._options.covariance_type != "classical" and self._has_covariance:
            rows = self._A[np.ix_(self._is_observed, self._reported_columns)]
            for j in range(scales.shape[1]):
                scores = abs(rows * (self._weights[:, None] * self._get_observed_residuals(j)))
                sums = self._adjust_scores(self._sum_within_clusters(scores))
                norms = np.sqrt(_sum_squares(sums) * self.small_sample_factor)
                products = abs(self._inverse_gram) @ norms
                scales[:, j] = products.reshape(-1, self._component_count).sum(axis=1)
        return self._reshape_like_b(scales[self._x_offset :])


def _to_floats(matrix: InputMatrix) -> Array:
    if matrix.denominators is None and matrix.values.dtype != object:
        return matrix.get_verified_values().astype(float, copy=False)
    return round_to_floats(matrix.to_rational())


def _sum_squares(columns: Array) -> Array:
    """Return the sum of squares of each column of `columns`."""
    return np.asarray((columns**2).sum(axis=0))
