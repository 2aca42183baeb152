"""The base class of solutions under constraints, and the solution subject to Cx = d."""

from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, fmpq, nmod_mat

from lsqcheck_oracle.arithmetic import outputs
from lsqcheck_oracle.arithmetic.floating_point import with_default_floating_point
from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, RationalScalar
from lsqcheck_oracle.certificates import PRIME
from lsqcheck_oracle.forms.augmented import AugmentedSolution
from lsqcheck_oracle.gram_solver import solve_nonsingular
from lsqcheck_oracle.normal_equations import NormalEquations, build_normal_equations
from lsqcheck_oracle.norms import ErrorNorms, SolutionNorms, compute_norm, compute_sqrt
from lsqcheck_oracle.real_problem import RealProblem
from lsqcheck_oracle.solution import Solution


class ConstrainedSolution(AugmentedSolution):
    """A solution x* under constraints. `rank` and the other properties of A ignore them."""

    is_unbiased = False

    @with_default_floating_point
    def lengths(self, column: int = 0, resolution: int | None = None) -> SolutionNorms:
        """Return ‖b‖, ‖x*‖ and ‖b - Ax*‖ for the right-hand side with index `column`."""
        z = self._get_minimizer(self._validate_rhs_index(column))
        return SolutionNorms(
            compute_sqrt(self._equations.b_squared_norms[column]),
            compute_norm(z),
            compute_sqrt(self._compute_squared_residual(z, column)),
        )

    @with_default_floating_point
    def error(self, x: Any, column: int = 0, resolution: int | None = None) -> ErrorNorms:
        """Return ‖A(x - x*)‖ as `projection`, and all of ‖x - x*‖ as `row_space`."""
        answer, equations = self._get_constrained_answer(x), self._equations
        difference = answer - self._get_minimizer(self._validate_rhs_index(column))
        square = equations.compute_image_squared_norm(difference, equations.multiply(difference))
        return ErrorNorms(compute_sqrt(square), compute_norm(difference), arb(0))

    @with_default_floating_point
    def excess(self, x: Any, column: int = 0) -> arb:
        """Return ‖b - Ax‖ - ‖b - Ax*‖ without cancellation. Only an infeasible x gives < 0."""
        answer = self._get_constrained_answer(x)
        square = self._compute_squared_residual(answer, self._validate_rhs_index(column))
        min_square = self._compute_squared_residual(self._get_minimizer(column), column)
        difference = square - min_square
        if not difference.integer:
            return arb(0)
        total = compute_sqrt(square) + compute_sqrt(min_square)
        return (arb(difference.integer) * difference.scale / total).mid()

    def _get_minimizer(self, rhs_index: int) -> RationalMatrix:
        """Return the exact constrained minimizer z for right-hand side `rhs_index`."""
        return self.z_exact.take_column(rhs_index)

    def _round_solution(self, rhs_index: int) -> Array:
        """Return the minimizer for right-hand side `rhs_index`, correctly rounded to floats."""
        return outputs.round_to_floats(self._get_minimizer(rhs_index))

    def _compute_squared_residual(self, z: RationalMatrix, rhs_index: int) -> RationalScalar:
        """Return the weighted ‖b - Az‖², with any ridge, for right-hand side `rhs_index`."""
        return self._equations.compute_residual(z, rhs_index)[0]

    def _get_constrained_answer(self, x: Any) -> RationalMatrix:
        """Return x as an exact vector. Raise ValueError if it is complex and the problem is not."""
        equations, answer = self._get_answer(x)
        if equations is not self._equations:
            raise ValueError("x is complex, but the problem and its constraints are real")
        return answer


class EqualitySolution(ConstrainedSolution):
    """The solution subject to Cx = d. `constraints` is `solve(C, d)`, whose x is C⁺d.

    Let N span the null space of C. x is a minimizer if and only if Cx = d and NᵀAᵀW(b - Ax) = 0.
    These equations are consistent, so their minimum-norm solution is the minimum-norm minimizer.
    """

    def __init__(
        self, problem: RealProblem, free_count: int, ridge: fmpq, constraints: RealProblem
    ) -> None:
        """Take Cx = d from `constraints`; raise ValueError if it has no solution."""
        super().__init__(problem, free_count, ridge)
        self.constraints = Solution(constraints)
        if np.any(self.constraints.rss):
            raise ValueError("the constraints are inconsistent: no x has Cx = d")

    def violation(self, x: Any, column: int = 0) -> arb:
        """Return ‖Cx - d‖."""
        return self.constraints.misfit(x, column).residual

    @cached_property
    def z_exact(self) -> RationalMatrix:
        """All unknowns of the minimizer subject to Cx = d that has the least ‖x‖."""
        equations, constraints = self._equations, self.constraints.design
        if constraints.solver.rank == equations.column_count:
            return constraints.x
        if (z := _solve_kkt_system(equations, constraints)) is not None:
            return z
        N = constraints.echelon.compute_null_space()
        stationarity = _build_integer_equations(
            equations.compute_gradient(equations.multiply(N)).T,
            N.T @ equations.compute_gradient(equations.reduced_rhs),
        )
        feasibility = _build_integer_equations(constraints.A, constraints.b)
        M, v = np.hsplit(np.vstack([feasibility, stationarity]), [equations.column_count])
        return self._minimize_x_norm(build_normal_equations(InputMatrix(M), InputMatrix(v)))


def _solve_kkt_system(
    equations: NormalEquations, constraints: NormalEquations
) -> RationalMatrix | None:
    """Return x from Gx + Cᵀy = AᵀWb and Cx = d, or None unless that system is nonsingular."""
    n, p = equations.column_count, constraints.row_count
    if equations.row_count + p < n:
        return None
    G, C = equations.take_gram_block(list(range(n))), constraints.A
    K = RationalMatrix(np.block([[G.array, C.array.T], [C.array, np.zeros((p, p), dtype=object)]]))
    if nmod_mat(K.flint, PRIME).rank() < n + p:
        return None
    gradient = equations.compute_gradient(equations.reduced_rhs).scale_by(1 / G.scale)
    d = constraints.b.scale_by(1 / C.scale)
    rhs = gradient.scatter_rows(range(n), n + p) + d.scatter_rows(range(n, n + p), n + p)
    return solve_nonsingular(K, rhs).take(range(n))


def _build_integer_equations(M: RationalMatrix, v: RationalMatrix) -> Array:
    """Return [M v] with each row scaled to coprime integers."""
    ratio = M.scale / v.scale
    rows: Array = np.hstack([M.array * int(ratio.p), v.array * int(ratio.q)])
    divisors: Array = np.gcd.reduce(rows, axis=1, keepdims=True).clip(1)
    return rows // divisors
