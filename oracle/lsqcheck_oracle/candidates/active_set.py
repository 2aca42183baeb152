"""Candidates for the active set of a minimizer within bounds, by principal pivoting.

The objective is xᵀGx / 2 - cᵀx, and its descent is c - Gx. One variable at a time moves along its
descent, while the free variables follow so that their descent stays zero (Dantzig; van de Panne
and Whinston). The free columns stay independent and the objective decreases, so in exact arithmetic
this ends. The same code runs first in floats and then in longer floats, which are far cheaper.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpq

from lsqcheck_oracle.arithmetic.outputs import working_precision
from lsqcheck_oracle.arithmetic.rational import Array, Bounds, RationalMatrix

# Up to this size, exact pivoting takes less time than the set-up for floats.
_MAX_EXACT_SIZE = 3
_FLOAT_TOLERANCE = 2.0**-40
_LONG_FLOAT_BITS = 256, 640, 2048
_MAX_STEPS_PER_VARIABLE = 12
# A larger scaled bound is replaced by this one in floats.
_MAX_FLOAT_BOUND = 1 << 500


class ActiveSet(NamedTuple):
    """The `free` variables, and for each other variable: -1 or 1 at a bound, or else 0 at zero."""

    free: list[int]
    sides: Array


def propose_active_sets(
    G: RationalMatrix, c: RationalMatrix, bounds: Bounds
) -> Iterator[ActiveSet]:
    """Yield candidates of increasing cost. The last one is computed exactly."""
    # With x = y × top / units, the diagonal of G and the largest entry of c are near 1.
    exponents = [entry.bit_length() // 2 for entry in G.array.diagonal()]
    units = np.array([1 << exponent for exponent in exponents], dtype=object)
    pairs = zip(c.list_integers(), exponents, strict=True)
    top = 1 << max(0, *(entry.bit_length() - exponent for entry, exponent in pairs))
    factor = bounds.values.scale * G.scale / (c.scale * top)
    numerators, denominator = bounds.values.array * units[:, None] * int(factor.p), int(factor.q)
    ratios = [(G.array, np.outer(units, units)), (c.array[:, 0], units * top)]

    def pivot_in(divide: Callable[[Any, Any], Array], limits: Array, tolerance: Any) -> ActiveSet:
        """Run the active-set method in the number type that `divide` returns."""
        M, v = (divide(*ratio) for ratio in ratios)
        return _Pivoter(M, v, divide(limits, denominator), bounds, tolerance).run()

    if len(units) > _MAX_EXACT_SIZE:
        limit = _MAX_FLOAT_BOUND * denominator
        with np.errstate(all="ignore"):
            candidate = pivot_in(_divide_floats, numerators.clip(-limit, limit), _FLOAT_TOLERANCE)
        yield candidate
        for bits in _LONG_FLOAT_BITS:
            with working_precision(bits), np.errstate(all="ignore"):
                candidate = pivot_in(_divide_balls, numerators, arb((1, -bits * 9 // 16)))
            yield candidate
    yield pivot_in(np.frompyfunc(fmpq, 2, 1), numerators, 0)


def _divide_floats(numerators: Array, denominators: Any) -> Array:
    """Return the elementwise quotients `numerators` / `denominators` as floats."""
    return np.asarray(numerators / denominators).astype(float)


def _divide_balls(numerators: Array, denominators: Any) -> Array:
    """Return the elementwise quotients `numerators` / `denominators` as `arb` balls."""
    return np.asarray(np.frompyfunc(arb, 1, 1)(numerators) / denominators)


class _Pivoter:
    """One run of the method, on arrays of floats, of `arb` (as long floats) or of `fmpq`.

    The tableau is G after a sweep on each free variable. Its column j gives the rates at which the
    free variables, and the descents of the others, change with x[j].
    """

    def __init__(self, G: Array, c: Array, limits: Array, bounds: Bounds, tolerance: Any) -> None:
        """Start at the feasible point nearest zero, to minimize xᵀGx / 2 - cᵀx in `bounds`."""
        is_finite, self._sides = bounds.is_finite, bounds.get_sides_nearest_zero()
        self._limits, self._is_finite, self._tolerance = limits, is_finite, tolerance
        self._zero = c[0] * 0
        self._x = np.where(self._sides, limits[np.arange(len(c)), self._sides.clip(0)], self._zero)
        nonzero = np.flatnonzero(self._x != 0)
        self._descent = c - G[:, nonzero] @ self._x[nonzero] if len(nonzero) else c
        self._is_free = np.zeros(len(c), bool)
        self._is_movable = ~(is_finite.all(axis=1) & np.equal(*bounds.values.array.T))
        self._tableau = _BallTableau(G) if isinstance(tolerance, arb) else _Tableau(G)
        self._step_count = 0

    def run(self) -> ActiveSet:
        """Pivot until no slope exceeds the tolerance or the steps run out; return the set."""
        max_steps = _MAX_STEPS_PER_VARIABLE * len(self._x) if self._tolerance else np.inf
        while self._step_count < max_steps:
            slopes = np.where(self._sides, -self._sides * self._descent, abs(self._descent))
            slopes[self._is_free | ~self._is_movable] = self._zero
            j = int(slopes.argmax())
            if not slopes[j] > self._tolerance * (1 + abs(self._x).max()):
                break
            self._move_variable(j, 1 if self._descent[j] > 0 else -1)
        return ActiveSet(np.flatnonzero(self._is_free).tolist(), self._sides)

    def _move_variable(self, j: int, sign: int) -> None:
        """Move x[j] in the direction `sign` until its descent is zero or it reaches a bound."""
        while True:
            self._step_count += 1
            column = self._tableau.get_column(j)
            moving = np.append(np.flatnonzero(self._is_free), j)
            velocity = -sign * column[moving]
            velocity[-1] = self._zero + sign
            is_rising = (velocity > 0).astype(int)
            can_block = self._is_finite[moving, is_rising] & (abs(velocity) > self._tolerance)
            blockers, ends = moving[can_block], is_rising[can_block]
            steps = (self._limits[blockers, ends] - self._x[blockers]) / velocity[can_block]
            if column[j] > self._tolerance:
                steps = np.append(steps, sign * self._descent[j] / column[j])
            if not len(steps):  # Only rounding can give a dependent column a descent.
                self._is_movable[j] = False
                return
            index = int(steps.argmin())
            step = steps[index].mid() if isinstance(steps[index], arb) else steps[index]
            self._x[moving] += velocity * step
            fixed = ~self._is_free
            self._descent[fixed] -= column[fixed] * (sign * step)
            if index == len(blockers):
                self._sweep(j, column, side=0)
                return
            k, end = blockers[index], ends[index]
            self._x[k] = self._limits[k, end]
            if k == j:
                self._sides[j] = sign
                return
            self._sweep(k, self._tableau.get_column(k), side=2 * end - 1)

    def _sweep(self, k: int, column: Array, side: int) -> None:
        """Free variable k if `side` is 0, or else fix it at that bound. `column` is its column."""
        self._tableau.sweep(k, column, sign=-1 if side else 1)
        self._sides[k], self._is_free[k], self._descent[k] = side, not side, self._zero


class _Tableau:
    """A symmetric matrix under sweeps, as a base minus one outer product for each sweep.

    Only a few of its columns are ever read, so this is cheaper than updating all of it.
    """

    def __init__(self, G: Array) -> None:
        self._base, self._vectors, self._pivots = G, G[:0], G[0, :0]

    def get_column(self, j: int) -> Array:
        """Return column `j` after all sweeps so far, as a new array."""
        if not len(self._pivots):
            return self._base[:, j].copy()
        return np.asarray(self._base[:, j] - (self._vectors[:, j] / self._pivots) @ self._vectors)

    def sweep(self, k: int, column: Array, sign: int) -> None:
        """Sweep on index k, whose `column` is given. The sign -1 undoes an earlier sweep."""
        swept = column * (sign / column[k])
        swept[k] = -1 / column[k]
        self._base[k] = self._base[:, k] = swept
        self._append_vector(column, k)
        self._pivots = np.append(self._pivots, column[k])

    def _append_vector(self, vector: Array, k: int) -> None:
        """Store `vector`, and zero entry k of every vector: the base now has row k explicitly."""
        self._vectors = np.vstack([self._vectors, vector])
        self._vectors[:, k] = 0


class _BallTableau(_Tableau):
    """The same with the vectors in an `arb_mat`, whose products are many times faster."""

    def __init__(self, G: Array) -> None:
        super().__init__(G)
        self._matrix: Any = arb_mat(len(G), len(G))

    def get_column(self, j: int) -> Array:
        """Return the midpoints of column `j` after all sweeps so far."""
        coefficients: Any = arb_mat(self._matrix.ncols(), 1)
        for index, pivot in enumerate(self._pivots):
            coefficients[index, 0] = self._matrix[j, index] / pivot
        column = self._base[:, j] - (self._matrix * coefficients).entries()
        # Only midpoints are kept, or the radii would grow until no comparison is decided.
        return np.fromiter(map(arb.mid, column), dtype=object, count=len(column))

    def _append_vector(self, vector: Array, k: int) -> None:
        """Store `vector` as the next sweep's column, and zero entry `k` of all stored ones."""
        count = len(self._pivots)
        if count == self._matrix.ncols():
            self._matrix = arb_mat([[*row, *[0] * len(vector)] for row in self._matrix.tolist()])
        for index, entry in enumerate(vector):
            self._matrix[index, count] = entry
        for index in range(count + 1):
            self._matrix[k, index] = 0
