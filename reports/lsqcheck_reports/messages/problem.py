"""A problem as text. The layout follows from the axes of its arrays."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from lsqcheck_properties.model.contract import FIELD_SPECS
from lsqcheck_properties.model.dtypes import Array, as_columns
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.streams import Schedule
from lsqcheck_reports.formatting import format_entry, format_table, format_vector
from lsqcheck_reports.model import Example
from lsqcheck_reports.model.problem import encode_array

_MAX_TERMINAL_ROWS, _MAX_TERMINAL_COLUMNS = 8, 7
_MAX_TERMINAL_CALLS = 20
# A smaller condition number says nothing of a failure, and a larger one is not resolved in float64.
_MIN_SHOWN_KAPPA, _MAX_SHOWN_KAPPA = 100, 1e16


class Grid(NamedTuple):
    """The entries of the arrays that have one row for each observation, and the other arrays as
    `name = value`."""

    blocks: dict[str, list[list[str]]]
    assignments: list[str]
    is_truncated: bool


def describe_problem(example: Example) -> str:
    """Return the size and kind of a problem, as in "3x2, rank 1, float32, fortran layout"."""
    if construction := example.problem.construction:
        return construction.describe()
    problem = example.problem.to_problem()
    (m, n), batch, input_format = problem.shape, problem.batch, problem.input_format
    terms = [f"{m:,}x{n:,}"]
    if example.rank is not None and problem.size and not problem.schedule:
        standard_shape = problem.to_standard_form().A.shape  # The rank is that of this matrix.
        if standard_shape == (m, n):
            terms.append(f"rank {example.rank}")
        elif example.rank < standard_shape[1]:
            terms.append(f"rank {example.rank} for {standard_shape[1]} unknowns")
    if _MIN_SHOWN_KAPPA < example.kappa < _MAX_SHOWN_KAPPA:
        terms.append(f"condition number {example.kappa:.2g}")
    if problem.dtype != "float64":
        terms.append(problem.dtype)
    terms += [FIELD_SPECS[form.name].description for form in problem.forms]
    terms += replace(input_format, call_variants=()).get_labels()
    if input_format.call_variants:
        terms.append(f"call variants: {' + '.join(input_format.call_variants)}")
    if batch:
        terms.append(f"number {batch.position + 1} in a batch of {len(batch.other_members) + 1}")
    return ", ".join(terms)


def describe_objective(problem: Problem) -> str:
    """Return what x must do, as in "minimise Σ weightsᵢ |b - Ax|ᵢ², subject to x >= 0"."""
    model, loss = "Ax", "‖{residual}‖²"
    objectives = [form.objective for form in problem.forms]
    for objective in objectives:
        model, loss = objective.model or model, objective.loss or loss
    residual = " - ".join(["b", model, *(part.offset for part in objectives if part.offset)])
    penalties = [part.penalty for part in objectives if part.penalty]
    formula = " + ".join([loss.format(residual=residual), *penalties])
    conditions = [part.condition for part in objectives if part.condition]
    return ", ".join([f"minimise {formula}", *conditions])


def build_grid(problem: Problem, max_rows: int, max_columns: int) -> Grid:
    """Return the arrays of `problem` as text, each truncated to `max_rows` x `max_columns`."""
    blocks, assignments, is_truncated = {}, [], False
    for name, spec in problem.array_specs.items():
        array = problem.arrays[name]
        if not array.size:
            assignments.append(f"{name} is empty, with shape {array.shape}")
        elif spec.axes[:1] == ("rows",):
            corner = as_columns(array)[:max_rows, :max_columns]
            blocks[name] = [[format_entry(entry) for entry in row] for row in encode_array(corner)]
            is_truncated |= corner.size < array.size
        elif spec.kind != "switch":
            assignments.append(f"{name} = {_format_nested_array(array)}")
    return Grid(blocks, assignments, is_truncated)


def format_problem_lines(problem: Problem) -> list[str]:
    """Return the arrays side by side, or no lines if they are too large for a terminal."""
    if problem.has_form("incremental"):
        lines = format_incremental_calls(problem)
        return lines if len(lines) <= _MAX_TERMINAL_CALLS else []
    grid = build_grid(problem, _MAX_TERMINAL_ROWS, _MAX_TERMINAL_COLUMNS)
    column_count = sum(len(block[0]) for block in grid.blocks.values())
    if grid.is_truncated or column_count > _MAX_TERMINAL_COLUMNS:
        return []
    rows: list[list[str]] = []
    for first_part, *other_parts in zip(*grid.blocks.values(), strict=True):
        label = "" if rows else f"{' | '.join(grid.blocks)} ="
        rows.append([label, *first_part, *(cell for part in other_parts for cell in ("|", *part))])
    return format_table(rows) + grid.assignments


def format_incremental_calls(problem: Problem) -> list[str]:
    """Return a line for each call of an incremental problem, with its step and its row."""
    assert problem.schedule
    lines = []
    for step, method, row in list_incremental_calls(problem.schedule):
        row_arrays = [] if row is None else [problem.A[row], problem.b[row, ...]]
        arguments = [_format_nested_array(array) for array in row_arrays]
        if row is not None and problem.has_form("weights"):
            arguments.append(f"weight={_format_nested_array(problem.weights[row, ...])}")
        lines.append(f"{step}: {method}({', '.join(arguments)})")
    return lines


def list_incremental_calls(schedule: Schedule) -> list[tuple[int, str, int | None]]:
    """Return (step, method, index of its row) for each call that `schedule` makes."""
    calls: list[tuple[int, str, int | None]] = []
    for step, removed_row in enumerate(schedule.removed_rows.tolist()):
        if schedule.is_added[step]:
            calls.append((step, "add_row", step))
        elif schedule.is_solved[step]:
            calls.append((step, "solve", None))
        elif removed_row >= 0:
            calls.append((step, "remove_row", removed_row))
    return calls


def list_companion_problems(
    example: Example, include_previous: bool = True
) -> list[tuple[str, Problem]]:
    """Return (heading, problem) for the rest of the batch, and for the previous call."""
    if example.problem.construction:
        return []
    problem, companions = example.problem.to_problem(), []
    if batch := problem.batch:
        indices = [
            index for index in range(len(batch.other_members) + 1) if index != batch.position
        ]
        companions += [
            (f"number {index + 1} of the batch", Problem(arrays, problem.forms))
            for index, arrays in zip(indices, batch.other_members, strict=True)
        ]
    if example.before and include_previous:
        companions.append(("the previous call", example.before.to_problem()))
    return companions


def _format_nested_array(array: Array) -> str:
    """Format a scalar, a vector or a matrix on one line."""
    if array.ndim < 2:
        entries: Any = encode_array(array)
        return format_vector(entries) if array.ndim else format_entry(entries)
    rows = [_format_nested_array(row) for row in array[:_MAX_TERMINAL_ROWS]]
    if len(array) > _MAX_TERMINAL_ROWS:
        rows.append("…")
    return f"[{', '.join(rows)}]"
