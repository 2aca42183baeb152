"""A real input matrix in the caller's compact dtype, and its exact conversion to rationals."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
from flint import fmpq, fmpz_mat

from lsqcheck_oracle.arithmetic.rational import Array, DiagonalMatrix, RationalMatrix, power_of_two

_CHECKSUM_BLOCK_ENTRIES = 1 << 16
# Up to this many floats, a Python loop is faster than NumPy's call overhead.
_MAX_SCALAR_LOOP_ENTRIES = 32
# FLINT reads a machine word five times as fast as a longer int.
_WORD_BITS, _MAX_WORD_COUNT = 63, 5
MANTISSA_BITS = 53


class InputMatrix:
    """The matrix whose column j is values[:, j] / denominators[j].

    `values` holds floats of at most 64 bits, NumPy integers, or Python ints as objects. Floats have
    no denominators.
    """

    def __init__(self, values: Array, denominators: Sequence[int] | None = None) -> None:
        self.values = values
        self.denominators = denominators
        self._checksum: int | None = None
        self._argument_name = ""

    def copy_values(self) -> None:
        """Replace `values` by a copy, so that the caller may modify the original."""
        self.values, self._checksum = self.values.copy(), None

    def record_checksum(self, argument_name: str) -> None:
        """Keep sharing the caller's array, and make `get_verified_values` detect a modification."""
        if self.values.dtype == object:
            self.copy_values()
        else:
            self._checksum, self._argument_name = _compute_checksum(self.values), argument_name

    def get_verified_values(self) -> Array:
        """Return `values`. Raise RuntimeError if they no longer match the recorded checksum."""
        name = self._argument_name
        if self._checksum is not None and self._checksum != _compute_checksum(self.values):
            raise RuntimeError(
                f"{name} has changed since it was passed to solve(), which does not copy an array "
                f"of this size. Pass {name}.copy(), or read this result before modifying {name}."
            )
        return self.values

    def count_integer_bits(self) -> int:
        """Return the largest bit length in `values`, or 0 if they are floats."""
        if self.values.dtype.kind == "f":
            return 0
        return max(int(self.values.max()), -int(self.values.min())).bit_length()

    def take_rows(self, rows: slice | Array) -> InputMatrix:
        """Return the submatrix that `rows` selects, with the same column denominators."""
        return InputMatrix(self.values[rows], self.denominators)

    def transpose(self) -> InputMatrix:
        """Return the transpose, with one common denominator."""
        if self.denominators is None:
            return InputMatrix(self.values.T)
        scaling = DiagonalMatrix.from_factors(self.denominators).invert()
        values = self.values.T
        if (scaling.factors != 1).any():
            values = downcast_integers(scaling.factors * values.astype(object))
        return InputMatrix(values, [int(scaling.scale.q)] * len(self.values))

    def to_rational(self) -> RationalMatrix:
        """Return the exact matrix, after verifying any recorded checksum of the values."""
        if self.get_verified_values().dtype.kind == "f":
            return convert_floats(self.values)
        if self.denominators is None:
            return RationalMatrix(fmpz_mat(self.values.tolist()))
        scaling = DiagonalMatrix.from_factors(self.denominators).invert()
        return RationalMatrix(self.values.astype(object) * scaling.factors.T, scaling.scale)


def downcast_integers(integers: Array) -> Array:
    """Return an object array of ints as int64 if every entry fits, and unchanged otherwise."""
    try:
        return integers.astype(np.int64)
    except OverflowError:
        return integers


def convert_floats(values: Array) -> RationalMatrix:
    """Return a matrix of finite floats exactly, with the scale that keeps the integers short."""
    m, n = values.shape
    if values.size > _MAX_SCALAR_LOOP_ENTRIES:
        floats = values.astype(float, copy=False).ravel()
        fractions, exponents = np.frexp(floats)
        mantissas = (fractions * 2.0**MANTISSA_BITS).astype(np.int64)
        lowest_set_bits = exponents + np.frexp(mantissas & -mantissas)[1] - (MANTISSA_BITS + 1)
        max_exponent = int(exponents.max())
        min_exponent = int(lowest_set_bits.min(where=mantissas != 0, initial=max_exponent))
        if max_exponent - min_exponent <= _MAX_WORD_COUNT * _WORD_BITS:
            remainder, total = np.ldexp(floats, -min_exponent), fmpz_mat(m, n)
            for shift in reversed(range(0, max_exponent - min_exponent, _WORD_BITS)):
                word = np.trunc(remainder * 2.0**-shift)
                remainder -= word * 2.0**shift
                total += fmpz_mat(m, n, word.astype(np.int64).tolist()) * (1 << shift)
            return RationalMatrix(total, power_of_two(min_exponent))
    ratios = list(map(float.as_integer_ratio, values.ravel().tolist()))
    denominator = max([q for _, q in ratios])
    numerators = [p * (denominator // q) for p, q in ratios]
    divisor = math.gcd(*numerators) or 1
    integers = fmpz_mat(m, n, [numerator // divisor for numerator in numerators])
    return RationalMatrix(integers, fmpq(divisor, denominator))


def _compute_checksum(values: Array) -> int:
    """Return the CRC-32 of the matrix `values`, computed in blocks to avoid a full copy."""
    if values.flags.f_contiguous:
        values = values.T
    checksum, step = 0, max(1, _CHECKSUM_BLOCK_ENTRIES // values.shape[1])
    for start in range(0, len(values), step):
        checksum = zlib.crc32(np.ascontiguousarray(values[start : start + step]).data, checksum)
    return checksum
