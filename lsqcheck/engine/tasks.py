"""One task of a run: generate its problems, call every solver, and judge the answers."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from lsqcheck.baseline.gate import Gate
from lsqcheck.baseline.model import Baseline
from lsqcheck.engine.collector import Collector, Recorder
from lsqcheck.engine.hill_climb import HILL_CLIMB, hill_climb
from lsqcheck.errors import UsageError
from lsqcheck.solvers.in_process import use_default_float_modes
from lsqcheck.solvers.session_pool import acquire_session
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.timeouts import DeadlineExceededError
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.shards import Shard, generate_shard
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import compute_features
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.targeted_search import Corpus
from lsqcheck_properties.triage.crash_filter import (
    CallObservation,
    CallStatus,
    CrashFilter,
    get_crash_features,
)

# A shard to generate, or one of the user's own problems.
WorkItem = Shard | ReferenceSolution

_MAX_CHUNK_ENTRIES = 50_000
_MAX_CHUNK_PROBLEMS = 64
_NOT_RUN = SolverResult(call_error="unsupported", message="not run")


@dataclass(frozen=True)
class TaskContext:
    """What is the same for every task of a run.

    Problems are generated for the contract `domain`. `deadline` is a value of `time.time()`. A
    targeted search of `search_seconds` will follow, if that is not 0, and needs a corpus.
    """

    solvers: Sequence[SolverUnderTest]
    domain: Contract
    deadline: float
    search_seconds: float = 0
    gate: Gate = field(default_factory=lambda: Gate(Baseline()))
    takes_snapshot: bool = False
    keeps_failures: bool = False
    fail_fast: bool = False


class Task(NamedTuple):
    """Work items, whose problems before `start_index` have been judged already."""

    work: list[WorkItem]
    start_index: int = 0


@dataclass
class TaskResult:
    """`collectors` and `observations` have one element for each solver."""

    collectors: list[Collector]
    observations: list[list[CallObservation]]
    completed_count: int = 0
    corpus: Corpus = field(default_factory=Corpus)

    @property
    def has_new_failure(self) -> bool:
        return any(collector.new_failures.total_count for collector in self.collectors)


@use_default_float_modes()
def start_solvers(solvers: Sequence[SolverUnderTest]) -> None:
    """Start the solvers' processes ahead of the first task, which reports any failure to start."""
    for solver in solvers:
        with suppress(UsageError), acquire_session(solver) as session:
            session.start()


@use_default_float_modes()
def run_task(context: TaskContext, task: Task, crash_filters: list[CrashFilter]) -> TaskResult:
    """Run `task`, possibly in another process, so the arguments and the result must pickle.

    With no `crash_filters`, it stops at the first crash or hang, from which the caller starts them.
    """
    with ExitStack() as stack, np.errstate(all="ignore"):
        sessions = [stack.enter_context(acquire_session(solver)) for solver in context.solvers]
        return _TaskRunner(context, sessions, crash_filters).run_task(task)


@dataclass
class _SolverCaller:
    """Calls one solver. `crash_filter` is None until the run's first crash or hang.

    Without a filter, only a crash or a hang is added to `observations`; with one, every call is.
    """

    session: Session
    crash_filter: CrashFilter | None
    deadline: float
    observations: list[CallObservation] = field(default_factory=list)

    @property
    def needs_crash_filter(self) -> bool:
        return self.crash_filter is None and bool(self.observations)

    def call_solver(self, reference: ReferenceSolution) -> SolverResult | None:
        """Return the solver's result, or None if the crash filter skips the problem."""
        session, problem, crash_filter = self.session, reference.problem, self.crash_filter
        if session.solver.function:  # There is no process to restart.
            return session.call(problem, self.deadline)
        if crash_filter is None:
            result = session.call(problem, self.deadline, long_timeout=not session.has_hung)
            if (status := _get_call_status(result)) != "answered":
                self.observations.append(CallObservation(get_crash_features(reference), status))
            return result
        features = get_crash_features(reference)
        # The user's own problems are few, and each was asked for.
        is_skipped = problem.family != "given" and crash_filter.should_skip(features)
        long_timeout = not (crash_filter.hang_mask or session.has_hung)
        answer = (
            None if is_skipped else session.call(problem, self.deadline, long_timeout=long_timeout)
        )
        observation = CallObservation(features, _get_call_status(answer))
        crash_filter.add_observation(observation)
        self.observations.append(observation)
        return answer


def _get_call_status(result: SolverResult | None) -> CallStatus:
    if result is None:
        return "left-out"
    if result.call_error == "hangs":
        return "hangs"
    # `sys.exit` is caught, and costs no restart.
    if result.call_error == "crashes" and result.error_type != "SystemExit":
        return "crashes"
    return "answered"


class _TaskRunner:
    def __init__(
        self, context: TaskContext, sessions: list[Session], crash_filters: list[CrashFilter]
    ) -> None:
        self._context = context
        self._callers = [
            _SolverCaller(
                session, crash_filters[index] if crash_filters else None, context.deadline
            )
            for index, session in enumerate(sessions)
        ]
        self._recorders = [
            Recorder(
                solver.contract,
                session,
                context.gate,
                context.takes_snapshot,
                context.keeps_failures,
            )
            for solver, session in zip(context.solvers, sessions, strict=True)
        ]
        self._result = TaskResult(
            [recorder.collector for recorder in self._recorders],
            [caller.observations for caller in self._callers],
        )
        self._previous_problem: Problem | None = None

    def run_task(self, task: Task) -> TaskResult:
        references = islice(self._generate_references(task.work), task.start_index, None)
        # Doing one step for many problems keeps its code in the processor's cache.
        while not self._should_stop() and (chunk := self._take_chunk(references)):
            results = self._solve_chunk(chunk)
            measurements = list(map(self._judge_results, chunk, results, strict=False))
            for reference, by_solver in zip(chunk, measurements, strict=False):
                self._record_problem(reference, by_solver)
        return self._result

    def _should_stop(self) -> bool:
        return (
            time.time() >= self._context.deadline
            or any(caller.needs_crash_filter for caller in self._callers)
            or (self._context.fail_fast and self._result.has_new_failure)
        )

    def _generate_references(self, work: list[WorkItem]) -> Iterator[ReferenceSolution]:
        domain, deadline = self._context.domain, self._context.deadline
        for item in work:
            if isinstance(item, ReferenceSolution):
                yield item
            elif item.size_class == HILL_CLIMB:
                problems = hill_climb(item, self._callers[0].session, domain, deadline)
                yield from filter_admissible(problems, domain)
            else:
                yield from generate_shard(item, domain)

    def _take_chunk(self, references: Iterator[ReferenceSolution]) -> list[ReferenceSolution]:
        """Return the next few problems: as many as fit in the cache, or one under fail-fast."""
        chunk, entry_count = [], 0
        for reference in islice(references, 1 if self._context.fail_fast else _MAX_CHUNK_PROBLEMS):
            chunk.append(reference)
            entry_count += reference.problem.size
            if entry_count > _MAX_CHUNK_ENTRIES:
                break
        return chunk

    def _solve_chunk(self, chunk: list[ReferenceSolution]) -> list[dict[int, SolverResult | None]]:
        """Return each problem's results by solver index, up to where the task has to stop."""
        results = []
        with suppress(DeadlineExceededError):
            for reference in chunk:
                results.append(
                    {
                        index: caller.call_solver(reference)
                        for index, caller in enumerate(self._callers)
                        if self._is_in_contract(reference, index)
                    }
                )
                if self._should_stop():
                    break
        return results

    def _is_in_contract(self, reference: ReferenceSolution, solver_index: int) -> bool:
        """Return False for a problem that only a stricter solver of a comparison must solve."""
        solvers = self._context.solvers
        if len(solvers) == 1 or reference.problem.family == "given":
            return True
        return reference.is_covered_by(solvers[solver_index].contract)

    def _judge_results(
        self, reference: ReferenceSolution, results: dict[int, SolverResult | None]
    ) -> dict[int, Measurement | None]:
        """Return a measurement of each result, with its verdict computed."""
        cache: dict[object, Measurement] = {}
        measurements: dict[int, Measurement | None] = dict.fromkeys(results)
        for index, result in results.items():
            if result is None:
                continue
            if (key := _get_result_cache_key(result)) not in cache:
                cache[key] = Measurement(reference, result)
            measurements[index] = cache[key]
            cache[key].get_verdict(self._context.solvers[index].contract)
            self._result.collectors[index].statistics.record_time(result.seconds)
        return measurements

    def _record_problem(
        self, reference: ReferenceSolution, measurements: dict[int, Measurement | None]
    ) -> None:
        sequence = CallSequence(reference.problem, self._previous_problem)
        features = compute_features(reference)
        first_level = None
        for index, measurement in measurements.items():
            recorder = self._recorders[index]
            statistics = recorder.collector.statistics
            if reference.problem.family == "given":
                statistics.user_data_results.append(measurement.result if measurement else _NOT_RUN)
            if measurement is None:
                statistics.counts["not-run"] += 1
                continue
            level = recorder.record_answer(sequence, features, measurement, first_level)
            if index == 0:
                first_level = level
            if self._context.search_seconds:
                verdict = measurement.get_verdict(recorder.contract)
                self._result.corpus.record_measurement(measurement, verdict)
        self._previous_problem = reference.problem
        self._result.completed_count += 1


def _get_result_cache_key(result: SolverResult) -> object:
    """Return a key that is equal for results with bit-identical `x` and no other outputs."""
    has_other_outputs = result.intercept is not None or result.auxiliary_outputs
    if result.x is None or result.x.dtype == object or has_other_outputs:
        return id(result)
    return result.x.tobytes(), result.mutated_arrays, result.warning
