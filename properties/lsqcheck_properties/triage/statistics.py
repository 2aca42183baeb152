"""Counts and extremes of a run's verdicts. They merge, and do not grow with the number of cases."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from lsqcheck_properties.checks import guarantees
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Status, Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import Features
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.triage.accuracy import quantize

_MAX_FAMILIAR_EXPONENT = 10


class Extent(NamedTuple):
    """The most rows, the most columns and the largest condition number of a set of problems."""

    max_rows: int = 0
    max_cols: int = 0
    max_condition: float = 1.0

    def union(self, other: Extent) -> Extent:
        return Extent._make(map(max, self, other, strict=True))


class LostDigitsExample(NamedTuple):
    """An answer with no correct digit. That with the least `sort_key` is shown."""

    sort_key: tuple[bool, int]
    problem: Problem
    result: SolverResult


@dataclass
class RunStatistics:
    """The statistics of one solver.

    counts: answers by status; also "decided", "no-correct-digit", "single-precision", "not-run".
    check_counts: answers by family, check and status.
    error_histogram, limit_histogram: answers by the cells of `guarantees.get_histogram_cell`.
    time_histogram: calls by their quantized seconds.
    largest_dropped, smallest_kept: relative singular values, by the precision's eps.
    """

    counts: Counter[str] = field(default_factory=Counter)
    check_counts: Counter[tuple[str, str, Status]] = field(default_factory=Counter)
    feature_counts: Counter[Features] = field(default_factory=Counter)
    guarantee_counts: Counter[tuple[str, Status]] = field(default_factory=Counter)
    error_histogram: Counter[tuple[float, float, Status]] = field(default_factory=Counter)
    limit_histogram: Counter[tuple[float, float]] = field(default_factory=Counter)
    time_histogram: Counter[int] = field(default_factory=Counter)
    judged_extent: Extent = field(default_factory=Extent)
    decided_extent: Extent = field(default_factory=Extent)
    largest_dropped: dict[float, float] = field(default_factory=dict)
    smallest_kept: dict[float, float] = field(default_factory=dict)
    lost_digits_example: LostDigitsExample | None = None
    refusal_message: str = ""
    user_data_results: list[SolverResult] = field(default_factory=list)

    def record_measurement(
        self, measurement: Measurement, features: Features, contract: Contract
    ) -> None:
        reference, verdict = measurement.reference, measurement.get_verdict(contract)
        self.counts[verdict.status] += 1
        if verdict.status == "unsupported":
            self.refusal_message = self.refusal_message or verdict.message
            return
        self.feature_counts[features] += 1
        for name, check in verdict.checks.items():
            self.check_counts[reference.problem.family, name, check.status] += 1
        self.judged_extent = self.judged_extent.union(Extent(reference.m, reference.n))
        # Where A or b is zero, the limits are too, so the loosest contract decides such a problem.
        has_zero_rhs = not all(measures.b_norm for measures in measurement.error_measures)
        if verdict.is_decided and reference.rank and not has_zero_rhs:
            self.counts["decided"] += 1
            if kappa := _get_decided_condition(measurement, contract):
                extent = Extent(*reference.problem.shape, kappa)
                self.decided_extent = self.decided_extent.union(extent)
        if "wrong" in verdict.symptoms and guarantees.is_single_precision_result(measurement):
            self.counts["single-precision"] += 1
        self._record_guarantees(measurement, verdict, contract)

    def record_time(self, seconds: float) -> None:
        self.time_histogram[quantize(seconds)] += 1

    def merge(self, other: RunStatistics) -> None:
        self.counts.update(other.counts)
        self.check_counts.update(other.check_counts)
        self.feature_counts.update(other.feature_counts)
        self.guarantee_counts.update(other.guarantee_counts)
        self.error_histogram.update(other.error_histogram)
        self.limit_histogram.update(other.limit_histogram)
        self.time_histogram.update(other.time_histogram)
        self.judged_extent = self.judged_extent.union(other.judged_extent)
        self.decided_extent = self.decided_extent.union(other.decided_extent)
        for eps, sigma in other.largest_dropped.items():
            self._add_singular_value("dropped", eps, sigma)
        for eps, sigma in other.smallest_kept.items():
            self._add_singular_value("kept", eps, sigma)
        if other.lost_digits_example:
            self._add_lost_digits_example(other.lost_digits_example)
        self.refusal_message = self.refusal_message or other.refusal_message
        self.user_data_results += other.user_data_results

    def count_with_features(self, features: Features) -> int:
        """Return the number of judged problems that had all of `features`."""
        return sum(count for present, count in self.feature_counts.items() if present >= features)

    def _record_guarantees(
        self, measurement: Measurement, verdict: Verdict, contract: Contract
    ) -> None:
        reference = measurement.reference
        self.guarantee_counts.update(guarantees.observe_guarantees(measurement, verdict, contract))
        if cell := guarantees.get_histogram_cell(measurement, verdict):
            kappa, error, limit = cell
            self.error_histogram[kappa, error, verdict.get_check_status("coefficients")] += 1
            self.limit_histogram[kappa, limit] += 1
        if weakest := guarantees.classify_weakest_direction(measurement):
            treatment, sigma = weakest
            self._add_singular_value(treatment, reference.eps, sigma)
        if guarantees.has_no_correct_digit(measurement):
            self.counts["no-correct-digit"] += 1
            problem = reference.problem
            # A line through timestamps is the example that readers recognise.
            is_familiar = (
                problem.family == "offsets"
                and 0 < min(reference.scale_exponents) < _MAX_FAMILIAR_EXPONENT
            )
            sort_key = not is_familiar, problem.size
            self._add_lost_digits_example(LostDigitsExample(sort_key, problem, measurement.result))

    def _add_singular_value(self, treatment: str, eps: float, sigma: float) -> None:
        """Record that a relative singular value `sigma` was "dropped" or "kept"."""
        if treatment == "dropped":
            self.largest_dropped[eps] = max(sigma, self.largest_dropped.get(eps, sigma))
        else:
            self.smallest_kept[eps] = min(sigma, self.smallest_kept.get(eps, sigma))

    def _add_lost_digits_example(self, example: LostDigitsExample) -> None:
        if self.lost_digits_example is None or example.sort_key < self.lost_digits_example.sort_key:
            self.lost_digits_example = example


def _get_decided_condition(measurement: Measurement, contract: Contract) -> float:
    """Return the condition number at which an x was shown to be right or wrong, or else 0."""
    if measurement.stream:
        return measurement.stream.get_max_condition(contract)
    if measurement.unknowns is None or not measurement.get_verdict(contract).is_conclusive:
        return 0.0
    return measurement.reference.kappa
