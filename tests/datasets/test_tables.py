import gzip
from fractions import Fraction as F

import pytest

from lsqcheck.datasets import FileOptions, load_dataset
from tests.datasets.helpers import get_error_line, load_exact, solve_to_json

A = [[1, F("0.1")], [1, F("1234.5")], [1, -3]]
b = [[2], [F("0.25")], [7]]

SAVED_AS = {
    "clean": "x,y\n0.1,2\n1234.5,0.25\n-3,7\n",
    "windows": "\ufeffX,Y\r\n0.1,2\r\n1234.5,0.25\r\n-3,7",
    "old mac": "x,y\r0.1,2\r1234.5,0.25\r-3,7\r",
    "semicolons": "x;y\n0,1;2\n1.234,5;0,25\n-3;7\n",
    "spaces in thousands": "x\ty\n0,1\t2\n1 234,5\t0,25\n−3\t7\n",
    "swiss": "x;y\n0.1;2\n1'234.5;0.25\n-3;7\n",
    "quoted": '"x","y"\n"0.1","2"\n"1,234.5","0.25"\n"-3","7"\n',
    "quoted decimal commas": 'x,y\n"0,1",2\n"1234,5","0,25"\n-3,7\n',
    "padded": 'x , y\n 0.1, 2\n1234.5 , "0.25"\n-3,\t7 \n',
    "aligned": "      x     y\n    0.1     2\n 1234.5  0.25\n     -3 \t   7\n",
    "aligned decimal commas": "x y\n0,1 2\n1234,5 0,25\n-3 7\n",
    "pipes": "|x|y|\n|0.1|2|\n|1234.5|0.25|\n|-3|7|\n",
    "title": "Run 7 of y versus x\n\nx,y\n0.1,2\n1234.5,0.25\n-3,7\n",
    "title above whitespace": "y against x\nx y\n0.1 2\n1234.5 0.25\n-3 7\n",
    "export details": "Year,2024\nSource,lab\n,\nx,y\n0.1,2\n1234.5,0.25\n-3,7\n",
    "empty rows": "\nx,y\n\n0.1,2\n,\n1234.5,0.25\n  \n-3,7\n,,\n",
    "empty columns": ",x,,y,\n,0.1,,2,\n,1234.5,,0.25,\n,-3,,7,\n",
    "trailing delimiter in data": "x,y\n0.1,2,\n1234.5,0.25,\n-3,7,\n",
    "comments": "# y, by lab 3\nx,y\n0.1,2\n# 5, 5 and 6, 6 were lost\n1234.5,0.25\n% end\n-3,7\n",
    "numpy header": "# x,y\n1.000000000000000000e-01,2e0\n1.2345e+03,.25\n-3.,+7\n",
    "numpy header with spaces": "# x y\n0.1 2\n1234.5 0.25\n-3 7\n",
    "fortran": "x y\n1.0D-01 2\n0.12345d4 25D-2\n-3 7\n",
    "pandas index": ",x,y\n0,0.1,2\n1,1234.5,0.25\n2,-3,7\n",
    "pandas index twice": ",Unnamed: 0,x,y\n0,0,0.1,2\n1,1,1234.5,0.25\n2,2,-3,7\n",
    "pandas printed": "        x     y\n0     0.1  2.00\n1  1234.5  0.25\n2    -3.0  7.00\n",
    "labels last": "x,y,rownames\n0.1,2,1.0\n1234.5,0.25,2.0\n-3,7,3.0\n",
    "write.csv": '"","x","y"\n"1",0.1,2\n"2",1234.5,0.25\n"5",-3,7\n',
    "write.csv2": '"";"x";"y"\n"a b";0,1;2\n"c";1234,5;0,25\n"d";-3;7\n',
    "write.table": '"x" "y"\n"1" 0.1 2\n"2" 1234.5 0.25\n"5" -3 7\n',
    "write.table unquoted": "x\ty\n1\t0.1\t2\n2\t1234.5\t0.25\n3\t-3\t7\n",
    "labels with numbers in them": "\tx\ty\nRoom 1\t0.1\t2\nRoom 2\t1234.5\t0.25\nRoom 3\t-3\t7\n",
    "labels on two lines": ',x,y\n"a\n1,2",0.1,2\nb,1234.5,0.25\nc,-3,7\n',
    "code fence": "```csv\nx,y\n0.1,2\n1234.5,0.25\n-3,7\n```\n",
    "full-width digits": "x,y\n０．１,2\n1234.5,0.25\n－３,7\n",
    "long cell": f"x,y\n0.1{'0' * 60},2\n1234.5,0.25\n-3,7\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_every_way_of_saving_gives_the_same_problem(write_file, text):
    assert load_exact(write_file(text), response="y") == (A, b)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0.1,2\n1234.5,0.25\n-3,7\n", {"response": "2"}),
        ("0,1\n0.1,2\n1234.5,0.25\n-3,7\n", {"response": "1", "header_row": 1}),
        (",0,1\n0,0.1,2\n1,1234.5,0.25\n2,-3,7\n", {"response": "1"}),
        ("smoker,x,y\ny,0.1,2\nn,1234.5,0.25\ny,-3,7\n", {"columns": ("x",)}),
        ("Sales\n2019,y\n0.1,2\n1234.5,0.25\n-3,7\n", {}),
        ("x:y\n0.1:2\n1234.5:0.25\n-3:7\n", {"delimiter": ":"}),
        ("x,y\nm,s\n0.1,2\n1234.5,0.25\n-3,7\n", {"skip_rows": (range(2, 3),)}),
        ("id,x,y\n#a,0.1,2\nb,1234.5,0.25\nc,-3,7\n", {"columns": ("x",), "comments": False}),
        ("t,x,y,note\n2024-01-01 10:00,0.1,2,\nNA,1234.5,0.25,a b\n,-3,7,\n", {"columns": ("X",)}),
        ('"x, in m",z,y\n0.1,0,2\n1234.5,0,0.25\n-3,0,7\n', {"columns": ("x, in m",)}),
        ('"x\nin m",y\n0.1,2\n1234.5,0.25\n-3,7\n', {"columns": ("x in m,y",)}),
    ],
)
def test_options_resolve_an_ambiguous_file(write_file, text, options):
    assert load_exact(write_file(text), **{"response": "y"} | options) == (A, b)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1,2\n3,\n", "row 3, column 'y': the cell is empty"),
        ("x,y\nNA,NA\n1,2\n3,4\n", "row 2, column 'x': 'NA' is not a finite number"),
        ("x,y\n?,?\n1,2\n3,4\n", "row 2, column 'x': '?' is not a number"),
        ("x,y\n1,2\n#N/A,4\n5,6\n", "row 3, column 'x': '#N/A'"),
        ("x,y\n1,2\n5%,4\n5,6\n", "row 3, column 'x': '5%' is not a number"),
        ("x,y\n1,2\n1/2,4\n5,6\n", "row 3, column 'x': '1/2' is not a number"),
        ("x,y\n1,2\n10²,4\n5,6\n", "row 3, column 'x': '10²' is not a number"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3, column 'x': 'x' is not a number"),
        ("x,y\n1\n3,4\n5,6\n", "row 2 has 1 cell where the table has 2"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells where the table has 2"),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "has 2 names for 3 columns"),
        ("x,y\n1,2\n1e999999999,4\n", "row 3, column 'x': '1e999999999' has an exponent past"),
        (f"x,y\n1,2\n{'1' * 5000},4\n5,6\n", "is longer than the limit"),
        ('x,y\n"1,234",2\n"5,678",4\n', "row 2, column 'x': '1,234' may have a decimal mark"),
        ("x;y\n1.234;2\n5.678;4\n", "pass --decimal"),
        ("x;y\n1.5;2\n1,5;4\n", "differ in their decimal mark"),
        ("g,x,y\na,1,2\nb,3,4\n", "--categorical 'g'"),
        (",x,y\n0.5,1,2\n1.5,3,4\n", "column 1 may hold row labels or data"),
        ("x,,y\n5,1,2\n6,3,4\n", "column 2 may hold row labels or data"),
        (
            ",x,y\na,1,2\n#b,3,4\nc,5,6\n",
            "row 3 is ambiguous: it starts with '#b' and may be a comment or data",
        ),
        (",x,y\na,1,2\nb,3,4\nTotal,4,6\n", "pass --skip-rows 4"),
        (',x,y\n"a,1,2\nb,3,4\n"c",5,6\nd,7,8\n', "row 2 cannot be split"),
        ("y,x,y\n1,2,3\n", "columns 1 and 3 are each named 'y'"),
        ("u,v\n1,2\n", "there is no column 'y'; the columns are 'u', 'v'"),
        ("u,v\n1,2\ny,3\n4,5\n", "there is no column 'y'"),
        ("u,v\ny,3\nn,5\n", "there is no column 'y'"),
        ("x,y\n", "no rows of numbers"),
        ("", "the file is empty"),
    ],
    ids=lambda value: value[:24],
)
def test_an_invalid_or_ambiguous_table_is_refused_with_the_cause(write_file, text, expected):
    assert expected in get_error_line(write_file(text), "--response", "y")


@pytest.mark.parametrize(("mark", "x"), [(".", F("1.234")), (",", 1234)])
def test_the_decimal_option_resolves_thousands(write_file, mark, x):
    assert load_exact(write_file("x;y\n1.234;2\n"), response="y", decimal=mark) == ([[1, x]], [[2]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write_file, encoding):
    path = write_file("größe,y\n1,3\n2,5\n", encoding=encoding)
    assert "--encoding" in get_error_line(path, "--response", "y")
    assert solve_to_json(path, "--response", "y", "--encoding", encoding)["columns"][1] == "größe"


def test_compressed_text(tmp_path):
    path, data = tmp_path / "data.csv.gz", gzip.compress(SAVED_AS["clean"].encode())
    path.write_bytes(data)
    assert load_exact(path, response="y") == (A, b)
    path.write_bytes(data[:-12])
    assert "cannot be decompressed" in get_error_line(path, "--response", "y")


def test_a_category_becomes_all_its_indicators_at_its_position(write_file):
    path = write_file("g,x,n,y\nb,1,10,0\na ,2,9,0\nb,3,9,0\n")
    dataset = load_dataset(
        path, options=FileOptions(response="y", categorical=("g,n",), intercept=False)
    )
    assert dataset.columns == ("g=a", "g=b", "x", "n=9", "n=10")
    assert dataset.to_floats()[0].tolist() == [[0, 1, 1, 0, 1], [1, 0, 2, 1, 0], [0, 1, 3, 1, 0]]


def test_predictors_with_one_name_are_both_kept(write_file):
    assert load_exact(write_file("x,x,y\n1,2,3\n"), response="y") == ([[1, 1, 2]], [[3]])


def format_long_table(rows, changes):
    lines = {i: f"r{i},{i},{i % 7}.5" for i in range(rows)} | changes
    return "\n".join([",x,y", *lines.values()])


def test_a_long_table_keeps_every_row_through_irregular_batches(write_file):
    changes = {299: '"a\nb",299,5.5', 25_000: "é,25000,3.5\n\n,,", 50_000: "z,5e4,6.500001"}
    reports = []
    path = write_file(format_long_table(60_000, changes))
    x, y = load_dataset(
        path, None, FileOptions(response="y"), lambda *p: reports.append(p)
    ).to_floats()
    assert x[:, 1].tolist() == list(range(60_000))
    assert y.tolist() == [6.500001 if i == 50_000 else i % 7 + 0.5 for i in range(60_000)]
    assert len(reports) > 2
    assert reports == sorted(reports)
    assert reports[-1] == (path.stat().st_size,) * 2


def test_a_fault_far_down_is_found_at_its_row(write_file):
    path = write_file(format_long_table(40_000, {10: "\nr,10,1", 39_000: "r,oops,1"}))
    assert "row 39003, column 'x': 'oops'" in get_error_line(path, "--response", "y")
    assert solve_to_json(path, "--response", "y", "--skip-rows", "2-3,39003")["shape"] == [
        39_997,
        2,
    ]


def test_skipped_rows_may_outnumber_those_that_show_the_layout(write_file):
    path = write_file(format_long_table(1_000, {}))
    assert solve_to_json(path, "--response", "y", "--skip-rows", "2-991")["shape"] == [10, 2]


def test_too_many_levels_are_refused(write_file):
    path = write_file(format_long_table(6_000, {}))
    assert "past the limit" in get_error_line(path, "--response", "y", "--categorical", "x")


@pytest.mark.parametrize(
    ("text", "row", "cell"),
    [
        ("x,y\n1,2\n#######,4\n3,5\n", 3, "#######"),
        ("x,y\n1,2\n3,5\n####,####\n", 4, "####"),
        ("x;y\n#WERT;4\n1;2\n3;5\n", 2, "#WERT"),
        ("x;y\n1;2\n#NV;#NV\n3;5\n", 3, "#NV"),
        ("x;y\n1;2\n#¡DIV/0!;\n3;5\n", 3, "#¡DIV/0!"),
        ("x\ty\n1\t2\n#Н/Д\t4\n3\t5\n", 3, "#Н/Д"),
        ("x y\n1 2\n#Error 4\n3 5\n", 3, "#Error"),
        ("x;y\n0;2\n%12,5;4\n0;5\n", 3, "%12,5"),
        ("x;y\n0;2\n% 15;4\n0;5\n", 3, "% 15"),
        ("x;y\n%15;2\n%30;4\n", 2, "%15"),
        ("#NV;4\n1;2\n3;5\n", 1, "#NV"),
        ("x,y\n" + "1,2\n" * 500 + "#NV,4\n", 502, "#NV"),
        ("id,y\n11,2\n#12,4\n13,5\n", 3, "#12"),
        ("id,y\n#11,2\n12,4\n13,5\n", 2, "#11"),
        ("id;y\n11;2\n12;4\n# 13;5\n", 4, "# 13"),
        ("id y\n11 2\n#-12 4\n13 5\n", 3, "#-12"),
        ("id,y\n11,2\n# rerun,4\n13,5\n", 3, "# rerun"),
        ("id,y\n11,2\n#,4\n13,5\n", 3, "#"),
        ("id,y,z\n11,2,0\n%12,4,lost\n13,5,1\n", 3, "%12"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_cell_that_starts_like_a_comment_is_named(write_file, text, row, cell):
    message = get_error_line(write_file(text), "--response", "2")
    assert f"row {row} " in message
    assert repr(cell) in message


def test_every_row_that_is_not_data_is_noted(write_file):
    text = 'x,y,note\n1,2,\n# lunch, then on\n,,\n#5\n3,5,"\n4,4,"\n6,1,\n% end\n\n'
    result = solve_to_json(write_file(text), "--response", "y", "--columns", "x")
    assert result["shape"] == [3, 2]
    assert result["notes"] == [
        "quotes join row 6 to the line after it",
        "took rows 3, 5, 9 as comments",
        "skipped empty rows, of which the first is 4",
    ]


def test_options_decide_whether_a_marked_row_is_a_comment(write_file):
    path = write_file("x,y\n1,2\n%3,4\n5,7\n")
    assert solve_to_json(path, "--response", "y", "--comments")["notes"] == [
        "took row 3 as a comment"
    ]
    assert "column 'x': '%3' is not a number" in get_error_line(
        path, "--response", "y", "--no-comments"
    )


def test_two_columns_numbered_by_pandas_are_ambiguous(write_file):
    path = write_file("0,1\n3,2\n4,7\n6,8\n")
    assert "--header-row 1 if it is one" in get_error_line(path, "--response", "2")
    assert solve_to_json(path, "--response", "2", "--header-row", 0)["shape"] == [4, 2]


@pytest.mark.parametrize("spelling", ["Sand", "sand.", "ｓａｎｄ"])
def test_levels_that_are_nearly_alike_are_ambiguous(write_file, spelling):
    path = write_file(f"g,y\nsand,1\nclay,2\n{spelling},3\n")
    arguments = path, "--response", "y", "--categorical", "g", "--no-intercept"
    assert f"row 4, column 'g': {spelling!r} may be another spelling" in get_error_line(*arguments)
    assert solve_to_json(*arguments, "--similar-levels", "merge")["x"] == [2, 2]
    assert sorted(solve_to_json(*arguments, "--similar-levels", "keep")["x"]) == [1, 2, 3]


@pytest.mark.parametrize("top", ["First trial{}\n\n", "sep=,\n", "```\n"])
def test_what_may_stand_above_a_matrix_or_a_named_column(write_file, top):
    files = (
        write_file(top.format(",") + "1,2\n3,4\n"),
        write_file(top.format("") + "b\n5\n6\n", "b.csv"),
    )
    assert load_exact(*files) == ([[1, 2], [3, 4]], [[5], [6]])


def test_a_response_alone_is_fitted_by_its_mean(write_file):
    assert solve_to_json(write_file("y\n1\n2\n"), "--response", "y")["x"] == [1.5]


@pytest.mark.parametrize("first", ["?,?", "#NV,#NV", "5%,3%"])
def test_a_header_that_the_user_did_not_name_is_noted(write_file, first):
    notes = solve_to_json(write_file(f"{first}\n1,2\n3,5\n"), "--response", 2)["notes"]
    assert notes == ["took row 1 as the header"]
