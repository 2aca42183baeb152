"""Clusters: groups of rows whose errors may be correlated. They affect only the covariance."""

from dataclasses import replace

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.problem import Arrays, ArraySpec, Form, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm


def _generate_clusters(source: RandomSource, problem: Problem) -> Arrays:
    """Return a random cluster label for each row of `problem`, as `clusters`."""
    m = len(problem.b)
    if "fixed_effects" in problem.arrays and source.draw_boolean(0.4):
        # A fixed effect is nested in the clusters.
        return {"clusters": problem.fixed_effects[:, 0] // source.choose((1, 1, 2))}
    max_count = source.choose((2, 3, 5, 5, max(m // 2, 2), max(m // 4, 2), m, 1))
    return {"clusters": relabel_groups(source, generate_groups(source, m, max_count))}


def generate_groups(source: RandomSource, m: int, max_count: int) -> Array:
    """Return a group index below `max_count` for each of m rows."""
    rows = np.arange(m)
    match source.choose(("contiguous", "interleaved", "random", "unequal", "singletons")):
        case "contiguous":
            return rows * min(max_count, m) // m
        case "interleaved":
            return rows % max_count
        case "random":
            return source.draw_indices(max_count, m)
        case "unequal":
            return np.asarray(np.minimum(*(source.draw_indices(max_count, m) for _ in range(2))))
    # One large group, and singletons at the start or at the end.
    return np.asarray(np.minimum(source.choose((rows, rows[::-1])), max_count - 1))


def relabel_groups(source: RandomSource, groups: Array) -> Array:
    """Return a label for each group index: the index, or labels that have gaps or another order."""
    return np.asarray(
        source.choose((groups, groups, groups + 1, 3 * groups + 10, groups.max() - groups))
    )


def _add_clusters(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with the cluster labels of `arrays`."""
    return replace(standard_form, clusters=arrays["clusters"])


FORM = Form(
    "clusters",
    {"clusters": ArraySpec(("rows",), "label")},
    _generate_clusters,
    lambda problem: {"clusters": np.arange(len(problem.b))},
    _add_clusters,
)
