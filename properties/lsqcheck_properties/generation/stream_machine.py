"""A Hypothesis state machine whose rules are the calls of an incremental solver."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from lsqcheck_properties.forms import add_neutral_forms, build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.streams import ADD_ROW, REMOVE_ROW, SOLVE

_MAX_COLUMN_COUNT = 4
_MAX_REMOVAL_INDEX = 20
_SMALL_INTEGERS = st.integers(-9, 9)
_TENTHS = st.integers(-999, 999).map(lambda tenths: tenths / 10)
_OUTLIERS = st.integers(2, 9).map(lambda exponent: 10**exponent + 1)


def create_machine_class(
    contract: Contract, check_problem: Callable[[Problem], object]
) -> type[RuleBasedStateMachine]:
    """Return a machine that records calls, and ends by passing them to `check_problem`.

    `check_problem` gets them as a problem with the forms of `contract`, if any call is `solve`.
    """
    entries = st.one_of(_SMALL_INTEGERS, _TENTHS, _SMALL_INTEGERS | _TENTHS | _OUTLIERS).map(float)
    responses = entries | st.just(math.nan) if contract.missing else entries
    min_column_count = contract.min_cols or 1
    max_column_count = contract.max_cols or max(_MAX_COLUMN_COUNT, min_column_count)
    rows = st.runner().flatmap(lambda machine: st.tuples(*[entries] * machine.column_count))
    weights: dict[str, Any] = (
        {"weight": st.sampled_from((1.0, 2.0, 9.0, 0.0))} if contract.weights else {}
    )
    penalties: dict[str, Any] = (
        {"ridge": st.sampled_from((1.0, 0.0, 1e-3))} if contract.ridge else {}
    )

    class IncrementalFit(RuleBasedStateMachine):
        """Adds rows, removes rows and solves."""

        def __init__(self) -> None:
            super().__init__()
            self._calls: list[tuple[int, tuple[float, ...], float, float]] = []
            self._row_count = 0

        @initialize(column_count=st.integers(min_column_count, max_column_count), **penalties)
        def create_solver(self, column_count: int, ridge: float = 0.0) -> None:
            self.column_count, self._ridge = column_count, ridge

        @rule(a=rows, y=responses, **weights)
        def add_row(self, a: tuple[float, ...], y: float, weight: float = 1.0) -> None:
            self._calls.append((ADD_ROW, a, y, weight))
            self._row_count += 1

        @precondition(lambda self: self._row_count > self._get_min_row_count())
        @rule(index=st.integers(0, _MAX_REMOVAL_INDEX))
        def remove_row(self, index: int) -> None:
            """Remove the row at `index`, modulo their count, among the current rows."""
            self._calls.append((REMOVE_ROW + index, (0.0,) * self.column_count, 0.0, 1.0))
            self._row_count -= 1

        @precondition(lambda self: self._row_count >= self._get_min_row_count())
        @rule()
        def solve(self) -> None:
            self._calls.append((SOLVE, (0.0,) * self.column_count, 0.0, 1.0))

        def teardown(self) -> None:
            if any(call == SOLVE for call, *_ in self._calls):
                check_problem(self._build_problem())

        def _get_min_row_count(self) -> int:
            """Return the fewest rows that the contract lets the solver hold when it solves."""
            if contract.tall or contract.overdetermined:
                return self.column_count + contract.intercept + contract.overdetermined
            return 1

        def _build_problem(self) -> Problem:
            calls, A, b, row_weights = map(np.array, zip(*self._calls, strict=True))
            arrays: dict[str, Any] = {"A": A, "b": b, "calls": calls}
            if contract.weights:
                arrays["weights"] = row_weights
            if contract.ridge:
                arrays["ridge"] = self._ridge
            return add_neutral_forms(build_problem(arrays, contract.dtype[0]), contract)

    return IncrementalFit
