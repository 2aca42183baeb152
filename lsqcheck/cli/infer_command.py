"""lsqcheck infer, and its result as flags, a configuration table, text and JSON."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsqcheck.cli import options
from lsqcheck.errors import UsageError

if TYPE_CHECKING:
    from lsqcheck.engine.infer import Counterexample, Inference
    from lsqcheck_properties.model.contract import Contract

_FORMAT = 1
_NO_CONTRACT = (
    "No contract fits: the solver fails on full-rank, well-conditioned problems of moderate scale. "
    "If it documents a --tolerance, a size limit or --may-overwrite, give infer that flag."
)


@click.command("infer", cls=options.StrictCommand)
@click.argument("solver")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.add_contract_options
@options.add_solver_options
@options.add_sampling_options
def infer_solver_contract(solver: str, as_json: bool, **flags: Any) -> None:
    """Find the strongest contract that a solver keeps.

    SOLVER is as for `lsqcheck run`. The rank, shape, scales, layouts, accuracy class, cutoff,
    largest condition number, minimum norm and dtypes are inferred, and confirmed on fresh problems.
    A flag that you give is kept: give those of the call, such as --weights, and any --tolerance.
    The exit status is 1 if the solver fails on easy problems, so that no contract fits.

    \b
    Examples:
      lsqcheck infer mysolver.py:solve
      lsqcheck infer mysolver.py:fit --intercept --weights --json
    """
    import msgspec
    from rich.console import Console

    from lsqcheck.cli.progress import show_campaign_progress
    from lsqcheck.cli.solver_commands import load_config_and_clear_output
    from lsqcheck.engine.infer import infer_contract
    from lsqcheck.output import write_report
    from lsqcheck.resolve import build_settings, resolve_solver
    from lsqcheck_reports.render.terminal import render_summary

    overrides = options.collect_overrides(flags)
    config = load_config_and_clear_output(solver, overrides)
    overrides |= dict.fromkeys(("baseline", "hunt", "max_time", "strategy", "max_error_ratio"))
    under_test, run_options = resolve_solver(solver, overrides | {"fail_fast": False}, config)
    if under_test.contract.large:
        raise UsageError("infer does not take --large: infer on ordinary sizes, then add it to run")

    def rebuild_solver(contract: Contract) -> Any:
        """Return the solver resolved again, with the fields of `contract` as overrides."""
        return resolve_solver(solver, overrides | msgspec.structs.asdict(contract), config)[0]

    with show_campaign_progress() as progress:
        settings = build_settings(run_options)
        inference = infer_contract(under_test, overrides, settings, progress, rebuild_solver)
    write_report(inference.report, run_options.out)

    keywords = None
    if inference.contract:
        keywords = _list_keywords(inference.contract, under_test.contract, overrides)
    arguments = (
        None if keywords is None else format_arguments(keywords | _get_call_keywords(overrides))
    )
    if as_json:
        click.echo(msgspec.json.encode(_build_document(inference, keywords, arguments)))
    else:
        summary = render_summary(inference.report, Path(run_options.out), suggest_infer=False)
        Console(soft_wrap=True).print(summary)
        lines = [_NO_CONTRACT]
        if keywords is not None and arguments is not None:
            lines = list(_describe_inference(inference, solver, keywords, arguments))
        click.echo("\n".join(["", *lines]))
    sys.exit(inference.exit_status)


def _list_keywords(
    inferred: Contract, configured: Contract, overrides: dict[str, Any]
) -> dict[str, Any]:
    """Return the fields of `inferred` that the user gave, or that `run` would not assume.

    `configured` is the contract from the preset, the configuration and the user's `overrides`.
    """
    from lsqcheck_properties.model.contract import DEFAULT_CONTRACT, FIELD_SPECS

    keywords = {}
    for name, spec in FIELD_SPECS.items():
        value = getattr(inferred, name)
        is_assumed = value == getattr(configured, name) == getattr(DEFAULT_CONTRACT, name)
        if spec.help and value is not None and (name in overrides or not is_assumed):
            keywords[name] = value
    return keywords


def _format_flag(name: str, value: Any) -> list[str]:
    """Return the command-line arguments that set the field `name` to `value`."""
    from lsqcheck_properties.model.contract import format_flag

    if isinstance(value, bool):
        return [format_flag(name if value else f"no_{name}")]
    if isinstance(value, tuple):
        return [argument for item in value for argument in _format_flag(name, item)]
    is_short = isinstance(value, float) and float(f"{value:g}") == value
    return [format_flag(name), f"{value:g}" if is_short else str(value)]


def format_arguments(keywords: dict[str, Any]) -> list[str]:
    """Return the command-line arguments that set `keywords`."""
    return [argument for name, value in keywords.items() for argument in _format_flag(name, value)]


def _get_call_keywords(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the user's flags on how to call the solver, which `run` needs too."""
    keywords = {name: overrides[name] for name in ("python", "call_timeout") if name in overrides}
    pairs = overrides.get("options", {}).items()
    return keywords | {"option": tuple(f"{key}={value!r}" for key, value in pairs)}


def _describe_inference(
    inference: Inference, solver: str, keywords: dict[str, Any], arguments: list[str]
) -> Iterator[str]:
    """Yield the lines that justify the contract, and then state it as a command and as a table."""
    from lsqcheck_reports.formatting import escape_control_characters, format_table, join_command
    from lsqcheck_reports.messages.example import format_example_lines

    for counterexample in inference.restrictions:
        yield "{} is needed: {}".format(*_describe_counterexample(counterexample))
        yield from (f"    {line}" for line in format_example_lines(counterexample.example))
        yield ""
    if inference.rejected_extensions:
        yield "Not kept:"
        rows = list(map(_describe_counterexample, inference.rejected_extensions))
        yield from (f"    {line}" for line in format_table(rows, justify="left"))
        yield ""
    yield "The strongest contract, as a command and for pyproject.toml:"
    yield ""
    yield escape_control_characters(join_command(["lsqcheck", "run", solver, *arguments]))
    yield ""
    yield "[tool.lsqcheck]"
    for name, value in keywords.items():
        yield f"{name.replace('_', '-')} = {json.dumps(value)}"  # These JSON values are TOML too.


def _describe_counterexample(counterexample: Counterexample) -> tuple[str, str]:
    """Return the flag that `counterexample` concerns, and its symptom and problem in words."""
    from lsqcheck_reports.messages.problem import describe_problem

    term, verdict, example = counterexample
    symptoms = ", ".join(map(verdict.describe_symptom, verdict.symptoms)) or "refused"
    flag = " ".join(_format_flag(term.field, term.value))
    return flag, f"{symptoms} on {describe_problem(example)}"


def _build_document(
    inference: Inference, keywords: dict[str, Any] | None, arguments: list[str] | None
) -> dict[str, Any]:
    """Return the object that --json prints."""

    def encode_counterexample(counterexample: Counterexample) -> dict[str, Any]:
        """Return the flags, symptoms and example of `counterexample` as a dict for JSON."""
        term, verdict, example = counterexample
        flags = _format_flag(term.field, term.value)
        return {"flags": flags, "symptoms": verdict.symptoms, "example": example}

    report = inference.report
    return {
        "format": _FORMAT,
        "solver": report.solver.name,
        "flags": arguments,
        "keywords": keywords,
        "restrictions": list(map(encode_counterexample, inference.restrictions)),
        "not_kept": list(map(encode_counterexample, inference.rejected_extensions)),
        "cases": report.cases,
        "findings": report.findings,
    }
