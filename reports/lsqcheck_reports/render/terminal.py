"""The summary for a terminal or a CI log. It is built as styled text, never as markup."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_reports.formatting import escape_control_characters, format_table
from lsqcheck_reports.messages import comparison, run
from lsqcheck_reports.messages.example import format_example_lines
from lsqcheck_reports.messages.finding import (
    describe_baseline_state,
    describe_flakiness,
    format_frequency,
    format_replay_command,
    list_advice,
    list_evidence,
)
from lsqcheck_reports.messages.problem import describe_problem
from lsqcheck_reports.model import AccuracyComparison, DataResult, Example, Finding, Results
from lsqcheck_reports.model.results import ACCURACY_CASE_PATH

_LABEL_STYLES = {"FAIL": "bold red", "WORSE": "bold red", "PASS": "bold green"}
_STATUS_STYLES = {"fail": "red", "pass": "green"}
_STATE_LABELS = {"new": "FAIL", "known": "KNOWN", "worse": "WORSE"}
_STATUS_DESCRIPTIONS = {
    "pass": "the answer is right, to within rounding",
    "undecided": "no check fails, but some cannot tell at this precision",
    "unsupported": "the solver refused the problem",
}
_MAX_COEFFICIENTS = 40
# These leave room for the names of the solvers in 80 columns.
_MAX_CELL_WIDTH, _MAX_HEADINGS_WIDTH = 30, 50


def render_summary(
    report: Results, output_directory: Path | None = None, suggest_infer: bool = True
) -> Text:
    """Render the verdict, findings and totals, with paths in `output_directory` if given."""
    header = [
        _render_labelled_line(*run.get_headline(report)),
        Text(f"Solver:   {run.format_solver_name(report)}, seed {report.seed}"),
        Text(f"Contract: {report.contract.describe()}"),
    ]
    sections = [header, *([*map(Text, _format_data_lines(result))] for result in report.data)]
    for finding in report.findings:
        sections.append(render_finding(finding))
        if output_directory:
            command = format_replay_command(output_directory / finding.case, report.solver)
            sections[-1].append(Text(f"  Replay:     {command}"))
        if output_directory and finding.state != "known":
            path = escape_control_characters(output_directory / finding.issue_path)
            sections[-1].append(Text(f"  Issue text: {path}"))
    if report.accuracy and report.has_accuracy_loss:
        sections.append(render_accuracy_loss(report.accuracy))
        if output_directory and report.accuracy.example:
            path = escape_control_characters(output_directory / ACCURACY_CASE_PATH)
            sections[-1].append(Text(f"  Case file: {path}"))
    sections.append(_render_footer(report, output_directory, suggest_infer))
    return Text("\n\n").join(Text("\n").join(section) for section in sections)


def _render_footer(
    report: Results, output_directory: Path | None, suggest_infer: bool
) -> list[Text]:
    """Return the last lines: totals, statements, notes and any path of the HTML report."""
    statements = [run.format_totals(report), *run.list_statements(report, suggest_infer)]
    lines = [*map(Text, statements)]
    lines += [_render_labelled_line("Note", note) for note in run.list_notes(report)]
    if output_directory:
        path = escape_control_characters(output_directory / "report.html")
        lines.append(Text(f"Report: {path}", "dim"))
    return lines


def render_finding(finding: Finding) -> list[Text]:
    """Render the title of a finding and, unless the baseline knows it, its cause and example."""
    details = [describe_baseline_state(finding)]
    if finding.state != "known":
        flakiness = describe_flakiness(finding)
        example_lines = format_example_lines(finding.example, include_previous=not flakiness)
        details += [
            *(f"{label}: {text}" for label, text in list_evidence(finding)),
            f"Smallest input found: {describe_problem(finding.example)}",
            *_indent_lines(example_lines),
            flakiness,
            *(f"{label}: {text}" for label, text in list_advice(finding)),
        ]
    title = f"{escape_control_characters(finding.title)} ({format_frequency(finding)})"
    heading = _render_labelled_line(_STATE_LABELS[finding.state], title)
    return [heading, *map(Text, _indent_lines(details))]


def render_accuracy_loss(accuracy: AccuracyComparison) -> list[Text]:
    """Render a failure of the accuracy gate as `render_finding` renders a finding."""
    details = run.list_accuracy_details(accuracy)
    if accuracy.example:
        details += _indent_lines(format_example_lines(accuracy.example.example))
    heading = _render_labelled_line("FAIL", f"loss of accuracy: {run.describe_accuracy(accuracy)}")
    return [heading, *map(Text, _indent_lines(details))]


def _format_data_lines(result: DataResult) -> list[str]:
    """Return the table of coefficients for one of the user's problems."""
    (m, n), coefficients = result.shape, result.coefficients
    worst = sorted(coefficients, key=lambda coefficient: coefficient.digits)[:_MAX_COEFFICIENTS]
    rows = [
        [escape_control_characters(row.name), row.returned, row.exact, f"{row.digits:.1f}"]
        for row in coefficients
        if row in worst
    ]
    lines = format_table([["coefficient", "returned", "exact", "digits"], *rows]) if rows else []
    if len(worst) < len(coefficients):
        lines.append(f"(the {len(worst)} worst of {len(coefficients)}; the report has them all)")
    lines += map(escape_control_characters, (result.explanation, *result.notes))
    heading = f"{escape_control_characters(result.name)}: {m:,}x{n}, rank {result.rank}"
    return [heading, *_indent_lines(lines)]


def render_replayed_answer(solver_name: str, verdict: Verdict, example: Example) -> Text:
    """Render the output of `lsqcheck replay` for one case."""
    heading = f"{escape_control_characters(solver_name)} on {describe_problem(example)}"
    lines = [heading, *_indent_lines(format_example_lines(example))]
    return Text("\n").join([_render_verdict(verdict.status, verdict), *map(Text, lines)])


def render_saved_answer(result: DataResult, verdict: Verdict) -> Text:
    """Render the output of `lsqcheck judge`."""
    status = "pass" if result.settled else "undecided"
    heading = _render_verdict("fail" if verdict.failed else status, verdict)
    lines = [*_format_data_lines(result), *str(verdict).splitlines()[1:]]
    return Text("\n").join([heading, *map(Text, lines)])


def render_comparison(reports: Sequence[Results]) -> Group:
    """Render the tables of `lsqcheck compare`, and the findings of each solver."""
    parts: list[RenderableType] = []
    for table in comparison.build_comparison_tables(reports):
        parts += [Text(table.title, "bold"), _render_table(table)]
        parts += [Text(table.caption, "dim"), ""] if table.caption else [""]
    for report in reports:
        verdict = run.get_headline(report).verdict
        parts += [
            _render_labelled_line(verdict, f"{comparison.get_short_name(report)}: {line}")
            for line in comparison.list_failures(report)
        ]
    if narrowing := run.describe_narrowing(reports):
        parts.append(_render_labelled_line("Note", narrowing))
    return Group(*parts)


def _render_table(table: comparison.Table) -> Table:
    """Render a table whose names wrap in a narrow terminal, so that no cell is cut off."""
    rendered = Table(box=None, pad_edge=False, header_style="dim")
    rendered.add_column(overflow="fold")
    wraps_headings = len("  ".join(table.headings)) > _MAX_HEADINGS_WIDTH
    for index, heading in enumerate(table.headings):
        cell_width = min(max(len(cells[index].text) for _, cells in table.rows), _MAX_CELL_WIDTH)
        heading_lines = heading.split() if wraps_headings else [heading]
        width = max(cell_width, *map(len, heading_lines))
        rendered.add_column(Text(heading), justify="right", overflow="fold", width=width)
    for name, cells in table.rows:
        texts = [Text(cell.text, _STATUS_STYLES.get(cell.status, "")) for cell in cells]
        rendered.add_row(Text(name), *texts)
    return rendered


def _render_verdict(status: str, verdict: Verdict) -> Text:
    """Render `status`, followed by its meaning, or by the symptoms of a failed `verdict`."""
    symptoms = ", ".join(map(verdict.describe_symptom, verdict.symptoms))
    return _render_labelled_line(status.upper(), _STATUS_DESCRIPTIONS.get(status, symptoms))


def _render_labelled_line(label: str, text: str) -> Text:
    """Return a line of `label`, in that label's style, followed by `text`."""
    return Text.assemble((label, _LABEL_STYLES.get(label, "bold yellow")), " ", text)


def _indent_lines(lines: Iterable[str]) -> list[str]:
    """Return the lines that are not empty, indented by two spaces."""
    return [f"  {line}" for line in lines if line]
