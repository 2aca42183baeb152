"""The reference solution of a problem: everything that is true of it, whichever solver is used."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb

from lsqcheck_oracle import (
    CertifiedStatistics,
    EstimatedStatistics,
    InferenceOptions,
    Solution,
    SolutionNorms,
    solve,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import (
    PRECISIONS,
    Array,
    as_columns,
    get_max_exponent,
    is_finite,
    scale_by_power_of_two,
)
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.spectrum import (
    MAX_KAPPA,
    Spectrum,
    compute_column_exponents,
    normalize_array,
)
from lsqcheck_properties.model.standard_form import StandardForm
from lsqcheck_properties.model.streams import get_step_contract

MODERATE_EXPONENT = 16
MODERATE_KAPPA = 100
# A check passes only if its limit is at most this fraction of its scale. A loose contract could
# never meet the minimum, so the fraction grows with delta.
MIN_UNDECIDED_THRESHOLD, _MAX_UNDECIDED_THRESHOLD = 0.01, 0.2
# Past this, a float SVD cannot show that the solution under Cx = d is unique.
_MAX_CONSTRAINT_KAPPA = 1e13
# Norms under 2^-this of their scale are far below rounding, and slow to tell from zero.
_RESOLUTION_BITS = 64
# Under `full_range`, a norm may be this many binary orders above the largest normal entry.
_NORM_OVERFLOW_BITS = 8
# Under frequency weights a solver may repeat the rows, and so round more, up to this many rows.
_MAX_REPEATED_ROWS = 100_000
# Past this many entries of A, ball arithmetic takes seconds. The estimates' errors are a few per
# cent of the error bounds, so they decide alone.
_MAX_CERTIFIED_SIZE = 200_000


class ReferenceSolution:
    """The exact solution of a problem, its spectrum, and its status under a contract.

    All attributes but `problem` and `solution` describe the standard form, whose unknowns are z.
    `A` and `b` have the weights applied. Zeros replace any NaN or infinity. Invalid data, such as
    a negative weight, raise ValueError.
    """

    def __init__(
        self,
        problem: Problem,
        eps: float | None = None,
        exact: Solution | None = None,
        standard_form: StandardForm | None = None,
    ) -> None:
        """Solve `problem` exactly; `eps`, `exact` and `standard_form` default to its own."""
        self.problem = problem
        # Where a form drops rows, NaN marks a missing entry.
        self.is_finite = all(map(is_finite, problem)) or problem.row_indices is not None
        self.is_empty = not (problem.size and problem.b.size)
        self.eps = PRECISIONS[problem.dtype].eps if eps is None else eps
        if standard_form is None:
            standard_form = self._replace_non_finite_entries().to_standard_form().pad_empty_axes()
        self.standard_form = standard_form
        self.exact = standard_form.solve() if exact is None else exact
        self.A, self.b = standard_form.apply_weights()
        self.resolution = _RESOLUTION_BITS if self.eps else None
        self.m, self.n = self.A.shape
        self.rhs_count = as_columns(self.b).shape[1]
        self.constraint_count = len(standard_form.equality[1]) if standard_form.equality else 0
        self._statistics: dict[object, CertifiedStatistics | EstimatedStatistics] = {}

    def _replace_non_finite_entries(self) -> Problem:
        """Return the problem with 0 for each NaN or infinity in A and b."""
        if self.is_finite:
            return self.problem
        arrays = zip(self.problem.arrays, self.problem, strict=False)
        return self.problem.replace_arrays(
            **{name: np.where(np.isfinite(array), array, 0) for name, array in arrays}
        )

    @cached_property
    def solution(self) -> Solution:
        """The oracle's solution of the problem as it was posed, with x apart from any intercept."""
        if self.is_empty or not (self.problem.forms and self.is_finite):
            return self.exact
        return solve(*self.problem, **self.solve_keywords)

    @property
    def solve_keywords(self) -> dict[str, Any]:
        """The problem's keywords that `solve` takes: all but a warm start's and a stream's."""
        forms = (form for form in self.problem.forms if form.is_solve_keyword)
        names = {name for form in forms for name in form.arrays}
        return {name: value for name, value in self.problem.keywords.items() if name in names}

    def create_step_reference(self, step: int) -> ReferenceSolution | None:
        """Return the reference solution of a stream's `step`, or None if it has no row to fit."""
        problem = self.problem.select_step(step)
        try:
            return ReferenceSolution(problem, self.eps) if len(problem.b) else None
        except ValueError:  # Every row is missing, or has weight 0.
            return None

    @cached_property
    def rank(self) -> int:
        """The exact rank of the standard form's A, but at least its `min_rank`."""
        return max(self.exact.rank, self.standard_form.min_rank)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The singular value estimates of the weighted A."""
        return Spectrum(self.A)

    @cached_property
    def kappa(self) -> float:
        """The condition number sigma_1 / sigma_rank of the weighted A."""
        return self.spectrum.compute_condition_number(self.rank)

    @cached_property
    def constraint_kappas(self) -> tuple[float, float]:
        """Under Cz = d: the condition number of A on the null space of C, and that of C."""
        assert self.standard_form.equality
        p, n = self.constraint_count, self.n
        if not n - self.m <= p <= n:
            return math.inf, math.inf
        A, C = normalize_array(self.A)[0], normalize_array(self.standard_form.equality[0])[0]
        _, C_values, Vh = np.linalg.svd(C)
        min_value = np.linalg.svdvals(A @ Vh[p:].conj().T)[-1] if p < n else math.inf
        with np.errstate(all="ignore"):  # A singular value can be 0, of either sign.
            ratios = np.abs([np.linalg.norm(A, 2) / min_value, C_values[0] / C_values[-1]])
        kappa, kappa_C = np.nan_to_num(ratios, nan=MAX_KAPPA).clip(1, MAX_KAPPA).tolist()
        return kappa, kappa_C

    @cached_property
    def norms(self) -> list[SolutionNorms]:
        """‖b‖, ‖x*‖ and ‖r*‖ for each right-hand side."""
        return [self.exact.lengths(index, self.resolution) for index in range(self.rhs_count)]

    @cached_property
    def column_exponents(self) -> list[int | None]:
        """About log2 of each column's norm; None for a column of zeros."""
        return compute_column_exponents(self.A)

    @cached_property
    def column_spread(self) -> int:
        """About log2 of the ratio between the largest and the smallest nonzero column norm."""
        exponents = [exponent for exponent in self.column_exponents if exponent is not None]
        return max(exponents) - min(exponents) if exponents else 0

    @cached_property
    def scale_exponents(self) -> tuple[int, int]:
        """About log2 of the size of A, and of b; 0 for zeros."""
        exponents = (exponent for exponent in self.column_exponents if exponent is not None)
        return max(exponents, default=0), get_max_exponent(self.b)

    @property
    def has_extreme_scale(self) -> bool:
        """True if the binary exponent of A or b exceeds `MODERATE_EXPONENT` in magnitude."""
        return max(map(abs, self.scale_exponents)) > MODERATE_EXPONENT

    @cached_property
    def column_scaled(self) -> ReferenceSolution:
        """The problem (A D⁻¹, b), where D holds the powers of two nearest the column norms."""
        if not self.column_spread or not self.eps or self.standard_form.is_constrained:
            return self
        A, weights = self.standard_form.A, self.standard_form.weights
        A = A.astype(np.result_type(self.A, float))
        if weights is not None:  # A row of weight 0 has no part in D, so scaling could overflow it.
            A[weights == 0] = 0
        A = scale_by_power_of_two(A, -self._scaling_exponents)
        scaled_form = replace(self.standard_form, A=A)
        return ReferenceSolution(self.problem, self.eps, standard_form=scaled_form)

    def scale_solution(self, x: Array) -> Array:
        """Return Dx, the equivalent of x for `column_scaled`. Overflow gives the largest float."""
        if self.column_scaled is self:
            return x
        with np.errstate(over="ignore"):
            scaled = scale_by_power_of_two(as_columns(x), self._scaling_exponents[:, None])
        return np.asarray(np.nan_to_num(scaled).reshape(x.shape))

    @cached_property
    def _scaling_exponents(self) -> Array:
        """The exponents of D. Dx has about the size of b, unless that is near overflow."""
        b_exponent = self.scale_exponents[1]
        is_near_edge = abs(b_exponent) > PRECISIONS["float64"].exponent_range
        shift = b_exponent // 2 if is_near_edge else 0
        return np.array([(exponent or 0) - shift for exponent in self.column_exponents])

    def has_constant_term(self, contract: Contract) -> bool:
        """Return True if the model has an intercept, fixed effects or a column of ones."""
        standard_form = self.standard_form
        has_ones = contract.ones_column or standard_form.abscissae is not None
        return has_ones or standard_form.free_column_count > 0

    def find_constant_responses(self, contract: Contract) -> Array:
        """Return, for each right-hand side, whether its total sum of squares is exactly zero."""
        standard_form = self.standard_form
        b = as_columns(standard_form.b)[: standard_form.data_row_count][standard_form.is_observed]
        return np.asarray((b == (b[:1] if self.has_constant_term(contract) else 0)).all(axis=0))

    def get_statistics(
        self, contract: Contract, *, is_certified: bool
    ) -> CertifiedStatistics | EstimatedStatistics:
        """Return the lazy regression statistics of z, for the contract's covariance type."""
        key = contract.covariance_type, contract.ones_column, is_certified
        if key not in self._statistics:
            options = InferenceOptions(
                contract.covariance_type,
                self.standard_form.clusters,
                self.standard_form.has_frequency_weights,
                self.has_constant_term(contract),
            )
            if is_certified and self.A.size <= _MAX_CERTIFIED_SIZE:
                self._statistics[key] = CertifiedStatistics(self.exact, options)
            else:
                self._statistics[key] = EstimatedStatistics(self.exact, options)
        return self._statistics[key]

    @cached_property
    def _max_dimension(self) -> int:
        """The dimension with which rounding errors grow."""
        row_count = self.m + self.constraint_count
        if self.standard_form.has_frequency_weights:
            row_count += min(self.standard_form.observation_count, _MAX_REPEATED_ROWS)
        return int(max(row_count, self.n))

    @cached_property
    def _effective_eps(self) -> float:
        """eps, times kappa(V) under GLS: a change of eps in V changes the whitened data by that."""
        V = self.standard_form.error_covariance
        return self.eps if V is None else self.eps * Spectrum(V).compute_condition_number(len(V))

    def compute_delta(self, contract: Contract, dimension: Any = None) -> Any:
        """Return the relative error that rounding, and the solver's tolerance, can explain.

        `dimension`, which may be an array, replaces max(m, n).
        """
        if not self.eps:
            return 0.0
        dimension = self._max_dimension if dimension is None else dimension
        rounding = (256 + 4 * dimension) * self._effective_eps
        return rounding + 16 * math.sqrt(self.n) * contract.tolerance

    def compute_tau(self, contract: Contract, dimension: int | None = None) -> float:
        """Return the largest relative cutoff for singular values that the solver may use."""
        if not self.eps:
            return 0.0
        return max(
            contract.rcond,
            contract.tolerance,
            10 * (dimension or self._max_dimension) * self._effective_eps,
        )

    def compute_safe_cutoff(self, contract: Contract) -> float:
        """Return the relative singular value above which `contract.rcond` drops nothing.

        Solvers cut by pivots or by other norms, which differ from singular values by this factor.
        """
        return 4 * math.sqrt(self.n) * contract.rcond

    def compute_undecided_threshold(self, contract: Contract) -> float:
        """Return the fraction of its scale above which a limit would admit almost anything."""
        return get_undecided_threshold(self.compute_delta(contract))

    def is_well_posed(self, contract: Contract, kappa: float | None = None) -> bool:
        """Return True if the numerical rank is unambiguous, by `kappa` or else by the problem's."""
        if kappa is None and self.standard_form.equality:
            kappa = math.prod(self.constraint_kappas)
            if kappa > _MAX_CONSTRAINT_KAPPA:  # This holds for an exact solver too.
                return False
        elif kappa is None:
            kappa = self.kappa if self.rank else 0.0
        return is_rank_unambiguous(kappa, self.compute_tau(contract), contract)

    def is_covered_by(self, contract: Contract) -> bool:
        """Return True if the problem is one of those that `contract` requires a solver to solve."""
        problem = self.problem
        if not problem.matches_structure(contract):
            return False
        if (self.is_empty and not contract.empty) or not (self.is_finite or contract.non_finite):
            return False
        if contract.ones_column and "A" in problem.arrays and not (problem.A[:, :1] == 1).all():
            return False
        if any(_SKIP_PREDICATES[name](self) for name in contract.skip if name in _SKIP_PREDICATES):
            return False
        if "constant-response" in contract.skip and self.find_constant_responses(contract).any():
            return False
        if problem.schedule:
            return self._has_covered_step(contract)
        if self.standard_form.equality and not self.is_well_posed(contract):
            return False
        return self.is_empty or (
            self._meets_row_count_limits(contract) and self._is_conditioned(contract)
        )

    def _has_covered_step(self, contract: Contract) -> bool:
        """Return True if `contract` covers the stream's last, middle or first solved step."""
        assert self.problem.schedule
        steps, step_contract = (
            np.flatnonzero(self.problem.schedule.is_solved),
            get_step_contract(contract),
        )
        samples = steps[[-1, len(steps) // 2, 0]].tolist() if len(steps) else []
        references = map(self.create_step_reference, dict.fromkeys(samples))
        return any(reference and reference.is_covered_by(step_contract) for reference in references)

    def _meets_row_count_limits(self, contract: Contract) -> bool:
        """Return True if the standard form meets `overdetermined`, `tall` and `min_rows`.

        Dropped rows and penalty rows do not count, and n includes intercept and indicator columns.
        """
        if contract.overdetermined and self.standard_form.is_observed.sum() <= self.n:
            return False
        min_row_count = max(contract.min_rows or 0, self.n if contract.tall else 0)
        return self.standard_form.data_row_count >= min_row_count

    def _is_conditioned(self, contract: Contract) -> bool:
        """Return True if the contract's `full_rank` and `max_condition` hold."""
        if not (contract.full_rank or contract.max_condition):
            return True
        reference = self.column_scaled if contract.scale_invariant else self
        if contract.max_condition and reference.kappa > contract.max_condition:
            return False
        if not contract.full_rank:
            return True
        return self.rank == min(self.m, self.n) and reference.is_well_posed(contract)

    def is_in_range(self, contract: Contract) -> bool:
        """Return True if ‖b‖, ‖b‖ / ‖A‖ and ‖x*‖ are each zero or far from over- and underflow.

        So must each column's norm be, since a solver may divide by it; and the weights, alone and
        times A and b. Under `full_range`, the data may reach the edge of the dtype's range.
        """
        precision = PRECISIONS[self.problem.dtype]
        min_exponent, max_exponent = -precision.exponent_range, precision.exponent_range
        if contract.full_range:
            min_exponent = -precision.max_normal_exponent
            max_exponent = precision.max_normal_exponent + _NORM_OVERFLOW_BITS
        exponents = [
            *filter(None, self.column_exponents),
            *self._compute_weighted_exponents(),
            *(_compute_log2(norms.b) for norms in self.norms),
        ]
        if not all(min_exponent <= exponent <= max_exponent for exponent in exponents):
            return False
        x_sizes = [norms.x for norms in self.norms]
        if self.rank:
            x_sizes += [norms.b / self.spectrum.norm for norms in self.norms]
        return all(abs(_compute_log2(size)) <= precision.exponent_range for size in x_sizes)

    def _compute_weighted_exponents(self) -> list[int]:
        """Return the exponents of the extreme positive weights, alone and times A and b."""
        standard_form, weights = self.standard_form, self.standard_form.weights
        if weights is None:
            return []
        weight_exponents = np.frexp(weights[weights > 0].astype(float))[1]
        data_exponents = 0, get_max_exponent(standard_form.A), get_max_exponent(standard_form.b)
        return [
            int(weight_exponent) + data_exponent
            for weight_exponent in (weight_exponents.min(), weight_exponents.max())
            for data_exponent in data_exponents
        ]


# The values of `Contract.skip` that are properties of a problem, not of how it was generated.
_SKIP_PREDICATES: dict[str, Callable[[ReferenceSolution], bool]] = {
    "extreme-scales": lambda reference: reference.has_extreme_scale,
    "equal-bounds": lambda reference: reference.standard_form.has_equal_bounds,
    "zero-ridge": lambda reference: bool(reference.problem.arrays.get("ridge") == 0),
}


def is_rank_unambiguous(kappa: float, tau: float, contract: Contract) -> bool:
    """Return True if the least nonzero singular value is safely above the relative cutoff `tau`."""
    if contract.accuracy == "squared":
        kappa = min(kappa, MAX_KAPPA) ** 2
    # No method of finding a rank misjudges a moderate kappa by much.
    margin = 4 if kappa <= MODERATE_KAPPA else 100
    return kappa * tau * margin <= 1


def get_undecided_threshold(delta: float) -> float:
    """Return the widest limit, as a fraction of its scale, at which a check can pass."""
    return min(max(MIN_UNDECIDED_THRESHOLD, 32 * delta), _MAX_UNDECIDED_THRESHOLD)


def _compute_log2(size: arb) -> float:
    """Return log2 of `size`, or 0 for 0, which is never out of range."""
    mantissa, exponent = map(int, size.mid().man_exp())
    return math.log2(mantissa or 1) + exponent
