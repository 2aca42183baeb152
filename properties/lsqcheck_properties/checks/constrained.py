"""The checks of an x within bounds, or subject to Cx = d. docs/forms.md derives their limits.

All norms are in units where ‖A‖ = 1, and B = ‖b‖ + ‖A‖ ‖the minimum-norm feasible x‖ is 1 or 0.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from flint import arb

from lsqcheck_oracle import BoundedSolution, ConstrainedSolution, EqualitySolution
from lsqcheck_properties.checks.error_bounds import (
    MAX_RESIDUAL_FACTOR,
    compare_to_bound,
    compute_ill_posed_bound,
    compute_truncation_bound,
)
from lsqcheck_properties.checks.error_measures import MAX_NORM_GROWTH, compute_norm, to_finite_float
from lsqcheck_properties.checks.verdict import CheckResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, as_columns
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import MAX_KAPPA, Spectrum

# No limit is below this threshold, so a check that uses it can fail but never pass.
_NEVER_PASS = -1.0


class ConstrainedErrors:
    """The errors of one constrained x for one right-hand side. They depend on no contract."""

    kappa: float
    size: float
    _violation: float  # The distance of x from the feasible set.
    _constraint_scale: float  # The constraints' own size, such as a box's width; 0 if none.

    def __init__(
        self, reference: ReferenceSolution, x: Array, rhs_index: int, min_feasible_norm: arb
    ) -> None:
        """Measure `x` in units where ‖A‖ = 1 and ‖b‖ + ‖A‖ `min_feasible_norm` = 1."""
        assert isinstance(reference.exact, ConstrainedSolution)
        self.reference, self._x, self._rhs_index = reference, x, rhs_index
        self._exact = reference.exact
        self._A_unit = reference.spectrum.norm if reference.rank else arb(1)
        exact_norms = reference.norms[rhs_index]
        B = exact_norms.b + self._A_unit * min_feasible_norm
        self.b_norm, self.b_unit = (0.0, arb(1)) if B.is_zero() else (1.0, B)
        self._x_unit = self.b_unit / self._A_unit
        self.x_norm = self._compute_relative_norm(x)
        self.x_exact_norm = to_finite_float(exact_norms.x / self._x_unit)
        self.exact_residual_norm = to_finite_float(exact_norms.residual / self.b_unit)
        self._x_scale = max(self.x_exact_norm, self.b_norm)

    def _compute_relative_norm(self, vector: Array) -> float:
        """Return the norm of a vector of coefficients, in units of B / ‖A‖."""
        return to_finite_float(compute_norm(vector) / self._x_unit)

    def _compute_size(self, active_norm: float) -> float:
        """Return S, where `active_norm` is the norm of the entries of x that are at a bound."""
        max_norm = MAX_NORM_GROWTH * self.kappa * (self.b_norm + active_norm)
        return max(self.x_exact_norm, min(self.x_norm, max_norm)) + self.b_norm

    @cached_property
    def _distances(self) -> tuple[float, float]:
        """‖Ax - Ax*‖ and ‖x - x*‖."""
        error = self._exact.error(self._x, self._rhs_index)
        projection_error = to_finite_float(error.projection / self.b_unit)
        return projection_error, to_finite_float(error.row_space / self._x_unit)

    def _compute_residual_norm(self, x: Array) -> float:
        """Return ‖b - Ax‖ for `x`, in units of `b_unit`."""
        return to_finite_float(self._exact.misfit(x, self._rhs_index).residual / self.b_unit)

    def _check_feasibility(self, limit: float, threshold: float) -> CheckResult:
        """Compare the violation with `limit`, which grows with ‖b‖ and can exceed the box itself.

        A pass therefore also needs a limit that is small beside the constraints' own scale or,
        where they have none, a violation that is small beside x.
        """
        result = compare_to_bound("feasibility", self._violation, limit, self._x_scale, threshold)
        if self._constraint_scale:
            is_narrow = limit <= threshold * self._constraint_scale
        else:
            is_narrow = self._violation <= threshold * self.x_norm
        if result.status == "pass" and not is_narrow:
            return result._replace(status="undecided")
        return result

    def _check_residual(
        self, contract: Contract, trivial_residual_norm: float, max_norm: float
    ) -> Iterator[CheckResult]:
        """Fail a residual that far exceeds that of the minimum-norm feasible point.

        ‖x‖ excuses rounding errors only up to `max_norm`.
        """
        residual_norm = self._compute_residual_norm(self._x)
        bound = compute_ill_posed_bound(self.reference, contract)
        rounding = bound * (min(self.x_norm, max_norm) + self.b_norm)
        limit = MAX_RESIDUAL_FACTOR * trivial_residual_norm + rounding
        if residual_norm > limit:
            yield compare_to_bound("no-worse-than-zero", residual_norm, limit)


class BoundErrors(ConstrainedErrors):
    """Feasibility is measured on x as it was returned, and the rest on the nearest feasible x."""

    def __init__(self, reference: ReferenceSolution, x: Array, rhs_index: int) -> None:
        """Measure how far `x` violates the bounds, and the errors of `x` clipped to them."""
        assert reference.standard_form.bounds
        self._lower, self._upper = lower, upper = reference.standard_form.bounds
        self._returned_x, clipped_x = x, np.clip(x, lower, upper)
        self._min_feasible_x = np.clip(0 * x, lower, upper)
        super().__init__(reference, clipped_x, rhs_index, compute_norm(self._min_feasible_x))
        self._is_free = (lower < clipped_x) & (clipped_x < upper)
        self._is_boxed = (-np.inf < lower) & (upper < np.inf) & (lower < upper)
        # Halving first keeps the differences from overflowing.
        self._violation = 2 * self._compute_relative_norm(_subtract_halves(x, clipped_x))
        half_widths = _subtract_halves(upper[self._is_boxed], lower[self._is_boxed])
        self._constraint_scale = 2 * self._compute_relative_norm(half_widths)
        self.kappa, self._is_unique = (
            self._compute_conditioning() if reference.rank else (1.0, False)
        )
        self._active_norm = self._compute_relative_norm(clipped_x[~self._is_free])
        self.size = self._compute_size(self._active_norm)

    def _compute_conditioning(self) -> tuple[float, bool]:
        """Return kappa of the columns that x and x* do not fix at the same bound.

        Also return whether those columns are independent, which makes x* unique.
        """
        assert isinstance(self._exact, BoundedSolution)
        at_lower = as_columns(self._exact.at_lower)[:, self._rhs_index]
        at_upper = as_columns(self._exact.at_upper)[:, self._rhs_index]
        is_fixed = (at_lower & (self._x == self._lower)) | (at_upper & (self._x == self._upper))
        kappa, is_independent = self._compute_submatrix_kappa(~is_fixed)
        if not is_independent:
            for column_mask in (self._is_free, ~(at_lower | at_upper)):
                kappa = max(kappa, self._compute_submatrix_kappa(column_mask)[0])
        return kappa, is_independent

    def _compute_submatrix_kappa(self, column_mask: Array) -> tuple[float, bool]:
        """Return ‖A‖ over the columns' least nonzero singular value, and their independence."""
        reference, column_count = self.reference, int(column_mask.sum())
        if column_count == 0:
            return 1.0, True
        if column_count == reference.n:
            return reference.kappa, reference.rank == column_count
        rank, standard_form = column_count, reference.standard_form
        if reference.rank < reference.n:
            submatrix = standard_form.A[:, column_mask]
            rank = replace(standard_form, A=submatrix, bounds=None).solve().rank
        if not rank:
            return 1.0, False
        spectrum = Spectrum(reference.A[:, column_mask])
        norm_ratio = to_finite_float(self._A_unit / spectrum.norm)
        kappa = norm_ratio * spectrum.compute_condition_number(rank)
        return (kappa if kappa < MAX_KAPPA else MAX_KAPPA), rank == column_count

    def _compute_optimality_error(self) -> float:
        """Return ‖clip(x + Aᵀr) - x‖, which is zero exactly when the KKT conditions hold."""
        norms = self._exact.misfit(self._x, self._rhs_index)
        step = to_finite_float(norms.gradient / (self._A_unit * self.b_unit)) * norms.direction
        with np.errstate(over="ignore"):
            slacks = np.array([self._lower - self._x, self._upper - self._x], dtype=float)
            return math.hypot(*np.clip(step, *slacks / to_finite_float(self._x_unit)).tolist())

    def _check_feasibility(self, limit: float, threshold: float) -> CheckResult:
        """Also refuse a pass if one entry is far outside its own bounds, whatever the others'."""
        result = super()._check_feasibility(limit, threshold)
        if result.status != "pass" or not self._violation:
            return result
        with np.errstate(over="ignore"):
            scales = np.where(self._is_boxed, self._upper - self._lower, np.abs(self._x))
            is_far = (np.abs(self._returned_x - self._x) > threshold * scales) & (scales > 0)
        return result._replace(status="undecided") if is_far.any() else result

    def is_well_posed(self, contract: Contract) -> bool:
        """Return True if the active set and the rank are decidable. "forward" needs kappa² too."""
        if contract.accuracy == "forward":
            contract = contract.replace(accuracy="squared")
        return self.reference.is_well_posed(contract, self.kappa)

    def run_checks(self, contract: Contract) -> Iterator[CheckResult]:
        """Run every check of x that `contract` calls for."""
        reference, S, kappa = self.reference, self.size, self.kappa
        is_well_posed = self.is_well_posed(contract)
        if is_well_posed:
            delta = reference.compute_delta(contract)
            threshold = reference.compute_undecided_threshold(contract)
        else:
            delta, threshold = compute_truncation_bound(reference, contract), _NEVER_PASS
        compare = partial(compare_to_bound, undecided_threshold=threshold)

        yield self._check_feasibility(delta * S, threshold)
        if not reference.problem.shape[0] and reference.problem.has_form("nonnegative"):
            yield compare_to_bound("coefficients", to_finite_float(compute_norm(self._x)), 0)
        if not reference.rank:
            return
        if not is_well_posed:
            trivial_residual_norm = self._compute_residual_norm(self._min_feasible_x)
            max_norm = max(self.x_exact_norm, self._active_norm)
            yield from self._check_residual(contract, trivial_residual_norm, max_norm)
        if contract.accuracy == "stable":
            limit = delta * (S + kappa * self.exact_residual_norm)
            excess = to_finite_float(self._exact.excess(self._x, self._rhs_index) / self.b_unit)
            yield compare("minimal-residual", excess, delta * S, self.b_norm)
            # Fixed effects are fitted by the judge, which can worsen the gradient up to `limit`.
            gradient_limit = limit if reference.standard_form.indicator_column_count else delta * S
            yield compare(
                "optimality", self._compute_optimality_error(), gradient_limit, self.b_norm
            )
            if is_well_posed and self._is_unique:
                yield compare("projection", self._distances[0], limit, self.b_norm)
                yield compare("coefficients", self._distances[1], kappa * limit, self._x_scale)
        elif is_well_posed and self._is_unique:
            yield compare("coefficients", self._distances[1], delta * kappa**2 * S, self._x_scale)
        elif is_well_posed:
            yield compare("projection", self._distances[0], 2 * math.sqrt(delta) * S, self.b_norm)


class EqualityErrors(ConstrainedErrors):
    """The errors of an x that should satisfy Cx = d."""

    def __init__(self, reference: ReferenceSolution, x: Array, rhs_index: int) -> None:
        """Measure how far `x` violates Cx = d, and the scales of its error bounds."""
        exact, equality = reference.exact, reference.standard_form.equality
        assert isinstance(exact, EqualitySolution)
        assert equality
        min_feasible_norm = exact.constraints.lengths().x
        super().__init__(reference, x, rhs_index, min_feasible_norm)
        C_norm = Spectrum(equality[0]).norm if exact.constraints.rank else arb(1)
        self._violation = to_finite_float(exact.violation(x, rhs_index) / (C_norm * self._x_unit))
        self._constraint_scale = to_finite_float(min_feasible_norm / self._x_unit)
        self.kappa = min(math.prod(reference.constraint_kappas), MAX_KAPPA)
        self.size = self._compute_size(0.0)

    def is_well_posed(self, contract: Contract) -> bool:
        """Return True if the numerical rank is unambiguous under `contract`."""
        return self.reference.is_well_posed(contract)

    def run_checks(self, contract: Contract) -> Iterator[CheckResult]:
        """Run every check of x that `contract` calls for."""
        reference, S = self.reference, self.size
        if not self.is_well_posed(contract):
            limit = compute_ill_posed_bound(reference, contract) * S
            yield self._check_feasibility(limit, _NEVER_PASS)
            yield from self._check_residual(contract, self.b_norm, self.x_exact_norm)
            yield CheckResult("coefficients", "undecided")
            return
        delta = reference.compute_delta(contract)
        threshold = reference.compute_undecided_threshold(contract)
        compare = partial(compare_to_bound, undecided_threshold=threshold)
        kappa, kappa_C = reference.constraint_kappas
        if contract.accuracy == "squared":
            limit = delta * kappa_C**2 * kappa * S
        else:
            limit = delta * kappa_C * (S + kappa * self.exact_residual_norm)
        if contract.accuracy == "stable":
            yield self._check_feasibility(delta * S, threshold)
            yield compare("projection", self._distances[0], limit, self.b_norm)
        else:  # The violation is at most ‖x - x*‖.
            yield self._check_feasibility(kappa * limit, threshold)
        yield compare("coefficients", self._distances[1], kappa * limit, self._x_scale)


def _subtract_halves(minuend: Array, subtrahend: Array) -> Array:
    """Return (minuend - subtrahend) / 2, which cannot overflow."""
    return np.asarray(minuend / 2 - subtrahend / 2)
