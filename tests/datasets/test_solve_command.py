import io
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest

from lsqcheck.cli.progress import ProgressBar
from lsqcheck.datasets import FileOptions, load_dataset
from lsqcheck_oracle import solve
from lsqcheck_reports.formatting import round_square_root
from tests.datasets.helpers import get_error_line, run_solve, solve_to_json

LINE = "x,y\n0,1\n1,2\n2,4\n"


def test_a_line_worked_by_hand(write_file):
    result = solve_to_json(write_file(LINE), "--response", "y", "--fractions", "--digits", 30)
    assert (result["format"], result["rank"], result["degrees_of_freedom"]) == (1, 2, 1)
    assert result["fractions"] == {"x": ["5/6", "3/2"], "rss": "1/6", "r_squared": "27/28"}
    assert result["x"] == [Decimal("0.8" + "3" * 29), Decimal("1.5")]
    roots = [result["residual_sd"], *result["standard_errors"]]
    for root, square in zip(roots, [F(1, 6), F(5, 36), F(1, 12)], strict=True):
        assert abs(F(root) ** 2 - square) < F(1, 10**29)


def test_json_holds_the_nearest_floats_by_default(write_file):
    assert list(map(float, solve_to_json(write_file(LINE), "--response", "y")["x"])) == [5 / 6, 1.5]


def test_r_squared_is_uncentred_without_an_intercept(write_file):
    result = solve_to_json(write_file(LINE), "--response", "y", "--no-intercept", "--fractions")
    assert result["fractions"] == {"x": ["2"], "rss": "1", "r_squared": "20/21"}


def test_only_estimable_coefficients_have_standard_errors(write_file):
    rows = "1,a,1\n2,a,3\n4,b,2\n3,b,7\n5,b,1\n"
    arguments = write_file(f"x,g,y\n{rows}"), "--response", "y", "--categorical", "g"
    result, full_rank = solve_to_json(*arguments), solve_to_json(*arguments, "--no-intercept")
    assert (result["rank"], result["dependent_columns"]) == (3, [3])
    assert result["standard_errors"] == [None, full_rank["standard_errors"][0], None, None]
    text = run_solve(*arguments).stdout
    assert text.count("not estimable") == 3
    assert "Dependent on earlier columns: g=b" in text


def format_csv(numbers):
    names = [f"c{j}" for j in range(numbers.shape[1] - 1)]
    return "".join(",".join(map(str, row)) + "\n" for row in [[*names, "y"], *numbers.tolist()])


def assert_exact_standard_errors(path, digits):
    options = ["--digits", digits] if digits else []
    result = solve_to_json(path, "--response", "y", *options)
    dataset = load_dataset(path, None, FileOptions(response="y"))
    exact = solve(dataset.A, dataset.b)
    variances = exact.variance_factors * exact.rss[0] / result["degrees_of_freedom"]
    for error, variance, is_estimable in zip(
        result["standard_errors"], variances, result["estimable"], strict=True
    ):
        assert error == (round_square_root(variance, digits) if is_estimable else None)


@pytest.mark.parametrize("digits", [None, 1, 60])
@pytest.mark.parametrize("kind", ["plain", "scaled", "collinear", "repeated", "no noise", "wide"])
def test_standard_errors_of_many_columns_are_those_of_the_exact_variances(write_file, kind, digits):
    numbers = np.random.default_rng(1).standard_normal((24, 18))
    match kind:
        case "scaled":
            numbers *= np.logspace(-20, 20, 18)
        case "collinear":
            numbers[:, 0] = numbers[:, 1] + 1e-14 * numbers[:, 0]
        case "repeated":
            numbers[:, 0] = numbers[:, 1]
        case "no noise":
            numbers[:, -1] = numbers[:, 1]
        case "wide":
            numbers = numbers[:17]
            numbers[0, :-1] = numbers[1, :-1]
            numbers[:, 3] = np.arange(17) == 5
            numbers[5, :3] = numbers[5, 4:-1] = 0
    assert_exact_standard_errors(write_file(format_csv(numbers)), digits)


def test_a_p_value_may_be_far_below_the_range_of_floats(write_file):
    rows = "".join(f"{i},{10**12 * i + i % 2}\n" for i in range(100))
    assert (
        0
        < solve_to_json(write_file(f"x,y\n{rows}"), "--response", "y")["p_values"][1]
        < Decimal("1e-1000")
    )


def test_statistics_that_the_data_leave_undefined(write_file):
    arguments = write_file("x,y\n0,1\n1,1\n"), "--response", "y"
    result = solve_to_json(*arguments)
    assert [result["residual_sd"], result["r_squared"], *result["standard_errors"]] == [None] * 4
    assert run_solve(*arguments).stdout.count("undefined") == 9


def test_long_numbers_are_printed_whole(write_file):
    assert (
        "0.8" + "3" * 4999
        in run_solve(write_file(LINE), "--response", "y", "--digits", 5000).stdout
    )


def test_results_past_the_range_of_floats(write_file):
    result = solve_to_json(write_file("1e-400 0\n0 1\n"), write_file("1 1", "b.txt"))
    assert (result["x"], result["condition_number"]) == ([10**400, 1], None)


def test_complex_solutions(write_file):
    files = write_file("2i\n"), write_file("1+1i", "b.txt")
    assert solve_to_json(*files)["x"] == [{"real": 0.5, "imag": -0.5}]
    assert "1/2 - 1/2i" in run_solve(*files, "--fractions").stdout


def test_names_stay_text(write_file):
    text = run_solve(write_file("[red]u\x1b[2J:smile:,y\n0,1\n1,2\n"), "--response", "y").stdout
    assert "[red]u\\x1b[2J:smile:" in text


def test_rows_and_columns_that_are_not_data_are_noted(write_file):
    notes = solve_to_json(write_file("Title\n,x,y\n1,0,1\n2,1,2\n"), "--response", "y")["notes"]
    assert notes == ["took row 1 as a title", "took column 1 as row labels"]


def test_arguments_that_make_no_problem(write_file, tmp_path):
    table = write_file(LINE)
    matrix = write_file("%%MatrixMarket matrix array real general\n1 1\n1\n", "A.mtx")
    assert "--response (one of 'x', 'y')" in get_error_line(table)
    assert "only one of them" in get_error_line(table, table, "--response", "y")
    assert "no right-hand side" in get_error_line(matrix)
    assert "--response='1' applies only to tables" in get_error_line(matrix, "--response", "1")
    assert "No such file" in get_error_line(tmp_path / "missing.npz")


@pytest.mark.parametrize(
    "option", ["--delimiter=ab", "--encoding=hex", "--skip-rows=3-2", "--digits=0"]
)
def test_bad_option_values(write_file, option):
    result = run_solve(write_file(LINE), "--response", "y", option)
    assert result.exit_code == 2
    assert option.partition("=")[0] in result.stderr


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with ProgressBar() as progress:
        progress(1, 4)
    assert "25%" in terminal.getvalue()


def test_a_csv_file_needs_no_heavy_library(write_file):
    code = (
        "import pathlib, sys; from lsqcheck.datasets import *;"
        "load_dataset(pathlib.Path(sys.argv[1]), None, FileOptions(response='y'));"
        "print({'scipy', 'h5py', 'python_calamine'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, write_file(LINE)], text=True)
        == "set()\n"
    )
