"""Convert exact matrices: to Fractions, to correctly rounded floats, or to Arb's balls."""

import math
import threading
from collections.abc import Generator
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from numbers import Rational
from typing import Any, NamedTuple

import numpy as np
from flint import arb_mat, ctx, fmpq, fmpz

from lsqcheck_oracle.arithmetic.complex_fraction import ComplexFraction
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, RationalScalar

# Up to this denominator length, one gcd for each entry costs less than a shared gcd.
_MAX_SEPARATE_GCD_BITS = 600
# Arb's working precision is one setting for the whole process.
_PRECISION_LOCK = threading.RLock()


@Rational.register
class _LowestTerms(NamedTuple):
    """`Fraction` assumes that a `Rational` is in lowest terms, and skips its own slow gcd."""

    numerator: int
    denominator: int


def to_fractions(matrix: RationalMatrix) -> Array:
    """Return `matrix` as an object array of Fractions."""
    numerators, denominator = (matrix.flint * matrix.scale.p).entries(), matrix.scale.q
    if denominator.bit_length() <= _MAX_SEPARATE_GCD_BITS:
        fractions = [Fraction(int(numerator), int(denominator)) for numerator in numerators]
        return np.array(fractions).reshape(matrix.shape)
    # Half of a complex problem's determinant, and most of a deficient one's, divides every entry.
    content = reduce(fmpz.gcd, numerators, fmpz(denominator))
    numerators = [numerator // content for numerator in numerators]
    denominator //= content
    # A factor that any entry shares with the denominator also divides the product of the entries,
    # so only one gcd has long operands.
    product = fmpz(1)
    for numerator in filter(None, numerators):
        product = product * numerator % denominator
    shared_factor = product.gcd(denominator)
    fractions = []
    for numerator in numerators:
        divisor = numerator.gcd(shared_factor) if numerator else denominator
        fractions.append(_build_fraction(numerator // divisor, denominator // divisor))
    return np.array(fractions).reshape(matrix.shape)


def to_fraction(scalar: RationalScalar) -> Fraction:
    value = scalar.to_fmpq()
    return _build_fraction(value.p, value.q)


def _build_fraction(numerator: fmpz, denominator: fmpz) -> Fraction:
    """Return the Fraction of two coprime integers, without computing their gcd."""
    terms: Any = _LowestTerms(int(numerator), int(denominator))
    return Fraction(terms)


def merge_complex_parts(parts: Array) -> Array:
    """Return the complex array whose real and imaginary parts are the even and odd rows."""
    if parts.dtype == object:
        return np.asarray(np.frompyfunc(ComplexFraction, 2, 1)(parts[::2], parts[1::2]))
    result = parts[::2].astype(complex)
    result.imag = parts[1::2]
    return result


def round_to_floats(matrix: RationalMatrix) -> Array:
    """Return the float64 nearest to each entry, with ties to even and overflow to infinity."""
    factor, denominator = int(matrix.scale.p), int(matrix.scale.q)
    floats = [divide_to_float(entry * factor, denominator) for entry in matrix.list_integers()]
    return np.array(floats).reshape(matrix.shape)


def divide_to_float(numerator: int, denominator: int) -> float:
    """Return the correctly rounded quotient, or ±inf on overflow. `denominator` is positive."""
    try:
        return numerator / denominator  # Python rounds this correctly, subnormals included.
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def to_mpmath_matrix(entries: Array, dps: int) -> Any:
    """Return exact `entries` as an `mpmath.matrix`, each part rounded once to `dps` digits."""
    import mpmath

    def convert_entry(value: Any) -> Any:
        if isinstance(value, ComplexFraction):
            return mpmath.mpc(convert_entry(value.real), convert_entry(value.imag))
        return mpmath.fdiv(value.numerator, value.denominator)

    with mpmath.workdps(dps):
        return mpmath.matrix([list(map(convert_entry, row)) for row in entries.tolist()])


@contextmanager
def working_precision(bits: int) -> Generator[None]:
    """Run the block at this precision, while no other thread of the oracle can change it."""
    with _PRECISION_LOCK, ctx.workprec(bits):
        yield


def to_ball_matrix(matrix: RationalMatrix) -> Any:
    """Return an `arb_mat` that encloses `matrix`. Zero entries stay exactly zero."""
    return arb_mat(matrix.flint) * matrix.scale


def get_endpoints(ball: Any) -> tuple[fmpq, fmpq]:
    """Return the exact lower and upper ends of a finite `arb`."""
    center, radius = (
        mantissa * fmpq(2) ** int(exponent)
        for mantissa, exponent in (ball.mid().man_exp(), ball.rad().man_exp())
    )
    return center - radius, center + radius
