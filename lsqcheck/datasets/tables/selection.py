"""Selecting the columns of a table that the options name, and reading them exactly."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lsqcheck.datasets.errors import TableError, quote_names, quote_text
from lsqcheck.datasets.exact import ExactColumn
from lsqcheck.datasets.limits import check_size
from lsqcheck.datasets.tables.columns import Category, detect_notation, read_columns
from lsqcheck.datasets.tables.notation import is_numeric
from lsqcheck.datasets.tables.rows import normalize_name
from lsqcheck.datasets.tables.table import Table
from lsqcheck.datasets.tables.totals import reject_totals_row
from lsqcheck.errors import UsageError

_ROW_INDEX = re.compile(r"\d+(\.0)?")
_WORD = re.compile(r"\(?[^\W\d]")


class Selection(NamedTuple):
    """The columns that were read, by role, and the decimal mark if the table proves one."""

    predictors: list[ExactColumn]
    response: ExactColumn | None
    weights: ExactColumn | None
    clusters: ExactColumn | None
    fixed_effects: list[ExactColumn]
    decimal: str | None


def read_selection(table: Table, *, holds_weights: bool = False) -> Selection:
    """Read the columns that the table's options select. `holds_weights` marks a weights file."""
    options = table.options
    response = _find_optional_column(table, options.response)
    weights = _find_optional_column(table, options.weights_column)
    clusters = _find_optional_column(table, options.clusters_column)
    categorical = _find_columns(table, options.categorical)
    fixed_effects = _find_columns(table, options.fixed_effects_columns)
    reserved = [j for j in (response, weights) if j is not None]
    if conflicts := [
        j for j in reserved if j in categorical + fixed_effects or response == weights
    ]:
        raise UsageError(
            f"{table.describe_column(conflicts[0])} can be only one of --response, "
            "--weights-column, and --categorical or --fixed-effects-columns"
        )
    labelled = [j for j in (*categorical, *fixed_effects, clusters) if j is not None]
    # A column with another role is a predictor too only if --columns says so.
    selected = _find_columns(table, options.columns) or [
        j
        for j in _list_data_columns(table, [*reserved, *labelled])
        if j in categorical or j not in (weights, *labelled)
    ]
    predictors = [j for j in dict.fromkeys([*selected, *categorical]) if j != response]
    numeric = sorted({*predictors, *reserved}.difference(categorical))
    if not numeric or not (predictors or response is not None):
        raise UsageError("no column is left to fit with; check --columns")

    check_size(len(table.structure.sample), len(numeric))
    notation = detect_notation(table, numeric, algebraic=response is None)
    categories = {j: Category(table, j) for j in labelled}
    weight_columns = [j for j in numeric if holds_weights or j == weights]
    values = read_columns(table, numeric, notation, list(categories.values()), weight_columns)
    columns = dict(zip(numeric, values, strict=True))
    reject_totals_row(table, columns, notation)
    design: list[ExactColumn] = []
    for j in predictors:
        design += categories[j].build_indicators() if j in categorical else [columns[j]]
        check_size(len(values[0].numerators), len(design))
    return Selection(
        design,
        None if response is None else columns[response],
        None if weights is None else columns[weights],
        None if clusters is None else categories[clusters].get_codes(),
        [categories[j].get_codes() for j in fixed_effects],
        notation.decimal,
    )


def _list_data_columns(table: Table, named_columns: Sequence[int]) -> list[int]:
    """Return all columns but the row labels. One that an option names holds no labels."""
    if len(table.columns) == 1:
        return table.columns
    labels = [j for j in table.columns if j not in named_columns and _is_label_column(table, j)]
    table.notes += [f"took {table.describe_column(j)} as row labels" for j in labels]
    return [j for j in table.columns if j not in labels]


def _is_label_column(table: Table, column: int) -> bool:
    """Return True if `column` holds row labels, and raise TableError if it may hold data."""
    structure, is_first = table.structure, column == table.columns[0]
    cells = structure.get_sample_cells(column)
    if structure.has_label_header(column):
        is_index = all(map(_ROW_INDEX.fullmatch, filter(is_numeric, cells)))
        if not (is_first or structure.names[column]) or not is_index:
            raise TableError(
                f"{table.describe_column(column)} may hold row labels or data",
                "list the columns to use, by name or number, with --columns",
            )
        return True
    # In a regression, a column of words may be a category that the user forgot to declare.
    if not is_first or table.options.response is not None:
        return False
    words = {cell for cell in cells if _WORD.match(cell) and not is_numeric(cell)}
    return len(words) == len(structure.sample)


def _find_column(table: Table, name: str) -> int:
    """Return the index of the one column with this name or number, or raise UsageError."""
    matches = _match_columns(table, name)
    if len(matches) == 1:
        return matches[0]
    if matches:
        numbers = " and ".join(str(j + 1) for j in matches)
        raise UsageError(
            f"columns {numbers} are each named {quote_text(name)}; give the number of one"
        )
    if table.structure.has_header:
        advice = f"the columns are {quote_names(map(table.get_column_name, table.columns))}"
    else:
        advice = f"found no header, so give a number from 1 to {table.width}, or --header-row"
    raise UsageError(f"there is no column {quote_text(name)}; {advice}")


def _find_optional_column(table: Table, name: str | None) -> int | None:
    """Return the index of the column `name` in `table`, or None if `name` is None."""
    return None if name is None else _find_column(table, name)


def _find_columns(table: Table, items: Iterable[str]) -> list[int]:
    """Return the columns of `items`, each one name or, failing that, a comma-separated list."""
    return [
        _find_column(table, name)
        for item in items
        for name in ([item] if _match_columns(table, item) else item.split(","))
    ]


def _match_columns(table: Table, name: str) -> list[int]:
    """Return the columns that match `name`: exactly, else normalised, else as a column number."""
    names = {j: table.get_column_name(j) for j in table.columns}
    return (
        [j for j in names if names[j] == name]
        or [j for j in names if normalize_name(names[j]) == normalize_name(name)]
        or [j for j in names if str(j + 1) == name.strip()]
    )
