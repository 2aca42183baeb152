"""Every exact result, on small problems, against Fractions, mpmath and Penrose's conditions."""

import subprocess
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from lsqcheck_oracle import ComplexFraction, Solution, solve
from tests.oracle.matrices import MATRIX_KINDS, build_matrix, make_rng
from tests.oracle.naive import compute_pseudoinverse, to_fractions

SHAPES = [(1, 1), (4, 1), (1, 3), (3, 3), (6, 4), (4, 6)]


def are_equal(actual, expected):
    return actual.shape == expected.shape and (actual == expected).all()


@pytest.mark.parametrize("name", MATRIX_KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_everything_agrees_with_naive_fractions(name, shape):
    A, b = build_matrix(name, *shape), make_rng(name).standard_normal((shape[0], 2))
    solution = solve(A, b)
    A, b = to_fractions(A), to_fractions(b)
    inverse = compute_pseudoinverse(A)
    P = A @ inverse
    assert are_equal(solution.x, inverse @ b)
    assert {type(entry) for entry in solution.x.flat} == {Fraction}
    assert solution.rank == P.trace()
    assert are_equal(solution.projector, P)
    assert are_equal(solution.projection, P @ b)
    assert are_equal(solution.residual, b - P @ b)
    assert are_equal(solution.rss, ((b - P @ b) ** 2).sum(axis=0))
    assert are_equal(solution.variance_factors, (inverse @ inverse.T).diagonal())

    dependent = [
        j
        for j, c in enumerate(A.T)
        if are_equal(A[:, :j] @ (compute_pseudoinverse(A[:, :j]) @ c), c)
    ]
    assert solution.dependent_columns == tuple(dependent)
    assert solution.null_space.shape == (shape[1], len(dependent))
    assert not (A @ solution.null_space).any()
    assert are_equal(solution.null_space[dependent], np.eye(len(dependent)))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("rank", [0, 1, 2, 4])
def test_complex_pseudo_inverse_meets_the_penrose_conditions(shape, rank):
    (m, n), rng = shape, make_rng(shape, rank)
    left, right = (rng.integers(-5, 6, (*size, 2)) @ [1, 1j] for size in [(m, rank), (rank, n)])
    solution = solve(left @ right, np.eye(m))
    A, X = np.frompyfunc(lambda z: ComplexFraction(z.real, z.imag), 1, 1)(left @ right), solution.x
    assert are_equal(A @ X @ A, A)
    assert are_equal(X @ A @ X, X)
    assert are_equal((A @ X).conj().T, A @ X)
    assert are_equal((X @ A).conj().T, X @ A)

    assert are_equal(solution.projector, A @ X)
    assert are_equal(solution.projection, A @ X)
    assert are_equal(solution.residual, np.eye(m, dtype=int) - A @ X)
    assert are_equal(solution.rss, solution.residual.diagonal())
    assert are_equal(solution.variance_factors, (X @ X.conj().T).diagonal())
    assert solution.rank == (A @ X).trace()
    assert solution.dependent_columns == tuple(range(solution.rank, n))
    assert are_equal(solution.null_space[solution.rank :], np.eye(n - solution.rank))
    assert not (A @ solution.null_space).any()
    assert are_equal(solution.to_numpy(), X.astype(complex))


@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (20, 16)], ids=str)
@pytest.mark.parametrize("complex_parts", ["", "A", "b", "Ab"])
def test_agrees_with_mpmath_at_high_precision(shape, complex_parts):
    rng = make_rng(shape, complex_parts)
    A, b = (
        rng.standard_normal((*size, 2)) @ [1, 1j if name in complex_parts else 0]
        for name, size in [("A", shape), ("b", shape[:1])]
    )
    x = solve(A, b).to_mpmath(60)
    with mpmath.workdps(90):
        M, v = mpmath.matrix(A.tolist()), mpmath.matrix(b.tolist())
        if shape[0] > shape[1]:
            expected = mpmath.lu_solve(M.H * M, M.H * v)
        else:
            expected = M.H * mpmath.lu_solve(M * M.H, v)
        assert mpmath.norm(x - expected) < 1e-60 * mpmath.norm(expected)


def test_to_mpmath_rounds_once_and_leaves_the_precision_alone():
    before = mpmath.mp.prec
    # Just over a tie at 53 bits: rounding the numerator first would lose the excess.
    x = solve([[3 * 2**200]], [3 * (2**200 + 2**147) + 1]).to_mpmath(15)
    assert (x.rows, x.cols, x[0]) == (1, 1, 1 + 2.0**-52)
    assert mpmath.mp.prec == before
    assert solve([[2]], [1]).to_mpmath(1)[0] == 0.5
    with pytest.raises(ValueError, match="dps must be at least 1, not 0"):
        solve([[1]], [1]).to_mpmath(0)


def test_a_vector_gives_vectors():
    line = solve([[1, 0], [1, 1], [1, 2]], [6, 0, 0])
    assert line.x.tolist() == line.to_numpy().tolist() == [5, -3]
    assert line.projection.tolist() == [5, 2, -1]
    assert line.residual.tolist() == [1, -2, 1]
    assert (type(line.rss), line.rss) == (Fraction, 6)
    assert solve([[1, 0], [1, 1], [1, 2]], [[6], [0], [0]]).x.shape == (2, 1)


def test_fractions_are_in_lowest_terms():
    x = solve(np.diag([12, 18, 5, 7, 1]), [8, -27, 0, 7, 2**70]).x
    terms = [(v.numerator, v.denominator) for v in x]
    assert terms == [(2, 3), (-3, 2), (0, 1), (1, 1), (2**70, 1)]
    assert {type(term) for pair in terms for term in pair} == {int}


def test_repr():
    assert repr(solve([[1, 2]] * 3, [1, 2, 3])) == "<Solution of a real 3x2 problem, rank 1>"
    assert repr(solve([[1j]], [[1]])).endswith("complex 1x1 problem, rank 1, 1 right-hand side>")
    assert repr(solve([[0]], [[1, 2]])).endswith("rank 0, 2 right-hand sides>")


def test_importing_does_not_import_mpmath():
    code = "import sys, lsqcheck_oracle; sys.exit('mpmath' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_lazy_results_are_kept_and_documented():
    solution = solve([[2]], [1])
    assert solution.x is solution.x
    assert "minimum-norm" in Solution.x.__doc__
