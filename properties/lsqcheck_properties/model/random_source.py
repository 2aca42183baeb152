"""The source of every random choice, and the reproducible arithmetic of the generators."""

import random
from collections.abc import Sequence

import numpy as np

from lsqcheck_properties.model.dtypes import PRECISIONS, Array, Dtype

# Off-by-one errors show at the first and the last index.
_BOUNDARY_INDEX_PROBABILITY = 0.45
_INTEGER_ENTRIES_PROBABILITY = 0.4
# A sum of products of integers up to this size is exact in any order, so BLAS may compute it.
_MAX_EXACT_FACTOR = 99
_MIN_INNER_SIZE_FOR_BLAS = 9
_MAX_ROTATION_LAYERS = 4


class RandomSource:
    """Seeded random choices. Arrays are float64, or complex128 for a complex dtype.

    `HypothesisSource` overrides the primitive draws, which come first below. It shrinks each to
    False, the lowest integer, the first option or zero, so generators list the simplest case first.
    """

    def __init__(self, seed: str) -> None:
        self._scalars = random.Random(seed)
        self._rng = np.random.Generator(np.random.PCG64(self._scalars.getrandbits(64)))
        self.set_dtype("float64")

    def set_dtype(self, dtype: Dtype) -> None:
        """Set the dtype to which the drawn problems will be cast."""
        self.dtype = dtype
        self.is_complex = PRECISIONS[dtype].is_complex
        self.mantissa_bits = 24 if "single" in PRECISIONS[dtype].features else 53

    def draw_boolean(self, probability: float) -> bool:
        """Return True with this probability."""
        return self._scalars.random() < probability

    def draw_integer(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, both included."""
        return low + int(self._scalars.random() * (high - low + 1))

    def draw_uniform(self, *shape: int) -> Array:
        """Return an array of real numbers in [0, 1)."""
        return self._rng.random(shape)

    def draw_real_normal(self, *shape: int) -> Array:
        """Return an array of real standard normal numbers, whatever the dtype."""
        return self._rng.standard_normal(shape)

    def draw_permutation(self, count: int) -> Array:
        """Return a permutation of the indices 0 to `count` - 1."""
        return self._rng.permutation(count)

    def draw_indices(self, count: int, size: int) -> Array:
        """Return `size` indices from 0 to `count` - 1, with repeats."""
        return self._rng.integers(count, size=size)

    def draw_real_integers(self, low: int, high: int, *shape: int) -> Array:
        """Return a float64 array of whole numbers from `low` to `high`, both included."""
        return np.asarray(np.floor(self._rng.random(shape) * (high - low + 1)) + low)

    def draw_mask(self, probability: float, *shape: int) -> Array:
        """Return a boolean array whose entries are True with this probability."""
        return np.asarray(self._rng.random(shape) < probability)

    def choose[T](self, options: Sequence[T]) -> T:
        """Return one of `options`, each with equal probability."""
        return options[self.draw_integer(0, len(options) - 1)]

    def draw_index(self, count: int) -> int:
        """Return an index below `count`, with the first and the last favoured."""
        if self.draw_boolean(_BOUNDARY_INDEX_PROBABILITY):
            return self.choose((0, count - 1))
        return self.draw_integer(0, count - 1)

    def draw_index_pair(self, count: int) -> tuple[int, int]:
        """Return two indices below `count`, often adjacent, and distinct unless `count` is 1."""
        first = self.draw_index(count)
        return first, (first + 1 + self.draw_index(max(count - 1, 1))) % count

    def draw_epsilon(self) -> float:
        """Return a small power of two: from about 2^-7 down to a few units of roundoff."""
        return 2.0 ** -self.draw_integer(self.mantissa_bits // 7, self.mantissa_bits - 3)

    def draw_normal(self, *shape: int) -> Array:
        """Return an array of normal numbers, which are complex for a complex dtype."""
        real = self.draw_real_normal(*shape)
        return real + 1j * self.draw_real_normal(*shape) if self.is_complex else real

    def draw_integers(self, limit: int, *shape: int) -> Array:
        """Return whole numbers from -`limit` to `limit`, which are complex for a complex dtype."""
        real = self.draw_real_integers(-limit, limit, *shape)
        if self.is_complex:
            return np.asarray(real + 1j * self.draw_real_integers(-limit, limit, *shape))
        return real

    def draw_naturals(self, count: int, *shape: int) -> Array:
        """Return a float64 array of whole numbers from 0 to `count` - 1."""
        return self.draw_real_integers(0, count - 1, *shape)

    def draw_entries(self, *shape: int) -> Array:
        """Return an array of either small integers or normal numbers."""
        if self.draw_boolean(_INTEGER_ENTRIES_PROBABILITY):
            return self.draw_integers(self.choose((2, 5, 9)), *shape)
        return self.draw_normal(*shape)

    def draw_exponents(self, count: int, spread: int) -> Array:
        """Return `count` integers from 0 to `spread`: monotonic, random, or equal except one."""
        pattern = self.choose(("falling", "rising", "random", "one-high", "one-low"))
        if pattern in ("falling", "rising"):
            rising = np.arange(count) * spread // max(count - 1, 1)
            return rising if pattern == "rising" else rising[::-1]
        if pattern == "random":
            return self.draw_naturals(spread + 1, count).astype(int)
        is_outlier = np.arange(count) == self.draw_index(count)
        return np.where(is_outlier if pattern == "one-high" else ~is_outlier, spread, 0)


def multiply_entries(X: Array, Y: Array) -> Array:
    """Return X * Y, with the same rounding on every processor.

    NumPy's complex product uses fused multiply-add where the processor has it.
    """
    if X.dtype.kind != "c" or Y.dtype.kind != "c":
        return np.asarray(X * Y)
    return np.asarray(X.real * Y + X.imag * (1j * Y))


def compute_moduli(X: Array) -> Array:
    """Return `np.abs(X)` for moderate entries, with the same rounding on every processor."""
    return np.asarray(np.sqrt(X.real**2 + X.imag**2) if X.dtype.kind == "c" else np.abs(X))


def multiply_matrices(A: Array, B: Array) -> Array:
    """Return AB, with the same rounding on every BLAS."""
    if len(B) >= _MIN_INNER_SIZE_FOR_BLAS and _has_small_integers(A) and _has_small_integers(B):
        return np.asarray(A @ B)
    total = multiply_entries(A[:, :1], B[:1])
    for k in range(1, len(B)):
        total += multiply_entries(A[:, k : k + 1], B[k : k + 1])
    return np.asarray(total)


def _has_small_integers(array: Array) -> bool:
    """Return True if every entry is a whole number of at most `_MAX_EXACT_FACTOR`."""
    return bool((np.round(array.clip(-_MAX_EXACT_FACTOR, _MAX_EXACT_FACTOR)) == array).all())


def compute_column_norms(A: Array) -> Array:
    """Return the 2-norm of each column, or 1 for a zero column."""
    norms = np.sqrt((A.real**2 + A.imag**2 if A.dtype.kind == "c" else A * A).sum(axis=0))
    return np.asarray(np.where(norms > 0, norms, 1.0))


def rotate_rows(source: RandomSource, A: Array) -> Array:
    """Return QA for a random orthogonal Q: layers of plane rotations, then a reflection."""
    half = len(A) // 2
    A = A.astype(complex if source.is_complex else A.dtype)
    for _ in range(min(half.bit_length(), _MAX_ROTATION_LAYERS)):
        A = A[source.draw_permutation(len(A))]
        t = source.draw_uniform(half, 1)
        cosine, sine = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
        top, bottom = A[:half], A[half : 2 * half]
        A[:half], A[half : 2 * half] = cosine * top + sine * bottom, cosine * bottom - sine * top
    v = source.draw_normal(len(A), 1)
    v /= compute_column_norms(v)
    return np.asarray(A - multiply_entries(2 * v, multiply_entries(v.conj(), A).sum(axis=0)))
