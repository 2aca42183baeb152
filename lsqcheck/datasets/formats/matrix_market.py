"""Matrix Market files. SciPy's reader would round the decimals to float64."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.errors import omit_option_advice, quote_text
from lsqcheck.datasets.exact import ExactColumn, ExactMatrix, build_ones_column
from lsqcheck.datasets.formats.text import TextFile, open_body_table
from lsqcheck.datasets.limits import check_size, check_sparse_size
from lsqcheck.datasets.tables.columns import read_columns
from lsqcheck.datasets.tables.notation import Notation
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError
from lsqcheck_oracle import ComplexFraction, ScaledColumns

_BANNER = re.compile(
    r"%+matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|complex|pattern)"
    r" (general|symmetric|skew-symmetric|hermitian)"
)
_VALUE_COLUMNS = {"pattern": [], "complex": ["real part", "imaginary part"]}
# The signs that the real and imaginary parts take across the diagonal.
_MIRROR_SIGNS = {"symmetric": (1, 1), "skew-symmetric": (-1, -1), "hermitian": (1, -1)}


def is_matrix_market(file: TextFile) -> bool:
    """Return True if one of the first lines of `file` has the Matrix Market banner."""
    return any("%matrixmarket" in line.lower() for line in file.head)


@omit_option_advice()
def read_matrix_market(file: TextFile) -> ExactMatrix:
    """Return the real or complex matrix in `file` as a dense matrix, without rounding."""
    parts = read_matrix_parts(file, lambda table: read_columns(table, table.columns, Notation()))
    if len(parts) == 1:
        return parts[0]
    is_nonzero = (parts[0].numerators != 0) | (parts[1].numerators != 0)
    real, imag = (
        part.numerators[is_nonzero].astype(object) * Fraction(1, part.denominators[0])
        for part in parts
    )
    matrix = np.full(is_nonzero.shape, ComplexFraction(0))
    matrix[is_nonzero] = np.frompyfunc(ComplexFraction, 2, 1)(real, imag)
    return matrix


def read_matrix_parts(
    file: TextFile, read_entries: Callable[[Table], list[ExactColumn]]
) -> list[ScaledColumns]:
    """Return the dense real part of the matrix and, if it is complex, the imaginary part.

    `read_entries` parses the table of indices and values below the header.
    """
    layout, field, symmetry = _parse_banner(file)
    is_sparse = layout == "coordinate"
    size_line, sizes = _parse_sizes(file, 3 if is_sparse else 2)
    m, n = sizes[:2]
    if symmetry != "general" and m != n:
        raise UsageError(f"a {symmetry} matrix is square, not {m} × {n}; correct the header")
    names = _VALUE_COLUMNS.get(field, ["value"])
    diagonal_offset = 1 if symmetry == "skew-symmetric" else 0
    if is_sparse:
        expected_count, names = sizes[2], ["row", "column", *names]
        check_sparse_size(m * n, expected_count, is_complex=field == "complex")
        if not expected_count and not any(map(str.strip, file.head[size_line:])):
            return [ScaledColumns(np.zeros((m, n), dtype=np.int64), [1] * n)]
    elif symmetry == "general":
        expected_count = m * n
    else:
        expected_count = (n - diagonal_offset) * (n - diagonal_offset + 1) // 2

    columns = read_entries(open_body_table(file, names, size_line + 1))
    entry_count = len(columns[0].numerators)
    if entry_count != expected_count:
        raise UsageError(
            f"line {size_line} declares {expected_count:,} entries, but there are "
            f"{entry_count:,}; correct it, or get a complete copy"
        )
    if is_sparse:
        i = _convert_to_indices(columns.pop(0), m, "row")
        j = _convert_to_indices(columns.pop(0), n, "column")
    elif symmetry == "general":
        j, i = np.divmod(np.arange(entry_count), m)
    else:
        j, i = np.triu_indices(n, diagonal_offset)
    parts = zip(
        columns or [build_ones_column(entry_count)],
        _MIRROR_SIGNS.get(symmetry, (0, 0)),
        strict=False,
    )
    return [_scatter_entries(values, i, j, (m, n), mirror_sign) for values, mirror_sign in parts]


def _parse_banner(file: TextFile) -> tuple[str, ...]:
    """Return the layout, field and symmetry that the first line declares."""
    first_line = next(line for line in file.head if line.strip())
    banner = _BANNER.fullmatch(" ".join(first_line.lower().split()))
    if not banner or banner.group(1, 2) == ("array", "pattern"):
        raise UsageError(
            "the first line is not a Matrix Market header such as "
            "'%%MatrixMarket matrix coordinate real general'; correct it"
        )
    return banner.groups()


def _parse_sizes(file: TextFile, size_count: int) -> tuple[int, list[int]]:
    """Return the number of the size line and its integers, checked against the limits."""
    for line_number, line in enumerate(file.head, 1):
        tokens = line.split()
        if not tokens or tokens[0].startswith("%"):
            continue
        if len(tokens) != size_count or not all(re.fullmatch(r"\d{1,99}", t) for t in tokens):
            raise UsageError(
                f"line {line_number} must hold {size_count} sizes, not {quote_text(line.strip())}"
            )
        sizes = list(map(int, tokens))
        check_size(*sizes[:2])
        if 0 in sizes[:2]:
            raise UsageError("the matrix is empty")
        return line_number, sizes
    raise UsageError("the line of sizes is missing; get a complete copy")


def _convert_to_indices(column: ExactColumn, size: int, axis_name: str) -> NDArray[np.intp]:
    """Return a column of 1-based indices up to `size` as 0-based ones."""
    numerators = column.numerators if column.denominator == 1 else column.numerators.astype(object)
    indices = numerators // column.denominator
    is_invalid = (numerators % column.denominator != 0) | (indices < 1) | (indices > size)
    if is_invalid.any():
        raise UsageError(
            f"entry {np.argmax(is_invalid) + 1} has a {axis_name} index that is not an integer "
            f"from 1 to {size}; correct it"
        )
    return np.asarray(indices - 1, dtype=np.intp)


def _scatter_entries(
    values: ExactColumn, i: NDArray[Any], j: NDArray[Any], shape: tuple[int, int], mirror_sign: int
) -> ScaledColumns:
    """Return the dense matrix with `values` at (i, j), and `mirror_sign` times them at (j, i).

    Repeated entries add up, as in SciPy and MATLAB.
    """
    numerators = values.numerators
    max_repeats = int(np.unique(i * shape[1] + j, return_counts=True)[1].max())
    if numerators.dtype == np.int64 and int(np.abs(numerators).max()) * max_repeats >= 2**63:
        numerators = numerators.astype(object)
    matrix = np.zeros(shape, dtype=numerators.dtype)
    np.add.at(matrix, (i, j), numerators)
    if mirror_sign:
        conflicts = (matrix[i, j] != 0) & (matrix[j, i] != 0) & ((i != j) | (mirror_sign < 0))
        if conflicts.any():
            k = np.argmax(conflicts)
            raise UsageError(
                f"the entry in row {i[k] + 1}, column {j[k] + 1} conflicts with the symmetry that "
                "the header declares; store one triangle, or declare the matrix general"
            )
        np.add.at(matrix, (j[i != j], i[i != j]), mirror_sign * numerators[i != j])
    return ScaledColumns(matrix, [values.denominator] * shape[1])
