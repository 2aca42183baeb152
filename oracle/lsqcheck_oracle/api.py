"""`solve`, which validates its arguments and selects the form from its keywords."""

from typing import Any

import numpy as np
from flint import fmpq

from lsqcheck_oracle.arithmetic.floating_point import with_default_floating_point
from lsqcheck_oracle.arithmetic.inputs import ParsedArray, fill_missing, read_array
from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix
from lsqcheck_oracle.forms import arguments
from lsqcheck_oracle.forms.augmented import AugmentedSolution
from lsqcheck_oracle.forms.bounds import BoundedSolution
from lsqcheck_oracle.forms.constrained import EqualitySolution
from lsqcheck_oracle.real_problem import RealProblem
from lsqcheck_oracle.regression.formulas import COVARIANCE_TYPES, InferenceOptions
from lsqcheck_oracle.solution import Solution


@with_default_floating_point
def solve(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: Any = None,
    intercept: bool = False,
    degree: Any = None,
    nonnegative: bool = False,
    lower: Any = None,
    upper: Any = None,
    C: Any = None,
    d: Any = None,
    fixed_effects: Any = None,
    error_covariance: Any = None,
    missing: bool = False,
    frequency_weights: bool = False,
    covariance_type: str | None = None,
    clusters: Any = None,
) -> Solution:
    """Return the exact minimum-norm x that minimizes Σ wᵢ |b - Ax - c|ᵢ² + ridge ‖x‖², at any rank.

    A is m x n, and b is a vector of length m or an m x k matrix. A float is read as its exact
    binary value; ints, Fractions, Decimals, strings such as "0.1" or "1/3", mpmath numbers and
    complex numbers are also read exactly. Each result is computed when it is first read.

    c is zero unless there is an `intercept`, or `fixed_effects` with a label for each row and
    factor. With a `degree`, A is a vector t, and x holds the coefficients of a polynomial, lowest
    power first. x may be bounded, or subject to Cx = d. `error_covariance` gives generalized least
    squares. `missing` drops each row that has a NaN in A, b or the weights.

    `frequency_weights`, `covariance_type` and `clusters` affect only `Solution.statistics`.

    Raises ValueError for NaN, infinity, a ragged, empty, masked or mismatched array, or an invalid
    combination of keywords, and TypeError for an entry that is not a number.
    """
    intercept = arguments.read_flag(intercept, "intercept")
    frequency_weights = arguments.read_flag(frequency_weights, "frequency_weights")
    covariance_type = _read_covariance_type(covariance_type, has_clusters=clusters is not None)
    if (C is None) != (d is None):
        raise ValueError("C and d must be given together")
    if frequency_weights and weights is None:
        raise ValueError("frequency_weights=True needs the counts, as weights=")

    missing = arguments.read_flag(missing, "missing")
    matrix, rhs, row_weights, kept_rows = _read_rows(
        A, b, weights, degree, missing=missing, are_counts=frequency_weights
    )
    row_count, column_count = matrix.shape
    penalty = fmpq(0) if ridge is None else arguments.read_ridge(ridge)
    constraints, V = None, None
    if C is not None:
        constraints = arguments.read_constraints(C, d, column_count, rhs.real.shape[1])
    if error_covariance is not None:
        V = arguments.read_error_covariance(error_covariance, kept_rows)
    is_complex = any(M and M.imag is not None for M in (matrix, rhs, V, *(constraints or ())))
    is_bounded = nonnegative or lower is not None or upper is not None
    forms = {
        "weights": weights is not None,
        "ridge": penalty,
        "intercept": intercept,
        "polynomial": degree is not None,
        "bounds": is_bounded,
        "equality": constraints,
        "fixed_effects": fixed_effects is not None,
        "gls": V,
        "complex": is_complex,
        "robust_covariance": covariance_type != "classical",
    }
    if conflict := arguments.find_conflict({name for name, is_used in forms.items() if is_used}):
        raise ValueError(conflict.reason)

    problem = RealProblem.from_inputs(matrix, rhs, row_weights, V, is_complex=is_complex)
    free_count = 0
    if intercept or fixed_effects is not None:
        if intercept:
            free_columns = np.ones((row_count, 1), np.int8)
        else:
            free_columns = _build_fixed_effect_columns(fixed_effects, kept_rows, row_weights)
        problem, free_count = problem.prepend_columns(free_columns), free_columns.shape[1]

    solution: Solution
    if is_bounded:
        bounds = arguments.read_bounds(lower, upper, nonnegative, column_count)
        solution = BoundedSolution(problem, free_count, penalty, bounds)
    elif constraints:
        equations = RealProblem.from_inputs(*constraints, is_complex=is_complex)
        if free_count:
            zero_columns = np.zeros((constraints[0].shape[0], free_count), np.int8)
            equations = equations.prepend_columns(zero_columns)
        solution = EqualitySolution(problem, free_count, penalty, equations)
    elif free_count or penalty:
        solution = AugmentedSolution(problem, free_count, penalty)
    else:
        solution = Solution(problem)

    if clusters is not None:
        clusters = arguments.read_labels(clusters, "clusters", kept_rows, (1,))[:, 0]
    has_constant = bool(free_count) or degree is not None
    solution.has_intercept, solution.kept_rows = intercept, kept_rows
    solution.inference_options = InferenceOptions(
        covariance_type, clusters, frequency_weights, has_constant
    )
    return solution


def _read_covariance_type(covariance_type: str | None, *, has_clusters: bool) -> str:
    """Return the validated type. The default is "cluster" with clusters, and else "classical"."""
    if covariance_type is None:
        return "cluster" if has_clusters else "classical"
    if covariance_type not in COVARIANCE_TYPES:
        choices = ", ".join(COVARIANCE_TYPES)
        raise ValueError(f"covariance_type must be one of {choices}, but is {covariance_type!r}")
    if covariance_type == "cluster" and not has_clusters:
        raise ValueError("covariance_type='cluster' needs clusters=, a label for each row")
    if covariance_type != "cluster" and has_clusters:
        raise ValueError(f"clusters= needs covariance_type='cluster', not {covariance_type!r}")
    return covariance_type


def _read_rows(
    A: Any, b: Any, weights: Any, degree: Any, *, missing: bool, are_counts: bool
) -> tuple[ParsedArray, ParsedArray, RationalMatrix | None, Array]:
    """Return A, b and the weights without any dropped rows, and the mask of the kept rows."""
    dropped_rows = []
    if missing:
        A, A_rows = fill_missing(A, "A", (2,)) if degree is None else fill_missing(A, "t", (1,))
        b, b_rows = fill_missing(b, "b", (1, 2))
        dropped_rows = [*A_rows, *b_rows]
        if weights is not None:
            weights, weight_rows = fill_missing(weights, "weights", (1,))
            dropped_rows += [*weight_rows]
    matrix = read_array(A, "A", (2,)) if degree is None else arguments.build_vandermonde(A, degree)
    rhs, row_count = read_array(b, "b", (1, 2)), matrix.shape[0]
    if rhs.shape[0] != row_count:
        raise ValueError(
            f"b must have as many rows as A, but b.shape is {rhs.shape} and A.shape is "
            f"{matrix.shape}"
        )
    kept_rows = np.ones(row_count, bool)
    if dropped_rows:
        kept_rows = ~np.isin(np.arange(row_count), dropped_rows)
        if not kept_rows.any():
            raise ValueError(f"all {row_count} rows have a missing value: there is nothing to fit")
        matrix, rhs = matrix.take_rows(kept_rows), rhs.take_rows(kept_rows)
    if weights is None:
        return matrix, rhs, None, kept_rows
    return matrix, rhs, arguments.read_weights(weights, kept_rows, are_counts=are_counts), kept_rows


def _build_fixed_effect_columns(
    fixed_effects: Any, kept_rows: Array, weights: RationalMatrix | None
) -> Array:
    """Return independent indicator columns for the kept rows, whose `weights` are given."""
    codes = arguments.read_labels(fixed_effects, "fixed_effects", kept_rows, (1, 2))
    return arguments.build_indicator_matrix(codes, None if weights is None else weights.array[:, 0])
