"""docs/findings.md and its issue texts, from the survey's reports and benchmarks/field.toml."""

import math
import platform
import shutil
import tempfile
import textwrap
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from benchmarks.isolated import run_program, run_without_lsqcheck
from lsqcheck import Finding, load_report
from lsqcheck.reproducers import build_reproducer, get_documented_contract
from lsqcheck_reports.messages.finding import format_frequency, format_keywords
from lsqcheck_reports.render.documents import render_issue
from lsqcheck_reports.render.plot import plot_comparison

NODE_DIRECTORY = Path(__file__).parent.parent / "examples" / "build" / "js"
PLOTTED_RUNS = ("numpy", "scipy", "numpy-pinv", "sklearn", "textbook")
# The heading and the meaning of each kind of entry. Only a bug gets an issue text.
KINDS = {
    "bug": ("Bugs", "The input is within what the library documents, and the result is wrong."),
    "upstream": ("Bugs that are known upstream", "Each has a report or a fix already."),
    "default": ("Unsafe defaults", "The library does as it documents, and the result is wrong."),
    "limit": ("Limits", "These are no bugs: the input is extreme, or the behaviour is documented."),
}
INTRODUCTION = """\
# What lsqcheck finds in real libraries

Each solver is held to the contract in its own documentation. One with no entry passed this sample:
see [what a pass does not prove](verdicts.md#what-a-pass-does-not-prove).

| run | version | answers | up to | entries |
| --- | --- | ---: | ---: | --- |"""
METHOD = """\
## Method

`tox -e field` writes this page. The runs used seed 0 on {platform}; the table has their lengths.
{remarks}

An entry is listed only if its example failed again in a stand-alone reproducer.
The explanations and kinds are in `benchmarks/field.toml`. They are model-labelled, from each
library's documentation, source and tracker. Faults that depend on rounding move with the BLAS
build, so another machine may show other inputs."""


class Match(NamedTuple):
    """A finding of the run with this name."""

    run: str
    finding: Finding


def is_covered(entry, match):
    """Return True if a finding has one of the entry's runs, and one of its sets of words."""
    finding = match.finding
    words = {finding.cause, finding.symptom, finding.error, *finding.traits, *finding.checks}
    has_words = any(words >= set(text.split()) for text in entry.get("findings", [""]))
    return has_words and any(fnmatch(match.run, pattern) for pattern in entry["runs"])


def sort_matches(entry, matches):
    """Return the matches of the entry's first runs first, and within a run the smallest."""

    def get_sort_key(match):
        is_run = [fnmatch(match.run, pattern) for pattern in entry["runs"]]
        is_shown = entry.get("show") in (match.finding.symptom, match.finding.cause)
        return is_run.index(True), not is_shown, math.prod(match.finding.shape)

    return sorted(matches, key=get_sort_key)


def is_reproduced(finding, report):
    """Run the code of the finding's issue text, and return True if the solver fails in it."""
    reproducer = build_reproducer(finding, report)
    if program := reproducer.program:
        if not program.checks_result:
            return False
        completed = run_program(program.text, program.language, NODE_DIRECTORY)
        output = completed.stdout + completed.stderr
        return completed.returncode != 0 and ("the error of" in output or "at solve" in output)
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "reproducer.py")
        script.write_text(reproducer.text, encoding="utf-8")
        completed = run_without_lsqcheck(script, report.solver.python)
    # After these words the script has started, so an exception is the solver's.
    return completed.returncode == 1 and (
        "FAIL" in completed.stderr or "exact x" in completed.stdout
    )


def fill_paragraph(text):
    return textwrap.fill(
        " ".join(text.split()), 100, break_on_hyphens=False, break_long_words=False
    )


def format_entry(key, entry, matches, shown):
    """Return the section of one entry, whose example is the match `shown`."""
    failure_counts = defaultdict(int)
    for run, finding in matches:
        failure_counts[run] += finding.failures
    counts = ", ".join(f"{count:,} in `{run}`" for run, count in failure_counts.items())
    sentences = [entry["text"], f"Failures: {counts}."]
    if shown.finding.cure:
        sentences.append(f"Workaround: `{format_keywords(shown.finding.cure.options)}`.")
    if entry["kind"] == "bug":
        sentences.append(f"[Issue text](issues/{key}.md).")
    return f'### <a id="{key}"></a>{entry["title"]}\n\n{fill_paragraph(" ".join(sentences))}'


def format_run_row(run, report, entry_keys):
    """Return the table row with the length, the largest sizes and the entries of one run."""
    outcome = ", ".join(f"[{key}](#{key})" for key in entry_keys)
    if report.findings and not outcome:
        outcome = "[unexplained](#unexplained-findings)"
    library = report.environment.get("library", "").partition(" (")[0]
    size = "x".join(f"{length:,}" for length in report.largest)
    outcome = outcome or ("none" if report.ok else "undecided")
    return f"| `{run}` | {library} | {report.cases:,} | {size} | {outcome} |"


def write_page(run_names, output_directory, survey, docs_directory):
    """Write the page, its plot and the issue texts, for the runs that have a report."""
    paths = {run: output_directory / run / "report.json" for run in run_names}
    reports = {run: load_report(path) for run, path in paths.items() if path.is_file()}
    unexplained = [Match(run, finding) for run in reports for finding in reports[run].findings]
    sections, entry_keys, issues = defaultdict(list), defaultdict(list), {}
    for key, entry in survey["entries"].items():
        matches = [match for match in unexplained if is_covered(entry, match)]
        candidates = sort_matches(entry, matches)
        shown = next(
            (match for match in candidates if is_reproduced(match.finding, reports[match.run])),
            None,
        )
        print(f"{key}: {len(matches)} findings, {'' if shown else 'not '}reproduced", flush=True)
        if not shown:
            continue
        unexplained = [match for match in unexplained if match not in matches]
        sections[entry["kind"]].append(format_entry(key, entry, matches, shown))
        for run in dict.fromkeys(match.run for match in matches):
            entry_keys[run].append(key)
        if entry["kind"] == "bug":
            finding, report = shown.finding, reports[shown.run]
            finding.title = entry["summary"]
            reproducer = build_reproducer(finding, report)
            documented = get_documented_contract(report)
            # The entry has been reviewed, so no documented default explains it.
            documented = documented and documented._replace(unsafe_default="")
            issues[key] = render_issue(finding, report, reproducer, documented)
    rows = [format_run_row(run, report, entry_keys[run]) for run, report in reports.items()]
    parts = ["\n".join([INTRODUCTION, *rows])]
    if not_run := [f"`{run}`" for run in run_names if run not in reports]:
        parts.append(fill_paragraph(f"Not run: {', '.join(not_run)}."))
    parts.append("![The distribution of errors by condition number](findings.svg)")
    for kind, (heading, meaning) in KINDS.items():
        parts += [f"## {heading}", meaning, *sections[kind]]
    if unexplained:
        lines = [
            f"- `{run}`: {found.title} ({format_frequency(found)})" for run, found in unexplained
        ]
        parts += [
            "## Unexplained findings",
            "These were not reviewed, and blame no one.",
            "\n".join(lines),
        ]
    system = f"{platform.system()} {platform.machine()}"
    parts.append(METHOD.format(platform=system, remarks=fill_paragraph(survey["remarks"])))
    (docs_directory / "findings.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    plotted = [run for run in PLOTTED_RUNS if run in reports]
    plot = plot_comparison([reports[run] for run in plotted], plotted)
    (docs_directory / "findings.svg").write_text(plot, encoding="utf-8")
    shutil.rmtree(docs_directory / "issues", ignore_errors=True)
    (docs_directory / "issues").mkdir()
    for key, text in issues.items():
        (docs_directory / "issues" / f"{key}.md").write_text(text, encoding="utf-8")
