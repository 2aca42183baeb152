"""Options that several commands share. Each defaults to None, so that the configuration applies."""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from msgspec import inspect

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]

FILE_PATH = click.Path(path_type=Path)
_POSITIVE_INTEGER = click.IntRange(min=1)
_SECONDS = click.FloatRange(0, min_open=True)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator with the effect of stacking `decorators`."""

    def decorate_command(command: Command) -> Command:
        """Apply `decorators` to `command` as if they were stacked above it in that order."""
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate_command


def collect_overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that were given on the command line, as configuration values."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


class StrictCommand(click.Command):
    """Declares the contract's flags on first use, and rejects a flag with its own --no- form."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Return the parameters, with each placeholder expanded into the contract's options."""
        declared = {parameter.name for parameter in self.params}
        expanded: list[click.Parameter] = []
        for parameter in self.params:
            if isinstance(parameter, _ContractPlaceholder):
                options = _build_contract_options(answers_only=parameter.name == "accuracy_flags")
                expanded += [option for option in options if option.name not in declared]
            else:
                expanded.append(parameter)
        self.params = expanded
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args`, or raise click.UsageError if they hold both --FLAG and --no-FLAG."""
        for flag in args:
            positive_flag = f"--{flag.removeprefix('--no-')}"
            if flag.startswith("--no-") and positive_flag in args:
                raise click.UsageError(f"{positive_flag} contradicts {flag}", ctx)
        return super().parse_args(ctx, args)


class _ContractPlaceholder(click.Option):
    """Marks the position of the contract's flags, since declaring them imports NumPy."""


def _build_contract_options(*, answers_only: bool) -> list[click.Option]:
    """Return an option for each contract field. `answers_only` omits those that select problems."""
    from msgspec import inspect

    from lsqcheck_properties.model.contract import FIELD_SPECS, Contract, format_flag

    contract_type = inspect.type_info(Contract)
    assert isinstance(contract_type, inspect.StructType)
    options = []
    for field in contract_type.fields:
        spec, flag = FIELD_SPECS[field.name], format_flag(field.name)
        if not spec.help or (answers_only and spec.intersect and field.name != "dtype"):
            continue
        if isinstance(field.type, inspect.BoolType):
            declaration = f"{flag}/--no-{flag.removeprefix('--')}"
            options.append(click.Option([declaration], default=None, help=spec.help))
        else:
            keywords = _convert_field_type(field.type)
            options.append(click.Option([flag], help=spec.help, metavar=spec.metavar, **keywords))
    return options


def _convert_field_type(field_type: inspect.Type) -> dict[str, Any]:
    """Return the keywords of click.Option that accept the values of a msgspec type."""
    from msgspec import inspect

    match field_type:
        case inspect.UnionType(types=(optional_type, _)):
            return _convert_field_type(optional_type)
        case inspect.VarTupleType(item_type=item_type):
            return {**_convert_field_type(item_type), "multiple": True}
        case inspect.LiteralType(values=values):
            return {"type": click.Choice(values)}
        case inspect.IntType(ge=minimum):
            return {"type": click.IntRange(minimum)}
        case inspect.FloatType(ge=ge, gt=gt, le=le, lt=lt):
            low, high = gt if ge is None else ge, lt if le is None else le
            return {"type": click.FloatRange(low, high, min_open=ge is None, max_open=le is None)}
    return {}


def _parse_solver_keywords(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    """Return KEY=VALUE pairs as keywords. A value that is no Python literal is a string."""
    keywords = {}
    for pair in pairs:
        key, equals_sign, text = pair.partition("=")
        if not equals_sign or not key.isidentifier():
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        try:
            keywords[key] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except ValueError, SyntaxError:
            keywords[key] = text
    return keywords or None


def _parse_seed(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    """Return `text` as a nonnegative int, or raise BadParameter. None and "random" are kept."""
    if text is None or text == "random":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"{text!r} is not a nonnegative integer or 'random'")
    return int(text)


add_accuracy_options = click.option("--accuracy-flags", cls=_ContractPlaceholder)
add_contract_options = click.option("--contract-flags", cls=_ContractPlaceholder)

add_solver_options = combine_decorators(
    click.option("--python", metavar="EXE", help="Run the solver under this interpreter."),
    click.option(
        "--option",
        "options",
        metavar="K=V",
        multiple=True,
        callback=_parse_solver_keywords,
        help="Pass the solver a keyword argument. Repeatable.",
    ),
    click.option(
        "--call-timeout",
        type=_SECONDS,
        metavar="S",
        help="A call that exceeds this twice is a hang. Default: 1 s, then 60 s; more if large.",
    ),
)

add_sampling_options = combine_decorators(
    click.option("--seed", metavar="N|random", callback=_parse_seed, help="Default: 0."),
    click.option("--cases", type=_POSITIVE_INTEGER, metavar="N", help="The number of problems."),
    click.option(
        "--jobs", type=_POSITIVE_INTEGER, metavar="N", help="Worker processes. Default: all cores."
    ),
    click.option("--out", metavar="DIR", help="The output directory. Default: lsqcheck-out."),
)

add_campaign_options = combine_decorators(
    add_sampling_options,
    click.option(
        "--max-time", type=_SECONDS, metavar="S", help="Start no problem after S seconds."
    ),
    click.option(
        "--hunt",
        type=_SECONDS,
        metavar="S",
        help="Then run a targeted search around the largest errors for S seconds.",
    ),
    click.option(
        "--max-error-ratio",
        type=click.FloatRange(min=1),
        metavar="R",
        help="Fail if the errors are significantly over R times those of the first solver, or of "
        "the baseline. Default: 1.5 for a baseline.",
    ),
    click.option(
        "--strategy",
        metavar="MODULE:NAME",
        help="Draw the problems from your own Hypothesis strategy of (A, b). Or FILE.py:NAME.",
    ),
    click.option(
        "--data",
        "data_paths",
        type=FILE_PATH,
        metavar="FILE",
        multiple=True,
        help="Judge on this problem instead of generated ones. Repeatable.",
    ),
    click.option(
        "--rhs",
        "rhs_paths",
        type=FILE_PATH,
        metavar="FILE",
        multiple=True,
        help="The right-hand side of a --data matrix; one for each, in order.",
    ),
    click.option(
        "--window",
        type=_POSITIVE_INTEGER,
        metavar="W",
        help="The rows in each window of a rolling fit to --data. It implies --rolling.",
    ),
)
