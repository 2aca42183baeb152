"""The declaration of a benchmark solver, and the correct solver on which faults are built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class SolverSpec:
    """`create_solver()` returns a fresh solver, so that one with state starts clean in each run.

    `cause` is what a diagnosis should name. `other_causes` are also true of the fault.
    """

    name: str
    create_solver: Callable[[], Callable[..., Any]]
    contract: dict[str, Any]
    cause: str = "unknown"
    other_causes: tuple[str, ...] = ()


def declare_solver(
    *, stateful: bool = False, cause: str = "unknown", also: str = "", **contract: Any
) -> Callable[[Any], SolverSpec]:
    """Return a decorator that makes a SolverSpec of `f(A, b)`, or if `stateful` of its factory.

    `also` lists the other true causes, separated by spaces.
    """

    def create_spec(function: Any) -> SolverSpec:
        create_solver = function if stateful else lambda: function
        return SolverSpec(function.__name__, create_solver, contract, cause, tuple(also.split()))

    return create_spec


def collect_solver_specs(*modules: Any) -> list[SolverSpec]:
    """Return the solvers that `modules` declare, in order."""
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, SolverSpec)]


def solve_by_svd(A: Any, b: Any) -> Any:
    """Return the minimum-norm solution by the SVD, with a cutoff that is safe at any size."""
    A, b = (array.astype(np.result_type(A, b, np.float32)) for array in (A, b))
    A = np.asarray_chkfinite(A)  # LAPACK can loop forever on an infinity.
    return np.linalg.lstsq(A, b, rcond=4 * max(A.shape) * float(np.finfo(A.dtype).eps))[0]
