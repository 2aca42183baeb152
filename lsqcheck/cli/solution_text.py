"""The summary of `lsqcheck solve`, as terminal text. No number is wrapped or truncated."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from rich.text import Text

from lsqcheck_reports.formatting import escape_control_characters, format_count, format_table

type _Summary = dict[str, Any]

_MAX_LISTED_COLUMNS = 50
_TEST_STATISTIC_DIGITS = 4
_CONSTRAINT_TITLES = {"nonnegative": "x >= 0", "bounds": "bounds on x", "equality": "Cx = d"}


def render_solution(summary: _Summary) -> Iterator[Text]:
    """Yield the lines for a document from `summarize_fit`."""
    summary = summary | summary.get("fractions", {})
    row_count, column_count = summary["shape"]
    title = f"{row_count:,} x {column_count:,}, rank {summary['rank']:,}"
    if "response" in summary:
        title = f"{summary['response']} fitted to {title}"
    yield Text(escape_control_characters(f"{summary['name']}: {title}"), style="bold")
    if forms := _describe_forms(summary):
        yield Text(f"with {', '.join(forms)}")
    for note in summary["notes"]:
        yield Text(escape_control_characters(note), style="dim")
    yield Text()
    heading, *body = _align_numbers(_tabulate_coefficients(summary))
    yield Text(heading, style="bold")
    yield from map(Text, [*body, "", *_align_numbers(_tabulate_statistics(summary))])
    if remarks := _list_remarks(summary):
        yield from map(Text, ["", *map(escape_control_characters, remarks)])


def _describe_forms(summary: _Summary) -> list[str]:
    """Return a phrase for each model option in `summary`, such as weights or a ridge penalty."""
    forms = []
    if "weighted_rows" in summary:
        zero_count = summary["shape"][0] - summary["weighted_rows"]
        forms.append(f"weights ({zero_count:,} of them zero)" if zero_count else "weights")
    if "observations" in summary:
        forms[-1] = f"frequency {forms[-1]} for {summary['observations']:,} observations"
    if "gls" in summary:
        forms.append("an error covariance")
    if "fixed_effects" in summary:
        forms.append(f"fixed effects of rank {summary['fixed_effects']:,}")
    if "incomplete_rows" in summary:
        forms.append(f"{format_count(summary['incomplete_rows'], 'incomplete row')} dropped")
    if "clusters" in summary:
        forms.append(f"standard errors for {format_count(summary['clusters'], 'cluster')}")
    elif summary.get("covariance_type", "classical") != "classical":
        forms.append(f"{summary['covariance_type']} standard errors")
    if "ridge" in summary:
        forms.append(f"a ridge penalty of {_format_number(summary['ridge'])}")
    if "constraints" in summary:
        forms.append(_CONSTRAINT_TITLES[summary["constraints"]])
    return forms


def _list_remarks(summary: _Summary) -> list[str]:
    """Return sentences on rank deficiency, and on statistics that do not apply."""
    remarks = []
    if dependent := [summary["columns"][j] for j in summary["dependent_columns"]]:
        names = ", ".join(dependent[:_MAX_LISTED_COLUMNS])
        if len(dependent) > _MAX_LISTED_COLUMNS:
            names += f" and {len(dependent) - _MAX_LISTED_COLUMNS:,} more"
        remarks.append(f"Dependent on earlier columns: {names}")
        if "ridge" in summary:
            remarks.append("The ridge penalty makes the solution unique.")
        elif "constraints" not in summary:
            remarks.append("Many solutions fit equally well; this is the minimum-norm solution.")
        elif summary["constraints"] != "equality":
            remarks.append("Other solutions within the bounds may fit equally well.")
    if "response" in summary and "standard_errors" not in summary:
        if summary["intercept"]:
            remarks.append("The intercept is neither penalised nor constrained.")
        remarks.append("Standard errors do not hold under a ridge penalty or constraints.")
    return remarks


def _tabulate_coefficients(summary: _Summary) -> list[list[str]]:
    """Return a heading row, and a row for each coefficient."""
    x = [row if isinstance(row, list) else [row] for row in summary["x"]]
    rhs_count = len(x[0])
    headings = ["coefficient"] if rhs_count == 1 else [f"for b{k + 1}" for k in range(rhs_count)]
    rows = [
        [name, *map(_format_number, values)]
        for name, values in zip(summary["columns"], x, strict=True)
    ]
    if "standard_errors" in summary:
        headings += ["standard error", "t", "p"]
        for j, row in enumerate(rows):
            if not summary["estimable"][j]:
                row += ["not estimable", "", ""]
                continue
            row.append(_format_number(summary["standard_errors"][j]))
            for value in (summary["t_values"][j], summary["p_values"][j]):
                row.append("undefined" if value is None else f"{value:.{_TEST_STATISTIC_DIGITS}g}")
    return [["", *headings], *rows]


def _tabulate_statistics(summary: _Summary) -> list[list[str]]:
    """Return a (name, value) row for each statistic of the whole fit."""
    prefix = "weighted " if "weighted_rows" in summary else ""
    rows = [[f"{prefix}residual sum of squares", _format_number(summary["rss"])]]
    if "residual_sd" in summary:
        rows.append(["residual standard deviation", _format_number(summary["residual_sd"])])
        rows.append(["degrees of freedom", f"{summary['degrees_of_freedom']:,}"])
    if "r_squared" in summary:
        suffix = "" if summary["intercept"] or "fixed_effects" in summary else ", uncentred"
        rows.append([f"{prefix}R-squared{suffix}", _format_number(summary["r_squared"])])
    if "adjusted_r_squared" in summary:
        rows.append(["  adjusted", _format_number(summary["adjusted_r_squared"])])
    title = "condition number"
    row_count, column_count = summary["shape"]
    if summary["rank"] < min(row_count, column_count + summary.get("fixed_effects", 0)):
        title += " of the nonzero part"
    if "ridge" in summary:
        title += ", without the ridge"
    rows.append([title, _format_condition(summary["condition_number"])])
    rows.append(["  after column scaling", _format_condition(summary["scaled_condition_number"])])
    if "certified" in summary:
        differing = ", ".join(summary["certified"]["differing"])
        agreement = f"differ in {differing}" if differing else "all agree to 14 digits or more"
        rows.append(["NIST's certified values", agreement])
    return rows


def _format_condition(condition_number: float) -> str:
    """Return `condition_number` to three digits, or "above 1e+308" if it is not finite."""
    return f"{condition_number:.3g}" if math.isfinite(condition_number) else "above 1e+308"


def _format_number(value: Decimal | str | list[Any] | dict[str, Any] | None) -> str:
    """Return a summary's number, fraction, complex number or list of them as text."""
    if isinstance(value, list):
        return "  ".join(map(_format_number, value))
    if isinstance(value, dict):
        real, imag = _format_number(value["real"]), _format_number(value["imag"])
        return f"{real} + {imag}i".replace("+ -", "- ")
    return "undefined" if value is None else str(value).lower()


def _align_numbers(rows: list[list[str]]) -> list[str]:
    """Return the lines of a table whose columns after the first leave room for a minus sign."""
    padded = [
        [
            escape_control_characters(name),
            *(cell if cell.startswith("-") else f" {cell}" for cell in cells),
        ]
        for name, *cells in rows
    ]
    return format_table(padded, justify="left")
