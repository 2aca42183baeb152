"""The program itself, where its output cannot be written or a name is not UTF-8."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lsqcheck.errors import UsageError
from lsqcheck.files import write_atomically

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and such names")

SOLVE = ("solve", "line.csv", "--response", "y")
JUDGE = ("judge", "line.csv", "x.txt", "--response", "y")
NON_UTF8_NAME = os.fsdecode(b"caf\xe9")


@pytest.fixture(autouse=True)
def _input_files(working_directory):
    Path("line.csv").write_text("t,y\n0,1\n1,3\n2,5\n")
    Path("x.txt").write_text("1\n2\n")


def run_program(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **keywords):
    command = [sys.executable, "-m", "lsqcheck", *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=stderr, text=True, **keywords)
    return done.returncode, done.stderr


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.fixture
def full_disk():
    with open("/dev/full", "w") as file:
        yield file


@pytest.mark.parametrize("arguments", [SOLVE, ("--help",)])
def test_a_closed_pipe_is_no_error(closed_pipe, arguments):
    assert run_program(*arguments, stdout=closed_pipe) == (0, "")


def test_a_result_that_was_only_printed_is_lost_on_a_full_disk(full_disk):
    message = "lsqcheck: cannot write the output: No space left on device\n"
    assert run_program(*SOLVE, "--json", stdout=full_disk) == (2, message)


@pytest.mark.parametrize(("answer", "status"), [("1\n2\n", 0), ("1\n3\n", 1), ("1\n", 2)])
def test_a_verdict_keeps_its_status(full_disk, closed_pipe, answer, status):
    Path("x.txt").write_text(answer)
    assert run_program(*JUDGE, stdout=full_disk, stderr=closed_pipe)[0] == status


def test_output_that_was_closed_from_the_start():
    assert run_program(*SOLVE, preexec_fn=lambda: os.close(1)) == (0, "")


def test_a_failing_file_operation_is_one_line(cli, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("lsqcheck.datasets.load_dataset", raise_disk_full)
    result = cli(*SOLVE)
    assert (result.exit_code, result.stderr) == (
        2,
        "lsqcheck: [Errno 28] No space left on device\n",
    )


FAULTY_SOLVER = "import numpy as np\ndef f(A, b): return 1.01 * np.linalg.lstsq(A, b)[0]\n"
UPDATE = ("--data", "line.csv", "--response", "y", "--baseline", "known.json", "--update-baseline")


def test_a_baseline_is_written_though_nothing_can_be_printed(full_disk, closed_pipe):
    Path("s.py").write_text(FAULTY_SOLVER)
    assert run_program("run", "s.py:f", *UPDATE, stdout=closed_pipe, stderr=full_disk)[0] == 0
    assert len(json.loads(Path("known.json").read_text())["findings"]) == 1


def test_a_file_that_cannot_be_written_whole_is_left_as_it_was(monkeypatch):
    def write_half(path, content):
        path.write_text("hal")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(UsageError, match=r"cannot write x\.txt: No space left"):
        write_atomically(Path("x.txt"), b"half")
    assert (Path("x.txt").read_text(), sorted(os.listdir())) == ("1\n2\n", ["line.csv", "x.txt"])


def test_data_with_names_that_are_not_utf_8(cli):
    Path("line.csv").rename(f"{NON_UTF8_NAME}.csv")
    table = f"{NON_UTF8_NAME}.csv", "--response", "y"
    assert json.loads(cli("solve", *table, "--json").output)["x"] == [1, 2]
    assert cli("run", "numpy", "--data", *table, "--out", NON_UTF8_NAME).exit_code == 0
    assert (
        "caf\\udce9.txt: No such file"
        in cli("judge", table[0], f"{NON_UTF8_NAME}.txt", *table[1:]).stderr
    )


def test_a_solver_with_a_name_that_is_not_utf_8(cli):
    Path(f"{NON_UTF8_NAME}.py").write_text(FAULTY_SOLVER)
    assert cli("run", f"{NON_UTF8_NAME}.py:f", *UPDATE).exit_code == 0
    assert len(json.loads(Path("lsqcheck-out/report.json").read_text())["findings"]) == 1
