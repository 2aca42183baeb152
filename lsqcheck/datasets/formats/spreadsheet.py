"""Spreadsheets, read by calamine as the text that a faithful CSV export would hold.

The XML of an .xlsx or .ods file is scanned first, for two things that calamine does not report. It
allocates every cell up to the furthest filled one, so one distant cell can cost gigabytes. And it
returns a formula's saved value, which libraries leave empty or set to a placeholder of 0.
"""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from string import digits
from typing import IO, Any
from xml.etree import ElementTree

from lsqcheck.datasets.dataset import FileOptions
from lsqcheck.datasets.errors import TableError, quote_names, quote_text, translate_reader_errors
from lsqcheck.datasets.limits import check_empty_cells
from lsqcheck.datasets.tables.rows import (
    HEAD_ROW_COUNT,
    ProgressCallback,
    Row,
    StoredNumber,
    normalize_name,
)

type _Sheet = list[list[Any]]

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BATCH_CELL_COUNT = 40_000
_CELL_REFERENCE = re.compile(rb"r=[\"']([A-Z]+)(\d+)")
# Chunks overlap, so that a reference or a tag that is cut at the end of one is found in the next.
_SEARCH_CHUNK_BYTES, _SEARCH_OVERLAP_BYTES = 1_000_000, 1000
type _Formulas = dict[tuple[int, int], str]
"""The text of each formula that has no saved value, by (row, column), counted from 1."""


class SpreadsheetReader:
    """The RowReader of the one sheet of a workbook that holds the data."""

    delimiter = ""

    def __init__(self, path: Path, options: FileOptions, progress: ProgressCallback | None) -> None:
        """Load the workbook at `path`, and select the data sheet according to `options`."""
        self._progress = progress
        sheets, sheet_count = _load_sheets(path, options.sheet)
        heads = {name: _get_head(sheet, options) for name, sheet in sheets.items()}
        name = _select_data_sheet(heads, options)
        self._sheet, self.head = sheets[name], heads[name]
        self.notes = [f"read sheet {quote_text(name)}"] if sheet_count > 1 else []

    def get_line(self, row_number: int) -> str:
        """Return "", because a spreadsheet row has no source text."""
        return ""

    def read_rows(self, first_row: int) -> Iterator[list[Row]]:
        """Yield the rows from the 1-based `first_row` on, in batches, and report progress."""
        row_count = len(self._sheet)
        step = _BATCH_CELL_COUNT // len(self._sheet[0])
        for start in range(first_row - 1, row_count, step):
            yield list(_convert_rows(self._sheet[start : start + step], start + 1))
            if self._progress:
                self._progress(min(start + step, row_count), row_count)


def _load_sheets(path: Path, requested: str | None) -> tuple[dict[str, _Sheet], int]:
    """Return the requested sheet or else all sheets, by name, and the workbook's sheet count."""
    from python_calamine import CalamineWorkbook

    sheets: dict[str, _Sheet] = {}
    with (
        path.open("rb") as file,
        translate_reader_errors("a spreadsheet", "save the table alone as .xlsx or .csv"),
    ):
        formulas = _scan_workbook(file, requested)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        for name in _match_sheet_names(workbook.sheet_names, requested):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            # For the binary formats, which are not scanned: a filled cell takes at least a byte.
            check_empty_cells(last_row + 1, last_column + 1, path.stat().st_size)
            # An error must not read as an empty cell, or a row of them would be an empty row.
            sheets[name] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            _insert_formulas(sheets[name], formulas.get(name, {}))
    return sheets, len(workbook.sheet_names)


def _insert_formulas(sheet: _Sheet, formulas: _Formulas) -> None:
    """Write each formula at its (row, column), counted from 1, enlarging `sheet` as needed."""
    if not formulas:
        return
    width = max(len(sheet[0]) if sheet else 0, *(column for _, column in formulas))
    sheet += [[] for _ in range(len(sheet), max(formulas)[0])]
    for cells in sheet:
        cells += [""] * (width - len(cells))
    for (row, column), formula in formulas.items():
        sheet[row - 1][column - 1] = formula


def _match_sheet_names(names: list[str], requested: str | None) -> list[str]:
    """Return the sheets that the --sheet value `requested` selects, by name or number."""
    if requested is None:
        return names
    if matches := [name for name in names if normalize_name(name) == normalize_name(requested)]:
        return matches
    if requested.isdecimal() and 1 <= int(requested) <= len(names):
        return [names[int(requested) - 1]]
    raise TableError(
        f"there is no sheet {quote_text(requested)}", f"give --sheet one of {quote_names(names)}"
    )


def _get_head(sheet: _Sheet, options: FileOptions) -> list[Row]:
    """Return the first rows that are neither empty nor skipped."""
    rows = _convert_rows(sheet, 1)
    kept = (row for row in rows if row.filled_count and not options.is_skipped(row.number))
    return list(islice(kept, HEAD_ROW_COUNT))


def _select_data_sheet(heads: dict[str, list[Row]], options: FileOptions) -> str:
    """Return the name of the one sheet that can hold the data, given each sheet's first rows."""
    numeric = [name for name, rows in heads.items() if any(row.numeric_count for row in rows)]
    with_response = [
        name for name in numeric if any(row.has_name(options.response_name) for row in heads[name])
    ]
    candidates = with_response or numeric or list(heads)[:1]
    if len(candidates) > 1:
        raise TableError(
            f"the sheets {quote_names(candidates)} all hold data", "choose one with --sheet"
        )
    return candidates[0]


def _convert_rows(rows: _Sheet, first_number: int) -> Iterator[Row]:
    """Yield each of `rows` as a `Row` of text cells, numbered from `first_number`."""
    for number, values in enumerate(rows, first_number):
        yield Row(number, list(map(_format_cell, values)))


def _format_cell(value: Any) -> str:
    """Return the cell `value` as stripped text, which for a float is a `StoredNumber`."""
    if isinstance(value, float):
        return StoredNumber(repr(value).removesuffix(".0"))
    return str(getattr(value, "value", value)).strip()


def _scan_workbook(file: IO[bytes], requested: str | None) -> dict[str, _Formulas]:
    """Check the extent of each sheet, and return its uncalculated formulas, by sheet name."""
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _scan_xlsx(archive, requested)
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as xml:
                _check_ods_extents(xml)
    return {}


def _scan_xlsx(archive: zipfile.ZipFile, requested: str | None) -> dict[str, _Formulas]:
    """Scan the requested sheet or else all sheets, which are the ones that calamine will load."""
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    may_have_placeholders = workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None
    sheets = map(_get_local_attributes, workbook.iterfind("{*}sheets/{*}sheet"))
    identifiers = {sheet["name"]: sheet.get("id") for sheet in sheets}
    formulas = {}
    for name in _match_sheet_names(list(identifiers), requested):
        if target := targets.get(identifiers[name]):
            member = str(PurePosixPath("/xl", target)).lstrip("/")
            with archive.open(member) as xml:
                if not _is_dense_without_formulas(xml):
                    xml.seek(0)
                    formulas[name] = _scan_xlsx_sheet(xml, may_have_placeholders)
    return formulas


def _is_dense_without_formulas(xml: IO[bytes]) -> bool:
    """Return True if a text search shows that a sheet needs no scan, which is ten times slower."""
    last_row = last_column = cell_count = 0
    tail = b""
    while chunk := xml.read(_SEARCH_CHUNK_BYTES):
        text, tail = tail + chunk, chunk[-_SEARCH_OVERLAP_BYTES:]
        references = _CELL_REFERENCE.findall(text)
        if not references or b"<f" in text or b":f" in text:
            return False
        columns, rows = zip(*references, strict=True)
        last_row = max(last_row, *map(int, set(rows)))
        last_column = max(last_column, *(_parse_column(name.decode()) for name in set(columns)))
        cell_count += len(references)
    return last_row * last_column <= 2 * cell_count


def _scan_xlsx_sheet(xml: IO[bytes], may_have_placeholders: bool) -> _Formulas:
    """Check the sheet's extent, and return its formulas that have no saved value."""
    unsaved: _Formulas = {}
    zeros: _Formulas = {}
    is_calculated = not may_have_placeholders
    row = last_row = last_column = filled_count = 0
    for _, element in ElementTree.iterparse(xml):
        if not element.tag.endswith("}row"):
            continue
        row = int(element.get("r", row + 1))
        cells = [(position, cell) for position, cell in enumerate(element, 1) if len(cell)]
        if cells:
            last_row, filled_count = row, filled_count + len(cells)
            last_column = max(last_column, _get_column_number(*cells[-1]))
        for position, cell in cells:
            if not cell[0].tag.endswith("}f"):
                continue
            value = cell.findtext("{*}v")
            if value and value != "0":
                is_calculated = True
            elif value or cell.get("t") != "str":  # The empty string is a result too.
                formulas = zeros if value else unsaved
                formulas[row, _get_column_number(position, cell)] = f"={cell[0].text or '…'}"
        element.clear()
    check_empty_cells(last_row, last_column, filled_count)
    return unsaved if is_calculated else unsaved | zeros


def _get_column_number(position: int, cell: ElementTree.Element) -> int:
    """Return the column of a cell's reference, 28 for AB7, or `position` if it has none."""
    return _parse_column(cell.get("r", "").rstrip(digits)) or position


def _parse_column(letters: str) -> int:
    """Return the number of the column with these `letters`: 28 for AB, and 0 for none."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _check_ods_extents(xml: IO[bytes]) -> None:
    """Raise UsageError if a sheet has too many empty cells, which .ods stores as repeat counts."""
    row = column = last_row = last_column = row_filled_count = filled_count = 0
    for _, element in ElementTree.iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        attributes = _get_local_attributes(element)
        if tag.endswith("table-cell"):
            repeat_count = int(attributes.get("number-columns-repeated", 1))
            column += repeat_count
            if "value-type" in attributes:
                last_column = max(last_column, column)
                row_filled_count += repeat_count
        elif tag == "table-row":
            row += int(attributes.get("number-rows-repeated", 1))
            if row_filled_count:
                last_row = row
            filled_count += row_filled_count
            column = row_filled_count = 0
            element.clear()
        elif tag == "table":
            check_empty_cells(last_row, last_column, filled_count)
            row = last_row = last_column = filled_count = 0


def _get_local_attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return the element's attributes, by their names without a namespace."""
    return {key.rpartition("}")[2]: value for key, value in element.items()}
