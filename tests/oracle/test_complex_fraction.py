import operator
import pickle
from fractions import Fraction

import numpy as np
import pytest

from lsqcheck_oracle import ComplexFraction


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize(
    "other", [2, 0.5, Fraction(1, 4), 2 - 2j, ComplexFraction(-1, 1)], ids=repr
)
def test_arithmetic_matches_complex_where_that_is_exact(operation, other):
    z = ComplexFraction(4, -4)
    assert operation(z, other) == operation(4 - 4j, complex(other))
    assert operation(other, z) == operation(complex(other), 4 - 4j)
    assert type(operation(other, z)) is ComplexFraction


def test_arithmetic_never_rounds():
    z = ComplexFraction("1/3", np.int64(2**62))
    assert z * z / z == z
    assert (z * z.conjugate()).real == Fraction(1, 9) + 2**124
    assert (z + 0.1 - z).real == Fraction(0.1)
    assert -z + z == 0


def test_equality_and_hash_agree_with_other_numbers():
    for number in (0, -1, Fraction(1, 3), 0.5, 1.5 - 2.25j, -1e300j):
        z = ComplexFraction(number.real, number.imag)
        assert (z, hash(z), bool(z)) == (number, hash(number), bool(number))
    assert ComplexFraction(1, 2) not in (1, 2j, 1 + 3j, "1+2j", float("nan"))


def test_conversions():
    z = ComplexFraction("1/4", "-2/3")
    assert complex(z) == 0.25 - 2j / 3
    assert (str(z), str(z.conjugate()), str(ComplexFraction())) == (
        "1/4 - 2/3j",
        "1/4 + 2/3j",
        "0 + 0j",
    )
    assert pickle.loads(pickle.dumps(z)) == z


def test_impossible_operations():
    with pytest.raises(ZeroDivisionError):
        ComplexFraction(1) / 0
    with pytest.raises(TypeError):
        ComplexFraction(1) + "1"
    with pytest.raises(AttributeError):
        ComplexFraction(1).real = 2
