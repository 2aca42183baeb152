"""Non-negativity: the bounds x >= 0, which are not passed to the solver."""

from typing import Any

import numpy as np

from lsqcheck_properties.forms import bounds
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

_BOUNDS_STEP = """\
lower = np.zeros(len(x){% if intercept_size %} - {{ intercept_size }}{% endif %})
upper = lower + np.inf
"""


def _generate_nonnegative_data(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return the `nonnegative` flag, and any data that makes x ≥ 0 degenerate for `problem`."""
    n = problem.shape[1]
    feasible_point = source.choose(
        (np.ones(n), 1 + source.draw_naturals(5, n), source.draw_uniform(n))
    )
    data = bounds.generate_degenerate_data(source, problem, np.zeros(n), feasible_point)
    return {"nonnegative": True, **data}


def _add_zero_lower_bounds(standard_form: StandardForm, _: Arrays) -> StandardForm:
    """Return `standard_form` with the bounds x ≥ 0, which exclude the free columns."""
    n = standard_form.A.shape[1] - standard_form.free_column_count
    return bounds.add_bounds(standard_form, {"lower": np.zeros(n), "upper": np.full(n, np.inf)})


FORM = Form(
    "nonnegative",
    {"nonnegative": ArraySpec((), "switch")},
    _generate_nonnegative_data,
    lambda _: {"nonnegative": True},
    _add_zero_lower_bounds,
    Objective(condition="subject to x >= 0"),
    ReproducerStep(on_fractions=_BOUNDS_STEP + bounds.CLIP_STEP),
    excluded_fields=bounds.EXCLUDED_FIELDS,
    max_column_count=bounds.MAX_COLUMN_COUNT,
)
