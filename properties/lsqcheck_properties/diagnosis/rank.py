"""Causes that concern the rank: too high, too low, or right but with a needlessly long x."""

import math

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.diagnosis.experiments import (
    Cause,
    Evidence,
    Experiments,
    bisect_first_failing,
)
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.diagnosis.variants import (
    add_noise,
    extend_to_overdetermined,
    get_design_name,
    mix_rows,
    normalize_scale,
    perturb_design,
    remove_batch,
)
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import DEFAULT_CONTRACT
from lsqcheck_properties.model.dtypes import PRECISIONS, Array, as_columns, is_finite, to_double
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.spectrum import normalize_array

# A null-space component this many times the size of any solution comes from a division by noise.
_MIN_NULL_EXCESS = 1000
# AᵀA can be singular in floating point from this value of kappa² eps.
_SINGULAR_GRAM_THRESHOLD = 1e-5
_REGULARIZING_NOISE = 0.25
_SINGULAR_CONTROL_COUNT = 3

_STEPS_PER_DECADE = 400
# The fraction of a singular direction's coefficient under which it counts as dropped.
_DROPPED_FRACTION = 0.01
# At twice the cutoff, the direction must be used to this accuracy. Damping loses it by degrees.
_SHARPNESS_TOLERANCE = 1e-3
_MAX_CUTOFF = 0.1
# Pivots stand in for singular values, and differ from them by up to this factor.
_CUTOFF_MARGIN = 10
# A relative cutoff must still drop the direction when A is this many times larger.
_CUTOFF_CONTROL_SCALE = 2.0**20


def _compute_null_excess(measurement: Measurement) -> tuple[float, float]:
    """Return ‖x‖ / max(‖x*‖, ‖b‖ / ‖A‖) and ‖Ax‖ / (‖A‖ ‖x‖), for the column of x where the first
    is largest. At full row rank, the last divisor is the norm of the terms of Ax.
    """
    assert measurement.unknowns is not None
    reference, results = measurement.reference, [(0.0, 1.0)]
    A = normalize_array(reference.A)[0]
    for column, norms in zip(as_columns(measurement.unknowns).T, reference.norms, strict=True):
        z, exponent = normalize_array(column)
        # An intercept is in other units than x, so its size says nothing.
        norm = float(np.linalg.norm(z[reference.standard_form.free_column_count :]))
        if norm and reference.rank and not norms.b.is_zero():
            expected_norm = norms.x.max(norms.b / reference.spectrum.norm)
            excess = norm * float(np.exp2(exponent - float(expected_norm.log()) / math.log(2)))
            scale = np.linalg.norm(A) * norm
            if reference.rank == reference.m:
                # No singular value is zero, and a small column alone can make x large. So Ax must
                # be small beside its own terms.
                scale = np.linalg.norm(A * z)
            results.append((excess, float(np.linalg.norm(A @ z) / scale)))
    return max(results)


def _has_huge_null_component(measurement: Measurement) -> bool:
    excess, image_norm = _compute_null_excess(measurement)
    delta = measurement.reference.compute_delta(DEFAULT_CONTRACT)
    return excess > _MIN_NULL_EXCESS and image_norm < delta


def _reports_excess_rank(measurement: Measurement) -> bool:
    reference, rank = measurement.reference, measurement.result.auxiliary_outputs.get("rank")
    return rank is not None and bool(0 < reference.rank < rank <= min(reference.m, reference.n))


def _matches_missed_rank(failure: Failure, *_: object) -> bool:
    """Return True if A has a null space, and x is a solution but for rounding errors in A."""
    if not failure.has_null_space or failure.backward_error == math.inf:
        return False
    if failure.symptom == "wrong" and failure.solves_normal_equations:
        return True
    measurement = failure.measurement
    if failure.symptom == "wrong":  # Under constraints, the normal equations do not hold.
        return bool(measurement.constrained_errors) and _has_huge_null_component(measurement)
    has_huge_x = failure.symptom == "not-shortest" and _has_huge_null_component(measurement)
    return has_huge_x or _reports_excess_rank(measurement)


def _confirm_missed_rank(failure: Failure, _: Experiments) -> Evidence | None:
    measurement = failure.measurement
    reference = measurement.reference
    if not _matches_missed_rank(failure):
        return None
    rank = f"The example has exact rank {reference.rank} for {reference.n} unknowns."
    if _has_huge_null_component(measurement):
        excess, image_norm = _compute_null_excess(measurement)
        return Evidence(
            "It divides by a singular value or pivot that is zero but for rounding.",
            f"{rank} ‖x‖ is at least {excess:.0e} times that of the exact solution, and x lies in "
            f"the null space: Ax cancels to a relative size of {image_norm:.0e}.",
        )
    if _reports_excess_rank(measurement):
        return Evidence(
            "It counts a singular value or pivot that is exactly zero.",
            f"{rank} The solver reports rank {float(failure.result.auxiliary_outputs['rank']):g}.",
        )
    return None


def _matches_rank_deficiency(failure: Failure, _: float | None, experiments: Experiments) -> bool:
    """Return True if a singular problem gets no finite x, and a regular one near it does."""
    if failure.symptom not in ("raises", "non-finite", "crashes", "hangs"):
        return False
    gram_error = PRECISIONS[failure.problem.dtype].eps * failure.kappa**2
    is_singular = failure.has_null_space or gram_error > _SINGULAR_GRAM_THRESHOLD
    if not (is_singular and failure.problem.size and failure.problem.has_valid_entries):
        return False
    return _has_finite_x(experiments.call_solver(_regularize_problem(failure, experiments)))


def _has_finite_x(result: SolverResult) -> bool:
    return result.x is not None and is_finite(result.x)


def _regularize_problem(failure: Failure, experiments: Experiments, seed: int = 0) -> Problem:
    """Return a problem of full column rank near that of `failure`, and safe from overflow."""
    is_extreme = "extreme-scale" in failure.features
    problem = normalize_scale(failure.problem) if is_extreme else failure.problem
    tall = extend_to_overdetermined(problem, experiments.contract)
    return perturb_design(tall, experiments.contract, _REGULARIZING_NOISE, seed)


def _confirm_rank_deficiency(failure: Failure, experiments: Experiments) -> Evidence | None:
    reference = failure.measurement.reference
    if "extreme-scale" in failure.features:
        return None
    if not _matches_rank_deficiency(failure, None, experiments):
        return None
    # The control has the regular problem's shape and lacks the example's structure.
    controls = (
        _duplicate_column(_regularize_problem(failure, experiments, seed))
        for seed in range(_SINGULAR_CONTROL_COUNT)
    )
    if not any(
        result.error_type == failure.result.error_type and not _has_finite_x(result)
        for result in map(experiments.call_solver, controls)
    ):
        return None
    # A matrix of full rank may fail for its structure instead, which mixing its rows removes.
    mixed = (mix_rows(failure.problem, seed) for seed in range(_SINGULAR_CONTROL_COUNT))
    if reference.rank == reference.n and all(
        _has_finite_x(experiments.call_solver(problem)) for problem in mixed
    ):
        return None
    condition = f"condition number {reference.kappa:.0e}"
    if reference.rank < reference.n:
        condition = f"rank {reference.rank} for {reference.n} unknowns"
    return Evidence(
        "It returns no finite x when the columns of A are dependent, or nearly so.",
        f"The example has {condition}. Perturbed and extended to full column rank, it gets a "
        "finite x; made singular again, at that shape, it fails as before.",
    )


def _duplicate_column(problem: Problem) -> Problem:
    """Return `problem` with its last column equal to its first; a single column becomes zero."""
    name = get_design_name(problem)
    design = problem.arrays[name].copy()
    if design.ndim == 2 and design.shape[1] > 1:
        design[:, -1] = design[:, 0]
    else:
        design *= 0
    return problem.replace_arrays(**{name: design})


def _matches_cutoff(failure: Failure, cutoff: float | None, experiments: Experiments) -> bool:
    """Return True if A has a singular value under `cutoff`, and dropping it explains the answer."""
    if not cutoff or failure.kappa * cutoff * _CUTOFF_MARGIN < 1:
        return False
    if failure.backward_error > _CUTOFF_MARGIN * math.sqrt(failure.problem.shape[1]) * cutoff:
        return False
    return not failure.measurement.get_verdict(experiments.contract.replace(rcond=cutoff)).failed


def _confirm_cutoff(failure: Failure, experiments: Experiments) -> Evidence | None:
    """Bisect for the size at which the solver starts to use the example's weakest direction."""
    problem, reference = remove_batch(failure.problem), failure.measurement.reference
    has_intercept = reference.standard_form.has_intercept
    (m, n), rank = problem.shape, reference.rank - has_intercept
    if failure.measurement.unknowns is None or "A" not in problem.arrays:
        return None
    if problem.b.dtype.kind not in "fc" or not 2 <= rank <= min(m, n):
        return None
    for form in problem.forms:
        problem = problem.replace_arrays(**form.get_neutral_arrays(problem))
    A = to_double(reference.A[:m, -n:])
    U, values, Vh = np.linalg.svd(A - A.mean(axis=0) if has_intercept else A, full_matrices=False)
    U, largest, values, Vh = U[:, :rank], values[0], values[:rank] / values[0], Vh[:rank]

    def measure_usage(
        sigma: float, scale: float = largest, Vh: Array = Vh, b: Array = U[:, -1]
    ) -> float:
        """Return the fraction of the weakest direction's coefficient in x, at size `sigma`."""
        lifted = np.append(np.maximum(values[:-1], sigma), sigma)
        variant = problem.replace_arrays(A=U * (scale * lifted) @ Vh, b=b * scale)
        x = experiments.call_solver(variant).x
        return math.nan if x is None else float(abs(Vh[-1] @ x) * sigma)

    def is_dropped(step: int) -> bool:
        return measure_usage(10 ** (step / _STEPS_PER_DECADE)) < _DROPPED_FRACTION

    # A cutoff that the contract allows is no cause of a failure.
    smallest = max(float(values[-1]), reference.compute_tau(experiments.contract))
    smallest_step = math.floor(math.log10(smallest) * _STEPS_PER_DECADE)
    if not is_dropped(smallest_step):
        return None
    step = bisect_first_failing(0, smallest_step, is_dropped)
    cutoff = float(f"{10 ** ((step + 0.5) / _STEPS_PER_DECADE):.2g}")
    tolerance = _SHARPNESS_TOLERANCE + _CUTOFF_MARGIN * reference.eps / cutoff
    rotation = np.linalg.qr(add_noise(np.zeros((n, n), A.dtype), 1, np.random.default_rng(0)))[0]
    # A cutoff is sharp, and is the same for any scale, rotation or b, unlike a stopping tolerance.
    if not (
        cutoff < _MAX_CUTOFF
        and abs(measure_usage(2 * cutoff) - 1) < tolerance
        and measure_usage(cutoff / 2, largest * _CUTOFF_CONTROL_SCALE) < _DROPPED_FRACTION
        and measure_usage(cutoff / _CUTOFF_MARGIN, Vh=Vh @ rotation) < _DROPPED_FRACTION
        and measure_usage(cutoff / 2, b=U.sum(axis=1)) < _DROPPED_FRACTION
        and _matches_cutoff(failure, cutoff, experiments)
    ):
        return None
    return Evidence(
        f"It drops real singular values: those under {cutoff:.2g} times the largest count as zero.",
        f"The example's smallest singular value is {values[-1]:.2g} times its largest. It is "
        f"ignored until it is raised past {cutoff:.2g}, also when A is scaled up or rotated.",
        cutoff,
        Relaxation("rcond", cutoff),
    )


def _confirm_not_shortest(failure: Failure, _: Experiments) -> Evidence | None:
    if failure.symptom != "not-shortest" or not failure.measurement.error_measures:
        return None
    fraction = max(
        measures.null_component_norm / measures.x_norm
        for measures in failure.measurement.error_measures
        if measures.x_norm
    )
    return Evidence(
        "x is a solution, but it has a component in the null space of A.",
        f"On the example, the oracle measures that component as {fraction:.2g} times ‖x‖.",
    )


MISSED_RANK = Cause(
    "missed-rank", "misses a rank deficiency", _confirm_missed_rank, _matches_missed_rank
)
RANK_DEFICIENCY = Cause(
    "rank-deficiency",
    "cannot solve singular problems",
    _confirm_rank_deficiency,
    _matches_rank_deficiency,
)
CUTOFF = Cause("cutoff", "drops real singular values", _confirm_cutoff, _matches_cutoff)
NOT_SHORTEST = Cause(
    "not-shortest",
    "not the minimum-norm solution",
    _confirm_not_shortest,
    lambda failure, *_: failure.symptom == "not-shortest",
)
