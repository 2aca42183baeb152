"""Causes that a change of units reveals: overflow, underflow or an absolute threshold."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lsqcheck_properties.diagnosis.experiments import (
    Cause,
    Evidence,
    Experiments,
    bisect_first_failing,
)
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import vary_rounding
from lsqcheck_properties.model.dtypes import PRECISIONS, Array, get_max_exponent
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import MODERATE_EXPONENT
from lsqcheck_properties.model.spectrum import compute_column_exponents

# All of these are exponents of two.
# Under this shift, the values of the entries may matter rather than their size.
_MIN_SHIFT = 5
# A threshold must hold this far to either side.
_THRESHOLD_MARGIN = 3
# An absolute threshold can act on a small singular value or residual of a problem near 1.
_UPWARD_SHIFT = 24
# A threshold within this distance of 1 says nothing about the size of the largest entries.
_MIN_EXTREME_EXPONENT = 2 * MODERATE_EXPONENT
# The highest power of the entries that a solver is expected to form, as in ‖AᵀAx‖².
_MAX_POWER = 8
# The arrays whose units `Problem.rescale` sets, in the order of its parameters.
_SCALED_ARRAYS = ("A", "b", "weights")


class _Rescaling(NamedTuple):
    """The exponents of two by which A (or each of its columns), b and the weights are scaled."""

    A: Array | int = 0
    b: int = 0
    weights: int = 0

    @property
    def step_count(self) -> int:
        return max(int(np.abs(exponents).max()) for exponents in self)

    @property
    def is_upward(self) -> bool:
        return max(np.hstack(self).tolist(), key=abs) > 0  # type: ignore[no-any-return]

    def apply(self, problem: Problem, step: int | None = None) -> Problem:
        """Return `problem` rescaled fully, or by `step` out of `step_count` steps."""
        fraction = 1 if step is None else step / self.step_count
        A, b, weights = (np.rint(np.multiply(part, fraction)).astype(int) for part in self)
        return problem.rescale(A if A.ndim else int(A), int(b), int(weights))


def _get_peak_exponents(problem: Problem) -> dict[str, int]:
    return {
        name: get_max_exponent(np.nan_to_num(problem.arrays[name]))
        for name in _SCALED_ARRAYS
        if name in problem.arrays
    }


def _is_scalable(failure: Failure) -> bool:
    problem = failure.problem
    has_entries = bool(problem.size and problem.b.size)
    return problem.b.dtype.kind in "fc" and has_entries and problem.has_valid_entries


def _list_rescalings(problem: Problem) -> list[_Rescaling]:
    """Return the changes of units that might clear a failure, the simplest first."""
    shifts = {name: -exponent for name, exponent in _get_peak_exponents(problem).items()}
    upward = {name: max(shifts[name] + _UPWARD_SHIFT, 0) for name in shifts.keys() - {"weights"}}
    choices = [{name: shift} for name, shift in shifts.items()]
    choices += [shifts, shifts | {"b": upward["b"]}, shifts | upward]
    rescalings = dict.fromkeys(_Rescaling(**choice) for choice in choices)
    return [rescaling for rescaling in rescalings if rescaling.step_count >= _MIN_SHIFT]


def _find_threshold(
    failure: Failure, rescalings: Iterable[_Rescaling], experiments: Experiments
) -> tuple[_Rescaling, Problem] | None:
    """Return the first rescaling that clears `failure`, and the last problem on its way to fail."""
    problem = failure.problem
    for rescaling in rescalings:
        if experiments.get_status(rescaling.apply(problem)) != "pass":
            continue

        def fails(step: int, rescaling: _Rescaling = rescaling) -> bool:
            return not experiments.is_cleared(rescaling.apply(problem, step))

        # A threshold has two sides, unlike a fault that needs an entry of exactly 1.
        beyond = vary_rounding(rescaling.apply(problem, -_THRESHOLD_MARGIN))
        within = vary_rounding(rescaling.apply(problem, rescaling.step_count + _THRESHOLD_MARGIN))
        if all(map(experiments.is_cleared, within)) and (
            failure.symptom == "hangs" or not any(map(experiments.is_cleared, beyond))
        ):
            step = bisect_first_failing(rescaling.step_count, 0, fails)
            return rescaling, rescaling.apply(problem, step)
    return None


def _format_power(exponent: int) -> str:
    return f"1e{round(exponent * math.log10(2)):+d}"


def _confirm_scale(failure: Failure, experiments: Experiments) -> Evidence | None:
    rescalings = _list_rescalings(failure.problem) if _is_scalable(failure) else []
    if not (threshold := _find_threshold(failure, rescalings, experiments)):
        return None
    rescaling, last_failing = threshold
    shifts = {name: shift for name, shift in rescaling._asdict().items() if shift}
    # A product overflows by both factors, so an extreme array that did not move is named too.
    peaks = {
        name: exponent
        for name, exponent in _get_peak_exponents(last_failing).items()
        if name in shifts or abs(exponent) > _MIN_EXTREME_EXPONENT
    }
    moved_peaks = [peaks[name] for name in shifts]
    exponent = min(*moved_peaks, -1) if rescaling.is_upward else max(*moved_peaks, 1)
    factors = " and ".join(f"{name} is multiplied by 2^{shift}" for name, shift in shifts.items())
    sizes = " and ".join(f"{name} near {_format_power(peak)}" for name, peak in peaks.items())
    max_exponent = PRECISIONS[failure.problem.dtype].max_normal_exponent
    statement = (
        f"It fails when its input is scaled {'down' if rescaling.is_upward else 'up'} to {sizes}."
    )
    # Beside an intercept, scaling A changes kappa, and so could clear a relative threshold too.
    keeps_kappa = (
        "A" not in shifts or not failure.measurement.reference.standard_form.free_column_count
    )
    if keeps_kappa and max(map(abs, peaks.values())) * _MAX_POWER < max_exponent:
        statement += (
            f" That is far from the limits of {failure.problem.dtype}, "
            "as with an absolute threshold or tolerance."
        )
    return Evidence(
        statement,
        f"The example passes when {factors}.",
        2.0 ** min(exponent, max_exponent),
        Relaxation("skip", "extreme-scales") if abs(exponent) > _UPWARD_SHIFT else None,
    )


def _remove_scale(failure: Failure, threshold: float | None) -> Iterator[Problem]:
    """Yield the problem in other units, if it lies towards `threshold` on the scale of sizes."""
    if not _is_scalable(failure):
        return
    exponent = math.log2(threshold) if threshold else 0
    peaks = list(_get_peak_exponents(failure.problem).values())
    if "A" in failure.problem.arrays:
        peaks += filter(None, compute_column_exponents(np.nan_to_num(failure.problem.A)))
    # Two factors of half the exponent reach the threshold in their product.
    if abs(exponent) > _MIN_EXTREME_EXPONENT and all(2 * peak / exponent < 1 for peak in peaks):
        return
    for rescaling in reversed(_list_rescalings(failure.problem)):
        if not exponent or rescaling.is_upward == (exponent < 0):
            yield rescaling.apply(failure.problem)


def _matches_scale(failure: Failure, threshold: float | None, experiments: Experiments) -> bool:
    """Return True if a change of units clears the failure, and a slight scaling does not."""
    if not any(map(experiments.is_cleared, _remove_scale(failure, threshold))):
        return False
    # Near 1, a fault that needs an exact value would be cleared by any scaling.
    is_extreme = "extreme-scale" in failure.features
    return is_extreme or not all(map(experiments.is_cleared, vary_rounding(failure.problem)))


def _list_column_rescalings(failure: Failure) -> list[_Rescaling]:
    """Return the rescaling that equilibrates the columns, if they are unequal and it is legal."""
    problem = failure.problem
    if "unequal-columns" not in failure.features or "penalised" in failure.features:
        return []
    if failure.measurement.reference.standard_form.equality:
        return []
    if "A" not in problem.arrays or not _is_scalable(failure):
        return []
    exponents = np.array([exponent or 0 for exponent in compute_column_exponents(problem.A)])
    return [_Rescaling(exponents.max() - exponents)] if np.ptp(exponents) else []


def _confirm_column_scale(failure: Failure, experiments: Experiments) -> Evidence | None:
    # Without this term of the contract, unequal columns are merely ill-conditioning.
    rescalings = _list_column_rescalings(failure) if experiments.contract.scale_invariant else []
    if not (threshold := _find_threshold(failure, rescalings, experiments)):
        return None
    exponents = [item for item in compute_column_exponents(threshold[1].A) if item is not None]
    spread = max(exponents) - min(exponents)
    return Evidence(
        f"It fails when the columns differ in norm by about {_format_power(spread)} or more.",
        "The example passes when its columns are multiplied by powers of two to equal norms.",
    )


SCALE = Cause(
    "scale", "depends on the scale of its input", _confirm_scale, _matches_scale, _remove_scale
)
COLUMN_SCALE = Cause(
    "scale",
    "depends on the scale of its columns",
    _confirm_column_scale,
    remove_trigger=lambda failure, _: [
        rescaling.apply(failure.problem) for rescaling in _list_column_rescalings(failure)
    ],
    variant="columns",
)
