import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.isolated import run_without_lsqcheck
from tests.helpers import ROOT, read_saved_report, write_solver_file

FILIP = ROOT.parent / "shared" / "data" / "nist" / "Filip.dat"
LINE = ("--data", "line.csv", "--response", "y")


@pytest.fixture(autouse=True)
def _input_files(working_directory):
    Path("line.csv").write_text("t,y\n0,1\n1,2\n2,4\n3,4.5\n")
    Path("stamps.csv").write_text("t,y\n" + "".join(f"{2 * 10**9 + t},{3 * t}\n" for t in range(9)))


def test_digits_are_shown_for_each_coefficient(cli):
    result = cli("run", write_solver_file("return solve_correctly(A, b) * [1, 1 + 1e-5]"), *LINE)
    (data,) = read_saved_report()["data"]
    assert [entry["name"] for entry in data["coefficients"]] == ["(intercept)", "t"]
    assert [entry["digits"] for entry in data["coefficients"]] == pytest.approx([15.4, 5], abs=0.7)
    assert (result.exit_code, "Rounding cannot explain" in result.output) == (1, True)


def test_min_digits_is_a_gate_whose_findings_shrink_and_replay(cli):
    stamps = ("run", "numpy", "--data", "stamps.csv", "--response", "y")
    result = cli(*stamps)
    assert (result.exit_code, "No digit of any coefficient" in result.output) == (2, True)
    assert "PASS" not in result.output
    assert cli(*stamps, "--min-digits", 6).exit_code == 1
    (finding,) = read_saved_report()["findings"]
    assert finding["shape"][0] < 9
    assert cli("replay", f"lsqcheck-out/{finding['case']}").exit_code == 1
    assert "FAIL" in run_without_lsqcheck(f"lsqcheck-out/{finding['reproducer']}").stderr
    assert cli("run", "numpy", *LINE, "--min-digits", 13).exit_code == 0


@pytest.mark.skipif(not FILIP.exists(), reason="the outside data directory is absent")
def test_numpy_gets_no_digit_of_filip_and_the_report_says_why(cli):
    output = cli("run", "numpy", "--data", FILIP).output
    assert "No digit of any coefficient is correct" in output
    assert "took the rank to be 10; it is 11" in output
    assert "columns scaled" in output


def test_correct_digits_decide_a_problem_that_the_checks_cannot(cli):
    Path("units.csv").write_text("t,y\n1e-20,1\n2e-20,3\n3e-20,4\n")
    scaling = write_solver_file("D = np.abs(A).max(axis=0); return solve_correctly(A / D, b) / D")
    result = cli("run", scaling, "--data", "units.csv", "--response", "y")
    assert (result.exit_code, read_saved_report()["counts"]["undecided"]) == (0, 1)


def test_matrices_come_with_their_right_hand_sides(cli):
    np.save("A.npy", [[1, 1j], [2, 0], [0, 1]])
    np.save("B.npy", np.eye(3)[:, :2])
    assert cli("run", "numpy.linalg:lstsq", "--data", "A.npy", "--rhs", "B.npy").exit_code == 0
    assert len(read_saved_report()["data"][0]["coefficients"]) == 4


def test_data_outside_the_contract_is_an_error(cli):
    result = cli("run", "numpy", *LINE, "--max-rows", 2)
    assert (result.exit_code, "outside the contract" in result.output) == (2, True)


def test_solvers_are_compared_digit_for_digit(cli):
    result = cli("compare", "numpy", "textbook", *LINE)
    assert (result.exit_code, "Correct digits" in result.output) == (0, True)


@pytest.mark.parametrize(
    ("answer", "flags", "status", "message"),
    [
        ("1\n1.25\n", (), 0, "PASS"),
        ("1.0000001\n1.25\n", (), 1, "FAIL wrong answer"),
        ("1.0000001\n1.25\n", ("--tolerance", 1e-6), 0, "at least 6.9 correct digits"),
        ("1.0000001\n1.25\n", ("--tolerance", 1e-6, "--min-digits", 8), 1, "correct digits"),
        ("nan\n1.25\n", (), 1, "NaN"),
        ("1\n2\n3\n", (), 2, "x has shape (3,), not (2,)"),
    ],
)
def test_a_saved_answer_is_judged(cli, answer, flags, status, message):
    Path("x.txt").write_text(answer)
    result = cli("judge", "line.csv", "x.txt", "--response", "y", *flags)
    assert result.exit_code == status
    assert message in result.output


@pytest.mark.parametrize(
    ("answer", "status"),
    [("-6e9\n3\n", 0), ("-3e9\n1.500000003\n", 2), ("1e30\n-4.99999999e20\n", 1)],
)
def test_only_an_answer_that_passed_has_status_0(cli, answer, status):
    Path("x.txt").write_text(answer)
    result = cli("judge", "stamps.csv", "x.txt", "--response", "y")
    assert (result.exit_code, "PASS" in result.output) == (status, status == 0)


def test_one_undecided_file_keeps_a_run_from_passing(cli):
    assert cli("run", "numpy", *LINE, "--data", "stamps.csv").exit_code == 2


@pytest.mark.parametrize(
    "flags",
    [
        ("--weights-column", "w"),
        ("--weights-column", "w", "--ridge-value", 3),
        ("--columns", "t", "--degree", 2),
        ("--columns", "t", "--degree", 2, "--nonnegative"),
        ("--ridge-value", 3, "--no-intercept"),
    ],
)
def test_judge_and_solve_use_the_same_problem(cli, flags):
    Path("w.csv").write_text("t,y,w\n0,-1,1\n1,-2,2\n2,4,0.5\n3,4.5,3\n5,2,1\n")
    table = "w.csv", "--response", "y"
    Path("x.json").write_text(solved := cli("solve", *table, *flags, "--json").output)
    assert cli("judge", "w.csv", "x.json", *table[1:], *flags).exit_code == 0
    Path("x.json").write_text(json.dumps([1.001 * value for value in json.loads(solved)["x"]]))
    assert cli("judge", "w.csv", "x.json", *table[1:], *flags).exit_code == 1


@pytest.mark.parametrize(
    ("flags", "call"),
    [
        ((), "A.tolist() == [[1, 0], [1, 1], [1, 2], [1, 3]] and not keywords"),
        (("--no-intercept",), "A.tolist() == [[0], [1], [2], [3]] and not keywords"),
        (("--intercept",), "A.tolist() == [[0], [1], [2], [3]] and not keywords"),
        (("--degree", 2), "A[3].tolist() == [1, 3, 9]"),
        (
            ("--degree", 2, "--polynomial"),
            "A.tolist() == [0, 1, 2, 3] and keywords == {'degree': 2}",
        ),
        (
            ("--weights-column", "t", "--columns", "t"),
            "keywords['weights'].tolist() == [0, 1, 2, 3]",
        ),
        (("--weights",), "keywords['weights'].tolist() == [1, 1, 1, 1]"),
        (("--ridge-value", 0.5), "keywords == {'ridge': 0.5}"),
        (("--sparse",), "A.format == 'csr'"),
    ],
)
def test_how_a_table_reaches_the_solver(cli, flags, call):
    Path("s.py").write_text(
        "import numpy as np, lsqcheck, pathlib\n"
        "def f(A, b, **keywords):\n"
        f"    if len(b) == 4 and {call}: pathlib.Path('seen').touch()\n"
        "    A = A.toarray() if hasattr(A, 'toarray') else A\n"
        f"    if {'--intercept' not in flags}: return lsqcheck.solve(A, b, **keywords).to_numpy()\n"
        "    c, *x = np.linalg.lstsq(np.c_[np.ones(len(b)), A], b)[0]\n"
        "    return {'x': x, 'intercept': c}\n"
    )
    assert (cli("run", "s.py:f", *LINE, *flags).exit_code, Path("seen").exists()) == (0, True)


def test_the_contract_must_include_the_forms_in_the_file(cli):
    np.savez("p.npz", A=np.eye(2), b=[1, 2], lower=[0, 3])
    result = cli("run", "numpy", "--data", "p.npz")
    assert (result.exit_code, "contract has --bounds" in result.output) == (2, True)
    assert cli("run", "numpy", "--data", "p.npz", "--ignore-array", "lower").exit_code == 0


@pytest.mark.parametrize(
    ("answer", "status"),
    [("term,estimate\nt,1.25\nconst,1\n", 0), ("term,estimate\nt,1\nconst,1.25\n", 1)],
)
def test_an_answer_is_judged_by_its_labels(cli, answer, status):
    Path("x.csv").write_text(answer)
    assert cli("judge", "line.csv", "x.csv", "--response", "y").exit_code == status


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ((), ["line.csv"]),
        (
            ("--dtype", "float32", "--dtype", "float64"),
            ["line.csv as float32", "line.csv as float64"],
        ),
    ],
)
def test_data_are_rounded_only_to_the_dtypes_that_the_user_names(cli, flags, names):
    assert cli("run", "numpy", *LINE, *flags).exit_code == 0
    assert [entry["name"] for entry in read_saved_report()["data"]] == names


def test_a_rolling_fit_gets_the_users_window(cli):
    body = """
        assert len(b) != 4 or window == 3
        starts = [max(end - window, 0) for end in range(1, len(b) + 1)]
        return [solve_correctly(A[i:j], b[i:j]) for j, i in enumerate(starts, 1)]
    """
    solver = write_solver_file(body, signature="A, b, window")
    result = cli("run", solver, *LINE, "--window", 3)
    assert (result.exit_code, "Each step is judged" in result.output) == (0, True)
    assert "needs --window" in cli("run", solver, *LINE, "--rolling").output
