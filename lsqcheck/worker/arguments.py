"""A call's input, and the arguments that are built from it: memory layouts and SciPy's types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# For each memory layout that is a view: the step, or the number of unused entries, on each axis.
_STEPS = {"strided": (2, 3, 2), "reversed": (-1, -1, -1), "flipped": (-1, 1, 1)}
_PADDINGS = {"padded": (2, 2, 2), "padded-fortran": (2, 2, 2), "offset": (1, 0, 0)}
# Fills the memory around a view, so that a solver which ignores strides gets a wrong result.
_PADDING_VALUE = 77
# Under this layout, the solver gets the dense arrays of the request themselves.
NO_COPY_LAYOUT = "no-copy"


class Request(NamedTuple):
    """The input of one call.

    The first two `arrays` are passed by position, and the rest by name. A boolean array only marks
    a form of problem, and is not passed. "A" may be a SciPy sparse array, which is never densified.
    """

    arrays: dict[str, Any]
    x_shape: tuple[int, ...]
    layout: str = "c"
    container: str = "dense"
    call_variants: tuple[str, ...] = ()

    @property
    def dtype(self) -> Any:
        return self.arrays["b"].dtype


def is_sparse(value: Any) -> bool:
    """Return True for a SciPy sparse array, without importing SciPy."""
    return hasattr(value, "tocsr")


def build_arguments(request: Request, previous: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the solver's arguments by name: copies of the request's arrays, in its input format.

    `previous` holds the arguments of the previous call, for the layout "reused".
    """
    passed = {name: array for name, array in request.arrays.items() if array.dtype != bool}
    dense = {name: array for name, array in passed.items() if array.ndim and not is_sparse(array)}
    arguments = {**passed, **apply_layout(dense, request.layout, previous)}
    arguments.update({name: array.item() for name, array in passed.items() if not array.ndim})
    if request.container == "operator":
        arguments["A"] = convert_to_operator(arguments["A"])
    elif request.container != "dense":
        arguments["A"] = convert_to_sparse(arguments["A"], request.container, request.call_variants)
    elif request.call_variants:
        arguments["quirks"] = request.call_variants
    return arguments


def find_mutated_arguments(request: Request, arguments: dict[str, Any]) -> list[str]:
    """Return the names of the `arguments` whose values differ from the request's after a call.

    Sorting a sparse array's indices or summing its duplicates does not change its value.
    """
    return [
        name
        for name, original in request.arrays.items()
        if (isinstance(arguments.get(name), np.ndarray) or is_sparse(arguments.get(name)))
        and not _has_equal_values(original, arguments[name])
    ]


def _has_equal_values(original: Any, argument: Any) -> bool:
    """Return True if the shapes and all entries are equal, where NaN equals NaN."""
    if original.shape != argument.shape:
        return False
    if is_sparse(original):
        return not (original != argument).nnz
    if is_sparse(argument):
        argument = argument.toarray()
    differs = original != argument
    if not differs.any():
        return True
    are_both_nan = (original != original) & (argument != argument)
    return not (differs & ~are_both_nan).any()


def apply_layout(
    arrays: dict[str, Any], layout: str, previous: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Return copies of the dense `arrays` in a memory layout.

    `layout` is one name for all arrays, or one for the first and one for the rest, as in
    "fortran+c". Under "reused", the values are written into the `previous` copies if they fit.
    """
    if layout == NO_COPY_LAYOUT:
        return arrays
    if layout == "shared":
        return copy_into_shared_buffer(arrays)
    if (
        layout == "reused"
        and previous
        and all(is_reusable_buffer(array, previous.get(name)) for name, array in arrays.items())
    ):
        for name, array in arrays.items():
            previous[name][...] = array
        return {name: previous[name] for name in arrays}
    if layout in ("c", "reused"):
        return {name: array.copy() for name, array in arrays.items()}
    layouts = layout.split("+")
    return {
        name: copy_with_layout(array, layouts[-1] if index else layouts[0])
        for index, (name, array) in enumerate(arrays.items())
    }


def copy_with_layout(array: Any, layout: str) -> Any:
    """Return a copy of `array` with the order, strides, padding and writability of `layout`."""
    axes = list(zip(array.shape, _STEPS.get(layout, (1, 1, 1)), _PADDINGS.get(layout, (0, 0, 0))))
    buffer_shape = [size * abs(step) + padding for size, step, padding in axes]
    view = np.full(buffer_shape, _PADDING_VALUE, array.dtype, "F" if "fortran" in layout else "C")
    if layout in _STEPS or layout in _PADDINGS:
        view = view[tuple(slice(padding or None, None, step) for _, step, padding in axes)]
    view[...] = array
    view.flags.writeable = layout != "read-only"
    return view


def copy_into_shared_buffer(arrays: dict[str, Any]) -> dict[str, Any]:
    """Return copies of `arrays`, of which the first two are adjacent columns of one matrix."""
    copies = {name: array.copy() for name, array in arrays.items()}
    (A_name, A), (b_name, b) = list(arrays.items())[:2]
    if A.size and b.size and A.dtype == b.dtype:
        buffer = np.ascontiguousarray(np.hstack([A.reshape(len(A), -1), b.reshape(len(b), -1)]))
        column_count = A.size // len(A)
        copies[A_name] = buffer[:, :column_count].reshape(A.shape)
        copies[b_name] = buffer[:, column_count:].reshape(b.shape)
    return copies


def is_reusable_buffer(array: Any, buffer: Any) -> bool:
    """Return True if `buffer` is a writable array with the shape and dtype of `array`."""
    return (
        isinstance(buffer, np.ndarray)
        and (buffer.shape, buffer.dtype) == (array.shape, array.dtype)
        and bool(buffer.flags.writeable)
    )


def convert_to_sparse(A: Any, container: str, call_variants: Sequence[str] = ()) -> Any:
    """Return a copy of A as a "csr", "csc" or "coo" array, with exactly the same value.

    For a dense A, the result is in canonical form except for the `call_variants`.
    """
    import scipy.sparse

    if is_sparse(A):
        return A.asformat(container, copy=True)
    matrix = A.T if container == "csc" else A
    is_stored = matrix != 0
    if "stored-zeros" in call_variants:  # Two thirds of the zeros are stored.
        is_stored |= np.arange(matrix.size).reshape(matrix.shape) % 3 != 2
    major, minor = np.nonzero(is_stored)
    values = matrix[major, minor]
    if "duplicates" in call_variants:  # Every other entry is stored as two halves: an exact sum.
        split = np.flatnonzero(np.isfinite(values))[::2]
        halves = values[split] // 2 if values.dtype.kind == "i" else values[split] * 0.5
        values[split] -= halves
        major, minor = np.r_[major, major[split]], np.r_[minor, minor[split]]
        values = np.concatenate([values, halves])
    order = np.lexsort((-minor if "unsorted" in call_variants else minor, major))
    if container == "coo" and "unsorted" in call_variants:
        order = np.r_[order[1::2], order[::2]][::-1]
    index_dtype = np.int64 if "int64-indices" in call_variants else np.int32
    values = values[order]
    major, minor = major[order].astype(index_dtype), minor[order].astype(index_dtype)
    if container == "coo":
        return scipy.sparse.coo_array((values, (major, minor)), shape=A.shape)
    index_pointers = np.searchsorted(major, np.arange(len(matrix) + 1)).astype(index_dtype)
    sparse_type = getattr(scipy.sparse, f"{container}_array")
    return sparse_type((values, minor, index_pointers), shape=A.shape)


def convert_to_operator(A: Any) -> Any:
    """Return a `LinearOperator` that multiplies by A and by its adjoint, and exposes no entry."""
    import scipy.sparse.linalg

    adjoint = A.conj().T if A.dtype.kind == "c" else A.T
    return scipy.sparse.linalg.LinearOperator(
        A.shape,
        matvec=lambda x: A @ x,
        rmatvec=lambda y: adjoint @ y,
        matmat=lambda X: A @ X,
        rmatmat=lambda Y: adjoint @ Y,
        dtype=A.dtype,
    )
