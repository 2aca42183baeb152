"""Verdicts on a user's sparse problem that is too large for a dense array."""

import numpy as np
import pytest
import scipy.sparse

from lsqcheck_properties.large.construction import Construction
from lsqcheck_properties.large.problem import LargeProblem
from lsqcheck_properties.large.sparse_judge import is_large_sparse, judge_large_sparse
from lsqcheck_properties.model.contract import Contract


@pytest.fixture(scope="module")
def problem():
    large = LargeProblem(Construction(family="smoother", shape=(10_000, 2_500), container="csr"))
    return large.build_matrix(), large.b, large.x_exact


@pytest.mark.parametrize("scale", [1, 2.0**-500, 2.0**500, 1j])
def test_a_right_answer_is_proved_stable_and_a_wrong_one_fails(problem, scale):
    A, b, x = problem
    assert is_large_sparse(A)
    verdict = judge_large_sparse(A * scale, b / scale, x / scale / scale, Contract(), "float64")
    assert (verdict.status, verdict.checks["backward-error"].status) == ("undecided", "pass")
    assert "backward error is proved" in verdict.message
    wrong = x / scale / scale * (1 + 1e-7)
    assert judge_large_sparse(A * scale, b / scale, wrong, Contract(), "float64").failed


def test_only_the_wrong_right_hand_side_is_reported(problem):
    A, b, x = problem
    B, X = np.column_stack([b, b]), np.column_stack([x, 0 * x])
    verdict = judge_large_sparse(A, B, X, Contract(), "float64")
    assert (verdict.symptoms, verdict.checks["normal-equations"].rhs_index) == (("wrong",), 1)
    assert not judge_large_sparse(A, B, X, Contract(accuracy="squared"), "float64").failed


def test_degenerate_answers_and_matrices(problem):
    A, b, x = problem
    for answer, symptom in [(None, "bad-shape"), (x[1:], "bad-shape"), (x * np.nan, "non-finite")]:
        assert judge_large_sparse(A, b, answer, Contract(), "float64").symptoms == (symptom,)
    zero = scipy.sparse.csr_array(A.shape)
    assert not judge_large_sparse(zero, b, x, Contract(), "float64").failed


def test_a_form_is_refused_with_the_limit(problem):
    with pytest.raises(ValueError, match="ridge can be judged only up to 20,000,000 entries"):
        judge_large_sparse(*problem, Contract(), "float64", ["ridge"])
