"""Reports of one chosen call, built without a campaign."""

import runpy
import textwrap
from pathlib import Path

import numpy as np

from lsqcheck import Report
from lsqcheck.engine.example import build_example
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.worker.calling import SolverCaller
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_reports.model import Counts, Finding, SolverSpec

A = np.array([[2.0, 1], [1, 3], [1, -1], [4, 2]])
B = np.array([3.0, 4, -1, 2])

# A correct solver for every form and input format, with a slot for a fault.
_SOLVER_TEMPLATE = """\
import numpy as np
import lsqcheck

SWITCHES, calls = {switches}, []

def solve_exactly(A, b, **arrays):
    A = A if isinstance(A, np.ndarray) else A @ np.eye(A.shape[1])
    if A.ndim == 3:
        return dict(x=np.array([solve_exactly(*member)["x"] for member in zip(A, b)]))
    if not (A.size and b.size):
        return dict(x=np.zeros(A.shape[1:] + b.shape[1:]))
    solution = lsqcheck.solve(A, b, **arrays, **SWITCHES)
    result = dict(x=solution.x if b.dtype == object else solution.to_numpy())
    if "intercept" in SWITCHES:
        result["intercept"] = np.array(solution.intercept, result["x"].dtype)
    return result

def solve(A, b, **arrays):
    result = solve_exactly(A, b, **arrays)
    x = result["x"]
{fault}
    return result
"""


def make_problem(dtype="float64", input_format=None, batch=None, **arrays):
    """Return a problem with these arrays, and with the default A and b unless they are given."""
    defaults = {"b": B} if "t" in arrays else {"A": A, "b": B}
    fields = {"input_format": input_format} if input_format else {}
    return build_problem(defaults | arrays, dtype, batch=batch, **fields)


def write_solver(problem, fault="pass", name="planted.py"):
    """Write a solver for the forms of `problem`, which runs `fault` on its correct result."""
    switches = {name: True for name, spec in problem.array_specs.items() if spec.kind == "switch"}
    source = _SOLVER_TEMPLATE.format(fault=textwrap.indent(fault, "    "), switches=switches)
    Path(name).write_text(source, encoding="utf-8")


def make_report(problem, fault="pass", previous=None, result=None, name="planted.py", **keywords):
    """Return a report with one finding: that of `result`, or else of calling the faulty solver.

    The solver is written to the working directory. `keywords` are those of its contract.
    """
    write_solver(problem, fault, name)
    return make_report_of_file(problem, previous, result, name, **keywords)


def make_report_of_file(problem, previous=None, result=None, name="planted.py", **keywords):
    """Return a report as `make_report` does, for the function `solve` in the file `name`."""
    if result is None:
        caller = SolverCaller(runpy.run_path(name)["solve"])
        for call in filter(None, [previous, problem]):
            result = convert_reply(caller.call(build_request(call), {}), call)
    forms = {form.name: True for form in problem.forms}
    contract = Contract(dtype=(problem.dtype,), **forms, **keywords)
    measurement = Measurement(ReferenceSolution(problem), result)
    verdict = measurement.get_verdict(contract)
    symptom = verdict.symptoms[0]
    finding = Finding(
        id=symptom,
        title=f"{SYMPTOM_TITLES[symptom]} on small problems",
        symptom=symptom,
        traits=[],
        checks=[check.name for check in verdict.get_failed_checks(symptom)],
        shape=problem.shape,
        failures=10,
        out_of=100,
        repeats=(20, 20),
        state="new",
        reason="",
        remedy=[],
        case=f"{symptom}.json",
        reproducer=f"{symptom}.py",
        example=build_example(measurement, contract, previous),
    )
    check_counts = {
        name: Counts(85, 10 if check.status == "fail" else 0, 5)
        for name, check in verdict.checks.items()
    }
    return Report(
        solver=SolverSpec(name=f"{name}:solve", target=f"{name}:solve", directory=str(Path.cwd())),
        environment={"python": "3.14.0", "numpy": "2.6.0", "lsqcheck": "0.3.0"},
        contract=contract,
        seed=0,
        seconds=1.0,
        stopped=None,
        cases=100,
        counts=Counts(85, 10, 5),
        decided=95,
        unsupported=0,
        refusal="",
        single_precision=0,
        not_run=0,
        largest=problem.shape,
        findings=[finding],
        stale=[],
        remedy=[],
        promises={},
        cutoffs=[],
        lost_digits=None,
        data=[],
        table={"dense": check_counts},
        error_histogram=[],
    )
