"""The judge on each form: real faults fail, right answers pass, and nonsense is refused."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import lsqcheck
from lsqcheck_properties.forms import build_problem

A = np.array([[1.0, 0], [2, 1], [0, 3], [4, 2], [3, 0]])
b = np.array([3.0, -1, 4, 1, -5])
weights = np.array([1, 0.5, 0, 7, 2])
GROUPS = ["a", "a", "b", "b", "a"]
V = np.eye(5) + 0.25 * (np.eye(5, k=1) + np.eye(5, k=-1))
LINE_A, LINE_B = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 2, 4])
FORMS = [
    {"weights": weights},
    {"ridge": 0.3},
    {"intercept": True},
    {"nonnegative": True},
    {"lower": [-0.25, 0], "upper": [1, np.inf]},
    {"upper": 0.5},
    {"C": [[1, 1]], "d": [1]},
    {"weights": weights, "ridge": 2, "intercept": True},
    {"weights": weights, "ridge": 2, "intercept": True, "nonnegative": True},
    {"weights": weights, "intercept": True, "C": [[1, -2]], "d": [3]},
    {"nonnegative": True, "upper": 0.5},
    {"nonnegative": True, "lower": [-1, 0.9]},
    {"fixed_effects": GROUPS},
    {"fixed_effects": GROUPS, "weights": weights, "ridge": 2},
    {"fixed_effects": GROUPS, "upper": 0.5},
    {"fixed_effects": GROUPS, "C": [[1, 1]], "d": [1]},
    {"weights": [1, 2, np.nan, 3, 1], "missing": True, "frequency_weights": True},
    {"error_covariance": V},
    {"error_covariance": V, "intercept": True, "ridge": 0.3},
    {"error_covariance": V, "nonnegative": True},
]


def judge_exact_solution(A, b, change=lambda x: x, **forms):
    exact = lsqcheck.solve(A, b, **forms)
    fitted = {"intercept": np.array(exact.intercept, float)} if "intercept" in forms else {}
    return lsqcheck.judge(A, b, change(exact.to_numpy()), **forms | fitted)


@pytest.mark.parametrize("forms", FORMS, ids="+".join)
@pytest.mark.parametrize("rhs", [b, np.column_stack([b, 2 - b])], ids=["vector", "matrix"])
def test_the_rounded_solution_passes_and_a_slightly_wrong_one_fails(forms, rhs):
    assert judge_exact_solution(A, rhs, **forms).status == "pass"
    assert judge_exact_solution(A, rhs, lambda x: x + 1e-10, **forms).symptoms == ("wrong",)
    assert (
        judge_exact_solution(A.astype("f"), rhs.astype("f"), lambda x: x + 1e-6, **forms).status
        == "pass"
    )


@pytest.mark.parametrize(
    "forms", [forms for forms in FORMS if not forms.keys() & {"intercept", "missing"}], ids="+".join
)
def test_fractions_must_be_exact(forms):
    x = lsqcheck.solve(A, b, **forms).x
    assert lsqcheck.judge(A, b, x, dtype="rational", **forms).status == "pass"
    assert lsqcheck.judge(A, b, x + Fraction(1, 10**40), dtype="rational", **forms).failed


def test_a_polynomial_has_its_lowest_power_first():
    t = np.arange(5.0)
    assert lsqcheck.judge(t, 1 + 2 * t + 3 * t**2, [1, 2, 3], degree=2)
    assert lsqcheck.judge(t, 1 + 2 * t + 3 * t**2, [3, 2, 1], degree=2).failed


def test_rounded_powers_that_lose_a_rank_are_undecided():
    t, y = 1 + np.arange(3) * 2.0**-52, np.array([0.0, 1, 0])
    assert judge_exact_solution(t, y, degree=2).status == "undecided"


@pytest.mark.parametrize(
    ("A", "b", "wrong", "right", "forms"),
    [
        ([[0, 0], [1, -1], [1, -1]], [1, 1, -1], [3e15, 3e15 + 0.5], [0, 0], {"nonnegative": True}),
        ([[1e-6, -2e-6], [0, 1e-6]], [1e-6, -1e-6], [0, 0], [1, 0], {"nonnegative": True}),
        ([[1, -1], [6, -6]], [0, 1], [6e13, 6e13 - 0.16], [6 / 37, 0], {"lower": 0}),
        ([[1e-16]], [1e-16], [0], [0.5], {"ridge": 1e-32}),
    ],
)
def test_real_faults_fail_and_their_right_answers_pass(A, b, wrong, right, forms):
    assert lsqcheck.judge(A, b, wrong, **forms).failed
    assert lsqcheck.judge(A, b, right, **forms).status == "pass"


def test_an_answer_just_outside_a_bound_passes_only_within_rounding():
    assert lsqcheck.judge(np.eye(2), [1, -1], [1, -1e-15], nonnegative=True)
    verdict = lsqcheck.judge(np.eye(2), [1, -1], [1, -1e-9], nonnegative=True)
    assert [check.name for check in verdict.get_failed_checks("wrong")] == ["feasibility"]


@pytest.mark.parametrize("accuracy", ["stable", "forward", "squared"])
@pytest.mark.parametrize(
    ("dtype", "b_scale", "x", "constraints"),
    [
        (np.float32, 1e4, [1.3, 1.3], {"lower": 0, "upper": 1}),
        (np.float64, 1e14, [-5, 7], {"lower": 0, "upper": 1}),
        (np.float64, 1e14, [0, 0], {"lower": 0, "upper": 1}),
        (np.float64, -1e14, [-5, -5], {"lower": 1}),
        (np.float64, -1e14, [-5, -5], {"nonnegative": True}),
        (np.float64, 1e14, [3, 1], {"lower": [0, -1e20], "upper": [1, 1]}),
        (np.float32, 1e5, [2, 2], {"C": np.eye(2), "d": [1, 1]}),
        (np.float32, 1e5, [2, 2], {"C": np.eye(2), "d": [0, 0]}),
    ],
)
def test_a_large_b_does_not_let_a_wrong_constrained_x_pass(
    dtype, b_scale, x, constraints, accuracy
):
    A, b = LINE_A.astype(dtype), (LINE_B * b_scale).astype(dtype)
    verdict = lsqcheck.judge(A, b, x, accuracy=accuracy, **constraints)
    assert verdict.failed or not verdict.is_conclusive


@pytest.mark.parametrize(
    ("A", "keywords", "check_name"),
    [
        (LINE_A * [1, 1e7], {"nonnegative": True, "accuracy": "squared"}, "no-worse-than-zero"),
        (LINE_A * [1, 1e15], {"lower": 1e-20, "accuracy": "forward"}, "no-worse-than-zero"),
        (LINE_A, {"C": [[1, 1], [2, 2]], "d": [1, 2]}, "feasibility"),
        (LINE_A, {"C": [[1, -1], [2, -2]], "d": [0, 0]}, "no-worse-than-zero"),
    ],
)
def test_a_gross_error_fails_on_an_ill_posed_constrained_problem(A, keywords, check_name):
    assert lsqcheck.judge(A, LINE_B, [1e6, 1e6], **keywords).get_check_status(check_name) == "fail"
    forms = {name: value for name, value in keywords.items() if name != "accuracy"}
    assert not lsqcheck.judge(
        A, LINE_B, lsqcheck.solve(A, LINE_B, **forms).to_numpy(), **keywords
    ).failed


def test_a_regressor_that_the_fixed_effects_absorb_may_have_any_coefficient():
    A, b, groups = [[1.0, 3], [2, 3], [0, 7], [4, 7]], [1.0, 3, 5, 13], [0, 0, 1, 1]
    assert lsqcheck.judge(A, b, [2, 0], fixed_effects=groups, min_norm=True)
    assert lsqcheck.judge(A, b, [2, 5], fixed_effects=groups)
    assert lsqcheck.judge(A, b, [2, 5], fixed_effects=groups, min_norm=True).failed
    assert lsqcheck.judge(A, b, [2.001, 0], fixed_effects=groups).failed
    for unit in (1, 1 + 1j):
        arguments = np.multiply(A, unit), np.multiply(b, unit)
        assert lsqcheck.judge(*arguments, [2, 1e20 / 3], fixed_effects=groups, scale_invariant=True)
        assert lsqcheck.judge(*arguments, [2.001, 1e20 / 3], fixed_effects=groups).failed


def test_a_row_with_a_missing_value_is_dropped():
    t, y = [[1], [2], [3], [4], [None]], [3, 5, 7, np.nan, 0]
    assert lsqcheck.judge(t, y, [2], intercept=1, missing=True)
    assert lsqcheck.judge(t, y, [2], intercept=1.001, missing=True).failed
    with pytest.raises(ValueError, match=r"b\[3\] is nan"):
        lsqcheck.judge(t[:4], y[:4], [2], intercept=1)


def test_rescaling_a_problem_rescales_its_solution():
    arrays = {"weights": weights, "ridge": 2, "lower": [0, 0], "upper": [1, 0.5]}
    problem = build_problem({"A": A, "b": b, **arrays})
    rescaled = problem.rescale(3, 10, -4)
    x, rescaled_x = (lsqcheck.solve(*case, **case.keywords).x for case in (problem, rescaled))
    assert list(rescaled_x) == list(x * 2**7)


def test_the_minimum_norm_solution_leaves_the_intercept_free():
    constant, y = [[0.1]] * 3, [1, 2, 3]
    assert lsqcheck.judge(constant, y, [0], intercept=2, min_norm=True)
    pseudoinverse_fit = {
        "x": [0.2 / 1.01],
        "intercept": 2 / 1.01,
    }  # What the pseudo-inverse of [1 A] gives.
    assert lsqcheck.judge(constant, y, pseudoinverse_fit)
    assert lsqcheck.judge(constant, y, pseudoinverse_fit, min_norm=True).symptoms == (
        "not-shortest",
    )


def test_dependent_constraints_are_undecided():
    C = [[0, 0, 0, 0], [0, 0, 0, 1], [1, 0, -1, -1]]
    assert lsqcheck.judge([[1, 1, 1, 1]], [1], [0, 1, 0, 0], C=C, d=[0] * 3).status == "undecided"


def test_only_a_wide_problem_excuses_the_error_of_the_dual():
    def get_coefficient_limit(A, b):
        x = lsqcheck.solve(A, b, ridge=1e-8).to_numpy()
        return lsqcheck.judge(A, b, x, ridge=1e-8, accuracy="squared").checks["coefficients"].limit

    wide = np.diag([1, 1e-4, 0])
    assert get_coefficient_limit(wide, np.ones(3)) > 1.5 * get_coefficient_limit(
        np.vstack([wide, [0, 0, 0]]), [1, 1, 1, 0]
    )


def test_a_sparse_matrix_and_a_zero_intercept_change_nothing():
    answer = {"x": lsqcheck.solve(A, b).to_numpy(), "intercept": 0.0}
    assert lsqcheck.judge(sparse.csr_array(A), b, answer, nonnegative=0)


def test_scaling_the_columns_overflows_no_answer_at_the_edge_of_the_range():
    assert lsqcheck.judge(
        [[2.0**1000, 0], [2.0**1000, 2.0**998]],
        [2.0**1023, -(2.0**1023)],
        [2.0**23, -(2.0**26)],
        scale_invariant=True,
    )


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"weights": -weights}, "negative"),
        ({"weights": weights[:3]}, "weights"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": True}, "give ridge="),
        ({"bounds": (0, 1)}, "give lower= and upper="),
        ({"lower": 1, "upper": 0}, "lower"),
        ({"C": [[1, 1]]}, "d"),
        ({"weights": weights, "frequency_weights": True}, "weights"),
        ({"covariance_type": "cluster"}, "needs clusters="),
        ({"covariance_type": "HC1", "clusters": GROUPS}, "HC1"),
        ({"error_covariance": -V}, "positive definite"),
        (
            {"nonnegative": True, "min_norm": True},
            "--nonnegative cannot be combined with --min-norm",
        ),
    ],
)
def test_data_with_no_meaning_is_named(keywords, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        lsqcheck.judge(A, b, [0, 0], **keywords)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--bounds --equality", "--bounds cannot be combined with --equality"),
        ("--polynomial --intercept", "--polynomial cannot be combined with --intercept"),
        ("--nonnegative --dtype complex128", "--nonnegative has no meaning for --dtype complex128"),
        ("--fixed-effects --intercept", "--intercept cannot be combined with --fixed-effects"),
        ("--gls --frequency-weights", "--frequency-weights cannot be combined with --gls"),
        ("--ridge --covariance-type HC1", "--ridge cannot be combined with --covariance-type HC1"),
        ("--missing --non-finite", "--missing cannot be combined with --non-finite"),
        ("--missing --dtype int64", "--missing has no meaning for --dtype int64"),
        ("--sparse --batched", "--sparse cannot be combined with --batched"),
        ("--min-rows 9 --max-rows 8", "is left to test"),
        ("--min-rows 9000 --min-cols 9000", "at most 20,000,000 entries"),
        ("--only nothing", "'nothing' is no family"),
        ("--hunt 1 --strategy hypothesis.strategies:booleans", "give only one"),
    ],
)
def test_flags_with_no_meaning_are_named(cli, flags, expected_message):
    result = cli("run", "math:hypot", *flags.split())
    assert result.exit_code == 2
    assert expected_message in result.output


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"wights": weights}, "'wights'"),
        ({"lower": [0, 0]}, "lacks 'upper'"),
        ({"weights": [1]}, r"weights.shape\[0\] is 1, but A.shape\[0\] is 5"),
    ],
)
def test_a_problem_is_its_arrays(arrays, expected_message):
    problem = build_problem({"ridge": 1, "weights": weights, "b": b, "A": A})
    assert list(problem.get_arguments()) == ["A", "b", "weights", "ridge"]
    with pytest.raises(ValueError, match=expected_message):
        build_problem({"A": A, "b": b, **arrays})
