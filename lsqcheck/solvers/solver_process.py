"""A supervised child process that exchanges messages over its standard streams.

Threads do the blocking I/O, since Windows cannot poll a pipe. The caller's thread only waits on a
queue, so it can enforce the limits and receive Ctrl-C on every system.
"""

import math
import re
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple

import psutil

from lsqcheck.solvers import resources
from lsqcheck.solvers.process_group import ProcessGroup, describe_exit_status
from lsqcheck.solvers.timeouts import CallTimer, DeadlineExceededError
from lsqcheck.worker.results import CallError

_SAMPLE_INTERVAL_SECONDS = 0.1
_MAX_LISTING_INTERVAL_SECONDS = 2.0
_EXIT_TIMEOUT_SECONDS = 2.0
_MAX_OUTPUT_BYTES = 2**27
_OUTPUT_TAIL_BYTES = 4096
_MAX_QUOTED_LENGTH = 200
# A solver may use this many times the size of a request, beyond the fixed memory limit.
_MEMORY_PER_REQUEST_BYTE = 32


class ProcessTerminatedError(Exception):
    """The process ended, or was killed, before it replied."""

    def __init__(self, error: CallError) -> None:
        super().__init__(error.message)
        self.error = error


class Timeout(NamedTuple):
    """A call times out when its timer exceeds `seconds`. `deadline` is the run's, in `time.time()`.

    An error reports `base_seconds`, since `seconds` differs between runs.
    """

    seconds: float
    base_seconds: float
    free_cpu_seconds: float = 0.0
    deadline: float = math.inf


class _ClosedPipe(NamedTuple):
    """Stands in the queue of messages when the process has closed its "input" or "output"."""

    name: str


class SolverProcess[Message]:
    """A child process that never outlives its owner.

    A message starts with `marker`, and `read_message(line, stdout)` reads it. All other output is
    only kept to be quoted in an error.
    """

    def __init__(
        self,
        command: list[str],
        variables: Mapping[str, str],
        directory: str | None,
        marker: bytes,
        read_message: Callable[[bytes, IO[bytes]], Message],
    ) -> None:
        """Start `command` in `directory` with the environment `variables`, and its I/O threads."""
        self._group = ProcessGroup()
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            process = self._group.start_process(command, env=variables, cwd=directory, **pipes)
        except BaseException:
            self._group.kill()
            raise
        self._process, self.pid = process, process.pid
        self._is_closed = False
        self._process_tree = resources.list_process_tree(self.pid)
        self._next_sample_time = time.monotonic() + _SAMPLE_INTERVAL_SECONDS
        self._output_tail, self._output_size = b"", 0
        self._outgoing: SimpleQueue[Sequence[Any] | None] = SimpleQueue()
        self._incoming: SimpleQueue[Message | _ClosedPipe] = SimpleQueue()
        self.last_duration = 0.0
        self._threads = [
            _start_thread(self._write_input, process.stdin),
            _start_thread(self._read_output, process.stdout, marker, read_message),
            _start_thread(self._read_error_output, process.stderr),
        ]

    def exchange(
        self,
        buffers: Sequence[Any],
        timeout: Timeout,
        is_reply: Callable[[Message], bool] = lambda message: True,
        close_input: bool = False,
    ) -> Message:
        """Write `buffers`, and return the first message for which `is_reply` is true.

        Raises ProcessTerminatedError if the process ends or exceeds a limit, and
        DeadlineExceededError after the deadline.
        """
        start = time.monotonic()
        next_listing_time = start + _SAMPLE_INTERVAL_SECONDS
        timer = CallTimer(start, timeout.free_cpu_seconds)
        self._output_tail, self._output_size = b"", 0
        self._outgoing.put(buffers)
        if close_input:
            self._outgoing.put(None)
        while True:
            with suppress(Empty):
                message = self._incoming.get(timeout=_SAMPLE_INTERVAL_SECONDS)
                if isinstance(message, _ClosedPipe):
                    raise self._wait_for_exit(message.name)
                if is_reply(message):
                    break
            now = time.monotonic()
            if now >= next_listing_time:
                # Listing descendants reads every process of the system, so its interval grows.
                self._process_tree = resources.list_process_tree(self.pid)
                next_listing_time = now + min(now - start, _MAX_LISTING_INTERVAL_SECONDS)
            if now >= self._next_sample_time:
                self._check_time(timer, timeout)
                self._check_memory(buffers)
        self.last_duration = timer.get_duration(time.monotonic())
        if time.monotonic() >= self._next_sample_time:
            self._check_memory(buffers)
        return message

    def close(self) -> None:
        """Kill the process and everything that it started."""
        if self._is_closed:
            return
        self._is_closed = True
        if self._process.poll() is None:  # Otherwise its pid may have been reused.
            self._process_tree += resources.list_process_tree(self.pid)
        for process in self._process_tree:  # Some may have left the group.
            with suppress(psutil.Error):
                process.kill()
        self._group.kill()
        self._process.wait()
        self._outgoing.put(None)
        for thread in self._threads:
            thread.join(_EXIT_TIMEOUT_SECONDS)

    def _check_time(self, timer: CallTimer, timeout: Timeout) -> None:
        """Update `timer`, and stop waiting if the process has ended or its time is up."""
        if self._process.poll() is not None:
            self.close()  # A descendant may be keeping the pipes open.
            self._incoming.put(_ClosedPipe("output"))  # Any last reply is ahead of this.
            return
        timer.add_sample(time.monotonic(), resources.get_cpu_seconds(self._process_tree))
        if timer.seconds > timeout.seconds:
            message = f"no answer within {timeout.base_seconds:.3g} s"
            raise self._terminate(CallError("hangs", message, "timeout", (), timeout.base_seconds))
        if time.time() > timeout.deadline:
            self.close()
            raise DeadlineExceededError
        if self._output_size >= _MAX_OUTPUT_BYTES:
            message = f"printed over {_MAX_OUTPUT_BYTES >> 20} MB without answering"
            raise self._terminate(CallError("hangs", message, "output", (), timeout.base_seconds))

    def _check_memory(self, request_buffers: Sequence[Any]) -> None:
        """Terminate the process if it exceeds the memory limit for a request of this size."""
        request_size = sum(map(len, request_buffers))
        limit = resources.get_memory_limit() + _MEMORY_PER_REQUEST_BYTE * request_size
        size = resources.measure_memory(self._process_tree, limit)
        if size > limit:
            message = f"stopped for using {size / 2**30:.1f} GB of memory"
            raise self._terminate(CallError("crashes", message, "memory"))
        self._next_sample_time = time.monotonic() + _SAMPLE_INTERVAL_SECONDS

    def _wait_for_exit(self, pipe_name: str) -> ProcessTerminatedError:
        """Return the error for a process that has closed a pipe, with its exit status if any."""
        timer = CallTimer(time.monotonic())
        while timer.seconds < _EXIT_TIMEOUT_SECONDS:
            with suppress(subprocess.TimeoutExpired):
                name, message = describe_exit_status(self._process.wait(_SAMPLE_INTERVAL_SECONDS))
                return self._terminate(CallError("crashes", message, name))
            timer.add_sample(time.monotonic(), resources.get_cpu_seconds(self._process_tree))
        message = f"closed its {pipe_name} without answering"
        return self._terminate(CallError("crashes", message, "closed"))

    def _terminate(self, error: CallError) -> ProcessTerminatedError:
        """Kill the process, and return `error` with the most relevant line that it printed."""
        self.close()
        lines = self._output_tail.decode(errors="replace").strip().splitlines()
        # After the message of an uncaught error, runtimes print a stack or their version.
        lines = [line for line in lines if re.search("error|illegal", line, re.IGNORECASE)] or lines
        if lines:
            message = f"{error.message}; it printed: {lines[-1][:_MAX_QUOTED_LENGTH]}"
            error = error._replace(message=message)
        return ProcessTerminatedError(error)

    def _write_input(self, stdin: IO[bytes]) -> None:
        """Write queued buffers to `stdin` until None is queued, and report a closed pipe."""
        try:
            with stdin:
                while (buffers := self._outgoing.get()) is not None:
                    stdin.writelines(buffers)
                    stdin.flush()
                    del buffers  # They may be views of a large matrix.
        except OSError:
            self._incoming.put(_ClosedPipe("input"))

    def _read_output(
        self, stdout: IO[bytes], marker: bytes, read_message: Callable[[bytes, IO[bytes]], Message]
    ) -> None:
        """Queue each message that `marker` starts in `stdout` until EOF, and record the rest."""
        with stdout, suppress(EOFError):
            while line := stdout.readline(_MAX_OUTPUT_BYTES):
                # Other output without a line break may come just before the marker.
                start = line.find(marker) if line.endswith(b"\n") else -1
                self._record_output(line if start < 0 else line[:start])
                if start >= 0:
                    self._incoming.put(read_message(line[start:], stdout))
        self._incoming.put(_ClosedPipe("output"))

    def _read_error_output(self, stderr: Any) -> None:
        """Record everything read from `stderr` until EOF."""
        with stderr:
            while data := stderr.read1():
                self._record_output(data)

    def _record_output(self, data: bytes) -> None:
        """Add `data` to the output's byte count, and keep the last `_OUTPUT_TAIL_BYTES` bytes."""
        self._output_size += len(data)
        self._output_tail = (self._output_tail + data[-_OUTPUT_TAIL_BYTES:])[-_OUTPUT_TAIL_BYTES:]


def _start_thread(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    """Start and return a daemon thread that runs `function(*arguments)`."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
