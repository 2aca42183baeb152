"""Frequency weights: each weight is a count, and every output is that of the repeated rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck_properties.model.problem import Arrays, ArraySpec, Form, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

# A solver may really repeat the rows, so only problems up to this many rows get large counts.
_MAX_ROWS_FOR_LARGE_COUNTS = 20


def _generate_counts(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Replace the problem's positive weights by counts."""
    m = len(problem.b)
    max_count = source.choose((2, 3, 3, 9, 300 if m <= _MAX_ROWS_FOR_LARGE_COUNTS else 1))
    counts = np.where(problem.weights > 0, 1 + source.draw_naturals(max_count, m), 0)
    return {"frequency_weights": True, "weights": counts}


def _mark_weights_as_counts(standard_form: StandardForm, _: Arrays) -> StandardForm:
    """Return `standard_form` with frequency weights; raise unless its weights are integers."""
    if standard_form.weights is None or (standard_form.weights % 1).any():
        raise ValueError("frequency_weights needs weights that are whole numbers")
    return replace(standard_form, has_frequency_weights=True)


FORM = Form(
    "frequency_weights",
    {"frequency_weights": ArraySpec((), "switch")},
    _generate_counts,
    lambda _: {"frequency_weights": True},
    _mark_weights_as_counts,
    Objective(condition="where the weights are counts"),
)
