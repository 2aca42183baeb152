"""Products through BLAS against Python's integers, at the edges of limbs and blocks."""

import sys
from fractions import Fraction

import numpy as np
import pytest
from flint import nmod_mat

from lsqcheck_oracle.arithmetic.input_matrix import convert_floats
from lsqcheck_oracle.gram.limbs import LIMB_BITS, LimbAccumulator, LimbMatrix
from lsqcheck_oracle.gram.products import LimbSplitter
from tests.oracle.matrices import make_rng
from tests.oracle.naive import draw_integers, from_flint, to_flint, to_fractions, unscale_matrix

HALF = 2 ** (LIMB_BITS - 1)
LONG_ROW_SIZE = 8192


def assemble_fractions(limbs):
    assert np.abs(limbs.digits).max() <= HALF
    assert list(limbs.levels) == sorted(set(limbs.levels))
    terms = zip(limbs.levels, limbs.digits, strict=True)
    return sum(to_fractions(digit) * Fraction(2**LIMB_BITS) ** level for level, digit in terms)


def test_integers_on_either_side_of_every_power_of_two():
    for bits in range(115):
        for offset in (-1, 0, 1):
            entries = np.array([[2**bits + offset, -(2**bits) - offset]], dtype=object)
            limbs = LimbMatrix.from_integers(entries)
            assert (assemble_fractions(limbs) == entries).all()
            assert (limbs.to_integers() == entries).all()
            assert limbs.to_nmod_mat(1_000_003) == nmod_mat(entries.tolist(), 1_000_003)


def test_short_integers():
    entries = np.array([[2.0**43, -(2.0**43), 2**43 - 1, HALF, HALF + 1, 3 * HALF, 0]])
    assert (assemble_fractions(LimbMatrix.from_rounded_floats(entries)) == entries).all()
    assert assemble_fractions(
        LimbMatrix.from_rounded_floats(np.array([[0.3, -0.7, 2.0**199]]))
    ).tolist() == [[0, -1, 2**199]]
    for entry in (np.nan, 2.0**200):
        with pytest.raises(ArithmeticError):
            LimbMatrix.from_rounded_floats(np.array([[entry]]))


@pytest.mark.parametrize("bits", [1, 21, 22, 66, 200])
def test_floats_are_within_their_bound(bits):
    entries = draw_integers(make_rng(bits), bits, 1, 200) >> np.arange(200).astype(object) % bits
    entries[0, 0] = 2 ** (bits - 1)
    M, exponent = LimbMatrix.from_integers(entries).to_floats()
    error = abs(to_fractions(M) - entries / Fraction(2**exponent))
    assert (error <= 2.0**-51 * abs(M) + 2.0**-88).all()
    assert abs(M).max() >= 0.49


@pytest.mark.parametrize("inner", [1, 2048, 2049, LONG_ROW_SIZE, LONG_ROW_SIZE + 1])
def test_the_largest_sums_are_exact(inner):
    digits = np.full((2, 1, inner), float(HALF))
    digits[:, :, -1] -= 1  # An odd total over 2^53 would be rounded.
    row, entry = LimbMatrix([0, 1], digits), HALF * (1 + 2**LIMB_BITS)
    expected = (inner - 1) * entry**2 + (entry - 1 - 2**LIMB_BITS) ** 2
    assert (row @ row.T).to_integers() == expected
    assert assemble_fractions((row @ row.T).to_limbs()) == expected


@pytest.mark.parametrize(("levels", "inner", "repeats"), [(1, 2048, 2100), (3, LONG_ROW_SIZE, 200)])
def test_long_accumulations_do_not_overflow(levels, inner, repeats):
    row, total = (
        LimbMatrix(range(levels), np.full((levels, 1, inner), float(HALF))),
        LimbAccumulator(),
    )
    for _ in range(repeats):
        total.add_product(row, row)
    entry = sum(HALF << LIMB_BITS * level for level in range(levels))
    assert total.to_integers() == repeats * inner * entry**2


def test_very_long_numbers_do_not_overflow():
    row = LimbMatrix(range(1100), np.full((1100, 1, 2048), float(HALF)))
    entry = sum(HALF << LIMB_BITS * level for level in range(1100))
    assert (row @ row.T).to_integers() == 2048 * entry**2


@pytest.mark.parametrize(("left_bits", "right_bits"), [(5, 300), (130, 44), (22, 22)])
def test_products_with_gaps_between_levels(left_bits, right_bits):
    rng = make_rng(left_bits)
    A, B = draw_integers(rng, left_bits, 3, 5), draw_integers(rng, right_bits, 5, 2)
    A[0, 0] <<= 700
    B[1, 1] <<= 500
    product = LimbMatrix.from_integers(A) @ LimbMatrix.from_integers(B)
    assert (product.to_integers() == A @ B).all()
    assert (assemble_fractions(product.to_limbs()) == A @ B).all()


def build_edge_case_floats(name, m):
    rng = make_rng(name, m)
    A = rng.standard_normal((m, 3))
    match name:
        case "all ones":
            return np.full((m, 3), 1 - 2.0**-53) * [1, -1, 2.0**40]
        case "ties":
            return np.ldexp(
                rng.choice([-3.0, -1, 1, 3], A.shape), -rng.integers(0, 4, A.shape) * 22
            )
        case "a few small":
            A[rng.integers(m, size=9), rng.integers(3, size=9)] *= 2.0 ** -(15 * np.arange(9))
        case "largest last":
            A[-1] = [-1e9, 1e9, 0]
        case "any exponent":
            A = np.ldexp(A, rng.integers(-1074, 1020, A.shape))
        case "both ends":
            A[0], A[1], A[2] = sys.float_info.max, -5e-324, sys.float_info.min * (1 + 2.0**-52)
        case "far and near":
            A = np.ldexp(A, -rng.integers(960, 1060, A.shape) + 30)
            A[0] = 2.0**30, 2.0**22, 1
        case "subnormal":
            A *= [2.0**-1060, 2.0**-1010, 0]
    return A


NAMES = ["normal", "all ones", "ties", "a few small", "largest last"]
EXTREME = ["any exponent", "both ends", "far and near", "subnormal"]


@pytest.mark.parametrize("name", NAMES + EXTREME)
def test_splitting_loses_nothing(name):
    A = build_edge_case_floats(name, 40)
    with np.errstate(all="raise"):
        splitter = LimbSplitter([A[:, :1], A[:, 1:]])
        limbs = splitter.split_rows(slice(None))
    assert (
        assemble_fractions(limbs).T * [Fraction(2) ** e for e in splitter.exponents]
        == to_fractions(A)
    ).all()


@pytest.mark.parametrize("max_exponent", [19, 20, 21, 22, 23, 1011, 1012, 1023])
def test_scaling_never_rounds_a_tiny_entry(max_exponent):
    column = np.ldexp(
        1 + 2.0**-52,
        [
            max_exponent,
            *range(-1022, max_exponent, 37),
            *range(max_exponent - 1040, max_exponent - 1025),
        ],
    )
    A = np.append(column, 5e-324)[:, None]
    splitter = LimbSplitter([A])
    unit = Fraction(2) ** splitter.exponents[0]
    assert (assemble_fractions(splitter.split_rows(slice(None))).T * unit == to_fractions(A)).all()


@pytest.mark.parametrize(
    ("name", "m"),
    [(name, LONG_ROW_SIZE + 1) for name in [*NAMES, "both ends"]]
    + [("a few small", LONG_ROW_SIZE + extra) for extra in (-1, 0, 300)]
    + [(name, 30) for name in EXTREME],
)
def test_gram_matrix_of_floats(name, m):
    A = build_edge_case_floats(name, m)
    splitter, exact = LimbSplitter([A]), to_flint(A)
    units = [Fraction(2) ** e for e in splitter.exponents]
    expected = from_flint(exact.transpose() * exact)
    assert (assemble_fractions(splitter.form_gram(None)) * np.outer(units, units) == expected).all()


def test_more_deferred_rows_than_one_block_holds():
    A = np.ones((512 * 11, 30))
    A[::9, 0] = 2.0**-30
    splitter, small = LimbSplitter([A]), len(A[::9])
    G = assemble_fractions(splitter.form_gram(None)) * Fraction(4) ** splitter.exponents[0]
    assert G[0, 0] == len(A) - small + Fraction(small, 2**60)
    assert G[1, 1] == len(A)


@pytest.mark.parametrize("width", [1, 53, 61, 62, 63, 64, 65, 124, 125, 310, 311, 2000])
@pytest.mark.parametrize("rows", [2, 30])
def test_floats_become_the_shortest_integers(width, rows):
    mantissa = 2.0 ** min(width, 53) - 1
    for unit in (-1074, 1023 - width):
        A = np.full((rows, 2), np.ldexp(mantissa, unit + max(width - 53, 0))) * [1, -1]
        A[1] = 2.0**unit, 0
        exact = convert_floats(A)
        assert (unscale_matrix(exact) == to_fractions(A)).all()
        assert exact.array[1, 0] == 1
