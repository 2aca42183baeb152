"""The problems that Hypothesis draws, for campaigns, the shrinker and the public strategies.

Hypothesis shrinks towards fewer and lower draws, and the order of the draws below relies on that.
Every example starts with a problem of small integers, which a family may then replace. So the
integer problem is always the simpler one, even beside a family that draws no entries at all.
Likewise no other shape or rank may take fewer draws than the simplest, so some draws go unused.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from lsqcheck_properties.generation.edge_cases import draw_edge_case
from lsqcheck_properties.generation.families.registry import FAMILIES, get_families
from lsqcheck_properties.generation.hypothesis_source import values_from_source
from lsqcheck_properties.generation.problems import draw_matrix, draw_problem
from lsqcheck_properties.generation.search import find_minimal_example, search_state_machine
from lsqcheck_properties.generation.shapes import MAX_ENTRIES, Shape, has_few_shapes
from lsqcheck_properties.generation.stream_machine import create_machine_class
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource, multiply_matrices

DEFAULT_MAX_ROWS, DEFAULT_MAX_COLUMNS = 20, 8
# Most examples are within 3 of the minimum size: they are cheap, and most faults show there.
_ANY_SIZE_PROBABILITY = 0.15
_ROW_OFFSETS = (0, 1, 1, 1, 1, 2, 2, 3, 3)
# For each row offset. Most shapes are not square, since a square hides a confusion of m and n.
_COLUMN_OFFSETS = (
    (0, 1, 2, 3),
    (0, 1, 2, 2, 2, 3, 3, 3),
    (0, 1, 1, 1, 1, 1, 2, 3),
    (0, 1, 1, 1, 1, 1, 2, 3),
)
_KEEP_PROBABILITY = 0.99
_MAX_FLAG_COUNT = 32
_KEEP_FORMS_PROBABILITY = 0.95
_DEFICIENT_PROBABILITY = 0.7
_COMBINATION_PROBABILITY = 0.2
_MAX_RHS_ENTRY = 9
_MAX_DEFICIENT_ENTRY = 30
# The last is wide enough for Hypothesis to try the constants in the code under test.
_MAX_FULL_RANK_ENTRIES = (9, 30, 9999)
_DEFAULT_INTEGER_FRACTION = 0.8
# The sweep of a campaign has many small integer problems already.
_CAMPAIGN_INTEGER_FRACTION = 0.4
# Hypothesis retries the lower values of an integer up to 10 with fresh draws, as for `one_of`.
_STRUCTURE_CHOICES = 10
_STATE_MACHINE_FAMILY = "state-machine"
_MAX_MACHINE_STEPS = 30


@dataclass(frozen=True)
class ShapeLimits:
    """The allowed shapes: m in `rows`, n in `columns`, and m - n between the two excesses."""

    rows: range
    columns: range
    min_excess: int = -MAX_ENTRIES
    max_excess: int = MAX_ENTRIES

    @classmethod
    def from_contract(cls, contract: Contract) -> Self:
        """Return the small shapes that `contract` allows."""
        max_rows = min(contract.max_rows or DEFAULT_MAX_ROWS, DEFAULT_MAX_ROWS)
        max_columns = min(contract.max_cols or DEFAULT_MAX_COLUMNS, DEFAULT_MAX_COLUMNS)
        rows = range(contract.min_rows or 1, max_rows + 1)
        columns = range(contract.min_cols or 1, max_columns + 1)
        min_excess = contract.min_excess_rows
        return cls(rows, columns) if min_excess is None else cls(rows, columns, min_excess)

    def get_row_counts(self) -> range:
        """Return the values of m for which some n is allowed; the range may be empty."""
        if not self.columns or self.min_excess > self.max_excess:
            return range(0)
        start = max(self.rows.start, self.columns.start + self.min_excess)
        return range(start, min(self.rows.stop, self.columns.stop + self.max_excess))

    def get_column_counts(self, m: int) -> range:
        """Return the values of n that are allowed with m rows."""
        start = max(self.columns.start, m - self.max_excess)
        return range(start, min(self.columns.stop, m - self.min_excess + 1))

    def allows_shape(self, m: int, n: int) -> bool:
        return m in self.rows and n in self.get_column_counts(m)

    def round_up_shape(self, m: int, n: int) -> Shape:
        """Return the smallest shape of at least m x n that meets the lower limits."""
        n = max(n, self.columns.start)
        m = max(m, self.rows.start, n + self.min_excess)
        return m, max(n, m - self.max_excess)


def search_campaign_problems(
    contract: Contract, condition: Callable[[Problem | None], bool], seed: str
) -> None:
    """Call `condition` on each problem that `seed` gives a campaign, and shrink one that meets it.

    None stands for a problem that overflowed.
    """
    limits = ShapeLimits.from_contract(contract)

    def draw_with_edge_case(source: RandomSource) -> Problem | None:
        problem = draw_candidate(source, contract, limits, _CAMPAIGN_INTEGER_FRACTION)
        return problem and draw_edge_case(source, problem, contract)

    if contract.incremental and not contract.only:
        search_state_machine(
            partial(create_machine_class, contract),
            lambda problem: condition(replace(problem, family=_STATE_MACHINE_FAMILY)),
            seed,
            max_steps=min(contract.max_rows or _MAX_MACHINE_STEPS, _MAX_MACHINE_STEPS),
        )
    else:
        strategy = values_from_source(draw_with_edge_case)
        find_minimal_example(strategy, condition, seed)


def draw_candidate(
    source: RandomSource,
    contract: Contract,
    limits: ShapeLimits,
    integer_fraction: float = _DEFAULT_INTEGER_FRACTION,
) -> Problem | None:
    """Return a problem with the contract's forms, which may be outside it; None on overflow.

    Of the problems near the minimum size, about `integer_fraction` keep their small integers.
    """
    source.set_dtype(source.choose(contract.dtype))
    has_neutral_forms = bool(contract.forms) and not source.draw_boolean(_KEEP_FORMS_PROBABILITY)
    is_any_size = not has_few_shapes(contract) and source.draw_boolean(_ANY_SIZE_PROBABILITY)
    m, n = _draw_shape(source, limits, is_any_size)
    # Lowering m or n would shift every later draw. Clearing a flag deletes just one row or column.
    kept_rows, kept_columns = (
        source.draw_mask(_KEEP_PROBABILITY, min(length, _MAX_FLAG_COUNT)) for length in (m, n)
    )
    families = [family.name for family in get_families(contract)]
    family, rank = "integers", min(m, n)
    if rank > 1 and "low-rank" in families and source.draw_boolean(_DEFICIENT_PROBABILITY):
        family, rank = "low-rank", source.draw_integer(1, rank - 1)
    A, b = _draw_integer_matrix(source, m, n, rank), source.draw_integers(_MAX_RHS_ENTRY, m)
    structure = source.draw_integer(0, _STRUCTURE_CHOICES - 1)
    integer_choices = 1 if is_any_size else integer_fraction * _STRUCTURE_CHOICES
    if structure >= integer_choices or family not in families:
        # Where the integers above do not fail, clearing this flag is the way to small integers.
        is_rounded = "integers" in families and not source.draw_boolean(_KEEP_PROBABILITY)
        family = source.choose(families)
        block = draw_matrix(source, family, (m, n), contract)
        A[: len(block), : block.shape[1]] = block
        A = block if limits.allows_shape(*block.shape) else A
        b = FAMILIES[family].draw_rhs(source, A)
        if is_rounded:
            A, b = _round_to_digits(A), _round_to_digits(b)
    problem = draw_problem(source, family, A, contract, b, has_neutral_forms)
    if not (problem and problem.has_valid_entries):
        return None
    return _delete_unflagged(problem, kept_rows, kept_columns, limits)


def _draw_shape(source: RandomSource, limits: ShapeLimits, is_any_size: bool) -> Shape:
    """Return any shape within `limits` if `is_any_size`, and otherwise one near the smallest."""
    row_counts = limits.get_row_counts()
    if is_any_size:
        m = _get_clipped(row_counts, source.draw_integer(0, len(row_counts)))
        column_counts = limits.get_column_counts(m)
        return m, _get_clipped(column_counts, source.draw_integer(0, len(column_counts)))
    row_offset = source.choose(_ROW_OFFSETS)
    m = _get_clipped(row_counts, row_offset)
    return m, _get_clipped(limits.get_column_counts(m), source.choose(_COLUMN_OFFSETS[row_offset]))


def _get_clipped(lengths: range, index: int) -> int:
    """Return `lengths[index]`, or the last of `lengths` if `index` is past it."""
    return lengths[min(index, len(lengths) - 1)]


def _draw_integer_matrix(source: RandomSource, m: int, n: int, rank: int) -> Array:
    """Return small integers, with all columns (rows, if wide) dependent on the first `rank`."""
    length, count = max(m, n), min(m, n)
    limit = source.choose(_MAX_FULL_RANK_ENTRIES)
    entries = source.draw_integers(_MAX_DEFICIENT_ENTRY if rank < count else limit, length, count)
    basis = entries[:, :rank]
    if rank < count and source.draw_boolean(_COMBINATION_PROBABILITY):
        combinations = multiply_matrices(basis, source.draw_integers(5, rank, count - rank))
        vectors = np.hstack([basis, combinations])
    else:
        vectors = basis[:, np.arange(count) % rank]
    return vectors if m >= n else vectors.T


def _round_to_digits(array: Array) -> Array:
    """Return real integers from -9 to 9, which are zero exactly where `array` is."""
    return np.asarray(np.copysign(np.ceil(np.abs(array)).clip(max=9), array.real) + 0)


def _delete_unflagged(
    problem: Problem, kept_rows: Array, kept_columns: Array, limits: ShapeLimits
) -> Problem:
    """Return `problem` without the rows and columns whose flag is False, within `limits`."""
    m, n = problem.shape
    rows, columns = np.flatnonzero(~kept_rows[:m]), np.flatnonzero(~kept_columns[:n])
    min_rows, min_columns = limits.round_up_shape(m - len(rows), n - len(columns))
    for i in rows[::-1][: max(m - min_rows, 0)]:
        problem = problem.delete_slices({"rows": slice(i, i + 1)})
    for j in columns[::-1][: max(n - min_columns, 0)]:
        problem = problem.delete_slices({"columns": slice(j, j + 1)})
    return problem
