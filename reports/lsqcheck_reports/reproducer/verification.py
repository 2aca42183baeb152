"""The statements of a Python reproducer that follow the call, and verify its result."""

import math
from decimal import ROUND_UP, Context, Decimal
from typing import Any

import numpy as np

from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.model.dtypes import PRECISIONS, Array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.spectrum import compute_column_exponents
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_reports.model import CheckRow, Example, ExpectedOutput, Finding
from lsqcheck_reports.model.problem import decode_array
from lsqcheck_reports.reproducer.source import list_used_names, render_snippet, render_template

# An error that exceeds its bound by less than this factor needs the bound in more digits.
_CLEAR_RATIO = 1.2
_BOUND_DIGITS, _PRECISE_BOUND_DIGITS = 2, 8


def render_verification(finding: Finding, min_norm: bool, returns_mapping: bool | None) -> str:
    """Return the statements that exit with status 1 if the variable `result` is wrong.

    After a crash, a timeout or an exception, a call that merely returns is not enough: another
    build of the solver may print an error and return, so its x is verified too.
    """
    example, problem = finding.example, finding.example.build_judged_problem()
    rows = _select_checks(finding)
    outputs = [CHECKS[row.name].output for row in rows]
    if any(outputs) or example.intercept:
        returns_mapping = True
    whole_problem = example.problem.to_problem()
    # The result of an incremental solver's last call is that of one step; others have them all.
    has_step_axis = example.step is not None and not whole_problem.has_form("incremental")
    step_index = f"[{example.step}]" if has_step_axis else ""
    context = _build_context(example, problem, min_norm)
    sections = [
        render_template(
            "read_result.py.jinja",
            symptom=finding.symptom,
            returns_mapping=returns_mapping,
            step_index=step_index,
            x_shapes=_list_valid_x_shapes(whole_problem if has_step_axis else problem),
            output_shapes={} if has_step_axis else _list_valid_output_shapes(problem),
            checks_x=not any(outputs),
            checks_finite=not finding.list_failed_checks(),
            **context,
        )
    ]
    if any(outputs):
        sections += [
            _render_output_comparison(output, example.expected[row.name], problem, step_index)
            for row, output in zip(rows, outputs, strict=True)
            if output
        ]
    elif rows:
        sections.append(_render_exact_checks(rows, example, problem, context))
    return "\n\n".join(section for section in sections if section)


def _select_checks(finding: Finding) -> list[CheckRow]:
    """Return the failed check that is easiest to explain, or else the acceptance checks."""
    example, rows = finding.example, finding.list_failed_checks()
    if not rows:
        return example.acceptance
    rows = [row for row in rows if row.column == example.column] or rows
    row = next((row for row in rows if row.defect > _CLEAR_RATIO * row.limit), rows[0])
    if example.problem.dtype == "rational" and row.name == "minimal-residual":
        # A difference of two rounded norms can hide an error, and no error is allowed here.
        return [CheckRow("projection", "fail", row.defect, 0, row.column, scaled=False)]
    return [row]


def _build_context(example: Example, problem: Problem, min_norm: bool) -> dict[str, Any]:
    """Return the variables of the templates, and of the snippets of checks and forms.

    `intercept_size` is the number of unknowns before x: the intercept, or the fixed effects. It and
    `rank` count twice for a complex problem, which becomes a real one of twice the size.
    """
    is_complex, is_rational = PRECISIONS[problem.dtype].is_complex, problem.dtype == "rational"
    part_count, rank, batch = 2 if is_complex else 1, example.rank or 0, problem.batch
    standard_form = problem.to_standard_form()
    return {
        "x_dtype": "complex" if is_complex else "object" if is_rational else "float",
        "x_shape": (*problem.batch_shape, problem.shape[1], *problem.b.shape[1:]),
        "is_complex": is_complex,
        "is_rational": is_rational,
        "is_unique": rank == standard_form.A.shape[1] or standard_form.is_constrained,
        "min_norm": min_norm,
        "rank": rank * part_count,
        "has_intercept": bool(example.intercept),
        "intercept_size": part_count * (standard_form.A.shape[1] - problem.shape[1]),
        "intercept_index": _get_flat_rhs_index(example, problem),
        "batch_arrays": [name for name, array in problem.arrays.items() if array.ndim],
        "batch_index": batch.position if batch else None,
        "rhs_index": example.column if problem.b.ndim == 2 and problem.b.size else None,
    }


def _get_flat_rhs_index(example: Example, problem: Problem) -> int:
    """Return the index of the example's right-hand side among those of its whole batch."""
    position = problem.batch.position if problem.batch else 0
    return position * math.prod(problem.b.shape[1:]) + example.column


def _list_valid_x_shapes(problem: Problem) -> list[tuple[int, ...]]:
    """Return the shapes that x may have: for one right-hand side, a vector or a column."""
    shape = (*problem.batch_shape, *problem.x_shape)
    if problem.b.ndim == 1:
        return [shape, (*shape, 1)]
    return [shape, shape[:-1]] if shape[-1] == 1 else [shape]


def _list_valid_output_shapes(problem: Problem) -> dict[str, list[tuple[int, ...]]]:
    """Return the shapes that each output of a fixed shape may have, without axes of length 1."""
    shapes = {name: spec.get_shape(problem) for name, spec in OUTPUTS.items()}
    valid_shapes = {}
    for name, shape in (shapes | {"intercept": problem.b.shape[1:]}).items():
        if shape is not None:
            squeezed = tuple(size for size in (*problem.batch_shape, *shape) if size != 1)
            valid_shapes[name] = [squeezed]
            if len(squeezed) > 1:
                valid_shapes[name].append((math.prod(squeezed),))
    return valid_shapes


def _render_output_comparison(
    name: str, expected: ExpectedOutput, problem: Problem, step_index: str
) -> str:
    """Return the statements that compare the auxiliary output `name` with its exact entries."""
    spec = OUTPUTS[name]
    kind = spec.get_dtype(problem.b.dtype).kind
    is_rational = kind == "O"
    exact = expected.exact
    if not is_rational:
        is_complex = any(isinstance(entry, list) for entry in exact)
        exact = decode_array(name, exact, "complex128" if is_complex else "float64").tolist()
    below, above = (
        [_round_bound(float(bound), _PRECISE_BOUND_DIGITS // 2) for bound in bounds]
        for bounds in (expected.below, expected.above)
    )
    indices, row_indices = expected.indices, None
    if "rows" in (spec.axes or ()) and (row_indices := problem.row_indices) is not None:
        # The solver may return every row, or only those that it fitted.
        row_size = math.prod(spec.get_shape(problem) or ()) // len(problem.b)
        fitted_entries = np.arange(len(problem.b) * row_size).reshape(-1, row_size)[row_indices]
        indices = indices and np.searchsorted(fitted_entries.ravel(), indices).tolist()
    return render_template(
        "compare_output.py.jinja",
        spec=spec,
        dtype={"O": "object", "c": "complex"}.get(kind, "float"),
        step_index=step_index,
        is_rational=is_rational,
        batch_index=problem.batch.position if problem.batch else None,
        batch_shape=problem.batch_shape,
        indices=indices,
        row_indices=row_indices,
        shape=spec.get_shape(problem),
        exact=exact,
        has_undefined=any(entry != entry for entry in exact),
        below=below,
        above=above,
    )


def _render_exact_checks(
    rows: list[CheckRow], example: Example, problem: Problem, context: dict[str, Any]
) -> str:
    """Return the statements that reduce the problem to standard form, and measure x exactly."""
    steps = [form.reproducer_step for form in problem.forms]
    input_steps = [render_snippet(step.on_inputs, **context) for step in steps if step.on_inputs]
    fraction_steps = [
        render_snippet(step.on_fractions, **context) for step in steps if step.on_fractions
    ]
    checks = []
    for row in rows:
        digits = (
            _PRECISE_BOUND_DIGITS if 0 < row.defect < _CLEAR_RATIO * row.limit else _BOUND_DIGITS
        )
        snippet = render_snippet(CHECKS[row.name].snippet, **context)
        checks.append((CHECKS[row.name], _round_bound(row.limit, digits), snippet))
    standard_form = problem.to_standard_form()
    row_count = len(standard_form.A) - standard_form.penalty_row_count
    indicators = standard_form.A[:row_count, : standard_form.indicator_column_count]
    intercept = [example.intercept[1]] if example.intercept else []
    return render_template(
        "check_x.py.jinja",
        x_exact=np.ravel(np.array(intercept + example.exact, dtype=object)).tolist(),
        input_steps=input_steps,
        fraction_steps=fraction_steps,
        row_indices=_get_fitted_rows(example, standard_form.row_indices),
        row_axis_counts={
            name: spec.axes.count("rows")
            for name, spec in problem.array_specs.items()
            if "rows" in spec.axes
        },
        indicators=(indicators != 0).astype(int).tolist() if indicators.size else None,
        is_constrained=standard_form.is_constrained,
        column_exponents=_get_column_exponents(problem) if rows[0].scaled else None,
        checks=checks,
        names=list_used_names("\n".join([*fraction_steps, *(check[2] for check in checks)])),
        **context,
    )


def _get_fitted_rows(example: Example, complete_rows: Array | None) -> list[int] | None:
    """Return the indices of the fitted rows in the script's arrays, or None if they are all.

    `complete_rows` are the indices within the judged problem that have no missing value.
    """
    problem = example.problem.to_problem()
    if example.step is None or not (schedule := problem.schedule):
        return None if complete_rows is None else list(complete_rows.tolist())
    # The script's arrays hold only the rows that some step adds.
    rows = (np.cumsum(schedule.is_added) - 1)[schedule.get_rows(example.step)]
    return list((rows if complete_rows is None else rows[complete_rows]).tolist())


def _get_column_exponents(problem: Problem) -> list[int]:
    """Return the power of two by which the judge scales each column of the real standard form."""
    A, _ = problem.to_standard_form().apply_weights()
    exponents = [exponent or 0 for exponent in compute_column_exponents(A)]
    return list(np.repeat(exponents, 2 if np.iscomplexobj(A) else 1).tolist())


def _round_bound(bound: float, digits: int) -> float:
    """Round an error bound up to `digits` significant digits."""
    return float(Context(prec=digits, rounding=ROUND_UP).plus(Decimal(repr(bound))))
