"""The schedule of a stream: the rows that are fitted at each step.

Step i of a stream belongs to row i of A, and the solver's result has a row for each step.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array

# The entries of `calls`, in an incremental problem. REMOVE_ROW + k removes the row that is at index
# k, modulo their count, among the current rows. So a sequence stays valid if any call is deleted.
ADD_ROW, SOLVE, REMOVE_ROW = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Schedule:
    """Row j is fitted from step j until just before step `removal_steps[j]`.

    A row that is never removed has the step count there. Only steps with `is_solved` are judged.
    """

    removal_steps: Array
    is_solved: Array

    @classmethod
    def from_window(cls, step_count: int, window: int) -> Self:
        """Return the schedule of a rolling fit, which is judged from its first full window on."""
        if window < 1:
            raise ValueError(f"window must be at least 1, but is {window}")
        steps = np.arange(step_count)
        return cls(np.minimum(steps + window, step_count), steps >= window - 1)

    @classmethod
    def from_expanding(cls, step_count: int) -> Self:
        """Return the schedule of a fit that never removes a row."""
        return cls(np.full(step_count, step_count), np.ones(step_count, dtype=bool))

    @classmethod
    def from_calls(cls, calls: Array) -> Self:
        """Return the schedule of an incremental fit. A call other than ADD_ROW has no row."""
        if (calls < 0).any():
            raise ValueError(f"calls must not be negative, but holds {calls.min()}")
        removal_steps = np.where(calls == ADD_ROW, len(calls), np.arange(len(calls)))
        current_rows: list[int] = []
        for step, call in enumerate(calls.tolist()):
            if call == ADD_ROW:
                current_rows.append(step)
            elif call >= REMOVE_ROW and current_rows:
                removal_steps[current_rows.pop((call - REMOVE_ROW) % len(current_rows))] = step
        return cls(removal_steps, calls == SOLVE)

    @property
    def step_count(self) -> int:
        return len(self.removal_steps)

    @cached_property
    def is_added(self) -> Array:
        """For each step, whether it adds its row."""
        return np.asarray(self.removal_steps > np.arange(self.step_count))

    @cached_property
    def removed_rows(self) -> Array:
        """For each step, the index of the row that it removes, or -1."""
        rows = np.flatnonzero(self.is_added & (self.removal_steps < self.step_count))
        removed_rows = np.full(self.step_count, -1)
        removed_rows[self.removal_steps[rows]] = rows
        return removed_rows

    @cached_property
    def _first_rows(self) -> Array:
        """For each step, the index of the oldest row that is fitted."""
        latest_removals = np.maximum.accumulate(self.removal_steps)
        return np.searchsorted(latest_removals, np.arange(self.step_count), side="right")

    def get_rows(self, step: int) -> Array:
        """Return the indices of the rows that are fitted at `step`."""
        start = self._first_rows[step]
        return np.asarray(start + np.flatnonzero(self.removal_steps[start : step + 1] > step))

    def sum_rows(self, terms: Array) -> Array:
        """Return, for each step, the sum of `terms[j]` over the rows j that are fitted."""
        changes = terms.copy()
        changes[~self.is_added] = 0
        steps = np.flatnonzero(self.removed_rows >= 0)
        changes[steps] -= terms[self.removed_rows[steps]]
        return np.cumsum(changes, axis=0)


def get_step_contract(contract: Contract) -> Contract:
    """Return the contract for the rows of one step, as a problem of their own.

    An update is not backward stable even where it is accurate, so only x itself is judged.
    """
    return contract.replace(
        rolling=False,
        expanding=False,
        incremental=False,
        history_dependent=False,
        min_rows=None,
        accuracy="forward" if contract.accuracy == "stable" else contract.accuracy,
    )
