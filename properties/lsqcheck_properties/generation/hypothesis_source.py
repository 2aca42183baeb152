"""A `RandomSource` in which each choice and each entry is a Hypothesis draw of its own."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter

import numpy as np
from hypothesis import strategies as st
from hypothesis.lowlevel import weighted_booleans

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.random_source import RandomSource

# A draw costs about 50 µs, and Hypothesis limits the size of an example.
_MAX_DRAWN_ENTRIES = 256
_SEEDS = st.binary(min_size=8, max_size=8)
_NORMAL_ENTRIES = st.floats(-4, 4)
_UNIFORM_ENTRIES = st.floats(0, 1, exclude_max=True)
# A quarter of Hypothesis's floats are smaller than this. Generators expect entries of order 1.
_MIN_MAGNITUDE = 2.0**-60


@cache
def _integers(low: int, high: int) -> st.SearchStrategy[int]:
    return st.integers(low, high)


@cache
def _booleans(probability: float) -> st.SearchStrategy[bool]:
    return weighted_booleans(p=probability)


class HypothesisSource(RandomSource):
    """The choices of one example, which Hypothesis can shrink, store and target one by one.

    After `_MAX_DRAWN_ENTRIES` entries in all, the rest of each array comes from one drawn seed.
    """

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw, self._remaining_entries = draw, _MAX_DRAWN_ENTRIES
        self.set_dtype("float64")

    def draw_boolean(self, probability: float) -> bool:
        return self._draw(_booleans(probability))

    def draw_integer(self, low: int, high: int) -> int:
        return low if high <= low else self._draw(_integers(int(low), int(high)))

    def draw_uniform(self, *shape: int) -> Array:
        entries = self._draw_array(_UNIFORM_ENTRIES, shape, lambda bulk: bulk.draw_uniform(*shape))
        return _rescale_tiny_entries(entries)

    def draw_real_normal(self, *shape: int) -> Array:
        entries = self._draw_array(
            _NORMAL_ENTRIES, shape, lambda bulk: bulk.draw_real_normal(*shape)
        )
        return _rescale_tiny_entries(entries)

    def draw_real_integers(self, low: int, high: int, *shape: int) -> Array:
        return self._draw_array(
            _integers(int(low), int(high)),
            shape,
            lambda bulk: bulk.draw_real_integers(low, high, *shape),
        ).clip(low, high)

    def draw_mask(self, probability: float, *shape: int) -> Array:
        return self._draw_array(
            _booleans(probability), shape, lambda bulk: bulk.draw_mask(probability, *shape)
        ).astype(bool)

    def draw_indices(self, count: int, size: int) -> Array:
        return self.draw_naturals(count, size).astype(int)

    def draw_permutation(self, count: int) -> Array:
        return np.argsort(self.draw_naturals(4 * count + 1, count), kind="stable")

    def _draw_array(
        self,
        entries: st.SearchStrategy[float],
        shape: tuple[int, ...],
        generate_bulk: Callable[[RandomSource], Array],
    ) -> Array:
        """Return a float64 array of draws from `entries`, completed by `generate_bulk`."""
        array = np.zeros(shape)
        drawn_count = min(array.size, self._remaining_entries)
        self._remaining_entries -= drawn_count
        drawn = [self._draw(entries) for _ in range(drawn_count)]
        # The simplest seed stands for zeros, so that a large array shrinks to them as well.
        if drawn_count < array.size and any(seed := self._draw(_SEEDS)):
            array[...] = generate_bulk(RandomSource(seed.hex()))
        array.flat[:drawn_count] = drawn
        return array


def values_from_source[T](build: Callable[[RandomSource], T]) -> st.SearchStrategy[T]:
    """The values that `build` returns when Hypothesis makes each of its random choices."""
    # Hypothesis follows each example with five that copy one draw over another of the same type.
    # Here that copies an entry over a size or a family, which mostly gives a degenerate problem.
    # It leaves the draws inside a dictionary alone.
    singletons = st.dictionaries(st.builds(int), _built_values(build), min_size=1, max_size=1)
    return singletons.map(itemgetter(0))


@st.composite
def _built_values[T](draw: st.DrawFn, build: Callable[[RandomSource], T]) -> T:
    with np.errstate(all="ignore"):
        return build(HypothesisSource(draw))


def _rescale_tiny_entries(array: Array) -> Array:
    """Return `array` with each entry under `_MIN_MAGNITUDE` replaced by its mantissa."""
    return np.where(np.abs(array) < _MIN_MAGNITUDE, np.frexp(array)[0], array)
