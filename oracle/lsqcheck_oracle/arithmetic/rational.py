"""Exact rational matrices, stored as integers times one scale so that no entry needs a gcd."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat
from numpy.typing import NDArray

type Array = NDArray[Any]

ONE = fmpq(1)
# Limb products take quadratic time in the entry length. Above this length, FLINT is faster.
_MAX_SHORT_ENTRY_BITS = 1500


def power_of_two(exponent: int) -> fmpq:
    """Return 2^exponent as an exact rational."""
    return fmpq(1 << exponent) if exponent >= 0 else fmpq(1, 1 << -exponent)


def log2(value: fmpq) -> float:
    """Return log2 of a nonnegative rational of any size, to about 12 decimal places."""
    return math.log2(int(value.p)) - math.log2(int(value.q)) if value else -math.inf


def max_bit_length(integers: Array) -> int:
    """Return the smallest k with |entry| < 2^k for every entry of an object array of ints."""
    return max(map(int.bit_length, integers.ravel().tolist()))


class RationalScalar(NamedTuple):
    """The rational `integer` × `scale`. Unlike an `fmpq`, it is not reduced to lowest terms."""

    integer: fmpz
    scale: fmpq

    def __sub__(self, other: RationalScalar) -> RationalScalar:
        ratio = self.scale / other.scale
        difference = self.integer * ratio.p - other.integer * ratio.q
        return RationalScalar(difference, other.scale / ratio.q)

    def to_fmpq(self) -> fmpq:
        return self.scale * self.integer


class RationalMatrix:
    """An integer matrix times a positive rational `scale`.

    The integers are available as an `fmpz_mat` (`flint`) and as an object array of ints (`array`).
    Conversion costs more than most arithmetic, so each representation is built on first use.
    """

    # A weak reference to the matrix that last multiplied this one, and the product.
    last_product: tuple[Any, RationalMatrix] | None = None

    def __init__(self, integers: fmpz_mat | Array, scale: fmpq = ONE) -> None:
        self.scale, self._is_flint = scale, type(integers) is fmpz_mat
        if type(integers) is fmpz_mat:
            self.flint, self.shape = integers, (integers.nrows(), integers.ncols())
        else:
            self.array = cast("Array", integers)
            self.shape = self.array.shape

    @staticmethod
    def from_rationals(entries: Sequence[fmpq], column_count: int = 1) -> RationalMatrix:
        """Build a matrix from `entries` in row-major order."""
        matrix = fmpq_mat(len(entries) // column_count, column_count, entries)
        numerators, denominator = matrix.numer_denom()
        return RationalMatrix(numerators, fmpq(1, denominator))

    @cached_property
    def flint(self) -> Any:
        """The integers, without `scale`, as an `fmpz_mat`."""
        return fmpz_mat(*self.shape, self.array.ravel().tolist())

    @cached_property
    def array(self) -> Array:
        """The integers, without `scale`, as an object array of Python ints."""
        return np.array(self.list_integers(), dtype=object).reshape(self.shape)

    def list_integers(self) -> list[int]:
        """Return the integers in row-major order, without the scale."""
        return list(map(int, self.flint.entries() if self._is_flint else self.array.flat))

    @property
    def exact(self) -> RationalMatrix:
        """This matrix. `ScaledLimbMatrix` has the same property, so callers accept either type."""
        return self

    @cached_property
    def T(self) -> RationalMatrix:
        return RationalMatrix(self.flint.transpose(), self.scale)

    def is_zero(self) -> bool:
        return bool(self.flint.is_zero()) if self._is_flint else not any(self.array.flat)

    def __matmul__(self, other: RationalMatrix) -> RationalMatrix:
        return RationalMatrix(self.flint * other.flint, self.scale * other.scale)

    def __sub__(self, other: RationalMatrix) -> RationalMatrix:
        if self.shape != other.shape:  # NumPy would broadcast a candidate of the wrong shape.
            raise ArithmeticError(f"shape mismatch: {self.shape} and {other.shape}")
        ratio = self.scale / other.scale
        p, q = ratio.p, ratio.q
        if "flint" in self.__dict__ and "flint" in other.__dict__:
            return RationalMatrix(self.flint * p - other.flint * q, other.scale / q)
        return RationalMatrix(self.array * int(p) - other.array * int(q), other.scale / q)

    def __add__(self, other: RationalMatrix) -> RationalMatrix:
        return self - RationalMatrix(-other.array, other.scale)

    def scale_by(self, factor: fmpq) -> RationalMatrix:
        """Return this matrix times `factor`, which must be positive."""
        return RationalMatrix(self.flint if self._is_flint else self.array, self.scale * factor)

    def dot(self, other: RationalMatrix) -> RationalScalar:
        """Return the inner product of two column vectors."""
        scale = self.scale * other.scale
        if self._is_flint and other._is_flint:
            return RationalScalar((self.flint.transpose() * other.flint)[0, 0], scale)
        return RationalScalar(fmpz(self.array.ravel().dot(other.array.ravel())), scale)

    def take(self, rows: Sequence[int], columns: Sequence[int] | None = None) -> RationalMatrix:
        """Return the submatrix at these row and column indices; all columns by default."""
        columns = range(self.shape[1]) if columns is None else columns
        if not self._is_flint:
            return RationalMatrix(self.array[np.ix_(rows, columns)], self.scale)
        entries = [self.flint[i, j] for i in rows for j in columns]
        return RationalMatrix(fmpz_mat(len(rows), len(columns), entries), self.scale)

    def take_column(self, index: int) -> RationalMatrix:
        """Return column `index` as a matrix with one column."""
        return self if self.shape[1] == 1 else self.take(range(self.shape[0]), [index])

    def scatter_rows(self, indices: Sequence[int], row_count: int) -> RationalMatrix:
        """Return a matrix of `row_count` rows, with these rows at `indices` and zeros elsewhere."""
        integers = np.zeros((row_count, self.shape[1]), dtype=object)
        integers[indices] = self.array
        return RationalMatrix(integers, self.scale)

    def to_lowest_terms(self) -> RationalMatrix:
        """Return the same matrix, with the gcd of the integers moved into the scale."""
        divisor = math.gcd(*self.array.ravel().tolist()) or 1
        return RationalMatrix(self.array // divisor, self.scale * divisor)

    def has_short_entries(self) -> bool:
        """Return True if the integers are short enough for limb products to be the fastest."""
        return max_bit_length(self.array) <= _MAX_SHORT_ENTRY_BITS

    def bound_log2_norm(self) -> float:
        """Return log2 of an upper bound on the Frobenius norm; -inf for a zero matrix."""
        bits = max_bit_length(self.array)
        return bits + math.log2(self.array.size) / 2 + log2(self.scale) if bits else -math.inf

    def to_floats(self) -> tuple[Array, fmpq]:
        """Return (M, s), where M s is this matrix up to rounding, and max |M| is near 1."""
        unit = 1 << max_bit_length(self.array)
        return (self.array / unit).astype(float), self.scale * unit


def zeros(row_count: int, column_count: int) -> RationalMatrix:
    """Return the zero matrix of this shape."""
    return RationalMatrix(fmpz_mat(row_count, column_count))


def identity(size: int) -> RationalMatrix:
    """Return the identity matrix of order `size`."""
    return RationalMatrix(np.eye(size, dtype=object))


class DiagonalMatrix(NamedTuple):
    """The matrix `scale` × diag(`factors`), where `factors` is a column of positive ints."""

    factors: Array
    scale: fmpq = ONE

    @staticmethod
    def from_factors(factors: Sequence[int], scale: fmpq = ONE) -> DiagonalMatrix:
        """Build the matrix whose diagonal entry j is `scale` × factors[j]."""
        return DiagonalMatrix(np.array(factors, dtype=object)[:, None], scale)

    @staticmethod
    def from_exponents(exponents: Sequence[int]) -> DiagonalMatrix:
        """Build the matrix whose diagonal entry j is 2^exponents[j]."""
        min_exponent = min(exponents)
        factors = [1 << (exponent - min_exponent) for exponent in exponents]
        return DiagonalMatrix.from_factors(factors, power_of_two(min_exponent))

    def invert(self) -> DiagonalMatrix:
        """Return the inverse matrix."""
        multiple = math.lcm(*self.factors.ravel().tolist())
        return DiagonalMatrix(multiple // self.factors, 1 / (self.scale * multiple))

    def multiply(self, other: DiagonalMatrix | None) -> DiagonalMatrix:
        """Return the product with `other`, where None is the identity."""
        if other is None:
            return self
        return DiagonalMatrix(self.factors * other.factors, self.scale * other.scale)

    def take(self, indices: Sequence[int]) -> DiagonalMatrix:
        """Return the principal submatrix at `indices`."""
        return DiagonalMatrix(self.factors[list(indices)], self.scale)

    def __matmul__(self, other: RationalMatrix) -> RationalMatrix:
        return RationalMatrix(self.factors * other.array, self.scale * other.scale)

    def get_log2_range(self) -> tuple[float, float]:
        """Return log2 of the smallest and of the largest diagonal entry."""
        return log2(self.scale * self.factors.min()), log2(self.scale * self.factors.max())


def apply_weights(W: DiagonalMatrix | None, V: RationalMatrix) -> RationalMatrix:
    """Return W V, where None is the identity."""
    return V if W is None else W @ V


class Bounds(NamedTuple):
    """Lower bounds in column 0 of `values`, and upper ones in column 1, where `is_finite` holds."""

    values: RationalMatrix
    is_finite: Array

    def select_sides(self, sides: Array) -> RationalMatrix:
        """Return the vector whose entry is the lower bound, 0 or the upper for sides -1, 0 or 1."""
        lower, upper = self.values.array.T
        integers: Array = lower * (sides < 0)
        integers += upper * (sides > 0)
        return RationalMatrix(integers[:, None], self.values.scale)

    def get_sides_nearest_zero(self) -> Array:
        """Return the sides of the feasible point of minimum norm."""
        at_lower, at_upper = (self.is_finite & (self.values.array * [1, -1] >= 0)).T
        return np.asarray(np.where(at_lower, -1, at_upper))
