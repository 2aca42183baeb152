"""What a run collects about one solver, and how each answer is added to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from lsqcheck.baseline.gate import MAX_SEVERITY_GROWTH, Excuse, Gate
from lsqcheck.baseline.snapshot import (
    MAX_RECORDED_PROBLEMS,
    ProblemRecord,
    RecordedFailure,
    compute_problem_digest,
    decode_snapshot,
)
from lsqcheck.solvers.sessions import Session
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CHECKS, Verdict
from lsqcheck_properties.diagnosis.causes import KnownCause, find_verified_cause
from lsqcheck_properties.diagnosis.experiments import Experiments
from lsqcheck_properties.diagnosis.failures import Failure, FailureStore, collect_failures
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import Features
from lsqcheck_properties.model.problem import CallSequence
from lsqcheck_properties.triage.accuracy import (
    AccuracyStatistics,
    ErrorPair,
    measure_error_level,
    quantize,
)
from lsqcheck_properties.triage.statistics import RunStatistics


@dataclass
class Collector:
    """The results of one solver. Those of several tasks merge, and their size is bounded.

    `known_failures` is keyed by the index of the entry that excuses them, and by whether its cause
    was verified. `rate_entries` has the indices of the entries whose rate must hold.
    `snapshot` and `kept_failures` are filled only on request.
    """

    statistics: RunStatistics = field(default_factory=RunStatistics)
    accuracy: AccuracyStatistics = field(default_factory=AccuracyStatistics)
    new_failures: FailureStore = field(default_factory=FailureStore)
    known_failures: defaultdict[tuple[int, bool], FailureStore] = field(
        default_factory=lambda: defaultdict(FailureStore)
    )
    rate_entries: set[int] = field(default_factory=set)
    snapshot: dict[int, ProblemRecord] = field(default_factory=dict)
    kept_failures: list[tuple[CallSequence, SolverResult]] = field(default_factory=list)

    def add_failure(self, failure: Failure, excuse: Excuse | None) -> None:
        if excuse is None:
            self.new_failures.add(failure)
            return
        self.known_failures[excuse.entry_index, excuse.rule == "cause"].add(failure)
        if excuse.rule == "rate":
            self.rate_entries.add(excuse.entry_index)

    def add_to_snapshot(self, digest: int, verdict: Verdict, error_level: int | None) -> None:
        """Record the failures of `verdict`, or its near failures, with no entry assigned yet."""
        severities = {symptom: verdict.get_severity(symptom) for symptom in verdict.symptoms}
        for check in verdict.checks.values():
            symptom = CHECKS[check.name].symptom
            if symptom and not verdict.failed and check.ratio * MAX_SEVERITY_GROWTH > 1:
                severities[symptom] = max(check.ratio, severities.get(symptom, 0))
        failures = (RecordedFailure(name, quantize(value)) for name, value in severities.items())
        self._add_record(digest, ProblemRecord(error_level, tuple(failures)))

    def merge(self, other: Collector) -> None:
        self.statistics.merge(other.statistics)
        self.accuracy.merge(other.accuracy)
        self.new_failures.merge(other.new_failures)
        for key, store in other.known_failures.items():
            self.known_failures[key].merge(store)
        self.kept_failures += other.kept_failures
        self.rate_entries |= other.rate_entries
        free_count = MAX_RECORDED_PROBLEMS - len(self.snapshot)
        for digest, record in islice(other.snapshot.items(), free_count):
            self._add_record(digest, record)

    def _add_record(self, digest: int, record: ProblemRecord) -> None:
        """Store `record`. A tiny problem can recur, and then a failure outweighs a pass."""
        if record.failures or digest not in self.snapshot:
            self.snapshot[digest] = record


@dataclass
class Recorder:
    """Adds answers to `collector`. It puts each failure to `gate`, which may call the solver."""

    contract: Contract
    session: Session
    gate: Gate
    takes_snapshot: bool
    keeps_failures: bool = False
    collector: Collector = field(default_factory=Collector)

    def record_answer(
        self,
        sequence: CallSequence,
        features: Features,
        measurement: Measurement,
        reference_level: int | None = None,
    ) -> int | None:
        """Record one answer, and return its error level if it passed.

        The accuracy test pairs that with `reference_level`, or with the baseline's snapshot.
        """
        collector, contract, problem = self.collector, self.contract, sequence.problem
        verdict = measurement.get_verdict(contract)
        is_generated = problem.family != "given"
        if verdict.failed and is_generated and not measurement.reference.is_in_range(contract):
            collector.statistics.counts["not-run"] += 1
            return None
        collector.statistics.record_measurement(measurement, features, contract)
        if self.keeps_failures and verdict.status in ("fail", "unsupported"):
            collector.kept_failures.append((sequence, measurement.result))
        snapshot = decode_snapshot(self.gate.baseline.snapshot)
        digest = compute_problem_digest(problem) if snapshot or self.takes_snapshot else 0
        for failure in collect_failures(sequence, measurement, contract, digest):
            collector.add_failure(failure, self.gate.find_excuse(failure, self._verify_cause))
        level = measure_error_level(measurement, verdict)
        if digest in snapshot:
            reference_level = snapshot[digest].error_level
        if level is not None and reference_level is not None:
            pair = ErrorPair(problem, measurement.result, level, reference_level)
            collector.accuracy.add_pair(pair)
        if self.takes_snapshot:
            collector.add_to_snapshot(digest, verdict, level)
        return level

    def _verify_cause(self, failure: Failure, causes: Sequence[KnownCause]) -> KnownCause | None:
        solve = partial(self.session.call, long_timeout=False)
        known = [entry.known_cause for entry in self.gate.baseline.findings if entry.has_cause]
        return find_verified_cause(failure, causes, Experiments(solve, self.contract), known)
