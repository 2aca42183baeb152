"""The errors of a returned x in each statement of Theorem 1, measured on the exact floats returned.

The oracle supplies the norms. They are expressed in units where ‖A‖ = ‖b‖ = 1, so that they fit in
floats at any scale.
"""

import math
import sys
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import arb

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, as_columns, to_double
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import normalize_array

# ‖x‖ counts towards the problem's size up to this many times kappa ‖b‖ / ‖A‖. Without a cap, a
# solver that misses a rank deficiency would be excused by its own huge x.
MAX_NORM_GROWTH = 100
# Below this, a backward error is far under any limit, and its upper bound ‖r‖ / d is used for it.
_NEGLIGIBLE_BACKWARD_ERROR = 1e-150


def to_finite_float(value: arb) -> float:
    """Return the nearest finite float, which is zero only if `value` is."""
    if value.is_zero():
        return 0.0
    magnitude = min(max(abs(float(value)), math.ulp(0)), sys.float_info.max)
    return math.copysign(magnitude, float(value))


def compute_norm(vector: Array) -> arb:
    """Return the 2-norm of `vector`, with no overflow or underflow."""
    if not np.count_nonzero(vector):
        return arb(0)
    scaled, exponent = normalize_array(vector)
    return arb(math.hypot(*np.abs(scaled).tolist())) * arb(2) ** exponent


class Distances(NamedTuple):
    """The measurements that need the exact solution x* and its residual r*."""

    excess_residual: float  # ‖r‖ - ‖r*‖
    projection: float  # ‖Ax - Pb‖
    row_space: float  # The norm of the component of x - x* in the row space.
    null_space: float  # The norm of the component of x in the null space.
    x_exact_norm: float
    exact_residual_norm: float


class ErrorMeasures:
    """The errors of one unconstrained x for one right-hand side. They depend on no contract."""

    def __init__(self, reference: ReferenceSolution, x: Array, rhs_index: int) -> None:
        """Measure the norms of `x`, its residual and its gradient, where ‖A‖ = ‖b‖ = 1."""
        self.reference, self._x, self._rhs_index = reference, x, rhs_index
        self._norms = norms = reference.exact.misfit(x, rhs_index)
        # Where a norm is zero, any unit serves: the only question is whether an error is zero.
        self.A_unit = reference.spectrum.norm if reference.rank else arb(1)
        self.b_unit = arb(1) if norms.b.is_zero() else norms.b
        self._x_unit = self.b_unit / self.A_unit
        self.b_norm = 0.0 if norms.b.is_zero() else 1.0
        self.x_norm = to_finite_float(norms.x / self._x_unit)
        self.residual_norm = to_finite_float(norms.residual / self.b_unit)
        self.gradient_norm = to_finite_float(norms.gradient / (self.A_unit * self.b_unit))

    @property
    def kappa(self) -> float:
        """The condition number of A at its exact rank."""
        return self.reference.kappa

    def is_well_posed(self, contract: Contract) -> bool:
        """Return True if the numerical rank is unambiguous under `contract`."""
        return self.reference.is_well_posed(contract)

    @cached_property
    def size(self) -> float:
        """S = ‖A‖ xi + ‖b‖, where xi is ‖x‖ clamped between ‖x*‖ and a cap; 0 if A = 0."""
        if not self.reference.rank:
            return 0.0
        max_norm = MAX_NORM_GROWTH * self.kappa * self.b_norm
        return max(self.distances.x_exact_norm, min(self.x_norm, max_norm)) + self.b_norm

    @cached_property
    def backward_error(self) -> float:
        """The Karlson-Waldén estimate ‖(AᴴA + (‖A‖ ‖r‖ / d)² I)^(-1/2) Aᴴr‖ / d.

        Here d² = ‖A‖²‖x‖² + ‖b‖². The true backward error, in the Frobenius norm, is 1 to
        sqrt(2) times the estimate. That is at most ‖r‖ / d; so wherever it nears a limit, the
        damping is far above the error of the float SVD.
        """
        norms, reference = self._norms, self.reference
        if norms.gradient.is_zero():
            return 0.0
        d = ((self.A_unit * norms.x) ** 2 + norms.b**2).sqrt()
        damping = to_finite_float(norms.residual / d)
        if damping < _NEGLIGIBLE_BACKWARD_ERROR:
            return damping
        damped_norm = reference.spectrum.compute_damped_norm(
            norms.direction, damping, reference.rank
        )
        return min(damping, to_finite_float(norms.gradient / (self.A_unit * d) * damped_norm))

    @cached_property
    def distances(self) -> Distances:
        """The distances from x to the exact solution, in units where ‖A‖ = ‖b‖ = 1."""
        error = self.reference.exact.error(self._x, self._rhs_index, self.reference.resolution)
        exact_norms = self.reference.norms[self._rhs_index]
        excess = error.projection
        if not excess.is_zero():
            # ‖r‖² - ‖r*‖² = ‖Ax - Pb‖², so this quotient has no cancellation.
            excess = excess**2 / (self._norms.residual + exact_norms.residual)
        return Distances(
            to_finite_float(excess / self.b_unit),
            to_finite_float(error.projection / self.b_unit),
            to_finite_float(error.row_space / self._x_unit),
            to_finite_float(error.null_space / self._x_unit),
            to_finite_float(exact_norms.x / self._x_unit),
            to_finite_float(exact_norms.residual / self.b_unit),
        )

    @cached_property
    def null_component_norm(self) -> float:
        """The norm of the null-space component of x, with any intercept or fixed effects free."""
        reference, free_count = self.reference, self.reference.standard_form.free_column_count
        if not free_count or reference.rank == reference.n:
            return self.distances.null_space
        z = np.concatenate([0 * self._x[:free_count], self._x[free_count:]])
        error = reference.exact.error(z, self._rhs_index, reference.resolution)
        return to_finite_float(error.null_space / self._x_unit)

    @cached_property
    def dual_norm(self) -> float:
        """The norm of the dual solution r* / λ, if a ridge may be solved through AAᵀ; else 0."""
        reference, standard_form = self.reference, self.reference.standard_form
        weights, m = standard_form.weights, standard_form.data_row_count
        if weights is None or standard_form.is_observed.sum() > standard_form.penalty_row_count:
            return 0.0
        x_exact = as_columns(reference.exact.to_numpy())[:, self._rhs_index]
        b = as_columns(reference.b)[:m, self._rhs_index]
        with np.errstate(all="ignore"):
            residual = to_double(b) - to_double(reference.A[:m]) @ x_exact
        relative_norm = compute_norm(np.nan_to_num(residual)) / self.b_unit
        return to_finite_float(relative_norm * self.A_unit**2 / float(weights[-1]))

    def split_along_singular_vector(self, index: int) -> tuple[float, float]:
        """Return the norms of the components of Ax and of r along a left singular vector."""
        spectrum = self.reference.spectrum
        sigma, v = float(spectrum.relative_values[index]), spectrum.Vh[index]
        x, exponent = normalize_array(self._x)
        component = arb(float(abs(v @ x))) * arb(2) ** exponent
        fitted = to_finite_float(component / self._x_unit) * sigma
        return fitted, self.gradient_norm * float(abs(v @ self._norms.direction)) / sigma
