"""The shrinker, with predicates in place of solvers."""

from dataclasses import replace

import numpy as np
import pytest

from lsqcheck_properties import shrinking_passes
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.generation.shards import DRAWN, Shard, generate_shard
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Batch, CallSequence
from lsqcheck_properties.shrinking import BudgetExhaustedError, shrink_failure


def create_random_problem(m, n, **arrays):
    rng = np.random.default_rng(0)
    return build_problem({"A": rng.normal(size=(m, n)), "b": rng.normal(size=m), **arrays})


def shrink_problem(problem, condition, **contract_fields):
    """Return `problem` shrunk while `condition` holds for its reference solution."""
    sequence = shrink_failure(
        CallSequence(problem),
        lambda _, reference: condition(reference),
        Contract(**contract_fields),
    )
    return sequence.problem


def generate_moderate_references(size_class, count, contract):
    """Yield those of `count` problems that have no extreme scale, and so get a search."""
    references = generate_shard(Shard(0, "random", size_class, 0, count), contract)
    return (reference for reference in references if not reference.has_extreme_scale)


def has_rank_two(reference):
    return reference.rank >= 2


@pytest.mark.parametrize("size_class", [DRAWN, "small"])
def test_hypothesis_shrinks_a_small_failure_without_the_passes(size_class, monkeypatch):
    monkeypatch.setattr(shrinking_passes, "ARRAY_PASSES", ())
    monkeypatch.setattr(shrinking_passes, "SHRINK_PASSES", ())
    references = generate_moderate_references(size_class, 30, Contract())
    largest = max((reference.problem for reference in references), key=lambda problem: problem.size)
    A, b = shrink_problem(largest, has_rank_two)
    assert A.shape == (2, 2)
    assert np.isin(A, range(-9, 10)).all()
    assert np.isin(b, range(-9, 10)).all()


def test_the_calls_of_an_incremental_solver_are_drawn_and_shrunk_by_a_state_machine(monkeypatch):
    def has_removal(reference):
        return (reference.problem.schedule.removed_rows >= 0).any()

    monkeypatch.setattr(shrinking_passes, "ARRAY_PASSES", ())
    monkeypatch.setattr(shrinking_passes, "SHRINK_PASSES", ())
    references = generate_shard(Shard(0, "random", DRAWN, 0, 12), Contract(incremental=True))
    problem = next(filter(has_removal, references)).problem
    assert problem.family == "state-machine"
    assert shrink_problem(problem, has_removal, incremental=True).size < problem.size


def test_the_passes_reduce_a_failure_that_is_too_large_for_hypothesis():
    problem = replace(create_random_problem(100, 12), family="random")
    A, b = shrink_problem(problem, lambda reference: reference.m > 32 and reference.A.any())
    assert (A.shape, np.abs(A).sum(), np.abs(b).sum()) == ((33, 1), 1, 0)


def test_shrinking_stays_within_the_contract():
    problem = replace(create_random_problem(12, 6), family="integers")
    assert shrink_problem(problem, has_rank_two, min_rows=7, min_cols=5).shape == (7, 5)


def test_the_arrays_of_a_form_are_shrunk_with_their_rows():
    problem = create_random_problem(6, 2, weights=[0.3, 1.7, 0, 2.2, 5, 0.1])
    shrunk = shrink_problem(problem, lambda reference: 0 in reference.problem.weights, weights=True)
    assert (shrunk.shape, sorted(shrunk.weights)) == ((2, 1), [0, 1])


def test_a_rolling_window_is_shortened():
    problem = create_random_problem(12, 1, window=8)
    shrunk = shrink_problem(problem, lambda reference: reference.problem.window > 2, rolling=True)
    assert shrunk.window == 3


def test_only_the_necessary_call_variant_is_kept():
    input_format = InputFormat("c+strided", "coo", ("unsorted", "duplicates"))
    shrunk = shrink_problem(
        replace(create_random_problem(4, 3), input_format=input_format),
        lambda reference: "duplicates" in reference.problem.input_format.call_variants,
        sparse=True,
    )
    assert (shrunk.input_format.layout, shrunk.input_format.call_variants) == ("c", ("duplicates",))


def test_a_batch_keeps_one_shape_and_only_the_necessary_members():
    problem = create_random_problem(4, 3)
    shrunk = shrink_problem(
        replace(problem, batch=Batch((problem.arrays,) * 4, 2)),
        lambda reference: reference.problem.batch.position > 0,
        batched=True,
    )
    assert shrunk.get_arguments()["A"].shape == (2, 1, 1)


def test_an_exhausted_budget_returns_the_best_sequence_so_far():
    accepted = []

    def accept_one(sequence, _):
        if accepted:
            raise BudgetExhaustedError
        accepted.append(sequence)
        return True

    sequence = CallSequence(replace(create_random_problem(20, 8), family="random"))
    assert shrink_failure(sequence, accept_one, Contract()) is accepted[0]
