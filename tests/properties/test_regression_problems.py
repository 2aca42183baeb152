"""The regression forms generate their hard cases, and correct algorithms pass on them."""

import numpy as np
import pytest

from benchmarks.solvers.regression import QRRegression, SVDRegression
from lsqcheck.engine.plan import generate_run
from lsqcheck.solvers.conversion import parse_result
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.model.contract import Contract


def count_group_sizes(labels):
    return np.unique(labels, return_counts=True)[1]


def count_redundant_levels(reference):
    """Return the number of indicator columns that depend on others, beyond one for each factor."""
    factors = reference.problem.fixed_effects.T
    level_count = sum(len(set(labels)) for labels in factors)
    return level_count - (len(factors) - 1) - reference.standard_form.indicator_column_count


def has_nested_factor(reference):
    outer, inner = reference.problem.fixed_effects.T[[-1, 0]]
    return 1 < len(set(outer)) < len(set(inner)) == len(set(zip(outer, inner, strict=True)))


def has_absorbed_regressor(reference):
    A = reference.problem.A
    return np.linalg.matrix_rank(A) == A.shape[1] and reference.rank < reference.n <= reference.m


def has_leverage_near_one(reference):
    statistics = reference.get_statistics(Contract(), is_certified=False)
    return 1e-10 < statistics.leverage_gap < 1e-3


def is_row_missing(reference, index):
    return range(len(reference.problem.b))[index] not in reference.standard_form.row_indices


# Each case has the contract's keywords, and a predicate for each kind of problem that must occur.
CASES = {
    "HC3": (
        {"intercept": True, "covariance_type": "HC3"},
        {
            "leverage near 1": has_leverage_near_one,
            "no degrees of freedom": lambda case: case.rank == case.m,
            "exact fit": lambda case: case.rank < case.m and case.exact.rss == 0,
            "constant b": lambda case: case.m > 2 and case.b[0] and not np.ptp(case.b),
        },
    ),
    "cluster": (
        {"covariance_type": "cluster"},
        {
            "one cluster": lambda case: case.m > 3 and not np.ptp(case.problem.clusters),
            "two clusters": lambda case: case.m > 7 and len(set(case.problem.clusters)) == 2,
            "unequal": lambda case: np.ptp(count_group_sizes(case.problem.clusters)) > 4,
            "singleton": lambda case: case.m > 7 and 1 in count_group_sizes(case.problem.clusters),
        },
    ),
    "fixed-effects": (
        {"fixed_effects": True},
        {
            "disconnected": lambda case: count_redundant_levels(case) > 0,
            "nested": has_nested_factor,
            "absorbed": has_absorbed_regressor,
        },
    ),
    "missing": (
        {"missing": True, "frequency_weights": True},
        {
            "first row": lambda case: is_row_missing(case, 0),
            "last row": lambda case: is_row_missing(case, -1),
            "weight": lambda case: np.isnan(case.problem.weights).any(),
            "count of zero": lambda case: 0 in case.problem.weights,
        },
    ),
    "gls": (
        {"gls": True},
        {"ill-conditioned V": lambda case: np.linalg.cond(case.problem.error_covariance) > 1e4},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_hard_cases_are_generated_and_correct_algorithms_pass(name):
    keywords, predicates = CASES[name]
    contract = Contract(max_rows=20, max_cols=4, **keywords)
    references = list(generate_run(contract, case_count=150))
    assert [kind for kind in predicates if not any(map(predicates[kind], references))] == []
    for index, reference in enumerate(references):
        problem, solver = reference.problem, (QRRegression, SVDRegression)[index % 2](**keywords)
        result = parse_result(solver(**problem.get_arguments()), problem)
        assert not judge_result(reference, result, contract).failed, problem
