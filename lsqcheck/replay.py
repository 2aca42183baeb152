"""Judging saved cases again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lsqcheck.config import Config, find_config
from lsqcheck.engine.example import build_example
from lsqcheck.engine.failure_database import get_call_sequence, repeat_until_failure
from lsqcheck.errors import UsageError
from lsqcheck.files import read_stored_file
from lsqcheck.resolve import resolve_solver
from lsqcheck.solvers.adapter_check import check_adapter
from lsqcheck.solvers.session_pool import open_session
from lsqcheck.solvers.targets import parse_target
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.contract import DEFAULT_CONTRACT, FORM_NAMES, Contract
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_reports.formatting import escape_control_characters, join_command
from lsqcheck_reports.model import Case, Example, SolverSpec


class ReplayResult(NamedTuple):
    solver_name: str
    verdict: Verdict
    example: Example


def find_case_files(paths: Sequence[Path]) -> list[Path]:
    """Return `paths`, with each directory replaced by the case files in and below it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif cases := sorted(filter(_may_be_case_file, path.rglob("*.json"))):
            files += cases
        else:
            raise UsageError(f"the directory {path} has no case file")
    return files


def replay_file(path: Path, solver_name: str | None, flags: dict[str, Any]) -> ReplayResult:
    """Run the case in `path` on the named solver, or on its own; `flags` amend its contract."""
    case = read_stored_file(path, Case, "case file")
    keywords = _get_contract_keywords(case, solver_name)
    if case.construction:
        from lsqcheck.engine.large import replay_large_case  # It loads SciPy.

        solver = _resolve_case_solver(path, case, solver_name, keywords | {"large": True} | flags)
        return ReplayResult(solver.spec.name, *replay_large_case(solver, case.construction))
    try:
        sequence = get_call_sequence(case)
    except ValueError as error:
        raise UsageError(f"{path} is not a usable case file: {error}") from None
    keywords |= _get_problem_keywords(sequence.problem) | flags
    solver = _resolve_case_solver(path, case, solver_name, keywords)
    measurement = _run_sequence(solver, sequence, case.repeats)
    example = build_example(measurement, solver.contract, sequence.previous_problem)
    return ReplayResult(solver.spec.name, measurement.get_verdict(solver.contract), example)


def _run_sequence(solver: SolverUnderTest, sequence: CallSequence, repeats: int) -> Measurement:
    """Return the first failing measurement of `repeats` in a fresh session, or the last."""
    contract, previous = solver.contract, sequence.previous_problem
    sequence = CallSequence(
        _restrict_input_format(sequence.problem, contract),
        _restrict_input_format(previous, contract) if previous else None,
    )
    if not ReferenceSolution(sequence.problem).is_covered_by(contract):
        raise UsageError(f"the case is outside the contract: {contract.describe()}")
    if solver.target.is_command:
        check_adapter(solver)
    session = open_session(solver)
    try:
        session.start()
        return repeat_until_failure(session, sequence, contract, repeats)
    finally:
        session.close()


def _may_be_case_file(path: Path) -> bool:
    """Return False for valid JSON of another kind. A damaged file must be reported, not skipped."""
    try:
        fields = msgspec.json.decode(path.read_text(encoding="utf-8-sig"))
    except OSError, ValueError:
        return True
    return isinstance(fields, dict) and not fields.keys().isdisjoint({"dtype", "b"})


def _get_contract_keywords(case: Case, solver_name: str | None) -> dict[str, Any]:
    """Return the contract of `case` as keywords; for another solver, only the non-default ones."""
    keywords = msgspec.structs.asdict(case.contract or Contract(multi_rhs=True))
    own_names = (case.solver.name, case.solver.target) if case.solver else ()
    if solver_name and solver_name not in own_names:
        keywords = {
            name: value
            for name, value in keywords.items()
            if name != "quirks" and value != getattr(DEFAULT_CONTRACT, name)
        }
    return keywords


def _get_problem_keywords(problem: Problem) -> dict[str, Any]:
    """Return the contract keywords that fix how a solver is called on `problem`."""
    container = problem.input_format.container
    return {
        **{name: problem.has_form(name) for name in FORM_NAMES},
        "sparse": container not in ("dense", "operator"),
        "operator": container == "operator",
        "batched": problem.batch is not None,
        "dtype": problem.dtype,
    }


def _restrict_input_format(problem: Problem, contract: Contract) -> Problem:
    """Return `problem` without the container, call variants and batch that `contract` excludes."""
    input_format = problem.input_format
    if input_format.container == "dense" or not (contract.sparse or contract.operator):
        variants = tuple(name for name in input_format.call_variants if name in contract.quirks)
        input_format = InputFormat(input_format.layout, call_variants=variants)
    batch = problem.batch if contract.batched else None
    return replace(problem, input_format=input_format, batch=batch)


def _resolve_case_solver(
    path: Path, case: Case, solver_name: str | None, keywords: dict[str, Any]
) -> SolverUnderTest:
    if solver_name:
        return resolve_solver(solver_name, keywords, find_config())[0]
    return _resolve_trusted_solver(path, case.solver, keywords, find_config())


def _resolve_trusted_solver(
    path: Path, recorded: SolverSpec | None, keywords: dict[str, Any], config: Config
) -> SolverUnderTest:
    """Return the solver that a case file names, if it is built in or configured by the user.

    Case files are passed around, so one must not be able to run a command, file or interpreter.
    """
    if not recorded or not recorded.target:
        raise UsageError("the case names no solver that can be imported: give one after the file")
    options = recorded.options | keywords.get("options", {})
    if recorded.name in config.solvers:
        solver, _ = resolve_solver(recorded.name, keywords, config)
        if options.items() <= solver.spec.options.items():
            return solver
    elif parse_target(recorded.target).is_builtin:
        solver, _ = resolve_solver(recorded.target, keywords | {"options": options}, config)
        if solver.spec.python or not recorded.python:
            return solver
    command = escape_control_characters(_format_replay_command(path, recorded, config))
    raise UsageError(
        "a case file alone can run only a preset or a solver as your pyproject.toml names it. "
        f"If you trust this one, type: {command}"
    )


def _format_replay_command(path: Path, recorded: SolverSpec, config: Config) -> str:
    """Return the shell command that replays `path` on the `recorded` solver."""
    if recorded.name in config.solvers:
        directory, arguments = Path.cwd(), [recorded.name]
    else:
        directory, arguments = Path(recorded.directory or ".").absolute(), [recorded.target or ""]
        if recorded.python:
            arguments.append(f"--python={recorded.python}")
    for name, value in recorded.options.items():
        arguments += ["--option", f"{name}={value!r}"]
    if directory == Path.cwd() or not directory.is_dir():
        return join_command(["lsqcheck", "replay", str(path), *arguments])
    command = join_command(["lsqcheck", "replay", str(path.absolute()), *arguments])
    return f"{join_command(['cd', str(directory)])} && {command}"
