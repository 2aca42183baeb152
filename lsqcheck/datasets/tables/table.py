"""The body of a table. Every row is read, skipped on request, named in a note, or refused."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from lsqcheck.datasets.dataset import FileOptions, get_default_column_name
from lsqcheck.datasets.errors import TableError, quote_text
from lsqcheck.datasets.tables.notation import is_numeric
from lsqcheck.datasets.tables.rows import COMMENT_MARKS, Row, RowBatch, RowReader, StoredNumber
from lsqcheck.datasets.tables.structure import Structure, detect_structure
from lsqcheck.errors import UsageError
from lsqcheck_reports.formatting import format_count

# A comment mark that stands alone, or before a space and a word.
_REMARK = re.compile(r"#|%+|[#%]+\s+[^-+.\d].*", re.DOTALL)
_MAX_LISTED_NUMBERS = 5
_LAST_ROW_COUNT = 3
_MAX_KEPT_SKIPPED_ROWS = 1_000


class Table:
    """The data rows of a text file or a sheet. Column indices count from 0."""

    def __init__(
        self, reader: RowReader, options: FileOptions, structure: Structure | None = None
    ) -> None:
        """Detect the structure unless `structure` is given, and note what is not read as data."""
        self.reader, self.options = reader, options
        self.structure = structure = structure or detect_structure(reader, options)
        self.width = len(structure.names)
        self.columns = [j for j in range(self.width) if not structure.is_blank_column(j)]
        self._blank_columns = [j for j in range(self.width) if structure.is_blank_column(j)]
        self._comment_numbers: list[int] = []
        self._first_empty_number: int | None = None

        # These three are complete once the rows have been read.
        self.last_rows: list[Row] = []
        self.skipped_rows: list[Row] = []
        self.notes = reader.notes
        """What was not read as data."""

        if gaps := [j + 1 for j in self._blank_columns if self.columns[0] < j < self.columns[-1]]:
            self.notes.append(f"skipped the empty {_format_numbers('column', gaps)}")
        if titles := [row.number for row in structure.titles]:
            self.notes.append(f"took {_format_numbers('row', titles)} as a title")
        # Unless the user has named something in it, the header could be a corrupt row of data.
        if structure.header and not (options.response_name or options.header_row):
            self.notes.append(f"took row {structure.header.number} as the header")

    def get_column_name(self, column: int) -> str:
        """Return the header's name for the index `column`, or a default name if it has none."""
        return self.structure.names[column] or get_default_column_name(column)

    def describe_column(self, column: int) -> str:
        """Return "column 'name'" or, if it has no name, "column 3"."""
        name = self.structure.names[column]
        return f"column {quote_text(name) if name else column + 1}"

    def describe_cell(self, row_number: int, column: int) -> str:
        """Return the cell's location, for a message."""
        return f"row {row_number}, {self.describe_column(column)}"

    def read_batches(self, decimal: str | None) -> Iterator[RowBatch]:
        """Yield the data rows, with `decimal` as the decimal mark of a spreadsheet's floats."""
        for rows in self.reader.read_rows(self.structure.first_row):
            if isinstance(rows, list):
                batch = self._build_batch(rows, decimal)
            elif self._is_all_data(rows):
                batch = rows
            else:
                batch = self._build_batch(rows.to_rows(), decimal)
            if len(batch.cells):
                self.last_rows += batch.to_rows(slice(-_LAST_ROW_COUNT, None))
                del self.last_rows[:-_LAST_ROW_COUNT]
                yield batch
        if not self.last_rows:
            raise UsageError("there are no rows of data")
        if numbers := self._comment_numbers:
            kind = "comments" if len(numbers) > 1 else "a comment"
            self.notes.append(f"took {_format_numbers('row', numbers)} as {kind}")
        if (first := self._first_empty_number) and first < self.last_rows[-1].number:
            self.notes.append(f"skipped empty rows, of which the first is {first}")

    def _is_all_data(self, batch: RowBatch) -> bool:
        """Return True if no row of `batch` is skipped, empty or of the wrong width."""
        numbers, cells = batch
        unused_columns = [*self._blank_columns, *range(self.width, cells.shape[1])]
        return (
            cells.shape[1] >= self.width
            and not any(
                skipped.start <= numbers[-1] and numbers[0] < skipped.stop
                for skipped in self.options.skip_rows
            )
            and bool((cells[:, self.columns[0]] != b"").all())
            and not (cells[:, unused_columns] != b"").any()
        )

    def _build_batch(self, rows: Sequence[Row], decimal: str | None) -> RowBatch:
        """Return the data rows among `rows`, validated and encoded."""
        data_rows = [row for row in rows if self._accept_row(row)]
        cells = [cell for row in data_rows for cell in self._get_validated_cells(row)]
        if decimal == ",":
            cells = [
                cell.replace(".", ",") if isinstance(cell, StoredNumber) else cell for cell in cells
            ]
        encoded = np.array(list(map(str.encode, cells)), dtype=object)
        numbers = np.array([row.number for row in data_rows])
        return RowBatch(numbers, encoded.reshape(len(data_rows), self.width))

    def _accept_row(self, row: Row) -> bool:
        """Return True if `row` is data. Otherwise record that it is skipped, empty or a comment."""
        if self.options.skip_rows and self.options.is_skipped(row.number):
            if len(self.skipped_rows) < _MAX_KEPT_SKIPPED_ROWS:
                self.skipped_rows.append(row)
            return False
        if not row.filled_count:
            self._first_empty_number = self._first_empty_number or row.number
            return False
        if self.options.comments is False or not row.has_comment_mark:
            return True
        if self.options.comments is None and self._could_be_data(row):
            raise TableError(
                f"row {row.number} is ambiguous: it starts with {quote_text(row.cells[0])} and "
                "may be a comment or data",
                f"correct its {self.describe_column(0)}, or pass --skip-rows {row.number}, "
                "--comments or --no-comments",
            )
        self._comment_numbers.append(row.number)
        return False

    def _could_be_data(self, row: Row) -> bool:
        """Return True if a row that starts with a comment mark is also a full row of the table.

        An identifier may be #8, spreadsheets write #NV and ######## in place of a number, and
        Turkish puts % first.
        """
        if len(row.cells) < self.width:
            return False
        if row.numeric_count and self.structure.is_text_column(0):
            return True
        if row.extent > self.width:
            return False
        first, *others = row.cells[: self.width]
        is_remark = bool(_REMARK.fullmatch(first))
        if row.numeric_count and not is_remark:
            return True
        # With no number beside it, a word in lower case is a remark.
        if not row.numeric_count and (is_remark or first != first.upper()):
            return False
        return all(
            cell[:1] in COMMENT_MARKS or is_numeric(cell) or self.structure.is_text_column(j)
            for j, cell in enumerate(others, 1)
        )

    def _get_validated_cells(self, row: Row) -> list[str]:
        """Return one cell for each column, or raise UsageError if `row` has fewer or more."""
        if len(row.cells) < self.width or any(row.cells[self.width :]):
            count = min(len(row.cells), max(row.extent, self.width))
            raise TableError(
                f"row {row.number} has {format_count(count, 'cell')} where the table has "
                f"{self.width}",
                f"correct it or the --delimiter, or pass --skip-rows {row.number}",
            )
        for column in self._blank_columns:
            if row.cells[column]:
                raise UsageError(
                    f"{self.describe_cell(row.number, column)}: {quote_text(row.cells[column])} is "
                    "in a column that has no name and is empty above; remove it, or name the column"
                )
        return row.cells[: self.width]


def _format_numbers(noun: str, numbers: list[int]) -> str:
    """Return a phrase such as "row 3", or "rows 1, 2, 4, 7, 8 and 20 more"."""
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    phrase = f"{noun}s {', '.join(map(str, numbers[:_MAX_LISTED_NUMBERS]))}"
    if len(numbers) > _MAX_LISTED_NUMBERS:
        phrase += f" and {len(numbers) - _MAX_LISTED_NUMBERS:,} more"
    return phrase
