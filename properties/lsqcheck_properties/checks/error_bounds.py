"""The checks of an unconstrained x: each error beside the bound that rounding can explain.

All norms are in units where ‖A‖ = 1, and ‖b‖ is 1 or 0. docs/verdicts.md derives the bounds.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from lsqcheck_properties.checks.error_measures import ErrorMeasures
from lsqcheck_properties.checks.verdict import THEOREM_1_CHECKS, CheckResult, Status
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import MIN_UNDECIDED_THRESHOLD, ReferenceSolution

# A residual this many times that of x = 0 is wrong at any condition number.
MAX_RESIDUAL_FACTOR = 100
# Rounding typically perturbs the singular values by less than this many times sqrt(m) eps ‖A‖.
_TYPICAL_ROUNDING_FACTOR = 16
# x ignores a direction if r has this fraction of ‖b‖ along it, and Ax has this fraction of that.
_MIN_UNFITTED_FRACTION = 0.05
_MAX_FITTED_RATIO = 1e-3


def compare_to_bound(
    name: str,
    defect: float,
    limit: float,
    scale: float = 1.0,
    undecided_threshold: float = MIN_UNDECIDED_THRESHOLD,
) -> CheckResult:
    """Fail if `defect` exceeds `limit`; else pass if `limit` is a small fraction of `scale`.

    A wider limit would admit almost anything, so the check is undecided. So is one with a NaN.
    """
    relative_defect, relative_limit = defect / (scale or 1), limit / (scale or 1)
    if math.isnan(relative_defect) or math.isnan(relative_limit):
        return CheckResult(name, "undecided")
    status: Status = "undecided"
    if defect > limit:
        status = "fail"
    elif limit <= undecided_threshold * scale:
        status = "pass"
    return CheckResult(name, status, relative_defect, relative_limit)


def compute_truncation_bound(reference: ReferenceSolution, contract: Contract) -> float:
    """Return the backward error of a solver that drops every singular value that it may."""
    tau = reference.compute_tau(contract)
    return float(reference.compute_delta(contract)) + 4 * math.sqrt(reference.n) * tau


def compute_ill_posed_bound(reference: ReferenceSolution, contract: Contract) -> float:
    """Return the residual, per unit of ‖A‖ ‖x‖, that rounding and truncation can explain."""
    bound = compute_truncation_bound(reference, contract)
    return bound if contract.accuracy == "stable" else math.sqrt(bound)


def check_coefficients(errors: ErrorMeasures, contract: Contract) -> list[CheckResult]:
    """Run every check of an unconstrained x that `contract` calls for."""
    run_checks = _check_well_posed if errors.is_well_posed(contract) else _check_ill_posed
    results = list(run_checks(errors, contract))
    if contract.rcond and not contract.scale_invariant and _is_z_returned(errors.reference):
        results += _check_cutoff(errors, contract)
    return results


def _is_z_returned(reference: ReferenceSolution) -> bool:
    """Return False if the judge itself fits part of z: the coefficients of the fixed effects.

    Fitting them cannot worsen ‖r‖ or ‖Ax - Pb‖, but can worsen the gradient and backward error.
    """
    return not reference.standard_form.indicator_column_count


def _check_well_posed(errors: ErrorMeasures, contract: Contract) -> Iterator[CheckResult]:
    """Yield each check of `errors` against `contract` that needs an unambiguous rank."""
    reference, distances = errors.reference, errors.distances
    delta, kappa, S = reference.compute_delta(contract), errors.kappa, errors.size
    compare = partial(
        compare_to_bound, undecided_threshold=reference.compute_undecided_threshold(contract)
    )
    projection_size = S + kappa * distances.exact_residual_norm if reference.rank else 0.0
    if contract.accuracy == "stable":
        gradient_size = S if _is_z_returned(reference) else projection_size
        yield compare("minimal-residual", distances.excess_residual, delta * S, errors.b_norm)
        yield compare(
            "normal-equations", errors.gradient_norm, delta * gradient_size, errors.b_norm
        )
        yield compare("projection", distances.projection, delta * projection_size, errors.b_norm)

    if contract.accuracy == "squared":
        row_space_size, null_space_size = kappa * S + errors.dual_norm, kappa * S
    else:
        row_space_size, null_space_size = projection_size, S
    x_scale = max(distances.x_exact_norm, errors.b_norm)
    yield compare("coefficients", distances.row_space, delta * kappa * row_space_size, x_scale)
    if not reference.problem.shape[0]:  # With no rows every x fits; by convention it is 0.
        yield compare_to_bound("coefficients", errors.x_norm, 0)
    elif contract.min_norm:
        limit = delta * kappa * null_space_size
        yield compare("minimum-norm", errors.null_component_norm, limit, x_scale)
    if contract.accuracy == "stable" and _is_z_returned(reference):
        yield compare("backward-error", errors.backward_error, delta)


def _check_ill_posed(errors: ErrorMeasures, contract: Contract) -> Iterator[CheckResult]:
    """Run the few checks that hold whether or not the solver drops the small singular values."""
    reference, is_stable = errors.reference, contract.accuracy == "stable"
    if is_stable:
        yield from (CheckResult(name, "undecided") for name in THEOREM_1_CHECKS)
    yield CheckResult("coefficients", "undecided")
    if contract.min_norm:
        yield CheckResult("minimum-norm", "undecided")
    bound = compute_ill_posed_bound(reference, contract)
    if is_stable and _is_z_returned(reference):
        threshold = reference.compute_undecided_threshold(contract)
        yield compare_to_bound("backward-error", errors.backward_error, bound, 1, threshold)
    max_residual = MAX_RESIDUAL_FACTOR * errors.b_norm
    if errors.residual_norm > max_residual:
        # Even x*, once rounded, can fit this badly; but a norm above ‖x*‖ excuses no more.
        rounding = bound * min(errors.x_norm, errors.distances.x_exact_norm)
        yield compare_to_bound("no-worse-than-zero", errors.residual_norm, max_residual + rounding)


def _check_cutoff(errors: ErrorMeasures, contract: Contract) -> Iterator[CheckResult]:
    """Fail an x that ignores a singular value well above the contract's cutoff.

    With many rows, delta can hide that. No rounding error leaves so little of a direction.
    """
    reference = errors.reference
    rounding = _TYPICAL_ROUNDING_FACTOR * reference.eps * math.sqrt(reference.m)
    min_value = max(reference.compute_safe_cutoff(contract), rounding)
    if contract.accuracy == "squared":
        min_value = max(min_value, math.sqrt(reference.compute_delta(contract)))
    values = reference.spectrum.relative_values
    usable_count = int(np.count_nonzero(values > min_value))
    if not usable_count or contract.tolerance:
        return
    if is_direction_ignored(*errors.split_along_singular_vector(usable_count - 1)):
        yield compare_to_bound("cutoff", float(values[usable_count - 1]), min_value, 1, 1)


def is_direction_ignored(fitted: float, unfitted: float) -> bool:
    """Return True if the residual is large along a direction of which Ax has almost nothing."""
    return unfitted >= _MIN_UNFITTED_FRACTION and fitted <= _MAX_FITTED_RATIO * unfitted
