"""A solver's earlier failures, kept in Hypothesis's example database until they pass."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import hypothesis
import numpy as np
from hypothesis.database import ExampleDatabase, InMemoryExampleDatabase

from lsqcheck.baseline.gate import Gate
from lsqcheck.engine.collector import Collector, Recorder
from lsqcheck.solvers.session_pool import acquire_session
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.generation.user_strategy import UserStrategy
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import compute_features
from lsqcheck_properties.model.problem import CallSequence
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_reports.model import Case, StoredProblem
from lsqcheck_reports.model.storage import decode_stored_file, encode_json
from lsqcheck_reports.report import Report

_MAX_REPEATS = 1000
_MAX_FAILING_CASES = 32


class RememberedFailures:
    """The stored failures of one solver, on one source of problems, through one run."""

    def __init__(self, solver: SolverUnderTest, database: ExampleDatabase, key: bytes) -> None:
        self._solver, self._database, self._key = solver, database, key
        # The stored values that still fail, each with the record of its answer.
        self._failing: dict[bytes, Collector] = {}

    @classmethod
    def from_profile(cls, solver: SolverUnderTest, strategy: UserStrategy | None) -> Self:
        """Return the failures in the database of the current Hypothesis profile."""
        profile = hypothesis.settings.get_current_profile_name()
        # Hypothesis selects its "ci" profile unasked, and that one has no database.
        settings = hypothesis.settings.get_profile("default" if profile == "ci" else profile)
        spec, contract = solver.spec, solver.contract
        identity = spec.target or spec.name, spec.python, spec.options
        key = ascii(("lsqcheck", identity, contract.only, contract.skip, strategy)).encode()
        return cls(solver, settings.database or InMemoryExampleDatabase(), key)

    @classmethod
    def from_examples(cls, solver: SolverUnderTest, examples: Iterable[CallSequence]) -> Self:
        """Return `examples` as failures, in a database that is not kept."""
        database = InMemoryExampleDatabase()
        for sequence in examples:
            previous = sequence.previous_problem
            before = StoredProblem.from_problem(previous) if previous else None
            database.save(b"", encode_json(Case.from_problem(sequence.problem, before=before)))
        return cls(solver, database, b"")

    @property
    def has_failure(self) -> bool:
        return bool(self._failing)

    @np.errstate(all="ignore")
    def retry_failures(self, gate: Gate, takes_snapshot: bool, fail_fast: bool) -> None:
        """Judge each stored case that is in the contract, and delete those that now pass."""
        contract = self._solver.contract
        for value in sorted(self._database.fetch(self._key), key=lambda value: (len(value), value)):
            try:
                case = decode_stored_file(value, Case)
                sequence = get_call_sequence(case)
            except ValueError:
                self._database.delete(self._key, value)
                continue
            sequence = replace(sequence, problem=replace(sequence.problem, family="remembered"))
            if not ReferenceSolution(sequence.problem).is_covered_by(contract):
                continue
            with acquire_session(self._solver) as session:
                measurement = repeat_until_failure(session, sequence, contract, case.repeats)
                recorder = Recorder(contract, session, gate, takes_snapshot)
                recorder.record_answer(
                    sequence, compute_features(measurement.reference), measurement
                )
            if recorder.collector.new_failures.total_count:
                self._failing[value] = recorder.collector
                if fail_fast:
                    return
            elif not measurement.get_verdict(case.contract or contract).failed:
                self._database.delete(self._key, value)

    def merge_into(self, collector: Collector) -> int:
        """Add the failures that the run did not find again to `collector`; return their number.

        So a report depends on the database only where it would otherwise miss a fault.
        """
        found = list(collector.new_failures.failures)
        missed = [
            remembered
            for remembered in self._failing.values()
            if not all(_is_among(failure, found) for failure in remembered.new_failures.failures)
        ]
        for remembered in missed:
            collector.merge(remembered)
        return len(missed)

    def save_findings(self, report: Report) -> None:
        """Store the example of each new finding, unless enough failures are stored already."""
        free_count = max(_MAX_FAILING_CASES - len(self._failing), 0)
        for finding in report.new_findings[:free_count]:
            self._database.save(self._key, encode_json(report.build_case(finding)))

    def delete_failures(self) -> None:
        """Delete the cases that still fail, once a baseline has accepted them."""
        for value in self._failing:
            self._database.delete(self._key, value)


def _is_among(failure: Failure, others: list[Failure]) -> bool:
    """Return True if `failure` could be the result of shrinking one of `others`."""
    return any(
        (other.symptom, other.error) == (failure.symptom, failure.error)
        and other.features >= failure.features
        for other in others
    )


def get_call_sequence(case: Case) -> CallSequence:
    """Return the problems of `case`; raise ValueError if its arrays do not form one."""
    return CallSequence(case.to_problem(), case.before.to_problem() if case.before else None)


def repeat_until_failure(
    session: Session, sequence: CallSequence, contract: Contract, repeats: int
) -> Measurement:
    """Run `sequence` up to `repeats` times; return the first failing measurement, or the last."""
    reference = ReferenceSolution(sequence.problem)
    for _ in range(min(max(repeats, 1), _MAX_REPEATS)):
        if sequence.previous_problem:
            session.call(sequence.previous_problem)
        measurement = Measurement(reference, session.call(sequence.problem))
        if measurement.get_verdict(contract).failed:
            break
    return measurement
