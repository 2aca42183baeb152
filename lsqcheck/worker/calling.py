"""One call of a Python solver, with its exception, first warning and changes to its arguments."""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
import warnings
import zlib
from bdb import BdbQuit
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .arguments import NO_COPY_LAYOUT, Request, build_arguments, find_mutated_arguments
from .lapack_call import BufferOverrunError
from .results import CallError, Reply, normalize_result

MAX_MESSAGE_LENGTH = 500
_MAX_FRAME_COUNT = 4
_MAX_FRAME_LENGTH = 200
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_POISONED_BLOCK_COUNT = 32
# These concern the library's interface, and say nothing about the problem.
_IGNORED_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)


class SolverCaller:
    """Calls a solver on copies of a request's arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._previous_arguments: dict[str, Any] | None = None

    def call(self, request: Request, options: dict[str, Any]) -> Reply:
        """Call the solver with `options` as keywords. Only an interrupt propagates from it."""
        arguments = build_arguments(request, self._previous_arguments)
        is_copied = request.layout != NO_COPY_LAYOUT
        self._previous_arguments = arguments if is_copied else None
        checksums = {} if is_copied else _compute_checksums(request)
        (_, first), (_, second), *keywords = arguments.items()
        outputs, error, seconds = {}, None, 0.0
        with capture_first_warning() as captured:
            if not request.arrays["b"].size:
                poison_free_memory(request.x_shape)
            try:
                start = time.perf_counter()
                result = self._function(first, second, **dict(keywords), **options)
                seconds = time.perf_counter() - start
                outputs = normalize_result(result, request.dtype)
            except (KeyboardInterrupt, BdbQuit):
                raise
            except BaseException as exception:
                error = _classify_exception(exception)
        warning = format_exception(captured[0]) if captured else ""
        if error:
            return Reply(error=error, warning=warning)
        if is_copied:
            mutated = find_mutated_arguments(request, arguments)
        else:
            new_checksums = _compute_checksums(request)
            mutated = [name for name in checksums if new_checksums[name] != checksums[name]]
        return Reply(outputs, None, warning, " and ".join(mutated), seconds)


def _compute_checksums(request: Request) -> dict[str, int]:
    return {name: zlib.crc32(array.ravel()) for name, array in request.arrays.items()}


def poison_free_memory(shape: tuple[int, ...]) -> None:
    """Write NaN to the free blocks that the next arrays of this `shape` will occupy.

    An uninitialised result is then wrong in every call, and not only by chance.
    """
    dtypes = (np.float32, np.float64, np.complex128)
    [np.full(shape, np.nan, dtype) for dtype in dtypes for _ in range(_POISONED_BLOCK_COUNT)]


def format_exception(error: BaseException) -> str:
    """Return the class and the message of `error` on one line."""
    lines = str(error).splitlines()
    if len(str(error)) > MAX_MESSAGE_LENGTH:
        # Some libraries put an indented stack trace in the message, ahead of the cause.
        lines = [line for line in lines if line[:1].strip()] or lines
    message = " ".join(" ".join(lines).split())
    return f"{type(error).__name__}: {message}".rstrip(": ")[:MAX_MESSAGE_LENGTH]


def format_last_frames(error: BaseException) -> tuple[str, ...]:
    """Return the innermost frames of `error` outside lsqcheck, as "file:line in function: code"."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not os.path.abspath(frame.filename).startswith(_PACKAGE_DIRECTORY)
    ]
    lines = []
    for frame in frames[-_MAX_FRAME_COUNT:]:
        location = f"{_shorten_path(frame.filename)}:{frame.lineno} in {frame.name}"
        lines.append(f"{location}: {frame.line}"[:_MAX_FRAME_LENGTH] if frame.line else location)
    return tuple(lines)


def _shorten_path(filename: str) -> str:
    """Return `filename` relative to its entry of `sys.path`, since reports hold no local path."""
    directories = [entry + os.sep for entry in sys.path if filename.startswith(f"{entry}{os.sep}")]
    directories = [directory for directory in directories if directory != os.sep]
    if directories:
        return Path(filename[len(max(directories, key=len)) :]).as_posix()
    return os.path.basename(filename)


def _classify_exception(error: BaseException) -> CallError:
    if isinstance(error, NotImplementedError):
        return CallError("unsupported", " ".join(str(error).split())[:MAX_MESSAGE_LENGTH])
    if isinstance(error, BufferOverrunError):
        return CallError("overruns", str(error))
    frames = format_last_frames(error)
    if isinstance(error, SystemExit):
        return CallError("crashes", f"called sys.exit({error.code!r})", "SystemExit", frames)
    return CallError("raises", format_exception(error), type(error).__name__, frames)


class _WarningInterceptor:
    """Routes each warning to the call that runs on the warning's thread.

    `warnings.catch_warnings` changes the whole process, so overlapping uses on several threads
    restore the wrong state. Here the first user enters it, and the last one leaves it.
    """

    def __init__(self) -> None:
        self.warnings_by_thread: dict[int, list[Warning]] = {}
        self._lock = threading.Lock()
        self._exit_stack = ExitStack()
        self._user_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._user_count:
                self._original_show_warning = warnings.showwarning
                self._exit_stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always")
                warnings.showwarning = self._show_warning
            self._user_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._exit_stack.close()

    def _show_warning(self, message: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(message, _IGNORED_WARNINGS):
            return
        captured = self.warnings_by_thread.get(threading.get_ident())
        if captured is None:
            self._original_show_warning(message, *arguments, **keywords)
        elif not captured:
            captured.append(message)


_interceptor = _WarningInterceptor()


@contextmanager
def capture_first_warning() -> Generator[list[Warning]]:
    """Yield a list that receives this thread's first warning. No warning is shown or raised."""
    with _interceptor:
        captured = _interceptor.warnings_by_thread[threading.get_ident()] = []
        try:
            yield captured
        finally:
            del _interceptor.warnings_by_thread[threading.get_ident()]


@contextmanager
def intercept_warnings() -> Generator[None]:
    """Keep interception on while threads call solvers, so other `catch_warnings` nest inside it."""
    with _interceptor:
        yield
