"""Reports and reproducers for a stream, and for a problem that is stored as its construction."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import lsqcheck
from benchmarks.isolated import run_without_lsqcheck
from lsqcheck_properties.large.construction import Construction
from lsqcheck_properties.model.streams import ADD_ROW, REMOVE_ROW, SOLVE
from lsqcheck_reports.model import CheckRow, StoredProblem
from tests.helpers import write_solver_file
from tests.reports.factories import make_problem, make_report, make_report_of_file

T = np.array([[1.0], [2], [4], [3], [5], [7]])
Y = np.array([1.0, 3, 2, 5, 4, 9])
ROLLING_SOLVER = """\
import numpy as np

def solve(A, b, window):
    x = np.full(A.shape, np.nan)
    for step in range(window - 1, len(b)):
        rows = slice(step + 1 - window, step + 1)
        x[step] = np.linalg.lstsq(A[rows], b[rows])[0]
    {fault}
    return x
"""
INCREMENTAL_SOLVER = """\
import numpy as np

class solve:
    def __init__(self, column_count):
        self.rows = []
    def add_row(self, a, y):
        self.rows.append([*a, y])
    def remove_row(self, a, y):
        {fault}
        self.rows.remove([*a, y])
    def solve(self):
        table = np.array(self.rows)
        return np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
"""
CALLS = [ADD_ROW, ADD_ROW, SOLVE, REMOVE_ROW, ADD_ROW, SOLVE]
# The solver, the problem's own arrays, the fault, and a line of the summary.
STREAMS = {
    "rolling": (ROLLING_SOLVER, {"window": 3}, "x[4:] *= 2", "step: 4, the fit to rows 2 to 4"),
    "rolling, raises": (ROLLING_SOLVER, {"window": 3}, "raise KeyError", "Last step: 5"),
    "rolling, NaN": (ROLLING_SOLVER, {"window": 3}, "x[3] = np.nan", "step: 3"),
    "rolling, shape": (ROLLING_SOLVER, {"window": 3}, "x = x[-1]", "Last step: 5"),
    "incremental": (INCREMENTAL_SOLVER, {"calls": CALLS}, "return", "3: remove_row([1], 1)"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
def test_stream_is_shown_and_reproduced_at_its_step(working_directory, name):
    template, arrays, fault, expected_line = STREAMS[name]
    Path("planted.py").write_text(template.format(fault=fault))
    report = make_report_of_file(make_problem(A=T, b=Y, **arrays))
    (finding,) = report.findings
    assert expected_line in str(report)
    lsqcheck.write_report(report, "out")
    has_plot = "first step that failed" in Path("out/report.html").read_text(encoding="utf-8")
    assert has_plot == (finding.symptom in ("wrong", "non-finite"))
    assert run_without_lsqcheck(f"out/{finding.reproducer}").returncode == 1
    Path("planted.py").write_text(template.format(fault="pass"))
    completed = run_without_lsqcheck(f"out/{finding.reproducer}")
    assert completed.returncode == 0, completed.stderr


@pytest.mark.slow
def test_large_problem_is_reproduced_from_its_construction(working_directory):
    construction = Construction(family="hadamard", shape=(256, 16), stiffness=8)
    report = make_report(make_problem(), "x *= 2")
    (finding,) = report.findings
    finding.example = replace(
        finding.example,
        problem=StoredProblem(dtype="float64", construction=construction),
        checks=[CheckRow("projection", "fail", 1, 1e-12, 0, scaled=False)],
        residuals=None,
    )
    lsqcheck.write_report(report, "out")
    assert lsqcheck.load_report("out/report.json") == report
    for name in ("report.html", "report.md", "wrong.md"):
        assert "256x16 float64 hadamard problem" in Path("out", name).read_text(encoding="utf-8")
    for body, status in (("b = b * 1.001", 1), ("return np.full(16, np.nan)", 1), ("pass", 0)):
        write_solver_file(body, "planted.py")
        assert run_without_lsqcheck("out/wrong.py").returncode == status
