"""Reproducers in C, C++, R and JavaScript, for a solver that speaks the line protocol."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_reports.formatting import parse_exact
from lsqcheck_reports.model import CheckRow, Example, Finding, Program
from lsqcheck_reports.reproducer.source import LINE_WIDTH, render_template, wrap_items


class Language(NamedTuple):
    """A language's name in Markdown, the suffixes of its scripts, and its spelling of constants."""

    name: str
    suffixes: tuple[str, ...]
    infinity: str
    nan: str
    complex_format: str


_LANGUAGES = {
    "c": Language("c", (), "INFINITY", "NAN", "CMPLX({}, {})"),
    "c++": Language("cpp", (), "INFINITY", "NAN", "std::complex<double>({}, {})"),
    "r": Language("r", (".r",), "Inf", "NaN", "complex(real = {}, imaginary = {})"),
    "javascript": Language("javascript", (".js", ".mjs", ".cjs"), "Infinity", "NaN", "[{}, {}]"),
}
# The functions whose direct call a template holds, as the example adapters name them.
_KNOWN_FUNCTIONS = {
    *("gsl_multifit_linear", "gsl_multifit_wlinear", "lm.fit", "lm.wfit"),
    *("Eigen::ColPivHouseholderQR", "Eigen::CompleteOrthogonalDecomposition", "Eigen::BDCSVD"),
    *("ml-matrix solve", "ml-matrix solve(useSVD)"),
}
_KNOWN_ARRAYS = {"A", "b", "weights", "intercept"}


class Comparison(NamedTuple):
    """A test in floats: the 2-norm of `quantity` minus `expected` must be at most `tolerance`.

    `quantity` is "x", "fitted" for the weighted Ax, or the key of an auxiliary output, of
    which only the entries at `indices` count.
    """

    quantity: str
    expected: list[float]
    tolerance: float
    indices: list[int] | None = None


def render_program(
    finding: Finding, environment: Mapping[str, str], command: Sequence[str]
) -> Program:
    """Return the example in the language of the adapter that `command` runs.

    `environment` has the `language` and the library's `function`, if the adapter named them.
    """
    language, example = _detect_language(environment, command), finding.example
    problem, function = example.problem.to_problem(), environment.get("function")
    is_simple = problem.dtype == "float64" and problem.b.ndim == 1 and problem.size > 0
    is_simple &= problem.arrays.keys() <= _KNOWN_ARRAYS
    comparison = None
    if function in _KNOWN_FUNCTIONS and is_simple and not (problem.batch or example.before):
        comparison = _select_comparison(finding)
    arrays = problem.get_arguments()
    if example.before:
        previous_arrays = example.before.to_problem().get_arguments()
        arrays = {f"{name}_previous": array for name, array in previous_arrays.items()} | arrays
    text = render_template(
        f"program.{language.name}.jinja",
        arrays=arrays,
        has_intercept=bool(example.intercept),
        function=function,
        comparison=comparison,
        format_number=lambda value: _format_number(value, language),
        format_entries=lambda array, **layout: _format_entries(array, language, **layout),
    )
    return Program(f"{text}\n", language.name, checks_result=comparison is not None)


def _detect_language(environment: Mapping[str, str], command: Sequence[str]) -> Language:
    """Return the adapter's declared language, or that of its script's suffix, or else C."""
    suffixes = {PurePath(argument).suffix.lower() for argument in command}
    detected = (entry for entry in _LANGUAGES.values() if suffixes.intersection(entry.suffixes))
    return _LANGUAGES.get(environment.get("language", "")) or next(detected, _LANGUAGES["c"])


def _select_comparison(finding: Finding) -> Comparison | None:
    """Return the first failed or acceptance check that a program can repeat in floats, if any."""
    example = finding.example
    builders: dict[str, Callable[[Example, CheckRow], Comparison | None]] = {
        "projection": _compare_fitted_values,
        "coefficients": _compare_coefficients,
    }
    for row in finding.list_failed_checks() or example.acceptance:
        if output := CHECKS[row.name].output:
            expected = example.expected[row.name]
            tolerance = min(map(float, expected.below + expected.above))
            return Comparison(output, [*map(float, expected.exact)], tolerance, expected.indices)
        if row.name in builders and (comparison := builders[row.name](example, row)):
            return comparison
    return None


def _compare_fitted_values(example: Example, row: CheckRow) -> Comparison:
    """Return the exact weighted fitted values, with tolerance `row.limit` times the norm of b."""
    standard_form = example.problem.to_problem().to_standard_form()
    fitted = (np.frompyfunc(Fraction, 1, 1)(standard_form.A) @ _parse_solution(example)).astype(
        float
    )
    if standard_form.weights is not None:
        fitted *= np.sqrt(standard_form.weights)
    _, b = standard_form.apply_weights()
    return Comparison("fitted", fitted.tolist(), row.limit * math.hypot(*b))


def _compare_coefficients(example: Example, row: CheckRow) -> Comparison | None:
    """Return the exact x, or fitted values if the rank is deficient, with a tolerance.

    Return None if `row` is column-scaled, or if it failed on a rank-deficient `example`.
    """
    A, b = example.problem.to_problem().to_standard_form().apply_weights()
    if row.scaled:
        return None
    x_exact, A_norm = _parse_solution(example).astype(float).tolist(), float(np.linalg.norm(A, 2))
    tolerance = row.limit * max(math.hypot(*x_exact), math.hypot(*b) / (A_norm or 1))
    if example.rank == A.shape[1]:
        return Comparison("x", x_exact, tolerance)
    if row.status == "fail":  # The fitted values could hide this error.
        return None
    return _compare_fitted_values(example, row)._replace(tolerance=A_norm * tolerance)


def _parse_solution(example: Example) -> Array:
    """Return the exact solution as Fractions, after the intercept if there is one."""
    intercept = [example.intercept[1]] if example.intercept else []
    return np.array([parse_exact(entry) for entry in intercept + example.exact])


def _format_number(value: Any, language: Language) -> str:
    """Return a literal that reads back as `value`; a rational becomes a string."""
    if isinstance(value, complex):
        parts = (_format_number(part, language) for part in (value.real, value.imag))
        return language.complex_format.format(*parts)
    if isinstance(value, Fraction):
        return f'"{value}"'
    if math.isfinite(value):
        return repr(value)
    return language.nan if math.isnan(value) else str(value).replace("inf", language.infinity)


def _format_entries(values: Array | list[float], language: Language, row_format: str = "{}") -> str:
    """Return the comma-separated entries of an array, with each row of a matrix in `row_format`.

    Unless they fit within a line, they start on a new one, and each row has its own.
    """
    array = np.asarray(values)
    rows = [
        ", ".join(_format_number(entry, language) for entry in row.tolist())
        for row in (array.reshape(-1, array.shape[-1]) if array.size else [])
    ]
    if array.ndim > 1:
        rows = [row_format.format(row) for row in rows]
    elif sum(map(len, rows)) <= LINE_WIDTH // 2:
        return "".join(rows)
    lines = ",\n".join("\n".join(wrap_items(row)) for row in rows)
    return f"\n{lines}\n"
