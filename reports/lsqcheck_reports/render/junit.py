"""A report as test results, one for each check: for JUnit XML, and for the pytest plugin."""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from lsqcheck_properties.checks.verdict import CHECKS, THEOREM_1_CHECKS
from lsqcheck_reports.formatting import escape_control_characters
from lsqcheck_reports.messages.finding import describe_baseline_state
from lsqcheck_reports.messages.observations import describe_coverage
from lsqcheck_reports.messages.run import describe_accuracy, format_solver_name, get_headline
from lsqcheck_reports.model import Results
from lsqcheck_reports.render.terminal import render_accuracy_loss, render_finding

# This check also takes any failure of the run that belongs to no other, such as a loss of accuracy.
_RUN_CHECK = "behaviour"
# These are listed, as skipped, even where no answer was judged by them.
_STANDARD_CHECKS = {
    *THEOREM_1_CHECKS,
    *("coefficients", "backward-error", "minimum-norm", "rank", "rss", "singular-values"),
    _RUN_CHECK,
}
_OUTCOME_TAGS = {"failed": "failure", "error": "error", "known": "skipped", "skipped": "skipped"}
_COUNT_ATTRIBUTES = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class CheckOutcome(NamedTuple):
    """The result of one test, with a message of one line and a longer text."""

    outcome: Literal["passed", "failed", "known", "skipped", "error"]
    headline: str = ""
    details: str = ""


def list_reported_checks(report: Results) -> list[str]:
    """Return the names of the standard checks, and of any others that the run applied."""
    applied = {check for row in report.table.values() for check in row}
    applied.update(check for finding in report.findings for check in finding.checks)
    return [name for name in CHECKS if name in applied or name in _STANDARD_CHECKS]


def get_check_outcome(report: Results, check: str) -> CheckOutcome:
    """Return the result of the test for `check`.

    A new finding fails all of its checks. A known one marks only its first, and any other that most
    answers failed.
    """
    if new_findings := [finding for finding in report.new_findings if check in finding.checks]:
        titles = escape_control_characters("; ".join(finding.title for finding in new_findings))
        lines = [line.plain for finding in new_findings for line in render_finding(finding)]
        return CheckOutcome("failed", titles, "\n".join(lines))
    if check == _RUN_CHECK and (outcome := _get_run_failure(report)):
        return outcome
    counts = [row[check] for row in report.table.values() if check in row]
    pass_count = sum(count.passed for count in counts)
    fails_most = sum(count.failed for count in counts) >= pass_count
    known = [
        f"{escape_control_characters(finding.title)}, {describe_baseline_state(finding)}"
        for finding in report.findings
        if check in finding.checks and (fails_most or check == finding.checks[0])
    ]
    if known:
        return CheckOutcome("known", "; ".join(known))
    if not report.decided or not pass_count:
        reason = "undecided" if counts else "not in the contract, or not returned"
        return CheckOutcome("skipped", reason)
    return CheckOutcome("passed")


def _get_run_failure(report: Results) -> CheckOutcome | None:
    """Return the outcome for a run that is no pass for a reason other than a finding."""
    if report.accuracy and report.has_accuracy_loss:
        details = "\n".join(line.plain for line in render_accuracy_loss(report.accuracy))
        headline = f"loss of accuracy: {describe_accuracy(report.accuracy)}"
        return CheckOutcome("failed", headline, details)
    if report.ok or report.new_findings:
        return None
    return CheckOutcome(
        "failed" if report.exit_status == 1 else "error", get_headline(report).reason
    )


def render_junit(reports: Sequence[Results]) -> bytes:
    """Return JUnit XML with a suite for each solver, and a test case for each check."""
    root = ElementTree.Element("testsuites", name="lsqcheck")
    root.extend([_build_suite(report) for report in reports])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _build_suite(report: Results) -> ElementTree.Element:
    """Return a JUnit `testsuite` element for `report`, with a `testcase` for each check."""
    name, checks = format_solver_name(report), list_reported_checks(report)
    suite = ElementTree.Element(
        "testsuite", name=name, time=str(report.seconds), tests=str(len(checks))
    )
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=check)
        outcome, headline, details = get_check_outcome(report, check)
        if outcome != "passed":
            ElementTree.SubElement(case, _OUTCOME_TAGS[outcome], message=headline).text = details
    for tag, attribute in _COUNT_ATTRIBUTES.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.SubElement(suite, "system-out").text = describe_coverage(report)
    return suite
