"""The commands that take no solver and no file: list and theorem."""

import os
import sys
import tempfile

import click


@click.command("list")
def list_registries() -> None:
    """Show the presets, checks and problem families.

    \b
    Example:
      lsqcheck list
    """
    from lsqcheck.config import find_config
    from lsqcheck.worker.presets import PRESETS
    from lsqcheck_properties.checks.verdict import CHECKS
    from lsqcheck_properties.generation.families.registry import FAMILIES
    from lsqcheck_properties.generation.problems import VARIATIONS
    from lsqcheck_properties.large.construction import LARGE_FAMILIES
    from lsqcheck_properties.model.contract import Contract
    from lsqcheck_reports.formatting import escape_control_characters

    sections = {
        "Presets": {
            name: f"{preset.function_name}: {Contract.from_keywords(preset.contract).describe()}"
            for name, preset in PRESETS.items()
        },
        "Solvers in pyproject.toml": {
            escape_control_characters(name): escape_control_characters(table["solver"])
            for name, table in find_config().solvers.items()
        },
        "Checks": {name: check.measure for name, check in CHECKS.items()},
        "Families": {name: family.summary for name, family in FAMILIES.items()},
        "Variations on every family, which --skip also takes": VARIATIONS,
        "Families of --large": {
            name: family.description for name, family in LARGE_FAMILIES.items()
        },
    }
    formatter = click.HelpFormatter(max_width=120)
    for title, entries in sections.items():
        if entries:
            with formatter.section(title):
                formatter.write_dl(list(entries.items()))
    click.echo(formatter.getvalue(), nl=False)


@click.command("theorem")
@click.option("--seed", type=int, default=0, metavar="N", help="Default: 0.")
@click.option(
    "--cases",
    type=click.IntRange(min=1),
    default=100,
    metavar="N",
    help="The number of problems for each statement. Default: 100.",
)
def check_theorem(seed: int, cases: int) -> None:
    """Check Theorem 1 and its lemmas on the oracle, exactly.

    The paper is C. Stępniak's "A simple algebraic derivation of normal equations". Its Theorem 1
    says that x minimises ‖b - Ax‖, AᵀAx = Aᵀb and Ax = Pb are the same statement. Its versions for
    weights, a ridge, an intercept and constraints are checked too.

    \b
    Example:
      lsqcheck theorem --cases 500
    """
    from lsqcheck_oracle import solve
    from lsqcheck_properties import theorems

    statements, failure_count = [*theorems.STATEMENTS, *theorems.FORM_STATEMENTS], 0
    with tempfile.TemporaryDirectory() as storage_directory:
        # Hypothesis writes a cache even with no database; keep it out of the working directory.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", storage_directory)
        for statement in statements:
            counterexample = theorems.find_counterexample(statement, solve, seed, cases)
            if counterexample is None:
                click.echo(f"{click.style('✓', fg='green')} {statement.__doc__}")
                continue
            failure_count += 1
            click.echo(f"{click.style('✗', fg='red')} {statement.__doc__}")
            for name, array in vars(counterexample).items():
                click.echo(f"    {name} = {array.astype(str).tolist()}".replace("'", ""))
    pass_count = len(statements) - failure_count
    click.echo(f"{pass_count} of {len(statements)} statements hold exactly, on {cases} cases each.")
    sys.exit(1 if failure_count else 0)
