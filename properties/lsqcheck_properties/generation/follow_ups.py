"""Problems that closely resemble the previous one, to expose faulty caches and warm starts."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from lsqcheck_properties.generation.shapes import has_few_shapes
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, Dtype, cast_array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource

# A solver that compiles for each shape pays for every new one, so only small shapes change.
_MAX_SIZE_FOR_ROW_CHANGE = 500
_MAX_SIZE_FOR_COLUMN_CHANGE = 60


def draw_follow_up(
    source: RandomSource,
    previous: Problem,
    fresh: Problem,
    dtypes: Sequence[Dtype],
    contract: Contract,
) -> Problem:
    """Return `previous` with a change that an incomplete cache key would miss.

    `fresh` is an unrelated problem, from which one array may be taken.
    """
    is_compatible = fresh.signature == previous.signature
    is_dense = previous.input_format.container == "dense"
    layout = "reused" if is_dense and source.draw_boolean(0.5) else "c"
    if previous.forms:
        name = source.choose(list(previous.arrays))
        changed = previous.replace_arrays(**{name: fresh.arrays[name]}) if is_compatible else fresh
        input_format = msgspec.structs.replace(previous.input_format, layout=layout)
        return replace(changed, input_format=input_format)
    A, b = previous.A.copy(), previous.b.copy()
    is_square = A.shape[0] == A.shape[1] > 1
    float_dtypes = [dtype for dtype in dtypes if dtype not in ("int64", "rational")]
    may_change_rows = A.size <= _MAX_SIZE_FOR_ROW_CHANGE and not has_few_shapes(contract)
    may_change_columns = may_change_rows and A.size <= _MAX_SIZE_FOR_COLUMN_CHANGE
    match source.draw_integer(0, 16 if is_square else 14):
        case 0 | 1 if is_compatible:
            b = fresh.b
        case 2 if is_compatible:
            A = fresh.A
        case 3:
            _perturb_in_place(source, b)
        case 4:
            first, second = source.draw_index_pair(len(A))
            A[[first, second]] = A[[second, first]]
        case 5:
            A = A.T.copy() if is_square else A[:, ::-1].copy()
        case 6:
            A *= source.choose((-1, 2))
        case 7:
            pass  # The same problem: the caller may have overwritten a cached result.
        case 8 | 12 if may_change_rows:  # One row more or fewer.
            rows = np.arange(max(len(A) + source.choose((1, -1, -1)), 1)) % len(A)
            A, b = A[rows], b[rows[::-1] if source.draw_boolean(0.4) else rows]
        case 9 if may_change_columns and A.shape[1] > 1:
            A = A[:, :-1].copy()
        case 10 if may_change_columns:  # The same bytes in another shape.
            A = A.reshape(A.shape[::-1])
            b = b[np.arange(len(A)) % len(b)]
        case 11 if len(float_dtypes) > 1:
            dtype = source.choose(float_dtypes)
            A, b = cast_array(A, dtype), cast_array(b, dtype)
        case 15 | 16 if (
            is_dense and "layouts" not in contract.skip
        ):  # The same bytes in the other order.
            A, layout = A.T.copy(), "c" if "fortran" in previous.input_format.layout else "fortran"
        case _:
            _perturb_in_place(source, A)
    input_format = msgspec.structs.replace(previous.input_format, layout=layout)
    return replace(previous, arrays={"A": A, "b": b}, input_format=input_format)


def _perturb_in_place(source: RandomSource, array: Array) -> None:
    """Change every entry of `array` slightly, or one entry by its own size."""
    if array.dtype.kind in "fc" and source.draw_boolean(0.5):
        array *= 1 + source.draw_epsilon() * source.draw_real_normal(*array.shape)
    else:
        index = source.draw_integer(0, array.size - 1)
        array.flat[index] += array.flat[index] or 1
