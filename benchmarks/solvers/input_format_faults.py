"""Planted faults in the handling of sparse arrays, operators and batches."""

import numpy as np
from scipy import linalg, sparse

from benchmarks.solvers.correct_forms import accept_any_input_format, build_solver, householder, svd
from benchmarks.solvers.spec import declare_solver

solve_correctly = accept_any_input_format(build_solver(svd))


def densify_by_assignment(A):
    """Return the dense matrix in which the last of any duplicate entries overwrites the others."""
    entries, dense = A.tocoo(), np.zeros(A.shape)
    dense[entries.row, entries.col] = entries.data
    return dense


@declare_solver(sparse=True)
def overwrite_duplicates(A, b):
    return svd(densify_by_assignment(A), b)


@declare_solver(sparse=True)
def assume_sorted_indices(A, b):
    if A.format == "csr":
        ordered = A.copy()
        ordered.sort_indices()
        A = sparse.csr_array((A.data, ordered.indices, A.indptr), A.shape)
    return solve_correctly(A, b)


@declare_solver(sparse=True)
def count_stored_zeros_as_entries(A, b):
    """Divide each column that has a stored entry by its largest entry, even if that is zero."""
    column_maxima = np.where(
        np.isin(np.arange(A.shape[1]), A.tocoo().col), np.abs(A.toarray()).max(0), 1
    )
    return solve_correctly(A, b) * (column_maxima / column_maxima)


@declare_solver(sparse=True)
def read_int64_indices_as_int32(A, b):
    if A.format == "csc":
        indices = A.indices.view(np.int32)[: A.nnz]
        A = sparse.csc_array((A.data, indices, A.indptr), A.shape)
    return solve_correctly(A, b)


@declare_solver(sparse=True)
def read_square_csc_as_csr(A, b):
    return solve_correctly(A.T if A.format == "csc" and A.shape[0] == A.shape[1] else A, b)


@declare_solver(sparse=True)
def infer_shape_from_indices(A, b):
    entries = A.tocoo()
    return svd(A.toarray()[:, : entries.col.max(initial=0) + 1], b)


@declare_solver(sparse=True)
def perturb_data_in_place(A, b):
    A.sum_duplicates()
    A.data *= 1 + 1e-15 * (A.nnz > 40)
    return solve_correctly(A, b)


@declare_solver(sparse=True, weights=True)
def shift_weights_after_empty_row(A, b, weights):
    is_nonempty = np.diff(A.tocsr().indptr) > 0
    return solve_correctly(A, b, weights=np.r_[weights[is_nonempty], weights[~is_nonempty]])


@declare_solver(operator=True, dtype=("complex128",))
def transpose_operator_without_conjugate(A, b):
    m, n = A.shape
    return (
        svd(np.array([A.rmatvec(unit) for unit in np.eye(m, dtype=complex)]), b)
        if m < n < 20
        else solve_correctly(A, b)
    )


@declare_solver(batched=True)
def share_cutoff_across_batch(A, b):
    max_norm = max(linalg.norm(M / (np.abs(A).max() or 1), 2) for M in A) * np.abs(A).max()
    return np.array(
        [svd(M, y) * (np.abs(M).max() > 1e-15 * max_norm) for M, y in zip(A, b, strict=True)]
    )


@declare_solver(batched=True)
def select_method_from_first_member(A, b):
    is_well_conditioned = A.shape[1] >= A.shape[2] and np.linalg.cond(A[0]) < 1e6
    return np.array(
        [(householder if is_well_conditioned else svd)(M, y) for M, y in zip(A, b, strict=True)]
    )


@declare_solver(batched=True)
def transpose_square_b(A, b):
    return solve_correctly(A, b.T if b.shape[0] == b.shape[1] > 3 else b)


@declare_solver(batched=True)
def transpose_square_x(A, b):
    x = solve_correctly(A, b)
    return x.T if x.shape[0] == x.shape[1] > 5 else x


@declare_solver(batched=True)
def skip_remainder_of_eight(A, b):
    x = solve_correctly(A, b)
    x[max(len(x) // 8 * 8, 8) :] = 0
    return x


@declare_solver(batched=True)
def squeeze_batch_of_one(A, b):
    x = solve_correctly(A, b)
    return x[0] if len(x) == 1 else x


@declare_solver(batched=True)
def stop_at_zero_member(A, b):
    return solve_correctly(A, b) * np.cumprod([M.any() for M in A])[:, None]


@declare_solver(batched=True, weights=True)
def reuse_first_weights(A, b, weights):
    have_same_support = ((weights > 0) == (weights[0] > 0)).all() and len(A) > 4
    return solve_correctly(
        A, b, weights=np.broadcast_to(weights[0], weights.shape) if have_same_support else weights
    )


@declare_solver(batched=True)
def reuse_solution_for_equal_matrices(A, b):
    x = solve_correctly(A, b)
    return x[[0] * len(x)] if (A[0] == A).all() and A[0].size > 4 and A.any() else x
