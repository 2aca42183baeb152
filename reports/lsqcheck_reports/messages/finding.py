"""A finding as text: what fails, why, and what to do about it."""

from collections.abc import Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from lsqcheck_properties.checks.verdict import CHECKS, SYMPTOM_TITLES, THEOREM_1_CHECKS, Symptom
from lsqcheck_reports.formatting import escape_control_characters, format_count, join_command
from lsqcheck_reports.model import Finding, SolverSpec

# The symptoms of a failed call. Those of a wrong value are explained by their checks.
_CALL_EXPLANATIONS: dict[Symptom, str] = {
    "non-finite": "The solver returns NaN or infinity, although the solution is finite.",
    "raises": "The solver raises an error on a problem that has a solution.",
    "crashes": "The solver's process ends during the call.",
    "hangs": "The call does not return.",
    "overruns": "The solver writes outside the arrays that it is given.",
    "bad-shape": "The solver's result is not an x of the right shape and type.",
    "mutates": "The solver modifies the arrays that it is given.",
}
_FORWARD_CHECKS = (*THEOREM_1_CHECKS, "no-worse-than-zero", "coefficients")


def explain_finding(finding: Finding) -> str:
    """Return what the example of `finding` shows."""
    example = finding.example
    if finding.symptom in _CALL_EXPLANATIONS:
        sentences = [_CALL_EXPLANATIONS[finding.symptom]]
    elif not finding.shape[0]:
        sentences = ["With no rows there is nothing to fit, so x should be 0."]
    else:
        sentences = [_explain_check(finding, row.name) for row in finding.list_failed_checks()[:1]]
    if example.rank is None:
        sentences.append("Its input holds NaN or infinity.")
    if example.before and not describe_flakiness(finding):
        sentences.append("It happens only after another call.")
    return " ".join(sentences)


def _explain_check(finding: Finding, name: str) -> str:
    """Return what it means that the example fails the check `name`."""
    rows = {row.name: row for row in finding.example.checks}
    is_stable = "backward-error" in rows and rows["backward-error"].status == "pass"
    if is_stable and name in _FORWARD_CHECKS:
        return (
            "The returned x has a small backward error, so it solves a nearby problem. But it does "
            f"not solve this one: {CHECKS[name].measure} is {rows[name].defect:.2g}."
        )
    return CHECKS[name].explanation


def describe_extent(finding: Finding) -> str:
    """Return how often the finding occurred, and with which other symptoms."""
    sentences = [f"It failed on {format_frequency(finding)} such problems."]
    if flakiness := describe_flakiness(finding):
        sentences.append(flakiness)
    if titles := [SYMPTOM_TITLES[name] for name in finding.symptoms if name != finding.symptom]:
        sentences.append(f"On other inputs it shows as: {'; '.join(titles)}.")
    return " ".join(sentences)


def list_evidence(finding: Finding) -> list[tuple[str, str]]:
    """Return (label, text) for the cause, the experiment that confirmed it, and other facts."""
    cause = finding.diagnosis or "Unknown: no experiment confirmed one."
    if finding.wants:
        cause += f" It seems to need {finding.wants}."
    items = [("Cause", cause), ("Experiment", finding.experiment)]
    items += [("Observed", fact) for fact in finding.facts]
    if finding.untested:
        failures = format_count(finding.untested, "more failure")
        items.append(("Not tested for this cause", f"{failures} with the same symptom."))
    return [(label, escape_control_characters(text)) for label, text in items if text]


def list_advice(finding: Finding) -> list[tuple[str, str]]:
    """Return (label, text) for the workaround, a weaker contract, and the baseline's note."""
    items = [("Workaround", describe_workaround(finding))]
    if finding.remedy:
        items.append(("Weaker contract", f"{' '.join(finding.remedy)} excludes these failures."))
    items.append(("Baseline", escape_control_characters(finding.baseline_note)))
    return [(label, text) for label, text in items if text]


def describe_workaround(finding: Finding) -> str:
    """Return a sentence on the options that cleared `finding`, or "" if there are none."""
    if not finding.cure:
        return ""
    failures = format_count(finding.cure.tried, "failure")
    return f"{format_keywords(finding.cure.options)} cleared the {failures} that it was tried on."


def format_keywords(options: Mapping[str, Any]) -> str:
    """Return `options` as the keyword arguments of a call."""
    keywords = (f"{key}={value!r}" for key, value in options.items())
    return escape_control_characters(", ".join(keywords))


def format_replay_command(case_path: Path, solver: SolverSpec) -> str:
    """Return the command that replays a case file.

    `replay` runs no code that only a case file names, so the command names any solver but a preset.
    """
    arguments = ["lsqcheck", "replay", str(case_path)]
    if solver.directory or solver.python or not solver.target:
        is_function = not solver.target or solver.target.endswith(f":{solver.name}")
        arguments.append((solver.target or "SOLVER") if is_function else solver.name)
        if solver.python:
            arguments += ["--python", solver.python]
        for key, value in solver.options.items():
            is_word = isinstance(value, str) and value.isidentifier() and not iskeyword(value)
            arguments += ["--option", f"{key}={value if is_word else repr(value)}"]
    return escape_control_characters(join_command(arguments))


def format_frequency(finding: Finding) -> str:
    """Return the failure count of `finding` out of its total, as in "3 of 1,200"."""
    return f"{finding.failures:,} of {finding.out_of:,}"


def describe_flakiness(finding: Finding) -> str:
    """Return how often the example fails, unless it fails on every call."""
    failure_count, call_count = finding.repeats
    if failure_count == call_count:
        return ""
    if not failure_count:
        return f"It is flaky: it failed once on this input, and not in {call_count} more calls."
    return f"It is flaky: it failed in {failure_count} of {call_count} calls on this input."


def describe_baseline_state(finding: Finding) -> str:
    """Return whether the baseline knows the finding, with its reason; nothing for a new one."""
    if finding.state == "new":
        return ""
    is_known = finding.state == "known"
    state = "known to the baseline" if is_known else "worse than the baseline records"
    return f"{state}: {escape_control_characters(finding.reason)}" if finding.reason else state
