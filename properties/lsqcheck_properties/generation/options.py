"""The options of the public strategies, and the constructions that make a problem meet them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from lsqcheck_properties.forms import add_neutral_forms
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.drawn_problems import ShapeLimits
from lsqcheck_properties.generation.problems import add_missing_forms
from lsqcheck_properties.generation.transformations import (
    make_ill_conditioned,
    make_well_conditioned,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import (
    PRECISIONS,
    Array,
    cast_array,
    get_max_exponent,
    scale_by_power_of_two,
    to_double,
)
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.reference import MODERATE_EXPONENT, ReferenceSolution

Rank = Literal["any", "full", "deficient"]
Conditioning = Literal["any", "well", "ill"]
RhsLocation = Literal["any", "in-range", "out-of-range"]

_MAX_WELL_CONDITIONED_KAPPA = 100
# An array of extreme scale is scaled to entries of this many bits.
_RESCALED_BITS = 4
_FORM_ATTEMPTS = 3


@dataclass(frozen=True)
class Options:
    """What `problems` was asked for. The last three fields describe the standard form."""

    contract: Contract
    limits: ShapeLimits
    rank: Rank
    conditioning: Conditioning
    rhs: RhsLocation

    @property
    def min_ill_conditioned_kappa(self) -> float:
        """eps^(-1/4), with the eps of float64 for an exact dtype."""
        eps = PRECISIONS[self.contract.dtype[0]].eps or PRECISIONS["float64"].eps
        return float(eps**-0.25)

    def are_met_by(self, reference: ReferenceSolution) -> bool:
        """Return True if the oracle confirms the shape, rank, conditioning and right-hand side."""
        is_full_rank = reference.rank == min(reference.m, reference.n)
        return (
            self.limits.allows_shape(*reference.problem.shape)
            and self.rank in ("any", "full" if is_full_rank else "deficient")
            and (self.conditioning != "well" or reference.kappa <= _MAX_WELL_CONDITIONED_KAPPA)
            and (self.conditioning != "ill" or reference.kappa >= self.min_ill_conditioned_kappa)
            and (self.rhs == "any" or bool(reference.exact.rss) == (self.rhs == "out-of-range"))
        )


def meet_options(source: RandomSource, problem: Problem | None, options: Options) -> Problem | None:
    """Return `problem` if it meets `options`, and otherwise the first variant of it that does.

    The variants change ever more: the scale, b, A, and the data of the forms. The last ones start
    from zeros. Return None if even those fail, which some combinations of forms can cause.
    """
    shape = options.limits.round_up_shape(*(problem.shape if problem else (0, 0)))
    if not options.limits.allows_shape(*shape):  # A form can add rows.
        shape = options.limits.round_up_shape(0, 0)
    dtype = options.contract.dtype[0]
    zeros = Problem.from_system(
        cast_array(np.zeros(shape), dtype), cast_array(np.zeros(shape[0]), dtype)
    )
    starts = chain(
        _generate_starts(problem, zeros, options.contract) if problem else (),
        [add_neutral_forms(zeros, options.contract)],
    )
    angle = _draw_angle(source, options)
    variants = (
        variant
        for start in starts
        for with_matrix in _generate_matrix_variants(start, options, angle)
        for variant in _generate_rhs_variants(with_matrix, options.rhs)
    )
    references = filter_admissible(chain([problem] if problem else [], variants), options.contract)
    return next((reference.problem for reference in filter(options.are_met_by, references)), None)


def _draw_angle(source: RandomSource, options: Options) -> float:
    """Return an angle between two columns that is small enough for `conditioning="ill"`."""
    exponent = int(np.frexp(options.min_ill_conditioned_kappa)[1])
    # Integer columns need large entries for a smaller angle.
    if options.conditioning == "ill" and source.dtype != "int64":
        exponent += source.draw_integer(0, source.mantissa_bits // 2)
    return 2.0**-exponent


def _generate_starts(problem: Problem, zeros: Problem, contract: Contract) -> Iterator[Problem]:
    """Yield `problem` at a moderate scale; then with its forms neutral, and drawn afresh."""
    rescaled = {}
    for name, array in list(problem.arrays.items())[:2]:
        values = to_double(array)
        exponent = get_max_exponent(values)
        if abs(exponent) > MODERATE_EXPONENT - _RESCALED_BITS:
            rescaled[name] = scale_by_power_of_two(values, _RESCALED_BITS - exponent)
    problem = problem.replace_arrays(**rescaled)
    yield problem
    if problem.forms:
        base = Problem.from_system(*problem) if "A" in problem.arrays else zeros
        yield add_neutral_forms(base, contract)
        # The neutral equality constraint leaves the solution of a wide problem undetermined.
        for attempt in range(_FORM_ATTEMPTS):
            with suppress(ValueError, OverflowError):
                yield add_missing_forms(RandomSource(str(attempt)), base, contract)


def _generate_matrix_variants(
    problem: Problem, options: Options, angle: float
) -> Iterator[Problem]:
    """Yield `problem`, and then variants whose A is built for the rank and the conditioning."""
    yield problem
    name, array = next(iter(problem.arrays.items()))
    array = to_double(array)
    if options.conditioning == "ill":
        array = _make_ill_conditioned(array, options.contract, angle)
    elif options.conditioning == "well" or options.rank == "full" or options.contract.equality:
        array = make_well_conditioned(array) if name == "A" else np.linspace(-1, 1, len(array))
    if options.rank != "deficient":
        yield problem.replace_arrays(**{name: array})
    if options.rank != "full":  # b can be out of range only if the rank is under m.
        for deficient in _generate_deficient_arrays(array, min(problem.shape)):
            yield problem.replace_arrays(**{name: deficient})


def _make_ill_conditioned(array: Array, contract: Contract, angle: float) -> Array:
    """Return A or t changed so that the standard form has full rank and is ill-conditioned."""
    if array.ndim == 1:  # The powers of close points are nearly parallel.
        array = 1 + np.arange(len(array)) * angle / len(array)
    elif contract.intercept and len(array) == array.shape[1]:  # The standard form is wide.
        array = make_ill_conditioned(array.T, angle).T
    else:
        array = make_ill_conditioned(array, angle)
    if contract.dtype == ("int64",):
        return np.asarray(np.round(array / (angle * np.abs(array).max())))
    return array


def _generate_deficient_arrays(array: Array, full_rank: int) -> Iterator[Array]:
    """Yield A or t with a repeated column, with repeated rows, and with a zero column."""
    if array.ndim == 2 and len(array) >= array.shape[1] > 1:
        yield np.column_stack([array[:, :-1], array[:, 0]])
    if full_rank > 1:
        yield array[np.arange(len(array)) % (full_rank - 1)]
    if array.ndim == 2:
        yield np.column_stack([array[:, :-1], np.zeros(len(array))])
    if len(array) > 1:  # An intercept adds one to the full rank.
        yield array[np.arange(len(array)) % full_rank]


def _generate_rhs_variants(problem: Problem, location: RhsLocation) -> Iterator[Problem]:
    """Yield `problem`, and then variants whose b is built to be in or out of the range of A."""
    yield problem
    b = to_double(problem.b)
    if location == "in-range" and "A" in problem.arrays:
        # Rounding takes Ax out of the range unless A has short entries. A column is always in it.
        x = np.resize(np.round(b), problem.shape[1])
        yield problem.replace_arrays(b=(to_double(problem.A) * x).sum(axis=1))
        yield problem.replace_arrays(b=problem.A[:, -1])
    elif location == "in-range":
        yield problem.replace_arrays(b=np.full(len(b), b[0]))
    elif location == "out-of-range":
        for index in (len(b) - 1, 0):
            yield problem.replace_arrays(b=b + (np.arange(len(b)) == index))
