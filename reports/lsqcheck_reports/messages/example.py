"""An example as text: its input, the returned and the exact outputs, and its checks."""

import math
from typing import NamedTuple

from lsqcheck_properties.checks.verdict import CHECKS, STATUS_MARKS, THEOREM_1_CHECKS
from lsqcheck_properties.model.dtypes import as_columns
from lsqcheck_reports.formatting import (
    escape_control_characters,
    format_decimal,
    format_entry,
    format_vector,
)
from lsqcheck_reports.messages.problem import format_problem_lines, list_companion_problems
from lsqcheck_reports.model import CheckRow, Example

_MAX_COMPANIONS = 3
_RATIO_DIGITS = 6
# Smaller relative singular values are rounding noise in the float64 SVD that computed them.
_SINGULAR_VALUE_RESOLUTION = 1e-15
_LEADING_SINGULAR_VALUES, _TRAILING_SINGULAR_VALUES = 4, 5
_CONFIRMATIONS = {True: "  (confirmed by mpmath)", False: "  (but mpmath disagrees)", None: ""}


class OutputPair(NamedTuple):
    """An output's returned and exact value as text; either is empty if there is none."""

    name: str
    returned: str
    exact: str


def format_example_lines(example: Example, include_previous: bool = True) -> list[str]:
    """Return the input, the outputs, the failed check and any traceback, for a terminal."""
    lines = [
        *format_input_lines(example, include_previous),
        describe_step(example),
        *format_answer_lines(example),
        *describe_ratios(example),
        describe_failed_check(example),
        *format_error_lines(example),
        describe_warning(example),
    ]
    return [line for line in lines if line]


def format_input_lines(example: Example, include_previous: bool = True) -> list[str]:
    """Return the arrays of the problem, and of the others that the failure depends on."""
    if example.problem.construction:
        return []
    lines = format_problem_lines(example.problem.to_problem())
    for heading, problem in list_companion_problems(example, include_previous)[-_MAX_COMPANIONS:]:
        if problem_lines := format_problem_lines(problem):
            lines += [f"{heading}:", *problem_lines]
        else:
            lines.append(f"{heading} is too large to show")
    return lines


def describe_step(example: Example) -> str:
    """Return which step of a stream the outputs belong to, and which rows it fits."""
    if example.step is None or not (schedule := example.problem.to_problem().schedule):
        return ""
    rows = schedule.get_rows(example.step).tolist()
    is_contiguous = len(rows) > 1 and rows[-1] - rows[0] == len(rows) - 1
    row_text = f"{rows[0]} to {rows[-1]}" if is_contiguous else format_vector(rows)
    label = "Last step" if example.returned is None else "First wrong step"
    return f"{label}: {example.step}, the fit to rows {row_text} (counted from 0)"


def list_output_pairs(example: Example) -> list[OutputPair]:
    """Return x, followed by the pairs of `list_auxiliary_pairs`."""
    has_arrays = not example.problem.construction
    has_several_rhs = has_arrays and as_columns(example.problem.to_problem().b).shape[1] > 1
    suffix = "" if has_arrays else " (the first entries)"
    x_pair = OutputPair(
        f"x (column {example.column + 1} of b)" if has_several_rhs else "x",
        "" if example.returned is None else format_vector(example.returned) + suffix,
        "" if example.rank is None else format_vector(example.exact) + suffix,
    )
    return [x_pair, *list_auxiliary_pairs(example)]


def list_auxiliary_pairs(example: Example) -> list[OutputPair]:
    """Return the intercept, the residual norm and each wrong auxiliary output."""
    pairs = []
    if example.intercept:
        returned, exact = example.intercept
        returned_text = "" if returned is None else format_entry(returned)
        pairs.append(OutputPair("intercept", returned_text, format_entry(exact)))
    if example.residuals:
        has_forms = example.problem.construction or example.build_judged_problem().forms
        name = "square root of the objective" if has_forms else "residual ‖b - Ax‖"
        pairs.append(OutputPair(name, *example.residuals))
    return pairs + [OutputPair(CHECKS[name].title, *pair) for name, pair in example.extras.items()]


def format_answer_lines(example: Example) -> list[str]:
    """Return a line for the returned x, one for the exact x, and one for each other output."""
    x_pair, *other_pairs = list_output_pairs(example)
    lines = []
    if x_pair.returned:
        lines.append(f"returned {x_pair.name} = {x_pair.returned}")
    if x_pair.exact:
        label = "exact   " if x_pair.returned else "exact"
        lines.append(f"{label} {x_pair.name} = {x_pair.exact}{_CONFIRMATIONS[example.confirmed]}")
    for name, returned, exact in other_pairs:
        returned_part = f"{returned} returned, " if returned else ""
        lines.append(f"{name}: {returned_part}{exact} exact")
    return lines


def describe_ratios(example: Example) -> list[str]:
    """Return a sentence for each wrong output that is a constant multiple of its exact value."""
    return [
        f"Ratio of returned to exact {CHECKS[name].title if name in CHECKS else name}: "
        f"{_format_ratio(ratio)}"
        for name, ratio in example.ratios.items()
    ]


def _format_ratio(ratio: float) -> str:
    """Format `ratio` with enough digits to tell it from 1."""
    leading_digits = max(-math.floor(math.log10(abs(ratio - 1) or 1)), 0)
    return format_decimal(ratio, max(_RATIO_DIGITS, leading_digits + 2))


def format_error_lines(example: Example) -> list[str]:
    """Return the last frames of the traceback, and then the message of the failed call."""
    lines = [f"  {escape_control_characters(frame)}" for frame in example.traceback]
    if lines:
        lines.insert(0, "Traceback (most recent call last):")
    if example.message:
        lines.append(escape_control_characters(example.message))
    return lines


def describe_failed_check(example: Example) -> str:
    """Return the statuses of Theorem 1 if it shows the failure, or the first failed check."""
    statuses = {row.name: row.status for row in example.checks}
    theorem_statuses = [statuses[name] for name in THEOREM_1_CHECKS if name in statuses]
    if len(theorem_statuses) == len(THEOREM_1_CHECKS) and "fail" in theorem_statuses:
        terms = [
            f"{STATUS_MARKS[statuses[name]]} {CHECKS[name].title}" for name in THEOREM_1_CHECKS
        ]
        return f"Theorem 1: {', '.join(terms)}"
    for row in list_measured_checks(example):
        if row.status == "fail" and row.name not in example.extras:
            title = f"{STATUS_MARKS['fail']} {get_check_title(row)}"
            return f"{title}: the error is {row.defect:.2g}, and the bound is {row.limit:.2g}"
    return ""


def describe_warning(example: Example) -> str:
    """Return a sentence that quotes the solver's warning in `example`, or "" if it has none."""
    if not example.warning:
        return ""
    return f"The solver warned: {escape_control_characters(example.warning)}"


def describe_provenance(example: Example) -> str:
    """Return how the exact solution was verified."""
    if example.rank is None:
        return ""
    if example.problem.construction:
        return "The exact solution is known by construction."
    if example.confirmed is None:
        return "The exact solution is free of rounding error."
    if example.confirmed:
        return "The exact solution is free of rounding error, and mpmath confirms it."
    return "mpmath disagrees with the exact solution. Please report this bug in lsqcheck."


def list_measured_checks(example: Example) -> list[CheckRow]:
    """Return the checks that compared an error with a bound."""
    return [
        row for row in example.checks if row.defect or row.limit or row.name in THEOREM_1_CHECKS
    ]


def get_check_title(row: CheckRow) -> str:
    """Return the title of the check in `row`, with ", columns scaled" if `row.scaled`."""
    title = CHECKS[row.name].title
    return f"{title}, columns scaled" if row.scaled else title


def describe_spectrum(example: Example) -> str:
    """Return the relative singular values, and whether the cutoff leaves the rank well defined."""
    rank = example.rank
    if not rank or not example.singular_values:
        return ""
    values = [
        f"{value:.3g}"
        if value > _SINGULAR_VALUE_RESOLUTION
        else f"under {_SINGULAR_VALUE_RESOLUTION}"
        for value in example.singular_values
    ]
    values[rank:] = ["0"] * (len(values) - rank)
    if len(values) > _LEADING_SINGULAR_VALUES + 1 + _TRAILING_SINGULAR_VALUES:
        values[_LEADING_SINGULAR_VALUES:-_TRAILING_SINGULAR_VALUES] = ["…"]
    text = f"Relative to the largest, the singular values are {', '.join(values)}."
    if not example.cutoff:
        return f"{text} In exact arithmetic there is no cutoff."
    numerical_rank = rank if example.well_posed else "not well defined"
    return (
        f"{text} A solver may treat those under {example.cutoff:.2g} as zero, so the numerical "
        f"rank is {numerical_rank}."
    )
