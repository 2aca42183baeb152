"""Causes of a wrong auxiliary output: another statistic, an undefined one, or cancellation."""

import math

from lsqcheck_properties.diagnosis.experiments import Cause, Evidence, Experiments
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import (
    extend_to_overdetermined,
    normalize_scale,
    randomize_problem,
    randomize_rhs,
    shift_rhs,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import to_double
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.outputs.spec import CONSTANT_RESPONSE, NO_DEGREES_OF_FREEDOM

_CONTROL_COUNT = 3
# With fewer columns, several statistics can have the same value.
_MIN_CONTROL_COLUMNS = 3


def _identify_outputs(failure: Failure, contract: Contract) -> dict[str, str]:
    """Return, for each wrong output that equals another statistic, that statistic's description."""
    outputs = failure.outputs if failure.symptom == "wrong-extra" else ()
    return {
        output: alternative
        for output in outputs
        if (alternative := failure.measurement.find_matching_alternative(output, contract))
    }


def _matches_other_statistic(
    failure: Failure, unexplained_count: float | None, experiments: Experiments
) -> bool:
    """Return True if all wrong outputs but `unexplained_count` equal other statistics."""
    identified_count = len(_identify_outputs(failure, experiments.contract))
    return identified_count >= max(len(failure.outputs) - (unexplained_count or 0), 1)


def _confirm_other_statistic(failure: Failure, experiments: Experiments) -> Evidence | None:
    contract = experiments.contract
    if not (alternatives := _identify_outputs(failure, contract)):
        return None
    tall = extend_to_overdetermined(failure.problem, contract, _MIN_CONTROL_COLUMNS)
    for seed in range(_CONTROL_COUNT):
        control = experiments.reproduce_failure(failure, randomize_problem(tall, contract, seed))
        if not control or not alternatives.items() <= _identify_outputs(control, contract).items():
            return None
    sentences = [
        f"For {output} it returns {alternative}." for output, alternative in alternatives.items()
    ]
    if unexplained := [output for output in failure.outputs if output not in alternatives]:
        sentences.append(f"No such match was found for {', '.join(unexplained)}.")
    return Evidence(
        " ".join(sentences),
        "The returned values equal those to within their error bounds, on the example and on "
        f"{_CONTROL_COUNT} random problems.",
        len(unexplained) or None,
    )


OTHER_STATISTIC = Cause(
    "other-statistic",
    "computes another statistic",
    _confirm_other_statistic,
    _matches_other_statistic,
)


def _create_undefined_cause(
    variant: str, reason: str | None, relaxation: Relaxation | None = None
) -> Cause:
    """Return the cause under which each wrong output is finite, but undefined for `reason`."""

    def matches(failure: Failure, _: float | None, experiments: Experiments) -> bool:
        return failure.symptom == "wrong-extra" and all(
            failure.measurement.find_undefined_reason(output, experiments.contract) == reason
            for output in failure.outputs
        )

    def confirm(failure: Failure, experiments: Experiments) -> Evidence | None:
        if not matches(failure, None, experiments):
            return None
        return Evidence(
            f"It returns a finite value for {', '.join(failure.outputs)}, where none is defined.",
            f"The oracle shows that on the example {reason}.",
            relaxation=relaxation,
        )

    title = f"reports an undefined statistic when {reason}"
    return Cause("undefined-statistic", title, confirm, matches, variant=variant)


UNDEFINED_STATISTICS = (
    _create_undefined_cause(
        "no-freedom", NO_DEGREES_OF_FREEDOM.undefined_reason, Relaxation("overdetermined", True)
    ),
    _create_undefined_cause(
        "constant-b", CONSTANT_RESPONSE.undefined_reason, Relaxation("skip", "constant-response")
    ),
    _create_undefined_cause("one-cluster", "there is only one cluster"),
)


def _compute_relative_residual(reference: ReferenceSolution) -> float:
    """Return the least ‖r*‖ / ‖b‖ of any nonzero right-hand side, or 1 if there is none."""
    ratios = (norms.residual / norms.b for norms in reference.norms if not norms.b.is_zero())
    return min(map(float, ratios), default=1.0)


def _matches_cancellation(failure: Failure, _: float | None, experiments: Experiments) -> bool:
    """Return True if an error of delta ‖b‖² in ‖r*‖² explains `failure`, and noise clears it."""
    if failure.symptom != "wrong-extra" or failure.measurement.reference.is_empty:
        return False
    reference, contract = failure.measurement.reference, experiments.contract
    defect = max(failure.defects.values())
    if defect * _compute_relative_residual(reference) ** 2 > reference.compute_delta(contract):
        return False
    return experiments.is_cleared(randomize_rhs(failure.problem, seed=0))


def _amplify_fitted_values(problem: Problem) -> Problem:
    """Return `problem` with a residual of about sqrt(eps) times ‖b‖."""
    reference = ReferenceSolution(problem)
    fitted = to_double(reference.standard_form.A) @ reference.exact.to_numpy()
    return normalize_scale(shift_rhs(problem, fitted / math.sqrt(reference.eps)))


def _confirm_cancellation(failure: Failure, experiments: Experiments) -> Evidence | None:
    reference, contract = failure.measurement.reference, experiments.contract
    if not reference.eps or not _matches_cancellation(failure, None, experiments):
        return None
    tall = extend_to_overdetermined(failure.problem, contract)
    controls = [randomize_problem(tall, contract, seed) for seed in range(_CONTROL_COUNT)]
    if any(experiments.get_status(control) != "pass" for control in controls):
        return None
    amplified = map(_amplify_fitted_values, controls)
    if not any(experiments.reproduce_failure(failure, control) for control in amplified):
        return None
    return Evidence(
        "Its statistics lose their accuracy where the residual is small beside b.",
        f"The example's residual is {_compute_relative_residual(reference):.2g} times ‖b‖, and it "
        "no longer fails once noise is added to b. A random well-conditioned problem passes, and "
        "fails when its fitted values are amplified to leave a relative residual of sqrt(eps).",
    )


CANCELLATION = Cause(
    "cancellation",
    "is inaccurate on nearly exact fits",
    _confirm_cancellation,
    _matches_cancellation,
)
