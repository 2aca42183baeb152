"""Keeps a job's sessions open from one task to the next.

An executor never tells its workers that a run is over, so an idle session closes by itself.
"""

import threading
import time
from collections.abc import Generator
from contextlib import closing, contextmanager

import numpy as np

from lsqcheck.solvers.in_process import InProcessSession
from lsqcheck.solvers.process_session import CommandSession, WorkerSession
from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems

_MAX_IDLE_SECONDS = 10.0
_CLEANUP_INTERVAL_SECONDS = 2.5
_idle_since: dict[Session, float] = {}
_lock = threading.Lock()
_cleanup_timer: threading.Timer | None = None


def open_session(solver: SolverUnderTest) -> Session:
    """Return a new session of the kind that `solver` needs. The caller must close it."""
    if solver.function is not None:
        return InProcessSession(solver)
    return CommandSession(solver) if solver.target.is_command else WorkerSession(solver)


def have_equal_smoke_results(first: SolverUnderTest, second: SolverUnderTest) -> bool:
    """Return True if both solvers return exactly the same x for a smoke problem."""
    problem = create_smoke_problems(first.contract)[0]
    with closing(open_session(first)) as session, closing(open_session(second)) as other_session:
        x, other_x = session.call(problem).x, other_session.call(problem).x
    return x is not None and other_x is not None and np.array_equal(x, other_x)


@contextmanager
def acquire_session(solver: SolverUnderTest) -> Generator[Session]:
    """Yield an idle or new session of `solver` for exclusive use, and then keep it in the pool."""
    with _lock:
        session = next((idle for idle in _idle_since if idle.solver.key == solver.key), None)
        if session:
            del _idle_since[session]
    session = session or open_session(solver)
    try:
        yield session
    except BaseException:
        session.close()
        raise
    with _lock:
        _idle_since[session] = time.monotonic()
        _schedule_cleanup()


def close_idle_sessions(solver: SolverUnderTest) -> None:
    """Close this process's idle sessions of `solver` now."""
    with _lock:
        _close_sessions([session for session in _idle_since if session.solver.key == solver.key])


def _close_sessions(sessions: list[Session]) -> None:
    """Remove each of `sessions` from the idle pool and close it."""
    for session in sessions:
        del _idle_since[session]
        session.close()


def _schedule_cleanup() -> None:
    """Start the timer that closes expired sessions, unless it is running or not needed."""
    global _cleanup_timer
    if _idle_since and _cleanup_timer is None:
        _cleanup_timer = threading.Timer(_CLEANUP_INTERVAL_SECONDS, _close_expired_sessions)
        _cleanup_timer.daemon = True
        _cleanup_timer.start()


def _close_expired_sessions() -> None:
    """Close the sessions idle for over `_MAX_IDLE_SECONDS`, and schedule the next cleanup."""
    global _cleanup_timer
    with _lock:
        expiry = time.monotonic() - _MAX_IDLE_SECONDS
        _close_sessions([session for session, since in _idle_since.items() if since < expiry])
        _cleanup_timer = None
        _schedule_cleanup()
