"""The judge of a stream: each step against the exact solution of its own rows.

A step whose error is clearly within its bound is passed by `measure_stream`, with all the others
at once. Any other step, and so every failure, is judged as a problem of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import arb

from lsqcheck_properties.checks.error_bounds import compare_to_bound
from lsqcheck_properties.checks.error_measures import to_finite_float
from lsqcheck_properties.checks.stream_errors import StreamErrors, measure_stream
from lsqcheck_properties.checks.verdict import CHECKS, CheckResult, Symptom, Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.reference import MIN_UNDECIDED_THRESHOLD, ReferenceSolution
from lsqcheck_properties.model.streams import Schedule, get_step_contract

if TYPE_CHECKING:
    from lsqcheck_properties.checks.judge import Measurement

# `measure_stream` is right to three digits, so it decides a step only by this margin.
_SCREEN_MARGIN = 0.9
_WELL_POSED_MARGIN = 100
# Once rounding in the removed rows can change sigma_n by this fraction, no later step is decided.
_MAX_HISTORY_PERTURBATION = 0.01
# `StreamErrors` may lose a norm to underflow below this, so history is taken to be no smaller.
_MIN_HISTORY_NORM = 1e-140


class StepStatus(IntEnum):
    NOT_JUDGED = 0  # No result is due at the step, or its rows are outside the contract.
    UNDECIDED = 1
    PASS = 2
    FAIL = 3


class FailedStep(NamedTuple):
    """A step that failed. `measurement` is of its rows alone, which `contract` describes."""

    step: int
    measurement: Measurement
    contract: Contract
    verdict: Verdict


class StepResults(NamedTuple):
    """Each step's `StepStatus`, with its relative error of x, bound and kappa where known.

    `passed_outputs` has the last passed check of each auxiliary output.
    """

    statuses: Array
    defects: Array
    limits: Array
    kappas: Array
    passed_outputs: dict[str, CheckResult]
    first_failure: FailedStep | None = None


class StreamJudge:
    """Judges one result for a stream, under any number of contracts."""

    def __init__(
        self,
        reference: ReferenceSolution,
        result: SolverResult,
        measure: Callable[[ReferenceSolution, SolverResult], Measurement],
    ) -> None:
        assert reference.problem.schedule
        self.schedule: Schedule = reference.problem.schedule
        self._reference, self._result, self._measure = reference, result, measure
        self._step_results: dict[Contract, StepResults] = {}

    def get_step_results(self, contract: Contract) -> StepResults:
        """Return the results of the steps up to the first failure, which are computed once."""
        if contract not in self._step_results:
            self._step_results[contract] = self.judge_steps(contract, stop_at_failure=True)
        return self._step_results[contract]

    def get_max_condition(self, contract: Contract) -> float:
        """Return the largest condition number of a step that passed or failed; 0 if none did."""
        if self._result.x is None:
            return 0.0
        results = self.get_step_results(contract)
        kappas = results.kappas[results.statuses >= StepStatus.PASS]
        return float(np.nanmax(kappas, initial=0))

    def run_checks(self, contract: Contract) -> dict[str, CheckResult]:
        """Return the checks of the first failed step, or else a summary of all the steps."""
        if self._result.x is None:
            return {} if self.find_call_symptoms(contract) else _summarize_steps(None)
        results = self.get_step_results(contract)
        if results.first_failure:
            return dict(results.first_failure.verdict.checks)
        return _summarize_steps(results) | results.passed_outputs

    def find_call_symptoms(self, contract: Contract) -> list[Symptom]:
        """Return the symptom of a call, or of a step, that gave no finite x.

        One step outside the contract can explain an exception, so that is then not held against
        the solver. Under `history_dependent`, so can a step that rounding may have made singular.
        """
        call_error = self._result.call_error
        if call_error is None:
            failure = self.get_step_results(contract).first_failure
            return ["non-finite"] if failure and "non-finite" in failure.verdict.symptoms else []
        if call_error in ("raises", "unsupported"):
            return [] if self._has_unjudged_step(contract) else ["raises"]
        return [call_error]

    def judge_steps(self, contract: Contract, stop_at_failure: bool = False) -> StepResults:
        """Return the results of the steps. Those after a stop are `NOT_JUDGED`."""
        results, is_pending = self._screen_steps(contract)
        step_contract = get_step_contract(contract)
        for step in np.flatnonzero(is_pending).tolist():
            reference = self._reference.create_step_reference(step)
            has_history = contract.history_dependent and self._has_removed_rows[step]
            if has_history and self._is_history_too_large(step, reference, contract):
                results.statuses[step:] = self.schedule.is_solved[step:] * StepStatus.UNDECIDED
                results.defects[step:] = results.limits[step:] = np.nan
                break
            if not (reference and self._is_judged(step, reference, step_contract)):
                continue
            measurement = self._measure(reference, self._select_result(step, has_history))
            verdict = measurement.get_verdict(step_contract)
            if has_history and measurement.error_measures:
                verdict = self._judge_with_history(step, measurement, verdict, contract)
            results.statuses[step] = StepStatus[verdict.status.upper()]
            if (check := verdict.checks.get("coefficients")) and check.limit:
                results.defects[step], results.limits[step] = check.defect, check.limit
                results.kappas[step] = reference.kappa
            for name, check in verdict.checks.items():
                if CHECKS[name].output and check.status == "pass":
                    results.passed_outputs[name] = check
            if verdict.failed and not results.first_failure:
                failure = FailedStep(step, measurement, step_contract, verdict)
                results = results._replace(first_failure=failure)
                if stop_at_failure:
                    results.statuses[step + 1 :] = StepStatus.NOT_JUDGED
                    break
        return results

    @cached_property
    def _errors(self) -> StreamErrors:
        """The error measures of the z returned at each step, or of zeros if there is no x."""
        reference, result = self._reference, self._result
        if result.x is None:
            z = np.zeros((self.schedule.step_count, reference.n))
        elif result.intercept is None:
            z = result.x
        else:
            z = np.column_stack([result.intercept, result.x])
        return measure_stream(reference.standard_form, self.schedule, z)

    @cached_property
    def _has_removed_rows(self) -> Array:
        """For each step, whether any row has been removed so far."""
        return np.logical_or.accumulate(self.schedule.removed_rows >= 0)

    @cached_property
    def _history_norms(self) -> tuple[Array, Array]:
        """For each step, the largest ‖A‖ and the largest ‖b‖ so far, in the units of `_errors`."""
        errors = self._errors
        return (
            np.maximum.accumulate(errors.A_norm).clip(_MIN_HISTORY_NORM),
            np.maximum.accumulate(errors.b_norm).clip(_MIN_HISTORY_NORM),
        )

    def _compute_history_deltas(self, steps: Any, contract: Contract) -> Any:
        """Return the relative error that the updates up to each of `steps` can accumulate."""
        return self._reference.compute_delta(contract, self._errors.row_count[steps] + steps + 1)

    def _screen_steps(self, contract: Contract) -> tuple[StepResults, Array]:
        """Return the results of the steps that clearly pass, and a mask of those left to judge."""
        errors, reference = self._errors, self._reference
        is_squared, kappa = contract.accuracy == "squared", errors.kappa
        has_history = self._has_removed_rows & contract.history_dependent
        with np.errstate(all="ignore"):
            # In units where each step's ‖A‖ and ‖b‖ are 1, as `check_coefficients` has them.
            x_unit = errors.b_norm / errors.A_norm
            x_norm, residual = (
                errors.z_exact_norm / x_unit,
                errors.exact_residual_norm / errors.b_norm,
            )
            size = kappa * (x_norm + 1) if is_squared else x_norm + 1 + kappa * residual
            limits = reference.compute_delta(contract, errors.row_count) * kappa * size
            perturbations, history_limits = _compute_history_bounds(
                self._compute_history_deltas(np.arange(len(kappa)), contract),
                self._history_norms[0] / errors.A_norm,
                self._history_norms[1] / errors.b_norm,
                (kappa, x_norm, residual),
                is_squared,
            )
            limits = np.where(has_history, np.maximum(limits, history_limits), limits)
            defects, limits = np.array([errors.error_norm / x_unit, limits]) / x_norm.clip(1)
        tau = reference.compute_tau(contract, int(errors.row_count.max()))
        has_valid_state = errors.is_measured & (
            ~has_history | (perturbations <= _SCREEN_MARGIN * _MAX_HISTORY_PERTURBATION)
        )
        is_passed = has_valid_state & self.schedule.is_solved & (defects <= _SCREEN_MARGIN * limits)
        is_passed &= limits <= _SCREEN_MARGIN * MIN_UNDECIDED_THRESHOLD
        is_passed &= (
            kappa**2 if is_squared else kappa
        ) * tau * _WELL_POSED_MARGIN <= _SCREEN_MARGIN
        if self._result.auxiliary_outputs or contract.scale_invariant or contract.min_digits:
            is_passed &= has_history  # These need the full judge, until history rules them out.
        results = StepResults(
            np.where(is_passed, StepStatus.PASS, StepStatus.NOT_JUDGED),
            np.where(is_passed, defects, np.nan),
            np.where(is_passed, limits, np.nan),
            np.where(is_passed, kappa, np.nan),
            {},
        )
        return results, (self.schedule.is_solved & ~is_passed) | (has_history & ~has_valid_state)

    def _is_judged(self, step: int, reference: ReferenceSolution, step_contract: Contract) -> bool:
        """Return True if a result is due at `step`, and the contract covers the step's rows."""
        return bool(
            self.schedule.is_solved[step]
            and reference.is_covered_by(step_contract)
            and reference.is_in_range(step_contract)
        )

    def _has_unjudged_step(self, contract: Contract) -> bool:
        """Return True if the solver need not have completed every step."""
        step_contract = get_step_contract(contract)
        has_history = self._has_removed_rows & contract.history_dependent
        for step in np.flatnonzero(self.schedule.is_solved | has_history).tolist():
            reference = self._reference.create_step_reference(step)
            if has_history[step] and self._is_history_too_large(step, reference, contract):
                return True
            is_judged = reference and self._is_judged(step, reference, step_contract)
            if self.schedule.is_solved[step] and not is_judged:
                return True
        return False

    def _select_result(self, step: int, has_history: bool) -> SolverResult:
        """Return the result of one step. History has no error bound for the auxiliary outputs."""
        result = self._result
        assert result.x is not None
        outputs = {} if has_history else result.auxiliary_outputs
        return SolverResult(
            x=result.x[step],
            intercept=None if result.intercept is None else result.intercept[step : step + 1],
            auxiliary_outputs={name: np.asarray(values[step]) for name, values in outputs.items()},
            warning=result.warning,
        )

    def _compute_history_growth(self, step: int, A_unit: arb, b_unit: arb) -> tuple[float, float]:
        """Return the largest ‖A‖ and ‖b‖ up to `step`, in these units."""
        errors, (A_norms, b_norms) = self._errors, self._history_norms
        return (
            to_finite_float(arb(A_norms[step]) * arb(2) ** errors.A_exponent / A_unit),
            to_finite_float(arb(b_norms[step]) * arb(2) ** errors.b_exponent / b_unit),
        )

    def _is_history_too_large(
        self, step: int, reference: ReferenceSolution | None, contract: Contract
    ) -> bool:
        """Return True if rounding in the removed rows may have made the step's rows singular."""
        if reference is None or reference.rank < reference.n:
            return True
        perturbation, _ = _compute_history_bounds(
            self._compute_history_deltas(step, contract),
            *self._compute_history_growth(step, reference.spectrum.norm, arb(1)),
            (reference.kappa, 0.0, 0.0),
            contract.accuracy == "squared",
        )
        return bool(perturbation > _MAX_HISTORY_PERTURBATION)

    def _judge_with_history(
        self, step: int, measurement: Measurement, verdict: Verdict, contract: Contract
    ) -> Verdict:
        """Return the verdict on x alone, with its bound widened to that of the history."""
        (errors,), check = measurement.error_measures, verdict.checks["coefficients"]
        if not errors.is_well_posed(contract):
            return Verdict("undecided", {"coefficients": CheckResult("coefficients", "undecided")})
        distances = errors.distances
        _, limit = _compute_history_bounds(
            self._compute_history_deltas(step, contract),
            *self._compute_history_growth(step, errors.A_unit, errors.b_unit),
            (errors.kappa, distances.x_exact_norm, distances.exact_residual_norm),
            contract.accuracy == "squared",
        )
        scale = max(distances.x_exact_norm, errors.b_norm)
        check = compare_to_bound(
            "coefficients",
            distances.row_space,
            max(float(limit), check.limit * scale),
            scale,
            measurement.reference.compute_undecided_threshold(contract),
        )
        symptoms: tuple[Symptom, ...] = ("wrong",) if check.status == "fail" else ()
        return replace(
            verdict, status=check.status, checks={"coefficients": check}, symptoms=symptoms
        )


def _compute_history_bounds(
    delta: Any, A_growth: Any, b_growth: Any, step_sizes: tuple[Any, Any, Any], is_squared: bool
) -> tuple[Any, Any]:
    """Return the relative change of sigma_n, and the error of x, that history can explain.

    `step_sizes` holds kappa, ‖x*‖ and ‖r*‖. All are floats or arrays, in units of the step's own
    ‖A‖ and ‖b‖. Updating perturbs the rows by delta times the largest norms so far; updating the
    normal equations perturbs those by delta times the squares.
    """
    kappa, x_norm, residual_norm = step_sizes
    with np.errstate(all="ignore"):
        amplification = np.multiply(A_growth, kappa)
        size = np.multiply(A_growth, x_norm) + b_growth
        if is_squared:
            return delta * amplification**2, delta * amplification * kappa * size
        return delta * amplification, delta * kappa * (size + amplification * residual_norm)


def _summarize_steps(results: StepResults | None) -> dict[str, CheckResult]:
    """Return the checks of a stream with no failed step. It passes only if no step is undecided."""
    if results is None or not (is_passed := results.statuses == StepStatus.PASS).any():
        return {"coefficients": CheckResult("coefficients", "undecided")}
    ratios = np.where(is_passed, np.nan_to_num(results.defects / results.limits), -1)
    defect, limit = np.nan_to_num([results.defects, results.limits])[:, ratios.argmax()].tolist()
    is_undecided = (results.statuses == StepStatus.UNDECIDED).any()
    return {
        "coefficients": CheckResult("coefficients", "pass", defect, limit),
        "all-steps": CheckResult("all-steps", "undecided" if is_undecided else "pass"),
    }
