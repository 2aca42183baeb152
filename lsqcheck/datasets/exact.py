"""Exact matrices. A column is integers over one denominator, which the oracle reads fastest."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsqcheck_oracle import ComplexFraction, ScaledColumns

type ExactMatrix = ScaledColumns | NDArray[Any]
type ExactNumber = Fraction | ComplexFraction
type Mask = NDArray[np.bool_]

_FLOAT_DIGITS = 17
_MAX_EXACT_FLOAT_INTEGER = 2**53
_MAX_FLOAT_DENOMINATOR = 2**1000


class ExactColumn(NamedTuple):
    """`numerators` holds integers or, in a complex column, ComplexFractions.

    The entry is zero in each of the `missing_rows`, which are indices.
    """

    numerators: NDArray[Any]
    denominator: int = 1
    name: str = ""
    missing_rows: Sequence[int] = ()

    def raise_to_power(self, exponent: int) -> ExactColumn:
        """Return the column with each entry raised to `exponent`, named as in "x^2"."""
        name = f"{self.name}^{exponent}" if exponent > 1 else self.name
        return ExactColumn(
            self.numerators.astype(object) ** exponent, self.denominator**exponent, name
        )


def build_ones_column(row_count: int, name: str = "") -> ExactColumn:
    return ExactColumn(np.ones(row_count, dtype=np.int64), 1, name)


def stack_columns(columns: Sequence[ExactColumn], row_count: int = 0) -> ExactMatrix:
    """Return the matrix of `columns`. `row_count` is needed only if there are none."""
    if not columns:
        return ScaledColumns(np.zeros((row_count, 0), dtype=np.int64), [])
    numerators = np.array([column.numerators for column in columns]).T
    matrix = ScaledColumns(numerators, [column.denominator for column in columns])
    if any(is_complex(column.numerators) for column in columns):
        return np.asarray(to_exact_array(matrix) * np.array(ComplexFraction(1)))
    return matrix


def extract_first_column(matrix: ExactMatrix, name: str) -> ExactColumn:
    """Return the first column of `matrix` as an `ExactColumn` called `name`, without rounding."""
    if isinstance(matrix, ScaledColumns):
        return ExactColumn(matrix.numerators[:, 0], matrix.denominators[0], name)
    entries = matrix[:, 0].tolist()
    real = np.array([Fraction(*entry.real.as_integer_ratio()) for entry in entries])
    if is_complex(matrix):
        imag = np.array([Fraction(*entry.imag.as_integer_ratio()) for entry in entries])
        return ExactColumn(np.frompyfunc(ComplexFraction, 2, 1)(real, imag), 1, name)
    denominator = math.lcm(*(value.denominator for value in real))
    return ExactColumn(real * denominator // 1, denominator, name)


def select_submatrix(
    matrix: ExactMatrix, rows: Mask | None = None, columns: Mask | None = None
) -> ExactMatrix:
    """Return the rows and columns that the masks select, without a copy if that is all of them."""
    array = get_numerators(matrix)
    if rows is not None and not rows.all():
        array = array[rows]
    if columns is not None and not columns.all():
        array = array[:, columns]
    if not isinstance(matrix, ScaledColumns):
        return array
    if columns is None:
        return ScaledColumns(array, matrix.denominators)
    return ScaledColumns(array, list(compress(matrix.denominators, columns)))


def get_numerators(matrix: ExactMatrix) -> NDArray[Any]:
    """Return an array with the shape, signs and zeros of `matrix`."""
    return matrix.numerators if isinstance(matrix, ScaledColumns) else matrix


def get_shape(matrix: ExactMatrix) -> tuple[int, ...]:
    return get_numerators(matrix).shape


def estimate_column_digits(matrix: ExactMatrix) -> list[float]:
    """Return the decimal length of each column's entries, as integers over one denominator."""
    array = get_numerators(matrix)
    if isinstance(matrix, ScaledColumns):
        extremes = zip(array.max(axis=0).tolist(), array.min(axis=0).tolist(), strict=True)
        return [math.log10(max(maximum, -minimum, 1)) for maximum, minimum in extremes]
    if array.dtype == object:
        bit_lengths = np.reshape(list(map(_get_bit_length, array.flat)), array.shape)
        return list(bit_lengths.max(axis=0) * math.log10(2))
    return [_FLOAT_DIGITS + _count_decades(np.abs(column[column != 0])) for column in array.T]


def _get_bit_length(number: ExactNumber) -> int:
    """Return the length of the longest numerator or denominator in `number`."""
    parts = number.real, number.imag
    return max(max(abs(part.numerator), part.denominator).bit_length() for part in parts)


def _count_decades(magnitudes: NDArray[Any]) -> float:
    """Return log10 of the ratio of the largest to the smallest of the positive `magnitudes`."""
    if not magnitudes.size:
        return 0.0
    return float(np.log10(magnitudes.max()) - np.log10(magnitudes.min()))


def is_complex(matrix: ExactMatrix) -> bool:
    """Return True if the entries of `matrix` have a complex type, whatever their values."""
    array = get_numerators(matrix)
    return array.dtype.kind == "c" or any(
        isinstance(entry, ComplexFraction) for entry in array.flat[:1]
    )


def to_exact_array(matrix: ExactMatrix) -> NDArray[Any]:
    """Return `matrix` as a NumPy array, without rounding."""
    if not isinstance(matrix, ScaledColumns):
        return matrix
    scales = np.array([Fraction(1, denominator) for denominator in matrix.denominators])
    return np.asarray(matrix.numerators.astype(object) * scales)


def to_floats(matrix: ExactMatrix) -> NDArray[Any]:
    """Return the nearest float64 or complex128 to each entry, or raise OverflowError."""
    if not isinstance(matrix, ScaledColumns):
        return matrix.astype(complex if is_complex(matrix) else float, order="C")
    floats = np.empty(get_shape(matrix))
    for j, denominator in enumerate(matrix.denominators):
        numerators = matrix.numerators[:, j]
        # A quotient of two floats rounds once only if both are exact; Python's int / int always.
        if (
            numerators.dtype != object
            and denominator < _MAX_FLOAT_DENOMINATOR
            and float(denominator) == denominator
            and np.abs(numerators).max() <= _MAX_EXACT_FLOAT_INTEGER
        ):
            floats[:, j] = numerators / float(denominator)
        else:
            floats[:, j] = numerators.astype(object) / denominator
    return floats
