"""An expanding fit: row i of the result is the fit to rows 0 to i."""

from typing import Any

from lsqcheck_properties.forms.stream_data import create_stream_form, generate_stream_data
from lsqcheck_properties.model.problem import ArraySpec, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.streams import Schedule


def _generate_stream(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return random `A` and `b`, based on `problem`, for a stream that only adds rows."""
    A, b = generate_stream_data(source, problem, removes_rows=False)
    return {"A": A, "b": b, "expanding": True}


FORM = create_stream_form("incremental")(
    "expanding",
    {"expanding": ArraySpec((), "switch")},
    _generate_stream,
    lambda _: {"expanding": True},
    objective=Objective(condition="over the rows so far, at each row"),
    build_schedule=lambda arrays: Schedule.from_expanding(len(arrays["b"])),
)
