"""Each form against a naive implementation in Fractions, and against mpmath."""

import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest

from lsqcheck_oracle import ComplexFraction, ScaledColumns, confirm, solve
from lsqcheck_oracle.candidates import active_set
from tests.oracle.matrices import MATRIX_KINDS, build_matrix, make_rng
from tests.oracle.naive import compute_pseudoinverse, to_fractions

KINDS = ["normal", "low_rank", "rationals"]
SHAPES = [(5, 3), (3, 3), (2, 4)]


def build_problem(kind, shape):
    rng = make_rng(kind, shape)
    w = to_fractions(
        rng.integers(0, 4, shape[0]) * rng.random(shape[0]) + (np.arange(shape[0]) == 0)
    )
    return build_matrix(kind, *shape), to_fractions(rng.integers(-99, 99, (shape[0], 2))), w


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("ridge", [0, Fraction(2, 7)])
@pytest.mark.parametrize("intercept", [False, True])
def test_weights_ridge_and_intercept(kind, shape, ridge, intercept):
    input_A, b, w = build_problem(kind, shape)
    fit, A = solve(input_A, b, weights=w, ridge=ridge, intercept=intercept), to_fractions(input_A)
    A_mean, b_mean = (w @ M / w.sum() * intercept for M in (A, b))
    centered = A - A_mean
    inverse = compute_pseudoinverse(
        centered.T * w @ centered + np.eye(shape[1], dtype=object) * ridge
    )
    x = inverse @ (centered.T * w @ (b - b_mean))
    residual = b - A @ x - (b_mean - A_mean @ x)
    assert fit.x.tolist() == x.tolist()
    assert fit.intercept.tolist() == (b_mean - A_mean @ x).tolist()
    assert fit.to_numpy().tolist() == x.astype(float).tolist()
    assert fit.residual.tolist() == residual.tolist()
    assert fit.rss.tolist() == (w @ residual**2).tolist()
    assert fit.misfit(np.concatenate([fit.intercept[:intercept], x[:, 0]])).gradient == 0
    assert confirm(input_A, b, x, weights=w, ridge=ridge, intercept=intercept)
    assert fit.estimable == tuple(not row.any() for row in fit.null_space)
    assert not (w[:, None] * centered @ fit.null_space).any()
    if not ridge:
        assert (fit.projector @ b)[w > 0].tolist() == (b - residual)[w > 0].tolist()
    if not ridge and not (intercept and fit.dependent_columns):
        assert fit.variance_factors.tolist() == inverse.diagonal().tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_condition_numbers_under_weights(kind, shape):
    A, b, w = build_problem(kind, shape)
    w = w + Fraction(1, 5)
    fit, M = solve(A, b, weights=w), A.astype(float) * np.sqrt(w.astype(float))[:, None]
    for actual, N in (
        (fit.condition_number, M),
        (fit.scaled_condition_number, M / np.linalg.norm(M, axis=0)),
    ):
        values = np.linalg.svd(N, compute_uv=False)
        assert actual == pytest.approx(values[0] / values[fit.rank - 1])


def compute_min_rss_by_enumeration(A, b, w, lower, upper):
    sums = []
    for fixed in itertools.product(
        *[
            (None, *(Fraction(v) for v in values if math.isfinite(v)))
            for values in zip(lower, upper, strict=True)
        ]
    ):
        free, x = [v is None for v in fixed], np.array([v or 0 for v in fixed], dtype=object)
        if any(free):
            x[free] = compute_pseudoinverse(A[:, free].T * w @ A[:, free]) @ (
                A[:, free].T * w @ (b - A @ x)
            )
        if (lower <= x).all() and (x <= upper).all():
            sums.append(w @ (b - A @ x) ** 2)
    return min(sums)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("max_exact_size", [0, 9])
def test_bounds_against_every_active_set(kind, shape, max_exact_size, monkeypatch):
    monkeypatch.setattr(active_set, "_MAX_EXACT_SIZE", max_exact_size)
    A, b, w = build_problem(kind, shape)
    lower, upper = np.array([[0, -np.inf, 0.5, 1], [np.inf, -0.25, 2, 1]])[:, : shape[1]]
    fit = solve(A, b, weights=w, lower=lower, upper=upper)
    assert fit.rss.tolist() == [
        compute_min_rss_by_enumeration(to_fractions(A), values, w, lower, upper) for values in b.T
    ]
    assert (fit.at_lower == (fit.x == lower[:, None])).all()
    assert (fit.at_upper == (fit.x == upper[:, None])).all()
    assert confirm(A, b, fit.x, weights=w, lower=lower, upper=upper)


@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize("shape", [(14, 12), (6, 12)], ids=str)
def test_each_arithmetic_proposes_the_optimal_rss(kind, shape, monkeypatch):
    A, b = build_matrix(kind, *shape), make_rng(kind).standard_normal(shape[0])
    bounds = {"lower": np.resize([0, -np.inf, -1], 12), "upper": np.resize([np.inf, 0.5], 12)}
    expected = solve(A, b, **bounds).rss
    monkeypatch.setattr(active_set, "_MAX_EXACT_SIZE", 12)
    assert solve(A, b, **bounds).rss == expected


def test_an_ill_conditioned_active_set_needs_no_exact_pivoting(monkeypatch):
    monkeypatch.setattr(active_set, "fmpq", None)
    A, b = build_matrix("rounded_product", 30, 24), make_rng().standard_normal(30)
    assert (~solve(A, b, nonnegative=True).at_lower).sum() > 2


@pytest.mark.parametrize("upper", [np.inf, 2.0**-7])
def test_a_very_wide_problem_is_solved_in_working_sets(upper, monkeypatch):
    A, b = build_matrix("digits", 3, 40), [50, -7, 3]
    expected = solve(A, b, lower=0, upper=upper).rss
    monkeypatch.setattr("lsqcheck_oracle.forms.bounds._MIN_WORKING_SET_SIZE", 0)
    assert solve(A, b, lower=0, upper=upper).rss == expected


def test_an_intercept_is_not_bounded_or_constrained():
    A, b = [[0, 1], [1, 0], [2, 2]], [-5, -6, -7]
    bounded = solve(A, b, intercept=True, nonnegative=True)
    assert (bounded.intercept, bounded.x.tolist(), bounded.at_lower.tolist()) == (
        -6,
        [0, 0],
        [True] * 2,
    )
    assert "3x2 problem, rank 3" in repr(bounded)
    constrained = solve(A, b, intercept=True, C=[[1, 1]], d=[0])
    assert (constrained.intercept, constrained.x.tolist()) == (
        -6,
        [Fraction(-1, 2), Fraction(1, 2)],
    )
    assert solve([[1, 1]], [5], intercept=True, C=[[1, -1]], d=[2]).x.tolist() == [1, -1]


def test_norms_under_constraints():
    fit = solve([[2, 0], [0, 1]], [-6, 4], lower=[-1, -1], nonnegative=True)
    assert list(map(float, fit.lengths())) == [math.sqrt(52), 4, 6]
    assert list(map(float, fit.error([1, 4]))) == [2, 1, 0]
    assert [float(fit.excess(x)) for x in ([1, 4], [0, 4], [-1, 4])] == [2, 0, -2]
    assert float(fit.excess([1e-300, 4])) == pytest.approx(2e-300, rel=1e-12, abs=0)
    assert float(solve(np.eye(2), [0, 0], C=[[3, 4]], d=[5]).violation([1, 1])) == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("rows", [[0], [0, 0], [0, 1], [0, 1, 2]], ids=str)
def test_equality_against_the_null_space_method(kind, shape, rows):
    input_A, b, w = build_problem(kind, shape)
    A, C = to_fractions(input_A), to_fractions(build_matrix("digits", 3, shape[1]))[rows] / 3
    d = C @ np.arange(shape[1])
    start, P = (
        (compute_pseudoinverse(C) @ d)[:, None],
        np.eye(shape[1], dtype=object) - compute_pseudoinverse(C) @ C,
    )
    x = start + compute_pseudoinverse(P @ A.T * w @ A @ P) @ (P @ A.T * w @ (b - A @ start))
    assert solve(input_A, b, weights=w, C=C, d=d).x.tolist() == x.tolist()
    assert confirm(input_A, b, x, weights=w, C=C, d=d)


@pytest.mark.parametrize("shape", [(4, 2), (2, 3)], ids=str)
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"intercept": True},
        {"ridge": 0.3, "intercept": True},
        {"degree": 2},
        {"C": 1j, "d": [2]},
    ],
    ids=str,
)
def test_mpmath_confirms_complex_solutions_and_no_others(shape, form):
    A, b = (make_rng(shape).standard_normal((*size, 2)) @ [1, 1j] for size in (shape, shape[:1]))
    form = (
        form
        | {"weights": np.arange(shape[0]) + 0.5}
        | ({"C": [np.arange(shape[1]) + 1j]} if "C" in form else {})
    )
    A = A[:, 0] if "degree" in form else A
    x = solve(A, b, **form).x
    assert confirm(A, b, x, **form) is True
    assert confirm(A, b, x * ComplexFraction(1, Fraction(1, 10**30)), **form) is False


def test_mpmath_refutes_what_is_wrong_and_skips_what_is_large():
    assert confirm([[1, 1]], [2], [1, 1]) is True
    assert confirm([[1, 1]], [2], [2, 0]) is False
    assert confirm([[1]], [-1], [-1], nonnegative=True) is False
    assert confirm([[1]], [1], [0], nonnegative=True) is False
    assert confirm([[1]], [1], [1], C=[[1]], d=[2]) is False
    assert confirm(np.eye(99), np.ones(99), np.ones(99)) is None


def test_polynomials_have_exact_powers():
    t = 1.7e9 + np.arange(6) / 10
    assert solve(t, 2 + 3 * to_fractions(t) ** 4, degree=4).x.tolist() == [2, 0, 0, 0, 3]
    assert solve(["0.1", "0.3"], [1, 2], degree=0).x.tolist() == [Fraction(3, 2)]


def test_a_wide_ridge_needs_no_large_system(monkeypatch):
    monkeypatch.setattr("lsqcheck_oracle.normal_equations.TallEquations", None)
    x = solve(np.ones((2, 3000)), [1, 1], ridge=1).x
    assert set(x) == {Fraction(2, 6001)}


def test_weights_can_be_scaled_columns():
    assert solve(
        [[1], [1]], [0, 4], weights=ScaledColumns(np.array([[1], [3]]), [10])
    ).rss == Fraction(12, 10)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"weights": [1, -0.5]}, "weights[1] is negative: -0.5"),
        ({"weights": [0, 0]}, "weights are all zero"),
        ({"weights": [1]}, "weights must have 2 entries, one for each row of A, but has 1"),
        ({"weights": [1, 1j]}, "weights must be real"),
        ({"weights": [1, np.nan]}, "weights[1] is nan"),
        (
            {"weights": ScaledColumns(np.eye(2, dtype=int), [1, 1])},
            "weights must be a single column",
        ),
        (
            {"A": ScaledColumns(np.eye(2, dtype=int), [1, 1]), "degree": 1},
            "t must be a single column",
        ),
        ({"lower": [0, np.inf]}, "lower holds inf"),
        ({"A": [1, 2], "degree": [1]}, "degree must be a nonnegative integer"),
        ({"C": np.ones((1, 2)), "d": np.ones((2, 1))}, "d must have a row for each of C's"),
        ({"ridge": -1}, "ridge must not be negative"),
        ({"ridge": [1, 2]}, "ridge must be one number"),
        ({"ridge": np.inf}, "ridge is inf"),
        ({"intercept": 2.5}, "intercept must be True or False"),
        ({"lower": [0, 2], "upper": 1}, "x[1] are crossed: lower[1] is above upper[1]"),
        ({"nonnegative": True, "upper": -1}, "crossed: nonnegative is above upper[0]"),
        ({"lower": np.inf}, "lower holds inf"),
        ({"upper": [1, 2, 3]}, "upper must have 2 entries"),
        ({"lower": 0, "b": [1j, 0]}, "bounds have no meaning for a complex problem"),
        ({"C": [[1, 1]]}, "C and d must be given together"),
        ({"C": [[1]], "d": [1]}, "C must have 2 columns"),
        ({"C": [[1, 1]], "d": [1, 2]}, "d must have a row for each of C's"),
        ({"C": [[1, 1], [2, 2]], "d": [1, 3]}, "the constraints are inconsistent"),
        ({"C": [[1, 1]], "d": [1], "lower": 0}, "bounds cannot be combined with C and d"),
        ({"degree": 1}, "t must be 1-D"),
        ({"A": [1, 2], "degree": 1.5}, "degree must be a nonnegative integer"),
        ({"A": [1, 2], "degree": -1}, "degree must be a nonnegative integer"),
        ({"A": [1, 2], "degree": 1, "intercept": True}, "intercept has no meaning with degree"),
    ],
)
def test_bad_arguments_are_named(form, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        solve(**{"A": np.eye(2), "b": [1, 2]} | form)


@pytest.mark.parametrize("form", [{"ridge": 1}, {"nonnegative": True}], ids=str)
def test_variance_factors_with_no_meaning_are_refused(form):
    with pytest.raises(ValueError, match="variance factors have no meaning"):
        solve([[1]], [1], **form).variance_factors.tolist()


def test_each_bound_alone_and_as_exact_as_it_is_given():
    assert solve([[1]], [5], upper=2).x.tolist() == [2]
    assert solve([[1]], [-5], lower=0.5, nonnegative=True).x.tolist() == [0.5]
    assert solve(np.eye(2), [0, 0], lower=[2**60 + 1, 0.5]).x.tolist() == [2**60 + 1, 0.5]


@pytest.mark.parametrize("d", [[1j, 2], ["1/3", 2], np.array([0.5, 2])], ids=str)
def test_one_d_serves_each_right_hand_side(d):
    x = solve([[1, 1]], [[1, 2, 3]], C=np.eye(2), d=d).x
    assert x.T.tolist() == [solve(np.eye(2), d).x.tolist()] * 3


def test_each_column_of_d_is_its_own_constraint():
    assert solve([[1]], [[0, 0]], C=[[1]], d=[[1, 2]]).x.tolist() == [[1, 2]]
    assert solve([[1]], [[0, 0]], C=[[1], [2], [3]], d=[[1, 0], [2, 0], [3, 0]]).x.tolist() == [
        [1, 0]
    ]
    with pytest.raises(ValueError, match="inconsistent"):
        solve([[1]], [[0, 0]], C=[[1], [1]], d=[[1, 1], [1, 2]])
    with pytest.raises(ValueError, match="x is complex"):
        solve([[1]], [1], nonnegative=True).error([1j])


def test_a_ridge_is_measured_as_more_rows():
    fit = solve([[1], [1]], [3, 4], ridge=Fraction(1, 4))
    assert (fit.x[0], fit.lengths().b, fit.misfit([0]).gradient) == (Fraction(28, 9), 5, 7)


@pytest.mark.parametrize(
    "form", [{"intercept": True}, {"nonnegative": True}, {"ridge": 1}], ids=str
)
@pytest.mark.parametrize("shape", [(8, 5), (4, 6)], ids=str)
@pytest.mark.parametrize("has_constant", [False, True])
def test_floats_are_those_of_the_form(form, shape, has_constant, large_code_paths):
    A, b = build_matrix("normal", *shape), np.arange(shape[0]) ** 2
    A[:, 0] = 2 if has_constant else A[:, 0]
    assert solve(A, b, **form).to_numpy().tolist() == solve(A, b, **form).x.astype(float).tolist()


def test_a_ridge_copies_a_large_input(monkeypatch):
    monkeypatch.setattr("lsqcheck_oracle.solution.MAX_COPY_BYTES", 0)
    A = np.ones((700, 1))
    fit = solve(A, np.ones(700), ridge=700)
    A[:] = 3
    assert fit.x.tolist() == [0.5]
