"""The tables of a comparison. Each has a row for each solver, so its width is bounded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lsqcheck_properties.checks.guarantees import GUARANTEE_TITLES
from lsqcheck_properties.checks.verdict import STATUS_MARKS
from lsqcheck_reports.formatting import escape_control_characters, format_two_digits
from lsqcheck_reports.messages.finding import format_frequency
from lsqcheck_reports.messages.run import (
    describe_accuracy,
    format_solver_name,
    get_headline,
    is_narrowed,
)
from lsqcheck_reports.model import Counts, DigitsRow, ErrorRatio, Results

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))


class Cell(NamedTuple):
    """The text of a cell, and the status that gives its colour, if any."""

    text: str = "–"
    status: str = ""


class Table(NamedTuple):
    """`rows` has the name and the cells of each solver, in the order of the reports."""

    title: str
    headings: list[str]
    rows: list[tuple[str, list[Cell]]]
    caption: str = ""


def build_comparison_tables(reports: Sequence[Results]) -> list[Table]:
    """Return the tables of verdicts, digits, error ratios, coverage and guarantees."""
    tables = [_build_verdict_table(reports)]
    if reports[0].data:
        tables.append(_build_data_table(reports))
    else:
        tables += [_build_digits_table(reports), _build_ratio_table(reports)]
        tables += [_build_coverage_table(reports), _build_guarantee_table(reports)]
    return [table for table in tables if table.headings]


def list_failures(report: Results) -> list[str]:
    """Return a line for each reason that a solver did not pass."""
    lines = [
        f"{escape_control_characters(finding.title)} ({format_frequency(finding)})"
        for finding in report.findings
    ]
    if report.accuracy and report.has_accuracy_loss:
        lines.append(f"loss of accuracy: {describe_accuracy(report.accuracy)}")
    return lines if lines or report.ok else [get_headline(report).reason]


def get_short_name(report: Results) -> str:
    """Return the name of a solver, without its library's version."""
    return escape_control_characters(report.solver.name)


def _build_verdict_table(reports: Sequence[Results]) -> Table:
    """Return a table of each solver's verdict, answer counts and time per solve."""
    has_unjudged = any(report.unsupported + report.not_run for report in reports)
    counts = ["passed", "failed", "undecided", *(["not judged"] if has_unjudged else [])]
    rows = []
    for report in reports:
        values = report.counts.passed, report.counts.failed, report.counts.undecided
        cells = [Cell(f"{value:,}") for value in (*values, report.unsupported + report.not_run)]
        cells = [_get_verdict_cell(report), *cells[: len(counts)], _get_time_cell(report)]
        rows.append((format_solver_name(report), cells))
    return Table("Verdicts", ["verdict", *counts, "time/solve"], rows)


def _get_verdict_cell(report: Results) -> Cell:
    """Return a cell with the verdict of `report`, marked if its contract was narrowed."""
    verdict = get_headline(report).verdict
    status = {"PASS": "pass", "FAIL": "fail"}.get(verdict, "undecided")
    return Cell(f"{verdict} (narrowed)" if is_narrowed(report) else verdict, status)


def _get_time_cell(report: Results) -> Cell:
    """Return a cell with the time per solve and its unit, or a dash if it is unknown."""
    if not (seconds := report.seconds_per_solve):
        return Cell()
    unit, size = next((pair for pair in _TIME_UNITS if seconds >= pair[1]), _TIME_UNITS[-1])
    return Cell(f"{format_two_digits(seconds / size)} {unit}")


def _build_data_table(reports: Sequence[Results]) -> Table:
    """Return the correct digits on each of the user's problems."""
    names = [escape_control_characters(result.name) for result in reports[0].data]
    rows = []
    for report in reports:
        cells = [Cell(f"{result.digits:.1f}", result.status) for result in report.data]
        rows.append((get_short_name(report), cells + [Cell()] * (len(names) - len(cells))))
    return Table("Correct digits of the worst coefficient", names, rows)


def _build_digits_table(reports: Sequence[Results]) -> Table:
    """Return a table of each solver's median and worst correct digits, by condition number."""
    edges = sorted({row.max_condition for report in reports for row in report.digits})
    rows = []
    for report in reports:
        by_edge = {row.max_condition: row for row in report.digits}
        rows.append(
            (get_short_name(report), [_get_digits_cell(by_edge.get(edge)) for edge in edges])
        )
    headings = [f"≤1e{math.log10(edge):.0f}" for edge in edges]
    return Table("Correct digits of x by condition number: median/worst", headings, rows)


def _get_digits_cell(row: DigitsRow | None) -> Cell:
    """Return a cell with the "median/worst" digits of `row`, or a dash for None."""
    return Cell(f"{row.median:.1f}/{row.worst:.1f}") if row else Cell()


def _build_ratio_table(reports: Sequence[Results]) -> Table:
    """Return the backward errors of each solver relative to those of the first."""
    ratios = [report.accuracy.ratios if report.accuracy else [] for report in reports]
    size_classes = list(dict.fromkeys(row.size_class for rows in ratios for row in rows))
    rows = [(get_short_name(reports[0]), [Cell("1")] * len(size_classes))]
    for report, solver_ratios in zip(reports[1:], ratios[1:], strict=True):
        by_class = {row.size_class: row for row in solver_ratios}
        cells = [_get_ratio_cell(by_class.get(size_class)) for size_class in size_classes]
        rows.append((get_short_name(report), cells))
    caption = (
        "Geometric means over the problems that both solvers pass; under 1 is more accurate. "
        "* marks a significant difference."
    )
    return Table("Backward error relative to the first solver", size_classes, rows, caption)


def _get_ratio_cell(row: ErrorRatio | None) -> Cell:
    """Return a cell with the ratio of `row`, starred if significant, or a dash for None."""
    if not row:
        return Cell()
    text = f"{format_two_digits(row.ratio)}{'*' if row.is_significant else ''}"
    return Cell(text, "fail" if row.exceeded else "")


def _build_coverage_table(reports: Sequence[Results]) -> Table:
    """Return a table of each solver's largest decided size and condition number, and outputs."""
    headings = ["rows", "columns", "condition number", "outputs judged"]
    rows = []
    for report in reports:
        cells = [Cell()] * len(headings)
        if coverage := report.coverage:
            cells = [Cell(f"{coverage.max_rows:,}"), Cell(f"{coverage.max_cols:,}")]
            cells += [
                Cell(format_two_digits(coverage.max_condition)),
                Cell(", ".join(coverage.outputs)),
            ]
        rows.append((get_short_name(report), cells))
    return Table("Decided up to", headings, rows)


def _build_guarantee_table(reports: Sequence[Results]) -> Table:
    """Return a table of each solver's status on each guarantee, and its rank cutoffs."""
    names = [name for name in GUARANTEE_TITLES if any(name in row.promises for row in reports)]
    rows = []
    for report in reports:
        cells = [_get_guarantee_cell(report.promises.get(name, Counts())) for name in names]
        cutoffs = [f"{cutoff.dropped:.0e}" for cutoff in report.cutoffs if cutoff.dropped]
        rows.append((get_short_name(report), [*cells, Cell(", ".join(cutoffs) or "–")]))
    return Table(
        "Guarantees, whether or not they are in the contract",
        [*(GUARANTEE_TITLES[name] for name in names), "rank cutoff"],
        rows,
        "✗ has the fraction of answers that missed one. The rank cutoff is the largest relative "
        "singular value that was dropped.",
    )


def _get_guarantee_cell(counts: Counts) -> Cell:
    """Return a cell with the status mark of `counts` and any percentage of failures."""
    if counts.status == "untested":
        return Cell()
    text = STATUS_MARKS[counts.status]
    if counts.failed:
        percentage = 100 * counts.failed / (counts.failed + counts.passed)
        text += f" {percentage:.0f}%" if percentage >= 1 else " <1%"
    return Cell(text, counts.status)
