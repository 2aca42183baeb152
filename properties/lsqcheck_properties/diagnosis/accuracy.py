"""Causes of lost digits: a stopping tolerance, low precision, or instability under conditioning."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsqcheck_properties.checks.guarantees import is_single_precision_result
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.diagnosis.experiments import Cause, Evidence, Experiments
from lsqcheck_properties.diagnosis.failures import Failure, compute_backward_error
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import (
    extend_to_overdetermined,
    mix_rows,
    perturb_design,
    randomize_problem,
    shift_rhs,
    vary_rounding,
)
from lsqcheck_properties.model.dtypes import Array, to_double
from lsqcheck_properties.model.spectrum import normalize_array

# bfloat16, the shortest float in use, has a slightly smaller rounding error.
_MAX_BACKWARD_ERROR = 5e-3
# Backward errors within this factor of each other count as the same size.
_ERROR_SPREAD = 100
# An error that changes by this fraction under other rounding errors is a rounding error itself.
_MIN_ERRATIC_CHANGE = 0.3
_MIN_ERRATIC_COPIES = 2
_PRECISION_CONTROL_COUNT = 5

# The factors by which the part of b that x leaves unfitted is amplified.
_AMPLIFICATIONS = (4, 16, 64, 2**8, 2**10, 2**13, 2**16)
# A stopping rule must recover that part, once amplified, to this fraction of it.
_MAX_UNRECOVERED_FRACTION = 0.01
# These two are fractions of the original error.
_MIN_NONLINEARITY = 0.5
_SLIGHT_CHANGE = 1e-3

_KAPPA_STEP = 10
_MAX_KAPPA_STEPS = 17
_SEEDS_PER_STEP = 3
# The severity must grow by this factor in all, and by at most this power of that in one step.
_MIN_SEVERITY_GROWTH = 30
_MAX_STEP_POWER = 0.6
# It must grow no faster than this power of kappa, or something else is the reason.
_MAX_KAPPA_POWER = 2.5
_SEVERITY_FLOOR = 1e-3
# A larger error has no correct digit, and so could have any cause.
_MAX_PREDICTED_ERROR = 0.5
# An error within this many times kappa eps is that of a stable solver.
_STABLE_ERROR_FACTOR = 30


def _compute_error(measurement: Measurement) -> Array:
    """Return x - x* in double precision, with any intercept first."""
    assert measurement.unknowns is not None
    return np.asarray(to_double(measurement.unknowns) - measurement.reference.exact.to_numpy())


def _compute_relative_error(measurement: Measurement) -> Array:
    """Return the part of x - x* in the row space of A, divided by ‖x*‖, or by ‖x‖ if x* is 0."""
    reference = measurement.reference
    both = np.stack([_compute_error(measurement), reference.exact.to_numpy()])
    error, exact = normalize_array(both)[0]
    basis = reference.spectrum.Vh[: reference.rank]
    scale = np.linalg.norm(exact) or np.linalg.norm(error) or 1
    return np.asarray(basis.conj().T @ (basis @ error) / scale)


def _has_backward_error_near(failure: Failure, number: float | None, _: object = None) -> bool:
    """Return True if x is wrong, by a backward error of at most about `number`."""
    if failure.symptom != "wrong" or not number:
        return False
    max_error = min(_ERROR_SPREAD * number, _MAX_BACKWARD_ERROR)
    return failure.backward_error <= max_error


def _count_erratic_copies(failure: Failure, experiments: Experiments) -> int:
    """Return how many differently rounded copies of the problem get a different error."""
    error = _compute_relative_error(failure.measurement)
    copies = map(experiments.measure_answer, vary_rounding(failure.problem))
    return sum(
        copy is None
        or copy.unknowns is None
        or bool(
            np.linalg.norm(_compute_relative_error(copy) - error)
            > _MIN_ERRATIC_CHANGE * np.linalg.norm(error)
        )
        for copy in copies
    )


def _confirm_tolerance(failure: Failure, experiments: Experiments) -> Evidence | None:
    """Amplify the part of b that x leaves unfitted: a stopping rule then fits it.

    A solver that is linear in b, as a direct one is, leaves the same fraction of it unfitted.
    """
    measurement, problem = failure.measurement, failure.problem
    if not _has_backward_error_near(failure, _MAX_BACKWARD_ERROR):
        return None
    error = _compute_error(measurement)
    # A threshold that sets small coefficients to zero would respond as a stopping rule does.
    if measurement.error_measures and not np.all(measurement.unknowns):
        return None
    if _count_erratic_copies(failure, experiments):
        return None
    unfitted = -to_double(measurement.reference.standard_form.A) @ error
    # A fault that needs an exact value in b would go away at the slightest change.
    noise = np.random.default_rng(0).normal(size=unfitted.shape) * np.abs(unfitted).max()
    if not experiments.reproduce_failure(failure, shift_rhs(problem, _SLIGHT_CHANGE * noise)):
        return None
    tolerance = failure.backward_error
    original_norm = np.linalg.norm(_compute_relative_error(measurement))
    for factor in _AMPLIFICATIONS:
        shifts = (shift_rhs(problem, sign * factor * unfitted) for sign in (1, -1))
        answers = [answer for answer in map(experiments.measure_answer, shifts) if answer]
        if len(answers) < 2 or any(answer.unknowns is None for answer in answers):
            return None
        tolerance = max(tolerance, *map(compute_backward_error, answers))
        errors, peak = np.stack([_compute_error(answer) for answer in answers]), np.abs(error).max()
        is_linear = np.abs(errors.mean(axis=0) - error).max() < _MIN_NONLINEARITY * peak
        is_recovered = np.abs(errors).max() < _MAX_UNRECOVERED_FRACTION * factor * peak
        if is_recovered and not is_linear and tolerance <= _MAX_BACKWARD_ERROR:
            return Evidence(
                "It stops before it converges, as at a stopping tolerance or an iteration limit. "
                f"The backward error that it leaves reaches {tolerance:.0e}.",
                f"The example's relative error of {original_norm:.0e} does not change with the "
                f"rounding errors. The part of b that x leaves unfitted is fitted once it is "
                f"multiplied by {factor}, so x is not linear in b.",
                tolerance,
            )
    return None


def _confirm_precision(failure: Failure, experiments: Experiments) -> Evidence | None:
    measurement, contract = failure.measurement, experiments.contract
    if not _has_backward_error_near(failure, _MAX_BACKWARD_ERROR):
        return None
    if _count_erratic_copies(failure, experiments) < _MIN_ERRATIC_COPIES:
        return None
    # Generic problems show that the loss needs neither ill-conditioning nor any structure.
    tall = extend_to_overdetermined(failure.problem, contract)
    controls = [
        experiments.reproduce_failure(failure, randomize_problem(tall, contract, seed))
        for seed in range(_PRECISION_CONTROL_COUNT)
    ]
    errors = [control.backward_error for control in controls if control]
    fits_float32 = is_single_precision_result(measurement)
    if len(errors) == len(controls) and max(errors) <= _ERROR_SPREAD * min(errors):
        number, control_text = max(errors), "Well-conditioned problems have as large an error."
    elif fits_float32:
        copies = map(experiments.measure_answer, vary_rounding(failure.problem))
        if not all(copy and is_single_precision_result(copy) for copy in copies):
            return None
        number, control_text = float(np.finfo(np.float32).eps), "Each x fits in float32."
    else:
        return None
    if number > _MAX_BACKWARD_ERROR or not _has_backward_error_near(failure, number):
        return None
    return Evidence(
        f"It keeps only about {-math.log10(number):.0f} digits"
        f"{', and x fits in float32' if fits_float32 else ''}.",
        f"The example's backward error is {failure.backward_error:.0e}, and the error "
        f"varies as rounding does when A and b are scaled slightly. {control_text}",
        number,
    )


def _matches_conditioning(failure: Failure, _: float | None, experiments: Experiments) -> bool:
    """Return True if the error is within that of a stable solution of the normal equations."""
    if failure.symptom == "wrong" and failure.solves_normal_equations:
        return True
    measurement, contract = failure.measurement, experiments.contract
    reference = measurement.reference
    if measurement.unknowns is None or failure.symptom == "mutates" or not reference.eps:
        return False
    if failure.symptom == "wrong-extra":
        predicted = reference.compute_delta(contract) * reference.kappa**2
        return max(failure.defects.values()) <= min(predicted, _MAX_PREDICTED_ERROR)
    if measurement.get_verdict(contract).get_check_status("coefficients") == "undecided":
        # Even a stable x may have no correct digit here, but it would not misfit grossly.
        return failure.symptom == "wrong" and failure.signature.magnitude < 0
    verdict = measurement.get_verdict(contract.replace(accuracy="squared"))
    error = np.linalg.norm(_compute_relative_error(measurement))
    return failure.symptom not in verdict.symptoms and bool(error <= _MAX_PREDICTED_ERROR)


class _Sample(NamedTuple):
    """The largest error over its bound on one problem, its kappa, and the relative error of x."""

    severity: float
    kappa: float
    error: float


def _sample_conditioning(
    failure: Failure, noise: float, experiments: Experiments
) -> _Sample | None:
    """Return the worst of a few copies of the example, made better conditioned by `noise` in A."""
    reference, contract, samples = failure.measurement.reference, experiments.contract, []
    for seed in range(_SEEDS_PER_STEP):
        variant = perturb_design(failure.problem, contract, noise, seed, by_column=True)
        # b moves with A, so that the solution and the residual keep their sizes.
        change = to_double(variant.to_standard_form().A) - to_double(reference.standard_form.A)
        answer = experiments.measure_answer(shift_rhs(variant, change @ reference.exact.to_numpy()))
        if answer and answer.unknowns is not None:
            samples.append(_create_sample(answer, experiments))
    return max(samples, default=None)


def _create_sample(measurement: Measurement, experiments: Experiments) -> _Sample:
    checks = measurement.get_verdict(experiments.contract).checks.values()
    severity = max(_SEVERITY_FLOOR, *(check.ratio for check in checks))
    error = float(np.linalg.norm(_compute_relative_error(measurement)))
    return _Sample(severity, measurement.reference.column_scaled.kappa, error)


def _grows_with_kappa(samples: list[_Sample]) -> bool:
    """Return True if the severity starts within its bound, and rises by degrees as kappa does.

    A jump would be a change of method or a threshold.
    """
    first, last = samples[0], samples[-1]
    growth, kappa_growth = last.severity / first.severity, last.kappa / first.kappa
    return (
        first.severity <= 1
        and _MIN_SEVERITY_GROWTH <= growth <= kappa_growth**_MAX_KAPPA_POWER
        and all(
            high.severity / low.severity <= growth**_MAX_STEP_POWER
            for low, high in pairwise(samples)
        )
    )


def _confirm_conditioning(failure: Failure, experiments: Experiments) -> Evidence | None:
    """Lower the example's kappa by steps. A stable solver's severity would not depend on it."""
    reference = failure.measurement.reference
    if reference.rank < min(reference.m, reference.n):
        return None
    if not _matches_conditioning(failure, None, experiments):
        return None
    # Mixing the rows keeps kappa, and removes any structure that the failure could need instead.
    mixed = (mix_rows(failure.problem, seed) for seed in range(_SEEDS_PER_STEP))
    if not any(experiments.reproduce_failure(failure, problem) for problem in mixed):
        return None
    example = _create_sample(failure.measurement, experiments)
    step_count = min(math.ceil(math.log(example.kappa, _KAPPA_STEP)), _MAX_KAPPA_STEPS)
    samples = [
        sample
        for step in range(step_count + 1)
        if (sample := _sample_conditioning(failure, _KAPPA_STEP**-step, experiments))
    ]
    failing = [sample for sample in samples if sample.severity > 1]
    if not failing or not _grows_with_kappa(samples[: samples.index(max(samples)) + 1]):
        return None
    statement = "Its error grows faster with the condition number than a stable solver's."
    worst = max((example, *failing), key=lambda sample: sample.error / sample.kappa)
    is_x_accurate = worst.error <= _STABLE_ERROR_FACTOR * worst.kappa * reference.eps
    if failure.symptom == "wrong-extra":
        effect = ""
    elif is_x_accurate:
        effect = " x is about as accurate as it should be, but its residual is not."
    else:
        effect = (
            f" At kappa {worst.kappa:.0e}, x has a relative error of {worst.error:.0e}, "
            f"where {worst.kappa * reference.eps:.0e} is to be expected."
        )
    trend = ", ".join(
        f"{sample.severity:.2g} at {sample.kappa:.0e}"
        for sample in dict.fromkeys((samples[0], failing[0], max(failing)))
    )
    return Evidence(
        statement + effect,
        "Noise in A lowers the example's column-scaled condition number, and the error over its "
        f"bound follows it by degrees: {trend}.",
        failing[0].kappa,
        Relaxation("accuracy", "forward" if is_x_accurate else "squared"),
    )


TOLERANCE = Cause(
    "tolerance", "stops before it converges", _confirm_tolerance, _has_backward_error_near
)
PRECISION = Cause("precision", "keeps too few digits", _confirm_precision, _has_backward_error_near)
CONDITIONING = Cause(
    "conditioning",
    "loses too many digits to ill-conditioning",
    _confirm_conditioning,
    _matches_conditioning,
)
