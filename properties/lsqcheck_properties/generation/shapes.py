"""The shapes of the seeded sweep, in size classes of similar cost.

The list is finite because a solver may compile code for each new shape.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lsqcheck_properties.forms import FORMS
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Dtype

Shape = tuple[int, int]


class SizeClass(NamedTuple):
    """`weight` is its share of the sweep. A series of problems has one shape and dtype."""

    weight: int
    series_length: int
    few_shapes_count: int


MAX_ENTRIES = 20_000_000
# The size of every batch, and the number of columns of every matrix b, under `has_few_shapes`.
FEW_SHAPES_LENGTH = 3
SIZE_CLASSES = {
    "tiny": SizeClass(1100, 6, 16),
    "small": SizeClass(3900, 6, 14),
    "medium": SizeClass(1310, 4, 8),
    "tall": SizeClass(840, 3, 6),
    "broad": SizeClass(245, 2, 4),
    "blocked": SizeClass(30, 1, 2),
    "vast": SizeClass(45, 1, 3),
}

# Sizes on and just past the block sizes and thresholds that implementations use.
_MEDIUM_COLUMNS = (9, 10, 11, 12, 13, 15, 16, 17, 20, 24, 25, 26, 31, 32)
_BROAD_COLUMNS = (33, 40, 48, 52, 53, 64, 65, 80, 104, 129)
_TALL_ROWS = (100, 101, 127, 128, 129, 200, 255, 256, 257, 300, 500, 511, 513, 777, 1000)
_TALLER_ROWS = (1001, 1023, 1024, 1025, 1500, 2000, 2048, 2049, 2500, 3001, 4096, 4097, 5003)
_VAST = (
    *[(8193, 3), (10001, 5), (16385, 2), (20000, 4), (32769, 3), (50001, 2), (65537, 2)],
    *[(100003, 2), (3, 1025), (6, 2049), (2, 5003), (1100, 30), (2100, 33), (520, 500)],
)
# LAPACK's blocked code starts past 128 columns.
_BLOCKED = ((133, 131), (170, 165), (330, 162), (208, 208), (270, 257), (164, 270), (140, 260))

# Rational solvers slow down sharply with size, and have no rounding error for size to expose.
_MAX_RATIONAL_RANK, _MAX_RATIONAL_ENTRIES = 10, 260
# Complex arithmetic costs the oracle eight times as much as real arithmetic.
_MAX_COMPLEX_RANK = 130


def has_few_shapes(contract: Contract) -> bool:
    """Return True if `contract` skips "many-shapes", as for a solver that compiles each shape."""
    return "many-shapes" in contract.skip


def _list_default_shapes() -> list[Shape]:
    """Return every shape of the sweep under a contract without size limits."""
    shapes = [(m, n) for n in range(1, 9) for m in range(1, 21) if m <= 12 or m % 4 == n % 4]
    shapes += [(20, 8), (17, 2), (1, 12), (2, 9), (3, 20), (4, 16), (5, 11), (7, 10), (8, 17)]
    shapes += [(m, 1 + (m + step) % 8) for m in (23, 24, 31, 32, 33, 50, 64, 65) for step in (0, 3)]
    for n in _MEDIUM_COLUMNS:
        shapes += [(n, n), (n + 1, n), (2 * n, n), (3 * n + 1, n), (n - 1 if n % 2 else n // 2, n)]
    for n in _BROAD_COLUMNS:
        shapes += [(n, n), (n + 3, n), (2 * n + 1, n), (n // 2 + 1, n)]
    for index, m in enumerate(_TALL_ROWS):
        shapes += [(m, 1 + index % 3), (m, 4 + index % 5), (m, 9 + index % 12)]
    for index, m in enumerate(_TALLER_ROWS):
        shapes += [(m, 1 + index % 2), (m, 3), (m, 4 + index % 7)]
    shapes += [(1, 70), (2, 100), (3, 257), (5, 64), (8, 130), (12, 300), (4, 513)]
    return [*shapes, (256, 128), *_BLOCKED, *_VAST]


def get_size_class(m: int, n: int) -> str:
    """Return the name of the size class of an m x n matrix."""
    longer, shorter = max(m, n), min(m, n)
    if longer <= 4:
        return "tiny"
    if longer <= 20 and shorter <= 8:
        return "small"
    if longer > 6000 or n > 600 or shorter > 300 or (shorter > 32 and longer > 1000):
        return "vast"
    if shorter > 32:
        return "blocked" if shorter > 130 else "broad"
    return "tall" if longer >= 100 else "medium"


@cache
def get_shapes_by_size_class(contract: Contract) -> dict[str, tuple[Shape, ...]]:
    """Return the shapes that `contract` allows, for each class that has any.

    A shape past the maximum rows or columns of the contract or its forms is cropped to them.
    """
    min_rows, min_columns = contract.min_rows or 1, contract.min_cols or 1
    candidates = [
        shape
        for shape in _list_default_shapes()
        if any(is_affordable_shape(shape, dtype) for dtype in contract.dtype)
    ]
    if min_rows * min_columns > 1:
        candidates += _generate_shapes_at_minimum(min_rows, min_columns)
    max_rows, max_columns = contract.max_rows or MAX_ENTRIES, contract.max_cols or MAX_ENTRIES
    for form in (FORMS[name] for name in contract.forms):  # A user's minimum overrides these.
        max_rows = min(max_rows, max(form.max_row_count or max_rows, min_rows))
        max_columns = min(max_columns, max(form.max_column_count or max_columns, min_columns))
    cropped = {(min(m, max_rows), min(n, max_columns)) for m, n in candidates}
    shapes: dict[str, tuple[Shape, ...]] = dict.fromkeys(SIZE_CLASSES, ())
    for m, n in sorted(cropped, key=lambda shape: (shape[0] * shape[1], shape)):
        if contract.allows_shape(m, n):
            shapes[get_size_class(m, n)] += ((m, n),)
    if has_few_shapes(contract):
        for name, size_class in SIZE_CLASSES.items():
            shapes[name] = _select_shapes(shapes[name], size_class.few_shapes_count)
    return {size_class: shapes[size_class] for size_class in shapes if shapes[size_class]}


def _select_shapes(shapes: tuple[Shape, ...], count: int) -> tuple[Shape, ...]:
    """Return about `count` of `shapes`: some wide and the rest not, each spread over the sizes."""
    if len(shapes) <= count:
        return shapes
    wide = [(m, n) for m, n in shapes if m < n]
    other = [(m, n) for m, n in shapes if m >= n]
    wide_count = max(count * len(wide) // len(shapes), 1)
    return tuple(
        shape
        for group, group_count in ((wide, wide_count), (other, max(count - wide_count, 1)))
        for shape in group[:: -max(math.ceil(len(group) / group_count), 1)]
    )


def _generate_shapes_at_minimum(min_rows: int, min_columns: int) -> Iterator[Shape]:
    """Yield tall, square and wide shapes near these minima, which may exceed all default shapes."""
    for n in {min_columns, min_columns + 1, *(n for n in (3, 5, 8, 20) if n > min_columns)}:
        row_counts = [max(m, min_rows + m % 3) for m in (n, n + 3, 2 * n, n // 2 + 1)]
        if min(row_counts) * n > MAX_ENTRIES:
            row_counts = [min_rows]
        yield from ((m, n) for m in row_counts if m * n <= MAX_ENTRIES)


def is_affordable_shape(shape: Shape, dtype: Dtype) -> bool:
    """Return True if problems of this shape are cheap enough to generate in `dtype`."""
    if dtype == "rational":
        return min(shape) <= _MAX_RATIONAL_RANK and shape[0] * shape[1] <= _MAX_RATIONAL_ENTRIES
    return min(shape) <= _MAX_COMPLEX_RANK or not PRECISIONS[dtype].is_complex
