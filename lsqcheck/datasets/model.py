"""From the columns that were read to the model that is fitted."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck.datasets.dataset import INTERCEPT, Dataset, FileOptions
from lsqcheck.datasets.errors import quote_names
from lsqcheck.datasets.exact import (
    ExactColumn,
    ExactMatrix,
    extract_first_column,
    get_numerators,
    get_shape,
    is_complex,
    select_submatrix,
    stack_columns,
)
from lsqcheck.datasets.limits import check_degree
from lsqcheck.errors import UsageError
from lsqcheck_oracle import ScaledColumns, find_conflict, solve

# The keywords that penalise or constrain x, under which the usual inference does not hold.
BIASING_KEYWORDS = frozenset({"ridge", "nonnegative", "lower", "upper", "C", "d"})


def apply_model(dataset: Dataset, options: FileOptions) -> Dataset:
    """Return `dataset` with the powers, the intercept and the forms that `options` add."""
    if dataset.weights is not None:
        _check_weights(dataset.weights)
    keywords, covariance_type = _collect_keywords(dataset, options)
    has_intercept = options.intercept
    if has_intercept is None:
        is_formula = dataset.response is not None or options.degree is not None
        has_intercept = is_formula and "fixed_effects" not in keywords
    if has_intercept and (
        conflict := find_conflict({"intercept", *keywords.keys() & {"fixed_effects"}})
    ):
        raise UsageError(conflict.reason)
    A, names, (row_count, rhs_count) = dataset.A, dataset.columns, get_shape(dataset.b)
    abscissae = A if has_intercept and len(names) == 1 else None
    if options.degree is not None:
        powers = _compute_powers(A, names, options.degree)
        A, names = stack_columns(powers, row_count), tuple(power.name for power in powers)
    if names and (
        constraints := {key: keywords[key] for key in keywords.keys() & BIASING_KEYWORDS}
    ):
        keywords = {key: keywords[key] for key in keywords.keys() - BIASING_KEYWORDS}
        keywords |= _normalize_constraints(constraints, A, dataset.b)

    if has_intercept:
        A, names = _prepend_ones(A), (INTERCEPT, *names)
    if not names:
        raise UsageError("no column is left to fit with; check --columns and --no-intercept")
    response = dataset.response
    is_real = not (is_complex(dataset.A) or is_complex(dataset.b))
    needs_statistics = options.covariance_type or options.frequency_weights
    is_regression = (
        has_intercept
        or needs_statistics
        or options.degree is not None
        or keywords.keys() & {"clusters", "fixed_effects", "error_covariance"}
    )
    if is_regression and is_real and rhs_count == 1:
        response = response or "b"
    elif needs_statistics:
        raise UsageError("--covariance-type and --frequency-weights need real data and a single b")
    return replace(
        dataset,
        columns=names,
        A=A,
        response=response,
        intercept=has_intercept,
        keywords=keywords,
        abscissae=abscissae,
        covariance_type=covariance_type,
    )


def _collect_keywords(dataset: Dataset, options: FileOptions) -> tuple[dict[str, Any], str]:
    """Return the keywords of `solve` from the files and the options, and the covariance type.

    Raises UsageError for an option whose data are absent.
    """
    keywords = dict(dataset.keywords)
    if options.ridge_value is not None:
        keywords["ridge"] = options.ridge_value
    if options.window:
        if options.window > dataset.shape[0]:
            raise UsageError(f"--window {options.window} exceeds the {dataset.shape[0]:,} rows")
        keywords["window"] = options.window
    for switch in ("nonnegative", "frequency_weights", "missing"):
        if getattr(options, switch):
            keywords[switch] = True
    covariance_type = options.contract_keywords.get("covariance_type", "classical")
    if options.clusters_column and covariance_type != "cluster":
        raise UsageError(f"--clusters-column contradicts --covariance-type {covariance_type}")
    names = {*keywords} if dataset.weights is None else {*keywords, "weights"}
    for is_set, flag, name, source in (
        (
            covariance_type == "cluster",
            "--covariance-type cluster",
            "clusters",
            "--clusters-column",
        ),
        (options.frequency_weights, "--frequency-weights", "weights", "--weights-column"),
        (options.fixed_effects, "--fixed-effects", "fixed_effects", "--fixed-effects-columns"),
        (options.gls, "--gls", "error_covariance", "--error-covariance-file"),
    ):
        if is_set and name not in names:
            raise UsageError(f"{flag} needs {source}, or an array named {name}")
    row_count = dataset.shape[0]
    for name in keywords.keys() & {"clusters", "fixed_effects", "error_covariance"}:
        shape = keywords[name].shape
        expected = (row_count, row_count) if name == "error_covariance" else (row_count, *shape[1:])
        if shape != expected:
            raise UsageError(f"shape mismatch: {name}.shape is {shape}, not {expected}")
    return keywords, covariance_type


def _check_weights(weights: ExactMatrix) -> None:
    """Raise UsageError unless `weights` is one real column with a nonzero entry."""
    if get_shape(weights)[1] > 1 or is_complex(weights):
        raise UsageError("the weights must be one real number for each row")
    if not get_numerators(weights).any():
        raise UsageError("every weight is zero, so there is nothing to fit")


def _prepend_ones(A: ExactMatrix) -> ExactMatrix:
    """Return `A` with a column of ones inserted as its first column."""
    if isinstance(A, ScaledColumns):
        return ScaledColumns(np.insert(A.numerators, 0, 1, axis=1), [1, *A.denominators])
    return np.insert(A, 0, A[0, 0] * 0 + 1, axis=1)  # A 1 of the entries' own type.


def _compute_powers(A: ExactMatrix, names: tuple[str, ...], degree: int) -> list[ExactColumn]:
    """Return the exact powers 1 to `degree` of A's only column."""
    if len(names) != 1:
        raise UsageError(
            f"--degree needs one predictor, not {len(names):,} ({quote_names(names)}); "
            "choose it with --columns"
        )
    t = extract_first_column(A, names[0])
    max_numerator = max(int(abs(entry.real) + abs(entry.imag)) for entry in t.numerators.tolist())
    check_degree(len(t.numerators), math.log10(max(max_numerator, t.denominator)), degree)
    return [t.raise_to_power(exponent) for exponent in range(1, degree + 1)]


def _normalize_constraints(
    keywords: dict[str, Any], A: ExactMatrix, b: ExactMatrix
) -> dict[str, Any]:
    """Return the ridge and constraints, validated by `solve`, with any bounds as two vectors."""
    row_count, column_count = get_shape(A)
    bounds = {side: keywords[side] for side in keywords.keys() & {"lower", "upper"}}
    keywords = keywords | {side: value[0] for side, value in bounds.items() if value.size == 1}
    first_row = np.arange(row_count) == 0
    try:
        solve(select_submatrix(A, first_row), select_submatrix(b, first_row), **keywords)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{error}; if an array has another meaning, pass --ignore-array") from None
    if bounds:
        lower, upper = bounds.get("lower", -math.inf), bounds.get("upper", math.inf)
        if keywords.pop("nonnegative", False):
            lower = np.maximum(lower, 0)
        keywords["lower"] = np.broadcast_to(lower, column_count)
        keywords["upper"] = np.broadcast_to(upper, column_count)
    return keywords
