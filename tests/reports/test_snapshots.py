"""The text that users read, word for word. UPDATE_SNAPSHOTS=1 rewrites the files."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from rich.console import Console

import lsqcheck
from lsqcheck_properties.checks.guarantees import GUARANTEE_TITLES
from lsqcheck_properties.model.call import InputFormat, SolverResult
from lsqcheck_properties.model.problem import Batch
from lsqcheck_reports.messages.example import format_example_lines
from lsqcheck_reports.messages.problem import describe_objective, describe_problem
from lsqcheck_reports.model import (
    AccuracyComparison,
    Counts,
    Coverage,
    DigitsRow,
    ErrorRatio,
    SolverSpec,
    TargetedSearch,
    Workaround,
)
from lsqcheck_reports.render.terminal import render_comparison, render_summary
from tests.reports.factories import A, B, make_problem, make_report

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def assert_snapshot(name, text):
    """Compare `text` with a stored file, apart from trailing spaces and the judge's bounds."""
    path = SNAPSHOT_DIRECTORY / name
    text = re.sub(r"(?:(?<=bound is )|(?<=limit = ))\d\S*", "BOUND", text)
    text = "".join(f"{line.rstrip()}\n" for line in text.rstrip().splitlines())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


@pytest.fixture
def report(working_directory):
    """A report on SciPy with one finding, whose cause and workaround are known."""
    x = np.array([-(2.0**46), -(2.0**46) + 0.25])
    result = SolverResult(x=x, warning="LinAlgWarning: singular")
    report = make_report(make_problem(A=[[-1, 1], [-6, 6]], b=[0, 1]), result=result)
    report.solver = SolverSpec(name="scipy", target="scipy")
    report.environment = {"library": "scipy 1.17.1", **report.environment}
    (finding,) = report.findings
    finding.cause, finding.diagnosis = "missed-rank", "It divides by a singular value that is zero."
    finding.experiment, finding.facts = "It passes when A is perturbed.", ["Only float64 fails."]
    finding.cure, finding.remedy = Workaround({"cond": 1e-13}, 10), ["--full-rank"]
    return report


@pytest.fixture
def passing_report(report):
    return replace(
        report,
        findings=[],
        counts=Counts(95, 0, 5),
        coverage=Coverage(2000, 200, 3.2e11, ["x", "rank"]),
        promises={"min-norm": Counts(9), "stable": Counts(95), "scale-invariant": Counts(1, 2)},
        limit_histogram=[(0, -13, 50), (3, -9, 45), (12, 1, 5)],
    )


def test_failure(report):
    assert_snapshot("failure.txt", render_summary(report, Path("out")).plain)


def test_known_finding(report):
    report.findings[0].state, report.findings[0].reason = "known", "ticket 12"
    report.solver = SolverSpec(name="a.py:f", target="a.py:f", options={"how": "qr"}, directory="/")
    assert_snapshot("known.txt", render_summary(report, Path("out")).plain)


def test_pass(passing_report):
    passing_report.hunt = TargetedSearch(120, 14200, 0.991, "rank", (32, 32))
    assert_snapshot("pass.txt", str(passing_report))


def test_comparison_of_six_solvers_fits_80_columns(report, passing_report):
    names = [
        "numpy",
        "scipy-gelsy",
        "sklearn",
        "lapack:scipy:gels",
        "solvers.py:solve_by_qr",
        "jax",
    ]
    reports = []
    for index, name in enumerate(names):
        ratio = 1.9**index
        ratios = [
            ErrorRatio("all problems", 900, ratio, ratio / 1.1, ratio * 1.1, exceeded=index == 5),
            ErrorRatio("m >= 100", 40, ratio, ratio / 4, ratio * 4, exceeded=False),
        ]
        fields = {
            "solver": SolverSpec(name=name, target=name),
            "environment": {},
            "promises": dict.fromkeys(GUARANTEE_TITLES, Counts(90, index)),
            "narrowed": report.contract.replace(tall=index < 2),
            "findings": report.findings if index == 2 else [],
            "seconds_per_solve": 2e-5 * 7**index,
            "accuracy": AccuracyComparison("numpy", 20, ratios) if index else None,
            "digits": [DigitsRow(100.0**k, 9, 17.5 - 2 * k, 16.1 - 2 * k) for k in range(1, 7)],
        }
        reports.append(replace(passing_report, **fields))
    console = Console(width=80, record=True, color_system=None)
    console.print(render_comparison(reports))
    assert_snapshot("comparison.txt", console.export_text())


def test_issue(report):
    report.contract = report.contract.replace(multi_rhs=True, non_finite=True)
    lsqcheck.write_report(report, "out")
    text = Path("out/wrong.md").read_text(encoding="utf-8")
    script = Path("out/wrong.py").read_text(encoding="utf-8")
    text = re.sub(r"(?<=\]\()https.*|(?<=broken contract\. ).*", "FROM THE PRESET", text)
    assert_snapshot("issue.txt", text.replace(script, "THE SCRIPT\n"))


@pytest.mark.parametrize("options", [None, {"lapack_driver": "gelss"}])
def test_an_issue_blames_a_documented_default_only_if_changing_it_helped(report, options):
    report.contract = report.contract.replace(multi_rhs=True, non_finite=True)
    finding = report.findings[0]
    finding.cure = options and replace(finding.cure, options=options)
    lsqcheck.write_report(report, "out")
    text = Path("out/wrong.md").read_text(encoding="utf-8")
    assert "It was not shown whether this documented default is the cause" in text
    assert "the result breaks" not in text


def test_script(working_directory):
    report = make_report(make_problem(weights=[1, 2, 0, 4]), "x *= 2")
    report.solver = SolverSpec(name="fit", target="library.linalg:fit", options={"method": "qr"})
    lsqcheck.write_report(report, "out")
    assert_snapshot("script.txt", Path("out/wrong.py").read_text(encoding="utf-8"))


def test_forms_and_input_formats(working_directory):
    problems = [
        make_problem(intercept=True, weights=[1, 2, 0, 4], ridge=0.5),
        make_problem(lower=[-np.inf, 0], upper=[0.5, np.inf]),
        make_problem(C=[[1, 1]], d=[1]),
        make_problem(t=[0, 1, 2, 5], degree=1, nonnegative=True),
        make_problem("complex64", A=A * 1j, b=np.column_stack([B, -B])),
        make_problem(input_format=InputFormat("c", "csr", ("duplicates",))),
        make_problem(batch=Batch((make_problem(b=-B).arrays,), 1)),
        make_problem(A=np.zeros((0, 2)), b=[]),
    ]
    reports = [make_report(problem, "x[...] = 1") for problem in problems]
    reports.append(make_report(make_problem(), "result['standard_errors'] = [1, 1]; x[:] = 0.5"))
    reports.append(make_report(make_problem(A=A * np.inf), result=SolverResult(call_error="hangs")))
    sections = []
    for example in (report.findings[0].example for report in reports):
        objective = describe_objective(example.problem.to_problem())
        lines = [describe_problem(example), objective, *format_example_lines(example)]
        sections.append("\n".join(lines))
    assert_snapshot("forms.txt", "\n\n".join(sections))
