"""`Solution`: the exact results of one least-squares problem, each computed on first use."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from lsqcheck_oracle import condition, norms
from lsqcheck_oracle.arithmetic import outputs
from lsqcheck_oracle.arithmetic.floating_point import with_default_floating_point
from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.inputs import read_array
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix
from lsqcheck_oracle.normal_equations import NormalEquations
from lsqcheck_oracle.norms import ErrorNorms, ResidualNorms, SolutionNorms
from lsqcheck_oracle.real_problem import RealProblem
from lsqcheck_oracle.regression.certified import CertifiedStatistics
from lsqcheck_oracle.regression.formulas import InferenceOptions

MAX_COPY_BYTES = 32 << 20
# 53 bits, and enough guard bits that an enclosure seldom contains a rounding boundary.
_ROUNDING_BITS = 68


def lazy_property[Value](compute: Callable[[Any], Value]) -> cached_property[Value]:
    """Return a cached property that is computed in the default floating-point environment."""
    return cached_property(with_default_floating_point(compute))


class Solution:
    """The exact results of one least-squares problem, as returned by `solve`.

    Exact arrays hold `Fraction`s, or `ComplexFraction`s if the problem is complex. The unknowns are
    z: the `free_count` coefficients of an intercept or of fixed effects, followed by x.
    """

    free_count = 0
    has_intercept = False
    # False under a ridge or constraints, where the formulas for a covariance do not apply.
    is_unbiased = True
    inference_options = InferenceOptions()
    _last_answer: tuple[object, tuple[NormalEquations, RationalMatrix]] | None = None

    def __init__(self, problem: RealProblem) -> None:
        """Copy the data of `problem`, or checksum it if it is large and reduced in one pass."""
        self.problem, self._component_count = problem, problem.component_count
        A, b = problem.A, problem.b
        is_large = A.values.nbytes + b.values.nbytes > MAX_COPY_BYTES
        if is_large and (design := problem.build_normal_equations()).cross_products:
            A.record_checksum("A")
            b.record_checksum("b")
        else:
            A.copy_values()
            b.copy_values()
            design = problem.build_normal_equations()
        # The equations without a ridge, which give the rank and the other properties of A.
        self.design = design

    @cached_property
    def _penalized_problem(self) -> RealProblem:
        """The problem in which answers are measured: `problem` with any ridge as extra rows."""
        return self.problem

    @cached_property
    def _equations(self) -> NormalEquations:
        """The normal equations with any ridge rows; `design` itself if there is no ridge."""
        problem = self._penalized_problem
        return self.design if problem is self.problem else problem.build_normal_equations()

    @cached_property
    def z_exact(self) -> RationalMatrix:
        """All unknowns of the real problem, with one column for each right-hand side."""
        return self._equations.x

    @cached_property
    def kept_rows(self) -> Array:
        """For each row of the caller's A, False if it was dropped for a missing value."""
        return np.ones(len(self.problem.A.values) // self._component_count, bool)

    def __repr__(self) -> str:
        m, n = (size // self._component_count for size in self.problem.A.values.shape)
        field = "complex" if self._component_count == 2 else "real"
        description = f"{field} {m}x{n - self.free_count} problem, rank {self.rank}"
        if not self.problem.is_vector:
            count = self.design.rhs_count
            description += ", 1 right-hand side" if count == 1 else f", {count} right-hand sides"
        return f"<Solution of a {description}>"

    @lazy_property
    def x(self) -> Array:
        """The minimum-norm solution, of shape (n,) or (n, k)."""
        return self._reshape_like_b(self._to_fractions(self.z_exact)[self.free_count :])

    @lazy_property
    def intercept(self) -> Any:
        """The intercept c, or an array of k. It is zero unless an intercept was requested."""
        first_row = self._to_fractions(self.z_exact.take(range(self._component_count)))
        return self._reshape_like_b(first_row if self.has_intercept else first_row * 0)[0]

    @lazy_property
    def rank(self) -> int:
        """The exact rank of A, over the complex numbers if the problem is complex."""
        return self.design.solver.rank // self._component_count

    @lazy_property
    def rss(self) -> Any:
        """The weighted sum of the squares of `residual`: a Fraction, or an array of k."""
        sums = [
            outputs.to_fraction(self.design.compute_residual(self.z_exact.take_column(j), j)[0])
            for j in range(self.design.rhs_count)
        ]
        return sums[0] if self.problem.is_vector else np.array(sums)

    @lazy_property
    def projection(self) -> Array:
        """The fitted values. Without a ridge or constraints, they are the projection Pb."""
        return self._reshape_like_b(self._to_fractions(self.problem.A.to_rational() @ self.z_exact))

    @lazy_property
    def residual(self) -> Array:
        """b minus the fitted values."""
        fitted = self.problem.A.to_rational() @ self.z_exact
        return self._reshape_like_b(self._to_fractions(self.problem.b.to_rational() - fitted))

    @lazy_property
    def projector(self) -> Array:
        """P: the m x m projector onto the range of A, orthogonal in the weighted inner product."""
        A = self.problem.A.to_rational()
        unit_vectors = InputMatrix(np.eye(A.shape[0], dtype=np.int8)[:, :: self._component_count])
        pseudoinverse = self.problem._replace(b=unit_vectors).build_normal_equations().x
        return self._to_fractions(A @ pseudoinverse)

    @lazy_property
    def null_space(self) -> Array:
        """n x (n - rank). Column i has a 1 at `dependent_columns[i]`, and 0 at the others."""
        if not self.dependent_columns:
            return np.empty((self.rank - self.free_count, 0), dtype=object)
        N = self.design.echelon.compute_null_space()
        basis = N.take(range(N.shape[0]), range(0, N.shape[1], self._component_count))
        return self._to_fractions(basis)[self.free_count :]

    @lazy_property
    def dependent_columns(self) -> tuple[int, ...]:
        """The indices of the columns of A that are linear combinations of earlier ones."""
        if self.design.solver.rank == self.design.column_count:
            return ()
        pivots = set(self.design.echelon.pivots)
        return tuple(j for j, column in enumerate(self._x_columns) if column not in pivots)

    @lazy_property
    def estimable(self) -> tuple[bool, ...]:
        """For each entry of x, True if the data determine it: its row of `null_space` is zero."""
        return tuple(column in self.estimable_columns for column in self._x_columns)

    @lazy_property
    def estimable_columns(self) -> frozenset[int]:
        """The columns of the real problem whose coefficient is the same in every minimizer."""
        if self.design.solver.rank == self.design.column_count:
            return frozenset(range(self.design.column_count))
        pivots, rows = self.design.echelon
        pairs = zip(pivots, rows.array, strict=True)
        return frozenset(pivot for pivot, row in pairs if np.count_nonzero(row) == 1)

    @property
    def _x_columns(self) -> range:
        """The column of the real problem for each entry of x."""
        step = self._component_count
        return range(self.free_count * step, self.design.column_count, step)

    @lazy_property
    def condition_number(self) -> float:
        """sigma_1 / sigma_rank, to at least 6 digits; inf if that overflows; 1 if A = 0."""
        return condition.compute_condition_number(self.design, normalize_columns=False)

    @lazy_property
    def scaled_condition_number(self) -> float:
        """The condition number after each nonzero column is scaled to norm 1."""
        return condition.compute_condition_number(self.design, normalize_columns=True)

    @cached_property
    def statistics(self) -> CertifiedStatistics:
        """The covariance, standard errors, R² and other regression outputs."""
        return CertifiedStatistics(self, self.inference_options)

    @lazy_property
    def variance_factors(self) -> Array:
        """The diagonal of (AᴴWA)⁺. Entry j times the error variance is the variance of x[j]."""
        return self._compute_variance_bounds(None)[0]

    def variance_factor_bounds(self, bits: int = 64) -> Iterator[tuple[Array, Array]]:
        """Yield tightening bounds (low, high) on `variance_factors`, which cost far less than it.

        The first pair has `bits` correct bits. The last pair is exact.
        """
        return map(self._compute_variance_bounds, [max(bits, 1), 4 * max(bits, 1), None])

    @with_default_floating_point
    def _compute_variance_bounds(self, bits: int | None) -> tuple[Array, Array]:
        """Return lower and upper bounds on the variance factors of x, to about `bits` bits."""
        if not self.is_unbiased:
            raise ValueError("variance factors have no meaning under a ridge or constraints")
        low, high = (
            outputs.to_fractions(bound.take(self._x_columns))[:, 0]
            for bound in condition.compute_variance_bounds(self.design, bits)
        )
        return low, high

    def to_numpy(self) -> Array:
        """Return `x` correctly rounded to float64 or complex128, with overflow to infinity."""
        return self._x_rounded.copy()

    @lazy_property
    def _x_rounded(self) -> Array:
        """x* correctly rounded to floats, without the free unknowns."""
        z = np.hstack([self._round_solution(j) for j in range(self.design.rhs_count)])
        return self._reshape_like_b(self._merge_components(z)[self.free_count :])

    def _round_solution(self, rhs_index: int) -> Array:
        """Return one column of z correctly rounded, from enclosures if they determine it."""
        for bits in self._equations.solver.get_precision_schedule(_ROUNDING_BITS)[:-1]:
            floats = self._equations.enclose_solution(rhs_index, bits).round_to_floats()
            if floats is not None:
                return floats
        return outputs.round_to_floats(self.z_exact.take_column(rhs_index))

    @with_default_floating_point
    def to_mpmath(self, dps: int = 50) -> Any:
        """Return `x` as an `mpmath.matrix`, correctly rounded to `dps` digits of precision."""
        if dps < 1:
            raise ValueError(f"dps must be at least 1, not {dps}")
        return outputs.to_mpmath_matrix(self.x.reshape(len(self.x), -1), dps)

    @with_default_floating_point
    def lengths(self, column: int = 0, resolution: int | None = None) -> SolutionNorms:
        """Return ‖b‖, ‖x*‖ and ‖b - Pb‖ for the right-hand side with index `column`."""
        rhs_index = self._validate_rhs_index(column)
        return norms.compute_solution_norms(self._equations, rhs_index, resolution)

    @with_default_floating_point
    def misfit(self, x: Any, column: int = 0) -> ResidualNorms:
        """Return the norms of the residual and the gradient at the vector x. Nothing is solved."""
        equations, answer = self._get_answer(x)
        result = norms.compute_residual_norms(equations, answer, self._validate_rhs_index(column))
        if self._component_count == 1 and equations is self._equations:
            return result
        return result._replace(direction=outputs.merge_complex_parts(result.direction))

    @with_default_floating_point
    def error(self, x: Any, column: int = 0, resolution: int | None = None) -> ErrorNorms:
        """Return the norms of the error of the vector x from the minimum-norm solution."""
        equations, answer = self._get_answer(x)
        rhs_index = self._validate_rhs_index(column)
        return norms.compute_error_norms(equations, answer, rhs_index, resolution)

    def _get_answer(self, x: Any) -> tuple[NormalEquations, RationalMatrix]:
        """Return `_read_answer(x)`, cached because `misfit` and `error` usually get the same x."""
        if type(x) is not np.ndarray or x.dtype.char not in "dD":
            return self._read_answer(x)
        key, cached = (x.dtype, x.shape, x.tobytes()), self._last_answer
        if cached is None or cached[0] != key:
            cached = self._last_answer = key, self._read_answer(x)
        return cached[1]

    def _read_answer(self, x: Any) -> tuple[NormalEquations, RationalMatrix]:
        """Return the equations in which to measure x, and x as an exact real vector."""
        answer = read_array(x, "x", (1,))
        expected_size = self.design.column_count // self._component_count
        if answer.shape[0] != expected_size:
            raise ValueError(f"x must have {expected_size} entries, but has {answer.shape[0]}")
        if self._component_count == 2:
            return self._equations, answer.to_stacked_pairs().to_rational()
        if answer.imag is not None:
            return self._complex_equations, answer.to_stacked_pairs().to_rational()
        return self._equations, answer.to_real().to_rational()

    @cached_property
    def _complex_equations(self) -> NormalEquations:
        """The equations for measuring a complex answer to a real problem."""
        return self._penalized_problem.to_complex().build_normal_equations()

    def _validate_rhs_index(self, column: int) -> int:
        """Return `column`, or raise ValueError if b has no such column."""
        if not 0 <= column < self.design.rhs_count:
            raise ValueError(f"column must be from 0 to {self.design.rhs_count - 1}, not {column}")
        return column

    def _to_fractions(self, matrix: RationalMatrix) -> Array:
        """Return `matrix` as Fractions, with row pairs merged if the problem is complex."""
        return self._merge_components(outputs.to_fractions(matrix))

    def _merge_components(self, rows: Array) -> Array:
        """Return rows of the real problem as rows of the caller's, which may be complex."""
        return outputs.merge_complex_parts(rows) if self._component_count == 2 else rows

    def _reshape_like_b(self, columns: Array) -> Array:
        """Return the one column of `columns` as a vector if b is one; otherwise `columns`."""
        return columns[:, 0] if self.problem.is_vector else columns
