"""`lsqcheck infer`: the runs that find a solver's strongest contract, and confirm it."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from lsqcheck.engine.campaign import Campaign, CampaignSettings, ProgressCallback, open_campaign
from lsqcheck.engine.example import build_example
from lsqcheck.engine.executors import get_default_job_count, open_executor
from lsqcheck.engine.infer_search import Candidate, ContractSearch, Evidence, FailedCall, Term
from lsqcheck.engine.plan import get_default_case_count
from lsqcheck.errors import UsageError
from lsqcheck.solvers.session_pool import acquire_session
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_properties.generation.admission import is_admissible
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import CallSequence
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.shrinking import BudgetExhaustedError, shrink_failure
from lsqcheck_reports.model import Example
from lsqcheck_reports.report import Report

# The size of each run, as a fraction of a default run. A confirmation that fails refines the
# contract, and the next one follows.
_SURVEY_FRACTION = 0.4
_EASY_FRACTION = 0.3
_PROBE_FRACTION = 0.2
_CONFIRMATION_FRACTIONS = (1.0, 0.5, 0.5, 0.5, 0.5, 0.5)
# The seeds of successive runs differ by this. The first confirmation has the user's own.
_SEED_STRIDE = 1_000_003
_MAX_RETRIED_FAILURES = 200
_FAULT_EXAMPLE_COUNT = 20
_FAULT_CASE_COUNT = 150
_MAX_SHRINK_CALLS = 300
_MAX_SHRINK_CRASHES = 3


class Counterexample(NamedTuple):
    """A call that fails if the restriction `term` is dropped, or the extension `term` is added."""

    term: Term
    verdict: Verdict
    example: Example


class Inference(NamedTuple):
    """The result of `infer_contract`.

    `report` is that of the run that confirmed `contract`. If no contract fits, `contract` is None
    and `report` has the findings.
    """

    contract: Contract | None
    report: Report
    restrictions: list[Counterexample]
    rejected_extensions: list[Counterexample]

    @property
    def exit_status(self) -> int:
        if self.contract is None and self.report.stopped != "interrupted":
            return 1
        return self.report.exit_status


def infer_contract(
    solver: SolverUnderTest,
    fixed_fields: Collection[str],
    settings: CampaignSettings,
    progress: ProgressCallback = lambda *_: None,
    rebuild_solver: Callable[[Contract], SolverUnderTest] | None = None,
) -> Inference:
    """Return the strongest contract that `solver` keeps, with the values of `fixed_fields` kept.

    `rebuild_solver` returns the solver for another contract, if its options depend on that.
    """
    search = ContractSearch(solver.contract, fixed_fields)
    case_count = settings.cases or solver.cases or get_default_case_count(search.survey_contract)

    def build_solver(contract: Contract) -> SolverUnderTest:
        """Return the solver under `contract`, with the same sessions unless its options change."""
        rebuilt = rebuild_solver(contract) if rebuild_solver else replace(solver, contract=contract)
        return replace(rebuilt, key=solver.key) if rebuilt.spec == solver.spec else rebuilt

    with ExitStack() as stack, np.errstate(all="ignore"):
        job_count = settings.jobs or _get_job_count(
            build_solver(search.survey_contract), case_count
        )
        executor = stack.enter_context(open_executor(job_count, settings.executor))
        settings = replace(
            settings, cases=case_count, jobs=job_count, executor=executor, database=False
        )
        return _InferenceRunner(build_solver, search, settings, progress, stack).run_all()


def _get_job_count(solver: SolverUnderTest, case_count: int) -> int:
    """Return the size of the one pool that all runs share."""
    if solver.function:
        return 1
    job_count = get_default_job_count(solver.contract, case_count)
    with acquire_session(solver) as session:
        session.start()
        return min(job_count, session.max_jobs or job_count)


@dataclass
class _InferenceRunner:
    """Runs the campaigns whose failures feed `search`.

    They stay open on `stack` until the end, so that the solver's processes are started only once.
    """

    build_solver: Callable[[Contract], SolverUnderTest]
    search: ContractSearch
    settings: CampaignSettings
    progress: ProgressCallback
    stack: ExitStack
    retried: set[FailedCall] = field(default_factory=set)

    def run_all(self) -> Inference:
        """Survey the solver, probe the extensions, and confirm until a run has no failure."""
        search = self.search
        self._run_stage("surveying", search.survey_contract, _SURVEY_FRACTION, 1)
        # The later runs spread over several dtypes, so alone they would try few easy problems.
        if not search.find_fault():
            self._run_stage("surveying", search.easy_contract, _EASY_FRACTION, 2)
        if not search.find_fault():
            self._probe_extensions(search.find_strongest().contract)
        for index, fraction in enumerate(_CONFIRMATION_FRACTIONS):
            if not (candidate := self._find_candidate()):
                break
            seed_index = index + 3 if index else 0
            campaign = self._run_stage("confirming", candidate.contract, fraction, seed_index)
            results = [result for _, result in campaign.get_kept_failures()]
            if any(result.call_error != "unsupported" for result in results):
                continue
            report = campaign.create_report(0)
            if report.shortfall and results and not search.counts_refusals:
                search.counts_refusals = True
            elif inference := self._explain_candidate(candidate, report):
                return inference
        if fault := search.find_fault():
            return self._report_fault(*fault)
        raise UsageError(
            f"each of {len(_CONFIRMATION_FRACTIONS)} contracts failed on fresh problems, which "
            "suggests a rare fault: look for it with `lsqcheck run`, or give infer more --cases"
        )

    def _find_candidate(self) -> Candidate | None:
        """Return the strongest contract that survives `_retry_simplified`; None if none fits."""
        while not self.search.find_fault():
            candidate = self.search.find_strongest()
            if not self._retry_simplified(candidate.contract):
                return candidate
        return None

    def _retry_simplified(self, contract: Contract) -> bool:
        """Return True if a failure that `contract` excludes recurs on a simpler problem within it.

        A rare fault may have met an unusual layout, scale or dtype only by chance. The new failure
        is added to the search.
        """
        failures = islice(self.search.iter_excluded_failures(contract), _MAX_RETRIED_FAILURES)
        with acquire_session(self.build_solver(contract)) as session:
            for failure in failures:
                if failure in self.retried or contract.batched:
                    continue
                problem = failure.simplify_problem(contract.dtype[0])
                if not is_admissible(problem, contract):
                    continue
                self.retried.add(failure)
                call = FailedCall(CallSequence(problem), session.call(problem))
                if call.violates(contract) and not call.is_refusal:
                    self.search.add_call(call.sequence, call.result)
                    return True
        return False

    def _run_stage(
        self, stage: str, contract: Contract, fraction: float, seed_index: int
    ) -> Campaign:
        """Judge `fraction` of the cases under `contract`, and add the failures to the search."""
        settings = replace(
            self.settings,
            seed=self.settings.seed + seed_index * _SEED_STRIDE,
            cases=max(round(fraction * (self.settings.cases or 0)), 1),
            keep_failures=True,
        )
        campaign = self._open_campaign(stage, contract, settings)
        for sequence, result in campaign.get_kept_failures():
            self.search.add_call(sequence, result)
        return campaign

    def _open_campaign(
        self, stage: str, contract: Contract, settings: CampaignSettings
    ) -> Campaign:
        def report_progress(_: str, completed: int, total: int) -> None:
            self.progress(stage, completed, total)

        solvers = [self.build_solver(contract)]
        campaign = self.stack.enter_context(open_campaign(solvers, settings, report_progress))
        if campaign.stopped == "interrupted":
            raise KeyboardInterrupt
        return campaign

    def _probe_extensions(self, contract: Contract) -> None:
        """Run `contract`, which has each extension not yet refuted, to refute more of them."""
        try:
            self._run_stage("probing", contract, _PROBE_FRACTION, 3)
        except UsageError:  # The solver cannot even be started on these inputs.
            self.search.extensions = [
                term for term in self.search.extensions if term.field not in ("dtype", "multi_rhs")
            ]

    def _report_fault(self, contract: Contract, failures: list[FailedCall]) -> Inference:
        """Return the findings of a short run that starts with `failures` of easy problems."""
        examples = [call.sequence for call in failures[:_FAULT_EXAMPLE_COUNT]]
        settings = replace(self.settings, cases=_FAULT_CASE_COUNT, examples=examples)
        report = self._open_campaign("diagnosing", contract, settings).create_report(0)
        return Inference(None, report, [], [])

    def _explain_candidate(self, candidate: Candidate, report: Report) -> Inference | None:
        """Return the confirmed `candidate`, with a shrunk example for each restriction.

        Return None if shrinking leads to a failure within the contract, which the search gets.
        """
        solver = self.build_solver(candidate.contract)
        restrictions = []
        for index, evidence in enumerate(candidate.restrictions):
            self.progress("shrinking", index, len(candidate.restrictions))
            with acquire_session(solver) as session:
                evidence = _shrink_evidence(evidence, candidate.contract, session)
            call = evidence.call
            if call.violates(candidate.contract):
                self.search.add_call(call.sequence, call.result)
                return None
            restrictions.append(_build_counterexample(evidence))
        rejected = list(map(_build_counterexample, candidate.rejected_extensions))
        return Inference(candidate.contract, report, restrictions, rejected)


def _shrink_evidence(evidence: Evidence, inferred: Contract, session: Session) -> Evidence:
    """Return the smallest call found to fail like `evidence`, or any that fails `inferred`."""
    _, contract, original = evidence
    symptoms = original.measurement.get_verdict(contract).symptoms
    accepted: dict[CallSequence, FailedCall] = {}
    violations: list[FailedCall] = []
    call_count = crash_count = 0

    def is_valid_shrink(sequence: CallSequence, _: ReferenceSolution | None = None) -> bool:
        nonlocal call_count, crash_count
        if violations or call_count >= _MAX_SHRINK_CALLS or crash_count >= _MAX_SHRINK_CRASHES:
            raise BudgetExhaustedError
        call = FailedCall(sequence, session.call(sequence.problem, long_timeout=False))
        call_count += 1
        crash_count += call.result.call_error in ("crashes", "hangs")
        if call.violates(inferred):
            # The short timeout shows no hang, and a refusal is no failure.
            if call.result.call_error not in ("hangs", "unsupported"):
                violations.append(call)
            return False
        if not call.violates(contract):
            return False
        accepted[sequence] = call
        return call.measurement.get_verdict(contract).symptoms == symptoms

    start = CallSequence(original.sequence.problem)
    # A failure that needs the previous call, or a long wait, is shown as it was recorded.
    if "hangs" in symptoms or not is_valid_shrink(start):
        return evidence
    shrunk = shrink_failure(start, is_valid_shrink, contract)
    return evidence._replace(call=violations[0] if violations else accepted.get(shrunk, original))


def _build_counterexample(evidence: Evidence) -> Counterexample:
    """Return the example of `evidence`. A call in reused buffers is shown with its predecessor."""
    term, contract, call = evidence
    is_reused = call.sequence.problem.input_format.layout == "reused"
    previous_problem = call.sequence.previous_problem if is_reused else None
    example = build_example(call.measurement, contract, previous_problem)
    return Counterexample(term, call.measurement.get_verdict(contract), example)
