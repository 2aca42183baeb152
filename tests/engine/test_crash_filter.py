"""The crash filter skips what crashes, and little else."""

from collections import Counter

import numpy as np
import pytest

from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.triage.crash_filter import CallObservation, CrashFilter, get_crash_features


@pytest.mark.parametrize(
    ("crashes_on", "min_judged_fraction"),
    [
        pytest.param(lambda m, n, index: m % 4 == 3 and m != 7, 0.95, id="remainder rows"),
        pytest.param(lambda m, n, index: m < n, 0.95, id="wide"),
        pytest.param(lambda m, n, index: m < n and index % 3 == 0, 0.7, id="some wide"),
        pytest.param(lambda m, n, index: True, 0, id="all"),
    ],
)
def test_filter_bounds_the_crashes_and_keeps_the_other_problems(crashes_on, min_judged_fraction):
    shapes = np.random.default_rng(0).geometric([0.12, 0.3], (2000, 2)).tolist()
    features = {
        (m, n): get_crash_features(ReferenceSolution(Problem.from_system(np.eye(m, n), np.ones(m))))
        for m, n in set(map(tuple, shapes))
    }
    crash_filter, counts = CrashFilter(), Counter()
    for index, (m, n) in enumerate(shapes):
        status_if_run = "crashes" if crashes_on(m, n, index) else "answered"
        status = "left-out" if crash_filter.should_skip(features[m, n]) else status_if_run
        crash_filter.add_observation(CallObservation(features[m, n], status))
        counts[status_if_run, status] += 1
    judged_count = counts["answered", "answered"]
    assert judged_count >= min_judged_fraction * (judged_count + counts["answered", "left-out"])
    assert counts["crashes", "crashes"] < 160
