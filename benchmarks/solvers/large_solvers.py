"""Solvers for `--large`: correct ones, and ones with a planted fault that only appears at scale.

Each faulty solver is correct on every problem of up to 10,000 rows and 1,000 columns.
"""

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

TOLERANCE = 1e-10
MAX_ITERATIONS = 50_000
BLOCK_ROWS = 2**14
SMALL_ROWS = 10_000


def solve_lsqr(A, b, ridge=0.0, tolerance=TOLERANCE, max_iterations=MAX_ITERATIONS):
    return scipy.sparse.linalg.lsqr(
        A, b, ridge**0.5, tolerance, tolerance, conlim=0, iter_lim=max_iterations
    )[0]


def solve_lsmr(A, b, ridge=0.0, tolerance=TOLERANCE):
    return scipy.sparse.linalg.lsmr(
        A, b, ridge**0.5, tolerance, tolerance, conlim=0, maxiter=MAX_ITERATIONS
    )[0]


def solve_sparse_lu(A, b, ridge=0.0):
    """Factor the shifted normal equations by sparse LU, and refine x with residuals from A.

    The shift makes a deficient system nonsingular, and the refinement removes its effect.
    """
    A = scipy.sparse.csr_array(A, dtype=float)
    G = A.T @ A
    shift = ridge + 1e-13 * G.diagonal().max()
    factors = scipy.sparse.linalg.splu(
        (G + shift * scipy.sparse.eye_array(G.shape[0])).tocsc(),
        permc_spec="COLAMD",
        diag_pivot_thresh=0,
    )
    x = np.zeros(A.shape[1])
    for _ in range(5):
        x += factors.solve(A.T @ (b - A @ x) - ridge * x)
    return x


def solve_gels(A, b):
    gels, query_workspace = scipy.linalg.get_lapack_funcs(("gels", "gels_lwork"), (A, b))
    workspace_size = int(query_workspace(*A.shape, 1)[0])
    return gels(A, b, lwork=workspace_size)[1][: A.shape[1]]


def solve_gelsd(A, b):
    return np.linalg.lstsq(A, b)[0]


def drop_partial_block(A, b):
    row_count = len(b) // BLOCK_ROWS * BLOCK_ROWS or len(b)
    return solve_lsqr(A.tocsr()[:row_count], b[:row_count])


def drop_block_boundary_row(A, b):
    is_kept = np.arange(len(b)) != BLOCK_ROWS
    return solve_lsqr(A.tocsr()[is_kept], b[is_kept])


def wrap_column_indices(A, b):
    A = A.tocsr()
    indices = A.indices.astype(np.int16).astype(np.int32) % A.shape[1]
    wrapped = scipy.sparse.csr_array((A.data, indices, A.indptr), A.shape)
    return solve_lsqr(wrapped, b, max_iterations=2000)


def overflow_linear_index(A, b):
    A = A.tocoo()
    linear = A.row.astype(np.int32) * np.int32(A.shape[1]) + A.col.astype(np.int32)
    rows, columns = np.divmod(linear.astype(np.int64) % (A.shape[0] * A.shape[1]), A.shape[1])
    wrapped = scipy.sparse.csr_array((A.data, (rows, columns)), A.shape)
    return solve_lsqr(wrapped, b, max_iterations=2000)


def cap_iterations(A, b):
    return solve_lsqr(A, b, max_iterations=100 if A.shape[0] > SMALL_ROWS else MAX_ITERATIONS)


def scale_tolerance_with_rows(A, b):
    return solve_lsqr(A, b, tolerance=TOLERANCE * max(A.shape[0] / SMALL_ROWS, 1) ** 4)


def multiply_in_float32(A, b):
    if A.shape[0] <= SMALL_ROWS:
        return solve_lsqr(A, b)
    single = A.tocsr().astype(np.float32)
    operator = scipy.sparse.linalg.LinearOperator(
        A.shape,
        lambda v: (single @ v.astype(np.float32)).astype(float),
        lambda u: (single.T @ u.astype(np.float32)).astype(float),
        dtype=float,
    )
    return solve_lsqr(operator, b)


def add_small_ridge(A, b):
    return solve_lsqr(A, b, ridge=1e-4 if A.shape[0] > SMALL_ROWS else 0)


def start_from_ones(A, b):
    """The start's null-space component stays in x, which then does not have minimum norm."""
    start = np.full(A.shape[1], 1.0 if A.shape[0] > SMALL_ROWS else 0.0)
    return start + solve_lsqr(A, b - A @ start)


def subsample_rows(A, b):
    step = max(len(b) // (2 * BLOCK_ROWS), 1)
    return solve_gelsd(A[::step], b[::step])


def drop_last_dense_block(A, b):
    row_count = len(b) // BLOCK_ROWS * BLOCK_ROWS or len(b)
    return solve_gelsd(A[:row_count], b[:row_count])


def overlap_dense_blocks(A, b):
    starts = range(0, len(b), BLOCK_ROWS)
    rows = np.concatenate([np.arange(max(i - 1, 0), min(i + BLOCK_ROWS, len(b))) for i in starts])
    return solve_gelsd(A[rows], b[rows])


def accumulate_blocks_in_float32(A, b):
    """A blocked QR whose triangular factor passes through float32 between blocks."""
    R = np.zeros((0, A.shape[1] + 1))
    for start in range(0, len(b), BLOCK_ROWS):
        block = np.column_stack([A[start : start + BLOCK_ROWS], b[start : start + BLOCK_ROWS]])
        R = np.linalg.qr(np.vstack([R.astype(np.float32), block]), mode="r")
    return np.linalg.lstsq(R[:, :-1], R[:, -1], rcond=1e-11)[0]


def switch_to_normal_equations(A, b):
    if len(b) <= SMALL_ROWS:
        return solve_gelsd(A, b)
    return np.linalg.pinv(A.T @ A, rcond=1e-15, hermitian=True) @ (A.T @ b)


def scale_cutoff_with_size(A, b):
    return np.linalg.lstsq(A, b, rcond=np.finfo(float).eps * len(b) ** 2 / 1000)[0]


SPARSE_FAULTS = [
    drop_partial_block,
    drop_block_boundary_row,
    wrap_column_indices,
    overflow_linear_index,
    cap_iterations,
    scale_tolerance_with_rows,
    multiply_in_float32,
    add_small_ridge,
    start_from_ones,
]
DENSE_FAULTS = [
    subsample_rows,
    drop_last_dense_block,
    overlap_dense_blocks,
    accumulate_blocks_in_float32,
    switch_to_normal_equations,
    scale_cutoff_with_size,
]
