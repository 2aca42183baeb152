"""The reproducer of a finding, and its solver's documented contract, for any kind of target."""

from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from lsqcheck.process import split_command
from lsqcheck.solvers.conversion import build_request
from lsqcheck.solvers.protocol import encode_request_line
from lsqcheck.solvers.resources import get_memory_limit
from lsqcheck.solvers.targets import get_target
from lsqcheck.worker.arguments import build_arguments
from lsqcheck.worker.loading import split_target
from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.large.construction import Construction
from lsqcheck_properties.model.contract import FIELD_SPECS, FORM_NAMES, Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_reports.model import Finding, Reproducer, Results
from lsqcheck_reports.render.documents import DocumentedContract
from lsqcheck_reports.reproducer.arguments import Call
from lsqcheck_reports.reproducer.programs import render_program
from lsqcheck_reports.reproducer.script import render_large_script, render_script
from lsqcheck_reports.reproducer.source import extract_definition

# The fields of a contract that choose among a library's documented ways to be called.
_CALL_FIELDS = (*FORM_NAMES, "sparse", "operator", "batched", "dtype", "covariance_type")


def build_reproducer(finding: Finding, report: Results) -> Reproducer:
    """Return a script for a Python solver, or a request and a program for an external one."""
    example, target = finding.example, get_target(report.solver)
    if construction := example.problem.construction:
        problems = [_build_placeholder_problem(construction)]
    else:
        problems = [stored.to_problem() for stored in (example.before, example.problem) if stored]
    outputs = _list_outputs(finding)
    source = target.get_source(report.solver, problems[-1], report.environment, outputs)
    if target.is_command:
        return _build_external_reproducer(finding, report, problems, command=source.function_name)
    memory_limit = get_memory_limit() if example.error == "memory" else None
    if construction:
        code = _get_large_code(finding, construction)
        script = render_large_script(finding, source, *code, memory_limit)
    else:
        calls = _build_calls(problems)
        script = render_script(finding, source, calls, report.contract.min_norm, memory_limit)
    reproducer = Reproducer(source.function_name, script, "python", f"python {finding.reproducer}")
    if not source.wrapper_source:
        return reproducer
    module, attribute = split_target(target.text)
    return reproducer._replace(
        wrapper_name=f"{Path(module).name.removesuffix('.py')}.py",
        wrapper_source=extract_definition(source.wrapper_source, attribute.partition(".")[0]),
    )


def _build_external_reproducer(
    finding: Finding, report: Results, problems: list[Problem], command: str
) -> Reproducer:
    """Return the requests that send `problems` to `command`, and a program in its language."""
    requests = (
        encode_request_line(request_id, problem, report.contract)
        for request_id, problem in enumerate(problems, 1)
    )
    return Reproducer(
        called=report.environment.get("function", command),
        text=b"".join(requests).decode(),
        language="text",
        command=f"{command} < {finding.reproducer}",
        program=render_program(finding, report.environment, split_command(command)),
    )


def _build_calls(problems: list[Problem]) -> list[Call]:
    """Return each problem with the arguments that a worker builds for it, in this order."""
    calls: list[Call] = []
    for problem in problems:
        previous_arguments = calls[-1].arguments if calls else None
        calls.append(Call(problem, build_arguments(build_request(problem), previous_arguments)))
    return calls


def _list_outputs(finding: Finding) -> list[str] | None:
    """Return the outputs that a script reads, or None for all: any of them may be what raises."""
    if not (rows := finding.list_failed_checks()):
        return None
    outputs = ["x", "intercept"] if finding.example.intercept else ["x"]
    return outputs + [output for row in rows if (output := CHECKS[row.name].output)]


def _build_placeholder_problem(construction: Construction) -> Problem:
    """Return a 1x1 problem with the forms and dtype of `construction`, which select the call."""
    arrays: dict[str, Any] = {"A": [[1]], "b": [1]}
    if construction.intercept:
        arrays["intercept"] = True
    if construction.ridge:
        arrays["ridge"] = construction.ridge
    return build_problem(arrays, construction.dtype)


def _get_large_code(finding: Finding, construction: Construction) -> tuple[str, str]:
    """Return the code that constructs a large problem, and the code that tests a result."""
    from lsqcheck_properties.large import source  # It loads SciPy.

    rows = finding.list_failed_checks() or finding.example.acceptance
    checks = [source.get_check_source(construction, row.name, row.limit) for row in rows[:1]]
    return source.get_construction_source(construction), "".join(checks)


def get_documented_contract(report: Results) -> DocumentedContract | None:
    """Return what the solver's library documents, and whether the run asked no more than that."""
    target, contract = get_target(report.solver), report.contract
    if not target.documentation or not report.findings:
        return None
    call_keywords = {
        name: value for name, value in asdict(contract).items() if name in _CALL_FIELDS
    }
    defaults = target.get_defaults(call_keywords).keywords
    documented = Contract.from_keywords(
        {name: value for name, value in defaults.items() if name in FIELD_SPECS} | call_keywords
    )
    has_documented_guarantees = all(
        getattr(contract, name) == getattr(documented, name)
        for name, spec in FIELD_SPECS.items()
        if not spec.intersect
    )
    problems = Contract.from_intersection([contract])
    has_documented_problems = Contract.from_intersection([contract, documented]) == problems
    is_tested = has_documented_guarantees and has_documented_problems
    return DocumentedContract(*target.documentation, is_tested=is_tested)
