import datetime
import re
import zipfile
from fractions import Fraction as F

import openpyxl
import pytest

from tests.datasets.helpers import get_error_line, load_exact

PROBLEM = [[1, F("0.1")], [1, F("1.234")]], [[2], [F("1e-7")]]
ROWS = [["x", "y"], [0.1, 2], [1.234, 1e-7]]


@pytest.fixture
def write_workbook(tmp_path):
    def write_sheets(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write_sheets


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Results"], [], *([None, *row] for row in ROWS)],
        [["X ", "Y"], ["0,1", "2"], [], [1.234, 1e-7]],
    ],
)
def test_cells_are_the_decimals_that_were_typed(write_workbook, rows):
    assert load_exact(write_workbook(data=rows), response="y") == PROBLEM


def test_the_sheet_is_chosen_only_if_one_fits(write_workbook):
    assert load_exact(write_workbook(notes=[["version", 2]], data=ROWS), response="y") == PROBLEM
    path = write_workbook(old=[["x", "y"], [1, 2]], new=ROWS)
    assert "'old', 'new' all hold data; choose one with --sheet" in get_error_line(
        path, "--response", "y"
    )
    assert (
        load_exact(path, response="y", sheet="New")
        == load_exact(path, response="y", sheet="2")
        == PROBLEM
    )


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([datetime.date(2024, 1, 2), 1], "'2024-01-02' is not a number"),
        (["#DIV/0!", "#DIV/0!"], "'#DIV/0!' is not a number"),
        ([True, 1], "'True' is not a number"),
        ([None, 1], "the cell is empty"),
        (["=A2*2", 1], "is a formula with no saved value"),
        (["=A2*2", "=B2*2"], "is a formula with no saved value"),
    ],
)
def test_a_cell_that_is_no_number(write_workbook, row, expected):
    message = get_error_line(write_workbook(data=[*ROWS, row, [5, 6]]), "--response", "y")
    assert "row 4, column 'x'" in message
    assert expected in message


def set_saved_values(path, value):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, re.sub(rb"</f><v\s*(/>|></v>)", b"</f><v>%d</v>" % value, data))
    return path


def test_a_formula_counts_as_its_saved_value_unless_that_is_a_placeholder(write_workbook):
    rows = [["x", "y"], [3, "=A2*2"]]
    assert load_exact(set_saved_values(write_workbook(data=rows), 6), response="y") == (
        [[1, 3]],
        [[6]],
    )
    placeholder = set_saved_values(write_workbook(data=rows), 0)
    assert "no saved value" in get_error_line(placeholder, "--response", "y")


def set_cell(path, reference, value):
    book = openpyxl.load_workbook(path)
    book.active[reference] = value
    book.save(path)
    return path


@pytest.mark.parametrize("reference", ["Z1048576", "XFD900", "XFD1048576"])
def test_a_distant_cell_is_refused_before_the_sheet_is_loaded(
    write_workbook, reference, monkeypatch
):
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    path = set_cell(write_workbook(data=ROWS), reference, 1)
    assert f"out to row {int(reference.lstrip('XFDZ')):,}" in get_error_line(
        path, "--response", "y"
    )


def test_a_distant_cell_with_only_a_format_is_ignored(write_workbook):
    path = write_workbook(data=ROWS)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert load_exact(path, response="y") == PROBLEM


def test_an_uncalculated_formula_matters_only_in_a_column_that_is_used(write_workbook):
    path = write_workbook(data=[["x", "y", "z"], *([*row, "=A2"] for row in ROWS[1:])])
    assert load_exact(path, response="y", columns=("x",)) == PROBLEM
    path = write_workbook(notes=[["none"]], data=[*ROWS, ["=A2", "=B2"]])
    assert "row 4, column 'x': '=A2' is a formula" in get_error_line(path, "--response", "y")


def test_a_totals_row_is_ambiguous(write_workbook):
    path = write_workbook(data=[["x", "y"], [0.1, 1], [0.2, 5], [0.4, 3], [0.1 + 0.2 + 0.4, 9]])
    assert "row 5 is ambiguous" in get_error_line(path, "--response", "y")


@pytest.mark.parametrize("cell", ["#NV", "########", "%10"])
def test_a_marked_cell_is_no_comment(write_workbook, cell):
    assert f"row 4 is ambiguous: it starts with '{cell}'" in get_error_line(
        write_workbook(data=[*ROWS, [cell, 4]]), "--response", "y"
    )


def test_many_far_cells_are_refused_by_a_limit(write_workbook):
    rows = [*ROWS, *([{1: 1, 2: 1, 16_384: " "}] * 200)]
    assert "past the limit of 3,000,000" in get_error_line(
        write_workbook(data=rows), "--response", "y"
    )


def test_an_ods_file_may_end_in_empty_rows_but_not_in_a_far_cell(tmp_path):
    def write_ods(*last):
        filled = '<table:table-cell office:value-type="{}" office:value="{}"/>'
        rows = [
            "".join(filled.format("float", value) for value in row) for row in [*ROWS[1:], last]
        ]
        gap = '<table:table-cell table:number-columns-repeated="20"/>'
        with zipfile.ZipFile(tmp_path / "data.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr(
                "content.xml",
                '<a xmlns:office="o" xmlns:table="t"><table:table table:name="S">'
                + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows[:2])
                + f'<table:table-row table:number-rows-repeated="999999">{gap}</table:table-row>'
                + f"<table:table-row>{gap}{rows[2]}</table:table-row></table:table></a>",
            )
        return tmp_path / "data.ods"

    assert load_exact(write_ods(), response="2") == PROBLEM
    assert "out to row 1,000,002 and column 21" in get_error_line(write_ods(7), "--response", "2")


def test_a_distant_cell_on_another_sheet_is_not_loaded(write_workbook):
    path = set_cell(write_workbook(notes=[["none"]], data=ROWS), "XFD1048576", 1)
    assert load_exact(path, response="y", sheet="data") == PROBLEM
