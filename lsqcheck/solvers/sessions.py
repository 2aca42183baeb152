"""A session calls one solver repeatedly, wherever that solver runs."""

import importlib.util
import math
import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import ResultKeyError, build_request, convert_reply
from lsqcheck.solvers.timeouts import DeadlineExceededError
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker.arguments import Request
from lsqcheck.worker.results import CallError, Reply
from lsqcheck_properties.forms import FORMS
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import format_flag
from lsqcheck_properties.model.problem import Problem


class SolverStartError(UsageError):
    """The solver loads, but answers none of the smoke problems. `call_error` is how it failed."""

    def __init__(self, message: str, call_error: str | None = None) -> None:
        super().__init__(message)
        self.call_error = call_error


class Call(NamedTuple):
    """A request, with the solver's options and the run's deadline in `time.time()`."""

    request: Request
    options: dict[str, Any]
    deadline: float = math.inf
    long_timeout: bool = True


class _BatchReply(NamedTuple):
    """The reply to a batch, and the position of the member for which it was last used."""

    request: Request
    options: dict[str, Any] | None
    position: int
    reply: Reply


class Session(ABC):
    """Calls a solver, and turns whatever it does into a result.

    After `start`, `environment` has the solver's versions, and `max_jobs` is the number of copies
    of it that may run by default, if that is limited.
    """

    def __init__(self, solver: SolverUnderTest) -> None:
        self.solver = solver
        self.environment: dict[str, str] = {}
        self.max_jobs: int | None = None
        self.has_hung = False
        self._is_started = False
        self._batch_reply: _BatchReply | None = None

    def call(
        self,
        problem: Problem,
        deadline: float = math.inf,
        *,
        long_timeout: bool = True,
        options: dict[str, Any] | None = None,
    ) -> SolverResult:
        """Return the solver's result for `problem`. The members of a batch share one call."""
        request = build_request(problem)
        reply = self._find_batch_reply(problem, request, options)
        if reply is None:
            reply = self.call_request(request, deadline, long_timeout=long_timeout, options=options)
        batch = problem.batch
        self._batch_reply = _BatchReply(request, options, batch.position, reply) if batch else None
        return convert_reply(reply, problem)

    def call_request(
        self,
        request: Request,
        deadline: float = math.inf,
        *,
        long_timeout: bool = True,
        options: dict[str, Any] | None = None,
    ) -> Reply:
        """Return the solver's reply, or raise DeadlineExceededError after `deadline`.

        Without `long_timeout`, a hang gets only a short wait. `options` amend the solver's own.
        """
        if time.time() > deadline:
            raise DeadlineExceededError
        try:
            self.start()
        except SolverStartError as error:  # It has answered before, so it is flaky, not misused.
            return Reply(error=CallError("crashes", str(error)))
        options = self.solver.spec.options | (options or {})
        return self._make_call(Call(request, options, deadline, long_timeout))

    def start(self) -> None:
        """Load the solver and have it answer one smoke problem, or raise a UsageError."""
        if self._is_started:
            return
        spec = self.solver.spec
        for problem in create_smoke_problems(self.solver.contract):
            reply = self._make_first_call(Call(build_request(problem), spec.options))
            result = convert_reply(reply, problem)
            if (result.call_error, result.error_type) == ("bad-shape", ResultKeyError.error_type):
                self.close()
                raise SolverStartError(f"cannot judge {spec.name}: {result.message}")
            if result.call_error not in ("raises", "crashes", "hangs"):
                self._is_started = True
                self.environment = self.environment or self._describe_environment()
                return
            if result.call_error == "hangs":
                break
        self.close()
        m, n = problem.shape
        hint = _suggest_flags(result, problem)
        raise SolverStartError(
            f"cannot call {spec.name}, even on an easy {m}x{n} problem: {result.message}{hint}",
            result.call_error,
        )

    def close(self) -> None:
        """Discard the solver's state, as far as possible. The next call starts it again."""
        self._is_started, self._batch_reply = False, None

    def _find_batch_reply(
        self, problem: Problem, request: Request, options: dict[str, Any] | None
    ) -> Reply | None:
        """Return the last reply, if `problem` is a later member of the same batch."""
        last = self._batch_reply
        if last is None or problem.batch is None or problem.batch.position <= last.position:
            return None
        is_same_call = options == last.options and _is_same_request(request, last.request)
        return last.reply if is_same_call else None

    def _make_first_call(self, call: Call) -> Reply:
        """Make the first call after a start, which may be slow."""
        return self._make_call(call)

    @abstractmethod
    def _make_call(self, call: Call) -> Reply:
        """Make one call of a solver that has been started."""

    @abstractmethod
    def _describe_environment(self) -> dict[str, str]:
        """Return the versions of what the solver has loaded."""


def find_threadpoolctl_file() -> str:
    """Return the path of threadpoolctl, a single file that a worker loads to detect its BLAS."""
    spec = importlib.util.find_spec("threadpoolctl")
    assert spec is not None
    return str(spec.origin)


def _suggest_flags(result: SolverResult, problem: Problem) -> str:
    """Return a hint if a TypeError names a missing argument that a form would pass."""
    flags = [
        format_flag(form.name)
        for form in FORMS.values()
        if not problem.has_form(form.name)
        and any(repr(name) in result.message for name in form.arrays)
    ]
    is_missing_argument = flags and result.error_type == "TypeError"
    return f" (does it need {' '.join(flags)}?)" if is_missing_argument else ""


def _is_same_request(first: Request, second: Request) -> bool:
    """Return True if the requests have equal fields, dtypes and entries, with NaN equal to NaN."""
    if first._replace(arrays={}) != second._replace(arrays={}):
        return False
    return list(first.arrays) == list(second.arrays) and all(
        array.dtype == other.dtype and np.array_equal(array, other, array.dtype.kind in "fc")
        for array, other in zip(first.arrays.values(), second.arrays.values(), strict=True)
    )
