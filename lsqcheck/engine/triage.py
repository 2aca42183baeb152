"""Questioning a solver after its run: why it fails, on which example, and what works around it."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal

from lsqcheck.engine.example import build_example
from lsqcheck.engine.minimization import minimize_failure
from lsqcheck.errors import UsageError
from lsqcheck.solvers.session_pool import acquire_session
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.timeouts import DeadlineExceededError
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.diagnosis.causes import KnownCause, contain_errors
from lsqcheck_properties.diagnosis.experiments import Experiments
from lsqcheck_properties.diagnosis.failures import Failure, FailureStore
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.generation.user_strategy import UserStrategy
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.shrinking import BudgetExhaustedError
from lsqcheck_properties.triage.advice import suggest_flags
from lsqcheck_properties.triage.grouping import (
    ShrinkPredicate,
    group_failures,
    group_known_failures,
)
from lsqcheck_properties.triage.groups import FailureGroup, iter_facts
from lsqcheck_properties.triage.statistics import RunStatistics
from lsqcheck_reports.model import Finding, Workaround

# Budgets of calls keep the findings repeatable. These limits stop only a slow solver.
STAGE_SECONDS = {"diagnosing": 20.0, "shrinking": 30.0, "trying workarounds": 10.0}
# The fraction of the remaining shrinking time that one example may use.
_SHRINKING_TIME_FRACTION = 0.4
# A workaround is reported if it clears every failure tried within the budget, and enough were.
_WORKAROUND_BUDGET = 400
_MIN_WORKAROUND_TRIALS = 20
# After this many crashes in a row, the solver is tested for crashing on any input.
_SUSPICIOUS_CRASH_COUNT = 6


class Triage:
    """Turns one solver's failures into findings. No stage takes over `max_seconds`.

    After Ctrl-C, whatever is left is done without the solver.
    """

    def __init__(
        self,
        solver: SolverUnderTest,
        max_seconds: float,
        strategy: UserStrategy | None,
        progress: Callable[[str], None],
    ) -> None:
        self._solver, self._strategy, self._progress = solver, strategy, progress
        self._seconds_left = {
            name: min(limit, max_seconds) for name, limit in STAGE_SECONDS.items()
        }
        self._name_counts: Counter[str] = Counter()
        self._consecutive_crashes = 0
        self._is_solver_broken = False
        self.is_interrupted = False

    def create_groups(
        self, store: FailureStore, known: Sequence[KnownCause] = ()
    ) -> list[FailureGroup]:
        """Return the failures in groups, the most severe first.

        `known` holds the cause that has been verified on all of them already, if there is one.
        """
        if not store.failures:
            return []
        with self._run_stage("diagnosing") as (session, experiments):

            def minimize(failure: Failure, predicate: ShrinkPredicate | None) -> Failure:
                self._progress("shrinking")
                start_time = time.time()
                deadline = start_time + _SHRINKING_TIME_FRACTION * self._seconds_left["shrinking"]
                shrinking = self._create_experiments(session, deadline)
                example = minimize_failure(failure, predicate, session, shrinking, self._strategy)
                elapsed = time.time() - start_time
                self._seconds_left["shrinking"] -= elapsed
                self._seconds_left["diagnosing"] += elapsed
                experiments.deadline += elapsed
                self._progress("diagnosing")
                return example

            def create(experiments: Experiments) -> list[FailureGroup]:
                if known:
                    return group_known_failures(store, known[0], experiments, minimize)
                return group_failures(store, experiments, minimize)

            try:
                with contain_errors("the diagnosis"):
                    return create(experiments)
            except KeyboardInterrupt:
                self.is_interrupted = True
            # With no time, no experiment runs, and the failures are grouped by their features.
            self._seconds_left["shrinking"] = 0
            return create(replace(experiments, deadline=0))

    def create_finding(
        self,
        group: FailureGroup,
        statistics: RunStatistics,
        state: Literal["new", "known", "worse"],
        reason: str,
    ) -> Finding:
        """Return the report's record of `group`, with an id that is unique in this run."""
        contract, example, diagnosis = self._solver.contract, group.example, group.diagnosis
        self._name_counts[group.name] += 1
        use_count = self._name_counts[group.name]
        name = group.name if use_count == 1 else f"{group.name}-{use_count}"
        checks = frozenset().union(*(failure.defects for failure in group.failures))
        facts: list[str] = []
        workaround = None
        with contain_errors("the description of a finding"):
            workaround = self._find_workaround(group)
            facts.extend(iter_facts(group, contract))
        return Finding(
            id=name,
            title=group.title,
            symptom=example.symptom,
            symptoms=group.symptoms,
            error=example.error,
            outputs=list(example.outputs),
            traits=sorted(group.features),
            checks=[check for check in CHECKS if check in checks],
            shape=example.problem.shape,
            failures=group.count,
            untested=group.untested_count,
            out_of=statistics.count_with_features(group.features),
            repeats=example.repeats,
            state=state,
            reason=reason,
            cause=diagnosis.cause.name if diagnosis else "unknown",
            diagnosis=group.statement,
            experiment=diagnosis.evidence.experiment if diagnosis else "",
            number=group.number,
            wants=diagnosis.cause.suggested_flag if diagnosis else "",
            facts=facts,
            cure=workaround,
            remedy=suggest_flags([group], contract),
            case=f"{name}.json",
            reproducer=name + self._solver.target.reproducer_suffix,
            example=build_example(example.measurement, contract, example.sequence.previous_problem),
        )

    def passes(self, problem: Problem) -> bool:
        """Return True if the solver passes `problem`, and there was time to call it."""
        with self._run_stage("diagnosing") as (_, experiments), suppress(BudgetExhaustedError):
            return experiments.get_status(problem) == "pass"
        return False

    def _find_workaround(self, group: FailureGroup) -> Workaround | None:
        """Return the first of a preset's options that clears the example and the failures."""
        for options, fields in self._solver.workarounds:
            with self._run_stage("trying workarounds", options) as (_, experiments):
                experiments.contract = experiments.contract.replace(**fields)
                if trial_count := _count_cleared_failures(group, experiments):
                    return Workaround(dict(options), trial_count)
        return None

    @contextmanager
    def _run_stage(
        self, stage: str, options: Mapping[str, Any] | None = None
    ) -> Generator[tuple[Session, Experiments]]:
        """Yield a session and experiments with the time that `stage` has left, and deduct it."""
        self._progress(stage)
        start_time = time.time()
        deadline = start_time + self._seconds_left[stage]
        try:
            with acquire_session(self._solver) as session:
                yield session, self._create_experiments(session, deadline, options)
        finally:
            self._seconds_left[stage] -= time.time() - start_time

    def _create_experiments(
        self, session: Session, deadline: float, options: Mapping[str, Any] | None = None
    ) -> Experiments:
        def solve(problem: Problem) -> SolverResult:
            try:
                if not (self.is_interrupted or self._is_solver_broken):
                    return self._call_solver(session, problem, experiments.deadline, options)
            except KeyboardInterrupt:
                self.is_interrupted = True
            except DeadlineExceededError, UsageError:  # If it no longer starts, its run stands.
                pass
            experiments.deadline = 0
            raise BudgetExhaustedError

        experiments = Experiments(solve, self._solver.contract, deadline=deadline)
        return experiments

    def _call_solver(
        self, session: Session, problem: Problem, deadline: float, options: Mapping[str, Any] | None
    ) -> SolverResult:
        """Call the solver, and note if it has come to crash on any input."""
        keywords = None if options is None else dict(options)
        result = session.call(problem, deadline, long_timeout=False, options=keywords)
        is_crash = result.call_error == "crashes"
        self._consecutive_crashes = self._consecutive_crashes + 1 if is_crash else 0
        if self._consecutive_crashes == _SUSPICIOUS_CRASH_COUNT:
            self._consecutive_crashes = 0
            self._is_solver_broken = all(
                session.call(smoke_problem, deadline, long_timeout=False).call_error == "crashes"
                for smoke_problem in create_smoke_problems(self._solver.contract)
            )
        return result


def _count_cleared_failures(group: FailureGroup, experiments: Experiments) -> int:
    """Return how many of the failures were tried, if the example and all of those were cleared."""
    experiments.budget, trial_count = _WORKAROUND_BUDGET, 0
    try:
        example = experiments.measure_answer(group.example.problem)
        verdict = example.get_verdict(experiments.contract) if example else None
        if verdict is None or verdict.failed or not verdict.is_decided:
            return 0
        for failure in sorted(group.failures, key=lambda failure: failure.problem.size):
            if not experiments.is_cleared(failure.problem):
                return 0
            trial_count += 1
    except BudgetExhaustedError:
        return trial_count if trial_count >= _MIN_WORKAROUND_TRIALS else 0
    return trial_count
