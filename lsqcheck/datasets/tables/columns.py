"""Reading a table's columns: numbers over one denominator, and labels as categories."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.errors import NEGATIVE_WEIGHT, TableError, quote_text
from lsqcheck.datasets.exact import ExactColumn, ExactNumber
from lsqcheck.datasets.limits import check_size, check_total_digits
from lsqcheck.datasets.tables.decimals import Decimals, parse_decimals
from lsqcheck.datasets.tables.notation import (
    Notation,
    detect_decimal_mark,
    is_missing,
    list_decimal_marks,
)
from lsqcheck.datasets.tables.rows import RowBatch, StoredNumber
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError
from lsqcheck_oracle import ComplexFraction

_MISSING_CODE = -1
_INT64_DIGITS = 18.9
_INT64_POWERS = 10 ** np.arange(19)


def detect_notation(table: Table, columns: Sequence[int], *, algebraic: bool) -> Notation:
    """Return the notation of the numbers in `columns`, from the options or the first rows."""
    cells = (
        (table.describe_cell(row.number, j), row.cells[j])
        for row in table.structure.sample
        for j in columns
        if j < len(row.cells) and not isinstance(row.cells[j], StoredNumber)
    )
    # Semicolons between cells indicate a locale that writes a thousand as 1.000.
    assume_point = table.reader.delimiter != ";"
    decimal = table.options.decimal or detect_decimal_mark(cells, assume_point=assume_point)
    return Notation(decimal, algebraic)


def read_columns(
    table: Table,
    columns: Sequence[int],
    notation: Notation,
    categories: Sequence[Category] = (),
    weight_columns: Sequence[int] = (),
) -> list[ExactColumn]:
    """Read `table` to its end, and return the exact numbers in `columns`.

    The same pass fills `categories`, and rejects a negative number in `weight_columns`.
    """
    builder = _ColumnBuilder()
    missing_rows: dict[int, list[int]] = {j: [] for j in columns}
    for batch in table.read_batches(notation.decimal):
        decimals, unparsed = parse_decimals(batch.cells[:, columns], notation.decimal or ".")
        other_numbers = {}
        for i, j in np.argwhere(unparsed).tolist():
            if _is_missing_cell(table, batch.cells[i, columns[j]]):
                missing_rows[columns[j]].append(builder.row_count + i)
            else:
                other_numbers[i, j] = parse_cell(table, batch, i, columns[j], notation)
        builder.append_rows(decimals, other_numbers)
        for column in weight_columns:
            _reject_negative_weights(table, batch, column, notation)
        for category in categories:
            category.append_rows(batch)
        check_size(builder.row_count, len(columns))
    return [
        column._replace(name=table.get_column_name(j), missing_rows=missing_rows[j])
        for j, column in zip(columns, builder.build_columns(), strict=True)
    ]


def _is_missing_cell(table: Table, cell: bytes) -> bool:
    """Return True if `cell` is a missing value, and the table's options allow those."""
    return bool(table.options.missing) and is_missing(cell.decode())


def _reject_negative_weights(
    table: Table, batch: RowBatch, column: int, notation: Notation
) -> None:
    """Raise UsageError, naming the cell, if `column` of `batch` holds a negative number."""
    cells = batch.cells[:, column]
    for i in np.flatnonzero(~np.strings.isdigit(cells.astype("S1"))).tolist():
        if _is_missing_cell(table, cells[i]):
            continue
        if parse_cell(table, batch, i, column, notation).real < 0:
            location = table.describe_cell(batch.row_numbers[i], column)
            raise UsageError(f"{location}: {quote_text(cells[i].decode())} {NEGATIVE_WEIGHT}")


def parse_cell(
    table: Table, batch: RowBatch, index: int, column: int, notation: Notation
) -> ExactNumber:
    """Return the number in row `index` of `batch`, or raise a UsageError that names the cell."""
    text, row_number = batch.cells[index, column].decode(), batch.row_numbers[index]
    try:
        return notation.parse_number(text)
    except ValueError as error:
        subject = quote_text(text) if text else "the cell"
        cause = f"{table.describe_cell(row_number, column)}: {subject} {error}"
    if text.startswith("="):
        raise UsageError(f"{cause}; open the file in a spreadsheet and save it")
    if text and table.structure.is_text_column(column):
        name = quote_text(table.structure.names[column] or str(column + 1))
        raise TableError(
            cause,
            "write plain numbers, leave the column out with --columns, "
            f"or expand it with --categorical {name}",
        )
    if is_missing(text):
        raise TableError(cause, f"correct it, or pass --missing or --skip-rows {row_number}")
    if list_decimal_marks(text):
        raise TableError(cause, "correct it, or pass --decimal")
    raise TableError(cause, f"correct it, or leave the row out with --skip-rows {row_number}")


class _ColumnBuilder:
    """Accumulates rows, since a column's common denominator is known only after the last."""

    def __init__(self) -> None:
        self.row_count = 0
        self._batches: list[Decimals] = []
        self._other_numbers: dict[int, dict[int, ExactNumber]] = defaultdict(dict)
        self._digit_count = 0.0

    def append_rows(
        self, decimals: Decimals, other_numbers: dict[tuple[int, int], ExactNumber]
    ) -> None:
        """Append `decimals`, in which `other_numbers` replace the zeros at their (row, column)."""
        for (row, column), value in other_numbers.items():
            self._other_numbers[column][self.row_count + row] = value
        self._batches.append(decimals)
        self.row_count += len(decimals.sign)

    def build_columns(self) -> list[ExactColumn]:
        """Return the accumulated columns, and release the batches."""
        transposed_fields = [
            np.concatenate([array.T for array in arrays], axis=1)
            for arrays in zip(*self._batches, strict=True)
        ]
        self._batches.clear()
        columns = []
        for j, fields in enumerate(zip(*transposed_fields, strict=True)):
            column = self._scale_decimals(Decimals._make(map(np.ascontiguousarray, fields)))
            if other_numbers := self._other_numbers.pop(j, None):
                column = self._insert_numbers(column, other_numbers)
            columns.append(column)
        return columns

    def _scale_decimals(self, decimals: Decimals) -> ExactColumn:
        """Return one column's decimals as integers over a common power of ten."""
        sign, mantissa, exponent = decimals
        fraction_digits = max(0, -int(exponent.min()))
        shift = np.where(mantissa != 0, exponent + fraction_digits, 0)
        digits = np.log10(np.maximum(mantissa, 1)) + shift
        self._count_digits(digits.sum())
        if digits.max() < _INT64_DIGITS:
            numerators = mantissa.astype(np.int64) * _INT64_POWERS[shift] * sign
        else:
            signed_powers = np.zeros((2, int(shift.max()) + 1), dtype=object)
            for k in np.flatnonzero(np.bincount(shift)).tolist():
                signed_powers[:, k] = 10**k, -(10**k)
            numerators = mantissa.astype(object) * signed_powers[(1 - sign) // 2, shift]
        return ExactColumn(numerators, 10**fraction_digits)

    def _insert_numbers(self, column: ExactColumn, numbers: dict[int, ExactNumber]) -> ExactColumn:
        """Return `column` with `numbers` at their row indices, over a common denominator."""
        numerators = column.numerators.astype(object)
        if any(isinstance(value, ComplexFraction) for value in numbers.values()):
            numerators[list(numbers)] = [value * column.denominator for value in numbers.values()]
            return ExactColumn(numerators * np.array(ComplexFraction(1)), column.denominator)
        denominator = column.denominator
        for other in {value.real.denominator for value in numbers.values()}:
            factor = other // math.gcd(denominator, other)
            self._count_digits(self.row_count * math.log10(factor))
            denominator *= factor
        numerators *= denominator // column.denominator
        numerators[list(numbers)] = [
            value.real.numerator * (denominator // value.real.denominator)
            for value in numbers.values()
        ]
        if np.abs(numerators).max() < 10**_INT64_DIGITS:
            numerators = numerators.astype(np.int64)
        return ExactColumn(numerators, denominator)

    def _count_digits(self, digit_count: float) -> None:
        """Add to the total length of the entries, and check it against the limit."""
        self._digit_count += digit_count
        check_total_digits(self._digit_count)


class Category:
    """Accumulates the distinct levels of one column of labels, and the level of each row."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        self._level_codes: dict[str, int] = {}
        self._first_spellings: dict[str, str] = {}
        self._row_codes: list[NDArray[Any]] = []

    def append_rows(self, batch: RowBatch) -> None:
        """Record the level code of each row in `batch`, numbering levels by first occurrence."""
        cells, first_indices, inverse = np.unique(
            batch.cells[:, self._column], return_index=True, return_inverse=True
        )
        codes = np.empty(len(cells), dtype=int)
        for k in np.argsort(first_indices):
            if _is_missing_cell(self._table, cells[k]):
                codes[k] = _MISSING_CODE
                continue
            level = self._parse_level(cells[k].decode(), batch.row_numbers[first_indices[k]])
            codes[k] = self._level_codes.setdefault(level, len(self._level_codes))
        self._row_codes.append(codes[inverse])

    def get_codes(self) -> ExactColumn:
        """Return an integer for each row's level, counting from 0 in order of appearance."""
        codes = np.concatenate(self._row_codes)
        name = self._table.get_column_name(self._column)
        return ExactColumn(codes, 1, name, np.flatnonzero(codes == _MISSING_CODE).tolist())

    def build_indicators(self) -> list[ExactColumn]:
        """Return a 0/1 column for each level, sorted numerically if all levels are numbers."""
        try:
            levels = sorted(self._level_codes, key=float)
        except ValueError:
            levels = sorted(self._level_codes)
        codes, _, name, missing_rows = self.get_codes()
        check_size(len(codes), len(levels))
        return [
            ExactColumn(
                (codes == self._level_codes[level]).view(np.int8),
                1,
                f"{name}={level}",
                missing_rows,
            )
            for level in levels
        ]

    def _parse_level(self, cell: str, row_number: int) -> str:
        """Return the level that `cell` names, or raise UsageError if it is empty or ambiguous."""
        level = " ".join(unicodedata.normalize("NFC", cell).split())
        location = self._table.describe_cell(row_number, self._column)
        if not level:
            raise UsageError(
                f"{location}: the cell is empty; give it a level, or pass --skip-rows {row_number}"
            )
        key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
        first_spelling = self._first_spellings.setdefault(key, level)
        similar_levels = self._table.options.similar_levels
        # Sand and sand are a typing error, but AA and Aa are two genotypes.
        if first_spelling != level and similar_levels is None:
            raise UsageError(
                f"{location}: {quote_text(level)} may be another spelling of "
                f"{quote_text(first_spelling)}; pass --similar-levels merge, or "
                "--similar-levels keep if they differ"
            )
        return first_spelling if similar_levels == "merge" else level
