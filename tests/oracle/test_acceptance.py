"""The rank and the norms accept a candidate only on the evidence that they state."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, fmpq

from lsqcheck_oracle import ComplexFraction, ScaledColumns, norms, rank, solve
from lsqcheck_oracle.arithmetic.rational import DiagonalMatrix, RationalMatrix
from lsqcheck_oracle.candidates import elimination
from lsqcheck_oracle.certificates import Enclosure
from lsqcheck_oracle.normal_equations import TallEquations
from tests.oracle.matrices import build_matrix
from tests.oracle.naive import NaiveSolution, assert_square_roots


@pytest.mark.parametrize(
    ("norm", "log2_error", "resolution", "expected"),
    [
        (1, -36.5, None, 1),
        (1, -35.5, None, None),
        (0, -500, None, None),
        (0, -math.inf, None, 0),
        (2.0**-60, -66.5, 64, 2.0**-60),
        (2.0**-60, -65.5, 64, None),
        (2.0**-70, -71.5, 64, 2.0**-70),
        (2.0**-70, -70.5, 64, 0),
    ],
)
def test_when_a_norm_is_accepted(norm, log2_error, resolution, expected):
    actual = norms._accept_norm(arb(norm), log2_error, arb(1), resolution)
    assert (actual if actual is None else float(actual)) == expected


@pytest.mark.parametrize("wide_field", ["log2_radius", "log2_image_radius"])
def test_no_norm_comes_from_an_enclosure_with_a_wide_bound(
    wide_field, large_code_paths, monkeypatch
):
    original = TallEquations.enclose_solution

    def enclose_doubled(problem, column, bits):
        x = original(problem, column, None).center
        return (
            Enclosure(x.scale_by(fmpq(2)), -900, -900)._replace(**{wide_field: 9})
            if bits
            else Enclosure(x)
        )

    monkeypatch.setattr(TallEquations, "enclose_solution", enclose_doubled)
    A, b, x = build_matrix("normal", 8, 5), np.arange(8), np.ones(5)
    solution, naive = solve(A, b), NaiveSolution(A, b)
    assert_square_roots([*solution.lengths(), *solution.error(x)], naive.lengths() + naive.error(x))


def test_the_errors_of_two_enclosures_add(large_code_paths, monkeypatch):
    errors, original = [], norms._accept_norm
    monkeypatch.setattr(
        norms,
        "_accept_norm",
        lambda *arguments: errors.append(arguments[1]) or original(*arguments),
    )
    solution = solve(build_matrix("normal", 8, 5), np.arange(8))
    solution.error(np.ones(5))
    assert errors[1] >= solution._equations.enclose_solution(0, 128).log2_radius + 1


def test_a_direction_of_any_spread():
    assert solve(np.eye(2), [1e300, 1e-300]).misfit([0, 0]).direction.tolist() == [1, 0]


def test_any_complex_part_makes_the_problem_complex():
    assert solve([[1j]], [1]).x.tolist() == [-1j]
    assert solve([[1]], [1j]).x.tolist() == [1j]
    assert solve([[1, 0], [0, 1]], [0, 0], C=[[1, 0]], d=[1j]).x.tolist() == [
        ComplexFraction(0, 1),
        0,
    ]


@pytest.mark.parametrize("max_elimination_size", [0, 64])
@pytest.mark.parametrize("name", ["ill_conditioned", "ill_and_repeated"])
def test_pivots_that_floats_find_may_be_too_few(
    name, max_elimination_size, large_code_paths, monkeypatch
):
    monkeypatch.setattr(rank, "MAX_ELIMINATION_SIZE", max_elimination_size)
    A = build_matrix("normal", 8, 5)
    A[:, 4], A[0] = A[:, 0], [1, 1, 1, 1, 1 + 2.0**-52]
    A[:, 2] = A[:, 1] if name == "ill_and_repeated" else A[:, 2]
    assert solve(A, np.ones(8)).rank == 5 - (name == "ill_and_repeated")


def test_more_pivots_than_are_proven_independent_are_no_rank(large_code_paths, monkeypatch):
    monkeypatch.setattr(rank, "_compute_rank_in_floats", lambda _: (None, False))
    monkeypatch.setattr(elimination, "find_independent_columns", lambda _: [0, 1, 2])
    monkeypatch.setattr(rank, "_pivots_span_range", lambda *_: True)
    assert solve(np.ones((3, 3)), np.ones(3)).rank == 1


def test_an_eigenvalue_bound_under_too_few_columns_is_no_rank(large_code_paths, monkeypatch):
    original = rank.preconditioner.compute_from_cholesky
    monkeypatch.setattr(
        rank.preconditioner,
        "compute_from_cholesky",
        lambda M: original(M[:1, :1]) * np.eye(len(M), 1),
    )
    assert solve(np.ones((3, 3)), np.ones(3)).rank == 1


@pytest.mark.parametrize("entry", [2**53 + 1, 2**80 + 1])
def test_integers_too_long_for_floats_stay_exact(entry, large_code_paths):
    A = np.full((40, 1), entry, dtype=object)
    assert solve(A, np.ones(40)).x.tolist() == [Fraction(1, entry)]
    assert solve(A.T, [40]).x[0] == Fraction(1, entry)


@pytest.mark.parametrize("weight", [None, 2.0**40])
def test_the_norm_of_a_wide_matrix_is_bounded(weight, large_code_paths):
    A = 0.99 - build_matrix("normal", 2, 60) ** 2 / 999
    actual = solve(A, [1, 2], weights=weight and [1, weight])._equations.enclose_solution(0, 64)
    roots = np.sqrt([[1], [weight or 1]])
    assert actual.log2_image_radius - actual.log2_radius >= math.log2(np.linalg.norm(roots * A, 2))


def test_true_null_vectors_do_not_prove_the_pivots_independent(large_code_paths, monkeypatch):
    too_many = [0, 1], np.eye(3, 2), np.array([[-1.0], [0], [1]])
    monkeypatch.setattr(rank.preconditioner, "factor_with_pivoting", lambda _: too_many)
    assert solve(np.ones((3, 3)), np.ones(3)).rank == 1


def test_short_entries_that_only_seem_dependent(large_code_paths, monkeypatch):
    monkeypatch.setattr(rank.preconditioner, "is_numerically_null", lambda *_: True)
    assert solve([[2**30, 2**30 + 1], [2**30 - 1, 2**30]], [1, 1]).rank == 2


@pytest.mark.parametrize("bits", [86, 172])
def test_long_integers_in_pieces(bits):
    A = np.full((700, 1), 2**bits - 1, dtype=object)
    assert solve(A, np.ones(700)).x.tolist() == [Fraction(1, 2**bits - 1)]


def test_a_rank_modulo_an_unlucky_prime_is_not_taken_for_the_rank(large_code_paths, monkeypatch):
    monkeypatch.setattr(rank, "_compute_rank_in_floats", lambda _: (None, False))
    assert solve([[1, 1], [0, rank.PRIME]], [1, 1]).rank == 2


@pytest.mark.parametrize("bits", [1, 30, 100])
def test_each_variance_factor_has_the_bits_asked_for(bits):
    A = [[1, 1, 0], [1, 1 + Fraction(1, 3**20), 0], [1, 1, 0], [0, 0, 7]]
    first, second, _ = solve(A, [1] * 4).variance_factor_bounds(bits)
    for (low, high), expected_bits in (first, bits), (second, 4 * bits):
        assert ((high - low) * 2**expected_bits <= 2 * high).all()


def test_what_the_caller_changes_later_is_not_cached():
    A, x = np.ones((700, 1)), np.array([Fraction(1, 3)])
    solution = solve(A, np.ones(700), weights=np.full(700, 7))
    A[:] = 2
    assert not solution.residual.any()
    assert float(solution.misfit([1 + 1j]).residual) == 70
    for numerator in range(1, 9):  # A new Fraction often reuses the address of the previous one.
        x[0] = None
        x[0] = Fraction(numerator, 2)
        assert float(solution.misfit(x).x) == numerator / 2


def test_a_low_rank_is_projected_through_its_columns(large_code_paths):
    A, b, x = np.ones((8, 5)), np.arange(8), np.arange(5.0)
    assert_square_roots(solve(A, b).error(x), NaiveSolution(A, b).error(x))


@pytest.mark.parametrize("entry", [2**53 + 1, -(2**53) - 1])
def test_one_long_integer_of_either_sign_is_noticed(entry, large_code_paths):
    assert solve([[entry], [0], [0]], [1, 0, 0]).x.tolist() == [Fraction(1, entry)]


@pytest.mark.parametrize("denominators", [[1, 2], [2, 3], [3, 3]], ids=str)
def test_a_wide_matrix_keeps_its_denominators(denominators, large_code_paths):
    x = solve(ScaledColumns(np.array([denominators]), denominators), [2]).x
    assert x.tolist() == [1, 1]


def test_numbers_that_are_read_or_reduced_in_bulk():
    assert solve([[Decimal("0.25")], [Decimal("0.25")]], [1, 1]).x.tolist() == [4]
    mixed = np.array([[np.int64(2**62)], [2**70]], dtype=object)
    assert solve(ScaledColumns(mixed, [3]), [2**62, 2**70]).x.tolist() == [3]
    assert solve(np.diag([3**500, 1]), [1, 0]).x[1].denominator == 1


def test_a_wrongly_shaped_candidate_is_not_broadcast():
    with pytest.raises(ArithmeticError):
        RationalMatrix(np.ones((2, 1), object)) - RationalMatrix(np.ones((1, 1), object))


def test_the_sizes_that_bounds_are_made_of():
    assert RationalMatrix(np.full((8, 8), 1023, object), fmpq(4)).bound_log2_norm() == 15
    assert DiagonalMatrix.from_factors([32, 4], fmpq(2)).get_log2_range() == (3, 6)
