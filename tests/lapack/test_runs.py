"""Whole runs on `lapack:LIBRARY:DRIVER`, as a library's maintainer would start them."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.isolated import run_without_lsqcheck
from lsqcheck.engine.plan import generate_run
from lsqcheck.worker import lapack
from tests.helpers import ROOT, read_saved_report
from tests.solvers.helpers import build_solver

RUN_ARGUMENTS = ("run", "--jobs", "1", "--cases", "30", "--max-rows", "4", "--max-cols", "2")
NO_EDGE_CASES = ("--no-empty", "--no-full-range", "--no-multi-rhs")


def test_a_correct_build_passes_and_is_named(cli):
    result = cli(*RUN_ARGUMENTS, "lapack:numpy:gels", "--dtype", "float32", "--dtype", "complex128")
    assert result.exit_code == 0, result.output
    assert "(64-bit integers)" in result.output


def test_a_fault_that_needs_one_variation_is_shrunk_to_it(cli, build_faulty_gels, monkeypatch):
    solver = build_faulty_gels(after="if (*trans == 'T') b[0] *= 2")
    assert cli(*RUN_ARGUMENTS, solver, *NO_EDGE_CASES).exit_code == 1
    (script,) = Path("lsqcheck-out").glob("*.py")
    case = script.with_suffix(".json")
    assert json.loads(case.read_text("utf-8"))["quirks"] == ["transposed"]
    assert cli("replay", case, solver).exit_code == 1
    assert cli("replay", case, "lapack:scipy:gels").exit_code == 0

    source = script.read_text("utf-8")
    assert "DGELS with TRANS = 'T'" in source
    assert not any(str(directory) in source for directory in (Path.cwd(), ROOT))
    assert "FAIL" in run_without_lsqcheck(script).stderr
    monkeypatch.setenv("LAPACK_LIBRARY", "scipy")
    assert run_without_lsqcheck(script).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "symptom", "message"),
    [
        ("work[*lwork] = 0", "overruns", "wrote outside WORK"),
        ("*info = -10", "raises", "illegal LWORK"),
        ('puts("parameter 10 had an illegal value"), exit(0)', "crashes", "illegal value"),
    ],
)
def test_a_call_error_is_a_finding_with_a_reproducer(
    cli, build_faulty_gels, fault, symptom, message
):
    result = cli(
        *RUN_ARGUMENTS,
        build_faulty_gels(after=f"if (*m == 1 || *n == 1) {fault}"),
        *NO_EDGE_CASES,
        "--cases",
        12,
    )
    assert result.exit_code == 1, result.output
    assert {finding["symptom"] for finding in read_saved_report()["findings"]} == {symptom}
    process = run_without_lsqcheck(next(Path("lsqcheck-out").glob("*.py")))
    assert process.returncode
    assert message in result.output
    assert message in process.stdout + process.stderr


def test_gglse_passes_short_of_the_edge_of_the_range(cli):
    result = cli(*RUN_ARGUMENTS, "lapack:scipy:gglse", "--no-full-range")
    assert result.exit_code == 0, result.output


def test_the_problems_of_a_run_reach_the_overflow_in_gglse():
    target = "lapack:scipy:gglse"
    contract = build_solver(target, max_rows=6, max_cols=4).contract
    solve = lapack.load_driver(target)[0]
    references = generate_run(contract, 0, 2000)
    problems = (reference.problem for reference in references if reference.is_well_posed(contract))
    assert any(np.isnan(solve(*problem, **problem.keywords)["x"]).any() for problem in problems)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lapack:nosuchlapack:gels"], "cannot open the library nosuchlapack"),
        (["lapack:./absent.so:gels"], "No such file"),
        (["lapack:m:gels"], "m has no dgels_"),
        (["lapack:scipy:gesv"], "one of gels, gelst"),
    ],
)
def test_a_library_that_cannot_be_loaded_is_a_one_line_error(cli, arguments, message):
    result = cli(*RUN_ARGUMENTS, *arguments)
    assert result.exit_code == 2
    (line,) = result.output.strip().splitlines()
    assert message in line


def test_a_missing_precision_is_named_before_the_run(cli, compile_library):
    compile_library("void dgels_(void) {}")
    result = cli(
        *RUN_ARGUMENTS, "lapack:libmock.so:gels", "--dtype", "float64", "--dtype", "complex64"
    )
    assert result.exit_code == 2
    assert "libmock.so has no cgels_" in result.output
