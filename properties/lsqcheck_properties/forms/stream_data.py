"""What the streaming forms share: their limits, and data with the events that break updates."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lsqcheck_properties.model.dtypes import Array, get_max_exponent, to_double
from lsqcheck_properties.model.problem import Form, Problem
from lsqcheck_properties.model.random_source import RandomSource

# Each step fits one right-hand side of a dense matrix, without constraints.
_EXCLUDED_FIELDS = (
    *("polynomial", "nonnegative", "bounds", "equality", "warm_start"),
    *("multi_rhs", "empty", "non_finite", "sparse", "operator", "batched"),
)
# From this length on, a stream tests for drift. It is mostly well-conditioned, since an
# ill-conditioned step costs a verdict of its own.
LONG_STREAM_ROW_COUNT = 200
_MAX_SHORT_ROW_COUNT = 48
_FULL_LENGTH_PROBABILITY = 0.1
_MAX_PHASE_LENGTH = 24
_EVENT_COUNTS = (0, 1, 1, 1, 2, 3)
_EXTENSION_PROBABILITY = 0.8


def create_stream_form(*other_streams: str) -> Callable[..., Form]:
    """Return the constructor of a streaming form that cannot be combined with `other_streams`."""
    return partial(
        Form,
        reduce=lambda standard_form, _: standard_form,
        requires_real_dtype=True,
        is_solve_keyword=False,
        excluded_fields=(*other_streams, *_EXCLUDED_FIELDS),
        max_row_count=5_000,
        max_column_count=8,
    )


def generate_stream_data(
    source: RandomSource, problem: Problem, removes_rows: bool = True
) -> tuple[Array, Array]:
    """Return A and b of a stream that starts with the rows of `problem`, with events applied.

    A long stream has events only if it `removes_rows`, since their effect must end.
    """
    A, b = (to_double(array).copy() for array in problem)
    if len(b) > _MAX_SHORT_ROW_COUNT and not source.draw_boolean(_FULL_LENGTH_PROBABILITY):
        row_count = source.draw_integer(_MAX_SHORT_ROW_COUNT // 2, _MAX_SHORT_ROW_COUNT)
        A, b = A[:row_count], b[:row_count]
    m, n = A.shape
    if m >= LONG_STREAM_ROW_COUNT:
        A, b = _generate_noisy_rows(source, m, n)
    elif m < 4 * n and source.draw_boolean(_EXTENSION_PROBABILITY):
        new_A, new_b = _generate_noisy_rows(source, source.draw_integer(2, 3 * n + 4), n)
        A = np.vstack([A, np.ldexp(new_A, get_max_exponent(A))])
        b = np.concatenate([b, np.ldexp(new_b, get_max_exponent(b))])
    if problem.dtype != "int64" and (removes_rows or m < LONG_STREAM_ROW_COUNT):
        for _ in range(source.choose(_EVENT_COUNTS)):
            start = source.draw_integer(0, len(b) - 1)
            length = source.draw_integer(1, _MAX_PHASE_LENGTH)
            source.choose(_EVENTS)(source, A, b, slice(start, start + length))
    return A, b


def _generate_noisy_rows(source: RandomSource, m: int, n: int) -> tuple[Array, Array]:
    """Return well-conditioned rows, with b = Ax plus noise."""
    A = source.draw_entries(m, n)
    noise = source.draw_entries(m) * source.choose((1, 0, 2.0**-10))
    return A, (A * source.draw_integers(3, n)).sum(axis=1) + noise


def _draw_factor(source: RandomSource) -> float:
    """Return a factor from 30 up to one whose square is past 1 / eps. It is no power of two."""
    return 3.0 ** source.draw_integer(3, source.mantissa_bits * 2 // 5)


def _add_outlier(source: RandomSource, A: Array, b: Array, rows: slice) -> None:
    """Make the first of `rows` huge: in one entry of A, in b, or throughout."""
    factor, location = _draw_factor(source), source.choose(("entry", "response", "row"))
    if location == "entry":
        A[rows.start, source.draw_index(A.shape[1])] = factor * np.abs(A).max()
    elif location == "response":
        b[rows.start] = factor * np.abs(b).max()
    else:
        A[rows.start] *= factor
        b[rows.start] *= factor


def _shift_level(source: RandomSource, A: Array, b: Array, rows: slice) -> None:
    """Add an offset to `rows` of b, or of one column of A."""
    values = b if source.draw_boolean(0.5) else A[:, source.draw_index(A.shape[1])]
    values[rows] += _draw_factor(source) * np.abs(values).max()


def _change_scale(source: RandomSource, A: Array, b: Array, rows: slice) -> None:
    """Scale the rows from the start of `rows` on: in one step, or by a gradual decay."""
    exponent = source.draw_integer(4, source.mantissa_bits // 2) * source.choose((-1, 1))
    progress = (np.arange(len(b)) - rows.start + 1) / source.choose((1, rows.stop - rows.start))
    exponents = (progress.clip(0, 1) * exponent).astype(int)
    A[:], b[:] = np.ldexp(A, exponents[:, None]), np.ldexp(b, exponents)


def _make_collinear(source: RandomSource, A: Array, _: Array, rows: slice) -> None:
    """Make one column, in `rows`, constant or a multiple of another; exactly or nearly."""
    first, second = source.draw_index_pair(A.shape[1])
    collinear = source.choose((2 * A[rows, second], A[rows.start, first], 0.0))
    A[rows, first] = collinear + A[rows, first] * source.choose((0, source.draw_epsilon()))


def _add_leading_zeros(source: RandomSource, A: Array, b: Array, rows: slice) -> None:
    """Set the first rows of A, of b or of both to zero."""
    for array in source.choose(((A, b), (A,), (b,))):
        array[: min(rows.stop - rows.start, len(b) // 2)] = 0


def _repeat_row(_: RandomSource, A: Array, b: Array, rows: slice) -> None:
    """Repeat the first of `rows` throughout them, as a stalled sensor does."""
    A[rows], b[rows] = A[rows.start], b[rows.start]


_EVENTS = (
    _add_outlier,
    _add_outlier,
    _shift_level,
    _change_scale,
    _make_collinear,
    _add_leading_zeros,
    _repeat_row,
)
