"""The verdict on a stream, from results that the tests construct."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.solvers.streaming import NormalEquationsFit, recompute_windows, roll_solver
from lsqcheck.solvers.conversion import parse_result
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.streams import StepStatus
from lsqcheck_properties.forms import build_problem, validate_combination
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.streams import (
    ADD_ROW,
    REMOVE_ROW,
    SOLVE,
    Schedule,
    get_step_contract,
)

ROLLING = Contract(rolling=True)


def make_stream(row_count=12, column_count=2, window=4, seed=0, **arrays):
    generator = np.random.default_rng(seed)
    A, b = generator.standard_normal((row_count, column_count)), generator.random(row_count)
    return build_problem({"A": A, "b": b, "window": window, **arrays})


def measure_result(problem, result):
    return Measurement(ReferenceSolution(problem), parse_result(result, problem))


def recompute_stream(problem):
    return recompute_windows(*problem, **problem.keywords)


def get_failed_step(measurement, contract=ROLLING):
    failure = measurement.stream.get_step_results(contract).first_failure
    return failure.step if failure else None


def test_a_window_holds_the_last_rows():
    schedule = Schedule.from_window(5, 3)
    assert [schedule.get_rows(step).tolist() for step in (1, 2, 4)] == [
        [0, 1],
        [0, 1, 2],
        [2, 3, 4],
    ]
    assert schedule.is_solved.tolist() == [False, False, True, True, True]


@given(st.lists(st.sampled_from([ADD_ROW, ADD_ROW, SOLVE, REMOVE_ROW, REMOVE_ROW + 3]), min_size=1))
def test_the_running_sums_are_those_of_each_steps_rows(calls):
    schedule, terms = Schedule.from_calls(np.array(calls)), 2 ** np.arange(len(calls), dtype=object)
    expected = [terms[schedule.get_rows(step)].sum() for step in range(len(calls))]
    assert schedule.sum_rows(terms).tolist() == expected


@pytest.mark.parametrize("step", [3, 7, 11])
def test_one_wrong_step_fails_the_stream(step):
    problem = make_stream()
    x = recompute_stream(problem)
    assert measure_result(problem, x).get_verdict(ROLLING).status == "pass"
    x[step] *= 1 + 1e-9
    measurement = measure_result(problem, x)
    assert measurement.get_verdict(ROLLING).symptoms == ("wrong",)
    assert get_failed_step(measurement) == step


def test_nan_fails_only_from_the_first_full_window():
    problem = make_stream()
    x = recompute_stream(problem)
    assert np.isnan(x[:3]).all()
    x[3] = np.nan
    assert measure_result(problem, x).get_verdict(ROLLING).symptoms == ("non-finite",)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(-16, -8), st.sampled_from(["stable", "squared"]))
def test_every_step_has_the_status_and_error_of_its_own_problem(seed, exponent, accuracy):
    generator = np.random.default_rng(seed)
    problem = make_stream(seed=seed, weights=generator.integers(1, 9, 12), ridge=seed % 2)
    problem = problem.replace_arrays(A=problem.A * [1, 10.0 ** (seed % 5)])
    x = recompute_stream(problem) * (1 + 10.0**exponent * generator.standard_normal((12, 2)))
    contract = Contract(rolling=True, weights=True, ridge=True, accuracy=accuracy)
    results = measure_result(problem, x).stream.judge_steps(contract)
    for step in range(3, 12):
        verdict = measure_result(problem.select_step(step), x[step]).get_verdict(
            get_step_contract(contract)
        )
        check = verdict.checks["coefficients"]
        assert results.statuses[step] == StepStatus[verdict.status.upper()]
        assert results.defects[step] == pytest.approx(check.defect, rel=1e-2, abs=1e-19)
        assert results.limits[step] == pytest.approx(check.limit, rel=1e-2, abs=0)


@pytest.mark.parametrize("exponent", [-800, 800])
def test_the_scale_of_a_stream_changes_no_verdict(exponent):
    problem = make_stream()
    x, scaled = recompute_stream(problem), problem.rescale(exponent, exponent)
    assert measure_result(scaled, x).get_verdict(ROLLING).status == "pass"
    assert measure_result(scaled, x * (1 + 1e-9)).get_verdict(ROLLING).failed


def test_a_removed_outlier_excuses_an_error_only_under_history_dependence():
    t = np.array([1.1, 2.2, 3e4, 3.3, 4.4, 6.6, 5.5])
    problem = build_problem({"A": t[:, None], "b": np.minimum(t, 7), "window": 3})
    measurement = measure_result(problem, roll_solver(NormalEquationsFit, *problem, window=3))
    assert get_failed_step(measurement) == 5
    assert measurement.get_verdict(ROLLING.replace(history_dependent=True)).failed
    squared = ROLLING.replace(history_dependent=True, accuracy="squared")
    assert measurement.get_verdict(squared).status == "pass"


def test_history_dependence_excuses_no_gross_error_on_rows_of_equal_size():
    problem = make_stream()
    x = recompute_stream(problem)
    x[9] *= 1 + 1e-7
    assert get_failed_step(measure_result(problem, x), ROLLING.replace(history_dependent=True)) == 9


def test_no_step_is_decided_once_history_can_make_a_window_singular():
    problem = make_stream()
    problem = problem.replace_arrays(A=problem.A * np.where(np.arange(12) == 0, 1e15, 1)[:, None])
    contract = ROLLING.replace(history_dependent=True)
    measurement = measure_result(problem, recompute_stream(problem))
    assert set(measurement.stream.get_step_results(contract).statuses[4:]) == {StepStatus.UNDECIDED}
    assert measurement.get_verdict(contract).status == "undecided"


def test_a_window_outside_the_contract_is_not_judged():
    problem = make_stream()
    problem = problem.replace_arrays(A=np.vstack([np.ones((4, 2)), problem.A[4:]]))
    x = recompute_stream(problem)
    x[3] = np.nan
    measurement, full_rank = measure_result(problem, x), ROLLING.replace(full_rank=True)
    assert measurement.get_verdict(ROLLING).failed
    assert measurement.get_verdict(full_rank).status == "pass"

    raised = Measurement(measurement.reference, SolverResult(call_error="raises"))
    assert raised.get_verdict(ROLLING).symptoms == ("raises",)
    assert raised.get_verdict(full_rank).status == "undecided"


def test_an_auxiliary_output_is_judged_at_every_step():
    problem = make_stream()
    x, rss = recompute_stream(problem), np.full(12, np.nan)
    for step in range(3, 12):
        A, b = problem.select_step(step)
        rss[step] = np.square(b - A @ x[step]).sum()
    verdict = measure_result(problem, {"x": x, "rss": rss}).get_verdict(ROLLING)
    assert verdict.checks["rss"].status == "pass"
    rss[6] *= 1.001
    measurement = measure_result(problem, {"x": x, "rss": rss})
    assert measurement.get_verdict(ROLLING).symptoms == ("wrong-extra",)
    assert get_failed_step(measurement) == 6


def test_missing_rows_are_dropped_within_their_windows():
    problem = make_stream(window=5, missing=True)
    problem = problem.replace_arrays(b=np.where(np.arange(12) % 4 == 1, np.nan, problem.b))
    contract, x = ROLLING.replace(missing=True), recompute_windows(*problem, window=5)
    assert measure_result(problem, x).get_verdict(contract).status == "pass"
    zero_filled = recompute_windows(problem.A, np.nan_to_num(problem.b), window=5)
    assert measure_result(problem, zero_filled).get_verdict(contract).failed


def test_an_initial_guess_does_not_change_the_exact_solution():
    arrays = {"A": np.array([[1.0], [2.0]]), "b": np.array([1.0, 1.0])}
    assert ReferenceSolution(build_problem({**arrays, "x0": [2.0]})).solution.x == [Fraction(3, 5)]
    with pytest.raises(ValueError, match="the limit is 8"):
        ReferenceSolution(build_problem({**arrays, "x0": [1e9]}))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rolling": True, "expanding": True}, "--rolling cannot be combined with --expanding"),
        ({"incremental": True, "bounds": True}, "--incremental cannot be combined with --bounds"),
        ({"rolling": True, "dtype": "rational"}, "--dtype rational"),
        ({"history_dependent": True}, "needs --rolling or --incremental"),
    ],
)
def test_a_combination_without_meaning_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        validate_combination(Contract.from_keywords(keywords))


def test_the_decided_condition_number_is_that_of_the_worst_window():
    problem = make_stream()
    expected = max(np.linalg.cond(problem.select_step(step).A) for step in range(3, 12))
    stream = measure_result(problem, recompute_stream(problem)).stream
    assert stream.get_max_condition(ROLLING) == pytest.approx(expected)
