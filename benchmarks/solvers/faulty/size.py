"""Faults that start at some number of rows or columns."""

import numpy as np

from benchmarks.solvers.building_blocks import (
    has_full_column_rank,
    has_intercept,
    has_moderate_scale,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="size", also="rows-left-out")
def loses_a_lone_last_row(A, b):
    """Blocks of 256 rows; a remainder of exactly one row is lost."""
    m = len(A) - (len(A) > 256 and len(A) % 256 == 1)
    return solve_by_svd(A[:m], b[:m])


@declare_solver(cause="size", also="rows-left-out")
def samples_very_tall_problems(A, b):
    """Uses only the first 32,768 rows."""
    return solve_by_svd(A[:32768], b[:32768])


@declare_solver(cause="size")
def panel_of_128_columns(A, b):
    """Columns past the first panel keep their starting value."""
    return np.append(solve_by_svd(A[:, :128], b), np.zeros(max(A.shape[1] - 128, 0)))


@declare_solver(cause="size", also="rows-left-out")
def short_last_block_is_skipped(A, b):
    """QR works in blocks of 1,024 rows, and skips a last block with fewer rows than columns."""
    m, n = A.shape
    end = m - m % 1024 if m > 1024 and m % 1024 < n else m
    return solve_by_svd(A[:end], b[:end])


@declare_solver(cause="size")
def last_panel_of_one_column(A, b):
    """Panels are 32 columns wide, and a remainder of exactly one column is never factored."""
    n = A.shape[1]
    return (
        np.append(solve_by_svd(A[:, :-1], b), 0) if n > 32 and n % 32 == 1 else solve_by_svd(A, b)
    )


@declare_solver(cause="size", also="rows-left-out")
def reduction_tree_drops_odd_node(A, b):
    """TSQR merges leaves of about 512 rows in pairs, and a node without a partner is lost."""
    if len(A) < 1024:
        return solve_by_svd(A, b)
    nodes = np.array_split(np.column_stack([A, b]), len(A) // 512)
    while len(nodes) > 1:
        nodes = [
            np.linalg.qr(np.vstack(pair), "r")
            for pair in zip(nodes[::2], nodes[1::2], strict=False)
        ]
    return solve_by_svd(nodes[0][:, :-1], nodes[0][:, -1])


@declare_solver(cause="size")
def chunk_means_averaged_equally(A, b):
    """The means for centring average those of 500-row chunks, though the last is shorter."""
    if not (has_intercept(A) and has_moderate_scale(A) and has_full_column_rank(A, 1e4)):
        return solve_by_svd(A, b)
    W = np.column_stack([A[:, 1:], b])
    mean = np.mean([W[i : i + 500].mean(axis=0) for i in range(0, len(W), 500)], axis=0)
    W = W - mean
    slopes = solve_by_svd(W[:, :-1], W[:, -1])
    return np.r_[mean[-1] - mean[:-1] @ slopes, slopes]


@declare_solver(also="size")
def category_counts_in_a_byte(A, b):
    """For a one-hot design x is the groups' means, with the groups' sizes summed in uint8."""
    if not (((A == 0) | (A == 1)).all() and (A.sum(axis=1) == 1).all()):
        return solve_by_svd(A, b)
    return A.T @ b / np.maximum(A.astype(np.uint8).sum(axis=0, dtype=np.uint8), 1)


@declare_solver(also="size")
def empty_columns_found_by_sampling(A, b):
    """Tall problems lose the columns that are zero in 500 evenly spaced rows: rare categories."""
    used = A[:: max(1, len(A) // 500)].any(axis=0)
    return solve_by_svd(A * used, b)


@declare_solver(also="size")
def squeezes_one_column(A, b):
    """Returns a scalar when n = 1."""
    return np.squeeze(solve_by_svd(A, b))
