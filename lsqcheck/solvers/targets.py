"""The kinds of SOLVER: a preset, a Python function, a LAPACK driver or a command.

Everything that differs between the kinds is a member of `SolverTarget`.
"""

import inspect
import os
import tokenize
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lsqcheck.errors import UsageError
from lsqcheck.process import split_command
from lsqcheck.solvers import source_code
from lsqcheck.worker import lapack
from lsqcheck.worker.lapack_call import PRECISION_LETTERS, SIGNATURES
from lsqcheck.worker.loading import ESTIMATOR_INTERFACE, split_target
from lsqcheck.worker.presets import PRESETS
from lsqcheck.worker.presets.preset import Documentation, WorkaroundCandidate
from lsqcheck_properties.model.contract import FORM_NAMES, Contract, format_flag
from lsqcheck_properties.model.problem import Problem
from lsqcheck_reports.formatting import join_command
from lsqcheck_reports.model import SolverSpec

# These change the call itself, so a solver either accepts one or does not.
_CALL_FLAGS = (*FORM_NAMES, "sparse", "operator", "batched")
_COMMAND_PREFIX = "cmd:"
_LAPACK_SOURCE_URL = "https://github.com/Reference-LAPACK/lapack/blob/master/SRC/d{driver}.f"


class UnknownSolverError(UsageError):
    """A SOLVER has the syntax of no kind of target."""


class SolverDefaults(NamedTuple):
    """`keywords` holds contract keywords and "options", which the user's own override."""

    keywords: Mapping[str, Any] = {}
    workarounds: tuple[WorkaroundCandidate, ...] = ()
    cases: int | None = None


class SolverSource(NamedTuple):
    """How a reproducer calls a solver.

    `code` defines `solve`, to which the script passes `options`. `returns_mapping` is None if the
    type of its result is unknown. `may_exit` marks native code that can end the process.
    """

    function_name: str
    code: str = ""
    options: Mapping[str, Any] = {}
    wrapper_source: str = ""
    returns_mapping: bool | None = None
    may_exit: bool = False


class SolverTarget(ABC):
    """A SOLVER as the command line takes it."""

    kind: str  # It selects the loader in the worker.
    is_command = False
    accepts_python_options = True
    reproducer_suffix = ".py"
    needs_directory = True  # Whether it may name a file, relative to where it was configured.
    is_builtin = False  # Whether it runs only installed libraries, so that a case file may name it.
    documentation: Documentation | None = None

    def __init__(self, text: str) -> None:
        self.text = text

    def get_defaults(self, keywords: Mapping[str, Any]) -> SolverDefaults:
        """Return the defaults under the user's `keywords`, or raise UsageError if they conflict."""
        return SolverDefaults()

    def restrict_contract(self, contract: Contract) -> Contract:
        """Return `contract` without problems that the solver cannot take, whatever the flags."""
        return contract

    def get_implied_options(self, contract: Contract) -> dict[str, Any]:
        """Return the options by which the solver is told of its `contract`."""
        return {}

    def get_local_path(self, spec: SolverSpec) -> str | None:
        """Return the directory or file that a reproducer needs, unless the solver is installed."""
        return None

    @abstractmethod
    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return the code by which a reproducer calls the solver on `problem`.

        `environment` is the report's. `outputs` names the only outputs that the reproducer reads.
        """


class PresetTarget(SolverTarget):
    """A well-known solver with its documented contract, as `scipy`."""

    kind = "preset"
    needs_directory = False
    is_builtin = True

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._preset = PRESETS[text]
        self.documentation = self._preset.documentation

    def get_defaults(self, keywords: Mapping[str, Any]) -> SolverDefaults:
        """Return the defaults of the variants that `keywords` select, or raise UsageError."""
        preset = self._preset
        contract, options = dict(preset.contract), dict(preset.options)
        workarounds = preset.workarounds
        for name, variant in preset.variants.items():
            values = {**contract, **keywords}
            if not values.get(name):
                continue
            if conflict := next(filter(values.get, variant.excluded_flags), None):
                flags = f"{format_flag(name)} together with {format_flag(conflict)}"
                raise UsageError(f"{self.text} does not take {flags}")
            contract |= variant.contract
            options |= variant.options
            if variant.workarounds is not None:
                workarounds = variant.workarounds
        fixed_flags = [name for name in _CALL_FLAGS if name not in preset.variants]
        _validate_flags(self.text, fixed_flags, contract, keywords)
        _validate_covariance_type(self.text, preset.covariance_types, keywords)
        if "dtype" in contract and _is_below_float32_precision(keywords.get("rcond")):
            contract["dtype"] = [dtype for dtype in contract["dtype"] if dtype != "float32"]
        return SolverDefaults({**contract, "options": options}, workarounds, preset.cases)

    def restrict_contract(self, contract: Contract) -> Contract:
        """Return `contract` with the preset's skips and one-column limit, or raise UsageError."""
        documented = Contract.from_keywords(self._preset.contract)
        contract = contract.replace(skip=tuple(dict.fromkeys([*documented.skip, *contract.skip])))
        if documented.max_cols != 1:  # Any other size limit is only for speed.
            return contract
        if (contract.min_cols or 1) > 1:
            raise UsageError(f"{self.text} fits one column, but --min-cols is {contract.min_cols}")
        return contract.replace(max_cols=1)

    def get_implied_options(self, contract: Contract) -> dict[str, Any]:
        """Return the `covariance_type` of `contract` as an option, if the preset lists it."""
        is_robust = contract.covariance_type in self._preset.covariance_types
        return {"covariance_type": contract.covariance_type} if is_robust else {}

    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return the preset's code, specialized to `problem`, `spec.options` and `outputs`."""
        solve, argument_names = self._preset.solve, list(problem.get_arguments())
        return SolverSource(
            self._preset.function_name,
            source_code.build_preset_code(solve, argument_names, spec.options, outputs),
            returns_mapping=inspect.get_annotations(solve)["return"].startswith("dict"),
        )


class PythonTarget(SolverTarget):
    """A function or an estimator, as `module:name` or `path/file.py:name`."""

    kind = "python"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._source, self._attribute = split_target(text)
        self._is_file = self._source.endswith(".py")

    def get_local_path(self, spec: SolverSpec) -> str | None:
        """Return the absolute directory of the solver's file or local module, or else None."""
        directory = Path(spec.directory or ".")
        if self._is_file:
            return os.path.abspath((directory / self._source).parent)
        package = self._source.partition(".")[0]
        is_local = (directory / package).is_dir() or any(directory.glob(f"{package}.*"))
        return os.path.abspath(directory) if is_local else None

    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return code that imports the solver and, if it is an estimator, wraps it as `solve`."""
        variable, is_local = _get_variable_name(environment), bool(self.get_local_path(spec))
        code = source_code.build_import_code(self._source, self._attribute, variable, is_local)
        module = Path(self._source).stem if self._is_file else self._source
        return SolverSource(
            f"{module}.{self._attribute}",
            code + _build_wrapper_code(variable, problem),
            spec.options,
            self._read_wrapper(spec),
            returns_mapping=True if variable == "estimator" else None,
        )

    def _read_wrapper(self, spec: SolverSpec) -> str:
        """Return the source of the solver's file, if that is a single file of the user's."""
        filename = self._source if self._is_file else f"{self._source}.py"
        path = Path(spec.directory or ".", filename)
        with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(path) as file:
            return file.read()
        return ""


class LapackTarget(SolverTarget):
    """A driver in a shared library, as `lapack:LIBRARY:DRIVER`."""

    kind = "lapack"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        try:
            self._library, self._driver = lapack.parse_target(text)
        except ValueError as error:
            raise UsageError(str(error)) from None
        self.is_builtin = self._library in ("numpy", "scipy")
        self.documentation = Documentation(
            _LAPACK_SOURCE_URL.format(driver=self._driver),
            lapack.DRIVERS[self._driver].documented_behavior,
        )

    def get_defaults(self, keywords: Mapping[str, Any]) -> SolverDefaults:
        """Return the driver's contract and call variants, or raise UsageError on a conflict."""
        contract = lapack.DRIVERS[self._driver].contract
        _validate_flags(self.text, list(_CALL_FLAGS), contract, keywords)
        _validate_covariance_type(self.text, (), keywords)
        return SolverDefaults({**contract, "quirks": lapack.get_call_variants(self._driver)})

    def get_implied_options(self, contract: Contract) -> dict[str, Any]:
        """Return the rcond option if the driver takes it. Raise UsageError on a bad dtype."""
        for dtype in contract.dtype:
            if dtype not in PRECISION_LETTERS:
                choices = ", ".join(PRECISION_LETTERS)
                raise UsageError(f"LAPACK has no {dtype} routines: choose from {choices}")
        takes_rcond = "RCOND" in SIGNATURES[self._driver]
        return {"rcond": contract.rcond} if contract.rcond and takes_rcond else {}

    def get_local_path(self, spec: SolverSpec) -> str | None:
        """Return the library's absolute path, or None if it is a bare name and no local file."""
        path = Path(spec.directory or ".", self._library)
        return os.path.abspath(path) if os.path.dirname(self._library) or path.is_file() else None

    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return code that loads the library and calls the driver."""
        return SolverSource(
            lapack.describe_call(self._driver, problem.dtype, problem.input_format.call_variants),
            source_code.build_lapack_code(Path(self._library).name, self._driver),
            spec.options,
            returns_mapping=True,
            may_exit=True,
        )


class CommandTarget(SolverTarget):
    """A program that speaks the line protocol, as `cmd:PROGRAM ARGS`."""

    kind = "command"
    is_command = True
    accepts_python_options = False
    reproducer_suffix = ".request.txt"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        try:
            self.arguments = split_command(text.removeprefix(_COMMAND_PREFIX))
        except ValueError as error:
            raise UsageError(f"cannot read the command {text!r}: {error}") from None
        if not self.arguments:
            raise UsageError(f"cannot read the command {text!r}: it names no program")

    def get_defaults(self, keywords: Mapping[str, Any]) -> SolverDefaults:
        """Return empty defaults, or raise UsageError if `keywords` set sparse or operator."""
        for name in ("sparse", "operator"):
            if keywords.get(name):
                flag = format_flag(name)
                raise UsageError(f"{flag} passes a SciPy object, which cmd: cannot take")
        return SolverDefaults()

    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return a source without code, named by the command with its directories removed."""
        return SolverSource(join_command(map(_remove_directory, self.arguments)))


class ObjectTarget(SolverTarget):
    """A solver that was passed to the API, and that no other process can import by name."""

    kind = "object"

    def get_source(
        self,
        spec: SolverSpec,
        problem: Problem,
        environment: Mapping[str, str],
        outputs: Collection[str] | None = None,
    ) -> SolverSource:
        """Return code with a placeholder for the solver, which cannot be imported by name."""
        variable = _get_variable_name(environment)
        code = (
            f"{variable} = None  # Put the solver here.\n"
            f'assert {variable} is not None, "the solver could not be imported by name"\n'
        )
        return SolverSource(spec.name, code + _build_wrapper_code(variable, problem), spec.options)


def _get_variable_name(environment: Mapping[str, str]) -> str:
    """Return the name to which a reproducer binds a user's solver: "estimator" or "solve"."""
    return "estimator" if environment.get("interface") == ESTIMATOR_INTERFACE else "solve"


def _build_wrapper_code(variable: str, problem: Problem) -> str:
    """Return the code that defines `solve` from `variable`, or "" if that is `solve` already."""
    flags = [form.name for form in problem.forms]
    return "" if variable == "solve" else source_code.build_estimator_code(flags)


def parse_target(text: str) -> SolverTarget:
    """Return the target that a SOLVER names. Raises UsageError, or UnknownSolverError."""
    if text in PRESETS:
        return PresetTarget(text)
    if text.startswith(_COMMAND_PREFIX):
        return CommandTarget(text)
    if text.startswith(lapack.PREFIX):
        return LapackTarget(text)
    source, attribute = split_target(text)
    if source and attribute and not os.path.dirname(attribute):  # "C:\a.py" names no function.
        return PythonTarget(text)
    raise UnknownSolverError(f"unknown solver {text!r}")


def get_target(spec: SolverSpec) -> SolverTarget:
    """Return the target of a stored solver, which may be an object without a name."""
    return ObjectTarget(spec.name) if spec.target is None else parse_target(spec.target)


def _validate_flags(
    target: str, fixed_flags: list[str], contract: Mapping[str, Any], keywords: Mapping[str, Any]
) -> None:
    """Raise UsageError if `keywords` change any of the `fixed_flags` of the target's `contract`."""
    for name in fixed_flags:
        is_required = bool(contract.get(name))
        if keywords.get(name, is_required) == is_required:
            continue
        if is_required:
            raise UsageError(f"{target} cannot be called without {format_flag(name)}")
        presets_by_function = {
            preset.solve: preset_name
            for preset_name, preset in reversed(PRESETS.items())
            if preset.contract.get(name)
        }
        alternatives = ", ".join(sorted(presets_by_function.values()))
        hint = f"; presets that do include {alternatives}" if alternatives else ""
        raise UsageError(f"{target} does not take {format_flag(name)}{hint}")


def _validate_covariance_type(
    target: str, robust_types: tuple[str, ...], keywords: Mapping[str, Any]
) -> None:
    """Raise UsageError if `keywords` ask for a covariance type that the target does not offer."""
    choices = ("classical", *robust_types)
    if (chosen := keywords.get("covariance_type", "classical")) not in choices:
        raise UsageError(
            f"{target} does not take --covariance-type {chosen}; it has {', '.join(choices)}"
        )


def _is_below_float32_precision(rcond: Any) -> bool:
    """Return True for a cutoff that is too small to have any effect in float32."""
    return isinstance(rcond, float) and 0 < rcond < float(np.finfo(np.float32).eps)


def _remove_directory(argument: str) -> str:
    """Return `argument` with only the file name of an absolute path, also in `NAME=path`."""
    name, separator, value = argument.partition("=")
    if os.path.isabs(argument):
        return Path(argument).name
    return f"{name}{separator}{Path(value).name}" if os.path.isabs(value) else argument
