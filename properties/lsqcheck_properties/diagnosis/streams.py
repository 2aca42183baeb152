"""The causes of a stream's failure: it fits other rows, or removed rows leave an error behind."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.streams import FailedStep, StepStatus
from lsqcheck_properties.diagnosis.experiments import Cause, Evidence, Experiments
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.forms import add_neutral_forms
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.streams import ADD_ROW, REMOVE_ROW, SOLVE, Schedule

# Gives the schedule that a faulty solver follows, and its result as that schedule's; or None.
ScheduleFault = Callable[[Problem, SolverResult], tuple[Schedule, SolverResult] | None]

# In a control, so many steps follow the first full window, which tells the faults apart.
_CONTROL_STEP_COUNT = 6


def _find_failed_step(failure: Failure, contract: Contract) -> FailedStep | None:
    stream = failure.measurement.stream
    if stream is None or failure.result.x is None:
        return None
    return stream.get_step_results(contract).first_failure


def _ignore_removals(problem: Problem, result: SolverResult) -> tuple[Schedule, SolverResult]:
    assert problem.schedule
    schedule = problem.schedule
    removal_steps = np.where(schedule.is_added, schedule.step_count, schedule.removal_steps)
    return Schedule(removal_steps, schedule.is_solved), result


def _change_window(
    problem: Problem, result: SolverResult, change: int
) -> tuple[Schedule, SolverResult] | None:
    if not problem.has_form("rolling") or problem.window + change < 1:
        return None
    window, step_count = int(problem.window), len(problem.b)
    removal_steps = Schedule.from_window(step_count, window + change).removal_steps
    # The solver may return NaN until its own window is full.
    is_solved = Schedule.from_window(step_count, window + max(change, 0)).is_solved
    return Schedule(removal_steps, is_solved), result


def _shift_results(
    problem: Problem, result: SolverResult, lag: int
) -> tuple[Schedule, SolverResult] | None:
    assert problem.schedule
    if problem.has_form("incremental") or result.x is None:
        return None
    is_solved = problem.schedule.is_solved.copy()
    is_solved[-1 if lag > 0 else 0] = False
    intercept = None if result.intercept is None else np.roll(result.intercept, -lag)
    shifted = SolverResult(x=np.roll(result.x, -lag, axis=0), intercept=intercept)
    return Schedule(problem.schedule.removal_steps, is_solved), shifted


def _matches_schedule(
    fault: ScheduleFault, failure: Failure, _: float | None, experiments: Experiments
) -> bool:
    """Return True if a step of the result passes, and none fails, under the fault's schedule."""
    problem = failure.problem
    if not _find_failed_step(failure, experiments.contract):
        return False
    if not (alternative := fault(problem, failure.result)):
        return False
    (schedule, result), (stream_form, *other_forms) = alternative, problem.forms
    forms = replace(stream_form, build_schedule=lambda _: schedule), *other_forms
    measurement = Measurement(ReferenceSolution(replace(problem, forms=forms)), result)
    assert measurement.stream
    contract = experiments.contract.replace(history_dependent=not problem.has_form("expanding"))
    statuses = measurement.stream.get_step_results(contract).statuses
    return bool(statuses.max() == StepStatus.PASS)


def _create_control(problem: Problem, contract: Contract) -> Problem:
    """Return a well-conditioned stream of random rows, with the columns and forms of `problem`."""
    n, source = problem.shape[1], RandomSource("control")
    window = 2 * n + 2
    calls = [*[ADD_ROW] * window, *[ADD_ROW, REMOVE_ROW, SOLVE] * _CONTROL_STEP_COUNT]
    m = len(calls) if problem.has_form("incremental") else window + _CONTROL_STEP_COUNT
    stream_form = problem.forms[0]
    arrays = {"window": window, "expanding": True, "calls": calls}
    control = replace(problem, arrays={"A": problem.A, "b": problem.b}, forms=()).replace_arrays(
        A=source.draw_integers(99, m, n), b=source.draw_integers(99, m)
    )
    control = control.add_form(stream_form, {name: arrays[name] for name in stream_form.arrays})
    return add_neutral_forms(control, contract)


def _confirm_schedule(
    fault: ScheduleFault, statement: str, failure: Failure, experiments: Experiments
) -> Evidence | None:
    if not _matches_schedule(fault, failure, None, experiments):
        return None
    measurement = experiments.measure_answer(_create_control(failure.problem, experiments.contract))
    controls = experiments.list_failures(measurement) if measurement else []
    if not (controls and _matches_schedule(fault, controls[0], None, experiments)):
        return None
    return Evidence(
        statement,
        "Judged as the fit to those rows, no step fails: on the example, and on a longer stream of "
        "random rows.",
    )


def _create_schedule_cause(variant: str, title: str, statement: str, fault: ScheduleFault) -> Cause:
    confirm = partial(_confirm_schedule, fault, statement)
    return Cause("other-rows", title, confirm, partial(_matches_schedule, fault), variant=variant)


def _isolate_step(problem: Problem, step: int) -> Problem:
    """Return the stream that has only the rows of `step`, and so removes none."""
    assert problem.schedule
    rows = problem.schedule.get_rows(step)
    if problem.has_form("incremental"):
        rows = np.append(rows, step)
    return problem.replace_arrays(**problem.take_rows(rows))


def _find_history_contract(failure: Failure, experiments: Experiments) -> Contract | None:
    """Return the strongest history-dependent contract that explains `failure`, if there is one.

    The whole result must be within that contract, and the failed step's rows must pass alone. So
    must the same steps on random rows of equal size, or else the fault is in the bookkeeping.
    """
    contract, problem = experiments.contract, failure.problem
    failed_step = _find_failed_step(failure, contract)
    if not failed_step or problem.has_form("expanding"):
        return None
    reference = failed_step.measurement.reference
    if reference.rank < reference.n:  # History has no bound there, so it would explain anything.
        return None
    isolated = _isolate_step(problem, failed_step.step)
    if len(isolated.b) == len(problem.b) or experiments.get_status(isolated) != "pass":
        return None
    source, (m, n) = RandomSource("equal rows"), problem.shape
    equal_rows = problem.replace_arrays(A=source.draw_normal(m, n), b=source.draw_normal(m))
    if not experiments.is_cleared(equal_rows):
        return None
    for accuracy in dict.fromkeys((contract.accuracy, "squared")):
        relaxed = contract.replace(history_dependent=True, accuracy=accuracy)
        if not failure.measurement.get_verdict(relaxed).failed:
            return relaxed
    return None


def _confirm_history(failure: Failure, experiments: Experiments) -> Evidence | None:
    contract = experiments.contract
    if not (relaxed := _find_history_contract(failure, experiments)):
        return None
    # A solver that is wrong whenever it removes a row would pass the same experiment.
    if experiments.get_status(_create_control(failure.problem, contract)) != "pass":
        return None
    is_enough = relaxed.accuracy == contract.accuracy
    flags = "--history-dependent" if is_enough else "--history-dependent --accuracy squared"
    return Evidence(
        f"Rows that have been removed leave an error behind, which {flags} allows.",
        "The failed step passes when its rows are the whole stream, and no step fails when all "
        "the rows are random and of equal size.",
        relaxation=Relaxation("history_dependent", True) if is_enough else None,
    )


STREAM_CAUSES = (
    _create_schedule_cause(
        "never-removed",
        "never removes a row",
        "Each step is the fit to all the rows so far: no row is removed.",
        _ignore_removals,
    ),
    _create_schedule_cause(
        "longer-window",
        "its window is one row too long",
        "Each step is the fit to the last window + 1 rows.",
        partial(_change_window, change=1),
    ),
    _create_schedule_cause(
        "shorter-window",
        "its window is one row too short",
        "Each step is the fit to the last window - 1 rows.",
        partial(_change_window, change=-1),
    ),
    _create_schedule_cause(
        "lag",
        "lags by one row",
        "Row i of the result is the fit that belongs to row i - 1.",
        partial(_shift_results, lag=1),
    ),
    _create_schedule_cause(
        "lead",
        "looks one row ahead",
        "Row i of the result is the fit that belongs to row i + 1.",
        partial(_shift_results, lag=-1),
    ),
    Cause(
        "removed-rows",
        "loses accuracy to rows that it has removed",
        _confirm_history,
        lambda failure, _, experiments: bool(_find_history_contract(failure, experiments)),
    ),
)
