"""The commands that need only files: solve and judge."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsqcheck.cli.file_options import add_file_options, add_model_switches
from lsqcheck.cli.options import FILE_PATH, StrictCommand, add_accuracy_options, collect_overrides
from lsqcheck.errors import UsageError

if TYPE_CHECKING:
    from lsqcheck.datasets import FileOptions

_MAX_DIGITS = 100_000


@click.command("solve", cls=StrictCommand)
@click.argument("file", type=FILE_PATH)
@click.argument("rhs_file", type=FILE_PATH, required=False)
@click.option(
    "--digits",
    metavar="N",
    type=click.IntRange(1, _MAX_DIGITS),
    help="Significant digits. Default: 17, or with --json the nearest float64.",
)
@click.option("--fractions", is_flag=True, help="Print exact fractions.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--include",
    "outputs",
    type=click.Choice(["covariance", "fitted_values", "residuals", "leverage"]),
    multiple=True,
    help="Add this statistic of a regression to --json. Repeatable.",
)
@add_model_switches
@add_file_options
def solve_file(
    file: Path,
    rhs_file: Path | None,
    digits: int | None,
    fractions: bool,
    as_json: bool,
    outputs: tuple[str, ...],
    file_options: FileOptions,
) -> None:
    """Print the exact least-squares solution of a file.

    FILE is a table (CSV, TSV, whitespace, xlsx) with --response, a NIST StRD file, or a matrix
    (Matrix Market, .npy, .npz, .mat, text) whose right-hand side is in RHS_FILE or in the same
    .npz or .mat. Arrays there named weights, ridge, lower, upper, or C and d are part of the
    problem. Decimals are read exactly. An intercept is neither penalised nor constrained.

    \b
    Examples:
      lsqcheck solve sales.csv --response revenue --categorical region
      lsqcheck solve curve.csv --response y --columns t --degree 3 --weights-column w
      lsqcheck solve panel.csv --response y --fixed-effects-columns firm --clusters-column firm
      lsqcheck solve A.mtx b.mtx --digits 40 --json
    """
    import msgspec
    from rich.console import Console

    from lsqcheck.cli.progress import ProgressBar
    from lsqcheck.cli.solution_text import render_solution
    from lsqcheck.datasets import load_dataset
    from lsqcheck.datasets.errors import prefix_errors, translate_problem_errors
    from lsqcheck.datasets.fit import ExactFit, summarize_fit
    from lsqcheck_reports.formatting import FLOAT_DIGITS

    if outputs and not as_json:
        raise UsageError(f"--include {outputs[0]} needs --json")
    if not as_json:
        digits = digits or FLOAT_DIGITS
    with ProgressBar() as progress:
        dataset = load_dataset(file, rhs_file, file_options, progress)
        progress.start_indeterminate_stage("solving {:,} x {:,}".format(*dataset.shape))
        with prefix_errors(file), translate_problem_errors():
            fit = ExactFit(dataset, allow_slow=file_options.allow_slow)
            summary = summarize_fit(fit, digits, fractions=fractions, outputs=outputs)
    if as_json:
        click.echo(msgspec.json.Encoder(decimal_format="number").encode(summary))
    else:
        Console(soft_wrap=True).print(*render_solution(summary), sep="\n")


@click.command("judge", cls=StrictCommand)
@click.argument("files", metavar="FILE [RHS_FILE] ANSWER", nargs=-1, type=FILE_PATH)
@add_accuracy_options
@add_model_switches
@add_file_options
def judge_answer(files: tuple[Path, ...], file_options: FileOptions, **flags: Any) -> None:
    """Judge a saved answer, and count its correct digits.

    FILE and RHS_FILE are as for `lsqcheck solve`. ANSWER holds x: labelled with the columns'
    names, or else in their order with the intercept first. Standard errors and other outputs
    beside x are judged too. If it was saved with fewer than 17 digits, pass --tolerance: 1e-7
    allows for seven. The exit status is 0 if the answer passes, 1 if it fails, and 2 if it is
    undecided.

    \b
    Examples:
      lsqcheck judge A.mtx b.mtx x.txt
      lsqcheck judge sales.csv coefficients.txt --response revenue --min-digits 8
    """
    from rich.console import Console

    from lsqcheck.cli.progress import ProgressBar
    from lsqcheck.config import parse_settings
    from lsqcheck.datasets import load_answer, load_dataset
    from lsqcheck.datasets.errors import prefix_errors
    from lsqcheck.datasets.problems import convert_answer, get_answer_keywords
    from lsqcheck.engine.user_data import CONCLUSIVE_DIGITS, build_data_result, build_user_problems
    from lsqcheck_properties.checks.judge import Measurement
    from lsqcheck_reports.render.terminal import render_saved_answer

    if len(files) not in (2, 3):
        raise UsageError(f"judge takes 2 or 3 files, FILE [RHS_FILE] ANSWER, but got {len(files)}")
    path, *rhs_paths, answer_path = files
    with ProgressBar() as progress:
        dataset = load_dataset(path, rhs_paths[0] if rhs_paths else None, file_options, progress)
    answer = load_answer(answer_path, dataset.columns)
    keywords = get_answer_keywords(dataset, file_options, answer)
    contract, _ = parse_settings(collect_overrides(flags) | keywords)
    with prefix_errors(path):
        user_problem = build_user_problems(dataset, file_options, contract)[0]
    with prefix_errors(answer_path):
        result, notes = convert_answer(answer, user_problem.problem, dataset)
    user_problem = user_problem._replace(notes=[*user_problem.notes, *answer.notes, *notes])
    verdict = Measurement(user_problem.reference, result).get_verdict(contract)
    data_result = build_data_result(user_problem, result, contract)
    Console(soft_wrap=True).print(render_saved_answer(data_result, verdict))
    if verdict.failed:
        if not contract.tolerance and data_result.digits >= CONCLUSIVE_DIGITS:
            click.echo("If the answer was rounded when it was saved, pass --tolerance.")
        sys.exit(1)
    sys.exit(0 if data_result.settled else 2)
