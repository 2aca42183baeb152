"""The targeted search (`--hunt`): mutations of the problems that came closest to failing."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import count

from lsqcheck.engine.hill_climb import HILL_CLIMB
from lsqcheck.engine.scheduler import run_shards
from lsqcheck.engine.tasks import TaskContext, TaskResult
from lsqcheck_properties.generation.shards import MUTATION, Shard
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.targeted_search import Corpus
from lsqcheck_reports.model import TargetedSearch

_MUTATIONS_PER_SHARD = 40
_STEPS_PER_HILL_CLIMB = 200


def run_targeted_search(
    context: TaskContext,
    corpus: Corpus,
    seed: int,
    executor: Executor,
    job_count: int,
    on_result: Callable[[TaskResult], None],
) -> TargetedSearch:
    """Judge mutations of `corpus` for `context.search_seconds`, and return a summary.

    `on_result` must merge each result's corpus into `corpus`, from which the next shards come.
    """
    start_time, case_count = time.time(), 0

    def count_result(result: TaskResult) -> None:
        nonlocal case_count
        case_count += result.completed_count
        on_result(result)

    context = replace(context, deadline=start_time + context.search_seconds)
    # Few tasks are pending at once, so that each builds on what the previous ones found.
    run_shards(context, _generate_shards(corpus, seed), executor, 2 * job_count - 1, count_result)
    summary = TargetedSearch(round(time.time() - start_time, 1), case_count)
    if closest := corpus.closest:
        summary.closeness, summary.signal = closest.closeness, closest.signal
        summary.shape = closest.problem.shape
    return summary


def _generate_shards(corpus: Corpus, seed: int) -> Iterator[Shard]:
    """Yield, without end, shards that each start from one entry of the changing `corpus`."""
    source = RandomSource(f"{seed}/{MUTATION}")
    for index in count():
        if not corpus.entries:  # The solver failed or refused every problem.
            return
        _, signal, parent = corpus.choose_entry(source)
        if signal == "rank" and not parent.batch:
            yield Shard(seed, parent.family, HILL_CLIMB, index, _STEPS_PER_HILL_CLIMB, (parent,))
        else:
            yield Shard(seed, parent.family, MUTATION, index, _MUTATIONS_PER_SHARD, (parent,))
