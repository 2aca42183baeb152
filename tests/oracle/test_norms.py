"""What the judge relies on, beyond the values that `test_code_paths` compares."""

import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from flint import ctx, fmpq

from lsqcheck_oracle import ComplexFraction, solve
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import NaiveSolution, assert_square_roots, to_fractions


def measure_norms(solution, x):
    norms = *solution.lengths(), *solution.misfit(x)[:4], *solution.error(x)
    return [norm.man_exp() for norm in norms]


@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (20, 16), (16, 20)], ids=str)
def test_the_exact_solution_has_no_defect(shape):
    A, b = build_matrix("normal", *shape), np.arange(shape[0])
    x, solution = solve(A, b).x, solve(A, b)
    assert all(norm.is_zero() for norm in (solution.misfit(x).gradient, *solution.error(x)))
    assert solution.misfit(x).direction.tolist() == [0] * shape[1]


@pytest.mark.parametrize("name", ["normal", "ill_conditioned", "huge", "thirds"])
@pytest.mark.parametrize("shape", [(19, 17), (17, 19)], ids=str)
def test_errors_of_every_size_near_the_limit_of_an_enclosure(name, shape):
    A, b = build_matrix(name, *shape), np.arange(shape[0])
    naive, solution = NaiveSolution(A, b), solve(A, b)
    unit = Fraction(2) ** int(np.frexp(float(abs(naive.x).max()))[1] - 600)
    x_exact = naive.x // unit * unit
    for bits in range(60, 200, 20):
        x = x_exact + to_fractions(make_rng(bits).integers(-9, 9, len(x_exact))) * unit * 2 ** (
            600 - bits
        )
        assert_square_roots(solution.error(x), naive.error(x))


@pytest.mark.parametrize("scale", [1, 2.0**300])
def test_residuals_of_every_size_near_the_limit_of_an_enclosure(scale):
    A = build_matrix("normal", 17, 15) * scale
    for bits in range(80, 220, 15):
        b = to_fractions(A).sum(axis=1) / 3
        b[0] += Fraction(scale) / 2**bits
        assert_square_roots(solve(A, b).lengths(), NaiveSolution(A, b).lengths())


@pytest.mark.parametrize("bits", range(60, 200, 20))
def test_a_null_part_far_smaller_than_the_row_part(bits):
    A, b = build_matrix("normal", 15, 17), np.arange(15)
    x = to_fractions(A[0]) + Fraction(1, 2**bits)
    x += to_fractions(A[1]) / 3
    assert_square_roots(solve(A, b).error(x), NaiveSolution(A, b).error(x))


@pytest.mark.parametrize("exponent", [-3000, -1074, -520, -499, 0, 499, 520, 1023, 3000])
def test_norms_beyond_the_range_of_floats(exponent):
    unit = Fraction(2) ** exponent
    solution = solve([[1 / unit], [0]], [unit, 3 * unit])
    square = fmpq(4) ** exponent
    assert_square_roots(solution.lengths(), [10 * square, square**2, 9 * square])


@pytest.mark.parametrize("complex_parts", ["Abx", "Ab", "x"])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (12, 9)], ids=str)
def test_complex_norms(complex_parts, shape):
    rng = make_rng(shape)
    A, b, x = (
        rng.standard_normal((*size, 2)) @ [1, 1j if name in complex_parts else 0]
        for name, size in [("A", shape), ("b", shape[:1]), ("x", shape[1:])]
    )
    solution, x_exact = solve(A, b), np.linalg.pinv(A) @ b
    r, row_part = b - A @ x, np.linalg.pinv(A) @ A @ x
    gradient = A.conj().T @ r
    *misfit, direction = solution.misfit(x)
    vectors = (
        b,
        x_exact,
        b - A @ x_exact,
        b,
        x,
        r,
        gradient,
        A @ (x - x_exact),
        row_part - x_exact,
        x - row_part,
    )
    actual = [float(v) for v in (*solution.lengths(), *misfit, *solution.error(x))]
    assert actual == pytest.approx([np.linalg.norm(v) for v in vectors], abs=1e-12)
    assert direction.dtype == np.complex128
    assert direction == pytest.approx(gradient / np.linalg.norm(gradient), abs=1e-13)


def test_an_exact_complex_answer():
    assert solve([[3j]], [1]).error([ComplexFraction(0, Fraction(-1, 3))]).row_space.is_zero()


@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (30, 20), (20, 30)], ids=str)
def test_misfit_solves_nothing(shape, monkeypatch):
    monkeypatch.setattr("lsqcheck_oracle.rank.compute_rank", None)
    assert (
        solve(build_matrix("normal", *shape), np.ones(shape[0])).misfit(np.ones(shape[1])).residual
        > 0
    )


def test_an_answer_changed_in_place_is_read_again():
    solution, x = solve(np.eye(2), [3, 4]), np.zeros(2)
    assert solution.misfit(x).residual == 5
    x[0] = 3
    assert solution.misfit(x).residual == 4
    with pytest.raises(ValueError, match="x must be 1-D"):
        solution.misfit(x[:, None])


@pytest.mark.parametrize("shape", [(4, 2), (20, 16)], ids=str)
def test_global_precision_is_neither_used_nor_changed(shape):
    A, b, x = build_matrix("minute", *shape), np.arange(shape[0]), np.ones(shape[1])
    with ctx.workprec(2):
        coarse = measure_norms(solve(A, b), x)
        assert ctx.prec == 2
    assert coarse == measure_norms(solve(A, b), x)


def test_threads_can_share_a_solution():
    A, b = build_matrix("ill_conditioned", 16, 20), np.arange(16)
    answers = make_rng().standard_normal((8, 20))
    naive, solution, interval = NaiveSolution(A, b), solve(A, b), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            errors = list(pool.map(solution.error, answers))
    finally:
        sys.setswitchinterval(interval)
    for x, error in zip(answers, errors, strict=True):
        assert_square_roots(error, naive.error(x))


@pytest.mark.parametrize("method", ["misfit", "error"])
def test_bad_arguments(method):
    measure = getattr(solve(np.eye(2), np.eye(2)), method)
    with pytest.raises(ValueError, match="x must have 2 entries, but has 3"):
        measure(np.ones(3))
    with pytest.raises(ValueError, match=r"x\[1\] is nan"):
        measure(np.array([1, np.nan]))
    for column in (-1, 2):
        with pytest.raises(ValueError, match=f"column must be from 0 to 1, not {column}"):
            measure(np.ones(2), column)
