"""A run as text: its verdict, its totals, and the notes that qualify them."""

from collections.abc import Sequence
from typing import NamedTuple

from lsqcheck_reports.formatting import escape_control_characters, format_count
from lsqcheck_reports.messages.finding import format_keywords
from lsqcheck_reports.messages.observations import (
    describe_targeted_search,
    list_pass_statements,
    list_untested_inputs,
)
from lsqcheck_reports.messages.problem import describe_problem
from lsqcheck_reports.model import AccuracyComparison, Results

_STOP_REASONS = {
    "interrupted": "an interrupt",
    "max-time": "--max-time",
    "fail-fast": "--fail-fast",
}
# A run that `--max-time` stops before so many answers gets advice on its speed.
_SLOW_RUN_ANSWERS = 1000
# A cast to float32 is suspected if more than this fraction, and number, of failures suggest one.
_SINGLE_PRECISION_FRACTION, _SINGLE_PRECISION_COUNT = 1 / 3, 3


class Headline(NamedTuple):
    """The verdict as one word, and the reason for it."""

    verdict: str
    reason: str


def format_solver_name(report: Results) -> str:
    """Return the solver's name, library version and options, as in "scipy 1.17.1 cond=1e-13"."""
    name, library = report.solver.name, report.environment.get("library")
    if library:
        name = library if library.split()[0] == name else f"{name} ({library})"
    return escape_control_characters(f"{name} {format_keywords(report.solver.options)}".rstrip())


def get_headline(report: Results) -> Headline:
    """Return the verdict of `report` (PASS, FAIL, UNDECIDED or INTERRUPTED) and its reason."""
    answers = format_count(report.cases, "answer")
    if report.new_findings:
        return Headline("FAIL", f"{format_count(len(report.new_findings), 'finding')} in {answers}")
    if report.has_accuracy_loss:
        return Headline("FAIL", f"loss of accuracy in {answers}")
    if report.stopped == "interrupted":
        return Headline("INTERRUPTED", f"no new finding in the {answers} so far")
    if report.shortfall:
        verdict = "FAIL" if report.exit_status == 1 else "UNDECIDED"
        return Headline(verdict, _describe_shortfall(report))
    if undecided_count := sum(not result.settled for result in report.data):
        undecided = format_count(undecided_count, "answer")
        return Headline("UNDECIDED", f"no new finding, but {undecided} could not be confirmed")
    if report.findings:
        known = format_count(len(report.findings), "known finding")
        return Headline("PASS", f"no new finding in {answers}; {known}")
    return Headline("PASS", f"no failure in {answers}")


def _describe_shortfall(report: Results) -> str:
    """Return why a run without a new finding is no pass."""
    match report.shortfall:
        case "refusals-grew":
            fraction = report.unsupported / report.attempted_count
            return (
                f"the solver refused {fraction:.0%} of the problems, and the baseline records "
                f"{report.known_refusals:.0%}"
            )
        case "accuracy-not-compared":
            return "--max-error-ratio needs more problems that both solvers pass with an error"
        case "little-judged":
            return f"only {report.cases:,} of {report.attempted_count:,} problems were judged"
        case "too-few-answers":
            answers = format_count(report.cases, "answer")
            return f"--max-time ended the run at {answers}, and a pass needs {report.min_cases:,}"
    if report.cases:
        return "nothing was decided: no check could tell"
    if report.unsupported:
        return "nothing was decided: the solver refused every problem"
    return "nothing was decided: no problem was run"


def format_totals(report: Results) -> str:
    """Return the number of problems with each status, on one line."""
    counts = report.counts
    terms = [f"{counts.passed:,} passed", f"{counts.failed:,} failed"]
    terms.append(f"{counts.undecided:,} undecided")
    if counts.undecided:
        terms[-1] += " (too ill-conditioned to tell)"
    if report.unsupported:
        terms.append(f"{report.unsupported:,} unsupported")
    if report.not_run:
        terms.append(f"{report.not_run:,} not run")
    return " · ".join(terms)


def list_statements(report: Results, suggest_infer: bool = True) -> list[str]:
    """Return the sentences that follow the totals: what a pass covers, or what to try next."""
    statements = [describe_targeted_search(report), *list_pass_statements(report)]
    if report.accuracy and not report.has_accuracy_loss:
        statements.append(f"Accuracy: {describe_accuracy(report.accuracy)}.")
    if report.remedy and len(report.new_findings) > 1:
        flags = " ".join(report.remedy)
        statements.append(f"Weaker contract: {flags} excludes all of these failures.")
    if suggest_infer and report.new_findings and not (report.data or report.contract.large):
        statements.append(
            "Use lsqcheck infer to find the strongest contract that this solver keeps."
        )
    return [statement for statement in statements if statement]


def describe_accuracy(accuracy: AccuracyComparison) -> str:
    """Return the largest ratio of errors that exceeds the maximum, or else the overall ratio."""
    reference = escape_control_characters(accuracy.reference)
    if not accuracy.ratios:
        return f"not compared: too few of these problems were also passed by {reference}"
    shown = max(accuracy.exceeded_ratios, key=lambda row: row.ratio, default=accuracy.ratios[0])
    text = f"backward errors are {shown.ratio:.3g} times those of {reference} ({shown.size_class})"
    return f"{text}; the maximum is {accuracy.max_ratio:g}" if accuracy.max_ratio else text


def list_accuracy_details(accuracy: AccuracyComparison) -> list[str]:
    """Return the ratio of errors in each size class, and the problem where it is clearest."""
    lines = [
        f"{row.size_class}: {row.ratio:.3g} (confidence interval {row.lower:.3g} to "
        f"{row.upper:.3g}), on {format_count(row.count, 'problem')}"
        for row in accuracy.ratios
    ]
    if clearest := accuracy.example:
        lines.append(
            f"Clearest on {describe_problem(clearest.example)}: the backward error is "
            f"{clearest.error:.2g}, against {clearest.reference_error:.2g}"
        )
    return lines


def list_run_metadata(report: Results) -> list[tuple[str, str]]:
    """Return (name, value) for the solver, versions, seed and sizes that repeat the run."""
    max_rows, max_columns = report.largest
    metadata = {
        "solver": report.solver.target or report.solver.name,
        **report.environment,
        "seed": report.seed,
        "sizes": f"up to {format_count(max_rows, 'row')} and {format_count(max_columns, 'column')}",
        "not tested": ", ".join(list_untested_inputs(report)),
        "time": f"{report.seconds:.1f} s",
    }
    return [
        (escape_control_characters(name), escape_control_characters(value))
        for name, value in metadata.items()
        if value != ""
    ]


def list_notes(report: Results) -> list[str]:
    """Return what a reader must know of the run, apart from its findings."""
    notes = [describe_narrowing([report]), _describe_stop(report)]
    if report.remembered:
        failures = format_count(report.remembered, "earlier failure")
        notes.append(f"The run started with {failures} from the example database.")
    min_count = max(_SINGLE_PRECISION_FRACTION * report.counts.failed, _SINGLE_PRECISION_COUNT)
    if report.single_precision > min_count:
        notes.append(
            "Many wrong answers hold only single-precision numbers. If the solver is meant to work "
            "in float32, use --dtype float32; if not, look for a cast (JAX needs jax_enable_x64)."
        )
    if report.contract.tolerance and report.counts.undecided > 2 * report.counts.passed:
        notes.append("Most answers are undecided: this tolerance would excuse almost any error.")
    notes += _describe_unjudged_problems(report)
    notes += [
        f"The baseline's “{escape_control_characters(title)}” no longer appears. "
        "--update-baseline removes it."
        for title in report.stale
    ]
    return [note for note in notes if note]


def _describe_stop(report: Results) -> str:
    """Return why the run ended early, if it did."""
    if not report.stopped:
        return ""
    answers = format_count(report.cases, "answer")
    text = f"The run was cut short by {_STOP_REASONS[report.stopped]}, after {answers}."
    if report.stopped == "max-time" and report.cases < _SLOW_RUN_ANSWERS:
        text += " With --max-rows and --max-cols, a slow or JIT solver answers more problems."
    return text


def _describe_unjudged_problems(report: Results) -> list[str]:
    """Return notes on the problems that the solver refused, and on those that were not run."""
    notes = []
    if report.unsupported:
        notes.append(
            f"The solver refused {format_count(report.unsupported, 'problem')} as unsupported, "
            f"which is not a pass. The first message: {escape_control_characters(report.refusal)}"
        )
    if report.shortfall == "little-judged" and report.unsupported > report.not_run:
        notes.append(
            "To pass, narrow the contract to what the solver accepts (--tall, --max-rows and so "
            "on), or accept the refusals with --baseline FILE --update-baseline."
        )
    if report.not_run and not report.data:
        notes.append(
            f"Not run: {format_count(report.not_run, 'problem')} similar to those on which the "
            "solver hung or crashed, or that could not be generated within the contract."
        )
    return notes


def describe_narrowing(reports: Sequence[Results]) -> str:
    """Return which problems a comparison left out, and for which solvers."""
    narrowed_reports = [report for report in reports if is_narrowed(report)]
    if not narrowed_reports or not (intersection := narrowed_reports[0].narrowed):
        return ""
    problems = intersection.describe().removeprefix("least squares, ")
    names = ", ".join(report.solver.name for report in narrowed_reports)
    return (
        f"The problems were narrowed to those in every solver's contract: {problems}. "
        f"Use lsqcheck run to test the whole contract of {escape_control_characters(names)}."
    )


def is_narrowed(report: Results) -> bool:
    """Return True if the solver's contract covers problems that its comparison left out."""
    intersection, contract = report.narrowed, report.contract
    if intersection is None:
        return False
    return contract.from_intersection([intersection]) != contract.from_intersection([contract])
