"""Features: the measured properties of a problem by which failures are told apart."""

import numpy as np

from lsqcheck_properties.model.dtypes import PRECISIONS, as_columns
from lsqcheck_properties.model.reference import MODERATE_EXPONENT, MODERATE_KAPPA, ReferenceSolution

Features = frozenset[str]

# Each feature's text, before or after the noun, as in "large problems with a zero column".
FEATURE_ADJECTIVES = {
    "non-finite-input": "non-finite",
    "large": "large",
    "wide": "wide",
    "ill-conditioned": "ill-conditioned",
    "deficient": "rank-deficient",
    "single": "single-precision",
    "complex": "complex",
    "integer": "integer",
    "rational": "rational",
}
FEATURE_QUALIFIERS = {
    "no-rows": "no rows",
    "no-columns": "no columns",
    "no-rhs": "no right-hand sides",
    "zero-column": "a zero column",
    "zero-rhs": "b = 0",
    "unequal-columns": "columns of unequal scale",
    "extreme-scale": "entries far from 1",
    "huge": "very large entries",
    "tiny": "very small entries",
    "multi-rhs": "a matrix b",
    "layout": "an unusual memory layout",
    "other-format": "A in CSC or COO format",
    "quirks": "a legal but unusual call",
    "in-batch": "other problems in the batch",
    "weighted": "weights other than 1",
    "zero-weight": "a weight of zero",
    "penalised": "a positive ridge penalty",
    "fixed": "equal bounds",
    "missing-rows": "missing entries",
}

_MAX_SMALL_DIMENSION = 16
# Columns count as equal in scale if log2 of the ratio of their norms is at most this.
_MAX_EQUAL_COLUMN_SPREAD = 10


def compute_features(reference: ReferenceSolution) -> Features:
    """Return the names of the features that the reference's problem has."""
    problem, (m, n) = reference.problem, reference.problem.shape
    dtype_features = PRECISIONS[problem.dtype].features
    if reference.is_empty:  # Its rank and its zeros would be those of the padding.
        lengths = {"no-rows": m, "no-columns": n, "no-rhs": as_columns(problem.b).shape[1]}
        return dtype_features.union(name for name, length in lengths.items() if not length)
    standard_form, row_count = reference.standard_form, reference.standard_form.data_row_count
    weights = () if standard_form.weights is None else standard_form.weights[:row_count].tolist()
    is_present = {
        "non-finite-input": not reference.is_finite,
        "large": max(m, n) > _MAX_SMALL_DIMENSION,
        "wide": row_count < reference.n,
        "ill-conditioned": reference.kappa > MODERATE_KAPPA,
        "deficient": reference.rank < min(reference.m, reference.n),
        "zero-column": None in reference.column_exponents,
        "zero-rhs": not np.count_nonzero(problem.b),
        "unequal-columns": reference.column_spread > _MAX_EQUAL_COLUMN_SPREAD,
        "extreme-scale": reference.has_extreme_scale,
        "huge": max(reference.scale_exponents) > MODERATE_EXPONENT,
        "tiny": min(reference.scale_exponents) < -MODERATE_EXPONENT,
        "multi-rhs": problem.b.ndim == 2,
        "layout": problem.input_format.layout != "c",
        "other-format": problem.input_format.container in ("csc", "coo"),
        "quirks": problem.input_format.call_variants,
        "in-batch": problem.batch and problem.batch.other_members,
        "weighted": any(weight != 1 for weight in weights),
        "zero-weight": 0 in weights,
        "penalised": standard_form.penalty_row_count,
        "fixed": standard_form.has_equal_bounds,
        "missing-rows": row_count < m,
    }
    return dtype_features.union(name for name in is_present if is_present[name])


def describe_features(features: Features) -> str:
    """Return a name for the problems with `features`, such as "large rank-deficient problems"."""
    if not features:
        return "problems with no special feature"
    if features & {"huge", "tiny"}:
        features -= {"extreme-scale"}
    adjectives = [text for name, text in FEATURE_ADJECTIVES.items() if name in features]
    qualifiers = [text for name, text in FEATURE_QUALIFIERS.items() if name in features]
    noun = " ".join([*adjectives, "problems"])
    return f"{noun} with {' and '.join(qualifiers)}" if qualifiers else noun
