import subprocess
import sys
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pytest
from scipy import sparse

import lsqcheck

A, b, x = [[1, 0], [1, 1], [1, 2]], [1, 2, 4], np.array([5 / 6, 1.5])


class Bfloat16Tensor:
    """Like PyTorch's: it has no NumPy counterpart."""

    dtype = "bfloat16"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("unsupported scalar type")


@pytest.mark.parametrize(
    "answer",
    [
        x,
        list(x),
        tuple(x),
        x[:, None],
        (x, 0, 2),
        (list(x), None),
        {"x": x},
        x + 0j,
        namedtuple("Fit", "solution rank")(x, 2),
        x.astype(np.longdouble),
        np.ma.array(x),
    ],
)
def test_every_form_of_answer_is_read(answer):
    lsqcheck.assert_least_squares(A, b, answer)
    assert lsqcheck.judge(A, b, answer)


@pytest.mark.parametrize("answer", [x[None], x[:1], 1.0, None, "ab", x + 1j])
def test_a_malformed_answer_fails(answer):
    assert lsqcheck.judge(A, b, answer).symptoms == ("bad-shape",)


def test_an_unknown_key_is_an_error_that_names_it():
    with pytest.raises(ValueError, match="'Rank'"):
        lsqcheck.judge(A, b, {"x": x, "Rank": 2})


def test_a_masked_entry_is_not_finite():
    assert lsqcheck.judge(A, b, np.ma.array(x, mask=[True, False])).symptoms == ("non-finite",)


def test_the_assertion_shows_the_exact_answer():
    with pytest.raises(AssertionError) as raised:
        lsqcheck.assert_least_squares([[1, 1]], [2], [2, 0], min_norm=True)
    assert str(raised.value).splitlines() == [
        "not the minimum-norm solution",
        "  Theorem 1: all hold (of its equivalent conditions, below)",
        "  ✓ minimal residual         defect 0         allowed 1.4e-13",
        "  ✓ normal equations         defect 0         allowed 1.4e-13",
        "  ✓ fitted values (Ax = Pb)  defect 0         allowed 1.4e-13",
        "  ✓ coefficients             defect 0         allowed 1.4e-13",
        "  ✗ minimum norm             defect 1         allowed 1.4e-13",
        "  ✓ backward error           defect 0         allowed 5.9e-14",
        "  given x = [2, 0]",
        "  exact x = [1, 1]",
    ]


def test_the_assertion_shows_a_wrong_output():
    with pytest.raises(AssertionError) as raised:
        lsqcheck.assert_least_squares(A, b, {"x": x, "leverage": [1, 0.5, 0.5]})
    first_line, *_, given_line, exact_line = str(raised.value).splitlines()
    assert (first_line, given_line) == ("wrong leverage", "  given leverage = [1, 0.5, 0.5]")
    assert exact_line.startswith("  exact leverage = [0.83333")


def test_an_assertion_warns_if_rounding_is_large_beside_the_bounds():
    with pytest.warns(lsqcheck.UndecidedWarning, match="constraints"):
        lsqcheck.assert_least_squares(A, np.multiply(b, 1e14), [-5, 7], lower=0, upper=1)


def test_a_large_sparse_problem_is_judged_without_a_dense_copy():
    identity, ones = sparse.eye_array(100_000, format="csr"), np.ones(100_000)
    assert lsqcheck.judge(identity, ones, 2 * ones).failed
    with pytest.warns(lsqcheck.UndecidedWarning):
        lsqcheck.assert_least_squares(identity, ones, {"x": ones})
    with pytest.raises(ValueError, match="ridge can be judged only up to"):
        lsqcheck.judge(identity, ones, ones, ridge=1)


def test_a_rolling_fit_is_judged_at_every_step():
    A, b = np.ones((4, 1), int), np.array([1, 3, 5, 9])
    assert lsqcheck.judge(A, b, [[np.nan], [2], [4], [7]], window=2).status == "pass"
    assert lsqcheck.judge(A, b, [[1], [2], [3], [4.5]], expanding=True).status == "pass"
    with pytest.raises(AssertionError, match="wrong answer"):
        lsqcheck.assert_least_squares(A, b, [[np.nan], [2], [3], [7]], window=2)


def test_an_undecided_assertion_warns():
    with pytest.warns(lsqcheck.UndecidedWarning, match="1e\\+20"):
        lsqcheck.assert_least_squares(np.diag([1, 1e-20]), [1, 1], [1, 0])


def test_decimals_are_judged_as_they_are():
    assert lsqcheck.judge([[Decimal("0.1")], [Decimal("0.2")]], ["0.3", "0.6"], [3.0])


@pytest.mark.parametrize(
    ("arguments", "keywords", "expected_message"),
    [
        (([[np.nan]], [1], [1]), {}, "A"),
        ((A, [1, 2], x), {}, "b"),
        ((A, b, x), {"minnorm": True}, "unknown key `minnorm`"),
        ((A, b, x), {"accuracy": "good"}, "'good'"),
        ((A, b, x), {"tolerance": -1}, "tolerance"),
        (([[10**400]], [1], [0.0]), {}, "A is outside float64's range"),
        ((np.ones((1, 1), "V2"), [1.0], [1]), {}, "A has dtype"),
        (([[1.0]], Bfloat16Tensor(), [1]), {}, "b has dtype bfloat16"),
        (
            (np.multiply(A, 1e-200), np.multiply(b, 1e-200), x),
            {"weights": [1e-300] * 3},
            "A, once weighted, is outside",
        ),
        ((np.ones((1, 1), np.float16), [1], [1]), {}, "float16"),
    ],
)
def test_bad_input_is_named(arguments, keywords, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        lsqcheck.judge(*arguments, **keywords)


@pytest.mark.parametrize("module", ["lsqcheck.pytest_plugin", "lsqcheck.cli"])
def test_entry_points_import_nothing_heavy(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "hypothesis", "flint", "rich"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(lsqcheck, name) for name in dir(lsqcheck))
