"""The one campaign behind the command line, the API and the pytest plugin."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lsqcheck.baseline.model import Baseline
from lsqcheck.baseline.update import check_solver
from lsqcheck.engine.assessment import Assessment
from lsqcheck.engine.baseline_run import BaselineRun
from lsqcheck.engine.collector import Collector
from lsqcheck.engine.executors import get_default_job_count, open_executor
from lsqcheck.engine.failure_database import RememberedFailures
from lsqcheck.engine.plan import (
    PREFIX_CASE_COUNT,
    get_common_domain,
    get_default_case_count,
    get_generation_contract,
    plan_run,
)
from lsqcheck.engine.reporting import (
    RunMetadata,
    StopReason,
    add_comparison_statistics,
    build_accuracy_comparison,
    build_report,
)
from lsqcheck.engine.scheduler import run_shards
from lsqcheck.engine.targeted_search import run_targeted_search
from lsqcheck.engine.tasks import TaskContext, TaskResult, start_solvers
from lsqcheck.engine.triage import Triage
from lsqcheck.engine.user_data import UserProblem, build_data_result, widen_contract
from lsqcheck.errors import UsageError
from lsqcheck.solvers.adapter_check import check_adapter
from lsqcheck.solvers.in_process import use_default_float_modes
from lsqcheck.solvers.session_pool import acquire_session, close_idle_sessions
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.generation.user_strategy import UserStrategy
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.problem import CallSequence
from lsqcheck_properties.targeted_search import Corpus
from lsqcheck_reports.model import TargetedSearch
from lsqcheck_reports.report import Report

# Called with the stage, the number of completed cases, and their total.
ProgressCallback = Callable[[str, int, int], None]

DEFAULT_MAX_ERROR_RATIO = 1.5
# The plan's first round, which has each family in each size class.
_MIN_CASES_FOR_PASS = 150
_PENDING_TASKS_PER_JOB = 8
_PENDING_TASKS_ON_USER_EXECUTOR = 64
# Under `max_time`, triage gets this fraction of it again, so that the findings are usable.
_TRIAGE_TIME_FRACTION = 0.25
_MIN_TRIAGE_SECONDS = 3


@dataclass(frozen=True, kw_only=True)
class CampaignSettings:
    """The options of a run. Those that are not flags of the command line:

    save_baseline: the file that the run updates.
    triage_seconds: the limit on each stage of diagnosis and shrinking; 0 gives verdicts alone.
    examples: calls that are tried first, in place of those in the database.
    keep_failures: whether `Campaign.get_kept_failures` will be called.
    """

    seed: int = 0
    cases: int | None = None
    max_time: float | None = None
    hunt: float | None = None
    jobs: int | None = None
    executor: Executor | None = None
    baseline: Baseline = field(default_factory=Baseline)
    save_baseline: Path | None = None
    max_error_ratio: float | None = None
    fail_fast: bool = False
    database: bool = True
    triage_seconds: float = math.inf
    examples: Sequence[CallSequence] = ()
    keep_failures: bool = False
    data: Sequence[UserProblem] = ()
    strategy: UserStrategy | None = None

    @property
    def source_flag(self) -> str:
        """The flag that chooses the run's problems, or "" if they are the generated ones."""
        if self.data:
            return "--data"
        if self.strategy is not None:
            return "--strategy"
        return "--hunt" if self.hunt else ""


def run_campaign(
    solvers: Sequence[SolverUnderTest],
    settings: CampaignSettings,
    progress: ProgressCallback = lambda *_: None,
) -> list[Report]:
    """Return a report for each solver, from the same problems. After Ctrl-C they are partial."""
    if any(solver.contract.large for solver in solvers):
        return _run_large_campaign(solvers, settings, progress)
    with open_campaign(solvers, settings, progress) as campaign:
        return [campaign.create_report(index) for index in range(len(solvers))]


@contextmanager
def open_campaign(
    solvers: Sequence[SolverUnderTest],
    settings: CampaignSettings,
    progress: ProgressCallback = lambda *_: None,
) -> Generator[Campaign]:
    """Yield a campaign that has judged its problems, and whose solvers can still be called."""
    solvers = [
        replace(solver, contract=widen_contract(settings.data, solver.contract))
        for solver in solvers
    ]
    campaign = Campaign(solvers, settings, progress)
    try:
        with use_default_float_modes():
            campaign.run_problems()
            yield campaign
    finally:
        for solver in solvers:
            close_idle_sessions(solver)


def is_fit_for_baseline(report: Report) -> bool:
    """Return True if the run judged enough for `--update-baseline` to accept it."""
    is_cut_short = report.stopped == "interrupted" or report.cases < report.min_cases
    return bool(report.decided) and not is_cut_short


def _run_large_campaign(
    solvers: Sequence[SolverUnderTest], settings: CampaignSettings, progress: ProgressCallback
) -> list[Report]:
    from lsqcheck.engine.large import run_large_campaign  # It loads SciPy.

    excluded = {
        settings.source_flag: settings.source_flag,
        "--baseline": settings.save_baseline or settings.baseline != Baseline(),
        "--max-error-ratio": settings.max_error_ratio,
    }
    if flags := [flag for flag, value in excluded.items() if value]:
        raise UsageError(f"--large cannot be combined with {flags[0]}")
    return run_large_campaign(
        solvers,
        progress,
        seed=settings.seed,
        case_count=settings.cases,
        max_time=settings.max_time,
        fail_fast=settings.fail_fast,
    )


class Campaign:
    """One run of several solvers on the same problems. `stopped` says why it ended early."""

    def __init__(
        self,
        solvers: Sequence[SolverUnderTest],
        settings: CampaignSettings,
        progress: ProgressCallback,
    ) -> None:
        self._solvers, self._settings, self._progress = solvers, settings, progress
        self._is_comparison = len(solvers) > 1
        self._domain = get_generation_contract([solver.contract for solver in solvers])
        default_count = get_default_case_count(self._domain, settings.strategy)
        default_count = min(default_count, *(solver.cases or default_count for solver in solvers))
        self._case_count = len(settings.data) or settings.cases or default_count
        self._validate_settings()

        self._baseline_run = BaselineRun(
            settings.baseline, solvers[0].contract, settings.source_flag, settings.save_baseline
        )
        self._gate = self._baseline_run.create_task_gate(self._case_count)

        self._remembered: RememberedFailures | None = None
        if settings.examples:
            self._remembered = RememberedFailures.from_examples(solvers[0], settings.examples)
        elif settings.database and not settings.data and not self._is_comparison:
            self._remembered = RememberedFailures.from_profile(solvers[0], settings.strategy)
        self._collectors = [Collector() for _ in solvers]
        self._environments: list[dict[str, str]] = [{} for _ in solvers]
        self._corpus = Corpus()
        self._search: TargetedSearch | None = None
        self.stopped: StopReason | None = None
        self._start_time = time.time()
        self._completed_count = 0

    def run_problems(self) -> None:
        """Start the solvers, and judge the remembered failures and then the run's own problems."""
        settings = self._settings
        try:
            self._report_progress("starting")
            job_count = self._start_solvers()
            if self._remembered:
                self._remembered.retry_failures(
                    self._gate, bool(settings.save_baseline), settings.fail_fast
                )
            if settings.fail_fast and self._remembered and self._remembered.has_failure:
                self.stopped = "fail-fast"
                return
            with open_executor(job_count, None if settings.data else settings.executor) as executor:
                self._run_plan(executor, job_count)
        except KeyboardInterrupt:
            self.stopped = "interrupted"
        except BrokenExecutor:
            raise UsageError(
                "a worker process died; to isolate a solver that crashes, name it as a string"
            ) from None

    @np.errstate(all="ignore")
    def create_report(self, index: int) -> Report:
        """Triage the failures of one solver, update its baseline and database, and report."""
        solver, collector, settings = self._solvers[index], self._collectors[index], self._settings
        remembered_count = self._remembered.merge_into(collector) if self._remembered else 0
        triage = Triage(
            solver, self._get_triage_seconds(), settings.strategy, self._report_progress
        )
        assessment = Assessment(collector, self._gate, triage)
        fixed_entries = assessment.find_fixed_entries(self._baseline_run.loaded_gate)
        findings = assessment.create_findings()
        if triage.is_interrupted:
            self.stopped = "interrupted"
        results = zip(settings.data, collector.statistics.user_data_results, strict=False)
        metadata = RunMetadata(
            seed=settings.seed,
            seconds=time.time() - self._start_time,
            stopped=self.stopped,
            environment=self._environments[index],
            data=[
                build_data_result(problem, result, solver.contract) for problem, result in results
            ],
        )
        report = build_report(solver, metadata, collector.statistics, findings)
        report.remedy = assessment.suggest_flags(solver.contract)
        report.stale = [entry.title for entry in fixed_entries]
        report.hunt = self._search
        report.remembered = remembered_count
        if self.stopped == "max-time":
            report.min_cases = min(self._case_count, _MIN_CASES_FOR_PASS)
        if not self._gate.mix_difference:
            report.known_refusals = self._gate.baseline.refused
        self._add_accuracy(report, index)
        if settings.save_baseline and is_fit_for_baseline(report):
            self._baseline_run.write_update(
                report, assessment, fixed_entries, self._completed_count
            )
            if self._remembered:
                self._remembered.delete_failures()
        elif self._remembered:
            self._remembered.save_findings(report)
        return report

    def get_kept_failures(self, index: int = 0) -> list[tuple[CallSequence, SolverResult]]:
        """Return every call that one solver failed or refused, in the plan's order."""
        return self._collectors[index].kept_failures

    def _validate_settings(self) -> None:
        settings = self._settings
        if self._solvers[0].contract.large:
            raise UsageError("--large applies only to `run` and `compare`")
        if settings.save_baseline:
            if settings.fail_fast:
                raise UsageError("--update-baseline needs a whole run, so it excludes --fail-fast")
            check_solver(settings.baseline, self._solvers[0].spec.name, settings.save_baseline)
        elif settings.max_error_ratio and not (self._is_comparison or settings.baseline.snapshot):
            raise UsageError(
                "--max-error-ratio needs errors to compare with: use `compare`, or a --baseline "
                "that --update-baseline has written"
            )

    def _start_solvers(self) -> int:
        """Load each solver and have it answer once; return the number of jobs to use."""
        job_limits = []
        for index, solver in enumerate(self._solvers):
            if solver.target.is_command:
                check_adapter(solver)
            with acquire_session(solver) as session:
                session.start()
                self._environments[index] = session.environment
                job_limits.append(1 if solver.function else session.max_jobs)
        settings = self._settings
        if settings.data:  # Few problems, but perhaps too large to copy to workers.
            return 1
        if settings.jobs:
            return settings.jobs
        case_count = math.inf if settings.hunt else self._case_count
        return min([get_default_job_count(self._domain, case_count), *filter(None, job_limits)])

    def _run_plan(self, executor: Executor, job_count: int) -> None:
        settings = self._settings
        if job_count > 1 and settings.max_time:  # Starting the workers is not part of that time.
            list(executor.map(start_solvers, [self._solvers] * job_count))
        context = TaskContext(
            self._solvers,
            self._domain,
            deadline=time.time() + (settings.max_time or math.inf),
            search_seconds=settings.hunt or 0,
            gate=self._gate,
            takes_snapshot=bool(settings.save_baseline),
            keeps_failures=settings.keep_failures,
            fail_fast=settings.fail_fast,
        )
        work = [problem.reference for problem in settings.data] or plan_run(
            self._domain, settings.seed, self._case_count, settings.strategy
        )
        window = _PENDING_TASKS_PER_JOB * job_count
        if settings.executor and not settings.jobs:
            window = _PENDING_TASKS_ON_USER_EXECUTOR
        run_shards(context, work, executor, window, self._add_result)
        missing_count = self._case_count - self._completed_count
        if self.stopped == "fail-fast":
            return
        if missing_count > 0 and time.time() > context.deadline:
            self.stopped = "max-time"
        elif settings.strategy is None:  # A user's strategy may have fewer distinct problems.
            for collector in self._collectors:
                collector.statistics.counts["not-run"] += missing_count
        self._run_baseline_sample(context, executor, window)
        if settings.hunt:
            self._search = run_targeted_search(
                context, self._corpus, settings.seed, executor, job_count, self._add_result
            )

    def _run_baseline_sample(self, context: TaskContext, executor: Executor, window: int) -> None:
        """On another seed, run the first problems of the baseline's too, for the accuracy test.

        They count as cases of the run only if they alone have a new failure.
        """
        baseline, (total, *_) = self._gate.baseline, self._collectors
        if baseline.seed is None or baseline.seed == self._settings.seed:
            return
        if self._gate.mix_difference or self._settings.save_baseline:
            return
        sample = Collector()
        case_count = min(self._case_count, baseline.cases, PREFIX_CASE_COUNT)
        work = plan_run(self._domain, baseline.seed, case_count)
        run_shards(context, work, executor, window, lambda result: sample.merge(*result.collectors))
        if sample.new_failures.total_count and not total.new_failures.total_count:
            total.merge(sample)
        else:
            total.accuracy.merge(sample.accuracy)

    def _add_result(self, result: TaskResult) -> None:
        for total, collector in zip(self._collectors, result.collectors, strict=True):
            total.merge(collector)
        self._corpus.merge(result.corpus)
        self._completed_count += result.completed_count
        if self._settings.fail_fast and result.has_new_failure:
            self.stopped = "fail-fast"
        self._report_progress("hunting" if self._completed_count > self._case_count else "judging")

    def _report_progress(self, stage: str) -> None:
        self._progress(stage, self._completed_count, max(self._completed_count, self._case_count))

    def _get_triage_seconds(self) -> float:
        settings = self._settings
        if self.stopped == "interrupted":
            return 0
        seconds = _TRIAGE_TIME_FRACTION * (settings.max_time or math.inf)
        return min(max(seconds, _MIN_TRIAGE_SECONDS), settings.triage_seconds)

    def _add_accuracy(self, report: Report, index: int) -> None:
        """Compare the errors with those of the first solver, or of the baseline's snapshot."""
        collector, max_ratio = self._collectors[index], self._settings.max_error_ratio
        if self._is_comparison:
            report.narrowed = get_common_domain([solver.contract for solver in self._solvers])
            add_comparison_statistics(report, collector.statistics)
            reference = self._solvers[0].spec.name if index else None
        else:
            baseline = self._gate.baseline
            reference = f"the baseline of {baseline.solver}" if baseline.snapshot else None
            max_ratio = max_ratio or DEFAULT_MAX_ERROR_RATIO
        if reference:
            report.accuracy = build_accuracy_comparison(
                collector.accuracy, reference, max_ratio, report.contract
            )
