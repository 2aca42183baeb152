"""A shard is the unit of work: a fixed number of problems, which a worker generates by itself."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.drawn_problems import search_campaign_problems
from lsqcheck_properties.generation.families.registry import FAMILIES, get_families
from lsqcheck_properties.generation.mutations import generate_mutations
from lsqcheck_properties.generation.problems import generate_problems
from lsqcheck_properties.generation.search import StopSearch
from lsqcheck_properties.generation.shapes import (
    FEW_SHAPES_LENGTH,
    SIZE_CLASSES,
    get_shapes_by_size_class,
    has_few_shapes,
)
from lsqcheck_properties.generation.transformations import (
    Transformation,
    limit_condition_number,
    make_well_conditioned,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Batch, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.reference import ReferenceSolution

# These stand in for the size class of a shard that is no part of the seeded sweep.
DRAWN = "drawn"
MUTATION = "hunt"

_NEAR_LIMIT_FRACTION = 0.25
# A prime, so that successive problems visit every shape.
_SHAPE_STRIDE = 1009

_MAX_BATCH_SIZE = 12
_MAX_BATCH_ENTRIES = 20_000
_ATTEMPTS_PER_MEMBER = 8
_SHARED_ARRAY_PROBABILITY = 0.1


@dataclass(frozen=True)
class Shard:
    """`size` problems of one family and size class. Its `str` seeds their random choices.

    `problems` holds those of a user's strategy, or the parent of a shard of mutations.
    """

    seed: int
    family: str
    size_class: str
    index: int
    size: int
    problems: tuple[Problem, ...] = ()

    def __str__(self) -> str:
        return f"{self.seed}/{self.family}/{self.size_class}/{self.index}"

    @property
    def attempt_count(self) -> int:
        """How many candidates are tried before the family is taken to have too few."""
        return 2 * self.size + 4

    @property
    def max_candidate_count(self) -> int:
        """How many fallback candidates are tried before the shard is left short."""
        return 20 * self.size + 100


def generate_shard(shard: Shard, contract: Contract) -> Iterator[ReferenceSolution]:
    """Yield the reference solutions of at most `shard.size` problems that `contract` covers."""
    source = RandomSource(str(shard))
    if shard.size_class == MUTATION:
        mutations = generate_mutations(source, shard.problems[0], contract)
        references = filter_admissible(islice(mutations, shard.attempt_count), contract)
    elif shard.problems:
        return map(ReferenceSolution, shard.problems)
    elif shard.size_class == DRAWN:
        references = _generate_drawn(source, shard, contract)
    else:
        references = _generate_sweep(source, shard, contract)
    if contract.batched:
        batches = (_create_batch(source, reference, contract) for reference in references)
        references = chain.from_iterable(batches)
    return islice(references, shard.size)


def _generate_drawn(
    source: RandomSource, shard: Shard, contract: Contract
) -> Iterator[ReferenceSolution]:
    """Yield distinct admissible problems that Hypothesis draws, and then some of the sweep."""
    references: dict[int, ReferenceSolution] = {}
    # Each problem that is drawn becomes a batch of several.
    count = 1 + shard.size // 2 if contract.batched else shard.size

    def collect_problem(problem: Problem | None) -> bool:
        # Every search starts with many arrays of zeros, which the sweep has as well.
        if problem and all(array.any() or not array.size for array in problem):
            for reference in filter_admissible([replace(problem, seed=str(shard))], contract):
                references[problem.fingerprint] = reference
        if len(references) == count:
            raise StopSearch
        return False

    search_campaign_problems(contract, collect_problem, str(shard))
    yield from references.values()
    smallest_class = next(iter(get_shapes_by_size_class(contract)))
    yield from _generate_sweep(source, replace(shard, size_class=smallest_class), contract)


def _generate_sweep(
    source: RandomSource, shard: Shard, contract: Contract
) -> Iterator[ReferenceSolution]:
    """Yield admissible problems of the shard's family, and then of the most general family.

    Some are replaced by problems of the same family with a constructed condition number: those
    that are too ill-conditioned to decide, and a fixed fraction under `max_condition`.
    """
    limit_condition = None
    if contract.max_condition:
        limit_condition = partial(limit_condition_number, max_condition=contract.max_condition)
    fallback_family = get_families(contract)[0].name
    candidates = chain(
        islice(_generate_candidates(shard, shard.family, contract), shard.attempt_count),
        _generate_candidates(shard, fallback_family, contract, "filler", limit_condition),
    )
    is_cheap = SIZE_CLASSES[shard.size_class].series_length > 2 and not contract.batched
    references = filter_admissible(candidates, contract, shard.size if is_cheap else 1)

    def generate_replacements(salt: str, adjust: Transformation) -> Iterator[ReferenceSolution]:
        problems = _generate_candidates(shard, shard.family, contract, salt, adjust)
        return filter_admissible(problems, contract)

    near_limit = limit_condition and generate_replacements("limit", limit_condition)
    well_conditioned = generate_replacements("tame", lambda _, A: make_well_conditioned(A))
    # A family that designs b for its A has a sharper check than the bound on x.
    kept_fraction = (
        1 if FAMILIES[shard.family].has_designed_rhs else _get_undecidable_fraction(contract)
    )
    for reference in references:
        is_undecidable = kept_fraction < 1 and not _is_decidable(reference, contract)
        if is_undecidable and not source.draw_boolean(kept_fraction):
            yield next(well_conditioned, reference)
        elif near_limit and source.draw_boolean(_NEAR_LIMIT_FRACTION):
            yield next(near_limit, reference)
        else:
            yield reference


def _generate_candidates(
    shard: Shard,
    family: str,
    contract: Contract,
    salt: str = "",
    adjust_matrix: Transformation | None = None,
) -> Iterator[Problem]:
    """Yield many problems of `family`, in series of one shape that each have their own seed."""
    shapes = get_shapes_by_size_class(contract)[shard.size_class]
    series_length = SIZE_CLASSES[shard.size_class].series_length
    first_index = zlib.crc32(str(shard).encode())
    for index in range(first_index, first_index + shard.max_candidate_count // series_length):
        source = RandomSource(f"{shard}/{salt}{index}")
        shape = shapes[index * _SHAPE_STRIDE % len(shapes)]
        yield from generate_problems(source, family, shape, contract, series_length, adjust_matrix)


def _get_undecidable_fraction(contract: Contract) -> float:
    """Return the fraction to keep of the problems that are too ill-conditioned for `contract`.

    Under a loose tolerance or in single precision, they would fill the run with undecided results.
    """
    if contract.tolerance >= 1e-7:
        return 0.15 if contract.tolerance >= 1e-5 else 0.4
    return 0.5 if {"float32", "complex64"} >= set(contract.dtype) else 1


def _is_decidable(reference: ReferenceSolution, contract: Contract) -> bool:
    """Return True if the error bound on x will be narrow enough to decide, for a typical b."""
    kappa = reference.kappa
    amplification = 2 * kappa**2 if contract.accuracy == "squared" else 1.5 * kappa + 1
    error_bound = amplification * reference.compute_delta(contract)
    return bool(error_bound <= reference.compute_undecided_threshold(contract))


def _create_batch(
    source: RandomSource, reference: ReferenceSolution, contract: Contract
) -> list[ReferenceSolution]:
    """Return the members of a random batch that contains the problem of `reference`."""
    problem = reference.problem
    # A batch size that equals m or n hides no confusion of axes behind a shape error.
    dimensions = [length for length in problem.shape if 0 < length <= _MAX_BATCH_SIZE]
    sizes = [FEW_SHAPES_LENGTH] if has_few_shapes(contract) else [2, 2, 3, 1, 5, *dimensions]
    size = source.choose(sizes)
    size = min(size, 1 + _MAX_BATCH_ENTRIES // (problem.size + 1))
    if reference.is_empty or not reference.is_finite:  # One NaN may end the call for all members.
        members = [reference] * size
    else:
        candidates = _generate_batch_members(source, problem, contract, _ATTEMPTS_PER_MEMBER * size)
        members = list(islice(filter_admissible(candidates, contract), size - 1))
        members.insert(source.draw_index(len(members) + 1), reference)
    arrays = [member.problem.arrays for member in members]
    for index, member in enumerate(members):
        batch = Batch((*arrays[:index], *arrays[index + 1 :]), index)
        batched = replace(member.problem, batch=batch, input_format=problem.input_format)
        members[index] = ReferenceSolution(
            batched, exact=member.exact, standard_form=member.standard_form
        )
    return members


def _generate_batch_members(
    source: RandomSource, problem: Problem, contract: Contract, attempt_count: int
) -> Iterator[Problem]:
    """Yield problems with the shapes, dtype and scalars of `problem`, and at times its A or b."""
    families = get_families(contract)
    scalars = {name: array for name, array in problem.arrays.items() if not array.ndim}
    shared_arrays = {}
    if source.draw_boolean(_SHARED_ARRAY_PROBABILITY):
        name = source.choose(list(problem.arrays)[:2])
        shared_arrays[name] = problem.arrays[name]
    contract = contract.replace(
        dtype=(problem.dtype,), multi_rhs=False, empty=False, non_finite=False
    )
    for _ in range(attempt_count):
        family = source.choose(families).name
        for member in generate_problems(source, family, problem.shape, contract):
            if problem.b.ndim == 2:
                multipliers = source.draw_integers(3, problem.b.shape[1])
                member = member.replace_arrays(b=member.b[:, None] * multipliers)
            member = member.replace_arrays(**scalars)
            if member.signature == problem.signature:
                yield member.replace_arrays(**shared_arrays)
