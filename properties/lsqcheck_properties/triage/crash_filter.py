"""The crash filter, which keeps a run from paying for the same crash or hang thousands of times.

From the first crash or hang on, it records which problems ended the solver's process. A problem is
skipped only if nearly all similar problems did. The more the restarts have cost, the lower that
threshold is, so their cost stays within a budget that grows slowly with the run.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from lsqcheck_properties.model.features import (
    FEATURE_ADJECTIVES,
    FEATURE_QUALIFIERS,
    compute_features,
)
from lsqcheck_properties.model.reference import ReferenceSolution

CrashFeatures = frozenset[str]
CallStatus = Literal["answered", "crashes", "hangs", "left-out"]

# Costs are in restarts of the solver. A hang also costs its timeouts.
_HANG_COST = 8
_INITIAL_BUDGET = 100
_PROBLEMS_PER_RESTART = 50
_MIN_ANSWERS_TO_CLEAR_FEATURE = 6
_PRIOR_ANSWERS = 2  # Assumed for every group of problems, so that a few crashes prove little.
_HISTORY_LENGTH = 8192
_UNROLL_FACTORS = (2, 3, 4, 8)
_SIZE_THRESHOLDS = tuple(2**exponent for exponent in range(1, 9))


class CallObservation(NamedTuple):
    features: CrashFeatures
    status: CallStatus


@dataclass
class CrashFilter:
    """Each mask is a set of recent observations, with one bit for each."""

    feature_masks: dict[str, int] = field(default_factory=dict)
    crash_mask: int = 0
    hang_mask: int = 0
    observation_count: int = 0

    def copy(self) -> CrashFilter:
        return replace(self, feature_masks=dict(self.feature_masks))

    def add_observation(self, observation: CallObservation) -> None:
        bit = 1 << self.observation_count
        self.observation_count += 1
        if observation.status == "crashes":
            self.crash_mask |= bit
        elif observation.status == "hangs":
            self.hang_mask |= bit
        if observation.status != "left-out":
            for feature in observation.features:
                self.feature_masks[feature] = self.feature_masks.get(feature, 0) | bit
        if self.observation_count == 2 * _HISTORY_LENGTH:
            self._drop_oldest_observations()

    def should_skip(self, features: CrashFeatures) -> bool:
        """Return True if a problem with `features` is too likely to crash or hang to be run."""
        masks = [self.feature_masks.get(feature, 0) for feature in sorted(features)]
        failure_mask = self.crash_mask | self.hang_mask
        for mask in masks:
            if not mask & failure_mask and mask.bit_count() >= _MIN_ANSWERS_TO_CLEAR_FEATURE:
                return False
        cost = self.crash_mask.bit_count() + _HANG_COST * self.hang_mask.bit_count()
        budget = _INITIAL_BUDGET + self.observation_count / _PROBLEMS_PER_RESTART
        return _estimate_crash_probability(masks, failure_mask) > max(1 - cost / budget, 0)

    def _drop_oldest_observations(self) -> None:
        for feature in self.feature_masks:
            self.feature_masks[feature] >>= _HISTORY_LENGTH
        self.crash_mask >>= _HISTORY_LENGTH
        self.hang_mask >>= _HISTORY_LENGTH
        self.observation_count -= _HISTORY_LENGTH


def _estimate_crash_probability(masks: list[int], failure_mask: int) -> float:
    """Return the highest failure rate that a greedy intersection of `masks` reaches."""

    def get_failure_rate(mask: int) -> float:
        return (mask & failure_mask).bit_count() / (mask.bit_count() + _PRIOR_ANSWERS)

    worst = max(masks, key=get_failure_rate)
    while True:
        narrower = max((worst & mask for mask in masks), key=get_failure_rate)
        if get_failure_rate(narrower) <= get_failure_rate(worst):
            return get_failure_rate(worst)
        worst = narrower


def get_crash_features(reference: ReferenceSolution) -> CrashFeatures:
    """Return the properties of a problem on which a crash may depend, as labels."""
    problem, present = reference.problem, compute_features(reference)
    absent = {*FEATURE_ADJECTIVES, *FEATURE_QUALIFIERS} - present
    m, n = problem.shape
    labels = {
        *present,
        *(f"not {feature}" for feature in absent),
        *problem.input_format.get_labels(),
        f"family = {problem.family}",
        f"m - n = {m - n}",
    }
    for axis, size in (("m", m), ("n", n)):
        labels.add(f"{axis} = {size}")
        # Unrolled and blocked loops fail on their remainder.
        labels.update(f"{axis} % {factor} = {size % factor}" for factor in _UNROLL_FACTORS)
        labels.update(f"{axis} >= {limit} is {size >= limit}" for limit in _SIZE_THRESHOLDS)
    return frozenset(labels)
