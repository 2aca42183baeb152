"""A solver under test, with its contract: all that a job needs to call it."""

import inspect
import json
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import msgspec

from lsqcheck.errors import UsageError
from lsqcheck.solvers.targets import SolverDefaults, SolverTarget, get_target
from lsqcheck.worker.loading import is_estimator
from lsqcheck.worker.presets.preset import WorkaroundCandidate
from lsqcheck_properties.model.contract import Contract
from lsqcheck_reports.model import SolverSpec

SolverFunction = Callable[..., Any]


class PickledFunction(NamedTuple):
    """A function or an estimator to be called in a worker process, which unpickles a copy."""

    function: Any
    pickled: bytes

    @classmethod
    def from_function(cls, function: Any, module: ModuleType) -> Self:
        """Pickle `function` with `sys.path`. It may refer to a `module` outside that path."""
        import cloudpickle  # Unlike pickle, it handles lambdas and closures.

        parts = sys.path, module.__name__, module.__file__, cloudpickle.dumps(function)
        return cls(function, pickle.dumps(parts))


@dataclass(frozen=True)
class SolverUnderTest:
    """A solver with a `function` is called in the judging process, and any other in a child.

    `pickled_function` is a function for the child to call. `key` identifies the solver's sessions.
    """

    spec: SolverSpec
    contract: Contract
    function: SolverFunction | None = None
    call_timeout: float | None = None
    cases: int | None = None
    workarounds: tuple[WorkaroundCandidate, ...] = ()
    pickled_function: bytes | None = None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def from_target(
        cls,
        target: SolverTarget,
        contract: Contract,
        *,
        name: str,
        defaults: SolverDefaults,
        directory: str | Path,
        python: str | None,
        options: dict[str, Any],
        call_timeout: float | None,
    ) -> Self:
        """Return the solver that `target` names. Its paths are relative to `directory`."""
        if not target.accepts_python_options:
            python, options = None, {}
        if python and os.path.dirname(python):
            # The path is not resolved, since a virtual environment's Python is a link.
            python = os.path.abspath(python)
        _validate_options(options)
        contract = target.restrict_contract(contract)
        spec = SolverSpec(
            name=name,
            target=target.text,
            python=python,
            options=target.get_implied_options(contract) | options,
            directory=str(directory) if target.needs_directory else None,
        )
        return cls(spec, contract, None, call_timeout, defaults.cases, defaults.workarounds)

    @classmethod
    def from_function(cls, function: Any, contract: Contract, options: dict[str, Any]) -> Self:
        """Return the solver for a function or an estimator that was passed to the API."""
        if isinstance(function, PickledFunction):
            spec = describe_function(function.function, options)
            return cls(spec, contract, pickled_function=function.pickled)
        if not callable(function) and not is_estimator(function):
            raise UsageError(
                f"the solver must be a function, an estimator or a string, not {function!r}"
            )
        return cls(describe_function(function, options), contract, function)

    @cached_property
    def target(self) -> SolverTarget:
        return get_target(self.spec)

    @property
    def flags(self) -> list[str]:
        """The names of the boolean fields that are set in the contract."""
        fields = msgspec.structs.asdict(self.contract)
        return [name for name, value in fields.items() if value is True]


def describe_function(function: Any, options: dict[str, Any]) -> SolverSpec:
    """Return the name of `function`, and a target if another process can import it."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    if not name:
        return SolverSpec(name=type(function).__name__, target=None, options=options)
    target = None
    if module and getattr(sys.modules.get(module), name, None) is function:
        filename = None
        if "." not in module and inspect.isfunction(function):  # It may be in a script.
            filename = inspect.getsourcefile(inspect.unwrap(function))
        if filename and os.path.isfile(filename):
            target = f"{os.path.abspath(filename)}:{name}"
        elif module != "__main__":
            target = f"{module}:{name}"
    return SolverSpec(name=name, target=target, options=options, directory=os.getcwd())


def _validate_options(options: dict[str, Any]) -> None:
    """Raise UsageError if `options` cannot be serialized as JSON."""
    try:
        json.dumps(options)
    except TypeError as error:
        raise UsageError(f"options must be JSON values to reach a child process: {error}") from None
