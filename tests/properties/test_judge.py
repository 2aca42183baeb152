from fractions import Fraction

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import lsqcheck
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.checks.verdict import CheckResult
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from tests.helpers import solve_correctly
from tests.properties.independent_rules import compute_expected_checks

EPS = 2.0**-52
LINE = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 2, 4])
LINE_X = np.array([5 / 6, 3 / 2])
TIMESTAMPS = np.array([[1, 2e9 + t] for t in range(5)]), 3.0 * np.arange(5)


def build_dummy_matrix(m, levels):
    return np.column_stack([np.ones(m), np.arange(m)[:, None] % levels == np.arange(levels)])


@pytest.mark.parametrize(
    ("A", "b", "wrong", "right", "contract"),
    [
        (build_dummy_matrix(24, 2), np.arange(24) % 7, [0, 3.75, 3], [0, 17 / 6, 8 / 3], {}),
        ([[-1, -3], [-5, -15], [4, 12]], [5, 1, -1], [3e15, -1e15], [-1 / 30, -1 / 10], {}),
        ([[0, 1]], [1], [0, 0], [0, 1], {}),
        (np.zeros((3, 2)), [1, 2, 3], [np.nan, np.nan], [0, 0], {}),
        ([[1e7, 1], [2e7, -1], [3e7, 1], [4e7, 0]], [3, 0, 5, 4], [1.13e-7, 0], [1e-7, 2], {}),
        (*TIMESTAMPS, [1.5e-18, 3e-9], [-6e9, 3], {"scale_invariant": True}),
        (np.diag([1, 2]) * 1e-20, [1e-20] * 2, [0.29, 0.59], [1, 0.5], {"tolerance": 1e-6}),
        ([[3, 3], [3, 3]], [1, 0], [8e14, -8e14], [1 / 6, 0], {}),
        ([[1e-160], [1e-160]], [1e-160, 3e-160], [1], [2], {}),
        ([[1, 1]], [2], [2, 0], [1, 1], {"min_norm": True}),
    ],
)
def test_real_faults_fail_and_their_right_answers_pass(A, b, wrong, right, contract):
    assert lsqcheck.judge(A, b, wrong, **contract).status == "fail"
    assert lsqcheck.judge(A, b, right, **contract).status == "pass"


def test_a_huge_x_does_not_excuse_itself():
    verdict = lsqcheck.judge([[3, 3], [3, 3]], [1, 0], [8e14, -8e14])
    assert verdict.checks["backward-error"].status == "pass"
    assert verdict.equivalence == "all fail"
    assert verdict.symptoms == ("wrong",)


@pytest.mark.parametrize(("ulps", "status"), [(519, "pass"), (521, "fail")])
def test_the_limit_is_sharp(ulps, status):
    """For A = b = [1], delta is 260 eps and S is 2."""
    verdict = lsqcheck.judge([[1.0]], [1.0], [1 + ulps * EPS])
    assert verdict.checks["projection"].status == status


@pytest.mark.parametrize(("factor", "is_well_posed"), [(0.99, True), (1.01, False)])
def test_well_posed_ends_where_kappa_tau_is_a_hundredth(factor, is_well_posed):
    sigma = 20 * EPS * 100 / factor
    verdict = lsqcheck.judge(np.diag([1, sigma]), [1.0, 1.0], [1, 1 / sigma])
    assert not verdict.failed
    assert bool(verdict.checks["projection"].limit) == is_well_posed


def test_where_the_rank_is_ambiguous_only_the_backward_error_is_judged():
    A, b = np.diag([1, 1e-15]), np.ones(2)
    for truncated_or_not in ([1, 0], [1, 1e15]):
        verdict = lsqcheck.judge(A, b, truncated_or_not, min_norm=True)
        assert (verdict.status, verdict.equivalence) == ("undecided", "undecided")
        assert verdict.checks["minimum-norm"].status == "undecided"
        assert (verdict.is_decided, verdict.is_conclusive) == (True, False)
        assert not verdict
    assert [check.name for check in lsqcheck.judge(A, b, [2, 0]).get_failed_checks("wrong")] == [
        "backward-error"
    ]
    forward = lsqcheck.judge(A, b, [2, 0], accuracy="forward")
    assert (forward.status, forward.is_decided) == ("undecided", False)
    assert set(forward.checks) == {"coefficients", "behaviour"}


def test_the_three_statements_can_split():
    verdict = lsqcheck.judge(*LINE, LINE_X + 1e-9)
    assert verdict.checks["minimal-residual"].status == "pass"
    assert verdict.equivalence == "split"
    assert lsqcheck.judge(*LINE, LINE_X).equivalence == "all hold"


def test_a_huge_tolerance_is_undecided_not_a_pass():
    verdict = lsqcheck.judge(*LINE, LINE_X, tolerance=0.02)
    assert (verdict.status, verdict.is_decided) == ("undecided", False)


def test_a_zero_matrix_admits_any_x_but_only_zero_has_minimum_norm():
    A, b = np.zeros((3, 2)), np.ones(3)
    assert lsqcheck.judge(A, b, [1e300, -5], tolerance=0.5).checks["projection"].status == "pass"
    assert lsqcheck.judge(A, b, [1e300, -5]).status == "pass"
    assert lsqcheck.judge(A, b, [0, 0], min_norm=True).status == "pass"
    assert lsqcheck.judge(A, b, [0, 5e-324], min_norm=True).symptoms == ("not-shortest",)


def test_for_a_zero_b_the_fit_must_be_zero():
    A, b = np.array([[1.0, 1], [2, 2]]), np.zeros(2)
    assert lsqcheck.judge(A, b, [1, -1]).status == "pass"
    assert lsqcheck.judge(A, b, [1, -1], min_norm=True).symptoms == ("not-shortest",)
    assert lsqcheck.judge(A * 1e-200, b, [1e-300, 0]).symptoms == ("wrong",)


def test_scale_invariance_decides_timestamps():
    truncated_x = solve_correctly(*TIMESTAMPS)
    assert lsqcheck.judge(*TIMESTAMPS, truncated_x).status == "undecided"
    verdict = lsqcheck.judge(*TIMESTAMPS, truncated_x, scale_invariant=True)
    assert verdict.symptoms == ("wrong",)
    assert verdict.checks["coefficients"].is_column_scaled


def test_the_column_scaled_problem_follows_the_rules_and_ignores_minimum_norm():
    A = np.array([[3, 2.0**-70], [0, 2.0**-71], [1, 0]])
    b, x, D = np.ones(3), np.array([1, 2.0**69]), np.array([4, 2.0**-70])
    result = lsqcheck.judge(A, b, x, scale_invariant=True).checks["coefficients"]
    assert result[2:4] == approx(
        compute_expected_checks(A / D, b, x * D)["coefficients"], rel=1e-6, abs=0
    )
    min_norm_x = np.array([1, 64]) / 4097
    assert lsqcheck.judge([[1.0, 64]], [1.0], min_norm_x, scale_invariant=True, min_norm=True)


def test_an_answer_that_overflows_when_scaled_is_wrong():
    A = np.array([[1e200, 1], [0, 1]])
    assert lsqcheck.judge(A, [1.0, 1], [1e200, 1], scale_invariant=True).failed


def test_each_right_hand_side_is_held_to_its_own_size():
    A, b = LINE
    B, X = np.column_stack([b, b * 1e-30]), np.column_stack([LINE_X, LINE_X * 1e-30])
    assert lsqcheck.judge(A, B, X).status == "pass"
    X[0, 1] = 0
    assert lsqcheck.judge(A, B, X).checks["projection"][1::3] == ("fail", 1)


def test_precision_follows_the_inputs():
    A, b = (array.astype(np.float32) for array in LINE)
    rounded = LINE_X.astype(np.float32)
    assert lsqcheck.judge(A, b, rounded).status == "pass"
    assert lsqcheck.judge(A, b, rounded).checks["backward-error"].limit == 268 * 2.0**-23
    assert lsqcheck.judge(A.astype(np.complex64), b, rounded).status == "pass"
    assert lsqcheck.judge(*LINE, rounded).status == "fail"
    assert lsqcheck.judge(*LINE, rounded, dtype="float32").status == "pass"
    assert lsqcheck.judge(A.astype(int), b.astype(int), rounded).status == "fail"


def test_fractions_must_be_exact():
    A, b = (array.astype(int).tolist() for array in LINE)
    x = [Fraction(5, 6), Fraction(3, 2)]
    assert lsqcheck.judge(A, b, x, min_norm=True).status == "pass"
    x[0] += Fraction(1, 10**400)
    assert lsqcheck.judge(A, b, x).equivalence == "all fail"
    assert lsqcheck.judge(A, b, LINE_X).status == "pass"
    assert lsqcheck.judge(A, b, LINE_X, dtype="rational").status == "fail"
    huge = [[Fraction(10**400), 0], [0, Fraction(1, 10**400)]]
    assert lsqcheck.judge(huge, [10**400, 1], [Fraction(1), Fraction(10**400)]).status == "pass"


@pytest.mark.parametrize(("digits", "status"), [(5.9, "pass"), (6.1, "fail")])
def test_min_digits_is_a_gate(digits, status):
    verdict = lsqcheck.judge(*LINE, LINE_X * [1 + 1e-6, 1], min_digits=digits, tolerance=1e-5)
    assert verdict.checks["digits"].status == verdict.status == status
    assert verdict.checks["digits"][2:4] == approx((1e-6, 10**-digits))


def test_digits_are_those_of_the_nearest_solution_unless_min_norm_is_required():
    assert lsqcheck.judge([[1.0, 1]], [2.0], [5, -3], min_digits=16).status == "pass"
    verdict = lsqcheck.judge([[1.0, 1]], [2.0], [5, -3], min_digits=1, min_norm=True)
    assert verdict.checks["digits"][1:3] == ("fail", 1.0)


def test_an_exact_zero_is_compared_with_the_largest_coefficient():
    verdict = lsqcheck.judge(np.eye(2), [1000j, 0], [1000j, 1e-9j], min_digits=1)
    assert verdict.checks["digits"].defect == approx(1e-12, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("result", "contract", "symptoms", "message"),
    [
        (SolverResult(LINE_X), {}, (), ""),
        (SolverResult(np.array([1, np.inf])), {}, ("non-finite",), ""),
        (SolverResult(call_error="hangs", message="late"), {}, ("hangs",), "late"),
        (SolverResult(LINE_X, mutated_arrays="A"), {}, ("mutates",), "A changed during the call"),
        (SolverResult(LINE_X, mutated_arrays="A"), {"may_overwrite": True}, (), ""),
        (
            SolverResult(-LINE_X, mutated_arrays="b"),
            {},
            ("wrong", "mutates"),
            "b changed during the call",
        ),
    ],
)
def test_behaviour(result, contract, symptoms, message):
    verdict = judge_result(
        ReferenceSolution(Problem.from_system(*LINE)), result, Contract(**contract)
    )
    assert (verdict.symptoms, verdict.message) == (symptoms, message)
    assert verdict.status == verdict.checks["behaviour"].status == ("fail" if symptoms else "pass")
    assert verdict.is_decided
    for symptom in symptoms:
        assert verdict.get_severity(symptom) > 1e9
        assert ([check.name for check in verdict.get_failed_checks(symptom)] == ["behaviour"]) == (
            symptom != "wrong"
        )
    assert verdict.get_severity("crashes") == 0


def test_a_refusal_is_neither_a_pass_nor_a_failure():
    verdict = judge_result(
        ReferenceSolution(Problem.from_system(*LINE)),
        SolverResult(call_error="unsupported", message="no"),
        Contract(),
    )
    assert (str(verdict), verdict.failed, verdict.is_decided) == ("unsupported: no", False, False)


def test_severity_is_the_worst_defect_in_limits():
    verdict = lsqcheck.judge([[1.0]], [1.0], [1 + 5200 * EPS])
    assert verdict.checks["projection"].ratio == approx(10)
    assert verdict.get_severity("wrong") == verdict.checks["backward-error"].ratio > 14
    assert verdict.checks["behaviour"].ratio == 0


def test_of_several_right_hand_sides_a_failure_outranks_undecided_which_outranks_a_pass():
    A = np.array([[1, 0], [0, 1e-9], [0, 0]])
    easy, undecided = ([1, 0, 0], [1 + 300 * EPS, 0]), ([1, 0, 1], [1, 0])
    wrong = [1, 0, 0], [1, 1]
    for columns, status in (((easy, undecided), "undecided"), ((undecided, wrong), "fail")):
        for B, X in (zip(*columns, strict=True), zip(*columns[::-1], strict=True)):
            verdict = lsqcheck.judge(A, np.transpose(B), np.transpose(X))
            assert verdict.checks["coefficients"].status == verdict.status == status


def test_a_failure_of_the_scaled_problem_overrides_a_pass():
    A, b = np.diag([1, 2.0**-30]), np.ones(2)
    x = [1 + 1e-9, 2.0**30]
    assert lsqcheck.judge(A, b, x).status == "pass"
    assert lsqcheck.judge(A, b, x, scale_invariant=True).status == "fail"
    assert (
        not lsqcheck.judge(A, b, [1, 2.0**30], scale_invariant=True)
        .checks["behaviour"]
        .is_column_scaled
    )


@pytest.mark.parametrize("A", [np.eye(2), np.zeros((2, 2))])
def test_equal_columns_need_no_scaled_problem(A):
    verdict = lsqcheck.judge(8 * A, [8.0, 8], [1, 1], scale_invariant=True)
    assert verdict.status == "pass"
    assert not any(check.is_column_scaled for check in verdict.checks.values())


def test_no_scaling_or_tolerance_loosens_fractions():
    A, x = [[1, 0], [0, Fraction(1, 3 * 10**30)]], [Fraction(1), Fraction(3 * 10**30)]
    loose = {"scale_invariant": True, "tolerance": 1e-3}
    assert lsqcheck.judge(A, [1, 1], x, **loose).status == "pass"
    assert lsqcheck.judge(A, [1, 1], [x[0] + Fraction(1, 10**9), x[1]], **loose).failed


def test_the_oracle_gets_integers_that_floats_would_round():
    A = [[2**60, 2**60 + 1], [1, 1]]  # As floats, item would be exactly singular.
    assert lsqcheck.judge(A, [1, 0], [0.0, 0.0]).checks["projection"].limit == 0


def test_exact_answers_and_zero_problems_have_no_defect():
    for A, b, x in ((np.eye(2), [1.0, 2], [1, 2]), (np.eye(2), [0.0, 0], [0, 0])):
        verdict = lsqcheck.judge(A, b, x, min_digits=16)
        assert verdict.status == "pass"
        assert verdict.checks.pop("digits").defect == 1e-16
        assert not any(check.defect for check in verdict.checks.values())
    assert lsqcheck.judge([[1.0]], [0.0], [0.25], min_digits=1).checks["digits"].defect == approx(
        0.25
    )
    assert lsqcheck.judge([[4.0]], [0.0], [0.25]).checks["projection"][2:4] == (1, 0)
    assert lsqcheck.judge([[0.0]], [2.0], [6], min_norm=True).checks["minimum-norm"].defect == 3


def test_a_residual_far_below_the_floats_is_harmless_at_any_rank():
    verdict = lsqcheck.judge(np.diag([1e300, 1e-300, 0]), [1e300, 1e-300, 0], [1, 0, 0])
    assert 0 < verdict.checks["backward-error"].defect < 1e-300


def test_a_verdict_as_text():
    assert str(lsqcheck.judge(*LINE, [np.nan, 1])) == "NaN or infinity"
    assert lsqcheck.judge(*LINE, [np.nan, 1]).equivalence == "undecided"
    lines = str(lsqcheck.judge(*LINE, LINE_X + 1e-9)).splitlines()
    assert [line[:21] for line in lines[:4]] == [
        "wrong answer",
        "  Theorem 1: split (o",
        "  ✓ minimal residual ",
        "  ✗ normal equations ",
    ]
    assert not lsqcheck.judge(*LINE, LINE_X).checks["projection"].is_column_scaled
    assert lsqcheck.judge(*LINE, LINE_X).checks["projection"].rhs_index == 0


def test_one_passed_check_of_x_is_conclusive():
    verdict = lsqcheck.judge([[1, 0], [0, 1e-9], [0, 0]], [1, 0, 1], [1, 0])
    assert (verdict.status, verdict.is_conclusive) == ("undecided", True)


@pytest.mark.parametrize("status", ["pass", "fail"])
def test_undecided_beside_agreement_is_no_split(status):
    checks = {"normal-equations": CheckResult("normal-equations", status)}
    assert lsqcheck.Verdict("undecided", checks).equivalence == "undecided"
