"""Campaigns from Python."""

from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

from lsqcheck.config import find_config
from lsqcheck.engine.campaign import run_campaign
from lsqcheck.engine.user_strategy import convert_to_strategy
from lsqcheck.files import read_stored_file
from lsqcheck.resolve import build_settings, resolve_solver
from lsqcheck.solvers.under_test import SolverFunction
from lsqcheck_properties.generation.user_strategy import UserStrategy
from lsqcheck_reports.report import Report


def check(
    solver: str | SolverFunction,
    *,
    problems: UserStrategy | None = None,
    executor: Executor | None = None,
    **keywords: Any,
) -> Report:
    """Run a campaign on `solver`, and return its report: see `.ok` and `.findings`.

    A function is called in this process, unless `jobs` or an `executor` is given. A string names a
    solver as on the command line, and runs in child processes on all cores.

    The keywords are the contract's (`min_norm=True`) and `seed`, `cases`, `max_time`, `hunt`,
    `fail_fast`, `database`, `call_timeout`, `jobs`, `python`, `options`, `baseline`,
    `max_error_ratio` and `out`. They override `[tool.lsqcheck]`. Reports are written only if `out`
    is given here.

    `problems` is a Hypothesis strategy of `(A, b)`, which replaces the built-in problems.
    """
    if isinstance(output_directory := keywords.get("out"), str | PathLike):
        from lsqcheck import output  # It loads the plotting library.

        output.prepare_output_directory(Path(output_directory))
    solver_under_test, options = resolve_solver(solver, keywords, find_config())
    strategy = None if problems is None else convert_to_strategy(problems, "problems")
    settings = build_settings(options, executor=executor, strategy=strategy)
    (report,) = run_campaign([solver_under_test], settings)
    if output_directory is not None:
        output.write_report(report, options.out)
    if report.stopped == "interrupted":
        raise KeyboardInterrupt
    return report


def load_report(path: str | PathLike[str]) -> Report:
    """Return the report stored in a `report.json`."""
    return read_stored_file(Path(path), Report, "report")
