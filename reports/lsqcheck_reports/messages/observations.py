"""What a run showed beyond its verdict: its coverage, its sensitivity, and further guarantees."""

from typing import get_args

import numpy as np

from lsqcheck_properties.checks.guarantees import GUARANTEE_TITLES
from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.model.contract import Accuracy
from lsqcheck_properties.model.dtypes import PRECISIONS, Dtype
from lsqcheck_reports.formatting import format_count, format_two_digits, format_vector
from lsqcheck_reports.messages.problem import describe_problem
from lsqcheck_reports.model import Counts, Results

# log10 of the error bound above which an answer is undecided.
_MAX_DECIDED_LOG_BOUND = -2
_SINGLE_PRECISION_EPS = float(np.finfo(np.float32).eps)
_SHOWN_DIGITS = 3


def list_pass_statements(report: Results) -> list[str]:
    """Return what a pass covers, and what it does not; nothing for a run that is no pass."""
    if not report.ok:
        return []
    statements = [describe_coverage(report)]
    if not report.data:
        statements.append(describe_sensitivity(report))
        if not report.findings:
            statements += describe_extra_guarantees(report)
        if untested := list_untested_inputs(report):
            statements.append(f"Not tested: {', '.join(untested)}.")
    return [statement for statement in statements if statement]


def describe_coverage(report: Results) -> str:
    """Return the sizes, condition numbers and outputs of the answers that were decided."""
    if not (coverage := report.coverage):
        return ""
    rows, columns = (
        format_count(coverage.max_rows, "row"),
        format_count(coverage.max_cols, "column"),
    )
    return (
        f"Decided: up to {rows} and {columns}, and condition numbers up to "
        f"{format_two_digits(coverage.max_condition)}. "
        f"Outputs judged: {', '.join(coverage.outputs)}."
    )


def list_untested_inputs(report: Results) -> list[str]:
    """Return the dtypes that the contract leaves out, and a matrix b if it does."""
    contract = report.contract
    if report.data or contract.large:
        return []
    inputs: list[str] = [dtype for dtype in get_args(Dtype) if dtype not in contract.dtype]
    if not any(PRECISIONS[dtype].is_complex for dtype in contract.dtype):
        inputs = [dtype for dtype in inputs if "complex" not in dtype] + ["complex"]
    if not contract.multi_rhs:
        inputs.append("several right-hand sides")
    return inputs


def describe_sensitivity(report: Results) -> str:
    """Return the size of the error in x that the run would have detected."""
    cells = [cell[1:] for cell in report.limit_histogram if cell[1] <= _MAX_DECIDED_LOG_BOUND]
    if not cells:
        return ""
    log_bounds, counts = np.transpose(cells)
    median, upper_decile = 10.0 ** np.quantile(
        log_bounds, [0.5, 0.9], weights=counts, method="inverted_cdf"
    )
    return (
        f"A relative error in x of {median:.2g} would have failed on half of the decided problems, "
        f"and one of {upper_decile:.2g} on nine in ten."
    )


def describe_targeted_search(report: Results) -> str:
    """Return how many problems `--hunt` tried, and how close it came to a failure."""
    if not (search := report.hunt):
        return ""
    problems = format_count(search.cases, "more problem")
    text = f"The targeted search tried {problems} in {search.seconds:.0f} s."
    if not search.signal:
        return text
    percentage, (m, n) = f"{format_two_digits(100 * search.closeness)}%", search.shape
    if search.signal == "rank":
        result = f"a zero singular value was computed as {percentage} of the usual cutoff"
    else:
        result = f"the check “{CHECKS[search.signal].title}” reached {percentage} of its bound"
    return f"{text} Nearest to a failure: {result}, on a {m}x{n} problem."


def describe_extra_guarantees(report: Results) -> list[str]:
    """Return the guarantees beyond the contract that the solver met, and those that it did not."""
    lines = []
    for status, outcome in (("pass", "but met"), ("fail", "and not met")):
        titles = [
            GUARANTEE_TITLES[name]
            for name, counts in report.promises.items()
            if counts.status == status and _is_beyond_contract(name, report)
        ]
        if titles:
            lines.append(f"Not in the contract, {outcome}: {', '.join(titles)}.")
    return lines


def _is_beyond_contract(guarantee: str, report: Results) -> bool:
    """Return True if the contract of `report` does not require `guarantee`."""
    accuracies = list(get_args(Accuracy))
    if guarantee in accuracies:
        return accuracies.index(guarantee) < accuracies.index(report.contract.accuracy)
    return not getattr(report.contract, guarantee.replace("-", "_"))


def list_guarantees(report: Results) -> list[tuple[str, Counts]]:
    """Return (title, counts) for each guarantee that any answer tested."""
    return [
        (title, report.promises[name])
        for name, title in GUARANTEE_TITLES.items()
        if name in report.promises
    ]


def describe_guarantee_outcome(counts: Counts) -> str:
    """Return a phrase for `counts`: "missed on 2 of 9", "met on 9", "undecided" or "not tested"."""
    return {
        "fail": f"missed on {counts.failed:,} of {counts.failed + counts.passed:,}",
        "pass": f"met on {counts.passed:,}",
        "undecided": "undecided",
        "untested": "not tested",
    }[counts.status]


def describe_cutoffs(report: Results) -> list[str]:
    """Return the range of singular values that the solver dropped, for each precision."""
    lines = []
    for cutoff in report.cutoffs:
        if not cutoff.dropped:
            continue
        line = f"singular values up to {cutoff.dropped:.0e} of the largest were dropped"
        if cutoff.kept:
            line += f"; the smallest used was {cutoff.kept:.0e}"
        if len(report.cutoffs) > 1:
            line += f" ({'single' if cutoff.eps >= _SINGLE_PRECISION_EPS else 'double'} precision)"
        lines.append(line)
    return lines


def describe_lost_digits(report: Results) -> str:
    """Return how many answers had no correct digit only because of the scales of the columns."""
    if not (lost := report.lost_digits):
        return ""
    example, contract = lost.example, report.contract
    exact = format_vector(example.exact, _SHOWN_DIGITS)
    returned = format_vector(example.returned or [], _SHOWN_DIGITS)
    text = (
        f"No correct digit on {format_count(lost.count, 'problem')} that would be well-conditioned "
        "with scaled columns, as a line through timestamps is. "
        f"One is {describe_problem(example)}: exact x = {exact}, returned {returned}."
    )
    if (contract.rcond or contract.tolerance) and not report.findings:
        return f"{text} The contract's cutoff or tolerance allows this."
    return text if contract.scale_invariant else f"{text} --scale-invariant makes this a failure."
