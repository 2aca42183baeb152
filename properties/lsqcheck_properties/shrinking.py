"""Shrinking a failure, by Hypothesis and by the shrink passes.

Hypothesis shrinks only what it drew, and only the small problems of one call. The passes also
reduce the large problems of the sweep, batches, input formats and sequences of two calls. Those
that edit whole arrays cost far less than a search, so they go first.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count

import numpy as np

from lsqcheck_properties import shrinking_passes
from lsqcheck_properties.generation.admission import filter_admissible, is_admissible
from lsqcheck_properties.generation.drawn_problems import (
    ShapeLimits,
    draw_candidate,
    search_campaign_problems,
)
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.generation.hypothesis_source import values_from_source
from lsqcheck_properties.generation.search import StopSearch, find_minimal_example
from lsqcheck_properties.generation.user_strategy import (
    USER_STRATEGY_FAMILY,
    UserStrategy,
    convert_to_problem,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Array
from lsqcheck_properties.model.problem import Batch, CallSequence, Problem
from lsqcheck_properties.model.reference import ReferenceSolution

FailurePredicate = Callable[[CallSequence, ReferenceSolution], bool]

# A failure that depends on rounding seldom survives a shrink pass, but recurs in other problems.
_SEARCH_EXAMPLES = 300
_MAX_SIZE_WITHOUT_SEARCH = 6
# Few integer problems of full rank are ill-conditioned.
_FULL_RANK_INTEGER_FRACTION = 0.2
# Hypothesis would go on with its last improvements long after the passes could finish them.
_MAX_SHRINK_ATTEMPTS = 150


class BudgetExhaustedError(Exception):
    """Raised by a `FailurePredicate` to end the shrinking with the best sequence so far."""


def get_sort_key(problem: Problem) -> tuple[int, ...]:
    """Return the key that shrinking lowers: the sizes, unusual formats, labels and bits."""
    arrays = problem.arrays.values()
    labels = [name for name, spec in problem.array_specs.items() if spec.kind == "label"]
    unusual_count = (
        len(problem.input_format.get_labels())
        + (problem.input_format.container in ("csc", "coo"))
        + len(PRECISIONS[problem.dtype].features)
        + problem.b.ndim
    )
    return (
        problem.size or sum(problem.shape),
        len(problem.batch.other_members) if problem.batch else 0,
        sum(array.size for array in arrays),
        unusual_count,
        sum(int(np.abs(problem.arrays[name]).sum()) for name in labels),
        sum(map(_count_bits, arrays)),
    )


def shrink_failure(
    sequence: CallSequence,
    still_fails: FailurePredicate,
    contract: Contract,
    strategy: UserStrategy | None = None,
) -> CallSequence:
    """Return the sequence with the lowest sort key found that `still_fails`; at worst `sequence`.

    A problem from a user's `strategy` is shrunk by that alone, so it stays one of its problems.
    """
    shrinker, problem = _Shrinker(sequence, still_fails, contract), sequence.problem
    with suppress(BudgetExhaustedError), np.errstate(all="ignore"):
        if strategy is not None and problem.family == USER_STRATEGY_FAMILY:
            problems = strategy.map(
                partial(convert_to_problem, contract=contract, seed=problem.seed)
            )
            condition = shrinker.create_condition(max_shrink_attempts=math.inf)
            find_minimal_example(problems, condition, problem.seed, use_local_constants=True)
            return shrinker.best
        # A search of the problem's own seed must accept the problem at its original size.
        replay_condition = shrinker.create_condition()
        shrinker.run_passes(shrinking_passes.ARRAY_PASSES)
        if _is_worth_searching(shrinker.best, contract):
            if problem.seed and (contract.incremental or not problem.schedule):
                search_campaign_problems(contract, replay_condition, problem.seed)
            elif problem.family in FAMILIES and not problem.schedule:
                shrinker.search_similar_problems()
        shrinker.run_passes(shrinking_passes.SHRINK_PASSES)
    return shrinker.best


class _Shrinker:
    """The `best` failing sequence so far, and the cached outcome of every candidate."""

    def __init__(
        self, sequence: CallSequence, still_fails: FailurePredicate, contract: Contract
    ) -> None:
        self.best, self._best_key = sequence, get_sort_key(sequence.problem)
        self._still_fails, self._contract = still_fails, contract
        self._outcomes: dict[int, bool] = {}

    def search_similar_problems(self) -> None:
        """Search small problems of the best one's family or rank for the same failure."""
        problem, contract = self.best.problem, self._contract
        reference, (m, n) = ReferenceSolution(problem), problem.shape
        is_deficient = reference.rank < min(reference.m, reference.n)
        families = ("integers", "low-rank" if is_deficient else "nearly-dependent", problem.family)
        # `still_fails` rejects a feature that the failure lacks, so few of those are drawn.
        contract = contract.replace(
            dtype=(problem.dtype,),
            tall=contract.tall or m >= n + contract.intercept,
            multi_rhs=problem.b.ndim == 2,
            only=tuple(name for name in families if name in (contract.only or families)),
            skip=(*contract.skip, "layouts", "extreme-scales"),
        )
        limits = ShapeLimits.from_contract(contract)
        if limits.get_row_counts() and not reference.has_extreme_scale:
            draw_problem = partial(draw_candidate, contract=contract, limits=limits)
            if not is_deficient:
                draw_problem = partial(draw_problem, integer_fraction=_FULL_RANK_INTEGER_FRACTION)
            strategy = values_from_source(draw_problem)
            find_minimal_example(
                strategy, self.create_condition(), problem.family, _SEARCH_EXAMPLES
            )

    def create_condition(
        self, max_shrink_attempts: float = _MAX_SHRINK_ATTEMPTS
    ) -> Callable[[Problem | None], bool]:
        """Return the condition of a Hypothesis search for a failure no larger than the best.

        It keeps `best` up to date, and stops the search after `max_shrink_attempts`.
        """
        max_size, previous = self.best.problem.size, self.best.previous_problem
        batch = Batch() if self._contract.batched else None
        attempts, has_failed = count(), False

        def is_failure(problem: Problem | None) -> bool:
            nonlocal has_failed
            if has_failed and next(attempts) > max_shrink_attempts:
                raise StopSearch
            if problem is None or problem.size > max_size:
                return False
            candidate = CallSequence(replace(problem, batch=batch), previous)
            try:
                fails = self._is_failing(candidate)
            except BudgetExhaustedError:
                raise StopSearch from None
            if fails:
                has_failed = True
                self._consider_candidate(candidate)
            return fails

        return is_failure

    def run_passes(self, passes: Sequence[shrinking_passes.ShrinkPass]) -> None:
        """Apply `passes`, each time from the first, until none improves the best sequence."""
        while any(map(self._run_pass, passes)):
            pass

    def _run_pass(self, propose_edits: shrinking_passes.ShrinkPass) -> bool:
        """Return True as soon as one of the proposed edits improves the best sequence."""
        problem, previous = self.best.problem, self.best.previous_problem
        edits_both = previous is not None and previous.signature == problem.signature
        for edit in propose_edits(problem):
            try:
                edited_previous = edit(previous) if previous and edits_both else previous
                candidate = CallSequence(edit(problem), edited_previous)
            except ValueError, OverflowError:  # The dtype cannot hold the edited entries.
                continue
            if self._consider_candidate(candidate):
                return True
        return False

    def _consider_candidate(self, candidate: CallSequence) -> bool:
        """Make `candidate` the best, and return True, if it has a lower sort key and fails."""
        key = get_sort_key(candidate.problem)
        if key >= self._best_key or not self._is_failing(candidate):
            return False
        self.best, self._best_key = candidate, key
        return True

    def _is_failing(self, candidate: CallSequence) -> bool:
        """Return True if every problem of `candidate` is admissible, and it still fails."""
        problem, previous = candidate.problem, candidate.previous_problem
        if (key := problem.fingerprint) not in self._outcomes:
            others = problem.batch.other_members if problem.batch else ()
            members = [problem, *(replace(problem, arrays=arrays) for arrays in others)]
            references = list(filter_admissible(members, self._contract))
            self._outcomes[key] = (
                len(references) == len(members)
                and len({reference.is_finite for reference in references}) == 1
                and (previous is None or is_admissible(previous, self._contract))
                and self._still_fails(candidate, references[0])
            )
        return self._outcomes[key]


def _is_worth_searching(sequence: CallSequence, contract: Contract) -> bool:
    """Return True if Hypothesis can draw a problem like that of `sequence`, and much smaller."""
    return (
        sequence.previous_problem is None
        and sequence.problem.size > _MAX_SIZE_WITHOUT_SEARCH
        and bool(ShapeLimits.from_contract(contract).get_row_counts())
    )


def _count_bits(array: Array) -> int:
    """Return the entries' significant bits, plus their exponents' sizes, plus their minus signs.

    An infinite entry counts for nothing, since an infinite bound is the simplest.
    """
    if array.dtype == object:
        return sum(
            _count_fraction_bits(entry) for entry in array.flat if isinstance(entry, Fraction)
        )
    if array.dtype.kind == "c":
        return _count_bits(array.real) + 2 * _count_bits(array.imag)
    finite = array[np.isfinite(array)].astype(float)
    mantissas, exponents = np.frexp(finite[finite != 0])
    integers = np.ldexp(np.abs(mantissas), 53).astype(np.int64)
    significant_bits = 53 - np.bitwise_count((integers & -integers) - 1).astype(int)
    exponent_sizes = np.where(exponents > 0, exponents - 1, 2 - exponents)
    return int((significant_bits + exponent_sizes).sum() + np.signbit(finite).sum() + finite.size)


def _count_fraction_bits(entry: Fraction) -> int:
    """Return the bits of the numerator, twice those of the denominator, and one for a minus."""
    return entry.numerator.bit_length() + 2 * entry.denominator.bit_length() + (entry < 0)
