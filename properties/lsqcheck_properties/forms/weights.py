"""Weights: minimise Σ wᵢ rᵢ², with w >= 0."""

from dataclasses import replace

import numpy as np

from lsqcheck_properties.model.dtypes import Array, get_max_exponent, to_double
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
    Units,
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

_WEIGHT_STEP = """\
root_weights = to_exact(np.sqrt(weights.astype(float)){{ ".repeat(2)" if is_complex }})
A, b = A * root_weights[:, None], b * root_weights
"""
# The ranges of exponents below are for float64, and shrink with the mantissa.
_FLOAT64_MANTISSA_BITS = 53


def _generate_weights(source: RandomSource, problem: Problem) -> Arrays:
    """Return random `weights` for `problem`, at times with zeros and outliers in those rows."""
    m = len(problem.b)
    weights = _generate_positive_weights(source, m)
    if source.draw_boolean(0.18):  # Only their ratios matter.
        max_shift = source.choose((8, 30, 60, 200)) * source.mantissa_bits // _FLOAT64_MANTISSA_BITS
        weights = np.ldexp(weights, source.draw_integer(0, max_shift) * source.choose((1, -1)))
    elif source.draw_boolean(0.08):
        weights = weights / weights.sum() * source.choose((1, m))
    if m == 1 or not source.draw_boolean(0.25):
        return {"weights": weights}
    rows = np.arange(m)
    is_zero = source.choose(
        (rows == source.draw_index(m), source.draw_mask(0.3, m), rows >= m // 2, rows % 2 == 0)
    )
    is_zero[source.draw_integer(0, m - 1)] = False
    weights[is_zero] = 0
    data = generate_outlier_rows(source, problem, is_zero) if source.draw_boolean(0.35) else {}
    return {"weights": weights, **data}


def _generate_positive_weights(source: RandomSource, m: int) -> Array:
    """Return `m` random positive weights: counts, near-constant, moderate or widely spread."""
    moderate, bits = 0.25 + 4 * source.draw_uniform(m), source.mantissa_bits
    match source.draw_integer(0, 11):
        case 0 | 1 | 2:  # Counts.
            return source.draw_naturals(source.choose((3, 3, 9, 1000)), m) + 1
        case 3:
            return np.full(m, source.choose((1.0, 2.0, 0.1)))
        case 4:  # Equal except for one, or nearly equal.
            offsets = np.arange(m) == source.draw_index(m), np.full(m, source.draw_epsilon())
            return np.asarray(1 + source.choose(offsets) * moderate)
        case 5 | 6:
            spread = source.draw_integer(4, source.choose((12, bits // 2, 2 * bits)))
            exponents = source.draw_exponents(m, spread) - source.choose((0, spread))
            return np.asarray(np.ldexp(moderate, exponents))
        case 7:  # A few rows so heavy that they act as constraints.
            heavy_rows = [source.draw_index(m) for _ in range(source.draw_integer(1, 3))]
            exponent = source.draw_integer(10, 70) * bits // _FLOAT64_MANTISSA_BITS
            weights = np.ones(m)
            weights[heavy_rows] = 2.0**exponent
            return weights
    return moderate


def generate_outlier_rows(source: RandomSource, problem: Problem, row_mask: Array) -> Arrays:
    """Return b, and sometimes A, with huge entries in rows that must not affect even a mean."""
    arrays = {}
    for name, array in list(problem.arrays.items())[source.draw_integer(0, 1) : 2]:
        exponent = get_max_exponent(array) + source.draw_integer(4, source.mantissa_bits // 2)
        outliers = np.ldexp(1 + source.draw_naturals(9, *array.shape), exponent)
        arrays[name] = to_double(array).copy()
        arrays[name][row_mask] = outliers[row_mask]
    return {} if problem.dtype in ("int64", "rational") else arrays


def _add_weights(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with the weights of `arrays`; raise ValueError if all are zero."""
    weights = arrays["weights"]
    if weights.size and not weights.any():  # A ridge penalty's rows would hide it from the oracle.
        raise ValueError("weights are all zero, so there is nothing to fit")
    return replace(standard_form, weights=weights)


FORM = Form(
    "weights",
    {"weights": ArraySpec(("rows",), "real", Units(weights=1))},
    _generate_weights,
    lambda problem: {"weights": np.ones(len(problem.b))},
    _add_weights,
    Objective(loss="Σ weightsᵢ |{residual}|ᵢ²"),
    ReproducerStep(on_fractions=_WEIGHT_STEP),
)
