"""A rolling fit: row i of the result is the fit to rows i - window + 1 to i."""

from collections.abc import Iterator
from typing import Any

from lsqcheck_properties.forms.stream_data import (
    LONG_STREAM_ROW_COUNT,
    create_stream_form,
    generate_stream_data,
)
from lsqcheck_properties.model.problem import ArraySpec, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.streams import Schedule


def _generate_stream(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return random `A`, `b` and `window` length of a rolling regression, based on `problem`."""
    A, b = generate_stream_data(source, problem)
    m, n = A.shape
    windows = [n + 1, n + 2, n + 2, 2 * n + 2, n, m, source.draw_integer(1, m)]
    if m >= LONG_STREAM_ROW_COUNT:
        windows = [4 * n + 4, 64, 100]
    return {"A": A, "b": b, "window": min(source.choose(windows), m)}


def _list_shorter_windows(problem: Problem) -> Iterator[Problem]:
    """Yield the problem with a shorter window, and then also without one of its rows."""
    window = int(problem.window)
    for shorter_window in dict.fromkeys((window // 2, window - 1)):
        if shorter_window:
            yield problem.replace_arrays(window=shorter_window)
    if window > 1 and len(problem.b) < LONG_STREAM_ROW_COUNT:
        for row in range(len(problem.b)):
            shorter = problem.delete_slices({"rows": slice(row, row + 1)})
            yield shorter.replace_arrays(window=window - 1)


FORM = create_stream_form("expanding", "incremental")(
    "rolling",
    {"window": ArraySpec((), "label")},
    _generate_stream,
    lambda problem: {"window": min(problem.shape[1] + 2, len(problem.b))},
    objective=Objective(condition="over the window that ends at each row"),
    build_schedule=lambda arrays: Schedule.from_window(len(arrays["b"]), int(arrays["window"])),
    list_simplifications=_list_shorter_windows,
)
