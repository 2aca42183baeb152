"""Faults that need an unusual memory layout."""

import numpy as np

from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="layout")
def assumes_c_order(A, b):
    """Reads the buffer of a Fortran-ordered matrix by rows."""
    return solve_by_svd(A.ravel(order="A").reshape(A.shape), b)


@declare_solver(cause="layout")
def ignores_the_stride_of_b(A, b):
    """Takes b to be contiguous."""
    if b.strides[0] > b.itemsize:
        b = np.lib.stride_tricks.as_strided(b, strides=(b.itemsize,))
    return solve_by_svd(A, b)


@declare_solver(cause="layout")
def overwrites_fortran_input(A, b):
    """Skips its copy when LAPACK can use the array as it is."""
    x = solve_by_svd(A, b)
    if not A.flags.c_contiguous and A.flags.f_contiguous:
        A[:] = np.triu(A)
    return x


@declare_solver(cause="layout")
def leading_dimension_taken_as_rows(A, b):
    """The top of a taller column-major array is read with lda = m, so the padding gets in."""
    m, n = A.shape
    if m > 1 and A.strides[0] == A.itemsize and A.strides[1] > m * A.itemsize:
        padded = np.vstack([A, np.zeros((A.strides[1] // A.itemsize - m, n))])
        A = padded.ravel("F")[: m * n].reshape(n, m).T
    return solve_by_svd(A, b)


@declare_solver(cause="layout")
def negative_stride_loses_its_sign(A, b):
    """Reversed columns are flipped into memory order, and x is not flipped back."""
    return solve_by_svd(A[:, ::-1] if A.strides[1] < 0 else A, b)


@declare_solver(cause="layout")
def rhs_increment_follows_the_matrix(A, b):
    """When A is contiguous b is assumed to be so too, though it may be a column of a table."""
    step = b.strides[0] // b.itemsize
    if A.flags.c_contiguous and step > 1:
        b = np.where(np.arange(len(b)) % step, 0, b[np.arange(len(b)) // step])
    return solve_by_svd(A, b)


@declare_solver(cause="layout")
def wide_fortran_input_is_overwritten(A, b):
    """The wide path scales its "contiguous copy" of Aᵀ, which is A itself if A is column-major."""
    if not 1 < len(A) < A.shape[1]:
        return solve_by_svd(A, b)
    work = np.require(A.T, requirements=["C", "W"])
    work *= 0.5
    return solve_by_svd(work.T, b * 0.5)


@declare_solver(cause="layout")
def read_only_input_in_rare_branch(A, b):
    """Zero columns are marked in place and restored, which raises if A is read-only."""
    for j in np.flatnonzero(~A.any(axis=0)):
        saved = A[0, j]
        A[0, j] = np.nan
        A[0, j] = saved
    return solve_by_svd(A, b)
