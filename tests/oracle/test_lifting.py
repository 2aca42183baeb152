"""p-adic lifting against FLINT's own solver."""

import numpy as np
import pytest

from lsqcheck_oracle import solve
from lsqcheck_oracle.arithmetic.rational import RationalMatrix, max_bit_length
from lsqcheck_oracle.candidates import elimination, lifting
from lsqcheck_oracle.candidates.lifting import choose_lifting_prime, solve_by_lifting
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import NaiveSolution, draw_integers, from_flint, to_flint, unscale_matrix


def assert_solves(M, C, X):
    assert (unscale_matrix(X) == from_flint(to_flint(M).solve(to_flint(C)))).all()


def build_gram(bits, n):
    A = draw_integers(make_rng(bits, n), bits, n + 3, n)
    return A.T @ A


@pytest.mark.parametrize("n", [1, 2, 7, 20])
@pytest.mark.parametrize("bits", [3, 11, 22, 61, 150])
@pytest.mark.parametrize(("rhs_bits", "rhs_count"), [(2, 1), (44, 3), (700, 1)])
def test_random_systems(n, bits, rhs_bits, rhs_count):
    M, C = build_gram(bits, n), draw_integers(make_rng(n), rhs_bits, n, rhs_count)
    assert_solves(M, C, solve_by_lifting(M, C))


def test_short_and_zero_solutions():
    M, X = build_gram(200, 30), draw_integers(make_rng(), 3, 30, 2) * [1, 0]
    assert (unscale_matrix(solve_by_lifting(M, M @ X)) == X).all()
    assert (unscale_matrix(solve_by_lifting(7 * M, M @ X)) * 7 == X).all()


@pytest.mark.parametrize("factor", [2, 1009, 2**31 - 1, 2**61 - 1])
def test_denominators_that_cancel_in_the_combination(factor):
    """The combination is x0 + 2 x1 + 5 x2, so 1 / factor and -1 / (2 factor) cancel in it."""
    M, C = np.diag([factor, 2 * factor, 3**99]).astype(object), np.array([[1], [-1], [1]], object)
    X = solve_by_lifting(M, C)
    if factor < 2**31:
        assert_solves(M, C, X)
    else:
        assert X is None


def test_a_prime_that_divides_the_determinant():
    M, C = build_gram(60, 36), draw_integers(make_rng(), 9, 36, 1)
    M[0], M[:, 0] = 0, 0
    M[0, 0] = choose_lifting_prime(36, max_bit_length(M))
    assert solve_by_lifting(M, C) is None
    assert_solves(M, C, elimination.solve_nonsingular(RationalMatrix(M), RationalMatrix(C)))


def test_skips_what_would_fill_the_memory(monkeypatch):
    monkeypatch.setattr(lifting, "_MAX_DIGIT_COUNT", 50)
    assert solve_by_lifting(build_gram(60, 4), np.ones((4, 4), dtype=object)) is None


@pytest.mark.parametrize("size", [1, 36, 200, 5000])
@pytest.mark.parametrize("bits", [10, 130, 4400])
def test_the_prime_keeps_every_sum_exact(size, bits):
    p = choose_lifting_prime(size, bits)
    depth = (bits + size.bit_length()) // (p.bit_length() - 1) + 2
    assert size * depth * (p // 2 + 1) ** 2 <= 0.75 * 2**53


def test_complex_problem_of_a_size_that_is_lifted():
    real, imag, b = (
        build_matrix("normal", 20, 18),
        build_matrix("ill_conditioned", 20, 18),
        np.arange(20),
    )
    x = solve(real + 1j * imag, b).x
    naive = NaiveSolution(np.block([[real, -imag], [imag, real]]), np.concatenate([b, 0 * b]))
    assert [v.real for v in x] + [v.imag for v in x] == naive.x.tolist()


def test_leading_zero_digits_are_not_taken_for_a_zero_solution():
    M = build_gram(100, 12)
    C = np.full((12, 1), choose_lifting_prime(12, max_bit_length(M)) ** 40, dtype=object)
    assert_solves(M, C, solve_by_lifting(M, C))
