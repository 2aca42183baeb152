"""Validate the caller's arrays and read them without rounding."""

import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, Rounded, localcontext
from fractions import Fraction
from itertools import chain, cycle
from operator import floordiv, methodcaller, mul
from typing import Any, NamedTuple

import numpy as np

from lsqcheck_oracle.arithmetic.complex_fraction import ComplexFraction
from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix, downcast_integers
from lsqcheck_oracle.arithmetic.rational import Array

_DECIMAL_DIGITS = 36
_DECIMAL_CONTEXT = Context(_DECIMAL_DIGITS, Emin=-99, Emax=_DECIMAL_DIGITS, traps=[Rounded])


class ScaledColumns(NamedTuple):
    """The matrix whose column j is `numerators[:, j] / denominators[j]`.

    `numerators` is a 2-D array of NumPy or Python integers; `denominators` are positive integers.
    """

    numerators: Array
    denominators: Sequence[int]


class ParsedArray(NamedTuple):
    """The matrix (real + i imag) / denominators, by column. A vector is stored as one column."""

    shape: tuple[int, ...]
    real: Array
    imag: Array | None = None
    denominators: Sequence[int] | None = None

    def take_rows(self, mask: Array) -> ParsedArray:
        """Return the rows that `mask` selects, with the same column denominators."""
        real, imag = self.real[mask], None if self.imag is None else self.imag[mask]
        return ParsedArray((len(real), *self.shape[1:]), real, imag, self.denominators)

    def to_real(self) -> InputMatrix:
        """Return the real part."""
        return InputMatrix(self.real, self.denominators)

    def to_stacked_pairs(self) -> InputMatrix:
        """Return the matrix with each entry u + iv replaced by [[u], [v]]. Norms are unchanged."""
        pairs = _interleave(self.real, self._get_imaginary_part(), axis=0)
        return InputMatrix(pairs, self.denominators)

    def to_real_blocks(self) -> InputMatrix:
        """Return the matrix with each entry u + iv replaced by the block [[u, -v], [v, u]]."""
        real, imag = self.real, self._get_imaginary_part()
        left, right = _interleave(real, imag, axis=0), _interleave(-imag, real, axis=0)
        denominators = self.denominators and [d for d in self.denominators for _ in range(2)]
        return InputMatrix(_interleave(left, right, axis=1), denominators)

    def _get_imaginary_part(self) -> Array:
        """Return `imag`, or zeros shaped like `real` if the array is real."""
        return np.zeros_like(self.real) if self.imag is None else self.imag


def _interleave(even: Array, odd: Array, axis: int) -> Array:
    """Return the array that alternates between `even` and `odd` along `axis`."""
    shape = list(even.shape)
    shape[axis] *= 2
    return np.stack([even, odd], axis=axis + 1).reshape(shape)


def read_array(value: Any, name: str, allowed_ndims: tuple[int, ...]) -> ParsedArray:
    """Read `value` exactly, or raise a ValueError or TypeError that calls it `name`.

    The result may share memory with `value`.
    """
    if isinstance(value, ScaledColumns):
        return _read_scaled_columns(value, name)
    array = _to_array(value, name, allowed_ndims)
    if array.dtype.kind == "O":
        array = _downcast_objects(array)
    kind, matrix = array.dtype.kind, array.reshape(len(array), -1)
    if kind in "iub":
        return ParsedArray(array.shape, matrix.astype(np.int8) if kind == "b" else matrix)
    if kind in "fc" and array.dtype.char not in "gG":  # Long doubles are read entry by entry.
        is_finite = np.isfinite(array)
        if np.count_nonzero(is_finite) == is_finite.size:
            components = (matrix, None) if kind == "f" else (matrix.real, matrix.imag)
            return ParsedArray(array.shape, *components)
        index = tuple(np.argwhere(~is_finite)[0].tolist())
        raise ValueError(f"{name}{list(index)} is {array[index]}, not a finite number")
    if kind in "mM":
        raise TypeError(f"{name} holds {array.dtype}, not numbers")
    return ParsedArray(array.shape, *read_entries(array.astype(object, copy=False), name))


def fill_missing(value: Any, name: str, allowed_ndims: tuple[int, ...]) -> tuple[Any, Array]:
    """Return `value` with 0 for each missing entry, and the indices of the rows that had one."""
    if isinstance(value, ScaledColumns):
        return value, np.zeros(0, int)
    if np.ma.isMaskedArray(value):
        value = np.where(np.ma.getmaskarray(value), np.array(None), value.data.astype(object))
    array = _to_array(value, name, allowed_ndims)
    if array.dtype.kind == "U":
        array = array.astype(object)
    if array.dtype == object:
        mask = np.frompyfunc(is_missing_value, 1, 1)(array).astype(bool)
    else:
        mask = array != array
    filled = array.copy()
    filled[mask] = 0
    return filled, np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))


def is_missing_value(entry: Any) -> bool:
    """Return True for None, a NaN of any type, a masked entry, and pandas' NA."""
    if entry is None or entry is np.ma.masked or type(entry).__name__ == "NAType":
        return True
    return not isinstance(entry, np.ndarray) and bool(entry != entry)


def _to_array(value: Any, name: str, allowed_ndims: tuple[int, ...]) -> Array:
    """Convert any container to a nonempty array of an allowed dimension, without rounding."""
    if type(value) is not np.ndarray:
        rows = value if isinstance(value, list | tuple) else [value]
        if any(np.ma.is_masked(row) for row in rows if isinstance(row, np.ndarray)):
            raise ValueError(f"{name} has masked entries; fill or drop them")
        if hasattr(value, "rows") and hasattr(value, "tolist"):  # An mpmath matrix.
            value = value.tolist()
        elif hasattr(value, "dtypes") and not hasattr(value, "dtype") and hasattr(value, "astype"):
            value = value.astype(object)  # A data frame would round its integer columns to floats.
        try:
            # NumPy would round the large integers in a list that also has a float.
            value = np.asarray(value, dtype=None if hasattr(value, "dtype") else object)
        except ValueError:
            raise ValueError(f"{name} is ragged: its rows differ in shape") from None
    array: Array = value
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if array.ndim not in allowed_ndims:
        if array.dtype == object:
            read_entries(array.reshape(array.shape or 1), name)  # May raise a more specific error.
        expected = " or ".join(f"{ndim}-D" for ndim in allowed_ndims)
        raise ValueError(f"{name} must be {expected}, but its shape is {array.shape}")
    return array


def _downcast_objects(objects: Array) -> Array:
    """Return an object array as float64, complex128 or int64, if that changes no value."""
    types = set(map(type, objects.ravel().tolist()))
    if types <= {float, np.float64}:
        return objects.astype(float)
    if types <= {float, complex, np.float64, np.complex128}:
        return objects.astype(complex)
    if types == {int}:
        return downcast_integers(objects)
    return objects


def _read_scaled_columns(value: ScaledColumns, name: str) -> ParsedArray:
    """Validate and parse the integer numerators and positive denominators of argument `name`."""
    numerators = _to_array(value.numerators, f"{name}.numerators", (2,))
    if numerators.dtype.kind not in "iu":
        types = set(map(type, numerators.ravel().tolist()))
        if not all(issubclass(entry_type, int | np.integer) for entry_type in types):
            raise TypeError(f"{name}.numerators must all be integers")
        if types != {int}:
            numerators = np.vectorize(int, otypes=[object])(numerators)
        numerators = downcast_integers(numerators)
    denominators = list(value.denominators)
    if len(denominators) != numerators.shape[1]:
        raise ValueError(
            f"{name} has {numerators.shape[1]} columns but {len(denominators)} denominators"
        )
    for j, denominator in enumerate(denominators):
        if not isinstance(denominator, int | np.integer):
            raise TypeError(f"{name}.denominators[{j}] is {denominator!r}, not an integer")
        if denominator <= 0:
            raise ValueError(f"{name}.denominators[{j}] is {denominator}, not positive")
    return ParsedArray(numerators.shape, numerators, None, list(map(int, denominators)))


def read_entries(objects: Array, name: str) -> tuple[Array, Array | None, list[int]]:
    """Return the real numerators, the imaginary ones or None, and a denominator for each column.

    An invalid entry raises ValueError or TypeError, with `name` and the entry's index.
    """
    entries = objects.ravel().tolist()
    types = set(map(type, entries))
    if types == {Decimal} and (decimals := _read_decimals(objects.reshape(len(objects), -1))):
        return decimals
    is_complex = any(map(_is_complex_type, types))
    component_count = 2 if is_complex else 1
    if is_complex:
        entries = [component for entry in entries for component in _split_complex(entry)]
        types = set(map(type, entries))
    readers = {entry_type: _get_ratio_reader(entry_type) for entry_type in types}
    reader = readers[types.pop()] if len(types) == 1 else lambda entry: readers[type(entry)](entry)
    terms: list[int] = []  # Numerators and denominators, alternating.
    try:
        terms += chain.from_iterable(map(reader, entries))
    except (TypeError, ValueError, ArithmeticError) as error:
        index = np.unravel_index(len(terms) // (2 * component_count), objects.shape)
        raise _build_entry_error(objects[index], f"{name}{list(map(int, index))}", error) from None

    stride, numerators, denominators = len(entries) // len(objects), terms[::2], terms[1::2]
    multiples = [math.lcm(*set(denominators[j::stride])) for j in range(stride)]
    column_denominators = [
        math.lcm(*multiples[j : j + component_count]) for j in range(0, stride, component_count)
    ]
    targets = cycle([common for common in column_denominators for _ in range(component_count)])
    factors = map(floordiv, targets, denominators, strict=False)
    integers = np.fromiter(map(mul, numerators, factors, strict=True), object, len(entries))
    matrix = integers.reshape(len(objects), stride)
    if is_complex:  # These stay objects, because negating the minimum int64 would overflow.
        return matrix[:, ::2], matrix[:, 1::2], column_denominators
    return downcast_integers(matrix), None, column_denominators


def _read_decimals(matrix: Array) -> tuple[Array, None, list[int]] | None:
    """Read Decimals twice as fast as by ratios. Return None unless each column fits in int64."""
    with localcontext(_DECIMAL_CONTEXT):
        try:
            # An exact sum has as many decimal places as its longest term.
            sums = matrix.sum(axis=0).tolist()
            digit_counts = [max(-total.as_tuple().exponent, 0) for total in sums]
            if max(digit_counts) > _DECIMAL_DIGITS:
                return None
            scaled = matrix * np.array([Decimal(1).scaleb(count) for count in digit_counts])
            return scaled.astype(np.int64), None, [10**count for count in digit_counts]
        except ArithmeticError, TypeError:  # The exponent of NaN or infinity is a string.
            return None


def _build_entry_error(entry: Any, location: str, cause: Exception) -> Exception:
    """Return the exception that explains why `entry`, at `location`, could not be read."""
    if entry is np.ma.masked:
        return ValueError(f"{location} is masked; fill or drop it")
    if isinstance(entry, list | tuple | np.ndarray):
        return ValueError(f"{location} is a sequence, so the array is ragged")
    if isinstance(cause, TypeError):
        return TypeError(f"{location} is {entry!r}, not a number")
    return ValueError(f"{location} is {entry!r}, not a finite number")


def _is_complex_type(entry_type: type) -> bool:
    """Return True if `entry_type` is a Python, NumPy, mpmath or exact complex type."""
    is_mpmath_complex = hasattr(entry_type, "_mpc_")
    return is_mpmath_complex or issubclass(
        entry_type, complex | np.complexfloating | ComplexFraction
    )


def _split_complex(entry: Any) -> tuple[Any, Any]:
    """Return the real and imaginary parts of a number."""
    return (entry.real, entry.imag) if _is_complex_type(type(entry)) else (entry, 0)


def _get_ratio_reader(entry_type: type) -> Callable[[Any], tuple[int, int]]:
    """Return the function that gives the numerator and denominator of an entry of this type."""
    if issubclass(entry_type, int | float | Fraction | Decimal | np.floating):
        return methodcaller("as_integer_ratio")
    if issubclass(entry_type, np.integer | np.bool_):
        return lambda entry: (int(entry), 1)
    if issubclass(entry_type, str):
        return _parse_ratio
    return _read_foreign_number


def _parse_ratio(text: str) -> tuple[int, int]:
    """Return the numerator and denominator of a string such as "0.1" or "22/7"."""
    # Decimal is faster than Fraction, and has no limit on the number of digits.
    numerator, slash, denominator = text.partition("/")
    if not slash:
        return Decimal(text).as_integer_ratio()
    return (Fraction(Decimal(numerator)) / Fraction(Decimal(denominator))).as_integer_ratio()


def _read_foreign_number(entry: Any) -> tuple[int, int]:
    """Return the numerator and denominator of a FLINT, mpmath, SymPy or gmpy2 number."""
    if hasattr(entry, "denominator"):
        return int(entry.numerator), int(entry.denominator)
    if not hasattr(entry, "_mpf_"):
        raise TypeError
    is_negative, mantissa, exponent, _ = map(int, entry._mpf_)
    if exponent and not mantissa:  # NaN or infinity.
        raise ValueError
    mantissa = -mantissa if is_negative else mantissa
    return (mantissa << exponent, 1) if exponent >= 0 else (mantissa, 1 << -exponent)
