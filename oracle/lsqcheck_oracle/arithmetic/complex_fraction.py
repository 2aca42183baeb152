"""Exact complex numbers, which neither Python nor FLINT provides."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from typing import Any

type _Operator = Callable[[ComplexFraction, Any], ComplexFraction]


def _coerce_operand(operator: _Operator) -> _Operator:
    """Wrap `operator` so that it converts an int, Fraction, float or complex operand exactly."""

    def apply_operator(self: ComplexFraction, other: Any) -> Any:
        if not isinstance(other, ComplexFraction | Rational | float | complex):
            return NotImplemented
        return operator(self, ComplexFraction(other.real, other.imag))

    return apply_operator


@dataclass(frozen=True, slots=True, init=False, eq=False)
class ComplexFraction:
    """A complex number with rational parts. Its arithmetic never rounds."""

    real: Fraction
    imag: Fraction

    def __init__(self, real: Any = 0, imag: Any = 0) -> None:
        object.__setattr__(self, "real", _to_fraction(real))
        object.__setattr__(self, "imag", _to_fraction(imag))

    def conjugate(self) -> ComplexFraction:
        return ComplexFraction(self.real, -self.imag)

    @_coerce_operand
    def __add__(self, other: Any) -> ComplexFraction:
        return ComplexFraction(self.real + other.real, self.imag + other.imag)

    @_coerce_operand
    def __sub__(self, other: Any) -> ComplexFraction:
        return ComplexFraction(self.real - other.real, self.imag - other.imag)

    @_coerce_operand
    def __mul__(self, other: Any) -> ComplexFraction:
        return ComplexFraction(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    @_coerce_operand
    def __truediv__(self, other: Any) -> ComplexFraction:
        product, squared_norm = self * other.conjugate(), other.real**2 + other.imag**2
        return ComplexFraction(product.real / squared_norm, product.imag / squared_norm)

    __radd__ = __add__
    __rmul__ = __mul__
    __rsub__ = _coerce_operand(lambda self, other: other - self)
    __rtruediv__ = _coerce_operand(lambda self, other: other / self)

    def __neg__(self) -> ComplexFraction:
        return ComplexFraction(-self.real, -self.imag)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ComplexFraction | Rational | float | complex):
            return NotImplemented
        return bool(self.real == other.real and self.imag == other.imag)

    def __hash__(self) -> int:
        # Equal numbers must have equal hashes, so this is Python's formula for `complex`.
        half = 1 << (sys.hash_info.width - 1)
        return (hash(self.real) + sys.hash_info.imag * hash(self.imag) + half) % (2 * half) - half

    def __bool__(self) -> bool:
        return bool(self.real or self.imag)

    def __complex__(self) -> complex:
        return complex(self.real, self.imag)

    def __str__(self) -> str:
        return f"{self.real} {'-' if self.imag < 0 else '+'} {abs(self.imag)}j"


def _to_fraction(value: Any) -> Fraction:
    """Return the real number `value` as an exactly equal Fraction of Python ints."""
    if isinstance(value, Fraction):
        return value
    # A NumPy integer would stay inside the Fraction, and overflow there.
    return Fraction(int(value)) if hasattr(value, "__index__") else Fraction(value)
