"""From a solver's name and keywords to the solver under test and its campaign settings.

Flags and keywords override the configuration, which overrides a preset.
"""

import difflib
import os
import secrets
from pathlib import Path
from typing import Any

from lsqcheck.baseline.model import Baseline
from lsqcheck.config import Config, RunOptions, parse_settings
from lsqcheck.engine.campaign import CampaignSettings
from lsqcheck.engine.user_strategy import load_strategy
from lsqcheck.errors import UsageError
from lsqcheck.solvers.targets import SolverTarget, UnknownSolverError, parse_target
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker.presets import PRESETS

_RANDOM_SEED_COUNT = 10**9


def resolve_solver(
    solver: Any, overrides: dict[str, Any], config: Config
) -> tuple[SolverUnderTest, RunOptions]:
    """Return `solver`, a SOLVER string or a function, with its contract, and the run options."""
    overrides = {
        key: os.fspath(value) if isinstance(value, Path) else value
        for key, value in overrides.items()
    }
    if isinstance(solver, str):
        return _resolve_name(solver, overrides, config)
    contract, options = parse_settings(_merge_layers(config.shared, overrides))
    if options.python or "call_timeout" in overrides:
        raise UsageError(
            "python and call_timeout need a child process: name the solver as a string"
        )
    return SolverUnderTest.from_function(solver, contract, options.options), options


def _resolve_name(
    name: str, overrides: dict[str, Any], config: Config
) -> tuple[SolverUnderTest, RunOptions]:
    solver_table = dict(config.solvers.get(name, {}))
    directory = config.directory if solver_table else Path.cwd()
    target = _parse_target_with_suggestion(solver_table.pop("solver", name), config)
    solver_values = _merge_layers(solver_table, overrides)
    if not target.accepts_python_options and (
        solver_values.get("python") or solver_values.get("options")
    ):
        raise UsageError(f"--python and --option do not apply to {target.text!r}")
    values = _merge_layers(config.shared, solver_values)
    defaults = target.get_defaults(values)
    contract, options = parse_settings(_merge_layers(dict(defaults.keywords), values))
    solver = SolverUnderTest.from_target(
        target,
        contract,
        name=name,
        defaults=defaults,
        directory=directory,
        python=options.python,
        options=options.options,
        call_timeout=options.call_timeout,
    )
    return solver, options


def _parse_target_with_suggestion(text: str, config: Config) -> SolverTarget:
    """Return `parse_target(text)`. The error for an unknown solver suggests the closest name."""
    try:
        return parse_target(text)
    except UnknownSolverError as error:
        matches = difflib.get_close_matches(text, [*PRESETS, *config.solvers], n=1)
        suggestion = f" (did you mean {matches[0]}?)" if matches else ""
        raise UsageError(
            f"{error}{suggestion}: give a preset from `lsqcheck list`, module:function, "
            "path/file.py:function, cmd:PROGRAM, lapack:LIBRARY:DRIVER, or a name from "
            "[tool.lsqcheck.solvers] in pyproject.toml"
        ) from None


def _merge_layers(*layers: dict[str, Any]) -> dict[str, Any]:
    """Return the union of `layers`, in which later ones win. "options" is merged key by key."""
    values = {key: value for layer in layers for key, value in layer.items()}
    option_layers = [layer.get("options", {}) for layer in layers]
    if all(isinstance(options, dict) for options in option_layers):
        values["options"] = {key: value for layer in option_layers for key, value in layer.items()}
    return values


def build_settings(
    options: RunOptions, update_baseline: bool = False, **fields: Any
) -> CampaignSettings:
    """Return the settings for `options`, with its files loaded. `fields` are further settings."""
    if options.strategy and fields.get("strategy") is None:
        fields["strategy"] = load_strategy(options.strategy)
    sources = options.hunt, fields.get("data"), fields.get("strategy") is not None
    if sum(map(bool, sources)) > 1:
        raise UsageError("--hunt, --data and --strategy each choose the problems: give only one")
    if options.baseline:
        path = Path(options.baseline)
        fields["baseline"] = Baseline.from_file(path, missing_ok=update_baseline)
        fields["save_baseline"] = path if update_baseline else None
    return CampaignSettings(
        seed=secrets.randbelow(_RANDOM_SEED_COUNT) if options.seed == "random" else options.seed,
        cases=options.cases,
        max_time=options.max_time,
        hunt=options.hunt,
        jobs=options.jobs,
        max_error_ratio=options.max_error_ratio,
        fail_fast=options.fail_fast,
        database=options.database,
        **fields,
    )
