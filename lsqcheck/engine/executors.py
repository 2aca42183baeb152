"""Where tasks run: in this process, on local cores, or on the user's own executor."""

import os
import signal
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from lsqcheck.process import (
    MALLOC_VARIABLES,
    exit_with_process,
    get_worker_variables,
    raise_gc_threshold,
)
from lsqcheck.solvers.resources import get_available_memory
from lsqcheck.worker.calling import intercept_warnings
from lsqcheck_properties.generation.shapes import get_shapes_by_size_class
from lsqcheck_properties.model.contract import Contract

# Work is counted in entries of A. A smaller problem costs as much as one of the minimum size.
_MIN_ENTRIES_FOR_POOL = 1_000_000
_MIN_ENTRIES_PER_PROBLEM = 1000
_BYTES_PER_ENTRY = 400  # The judge's, the request's and the solver's copies, with room to spare.


class _DeferredFuture(Future[Any]):
    def __init__(self, task: Callable[[], Any]) -> None:
        super().__init__()
        self._task = task

    def result(self, timeout: float | None = None) -> Any:
        return self._task()


class _InlineExecutor(Executor):
    """Runs each task in the caller's thread, when its result is asked for."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return _DeferredFuture(lambda: fn(*args, **kwargs))


def get_default_job_count(domain: Contract, case_count: float) -> int:
    """Return the number of cores that memory allows, or 1 if the run is too short for a pool."""
    sizes = [[m * n for m, n in shapes] for shapes in get_shapes_by_size_class(domain).values()]
    entries_per_problem = max(min(map(fmean, sizes)), _MIN_ENTRIES_PER_PROBLEM)
    if case_count * entries_per_problem < _MIN_ENTRIES_FOR_POOL:
        return 1
    import loky

    max_jobs = get_available_memory() // (_BYTES_PER_ENTRY * max(map(max, sizes)))
    return max(min(int(loky.cpu_count()), max_jobs), 1)  # Both respect a container's limits.


@contextmanager
def open_executor(job_count: int, user_executor: Executor | None) -> Generator[Executor]:
    """Yield `user_executor` if there is one, and otherwise an executor with `job_count` workers."""
    if user_executor:
        with intercept_warnings():  # It may run on threads, where Hypothesis catches warnings too.
            yield user_executor
        return
    if job_count == 1:
        yield _InlineExecutor()
        return
    import loky  # Unlike the standard pool, it takes lambdas and needs no __main__ guard.

    pool = loky.ProcessPoolExecutor(
        job_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=get_worker_variables() | MALLOC_VARIABLES,
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int) -> None:
    raise_gc_threshold()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.
    exit_with_process(parent_pid)
