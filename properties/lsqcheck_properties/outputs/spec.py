"""The declaration of an auxiliary output, and the one rule by which every output is judged."""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.problem import Axis, Problem
from lsqcheck_properties.outputs.fit import Fit

MAX_FLOAT = sys.float_info.max


class Expectation(NamedTuple):
    """The exact value of an output for one right-hand side, and each entry's error bounds.

    An entry may be up to `below` under `exact` and up to `above` over it. It is not judged if
    `below` is infinite. Otherwise an `exact` of NaN means that it is undefined, and must not be
    finite. Errors are reported relative to `scale`. If `is_sharp` is False, the bounds exclude only
    impossible values, so the output can fail but cannot pass.
    """

    exact: Array | float
    below: Array | float
    above: Array | float
    scale: Array | float = 1.0
    is_sharp: bool = True
    undefined_reason: str | None = None

    @classmethod
    def from_undefined(cls, reason: str) -> Expectation:
        """Return the expectation that no entry is finite, because of `reason`."""
        return cls(math.nan, 0.0, 0.0, undefined_reason=reason)

    @classmethod
    def from_bound(
        cls, exact: Array | float, bound: Array | float, scale: Array | float
    ) -> Expectation:
        """Return the expectation that each entry is within `bound` of `exact`; NaN skips it."""
        bound = np.where((exact == exact) & (bound == bound), bound, np.inf)
        return cls(exact, bound, bound, scale)

    @classmethod
    def from_valid_range(cls, returned: Array, low: float, high: float) -> Expectation:
        """Return the expectation that fails only numbers outside the range; NaN is not judged."""
        anchor = min(max(0.0, low), high)
        below = np.where(np.isnan(returned), np.inf, min(anchor - low, MAX_FLOAT))
        return cls(float(anchor), below, float(high - anchor), is_sharp=False)


NOT_JUDGED = Expectation(math.nan, math.inf, math.inf)
NO_DEGREES_OF_FREEDOM = Expectation.from_undefined("there are no degrees of freedom")
CONSTANT_RESPONSE = Expectation.from_undefined("b is constant")


@dataclass(frozen=True, eq=False)
class OutputComparison:
    """A returned output beside its expectation. The arrays are flat, and of one length.

    `defect` and `limit` are the error and the bound of the entry `worst_index`, over its scale.
    If `is_sharp` is False, `exact - below` to `exact + above` is only the range of valid values.
    """

    returned: Array
    expectation: Expectation
    status: Literal["pass", "fail", "undecided"] = "undecided"
    worst_index: int = 0
    defect: float = 0.0
    limit: float = 0.0

    @property
    def exact(self) -> Array:
        """The exact value of each entry of `returned`."""
        return _flatten_like(self.expectation.exact, self.returned)

    @property
    def below(self) -> Array:
        """The amount by which each entry of `returned` may be less than `exact`."""
        return _flatten_like(self.expectation.below, self.returned)

    @property
    def above(self) -> Array:
        """The amount by which each entry of `returned` may exceed `exact`."""
        return _flatten_like(self.expectation.above, self.returned)

    @property
    def is_sharp(self) -> bool:
        """False if the bounds exclude only impossible values, so that the output cannot pass."""
        return self.expectation.is_sharp


@dataclass(frozen=True)
class OutputSpec:
    """An auxiliary output. `name` is its key in a solver's result, and `measure` its defect.

    `axes` gives its shape, or is None for a vector of any length; a vector b has no "rhs" axis.
    `compute_expectation` takes the fit and the returned values for one right-hand side.
    `list_alternatives` gives the description and value of each statistic that is commonly returned
    in its place. The `value_type` "entry" is complex if the problem is, and "exact" is rational if
    the problem is.
    """

    name: str
    title: str
    measure: str
    axes: tuple[Axis, ...] | None
    compute_expectation: Callable[[Fit, Array], Expectation]
    list_alternatives: Callable[[Fit], Iterable[tuple[str, Array | float]]] | None = None
    value_type: Literal["real", "entry", "exact"] = "real"
    is_sorted: bool = False  # It is compared in descending order.

    @property
    def check_name(self) -> str:
        """The name of this output's check: `name` with hyphens for underscores."""
        return self.name.replace("_", "-")

    @property
    def has_rhs_axis(self) -> bool:
        """True if the output has an axis that indexes the right-hand sides."""
        return self.axes is not None and "rhs" in self.axes

    def get_dtype(self, problem_dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the dtype in which the output is read, for a problem whose b has that dtype."""
        if self.value_type == "exact" and problem_dtype.kind == "O":
            return problem_dtype
        is_complex = self.value_type == "entry" and problem_dtype.kind == "c"
        return np.dtype(complex if is_complex else float)

    def get_shape(self, problem: Problem) -> tuple[int, ...] | None:
        """Return the output's shape for `problem`, or None if it may have any length."""
        if self.axes is None:
            return None
        m, n = problem.shape
        lengths = {"rows": (m,), "columns": (n,), "rhs": problem.b.shape[1:]}
        return tuple(length for axis in self.axes for length in lengths[axis])

    def reshape(self, values: Array, problem: Problem) -> Array:
        """Return flat or shaped `values` in the output's shape, or raise ValueError.

        Values for only the rows that the problem fits are padded with NaN for the dropped rows.
        """
        shape = self.get_shape(problem)
        if problem.schedule:  # A stream has the output for each of its steps.
            if "rows" in (self.axes or ()):
                raise ValueError(f"{self.name} has an entry for each row, so a stream has none")
            step_count = problem.schedule.step_count
            shape = (step_count, *((values.size // step_count,) if shape is None else shape))
        if shape is None:
            return values.ravel()
        if _has_shape(values, shape):
            return values.reshape(shape)
        row_indices = problem.row_indices if "rows" in (self.axes or ()) else None
        if row_indices is not None and _has_shape(values, (len(row_indices), *shape[1:])):
            padded = np.full(shape, np.nan, values.dtype)
            padded[row_indices] = values.reshape(-1, *shape[1:])
            return padded
        raise ValueError(f"{self.name} has shape {values.shape}, but the expected shape is {shape}")

    def compare(self, values: Array, fit: Fit) -> OutputComparison:
        """Compare the part of `values` that belongs to the fit's right-hand side, entrywise."""
        returned = self._select_values(values, fit)
        with np.errstate(all="ignore"):
            expectation = self.compute_expectation(fit, returned)
            return _compare_entries(returned, expectation, fit.undecided_threshold)

    def find_matching_alternative(self, values: Array, fit: Fit) -> str | None:
        """Return the description of another statistic that `values` equal to rounding, if any."""
        comparison = self.compare(values, fit)
        is_judged = np.isfinite(comparison.below)
        if not (self.list_alternatives and comparison.status == "fail" and comparison.is_sharp):
            return None
        with np.errstate(all="ignore"):
            bound = np.maximum(comparison.below, comparison.above)
            for description, alternative in self.list_alternatives(fit):
                value = np.broadcast_to(np.ravel(alternative), comparison.exact.shape)
                growth = np.nan_to_num(np.abs(value / comparison.exact), posinf=1).clip(1)
                is_close = np.abs(comparison.returned - value) <= growth * bound
                if is_close[is_judged].all():
                    return description
        return None

    def _select_values(self, values: Array, fit: Fit) -> Array:
        """Return the values for the fit's right-hand side, sorted if the output `is_sorted`."""
        if self.has_rhs_axis and fit.reference.problem.b.ndim == 2:
            values = values[..., fit.rhs_index]
        return np.sort(values)[::-1] if self.is_sorted else values


def _has_shape(values: Array, shape: tuple[int, ...]) -> bool:
    """Return True if `values` has `shape` apart from axes of length 1, or is that array flat."""
    if values.size != math.prod(shape):
        return False
    return values.ndim <= 1 or values.squeeze().shape == tuple(n for n in shape if n != 1)


def _flatten_like(values: Array | float, template: Array) -> Array:
    """Return `values` as a flat array, with a scalar repeated to the length of `template`."""
    return np.full(len(template), values) if np.ndim(values) == 0 else np.ravel(values)


def _compare_entries(
    returned: Array, expectation: Expectation, undecided_threshold: float
) -> OutputComparison:
    """Fail an entry past its bound; pass if some are judged, and all of their bounds are narrow."""
    returned = returned.ravel()
    if expectation is NOT_JUDGED:
        return OutputComparison(returned, expectation)
    # A wide problem has no degrees of freedom, and its covariance can have millions of entries.
    if expectation is NO_DEGREES_OF_FREEDOM and not np.isfinite(_convert_to_floats(returned)).any():
        return OutputComparison(returned, expectation, "pass")
    # A part that is the same for all entries has length 1, and is broadcast.
    exact, below, above, scale = (np.asarray(part).ravel() for part in expectation[:4])
    difference = _subtract_values(returned, exact)
    error, is_judged = np.abs(difference), below < np.inf
    if (is_nan := np.isnan(error)).any():
        is_rightly_undefined = (exact != exact) & ~np.isfinite(_convert_to_floats(returned))
        error[is_nan], error[is_rightly_undefined] = np.inf, 0
    bound = np.where(difference.real > 0, above, below)
    is_wrong = is_judged & (error > bound)
    status: Literal["pass", "fail", "undecided"] = "pass"
    if is_wrong.any():
        status, is_judged = "fail", is_wrong
    elif not (expectation.is_sharp and is_judged.any()):
        return OutputComparison(returned, expectation)
    elif (is_judged & ~(np.maximum(below, above) <= undecided_threshold * scale)).any():
        status = "undecided"
    ratios = np.fmax(error / bound, 0)
    index = int(np.where(is_judged, ratios, -1).argmax())
    unit = scale[index % len(scale)]
    unit = unit if 0 < unit < np.inf else 1.0
    defect, limit = (float(min(part[index] / unit, MAX_FLOAT)) for part in (error, bound))
    return OutputComparison(returned, expectation, status, index, defect, limit)


def _subtract_values(returned: Array, exact: Array) -> Array:
    """Return `returned - exact` in floats. A nonzero difference of Fractions stays nonzero."""
    if returned.dtype == object and exact.dtype == object:
        return _convert_to_floats(returned - exact)
    return np.asarray(_convert_to_floats(returned) - _convert_to_floats(exact))


def _convert_to_floats(values: Array) -> Array:
    """Return floats unchanged, and each Fraction as the nearest finite float with the same sign."""
    if values.dtype != object:
        return values
    return np.array([_round_fraction(value) for value in values])


def _round_fraction(value: Fraction | float) -> float:
    """Round `value` to a float; a nonzero Fraction saturates, rather than become 0 or inf."""
    if isinstance(value, float) or not value:
        return float(value)
    magnitude = MAX_FLOAT if abs(value) > MAX_FLOAT else max(float(abs(value)), math.ulp(0))
    return magnitude if value > 0 else -magnitude
