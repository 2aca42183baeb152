"""The rank, the residual sum of squares and the singular values, and impossible outputs."""

from fractions import Fraction

import numpy as np
import pytest

import lsqcheck

A, b = np.array([[3.0, 0], [0, 4], [0, 0]]), np.array([3.0, 4, 12])
CORRECT_RESULT = {"x": [1, 1], "rank": 2, "rss": 144, "singular_values": [4, 3]}
DELTA = 268 * 2.0**-52
S = 4 * np.sqrt(2) + 13


def get_status(check, A=A, b=b, contract=None, **outputs):
    verdict = lsqcheck.judge(A, b, {**CORRECT_RESULT, **outputs}, **(contract or {}))
    return verdict.checks[check].status if check in verdict.checks else None


@pytest.mark.parametrize(
    ("check", "outputs", "expected"),
    [
        ("rank", {}, "pass"),
        ("rank", {"rank": 1}, "fail"),
        ("rank", {"rank": 3}, "fail"),
        ("rank", {"rank": 1.5}, "fail"),
        ("rank", {"rank": np.nan}, "fail"),
        ("rank", {"rank": None}, None),
        ("rss", {"rss": (12 + 0.98 * DELTA * S) ** 2}, "pass"),
        ("rss", {"rss": (12 + 1.02 * DELTA * S) ** 2}, "fail"),
        ("rss", {"rss": (12 - 1.02 * DELTA * S) ** 2}, "fail"),
        ("rss", {"rss": 12}, "fail"),
        ("rss", {"rss": -144}, "fail"),
        ("rss", {"rss": np.inf}, "fail"),
        ("rss", {"rss": []}, None),
        ("singular-values", {"singular_values": [4, 3 + 3.9 * DELTA]}, "pass"),
        ("singular-values", {"singular_values": [4, 3 + 4.1 * DELTA]}, "fail"),
        ("singular-values", {"singular_values": [3, 4, 0]}, "pass"),
        ("singular-values", {"singular_values": [4]}, "pass"),
        ("singular-values", {"singular_values": [4, 3, 1]}, "fail"),
        ("singular-values", {"singular_values": [16, 9]}, "fail"),
        ("singular-values", {"singular_values": [4, np.nan]}, "fail"),
    ],
)
def test_each_output_is_checked(check, outputs, expected):
    assert get_status(check, **outputs) == expected


@pytest.mark.parametrize("outputs", [{"rss": np.nan}, {"singular_values": [4, np.nan]}])
def test_a_nan_output_has_a_finite_defect_and_no_limit_excuses_it(outputs):
    (result,) = lsqcheck.judge(A, b, {**CORRECT_RESULT, **outputs}).get_failed_checks("wrong-extra")
    assert 1e300 < result.defect < np.inf


def test_a_wrong_output_is_the_symptom_only_if_x_is_right():
    assert lsqcheck.judge(A, b, {**CORRECT_RESULT, "rank": 1}).symptoms == ("wrong-extra",)
    assert lsqcheck.judge(A, b, {"x": [1, 0], "rank": 1}).symptoms == ("wrong",)
    verdict = lsqcheck.judge([[1.0, 1]], [2.0], {"x": [2, 0], "rank": 2}, min_norm=True)
    assert verdict.symptoms == ("not-shortest",)


def test_rank_and_rss_are_undecided_where_the_rank_is_ambiguous():
    ill_posed_A = A * [1, 1e-16]
    assert (
        get_status("rank", ill_posed_A, rank=1)
        == get_status("rss", ill_posed_A, rss=0)
        == "undecided"
    )
    assert get_status("rss", ill_posed_A, np.array([3.0, 0, 0]), x=[1, 0], rss=1) == "undecided"


@pytest.mark.parametrize(
    ("dtype", "scale", "rss", "expected"),
    [
        (float, 2.0**600, np.inf, "undecided"),
        (float, 2.0**-600, 0, "undecided"),
        (float, 2.0**500, np.inf, "fail"),
        (float, 2.0**-450, 0, "fail"),
        (np.float32, 2.0**62, np.inf, "undecided"),
        (np.float32, 2.0**-60, 0, "undecided"),
    ],
)
def test_an_rss_outside_the_range_of_floats_is_no_fault(dtype, scale, rss, expected):
    answer = {"x": [1, 1], "rss": rss}
    verdict = lsqcheck.judge((A * scale).astype(dtype), (b * scale).astype(dtype), answer)
    assert verdict.checks["rss"].status == expected
    assert verdict.status == ("fail" if expected == "fail" else "pass")


def test_weaker_accuracy_widens_the_bounds():
    assert get_status("rss", contract={"accuracy": "forward"}, rss=0) == "fail"
    assert get_status("rss", contract={"accuracy": "forward"}, rss=144 + 1e-6) == "fail"
    assert get_status("rss", contract={"accuracy": "squared"}, rss=144 + 1e-6) == "pass"
    assert get_status("singular-values", contract={"accuracy": "forward"}) == "pass"
    assert get_status("singular-values", contract={"accuracy": "squared"}) == "undecided"


def test_the_outputs_of_zero_problems():
    zero = {"A": 0 * A, "rank": 0}
    assert get_status("rss", **zero, rss=169 * (1 + 2.0**-52)) == "pass"
    assert get_status("singular-values", **zero, singular_values=[0, 0]) == "pass"
    assert get_status("singular-values", **zero, singular_values=[1e-300, 0]) == "fail"
    assert get_status("rss", b=0 * b, x=[0, 0], rss=0) == "pass"
    assert get_status("rss", b=0 * b, x=[0, 0], rss=1e-300) == "fail"


@pytest.mark.parametrize("contract", [{}, {"dtype": "rational"}], ids=str)
def test_each_right_hand_side_has_its_own_rss(contract):
    problem = {"b": np.column_stack([b, 2 * b]), "x": [[1, 2], [1, 2]], "contract": contract}
    assert get_status("rss", **problem, rss=[144, 576]) == "pass"
    verdict = lsqcheck.judge(A, problem["b"], {"x": problem["x"], "rss": [144, 144]}, **contract)
    assert (verdict.checks["rss"].status, verdict.checks["rss"].rhs_index) == ("fail", 1)


def test_an_exact_solver_has_an_exact_rss_and_no_singular_values():
    exact = {"contract": {"dtype": "rational"}}
    assert get_status("rss", **exact, rss=144 + Fraction(1, 10**50)) == "fail"
    assert get_status("singular-values", **exact) == "undecided"


def test_an_output_of_the_wrong_shape_is_malformed():
    verdict = lsqcheck.judge(A, b, {"x": [1, 1], "rss": [144, 144]})
    assert verdict.symptoms == ("bad-shape",)
    assert "rss has shape (2,)" in verdict.message


UNDECIDED_CASES = {
    "ridge": (A, {"ridge": 1}),
    "bounds": (A, {"upper": 0.5}),
    "ill-posed": (A * [1, 1e-17], {}),
    "squared": (A * [1, 1e-9], {"accuracy": "squared"}),
}


def judge_with_exact_x(A, keywords, outputs):
    forms = {name: value for name, value in keywords.items() if name != "accuracy"}
    x = lsqcheck.solve(A, b * [1, 0, 1], **forms).to_numpy()
    return lsqcheck.judge(A, b * [1, 0, 1], {"x": x, **outputs}, **keywords)


@pytest.mark.parametrize("case", UNDECIDED_CASES)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rss", -1),
        ("rss", np.nan),
        ("rank", -7),
        ("rank", 3),
        ("rank", 0.5),
        ("singular_values", [np.nan]),
        ("singular_values", [np.inf]),
        ("singular_values", [-1]),
        ("standard_errors", [1, -1]),
        ("p_values", [0.5, 1.5]),
        ("degrees_of_freedom", 4),
        ("fitted_values", [0, np.nan, 0]),
    ],
    ids=str,
)
def test_an_impossible_output_fails_where_its_exact_value_is_not_required(case, name, value):
    verdict = judge_with_exact_x(*UNDECIDED_CASES[case], {name: value})
    assert verdict.get_check_status(name.replace("_", "-")) == "fail"


def test_outputs_that_libraries_define_differently_are_undecided():
    outputs = {"rank": 1, "rss": 0.0, "singular_values": [1, 1], "standard_errors": [0, np.nan]}
    verdict = judge_with_exact_x(A, {"ridge": 1}, outputs)
    assert verdict.status == "pass"
    assert {verdict.checks[name.replace("_", "-")].status for name in outputs} == {"undecided"}
