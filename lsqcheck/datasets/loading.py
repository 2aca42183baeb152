"""Loading a least-squares problem from its files."""

import os
from dataclasses import replace
from pathlib import Path

from lsqcheck.datasets.dataset import Dataset, FileOptions, get_default_column_name
from lsqcheck.datasets.errors import prefix_errors, quote_names
from lsqcheck.datasets.exact import get_shape, to_exact_array
from lsqcheck.datasets.formats import FileContents, open_file
from lsqcheck.datasets.formats.nist import is_nist, read_nist
from lsqcheck.datasets.formats.text import TextFile, may_be_one_column
from lsqcheck.datasets.limits import check_size
from lsqcheck.datasets.matrices import (
    FileMatrices,
    Matrix,
    Role,
    align_rows,
    read_matrix,
    read_named_arrays,
    read_table,
)
from lsqcheck.datasets.model import apply_model
from lsqcheck.datasets.tables.rows import ProgressCallback
from lsqcheck.datasets.tables.structure import Structure, build_numbered_header_error
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError
from lsqcheck_properties.model.contract import format_flag

_DEFAULT_OPTIONS = FileOptions()


def load_dataset(
    path: Path,
    rhs_path: Path | None = None,
    options: FileOptions = _DEFAULT_OPTIONS,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Return the problem in `path`, with b from `rhs_path` if given, or raise UsageError."""
    if rhs_path is not None and options.response is not None:
        if options.fixed_effects and not options.fixed_effects_columns:
            raise UsageError(
                f"--fixed-effects takes no value; use --fixed-effects-columns {rhs_path}"
            )
        raise UsageError("b comes from --response or from a second file; give only one of them")
    if options.weights_column is not None and options.weights_file is not None:
        raise UsageError("give --weights-column or --weights-file, not both")
    # The name goes into reports, which hold only valid Unicode.
    name = os.fsencode(path.name).decode(errors="replace")
    with open_file(path, options, progress) as contents:
        if rhs_path is None and isinstance(contents, TextFile) and is_nist(contents):
            return read_nist(name, contents, options)
        matrices, keywords = _read_first_file(contents, options, has_b=rhs_path is None)
        A = matrices["A"]
        check_size(*get_shape(A.values))
        if "weights" in matrices and options.weights_file:
            raise UsageError("the file has its own weights; drop --weights-file, or --ignore-array")
    if rhs_path:
        matrices["b"] = _read_second_file(rhs_path, "b", A, options, progress)
    if options.weights_file:
        matrices["weights"] = _read_second_file(
            options.weights_file, "weights", A, options, progress
        )
    if options.error_covariance_file:
        # Rows that are skipped or missing in the data have no counterpart in this matrix.
        V_options = replace(options, skip_rows=(), header_row=None, missing=False)
        V = _read_second_file(
            options.error_covariance_file, "error_covariance", A, V_options, progress
        )
        keywords["error_covariance"] = to_exact_array(V.values)
    b = matrices["b"]
    dataset = Dataset(
        name=name,
        columns=A.column_names
        or tuple(map(get_default_column_name, range(get_shape(A.values)[1]))),
        A=A.values,
        b=b.values,
        response=b.column_names[0] if b.column_names and options.response is not None else None,
        weights=matrices["weights"].values if "weights" in matrices else None,
        keywords=keywords,
        missing_rows={
            role: matrix.is_missing.any(axis=1)
            for role, matrix in matrices.items()
            if matrix.is_missing is not None
        },
        notes=tuple(
            note if role == "A" else f"for {role}, {note}"
            for role, matrix in matrices.items()
            for note in matrix.notes
        ),
    )
    with prefix_errors(path):
        return apply_model(dataset, options)


def _read_first_file(contents: FileContents, options: FileOptions, *, has_b: bool) -> FileMatrices:
    """Return A and whatever else its file holds. `has_b` is false if b is in a second file."""
    if isinstance(contents, Table):
        structure = contents.structure
        if has_b and options.response is None:
            choices = f"1 to {contents.width}"
            if structure.has_header:
                choices = f"one of {quote_names(map(contents.get_column_name, contents.columns))}"
            raise UsageError(
                f"name the column to fit with --response ({choices}), or give b in a second file"
            )
        if has_b and structure.may_have_numbered_header:
            raise build_numbered_header_error(structure.sample[0])
        return read_table(contents)
    for name, value in options.column_options.items():
        text = value if isinstance(value, str) else ",".join(value)
        raise UsageError(
            f"{format_flag(name)}={text!r} applies only to tables, but this is a matrix file"
        )
    if has_b and (isinstance(contents, TextFile) or len(contents) < 2):
        raise UsageError("the file holds a matrix but no right-hand side; give b in a second file")
    if isinstance(contents, TextFile):
        return FileMatrices({"A": read_matrix(contents, "A", options)}, {})
    return read_named_arrays(contents, options, has_b=has_b)


def _read_second_file(
    path: Path, role: Role, A: Matrix, options: FileOptions, progress: ProgressCallback | None
) -> Matrix:
    """Return the matrix in `path`, with a row for each of A's.

    If rows such as 1,5 could be one number or two, the decimal mark of A's file decides.
    """
    options = options.clear_column_options()
    with open_file(path, options, progress) as contents:
        if not isinstance(contents, Table) or A.decimal == "." or not may_be_one_column(contents):
            matrix = read_matrix(contents, role, options, options.rhs_name if role == "b" else None)
            if A.structure and matrix.structure:
                _check_table_alignment(A.structure, matrix.structure, options)
            if isinstance(contents, dict) and len(contents) > 1:
                matrix = matrix._replace(notes=(f"read the array {matrix.array_name!r}",))
            return align_rows(matrix, A, role)
        if A.decimal is None:
            raise UsageError(
                f"row {contents.structure.sample[0].number} may be one number or two; "
                "pass --decimal , for one, or --decimal . for two"
            )
    return _read_second_file(path, role, A, replace(options, decimal=A.decimal), progress)


def _check_table_alignment(first: Structure, second: Structure, options: FileOptions) -> None:
    """Raise UsageError for the mismatches between two tables that leave their row counts equal."""
    if first.may_have_numbered_header and second.may_have_numbered_header:
        raise build_numbered_header_error(second.sample[0])
    if options.skip_rows and first.first_row != second.first_row:
        raise UsageError(
            f"the data start in row {second.first_row} here and in row {first.first_row} of the "
            "first file, so --skip-rows would leave out different rows; remove them from the files"
        )
