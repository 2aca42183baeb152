"""Hypothesis strategies for least-squares problems."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.control import current_build_context
from hypothesis.errors import InvalidArgument
from hypothesis.vendor.pretty import IDKey, RepresentationPrinter

from lsqcheck_properties.forms import FORMS, build_problem, validate_combination
from lsqcheck_properties.generation.drawn_problems import (
    DEFAULT_MAX_COLUMNS,
    DEFAULT_MAX_ROWS,
    ShapeLimits,
    draw_candidate,
)
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.generation.hypothesis_source import values_from_source
from lsqcheck_properties.generation.options import (
    Conditioning,
    Options,
    Rank,
    RhsLocation,
    meet_options,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, Dtype
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource

__all__ = ["Rank", "create_problem", "matrices", "problems"]

ShapeKind = Literal["any", "tall", "wide", "square"]


class _Example(Problem):
    """A problem that prints as the call of `create_problem` that rebuilds it exactly."""

    def __repr__(self) -> str:
        arguments = [
            f"{name}={_format_literal(array.tolist())}" for name, array in self.arrays.items()
        ]
        if self.dtype != "float64":
            arguments.append(f"dtype={self.dtype!r}")
        return f"lsqcheck.strategies.create_problem({', '.join(arguments)})"

    def _repr_pretty_(self, printer: RepresentationPrinter, is_cycle: bool) -> None:
        printer.text(repr(self))


def create_problem(*, dtype: Dtype = "float64", **arrays: Any) -> Problem:
    """Return the problem with these arrays, as `problems` gives it; use it in `@example`.

    A rational entry may be a string, such as "1/3".
    """
    if dtype == "rational":
        arrays = {name: np.array(values, dtype=object) for name, values in arrays.items()}
    problem = build_problem(arrays, dtype)
    return _Example(problem.arrays, problem.forms)


def problems(
    *,
    min_rows: int = 1,
    max_rows: int | None = None,
    min_cols: int = 1,
    max_cols: int | None = None,
    shape: ShapeKind = "any",
    rank: Rank = "any",
    conditioning: Conditioning = "any",
    rhs: RhsLocation = "any",
    dtype: Dtype = "float64",
    families: Iterable[str] | None = None,
    extreme_scales: bool = False,
    **forms: bool | str,
) -> st.SearchStrategy[Problem]:
    """Problems with `.A` and `.b`, which also unpack as `A, b`. They shrink to small integers.

    The oracle confirms `rank` and `rhs` exactly. "well" conditioned means kappa <= 100, and "ill"
    kappa >= eps^(-1/4), both within the rank. "tall" includes square. The default maximum is 20
    rows and 8 columns, or twice the minimum if that is more.

    A form's name, as in `weights=True`, adds its arrays: as attributes, and in `.keywords`.
    `rank`, `conditioning` and `rhs` then describe the standard form that the problem reduces to.
    """
    _validate_choice("shape", shape, ShapeKind)
    _validate_choice("rank", rank, Rank)
    _validate_choice("conditioning", conditioning, Conditioning)
    _validate_choice("rhs", rhs, RhsLocation)
    if families is None and rank == "full":
        families = [name for name, family in FAMILIES.items() if not family.is_rank_deficient]
    contract = _create_contract(dtype, families, extreme_scales, forms)
    rows = _get_lengths("rows", min_rows, max_rows, DEFAULT_MAX_ROWS)
    columns = _get_lengths("cols", min_cols, max_cols, DEFAULT_MAX_COLUMNS)
    limits = ShapeLimits(rows, columns)
    if shape != "any":
        limits = replace(limits, **_EXCESS_LIMITS[shape])
    options = Options(contract, limits, rank, conditioning, rhs)
    options = replace(options, limits=_restrict_to_feasible_shapes(options))
    if not options.limits.get_row_counts():
        raise InvalidArgument(
            f"no problem has {shape=}, {rank=}, {conditioning=} and {rhs=} within {min_rows=}, "
            f"max_rows={rows[-1]}, {min_cols=} and max_cols={columns[-1]}"
        )
    return values_from_source(partial(_draw_example, options=options))


def matrices(**options: Any) -> st.SearchStrategy[Array]:
    """The matrices of `problems`, which takes the same options."""
    return _matrices(problems(**options))


@st.composite
def _matrices(draw: st.DrawFn, strategy: st.SearchStrategy[Problem]) -> Array:
    A = draw(strategy).A
    # NumPy's own repr keeps only 8 digits, and omits the entries of a large array.
    current_build_context().known_object_printers[IDKey(A)].append(_print_array)
    return A


_EXCESS_LIMITS: dict[str, dict[str, Any]] = {
    "tall": {"min_excess": 0},
    "wide": {"max_excess": -1},
    "square": {"min_excess": 0, "max_excess": 0},
}


def _draw_example(source: RandomSource, options: Options) -> Problem:
    """Return a problem that meets `options`."""
    candidate = draw_candidate(source, options.contract, options.limits)
    problem = meet_options(source, candidate, options) or reject()
    return _Example(problem.arrays, problem.forms, family=(candidate or problem).family)


def _validate_choice(name: str, value: str, literal_type: Any) -> None:
    """Raise InvalidArgument unless `value` is one of the values of `literal_type`."""
    if value not in get_args(literal_type):
        raise InvalidArgument(f"{name}={value!r} must be one of {get_args(literal_type)}")


def _create_contract(
    dtype: Dtype, families: Iterable[str] | None, extreme_scales: bool, forms: dict[str, bool | str]
) -> Contract:
    """Return the contract for these arguments of `problems`, or raise InvalidArgument."""
    if unknown := forms.keys() - {*FORMS, "covariance_type"}:
        raise InvalidArgument(f"unexpected keyword {min(unknown)!r}: the forms are {list(FORMS)}")
    names = list(FAMILIES if families is None else families)
    if not names or not set(names) <= set(FAMILIES):
        raise InvalidArgument(f"families={families!r} must be some of {list(FAMILIES)}")
    skip = ["layouts"] if extreme_scales else ["layouts", "extreme-scales"]
    try:
        contract = Contract.from_keywords({"dtype": dtype, "only": names, "skip": skip, **forms})
        validate_combination(contract)
    except ValueError as error:
        raise InvalidArgument(str(error)) from None
    return contract


def _get_lengths(axis: str, low: int, high: int | None, default_high: int) -> range:
    """Return the allowed lengths of `axis`, or raise InvalidArgument."""
    high = max(default_high, 2 * low) if high is None else high
    if not 1 <= low <= high:
        raise InvalidArgument(f"need 1 <= min_{axis}={low} <= max_{axis}={high}")
    return range(low, high + 1)


def _restrict_to_feasible_shapes(options: Options) -> ShapeLimits:
    """Return the limits of `options`, without the shapes on which no problem can meet them."""
    limits, contract = options.limits, options.contract
    # Only a matrix of rank 2 or more can be ill-conditioned.
    min_rank = (
        2 if options.conditioning == "ill" else int(contract.intercept or contract.polynomial)
    )
    min_columns = min_rank + (options.rank == "deficient")
    min_rows = min_rank + (options.rank == "deficient" or options.rhs == "out-of-range")
    if options.conditioning != "ill" and contract.intercept:
        min_columns = 1
    min_excess = limits.min_excess
    if options.rank == "full" and options.rhs == "out-of-range":
        min_excess = max(min_excess, 1 + contract.intercept)
    return ShapeLimits(
        range(max(limits.rows.start, min_rows), limits.rows.stop),
        range(max(limits.columns.start, min_columns), limits.columns.stop),
        min_excess,
        limits.max_excess,
    )


def _print_array(array: Array, printer: RepresentationPrinter, is_cycle: bool) -> None:
    """Print the NumPy call that rebuilds `array` exactly."""
    entries = _format_literal(array.tolist(), fraction_format="Fraction('{}')")
    printer.text(f"np.array({entries}, dtype={array.dtype.name!r})")


def _format_literal(value: Any, fraction_format: str = "'{}'") -> str:
    """Return Python source for a number or a nested list of numbers, in full precision."""
    if isinstance(value, list):
        return f"[{', '.join(_format_literal(item, fraction_format) for item in value)}]"
    if isinstance(value, Fraction):
        return fraction_format.format(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)
