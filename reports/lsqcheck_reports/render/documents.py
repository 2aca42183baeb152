"""HTML pages, Markdown reports and issue texts, rendered from the files in `templates`.

A page is self-contained: it has no script, and fetches nothing. HTML templates escape all text,
and Markdown templates have filters for that.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from msgspec.structs import replace

from lsqcheck_properties.checks.verdict import CHECKS, STATUS_MARKS
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_reports.formatting import escape_control_characters, format_entry
from lsqcheck_reports.messages import comparison, example, finding, observations, problem, run
from lsqcheck_reports.messages.comparison import get_short_name
from lsqcheck_reports.model import Finding, Reproducer, Results
from lsqcheck_reports.render.junit import list_reported_checks
from lsqcheck_reports.render.plot import plot_comparison, plot_errors, plot_step_errors

# GitHub's limits for a step summary and for an issue.
_MAX_SUMMARY_BYTES = 2**20 - 1
_MAX_ISSUE_CHARACTERS = 65_536
_MAX_SUMMARY_REPRODUCER_CHARACTERS = 12_000
# The directories of an absolute path, on POSIX or on Windows.
_DIRECTORY_PATTERN = re.compile(
    r"(?<![\w.)\]/:])/(?:[^\s/'\"]+/)+|\b[A-Za-z]:\\+(?:[^\\/:'\"\n]+\\+)+"
)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])")
# Trackers link mentions, emoji, addresses and issue numbers even when these are escaped.
_AUTOMATIC_LINK_START = re.compile(r"@|:(?=//|[\w+-]+:)|www(?=\.)|\\#(?=\d)")
_ZERO_WIDTH_SPACE = "&#8203;"


def render_html_report(
    report: Results, reproducers: Mapping[str, Reproducer], output_directory: Path
) -> str:
    """Render the page of one run. `reproducers` has the reproducer for each finding's id."""
    families = {name: family.summary for name, family in FAMILIES.items()}
    if families.keys().isdisjoint(report.table):  # The run used only the user's problems.
        families = {}
    return _render_template(
        "report.html.jinja",
        report=report,
        reproducers=reproducers,
        output_directory=output_directory,
        checks=list_reported_checks(report),
        families=families | {name: "" for name in report.table if name not in families},
        plot=Markup(plot_errors(report)),
    )


def render_html_comparison(reports: Sequence[Results], directories: Sequence[str]) -> str:
    """Render the page of a comparison, which links to each solver's page in `directories`."""
    plot = plot_comparison(reports, [get_short_name(report) for report in reports])
    return _render_template(
        "comparison.html.jinja", reports=reports, directories=directories, plot=Markup(plot)
    )


class DocumentedContract(NamedTuple):
    """What a library documents at `url`: the `statement` of its contract, and any unsafe default.

    `is_tested` is False if the run held the solver to another contract.
    """

    url: str
    statement: str
    unsafe_default: str
    is_tested: bool


def render_markdown_report(report: Results, reproducers: Mapping[str, Reproducer]) -> str:
    """Render a run with its short reproducers; the last findings lose detail if it is too long."""
    short_reproducers = {
        finding_id: reproducer
        for finding_id, reproducer in reproducers.items()
        if len(reproducer.text) <= _MAX_SUMMARY_REPRODUCER_CHARACTERS
    }
    detailed_count = len(report.findings)
    while True:
        encoded = _render_template(
            "report.md.jinja",
            report=report,
            reproducers=short_reproducers,
            detailed_count=detailed_count,
        ).encode()
        if len(encoded) <= _MAX_SUMMARY_BYTES or not detailed_count:
            return encoded[:_MAX_SUMMARY_BYTES].decode(errors="ignore")
        detailed_count //= 2


def render_markdown_comparison(reports: Sequence[Results]) -> str:
    return _render_template("comparison.md.jinja", reports=reports)


def render_issue(
    finding: Finding,
    report: Results,
    reproducer: Reproducer,
    documentation: DocumentedContract | None = None,
) -> str:
    """Render a finding for the library's tracker, with no local path.

    Code that would make the text too long is left for the user to attach.
    """
    example = replace(
        finding.example,
        message=_DIRECTORY_PATTERN.sub("…/", finding.example.message),
        warning=_DIRECTORY_PATTERN.sub("…/", finding.example.warning),
    )
    for embeds_code in (True, False):
        text = _render_template(
            "issue.md.jinja",
            finding=finding,
            example=example,
            report=report,
            reproducer=reproducer,
            documentation=documentation,
            embeds_code=embeds_code,
        )
        if len(text) <= _MAX_ISSUE_CHARACTERS:
            break
    return text[:_MAX_ISSUE_CHARACTERS]


def _escape_markdown(text: object) -> str:
    """Escape `text` for a paragraph or a table cell, so that it makes no markup or link."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;")
    escaped = re.sub("^>", "&gt;", escaped)
    return _AUTOMATIC_LINK_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escaped)


def _format_code_span(text: object) -> str:
    """Return `text` as inline Markdown code that no backtick within it can close."""
    code = escape_control_characters(text)
    delimiter = _build_delimiter(code, min_length=1)
    return f"{delimiter} {code} {delimiter}" if "`" in code else f"`{code}`"


def _format_code_block(code: str, language: str = "") -> str:
    """Return `code` as a fenced Markdown block that nothing within it can close."""
    fence = _build_delimiter(code, min_length=3)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _build_delimiter(code: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in `code`."""
    return "`" * max([min_length, *(len(ticks) + 1 for ticks in re.findall("`+", code))])


@cache
def _create_environment() -> jinja2.Environment:
    """Return the cached Jinja environment for reports, with message functions and filters."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lsqcheck_reports.render"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    for module in (comparison, example, finding, observations, problem, run):
        public_names = {name: value for name, value in vars(module).items() if name[0] != "_"}
        environment.globals.update(public_names)
    environment.globals.update(
        CHECKS=CHECKS, STATUS_MARKS=STATUS_MARKS, plot_step_errors=plot_step_errors, zip=zip
    )
    environment.filters.update(
        markdown=_escape_markdown,
        code_block=_format_code_block,
        code_span=_format_code_span,
        one_line=escape_control_characters,
        entry=format_entry,
        thousands="{:,}".format,
        two_digits="{:.2g}".format,
    )
    return environment


def _render_template(name: str, **context: Any) -> str:
    """Render a template, which can call every public function of `messages`."""
    return _create_environment().get_template(name).render(**context)
