"""The three rules by which a baseline excuses a failure. Every other failure is new.

1. An entry's cause is verified on this very answer.
2. The snapshot has the same problem, failing or nearly failing about as severely.
3. The snapshot lacks the problem, the run has the baseline's contract and mix of problems, the
   failure is similar to an entry of unknown cause, and that entry's rate holds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lsqcheck.baseline.model import Baseline, BaselineEntry
from lsqcheck.baseline.snapshot import ProblemRecord, decode_snapshot
from lsqcheck_properties.diagnosis.causes import KnownCause
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.triage.accuracy import dequantize, quantize

# Another BLAS kernel can change the error on one problem by this factor.
MAX_SEVERITY_GROWTH = 32
# A rate moves with the BLAS kernel, and with the mix of sizes in a shorter run.
_MAX_RATE_GROWTH = 1.25
# Similar problems come in series, so this is about 3 standard deviations of a real count.
_MAX_RATE_DEVIATIONS = 4
# A run shows that a fault is gone only if it has nearly as many problems with the entry's features
# as the entry's own run, or enough to expect this many failures.
_MIN_RELATIVE_LENGTH = 0.9
_MIN_EXPECTED_FAILURES = 20
_DEFAULT_OUT_OF = 1000

# Returns the one of the causes that an experiment verifies on the failure, if any.
CauseVerifier = Callable[[Failure, Sequence[KnownCause]], KnownCause | None]


class Excuse(NamedTuple):
    """The index of the entry that a failure belongs to, and the rule that showed it."""

    entry_index: int
    rule: Literal["cause", "snapshot", "rate"]


class BaselineMatch(NamedTuple):
    """How a finding relates to the baseline. `note` says why it is not excused."""

    state: Literal["new", "known", "worse"]
    reason: str = ""
    note: str = ""


@dataclass(frozen=True)
class Gate:
    """A baseline, applied to one run.

    `mix_difference` names what keeps the run's rates from being comparable with the baseline's, as
    in "--hunt". It is empty if nothing does.
    """

    baseline: Baseline
    mix_difference: str = ""

    def find_excuse(self, failure: Failure, verify_cause: CauseVerifier) -> Excuse | None:
        """Return the excuse for `failure`. One by "rate" is void if `is_rate_exceeded`."""
        entries = dict(enumerate(self.baseline.findings))
        candidates = {i: entry for i, entry in entries.items() if entry.has_symptom_of(failure)}
        # A rare cause can skip a dtype in one run. A number, though, holds for one precision.
        causes = {
            index: entry.known_cause
            for index, entry in sorted(entries.items(), key=lambda item: item[0] not in candidates)
            if entry.has_cause and entry.has_symptom_of(failure, any_dtype=entry.number is None)
        }
        if causes and (verified := verify_cause(failure, list(causes.values()))):
            return Excuse(next(i for i, cause in causes.items() if cause == verified), "cause")

        record = self._get_record(failure)
        if record and (index := _find_recorded_entry(failure, record, candidates)) is not None:
            return Excuse(index, "snapshot")

        similar = [
            index
            for index, entry in candidates.items()
            if not entry.has_cause and entry.rate is not None and entry.is_similar_to(failure)
        ]
        if similar and not record and not self.mix_difference:
            return Excuse(max(similar, key=lambda index: len(entries[index].features)), "rate")
        return None

    def explain_rejection(self, cause: str, failures: Sequence[Failure]) -> BaselineMatch:
        """Return why the baseline does not excuse `failures`, which form a finding of `cause`."""
        entries = [e for e in self.baseline.findings if any(map(e.has_symptom_of, failures))]
        for entry in entries:
            if entry.has_cause and entry.cause == cause:
                note = f'These answers are not what the entry "{entry.title}" predicts.'
                return BaselineMatch("worse", entry.reason, note)
        for entry in entries:
            similar = list(filter(entry.is_similar_to, failures))
            if entry.has_cause or not similar:
                continue
            if self.mix_difference or entry.rate is None:
                difference = self.mix_difference or "no rate to compare with"
                note = (
                    f'The entry "{entry.title}" has no cause to verify, so with {difference} it '
                    "excuses only the problems that failed in the baseline's run."
                )
                return BaselineMatch("new", note=note)
            note = "These problems passed in the baseline's run, or failed less severely."
            return BaselineMatch("worse", entry.reason, note)
        note = "No entry has a cause that holds on these answers, or their features and severity."
        return BaselineMatch("new", note=note if entries else "")

    def could_detect(self, entry: BaselineEntry, problem_count: int) -> bool:
        """Return True if `problem_count` problems with the entry's features would show it."""
        is_long_enough = problem_count >= _MIN_RELATIVE_LENGTH * (entry.out_of or _DEFAULT_OUT_OF)
        expected_count = (entry.rate or 0) * problem_count
        return not self.mix_difference and (
            is_long_enough or expected_count >= _MIN_EXPECTED_FAILURES
        )

    def _get_record(self, failure: Failure) -> ProblemRecord | None:
        """Return the record of the failure's problem, unless it names an entry that is gone."""
        record = decode_snapshot(self.baseline.snapshot).get(failure.digest)
        keys = {"", *(entry.key for entry in self.baseline.findings)}
        if record and all(recorded.entry_key in keys for recorded in record.failures):
            return record
        return None


def _find_recorded_entry(
    failure: Failure, record: ProblemRecord, candidates: Mapping[int, BaselineEntry]
) -> int | None:
    """Return the index of the entry under which `record` has a failure about as severe."""
    for recorded in record.failures:
        growth = dequantize(quantize(failure.severity) - recorded.severity_level)
        if recorded.symptom == failure.symptom and growth <= MAX_SEVERITY_GROWTH:
            for index, entry in candidates.items():
                if recorded.entry_key in ("", entry.key):
                    return index
    return None


def is_rate_exceeded(entry: BaselineEntry, failure_count: int, problem_count: int) -> bool:
    """Return True if `failure_count` of `problem_count` is significantly over the entry's rate."""
    rate = entry.rate or 0
    max_rate = min(_MAX_RATE_GROWTH * rate, (1 + rate) / 2)
    # After the arcsine transform, a proportion of N has a variance of 1 / 4N at any rate.
    actual, allowed = (
        math.asin(math.sqrt(min(value, 1))) for value in (failure_count / problem_count, max_rate)
    )
    variance = (1 / problem_count + 1 / (entry.out_of or math.inf)) / 4
    return actual - allowed > _MAX_RATE_DEVIATIONS * math.sqrt(variance)
