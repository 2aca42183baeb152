"""Every code path of the oracle agrees with naive rational elimination."""

from fractions import Fraction

import numpy as np
import pytest

from lsqcheck_oracle import ScaledColumns, rank, solve
from lsqcheck_oracle.candidates import elimination
from lsqcheck_oracle.certificates import PRIME
from tests.oracle.matrices import MATRIX_KINDS, build_matrix, make_rng
from tests.oracle.naive import (
    NaiveSolution,
    assert_same_floats,
    assert_square_roots,
    draw_integers,
    from_flint,
    round_to_float,
    to_flint,
    to_fractions,
)


def assert_agrees(A, b, roots=None):
    """Assert that the oracle agrees with `NaiveSolution`. The weights are `roots` squared."""
    if roots is None:
        naive, weights = NaiveSolution(A, b), None
    else:
        naive, weights = (
            NaiveSolution(to_fractions(A) * roots[:, None], to_fractions(b) * roots),
            roots**2,
        )
    solution = solve(A, b, weights=weights)
    assert solution.rank == naive.rank
    x_rounded = np.array([round_to_float(v) for v in naive.x]).clip(-1e308, 1e308)
    assert_square_roots(solution.lengths(), naive.lengths())
    for x in (x_rounded, x_rounded + make_rng().standard_normal(len(x_rounded))):
        *misfit, direction = solution.misfit(x)
        assert_square_roots(misfit, naive.misfit(x))
        assert np.abs(direction - naive.compute_direction(x)).max() < 1e-15
        assert_square_roots(solution.error(x), naive.error(x))
    assert_same_floats(solve(A, b, weights=weights).to_numpy(), naive.x)
    assert solution.x.tolist() == naive.x.tolist()
    assert set(solution.dependent_columns) == set(range(A.shape[1])) - set(naive.pivots)
    return solution


@pytest.mark.parametrize("name", MATRIX_KINDS)
@pytest.mark.parametrize("shape", [(8, 5), (5, 7)], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_kind_by_the_code_paths_for_large_problems(name, shape, is_weighted, large_code_paths):
    roots = to_fractions(np.ldexp([3, 0, 1, 7, 1, 5, 1, 1], [0, 0, 9, -7, 3, 0, -20, 1])) / 3
    b = make_rng(name, shape).standard_normal(shape[0])
    assert_agrees(build_matrix(name, *shape), b, roots[: shape[0]] if is_weighted else None)


@pytest.mark.parametrize("name", ["normal", "low_rank", "long_integers", "rationals"])
@pytest.mark.parametrize("shape", [(700, 3), (30, 15), (15, 20)], ids=str)
def test_weights_spread_over_32_digits(name, shape):
    rng = make_rng(name, shape)
    roots = to_fractions(np.ldexp(rng.integers(0, 99, shape[0]), rng.integers(-27, 27, shape[0])))
    assert_agrees(build_matrix(name, *shape), rng.standard_normal(shape[0]), roots)


@pytest.mark.parametrize("name", MATRIX_KINDS)
@pytest.mark.parametrize("shape", [(3, 2), (3, 5), (12, 6), (300, 4), (17, 15)], ids=str)
def test_each_kind_at_each_size(name, shape):
    with np.errstate(divide="raise", over="raise", invalid="raise"):
        assert_agrees(build_matrix(name, *shape), make_rng(name, shape).standard_normal(shape[0]))


@pytest.mark.parametrize("name", ["normal", "digits", "repeated_column", "ill_conditioned"])
@pytest.mark.parametrize("shape", [(20, 17), (17, 17), (17, 19)], ids=str)
@pytest.mark.parametrize("rhs_kind", ["zero", "a column", "nearly a column"])
def test_right_hand_sides_that_make_norms_vanish(name, shape, rhs_kind):
    A = build_matrix(name, *shape)
    A[0, 3] = 0
    b = A[:, 3] * (rhs_kind != "zero")
    b[0] = 2.0**-300 * (rhs_kind == "nearly a column")
    assert_agrees(A, b)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("single_precision", 44),
        ("digits", 44),
        ("thirds", 20),
        ("low_rank", 34),
        ("scaled_low_rank", 32),
    ],
)
@pytest.mark.parametrize("extra_rows", [3, -1])
def test_larger_problems(name, size, extra_rows):
    A = build_matrix(name, size + extra_rows, size)
    assert_agrees(A, make_rng(name).integers(-9, 9, len(A)))


@pytest.mark.parametrize("name", ["normal", "ill_conditioned", "scaled_rows", "repeated_column"])
@pytest.mark.parametrize("shape", [(50, 40), (40, 50)], ids=str)
def test_the_judge_and_rounding_need_no_exact_solve_of_a_large_system(name, shape, monkeypatch):
    exact_solve, sizes = elimination.solve_nonsingular, [0]

    def record_size(M, C):
        sizes.append(M.shape[0])
        return exact_solve(M, C)

    monkeypatch.setattr(elimination, "solve_nonsingular", record_size)
    solution = solve(build_matrix(name, *shape), make_rng().standard_normal(shape[0]))
    solution.lengths()
    solution.error(solution.to_numpy())
    assert max(sizes) <= 1


def test_a_preconditioner_that_fails_leaves_the_exact_code_path(monkeypatch):
    monkeypatch.setattr(rank, "_MAX_BASIS_CHANGES", 0)
    assert_agrees(build_matrix("ill_conditioned", 18, 16), np.arange(18))


@pytest.mark.parametrize("name", ["zero_columns", "low_rank"])
def test_an_answer_in_the_row_space_has_no_null_part(name):
    A = np.ldexp(np.rint(2**10 * build_matrix(name, 42, 40)), np.arange(40) % 5 * 2)
    solution, naive = solve(A, np.arange(42)), NaiveSolution(A, np.arange(42))
    perturbed = A[0].copy()
    perturbed[1] = np.nextafter(perturbed[1], np.inf)
    for x, is_inside in [(A[0], True), (perturbed, False)]:
        assert solution.error(x).null_space.is_zero() == is_inside
        assert_square_roots(solution.error(x), naive.error(x))


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("index", [0, -1])
def test_a_prime_that_divides_a_pivot(size, dependent, index):
    """Modulo the prime one column vanishes, so the guessed rank or pivots are wrong."""
    A = make_rng(size).integers(-(2**20), 2**20, (size + 2, size)).astype(float)
    A[:, 1] = A[:, 2] * 2**30 + (A[:, 1] > 0) if size > 3 else A[:, 1]  # Too hard for floats.
    original = A[:, index].copy()
    A[:, index] *= PRIME
    if dependent:
        A = np.column_stack([A, original])
    assert assert_agrees(A, np.arange(size + 2)).rank == size


@pytest.mark.parametrize("bits", [53, 54, 63, 86, 87, 200, 300])
def test_scaled_columns_of_long_integers(bits):
    table = draw_integers(make_rng(bits), bits, 500, 3)
    table[0], table[1, 0] = 2**bits - 1, -(2**bits)
    table[1, 0] += bits == 53
    A, b = ScaledColumns(table[:, :2], [10**6, 7]), ScaledColumns(table[:, 2:], [30])
    exact = table * np.array([Fraction(1, d) for d in (10**6, 7, 30)])
    for rhs, column in [(b, exact[:, 2]), (np.arange(500.0)[:, None], np.arange(500))]:
        naive, solution = NaiveSolution(exact[:, :2], column), solve(A, rhs)
        assert solution.x[:, 0].tolist() == naive.x.tolist()
        assert_square_roots(solution.lengths(), naive.lengths())


@pytest.mark.parametrize("shape", [(15, 300), (2, 5)], ids=str)
@pytest.mark.parametrize("denominators", [(10, 10), (1, 6)])
@pytest.mark.parametrize("bits", [14, 60])
def test_wide_scaled_columns(shape, denominators, bits):
    numerators = make_rng(shape).integers(-(2**bits), 2**bits, shape)
    denominators = np.resize(denominators, shape[1])
    A = to_flint(to_fractions(numerators) / denominators.astype(object))
    b = np.arange(shape[0])
    solution = solve(ScaledColumns(numerators, denominators), b)
    x = from_flint(A.transpose() * (A * A.transpose()).solve(to_flint(b)))[:, 0]
    assert_same_floats(solution.to_numpy(), x)
    assert solution.misfit(x).residual.is_zero()
    assert solution.x.tolist() == x.tolist()


@pytest.mark.parametrize(("shape", "rhs"), [((20, 16), 3), ((16, 20), 3), ((600, 2), 65)], ids=str)
def test_each_right_hand_side_is_its_own_problem(shape, rhs):
    A = build_matrix("normal", *shape)
    B = np.ldexp(make_rng().standard_normal((shape[0], rhs)), np.arange(rhs))
    solution, x = solve(A, B), np.ones(shape[1])
    for column in (0, rhs - 1):
        naive = NaiveSolution(A, B[:, column])
        assert_square_roots(solution.lengths(column), naive.lengths())
        assert_square_roots(solution.misfit(x, column)[:4], naive.misfit(x))
        assert_square_roots(solution.error(x, column), naive.error(x))
        assert_same_floats(solution.to_numpy()[:, column], naive.x)
    assert solution.x[:, -1].tolist() == naive.x.tolist()
    assert to_flint(solution.rss)[rhs - 1, 0] == naive.lengths()[2]
    assert_square_roots(solution.lengths(rhs - 1), naive.lengths())


@pytest.mark.parametrize("name", ["normal", "repeated_column", "low_rank", "ill_conditioned"])
@pytest.mark.parametrize("shape", [(90, 70), (70, 90)], ids=str)
def test_a_resolution_avoids_the_exact_solve_of_an_exact_fit(name, shape, monkeypatch):
    A = build_matrix(name, *shape)
    x = np.eye(shape[1])[3]
    sizes, exact_solve = [0], elimination.solve_nonsingular
    monkeypatch.setattr(
        elimination, "solve_nonsingular", lambda M, C: sizes.append(M.shape[0]) or exact_solve(M, C)
    )
    monkeypatch.setattr(elimination, "compute_echelon_form", None)
    solution = solve(A, A[:, 3])
    assert solution.rank == np.linalg.matrix_rank(A, 1e-14 * np.abs(A).max() * 9)
    assert solution.lengths(0, 96).residual == 0
    error = solution.error(x, 0, 96)
    assert error.projection == error.row_space == 0
    assert max(sizes) <= 1


@pytest.mark.parametrize("name", ["normal", "repeated_column", "low_rank"])
@pytest.mark.parametrize("shape", [(8, 5), (5, 7)], ids=str)
def test_a_resolution_hides_nothing_above_it(name, shape, large_code_paths):
    A = build_matrix(name, *shape)
    b = to_fractions(A[:, 1]) + Fraction(1, 2**80) * np.arange(shape[0], dtype=object) ** 2
    naive = NaiveSolution(A, b)
    x = naive.x + Fraction(1, 2**75)
    solution = solve(A, b)
    actual = [*solution.lengths(0, 96), *solution.error(x, 0, 96)]
    for norm, square in zip(actual, naive.lengths() + naive.error(x), strict=True):
        assert float(norm) == pytest.approx(Fraction(str(square)) ** 0.5, rel=1e-3, abs=0)


@pytest.mark.parametrize("last", [3, PRIME], ids=["lucky", "unlucky prime"])
def test_a_deficient_solution_is_right_when_it_is_read_before_the_rank(last):
    A = np.diag([*[2] * 18, last, 0])
    actual = solve(A, np.ones(20))
    assert actual.x.tolist() == [*[Fraction(1, 2)] * 18, Fraction(1, last), 0]
    assert actual.rank == 19
