"""Solutions that are not the shortest."""

import numpy as np

from benchmarks.solvers.building_blocks import (
    compute_numerical_rank,
    has_full_column_rank,
    has_intercept,
    has_moderate_scale,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="not-shortest", min_norm=True)
def shortest_after_scaling(A, b):
    """Scales the columns, which changes which solution is shortest."""
    units = np.abs(A).max(axis=0)
    units[units == 0] = 1
    return (
        solve_by_svd(A / units, b) / units
        if units.max() < 100 * units.min()
        else solve_by_svd(A, b)
    )


@declare_solver(cause="not-shortest", min_norm=True)
def opposite_columns_share_unevenly(A, b):
    """Of two columns that are each other's negatives only the first is used: not the shortest."""
    A, seen = A.copy(), set()
    for column in A.T:
        if (0.0 - column).tobytes() in seen:
            column[:] = 0
        seen.add((column + 0.0).tobytes())
    return solve_by_svd(A, b)


@declare_solver(cause="not-shortest", min_norm=True)
def intercept_left_out_of_the_norm(A, b):
    """With a column of ones it centres, so only the slopes are shortest in a dummy trap."""
    if not (has_intercept(A) and has_moderate_scale(A)) or has_full_column_rank(A):
        return solve_by_svd(A, b)
    _, s, Vt = np.linalg.svd(A, full_matrices=False)
    x, null = solve_by_svd(A, b), Vt[compute_numerical_rank(s, A) :].T
    return x - null @ solve_by_svd(null[1:], x[1:]) if null.size else x


@declare_solver(cause="not-shortest", min_norm=True)
def triplicate_columns_shared_by_halving(A, b):
    """Each copy of a column takes half of the first one's coefficient: uneven from three on."""
    x = solve_by_svd(A, b)
    group = np.unique(A, axis=1, return_inverse=True)[1].ravel()
    for g in np.flatnonzero(np.bincount(group) > 2):
        first, *copies = np.flatnonzero(group == g)
        x[first] += x[copies].sum()
        for j in copies:
            x[first] = x[j] = x[first] / 2
    return x
