"""Entrywise comparisons with exact values: correct digits, and a constant ratio."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from lsqcheck_oracle import solve
from lsqcheck_properties.model.dtypes import Array, as_columns, to_double
from lsqcheck_properties.model.reference import ReferenceSolution

# A correctly rounded float64 has at least 15.95 correct digits; no more can be required.
MAX_DIGITS = 16.0
# A ratio is constant if its entries differ by at most this fraction of its distance from 0 and 1.
RATIO_TOLERANCE = 1e-4


def find_nearest_solution(reference: ReferenceSolution, x: Array, min_norm: bool) -> Array:
    """Return the exact solution nearest to x, or the minimum-norm one if `min_norm` requires it."""
    standard_form = reference.standard_form
    if standard_form.abscissae is not None and reference.rank == reference.n:
        return np.asarray(reference.solution.x)  # It has the exact powers, not the rounded ones.
    x_exact: Array = reference.exact.x
    if reference.rank == reference.n or standard_form.is_constrained:
        return x_exact
    if min_norm and not standard_form.free_column_count:
        return x_exact
    if 2 * reference.rank < reference.n:  # The row space is smaller than the null space.
        A, weights = standard_form.A, standard_form.weights
        rows = A if weights is None else A[weights > 0]
        return np.asarray(x_exact + solve(rows.conj().T, x).residual)
    return np.asarray(x_exact + solve(reference.exact.null_space, x).projection)


def count_correct_digits(x: Array, exact: Array) -> Array:
    """Return -log10 of each entry's relative error, clamped between 0 and `MAX_DIGITS`.

    An exact zero has no relative error, so its error is relative to the largest coefficient.
    """
    digits = np.empty(as_columns(x).shape)
    for rhs_index, exact_column in enumerate(as_columns(exact).T):
        squares = [_compute_squared_distance(entry, 0) for entry in exact_column]
        default_scale = max(squares) or Fraction(1)
        entries = zip(as_columns(x)[:, rhs_index].tolist(), exact_column, squares, strict=True)
        digits[:, rhs_index] = [
            _convert_error_to_digits(
                _compute_squared_distance(actual, expected) / (square or default_scale)
            )
            for actual, expected, square in entries
        ]
    return digits.reshape(x.shape)


def _compute_squared_distance(first: Any, second: Any) -> Fraction:
    """Return |`first` - `second`|² exactly, for real or complex scalars."""
    real_part = Fraction(first.real) - Fraction(second.real)
    imaginary_part = Fraction(first.imag) - Fraction(second.imag)
    return real_part**2 + imaginary_part**2


def _convert_error_to_digits(squared_error: Fraction) -> float:
    """Return -log10(√`squared_error`), clamped to the range 0 to `MAX_DIGITS`."""
    if not squared_error:
        return MAX_DIGITS
    digits = (math.log10(squared_error.denominator) - math.log10(squared_error.numerator)) / 2
    return min(max(digits, 0.0), MAX_DIGITS)


def find_constant_ratio(returned: Array, exact: Array) -> float | None:
    """Return the real factor, other than 0 and 1, that takes `exact` to `returned`, if any."""
    with np.errstate(all="ignore"):
        returned, exact = to_double(returned).ravel(), to_double(exact).ravel()
        index = np.abs(exact).argmax()
        ratio = float((returned[index] / exact[index]).real)
        tolerance = RATIO_TOLERANCE * min(abs(ratio), abs(ratio - 1))
        # An exact zero has no ratio, so it is measured against the largest entry.
        sizes = np.where(exact == 0, abs(exact[index]), abs(exact))
        is_constant = (abs(returned - ratio * exact) < tolerance * sizes).all()
    return ratio if is_constant else None
