"""The accuracy test: are a solver's errors significantly larger than those of a reference?

The judge's limits are about 1,000 times a good solver's error, so they cannot show the loss of two
digits. This test pairs the errors of two solvers by problem, and bounds their geometric mean ratio.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.problem import Problem

ALL_PROBLEMS = "all problems"
SIZE_CLASSES: dict[str, Callable[[int, int], bool]] = {
    ALL_PROBLEMS: lambda m, n: True,
    "m < 10": lambda m, n: m < 10,
    "10 <= m < 100": lambda m, n: 10 <= m < 100,
    "m >= 100": lambda m, n: m >= 100,
    "m >= 1000": lambda m, n: m >= 1000,
    "n >= 32": lambda m, n: n >= 32,
}

_LEVELS_PER_DOUBLING = 4
_MAX_EXPONENT = 128
_MIN_ERROR = 1 / 16  # In units of eps. A smaller error is luck.
# Two BLAS kernels can differ 200 times on one problem, so ratios are clipped around their median.
_MAX_OUTLIER_RATIO = 16
# BLAS kernels differ more in one size class than overall.
_MIN_SIZE_CLASS_LIMIT = 2.0
_MIN_PAIR_COUNT = 20
_NORMAL_QUANTILE = 3.1  # One-sided, 99.9%.


def quantize(value: float) -> int:
    """Return the level of a non-negative `value` on a logarithmic scale; 0 and inf are clamped."""
    exponent = math.log2(value) if value else -math.inf
    return round(_LEVELS_PER_DOUBLING * max(-_MAX_EXPONENT, min(exponent, _MAX_EXPONENT)))


def dequantize(level: float) -> float:
    """Return the value of a level from `quantize`, to within 9%."""
    return math.exp2(level / _LEVELS_PER_DOUBLING)


def measure_error_level(measurement: Measurement, verdict: Verdict) -> int | None:
    """Return the quantized error of a passing answer in units of eps, or None for any other.

    It is the backward error, or the error of x under constraints, where there is no such measure.
    """
    eps = measurement.reference.eps
    if verdict.status != "pass" or not eps:
        return None
    if measurement.error_measures:
        error = max(measures.backward_error for measures in measurement.error_measures)
    elif "coefficients" in verdict.checks:
        error = verdict.checks["coefficients"].defect
    else:
        return None
    return quantize(max(error / eps, _MIN_ERROR))


class ErrorPair(NamedTuple):
    """The error levels of the solver and of the reference, on one problem."""

    problem: Problem
    result: SolverResult
    level: int
    reference_level: int

    @property
    def clarity(self) -> float:
        """How well it shows a loss: the ratio of the errors, less a penalty for its size."""
        return self.level - self.reference_level - quantize(self.problem.size) / 2


class RatioEstimate(NamedTuple):
    """The geometric mean of `pair_count` error ratios, and its confidence interval."""

    size_class: str
    pair_count: int
    ratio: float
    lower: float
    upper: float

    def exceeds(self, max_ratio: float) -> bool:
        """Return True if the ratio is significantly over `max_ratio`."""
        if self.size_class != ALL_PROBLEMS:
            max_ratio = max(max_ratio, _MIN_SIZE_CLASS_LIMIT)
        return self.lower > max_ratio


@dataclass
class AccuracyStatistics:
    """For each size class: a histogram of the differences in level, and the clearest loss."""

    histograms: dict[str, Counter[int]] = field(default_factory=dict)
    examples: dict[str, ErrorPair] = field(default_factory=dict)

    def add_pair(self, pair: ErrorPair) -> None:
        if max(pair.level, pair.reference_level) <= quantize(_MIN_ERROR):
            return  # Two exact answers would only dilute the mean.
        difference = pair.level - pair.reference_level
        for size_class, contains in SIZE_CLASSES.items():
            if contains(*pair.problem.shape):
                self.histograms.setdefault(size_class, Counter())[difference] += 1
                if difference > 0:
                    self._add_example(size_class, pair)

    def merge(self, other: AccuracyStatistics) -> None:
        for size_class, histogram in other.histograms.items():
            self.histograms.setdefault(size_class, Counter()).update(histogram)
        for size_class, pair in other.examples.items():
            self._add_example(size_class, pair)

    def estimate_ratios(self) -> list[RatioEstimate]:
        """Return an estimate for each size class that has enough pairs."""
        return [
            _estimate_ratio(size_class, list(histogram.elements()))
            for size_class in SIZE_CLASSES
            if (histogram := self.histograms.get(size_class, Counter())).total() >= _MIN_PAIR_COUNT
        ]

    def _add_example(self, size_class: str, pair: ErrorPair) -> None:
        if size_class not in self.examples or pair.clarity > self.examples[size_class].clarity:
            self.examples[size_class] = pair


def _estimate_ratio(size_class: str, differences: list[int]) -> RatioEstimate:
    """Return the estimate from `differences` in error level, one for each problem."""
    median, radius = statistics.median(differences), quantize(_MAX_OUTLIER_RATIO)
    clipped = [max(median - radius, min(value, median + radius)) for value in differences]
    mean = statistics.fmean(clipped)
    margin = _NORMAL_QUANTILE * statistics.stdev(clipped) / math.sqrt(len(clipped))
    return RatioEstimate(
        size_class, len(clipped), *map(dequantize, (mean, mean - margin, mean + margin))
    )
