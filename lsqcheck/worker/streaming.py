"""Replaying an incremental problem on a solver that is a class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

# The entries of `calls`, as in lsqcheck_properties.model.streams, which the worker cannot import.
_ADD_ROW, _SOLVE, _REMOVE_ROW = 0, 1, 2


def replay_calls(
    solver_class: Any, A: Any, b: Any, calls: Any, weights: Any = None, **keywords: Any
) -> dict[str, Any]:
    """Make `calls` on a new instance, and return each output with a row for each call.

    The class takes the column count and `keywords`. If it has no `remove_row`, a removal starts a
    new instance with the remaining rows. Rows of calls other than `solve` hold NaN.
    """

    def call_with_row(method: Any, row: int) -> None:
        if weights is None:
            method(A[row], b[row])
        else:
            method(A[row], b[row], weight=weights[row])

    solver = solver_class(A.shape[1], **keywords)
    rows: list[int] = []
    results = {}
    for step, call in enumerate(calls.tolist()):
        if call == _ADD_ROW:
            rows.append(step)
            call_with_row(solver.add_row, step)
        elif call == _SOLVE:
            results[step] = _copy_outputs(solver.solve())
        elif rows:
            removed_row = rows.pop((call - _REMOVE_ROW) % len(rows))
            if hasattr(solver, "remove_row"):
                call_with_row(solver.remove_row, removed_row)
            else:
                solver = solver_class(A.shape[1], **keywords)
                for row in rows:
                    call_with_row(solver.add_row, row)

    outputs: dict[str, Any] = {}
    for step, result in results.items():
        for key, values in result.items():
            if key not in outputs:
                outputs[key] = np.full((len(calls), *values.shape), np.nan)
            outputs[key][step] = values
    return outputs or {"x": np.full(A.shape, np.nan)}


def _copy_outputs(result: Any) -> dict[str, Any]:
    """Return the outputs of `solve()` as new arrays, since the solver may update its own."""
    outputs = result if isinstance(result, Mapping) else {"x": result}
    return {key: np.array(values, float) for key, values in outputs.items() if values is not None}
