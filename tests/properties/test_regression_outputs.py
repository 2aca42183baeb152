"""The regression statistics: right values pass, near misses fail, and conventions are accepted."""

import numpy as np
import pytest

import lsqcheck
from benchmarks.solvers.regression import QRRegression, SVDRegression
from lsqcheck.solvers.conversion import parse_result
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.outputs import OUTPUTS

RNG = np.random.default_rng(0)
A, b = RNG.normal(size=(12, 2)), RNG.normal(size=12)
COUNTS, GROUPS = 1.0 + np.arange(12) % 3, np.arange(12) // 3
V = 0.5 ** abs(np.arange(12) - np.arange(12)[:, None])
# Each case has the contract's keywords, and the arrays that the solver is passed.
CASES = {
    "plain": ({}, {}),
    "weighted": ({"intercept": True}, {"weights": COUNTS}),
    **{
        name: ({"intercept": True, "covariance_type": name}, {"weights": COUNTS})
        for name in ("HC0", "HC1", "HC2", "HC3")
    },
    "cluster": ({"intercept": True, "covariance_type": "cluster"}, {"clusters": GROUPS}),
    "counts": ({"frequency_weights": True, "covariance_type": "HC3"}, {"weights": COUNTS}),
    "fixed-effects": ({}, {"fixed_effects": np.column_stack([GROUPS, GROUPS // 2])}),
    "missing": ({"missing": True}, {"weights": np.where(np.arange(12) % 11, COUNTS, np.nan)}),
    "gls": ({"intercept": True}, {"error_covariance": V}),
}
NOT_JUDGED_UNDER_GLS = {"leverage", "r_squared", "adjusted_r_squared"}


@pytest.mark.parametrize("algorithm", [QRRegression, SVDRegression])
@pytest.mark.parametrize("case", CASES)
def test_each_correct_output_passes_and_fails_when_slightly_wrong(case, algorithm):
    keywords, arrays = CASES[case]
    result = algorithm(**keywords)(A, b, **arrays)
    names = result.keys() & OUTPUTS.keys() - (NOT_JUDGED_UNDER_GLS if case == "gls" else set())
    wrong_outputs = {name: result[name] * (1 + 1e-7) for name in names}
    for outputs, expected_status in (({}, "pass"), (wrong_outputs, "fail")):
        verdict = lsqcheck.judge(A, b, result | outputs, **keywords, **arrays)
        statuses = {name: verdict.checks[OUTPUTS[name].check_name].status for name in names}
        assert statuses == dict.fromkeys(names, expected_status)
        assert verdict.status == expected_status


def test_squared_accuracy_covers_the_statistics_of_an_explicit_inverse():
    A = np.vander(np.linspace(1, 2, 12), 5)
    b = A @ np.ones(5) + 1e-11 * RNG.normal(size=12)
    inverse = np.linalg.inv(A.T @ A)
    x = inverse @ (A.T @ b)
    errors = np.linalg.norm(b - A @ x) * np.sqrt(inverse.diagonal() / 7)
    result = {"x": x, "residuals": b - A @ x, "standard_errors": errors}
    assert lsqcheck.judge(A, b, result).get_check_status("standard-errors") == "fail"
    assert lsqcheck.judge(A, b, result, accuracy="squared").status == "pass"


def test_each_right_hand_side_has_its_own_statistics():
    B = np.column_stack([b, b**2])
    result = QRRegression("HC1")(A, B)
    assert lsqcheck.judge(A, B, result, covariance_type="HC1").status == "pass"
    result["p_values"][0, 1] *= 1.001
    check = lsqcheck.judge(A, B, result, covariance_type="HC1").checks["p-values"]
    assert (check.status, check.rhs_index) == ("fail", 1)


def get_status(name, value, t, y, **keywords):
    """Return the status of one output of the straight line through (t, y), with the exact fit."""
    A = np.array(t, float).reshape(len(y), -1)
    exact = lsqcheck.solve(A, y, intercept=True, **keywords)
    result = {"x": exact.to_numpy(), "intercept": float(exact.intercept), name: value}
    verdict = lsqcheck.judge(A, y, result, intercept=True, **keywords)
    return verdict.checks[OUTPUTS[name].check_name].status


@pytest.mark.parametrize(
    ("names", "t", "y", "keywords"),
    [
        ("standard_errors covariance t_values p_values adjusted_r_squared", [0, 1], [1, 3], {}),
        ("t_values p_values r_squared adjusted_r_squared", [0.1, 0.3, 0.8], [0.3] * 3, {}),
        ("standard_errors intercept_standard_error", [0, 1, 3], [1, 5, 2], {"clusters": [7] * 3}),
    ],
    ids=["no-degrees-of-freedom", "constant-response", "one-cluster"],
)
def test_an_undefined_statistic_must_not_be_finite(names, t, y, keywords):
    for name in names.split():
        statuses = [get_status(name, value, t, y, **keywords) for value in (0, 1, np.nan, np.inf)]
        assert statuses == ["fail", "fail", "pass", "pass"], name


def test_the_standard_error_of_a_constant_response_may_be_zero_or_nan():
    t, y = [0.1, 0.3, 0.8], [0.3] * 3
    statuses = [get_status("standard_errors", value, t, y) for value in (0, np.nan, 0.01)]
    assert statuses == ["undecided", "undecided", "fail"]
    assert get_status("standard_errors", np.nan, t, [1, 2, 2]) == "fail"


def test_an_exact_fit_may_have_any_large_t_value():
    for value in (1e15, np.inf):
        assert get_status("t_values", value, [0, 1, 2], [1, 3, 5]) == "undecided"


def test_a_row_of_weight_zero_may_count_as_an_observation_or_not():
    t, y, weights = [0, 1, 2, 3, 4], [1, 5, 2, 4, 9], [1, 1, 1, 0, 0]
    statuses = [
        get_status("degrees_of_freedom", count, t, y, weights=weights) for count in (1, 2, 3)
    ]
    assert statuses == ["pass", "fail", "pass"]
    assert get_status("standard_errors", 1, t, y, weights=weights) == "undecided"
    assert get_status("standard_errors", 1, t, y, weights=weights, frequency_weights=True) == "fail"


def test_only_an_estimable_coefficient_has_a_standard_error_to_judge():
    t, y = [[0, 1], [1, 1], [2, 1], [3, 1]], [0, 1, 1, 0]
    for aliased_error in (np.nan, 0, 5):
        assert get_status("standard_errors", [0.1**0.5, aliased_error], t, y) == "pass"
    assert get_status("standard_errors", [0.2**0.5, np.nan], t, y) == "fail"


def test_hc3_is_undecided_at_a_leverage_of_one():
    status = get_status("standard_errors", 1, [0, 0, 0, 1], [1, 2, 4, 3], covariance_type="HC3")
    assert status == "undecided"


def test_row_outputs_may_omit_the_dropped_rows():
    t, y = [0, 1, 2, 3], [1, np.nan, 5, 7]
    for values in ([1, 5, 7], [1, np.nan, 5, 7], [1, 3, 5, 7]):
        assert get_status("fitted_values", values, t, y, missing=True) == "pass"
    assert get_status("fitted_values", [1, 5, 7, np.nan], t, y, missing=True) == "fail"


@pytest.mark.parametrize(
    "forms", [{"ridge": 2.0}, {"upper": 1.0}, {"C": [[1.0]], "d": [1.0]}], ids=str
)
def test_r_squared_under_a_penalty_or_a_constraint_is_that_of_the_data(forms):
    t, y = [-1, 0, 1], [0, 2, 4]  # The slope is 1, where the unconstrained one is 2.
    assert get_status("r_squared", 0.75, t, y, **forms) == "pass"
    assert get_status("r_squared", 0.5, t, y, **forms) == "fail"
    assert get_status("residuals", [-1, 0, 1], t, y, **forms) == "pass"


WEIGHTED_RESULT = QRRegression(intercept=True)(A, b, weights=COUNTS)


@pytest.mark.parametrize(
    ("covariance_type", "name", "value", "expected"),
    [
        (
            "HC1",
            "standard_errors",
            QRRegression("HC0", intercept=True)(A, b, weights=COUNTS)["standard_errors"],
            "the HC0 standard errors",
        ),
        ("HC3", "p_values", WEIGHTED_RESULT["p_values"], "the classical p-values"),
        (
            "classical",
            "covariance",
            WEIGHTED_RESULT["covariance"] * 9 / 12,
            "the classical covariance with m in place of m - k",
        ),
        (
            "classical",
            "r_squared",
            1 - np.sum(WEIGHTED_RESULT["residuals"] ** 2) / np.sum((b - b.mean()) ** 2),
            "the unweighted R²",
        ),
        (
            "classical",
            "adjusted_r_squared",
            1 - WEIGHTED_RESULT["rss"] / (COUNTS @ (b - b.mean()) ** 2) * 11 / 9,
            "R² about the unweighted mean, adjusted",
        ),
        ("classical", "p_values", WEIGHTED_RESULT["p_values"] / 2, "the one-sided p-values"),
        ("classical", "degrees_of_freedom", 10, "m - k with the intercept not counted"),
        ("classical", "residuals", -WEIGHTED_RESULT["residuals"], "the negated residuals"),
        ("classical", "standard_errors", WEIGHTED_RESULT["standard_errors"] * 1.01, None),
        ("classical", "standard_errors", WEIGHTED_RESULT["standard_errors"], None),
        ("classical", "leverage", np.full(12, np.nan), None),
    ],
)
def test_an_output_that_is_exactly_another_statistic_is_named(
    covariance_type, name, value, expected
):
    problem = build_problem({"A": A, "b": b, "intercept": True, "weights": COUNTS})
    result = {"x": WEIGHTED_RESULT["x"], "intercept": WEIGHTED_RESULT["intercept"], name: value}
    measurement = Measurement(ReferenceSolution(problem), parse_result(result, problem))
    contract = Contract(covariance_type=covariance_type)
    assert measurement.find_matching_alternative(name, contract) == expected


@pytest.mark.parametrize(
    ("t", "y", "expected"),
    [
        ([0, 1], [1, 3], "there are no degrees of freedom"),
        ([0, 1, 2], [1, 1, 1], "b is constant"),
        ([0, 1, 2], [1, 2, 4], None),
    ],
)
def test_the_reason_for_an_undefined_statistic_is_named(t, y, expected):
    problem = build_problem({"A": np.c_[t], "b": y, "intercept": True}, "float64")
    result = parse_result(QRRegression(intercept=True)(*problem) | {"p_values": [0.9]}, problem)
    measurement = Measurement(ReferenceSolution(problem), result)
    assert measurement.find_undefined_reason("p_values", Contract()) == expected


def test_a_sandwich_may_use_any_indicator_columns():
    A, b = np.array([[65, -2], [0, 4], [0, 0], [0, 0], [0, 0]]), np.array([0, 0, 0, 2, 1])
    labels = {"fixed_effects": np.c_[[0] * 5, [0, 0, 0, 1, 1]], "clusters": np.arange(5) // 4}
    result = SVDRegression("cluster")(A, b, **labels)
    assert not lsqcheck.judge(A, b, result, **labels).failed
    assert not lsqcheck.judge(
        A, b, result | {"covariance": np.full((2, 2), -1e-18)}, **labels
    ).failed
    assert lsqcheck.judge(A, b, result | {"covariance": np.eye(2) * 1e-6}, **labels).failed
