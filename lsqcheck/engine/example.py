"""Conversion of a judged call to the `Example` that reports show."""

import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb
from msgspec.structs import replace

from lsqcheck_oracle import confirm
from lsqcheck_properties.checks.digits import find_constant_ratio
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.streams import StepResults, StreamJudge
from lsqcheck_properties.checks.verdict import CHECKS, Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Array, as_columns, to_double
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.streams import get_step_contract
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_properties.outputs.spec import OutputComparison
from lsqcheck_reports.formatting import (
    MAX_LISTED_ENTRIES,
    encode_exact,
    format_decimal,
    format_distinct_pair,
)
from lsqcheck_reports.model import CheckRow, Example, ExpectedOutput, StoredProblem
from lsqcheck_reports.model.problem import encode_array

# With more columns the exact x is slow to compute, and its nearest floats are stored instead.
_MAX_EXACT_COLUMNS = 100
# The exact x is stored as fractions of up to so many bits, or else with enough digits that its
# residual is minimal to so many digits of b.
_MAX_FRACTION_BITS, _RESIDUAL_DIGITS = 64, 20
# The digits of a norm that the oracle guarantees, and those shown of an auxiliary output.
_NORM_DIGITS, _RETURNED_DIGITS, _EXACT_DIGITS = 9, 16, 14
_MAX_FITTED_ROWS = 3
_MAX_PLOTTED_STEPS = 500
# A solution other than the minimum-norm one is longer, and the judge's bounds grow with ‖x‖.
_NON_UNIQUE_BOUND_FACTOR = 100
_MAX_ACCEPTANCE_BOUND = 0.01
# With more unknowns a reproducer tests the normal equations, which need no literal exact solution.
_MAX_LITERAL_UNKNOWNS = 24


def build_example(
    measurement: Measurement, contract: Contract, previous_problem: Problem | None = None
) -> Example:
    """Return the example of a call, which followed a call on `previous_problem` if one is given."""
    verdict, result = measurement.get_verdict(contract), measurement.result
    if measurement.stream:
        example = _describe_stream(measurement, measurement.stream, contract)
    else:
        example = _describe_result(measurement, contract, verdict)
    return replace(
        example,
        before=StoredProblem.from_problem(previous_problem) if previous_problem else None,
        message=verdict.message,
        error=result.error_type,
        traceback=list(result.traceback),
        warning=result.warning,
        waited=round(result.timeout_seconds, 1),
    )


def _describe_stream(measurement: Measurement, stream: StreamJudge, contract: Contract) -> Example:
    """Return the example of a stream's first wrong step, or else of its last one."""
    reference, result, step_errors = measurement.reference, measurement.result, []
    failure = None if result.x is None else stream.get_step_results(contract).first_failure
    if failure:
        step = failure.step
        example = _describe_result(failure.measurement, failure.contract, failure.verdict)
        step_errors = _sample_step_errors(stream.judge_steps(contract), step)
    else:
        for step in reversed(np.flatnonzero(stream.schedule.is_solved).tolist()):
            if step_reference := reference.create_step_reference(step):
                break
        else:  # No step has a solution, so there is only the call to describe.
            return _describe_result(measurement, contract, measurement.get_verdict(contract))
        step_measurement = Measurement(step_reference, SolverResult())
        verdict = measurement.get_verdict(contract)
        example = _describe_result(step_measurement, get_step_contract(contract), verdict)
    if contract.history_dependent:  # The step's own bounds would be too strict.
        example.acceptance = []
    problem = StoredProblem.from_problem(reference.problem)
    return replace(example, problem=problem, step=step, step_errors=step_errors)


def _sample_step_errors(results: StepResults, failed_step: int) -> list[tuple[int, float, float]]:
    """Return (step, error, bound) for `failed_step`, and for the worst of each run of steps."""
    errors, bounds = results.defects, results.limits
    steps = np.flatnonzero(np.isfinite(errors) & np.isfinite(bounds) & (bounds > 0))
    runs = np.array_split(steps, _MAX_PLOTTED_STEPS)
    sample = {int(run[np.argmax(errors[run] / bounds[run])]) for run in runs if len(run)}
    sample.update(steps[steps == failed_step].tolist())
    return [
        (step, float(f"{errors[step]:.3g}"), float(f"{bounds[step]:.3g}"))
        for step in sorted(sample)
    ]


def _describe_result(measurement: Measurement, contract: Contract, verdict: Verdict) -> Example:
    """Return the problem and its outputs, for the right-hand side that shows the first symptom."""
    reference, result = measurement.reference, measurement.result
    problem = reference.problem
    rhs_index = verdict.get_failed_checks(verdict.symptoms[0])[0].rhs_index if verdict.failed else 0
    exact, intercept, returned = _encode_exact_solution(reference, rhs_index), None, None
    if exact and reference.standard_form.has_intercept:
        has_value = result.intercept is not None
        intercept = (
            _encode_returned(result.intercept)[rhs_index] if has_value else None,
            exact.pop(0),
        )
    if result.x is not None and result.x.size and not problem.schedule:
        returned = _encode_returned(as_columns(result.x)[:, rhs_index])
    example = Example(
        problem=StoredProblem.from_problem(problem),
        before=None,
        rank=reference.rank if _has_solution(reference) else None,
        kappa=min(reference.kappa, sys.float_info.max),
        well_posed=reference.is_well_posed(contract),
        singular_values=reference.spectrum.relative_values.tolist(),
        cutoff=reference.compute_tau(contract),
        column=rhs_index,
        exact=exact[: problem.shape[1]],
        returned=returned,
        intercept=intercept,
        fitted=[],
        extras={},
        checks=[CheckRow(*check) for check in verdict.checks.values()],
        equivalence=verdict.equivalence,
        message="",
        confirmed=_confirm_solution(reference),
    )
    if measurement.unknowns is None:
        example.acceptance = _list_acceptance_checks(reference, contract)
    elif "wrong" in verdict.symptoms:
        _add_wrong_solution(example, measurement, measurement.unknowns)
    is_x_right = "wrong" not in verdict.symptoms
    for check in verdict.checks.values():
        if check.status == "fail" and (name := CHECKS[check.name].output):
            comparison = measurement.compare_output(name, contract, check.rhs_index)
            rhs_count = as_columns(problem.b).shape[1] if OUTPUTS[name].has_rhs_axis else 1
            _add_wrong_output(
                example, check.name, comparison, check.rhs_index % rhs_count, rhs_count, is_x_right
            )
    return example


def _has_solution(reference: ReferenceSolution) -> bool:
    """Return True unless the problem holds NaN or infinity, or is a whole stream."""
    return reference.is_finite and not reference.problem.schedule


def _encode_exact_solution(reference: ReferenceSolution, rhs_index: int) -> list[Any]:
    """Return the exact x as stored entries, after the intercept if there is one."""
    if not _has_solution(reference) or reference.problem.b.shape[1:] == (0,):
        return []
    standard_form = reference.standard_form
    # With an intercept, the minimum-norm x need not be that of the standard form.
    is_standard = reference.rank == reference.n or not standard_form.has_intercept
    is_standard &= not standard_form.indicator_column_count
    if reference.n > _MAX_EXACT_COLUMNS and reference.eps and is_standard:
        return list(encode_array(as_columns(reference.exact.to_numpy())[:, rhs_index]))
    solution, norms = reference.solution, reference.norms[rhs_index]
    cancellation = _to_fraction(reference.spectrum.norm * norms.x) / (_to_fraction(norms.b) or 1)
    digits = _RESIDUAL_DIGITS + int(math.log10(int(cancellation) + 1))
    # The reproducer for an exact solver needs the exact solution, however long it is.
    max_bits = _MAX_FRACTION_BITS if reference.eps else math.inf
    entries = as_columns(solution.x)[:, rhs_index].tolist()
    if standard_form.has_intercept and not reference.is_empty:
        entries.insert(0, np.ravel(solution.intercept)[rhs_index])
    is_complex = PRECISIONS[reference.problem.dtype].is_complex
    return [encode_exact(entry, is_complex, max_bits, digits) for entry in entries]


def _encode_returned(values: Any) -> list[Any]:
    """Return stored entries, without the sign of a NaN, which differs between processors."""
    return list(encode_array(np.where(values != values, np.nan, values)))


def _confirm_solution(reference: ReferenceSolution) -> bool | None:
    """Return whether mpmath agrees with the exact solution; None if it is not asked."""
    if reference.is_empty or not _has_solution(reference) or reference.n > _MAX_EXACT_COLUMNS:
        return None
    A, b = reference.problem
    return confirm(A, b, reference.solution.x, **reference.solve_keywords)


def _list_acceptance_checks(reference: ReferenceSolution, contract: Contract) -> list[CheckRow]:
    """Return the checks, with their bounds, by which a reproducer tells that an x is right."""
    problem, standard_form = reference.problem, reference.standard_form
    m, n = problem.shape
    if not _has_solution(reference) or not math.prod(problem.x_shape) or (m and not reference.rank):
        return []
    z = np.asarray(reference.exact.to_numpy() if reference.eps else reference.exact.x)
    exact_result = SolverResult(
        x=z[-n:], intercept=np.ravel(z[0]) if standard_form.has_intercept else None
    )
    checks = Measurement(reference, exact_result).get_verdict(contract).checks
    preferred = ["projection", "minimal-residual", "coefficients", "backward-error"]
    if n > _MAX_LITERAL_UNKNOWNS:
        preferred.insert(0, "normal-equations")
    passed = [name for name in preferred if name in checks and checks[name].status == "pass"]
    names = passed[:1] if m else [name for name in passed if name == "coefficients"]
    if "feasibility" in checks:
        names.insert(0, "feasibility")
    factor = 1 if reference.rank == reference.n else _NON_UNIQUE_BOUND_FACTOR
    rows = [CheckRow(*checks[name]._replace(defect=0.0)) for name in names]
    for row in rows:
        row.limit = max(row.limit, min(factor * row.limit, _MAX_ACCEPTANCE_BOUND))
    return rows


def _add_wrong_solution(example: Example, measurement: Measurement, unknowns: Array) -> None:
    """Add the residual norms, the worst fitted values and any constant ratio of a wrong x."""
    reference, rhs_index = measurement.reference, example.column
    z = as_columns(unknowns)[:, rhs_index]
    # The standard form of a polynomial has rounded powers, and `solution` has the exact ones.
    solution = reference.exact if reference.standard_form.abscissae is None else reference.solution
    residuals = format_distinct_pair(
        _to_fraction(solution.misfit(z, rhs_index).residual),
        _to_fraction(solution.lengths(rhs_index).residual),
        _NORM_DIGITS,
    )
    if residuals[0] != residuals[1]:
        example.residuals = residuals
    z_exact = as_columns(reference.exact.to_numpy())[:, rhs_index]
    example.fitted = _list_worst_fitted_values(reference, to_double(z), to_double(z_exact))
    first = len(z) - len(example.exact)
    if first and reference.rank < reference.n:  # z_exact need not hold the x that is shown.
        return
    ratio = find_constant_ratio(z[first:], z_exact[first:])
    if ratio is not None and np.count_nonzero(z_exact[first:]) > 1:  # One entry has any ratio.
        example.ratios["x"] = ratio


def _list_worst_fitted_values(
    reference: ReferenceSolution, z: Array, z_exact: Array
) -> list[tuple[int, str, str]]:
    """Return (row, Ax, Pb) for the rows where they differ most, if floats can resolve that."""
    standard_form = reference.standard_form
    if standard_form.row_indices is not None:  # Its rows are not those of the problem.
        return []
    A = to_double(standard_form.A[: reference.problem.shape[0]])
    with np.errstate(all="ignore"):
        fitted, exact = A @ z, A @ z_exact
        noise = 10.0**-_NORM_DIGITS * (abs(A) @ (abs(z) + abs(z_exact)))
        errors = np.nan_to_num(abs(fitted - exact))
    rows = sorted(row for row in np.argsort(-errors)[:_MAX_FITTED_ROWS] if errors[row] > noise[row])
    return [
        (int(row), *format_distinct_pair(fitted[row], exact[row], _NORM_DIGITS)) for row in rows
    ]


def _add_wrong_output(
    example: Example,
    check: str,
    comparison: OutputComparison,
    rhs_index: int,
    rhs_count: int,
    is_x_right: bool,
) -> None:
    """Add the worst judged entries of an auxiliary output, and any constant ratio."""
    returned, exact, below, above = (
        values.astype(float) if values.dtype == np.longdouble else values
        for values in (comparison.returned, comparison.exact, comparison.below, comparison.above)
    )
    judged = np.flatnonzero(below < np.inf)
    worst_position = int(np.searchsorted(judged, comparison.worst_index))
    start = max(worst_position + 1 - MAX_LISTED_ENTRIES, 0)
    shown = judged[start : start + MAX_LISTED_ENTRIES]
    is_whole = len(shown) == len(returned)
    returned_texts, exact_texts = [], []
    for index in shown:
        label = "" if is_whole else f"[{index}] "
        returned_texts.append(label + format_decimal(returned[index], _RETURNED_DIGITS))
        exact_texts.append(
            label + _format_expected(exact[index], below[index], above[index], comparison.is_sharp)
        )
    example.extras[check] = ", ".join(returned_texts), ", ".join(exact_texts)
    example.expected[check] = ExpectedOutput(
        exact=encode_array(exact[shown]),
        below=encode_array(below[shown]),
        above=encode_array(above[shown]),
        indices=None if is_whole and rhs_count == 1 else (shown * rhs_count + rhs_index).tolist(),
    )
    if check == "rank":
        example.ranks = (
            math.ceil(max(exact[0] - below[0], 0)),
            int(min(exact[0] + above[0], sys.maxsize)),
        )
    elif comparison.is_sharp and is_x_right:
        ratio = find_constant_ratio(returned[judged], exact[judged])
        if ratio is not None:
            example.ratios[check] = ratio


def _format_expected(exact: Any, below: float, above: float, is_sharp: bool) -> str:
    """Format the exact value of an entry or, unless `is_sharp`, its interval of valid values."""
    if exact != exact:
        return "undefined"
    if not is_sharp and not exact.imag:
        lower, upper = exact.real - below, exact.real + above
        return f"{format_decimal(lower, _NORM_DIGITS)} to {format_decimal(upper, _NORM_DIGITS)}"
    return format_decimal(exact, _EXACT_DIGITS)


def _to_fraction(value: arb) -> Fraction:
    """Return the midpoint of a ball."""
    mantissa, exponent = value.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)
