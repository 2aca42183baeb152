"""The rules by which failures become findings, with no shrinking."""

from itertools import count

import numpy as np
import pytest

from lsqcheck_properties.diagnosis import failures as failures_module
from lsqcheck_properties.diagnosis.causes import KnownCause, verify_cause
from lsqcheck_properties.triage.advice import suggest_flags
from lsqcheck_properties.triage.grouping import group_failures, group_known_failures
from lsqcheck_properties.triage.groups import iter_facts
from tests.diagnosis.fixtures import collect_store, create_experiments, solve_normal_equations
from tests.helpers import double_when_wide, solve_correctly

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def keep_example(failure, predicate):
    return failure


def create_groups(solver, **contract_keywords):
    experiments = create_experiments(solver, **{"skip": "extreme-scales"} | contract_keywords)
    store = collect_store(experiments)
    groups = group_failures(store, experiments, keep_example)
    assert sum(group.count + group.untested_count for group in groups) == store.total_count
    return groups, experiments


def round_to_float32(A, b):
    return solve_correctly(A, b).astype(np.float32)


def test_every_failure_of_a_cause_passes_its_test():
    groups, experiments = create_groups(solve_normal_equations, skip=())
    assert {group.cause_key for group in groups} >= {"rank-deficiency", "scale", "conditioning"}
    (group,) = (group for group in groups if group.cause_key == "conditioning")
    known = group.diagnosis.known_cause
    assert all(verify_cause(failure, known, experiments) for failure in group.failures)


def test_a_rare_gross_fault_comes_before_a_common_slight_one():
    def solve(A, b):
        return round_to_float32(A, b) * (-1 if A.shape == (3, 2) else 1)

    (gross, *_, slight), _ = create_groups(solve)
    assert (gross.cause_key, slight.cause_key) == ("unknown", "precision")
    assert {failure.problem.shape for failure in gross.failures} == {(3, 2)}
    assert gross.count * 5 < slight.count


def test_another_dtype_is_another_finding():
    def solve(A, b):
        return 2 * solve_correctly(A.astype(float), b.astype(float))

    groups, _ = create_groups(solve, dtype=["float64", "int64"])
    assert {group.signature.dtype for group in groups} == {"float64", "int64"}
    assert all(len({item.problem.dtype for item in group.failures}) == 1 for group in groups)


def test_another_output_is_another_finding_and_is_named():
    def solve(A, b):
        return {"x": double_when_wide(A, b), "rank": 99}

    groups, _ = create_groups(solve)
    assert [group.title for group in groups] == ["wrong answer on wide problems", "wrong rank"]


def test_exceptions_differ_by_their_traceback_but_not_by_their_numbers():
    def solve(A, b):
        if len(A) == 1:
            raise ValueError(f"bad shape {A.shape}")
        if len(A) == 2:
            raise ValueError(f"bad shape {A.shape}")
        return solve_correctly(A, b)

    groups, _ = create_groups(solve)
    row_counts = [{failure.problem.shape[0] for failure in group.failures} for group in groups]
    assert sorted(row_counts, key=min) == [{1}, {2}]
    assert {group.signature.error for group in groups} == {"ValueError: bad shape"}
    assert any("one row" in group.title for group in groups)


def test_a_constant_ratio_is_reported():
    (group, *_), experiments = create_groups(
        lambda A, b: -2 * solve_correctly(A, b), full_rank=True
    )
    assert any(
        "x is -2 times the exact" in fact for fact in iter_facts(group, experiments.contract)
    )


def test_a_ratio_that_depends_on_the_rows_is_reported_as_a_formula():
    def solve(A, b):
        x, (m, n) = solve_correctly(A, b), A.shape
        deviation = np.linalg.norm(b - A @ x) * (m - 1) / m / np.sqrt(m - n)
        return {"x": x, "standard_errors": deviation * np.linalg.norm(np.linalg.pinv(A), axis=1)}

    (group, *_), experiments = create_groups(solve, full_rank=True, overdetermined=True)
    assert group.title == "wrong standard errors"
    assert "standard_errors is (m - 1) / m times" in " ".join(
        iter_facts(group, experiments.contract)
    )


def test_advice_clears_each_finding():
    def solve(A, b):
        return double_when_wide(A, b) * (1 if b.flags.c_contiguous else 3)

    groups, experiments = create_groups(solve)
    assert suggest_flags(groups, experiments.contract) == ["--skip layouts", "--tall"]


def test_failures_past_the_memory_limit_are_counted_as_untested(monkeypatch):
    monkeypatch.setattr(failures_module, "_MAX_STORED_FAILURES", 10)
    groups, _ = create_groups(round_to_float32)
    assert groups[0].cause_key == "precision"
    assert groups[0].untested_count > groups[0].count


def test_with_no_time_the_solver_is_not_called():
    experiments = create_experiments(round_to_float32)
    store = collect_store(experiments)
    experiments.solve, experiments.deadline = lambda _: pytest.fail("the solver was called"), 0
    groups = group_failures(store, experiments, keep_example)
    assert {group.cause_key for group in groups} == {"unknown"}
    assert sum(group.count for group in groups) == store.total_count


def test_failures_that_time_left_untested_are_not_counted_under_a_cause_that_others_lack():
    def solve(A, b):
        return solve_correctly(A, b) * (1 if b.flags.c_contiguous and A.shape[1] != 2 else 3)

    def keep_example_and_expire(failure, predicate):
        if failure.problem.input_format.layout != "c" and predicate:
            experiments.solve = solve_and_expire
        return failure

    def solve_and_expire(problem):
        if next(call_numbers) == 5:
            experiments.deadline = 0
        return call_solver(problem)

    experiments = create_experiments(solve, skip="extreme-scales")
    store, call_solver, call_numbers = collect_store(experiments), experiments.solve, count()
    groups = group_failures(store, experiments, keep_example_and_expire)
    assert experiments.is_expired
    (layout,) = (group for group in groups if group.cause_key == "layout")
    assert layout.untested_count == 0
    assert sum(group.count for group in groups) == store.total_count


def test_known_failures_are_shown_with_a_fresh_experiment():
    experiments = create_experiments(round_to_float32, skip="extreme-scales")
    store = collect_store(experiments)
    (group,) = group_known_failures(store, KnownCause("precision", 1e-7), experiments, keep_example)
    assert (group.count, "float32" in group.statement) == (store.total_count, True)
