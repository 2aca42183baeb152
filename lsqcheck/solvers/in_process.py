"""Calling a solver in this process, whose floating-point modes and exit status it shares."""

import ctypes
import os
import sys
import threading
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from lsqcheck.errors import UsageError
from lsqcheck.solvers.sessions import Call, Session, find_threadpoolctl_file
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker.calling import SolverCaller
from lsqcheck.worker.loading import LoadError, adapt_solver, describe_environment
from lsqcheck.worker.results import Reply
from lsqcheck_oracle import default_floating_point

_EXIT_MESSAGE = b"lsqcheck: the solver called exit(). Name it as a string to find the input.\n"
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
# The process that installed each active handler. A child that the solver forks may exit freely.
_owner_pids: dict[int, int] = {}


class InProcessSession(Session):
    """Calls a function with no isolation and no timeout, so that closures and debuggers work."""

    def __init__(self, solver: SolverUnderTest) -> None:
        super().__init__(solver)
        try:
            self._loaded = adapt_solver(solver.function, solver.flags)
        except LoadError as error:
            raise UsageError(f"cannot load {solver.spec.name}: {error}") from None
        self._caller = SolverCaller(self._call_function)

    def _call_function(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the solver under its own floating-point modes, with NumPy's default warnings."""
        # The error state is NumPy's default, as in a worker process.
        with use_solver_float_modes(), np.errstate(all="warn", under="ignore"):
            return self._loaded.function(*arguments, **keywords)

    def _make_call(self, call: Call) -> Reply:
        """Return the solver's reply to `call`. A native exit() ends the process with status 1."""
        with fail_on_native_exit():
            return self._caller.call(call.request, call.options)

    def _describe_environment(self) -> dict[str, str]:
        return describe_environment(self._loaded, find_threadpoolctl_file())


class _ThreadState(threading.local):
    default_modes: ExitStack | None = None  # Closing it restores the solver's modes.


_thread_state = _ThreadState()


@contextmanager
def use_default_float_modes() -> Generator[None]:
    """Run the block under the default modes, except inside `use_solver_float_modes`.

    A solver may enable flush-to-zero or change the rounding mode. It keeps its modes for its own
    calls, as it would for its users, while problems are generated and judged under the defaults.
    """
    if _thread_state.default_modes:
        yield
        return
    with ExitStack() as _thread_state.default_modes:
        try:
            _thread_state.default_modes.enter_context(default_floating_point())
            yield
        finally:
            _thread_state.default_modes = None


@contextmanager
def use_solver_float_modes() -> Generator[None]:
    """Run the block under the modes that the solver last left on this thread."""
    if default_modes := _thread_state.default_modes:
        default_modes.close()
    try:
        yield
    finally:
        if default_modes:
            default_modes.enter_context(default_floating_point())


def _handle_exit(handle: int) -> None:
    """Print an error and exit with status 1 if this process owns the exit handler `handle`."""
    if _owner_pids.get(handle) == os.getpid():
        os.write(2, _EXIT_MESSAGE)
        os._exit(1)


_EXIT_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_handle_exit)


@contextmanager
def fail_on_native_exit() -> Generator[None]:
    """Turn a call of C's `exit` within the block into status 1, where the C library is glibc.

    `exit(0)` and Fortran's STOP raise no exception, so a test run would end as a success. Only
    glibc lets the handler be removed again, and it would crash after the interpreter's shutdown.
    """
    if _libc is None or not hasattr(_libc, "gnu_get_libc_version"):
        yield
        return
    handle = ctypes.c_void_p()
    handle.value = address = ctypes.addressof(handle)  # Any unique address identifies the handler.
    _owner_pids[address] = os.getpid()
    _libc.__cxa_atexit(_EXIT_HANDLER, handle, handle)
    try:
        yield
    finally:
        del _owner_pids[address]
        _libc.__cxa_finalize(handle)  # It runs the handler, which now does nothing, and removes it.
