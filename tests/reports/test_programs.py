"""The issue text for an external solver gives its input, and its call, in the solver's language."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.isolated import run_program
from lsqcheck.reproducers import build_reproducer
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_reports.model import SolverSpec
from lsqcheck_reports.render.documents import render_issue
from tests.reports.factories import make_problem, make_report

EIGEN_HEADERS = Path("/usr/include/eigen3")
needs_gsl = pytest.mark.skipif(not shutil.which("gsl-config"), reason="GSL is not installed")
needs_eigen = pytest.mark.skipif(not EIGEN_HEADERS.is_dir(), reason="Eigen is not installed")
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")


def make_external_report(problem, fault, command="cmd:adapter", **environment):
    """Return a report as if an adapter that greeted with `environment` had made `fault`."""
    result = SolverResult(call_error="raises") if fault is None else None
    report = make_report(problem, fault or "pass", result=result)
    report.solver = SolverSpec(name="adapter", target=command)
    report.environment |= environment
    report.findings[0].reproducer = "wrong.request.txt"
    return report


def test_request_holds_no_local_path(working_directory):
    command = f"cmd:{working_directory}/bin/fit --table={working_directory}/t.txt"
    report = make_external_report(make_problem(weights=[1, 2, 0, 7]), "x *= 2", command)
    reproducer = build_reproducer(report.findings[0], report)
    assert reproducer.command == "fit --table=t.txt < wrong.request.txt"
    assert reproducer.text.startswith("lsqcheck/2 1 ")


@pytest.mark.parametrize(
    ("command", "environment", "expected"),
    [
        ("cmd:fit", {}, "```c\ndouble A[1 * 2] = {\n    0.1, -INFINITY\n}; /* row-major */"),
        ("cmd:fit", {"language": "c++"}, "std::vector<double> b = {3.0};"),
        ("cmd:Rscript fit.R", {}, "    0.1, -Inf\n), nrow = 1, ncol = 2, byrow = TRUE)"),
        ("cmd:node fit.mjs", {}, "const A = [\n    [0.1, -Infinity]\n];\nconst b = [3.0];"),
    ],
)
def test_issue_has_literals_of_the_language(working_directory, command, environment, expected):
    problem = make_problem(A=[[0.1, -np.inf]], b=[3])
    report = make_report(problem, result=SolverResult(call_error="crashes"))
    report.solver = SolverSpec(name="adapter", target=command)
    report.environment |= environment | {"function": "library::fit"}
    text = render_issue(report.findings[0], report, build_reproducer(report.findings[0], report))
    assert text.startswith("# library")
    assert expected in text


def test_program_verifies_one_of_many_solutions_by_its_fitted_values(working_directory):
    problem, result = make_problem(A=[[1, 1]], b=[1]), SolverResult(call_error="raises")
    report = make_report(problem, result=result, accuracy="forward")
    report.solver = SolverSpec(name="adapter", target="cmd:node solve.js")
    report.environment["function"] = "ml-matrix solve(useSVD)"
    program = build_reproducer(report.findings[0], report).program
    assert program.checks_result
    assert "const expected = [1.0];" in program.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "function", "arrays", "fault"),
    [
        pytest.param("c", "gsl_multifit_linear", {}, "x *= 2", marks=needs_gsl),
        pytest.param("c", "gsl_multifit_linear", {}, "result['rank'] = 1", marks=needs_gsl),
        pytest.param("c", "gsl_multifit_wlinear", {"weights": [1, 2, 3, 4]}, None, marks=needs_gsl),
        pytest.param("r", "lm.fit", {}, "result['rss'] = 1", marks=needs_r),
        pytest.param(
            "r", "lm.wfit", {"intercept": True, "weights": [1, 2, 3, 4]}, "x *= 2", marks=needs_r
        ),
        pytest.param("c++", "Eigen::ColPivHouseholderQR", {}, "x *= 2", marks=needs_eigen),
    ],
)
def test_program_calls_the_library_and_tests_its_result(
    working_directory, language, function, arrays, fault
):
    report = make_external_report(
        make_problem(**arrays), fault, language=language, function=function
    )
    program = build_reproducer(report.findings[0], report).program
    assert program.checks_result
    assert function.removeprefix("Eigen::ColPiv")[:-2] in program.text
    completed = run_program(program.text, program.language)
    assert completed.returncode == 0, completed.stderr
    if program.language != "cpp":  # Its compilation is slow.
        # With another A the library's result is no longer the expected one.
        singular = program.text.replace("2.0, 1.0,", "3.0, 9.0,").replace("1.0, -1.0,", "0, 0,")
        completed = run_program(singular.replace("4.0, 2.0", "0, 0"), program.language)
        assert (completed.returncode, "the error of" in completed.stdout) == (1, True)
