"""Submitting tasks to an executor, and delivering their results in the plan's order."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain, islice

from lsqcheck.engine.tasks import Task, TaskContext, TaskResult, WorkItem, run_task
from lsqcheck_properties.generation.shards import Shard
from lsqcheck_properties.triage.crash_filter import CrashFilter

_MAX_TASK_CASES = 40
_MAX_TASK_SHARDS = 6
# After a crash or a hang, few tasks are pending at first, so that each learns from the last.
_MIN_WINDOW_AFTER_CRASH = 3
_MAX_WINDOW_AFTER_CRASH = 64
_TASKS_PER_WINDOW_INCREMENT = 16

PendingTasks = deque[tuple[Task, Future[TaskResult]]]


def run_shards(
    context: TaskContext,
    work: Iterable[WorkItem],
    executor: Executor,
    window: int,
    deliver: Callable[[TaskResult], None],
) -> None:
    """Run `work`, and call `deliver` with each result in order, whatever the executor.

    At most `window` tasks are pending, which bounds the memory. After the first crash or hang, the
    window follows a fixed schedule, so each task gets the same crash filters on any executor.
    """
    tasks: Iterator[Task] = map(Task, _group_work_items(work))
    crash_filters: list[CrashFilter] = []
    pending: PendingTasks = deque()
    tasks_since_crash = 0
    try:
        while True:
            if time.time() < context.deadline:
                for task in islice(tasks, window - len(pending)):
                    copies = [crash_filter.copy() for crash_filter in crash_filters]
                    pending.append((task, executor.submit(run_task, context, task, copies)))
            if not pending:
                return
            task, future = pending.popleft()
            deliver(result := future.result())
            if context.fail_fast and result.has_new_failure:
                return
            if not crash_filters and any(result.observations):
                crash_filters = [CrashFilter() for _ in context.solvers]
                remainder = Task(task.work, result.completed_count)
                tasks = chain([remainder], _cancel_tasks(pending), tasks)
            if crash_filters:
                for crash_filter, observations in zip(
                    crash_filters, result.observations, strict=True
                ):
                    for observation in observations:
                        crash_filter.add_observation(observation)
                increment = tasks_since_crash // _TASKS_PER_WINDOW_INCREMENT
                window = min(_MIN_WINDOW_AFTER_CRASH + increment, _MAX_WINDOW_AFTER_CRASH)
                tasks_since_crash += 1
    finally:
        _cancel_tasks(pending)


def _cancel_tasks(pending: PendingTasks) -> list[Task]:
    """Cancel and remove every pending task, and return them in order."""
    tasks = [task for task, _ in pending]
    while pending:
        _, future = pending.pop()
        future.cancel()
    return tasks


def _group_work_items(work: Iterable[WorkItem]) -> Iterator[list[WorkItem]]:
    """Yield the items in groups, so that short shards share the cost of a round trip."""
    group: list[WorkItem] = []
    case_count = 0
    for item in work:
        group.append(item)
        case_count += item.size if isinstance(item, Shard) else _MAX_TASK_CASES
        if case_count >= _MAX_TASK_CASES or len(group) == _MAX_TASK_SHARDS:
            yield group
            group, case_count = [], 0
    if group:
        yield group
