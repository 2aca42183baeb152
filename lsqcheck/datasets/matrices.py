"""Reading A, b, the weights and the forms' arrays from an open file of any format."""

import inspect
from typing import Any, Literal, NamedTuple

import numpy as np

from lsqcheck.datasets.dataset import FileOptions
from lsqcheck.datasets.errors import NEGATIVE_WEIGHT, quote_names, quote_text
from lsqcheck.datasets.exact import (
    ExactColumn,
    ExactMatrix,
    Mask,
    get_numerators,
    get_shape,
    stack_columns,
    to_exact_array,
)
from lsqcheck.datasets.formats import FileContents
from lsqcheck.datasets.formats.arrays import (
    NamedArrays,
    load_dense_array,
    match_array_names,
    reject_entries,
    select_array,
)
from lsqcheck.datasets.formats.matrix_market import read_matrix_market
from lsqcheck.datasets.formats.nist import is_nist
from lsqcheck.datasets.formats.text import TextFile, may_be_one_column
from lsqcheck.datasets.tables.selection import read_selection
from lsqcheck.datasets.tables.structure import Structure
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError
from lsqcheck_oracle import solve
from lsqcheck_properties.forms import ARRAY_SPECS, FORMS

type Role = Literal["A", "b", "weights", "error_covariance"]

_DEFAULT_NAMES = {
    "A": ("A", "X"),
    "b": ("b", "B", "y", "Y"),
    "weights": ("weights", "w"),
    "error_covariance": ("error_covariance", "V"),
}
_NAMING_ADVICE = {"A": "name A with --matrix-name", "b": "name b with --rhs-name"}
_LSQLIN_NAMES = {"lower": "lb", "upper": "ub", "C": "Aeq", "d": "beq"}


class Matrix(NamedTuple):
    """A matrix that was read from a file, with what the file says about it."""

    values: ExactMatrix
    column_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    array_name: str | None = None
    structure: Structure | None = None
    decimal: str | None = None
    """The decimal mark, if the file proves it."""
    is_missing: Mask | None = None
    """The entries that are missing, if any. Zeros stand in for them."""


class FileMatrices(NamedTuple):
    """What one file holds: matrices by role, and further keywords of `solve`."""

    matrices: dict[Role, Matrix]
    keywords: dict[str, Any]


def read_matrix(
    contents: FileContents, role: Role, options: FileOptions, array_name: str | None = None
) -> Matrix:
    """Return the file's one matrix or, among named arrays, the one for `role`."""
    if isinstance(contents, Table):
        return read_table(contents, holds_weights=role == "weights").matrices["A"]
    if not isinstance(contents, TextFile):
        advice = _NAMING_ADVICE.get(role, f"call the array {role!r}, or save it alone")
        name = select_array(contents, array_name, _DEFAULT_NAMES[role], advice)
        array, is_missing = load_dense_array(contents, name), None
        array = array.reshape(len(array), -1)
        if options.missing and np.isnan(array).any():
            is_missing = np.isnan(array)
            array = np.where(is_missing, 0, array)
        reject_entries(~np.isfinite(array), name, "is not a finite number; correct it")
        matrix = Matrix(array, array_name=name, is_missing=is_missing)
    elif is_nist(contents):
        raise UsageError("a NIST file holds a whole problem; give it alone")
    else:
        matrix = Matrix(read_matrix_market(contents))
    if role == "weights":
        real_parts = np.vectorize(lambda entry: entry.real)(get_numerators(matrix.values))
        reject_entries(real_parts < 0, matrix.array_name or "weights", NEGATIVE_WEIGHT)
    return matrix


def read_table(table: Table, *, holds_weights: bool = False) -> FileMatrices:
    """Return the predictors as A, with the response and the weights if the options name them."""
    selection = read_selection(table, holds_weights=holds_weights)
    predictors, response, weights, clusters, fixed_effects, decimal = selection
    if decimal is None and table.reader.delimiter == "," and not may_be_one_column(table):
        decimal = "."
    if response and not table.structure.has_header:
        table.notes.append("found no header")
    row_count = len((response or predictors[0]).numerators)
    A = _build_matrix(predictors, row_count)
    matrices: dict[Role, Matrix] = {
        "A": A._replace(notes=tuple(table.notes), structure=table.structure, decimal=decimal)
    }
    if weights:
        matrices["weights"] = _build_matrix([weights], row_count)
    keywords = {}
    if clusters:
        keywords["clusters"] = clusters.numerators
    if fixed_effects:
        keywords["fixed_effects"] = np.column_stack([codes.numerators for codes in fixed_effects])
    # A row without a label is dropped as one without a response is.
    unlabelled = [i for codes in (clusters, *fixed_effects) if codes for i in codes.missing_rows]
    if response:
        response = response._replace(missing_rows=[*response.missing_rows, *unlabelled])
        matrices["b"] = _build_matrix([response], row_count)
    elif unlabelled:
        raise UsageError("a cluster or fixed effect is missing, which needs b from --response")
    return FileMatrices(matrices, keywords)


def _build_matrix(columns: list[ExactColumn], row_count: int) -> Matrix:
    """Return `columns` stacked into a `Matrix`, with their names and a mask of missing cells."""
    is_missing = None
    if any(column.missing_rows for column in columns):
        is_missing = np.zeros((row_count, len(columns)), bool)
        for j, column in enumerate(columns):
            is_missing[list(column.missing_rows), j] = True
    names = tuple(column.name for column in columns)
    return Matrix(stack_columns(columns, row_count), names, is_missing=is_missing)


def _transpose_matrix(matrix: Matrix) -> Matrix:
    """Return `matrix` with its values and its mask of missing cells transposed."""
    is_missing = None if matrix.is_missing is None else matrix.is_missing.T
    return matrix._replace(values=to_exact_array(matrix.values).T, is_missing=is_missing)


def align_rows(matrix: Matrix, A: Matrix, role: Role) -> Matrix:
    """Return `matrix` with one row for each of A's, transposed if it was saved as one row."""
    (row_count, column_count), expected = get_shape(matrix.values), get_shape(A.values)[0]
    if (row_count, column_count) == (1, expected):
        return _transpose_matrix(matrix)
    if row_count != expected:
        raise UsageError(
            f"shape mismatch: {role} is {row_count:,} × {column_count:,}, but A has {expected:,} "
            "rows; look for an empty or missing row, a transposed matrix, or a header of numbers"
        )
    return matrix


def read_named_arrays(arrays: NamedArrays, options: FileOptions, *, has_b: bool) -> FileMatrices:
    """Return the problem in a .npz or .mat file. `has_b` is false if b is in another file."""
    A_name, b_name = options.matrix_name, options.rhs_name
    form_names = {}
    if len(arrays) > (2 if has_b else 1):
        form_names = _find_form_arrays(arrays, options)
    others = {name: load for name, load in arrays.items() if name not in form_names.values()}
    if has_b and len(others) == 2 and not (A_name or b_name):
        A_name, b_name = _identify_by_shape(others)
    A = read_matrix(others, "A", options, A_name)
    matrices: dict[Role, Matrix] = {"A": A}
    if has_b:
        b = read_matrix(others, "b", options, b_name)
        A = _transpose_row_vector(A, b)
        matrices["b"] = align_rows(b, A, "b")
    if "weights" in form_names:
        weights = read_matrix(arrays, "weights", options, form_names.pop("weights"))
        matrices["weights"] = align_rows(weights, A, "weights")
    if len(arrays) > 1:
        names = {role: str(matrix.array_name) for role, matrix in matrices.items()} | form_names
        A = A._replace(notes=(*_describe_array_use(arrays, names), *A.notes))
    keywords = {key: _read_form_array(arrays, name, key) for key, name in form_names.items()}
    return FileMatrices(matrices | {"A": A}, keywords)


def _describe_array_use(arrays: NamedArrays, names: dict[Any, str]) -> list[str]:
    """Return notes on which arrays were read, given the array's name for each role or keyword."""
    used = [
        quote_text(name) if name == role else f"{quote_text(name)} as {role}"
        for role, name in names.items()
    ]
    notes = [f"read the arrays {', '.join(used)}"]
    if unused := [name for name in arrays if name not in names.values()]:
        notes.append(f"did not use {quote_names(unused)}")
    return notes


def _find_form_arrays(arrays: NamedArrays, options: FileOptions) -> dict[str, str]:
    """Return the name of the array for each keyword of a form that the file has."""
    reserved = {options.matrix_name, options.rhs_name}
    available = {
        name: load
        for name, load in arrays.items()
        if not {name, name.rpartition(".")[2]} & reserved
    }
    # Switches and polynomials are chosen by options alone.
    parameters = inspect.signature(solve).parameters
    keywords = [
        keyword
        for form in FORMS.values()
        for keyword, spec in form.arrays.items()
        if keyword in parameters and spec.kind != "switch" and not form.replaces_A
    ]
    if options.covariance_type != "cluster":
        keywords.remove("clusters")
    names = {}
    for keyword in keywords:
        matches = match_array_names(available, (keyword, _LSQLIN_NAMES.get(keyword, keyword)))
        if len(matches) > 1:
            raise UsageError(f"{quote_names(matches)} could each be {keyword}; use --ignore-array")
        # In MATLAB, an empty array stands for an omitted argument.
        if matches and all(np.shape(arrays[matches[0]]())):
            names[keyword] = matches[0]
    if not names.keys() >= {"C", "d"}:  # Either alone could be anything.
        names.pop("C", None)
        names.pop("d", None)
    return names


def _identify_by_shape(arrays: NamedArrays) -> tuple[str | None, str | None]:
    """Return the names of A and b if they are a matrix and a vector, and not named otherwise."""
    ranks = {name: sum(size > 1 for size in np.shape(load())) for name, load in arrays.items()}
    vector, matrix = sorted(ranks, key=ranks.__getitem__)
    is_vector_named_A = [vector] == match_array_names(arrays, _DEFAULT_NAMES["A"], swap_case=True)
    is_matrix_named_b = [matrix] == match_array_names(arrays, _DEFAULT_NAMES["b"], swap_case=True)
    # Alone, x and B could name anything.
    is_named_otherwise = (
        (is_vector_named_A and is_matrix_named_b)
        or (is_vector_named_A and vector != "x")
        or (is_matrix_named_b and matrix != "B")
    )
    if (ranks[vector], ranks[matrix]) == (1, 2) and not is_named_otherwise:
        return matrix, vector
    return None, None


def _transpose_row_vector(A: Matrix, b: Matrix) -> Matrix:
    """Return A as a column if it is one row as long as b, which is how a .mat stores a vector."""
    (row_count, column_count), (b_rows, b_columns) = get_shape(A.values), get_shape(b.values)
    if row_count == 1 < column_count == (b_columns if b_rows == 1 else b_rows):
        notes = (*A.notes, "took A's one row as a column")
        return _transpose_matrix(A)._replace(notes=notes)
    return A


def _read_form_array(arrays: NamedArrays, name: str, keyword: str) -> Any:
    """Return the array `name` with the number of axes that `keyword` has, for `solve` to check."""
    array = load_dense_array(arrays, name)
    axis_count = len(ARRAY_SPECS[keyword].axes)
    if ARRAY_SPECS[keyword].kind == "label":
        reject_entries(~np.isfinite(array), name, "is not a label")
        codes = np.unique(array, return_inverse=True)[1].reshape(array.shape)
        return codes.reshape((-1, 1)[:axis_count]) if codes.size == max(codes.shape) else codes
    if axis_count == 2 and keyword != "d":
        return np.atleast_2d(array)
    if axis_count == 0 and array.size == 1:
        return array.item()
    return array.ravel() if 1 in array.shape else array
