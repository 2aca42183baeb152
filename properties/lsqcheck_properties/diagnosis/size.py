"""The cause that starts at some number of rows or columns."""

from functools import partial
from typing import NamedTuple

from lsqcheck_properties.diagnosis.experiments import (
    CALL_ERROR_COSTS,
    Cause,
    Evidence,
    Experiments,
    bisect_first_failing,
    estimate_cost,
)
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import randomize_problem, resize_axis
from lsqcheck_properties.model.problem import Axis, Problem

# A fault of rounding comes and goes, so cheap problems get enough controls to rule chance out.
_MAX_CONTROL_COUNT = 8
_CONTROL_BUDGET = 16


class _Dimension(NamedTuple):
    """One side of A. A threshold under `min_threshold` says only that some structure needs room,
    and a limit under `min_suggested_limit` would leave too little of the contract.
    """

    shape_index: int
    axis: Axis
    other_axis: Axis
    limit_field: str
    min_threshold: int
    min_suggested_limit: int


_DIMENSIONS = (
    _Dimension(0, "rows", "columns", "max_rows", min_threshold=9, min_suggested_limit=16),
    _Dimension(1, "columns", "rows", "max_cols", min_threshold=5, min_suggested_limit=6),
)


def _confirm_size(
    dimension: _Dimension, failure: Failure, experiments: Experiments
) -> Evidence | None:
    problem, axis = failure.problem, dimension.axis
    length, other_length = (
        problem.shape[dimension.shape_index],
        problem.shape[1 - dimension.shape_index],
    )

    def create_generic(new_length: int, new_other_length: int, seed: int = 0) -> Problem:
        resized = resize_axis(problem, dimension.other_axis, new_other_length)
        if new_other_length != other_length and problem.b.ndim == 2:
            resized = resize_axis(resized, "rhs", problem.b.shape[1] + 2)
        # Bounds and labels are not randomized. Each control starts at another index, so that one
        # entry of them cannot act as a threshold.
        resized = resize_axis(resized, axis, new_length, start=seed)
        return randomize_problem(resized, experiments.contract, seed)

    def fails(new_length: int, new_other_length: int = other_length, seed: int = 0) -> bool:
        generic = create_generic(new_length, new_other_length, seed)
        return experiments.reproduce_failure(failure, generic) is not None

    if length < dimension.min_threshold or not other_length or not fails(length):
        return None
    threshold = bisect_first_failing(0, length, fails)
    if threshold < dimension.min_threshold:
        return None
    if not experiments.is_cleared(resize_axis(problem, axis, threshold - 1)):
        return None
    control_count = min(int(_CONTROL_BUDGET / estimate_cost(problem)), _MAX_CONTROL_COUNT)
    if failure.symptom in CALL_ERROR_COSTS or not control_count:
        control_count = 1

    def is_threshold(new_other_length: int) -> bool:
        return all(
            experiments.get_status(create_generic(threshold - 1, new_other_length, seed)) == "pass"
            and (failure.symptom == "hangs" or fails(threshold, new_other_length, seed))
            for seed in range(1, control_count + 1)
        )

    # The threshold must not move with the other sizes, as one at m = n would.
    if not any(map(is_threshold, filter(None, (other_length + 2, other_length // 2)))):
        return None
    is_useful_limit = threshold > dimension.min_suggested_limit
    return Evidence(
        f"It fails with {threshold:,} {axis}, and passes with {threshold - 1:,}.",
        f"The example passes when it is cut to {threshold - 1:,} {axis}. Problems with random "
        f"entries and another number of {dimension.other_axis} have the same threshold.",
        threshold,
        Relaxation(dimension.limit_field, threshold - 1) if is_useful_limit else None,
    )


def _cut_below_threshold(
    dimension: _Dimension, failure: Failure, threshold: float | None
) -> list[Problem]:
    """Return the problem cut to under `threshold`, and a tall one if that is wide."""
    if not threshold or failure.problem.shape[dimension.shape_index] < threshold:
        return []
    cut = resize_axis(failure.problem, dimension.axis, int(threshold) - 1)
    m, n = cut.shape
    return [cut, resize_axis(cut, "columns", m // 2)] if 1 < m <= n else [cut]


SIZE_CAUSES = [
    Cause(
        "size",
        f"fails from some number of {dimension.axis}",
        partial(_confirm_size, dimension),
        remove_trigger=partial(_cut_below_threshold, dimension),
        variant=dimension.axis,
    )
    for dimension in _DIMENSIONS
]
