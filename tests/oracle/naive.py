"""Slow, simple implementations that the oracle is compared with. They share none of its code."""

import math
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat


def to_fractions(array):
    """Return an object array of Fractions, from real entries."""
    entries = [Fraction(entry) for entry in np.ravel(array).tolist()]
    return np.array(entries, dtype=object).reshape(np.shape(array))


def draw_integers(rng, bits, *shape):
    """Return an object array of random ints, of either sign and under 2^bits."""
    size = bits // 8 + 1
    entries = [int.from_bytes(rng.bytes(size)) % 2**bits for _ in range(math.prod(shape))]
    return np.array(entries, dtype=object).reshape(shape) * rng.choice([-1, 1], shape).astype(
        object
    )


def unscale_matrix(scaled):
    """Return a `RationalMatrix` as an array of Fractions."""
    return scaled.array * Fraction(int(scaled.scale.p), int(scaled.scale.q))


def compute_pseudoinverse(A):
    """Return the pseudo-inverse by Greville's recursion, a column at a time, in Fractions alone."""
    inverse = np.zeros((0, len(A)), dtype=object)
    for j, column in enumerate(A.T):
        d = inverse @ column
        c = column - A[:, :j] @ d
        row = c / (c @ c) if c.any() else d @ inverse / Fraction(1 + d @ d)
        inverse = np.vstack([inverse - np.outer(d, row), row])
    return inverse


def to_flint(array):
    rows = np.reshape(array, (len(array), -1)).tolist()
    return fmpq_mat([[fmpq(*entry.as_integer_ratio()) for entry in row] for row in rows])


def from_flint(matrix):
    return np.array([[Fraction(int(v.p), int(v.q)) for v in row] for row in matrix.tolist()])


class NaiveSolution:
    """One real problem with a vector b, by a full-rank factorisation in FLINT's rationals.

    `lengths`, `misfit` and `error` return the squares of the norms in the oracle's methods.
    """

    def __init__(self, A, b):
        self.A, self.b = to_flint(A), to_flint(b)
        m, n = A.shape
        echelon, self.rank = (self.A.transpose() * self.A if m > n else self.A).rref()
        rows = echelon.tolist()[: self.rank]
        self.pivots = [next(j for j, entry in enumerate(row) if entry) for row in rows]
        # Independent rows of A, unlike those of its echelon form, keep the numbers short.
        if self.rank == m:
            self._basis = self.A.transpose()
        else:
            self._basis = fmpq_mat(rows).transpose() if rows else None
        self._x = self._solve_min_norm(self.b)
        self.x = from_flint(self._x)[:, 0]

    def _solve_min_norm(self, v):
        if not self.rank:
            return fmpq_mat(self.A.ncols(), 1)
        W = self.A * self._basis
        if self.rank == W.nrows():
            return self._basis * W.solve(v)
        return self._basis * (W.transpose() * W).solve(W.transpose() * v)

    def lengths(self):
        return compute_squared_norms(self.b, self._x, self.b - self.A * self._x)

    def misfit(self, x):
        r = self.b - self.A * to_flint(x)
        return compute_squared_norms(self.b, to_flint(x), r, self.A.transpose() * r)

    def compute_direction(self, x):
        gradient = from_flint(self.A.transpose() * (self.b - self.A * to_flint(x)))[:, 0]
        floats = (gradient / (abs(gradient).max() or 1)).astype(float)
        return floats / (math.hypot(*floats) or 1)

    def error(self, x):
        e = to_flint(x) - self._x
        row_part = e if self.rank == len(x) else self._solve_min_norm(self.A * e)
        return compute_squared_norms(self.A * e, row_part, e - row_part)


def compute_squared_norms(*vectors):
    return [(v.transpose() * v)[0, 0] for v in vectors]


def assert_square_roots(norms, expected_squares):
    """Assert that each arb is the root of its square to 10 digits, so zero only for zero."""
    for index, (norm, square) in enumerate(zip(norms, expected_squares, strict=True)):
        mantissa, exponent = norm.man_exp()
        is_close = abs((mantissa * fmpq(2) ** int(exponent)) ** 2 - square) <= square / 10**10
        assert is_close, (index, norm)


def round_to_float(value):
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def assert_same_floats(actual, exact):
    assert [v.hex() for v in actual.tolist()] == [round_to_float(v).hex() for v in exact]
