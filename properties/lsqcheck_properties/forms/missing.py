"""Missing values: a row with NaN in A, b or the weights is dropped before the fit."""

from typing import Any

import numpy as np

from lsqcheck_properties.model.dtypes import Array, as_columns
from lsqcheck_properties.model.problem import Arrays, ArraySpec, Form, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

_ARRAYS_WITH_MISSING_VALUES = ("b", "A", "t", "weights")


def _generate_missing_entries(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return the arrays with NaN in a few rows, most often the first or the last."""
    m = len(problem.b)
    arrays = {
        name: problem.arrays[name].copy()
        for name in _ARRAYS_WITH_MISSING_VALUES
        if name in problem.arrays and problem.arrays[name].dtype.kind in "fc"
    }
    if not arrays or not source.draw_boolean(0.85):
        return {"missing": True}
    first_row, run_length = source.draw_index(m), source.choose((1, 1, 1, 2, 3, m // 4 + 1))
    rows = [(first_row + offset) % m for offset in range(run_length)]
    rows += [source.draw_index(m) for _ in range(source.choose((0, 0, 1, 3)))]
    for row in rows[: m - 1]:
        names = list(arrays) if source.draw_boolean(0.2) else [source.choose(list(arrays))]
        for name in names:
            entries = as_columns(arrays[name])[row]
            index = slice(None) if source.draw_boolean(0.2) else source.draw_index(len(entries))
            entries[index] = np.nan
    return {"missing": True, **arrays}


def _find_complete_rows(arrays: Arrays) -> Array:
    """Return the indices of the rows with no NaN."""
    is_missing = np.zeros(len(arrays["b"]), dtype=bool)
    for name in arrays.keys() & _ARRAYS_WITH_MISSING_VALUES:
        is_missing |= as_columns(arrays[name] != arrays[name]).any(axis=1)
    return np.flatnonzero(~is_missing)


def _require_complete_row(standard_form: StandardForm, _: Arrays) -> StandardForm:
    """Return the standard form unchanged, or raise ValueError if every row was dropped."""
    if not standard_form.data_row_count:
        raise ValueError("every row has a missing value, so there is nothing to fit")
    return standard_form


FORM = Form(
    "missing",
    {"missing": ArraySpec((), "switch")},
    _generate_missing_entries,
    lambda _: {"missing": True},
    _require_complete_row,
    Objective(condition="over the rows with no NaN"),
    select_rows=_find_complete_rows,
    excluded_fields=("non_finite", "operator", "empty", "full_range"),
)
