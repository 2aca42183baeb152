"""Read and validate the arguments of the forms. Every error names the argument and its value."""

import math
from collections.abc import Collection
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz_mat

from lsqcheck_oracle import rank
from lsqcheck_oracle.arithmetic.input_matrix import downcast_integers
from lsqcheck_oracle.arithmetic.inputs import ParsedArray, is_missing_value, read_array
from lsqcheck_oracle.arithmetic.rational import Array, Bounds, RationalMatrix, zeros

# The indicators are dense columns, and V⁻¹[A b] is exact. These sizes take about a minute.
MAX_FIXED_EFFECT_LEVELS = 2000
MAX_INDICATOR_ENTRIES = 50_000_000
MAX_GLS_ROWS = 500


class Conflict(NamedTuple):
    """Two forms that cannot be combined, and the error message that explains why."""

    first: str
    second: str
    reason: str


_BIASED = "a robust covariance has no meaning under a ridge or constraints"
_CONFLICTS = [
    Conflict(
        "intercept", "polynomial", "intercept has no meaning with degree: x[0] is the constant term"
    ),
    Conflict("bounds", "equality", "bounds cannot be combined with C and d"),
    Conflict("nonnegative", "equality", "bounds cannot be combined with C and d"),
    Conflict("bounds", "complex", "bounds have no meaning for a complex problem"),
    Conflict("nonnegative", "complex", "bounds have no meaning for a complex problem"),
    Conflict(
        "fixed_effects", "intercept", "intercept has no meaning with fixed_effects, which absorb it"
    ),
    Conflict(
        "fixed_effects",
        "polynomial",
        "degree cannot be combined with fixed_effects, which absorb the constant term",
    ),
    Conflict("gls", "weights", "weights cannot be combined with error_covariance, which sets them"),
    Conflict(
        "gls",
        "robust_covariance",
        "a robust covariance has no meaning with error_covariance: it depends on the whitening",
    ),
    *(
        Conflict("robust_covariance", name, _BIASED)
        for name in ("ridge", "nonnegative", "bounds", "equality")
    ),
]


def find_conflict(names: Collection[str]) -> Conflict | None:
    """Return the first pair of these forms that cannot be combined, or None.

    Besides the forms, `names` may hold "complex" and "robust_covariance".
    """
    for conflict in _CONFLICTS:
        if conflict.first in names and conflict.second in names:
            return conflict
    return None


def read_flag(value: Any, name: str) -> bool:
    """Return `value` as a bool; raise ValueError for argument `name` if it is not boolean."""
    if value is not True and value is not False and np.asarray(value).dtype != bool:
        raise ValueError(f"{name} must be True or False, but is {value!r}")
    return bool(value)


def read_real_vector(value: Any, name: str, size: int, element_name: str) -> RationalMatrix:
    """Read a real vector that has one entry for each of `size` elements, such as rows of A."""
    vector = read_array(value, name, (1,))
    if vector.real.shape[1] != 1:
        raise ValueError(f"{name} must be a single column, but its shape is {vector.shape}")
    if vector.imag is not None:
        raise ValueError(f"{name} must be real")
    _validate_length(name, vector.shape[0], size, element_name)
    return vector.to_real().to_rational()


def _validate_length(name: str, length: int, expected: int, element_name: str) -> None:
    """Raise ValueError unless argument `name` has `expected` entries, one per `element_name`."""
    if length != expected:
        raise ValueError(
            f"{name} must have {expected} entries, one for each {element_name}, but has {length}"
        )


def read_weights(value: Any, kept_rows: Array, *, are_counts: bool) -> RationalMatrix:
    """Return the weights of the rows in the mask `kept_rows`."""
    weights = read_real_vector(value, "weights", len(kept_rows), "row of A")
    integers = weights.list_integers()
    if min(integers) < 0:
        row = next(i for i, entry in enumerate(integers) if entry < 0)
        weight = _format_rational(weights.scale * integers[row])
        raise ValueError(f"weights[{row}] is negative: {weight}")
    if are_counts:
        denominator = int(weights.scale.q)
        for row, entry in enumerate(integers):
            if entry % denominator:
                weight = _format_rational(weights.scale * entry)
                raise ValueError(f"weights[{row}] is {weight}, but frequency weights are integers")
    if not kept_rows.all():
        weights = weights.take(np.flatnonzero(kept_rows).tolist())
    if weights.is_zero():
        raise ValueError("weights are all zero, so there is nothing to fit")
    return weights


def read_ridge(value: Any) -> fmpq:
    """Return `value` as an exact rational; raise unless it is one nonnegative real number."""
    if np.ndim(value):
        raise ValueError(f"ridge must be one number, but its shape is {np.shape(value)}")
    try:
        vector = read_real_vector([np.asarray(value, object).item()], "ridge", 1, "problem")
    except (ValueError, TypeError) as error:
        raise type(error)(str(error).replace("ridge[0]", "ridge")) from None
    ridge: fmpq = vector.scale * vector.list_integers()[0]
    if ridge < 0:
        raise ValueError(f"ridge must not be negative, but is {value}")
    return ridge


def _format_rational(value: fmpq) -> str:
    """Return `value` in decimal with 6 significant digits, even beyond the float range."""
    return f"{Decimal(int(value.p)) / Decimal(int(value.q)):.6g}"


def read_bounds(lower: Any, upper: Any, nonnegative: bool, size: int) -> Bounds:
    """Return the bounds of `size` variables, with `nonnegative` merged into the lower ones."""
    lows, has_low = _read_bound(lower, "lower", -math.inf, size)
    highs, has_high = _read_bound(upper, "upper", math.inf, size)
    ratio = lows.scale / highs.scale
    low, high = lows.array[:, 0] * int(ratio.p), highs.array[:, 0] * int(ratio.q)
    if nonnegative:
        low, has_low = np.maximum(low, 0), np.ones(size, bool)
    if len(crossed := np.flatnonzero(has_low & has_high & (low > high))):
        j = crossed[0]
        source = "nonnegative" if nonnegative and not low[j] else f"lower[{j}]"
        raise ValueError(f"the bounds on x[{j}] are crossed: {source} is above upper[{j}]")
    values = RationalMatrix(np.column_stack([low, high]), highs.scale / ratio.q)
    return Bounds(values, np.column_stack([has_low, has_high]))


def _read_bound(value: Any, name: str, infinity: float, size: int) -> tuple[RationalMatrix, Array]:
    """Return one side's bounds, with 0 for `infinity`, and the mask of the finite ones."""
    if value is None:
        return zeros(size, 1), np.zeros(size, bool)
    array = np.array(value, dtype=None if hasattr(value, "dtype") else object)
    if array.ndim == 0:
        array = np.repeat(array, size)
    is_finite = array != infinity
    if np.any(array == -infinity):
        raise ValueError(f"{name} holds {-infinity}, so no x is within the bounds")
    array[~is_finite] = 0
    return read_real_vector(array, name, size, "entry of x"), is_finite


def read_constraints(
    C: Any, d: Any, column_count: int, rhs_count: int
) -> tuple[ParsedArray, ParsedArray]:
    """Return C and d, with a vector d repeated for each right-hand side."""
    matrix, values = read_array(C, "C", (2,)), read_array(d, "d", (1, 2))
    if matrix.shape[1] != column_count:
        raise ValueError(
            f"C must have {column_count} columns, one for each entry of x, but has "
            f"{matrix.shape[1]}"
        )
    if values.shape not in ((matrix.shape[0],), (matrix.shape[0], rhs_count)):
        raise ValueError(
            f"d must have a row for each of C's and a column for each of b's, but d.shape is "
            f"{values.shape} and C.shape is {matrix.shape}"
        )
    if values.real.shape[1] == rhs_count:
        return matrix, values
    real = np.repeat(values.real, rhs_count, axis=1)
    imag = None if values.imag is None else np.repeat(values.imag, rhs_count, axis=1)
    denominators = values.denominators and [*values.denominators] * rhs_count
    return matrix, ParsedArray(real.shape, real, imag, denominators)


def build_vandermonde(t: Any, degree: Any) -> ParsedArray:
    """Return the matrix whose columns are the exact powers 0 to `degree` of the vector t."""
    exponent = np.asarray(degree)
    if exponent.ndim or exponent.dtype.kind not in "iu" or exponent < 0:
        raise ValueError(f"degree must be a nonnegative integer, but is {degree!r}")
    points = read_array(t, "t", (1,))
    if points.real.shape[1] != 1:
        raise ValueError(f"t must be a single column, but its shape is {points.shape}")
    pairs, column_count = points.to_stacked_pairs().to_rational(), int(exponent) + 1
    u, v = (pairs.array[component::2, 0] * int(pairs.scale.p) for component in (0, 1))
    real, imag = [np.ones_like(u)], [np.zeros_like(u)]
    for k in range(column_count - 1):
        real.append(real[k] * u - imag[k] * v)
        imag.append(real[k] * v + imag[k] * u)
    shape = len(u), column_count
    denominators = [int(pairs.scale.q) ** k for k in range(column_count)]
    if points.imag is None:
        return ParsedArray(shape, downcast_integers(np.column_stack(real)), None, denominators)
    return ParsedArray(shape, np.column_stack(real), np.column_stack(imag), denominators)


def read_error_covariance(value: Any, kept_rows: Array) -> ParsedArray:
    """Return the submatrix of V at the mask `kept_rows`. V must be Hermitian positive definite."""
    row_count = len(kept_rows)
    if row_count > MAX_GLS_ROWS:
        raise ValueError(f"error_covariance allows {MAX_GLS_ROWS} rows, but A has {row_count}")
    V = read_array(value, "error_covariance", (2,))
    if V.shape != (row_count, row_count):
        raise ValueError(
            f"error_covariance must have shape {(row_count, row_count)}, a row and a column for "
            f"each row of A, but has {V.shape}"
        )
    component_count = 1 if V.imag is None else 2
    matrix = (V.to_real() if V.imag is None else V.to_real_blocks()).to_rational()
    if len(asymmetric := np.argwhere(matrix.array != matrix.array.T)):
        i, j = asymmetric[0] // component_count
        raise ValueError(
            f"error_covariance must be exactly symmetric (Hermitian if complex), but its entries "
            f"[{i}, {j}] and [{j}, {i}] do not match. (V + V.T) / 2 is symmetric."
        )
    if not rank.is_positive_definite(matrix):
        raise ValueError("error_covariance is not positive definite")
    kept = np.ix_(kept_rows, kept_rows)
    real, imag = V.real[kept], None if V.imag is None else V.imag[kept]
    denominators = V.denominators and list(compress(V.denominators, kept_rows))
    return ParsedArray(real.shape, real, imag, denominators)


def read_labels(value: Any, name: str, kept_rows: Array, allowed_ndims: tuple[int, ...]) -> Array:
    """Return a matrix of integer codes for the group labels of the rows in `kept_rows`.

    Labels are any hashable values. Each column's codes count from 0 in order of first appearance.
    """
    labels = np.asarray(value, dtype=object)
    if labels.ndim not in allowed_ndims or not labels.size:
        expected = " or ".join(f"{ndim}-D" for ndim in allowed_ndims)
        raise ValueError(f"{name} must be {expected} and nonempty, but its shape is {labels.shape}")
    _validate_length(name, len(labels), len(kept_rows), "row of A")
    columns = []
    for column in labels.reshape(len(labels), -1)[kept_rows].T.tolist():
        try:
            codes = {label: code for code, label in enumerate(dict.fromkeys(column))}
        except TypeError as error:
            raise TypeError(f"{name} must hold labels such as integers: {error}") from None
        if any(map(is_missing_value, codes)):
            row = np.flatnonzero(kept_rows)[list(map(is_missing_value, column)).index(True)]
            raise ValueError(f"{name}[{row}] is {labels[row]!r}, but every row needs a label")
        columns.append([codes[label] for label in column])
    return np.array(columns, dtype=np.int64).T


def build_indicator_matrix(fixed_effects: Any, weights: Any = None) -> Array:
    """Return int8 indicator columns that are a basis for the fixed effects.

    `fixed_effects` has a label for each row and factor. Rows of weight zero add no column.
    """
    all_rows = np.ones(len(fixed_effects), bool)
    codes = read_labels(fixed_effects, "fixed_effects", all_rows, (1, 2))
    is_observed = all_rows if weights is None else np.asarray(weights) != 0
    levels = [np.unique(factor[is_observed]) for factor in codes.T]
    level_count = sum(map(len, levels))
    if level_count > MAX_FIXED_EFFECT_LEVELS or level_count * len(codes) > MAX_INDICATOR_ENTRIES:
        raise ValueError(
            f"fixed_effects has {level_count:,} levels in {len(codes):,} rows, but the limits are "
            f"{MAX_FIXED_EFFECT_LEVELS:,} levels and {MAX_INDICATOR_ENTRIES:,} rows times levels"
        )
    pairs = zip(codes.T, levels, strict=True)
    indicators = np.hstack([factor[:, None] == values for factor, values in pairs]).astype(np.int8)
    if len(levels) == 1 or not level_count:
        return indicators
    observed = indicators[is_observed].astype(float)
    counts = (observed.T @ observed).astype(np.int64)  # Sums of zeros and ones are exact.
    pivots = rank.compute_echelon_form(RationalMatrix(fmpz_mat(counts.tolist()))).pivots
    return indicators[:, pivots]
