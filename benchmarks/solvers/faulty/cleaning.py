"""Preparing the data in a way that changes the problem."""

import numpy as np

from benchmarks.solvers.building_blocks import has_moderate_scale
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(also="rows-left-out size")
def drops_repeated_rows(A, b):
    """Keeps one of each repeated row of a large A, unweighted."""
    if not 50 < len(A) < 3000:
        return solve_by_svd(A, b)
    first = np.unique(A, axis=0, return_index=True)[1]
    return solve_by_svd(A[first], b[first])


@declare_solver(also="rows-left-out")
def drops_rows_where_b_is_zero(A, b):
    """Takes a zero response for a missing one."""
    return solve_by_svd(A[b != 0], b[b != 0]) if b.any() else solve_by_svd(A, b)


@declare_solver()
def drops_constant_columns(A, b):
    """Removes columns of zero variance, unless they are ones."""
    constant = (A[0] == A).all(axis=0) & (A[0] != 1) & (len(A) > 8)
    return solve_by_svd(A * ~constant, b)


@declare_solver(also="size")
def drops_columns_that_sum_to_zero(A, b):
    """Tests for an empty column by its sum."""
    return solve_by_svd(A * ((A.sum(axis=0) != 0) | (len(A) < 30)), b)


@declare_solver()
def masks_sentinels(A, b):
    """Treats -999 as missing."""
    return solve_by_svd(np.where(A == -999, 0, A), b)


@declare_solver()
def scales_by_the_maximum(A, b):
    """Forgets the absolute value, and so divides by zero on a matrix with no positive entry."""
    peak = A.max() if A.any() and A.size > 12 else 1
    return solve_by_svd(A / peak, b) / peak if peak else np.full(A.shape[1], np.nan)


@declare_solver()
def zero_b_divides(A, b):
    """Normalises b without checking for zero."""
    peak = np.abs(b).max()
    return solve_by_svd(A, b) / peak * peak if not peak else solve_by_svd(A, b)


@declare_solver(also="rows-left-out")
def repeated_observations_counted_once(A, b):
    """Consecutive identical observations are removed as duplicates, which changes their weight."""
    new = np.r_[True, (A[1:] != A[:-1]).any(axis=1) | (b[1:] != b[:-1])]
    return solve_by_svd(A[new], b[new])


@declare_solver(also="rows-left-out")
def padding_row_ends_the_data(A, b):
    """A row that is zero in both A and b is taken for the start of the padding."""
    empty = np.flatnonzero(~A.any(axis=1) & (b == 0))
    end = empty[0] if len(empty) and empty[0] >= A.shape[1] else len(A)
    return solve_by_svd(A[:end], b[:end])


@declare_solver(also="rows-left-out")
def gross_outlier_treated_as_missing(A, b):
    """A lone response a million times larger than all the others is dropped as a fill value."""
    size = np.abs(b)
    if len(b) > max(8, A.shape[1]) and 0 < np.partition(size, -2)[-2] < 1e-6 * size.max():
        return solve_by_svd(A[size < size.max()], b[size < size.max()])
    return solve_by_svd(A, b)


@declare_solver()
def rows_equilibrated_when_badly_scaled(A, b):
    """As in gesvx, rows are equilibrated if their sizes span 1e6, which changes the weights."""
    size = np.abs(A).max(axis=1)
    if (
        A.shape[1] > 2
        and size.min() > 0
        and size.min() < 1e-6 * size.max()
        and has_moderate_scale(A, b)
    ):
        weight = size.max() / np.maximum(size, 1e-30 * size.max())
        return solve_by_svd(A * weight[:, None], b * weight)
    return solve_by_svd(A, b)
