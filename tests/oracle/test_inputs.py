"""Reading is exact, bad input is named, and later changes to the input do no harm."""

import re
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import fmpq

from lsqcheck_oracle import ComplexFraction, ScaledColumns, solve
from tests.oracle.matrices import build_matrix, make_rng

with mpmath.workprec(200):
    LONG_MPF = -(1 + mpmath.mpf(2) ** -150)
LONG_EPS = np.finfo(np.longdouble).eps

NUMBERS = [
    (0.1, Fraction(3602879701896397, 2**55)),
    (np.float32(0.1), Fraction(13421773, 2**27)),
    (np.float16(0.1), Fraction(819, 2**13)),
    (1 + LONG_EPS, 1 + Fraction(*LONG_EPS.as_integer_ratio())),
    (2**53 + 1, 2**53 + 1),
    (-(10**40) - 1, -(10**40) - 1),
    (np.int64(-(2**63)), -(2**63)),
    (np.uint64(2**64 - 1), 2**64 - 1),
    (np.int8(-128), -128),
    (True, 1),
    (np.True_, 1),
    (Fraction(1, 3), Fraction(1, 3)),
    (fmpq(-2, 7), Fraction(-2, 7)),
    (Decimal("1.000000000000000000000000000000001"), 1 + Fraction(1, 10**33)),
    (" -1.5e-400", Fraction(-15, 10**401)),
    ("22/7", Fraction(22, 7)),
    ("1" + "0" * 5000 + "/3", Fraction(10**5000, 3)),
    (LONG_MPF, -1 - Fraction(1, 2**150)),
    (mpmath.mpf(48), 48),
    (mpmath.mpf(0), 0),
    (mpmath.mpc(0.5, -3), 0.5 - 3j),
    (0.1 - 2j, ComplexFraction(0.1, -2)),
    (np.complex64(0.1j), ComplexFraction(0, Fraction(13421773, 2**27))),
    (np.clongdouble(1j) * (1 + LONG_EPS), ComplexFraction(0, 1) * (1 + Fraction(float(LONG_EPS)))),
    (ComplexFraction("1/3", -(2**63)), ComplexFraction("1/3", -(2**63))),
]


@pytest.mark.parametrize(("value", "expected"), NUMBERS, ids=[type(v).__name__ for v, _ in NUMBERS])
def test_numbers_are_read_exactly(value, expected):
    assert solve([[1]], [value]).x[0] == expected
    assert solve([[1]], np.array([value])).x[0] == expected
    assert solve(np.eye(2), [value, 0.5]).x.tolist() == [expected, 0.5]
    assert solve([[value, 0], [0, "1/3"]], [value, 1j]).x.tolist() == [int(expected != 0), 3j]


@pytest.mark.parametrize("dtype", [bool, "i1", "u8", "f2", ">f4", ">f8", "g", "c8", object, str])
@pytest.mark.parametrize("shape", [(12, 5), (400, 3), (15, 16)], ids=str)
def test_dtypes_and_layouts(dtype, shape):
    A, b = make_rng().integers(0, 2, shape), np.arange(shape[0]) % 2
    expected = solve(A.tolist(), b.tolist()).x.tolist()
    A, b = A.astype(dtype), b.astype(dtype)
    for view in (np.asfortranarray(A), np.repeat(A[::-1], 2, axis=1)[::-1, ::2]):
        view.flags.writeable = False
        assert solve(view, b).x.tolist() == expected


def test_other_containers():
    rows = [[1, 0], [0, 2]]
    for A in (
        mpmath.matrix(rows),
        np.ma.array(rows),
        tuple(map(np.array, rows)),
        ScaledColumns(np.array([[np.int8(3), 0], [0, 10]], dtype=object), np.array([3, 5])),
    ):
        assert solve(A, range(1, 3)).x.tolist() == [1, 1]
    assert solve(ScaledColumns(np.array(rows), [3, 5]), [1j, 2]).x.tolist() == [3j, 5]


def test_a_data_frame_keeps_its_long_integers():
    frame = pytest.importorskip("pandas").DataFrame({"time": [2**60 + 1, 0], "dose": [0, 0.5]})
    assert solve(frame, [1, 1]).x.tolist() == [Fraction(1, 2**60 + 1), 2]


INTEGERS = np.ones((2, 2), dtype=int)
BAD_MATRICES = [
    ([[1, 2], [3, float("nan")]], ValueError, "A[1, 1] is nan, not a finite number"),
    (np.array([[1, np.inf], [3, 4]]), ValueError, "A[0, 1] is inf, not a finite number"),
    (np.array([[1, 2], [complex(1, np.nan), 4]]), ValueError, "A[1, 0] is (1+nanj)"),
    ([[1j, 2], [Decimal("Infinity"), 4]], ValueError, "A[1, 0] is Decimal('Infinity')"),
    ([[1, mpmath.nan], [3, 4]], ValueError, "A[0, 1] is mpf('nan')"),
    ([[1, 2], [3, -mpmath.inf]], ValueError, "A[1, 1] is mpf('-inf')"),
    ([[1, "1/0"], [3, 4]], ValueError, "A[0, 1] is '1/0'"),
    ([["1", "2"], ["three", "4"]], ValueError, "A[1, 0] is 'three'"),
    ([[1, None], [3, 4]], TypeError, "A[0, 1] is None, not a number"),
    (None, TypeError, "A[0] is None, not a number"),
    (INTEGERS.astype("M8[ns]"), TypeError, "A holds datetime64[ns], not numbers"),
    ([[1, 2], [3]], ValueError, "A[0] is a sequence, so the array is ragged"),
    ([[1, 2], [3, [4]]], ValueError, "A[1, 1] is a sequence"),
    ([np.ones((2, 2)), np.ones((2, 3))], ValueError, "A is ragged"),
    ([], ValueError, "A is empty"),
    (np.ones((2, 0)), ValueError, "A is empty: its shape is (2, 0)"),
    ([1, 2], ValueError, "A must be 2-D, but its shape is (2,)"),
    (3.0, ValueError, "A must be 2-D, but its shape is ()"),
    (np.ma.array(INTEGERS, mask=np.eye(2)), ValueError, "A has masked entries"),
    (list(np.ma.array(INTEGERS, mask=np.eye(2))), ValueError, "A has masked entries"),
    ([[1, 2], [np.ma.masked, 4]], ValueError, "A[1, 0] is masked"),
    (np.ones((3, 2)), ValueError, "b must have as many rows as A, but b.shape is (2,)"),
    (ScaledColumns(INTEGERS / 2, [1, 1]), TypeError, "A.numerators must all be integers"),
    (ScaledColumns([[1, 2], [3, 0.5]], [1, 1]), TypeError, "A.numerators must all be integers"),
    (ScaledColumns(INTEGERS[0], [1, 1]), ValueError, "A.numerators must be 2-D"),
    (ScaledColumns(INTEGERS, [1]), ValueError, "A has 2 columns but 1 denominators"),
    (ScaledColumns(INTEGERS, [1, 0]), ValueError, "A.denominators[1] is 0, not positive"),
    (ScaledColumns(INTEGERS, [0.5, 1]), TypeError, "A.denominators[0] is 0.5, not an integer"),
]


@pytest.mark.parametrize(("A", "error", "message"), BAD_MATRICES)
def test_bad_matrix(A, error, message):
    with pytest.raises(error, match=re.escape(message)):
        solve(A, [1, 2])


@pytest.mark.parametrize(
    ("b", "message"),
    [([1, np.nan], "b[1] is nan"), (np.ones((2, 1, 1)), "b must be 1-D or 2-D"), ([1], "as many")],
)
def test_bad_right_hand_side(b, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        solve(np.eye(2), b)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3), (2000, 2)], ids=str)
def test_changing_the_input_later_changes_nothing(shape):
    A, b = build_matrix("digits", *shape), np.arange(shape[0])
    solution, expected = solve(A, b), solve(A, b).residual.tolist()
    x = solve(A, b).x.tolist()
    A[0], b[0] = 99, 99
    assert (solution.x.tolist(), solution.residual.tolist()) == (x, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("changed", "Ab")
@pytest.mark.parametrize("row", [0, -1])
def test_an_input_too_large_to_copy_is_checksummed(order, changed, row, monkeypatch):
    monkeypatch.setattr("lsqcheck_oracle.solution.MAX_COPY_BYTES", 1000)
    inputs = {"A": build_matrix("digits", 70_000, 2).copy(order), "b": np.arange(70_000.0)}
    solution, expected = solve(**inputs), solve(**inputs).x.tolist()
    inputs[changed][row] += 1
    assert solution.x.tolist() == expected
    for read in (lambda: solution.residual, lambda: solution.misfit([1j, 0])):
        with pytest.raises(RuntimeError, match=f"{changed} has changed since"):
            read()


@pytest.mark.parametrize("shape", [(600, 2), (2, 600)], ids=str)
def test_large_inputs_that_are_unchanged_or_copied_stay_readable(shape, monkeypatch):
    A, b = build_matrix("normal", *shape), np.arange(shape[0]).astype(object)[:, None] << 70
    expected = solve(A, b).residual.tolist()
    monkeypatch.setattr("lsqcheck_oracle.solution.MAX_COPY_BYTES", 1000)
    solution = solve(A, ScaledColumns(b, [1]))
    b[0] = 1
    assert solution.residual.tolist() == expected


def test_a_tall_problem_takes_little_memory():
    A, b = np.ones((1_000_000, 5)), np.arange(1e6)
    tracemalloc.start()
    try:
        x = solve(A, b).x
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.tolist() == [Fraction(999_999, 10)] * 5
    assert peak < A.nbytes / 4


@pytest.mark.parametrize("form", [{}, {"ridge": 1}], ids=str)
def test_a_large_input_that_is_read_again_is_copied(form, large_code_paths, monkeypatch):
    monkeypatch.setattr("lsqcheck_oracle.solution.MAX_COPY_BYTES", 0)
    A, b = np.asfortranarray(build_matrix("normal", 8, 5)), np.arange(8.0)
    expected, solution = solve(A.copy(), b, **form).x, solve(A, b, **form)
    A[:] = 1
    assert solution.to_numpy().tolist() == expected.astype(float).tolist()
