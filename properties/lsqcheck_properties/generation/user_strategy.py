"""Problems from a user's own Hypothesis strategy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.problems import add_missing_forms, draw_input_format
from lsqcheck_properties.generation.search import StopSearch, find_minimal_example
from lsqcheck_properties.generation.shards import Shard
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import DTYPE_NAMES
from lsqcheck_properties.model.problem import Batch, Problem
from lsqcheck_properties.model.random_source import RandomSource

UserStrategy = SearchStrategy[Any]

USER_STRATEGY_FAMILY = "strategy"
# The arrays of a form that the strategy omits are seeded by this many entries of b.
_SEED_ENTRY_COUNT = 20


def generate_user_shards(
    strategy: UserStrategy, contract: Contract, seed: int, case_count: int
) -> Iterator[Shard]:
    """Yield shards of up to `case_count` distinct problems in all, or as many as `strategy` has.

    Raise a ValueError that says why, if `contract` covers none of them.
    """
    fingerprints, remaining_count = set[int](), case_count
    for index in count():
        shard_seed = f"{seed}/{index}"
        examples = _sample_examples(strategy, shard_seed, 2 * case_count + 20)
        drawn = [convert_to_problem(example, contract, shard_seed) for example in examples]
        new = {
            key: problem for problem in drawn if (key := problem.fingerprint) not in fingerprints
        }
        fingerprints.update(new)
        references = list(filter_admissible(new.values(), contract))[:remaining_count]
        problems = tuple(reference.problem for reference in references)
        if problems:
            yield Shard(seed, USER_STRATEGY_FAMILY, "", index, len(problems), problems)
        elif remaining_count == case_count:
            raise ValueError(_explain_no_problems(drawn, contract))
        remaining_count -= len(problems)
        if not (problems and remaining_count):
            return


def _sample_examples(strategy: UserStrategy, seed: str, max_count: int) -> list[Any]:
    """Return the first `max_count` examples of the search that `seed` starts, or all of them."""
    examples = []

    def record_example(value: Any) -> bool:
        examples.append(value)
        if len(examples) == max_count:
            raise StopSearch
        return False

    find_minimal_example(strategy, record_example, seed, use_local_constants=True)
    return examples


def convert_to_problem(value: Any, contract: Contract, seed: str) -> Problem:
    """Return the problem for an (A, b), an (A, b, keywords) or a Problem that a strategy drew.

    The arrays of any other form of `contract` are generated.
    """
    if isinstance(value, Problem):
        arrays = dict(value.arrays)
    elif isinstance(value, tuple | list) and len(value) in (2, 3):
        keywords = value[2] if len(value) == 3 else {}
        if not isinstance(keywords, Mapping):
            raise ValueError(
                "the third item that a strategy gives must be a dict of keywords, "
                f"not a {type(keywords).__name__}"
            )
        arrays = {"t" if contract.polynomial else "A": value[0], "b": value[1], **keywords}
    else:
        raise ValueError(f"a strategy must give (A, b), not a {type(value).__name__}")
    dtype = DTYPE_NAMES.get(np.result_type(*map(np.asarray, list(arrays.values())[:2])))
    # A cast must not drop an imaginary part.
    if dtype is None or not (dtype in contract.dtype or "complex" in dtype):
        dtype = contract.dtype[0]
    problem = build_problem(arrays, dtype, family=USER_STRATEGY_FAMILY, seed=seed)
    source = RandomSource(repr(problem.b.ravel()[:_SEED_ENTRY_COUNT].tolist()))
    problem = add_missing_forms(source, problem, contract)
    input_format = draw_input_format(source, contract.replace(skip=("layouts",)))
    batch = Batch() if contract.batched else None
    return replace(problem, input_format=input_format, batch=batch)


def _explain_no_problems(problems: Sequence[Problem], contract: Contract) -> str:
    """Return the error message for a strategy none of whose `problems` is admissible."""
    if not problems:
        return "the strategy gives no problems"
    last = problems[-1]
    shapes = ", ".join(f"{name} {array.shape}" for name, array in last.arrays.items())
    return (
        f"none of the strategy's {len(problems)} problems is within the contract "
        f"({contract.describe()}) and in range. The last is {last.dtype}, with {shapes}"
    )
