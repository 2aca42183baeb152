"""The options of every command that reads a user's data."""

import functools
import io
import re
from dataclasses import fields
from fractions import Fraction
from typing import Any

import click

from lsqcheck.cli.options import FILE_PATH, Command, Decorator, combine_decorators

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


def _parse_delimiter(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    """Return the character that `value` is or names, or raise BadParameter. None stays None."""
    if value is None:
        return None
    value = _DELIMITER_NAMES.get(value.lower(), value)
    if len(value) != 1 or value.isalnum() or value in '"\r\n.+-':
        raise click.BadParameter(
            f"{value!r} is not tab, space, or one character that numbers do not contain"
        )
    return value


def _validate_encoding(_: click.Context, __: click.Parameter, value: str) -> str:
    """Return `value` if it names a text encoding, and otherwise raise BadParameter."""
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except LookupError:
        raise click.BadParameter(f"{value!r} is not a text encoding, as cp1252 is") from None
    return value


def _parse_row_ranges(
    _: click.Context, __: click.Parameter, values: tuple[str, ...]
) -> tuple[range, ...]:
    """Return the row numbers in lists such as 2,10-12."""
    ranges = []
    for item in (item for value in values for item in value.split(",")):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", item.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise click.BadParameter(f"{item!r} is not a row or a range of rows, such as 2,10-12")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(ranges)


def _parse_ridge(_: click.Context, __: click.Parameter, value: str | None) -> Fraction | None:
    """Return `value` as a nonnegative Fraction, or raise BadParameter. None stays None."""
    if value is None:
        return None
    from lsqcheck.datasets.tables.notation import Notation

    try:
        ridge = Notation(algebraic=True).parse_number(value)
    except ValueError:
        raise click.BadParameter(f"{value!r} is not a number such as 0.5 or 1e-3") from None
    if not isinstance(ridge, Fraction) or ridge < 0:
        raise click.BadParameter(f"the ridge penalty must be real and at least 0, not {value}")
    return ridge


def _declare_switch(name: str, help_text: str) -> Decorator:
    """Return a decorator that adds the option --`name`/--no-`name`, with the default None."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help_text)


# A command that runs a solver has these from the contract.
add_model_switches = combine_decorators(
    _declare_switch(
        "intercept", "Fit an intercept. By default a table has one, and a matrix has none."
    ),
    _declare_switch("nonnegative", "Minimise within x >= 0."),
    click.option(
        "--covariance-type",
        type=click.Choice(["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]),
        help="The covariance behind the standard errors. Default: classical.",
    ),
    _declare_switch("frequency-weights", "The weights count repeated rows."),
    _declare_switch("fixed-effects", "Require fixed effects, from columns or a named array."),
    _declare_switch("missing", "Drop each row that has an empty cell, NA or NaN."),
    _declare_switch("gls", "Require an error covariance, from a file or a named array."),
)

_OPTIONS = [
    click.option("--response", metavar="COLUMN", help="The table's column to fit: name or number."),
    click.option(
        "--columns", metavar="A,B,...", multiple=True, help="The predictors. Default: all others."
    ),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="Expand this column into an indicator for each level. Repeatable.",
    ),
    click.option(
        "--similar-levels",
        type=click.Choice(["merge", "keep"]),
        help="Whether levels such as Sand and sand are one or two.",
    ),
    click.option("--weights-column", metavar="COLUMN", help="The column of the rows' weights."),
    click.option(
        "--weights-file",
        metavar="FILE",
        type=FILE_PATH,
        help="A file with a weight for each row.",
    ),
    click.option(
        "--clusters-column",
        metavar="COLUMN",
        help="The column of cluster labels. It implies --covariance-type cluster.",
    ),
    click.option(
        "--fixed-effects-columns",
        metavar="A,B,...",
        multiple=True,
        help="Absorb an effect for each level of these columns. It implies --fixed-effects.",
    ),
    click.option(
        "--error-covariance-file",
        metavar="FILE",
        type=FILE_PATH,
        help="The m x m covariance matrix of the errors. It implies --gls.",
    ),
    click.option(
        "--ridge-value",
        metavar="L",
        callback=_parse_ridge,
        help="Add L times the sum of the squared coefficients to the objective.",
    ),
    click.option(
        "--degree",
        metavar="K",
        type=click.IntRange(min=0),
        help="Fit a polynomial of this degree in the one predictor.",
    ),
    click.option(
        "--delimiter",
        metavar="CHAR",
        callback=_parse_delimiter,
        help="The cell separator: a character, tab or space.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--encoding",
        metavar="NAME",
        default="utf-8-sig",
        callback=_validate_encoding,
        help="The text encoding, if not UTF-8.",
    ),
    click.option(
        "--header-row",
        metavar="N",
        type=click.IntRange(min=0),
        help="The row of column names; 0 if there is none.",
    ),
    click.option(
        "--skip-rows",
        metavar="ROWS",
        multiple=True,
        callback=_parse_row_ranges,
        help="Rows of the file to leave out, as in 2,10-12.",
    ),
    click.option(
        "--comments/--no-comments",
        default=None,
        help="Whether rows that start with # or % are comments.",
    ),
    click.option(
        "--keep-totals",
        is_flag=True,
        help="Fit a row as data even if it holds the sums or means of the other rows.",
    ),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet: name or number."),
    click.option("--matrix-name", metavar="NAME", help="Which array of a .npz or .mat file is A."),
    click.option("--rhs-name", metavar="NAME", help="Which array of a .npz or .mat file is b."),
    click.option(
        "--ignore-array",
        metavar="NAME",
        multiple=True,
        help="Do not take this array as weights, a ridge or a constraint. Repeatable.",
    ),
    click.option(
        "--allow-slow", is_flag=True, help="Lift the limits on the exact solution's size."
    ),
]


def add_file_options(command: Command) -> Command:
    """Add the options for data files, and pass them to `command` as `file_options`."""

    @functools.wraps(command)
    def call_with_file_options(*arguments: Any, **keywords: Any) -> Any:
        """Call `command` with the `FileOptions` fields in `keywords` merged into `file_options`."""
        from lsqcheck.datasets.dataset import FileOptions

        names = keywords.keys() & {field.name for field in fields(FileOptions)}
        values = {name: keywords.pop(name) for name in names}
        return command(*arguments, file_options=FileOptions(**values), **keywords)

    return combine_decorators(*_OPTIONS)(call_with_file_options)
