"""What a result shows about guarantees that are not in the solver's contract."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from lsqcheck_properties.checks.error_bounds import check_coefficients, is_direction_ignored
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CheckResult, Status, Verdict
from lsqcheck_properties.model.contract import DEFAULT_CONTRACT, Accuracy, Contract
from lsqcheck_properties.model.dtypes import PRECISIONS
from lsqcheck_properties.model.reference import MIN_UNDECIDED_THRESHOLD, MODERATE_KAPPA
from lsqcheck_properties.model.spectrum import LARGE_DIMENSION

ACCURACIES: tuple[Accuracy, ...] = ("stable", "forward", "squared")
GUARANTEE_TITLES = {
    "min-norm": "minimum norm",
    "scale-invariant": "scale invariance",
    "stable": "backward stable",
    "forward": "forward stable",
    "squared": "error within kappa² eps",
}

# Column scaling is tested only if log2 of the ratio of the column norms is at least this.
_MIN_INFORMATIVE_SPREAD = 10
# The column-scaled problem needs a second exact solution, so only small problems get one.
_MAX_SCALED_ROWS, _MAX_SCALED_COLUMNS = 300, 12
# A relative error above this leaves no correct digit.
_TOTAL_LOSS_ERROR = 0.3
# A cutoff is inferred only from columns whose norms are within 2^this of each other.
_MAX_CUTOFF_SPREAD = 3
# A direction counts as kept if Ax has this fraction of ‖b‖ along it.
_MIN_FITTED_FRACTION = 0.05
# A mantissa of at most this many bits may be exact, so it shows nothing about precision.
_SHORT_MANTISSA_BITS = 16
_FLOAT32_MANTISSA_BITS = 24
_HISTOGRAM_CELLS_PER_DECADE = 4
_HISTOGRAM_MIN_ERROR, _HISTOGRAM_MAX_ERROR = 1e-18, 1e4


def observe_guarantees(
    measurement: Measurement, verdict: Verdict, contract: Contract
) -> Iterator[tuple[str, Status]]:
    """Yield each key of `GUARANTEE_TITLES` that the result tests, with the status of that test."""
    reference = measurement.reference
    if not measurement.error_measures:
        return
    # Within a tolerance, every solver would seem stable.
    for accuracy in ACCURACIES if reference.eps and not contract.tolerance else ():
        if verdict.status == "pass" and contract.accuracy in ("stable", accuracy):
            yield accuracy, "pass"
        else:
            # A missed rank deficiency fails the other checks, and yet is backward stable.
            name = "backward-error" if accuracy == "stable" else "coefficients"
            other_contract = contract.replace(accuracy=accuracy, min_norm=False)
            yield accuracy, _run_check(measurement, other_contract, name)
    is_wrong = "wrong" in verdict.symptoms
    if is_wrong and not contract.scale_invariant:
        return  # The norm and the scaling of a wrong x show nothing.
    if reference.rank < reference.n and not is_wrong:
        yield "min-norm", _run_check(measurement, contract.replace(min_norm=True), "minimum-norm")
    if _is_scaling_informative(measurement) or (
        contract.scale_invariant and reference.column_spread
    ):
        yield "scale-invariant", _combine_statuses(measurement.run_scaled_checks(contract).values())


def has_no_correct_digit(measurement: Measurement) -> bool:
    """Return True if x has no correct digit, though column scaling would make the problem easy."""
    reference = measurement.reference
    if not measurement.error_measures or reference.rank < reference.n:
        return False
    if not _is_scaling_informative(measurement):
        return False
    scaling_helps = reference.kappa >= MODERATE_KAPPA * reference.column_scaled.kappa
    if not scaling_helps and reference.kappa * reference.eps < 1:
        return False
    result = measurement.run_scaled_checks(DEFAULT_CONTRACT)["coefficients"]
    is_decidable = result.limit <= MIN_UNDECIDED_THRESHOLD
    return result.status == "fail" and is_decidable and result.defect > _TOTAL_LOSS_ERROR


def is_single_precision_result(measurement: Measurement) -> bool:
    """Return True if a double-precision problem got an x that needs exactly float32 to hold it."""
    z, reference = measurement.unknowns, measurement.reference
    if z is None or reference.eps != PRECISIONS["float64"].eps:
        return False
    mantissas = np.frexp(z[reference.standard_form.indicator_column_count :].real)[0]
    fits_float32 = not (np.ldexp(mantissas, _FLOAT32_MANTISSA_BITS) % 1).any()
    return fits_float32 and bool((np.ldexp(mantissas, _SHORT_MANTISSA_BITS) % 1).any())


def classify_weakest_direction(
    measurement: Measurement,
) -> tuple[Literal["kept", "dropped"], float] | None:
    """Return whether x used the smallest singular value, and that value over the largest.

    Return None if the result does not show either.
    """
    reference = measurement.reference
    if not measurement.error_measures or min(reference.m, reference.n) >= LARGE_DIMENSION:
        return None
    sigma = float(reference.spectrum.relative_values[-1])
    is_informative = (
        0 < reference.eps < sigma < 1 / MODERATE_KAPPA
        and reference.rank == min(reference.m, reference.n)
        and reference.column_spread <= _MAX_CUTOFF_SPREAD
        and not reference.has_extreme_scale
    )
    if not is_informative:
        return None
    fitted, unfitted = measurement.error_measures[0].split_along_singular_vector(-1)
    if is_direction_ignored(fitted, unfitted):
        return "dropped", sigma
    return ("kept", sigma) if fitted > max(_MIN_FITTED_FRACTION, 2 * unfitted) else None


def get_histogram_cell(
    measurement: Measurement, verdict: Verdict
) -> tuple[float, float, float] | None:
    """Return log10 of kappa, of the error in x and of its limit, rounded to the histogram's grid.

    Return None if the coefficients were not measured, or b = 0.
    """
    result, measures = verdict.checks.get("coefficients"), measurement.error_measures
    if result is None or not result.limit or not measures or not measures[0].b_norm:
        return None
    reference, steps = measurement.reference, _HISTOGRAM_CELLS_PER_DECADE
    kappa = (reference.column_scaled if result.is_column_scaled else reference).kappa
    log_error, log_limit = (
        math.log10(min(max(value, _HISTOGRAM_MIN_ERROR), _HISTOGRAM_MAX_ERROR))
        for value in (result.defect, result.limit)
    )
    return (
        round(steps * math.log10(kappa)) / steps,
        round(steps * log_error) / steps,
        math.ceil(steps * log_limit) / steps,
    )


def _is_scaling_informative(measurement: Measurement) -> bool:
    """Return True for one in three small shapes whose columns differ much in scale."""
    reference = measurement.reference
    is_small = reference.m <= _MAX_SCALED_ROWS and reference.n <= _MAX_SCALED_COLUMNS
    is_sampled = is_small and (reference.m + reference.n) % 3 == 2
    return bool(reference.eps) and is_sampled and reference.column_spread >= _MIN_INFORMATIVE_SPREAD


def _run_check(measurement: Measurement, contract: Contract, name: str) -> Status:
    """Return the status of the check `name` under `contract`, over all right-hand sides."""
    return _combine_statuses(
        result
        for errors in measurement.error_measures
        for result in check_coefficients(errors, contract)
        if result.name == name
    )


def _combine_statuses(results: Iterable[CheckResult]) -> Status:
    """Return "fail" if any of `results` fails, "pass" if all (at least one) pass, or undecided."""
    statuses = {result.status for result in results}
    if "fail" in statuses:
        return "fail"
    return "pass" if statuses == {"pass"} else "undecided"
