"""The dtypes of problems, and exact operations on arrays of any of them."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Dtype = Literal["float64", "float32", "complex128", "complex64", "int64", "rational"]


@dataclass(frozen=True)
class Precision:
    """The properties of one dtype. Norms of generated problems stay within 2^±`exponent_range`.

    `real_dtype` is the dtype of a problem's weights and bounds. `eps` is 0 for exact arithmetic.
    """

    numpy_dtype: np.dtype[Any]
    real_dtype: Dtype
    eps: float
    exponent_range: int
    features: frozenset[str]

    @property
    def max_normal_exponent(self) -> int:
        """The exponent e such that all floats within 2^±e are normal."""
        return 125 if self.real_dtype == "float32" else 1021

    @property
    def is_complex(self) -> bool:
        return self.numpy_dtype.kind == "c"


def _build_precision(numpy_dtype: str, real_dtype: Dtype, *features: str) -> Precision:
    """Return the `Precision` of `numpy_dtype`, with the eps and exponent range of `real_dtype`."""
    eps = {"float64": 2.0**-52, "float32": 2.0**-23}.get(real_dtype, 0.0)
    exponent_range = 64 if real_dtype == "float32" else 900
    return Precision(np.dtype(numpy_dtype), real_dtype, eps, exponent_range, frozenset(features))


PRECISIONS: dict[Dtype, Precision] = {
    "float64": _build_precision("float64", "float64"),
    "float32": _build_precision("float32", "float32", "single"),
    "complex128": _build_precision("complex128", "float64", "complex"),
    "complex64": _build_precision("complex64", "float32", "complex", "single"),
    "int64": _build_precision("int64", "float64", "integer"),
    "rational": _build_precision("object", "rational", "rational"),
}
DTYPE_NAMES = {precision.numpy_dtype: name for name, precision in PRECISIONS.items()}


def cast_array(array: Array, dtype: Dtype) -> Array:
    """Return a C-ordered copy of `array` in `dtype`. A real dtype keeps only the real part."""
    precision = PRECISIONS[dtype]
    if array.dtype.kind == "c" and not precision.is_complex:
        array = array.real
    if dtype == "rational":
        with np.errstate(invalid="ignore"):  # Comparing a NaN sets the flag.
            fractions = np.frompyfunc(_convert_to_fraction, 1, 1)(array)
        return np.array(fractions, dtype=object, order="C")
    return np.array(array, dtype=precision.numpy_dtype, order="C")


def _convert_to_fraction(entry: Any) -> Fraction | float:
    """Return `entry` as a Fraction. Infinity (an absent bound) and NaN (missing) stay floats."""
    if entry in (np.inf, -np.inf) or entry != entry:
        return float(entry)
    return Fraction(entry)


def to_double(array: Array) -> Array:
    """Return `array` as float64 or complex128, with no copy if it already is."""
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def as_columns(array: Array) -> Array:
    """Return a vector as a matrix of one column, and a matrix unchanged."""
    return array[:, None] if array.ndim == 1 else array


def scale_by_power_of_two(array: Array, exponents: Array | int) -> Array:
    """Return `array` times 2^`exponents`, as `np.ldexp` does, for complex arrays too."""
    if array.dtype.kind != "c":
        return np.asarray(np.ldexp(array, exponents))
    real_part = np.ldexp(array.real, exponents)
    scaled = np.array(real_part, dtype=array.dtype)
    scaled.imag = np.ldexp(array.imag, exponents)
    return scaled


def is_finite(array: Array) -> bool:
    """Return True if `array` holds no NaN or infinity. An array of Fractions is taken as finite."""
    return array.dtype == object or np.count_nonzero(np.isfinite(array)) == array.size


def get_max_exponent(array: Array) -> int:
    """Return the binary exponent of the entry of largest magnitude, or 0 if all entries are 0."""
    # For a real array, max and min avoid the copy that abs would make.
    values = compute_magnitudes(array) if array.dtype.kind == "c" else array
    return math.frexp(max(float(values.max(initial=0)), -float(values.min(initial=0))))[1]


def compute_magnitudes(array: Array) -> Array:
    """Return max(|real part|, |imaginary part|) of each entry, which cannot overflow."""
    if array.dtype.kind == "c":
        real_part, imaginary_part = np.abs(array.real), np.abs(array.imag)
        magnitudes = np.maximum(real_part, imaginary_part)
        return np.asarray(magnitudes)
    return np.asarray(np.abs(array))
