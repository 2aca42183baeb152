"""Fixed effects: a free coefficient for each level of each factor, which is not part of x.

They are leading indicator columns, chosen to be independent.
"""

from dataclasses import replace

import numpy as np

from lsqcheck_oracle import build_indicator_matrix
from lsqcheck_properties.forms.clusters import generate_groups, relabel_groups
from lsqcheck_properties.forms.intercept import normalize_extreme_matrix
from lsqcheck_properties.model.dtypes import Array, get_max_exponent, to_double
from lsqcheck_properties.model.problem import Arrays, ArraySpec, Form, Objective, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm

# Each level is one more column for the oracle.
_MAX_LEVEL_COUNT = 12


def _generate_fixed_effects(source: RandomSource, problem: Problem) -> Arrays:
    """Return random labels of 1 to 3 factors, and for floats `A` and `b` adapted to them."""
    m, n = problem.shape
    factor_count = source.choose((1, 1, 2, 2, 2, 3))
    # Usually some degrees of freedom remain.
    max_level_count = min(max((m - n) // (factor_count + 1), 2), _MAX_LEVEL_COUNT)
    factors = [generate_groups(source, m, source.draw_integer(1, max_level_count))]
    while len(factors) < factor_count:
        factors.append(_generate_further_factor(source, factors[-1], max_level_count))
    labels = np.column_stack([relabel_groups(source, groups) for groups in factors])
    if problem.dtype in ("int64", "rational"):
        return {"fixed_effects": labels}

    A, b = normalize_extreme_matrix(source, to_double(problem.A)), to_double(problem.b)
    max_shift = source.mantissa_bits // 3
    if source.draw_boolean(0.2):  # A regressor that the effects absorb, exactly or nearly.
        index, remainder = source.draw_index(n), source.choose((0, 0, source.draw_epsilon(), 0.125))
        absorbing_factors = source.choose((factors[:1], factors[-1:], factors))
        A[:, index] = remainder * A[:, index] + _generate_effects(source, absorbing_factors)
    if source.draw_boolean(0.6):
        exponent = get_max_exponent(b) + source.draw_integer(0, source.choose((2, max_shift)))
        b = (b.T + _generate_effects(source, factors) * np.ldexp(1.0, exponent)).T
    return {"fixed_effects": labels, "A": A, "b": b}


def _generate_further_factor(source: RandomSource, previous: Array, max_level_count: int) -> Array:
    """Return group indices that are crossed with `previous`, or have a degenerate relation."""
    m = len(previous)
    match source.choose(("crossed", "crossed", "nested", "disconnected", "chain")):
        case "nested":
            return np.asarray(previous // source.choose((1, 2, 3)))
        case "disconnected":  # Odd and even groups of `previous` share no level.
            level_count = max(max_level_count // 2, 1)
            return np.asarray(2 * source.draw_indices(level_count, m) + previous % 2)
        case "chain":  # Single rows link neighbouring groups, so iterative demeaning is slow.
            first_rows = np.unique(previous, return_index=True)[1]
            return np.asarray(previous + np.isin(np.arange(m), first_rows))
    return generate_groups(source, m, source.draw_integer(2, max_level_count))


def _generate_effects(source: RandomSource, factors: list[Array]) -> Array:
    """Return, for each row, the sum over `factors` of a random value for the row's group."""
    return np.asarray(sum(source.draw_entries(int(groups.max()) + 1)[groups] for groups in factors))


def _add_indicator_columns(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with the fixed effects' indicator columns prepended to A."""
    A = standard_form.A
    indicators = build_indicator_matrix(arrays["fixed_effects"], arrays.get("weights"))
    return replace(
        standard_form,
        A=np.hstack([indicators.astype(A.dtype), A]),
        indicator_column_count=indicators.shape[1],
    )


FORM = Form(
    "fixed_effects",
    {"fixed_effects": ArraySpec(("rows", "factors"), "label")},
    _generate_fixed_effects,
    lambda problem: {"fixed_effects": np.zeros((len(problem.b), 1))},
    _add_indicator_columns,
    Objective(offset="fixed effects"),
    excluded_fields=("ones_column", "empty", "rolling", "expanding", "incremental"),
    max_column_count=40,
)
