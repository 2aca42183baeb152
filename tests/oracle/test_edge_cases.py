"""Inputs that reach a line whose loss no other test would notice."""

from fractions import Fraction

import numpy as np

from lsqcheck_oracle import solve

ROW_COUNT = 700  # Enough for the products to go through limbs.


def test_weights_keep_their_scale_in_the_limbs():
    b = np.resize([1.0, -1.0], ROW_COUNT)
    actual = solve(np.ones((ROW_COUNT, 1)), b, weights=np.full(ROW_COUNT, 3 / 1024))
    assert (actual.x[0], actual.rss) == (0, Fraction(3 * ROW_COUNT, 1024))


def test_a_subnormal_column_beside_an_ordinary_one():
    A = np.resize([[1.0, 0], [0, 5e-324]], (ROW_COUNT, 2))
    assert solve(A, np.ones(ROW_COUNT)).x.tolist() == [1, 2**1074]


def test_a_subnormal_entry_in_a_column_that_is_only_halved():
    A, b = np.zeros((ROW_COUNT, 1)), np.zeros(ROW_COUNT)
    A[:2, 0], b[1] = (2.0**21, 5e-324), 1
    min_subnormal = Fraction(1, 2**1074)
    assert solve(A, b).x[0] == min_subnormal / (2**42 + min_subnormal**2)


def test_a_large_matrix_that_is_singular_only_to_rounding_has_full_rank():
    A = np.eye(70) - np.triu(np.ones((70, 70)), 1) * 1.1
    assert solve(A, A[:, 0]).rank == 70


def test_one_d_in_fractions_serves_every_right_hand_side():
    actual = solve(np.eye(2), [[1, 0], [0, 2]], C=[[1, 1]], d=["1/3"])
    assert actual.x.sum(axis=0).tolist() == [Fraction(1, 3)] * 2


def test_a_real_polynomial_has_real_coefficients():
    assert set(map(type, solve([0, 1, 2], [1, 2, 4], degree=1).x)) == {Fraction}


def test_many_long_doubles_keep_every_bit():
    value = 1 + np.finfo(np.longdouble).eps
    actual = solve(np.ones((40, 1)), np.full(40, value))
    assert actual.x[0] == Fraction(*value.as_integer_ratio())


def test_a_long_b_of_zeros():
    assert solve(np.ones((ROW_COUNT, 1)), np.zeros(ROW_COUNT)).x[0] == 0
