"""`to_numpy` where rounding is hardest, on the exact code path and on the refined one."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

from lsqcheck_oracle import solve
from lsqcheck_oracle.arithmetic.rational import RationalMatrix
from lsqcheck_oracle.certificates import Enclosure
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import assert_same_floats, to_fractions

TWO = Fraction(2)
ULP, MIN_SUBNORMAL, MAX_FLOAT = TWO**-52, TWO**-1074, Fraction(sys.float_info.max)
CASES = {
    "tie down to even": (1 + ULP / 2, 1.0),
    "tie up to even": (1 + 3 * ULP / 2, 1 + 2.0**-51),
    "just over a tie": (1 + ULP / 2 + TWO**-300, 1 + 2.0**-52),
    "just under a tie": (-1 - 3 * ULP / 2 + TWO**-90, -1 - 2.0**-52),
    "zero": (Fraction(0), 0.0),
    "small beside the others": (TWO**-200 / 3, 2.0**-200 / 3),
    "subnormal": (MIN_SUBNORMAL * 10 / 3, 1.5e-323),
    "tie with zero": (MIN_SUBNORMAL / 2, 0.0),
    "negative underflow": (-MIN_SUBNORMAL / 3, -0.0),
    "largest": (MAX_FLOAT + TWO**970 - 1, sys.float_info.max),
    "overflow": (MAX_FLOAT + TWO**970, math.inf),
    "negative overflow": (-(TWO**1030), -math.inf),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("n", [2, 16])
def test_planted_entry(case, n):
    A = build_matrix("normal", n + 2, n)
    x = to_fractions(make_rng(n).integers(1, 99, n)) / 7
    x[1], expected = CASES[case]
    floats = solve(A, to_fractions(A) @ x).to_numpy()
    assert floats.dtype == np.float64
    assert floats[1].hex() == expected.hex()
    assert_same_floats(floats, x)


def test_complex_parts_are_rounded_apart():
    x = solve([[2.0**-100]], [2.0**1000 * 1j + 1]).to_numpy()
    assert x.dtype == np.complex128
    assert x.tolist() == [complex(2.0**100, math.inf)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("unit", [-60, 40])
def test_an_enclosure_is_rounded_only_if_its_whole_ball_rounds_alike(sign, unit):
    three_from_a_tie = np.array([[2**60 + 2**7 + 3 * sign]], dtype=object)
    center = RationalMatrix(three_from_a_tie, fmpq(2) ** unit)
    assert Enclosure.round_to_floats(Enclosure(center, unit + 1)) == math.ldexp(
        2**60 + 2**7 * (1 + sign), unit
    )
    assert Enclosure.round_to_floats(Enclosure(center, unit + math.log2(3.5))) is None


def test_a_ball_around_zero_has_no_sign():
    assert (
        Enclosure.round_to_floats(
            Enclosure(RationalMatrix(np.zeros((1, 1), dtype=object), fmpq(1, 2**2000)), -1500)
        )
        is None
    )
