"""Text files: decompression, delimiter detection, and splitting into cells."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.dataset import FileOptions
from lsqcheck.datasets.errors import TableError
from lsqcheck.datasets.tables.decimals import CELL_BYTES
from lsqcheck.datasets.tables.notation import is_numeric
from lsqcheck.datasets.tables.rows import (
    COMMENT_MARKS,
    HEAD_ROW_COUNT,
    ProgressCallback,
    Row,
    RowBatch,
)
from lsqcheck.datasets.tables.structure import Structure
from lsqcheck.datasets.tables.table import Table
from lsqcheck.errors import UsageError

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Rarest first: a file with tabs between its numbers may have commas and spaces within its cells.
_DELIMITERS = "\t;,| "
_JOINED_NUMBERS = re.compile(r"[-+.\deE]*[,;|\t ][-+.\deE,;|\t ]*")
# A code fence that was copied with the table, and the line that tells Excel the delimiter.
_NOT_A_ROW = re.compile(r"(```\w*|sep=.)\s*")
_DELIMITER_SAMPLE_ROW_COUNT = 60
_MIN_HEAD_ROW_COUNT = 3
_MAX_HEAD_CHARACTERS = 100_000
# Small enough for a batch's arrays to stay in the processor's cache.
_BATCH_CHARACTERS = 400_000
_ENCODING_ADVICE = (
    "if it is text, name its encoding, as in --encoding cp1252 or --encoding utf-16; "
    "other files need their usual suffix (.xlsx, .npy, .npz, .mat)"
)


class TextFile:
    """A stream of lines, of which the first are buffered in `head`, so that a pipe can be read."""

    def __init__(
        self,
        stream: io.TextIOWrapper,
        raw: BinaryIO,
        options: FileOptions,
        progress: ProgressCallback | None,
    ) -> None:
        """Read the first lines of `stream` into `head`, and reject an empty or binary file."""
        self._stream, self._raw, self._progress = stream, raw, progress
        self.head: list[str] = []
        self.notes: list[str] = []
        row_count = character_count = 0
        while row_count < HEAD_ROW_COUNT and (line := stream.readline()):
            self.head.append(line)
            if not line.strip() or line[0] in COMMENT_MARKS or options.is_skipped(len(self.head)):
                continue
            row_count += 1
            character_count += len(line)
            if row_count >= _MIN_HEAD_ROW_COUNT and character_count >= _MAX_HEAD_CHARACTERS:
                break
        if not any(map(str.strip, self.head)):
            raise UsageError("the file is empty")
        if self.head[0].count("\0") > 1:
            raise TableError("line 1 holds NUL bytes", _ENCODING_ADVICE)

    def read_rows(self, line_number: int, delimiter: str) -> Iterator[RowBatch | list[Row]]:
        """Yield the rows from `line_number` to the end of the file, in batches."""
        lines = self.head[line_number - 1 :] or self._stream.readlines(_BATCH_CHARACTERS)
        while lines:
            line_count = len(lines)
            if not "".join(lines).strip(f"{delimiter} \t\n"):  # Excel may save a million such rows.
                yield [Row(line_number, [])]
            elif (cells := _split_regular_lines(lines, delimiter)) is not None:
                yield RowBatch(line_number + np.arange(line_count), cells)
            else:
                # A quoted cell may continue past these lines.
                remaining = chain(lines, iter(self._stream.readline, ""))
                rows, line_count = _split_lines(remaining, delimiter, line_number, line_count)
                if line_count > len(rows):
                    self._note_multiline_row(rows, line_number + line_count)
                yield rows
            line_number += line_count
            if self._progress and self._raw.seekable():
                self._progress(self._raw.tell(), os.fstat(self._raw.fileno()).st_size)
            lines = self._stream.readlines(_BATCH_CHARACTERS)

    def _note_multiline_row(self, rows: list[Row], next_line_number: int) -> None:
        """Note the first row that spans lines, since an unmatched quote has the same effect."""
        ends = [row.number for row in rows[1:]] + [next_line_number]
        row = next(row for row, end in zip(rows, ends, strict=True) if end > row.number + 1)
        self.notes.append(f"quotes join row {row.number} to the line after it")


@contextmanager
def open_text(
    path: Path, options: FileOptions, progress: ProgressCallback | None
) -> Iterator[TextFile]:
    """Open a text file in `options.encoding`, decompressing it according to its suffix."""
    with path.open("rb") as raw:
        decompress = _DECOMPRESSORS.get(path.suffix.lower())
        try:
            with io.TextIOWrapper(
                decompress(raw) if decompress else raw, options.encoding
            ) as stream:
                yield TextFile(stream, raw, options, progress)
        except UnicodeError as error:
            encoding = options.encoding.removesuffix("-sig")
            raise TableError(f"the file is not {encoding} text", _ENCODING_ADVICE) from error
        except (EOFError, lzma.LZMAError, zlib.error) as error:
            raise UsageError(f"cannot be decompressed ({error}); get a complete copy") from error


def _split_lines(
    lines: Iterable[str], delimiter: str, first_line: int, line_count: int, *, strict: bool = True
) -> tuple[list[Row], int]:
    """Return the rows that start in the first `line_count` lines, and how many lines they span."""
    lines = ("\n" if _NOT_A_ROW.fullmatch(line) else line for line in lines)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, consumed = [], 0
    try:
        for cells in islice(reader, line_count):
            rows.append(Row(first_line + consumed, [cell.strip() for cell in cells]))
            if (consumed := reader.line_num) >= line_count:
                break
    except csv.Error as error:
        raise UsageError(
            f"row {first_line + consumed} cannot be split into cells ({error}); check its quotes"
        ) from error
    return rows, consumed


def _split_regular_lines(lines: list[str], delimiter: str) -> NDArray[Any] | None:
    """Return the cells that `_split_lines` would, three times as fast, or None if it is needed."""
    text = "".join(lines)
    if (
        not text.isascii()
        or any(mark in text for mark in (*COMMENT_MARKS, "```", "sep="))
        or ('"' in text and (lines[-1].count('"') % 2 or (delimiter != " " and ' "' in text)))
    ):
        return None
    try:
        cells = np.loadtxt(
            lines,
            dtype=f"S{CELL_BYTES}",
            delimiter=None if delimiter == " " else delimiter,
            quotechar='"',
            comments=None,
            ndmin=2,
        )
    except ValueError:
        return None
    is_truncated = cells.view(np.uint8)[:, CELL_BYTES - 1 :: CELL_BYTES].any()
    if is_truncated or len(cells) != len(lines):
        return None
    is_padded = any(space in text for space in " \t" if space != delimiter)
    return np.strings.strip(cells) if is_padded else cells


class DelimitedReader:
    """The RowReader of a text file."""

    def __init__(self, file: TextFile, options: FileOptions) -> None:
        self._file = file
        self.notes = file.notes
        self.delimiter = options.delimiter or self._detect_delimiter(options)
        self.head = self._split_head(self.delimiter)

    def read_rows(self, first_row: int) -> Iterator[RowBatch | list[Row]]:
        """Yield the rows from the 1-based `first_row` on, in batches, split at the delimiter."""
        return self._file.read_rows(first_row, self.delimiter)

    def get_line(self, row_number: int) -> str:
        """Return the stripped text of the 1-based line `row_number`, which must be in the head."""
        return self._file.head[row_number - 1].strip()

    def _split_head(self, delimiter: str) -> list[Row]:
        """Return the file's first lines as rows split at `delimiter`, tolerating bad quoting."""
        return _split_lines(self._file.head, delimiter, 1, len(self._file.head), strict=False)[0]

    def _has_decimal_commas(self, options: FileOptions) -> bool:
        """Return True if commas are decimal marks, and therefore not the delimiter."""
        if options.decimal == ",":
            # Among decimal commas, only quotes can distinguish other commas.
            return not re.search('",|,"', "".join(self._file.head))
        # One name over rows such as 2 and 2,5. Over 1,5 and 2,5 it could be a title.
        name, *rows = [line.strip() for line in self._file.head if line.strip()]
        is_header = name.startswith('"') or not all("," in row for row in rows)
        is_name = "," not in name and not is_numeric(name)
        return is_header and is_name and all(map(is_numeric, rows)) and "," in "".join(rows)

    def _detect_delimiter(self, options: FileOptions) -> str:
        """Return the first delimiter that splits off the numbers and the response's name best."""
        candidates = _DELIMITERS
        if self._has_decimal_commas(options):
            candidates = candidates.replace(",", "")
        split_rows, samples = {}, {}
        for delimiter in candidates:
            with suppress(UsageError):
                split_rows[delimiter] = rows = [
                    row
                    for row in self._split_head(delimiter)
                    if len(row.cells) > 1 and not options.is_skipped(row.number)
                ]
                uncommented = [row for row in rows if not row.has_comment_mark]
                samples[delimiter] = uncommented[-_DELIMITER_SAMPLE_ROW_COUNT:]
        numeric_row_counts = {
            delimiter: sum(row.numeric_count > 0 for row in rows)
            for delimiter, rows in samples.items()
        }

        def rank_delimiter(delimiter: str) -> tuple[bool, bool, int, bool]:
            """Return a sort key that is largest for the most plausible delimiter."""
            cells = (cell for row in samples[delimiter] for cell in row.cells)
            joined_count = sum(
                not is_numeric(cell) for cell in cells if _JOINED_NUMBERS.fullmatch(cell)
            )
            return (
                2 * numeric_row_counts[delimiter] >= max(numeric_row_counts.values()),
                any(row.has_name(options.response_name) for row in split_rows[delimiter]),
                -joined_count,
                any(row.numeric_count for row in split_rows[delimiter]),
            )

        return max(split_rows, key=rank_delimiter, default=" ")


def open_body_table(file: TextFile, names: list[str], first_row: int) -> Table:
    """Return the whitespace-separated rest of a file whose header has declared its columns."""
    options = FileOptions(delimiter=" ", comments=True)
    return Table(DelimitedReader(file, options), options, Structure(names, first_row))


def may_be_one_column(table: Table) -> bool:
    """Return True if the commas that split the rows could as well be decimal marks, as in 1,5."""
    return (
        table.reader.delimiter == ","
        and table.width > 1
        and not (table.options.delimiter or table.options.decimal or table.structure.has_header)
        and all(is_numeric(table.reader.get_line(row.number)) for row in table.structure.sample)
    )
