"""From a run's statistics to the stored model of its results."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib.metadata import version
from statistics import median
from typing import Literal, NamedTuple

from lsqcheck.engine.example import build_example
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.digits import MAX_DIGITS
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.triage.accuracy import AccuracyStatistics, dequantize
from lsqcheck_properties.triage.statistics import RunStatistics
from lsqcheck_reports.model import (
    AccuracyComparison,
    AccuracyExample,
    Counts,
    Coverage,
    Cutoff,
    DataResult,
    DigitsRow,
    ErrorRatio,
    Example,
    Finding,
    LostDigits,
)
from lsqcheck_reports.report import Report

StopReason = Literal["max-time", "interrupted", "fail-fast"]


class RunMetadata(NamedTuple):
    seed: int
    seconds: float
    stopped: StopReason | None
    environment: dict[str, str]
    data: list[DataResult]


def build_report(
    solver: SolverUnderTest,
    metadata: RunMetadata,
    statistics: RunStatistics,
    findings: list[Finding],
) -> Report:
    """Return the report of one solver, without what depends on a baseline or a comparison."""
    counts, extent = statistics.counts, statistics.judged_extent
    dropped, kept = statistics.largest_dropped, statistics.smallest_kept
    lost_digits = None
    if (lost := statistics.lost_digits_example) and not metadata.data:
        example = _build_example(lost.problem, lost.result, solver.contract)
        lost_digits = LostDigits(counts["no-correct-digit"], example)
    versions = {"platform": platform.platform(), "lsqcheck": version("lsqcheck")}
    return Report(
        solver=solver.spec,
        environment=metadata.environment | versions,
        contract=solver.contract,
        seed=metadata.seed,
        seconds=round(metadata.seconds, 2),
        stopped=metadata.stopped,
        cases=counts["pass"] + counts["fail"] + counts["undecided"],
        counts=_build_counts(counts),
        decided=max(counts["decided"], sum(result.settled for result in metadata.data)),
        unsupported=counts["unsupported"],
        single_precision=counts["single-precision"],
        refusal=statistics.refusal_message,
        not_run=counts["not-run"],
        largest=(extent.max_rows, extent.max_cols),
        coverage=_build_coverage(statistics, solver.contract),
        findings=findings,
        stale=[],
        remedy=[],
        promises=_group_counts(statistics.guarantee_counts.items()),
        cutoffs=[Cutoff(eps, dropped.get(eps), kept.get(eps)) for eps in sorted(dropped | kept)],
        lost_digits=lost_digits,
        data=metadata.data,
        table=_build_check_table(statistics),
        error_histogram=[(*cell, n) for cell, n in sorted(statistics.error_histogram.items())],
        limit_histogram=[(*cell, n) for cell, n in sorted(statistics.limit_histogram.items())],
    )


def add_comparison_statistics(report: Report, statistics: RunStatistics) -> None:
    """Set the report's correct digits by condition number, and its median time per solve."""
    for exponent, log_errors in report.group_errors_by_condition().items():
        digits = [max(0.0, min(-log_error, MAX_DIGITS)) for log_error in log_errors]
        report.digits.append(DigitsRow(10.0**exponent, len(digits), median(digits), min(digits)))
    if statistics.time_histogram:
        median_level = median(statistics.time_histogram.elements())
        report.seconds_per_solve = dequantize(median_level)


def build_accuracy_comparison(
    accuracy: AccuracyStatistics, reference: str, max_ratio: float | None, contract: Contract
) -> AccuracyComparison:
    """Return the error ratios against `reference`, with an example if one exceeds `max_ratio`."""
    ratios = [
        ErrorRatio(*estimate, exceeded=max_ratio is not None and estimate.exceeds(max_ratio))
        for estimate in accuracy.estimate_ratios()
    ]
    comparison = AccuracyComparison(reference, max_ratio, ratios)
    if exceeded := comparison.exceeded_ratios:
        pairs = (accuracy.examples[ratio.size_class] for ratio in exceeded)
        pair = max(pairs, key=lambda pair: pair.clarity)
        eps = PRECISIONS[pair.problem.dtype].eps
        comparison.example = AccuracyExample(
            _build_example(pair.problem, pair.result, contract),
            eps * dequantize(pair.level),
            eps * dequantize(pair.reference_level),
        )
    return comparison


def _build_coverage(statistics: RunStatistics, contract: Contract) -> Coverage | None:
    """Return the extent of the decided problems and the outputs judged, if there are any."""
    if not statistics.decided_extent.max_cols:
        return None
    decided = {check for _, check, status in statistics.check_counts if status != "undecided"}
    outputs = ["x", "intercept"] if contract.intercept else ["x"]
    outputs += [spec.output for name, spec in CHECKS.items() if spec.output and name in decided]
    return Coverage(*statistics.decided_extent, outputs)


def _build_check_table(statistics: RunStatistics) -> dict[str, dict[str, Counts]]:
    by_family: defaultdict[str, list[tuple[tuple[str, str], int]]] = defaultdict(list)
    for (family, check, status), count in sorted(statistics.check_counts.items()):
        by_family[family].append(((check, status), count))
    return {family: _group_counts(counts) for family, counts in by_family.items()}


def _group_counts(counts: Iterable[tuple[tuple[str, str], int]]) -> dict[str, Counts]:
    """Return the `Counts` of each name, from a count for each pair of name and status."""
    by_name: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (name, status), count in sorted(counts):
        by_name[name][status] = count
    return {name: _build_counts(by_status) for name, by_status in by_name.items()}


def _build_counts(by_status: Counter[str]) -> Counts:
    return Counts(by_status["pass"], by_status["fail"], by_status["undecided"])


def _build_example(problem: Problem, result: SolverResult, contract: Contract) -> Example:
    return build_example(Measurement(ReferenceSolution(problem), result), contract)
