"""Replaying saved cases."""

import json
import shlex
from pathlib import Path

import pytest

from lsqcheck.errors import UsageError
from lsqcheck.replay import find_case_files
from tests.helpers import QUICK_FLAGS, read_saved_report, write_solver_file


def get_saved_case_path():
    return Path("lsqcheck-out", read_saved_report()["findings"][0]["case"]).absolute()


def write_case(**fields):
    case = {"format": 1, "dtype": "float64", "A": [[1, 1], [1, 1]], "b": [1, 3], **fields}
    Path("case.json").write_text(json.dumps(case))
    return "case.json"


@pytest.mark.usefixtures("no_triage")
def test_case_fails_until_the_solver_is_fixed(cli, working_directory, monkeypatch):
    solver = write_solver_file(
        "if is_wide(A): return k * solve_correctly(A, b)", signature="A, b, k=1, note=''"
    )
    cli("run", solver, *QUICK_FLAGS, "--option", "k=2", "--option", "note=it's $HOME")
    case = get_saved_case_path()
    assert cli("replay", case, "numpy").exit_code == 0
    monkeypatch.chdir("lsqcheck-out")
    _, directory, _, _, *command = shlex.split(cli("replay", case).output.partition("type: ")[2])
    monkeypatch.chdir(directory)
    result = cli(*command)
    assert (result.exit_code, "exact" in result.output) == (1, True)
    write_solver_file("pass", signature="A, b, k, note")
    assert cli(*command).exit_code == 0


@pytest.mark.parametrize(
    "recorded",
    [
        {"name": "numpy", "target": "cmd:./program"},
        {"name": "numpy", "target": "solver.py:solve"},
        {"name": "numpy", "target": "solver:solve"},
        {"name": "numpy", "target": "numpy", "python": "./program"},
        {"name": "numpy", "target": "lapack:./program:gels"},
    ],
    ids=lambda spec: spec.get("python") or spec["target"],
)
def test_case_file_alone_runs_nothing_that_it_names(cli, recorded):
    write_solver_file("pass", top="open('ran', 'w')")
    Path("program").write_text("#!/bin/sh\ntouch ran\n")
    Path("program").chmod(0o755)
    result = cli("replay", write_case(solver=recorded))
    assert (result.exit_code, Path("ran").exists()) == (2, False)
    assert f"type: lsqcheck replay case.json {recorded['target']}" in result.output


def test_preset_or_a_configured_name_is_run_as_the_user_has_it(cli):
    assert cli("replay", write_case(solver={"name": "old", "target": "textbook"})).exit_code == 1
    Path("pyproject.toml").write_text("[tool.lsqcheck.solvers.old]\nsolver = 'numpy'")
    assert cli("replay", "case.json").exit_code == 0
    recorded = {"name": "old", "target": "numpy", "options": {"rcond": 0.5}}
    assert "old --option rcond=0.5" in cli("replay", write_case(solver=recorded)).output


def test_case_brings_its_forms_and_its_input_format(cli):
    case = write_case(format=2, A=[[1], [2]], ridge=2, container="csc", quirks=["unsorted"])
    assert cli("replay", case, "scipy-lsqr").exit_code == 0
    assert "does not take --ridge" in cli("replay", case, "numpy").output
    dense = write_solver_file(
        "return A.T @ b / (np.sum(A * np.asarray(A)) + ridge)", signature="A, b, ridge"
    )
    assert cli("replay", case, dense, "--no-sparse").exit_code == 0


@pytest.mark.usefixtures("no_triage")
def test_case_keeps_the_contract_that_it_was_found_under(cli):
    solver = write_solver_file("if A.shape == (1, 2) and A[0, 0]: return [b[0] / A[0, 0], 0]")
    cli("run", solver, *QUICK_FLAGS, "--min-norm")
    assert cli("replay", get_saved_case_path(), solver).exit_code == 1
    assert cli("replay", get_saved_case_path(), solver, "--no-min-norm").exit_code == 0
    assert "outside the contract" in cli("replay", get_saved_case_path(), solver, "--tall").output


def test_fault_of_state_replays_in_a_fresh_process(cli):
    solver = write_solver_file("A = cache.setdefault(A.shape, A.copy())", top="cache = {}")
    assert cli("run", solver, *QUICK_FLAGS).exit_code == 1
    assert cli("replay", get_saved_case_path(), solver).exit_code == 1


def test_case_can_be_written_by_hand(cli):
    case = {"format": 1, "dtype": "float64", "A": [[1, 1], [1, 1]], "b": [1, 3]}
    Path("case.json").write_text("\ufeff" + json.dumps(case), encoding="utf-8")
    assert cli("replay", "case.json", "numpy").exit_code == 0
    assert cli("replay", "case.json", "textbook").exit_code == 1
    assert "names no solver" in cli("replay", "case.json").output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "format 99"),
        ({"A": [[1, 2], [3]]}, "A is not a rectangular array"),
        ({"A": [[1], [None]]}, "A is not"),
        ({"b": [1, 2, 3]}, "shape mismatch"),
        ({"b": [1.5, 2], "dtype": "int64"}, "b is not"),
        ({"dtype": "float8"}, "float8"),
    ],
)
def test_bad_case_is_named(cli, change, message):
    case = {"format": 1, "dtype": "float64", "A": [[1], [2]], "b": [1, 3], **change}
    Path("case.json").write_text(json.dumps(case))
    result = cli("replay", "case.json", "numpy")
    assert (result.exit_code, message in result.output) == (2, True)


def test_another_solver_keeps_its_own_contract(cli):
    case = {"format": 1, "dtype": "float64", "A": [[1, 0], [0, 1e-9]], "b": [1, 1], "contract": {}}
    Path("case.json").write_text(json.dumps(case))
    Path("pyproject.toml").write_text(
        "[tool.lsqcheck.solvers.cut]\nsolver = 'numpy'\noptions.rcond = 1e-6\nrcond = 1e-6"
    )
    assert cli("replay", "case.json", "cut").exit_code == 0
    assert cli("replay", "case.json", "cut", "--rcond", 0).exit_code == 1


@pytest.mark.usefixtures("no_triage")
def test_directory_replays_every_case_and_no_other_file(cli):
    cli("run", write_solver_file("if is_wide(A): raise ValueError"), *QUICK_FLAGS)
    assert find_case_files([Path("lsqcheck-out").absolute()]) == [get_saved_case_path()]
    assert cli("replay", "lsqcheck-out", write_case(), "numpy").exit_code == 0
    assert cli("replay", "lsqcheck-out", write_case(), "solver.py:solve").exit_code == 1


def test_directory_without_cases_is_refused(tmp_path):
    (tmp_path / "report.json").write_text('{"format": 3}')
    with pytest.raises(UsageError, match="has no case file"):
        find_case_files([tmp_path])
