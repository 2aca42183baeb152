"""The `[tool.lsqcheck]` table of pyproject.toml, and the validation of all settings."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lsqcheck.errors import UsageError
from lsqcheck_properties.forms import validate_combination
from lsqcheck_properties.model.contract import Contract, PositiveInt, format_validation_error

Seconds = Annotated[float, msgspec.Meta(gt=0)]

_DEFAULT_OUTPUT_DIRECTORY = "lsqcheck-out"


class RunOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Everything but the contract that a flag, a keyword or a configuration key can set."""

    seed: Annotated[int, msgspec.Meta(ge=0)] | Literal["random"] = 0
    cases: PositiveInt | None = None
    max_time: Seconds | None = None
    hunt: Seconds | None = None
    call_timeout: Seconds | None = None
    jobs: PositiveInt | None = None
    python: str | None = None
    options: dict[str, Any] = {}
    baseline: str | None = None
    max_error_ratio: Annotated[float, msgspec.Meta(ge=1)] | None = None
    fail_fast: bool = False
    database: bool = True
    strategy: str | None = None
    out: str = _DEFAULT_OUTPUT_DIRECTORY


def parse_settings(values: dict[str, Any]) -> tuple[Contract, RunOptions]:
    """Return `values` split into a contract and run options, or raise UsageError."""
    contract_values = {key: values[key] for key in values if key in Contract.__struct_fields__}
    run_values = {key: values[key] for key in values if key not in contract_values}
    try:
        run_options = msgspec.convert(run_values, RunOptions)
        contract = Contract.from_keywords(contract_values)
        validate_combination(contract)
    except msgspec.ValidationError as error:
        raise UsageError(format_validation_error(error)) from None
    except ValueError as error:
        raise UsageError(str(error)) from None
    return contract, run_options


@dataclass(frozen=True)
class Config:
    """`shared` applies to every solver; each of `solvers` has a `solver` key and its own values."""

    directory: Path
    shared: dict[str, Any] = field(default_factory=dict)
    solvers: dict[str, dict[str, Any]] = field(default_factory=dict)

    def get_output_directory(self, solver_name: str) -> Path:
        values = self.shared | self.solvers.get(solver_name, {})
        return Path(values.get("out", _DEFAULT_OUTPUT_DIRECTORY))


def find_config() -> Config:
    """Return the configuration in the nearest pyproject.toml, from the working directory up."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        if (path := directory / "pyproject.toml").is_file():
            return _read_config(path)
    return Config(working_directory)


def _read_config(path: Path) -> Config:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    shared = _copy_table(_copy_table(document, "tool", path), "lsqcheck", path)
    solver_tables = _copy_table(shared, "solvers", path)
    shared.pop("solvers", None)
    solvers = {}
    for name in solver_tables:
        table, header = _copy_table(solver_tables, name, path), f"[tool.lsqcheck.solvers.{name}]"
        target = table.pop("solver", name)
        if not isinstance(target, str):
            raise UsageError(f"{path}, {header}: Expected `str` for `solver`, got {target!r}")
        solvers[name] = {"solver": target, **_parse_table(table, path, header)}
    return Config(path.parent, _parse_table(shared, path, "[tool.lsqcheck]"), solvers)


def _copy_table(parent: dict[str, Any], key: str, path: Path) -> dict[str, Any]:
    """Return a copy of the TOML table `parent[key]`, empty if it is absent."""
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise UsageError(f"{path}: `{key}` must be a table, but is {table!r}")
    return dict(table)


def _parse_table(table: dict[str, Any], path: Path, header: str) -> dict[str, Any]:
    """Return a table's values, validated, as keywords, with paths resolved against `path`."""
    values = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        parse_settings(values)
    except UsageError as error:
        message = str(error)
        for key in table:
            message = message.replace(f"`{key.replace('-', '_')}`", f"`{key}`")
        raise UsageError(f"{path}, {header}: {message}") from None
    for key, value in values.items():
        if _is_path_setting(key, value):
            values[key] = str(path.parent / Path(value).expanduser())
    return values


def _is_path_setting(key: str, value: Any) -> bool:
    """Return True if `value` is a path, and not a program on PATH or a module's name."""
    if key == "python":
        return bool(Path(value).name != value)
    if key == "strategy":
        return ".py:" in value
    return key in ("baseline", "out")
