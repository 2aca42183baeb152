"""Loading an answer that was computed elsewhere. A wrong one may hold NaN or infinity."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.dataset import FileOptions
from lsqcheck.datasets.errors import (
    omit_option_advice,
    prefix_errors,
    quote_names,
    translate_reader_errors,
)
from lsqcheck.datasets.exact import ExactColumn, to_floats
from lsqcheck.datasets.formats import open_file
from lsqcheck.datasets.formats.arrays import NamedArrays, load_dense_array, select_array
from lsqcheck.datasets.formats.matrix_market import read_matrix_parts
from lsqcheck.datasets.formats.text import TextFile, may_be_one_column
from lsqcheck.datasets.labels import match_labels, order_by_labels
from lsqcheck.datasets.tables.columns import detect_notation, parse_cell
from lsqcheck.datasets.tables.notation import Notation, is_missing, is_numeric
from lsqcheck.datasets.tables.rows import RowBatch
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError
from lsqcheck_properties.outputs import OUTPUTS

# The headers of a coefficient table from R, broom, statsmodels or pyfixest, without punctuation.
_HEADER_KEYS = {
    "x": ("x", "estimate", "coef", "coefficient", "params"),
    "standard_errors": ("standarderrors", "standarderror", "stderror", "stderr", "se", "bse"),
    "t_values": ("tvalues", "tvalue", "t", "statistic"),
    "p_values": ("pvalues", "pvalue", "p", "prt", "pt"),
}


class SavedAnswer(NamedTuple):
    """The contents of an answer file. `x` is float64 or complex128, with any intercept first."""

    x: NDArray[Any]
    labels: Sequence[str] = ()
    """One for each row of x, if the file has them."""
    notes: Sequence[str] = ()
    outputs: Mapping[str, NDArray[Any]] = {}
    """Further results, by their keys in `OUTPUTS`."""


def load_answer(path: Path, columns: Sequence[str]) -> SavedAnswer:
    """Return the answer in `path`, in the order of `columns` if it has labels.

    One row or one column of coefficients is returned as a vector.
    """
    try:
        is_json = path.suffix.lower() == ".json"
        x, labels, notes, outputs = _read_json(path) if is_json else _read_file(path, columns)
    except OverflowError:
        raise UsageError(f"{path}: an entry is too large for float64; write it as inf") from None
    outputs = {name: _drop_zero_imaginary_part(values) for name, values in outputs.items()}
    x = _drop_zero_imaginary_part(x)
    if labels:
        with prefix_errors(path):
            order, label_notes = order_by_labels(labels, columns)
        x, labels, notes = x[order], columns, [*notes, *label_notes]
        outputs = {name: _reorder_output(name, values, order) for name, values in outputs.items()}
    is_vector = x.ndim == 2 and (x.shape[1] == 1 or len(x) == 1 < len(columns))
    x = x.flatten() if is_vector else np.array(x)
    # numpy.linalg.lstsq returns the rss, or nothing, under this name.
    if "residuals" in outputs and outputs["residuals"].size <= x[0].size:
        outputs["rss"] = outputs.pop("residuals")
    return SavedAnswer(x, labels, notes, outputs)


def count_coefficient_axes(output_name: str) -> int:
    """Return how many leading axes of an output have an entry for each coefficient."""
    return (OUTPUTS[output_name].axes or ()).count("columns")


def _drop_zero_imaginary_part(array: NDArray[Any]) -> NDArray[Any]:
    """Return the real part of `array` if every entry is real, and otherwise `array` itself."""
    return array if array.imag.any() else array.real


def _reorder_output(name: str, values: NDArray[Any], order: list[int]) -> NDArray[Any]:
    """Return the output `name` with its coefficients in `order`, with or without the intercept."""
    axis_count = count_coefficient_axes(name)
    if values.shape[:1] == (len(order) - 1,) and order[0] == 0:
        order = [index - 1 for index in order[1:]]
    if not axis_count or values.shape[:axis_count] != (len(order),) * axis_count:
        return values
    return np.asarray(values[np.ix_(*[order] * axis_count)])


@omit_option_advice()
def _read_file(path: Path, columns: Sequence[str]) -> SavedAnswer:
    """Return the answer in `path`, which is a table, a Matrix Market file or an array file."""
    with open_file(path, FileOptions()) as contents:
        if isinstance(contents, Table):
            return _read_table(contents, columns)
        if isinstance(contents, TextFile):
            return _read_matrix_market(contents)
        return _read_arrays(contents)


def _read_arrays(arrays: NamedArrays) -> SavedAnswer:
    """Return the answer in `arrays`: x, with any intercept prepended, and the other outputs."""
    name = select_array(arrays, None, ["x"], "call the answer x, or save it alone")
    x = to_floats(load_dense_array(arrays, name))
    if name != "intercept" and "intercept" in arrays:
        x = _prepend_intercept(load_dense_array(arrays, "intercept"), x)
    outputs = {
        key: to_floats(load_dense_array(arrays, key))
        for key in OUTPUTS
        if key != name and key in arrays and all(np.shape(arrays[key]()))
    }
    # A .mat file holds a vector as one row.
    outputs = {key: np.squeeze(values) for key, values in outputs.items()}
    return SavedAnswer(x, (), _describe_unjudged(arrays.keys() - {name}), outputs)


def _describe_unjudged(keys: set[str]) -> list[str]:
    """Return a note on those of an answer's `keys` that name no output, if there are any."""
    unknown = sorted(keys - {"intercept", *OUTPUTS})
    return [f"did not judge the answer's {quote_names(unknown)}"] if unknown else []


def _prepend_intercept(intercept: Any, x: NDArray[Any]) -> NDArray[Any]:
    """Return `x` as a complex matrix with `intercept` inserted as its first row."""
    row = np.array(intercept, dtype=complex).reshape(1, -1)
    return np.vstack([row, x.reshape(-1, row.size)])


def _read_matrix_market(file: TextFile) -> SavedAnswer:
    """Return the answer whose x is the matrix in `file`, as complex floats."""

    def read_entries(table: Table) -> list[ExactColumn]:
        """Return each column of `table` as floats, wrapped in an `ExactColumn`."""
        values, _ = _read_floats(table, table.columns)
        return list(map(ExactColumn, values.real.T))

    real, *imaginary = read_matrix_parts(file, read_entries)
    x = real.numerators.astype(complex)
    x.imag = imaginary[0].numerators if imaginary else 0
    return SavedAnswer(x)


def _read_table(table: Table, columns: Sequence[str]) -> SavedAnswer:
    """Return a table's numbers, with the labels in one of its columns or in its header."""
    structure = table.structure
    if len(structure.sample) > 1 and may_be_one_column(table):
        raise UsageError("each row may be one number or two; write them with decimal points")
    label_column = _find_label_column(table, columns)
    other_columns = [j for j in table.columns if j != label_column]
    if label_column is not None:  # A row index may precede the labels.
        other_columns = [j for j in other_columns if not structure.has_label_header(j)]
    remark_columns = [j for j in other_columns if _is_remark_column(table, j)]
    value_columns = [j for j in other_columns if j not in remark_columns]
    if not value_columns:
        raise UsageError("found no column of coefficients")
    values, rows = _read_floats(table, value_columns)
    notes = []
    if remark_columns:
        names = quote_names(map(table.get_column_name, remark_columns))
        notes.append(f"took the answer's {names} as remarks")

    labels = [] if label_column is None else [cells[label_column] for cells in rows]
    header = [structure.names[j] for j in value_columns]
    is_one_row = len(values) == 1 < len(value_columns) and len(columns) > 1
    header_match_count = len(match_labels(header, columns))
    is_header_complete = header_match_count == len(columns) > len(match_labels(labels, columns))
    if all(header) and (is_one_row or is_header_complete):
        return SavedAnswer(values.T, header, notes)
    answer = SavedAnswer(values, () if is_one_row else labels, notes)
    return _split_coefficient_table(answer, header)


def _split_coefficient_table(answer: SavedAnswer, header: list[str]) -> SavedAnswer:
    """Return `answer` with its columns of statistics as outputs, if `header` names any."""
    keys = [re.sub(r"[\W_]", "", name.casefold()) for name in header]
    indices = {
        name: keys.index(key)
        for name, spellings in _HEADER_KEYS.items()
        for key in spellings
        if key in keys
    }
    if "x" not in indices or len(indices) == 1:
        return answer
    notes = list(answer.notes)
    if unused := [name for j, name in enumerate(header) if j not in indices.values()]:
        notes.append(f"did not judge the answer's {quote_names(unused)}")
    outputs = {name: answer.x[:, j] for name, j in indices.items()}
    return SavedAnswer(outputs.pop("x"), answer.labels, notes, outputs)


def _is_remark_column(table: Table, column: int) -> bool:
    """Return True if `column` is empty, mostly text, or only text and markers such as n/a."""
    cells = table.structure.get_sample_cells(column)
    if not cells or table.structure.is_text_column(column):
        return True
    return all(map(is_missing, filter(is_numeric, cells))) and not all(map(is_numeric, cells))


def _find_label_column(table: Table, columns: Sequence[str]) -> int | None:
    """Return the table's column that names the most `columns`, else a first column of labels."""
    if len(table.columns) == 1:
        return None
    structure, first = table.structure, table.columns[0]
    match_counts = {
        j: len(match_labels(cells, columns))
        for j in table.columns
        if not all(map(is_numeric, cells := structure.get_sample_cells(j)))
    }
    if any(match_counts.values()):
        return max(match_counts, key=match_counts.__getitem__)
    return first if structure.has_label_header(first) or structure.is_text_column(first) else None


def _read_floats(table: Table, columns: list[int]) -> tuple[NDArray[Any], list[list[str]]]:
    """Return the numbers in `columns` as a complex matrix, and the text of all rows."""
    notation = detect_notation(table, columns, algebraic=True)
    values, rows = [], []
    for batch in table.read_batches(notation.decimal):
        for i, row in enumerate(batch.to_rows()):
            values.append([_parse_float(table, batch, i, j, notation) for j in columns])
            rows.append(row.cells)
    return np.array(values), rows


def _parse_float(
    table: Table, batch: RowBatch, index: int, column: int, notation: Notation
) -> complex:
    """Return the number in one cell, as `parse_cell` does, but allow NaN and infinity."""
    text = batch.cells[index, column].decode()
    with suppress(ValueError):
        # NA is what R gives the coefficient of a dependent column.
        if not np.isfinite(value := complex("nan" if text == "NA" else text)):
            return value
    return complex(parse_cell(table, batch, index, column, notation))


def _read_json(path: Path) -> SavedAnswer:
    """Return the answer in a list, a mapping of labels, or an object with either under "x"."""
    advice = 'write a list of numbers, {"x": [...]}, or {"label": number, ...}'
    with prefix_errors(path), translate_reader_errors("JSON", advice):
        document = json.loads(path.read_bytes(), parse_int=float, object_hook=_decode_complex)
        is_wrapped = isinstance(document, dict) and isinstance(document.get("x"), list | dict)
        fields = document if is_wrapped else {"x": document}
        # `solve --json` lists the labels under "columns".
        entries, labels = fields["x"], fields.get("columns", [])
        if isinstance(entries, dict):
            entries, labels = list(entries.values()), list(entries)
        x = _convert_json_array(entries)
        if x.ndim not in (1, 2) or not x.size:
            raise ValueError("found no list")
        if labels and len(labels) != len(x):
            raise ValueError(f"'columns' has {len(labels)} entries, but 'x' has {len(x)}")
        labels = list(map(str, labels))
        # `solve --json` writes true or false there, and has the intercept in x.
        if not isinstance(intercept := fields.get("intercept"), bool | None):
            x, labels = _prepend_intercept(intercept, x), labels and ["intercept", *labels]
        outputs = {key: _convert_json_array(fields[key]) for key in OUTPUTS if key in fields}
        is_from_solve = fields.keys() >= {"format", "columns"}
        notes = [] if is_from_solve else _describe_unjudged(fields.keys() - {"x", "columns"})
        return SavedAnswer(x, labels, notes, outputs)


def _convert_json_array(entries: Any) -> NDArray[Any]:
    """Return nested lists as a complex array. JavaScript and pandas write NaN as null."""
    array = np.array(entries, dtype=object)
    return np.where(np.equal(array, np.array(None)), np.nan, array).astype(complex)


def _decode_complex(pairs: dict[str, Any]) -> Any:
    """Return `pairs` as a complex if its only keys are "real" and "imag", else unchanged."""
    return complex(pairs["real"], pairs["imag"]) if pairs.keys() == {"real", "imag"} else pairs
