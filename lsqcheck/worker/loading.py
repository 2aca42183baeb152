"""Loading a Python solver, and describing the environment in which it runs."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import importlib.util
import inspect
import os
import pickle
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import lapack
from .presets import PRESETS
from .streaming import replay_calls

_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn"}
ESTIMATOR_INTERFACE = "scikit-learn estimator"


class LoadError(Exception):
    """A solver cannot be loaded. The message is written for the user."""


class LoadedSolver(NamedTuple):
    """`function` takes (A, b, **keywords). `module` is the name of the module under test."""

    function: Callable[..., Any]
    module: str = ""
    environment: Mapping[str, str] = {}


def load_solver(
    kind: str, target: str, dtypes: Sequence[str], flags: Sequence[str], pickled: Any = None
) -> LoadedSolver:
    """Load the solver of a `SolverTarget`, which has this `kind` and the text `target`.

    `flags` names the boolean fields that are set in the contract. `pickled` holds the bytes of a
    solver that was given as an object; `target` is then unused.
    """
    if "sparse" in flags or "operator" in flags:
        _require_package("scipy.sparse.linalg", "scipy")
    if pickled is not None:
        return adapt_solver(_unpickle_solver(pickled.tobytes()), flags)
    if kind == "lapack":
        try:
            function, environment = lapack.load_driver(target, dtypes)
        except lapack.LibraryNotFoundError as error:
            raise LoadError(str(error)) from None
        return LoadedSolver(function, environment=environment)
    if kind == "preset":
        preset = PRESETS[target]
        _require_package(preset.module, preset.package)
        return adapt_solver(preset.solve, flags)._replace(module=preset.module)
    solver, module = import_object(target)
    if not callable(solver) and not is_estimator(solver):
        attribute = split_target(target)[1]
        raise LoadError(f"{attribute!r} is a {type(solver).__name__}, not a function")
    return adapt_solver(solver, flags)._replace(module=module)


def adapt_solver(solver: Any, flags: Sequence[str]) -> LoadedSolver:
    """Wrap `solver` as a function of (A, b, **keywords), unless it is one already."""
    module = getattr(solver, "__module__", None) or ""
    if "incremental" in flags:
        if not (hasattr(solver, "add_row") and hasattr(solver, "solve")):
            raise LoadError("--incremental needs a class with the methods add_row and solve")
        return LoadedSolver(functools.partial(replay_calls, solver), module)
    if is_estimator(solver):
        function = functools.partial(fit_estimator, solver, flags)
        return LoadedSolver(function, module, {"interface": ESTIMATOR_INTERFACE})
    return LoadedSolver(solver, module)


def is_estimator(solver: Any) -> bool:
    """Return True for a class or an instance that has a method `fit`."""
    return callable(getattr(solver, "fit", None)) and not inspect.ismodule(solver)


def fit_estimator(
    estimator: Any,
    flags: Sequence[str],
    A: Any,
    b: Any,
    weights: Any = None,
    ridge: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Fit a new copy of a scikit-learn style estimator, with the parameters that `flags` imply."""
    if isinstance(estimator, type):
        model = estimator(**options)
    else:
        model = copy.deepcopy(estimator)
        model = model.set_params(**options) if options else model
    parameters: dict[str, Any] = {"fit_intercept": "intercept" in flags}
    if "nonnegative" in flags:
        parameters["positive"] = True
    if ridge is not None:
        if not hasattr(model, "alpha") and not hasattr(model, "alphas"):
            raise TypeError(f"{type(model).__name__} has no parameter alpha to take ridge={ridge}")
        parameters.update(alpha=ridge, alphas=[ridge])
    for name, value in parameters.items():
        if hasattr(model, name) and name not in options:
            setattr(model, name, value)
    if weights is None:
        model.fit(A, b)
    else:
        model.fit(A, b, sample_weight=weights)
    return {"x": np.transpose(model.coef_), "intercept": getattr(model, "intercept_", None)}


def split_target(target: str) -> tuple[str, str]:
    """Return (module or file, attribute) of `module:name` or `path/file.py:name`."""
    source, _, attribute = target.rpartition(":")
    return source, attribute


def import_object(target: str) -> tuple[Any, str]:
    """Return the object that `module:name` or `path/file.py:name` names, and its module's name."""
    source, attribute = split_target(target)
    if source.endswith(".py"):
        path = Path(source)
        sys.path.insert(0, str(path.resolve().parent))  # As `python FILE` does.
        module = _import_file(f"_solver_{path.stem}", path)
    else:
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())  # As `python -m` does.
        module = importlib.import_module(source)
    try:
        return functools.reduce(getattr, attribute.split("."), module), module.__name__
    except AttributeError:
        raise LoadError(f"{source} has no {attribute!r}") from None


def _import_file(module_name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(module_name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise LoadError(f"there is no file {path}")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _unpickle_solver(pickled: bytes) -> Any:
    """Return the solver in a `PickledFunction`, with its `sys.path` and its module."""
    sys.path[:], module_name, filename, pickled_solver = pickle.loads(pickled)
    try:
        return pickle.loads(pickled_solver)
    except ModuleNotFoundError:  # pytest can import a test file that is not on `sys.path`.
        _import_file(module_name, Path(filename))
        return pickle.loads(pickled_solver)


def _require_package(module: str, package: str) -> None:
    """Import `module`, or raise a LoadError that says how to install `package`."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError:
        command = f"{sys.executable} -m pip install {package}"
        raise LoadError(f"it needs {package}; install it with: {command}") from None


def describe_environment(solver: LoadedSolver, threadpoolctl_file: str) -> dict[str, str]:
    """Return the versions that a bug report needs. Call it after the solver's lazy imports.

    threadpoolctl is loaded from lsqcheck's own copy, since the solver's Python may have none.
    """
    package = solver.module.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", None)
    environment = {
        "library": f"{package} {version}" if version else "",
        "imports": "" if version else _describe_imports(solver.function),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "blas": _describe_blas(_import_file("_lsqcheck_threadpoolctl", Path(threadpoolctl_file))),
        **solver.environment,
    }
    return {name: text for name, text in environment.items() if text}


def _describe_imports(function: Callable[..., Any]) -> str:
    """Return the libraries, with versions, that a user's wrapper or its module imports."""
    from importlib import metadata  # Importing it takes as long as a restart of the worker.

    modules = (
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in list(getattr(function, "__globals__", {}).values())
        if inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    )
    # These include the modules that the function imports in its own body.
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    imported = [name for name in names if name in sys.modules]
    packages = {module.partition(".")[0] for module in (*modules, *imported) if module}
    descriptions = []
    for package in sorted(packages - {"numpy", "lsqcheck"}):
        with contextlib.suppress(metadata.PackageNotFoundError):
            version = metadata.version(_DISTRIBUTION_NAMES.get(package, package))
            descriptions.append(f"{package} {version}")
    return ", ".join(descriptions)


def _describe_blas(threadpoolctl: ModuleType) -> str:
    """Return each loaded BLAS with its version, kernel and directory."""
    # threadpoolctl 3.8 does not know the name of the DLL in NumPy's wheel for Windows.
    attributes = {"filename_prefixes": ("scipy_openblas",)}
    threadpoolctl.register(type("WheelController", (threadpoolctl.OpenBLASController,), attributes))
    descriptions = []
    for library in threadpoolctl.threadpool_info():
        if library["user_api"] == "blas":
            words = [library.get(key) for key in ("internal_api", "version", "architecture")]
            directory = Path(library["filepath"]).parent.name
            descriptions.append(f"{' '.join(filter(None, words))} ({directory})")
    return ", ".join(sorted(descriptions))
