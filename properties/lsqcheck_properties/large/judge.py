"""Verdicts on constructed problems.

The checks and their bounds are those of `checks.error_bounds`, with a smaller delta: rounding
errors accumulate over the nonzeros of a row or a column, not over all of its entries.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lsqcheck_oracle import with_default_floating_point
from lsqcheck_properties.checks.error_bounds import compare_to_bound
from lsqcheck_properties.checks.error_measures import MAX_NORM_GROWTH
from lsqcheck_properties.checks.verdict import CHECKS, CheckResult, Symptom, Verdict
from lsqcheck_properties.large.problem import LargeProblem
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Array
from lsqcheck_properties.model.reference import get_undecided_threshold, is_rank_unambiguous

_MAX_FLOAT = float(np.finfo(float).max)


class Tolerances(NamedTuple):
    """The backward error `delta` and the cutoff `tau` that a solver is allowed."""

    delta: float
    tau: float


def compute_tolerances(
    contract: Contract, eps: float, nonzero_count: int, column_count: int, kappa: float
) -> Tolerances:
    """Return the tolerances for a matrix with at most `nonzero_count` in a row or a column.

    A Krylov method's error grows with the root of its iterations, about kappa ln(2 / T) / 2.
    """
    delta, T = (256 + 4 * nonzero_count) * eps, contract.tolerance
    if T:
        delta += min(16 * math.sqrt(column_count), math.sqrt(2 * kappa * math.log(2 / T))) * T
    return Tolerances(delta, max(contract.rcond, T, 10 * nonzero_count * eps))


def _get_tolerances(problem: LargeProblem, contract: Contract) -> Tolerances:
    """Return the tolerances of `contract` at the dtype, size and condition of `problem`."""
    eps, column_count = PRECISIONS[problem.construction.dtype].eps, len(problem.x_exact)
    return compute_tolerances(contract, eps, problem.max_nonzero_count, column_count, problem.kappa)


def is_covered(problem: LargeProblem, contract: Contract) -> bool:
    """Return True if the rank is unambiguous under `contract`, and kappa is within its limit."""
    tau = _get_tolerances(problem, contract).tau
    is_within_limit = problem.kappa <= (contract.max_condition or math.inf)
    return is_within_limit and is_rank_unambiguous(problem.kappa, tau, contract)


@with_default_floating_point
def judge_large_result(problem: LargeProblem, result: SolverResult, contract: Contract) -> Verdict:
    """Return the verdict on x and the intercept in `result`. `problem` must be covered."""
    if result.call_error == "unsupported":
        return Verdict("unsupported", {}, message=result.message)
    intercept = 0.0 if result.intercept is None else float(result.intercept[0])
    checks: list[CheckResult] = []
    symptoms: list[Symptom] = []
    if result.x is None or not (np.isfinite(result.x).all() and math.isfinite(intercept)):
        symptoms.append(result.call_error or "non-finite")
    else:
        checks += _check_coefficients(problem, result.x, intercept, contract)
    message = result.message
    if result.mutated_arrays and not contract.may_overwrite:
        symptoms.append("mutates")
        message = message or f"{result.mutated_arrays} changed during the call"
    return build_verdict(checks, symptoms, message)


def build_verdict(
    checks: Sequence[CheckResult], call_symptoms: Sequence[Symptom], message: str
) -> Verdict:
    """Return the verdict for the checks of x, and the symptoms of the call itself."""
    by_name = {check.name: check for check in checks}
    by_name["behaviour"] = CheckResult("behaviour", "fail" if call_symptoms else "pass")
    failed = [CHECKS[check.name].symptom for check in checks if check.status == "fail"]
    if symptoms := (*filter(None, failed[:1]), *call_symptoms):
        return Verdict("fail", by_name, symptoms, message)
    is_undecided = any(check.status == "undecided" for check in checks)
    return Verdict("undecided" if is_undecided else "pass", by_name, message=message)


def list_acceptance_checks(problem: LargeProblem, contract: Contract) -> list[CheckResult]:
    """Return the checks, with their limits, that the exact solution passes."""
    intercept = problem.construction.exact_intercept
    return _check_coefficients(problem, problem.x_exact, intercept, contract)


@np.errstate(all="ignore")
def _check_coefficients(
    problem: LargeProblem, x: Array, intercept: float, contract: Contract
) -> list[CheckResult]:
    """Run every check of a finite x, in units where ‖b‖ and the bound on ‖A‖ are 1.

    The error is known exactly up to one rounding, and its images need only sparse products.
    """
    exact_intercept, kappa = problem.construction.exact_intercept, problem.kappa
    delta = _get_tolerances(problem, contract).delta
    A_norm, b_norm = problem.singular_value_bounds[1], problem.b_norm
    x_unit = b_norm / A_norm
    error, intercept_error = x - problem.x_exact, intercept - exact_intercept
    null_error = problem.project_onto_null_space(error)
    if problem.construction.intercept:  # A null vector of x changes the intercept as well.
        intercept_error += null_error[0]
    row_error = error - null_error
    image_norm, gradient_norm = problem.compute_image_norms(row_error, intercept_error)

    def scale_norm(norm: float, unit: float) -> float:
        """Return norm / unit, or the largest float if a huge x has overflowed."""
        return norm / unit if math.isfinite(norm) else _MAX_FLOAT

    def measure_vector(vector: Array, first_entry: float) -> float:
        """Return the norm of `vector` with `first_entry` prepended, scaled by `x_unit`."""
        return scale_norm(math.hypot(float(np.linalg.norm(vector)), first_entry), x_unit)

    x_exact_norm = measure_vector(problem.x_exact, exact_intercept)
    S = max(x_exact_norm, min(measure_vector(x, intercept), MAX_NORM_GROWTH * kappa)) + 1
    rho, projection = problem.residual_norm / b_norm, scale_norm(image_norm, b_norm)
    compare = partial(compare_to_bound, undecided_threshold=get_undecided_threshold(delta))
    results = []
    if contract.accuracy == "stable":
        excess = projection * (projection / (math.hypot(rho, projection) + rho or 1))
        results += [
            compare("minimal-residual", excess, delta * S),
            compare("normal-equations", scale_norm(gradient_norm, A_norm * b_norm), delta * S),
            compare("projection", projection, delta * (S + kappa * rho)),
        ]
    row_space_size, null_space_size = S + kappa * rho, S
    if contract.accuracy == "squared":
        row_space_size, null_space_size = kappa * (S + x_exact_norm), kappa * S
    x_scale, row_norm = max(x_exact_norm, 1), measure_vector(row_error, intercept_error)
    results.append(compare("coefficients", row_norm, delta * kappa * row_space_size, x_scale))
    if contract.min_norm:
        limit = delta * kappa * null_space_size
        results.append(compare("minimum-norm", measure_vector(null_error, 0), limit, x_scale))
    return results
