"""Condition numbers against mpmath's SVD, and against matrices whose spectrum is known."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from lsqcheck_oracle import solve
from tests.oracle.matrices import MATRIX_KINDS, build_matrix, make_rng
from tests.oracle.naive import from_flint, to_flint


def compute_condition_in_mpmath(A, rank, scaled):
    with mpmath.workdps(150):
        M = mpmath.matrix([[mpmath.mpmathify(entry) for entry in row] for row in A.tolist()])
        for j in range(M.cols if scaled else 0):
            M[:, j] /= mpmath.norm(M[:, j]) or 1
        values = sorted(mpmath.svd(M, compute_uv=False), reverse=True)
        return float(values[0] / values[rank - 1])


@pytest.mark.parametrize("name", sorted(set(MATRIX_KINDS) - {"zero"}))
@pytest.mark.parametrize("shape", [(6, 4), (4, 6)], ids=str)
def test_against_mpmath(name, shape):
    A = build_matrix(name, *shape)
    solution = solve(A, np.ones(shape[0]))
    actual = solution.condition_number, solution.scaled_condition_number
    expected = [compute_condition_in_mpmath(A, solution.rank, scaled) for scaled in (False, True)]
    assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)], ids=str)
def test_complex(shape):
    A = build_matrix("digits", *shape) + 1j * build_matrix("normal", *shape) * [
        2.0**-30,
        *[1] * (shape[1] - 1),
    ]
    solution = solve(A, np.ones(shape[0]))
    assert solution.condition_number == pytest.approx(np.linalg.cond(A))
    unit_columns = A / np.linalg.norm(A, axis=0)
    assert solution.scaled_condition_number == pytest.approx(np.linalg.cond(unit_columns))


def build_from_singular_values(values):
    """Return diag(values) between two exact Householder reflections."""
    A = to_flint(np.diag(values))
    for side in "UV":
        v = make_rng(side).integers(1, 4, len(values)).astype(object)
        reflection = np.eye(len(v), dtype=object) - np.outer(v, v) * Fraction(2, v @ v)
        A = (to_flint(reflection) * A).transpose()
    return from_flint(A)


@pytest.mark.parametrize("bits", [2, 11, 13, 20, 26, 60, 150])
@pytest.mark.parametrize(("rank", "size"), [(3, 3), (3, 5), (16, 16), (16, 17)])
def test_known_spectrum(bits, rank, size):
    A = build_from_singular_values(
        [3 << bits] + [1 << bits] * (rank - 2) + [1] + [0] * (size - rank)
    )
    assert solve(A, np.ones(size)).condition_number == pytest.approx(3 << bits, rel=1e-7)


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_an_enclosure_corrupted_by_the_null_space_is_refined_further(scale):
    A = build_matrix("normal", 18, 17) * scale
    A[:, 1] = 0
    A[:, 2] *= 2.0**-70
    expected = solve(np.delete(A, 1, axis=1), np.ones(18)).condition_number
    assert solve(A, np.ones(18)).condition_number == pytest.approx(expected, rel=1e-7)


def test_the_ends_of_the_range():
    assert solve(np.diag([2.0**1023, 0.75]), [1, 1]).condition_number == pytest.approx(
        2**1023 / 0.75
    )
    beyond = solve(np.diag([2.0**1000, 2.0**-24]), [1, 1])
    assert beyond.condition_number == math.inf
    assert beyond.scaled_condition_number == pytest.approx(1)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)], ids=str)
def test_a_zero_matrix(shape):
    solution = solve(np.zeros(shape), np.ones(shape[0]))
    assert solution.condition_number == solution.scaled_condition_number == 1


def test_variance_factors_with_a_repeated_column():
    A = np.rint(build_matrix("normal", 18, 16) * 2**30)
    single = solve(A, np.ones(18)).variance_factors
    double = solve(np.column_stack([A, A[:, 0]]), np.ones(18)).variance_factors
    assert double.tolist() == [single[0] / 4, *single[1:], single[0] / 4]


@pytest.mark.parametrize("name", MATRIX_KINDS)
@pytest.mark.parametrize("shape", [(3, 2), (19, 17), (17, 19)], ids=str)
def test_variance_factors_lie_within_their_bounds(name, shape):
    solution = solve(build_matrix(name, *shape), np.ones(shape[0]))
    bounds, exact = list(solution.variance_factor_bounds(60)), solution.variance_factors
    for low, high in bounds:
        assert ((low >= 0) & (low <= exact) & (exact <= high)).all()
    assert bounds[-1][0].tolist() == bounds[-1][1].tolist() == exact.tolist()


@pytest.mark.parametrize("shape", [(12, 10), (10, 12)], ids=str)
def test_the_first_bounds_on_variance_factors_are_close(shape):
    solution = solve(
        build_matrix("normal", *shape) + 1j * build_matrix("digits", *shape), np.ones(shape[0])
    )
    (low, high), exact = next(solution.variance_factor_bounds(80)), solution.variance_factors
    assert ((low < exact) & (exact < high) & (high - low < exact / 2**64)).all()
