"""Solvers, options and file helpers that several test directories share."""

import json
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
# Few and small problems, for tests of everything except detection.
QUICK_FLAGS = ("--cases", "150", "--max-rows", "12", "--max-cols", "6")
SMALL_OPTIONS = {"cases": 200, "max_rows": 12, "max_cols": 6}

_SOLVER_PRELUDE = """\
import os, sys, time
import numpy as np

def solve_correctly(A, b):
    return np.linalg.lstsq(A, b, rcond=4 * max(A.shape) * np.finfo(A.dtype).eps)[0]

def is_deficient(A):
    return np.linalg.matrix_rank(A) < min(A.shape)

def is_wide(A):
    return A.shape[0] < A.shape[1]

"""


def solve_correctly(A, b):
    return np.linalg.lstsq(A, b, rcond=4 * max(A.shape) * np.finfo(float).eps)[0]


def double_when_wide(A, b):
    return solve_correctly(A, b) * (2 if A.shape[0] < A.shape[1] else 1)


def write_solver_file(body, name="solver.py", signature="A, b", top=""):
    """Write a function `solve` to the working directory, and return its SOLVER argument.

    The function runs `body`, then returns the correct solution. `top` is module-level code.
    """
    function = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"{_SOLVER_PRELUDE}{textwrap.dedent(top)}\ndef solve({signature}):\n{function}\n"
    Path(name).write_text(source + "    return solve_correctly(A, b)\n", encoding="utf-8")
    return f"{name}:solve"


def read_saved_report(output_directory="lsqcheck-out"):
    return json.loads(Path(output_directory, "report.json").read_text(encoding="utf-8"))


def get_finding_keys(report):
    """Return (symptom, traits) for each finding of a report, or of its decoded JSON."""
    if isinstance(report, dict):
        return [(finding["symptom"], finding["traits"]) for finding in report["findings"]]
    return [(finding.symptom, finding.traits) for finding in report.findings]
