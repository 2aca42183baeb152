"""Sessions with a solver in a child process: lsqcheck's Python worker, or a `cmd:` program."""

import os
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import numpy as np

from lsqcheck import worker
from lsqcheck.errors import UsageError
from lsqcheck.process import get_worker_variables
from lsqcheck.solvers import protocol
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.solvers.resources import is_using_gpu
from lsqcheck.solvers.sessions import Call, Session, SolverStartError, find_threadpoolctl_file
from lsqcheck.solvers.solver_process import ProcessTerminatedError, SolverProcess, Timeout
from lsqcheck.solvers.targets import CommandTarget
from lsqcheck.solvers.timeouts import FIRST_CALL_CPU_SECONDS, LOAD_TIMEOUT_SECONDS, TimeoutPolicy
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker import transport
from lsqcheck.worker.results import CallError, Reply
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.problem import Problem

# A CUDA context takes up to 1 GB. Four jobs and the main process leave 3 GB of an 8 GB card free.
_MAX_GPU_JOBS = 4
# A solver may compile again for each new shape, dtype or layout, in this many first calls' time.
_RECOMPILATION_FACTOR = 3
_DEADLINE_GRACE_SECONDS = 1.0
_LOAD_TIMEOUT = Timeout(LOAD_TIMEOUT_SECONDS, LOAD_TIMEOUT_SECONDS)


class ProcessSession[Message](Session):
    """Applies timeouts to a solver in a child process, and restarts it after a crash or a hang."""

    def __init__(self, solver: SolverUnderTest) -> None:
        super().__init__(solver)
        self._process: SolverProcess[Message] | None = None
        self._timeout_policy = TimeoutPolicy(solver.call_timeout)
        self._last_duration = self._first_call_duration = 0.0
        self._seen_signatures: set[object] = set()
        self._has_stalled = False

    def close(self) -> None:
        """Close the session and terminate its child process, if it has one."""
        super().close()
        self._seen_signatures.clear()
        if self._process:
            self._process.close()
            self._process = None

    def _make_first_call(self, call: Call) -> Reply:
        """Make `call` with the first-call timeout, and limit `max_jobs` if it uses a GPU."""
        seconds = self._timeout_policy.get_first_call_timeout()
        reply = self._exchange(call, Timeout(seconds, seconds, FIRST_CALL_CPU_SECONDS))
        self._first_call_duration = self._last_duration
        if self._process and not self.environment and is_using_gpu(self._process.pid):
            self.max_jobs = _MAX_GPU_JOBS
        return reply

    def _make_call(self, call: Call) -> Reply:
        """Make the call. If it times out, repeat it in a new process before reporting a hang.

        A solver that stalls only now and then would always pass the repetition. So once it has been
        seen to stall, a single call with the long timeout decides.
        """
        is_conclusive = self._has_stalled and call.long_timeout
        reply = self._make_timed_call(call, is_long=is_conclusive)
        if reply.error and _is_hang(reply) and not is_conclusive:
            try:
                self.start()
            except SolverStartError:
                return reply
            short_seconds = reply.error.timeout_seconds
            # A short run must not pass because it lacked the time to confirm a hang.
            extension = 2 * self._timeout_policy.get_base_timeout(call.long_timeout)
            call = call._replace(deadline=call.deadline + extension)
            reply = self._make_timed_call(call, is_long=call.long_timeout)
            self._has_stalled |= not _is_hang(reply) and self._last_duration < short_seconds / 2
        self.has_hung |= _is_hang(reply)
        return reply

    def _make_timed_call(self, call: Call, is_long: bool) -> Reply:
        """Make the call under the policy's timeout, and record its duration."""
        request, policy = call.request, self._timeout_policy
        seconds = policy.get_timeout(request, is_long)
        signature = request.arrays["b"].shape, request.dtype, request[1:]
        if signature not in self._seen_signatures:
            self._seen_signatures.add(signature)
            seconds += _RECOMPILATION_FACTOR * self._first_call_duration
        deadline = call.deadline + _DEADLINE_GRACE_SECONDS
        timeout = Timeout(seconds, policy.get_base_timeout(is_long), deadline=deadline)
        reply = self._exchange(call, timeout)
        if not _is_hang(reply):
            policy.record_duration(request, self._last_duration)
        return reply

    def _exchange(self, call: Call, timeout: Timeout) -> Reply:
        """Send `call`, starting the process if needed, and return its reply or its termination."""
        try:
            if self._process is None:
                self._start_process()
            assert self._process is not None
            reply = self._send_call(self._process, call, timeout)
        except ProcessTerminatedError as exception:
            self.close()
            return Reply(error=exception.error)
        except BaseException:  # After an interrupt, the process is part way through a request.
            self.close()
            raise
        self._last_duration = self._process.last_duration
        return reply

    def _spawn(
        self, command: list[str], marker: bytes, read_message: Callable[[bytes, IO[bytes]], Message]
    ) -> SolverProcess[Message]:
        """Start `command` in the solver's directory, as this session's process."""
        directory = self.solver.spec.directory
        directory = directory if directory and os.path.isdir(directory) else None
        program, *arguments = command
        # Windows would look for a relative path in our directory, and would add only ".exe" to it.
        path = os.path.join(directory or "", program) if os.path.dirname(program) else program
        command = [shutil.which(path) or path, *arguments]
        variables = {**os.environ, **get_worker_variables()}
        try:
            self._process = SolverProcess(command, variables, directory, marker, read_message)
        except OSError as error:
            raise UsageError(f"cannot start {program}: {error.strerror}") from None
        return self._process

    @abstractmethod
    def _start_process(self) -> None:
        """Start the process, or raise a UsageError."""

    @abstractmethod
    def _send_call(self, process: SolverProcess[Message], call: Call, timeout: Timeout) -> Reply:
        """Encode `call`, and decode the reply of `process`."""


class WorkerSession(ProcessSession[transport.Message]):
    """Calls a Python solver in the worker, under any interpreter."""

    def _start_process(self) -> None:
        """Start the Python worker and load the solver in it, or raise UsageError."""
        solver, python = self.solver, self.solver.spec.python
        command = [python or sys.executable, os.path.dirname(worker.__file__)]
        process = self._spawn(command, transport.MARKER, transport.read_message)
        fields = {
            "kind": solver.target.kind,
            "target": solver.target.text,
            "dtypes": solver.contract.dtype,
            "flags": solver.flags,
        }
        pickled = solver.pickled_function
        arrays = {"pickled": np.frombuffer(pickled, np.uint8)} if pickled else {}
        try:
            message = process.exchange(transport.encode_message(fields, arrays), _LOAD_TIMEOUT)
            cause = message.fields.get("error")
        except ProcessTerminatedError as error:
            cause = f"{python or 'Python'} {error}"
        if cause:
            raise UsageError(f"cannot load {solver.spec.name}: {cause}")

    def _send_call(
        self, process: SolverProcess[transport.Message], call: Call, timeout: Timeout
    ) -> Reply:
        """Send `call` to the worker `process`, and wait up to `timeout` for its reply."""
        fields = {"command": "call", "request": call.request[1:], "options": call.options}
        message = process.exchange(transport.encode_message(fields, call.request.arrays), timeout)
        error = message.fields.pop("error")
        return Reply(message.arrays, CallError(*error) if error else None, **message.fields)

    def _describe_environment(self) -> dict[str, str]:
        """Return the worker's description of its environment, or {} if it has terminated."""
        assert self._process is not None
        fields = {"command": "describe", "threadpoolctl_file": find_threadpoolctl_file()}
        buffers = transport.encode_message(fields, {})
        with suppress(ProcessTerminatedError):  # The next call reports that.
            return self._process.exchange(buffers, _LOAD_TIMEOUT).fields
        return {}


class CommandSession(ProcessSession[str]):
    """Calls a program through the line protocol."""

    def __init__(self, solver: SolverUnderTest) -> None:
        super().__init__(solver)
        self.version = protocol.select_version(solver.contract)
        self._request_id = 0
        self._greetings: dict[str, str] = {}
        self._closes_input = False

    def call_once(
        self, problem: Problem, seconds: float, close_input: bool = False
    ) -> SolverResult:
        """Make one call with no smoke problem before it, and optionally end the program's input."""
        self._closes_input = close_input
        try:
            reply = self._exchange(Call(build_request(problem), {}), Timeout(seconds, seconds))
        finally:
            self._closes_input = False
        return convert_reply(reply, problem)

    def _start_process(self) -> None:
        """Start the solver's command, and reset the request ID."""
        target = self.solver.target
        assert isinstance(target, CommandTarget)
        self._request_id = 0
        self._spawn(target.arguments, protocol.MARKER.encode(), _decode_line)

    def _send_call(self, process: SolverProcess[str], call: Call, timeout: Timeout) -> Reply:
        """Send `call` to `process` under a new request ID, and return the reply with that ID."""
        self._request_id += 1
        prefix = protocol.format_prefix(self.version, self._request_id)

        def is_reply(line: str) -> bool:
            """Record any greeting in `line`, and return True if it replies to this request."""
            self._greetings |= protocol.decode_greeting(line)
            return prefix in line

        request = protocol.encode_request(self._request_id, call.request, self.version)
        line = process.exchange([request], timeout, is_reply, self._closes_input)
        reply = protocol.decode_reply(line.partition(prefix)[2], call.request)
        return reply._replace(seconds=process.last_duration)

    def _describe_environment(self) -> dict[str, str]:
        """Return the fields of the greeting lines that the command has printed."""
        return dict(self._greetings)


def _decode_line(line: bytes, stream: Any) -> str:
    """Return `line` decoded as UTF-8, with invalid bytes replaced. `stream` is unused."""
    return line.decode(errors="replace")


def _is_hang(reply: Reply) -> bool:
    """Return True if `reply` holds an error of kind "hangs"."""
    return reply.error is not None and reply.error.kind == "hangs"
