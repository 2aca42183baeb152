"""An incremental fit: a sequence of calls of `add_row`, `remove_row` and `solve` on one object.

Each call is a row of the problem. Only a call of `add_row` uses that row's entries.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lsqcheck_properties.forms.stream_data import (
    LONG_STREAM_ROW_COUNT,
    create_stream_form,
    generate_stream_data,
)
from lsqcheck_properties.model.problem import ArraySpec, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.streams import ADD_ROW, REMOVE_ROW, SOLVE, Schedule

_MAX_REMOVAL_INDEX = 40
_MAX_SHRINK_CANDIDATES = 200


def _generate_calls(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return calls that add the rows of a stream, and remove rows once there are enough."""
    rows, responses = generate_stream_data(source, problem)
    n = rows.shape[1]
    min_row_count = source.choose((n + 1, n + 2, 2 * n + 2, n, 1))
    solve_probability, removal_probability = source.choose((0.3, 0.9)), source.choose((0.5, 0, 1))
    max_removal_index = source.choose((0, _MAX_REMOVAL_INDEX))
    calls, row_count = [], 0
    for _ in responses:
        calls.append(ADD_ROW)
        row_count += 1
        if row_count >= min_row_count and source.draw_boolean(solve_probability):
            calls.append(SOLVE)
        while row_count > min_row_count and source.draw_boolean(removal_probability):
            calls.append(REMOVE_ROW + source.draw_integer(0, max_removal_index))
            row_count -= 1
            if source.draw_boolean(solve_probability):
                calls.append(SOLVE)
    calls.append(SOLVE)
    if source.draw_boolean(0.2):  # A limit on the rows then still admits some sequences.
        calls = [*calls[: len(problem.b) - 1], SOLVE]
    is_added = np.equal(calls, ADD_ROW)
    A, b = np.zeros((len(calls), n)), np.zeros(len(calls))
    A[is_added], b[is_added] = rows[: is_added.sum()], responses[: is_added.sum()]
    return {"A": A, "b": b, "calls": calls}


def _list_shorter_sequences(problem: Problem) -> Iterator[Problem]:
    """Yield the sequence up to an earlier solve; then without a row, and without its removal.

    Every other call removes the same row as before, although that row's index may change.
    """
    assert problem.schedule
    schedule, steps = problem.schedule, np.arange(len(problem.b))
    selections = [steps[: step + 1] for step in np.flatnonzero(schedule.is_solved[:-1])]
    if len(steps) < LONG_STREAM_ROW_COUNT:
        selections += [
            np.setdiff1d(steps, [row, schedule.removal_steps[row]])
            for row in np.flatnonzero(schedule.is_added)
        ]
    for selection in selections[:_MAX_SHRINK_CANDIDATES]:
        calls = problem.calls.copy()
        for step in selection[schedule.removed_rows[selection] >= 0]:
            remaining_rows = np.intersect1d(schedule.get_rows(step), selection)
            calls[step] = REMOVE_ROW + np.searchsorted(remaining_rows, schedule.removed_rows[step])
        arrays = {**problem.take_rows(selection), "calls": calls[selection]}
        yield problem.replace_arrays(**arrays)


FORM = create_stream_form()(
    "incremental",
    {"calls": ArraySpec(("rows",), "label")},
    _generate_calls,
    lambda problem: {"calls": [*[ADD_ROW] * (len(problem.b) - 1), SOLVE]},
    objective=Objective(condition="over the rows that were added and not removed"),
    build_schedule=lambda arrays: Schedule.from_calls(arrays["calls"]),
    list_simplifications=_list_shorter_sequences,
)
