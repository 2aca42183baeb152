"""The commands that call a solver: run, compare and replay."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsqcheck.cli import options
from lsqcheck.cli.file_options import add_file_options
from lsqcheck.cli.streams import print_error
from lsqcheck.errors import UsageError

if TYPE_CHECKING:
    from lsqcheck.config import Config, RunOptions
    from lsqcheck.datasets import FileOptions
    from lsqcheck_reports.report import Report

_LOG_WIDTH = 120
_STATUS_PRECEDENCE = (130, 1, 2, 0)


@click.command("run", cls=options.StrictCommand)
@click.argument("solver")
@options.add_contract_options
@options.add_solver_options
@click.option("--baseline", metavar="FILE", help="Known findings, which do not fail the run.")
@click.option("--update-baseline", is_flag=True, help="Accept this run's findings as known.")
@click.option(
    "--fail-fast/--no-fail-fast",
    default=None,
    help="Stop at the first new failure, shrink it and report it.",
)
@click.option(
    "--database/--no-database",
    default=None,
    help="Try earlier failures first, from Hypothesis's example database. Default: on.",
)
@options.add_campaign_options
@add_file_options
def run_solver(solver: str, update_baseline: bool, **flags: Any) -> None:
    """Find the smallest problem that a solver gets wrong.

    SOLVER is a preset from `lsqcheck list`, module:function, path/file.py:function,
    "cmd:PROGRAM ARGS", or a name from [tool.lsqcheck.solvers]. A function is called as f(A, b).
    The flags state its contract; with none, that is a least-squares solution of any real float64
    problem, to rounding error.

    \b
    Examples:
      lsqcheck run scipy
      lsqcheck run mysolver.py:solve --full-rank --tall --dtype float32
      lsqcheck run numpy --data sales.csv --response revenue --min-digits 10
    """
    from rich.console import Console

    from lsqcheck.baseline.model import Baseline
    from lsqcheck.engine.campaign import is_fit_for_baseline
    from lsqcheck.output import write_report
    from lsqcheck_reports.formatting import escape_control_characters, format_count
    from lsqcheck_reports.render.terminal import render_summary

    (report,), run_options = _run_campaign([solver], update_baseline=update_baseline, **flags)
    # The summary goes first, since plotting takes longer than a rerun under --fail-fast.
    Console(soft_wrap=True).print(render_summary(report, Path(run_options.out)))
    write_report(report, run_options.out)
    if update_baseline and run_options.baseline and is_fit_for_baseline(report):
        path = Path(run_options.baseline)
        contents = format_count(len(Baseline.from_file(path).findings), "known finding")
        click.echo(f"{escape_control_characters(path)} now holds {contents}.")
        # A baseline can accept refusals, but not problems that were never run.
        sys.exit(2 if report.cases < report.not_run else 0)
    sys.exit(report.exit_status)


@click.command("compare", cls=options.StrictCommand)
@click.argument("solvers", metavar="SOLVER SOLVER...", nargs=-1)
@options.add_contract_options
@options.add_solver_options
@options.add_campaign_options
@add_file_options
def compare_solvers(solvers: tuple[str, ...], **flags: Any) -> None:
    """Run several solvers on the same problems.

    The problems are those that all of their contracts cover. Flags apply to every solver.

    \b
    Example:
      lsqcheck compare numpy scipy-gelsy mysolver.py:solve
    """
    from rich.console import Console

    from lsqcheck.output import write_comparison
    from lsqcheck_reports.formatting import escape_control_characters
    from lsqcheck_reports.render.terminal import render_comparison

    if len(solvers) < 2:
        raise UsageError(f"compare needs at least two solvers, but got {len(solvers)}")
    reports, run_options = _run_campaign(solvers, **flags)
    write_comparison(reports, Path(run_options.out))
    console = Console()
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(render_comparison(reports))
    click.echo(f"Report: {escape_control_characters(Path(run_options.out) / 'report.html')}")
    sys.exit(_combine_statuses([report.exit_status for report in reports]))


def _run_campaign(
    solver_names: Sequence[str],
    *,
    data_paths: Sequence[Path],
    rhs_paths: Sequence[Path],
    file_options: FileOptions,
    update_baseline: bool = False,
    **flags: Any,
) -> tuple[list[Report], RunOptions]:
    """Return a report for each solver, and the run options of the first."""
    from lsqcheck.cli.progress import ProgressBar, show_campaign_progress
    from lsqcheck.engine.campaign import run_campaign
    from lsqcheck.engine.plan import get_common_domain
    from lsqcheck.engine.user_data import load_user_problems
    from lsqcheck.resolve import build_settings, resolve_solver

    overrides = file_options.contract_keywords | options.collect_overrides(flags)
    if len(solver_names) > 1:
        overrides |= {"baseline": None, "fail_fast": False}  # These concern one solver.
    elif update_baseline:
        overrides.setdefault("fail_fast", False)
    config = load_config_and_clear_output(solver_names[0], overrides)
    resolved = [resolve_solver(name, overrides, config) for name in solver_names]
    solvers, run_options = [solver for solver, _ in resolved], resolved[0][1]
    if update_baseline and not run_options.baseline:
        raise UsageError("--update-baseline needs --baseline FILE")
    domain, data = get_common_domain([solver.contract for solver in solvers]), []
    if data_paths:
        # A preset lists every dtype that its library accepts, which the user has not asked for.
        layers = overrides, config.shared, *(config.solvers.get(name, {}) for name in solver_names)
        in_each_dtype = any("dtype" in layer for layer in layers)
        with ProgressBar() as bar:
            data = load_user_problems(
                data_paths, rhs_paths, file_options, domain, bar, in_each_dtype=in_each_dtype
            )
    elif rhs_paths or file_options.requires_file:
        raise UsageError("--rhs, --response and the other options for files need --data FILE")
    settings = build_settings(run_options, update_baseline, data=data)
    with show_campaign_progress() as progress:
        return run_campaign(solvers, settings, progress), run_options


def load_config_and_clear_output(solver_name: str, overrides: dict[str, Any]) -> Config:
    """Return the configuration, and remove earlier reports as soon as their directory is known.

    A run that cannot start then leaves no stale verdict.
    """
    from lsqcheck.config import find_config
    from lsqcheck.output import prepare_output_directory

    if "out" in overrides:
        prepare_output_directory(Path(overrides["out"]))
    config = find_config()
    if "out" not in overrides:
        prepare_output_directory(config.get_output_directory(solver_name))
    return config


def _combine_statuses(statuses: Collection[int]) -> int:
    """Return the exit status that takes precedence among `statuses`."""
    return min(statuses, key=_STATUS_PRECEDENCE.index)


@click.command("replay", cls=options.StrictCommand)
@click.argument("arguments", metavar="CASE... [SOLVER]", nargs=-1, required=True)
@options.add_solver_options
@options.add_contract_options
def replay_cases(arguments: tuple[str, ...], **flags: Any) -> None:
    """Judge saved cases again, on the same or another solver.

    Each CASE is a case file, or a directory of them. The exit status is 1 if any still fails, 2 if
    any cannot be judged, and otherwise 0. With no SOLVER, this runs the one that the file names if
    that is a preset or a name in your pyproject.toml. Otherwise it prints the command to type,
    since a case file may come from anyone.

    \b
    Examples:
      lsqcheck replay lsqcheck-out
      lsqcheck replay lsqcheck-out/wrong-deficient.json mine.py:solve
      lsqcheck replay lsqcheck-out/wrong-deficient.json scipy --option cond=1e-12
    """
    from lsqcheck.replay import find_case_files
    from lsqcheck_reports.formatting import escape_control_characters

    solver_name = None
    if len(arguments) > 1 and _is_solver_name(arguments[-1]):
        arguments, solver_name = arguments[:-1], arguments[-1]
    paths, statuses = find_case_files(list(map(Path, arguments))), []
    for path in paths:
        if len(paths) > 1:
            click.echo(f"{escape_control_characters(path)}:")
        try:
            statuses.append(_replay_and_print(path, solver_name, options.collect_overrides(flags)))
        except UsageError as error:
            print_error(error)
            statuses.append(2)
    sys.exit(_combine_statuses(statuses))


def _is_solver_name(argument: str) -> bool:
    """Return True if the last argument of `replay` names a solver, and not cases.

    A solver may share its name with a directory, as `scipy` does in SciPy's checkout.
    """
    from lsqcheck.config import find_config
    from lsqcheck.worker.presets import PRESETS

    if os.path.exists(argument):
        return argument in PRESETS or argument in find_config().solvers
    return argument.startswith("cmd:") or not argument.lower().endswith(".json")


def _replay_and_print(path: Path, solver_name: str | None, overrides: dict[str, Any]) -> int:
    """Judge the case in `path`, print the verdict, and return its exit status."""
    from rich.console import Console

    from lsqcheck.replay import replay_file
    from lsqcheck_reports.render.terminal import render_replayed_answer

    name, verdict, example = replay_file(path, solver_name, overrides)
    Console(soft_wrap=True).print(render_replayed_answer(name, verdict, example))
    return {"fail": 1, "unsupported": 2}.get(verdict.status, 0)
