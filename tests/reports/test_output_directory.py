"""The output directory holds the files of the last run, and keeps the user's."""

import json
from pathlib import Path

import pytest

import lsqcheck
from lsqcheck import output
from lsqcheck.files import write_atomically
from tests.reports.factories import make_problem, make_report

REPORT_FILES = {"report.json", "report.html", "report.md", "junit.xml"}
FINDING_FILES = {"wrong.json", "wrong.py", "wrong.md", "solver-path.txt"}
MANIFEST = Path("out/.lsqcheck-files.json")


def list_files():
    return {path.name for path in Path("out").iterdir()} - {MANIFEST.name}


@pytest.fixture
def passing_report(working_directory):
    """A report without findings, after one with a finding has been written to "out"."""
    report = make_report(make_problem(), "x *= 2")
    lsqcheck.write_report(report, "out")
    report.findings = []
    return report


def test_new_run_removes_only_the_files_of_the_last(passing_report):
    assert list_files() == REPORT_FILES | FINDING_FILES
    Path("out/wrong-large.json").write_text("mine")
    MANIFEST.write_text(
        json.dumps({"format": 1, "sha256": json.loads(MANIFEST.read_text())["sha256"]})
    )
    lsqcheck.write_report(passing_report, "out")
    assert list_files() == REPORT_FILES | {"wrong-large.json"}


def test_edited_files_are_kept(passing_report):
    Path("out/wrong.py").write_text("my edit")
    Path("out/report.md").write_text("my notes")
    output.prepare_output_directory(Path("out"))
    lsqcheck.write_report(passing_report, "out")
    assert Path("out/wrong.py").read_text() == "my edit"
    assert Path("out/report.md.kept-1").read_text() == "my notes"


@pytest.mark.parametrize("write_count", range(1, 6))
def test_files_of_killed_runs_are_replaced(passing_report, monkeypatch, write_count):
    def write_until_killed(path, content):
        if len(written) == write_count:
            Path("out/.lsqcheck-0123.tmp").write_bytes(content[:9])
            raise SystemExit
        written.append(path)
        write_atomically(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(output, "write_atomically", write_until_killed)
        for passing_report.seed in (1, 2):
            written = []
            with pytest.raises(SystemExit):
                lsqcheck.write_report(passing_report, "out")
    passing_report.seed = 3
    lsqcheck.write_report(passing_report, "out")
    assert list_files() == REPORT_FILES
    assert lsqcheck.load_report("out/report.json").seed == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "missing.py:solve"],
        ["run", "nonsense"],
        ["run", "numpy", "--data", "missing.csv"],
        ["run", "numpy", "--baseline", "missing.json"],
        ["compare", "numpy", "missing.py:solve"],
    ],
)
def test_run_that_fails_to_start_leaves_no_verdict(passing_report, cli, arguments):
    lsqcheck.write_report(passing_report, "out")
    assert cli(*arguments, "--out", "out").exit_code == 2
    assert not list_files()


def test_preparation_removes_the_verdicts_of_a_comparison(passing_report):
    output.write_comparison([passing_report, passing_report], Path("out"))
    output.prepare_output_directory(Path("out"))
    assert not list_files()


def test_preparation_creates_nothing_and_refuses_a_file(working_directory):
    output.prepare_output_directory(Path("new/out"))
    assert not list(working_directory.iterdir())
    Path("file").touch()
    with pytest.raises(lsqcheck.UsageError, match="cannot write file"):
        output.prepare_output_directory(Path("file/out"))


def test_failed_write_leaves_the_old_file(working_directory, monkeypatch):
    def write_to_full_disk(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    Path("file").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(lsqcheck.UsageError, match="No space left"):
        write_atomically(Path("file"), b"new")
    assert {path.name: path.read_text() for path in working_directory.iterdir()} == {"file": "old"}


def test_write_keeps_a_symbolic_link(working_directory):
    Path("link").symlink_to("target")
    write_atomically(Path("link"), b"new")
    assert (Path("link").is_symlink(), Path("target").read_text()) == (True, "new")
