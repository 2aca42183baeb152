"""How long a call may take before it counts as a hang. A slow solver is not a wrong one."""

import math
from dataclasses import dataclass

from lsqcheck.worker.arguments import Request

LOAD_TIMEOUT_SECONDS = 120.0
SHORT_TIMEOUT_SECONDS = 1.0
# For a first call, and to confirm a hang. Either may include a compilation that happens only once.
LONG_TIMEOUT_SECONDS = 60.0
FIRST_CALL_CPU_SECONDS = 90.0  # The CPU time that a first call gets beyond its timeout.

# A call times out after at most this many times its timeout in wall-clock time, whatever the load.
_MAX_SLOWDOWN = 10
# A process that gets no CPU time for this long is blocked, and is not waiting for a core.
_BLOCKED_SECONDS = 0.5
# A longer gap between two samples means that the supervising process was suspended too.
_MAX_SAMPLE_GAP_SECONDS = 1.0

_PURE_PYTHON_SECONDS_PER_OPERATION = 2e-5
# An inefficient but correct solver may factor a square matrix of order max(m, n), if that fits.
_NATIVE_SECONDS_PER_OPERATION = 1e-9
_MAX_SQUARE_ORDER = 6000
_EXTRAPOLATION_MARGIN = 50
_MIN_CALL_SECONDS = 1e-3
_MAX_SIZE_ALLOWANCE_SECONDS = 3600.0
_SHORT_SIZE_ALLOWANCE_FRACTION = 0.1


class DeadlineExceededError(Exception):
    """The run's deadline passed before the call's own timeout."""


class CallTimer:
    """The time that a call has spent computing or blocked, and not waiting for a core.

    It needs only samples of CPU time. Process states would not do: on Windows and macOS, psutil
    reports a blocked process as running.
    """

    def __init__(self, now: float, free_cpu_seconds: float = 0.0) -> None:
        self._sample_time, self._cpu_seconds = now, math.inf
        self._free_cpu_seconds = free_cpu_seconds
        self._used_free_seconds = self._charged_seconds = self._idle_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The time that counts towards the timeout."""
        return self._charged_seconds + self._idle_seconds

    def add_sample(self, now: float, cpu_seconds: float) -> None:
        """Account for the time up to `now`, when the solver's total CPU time is `cpu_seconds`."""
        elapsed = min(now - self._sample_time, _MAX_SAMPLE_GAP_SECONDS)
        computed = min(cpu_seconds - self._cpu_seconds, elapsed)
        self._sample_time, self._cpu_seconds = now, cpu_seconds
        if computed <= 0:
            self._idle_seconds += elapsed
            return
        was_blocked = self._idle_seconds >= _BLOCKED_SECONDS
        self._charged_seconds += self._idle_seconds / (1 if was_blocked else _MAX_SLOWDOWN)
        self._idle_seconds = 0.0
        free = min(computed, self._free_cpu_seconds - self._used_free_seconds)
        self._used_free_seconds += free
        self._charged_seconds += max(computed - free, elapsed / _MAX_SLOWDOWN)

    def get_duration(self, now: float) -> float:
        """Return the call's duration at `now`, including its free CPU time."""
        since_sample = min(now - self._sample_time, _MAX_SAMPLE_GAP_SECONDS)
        return self.seconds + self._used_free_seconds + since_sample


@dataclass
class TimeoutPolicy:
    """The timeouts of one solver, which adapt to its speed unless `call_timeout` fixes them."""

    call_timeout: float | None
    max_duration: float = 0.0
    max_operation_count: int = 1

    def record_duration(self, request: Request, seconds: float) -> None:
        """Record that the solver answered `request` in `seconds`."""
        self.max_duration = max(self.max_duration, seconds)
        self.max_operation_count = max(self.max_operation_count, _count_operations(request))

    def get_first_call_timeout(self) -> float:
        """Return `LONG_TIMEOUT_SECONDS` plus any `call_timeout`, in seconds."""
        return LONG_TIMEOUT_SECONDS + (self.call_timeout or 0)

    def get_base_timeout(self, is_long: bool) -> float:
        """Return the part of a timeout that is the same in every run."""
        return self.call_timeout or (LONG_TIMEOUT_SECONDS if is_long else SHORT_TIMEOUT_SECONDS)

    def get_timeout(self, request: Request, is_long: bool) -> float:
        """Return the base timeout, with allowances for the slowest call and for the size."""
        if self.call_timeout:
            return self.call_timeout
        operation_count = _count_operations(request)
        growth = max(operation_count / self.max_operation_count, 1)
        size_allowance = min(
            _EXTRAPOLATION_MARGIN * growth * max(self.max_duration, _MIN_CALL_SECONDS),
            _PURE_PYTHON_SECONDS_PER_OPERATION * operation_count,
            _MAX_SIZE_ALLOWANCE_SECONDS,
        )
        order = min(max(next(iter(request.arrays.values())).shape), _MAX_SQUARE_ORDER)
        size_allowance += _NATIVE_SECONDS_PER_OPERATION * order**3
        if not is_long:
            size_allowance *= _SHORT_SIZE_ALLOWANCE_FRACTION
        return self.get_base_timeout(is_long) + 2 * self.max_duration + size_allowance


def _count_operations(request: Request) -> int:
    """Estimate the arithmetic of a direct method: m n min(m, n), and m n per right-hand side."""
    A, b, *_ = request.arrays.values()
    return int(A.size * min(A.shape[-2:]) + b.size * A.shape[-1])
