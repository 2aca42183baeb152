"""Exact products with a tall input matrix, by splitting its floats into limbs for BLAS.

Column j is measured in units of 2^exponents[j], chosen so that its largest entry fills the limb at
level 0. The remaining bits go to levels -1, -2, ...
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from flint import fmpq

from lsqcheck_oracle.arithmetic.input_matrix import MANTISSA_BITS, InputMatrix
from lsqcheck_oracle.arithmetic.rational import (
    ONE,
    Array,
    DiagonalMatrix,
    RationalMatrix,
    power_of_two,
)
from lsqcheck_oracle.gram.limbs import LIMB_BITS, LimbAccumulator, LimbMatrix, ScaledLimbMatrix

# An integer too long for a float is split into pieces of two limbs, each in its own column.
_PIECE_BITS = 43
_MAX_PIECE_COUNT = 6
# Up to this many entries, FLINT's product takes less time than splitting into limbs.
_MAX_FLINT_ENTRIES = 600
_MAX_FLOAT64_ENTRIES = 1 << 22
_BLOCK_ENTRIES, _MIN_BLOCK_ROWS = 1 << 18, 256
# A block and its limbs should fit in the CPU cache, but BLAS needs long rows.
_CACHE_BLOCK_ENTRIES = 26_000
_MIN_CACHE_BLOCK_ROWS = 512
# Levels 0 to -2 hold 65 bits, which covers every entry within 2^12 of its column's largest.
_TYPICAL_LEVEL_COUNT = 3
# Scaling may underflow for an entry more than 46 levels (1,012 bits) below level 0. Shifted up by
# that much, the entry is not scaled down at all, because no column exponent exceeds 1,003.
_TINY_LEVEL_OFFSET = 46
# 2.0**-exponent is finite for every column exponent above this one.
_MIN_INVERTIBLE_EXPONENT = -1000
# A sample of this many entries usually shows that another level is needed.
_SAMPLE_SIZE = 16
_MAX_DEFERRED_FRACTION = 1 / 8


def _get_block_row_count(column_count: int) -> int:
    """Return the number of rows of `column_count` entries in one cache-sized block."""
    multiple = max(_CACHE_BLOCK_ENTRIES // column_count // _MIN_CACHE_BLOCK_ROWS, 1)
    return multiple * _MIN_CACHE_BLOCK_ROWS


def compute_column_exponents(matrix: Array) -> list[int]:
    """Return, for each column, the smallest e with |entry| < 2^(e + 21) for all its entries."""
    step = _get_block_row_count(matrix.shape[1])
    # A reduction along a narrow matrix's columns is slow, so blocks are first reduced elementwise.
    maxima = np.abs(matrix[:step], dtype=float)
    for start in range(step, len(matrix), step):
        block = np.abs(matrix[start : start + step], dtype=float)
        np.maximum(maxima[: len(block)], block, out=maxima[: len(block)])
    _, exponents = np.frexp(maxima.max(axis=0))
    return [exponent - (LIMB_BITS - 1) for exponent in exponents.tolist()]


class LimbSplitter:
    """Splits rows of the matrix hstack(`parts`) into limbs, without copying the whole matrix."""

    def __init__(self, parts: Sequence[Array]) -> None:
        """Compute the scaling exponent of each column of the side-by-side matrices `parts`."""
        self._parts = parts
        self.exponents = [e for part in parts for e in compute_column_exponents(part)]
        self._shifts = -np.array(self.exponents)[:, None]
        self._may_underflow = max(self.exponents) > 0
        has_finite_factors = min(self.exponents) > _MIN_INVERTIBLE_EXPONENT
        self._factors = 2.0**self._shifts if has_finite_factors else None

    def scale_in_place(self, block: Array) -> Array:
        """Divide row j of a transposed `block` of rows by 2^exponents[j], and return it."""
        if self._factors is None:
            return np.asarray(np.ldexp(block, self._shifts, out=block))
        return np.asarray(np.multiply(block, self._factors, out=block))

    def split_rows(self, rows: slice) -> LimbMatrix:
        """Return the limbs of these rows, transposed."""
        return self._split_block(rows, may_defer=False)[0]

    def form_gram(self, weights: Array | None) -> LimbMatrix:
        """Return Mᵀ diag(`weights`) M for the scaled matrix M and a column of ints."""
        row_count, step = len(self._parts[0]), _get_block_row_count(len(self.exponents))
        total, deferred_rows = LimbAccumulator(), []

        def add_block(rows: slice | Array, may_defer: bool) -> list[int]:
            """Add these rows to `total`, and return the offsets of those that were deferred."""
            limbs, offsets = self._split_block(rows, may_defer)
            weighted = limbs if weights is None else limbs.multiply_elementwise(weights[rows].T)
            total.add_product(limbs, weighted)
            return offsets

        for start in range(0, row_count, step):
            offsets = add_block(slice(start, start + step), may_defer=row_count > step)
            deferred_rows += [start + offset for offset in offsets]
        for start in range(0, len(deferred_rows), step):
            add_block(np.array(deferred_rows[start : start + step]), may_defer=False)
        return total.to_limbs()

    @np.errstate(under="ignore")
    def _split_block(self, rows: slice | Array, may_defer: bool) -> tuple[LimbMatrix, list[int]]:
        """Return the transposed limbs of `rows`, and the offsets that `_extract_limbs` deferred."""
        pieces = [part[rows].T for part in self._parts]
        block = np.concatenate(pieces, out=np.empty((len(self.exponents), pieces[0].shape[1])))
        tiny = self._extract_tiny_entries(block) if self._may_underflow else None
        self.scale_in_place(block)
        if tiny is None:
            return _extract_limbs(block, may_defer)
        # Each entry is in exactly one of the two matrices, so adding their limbs causes no carry.
        main_limbs = _extract_limbs(block, may_defer=False)[0]
        tiny_limbs = _extract_limbs(tiny, may_defer=False)[0].shift_levels(-_TINY_LEVEL_OFFSET)
        digits = dict(zip(main_limbs.levels, main_limbs.digits, strict=True))
        for level, digit in zip(tiny_limbs.levels, tiny_limbs.digits, strict=True):
            digits[level] = digits.get(level, 0) + digit
        levels = sorted(digits)
        return LimbMatrix(levels, np.array([digits[level] for level in levels])), []

    def _extract_tiny_entries(self, block: Array) -> Array | None:
        """Zero the entries of `block` that scaling could round, and return them 46 levels up."""
        shifts = self._shifts + LIMB_BITS * _TINY_LEVEL_OFFSET
        is_tiny = (np.abs(block) < np.ldexp(1.0, -shifts)) & (block != 0)
        if not is_tiny.any():
            return None
        tiny: Array = np.ldexp(np.where(is_tiny, block, 0), shifts)
        block[is_tiny] = 0
        return tiny


def _extract_limbs(remainder: Array, may_defer: bool) -> tuple[LimbMatrix, list[int]]:
    """Split `remainder` into limbs exactly, overwriting it.

    With `may_defer`, a few columns that need more limbs than the others are set to zero, and their
    indices are returned with the limbs.
    """
    digits = np.empty((_TYPICAL_LEVEL_COUNT + 1, *remainder.shape))
    levels: list[int] = []
    level = 0
    max_sampled = _SAMPLE_SIZE // 2 if may_defer else 0
    max_deferred = remainder.shape[1] * _MAX_DEFERRED_FRACTION if may_defer else 0
    while True:
        if len(levels) == len(digits):
            digits = np.concatenate([np.empty_like(digits), digits])
        levels.insert(0, level)
        remainder -= np.rint(remainder, out=digits[-len(levels)])
        if np.count_nonzero(remainder[0, :_SAMPLE_SIZE]) <= max_sampled:
            is_incomplete = (remainder != 0).any(axis=0)
            if np.count_nonzero(is_incomplete) <= max_deferred:
                break
        level_step = 1
        if len(levels) > _TYPICAL_LEVEL_COUNT:
            leading_zeros = -int(np.frexp(np.abs(remainder).max())[1])
            level_step = min(max(1, (leading_zeros - 1) // LIMB_BITS + 1), _TINY_LEVEL_OFFSET)
        remainder *= 2.0 ** (LIMB_BITS * level_step)
        level -= level_step
    digits = digits[-len(levels) :]
    (deferred,) = is_incomplete.nonzero()
    digits[:, :, deferred] = 0
    return LimbMatrix(levels, digits), deferred.tolist()


class CrossProducts:
    """All products Mᵀ W N among some tall matrices, computed in one pass over their rows."""

    def __init__(
        self, matrices: Sequence[InputMatrix], piece_counts: list[int], W: DiagonalMatrix | None
    ) -> None:
        """Compute the `W`-weighted Gram matrix of the side-by-side `matrices` in one pass."""
        pairs = list(zip(matrices, piece_counts, strict=True))
        parts = [_split_into_pieces(matrix.values, count) for matrix, count in pairs]
        splitter = LimbSplitter(parts)
        self._piece_counts, self._weight_scale = piece_counts, ONE if W is None else W.scale
        self._gram = splitter.form_gram(None if W is None else W.factors)
        boundaries = accumulate((part.shape[1] for part in parts), initial=0)
        self._spans = [slice(start, stop) for start, stop in pairwise(boundaries)]
        self._scalings = [
            _compute_scaling(matrix, count, splitter.exponents[span])
            for (matrix, count), span in zip(pairs, self._spans, strict=True)
        ]

    @staticmethod
    def from_inputs(W: DiagonalMatrix | None, *matrices: InputMatrix) -> CrossProducts | None:
        """Compute the cross products, or return None if FLINT would be faster."""
        row_count, column_count = matrices[0].values.shape
        if row_count * column_count <= _MAX_FLINT_ENTRIES:
            return None
        counts = list(map(_count_pieces, matrices))
        has_too_few_rows = counts[0] > 1 and row_count < 4 * counts[0] ** 2 * column_count
        if max(counts) > _MAX_PIECE_COUNT or has_too_few_rows:
            return None
        return CrossProducts(matrices, counts, W)

    def get_product(self, i: int, j: int) -> RationalMatrix | ScaledLimbMatrix:
        """Return matrices[i]ᵀ W matrices[j]."""
        factors, scale = self._scalings[i]
        product = ScaledLimbMatrix(
            self._gram.take_block(self._spans[i], self._spans[j]),
            DiagonalMatrix(factors, scale * self._weight_scale),
            self._scalings[j],
        )
        left_count, right_count = self._piece_counts[i], self._piece_counts[j]
        if left_count == right_count == 1:
            return product
        shape = left_count, product.shape[0] // left_count, right_count, -1
        integers = product.exact.array.reshape(shape).sum(axis=(0, 2))
        return RationalMatrix(integers, product.exact.scale)


class BlockedMatrix:
    """A tall matrix as Y × `scaling`, where Y is exact in floats and no |entry| exceeds 2^21.

    Y is processed in blocks of rows, whose slices are `spans`.
    """

    def __init__(self, matrix: InputMatrix) -> None:
        self._values = _split_into_pieces(matrix.values, 1)
        self._splitter = LimbSplitter([self._values])
        row_count, column_count = self._values.shape
        step = max(_BLOCK_ENTRIES // column_count, _MIN_BLOCK_ROWS)
        self.spans = [slice(i, min(i + step, row_count)) for i in range(0, row_count, step)]
        self.scaling = _compute_scaling(matrix, 1, self._splitter.exponents)

    @staticmethod
    def from_input(matrix: InputMatrix) -> BlockedMatrix | None:
        """Wrap `matrix`, or return None if floats cannot hold it or FLINT would be faster."""
        is_large = matrix.values.size > _MAX_FLINT_ENTRIES
        return BlockedMatrix(matrix) if is_large and _count_pieces(matrix) == 1 else None

    def get_float_rows(self, span: slice) -> Array:
        """Return a copy of these rows of Y. They are exact, except for underflow."""
        return self._splitter.scale_in_place(self._values[span].T.astype(float)).T

    @cached_property
    def _stored_blocks(self) -> list[LimbMatrix]:
        """The limbs of each block of rows, stored as float32 if the matrix is large."""
        # A limb has 22 bits, so float32 holds it exactly, in half of the memory.
        dtype = np.float32 if self._values.size > _MAX_FLOAT64_ENTRIES else np.float64
        blocks = map(self._splitter.split_rows, self.spans)
        return [LimbMatrix(levels, digits.astype(dtype, copy=False)) for levels, digits in blocks]

    @cached_property
    def _min_level(self) -> int:
        """The lowest limb level in any block."""
        return min(block.levels[0] for block in self._stored_blocks)

    @cached_property
    def unit(self) -> fmpq:
        """The scalar for which Y / unit is an integer matrix."""
        return power_of_two(LIMB_BITS * self._min_level)

    @property
    def blocks(self) -> Iterator[LimbMatrix]:
        """The transposed blocks of the integer matrix Y / unit."""
        for levels, digits in self._stored_blocks:
            yield LimbMatrix(levels, digits.astype(float, copy=False)).shift_levels(
                -self._min_level
            )

    def multiply(self, V: RationalMatrix) -> RationalMatrix:
        """Return Y V."""
        operand = LimbMatrix.from_integers(V.array)
        integers = np.concatenate([(block.T @ operand).to_integers() for block in self.blocks])
        return RationalMatrix(integers, V.scale * self.unit)

    def multiply_transposed(self, V: RationalMatrix) -> RationalMatrix:
        """Return Yᵀ V."""
        total = LimbAccumulator()
        for block, span in zip(self.blocks, self.spans, strict=True):
            total.add_product(block, LimbMatrix.from_integers(V.array[span].T))
        return RationalMatrix(total.to_integers(), V.scale * self.unit)

    def accumulate_gram_product(
        self, map_block: Callable[[LimbMatrix], LimbMatrix], W: DiagonalMatrix | None
    ) -> LimbAccumulator:
        """Return the sum of block × diag(W.factors) × map_block(block)ᵀ over `blocks`."""
        total = LimbAccumulator()
        for block, span in zip(self.blocks, self.spans, strict=True):
            image = map_block(block)
            if W is not None:
                image = image.multiply_elementwise(W.factors[span].T)
            total.add_product(block, image)
        return total


def _count_pieces(matrix: InputMatrix) -> int:
    """Return the number of floats needed to hold each entry of `matrix` exactly."""
    bits = matrix.count_integer_bits()
    return 1 if bits <= MANTISSA_BITS else -(-bits // _PIECE_BITS)


def _split_into_pieces(values: Array, count: int) -> Array:
    """Return [V0 V1 ...], each exact in floats, with values = Σ Vk 2^(43 k)."""
    if count == 1:
        return values.astype(float) if values.dtype == object else values
    pieces = np.empty((len(values), count, values.shape[1]))
    for k in range(count - 1):
        pieces[:, k] = values & ((1 << _PIECE_BITS) - 1)
        values = values >> _PIECE_BITS
    pieces[:, -1] = values
    return pieces.reshape(len(values), -1)


def _compute_scaling(matrix: InputMatrix, piece_count: int, exponents: list[int]) -> DiagonalMatrix:
    """Return the value of a unit limb at level 0, for each column of each piece of `matrix`."""
    column_count = matrix.values.shape[1]
    powers = DiagonalMatrix.from_exponents(
        [exponent + j // column_count * _PIECE_BITS for j, exponent in enumerate(exponents)]
    )
    if matrix.denominators is None:
        return powers
    denominators = DiagonalMatrix.from_factors([*matrix.denominators] * piece_count)
    return powers.multiply(denominators.invert())
