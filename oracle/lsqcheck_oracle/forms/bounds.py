"""Least squares within bounds, certified by the Karush-Kuhn-Tucker conditions."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpq

from lsqcheck_oracle.arithmetic.rational import Array, Bounds, RationalMatrix
from lsqcheck_oracle.candidates import active_set, elimination
from lsqcheck_oracle.candidates.active_set import ActiveSet
from lsqcheck_oracle.certificates import CertificationError
from lsqcheck_oracle.forms.constrained import ConstrainedSolution
from lsqcheck_oracle.real_problem import RealProblem
from lsqcheck_oracle.solution import lazy_property

# A very wide problem is solved in rounds, each on the free variables and so many more, or 4 m.
_MIN_WORKING_SET_SIZE = 256


class _Point(NamedTuple):
    """A feasible z, its mask `at_bounds` of shape (n, 2), and its descent AᵀW(b - Az)."""

    z: RationalMatrix
    at_bounds: Array
    descent: Array

    @property
    def violations(self) -> Array:
        """The mask of the variables that can move along their descent."""
        at_lower, at_upper = self.at_bounds.T
        return np.asarray(((self.descent < 0) & ~at_lower) | ((self.descent > 0) & ~at_upper))


class BoundedSolution(ConstrainedSolution):
    """Ax* is unique. If A has dependent columns, x* is a minimizer, but not of minimum norm."""

    def __init__(self, problem: RealProblem, free_count: int, ridge: fmpq, bounds: Bounds) -> None:
        """Apply `bounds` to x, and leave the first `free_count` unknowns unbounded."""
        super().__init__(problem, free_count, ridge)
        size = self.design.column_count
        self._bounds = Bounds(
            bounds.values.scatter_rows(range(free_count, size), size),
            np.vstack([np.zeros((free_count, 2), bool), bounds.is_finite]),
        )

    @lazy_property
    def at_lower(self) -> Array:
        """Whether each entry of x* equals its lower bound, shaped like `x`."""
        return self._is_at_bound(0)

    @lazy_property
    def at_upper(self) -> Array:
        """Whether each entry of x* equals its upper bound, shaped like `x`."""
        return self._is_at_bound(1)

    def _is_at_bound(self, side: int) -> Array:
        """Return the mask of the entries of x* at their lower (`side` 0) or upper (1) bound."""
        masks = [point.at_bounds[self.free_count :, side] for point in self._minimizers]
        return self._reshape_like_b(np.column_stack(masks))

    @cached_property
    def z_exact(self) -> RationalMatrix:
        """All unknowns of a minimizer within the bounds, one column per right-hand side."""
        count = self.design.rhs_count
        rows = (point.z.T.scatter_rows([j], count) for j, point in enumerate(self._minimizers))
        return sum(rows, start=next(rows)).T

    def _get_minimizer(self, rhs_index: int) -> RationalMatrix:
        """Return the exact bounded minimizer z for right-hand side `rhs_index`."""
        return self._minimizers[rhs_index].z

    @cached_property
    def _minimizers(self) -> list[_Point]:
        """For each right-hand side, the minimizer and the mask of its active bounds."""
        return list(map(self._find_minimizer, range(self.design.rhs_count)))

    def _find_minimizer(self, rhs_index: int) -> _Point:
        """Return a feasible point with no violation, which is optimal by convexity."""
        size = self._equations.column_count
        max_added = max(_MIN_WORKING_SET_SIZE, 4 * self._equations.row_count)
        if size <= max_added:
            return self._minimize_over(list(range(size)), None, rhs_index)
        start = self._bounds.select_sides(self._bounds.get_sides_nearest_zero())
        point = self._evaluate_point(start, rhs_index)
        while point is not None and (violations := point.violations).any():
            order = np.argsort(-abs(point.descent) * violations, kind="stable")[:max_added]
            is_interior = (point.z.array[:, 0] != 0) & ~point.at_bounds.any(axis=1)
            working_set = np.union1d(order, np.flatnonzero(is_interior)).tolist()
            point = self._minimize_over(working_set, point.z, rhs_index)
        assert point is not None
        return point

    def _minimize_over(
        self, indices: list[int], start: RationalMatrix | None, rhs_index: int
    ) -> _Point:
        """Return the minimizer over the variables at `indices`, with the others as in `start`."""
        equations, size = self._equations, self._equations.column_count
        if start is None:
            c = equations.compute_gradient(equations.reduced_rhs.take_column(rhs_index))
            bounds = self._bounds
        else:
            start = start - start.take(indices).scatter_rows(indices, size)
            c = equations.compute_descent(start, rhs_index).take(indices)
            bounds = Bounds(self._bounds.values.take(indices), self._bounds.is_finite[indices])
        G = equations.take_gram_block(indices)
        for candidate in active_set.propose_active_sets(G, c, bounds):
            with suppress(ZeroDivisionError):  # The candidate's free columns are dependent.
                z = _solve_free_variables(G, c, bounds, candidate)
                z = z if start is None else start + z.scatter_rows(indices, size)
                point = self._evaluate_point(z, rhs_index)
                if point and not point.violations[indices].any():
                    return point
        raise CertificationError("solution")

    def _evaluate_point(self, z: RationalMatrix, rhs_index: int) -> _Point | None:
        """Return z with its active bounds and descent, or None if it is infeasible."""
        values, is_finite = self._bounds
        slacks = (values - RationalMatrix(np.tile(z.array, 2), z.scale)).array * [-1, 1]
        if (is_finite & (slacks < 0)).any():
            return None
        descent = self._equations.compute_descent(z, rhs_index)
        return _Point(z, is_finite & (slacks == 0), descent.array[:, 0])


def _solve_free_variables(
    G: RationalMatrix, c: RationalMatrix, bounds: Bounds, candidate: ActiveSet
) -> RationalMatrix:
    """Return the candidate's point: its fixed variables, and free ones with zero descent."""
    free, z = candidate.free, bounds.select_sides(candidate.sides)
    if not free:
        return z
    rhs = c if z.is_zero() else c - G @ z
    solution = elimination.solve_nonsingular(G.take(free, free), rhs.take(free))
    return z + solution.scatter_rows(free, z.shape[0])
