"""One module for each file format. A file opens as named arrays, a table, or text with a header."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lsqcheck.datasets.dataset import FileOptions
from lsqcheck.datasets.errors import prefix_errors
from lsqcheck.datasets.formats.arrays import (
    NamedArrays,
    match_array_names,
    open_mat,
    open_npy,
    open_npz,
)
from lsqcheck.datasets.formats.matrix_market import is_matrix_market
from lsqcheck.datasets.formats.nist import is_nist
from lsqcheck.datasets.formats.spreadsheet import SPREADSHEET_SUFFIXES, SpreadsheetReader
from lsqcheck.datasets.formats.text import DelimitedReader, TextFile, open_text
from lsqcheck.datasets.tables.rows import ProgressCallback
from lsqcheck.datasets.tables.table import Table

_ARRAY_OPENERS = {".npy": open_npy, ".npz": open_npz, ".mat": open_mat}

type FileContents = NamedArrays | Table | TextFile
"""A TextFile is in a format with its own header: Matrix Market or NIST's."""


@contextmanager
def open_file(
    path: Path, options: FileOptions, progress: ProgressCallback | None = None
) -> Iterator[FileContents]:
    """Open a file of any supported format. Errors in the block are prefixed with `path`."""
    suffix = path.suffix.lower()
    with prefix_errors(path):
        if suffix in _ARRAY_OPENERS:
            with _ARRAY_OPENERS[suffix](path) as arrays:
                ignored = {*options.ignore_array, *match_array_names(arrays, options.ignore_array)}
                yield {name: load for name, load in arrays.items() if name not in ignored}
        elif suffix in SPREADSHEET_SUFFIXES:
            yield Table(SpreadsheetReader(path, options, progress), options)
        else:
            with open_text(path, options, progress) as file:
                # A list of entries that has lost its header would be misread as a valid table.
                if suffix == ".mtx" or is_matrix_market(file) or is_nist(file):
                    yield file
                else:
                    yield Table(DelimitedReader(file, options), options)
