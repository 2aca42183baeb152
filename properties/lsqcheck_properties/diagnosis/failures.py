"""One failing call, the signature that classifies it, and the store of a run's failures."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CHECKS, Symptom
from lsqcheck_properties.diagnosis.relaxations import Alternatives, find_clearing_relaxations
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import DEFAULT_CONTRACT, Contract
from lsqcheck_properties.model.dtypes import Dtype, to_double
from lsqcheck_properties.model.features import Features, compute_features
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.model.reference import ReferenceSolution

# An error of this many times its bound recurs on any machine; a smaller one is marginal.
CONCLUSIVE_SEVERITY = 1000.0
# The symptoms of a call that returned a bad x. One cause can show as any of them.
SOLUTION_SYMPTOMS: tuple[Symptom, ...] = ("wrong", "non-finite", "not-shortest")

_MAGNITUDE_BASE = 1000
_MAX_STORED_FAILURES = 8192
_MAX_STORED_ENTRIES = 16_000_000
_ERROR_WORD_COUNT = 7
_VARYING_TEXT = re.compile(r"""\[.*\]|\(.*\)|\B['"].*['"]\B|\S*\d\S*|\b(nan|inf)\b""")


class FailureSignature(NamedTuple):
    """What a failure must share with a finding's example to be counted in that finding.

    `error` identifies an exception or a signal. `outputs` are the wrong outputs. `magnitude` is 0
    for a relative error over 1e-3 or for no answer, -1 for one over 1e-6, and so on.
    """

    dtype: Dtype
    symptom: Symptom
    error: str
    outputs: tuple[str, ...]
    magnitude: int

    def includes(self, other: FailureSignature, any_solution_symptom: bool = False) -> bool:
        """Return True if `other` is the same kind of failure, with nothing more wrong."""
        symptoms = {self.symptom, other.symptom}
        return (
            (len(symptoms) == 1 or (any_solution_symptom and symptoms <= {*SOLUTION_SYMPTOMS}))
            and (self.dtype, self.error) == (other.dtype, other.error)
            and set(other.outputs) <= set(self.outputs)
            and other.magnitude <= self.magnitude
        )


@dataclass(eq=False)
class Failure:
    """One symptom of one failing call.

    `severity` is the error over its bound, and `defects` has the error of each failed check.
    `repeats` is (failures, calls) if the call was repeated. `digest` identifies the problem in a
    baseline. The measures from `kappa` on let the common causes be tested without solving again.
    """

    sequence: CallSequence
    result: SolverResult
    signature: FailureSignature
    features: Features
    severity: float
    defects: Mapping[str, float]
    kappa: float
    has_null_space: bool
    backward_error: float = math.inf
    solves_normal_equations: bool = False
    clearing_relaxations: Alternatives = frozenset()
    digest: int = 0
    repeats: tuple[int, int] = (0, 0)
    _measurement: Measurement | None = field(default=None, repr=False)

    @classmethod
    def from_measurement(
        cls, sequence: CallSequence, measurement: Measurement, contract: Contract, symptom: Symptom
    ) -> Self:
        verdict, reference = measurement.get_verdict(contract), measurement.reference
        severity = verdict.get_severity(symptom)
        defects = {check.name: check.defect for check in verdict.get_failed_checks(symptom)}
        outputs = tuple(
            spec.output for name, spec in CHECKS.items() if name in defects and spec.output
        )
        # The bound grows with kappa and delta does not, so this error is free of conditioning.
        error = severity * reference.compute_delta(contract)
        signature = FailureSignature(
            sequence.problem.dtype,
            symptom,
            _identify_error(measurement.result, symptom),
            ("x",) if symptom in SOLUTION_SYMPTOMS else outputs,
            math.ceil(math.log(error, _MAGNITUDE_BASE)) if 0 < error < 1 else 0,
        )
        features = compute_features(reference)
        failure = cls(
            sequence,
            measurement.result,
            signature,
            features,
            severity,
            defects,
            reference.kappa,
            reference.rank < reference.n,
            _measurement=measurement,
        )
        with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            failure.backward_error = compute_backward_error(measurement)
            failure.solves_normal_equations = _solves_normal_equations(measurement)
        return failure

    @property
    def problem(self) -> Problem:
        return self.sequence.problem

    @property
    def symptom(self) -> Symptom:
        return self.signature.symptom

    @property
    def error(self) -> str:
        return self.signature.error

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.signature.outputs

    @property
    def measurement(self) -> Measurement:
        if self._measurement is None:
            self._measurement = Measurement(ReferenceSolution(self.problem), self.result)
        return self._measurement

    def release_measurement(self) -> None:
        """Drop the cached exact solution, which is large and cannot be pickled."""
        self._measurement = None


def collect_failures(
    sequence: CallSequence, measurement: Measurement, contract: Contract, digest: int = 0
) -> list[Failure]:
    """Return a failure for each symptom of a run's answer, with the relaxations that clear it."""
    failures = []
    for symptom in measurement.get_verdict(contract).symptoms:
        failure = Failure.from_measurement(sequence, measurement, contract, symptom)
        failure.clearing_relaxations = find_clearing_relaxations(measurement, symptom, contract)
        failure.digest = digest
        failures.append(failure)
    return failures


@dataclass
class FailureStore:
    """A run's failures. Past the size limits it keeps only the first with each signature and
    feature set, and counts the others in `omitted_counts`.
    """

    failures: list[Failure] = field(default_factory=list)
    omitted_counts: Counter[FailureSignature] = field(default_factory=Counter)
    _stored_kinds: set[tuple[FailureSignature, Features]] = field(default_factory=set)
    _entry_count: int = 0

    @property
    def total_count(self) -> int:
        return len(self.failures) + self.omitted_counts.total()

    def add(self, failure: Failure) -> None:
        is_full = (
            len(self.failures) >= _MAX_STORED_FAILURES or self._entry_count >= _MAX_STORED_ENTRIES
        )
        kind = failure.signature, failure.features
        if is_full and kind in self._stored_kinds:
            self.omitted_counts[failure.signature] += 1
            return
        failure.release_measurement()
        self.failures.append(failure)
        self._stored_kinds.add(kind)
        self._entry_count += failure.problem.size

    def merge(self, other: FailureStore) -> None:
        for failure in other.failures:
            self.add(failure)
        self.omitted_counts += other.omitted_counts


def compute_backward_error(measurement: Measurement) -> float:
    """Return the relative change to A and b that x solves exactly, for the worst column of b.

    Under constraints, return the upper estimate ‖A(x - x*)‖ / (‖A‖ ‖x*‖ + ‖b‖).
    """
    if measurement.error_measures:
        return max(measures.backward_error for measures in measurement.error_measures)
    if measurement.unknowns is None:
        return math.inf
    reference = measurement.reference
    A, b, exact = to_double(reference.A), to_double(reference.b), reference.exact.to_numpy()
    fit_error = np.abs(A @ (to_double(measurement.unknowns) - exact)).max()
    size = np.abs(A).max() * np.abs(exact).max() + np.abs(b).max()
    return float(fit_error / size)


def _solves_normal_equations(measurement: Measurement) -> bool:
    """Return True if ‖Aᵀ(b - Ax)‖ is a rounding error beside ‖A‖ (‖A‖ ‖x‖ + ‖b‖).

    That holds for any backward-stable solution of AᵀAx = Aᵀb, however inaccurate x is.
    """
    delta = measurement.reference.compute_delta(DEFAULT_CONTRACT)
    return bool(measurement.error_measures) and all(
        measures.gradient_norm <= delta * (measures.x_norm + measures.b_norm)
        for measures in measurement.error_measures
    )


def _identify_error(result: SolverResult, symptom: Symptom) -> str:
    """Return an exception's class and constant words, or a crash's signal; else ""."""
    if symptom == "raises":
        words = _VARYING_TEXT.sub(" ", result.message.partition("\n")[0]).split()
        return " ".join(words[:_ERROR_WORD_COUNT]).strip(" :,.") or result.error_type
    return result.error_type if symptom == "crashes" else ""
