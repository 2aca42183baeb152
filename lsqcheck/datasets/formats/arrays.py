"""Files of named arrays: NumPy's .npy and .npz, and MATLAB's .mat. Nothing is unpickled.

SciPy reads .mat up to version 7, and version 7.3 is HDF5.
"""

import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.errors import quote_names, quote_text, translate_reader_errors
from lsqcheck.datasets.limits import check_size, check_sparse_size
from lsqcheck.errors import UsageError

type NamedArrays = dict[str, Callable[[], Any]]
"""A function that loads each of a file's arrays, by name."""

_NUMERIC_KINDS = "biufc"
type _NamedLoader = tuple[str, Callable[[], Any]]

_NUMERIC_CLASS = re.compile(r"double|single|logical|sparse|u?int\d+")
# The major versions that scipy.io.matlab.matfile_version reports.
_VERSION_4, _VERSION_7_3 = 0, 2


@contextmanager
def open_npy(path: Path) -> Iterator[NamedArrays]:
    """Yield a loader for the array in the .npy file `path`, keyed by the file's stem."""
    with translate_reader_errors("a .npy file", "save it with numpy.save"):
        yield {path.stem: partial(_load_npy, lambda: path.open("rb"))}


@contextmanager
def open_npz(path: Path) -> Iterator[NamedArrays]:
    """Yield a loader by name for each array in `path`, or for its one SciPy sparse matrix."""
    with (
        translate_reader_errors("a .npz file", "save it with numpy.savez"),
        zipfile.ZipFile(path) as archive,
    ):
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if {"format", "shape", "data"} <= members.keys():
            from scipy.sparse import load_npz

            yield {path.stem: partial(load_npz, path)}
        else:
            yield {
                name: partial(_load_npy, partial(archive.open, member))
                for name, member in members.items()
            }


def _load_npy(open_member: Callable[[], IO[bytes]]) -> NDArray[Any]:
    """Load one array in .npy format, after checking the shape and dtype in its header."""
    npy = np.lib.format
    with open_member() as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        _check_shape(shape)
        if dtype.kind not in _NUMERIC_KINDS:
            content = "Python objects, which are never unpickled" if dtype.hasobject else dtype
            raise UsageError(f"the array holds {content}; save it as floats")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _check_shape(shape: tuple[int, ...]) -> None:
    """Raise UsageError unless `shape` has at most two axes and is within the size limits."""
    if len(shape) > 2:
        raise UsageError(f"an array of shape {shape} is not a matrix; reshape it")
    row_count, column_count = (*shape, 1, 1)[:2]
    if row_count == 1:  # MATLAB has no vectors, so a long b may be stored as one row.
        row_count, column_count = column_count, 1
    check_size(row_count, column_count)


def match_array_names(
    arrays: NamedArrays, names: Collection[str], *, swap_case: bool = False
) -> list[str]:
    """Return the arrays that have one of `names`, perhaps as a field of a struct.

    With `swap_case`, the names are tried in the opposite letter case if nothing matches.
    """
    matches = [name for name in arrays if name.rpartition(".")[2] in names]
    if swap_case and not matches:
        return match_array_names(arrays, [name.swapcase() for name in names])
    return matches


def select_array(
    arrays: NamedArrays, requested: str | None, default_names: Collection[str], advice: str
) -> str:
    """Return the name of the requested array, else of the only one, else the one default name."""
    if not arrays:
        raise UsageError("the file holds no array of numbers; save the data as a plain matrix")
    if requested in arrays:
        return requested
    if requested:
        matches = match_array_names(arrays, [requested])
        cause = f"there is no array {quote_text(requested)}"
    else:
        matches = list(arrays)
        if len(matches) > 1:
            matches = match_array_names(arrays, default_names, swap_case=True)
        cause = "cannot tell which array to use"
    if len(matches) != 1:
        raise UsageError(f"{cause} among {quote_names(arrays)}; {advice}")
    return matches[0]


def reject_entries(is_invalid: NDArray[np.bool_], array_name: str, reason: str) -> None:
    """Raise a UsageError that locates the first invalid entry, if there is one."""
    if not is_invalid.any():
        return
    position = [i + 1 for i in np.unravel_index(np.argmax(is_invalid), is_invalid.shape)]
    if is_invalid.size == max(is_invalid.shape):
        location = f"entry {max(position)}"
    else:
        location = "row {}, column {}".format(*position)
    raise UsageError(f"{location} of {quote_text(array_name)} {reason}")


def load_dense_array(arrays: NamedArrays, name: str) -> NDArray[Any]:
    """Return the array `name` as a dense, nonempty array of numbers in native byte order."""
    value = arrays[name]()
    _check_shape(np.shape(value))
    if hasattr(value, "toarray"):
        check_sparse_size(math.prod(value.shape), value.nnz)
        # SciPy trusts the stored indices, and would write outside the array.
        if hasattr(value, "check_format"):
            value.check_format(full_check=True)
        value = value.toarray()
    array = np.atleast_1d(value)
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise UsageError(f"{quote_text(name)} is not an array of numbers; save it as floats")
    if not array.size:
        raise UsageError(f"{quote_text(name)} is empty")
    return np.asarray(array, np.int64 if array.dtype == bool else array.dtype.newbyteorder("="))


@contextmanager
def open_mat(path: Path) -> Iterator[NamedArrays]:
    """Yield a loader by name for each array in the MATLAB file `path`, of version 4 to 7.3."""
    from scipy.io.matlab import matfile_version, varmats_from_mat

    with path.open("rb") as file, translate_reader_errors("a MATLAB file", "save it with save -v7"):
        version = matfile_version(file)[0]
        if version == _VERSION_7_3:
            with _import_h5py().File(file) as root:
                yield dict(_iter_hdf5_arrays(root))
        elif version == _VERSION_4:
            yield dict(_iter_mat_arrays(file))
        else:
            # Each variable is read separately, so that an unreadable object affects no other.
            # The data that an object refers to have no name.
            variables = [variable for name, variable in varmats_from_mat(file) if name]
            yield dict(pair for variable in variables for pair in _iter_mat_arrays(variable))


def _import_h5py() -> Any:
    """Return the h5py module, or raise UsageError if it is not installed."""
    try:
        import h5py
    except ModuleNotFoundError:
        raise UsageError(
            "a MAT 7.3 file needs h5py, which is not installed because it has no build for "
            "Python 3.15; save the file with save -v7, or run lsqcheck under Python 3.14"
        ) from None
    return h5py


def _iter_mat_arrays(file: IO[bytes]) -> Iterator[_NamedLoader]:
    """Yield each numeric array of a file up to version 7, those in a scalar struct included."""
    from scipy.io import loadmat, whosmat

    def load_variable(name: str, shape: tuple[int, ...]) -> Any:
        """Validate `shape`, and return the variable `name` from the MATLAB file."""
        _check_shape(shape)
        return loadmat(file, variable_names=[name], spmatrix=False)[name]

    try:
        variables = whosmat(file)
    except TypeError:  # SciPy cannot list an object, such as a string or a table.
        return
    for name, shape, matlab_class in variables:
        if _NUMERIC_CLASS.fullmatch(matlab_class):
            yield name, partial(load_variable, name, shape)
        elif matlab_class == "struct" and math.prod(shape) == 1:
            # The SuiteSparse collection stores Problem.A and Problem.b.
            struct = load_variable(name, shape)[0, 0]
            for field in getattr(struct, "dtype", np.dtype(float)).names or ():
                if struct[field].dtype.kind in _NUMERIC_KINDS:
                    yield f"{name}.{field}", partial(struct.__getitem__, field)


def _iter_hdf5_arrays(group: Any, prefix: str = "") -> Iterator[_NamedLoader]:
    """Yield each numeric array of a version 7.3 file, those in a top-level struct included."""
    hard_link = _import_h5py().HardLink
    for name in group:
        # Other links lead out of the file.
        if name.startswith("#") or not isinstance(group.get(name, getlink=True), hard_link):
            continue
        matlab_class = np.bytes_(group[name].attrs.get("MATLAB_class", b"double")).decode()
        if matlab_class == "struct" and not prefix:
            yield from _iter_hdf5_arrays(group[name], f"{name}.")
        elif _NUMERIC_CLASS.fullmatch(matlab_class):
            yield prefix + name, partial(_load_hdf5_array, group[name])


def _load_hdf5_array(node: Any) -> Any:
    """Return the array at `node`. MATLAB stores it transposed, and a complex number as a pair."""
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if "MATLAB_sparse" in node.attrs:
        from scipy.sparse import csc_array

        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        _check_shape(shape)
        if "data" not in node:
            return csc_array(shape)
        data, indices, pointers = (_load_hdf5_array(node[key]) for key in ("data", "ir", "jc"))
        return csc_array((data, indices.astype(np.int64), pointers.astype(np.int64)), shape)
    _check_shape(node.shape[::-1])
    array = node[()].T
    return array["real"] + 1j * array["imag"] if array.dtype.names else array
