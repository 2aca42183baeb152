"""Causes outside the problem's values: earlier calls, the layout, the batch or the dtype."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from lsqcheck_properties.diagnosis.experiments import CALL_ERROR_COSTS, Cause, Evidence, Experiments
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import (
    randomize_problem,
    remove_batch,
    resize_axis,
    vary_rounding,
)
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.dtypes import to_double
from lsqcheck_properties.model.problem import Problem

_STATE_ATTEMPT_COUNT = 6
_SEQUENCE_REPEAT_COUNT = 3
# A relative change in x that rounding cannot cause on a well-conditioned problem.
_MIN_STATE_CHANGE = 1e-3


def _repeat_after_other_calls(failure: Failure, experiments: Experiments) -> str:
    """Repeat the call after unrelated ones; return how its outcome changes, or ""."""
    if failure.symptom == "hangs":
        return ""
    attempt_count = 1 if failure.symptom in CALL_ERROR_COSTS else _STATE_ATTEMPT_COUNT
    for unrelated in islice(_iter_unrelated_problems(failure, experiments), attempt_count):
        experiments.call_solver(unrelated)
        result = experiments.call_solver(failure.problem)
        if not experiments.judge_result(failure, result).failed:
            return "passes"
        if "ill-conditioned" not in failure.features and _has_changed(result, failure):
            return "returns a different x"
    return ""


def _iter_unrelated_problems(failure: Failure, experiments: Experiments) -> Iterator[Problem]:
    """Yield small problems without end. For one with no rows they have as many columns, so that
    an uninitialised x would reuse their memory.
    """
    (m, n), contract = failure.problem.shape, experiments.contract
    for seed, problem in enumerate(cycle(create_smoke_problems(contract))):
        if n and not m:
            yield randomize_problem(resize_axis(problem, "columns", n), contract, seed)
        else:
            yield problem


def _has_changed(result: SolverResult, failure: Failure) -> bool:
    """Return True if `result` has another x than `failure`, by more than rounding explains."""
    if result.x is None or failure.result.x is None or not result.x.size:
        return False
    x, original = to_double(result.x), to_double(failure.result.x)
    # A problem with no entries has no rounding errors.
    change = _MIN_STATE_CHANGE if failure.problem.size else 0
    tolerance = change * np.abs(x).max(initial=0, where=np.isfinite(x))
    return not np.allclose(x, original, rtol=0, atol=tolerance, equal_nan=True)


def _depends_on_previous_call(failure: Failure, experiments: Experiments) -> bool:
    """Return True if the problem fails after its predecessor and passes otherwise, every time."""
    if not (previous := failure.sequence.previous_problem):
        return False
    unrelated = create_smoke_problems(experiments.contract)[0]
    for _ in range(_SEQUENCE_REPEAT_COUNT):
        experiments.call_solver(unrelated)
        experiments.call_solver(previous)
        if not experiments.reproduce_failure(failure, failure.problem):
            return False
        experiments.call_solver(unrelated)
        if not experiments.is_cleared(failure.problem):
            return False
    return True


def _confirm_state(failure: Failure, experiments: Experiments) -> Evidence | None:
    if not (change := _repeat_after_other_calls(failure, experiments)):
        return None
    if _depends_on_previous_call(failure, experiments):
        return Evidence(
            "It keeps something from one call to the next.",
            "The example fails after the previous call shown, and passes after an unrelated call, "
            f"{_SEQUENCE_REPEAT_COUNT} times out of {_SEQUENCE_REPEAT_COUNT}.",
        )
    return Evidence(
        "The answer depends on more than the input: "
        "on an earlier call, on uninitialised memory, or on chance.",
        f"The same call {change} when it is repeated after an unrelated one.",
    )


def _is_cleared_by(
    change: Callable[[Problem], Problem], failure: Failure, experiments: Experiments
) -> bool:
    """Return True if `change` clears the failure, and does so under other rounding errors too."""
    copies = [] if failure.symptom in CALL_ERROR_COSTS else vary_rounding(failure.problem)
    return experiments.get_status(change(failure.problem)) == "pass" and all(
        experiments.reproduce_failure(failure, copy) and experiments.is_cleared(change(copy))
        for copy in copies
    )


def _create_removal(
    change: Callable[[Problem], Problem], *features: str
) -> Callable[[Failure, float | None], list[Problem]]:
    """Return a `Cause.remove_trigger` that applies `change` to failures with one of `features`."""
    return lambda failure, _: [change(failure.problem)] if failure.features & {*features} else []


def _use_default_format(problem: Problem) -> Problem:
    return replace(problem, input_format=problem.input_format.get_default())


def _confirm_layout(failure: Failure, experiments: Experiments) -> Evidence | None:
    input_format = failure.problem.input_format
    if input_format.is_default or not _is_cleared_by(_use_default_format, failure, experiments):
        return None
    return Evidence(
        "The result depends on how the arrays are stored or passed.",
        f"The example fails with {' and '.join(input_format.get_labels())}, "
        "and passes when the same values are passed in the default way.",
        relaxation=Relaxation("skip", "layouts") if input_format.layout != "c" else None,
    )


def iter_other_members(problem: Problem) -> Iterator[Problem]:
    """Yield each other member of the batch of `problem`, in a batch of its own."""
    for arrays in problem.batch.other_members if problem.batch else ():
        yield remove_batch(replace(problem, arrays=arrays))


def _confirm_batch(failure: Failure, experiments: Experiments) -> Evidence | None:
    # A member that fails alone can make the whole call fail, and has a cause of its own.
    if (
        "in-batch" in failure.features
        and _is_cleared_by(remove_batch, failure, experiments)
        and all(map(experiments.is_cleared, iter_other_members(failure.problem)))
    ):
        return Evidence(
            "The result depends on the other problems in the batch.",
            "Each member of the example's batch passes in a batch of its own.",
        )
    return None


def _convert_to_float(problem: Problem) -> Problem:
    specs = problem.array_specs
    arrays = {name: specs[name].cast(array, "float64") for name, array in problem.arrays.items()}
    return remove_batch(replace(problem, arrays=arrays))


def _confirm_integer_input(failure: Failure, experiments: Experiments) -> Evidence | None:
    if "integer" not in failure.features:
        return None
    if experiments.get_status(_convert_to_float(failure.problem)) != "pass":
        return None
    return Evidence(
        "It handles integer arrays differently from floats of the same value.",
        "The example passes when its arrays are converted to float64.",
    )


STATE = Cause(
    "state",
    "depends on earlier calls",
    _confirm_state,
    lambda failure, _, experiments: bool(_repeat_after_other_calls(failure, experiments)),
)
LAYOUT = Cause(
    "layout",
    "depends on how its arrays are passed",
    _confirm_layout,
    remove_trigger=_create_removal(_use_default_format, "layout", "other-format", "quirks"),
)
BATCH = Cause(
    "batch",
    "depends on the rest of the batch",
    _confirm_batch,
    remove_trigger=_create_removal(remove_batch, "in-batch"),
)
INTEGER_INPUT = Cause(
    "integer-input",
    "mishandles integer input",
    _confirm_integer_input,
    remove_trigger=_create_removal(_convert_to_float, "integer"),
)
