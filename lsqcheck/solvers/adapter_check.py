"""Testing a `cmd:` adapter, so that its mistakes are not blamed on the solver behind it."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import ResultKeyError
from lsqcheck.solvers.process_session import CommandSession
from lsqcheck.solvers.protocol import MARKER, GarbledReplyError, get_protocol_2_fields
from lsqcheck.solvers.timeouts import LONG_TIMEOUT_SECONDS
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.forms import add_neutral_forms
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract, format_flag
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution

# Numbers that need every bit, at scales where decimal places and significant digits differ.
_PROBE_VALUES = (1.2345678901234567, 0.00098765432109876543, 7654.3210987654326)
_FULL_PRECISION_TOLERANCE = 1e-15
_ROUNDING_MATCH_TOLERANCE = 4e-16
_LOOSE_CONTRACT = Contract(tolerance=1e-6)
_NO_REPLY = ("crashes", "hangs")
# A reply may take this many times as long as the program's whole first run, and this much more.
_TIMEOUT_FACTOR, _TIMEOUT_MARGIN_SECONDS = 3, 2


def check_adapter(solver: SolverUnderTest) -> None:
    """Raise a UsageError that names the adapter's mistake, if it makes a known one."""
    problem = create_smoke_problems(solver.contract)[0]
    with closing(CommandSession(solver)) as session:
        for find_mistake in (_find_protocol_mistake, _find_order_mistake, _find_precision_mistake):
            if mistake := find_mistake(session, problem):
                raise UsageError(f"the adapter {solver.spec.name} {mistake} (see docs/protocol.md)")


def _find_protocol_mistake(session: CommandSession, problem: Problem) -> str | None:
    """Describe a missing, unflushed or garbled reply, or return None."""
    # When its input ends, even a program that never flushes replies. That measures its speed.
    start = time.monotonic()
    result = session.call_once(problem, LONG_TIMEOUT_SECONDS, close_input=True)
    timeout = _TIMEOUT_FACTOR * (time.monotonic() - start) + _TIMEOUT_MARGIN_SECONDS
    session.close()
    fields = get_protocol_2_fields(session.solver.contract)
    has_failed = result.call_error and result.error_type != ResultKeyError.error_type
    if fields and has_failed and _is_version_1_answered(session.solver):
        expected = f"version 2, which {format_flag(fields[0])} needs"
        return f"answers version 1 of the protocol, but not {expected}: {result.message}"
    if result.call_error in _NO_REPLY:
        prefix = f"{MARKER}{session.version} and the request's ID"
        expected = f"a whole line on standard output that starts with {prefix}"
        return f"gave no reply ({expected}) to an easy problem: {result.message}"
    first = session.call_once(problem, timeout)
    if first.call_error == "hangs":
        return "replies only when its input ends: it must read line by line and flush each reply"
    second = session.call_once(problem.replace_arrays(b=0 * problem.b), timeout)
    if second.call_error in _NO_REPLY and first.call_error != "crashes":
        # A solver may truly fail on b = 0, so only the same problem twice is conclusive.
        session.call_once(problem, timeout)
        repeated = session.call_once(problem, timeout)
        if repeated.call_error in _NO_REPLY:
            return f"must answer every request under its own ID; the second: {repeated.message}"
    if first.call_error == "bad-shape":
        return f"breaks the protocol: {first.message}"
    if second.error_type == GarbledReplyError.error_type:
        return f"breaks the protocol: {second.message}"
    return None


def _is_version_1_answered(solver: SolverUnderTest) -> bool:
    """Return True if `solver` answers a protocol version 1 request once its stdin is closed."""
    contract = Contract(dtype=solver.contract.dtype)
    problem = create_smoke_problems(contract)[0]
    with closing(CommandSession(replace(solver, contract=contract))) as session:
        return not session.call_once(problem, LONG_TIMEOUT_SECONDS, close_input=True).call_error


def _find_order_mistake(session: CommandSession, problem: Problem) -> str | None:
    """Describe a wrong order of A's entries or of a number's bytes, or return None."""
    result = session.call(problem)
    if _is_solution(result, problem):
        return None
    if "A" in problem.arrays:
        transposed = problem.replace_arrays(A=problem.A.reshape(problem.shape[::-1]).T)
        if _is_solution(result, transposed):
            return "reads A transposed: its entries come row by row, not column by column"
    if problem.dtype == "float64":
        swapped_arrays = {
            name: array.byteswap() for name, array in problem.arrays.items() if array.dtype == float
        }
        swapped_input_result = session.call(problem.replace_arrays(**swapped_arrays))
        candidates = (swapped_input_result, _swap_bytes(result), _swap_bytes(swapped_input_result))
        if any(_is_solution(candidate, problem) for candidate in candidates):
            return "has each number's bytes in reverse: the most significant digit comes first"
    return None


def _swap_bytes(result: SolverResult) -> SolverResult:
    """Return only the x and intercept of `result`, with their byte order reversed."""
    arrays = (result.x, result.intercept)
    x, intercept = (None if array is None else array.byteswap() for array in arrays)
    return SolverResult(x, intercept)


def _find_precision_mistake(session: CommandSession, smoke_problem: Problem) -> str | None:
    """Describe a conversion that rounds numbers, or return None.

    For a 1x1 problem in which A or b is 1, x shows the very number that the solver received.
    """
    contract = session.solver.contract
    if "float64" not in contract.dtype or not contract.allows_shape(1, 1):
        return None

    def solve_scalar(A: float, b: float) -> float:
        """Return the solver's x for the 1x1 system `A` x = `b`, or NaN if it is absent or zero."""
        problem = Problem.from_system(np.array([[A]]), np.array([b]), batch=smoke_problem.batch)
        x = session.call(add_neutral_forms(problem, contract)).x
        return np.nan if x is None or not x[0] else float(x[0])

    observations = [[solve_scalar(1.0, value) for value in _PROBE_VALUES]]
    if not contract.ones_column:
        observations.append([1 / solve_scalar(value, 1.0) for value in _PROBE_VALUES])
    tolerance = max(contract.tolerance, _FULL_PRECISION_TOLERANCE)
    for received in observations:
        if np.allclose(received, _PROBE_VALUES, rtol=tolerance, atol=0):
            continue
        for conversion, rounded in _iter_roundings():
            if np.allclose(received, rounded, rtol=_ROUNDING_MATCH_TOLERANCE, atol=0):
                return f"loses digits: numbers pass through {conversion}"
    return None


def _iter_roundings() -> Iterator[tuple[str, list[float]]]:
    """Yield each lossy conversion's description, with the probe values after it."""
    rounded = [float(np.float32(value)) for value in _PROBE_VALUES]
    yield "float32 (if they should, use --dtype float32)", rounded
    for digit_count in range(1, 17):
        for style, unit in (("g", "significant digits"), ("f", "decimal places")):
            rounded = [float(f"{value:.{digit_count}{style}}") for value in _PROBE_VALUES]
            yield f"text with {digit_count} {unit}", rounded


def _is_solution(result: SolverResult, problem: Problem) -> bool:
    """Return True if x and the intercept solve `problem` to a few digits."""
    solution = SolverResult(result.x, result.intercept)
    return not judge_result(ReferenceSolution(problem), solution, _LOOSE_CONTRACT).failed
