"""Free columns and a ridge λ, as an ordinary problem in z = (c, x) with more columns and rows.

The free columns are a column of ones or the indicators of fixed effects, and are independent. Their
coefficients c are not penalized, and do not count in the norm that x minimizes. The ridge adds one
unit row of weight λ for each entry of x.
"""

from functools import cached_property

from flint import fmpq

from lsqcheck_oracle.arithmetic import outputs
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, apply_weights, identity
from lsqcheck_oracle.candidates import elimination
from lsqcheck_oracle.certificates import require_certificate
from lsqcheck_oracle.gram_solver import solve_nonsingular
from lsqcheck_oracle.normal_equations import NormalEquations, WideEquations
from lsqcheck_oracle.real_problem import RealProblem
from lsqcheck_oracle.solution import Solution


class AugmentedSolution(Solution):
    """`rank` and the condition numbers count the free columns, and ignore the ridge.

    `lengths`, `misfit` and `error` are those of the ordinary problem in z.
    """

    def __init__(self, problem: RealProblem, free_count: int, ridge: fmpq) -> None:
        """Take `problem`, whose first `free_count` columns are not penalized by `ridge`."""
        super().__init__(problem)
        self.free_count, self._ridge = free_count, ridge
        if ridge:
            self.is_unbiased = False
            problem.A.copy_values()  # `_penalized_problem` reads the rows again, later.
            problem.b.copy_values()

    @cached_property
    def _penalized_problem(self) -> RealProblem:
        """`problem`, with a penalty row for each unknown of x if the ridge is nonzero."""
        if not self._ridge:
            return self.problem
        return self.problem.append_ridge_rows(self._ridge, self.free_count)

    @cached_property
    def z_exact(self) -> RationalMatrix:
        """All unknowns of the minimizer with the least ‖x‖, one column per right-hand side."""
        if self._ridge and isinstance(self.design, WideEquations):
            return self._solve_dual_ridge()
        return self._minimize_x_norm(self._equations)

    def _minimize_x_norm(self, equations: NormalEquations) -> RationalMatrix:
        """Return the least-squares solution of `equations` with the smallest ‖x‖, for any c."""
        z, size = equations.x, equations.column_count
        free_size = self.free_count * self._component_count
        nullity = size - equations.solver.rank if free_size else 0
        if not nullity:
            return z
        if nullity < free_size:
            # Every minimizer is z - N t, and ‖x‖ is smallest at the least-squares t.
            N = equations.echelon.compute_null_space()
            N_x, x = N.take(range(free_size, size)), z.take(range(free_size, size))
            return z - N @ solve_nonsingular(N_x.T @ N_x, N_x.T @ x)
        # Let E hold the unit vectors of c, and R be its projection onto the row space. Only the
        # null vectors E - R change c, and ‖z‖² - ‖c‖² is smallest at z + (E - R) (EᵀR)⁻¹ c.
        free = range(free_size)
        E = identity(free_size).scatter_rows(free, size)
        R = equations.project_onto_row_space(E, None).center
        return z - (R - E) @ solve_nonsingular(R.take(free), z.take(free))

    def _solve_dual_ridge(self) -> RationalMatrix:
        """Return z from m equations rather than n: x = Aᵀu, where Wr = λu and Fᵀu = 0.

        F holds the free columns. G includes FFᵀ, but Fᵀu = 0 cancels that term.
        """
        design, free_size = self.design, self.free_count * self._component_count
        m, n, W = design.row_count, design.column_count, design.W
        K = apply_weights(W, design.G.matrix.exact) + identity(m).scale_by(self._ridge)
        u = elimination.solve_nonsingular(K, apply_weights(W, design.b))
        if free_size:
            F = design.A.take(range(m), range(free_size))
            v = elimination.solve_nonsingular(K, apply_weights(W, F))
            c = elimination.solve_nonsingular(F.T @ v, F.T @ u)
            z = design.A.T @ (u - v @ c) + c.scatter_rows(range(free_size), n)
        else:
            z = design.A.T @ u
        x_rows = range(free_size, n)
        penalty_gradient = z.take(x_rows).scatter_rows(x_rows, n).scale_by(self._ridge)
        descent = design.compute_gradient(design.reduced_rhs - design.multiply(z))
        require_certificate((descent - penalty_gradient).is_zero(), "solution")
        return z

    def _round_solution(self, rhs_index: int) -> Array:
        """Return column `rhs_index` of z, correctly rounded to floats."""
        design = self.design
        if not isinstance(design, WideEquations) and (
            self._ridge or design.solver.rank == design.column_count
        ):
            return super()._round_solution(rhs_index)  # z is unique, so the enclosures contain it.
        return outputs.round_to_floats(self.z_exact.take_column(rhs_index))
