"""A run under `--large`: few problems, each built, solved and judged in turn, in one job."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from typing import NamedTuple, get_args

import numpy as np
from msgspec.structs import asdict

from lsqcheck.engine.reporting import RunMetadata, StopReason, build_report
from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import convert_reply
from lsqcheck.solvers.session_pool import open_session
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.timeouts import DeadlineExceededError
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker.arguments import Request
from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES, Status, Symptom, Verdict
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.large.construction import Construction
from lsqcheck_properties.large.judge import judge_large_result, list_acceptance_checks
from lsqcheck_properties.large.plan import (
    DEFAULT_CASE_COUNT,
    build_covered_problem,
    iter_simplifications,
    plan_large_run,
)
from lsqcheck_properties.large.problem import LargeProblem
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_properties.triage.statistics import Extent, RunStatistics
from lsqcheck_reports.model import CheckRow, Example, Finding, StoredProblem
from lsqcheck_reports.model.problem import encode_array
from lsqcheck_reports.report import Report

# A run that `max_time` stops needs this many answers to pass: two of each sparse family.
_MIN_CASE_COUNT = 8
_MAX_SHRINK_CALLS = 40
_MIN_SHRINK_SECONDS = 3
_STORED_ENTRY_COUNT = 8


class _Answer(NamedTuple):
    """A solver's result for one constructed problem, and the verdict on it."""

    problem: LargeProblem
    result: SolverResult
    verdict: Verdict

    @property
    def signature(self) -> tuple[Symptom, str] | None:
        """The first symptom and the error type, by which failures are grouped."""
        return (self.verdict.symptoms[0], self.result.error_type) if self.verdict.failed else None


class _SolverRun:
    """The statistics of one solver's answers, and its first failure of each signature."""

    def __init__(self, session: Session) -> None:
        self.session, self.statistics = session, RunStatistics()
        self.first_failures: dict[tuple[Symptom, str], _Answer] = {}
        self.failure_counts: Counter[tuple[Symptom, str]] = Counter()

    def add_answer(self, answer: _Answer) -> None:
        statistics, verdict = self.statistics, answer.verdict
        construction = answer.problem.construction
        statistics.counts[verdict.status] += 1
        if verdict.status == "unsupported":
            statistics.refusal_message = statistics.refusal_message or verdict.message
            return
        for name, check in verdict.checks.items():
            statistics.check_counts[construction.family, name, check.status] += 1
        statistics.judged_extent = statistics.judged_extent.union(Extent(*construction.shape))
        if verdict.is_conclusive:
            statistics.counts["decided"] += 1
            extent = Extent(*construction.shape, answer.problem.kappa)
            statistics.decided_extent = statistics.decided_extent.union(extent)
        if signature := answer.signature:
            self.first_failures.setdefault(signature, answer)
            self.failure_counts[signature] += 1


def run_large_campaign(
    solvers: Sequence[SolverUnderTest],
    progress: Callable[[str, int, int], None],
    *,
    seed: int,
    case_count: int | None,
    max_time: float | None,
    fail_fast: bool,
) -> list[Report]:
    """Return a report for each solver, from the same problems. After Ctrl-C, the reports so far."""
    start_time, case_count = time.time(), case_count or DEFAULT_CASE_COUNT
    stopped: StopReason | None = None
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(_open_session(solver))) for solver in solvers]
        runs = list(map(_SolverRun, sessions))
        try:
            deadline = math.inf
            for index, problem in enumerate(islice(_plan_problems(solvers, seed), case_count)):
                if not index:
                    for run in runs:
                        run.session.start()
                    deadline = time.time() + (max_time or math.inf)
                progress("judging", index, case_count)
                answers = [_call_solver(run.session, problem, deadline) for run in runs]
                for run, answer in zip(runs, answers, strict=True):
                    run.add_answer(answer)
                if fail_fast and any(answer.verdict.failed for answer in answers):
                    stopped = "fail-fast"
                    break
        except DeadlineExceededError:
            stopped = "max-time"
        except KeyboardInterrupt:
            stopped = "interrupted"
        reports = []
        for run in runs:
            progress("shrinking", case_count, case_count)
            seconds = max(max_time / 4, _MIN_SHRINK_SECONDS) if max_time else math.inf
            try:
                deadline = 0 if stopped == "interrupted" else time.time() + seconds
                findings = list(_build_findings(run, deadline))
            except KeyboardInterrupt:
                stopped, findings = "interrupted", list(_build_findings(run, deadline=0))
            environment = run.session.environment
            metadata = RunMetadata(seed, time.time() - start_time, stopped, environment, [])
            report = build_report(run.session.solver, metadata, run.statistics, findings)
            report.min_cases = min(case_count, _MIN_CASE_COUNT)
            reports.append(report)
    return reports


def replay_large_case(
    solver: SolverUnderTest, construction: Construction
) -> tuple[Verdict, Example]:
    """Return the verdict on the solver's result for `construction`, and its example."""
    problem = build_covered_problem(construction, [solver.contract])
    if problem is None:
        raise UsageError(f"the case is outside the contract: {solver.contract.describe()}")
    with closing(_open_session(solver)) as session:
        session.start()
        answer = _call_solver(session, problem, math.inf)
    return answer.verdict, _build_example(answer, solver.contract)


def _open_session(solver: SolverUnderTest) -> Session:
    if solver.target.is_command:
        raise UsageError("--large cannot run a cmd: solver, because its protocol is text")
    return open_session(solver)


def _plan_problems(solvers: Sequence[SolverUnderTest], seed: int) -> Iterator[LargeProblem]:
    """Yield the problems that every solver's contract covers, or raise UsageError."""
    contracts, is_empty = [solver.contract for solver in solvers], True
    try:
        for problem in plan_large_run(Contract.from_intersection(contracts), contracts, seed):
            is_empty = False
            yield problem
    except ValueError as error:
        raise UsageError(str(error)) from None
    if is_empty:
        raise UsageError(
            "no problem of --large has an unambiguous rank at this dtype, tolerance, cutoff and "
            f"accuracy, within any --max-condition: {contracts[0].describe()}"
        )


def _call_solver(session: Session, problem: LargeProblem, deadline: float) -> _Answer:
    construction = problem.construction
    form_arrays: dict[str, Array] = {}
    if construction.intercept:
        form_arrays["intercept"] = np.array(True)
    if construction.ridge:
        form_arrays["ridge"] = np.array(construction.ridge)
    arrays = {"A": problem.build_matrix(), "b": problem.b, **form_arrays}
    request = Request(arrays, problem.x_exact.shape, container=construction.container)
    reply = session.call_request(request, deadline)
    # Only x and the intercept are judged, so a problem of one row can validate their shapes.
    outputs = {key: value for key, value in reply.outputs.items() if key not in OUTPUTS}
    one_row = {"A": np.zeros((1, len(problem.x_exact))), "b": np.zeros(1), **form_arrays}
    result = convert_reply(reply._replace(outputs=outputs), build_problem(one_row))
    return _Answer(problem, result, judge_large_result(problem, result, session.solver.contract))


def _shrink_failure(
    session: Session, failure: _Answer, deadline: float
) -> tuple[_Answer, list[str]]:
    """Return the simplest failure with the same signature, and the changes that make it pass."""
    contract, tried = session.solver.contract, {failure.problem.construction}
    passing_changes: dict[str, str] = {}
    # Each attempt that hangs costs a whole timeout.
    max_calls = 0 if failure.result.call_error == "hangs" else _MAX_SHRINK_CALLS
    candidates = iter_simplifications(failure.problem.construction, contract)
    with suppress(DeadlineExceededError):
        while len(tried) <= max_calls and (construction := next(candidates, None)):
            if construction in tried or time.time() > deadline:
                continue
            tried.add(construction)
            if not (problem := build_covered_problem(construction, [contract])):
                continue
            answer = _call_solver(session, problem, deadline)
            if answer.signature == failure.signature:
                failure, passing_changes = answer, {}
                candidates = iter_simplifications(construction, contract)
            elif answer.verdict.status != "fail" and answer.verdict.is_conclusive:
                passing_changes |= _describe_changes(failure.problem.construction, construction)
    return failure, list(passing_changes.values())


def _describe_changes(old: Construction, new: Construction) -> dict[str, str]:
    """Return, for each field that differs, a sentence that the solver passes with the new value."""
    values = asdict(new) | {"shape": "{:,}x{:,}".format(*new.shape)}
    return {
        name: f"It passes with {name} {value}."
        for name, value in values.items()
        if getattr(old, name) != getattr(new, name)
    }


def _build_findings(run: _SolverRun, deadline: float) -> Iterator[Finding]:
    """Yield a finding for each signature, shrunk until `deadline`."""
    uses: Counter[str] = Counter()
    for (symptom, error_type), first_failure in run.first_failures.items():
        failure, facts = _shrink_failure(run.session, first_failure, deadline)
        uses[symptom] += 1
        name = f"{symptom}-large" if uses[symptom] == 1 else f"{symptom}-large-{uses[symptom]}"
        title = f"raises {error_type}" if symptom == "raises" else SYMPTOM_TITLES[symptom]
        checks = failure.verdict.get_failed_checks(symptom)
        yield Finding(
            id=name,
            title=f"{title} on constructed problems",
            symptom=symptom,
            symptoms=list(failure.verdict.symptoms),
            error=error_type,
            traits=[],
            checks=[check.name for check in checks],
            shape=failure.problem.construction.shape,
            failures=run.failure_counts[symptom, error_type],
            out_of=sum(run.statistics.counts[status] for status in get_args(Status)),
            repeats=(1, 1),
            state="new",
            reason="",
            remedy=[],
            facts=facts,
            case=f"{name}.json",
            reproducer=f"{name}.py",
            example=_build_example(failure, run.session.solver.contract),
        )


def _build_example(answer: _Answer, contract: Contract) -> Example:
    problem, result, verdict = answer
    construction = problem.construction
    stored = StoredProblem(dtype=construction.dtype, construction=construction)
    if construction.container != "dense":
        stored.container = construction.container
    intercept = None
    if construction.intercept:
        returned = None if result.intercept is None else encode_array(result.intercept)[0]
        intercept = returned, float(construction.exact_intercept)
    has_checks = len(verdict.checks) > 1
    acceptance = [] if has_checks else list_acceptance_checks(problem, contract)
    return Example(
        problem=stored,
        before=None,
        rank=problem.rank,
        kappa=problem.kappa,
        well_posed=True,
        singular_values=[],
        cutoff=0.0,
        column=0,
        exact=encode_array(problem.x_exact[:_STORED_ENTRY_COUNT]),
        returned=None if result.x is None else encode_array(result.x[:_STORED_ENTRY_COUNT]),
        intercept=intercept,
        fitted=[],
        extras={},
        checks=[CheckRow(*check) for check in verdict.checks.values()],
        acceptance=[CheckRow(*check) for check in acceptance],
        equivalence=verdict.equivalence,
        message=verdict.message,
        error=result.error_type,
        traceback=list(result.traceback),
        warning=result.warning,
        waited=round(result.timeout_seconds, 1),
    )
