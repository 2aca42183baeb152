"""Exact products of big-integer matrices through floating-point BLAS.

A matrix is split into limbs of magnitude at most 2^21. A product of two limbs is at most 2^42, so
every partial sum of up to 2^11 products is an integer within 2^53. BLAS therefore makes no rounding
error, in any order of summation and with or without fused multiply-add.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpz_mat, nmod_mat

from lsqcheck_oracle.arithmetic.rational import (
    Array,
    DiagonalMatrix,
    RationalMatrix,
    max_bit_length,
    power_of_two,
)

LIMB_BITS = 22
_MAX_DOT_LENGTH = 2048
_LIMB_MASK = (1 << LIMB_BITS) - 1
_HALF_BASE = 1 << (LIMB_BITS - 1)
# An int64 holds 1,023 terms of 2^53, and the carry from the level below.
_MAX_ACCUMULATED_TERMS = 1000
_MAX_TEMPORARY_ENTRIES = 1 << 21
_MAX_ROUNDED_FLOAT = 2.0**200
# Limbs more than this many levels below the highest contribute under 2^-88 of its unit.
_FLOAT_LEVEL_DEPTH = 4


class LimbMatrix(NamedTuple):
    """The matrix Σ digits[i] 2^(22 levels[i]), for float64 matrices of integers within ±2^21.

    Levels ascend and may have gaps, so that a few tiny entries add only a few limbs.
    """

    levels: Sequence[int]
    digits: Array

    @staticmethod
    def from_integers(integers: Array) -> LimbMatrix:
        """Split an object array of ints into limbs."""
        count = (max_bit_length(integers) + 1) // LIMB_BITS + 1
        # With 2^21 added to every limb, the limbs are the binary digits of a positive integer.
        bias = _HALF_BASE * ((1 << LIMB_BITS * count) // _LIMB_MASK)
        offsets, size = LIMB_BITS * np.arange(count), LIMB_BITS * count // 8 + 4
        data = b"".join([(v + bias).to_bytes(size, "little") for v in integers.ravel().tolist()])
        # Row i of `words` holds the 32 bits of each integer that start at byte i.
        words = np.ndarray((size - 3, integers.size), "<u4", data, strides=(1, size))
        digits = ((words[offsets // 8] >> (offsets % 8)[:, None]) & _LIMB_MASK) - float(_HALF_BASE)
        return LimbMatrix(range(count), digits.reshape(count, *integers.shape)).drop_zero_levels()

    @staticmethod
    def from_rounded_floats(values: Array) -> LimbMatrix:
        """Split the integers nearest to `values`. Raise ArithmeticError for NaN or over 2^200."""
        if not (max_magnitude := np.abs(values).max()) < _MAX_ROUNDED_FLOAT:
            raise ArithmeticError(f"a candidate matrix has the entry {max_magnitude}")
        digits = np.empty((max(math.frexp(max_magnitude)[1], 0) // LIMB_BITS + 1, *values.shape))
        for level in reversed(range(len(digits))):
            np.rint(values * 2.0 ** (-LIMB_BITS * level), out=digits[level])
            values = values - digits[level] * 2.0 ** (LIMB_BITS * level)
        return LimbMatrix(range(len(digits)), digits)

    @property
    def T(self) -> LimbMatrix:
        return LimbMatrix(self.levels, self.digits.transpose(0, 2, 1))

    def __matmul__(self, other: LimbMatrix) -> LimbAccumulator:
        product = LimbAccumulator()
        product.add_product(self, other.T)
        return product

    def multiply_rational(self, V: RationalMatrix) -> RationalMatrix:
        """Return this matrix times V. No level may be negative."""
        return RationalMatrix((self @ LimbMatrix.from_integers(V.array)).to_integers(), V.scale)

    def multiply_elementwise(self, integers: Array) -> LimbMatrix:
        """Return the elementwise product with a row or a column of ints, which is broadcast."""
        other, product = LimbMatrix.from_integers(integers), LimbAccumulator()
        digits = self.digits.astype(np.int64)
        terms = (digits * factor for factor in other.digits.astype(np.int64))
        product.add_terms(other.levels, self.levels, terms)
        return product.to_limbs()

    def take_block(self, rows: slice | Sequence[int], columns: slice | Sequence[int]) -> LimbMatrix:
        """Return the submatrix at `rows` and `columns`, without its all-zero levels."""
        digits = np.ascontiguousarray(self.digits[:, rows][:, :, columns])
        return LimbMatrix(self.levels, digits).drop_zero_levels()

    def shift_levels(self, offset: int) -> LimbMatrix:
        """Return this matrix times 2^(22 offset)."""
        return LimbMatrix([level + offset for level in self.levels], self.digits)

    def drop_zero_levels(self) -> LimbMatrix:
        """Return an equal matrix without the levels whose digits are all zero, keeping one."""
        kept = (self.digits != 0).any(axis=(1, 2)).nonzero()[0].tolist() or [0]
        if len(kept) == len(self.levels):
            return self
        return LimbMatrix([self.levels[i] for i in kept], self.digits[kept])

    def to_integers(self) -> Array:
        """Return an object array of ints. No level may be negative."""
        levels, words = self.levels, self.digits.astype(np.int64)
        if levels[-1] - levels[0] < len(levels):  # Without gaps, two limbs fit in one word.
            words[:-1:2] += words[1::2] << LIMB_BITS
            levels, words = levels[::2], words[::2]
        return _assemble_integers(levels, words)

    def reduce_modulo(self, p: int) -> LimbMatrix:
        """Return a matrix of one limb that is congruent to this one modulo p < 2^22."""
        total = np.zeros(self.digits.shape[1:])
        for level, digit in zip(self.levels, self.digits, strict=True):
            total += digit * pow(2, LIMB_BITS * level, p)
            total -= np.rint(total / p) * p
        return LimbMatrix([0], total[None])

    def to_nmod_mat(self, p: int) -> nmod_mat:
        """Return this matrix modulo p < 2^22, as a FLINT matrix."""
        return nmod_mat(fmpz_mat(self.reduce_modulo(p).digits[0].astype(np.int64).tolist()), p)

    def to_floats(self) -> tuple[Array, int]:
        """Return (M, e), where M is within 2^-51 |M| + 2^-88 of this matrix over 2^e, entrywise.

        The limbs below a nonzero limb sum to little more than half of its unit. So no partial sum
        is much larger than the total, and only the last two additions have significant errors.
        """
        max_level = self.levels[-1]
        total = np.zeros(self.digits.shape[1:])
        for level, digit in zip(self.levels, self.digits, strict=True):
            if level >= max_level - _FLOAT_LEVEL_DEPTH:
                total += digit * 2.0 ** (LIMB_BITS * (level - max_level))
        return total, LIMB_BITS * max_level


class LimbAccumulator:
    """A sum of limb products with deferred carries: one int64 matrix for each level."""

    def __init__(self) -> None:
        self._levels: list[int] = []
        self._sums: Array = np.zeros(0, np.int64)
        self._term_count = 0

    def add_terms(self, outer: Sequence[int], inner: Sequence[int], terms: Iterable[Array]) -> None:
        """Add each matrix terms[i][j], which is within ±2^53, at the level outer[i] + inner[j]."""
        for level, stack in zip(outer, terms, strict=True):
            if self._term_count == _MAX_ACCUMULATED_TERMS:
                carried = self.to_limbs()
                self._levels, self._sums = list(carried.levels), carried.digits.astype(np.int64)
                self._term_count = 0
            if level == outer[0] or not self._term_count:
                self._add_levels({i + j for i in outer for j in inner}, stack.shape[1:])
            self._sums[self._get_level_indices([level + j for j in inner])] += stack
            self._term_count += 1

    def _add_levels(self, levels: set[int], shape: tuple[int, ...]) -> None:
        """Allocate a zero sum of this shape for each of `levels` that has none."""
        if not levels.issubset(self._levels):
            old_levels, old_sums = self._levels, self._sums
            self._levels = sorted(levels.union(old_levels))
            self._sums = np.zeros((len(self._levels), *shape), np.int64)
            if old_levels:
                self._sums[self._get_level_indices(old_levels)] = old_sums

    def _get_level_indices(self, levels: list[int]) -> slice | list[int]:
        """Return the indices in `_sums` of ascending `levels`, as a slice if contiguous."""
        first, last = self._levels.index(levels[0]), self._levels.index(levels[-1])
        is_contiguous = last - first < len(levels)
        return slice(first, last + 1) if is_contiguous else list(map(self._levels.index, levels))

    def add_product(self, left: LimbMatrix, right: LimbMatrix) -> None:
        """Add `left` times the transpose of `right`."""
        _, row_count, inner_size = left.digits.shape
        level_count, column_count, _ = right.digits.shape
        R = right.digits.reshape(level_count * column_count, inner_size)
        step = max(1, _MAX_TEMPORARY_ENTRIES // (row_count * len(R)))
        for start in range(0, len(left.levels), step):
            L = left.digits[start : start + step]
            if L.flags.c_contiguous:  # One BLAS call for all levels, if that needs no copy.
                L = L.reshape(-1, inner_size)
            for offset in range(0, inner_size, _MAX_DOT_LENGTH):
                chunk = slice(offset, offset + _MAX_DOT_LENGTH)
                products = (L[..., chunk] @ R[:, chunk].T).astype(np.int64)
                blocks = products.reshape(-1, row_count, level_count, column_count).swapaxes(1, 2)
                outer, inner = left.levels[start : start + step], right.levels
                if len(outer) > len(inner):  # `add_terms` loops over `outer` in Python.
                    outer, inner, blocks = inner, outer, blocks.swapaxes(0, 1)
                self.add_terms(outer, inner, blocks)

    def to_limbs(self) -> LimbMatrix:
        """Propagate the carries, and return the sum."""
        # The carry out of an int64 fits in two limbs, so no carry crosses a gap in these levels.
        levels = sorted({level + offset for level in self._levels for offset in range(3)})
        sums, shape = dict(zip(self._levels, self._sums, strict=True)), self._sums.shape[1:]
        digits, carry = np.empty((len(levels), *shape)), np.zeros(shape, np.int64)
        for level, digit in zip(levels, digits, strict=True):
            carry += sums.get(level, 0)
            carry += _HALF_BASE  # This turns a balanced limb into an unsigned digit.
            np.subtract(carry & _LIMB_MASK, _HALF_BASE, out=digit)
            carry >>= LIMB_BITS
        return LimbMatrix(levels, digits).drop_zero_levels()

    def to_integers(self) -> Array:
        """Return the sum as an object array of ints. No level may be negative."""
        return _assemble_integers(self._levels, self._sums)


def _assemble_integers(levels: Sequence[int], words: Array) -> Array:
    """Return Σ words[i] 2^(22 levels[i]) as an object array of ints."""
    units = np.array([1 << (LIMB_BITS * level) for level in levels], dtype=object)
    total: Array = units.dot(words.reshape(len(levels), -1).astype(object))
    return total.reshape(words.shape[1:])


class ScaledLimbMatrix:
    """The rational matrix `left` × `limbs` × `right`, where `left` and `right` are diagonal.

    It stays in limbs until `exact` is read, because conversion costs more than a few products.
    """

    def __init__(self, limbs: LimbMatrix, left: DiagonalMatrix, right: DiagonalMatrix) -> None:
        min_level, self.shape, self.right = limbs.levels[0], limbs.digits.shape[1:], right
        self.left = DiagonalMatrix(left.factors, left.scale * power_of_two(LIMB_BITS * min_level))
        self.limbs = limbs.shift_levels(-min_level)

    @cached_property
    def T(self) -> ScaledLimbMatrix:
        return ScaledLimbMatrix(self.limbs.T, self.right, self.left)

    @cached_property
    def exact(self) -> RationalMatrix:
        """This matrix as a `RationalMatrix` in lowest terms."""
        integers = self.left.factors * self.right.factors.T * self.limbs.to_integers()
        return RationalMatrix(integers, self.left.scale * self.right.scale).to_lowest_terms()

    def __matmul__(self, other: RationalMatrix) -> RationalMatrix:
        operand = self.right @ other
        if "exact" in self.__dict__ or not operand.has_short_entries():
            return self.exact @ other
        return self.left @ self.limbs.multiply_rational(operand)

    def form_gram(self, W: DiagonalMatrix | None) -> ScaledLimbMatrix:
        """Return Mᵀ W M for this matrix M."""
        middle = self.left.multiply(self.left).multiply(W)
        limbs = (self.limbs.T @ self.limbs.multiply_elementwise(middle.factors)).to_limbs()
        left = DiagonalMatrix(self.right.factors, self.right.scale * middle.scale)
        return ScaledLimbMatrix(limbs, left, self.right)
