"""Plots of the error of x against the condition number or the step, as inline SVG."""

import io
import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lsqcheck_reports.model import Example, Results
from lsqcheck_reports.model.results import DECADES_PER_BIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type _Boxes = dict[int, NDArray[np.float64]]

_STATUS_STYLES = {
    "pass": ("passed", "#1b7f4b", "o"),
    "undecided": ("undecided", "#9a8a5b", "s"),
    "fail": ("failed", "#c62828", "X"),
}
_BOUND_COLOR = "#4a6fa5"
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 11, "text.parse_math": False}
_FIGURE_WIDTH, _AXES_HEIGHT, _LEGEND_ROW_HEIGHT = 7.5, 4.2, 0.25  # Inches.
_LEGEND_COLUMNS = 2
_MAX_LABEL_LENGTH = 34
_LOG_ERROR_RANGE = -18, 4
# The fraction of a bin's width that the boxes of all solvers fill.
_BOX_GROUP_WIDTH = 0.8
# The fraction of one solver's part of that width that its box fills.
_BOX_WIDTH = 0.8
_BOX_QUANTILES = 0, 0.25, 0.5, 0.75, 1


def plot_errors(report: Results) -> str:
    """Plot each answer of a run, with the band of error bounds; return "" if there is none."""
    if not report.error_histogram:
        return ""
    svg = io.StringIO()
    with _open_axes(svg, "condition number") as axes:
        for status, (label, color, marker) in _STATUS_STYLES.items():
            # With one size for all, the SVG defines the marker once.
            if points := [cell[:2] for cell in report.error_histogram if cell[2] == status]:
                axes.plot(*np.transpose(points), marker, color=color, ms=3.5, mew=0, label=label)
        draw_error_bounds(axes, report)
        axes.set_xlim(-0.3, 13)
        axes.set_xticks(range(0, 13, 3), map(_format_power_of_ten, range(0, 13, 3)))
    return _extract_svg_element(svg)


def draw_error_bounds(axes: Axes, report: Results) -> None:
    """Draw the band between the smallest and largest error bound near each condition number."""
    if not report.limit_histogram:
        return
    log_kappas, log_bounds, _ = np.transpose(report.limit_histogram)
    centers = np.unique(log_kappas)
    nearby = [log_bounds[abs(log_kappas - center) <= 0.5] for center in centers]
    lower, upper = [bounds.min() for bounds in nearby], [bounds.max() for bounds in nearby]
    axes.fill_between(
        centers, lower, upper, color=_BOUND_COLOR, alpha=0.16, lw=0, label="error bound", zorder=0
    )


def plot_step_errors(example: Example) -> str:
    """Plot the error of x and its bound at each step of a stream."""
    steps, *values = np.transpose(example.step_errors)
    log_errors, log_bounds = np.log10(np.clip(values, *10.0 ** np.array(_LOG_ERROR_RANGE)))
    svg = io.StringIO()
    with _open_axes(svg, "step") as axes:
        axes.plot(steps, log_errors, ".-", color="black", lw=1, label="error")
        axes.plot(steps, log_bounds, ".--", color=_BOUND_COLOR, lw=1, label="error bound")
        if example.step is not None:
            label, color, _ = _STATUS_STYLES["fail"]
            axes.axvline(example.step, color=color, lw=1, label=f"first step that {label}")
        axes.locator_params("x", integer=True)
    return _extract_svg_element(svg)


def plot_comparison(reports: Sequence[Results], names: Sequence[str]) -> str:
    """Plot a box of errors for each solver and bin of condition numbers; "" if there is none."""
    boxes = [_compute_boxes(report) for report in reports]
    bins = sorted({index for solver_boxes in boxes for index in solver_boxes})
    if not bins:
        return ""
    svg, width = io.StringIO(), _BOX_GROUP_WIDTH / len(reports)
    with _open_axes(svg, "condition number, up to") as axes:
        for index, (solver_boxes, name) in enumerate(zip(boxes, names, strict=True)):
            offset, color = width * (index + 0.5) - _BOX_GROUP_WIDTH / 2, f"C{index}"
            if solver_boxes:
                _draw_boxes(axes, solver_boxes, offset, _BOX_WIDTH * width, color)
            axes.plot([], [], "s", color=color, label=f"{index + 1}. {_shorten_label(name)}")
        axes.set_xticks(bins, [_format_power_of_ten(DECADES_PER_BIN * index) for index in bins])
        axes.set_xlim(bins[0] - 0.5, bins[-1] + 0.5)
        axes.grid(axis="y", alpha=0.25)
    return _extract_svg_element(svg)


def _draw_boxes(axes: Axes, boxes: _Boxes, offset: float, width: float, color: str) -> None:
    """Draw each of `boxes` at its bin's index plus `offset`.

    `Axes.bxp` is avoided because it makes Matplotlib load a GUI backend.
    """
    centers = np.add(list(boxes), offset)
    minima, lower_quartiles, medians, upper_quartiles, maxima = np.transpose([*boxes.values()])
    axes.vlines(centers, minima, maxima, color=color, lw=1)
    heights = upper_quartiles - lower_quartiles
    axes.bar(centers, heights, width, lower_quartiles, color=color, edgecolor=color)
    axes.hlines(medians, centers - width / 2, centers + width / 2, color="black", lw=1)


def _compute_boxes(report: Results) -> _Boxes:
    """Return the extremes and quartiles of log10(error), for each bin of condition numbers."""
    return {
        exponent // DECADES_PER_BIN: np.quantile(log_errors, _BOX_QUANTILES, method="inverted_cdf")
        for exponent, log_errors in report.group_errors_by_condition().items()
    }


@contextmanager
def _open_axes(svg: io.StringIO, x_label: str) -> Generator[Axes]:
    """Yield axes for log10 of the error of x, and on exit write the figure to `svg`."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _SETTINGS]):
        figure = Figure(layout="constrained")
        axes = figure.add_subplot()
        yield axes
        axes.set(
            ylim=np.add(_LOG_ERROR_RANGE, (-0.5, 0.5)), xlabel=x_label, ylabel="relative error of x"
        )
        axes.set_yticks(range(-16, 5, 4), map(_format_power_of_ten, range(-16, 5, 4)))
        axes.spines[["top", "right"]].set_visible(False)
        legend = figure.legend(loc="outside upper left", ncols=_LEGEND_COLUMNS, frameon=False)
        legend_height = _LEGEND_ROW_HEIGHT * math.ceil(len(legend.texts) / _LEGEND_COLUMNS)
        figure.set_size_inches(_FIGURE_WIDTH, _AXES_HEIGHT + legend_height)
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))  # None omits each.
        figure.savefig(svg, format="svg", metadata=metadata)


def _format_power_of_ten(exponent: int) -> str:
    """Return 10**`exponent` as in "1e-3", or "1" if `exponent` is 0."""
    return f"1e{exponent}" if exponent else "1"


def _shorten_label(name: str) -> str:
    """Return the end of a long `name`, which is the part that tells two paths apart."""
    return name if len(name) <= _MAX_LABEL_LENGTH else f"…{name[1 - _MAX_LABEL_LENGTH :]}"


def _extract_svg_element(svg: io.StringIO) -> str:
    """Return the SVG without its XML declaration, for embedding in HTML."""
    text = svg.getvalue()
    return text[text.index("<svg") :]
