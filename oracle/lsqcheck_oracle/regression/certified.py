"""The statistics in ball arithmetic, at a precision that doubles until each one is certified.

The coefficients, residuals and sums of squares are exact. Only the inverse of the Gram matrix G is
enclosed. A ball cannot show that a value is zero, but the two values whose zeros matter are
integers over a known multiple of det(G), so a ball below that bound proves it.
"""

import math
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
from flint import acb, arb, arb_mat, fmpq

from lsqcheck_oracle.arithmetic.floating_point import with_default_floating_point
from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.outputs import divide_to_float, to_ball_matrix, working_precision
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, log2
from lsqcheck_oracle.normal_equations import TallEquations
from lsqcheck_oracle.regression.formulas import (
    Fit,
    InferenceOptions,
    StatisticsFormulas,
    cached_statistic,
)

_FLOAT_BITS = 64
_GUARD_BITS = 128
# Robust covariances and leverages keep a ball of about 100 bytes for each entry of A.
MAX_BALL_ENTRIES = 10_000_000
# Every float64 is within this binary exponent.
_MAX_EXPONENT = 1100
_COUNTS = frozenset({"degrees_of_freedom", "observation_count", "cluster_count"})
_NAMES = frozenset(name for name in vars(StatisticsFormulas) if not name.startswith("_"))


class _InsufficientPrecisionError(ArithmeticError):
    """The working precision does not determine a result."""


class CertifiedStatistics:
    """The statistics of a fit, as attributes with the names of those of `StatisticsFormulas`.

    Each is computed when it is read, as float64 or complex128 within one unit in the last place;
    an off-diagonal covariance is that accurate relative to sqrt(V[i, i] V[j, j]). NaN marks an
    undefined statistic. `enclose` gives any other precision.
    """

    def __init__(self, fit: Fit, options: InferenceOptions) -> None:
        self._exact = _ExactQuantities(fit, options)
        self._by_precision: dict[int, _BallStatistics] = {}

    def __dir__(self) -> list[str]:
        return [*_NAMES, "enclose"]

    def __getattr__(self, name: str) -> Any:
        """Compute and cache the statistic `name`, rounded to floats unless it is a count."""
        if name not in _NAMES:
            raise AttributeError(f"{name!r} is not one of the statistics: {sorted(_NAMES)}")
        value = self.enclose(name, _FLOAT_BITS)
        if name not in _COUNTS:
            value = _round_balls(value)
        setattr(self, name, value)
        return value

    @with_default_floating_point
    def enclose(self, name: str, bits: int) -> Any:
        """Return the statistic `name` as `arb` balls (`acb` if complex) with `bits` correct bits.

        An undefined entry is a NaN ball, and a count is an int.
        """
        if name not in _NAMES:
            raise ValueError(f"name must be one of {sorted(_NAMES)}, but is {name!r}")
        precision = bits + _GUARD_BITS
        while True:
            if precision not in self._by_precision:
                self._by_precision[precision] = _BallStatistics(self._exact, precision)
            statistics = self._by_precision[precision]
            try:
                with working_precision(precision), np.errstate(all="ignore"):
                    value = getattr(statistics, name)
                    if name in _COUNTS or statistics.is_accurate(name, bits):
                        return value
            except _InsufficientPrecisionError:
                pass
            precision *= 2


class _ExactQuantities:
    """The rational quantities of a fit, which every precision shares."""

    def __init__(self, fit: Fit, options: InferenceOptions) -> None:
        self.fit, self.options = fit, options

    @cached_property
    def fitted_and_residuals(self) -> tuple[RationalMatrix, RationalMatrix]:
        """Az and b - Az, exactly and unweighted, for all rows."""
        fitted = self.fit.problem.A.to_rational() @ self.fit.z_exact
        return fitted, self.fit.problem.b.to_rational() - fitted

    @cached_property
    def rss(self) -> list[fmpq]:
        """The exact weighted residual sum of squares of each right-hand side."""
        design, z = self.fit.design, self.fit.z_exact
        rhs_indices = range(design.rhs_count)
        return [design.compute_residual(z.take_column(j), j)[0].to_fmpq() for j in rhs_indices]

    @cached_property
    def tss(self) -> list[fmpq]:
        """The rss of the model with only a constant, or with no columns."""
        problem = self.fit.problem
        if not self.options.has_constant:
            return [square.to_fmpq() for square in self.fit.design.b_squared_norms]
        step = problem.component_count
        constants = np.tile(np.eye(step), (len(problem.b.get_verified_values()) // step, 1))
        equations = problem._replace(A=InputMatrix(constants)).build_normal_equations()
        return [
            equations.compute_residual(equations.x.take_column(j), j)[0].to_fmpq()
            for j in range(equations.rhs_count)
        ]

    @cached_property
    def pivots(self) -> list[int]:
        """Columns that are a basis of the range of A. Every estimable column is among them."""
        design = self.fit.design
        is_tall = isinstance(design, TallEquations)
        return sorted(design.solver.pivots) if is_tall else design.echelon.pivots

    @cached_property
    def gram(self) -> RationalMatrix:
        """G at the pivots."""
        return self.fit.design.take_gram_block(self.pivots)

    @cached_property
    def log2_determinant(self) -> float:
        """log2 of Hadamard's bound on det(G), for the integers of A and W without their scales."""
        design = self.fit.design
        unit = design.A.scale**2 * (1 if design.W is None else design.W.scale)
        return sum(log2(self.gram.scale * entry / unit) for entry in self.gram.array.diagonal())


class _BallStatistics(StatisticsFormulas):
    """The formulas on object arrays of `arb`. Every use must be at the same working precision."""

    _nan = arb.nan()

    def __init__(self, exact: _ExactQuantities, precision: int) -> None:
        super().__init__(exact.fit, exact.options)
        self._exact, self._precision = exact, precision

    def is_accurate(self, name: str, bits: int) -> bool:
        """Return True if each defined entry of the statistic `name` has `bits` correct bits."""
        values = np.asarray(getattr(self, name), dtype=object)
        if name != "covariance":
            return all(_is_nan(ball) or ball.rel_accuracy_bits() >= bits for ball in values.flat)
        errors = self.standard_errors
        limits = errors[:, None] * errors[None] / (1 << bits)
        return self.is_accurate("standard_errors", bits) and all(
            _is_nan(ball) or ball.rad() <= limit
            for ball, limit in zip(values.flat, limits.flat, strict=True)
        )

    def _convert(self, value: Fraction) -> arb:
        """Return a ball that encloses `value`."""
        return arb(fmpq(value.numerator, value.denominator))

    def _multiply(self, left: Array, right: Array) -> Array:
        """Return the matrix product of the ball arrays `left` and `right`."""
        return _to_array(arb_mat(left.tolist()) * arb_mat(right.tolist()))

    def _is_zero(self, values: Array) -> Array:
        """Return the mask of exact zeros in `values`; raise if another ball contains zero."""
        is_zero = np.array([ball.is_zero() for ball in values.flat], dtype=bool)
        if any(0 in ball for ball in values.ravel()[~is_zero] if not ball.is_nan()):
            raise _InsufficientPrecisionError
        return is_zero.reshape(values.shape)

    def _take_roots(self, squares: Array) -> Array:
        """Return the square roots of `squares`; raise if an inexact ball contains zero."""
        self._is_zero(squares)  # The root of a ball around zero would be NaN.
        return np.asarray(np.sqrt(squares))

    def _to_complex(self, real: Array, imag: Array) -> Array:
        """Return the complex balls `real` + i `imag`."""
        return np.asarray(np.frompyfunc(acb, 2, 1)(real, imag))

    def _compute_p_values(self, t_values: Array, degrees_of_freedom: int) -> Array:
        """Enclose the two-sided tail probabilities of Student's t at `t_values`."""
        enclose = partial(_enclose_p_value, freedom=degrees_of_freedom, precision=self._precision)
        return np.asarray(np.frompyfunc(enclose, 1, 1)(t_values))

    def _subtract_rss(self, factor: Fraction) -> Array:
        """Return tss - `factor` × rss as balls, subtracting exactly to avoid cancellation."""
        multiplier = fmpq(factor.numerator, factor.denominator)
        pairs = zip(self._exact.tss, self._exact.rss, strict=True)
        return _to_balls([tss - multiplier * rss for tss, rss in pairs])

    def _snap_gaps(self, gaps: Array) -> Array:
        """Return `gaps` (1 - leverage) with proven zeros made exact; raise if undecided."""
        # The hat matrix is an integer matrix over det(G). A repetition's leverage is its diagonal
        # over the weight, which adds the numerator of the weights' scale to the denominator.
        W = self._fit.design.W
        divisor = W.scale.p if W and self._options.frequency_weights else 1
        gaps = self._snap_to_zero(gaps, fmpq(1, divisor))
        self._is_zero(gaps)  # It raises if a gap could still be zero.
        return gaps

    def _snap_scores(self, scores: Array) -> Array:
        """Return `scores` (sums of influence times residual) with proven zeros made exact."""
        # W A G⁻¹ is an integer matrix over det(G) and the scale of A.
        residual_scale = self._exact.fitted_and_residuals[1].scale
        return self._snap_to_zero(scores, residual_scale / self._fit.design.A.scale)

    def _snap_to_zero(self, balls: Array, unit: fmpq) -> Array:
        """Return balls around multiples of unit / det(G), with each smaller one made exactly 0."""
        if self._precision < self._exact.log2_determinant:  # No ball is narrow enough yet.
            return balls
        threshold = arb((1, math.floor(log2(unit) - self._exact.log2_determinant) - 1))
        return np.where(abs(balls) < threshold, np.array(arb(0)), balls)

    @cached_statistic
    def _coefficients(self) -> Array:
        """All unknowns z, as balls."""
        return _to_array(to_ball_matrix(self._fit.z_exact))

    @cached_statistic
    def _fitted_and_residuals(self) -> tuple[Array, Array]:
        """Az and b - Az for all rows, as balls."""
        fitted, residuals = map(to_ball_matrix, self._exact.fitted_and_residuals)
        return _to_array(fitted), _to_array(residuals)

    @cached_statistic
    def _rss(self) -> Array:
        """The residual sum of squares of each right-hand side, as balls."""
        return _to_balls(self._exact.rss)

    @cached_statistic
    def _tss(self) -> Array:
        """The total sum of squares of each right-hand side, as balls."""
        return _to_balls(self._exact.tss)

    @cached_statistic
    def _weights(self) -> Array:
        """The weights of the observed rows as balls; ones if the fit is unweighted."""
        design = self._fit.design
        if design.W is None:
            return np.full(design.row_count, arb(1))
        return _to_array(to_ball_matrix(RationalMatrix(*design.W)))[:, 0]

    @cached_statistic
    def _A(self) -> Any:
        """The observed rows of A, as an `arb_mat`."""
        design = self._fit.design
        if design.row_count * design.column_count > MAX_BALL_ENTRIES:
            raise ValueError(
                f"leverages and robust covariances allow {MAX_BALL_ENTRIES:,} entries in A, with "
                f"any indicators, but it is {design.row_count:,} x {design.column_count:,}"
            )
        return to_ball_matrix(design.A)

    @cached_statistic
    def _generalized_inverse(self) -> Array:
        """The inverse of G at the pivots, with zeros in the other rows and columns."""
        size, pivots = self._fit.design.column_count, self._exact.pivots
        inverse = np.full((size, size), arb(0))
        if pivots:
            # Arb preconditions by an approximate inverse, which needs a balanced diagonal.
            G = self._exact.gram
            exponents = [-(entry.bit_length() // 2) for entry in G.array.diagonal()]
            scaling = np.array([[arb((1, exponent))] for exponent in exponents], dtype=object)
            balanced = _to_array(arb_mat(G.flint)) * scaling * scaling.T
            try:
                block = _to_array(arb_mat(balanced.tolist()).inv() / G.scale)
            except ZeroDivisionError:
                raise _InsufficientPrecisionError from None
            inverse[np.ix_(pivots, pivots)] = block * scaling * scaling.T
        return inverse

    @cached_statistic
    def _inverse_gram(self) -> Array:
        """A generalized inverse of G = AᵀWA, at the reported rows and columns."""
        return self._generalized_inverse[np.ix_(self._reported_columns, self._reported_columns)]

    @cached_statistic
    def _influence(self) -> Array:
        """W A G⁻¹, at the observed rows and the reported columns."""
        columns = arb_mat(self._generalized_inverse[:, self._reported_columns].tolist())
        return np.asarray(_to_array(self._A * columns) * self._weights[:, None])

    @cached_statistic
    def _hat_diagonal(self) -> Array:
        """The diagonal of the hat matrix A G⁻¹ AᵀW, at the observed rows."""
        product = _to_array(self._A * arb_mat(self._generalized_inverse.tolist()))
        return np.asarray((product * _to_array(self._A)).sum(axis=1) * self._weights)


def _enclose_p_value(t: Any, freedom: int, precision: int) -> Any:
    """Return Student's two-sided tail probability: I_x(a, 1/2) for a = ν/2, x = ν / (ν + t²).

    Arb's incomplete beta function can take minutes near x = 1 for a large ν, so that is avoided.
    """
    if t.is_nan():
        return t
    if t.is_zero():
        return arb(1)
    a: Any = arb(fmpq(freedom, 2))
    half, square = arb(fmpq(1, 2)), t * t
    x, complement = freedom / (freedom + square), square / (freedom + square)
    if square < 2 * precision:  # The cancellation here is at most 1.5 times the precision.
        p = 1 - complement.beta_lower(half, a, regularized=1)
    elif (series := _sum_tail_series(a, freedom / square, precision)) is not None:
        log_beta = a.lgamma() + half.lgamma() - (a + half).lgamma()
        p = series * (a * x.log() - log_beta).exp() / (a * complement.sqrt())
    else:
        p = x.beta_lower(a, half, regularized=1)
    if not p.is_finite():
        raise _InsufficientPrecisionError
    return p


def _sum_tail_series(a: Any, y: Any, precision: int) -> Any:
    """Return 2F1(1, 1/2; a + 1; -y), or None if its terms do not fall to 2^-precision in time.

    It is a mean of 1 / (1 + y u), so each partial sum is within the first omitted term, at any y.
    """
    total, term, threshold = arb(0), arb(1), arb((1, -precision))
    for k in range(precision):
        total += term
        term *= -y * (2 * k + 1) / (2 * (a + 1 + k))
        if abs(term) < threshold:
            return total + arb(0, abs(term).upper())
    return None


def _to_array(matrix: Any) -> Array:
    """Return an `arb_mat` as an object array."""
    entries = np.fromiter(matrix.entries(), dtype=object)
    return entries.reshape(matrix.nrows(), matrix.ncols())


def _to_balls(rationals: list[fmpq]) -> Array:
    """Return an object array of `arb` balls that enclose `rationals`."""
    return np.fromiter(map(arb, rationals), dtype=object)


def _is_nan(ball: Any) -> bool:
    """Return True if the real part of `ball` is NaN."""
    return bool(ball.real.is_nan())


def _round_ball(ball: Any) -> float | complex:
    """Return the float nearest to the midpoint of a ball; 0 if it contains zero."""
    if isinstance(ball, acb):
        return complex(_round_ball(ball.real), _round_ball(ball.imag))
    if ball.is_nan():
        return math.nan
    if 0 in ball:
        return 0.0
    mantissa, exponent = map(int, ball.mid().man_exp())
    # Beyond this range the result is 0 or infinite, and the shift could exhaust the memory.
    magnitude = min(max(exponent + mantissa.bit_length(), -_MAX_EXPONENT), _MAX_EXPONENT)
    exponent = magnitude - mantissa.bit_length()
    return divide_to_float(mantissa << max(exponent, 0), 1 << max(-exponent, 0))


def _round_balls(balls: Any) -> Any:
    """Return a ball as a Python number, or an object array of balls as a float array."""
    if not isinstance(balls, np.ndarray):
        return _round_ball(balls)
    return np.array(list(map(_round_ball, balls.flat))).reshape(balls.shape)
