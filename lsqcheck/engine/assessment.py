"""A solver's findings, assessed against its baseline; and the baseline that would accept them."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from lsqcheck.baseline.gate import BaselineMatch, Gate, is_rate_exceeded
from lsqcheck.baseline.model import BaselineEntry
from lsqcheck.baseline.snapshot import Snapshot
from lsqcheck.engine.collector import Collector
from lsqcheck.engine.triage import Triage
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.triage.advice import suggest_flags
from lsqcheck_properties.triage.groups import FailureGroup
from lsqcheck_reports.model import Finding, StoredProblem


class AssessedGroup(NamedTuple):
    """The failures of one finding. `entry` is the one that excuses them, or else would."""

    group: FailureGroup
    match: BaselineMatch
    entry: BaselineEntry


class Assessment:
    """Groups the failures of `collector` into findings, those that fail the run first."""

    def __init__(self, collector: Collector, gate: Gate, triage: Triage) -> None:
        self._collector, self._gate, self._triage = collector, gate, triage
        self.groups = [*self._assess_new_failures(), *self._assess_known_failures()]
        self.groups = sorted(
            map(self._check_rate, self.groups), key=lambda assessed: assessed.match.state == "known"
        )

    def create_findings(self) -> list[Finding]:
        findings = []
        for group, (state, reason, note), _ in self.groups:
            finding = self._triage.create_finding(group, self._collector.statistics, state, reason)
            findings.append(replace(finding, baseline_note=note))
        return findings

    def suggest_flags(self, contract: Contract) -> list[str]:
        """Return the flags of a weaker contract that clears every finding that fails the run."""
        groups = [group for group, match, _ in self.groups if match.state != "known"]
        return suggest_flags(groups, contract)

    def find_fixed_entries(self, gate: Gate) -> list[BaselineEntry]:
        """Return the entries that the run could have detected, and whose witness passes."""
        present_keys = {assessed.entry.key for assessed in self.groups}
        failures = [failure for assessed in self.groups for failure in assessed.group.failures]

        def is_fixed(entry: BaselineEntry) -> bool:
            if entry.key in present_keys or not gate.could_detect(
                entry, self._count_problems(entry)
            ):
                return False
            if entry.counterexample:
                return self._triage.passes(entry.counterexample.to_problem())
            return not any(map(entry.is_similar_to, failures))

        return list(filter(is_fixed, gate.baseline.findings))

    def measure_entries(self, with_rates: bool) -> list[BaselineEntry]:
        """Return an entry for each finding that fails the run."""
        entries = {}
        for group, match, entry in reversed(self.groups):
            if match.state == "known":
                continue
            rate, problem_count = None, 0
            if with_rates:
                problem_count = self._count_problems(entry)
                failure_count = group.count if entry.has_cause else self._count_similar(entry)
                rate = float(f"{min(failure_count / problem_count, 1):.3g}")
            entries[entry.key] = replace(
                entry,
                rate=rate,
                out_of=problem_count,
                reason="",
                counterexample=StoredProblem.from_problem(group.example.problem),
            )
        return list(entries.values())

    def complete_snapshot(self) -> Snapshot:
        """Return the run's snapshot, with each failure assigned to its entry."""
        keys = {
            (failure.digest, failure.symptom): entry.key
            for group, _, entry in self.groups
            for failure in group.failures
        }
        return {
            digest: record._replace(
                failures=tuple(
                    failure._replace(entry_key=keys.get((digest, failure.symptom), ""))
                    for failure in record.failures
                )
            )
            for digest, record in self._collector.snapshot.items()
        }

    def _assess_new_failures(self) -> Iterator[AssessedGroup]:
        for group in self._triage.create_groups(self._collector.new_failures):
            match = self._gate.explain_rejection(group.cause_key, group.failures)
            yield AssessedGroup(group, match, _create_entry(group))

    def _assess_known_failures(self) -> Iterator[AssessedGroup]:
        for (index, is_verified), store in sorted(self._collector.known_failures.items()):
            entry = self._gate.baseline.findings[index]
            causes = [entry.known_cause] if is_verified else []
            for group in self._triage.create_groups(store, causes):
                yield AssessedGroup(group, BaselineMatch("known", entry.reason), entry)

    def _check_rate(self, assessed: AssessedGroup) -> AssessedGroup:
        """Return `assessed` as worse if it relies on its entry's rate, and that does not hold."""
        entry, entries = assessed.entry, self._gate.baseline.findings
        if not any(entry is entries[index] for index in self._collector.rate_entries):
            return assessed
        failure_count, problem_count = self._count_similar(entry), self._count_problems(entry)
        if not is_rate_exceeded(entry, failure_count, problem_count):
            return assessed
        note = (
            f"{failure_count} of {problem_count} such problems failed, "
            f"but the entry's rate is {entry.rate:g}."
        )
        return assessed._replace(match=BaselineMatch("worse", entry.reason, note))

    def _count_similar(self, entry: BaselineEntry) -> int:
        """Return the number of failures of no cause that are similar to `entry`, in any finding."""
        return sum(
            sum(map(entry.is_similar_to, group.failures))
            + (group.untested_count if entry.is_similar_to(group.example) else 0)
            for group, _, owner in self.groups
            if not owner.has_cause
        )

    def _count_problems(self, entry: BaselineEntry) -> int:
        return self._collector.statistics.count_with_features(frozenset(entry.features))


def _create_entry(group: FailureGroup) -> BaselineEntry:
    """Return the entry that describes `group`, with no rate and no witness yet."""
    signature = group.signature
    return BaselineEntry(
        title=group.title,
        cause=group.cause_key,
        diagnosis=group.statement,
        number=group.number,
        symptom=signature.symptom,
        other_symptoms=[symptom for symptom in group.symptoms if symptom != signature.symptom],
        error=signature.error,
        dtype=signature.dtype,
        outputs=signature.outputs,
        magnitude=signature.magnitude,
        features=sorted(group.features),
        rate=None,
    )
