"""The quantities from which the exact values and error bounds of auxiliary outputs are derived."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from flint import arb

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import ReferenceSolution

# The factor by which a value must clear the root of the overflow threshold, and its reciprocal.
_RANGE_MARGIN = 4


class FitErrors(Protocol):
    """The measurements of one returned z. Norms are in units where ‖A‖ = 1 and `b_unit` = 1."""

    reference: ReferenceSolution
    b_unit: arb
    b_norm: float
    x_norm: float

    @property
    def kappa(self) -> float:
        """The condition number that the error bounds use."""

    @property
    def size(self) -> float:
        """The scale S of the problem and its solution, which multiplies delta in the bounds."""

    def is_well_posed(self, contract: Contract) -> bool:
        """Return True if the numerical rank is unambiguous under `contract`."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One right-hand side of a problem, as one solver fitted it under `contract`.

    Norms and bounds are in the problem's units, so they may overflow: see `has_squares_in_range`.
    """

    errors: FitErrors
    contract: Contract
    rhs_index: int
    is_certified: bool = False  # Whether `statistics` are proved, rather than quickly estimated.

    @property
    def reference(self) -> ReferenceSolution:
        return self.errors.reference

    @cached_property
    def delta(self) -> float:
        """The relative error that rounding, and the contract's tolerance, can explain."""
        return float(self.reference.compute_delta(self.contract))

    @cached_property
    def undecided_threshold(self) -> float:
        """The fraction of its scale above which an error bound is too wide to decide a check."""
        return self.reference.compute_undecided_threshold(self.contract)

    @cached_property
    def is_well_posed(self) -> bool:
        """True if the numerical rank is unambiguous under the contract."""
        return self.errors.is_well_posed(self.contract)

    @cached_property
    def float_info(self) -> np.finfo[np.floating]:
        """The limits of the floats in which the solver computes."""
        return np.finfo(np.float32 if self.reference.eps > sys.float_info.epsilon else np.float64)

    @cached_property
    def b_unit(self) -> float:
        """‖b‖ (B under constraints), or 1 if that is 0."""
        return float(self.errors.b_unit)

    @cached_property
    def b_norm(self) -> float:
        """The norm of b in the problem's own units, rather than relative to `b_unit`."""
        return self.errors.b_norm * self.b_unit

    @cached_property
    def residual_norm(self) -> float:
        """‖r*‖."""
        return float(self.reference.norms[self.rhs_index].residual)

    @cached_property
    def size(self) -> float:
        """S, the size of the terms that cancel in the residual."""
        size = max(self.errors.size, self.errors.b_norm) * self.b_unit
        if self.reference.standard_form.equality:  # The null space of C turns by delta kappa(C).
            size *= self.reference.constraint_kappas[1]
        return size

    @cached_property
    def residual_norm_bound(self) -> float:
        """The error bound of ‖r‖."""
        if self.contract.accuracy == "stable":
            return self.delta * self.size
        if self.contract.accuracy == "forward":
            return self.projection_bound
        # This covers rss = bᵀb - xᵀAᵀb, which cancels to an error of delta S².
        return max(self.projection_bound, 2 * math.sqrt(self.delta) * self.size)

    @cached_property
    def projection_bound(self) -> float:
        """The error bound of the weighted fitted values, in the 2-norm."""
        kappa = self.errors.kappa
        # Under weaker accuracy it is ‖A‖ times the limit for x, whose error has any direction.
        bound = self.delta * (self.size + kappa * self.residual_norm)
        if self.contract.accuracy == "forward":
            bound *= kappa
        elif self.contract.accuracy == "squared":
            bound = self.delta * kappa**2 * (self.size + self.residual_norm)
        if self.reference.standard_form.bounds:  # This holds where x* is not unique too.
            bound = max(bound, 2 * math.sqrt(self.delta) * self.size)
        return bound

    @cached_property
    def leverage_bound(self) -> float:
        """The error bound of each leverage."""
        kappa = self.errors.kappa
        return self.delta * (kappa if self.contract.accuracy == "stable" else kappa**2)

    @property
    def x_entries(self) -> slice:
        """The entries of the standard form's z that are x."""
        return slice(self.reference.standard_form.free_column_count, None)

    @property
    def has_constant(self) -> bool:
        """Whether the model has a constant term, so that R² is about the mean."""
        return self.reference.has_constant_term(self.contract)

    @cached_property
    def has_constant_response(self) -> bool:
        """Whether tss is exactly zero, which makes R², t and p undefined."""
        return bool(self.reference.find_constant_responses(self.contract)[self.rhs_index])

    @cached_property
    def has_inference(self) -> bool:
        """Whether the fit is unbiased, in floats and of known rank, so that x has a covariance."""
        standard_form = self.reference.standard_form
        return bool(self.reference.eps) and standard_form.is_unbiased and self.is_well_posed

    @cached_property
    def has_unambiguous_count(self) -> bool:
        """Whether libraries agree on m. Some count a row of weight zero, and some do not."""
        standard_form = self.reference.standard_form
        return standard_form.has_frequency_weights or bool(standard_form.is_observed.all())

    @cached_property
    def has_data_in_range(self) -> bool:
        """Whether the squares of A, b and b's rounding errors are in range, weighted or not.

        It is False in exact arithmetic, where delta is 0: statistics are judged only in floats.
        """
        reference, weights = self.reference, self.reference.standard_form.weights
        magnitudes = [self.b_unit, self.delta * self.b_unit]
        if reference.rank:
            magnitudes.append(float(reference.spectrum.norm))
        if weights is not None:
            roots = np.sqrt(weights[weights > 0].astype(float))
            magnitudes += [self.b_unit / roots.min(), self.delta * self.b_unit / roots.max()]
        return self.has_squares_in_range(*magnitudes)

    @cached_property
    def statistics(self) -> Any:
        """The oracle's statistics of the standard form, for all right-hand sides."""
        return self.reference.get_statistics(self.contract, is_certified=self.is_certified)

    def get_statistic(self, name: str, covariance_type: str | None = None) -> Any:
        """Return this right-hand side's part of a statistic, by default of the contract's type."""
        statistics = self.statistics
        if covariance_type:
            contract = self.contract.replace(covariance_type=covariance_type, clusters=False)
            statistics = self.reference.get_statistics(contract, is_certified=self.is_certified)
        values = getattr(statistics, name)
        return values[..., self.rhs_index] if self.reference.b.ndim == 2 else values

    def has_squares_in_range(self, *magnitudes: float) -> bool:
        """Return True if the square of each magnitude is a normal float in the solver's dtype."""
        limit = math.sqrt(self.float_info.max) / _RANGE_MARGIN
        return all(1 / limit < magnitude < limit for magnitude in magnitudes)
