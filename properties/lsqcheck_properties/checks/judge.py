"""The judge: a pure function from a problem, a solver's result and a contract to a verdict."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from lsqcheck_oracle import ComplexFraction, with_default_floating_point
from lsqcheck_properties.checks.constrained import BoundErrors, EqualityErrors
from lsqcheck_properties.checks.digits import count_correct_digits, find_nearest_solution
from lsqcheck_properties.checks.error_bounds import check_coefficients
from lsqcheck_properties.checks.error_measures import ErrorMeasures
from lsqcheck_properties.checks.streams import StreamJudge
from lsqcheck_properties.checks.verdict import (
    CHECKS,
    CheckResult,
    Status,
    Symptom,
    Verdict,
    get_severity_key,
    select_worst_results,
)
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, as_columns, cast_array, is_finite, to_double
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.standard_form import StandardForm
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_properties.outputs.fit import Fit
from lsqcheck_properties.outputs.spec import OutputComparison

# If x is wrong, its norm and its auxiliary outputs are irrelevant: only the first of these counts.
_SYMPTOM_PRECEDENCE: tuple[Symptom, ...] = ("wrong", "not-shortest", "wrong-extra")
# On input with NaN or infinity, any result or exception is acceptable, but these are not.
_FATAL_SYMPTOMS = ("crashes", "hangs", "overruns")
# An output whose estimated defect is over this fraction of its limit is compared again, with proof.
_MAX_ESTIMATED_RATIO = 0.5


class Measurement:
    """One result, measured once, that can be judged under any number of contracts.

    `unknowns` is the standard form's z, or None if the result has no finite x to measure. For each
    right-hand side there is then an entry of `error_measures`, or of `constrained_errors`.
    """

    @with_default_floating_point
    def __init__(self, reference: ReferenceSolution, result: SolverResult) -> None:
        """Measure the errors of the solver's `result` against `reference`, for any contract."""
        self.reference, self.result = reference, result
        # A stream has no z of its own: `stream` measures its steps.
        self.stream = (
            StreamJudge(reference, result, Measurement) if reference.problem.schedule else None
        )
        self.unknowns = z = None if self.stream else _extract_unknowns(reference, result)
        self.error_measures: list[ErrorMeasures] = []
        self.constrained_errors: list[BoundErrors | EqualityErrors] = []
        if z is not None and reference.standard_form.is_constrained:
            errors_class = BoundErrors if reference.standard_form.bounds else EqualityErrors
            self.constrained_errors = [
                errors_class(reference, column, rhs_index)
                for rhs_index, column in enumerate(as_columns(z).T)
            ]
        elif z is not None:
            self.error_measures = _measure_errors(reference, z)
        self._verdicts: dict[Contract, Verdict] = {}

    @cached_property
    def scaled_error_measures(self) -> list[ErrorMeasures]:
        """The errors of Dx as a solution of the column-scaled problem (A D⁻¹, b)."""
        reference = self.reference
        if self.unknowns is None or reference.column_scaled is reference:
            return self.error_measures
        return _measure_errors(reference.column_scaled, reference.scale_solution(self.unknowns))

    def get_verdict(self, contract: Contract) -> Verdict:
        """Return the verdict under `contract`, which is computed once."""
        if contract not in self._verdicts:
            self._verdicts[contract] = self._compute_verdict(contract)
        return self._verdicts[contract]

    def run_scaled_checks(self, contract: Contract) -> dict[str, CheckResult]:
        """Run the checks on the column-scaled problem, whose minimum-norm solution differs."""
        results = _check_each_rhs(self.scaled_error_measures, contract.replace(min_norm=False))
        return {name: result._replace(is_column_scaled=True) for name, result in results.items()}

    @with_default_floating_point
    def compare_output(self, name: str, contract: Contract, rhs_index: int) -> OutputComparison:
        """Return the auxiliary output `name` beside its exact value and its error bounds."""
        values = self.result.auxiliary_outputs[name]
        return OUTPUTS[name].compare(values, self._build_fit(contract, rhs_index))

    @with_default_floating_point
    def find_matching_alternative(self, name: str, contract: Contract) -> str | None:
        """Return the description of another statistic that the failed output `name` equals."""
        fit = self._build_fit(contract, self._get_worst_rhs_index(name, contract))
        return OUTPUTS[name].find_matching_alternative(self.result.auxiliary_outputs[name], fit)

    def find_undefined_reason(self, name: str, contract: Contract) -> str | None:
        """Return why the output `name` is undefined, if it failed by being finite; else None."""
        comparison = self.compare_output(name, contract, self._get_worst_rhs_index(name, contract))
        return comparison.expectation.undefined_reason if comparison.status == "fail" else None

    def _get_worst_rhs_index(self, output_name: str, contract: Contract) -> int:
        """Return the right-hand side where `output_name` has its worst check under `contract`."""
        return self.get_verdict(contract).checks[OUTPUTS[output_name].check_name].rhs_index

    def _build_fit(self, contract: Contract, rhs_index: int, *, is_certified: bool = True) -> Fit:
        """Return the `Fit` by which the outputs for `rhs_index` are judged under `contract`."""
        errors = (self.error_measures or self.constrained_errors)[rhs_index]
        return Fit(errors, contract, rhs_index, is_certified)

    @with_default_floating_point
    def _compute_verdict(self, contract: Contract) -> Verdict:
        """Check the values and the call's behaviour against `contract`, and list the symptoms."""
        result = self.result
        if result.call_error == "unsupported" and self.reference.is_finite:
            return Verdict("unsupported", {}, message=result.message)
        checks = self._check_values(contract)
        failed = {CHECKS[name].symptom for name, check in checks.items() if check.status == "fail"}
        value_symptoms = [symptom for symptom in _SYMPTOM_PRECEDENCE if symptom in failed][:1]
        call_symptoms, message = self._find_call_symptoms(contract), result.message
        if result.mutated_arrays and not contract.may_overwrite:
            call_symptoms.append("mutates")
            message = message or f"{result.mutated_arrays} changed during the call"
        checks["behaviour"] = CheckResult("behaviour", "fail" if call_symptoms else "pass")
        if value_symptoms or call_symptoms:
            return Verdict("fail", checks, (*value_symptoms, *call_symptoms), message)
        is_undecided = any(
            check.status == "undecided" and CHECKS[name].output is None
            for name, check in checks.items()
        )
        return Verdict("undecided" if is_undecided else "pass", checks)

    def _find_call_symptoms(self, contract: Contract) -> list[Symptom]:
        """Return the symptom of a call that gave no finite x, unless the input excuses it."""
        if self.stream:
            return self.stream.find_call_symptoms(contract)
        if self.unknowns is not None:
            return []
        call_error = self.result.call_error
        symptom: Symptom = "raises" if call_error == "unsupported" else call_error or "non-finite"
        return [symptom] if self.reference.is_finite or symptom in _FATAL_SYMPTOMS else []

    def _check_values(self, contract: Contract) -> dict[str, CheckResult]:
        """Run the checks of x and of the auxiliary outputs, and keep each one's worst result."""
        if self.stream:
            return self.stream.run_checks(contract)
        if self.unknowns is None:
            return {}
        checks = _check_each_rhs(self.error_measures, contract) | select_worst_results(
            result._replace(rhs_index=rhs_index)
            for rhs_index, errors in enumerate(self.constrained_errors)
            for result in errors.run_checks(contract)
        )
        if contract.scale_invariant and self.scaled_error_measures is not self.error_measures:
            for name, scaled_result in self.run_scaled_checks(contract).items():
                checks[name] = _merge_scaled_result(checks.get(name, scaled_result), scaled_result)
        if contract.min_digits:
            checks["digits"] = self._check_digits(self.unknowns, contract.min_digits, contract)
        # An empty problem's auxiliary outputs would be compared with those of its padding.
        if self.result.auxiliary_outputs and not self.reference.is_empty:
            checks |= select_worst_results(self._check_outputs(contract))
        return checks

    def _check_digits(self, z: Array, min_digits: float, contract: Contract) -> CheckResult:
        """Check that each entry of `z`, except fixed effects, has `min_digits` correct digits."""
        exact = find_nearest_solution(self.reference, z, contract.min_norm)
        start = self.reference.standard_form.indicator_column_count
        digits = float(count_correct_digits(z[start:], exact[start:]).min())
        status: Status = "fail" if digits < min_digits else "pass"
        return CheckResult("digits", status, 10**-digits, 10**-min_digits)

    def _check_outputs(self, contract: Contract) -> Iterator[CheckResult]:
        """Yield a result for each output and right-hand side. Only a clear pass is estimated."""
        fits = [
            self._build_fit(contract, index, is_certified=False)
            for index in range(self.reference.rhs_count)
        ]
        for name, spec in OUTPUTS.items():
            if (values := self.result.auxiliary_outputs.get(name)) is None:
                continue
            for fit in fits if spec.has_rhs_axis else fits[:1]:
                comparison = spec.compare(values, fit)
                if comparison.defect > _MAX_ESTIMATED_RATIO * comparison.limit:
                    comparison = self.compare_output(name, contract, fit.rhs_index)
                status, defect, limit = comparison.status, comparison.defect, comparison.limit
                yield CheckResult(spec.check_name, status, defect, limit, fit.rhs_index)


def judge_result(reference: ReferenceSolution, result: SolverResult, contract: Contract) -> Verdict:
    """Return the verdict on `result`, which fails only for an error that `contract` rules out."""
    return Measurement(reference, result).get_verdict(contract)


def _extract_unknowns(reference: ReferenceSolution, result: SolverResult) -> Array | None:
    """Return the standard form's z, or None if the problem or the result is not finite."""
    z = result.x
    if z is None or not (reference.is_finite and is_finite(z)):
        return None
    if reference.standard_form.has_intercept:
        assert result.intercept is not None, "a result without its intercept is malformed"
        if not is_finite(result.intercept):
            return None
        z = np.concatenate([np.reshape(result.intercept, (1, *z.shape[1:])), z])
    if not z.size:  # An empty x of the right shape is right: it stands for the padded solution.
        return np.asarray(reference.exact.to_numpy())
    if reference.standard_form.indicator_column_count:
        return _prepend_fixed_effects(reference.standard_form, z)
    return z


def _prepend_fixed_effects(standard_form: StandardForm, x: Array) -> Array:
    """Return z: the effects that minimise the residual given x, then x. They are exact if x is."""
    indicators, A = np.hsplit(standard_form.A, [standard_form.indicator_column_count])
    is_exact = x.dtype == object
    convert = _convert_to_exact if is_exact else to_double
    with np.errstate(all="ignore"):
        residual = np.nan_to_num(convert(standard_form.b) - convert(A) @ x)
    effects = replace(standard_form, A=indicators, b=residual, bounds=None, equality=None).solve()
    return np.concatenate([effects.x if is_exact else np.nan_to_num(effects.to_numpy()), x])


def _convert_to_exact(array: Array) -> Array:
    """Return `array` as Fractions, or as ComplexFractions if it is complex."""
    if array.dtype.kind != "c":
        return cast_array(array, "rational")
    parts = cast_array(array.real, "rational"), cast_array(array.imag, "rational")
    return np.asarray(np.frompyfunc(ComplexFraction, 2, 1)(*parts))


def _measure_errors(reference: ReferenceSolution, z: Array) -> list[ErrorMeasures]:
    """Return the errors of z for each right-hand side."""
    measures = [ErrorMeasures(reference, z_j, index) for index, z_j in enumerate(as_columns(z).T)]
    effect_count = reference.standard_form.indicator_column_count
    if not effect_count or z.dtype == object or reference.rank == reference.n:
        return measures
    if all(errors.x_norm <= errors.size for errors in measures):
        return measures
    # An absorbed regressor may have any coefficient. Past the cap on ‖z‖, no limit covers the
    # rounding of the effects that offset it, so they are fitted exactly.
    x = _convert_to_exact(z[effect_count:])
    return _measure_errors(reference, _prepend_fixed_effects(reference.standard_form, x))


def _check_each_rhs(measures: list[ErrorMeasures], contract: Contract) -> dict[str, CheckResult]:
    """Return the worst result of each check of an unconstrained x, over the right-hand sides."""
    return select_worst_results(
        result._replace(rhs_index=rhs_index) if rhs_index else result
        for rhs_index, errors in enumerate(measures)
        for result in check_coefficients(errors, contract)
    )


def _merge_scaled_result(unscaled: CheckResult, scaled: CheckResult) -> CheckResult:
    """Return a failure on either problem if there is one, else a pass, else `unscaled`."""
    decided = [result for result in (unscaled, scaled) if result.status != "undecided"]
    return max(decided, key=get_severity_key, default=unscaled)
