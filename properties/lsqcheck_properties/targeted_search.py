"""The corpus of the targeted search: the problems whose results came closest to failing."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.dtypes import PRECISIONS, as_columns
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource

# The signal, the family and min(m, n). One entry is kept for each, so the corpus stays diverse.
CorpusKey = tuple[str, str, int]

_MAX_CORPUS_SIZE = 60
_MAX_PROBLEM_ENTRIES = 20_000
# An entry replaces one that is slightly closer, so that a hill climb resumes where it ended.
_MIN_REPLACEMENT_RATIO = 0.99
_MIN_GAIN_RATIO = 1.03
# In a smaller matrix, one rounding error is most of the cutoff, so closeness to it means little.
_MIN_DIMENSION_FOR_RANK_SIGNAL = 16
# The priority halves at this many entries of A, and after this many visits without a gain.
_HALF_PRIORITY_SIZE = 4000
_HALF_PRIORITY_VISITS = 6
# In units of the cutoff: a value under the first is spurious if the rest exceed the second.
_MAX_SPURIOUS_VALUE = 2
_MIN_VALUE_BEFORE_GAP = 1e3


class CorpusEntry(NamedTuple):
    """`closeness` would be 1 where the check that `signal` names fails on `problem`."""

    closeness: float
    signal: str
    problem: Problem


@dataclass
class Corpus:
    """The closest problem for each `CorpusKey`, and the closest of all."""

    entries: dict[CorpusKey, CorpusEntry] = field(default_factory=dict)
    closest: CorpusEntry | None = None
    _visit_counts: Counter[CorpusKey] = field(default_factory=Counter)

    def record_measurement(self, measurement: Measurement, verdict: Verdict) -> None:
        """Add the measured problem under its closest signal, unless it failed or is large."""
        problem = measurement.reference.problem
        if verdict.failed or not 0 < problem.size <= _MAX_PROBLEM_ENTRIES or not problem.b.size:
            return
        signals = {name: result.ratio for name, result in verdict.checks.items()}
        signals["rank"] = _get_closeness_to_cutoff(measurement)
        signal = max(signals, key=signals.__getitem__)
        if signal == "rank":  # The rank depends on A alone, and each column of b costs a verdict.
            problem = problem.replace_arrays(b=as_columns(problem.b)[:, 0])
        self._add_entry(CorpusEntry(signals[signal], signal, problem))

    def merge(self, other: Corpus) -> None:
        """Add the entries of `other`, and keep those with the highest priority."""
        for entry in other.entries.values():
            self._add_entry(entry)
        self.entries = {key: self.entries[key] for key in self._rank_keys()[:_MAX_CORPUS_SIZE]}

    def choose_entry(self, source: RandomSource) -> CorpusEntry:
        """Return a random entry, with a strong bias to high priority, and count the visit."""
        keys = self._rank_keys()
        key = keys[int(len(keys) * source.draw_uniform() ** 4)]
        self._visit_counts[key] += 1
        return self.entries[key]

    def _add_entry(self, entry: CorpusEntry) -> None:
        """Store `entry`, unless the entry with the same key is clearly closer."""
        key = entry.signal, entry.problem.family, min(entry.problem.shape)
        previous = self.entries.get(key)
        if self.closest is None or entry.closeness > self.closest.closeness:
            self.closest = entry
        if previous is None or entry.closeness > _MIN_REPLACEMENT_RATIO * previous.closeness:
            self.entries[key] = entry
        if previous and entry.closeness > _MIN_GAIN_RATIO * previous.closeness:
            self._visit_counts[key] //= 2

    def _rank_keys(self) -> list[CorpusKey]:
        """Return the keys of the entries, the highest priority first."""
        return sorted(self.entries, key=self._get_priority, reverse=True)

    def _get_priority(self, key: CorpusKey) -> float:
        """Return the entry's closeness, discounted for its size and for visits without a gain."""
        priority, signal, problem = self.entries[key]
        if signal == "rank":
            priority *= min(max(problem.shape) / _MIN_DIMENSION_FOR_RANK_SIGNAL, 1)
        priority /= 1 + self._visit_counts[key] / _HALF_PRIORITY_VISITS
        return priority / (1 + problem.size / _HALF_PRIORITY_SIZE)


def find_spurious_singular_value(result: SolverResult, problem: Problem) -> tuple[int, float]:
    """Return the rank that the reported singular values suggest, and the next singular value.

    That value is in units of the cutoff max(m, n) eps sigma_1. It is 0 if there is no clear gap.
    """
    values = result.auxiliary_outputs.get("singular_values")
    cutoff = max(problem.shape) * PRECISIONS[problem.dtype].eps
    if values is None or not (cutoff and values.any()):
        return 0, 0.0
    ratios = np.sort(values)[::-1] / values.max() / cutoff
    rank = int(np.count_nonzero(ratios > _MAX_SPURIOUS_VALUE))
    has_gap = 0 < rank < len(ratios) and ratios[rank - 1] > _MIN_VALUE_BEFORE_GAP
    return rank, float(ratios[rank]) if has_gap else 0.0


def _get_closeness_to_cutoff(measurement: Measurement) -> float:
    """Return the largest reported singular value that is exactly 0, in units of the cutoff."""
    reference = measurement.reference
    rank, closeness = find_spurious_singular_value(measurement.result, reference.problem)
    # If the value is past the cutoff and x is still correct, the solver has another cutoff.
    return closeness if rank == reference.rank and closeness < 1 else 0.0
