"""The shards of a run. They depend only on the seed, the contract and the case count."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import get_args

from lsqcheck.errors import UsageError
from lsqcheck_properties.forms import FORMS
from lsqcheck_properties.generation.drawn_problems import ShapeLimits
from lsqcheck_properties.generation.families.registry import FAMILIES, get_families
from lsqcheck_properties.generation.problems import VARIATIONS
from lsqcheck_properties.generation.shapes import (
    MAX_ENTRIES,
    SIZE_CLASSES,
    get_shapes_by_size_class,
)
from lsqcheck_properties.generation.shards import DRAWN, Shard, generate_shard
from lsqcheck_properties.generation.user_strategy import UserStrategy, generate_user_shards
from lsqcheck_properties.model.contract import Accuracy, Contract
from lsqcheck_properties.model.reference import ReferenceSolution

DEFAULT_CASE_COUNT = 8_500
_USER_STRATEGY_CASE_COUNT = 2_000
# A stream has about 30 results to judge.
_STREAM_CASE_COUNT = 2_000
# Each round visits every family. The first are short, so that a run that is cut off still does.
_FIRST_ROUND_SIZES = (150, 1350)
_LATER_ROUND_SIZE = 8_500
# A run of this many cases is a prefix of every longer run.
PREFIX_CASE_COUNT = sum(_FIRST_ROUND_SIZES)
_DRAWN_FRACTION = 0.125
_MAX_DRAWN_SHARD_SIZE = 125
# Its multiples are spread evenly modulo 1.
_GOLDEN_RATIO = 0.6180339887498949


def get_common_domain(contracts: Sequence[Contract]) -> Contract:
    """Return the contract for the problems that all `contracts` cover, whatever their accuracy.

    Raise a UsageError that says why, if no such problem can be generated.
    """
    try:
        domain = Contract.from_intersection(contracts)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if unknown := set(domain.skip) - {*FAMILIES, *VARIATIONS}:
        raise UsageError(f"cannot skip {min(unknown)!r}: `lsqcheck list` shows the families")
    if unknown := set(domain.only) - {*FAMILIES}:
        raise UsageError(f"{min(unknown)!r} is no family: `lsqcheck list` shows them")
    if not get_families(domain):
        cause = "skipped, or has no problem of full rank" if domain.only else "skipped"
        raise UsageError(f"every family is {cause}, so there is nothing to test")
    if not get_shapes_by_size_class(domain):
        raise UsageError(
            f"no shape of at most {MAX_ENTRIES:,} entries is left to test: {domain.describe()}"
        )
    return domain


def get_generation_contract(contracts: Sequence[Contract]) -> Contract:
    """Return the common domain of `contracts`, with the strictest accuracy that any of them has.

    One solver's tolerance or cutoff then removes no ill-conditioned problem from another's run.
    """
    domain = get_common_domain(contracts)
    if len(set(contracts)) == 1:
        return contracts[0]
    return domain.replace(
        accuracy=min((contract.accuracy for contract in contracts), key=get_args(Accuracy).index),
        tolerance=min(contract.tolerance for contract in contracts),
        rcond=min(contract.rcond for contract in contracts),
        scale_invariant=any(contract.scale_invariant for contract in contracts),
    )


def get_default_case_count(contract: Contract, strategy: UserStrategy | None = None) -> int:
    """Return the default size of a run, which is smaller where each problem costs more."""
    if strategy is not None:
        return _USER_STRATEGY_CASE_COUNT
    size_classes, case_count = get_shapes_by_size_class(contract), DEFAULT_CASE_COUNT
    if not size_classes.keys() & {"tiny", "small"}:
        case_count = 2 * sum(SIZE_CLASSES[size_class].weight for size_class in size_classes)
    if any(FORMS[name].build_schedule for name in contract.forms):
        return min(case_count, _STREAM_CASE_COUNT)
    return case_count


def plan_run(
    contract: Contract, seed: int, case_count: int, strategy: UserStrategy | None = None
) -> Iterator[Shard]:
    """Yield shards of `case_count` problems in all, or fewer if `strategy` has no more."""
    if strategy is None:
        yield from _plan_rounds(contract, seed, case_count)
        return
    try:
        yield from generate_user_shards(strategy, contract, seed, case_count)
    except Exception as error:
        raise UsageError(f"the strategy cannot be used: {error}") from error


def generate_run(
    contract: Contract, seed: int = 0, case_count: int = DEFAULT_CASE_COUNT
) -> Iterator[ReferenceSolution]:
    """Yield the reference solution of each problem of a run, in order, in this process."""
    for shard in plan_run(contract, seed, case_count):
        yield from generate_shard(shard, contract)


def _plan_rounds(contract: Contract, seed: int, case_count: int) -> Iterator[Shard]:
    """Yield the shards of each round: those of the sweep, and then those that Hypothesis draws."""
    drawn_indices = count()
    for index in count():
        is_early = index < len(_FIRST_ROUND_SIZES)
        round_size = min(case_count, _FIRST_ROUND_SIZES[index] if is_early else _LATER_ROUND_SIZE)
        drawn_count = int(round_size * _DRAWN_FRACTION) if _has_small_shapes(contract) else 0
        yield from _plan_sweep(contract, seed, index, round_size - drawn_count)
        family = get_families(contract)[0].name
        for start in range(0, drawn_count, _MAX_DRAWN_SHARD_SIZE):
            size = min(drawn_count - start, _MAX_DRAWN_SHARD_SIZE)
            yield Shard(seed, family, DRAWN, next(drawn_indices), size)
        case_count -= round_size
        if not case_count:
            return


def _has_small_shapes(contract: Contract) -> bool:
    """Return True if `contract` allows a shape that is small enough for Hypothesis to draw."""
    return bool(ShapeLimits.from_contract(contract).get_row_counts())


def _plan_sweep(contract: Contract, seed: int, index: int, case_count: int) -> Iterator[Shard]:
    """Yield the sweep of round `index`, which divides its cases among all families and sizes."""
    families, size_classes = get_families(contract), list(get_shapes_by_size_class(contract))
    # Any len(families) successive cells hold each family once, over a mix of size classes.
    cells = [
        (family, size_classes[(family_index + shift) % len(size_classes)])
        for shift in range(len(size_classes))
        for family_index, family in enumerate(families)
    ]
    if index == 0:  # Small problems come first, so that a slow solver still meets every family.
        cells.sort(key=lambda cell: size_classes.index(cell[1]))
    weights = [
        (family.get_weight(size_class) if index else 1) * SIZE_CLASSES[size_class].weight
        for family, size_class in cells
    ]
    sizes = _apportion_count(case_count, weights, index * _GOLDEN_RATIO % 1)
    for (family, size_class), size in zip(cells, sizes, strict=True):
        if size:
            yield Shard(seed, family.name, size_class, index, size)


def _apportion_count(total: int, weights: list[int], phase: float) -> Iterator[int]:
    """Yield integers that sum to `total`, in proportion to `weights`.

    `phase`, from 0 to 1, selects which of them are rounded up.
    """
    total_weight = sum(weights)
    cumulative, assigned = int(phase * total_weight), 0
    for weight in weights:
        cumulative += weight * total
        yield cumulative // total_weight - assigned
        assigned = cumulative // total_weight
