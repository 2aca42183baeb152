"""The error bounds: against an independent statement, and on hard problems and loose contracts."""

import mpmath as mp
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import lsqcheck
from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.checks.error_bounds import compare_to_bound
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.checks.verdict import CheckResult
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from tests.helpers import solve_correctly
from tests.properties.independent_rules import compute_expected_checks

EPS = 2.0**-52
TIMESTAMPS = np.column_stack([np.ones(6), 1.7e9 + np.arange(6)])
VALUES = np.array([3.0, 1, 4, 1, 5, 9])


def generate_case(seed):
    """Return A and b of any shape, rank, conditioning and scale, and an x with some error."""
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 7, 2)
    k = rng.integers(1, min(m, n) + 1)
    left = rng.integers(1, 9, (m, k)) + 1j * rng.integers(-3, 4, (m, k)) * (seed % 5 == 0)
    A = (left * 2.0 ** -rng.integers(0, rng.choice([2, 20, 45]), k)) @ rng.integers(1, 9, (k, n))
    A = A if seed % 5 == 0 else A.real
    b = A @ rng.normal(size=n) + rng.normal(size=m) * rng.choice([1, 1e-6])
    x = solve_correctly(A, b) + rng.normal(size=n) * 10.0 ** rng.integers(-13, 16)
    p, q = rng.choice([0, 0, 700, -700]), rng.choice([0, 100, -100])
    return A * 2.0**p, b * 2.0 ** (p + q), x * 2.0**q


@pytest.mark.parametrize(
    "contract",
    [{}, {"accuracy": "forward"}, {"accuracy": "squared"}, {"tolerance": 1e-7}, {"rcond": 1e-5}],
    ids=str,
)
def test_every_defect_and_limit_follows_the_rules(contract):
    statuses = set()
    for seed in range(40):
        A, b, x = generate_case(seed)
        verdict = lsqcheck.judge(A, b, x, min_norm=True, **contract)
        expected = compute_expected_checks(A, b, x, **contract)
        assert {name for name, result in verdict.checks.items() if result.limit} == set(expected)
        for name, (defect, limit) in expected.items():
            result = verdict.checks[name]
            assert result.limit == approx(limit, rel=2e-3, abs=0), (seed, name)
            rounding = 4 * EPS if name == "backward-error" else 1e-70
            assert result.defect == approx(defect, rel=2e-3, abs=rounding), (seed, name)
            assert result.status == (
                "fail" if defect > limit else "undecided" if limit > 0.01 else "pass"
            )
            statuses.add(result.status)
    assert statuses >= {"pass", "fail"}


@pytest.mark.parametrize("accuracy", ["stable", "forward", "squared"])
def test_a_fit_far_worse_than_zero_is_wrong_at_any_conditioning(accuracy):
    wrong_x = np.linalg.svd(TIMESTAMPS)[2][-1] * 1e30
    verdict = lsqcheck.judge(TIMESTAMPS, VALUES, wrong_x, accuracy=accuracy)
    assert verdict.get_check_status("no-worse-than-zero") == "fail"
    assert (
        lsqcheck.judge(
            TIMESTAMPS, VALUES, solve_correctly(TIMESTAMPS, VALUES), accuracy=accuracy
        ).status
        == "undecided"
    )


def test_the_rounded_solution_is_not_blamed_however_badly_it_fits():
    A, b = np.array([[1, 1 / 3], [1e-25, 0]]), np.array([0.0, 1])
    x = lsqcheck.solve(A, b).to_numpy() * [1, 1 + 2.0**-52]
    assert abs(b - A @ x).max() > 1e6
    assert not lsqcheck.judge(A, b, x).failed


def test_a_small_error_is_caught_in_many_single_precision_rows():
    A = np.random.default_rng(0).normal(size=(12_000, 2)).astype("f")
    b = A @ np.ones(2, "f")
    assert lsqcheck.judge(A, b, [1, 1]).status == "pass"
    assert lsqcheck.judge(A, b, [1.03, 1.03]).failed


def test_a_loose_tolerance_still_decides_an_easy_problem():
    A, b = np.eye(3, 2), np.array([1.0, 1, 0])
    assert lsqcheck.judge(A, b, [1.001, 1], tolerance=1e-3).status == "pass"
    assert lsqcheck.judge(A, b, [1.25, 1.25], tolerance=1e-3).failed


@pytest.mark.parametrize(
    "keywords", [{"dtype": "float32"}, {"tolerance": 1e-4}, {"tolerance": 1e-3}], ids=str
)
def test_most_problems_of_a_loose_contract_are_decided(keywords):
    contract = Contract.from_keywords({"max_rows": 30, "max_cols": 10, **keywords})
    verdicts = [
        judge_result(reference, SolverResult(reference.exact.to_numpy()), contract)
        for reference in generate_run(contract, case_count=200)
    ]
    assert not any(verdict.failed for verdict in verdicts)
    assert 0.7 < np.mean([verdict.is_conclusive for verdict in verdicts]) < 1


@pytest.mark.parametrize(
    ("defect", "limit", "scale"),
    [
        (np.nan, 1e-9, 1),
        (0, np.nan, 1),
        (np.nan, np.nan, 1),
        (0, 1e-9, np.nan),
        (0, np.inf, np.inf),
    ],
)
def test_a_nan_defect_or_limit_is_undecided(defect, limit, scale):
    assert compare_to_bound("projection", defect, limit, scale) == CheckResult(
        "projection", "undecided"
    )


def test_a_declared_cutoff_holds_however_many_rows_there_are():
    signs = np.resize([1, -1], 16_384)
    A, b = np.column_stack([signs**2, signs / 1024]).astype("f"), (1 + signs).astype("f")
    assert not lsqcheck.judge(A, b, [1, 0]).failed
    assert lsqcheck.judge(A, b, [1, 0], rcond=1e-6).get_check_status("cutoff") == "fail"
    assert not lsqcheck.judge(A, b, [1, 1024], rcond=1e-6).failed
    assert not lsqcheck.judge(A, b, [1, 0], rcond=1e-3).failed


@pytest.mark.parametrize(("rank", "status"), [(1, "fail"), (2, "pass"), (3, "fail")])
def test_a_reported_rank_is_cut_at_the_declared_cutoff(rank, status):
    answer = {"x": [1, 1, 0], "rank": rank}
    verdict = lsqcheck.judge(np.diag([1, 1e-3, 1e-9]), [1, 1e-3, 0], answer, rcond=1e-6)
    assert verdict.get_check_status("rank") == status


def test_the_singular_values_defect_is_the_true_one():
    A = np.random.default_rng(1).normal(size=(5, 3))
    x, _, _, values = np.linalg.lstsq(A, np.ones(5))
    with mp.workdps(50):
        exact_values = mp.svd(mp.matrix(A.tolist()), compute_uv=False)
        error = float(max(abs(exact_values[i] - values[i]) for i in range(3)) / exact_values[0])
    defect = lsqcheck.judge(A, np.ones(5), {"x": x, "singular_values": values}).checks
    resolution = 4 * float(np.finfo(np.longdouble).eps)
    assert defect["singular-values"].defect == pytest.approx(error, rel=0.05, abs=resolution)
