"""Identities that the exact solution satisfies for every problem, on generated problems."""

from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lsqcheck.strategies import problems
from lsqcheck_oracle import confirm, solve
from tests.oracle.naive import assert_same_floats, compute_pseudoinverse, to_fractions

quick = settings(max_examples=25)
small_problems = problems(max_rows=7, max_cols=5)
nonzero_fractions = st.fractions(-9, 9, max_denominator=9).filter(bool)


def draw_list(data, elements, size):
    return np.array(data.draw(st.lists(elements, min_size=size, max_size=size)))


@quick
@given(small_problems)
def test_x_is_the_pseudoinverse_solution_and_is_correctly_rounded(problem):
    A, b = map(to_fractions, problem)
    expected = compute_pseudoinverse(A) @ b
    assert_same_floats(solve(*problem).to_numpy(), expected)
    assert solve(*problem).x.tolist() == expected.tolist()
    assert confirm(*problem, expected) is not False


@quick
@given(problems(rank="deficient", max_rows=7, max_cols=5))
def test_the_residual_and_x_are_orthogonal_to_their_subspaces(problem):
    solution, (A, b) = solve(*problem), map(to_fractions, problem)
    assert not (A.T @ solution.residual).any()
    assert not (A @ solution.null_space).any()
    assert not (solution.x @ solution.null_space).any()
    assert solution.rank == A.shape[1] - solution.null_space.shape[1] == solve(A.T, A[0]).rank
    assert solution.rss + solution.projection @ solution.projection == b @ b


@quick
@given(small_problems, nonzero_fractions, nonzero_fractions, st.randoms())
def test_scaling_and_permuting_transform_x(problem, A_factor, b_factor, random):
    A, b = map(to_fractions, problem)
    rows, columns = (random.sample(range(size), size) for size in A.shape)
    transformed = solve(A[rows][:, columns] * A_factor, b[rows] * b_factor)
    assert transformed.x.tolist() == (solve(A, b).x[columns] * b_factor / A_factor).tolist()


@quick
@given(small_problems, st.data())
def test_weights_and_a_ridge_equal_repeated_and_appended_rows(problem, data):
    (A, b), (m, n) = problem, problem.A.shape
    counts, root = draw_list(data, st.integers(1, 3), m), data.draw(st.integers(0, 3))
    rows = np.repeat(np.arange(m), counts)
    stacked = solve(np.vstack([A[rows], root * np.eye(n)]), np.append(b[rows], np.zeros(n)))
    assert solve(A, b, weights=counts, ridge=root**2).x.tolist() == stacked.x.tolist()


@quick
@given(small_problems, nonzero_fractions)
def test_an_intercept_absorbs_any_shift(problem, shift):
    A, b = map(to_fractions, problem)
    original, shifted = solve(A, b, intercept=True), solve(A + shift, b - shift, intercept=True)
    assert shifted.x.tolist() == original.x.tolist()
    assert shifted.intercept == original.intercept - shift * (1 + original.x.sum())


@quick
@given(small_problems, st.data())
def test_a_bounded_solution_is_feasible_and_beats_every_feasible_point(problem, data):
    A, b = map(to_fractions, problem)
    entries = st.fractions(-2, 2, max_denominator=4)
    lower, point, upper = np.sort([draw_list(data, entries, A.shape[1]) for _ in range(3)], axis=0)
    solution = solve(A, b, lower=lower, upper=upper)
    assert ((lower <= solution.x) & (solution.x <= upper)).all()
    # This variational inequality characterizes the minimizer of a convex function.
    assert solution.residual @ A @ (point - solution.x) <= 0
    assert solve(A, b).rss <= solution.rss


@quick
@given(small_problems, st.data())
def test_constraints_that_x_satisfies_change_nothing(problem, data):
    x = solve(*problem).x
    C = draw_list(data, st.integers(-3, 3), len(x))[None].astype(object)
    assert solve(*problem, C=C, d=C @ x).x.tolist() == x.tolist()


@quick
@given(small_problems, st.data())
def test_the_norms_of_any_answer_satisfy_pythagoras(problem, data):
    solution = solve(*problem)
    x = draw_list(data, st.floats(-1e6, 1e6), problem.A.shape[1])

    def compute_square(norm):
        mantissa, exponent = map(int, norm.man_exp())
        return (mantissa * Fraction(2) ** exponent) ** 2

    error, difference = solution.error(x), to_fractions(x) - solution.x
    for actual, expected in [
        (
            compute_square(solution.misfit(x).residual),
            solution.rss + compute_square(error.projection),
        ),
        (
            compute_square(error.row_space) + compute_square(error.null_space),
            difference @ difference,
        ),
    ]:
        assert abs(actual - expected) <= expected / 10**9
