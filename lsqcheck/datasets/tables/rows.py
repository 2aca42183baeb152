"""Rows of cells, from a text file or a spreadsheet."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from lsqcheck.datasets.tables.notation import is_numeric

type ProgressCallback = Callable[[int, int], None]
"""Called with the amount of a file that has been read, and its total size."""

HEAD_ROW_COUNT = 300
COMMENT_MARKS = "#%"
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


class StoredNumber(str):
    """A spreadsheet's float, as the shortest decimal that gives it: what was typed into the cell.

    It has a decimal point, whichever mark the text cells around it have.
    """


@dataclass(frozen=True)
class Row:
    """One row's cells as text. `number` counts from 1."""

    number: int
    cells: list[str]

    @cached_property
    def numeric_count(self) -> int:
        """The number of cells that look like numbers."""
        return sum(map(is_numeric, self.cells))

    @property
    def filled_count(self) -> int:
        """The number of nonempty cells."""
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((j for j, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def has_comment_mark(self) -> bool:
        """Whether the first cell starts with a comment mark and is not a spreadsheet error."""
        first = self.cells[0] if self.cells else ""
        return first.startswith(tuple(COMMENT_MARKS)) and not _SPREADSHEET_ERROR.fullmatch(first)

    def has_name(self, name: str | None) -> bool:
        """Return True if a cell equals the column name `name`, after normalisation."""
        return name is not None and normalize_name(name) in map(normalize_name, self.cells)


class RowBatch(NamedTuple):
    """Rows of equal length: their numbers, and a matrix of UTF-8 byte strings."""

    row_numbers: NDArray[Any]
    cells: NDArray[Any]

    def to_rows(self, selection: slice = slice(None)) -> list[Row]:
        """Return the selected rows, decoded."""
        pairs = zip(
            self.row_numbers[selection].tolist(), self.cells[selection].tolist(), strict=True
        )
        return [Row(number, [cell.decode() for cell in cells]) for number, cells in pairs]


class RowReader(Protocol):
    """A source of rows."""

    head: list[Row]
    """The first rows, from which the table's structure is detected."""
    delimiter: str
    """Empty for a spreadsheet."""
    notes: list[str]

    def get_line(self, row_number: int) -> str:
        """Return one of the first rows as it is written, or "" if the file is not text."""

    def read_rows(self, first_row: int) -> Iterator[RowBatch | list[Row]]:
        """Yield all rows from number `first_row` on, in batches. It can be called only once."""


def normalize_name(name: str) -> str:
    """Return a key that ignores letter case, spacing, Unicode form and a comment mark."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip(COMMENT_MARKS).split())
