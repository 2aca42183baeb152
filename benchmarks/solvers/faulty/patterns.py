"""Shortcuts for bands, triangles and symmetry that apply where they should not."""

import numpy as np
from scipy import linalg

from benchmarks.solvers.building_blocks import (
    EPS,
    has_full_column_rank,
    has_moderate_scale,
    is_symmetric,
    norm,
    solve_on_columns,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver()
def tridiagonal_forgets_corners(A, b):
    """Its test for a band skips the two far corners."""
    inner = A.copy()
    inner[0, -1] = inner[-1, 0] = 0
    banded = A.shape[0] == A.shape[1] > 5 and max(linalg.bandwidth(inner)) <= 1
    return solve_by_svd(inner if banded else A, b)


@declare_solver()
def toeplitz_by_first_rows(A, b):
    """Decides from the first three rows that a matrix is Toeplitz."""
    if min(A.shape) > 4 and A[0].all() and np.array_equal(A[1:3, 1:], A[:2, :-1]):
        A = linalg.toeplitz(A[:, 0], A[0])
    return solve_by_svd(A, b)


@declare_solver()
def band_ends_at_first_empty_diagonal(A, b):
    """The search for the bandwidth stops at an empty diagonal, and misses periodic corners."""
    n = A.shape[1]
    if len(A) == n and np.diag(A).all() and np.diag(A, 1).all():
        for k in range(2, n):
            if not (np.diag(A, k).any() or np.diag(A, -k).any()):
                return solve_by_svd(np.triu(np.tril(A, k), -k), b)
    return solve_by_svd(A, b)


@declare_solver(also="rows-left-out")
def triangular_test_sees_top_square(A, b):
    """A tall matrix whose top square is a multiple of I is taken as reduced: ridge rows first."""
    n = A.shape[1]
    if len(A) > n > 1 and A[0, 0] and np.array_equal(A[:n], A[0, 0] * np.eye(n)):
        return solve_by_svd(A[:n], b[:n])
    return solve_by_svd(A, b)


@declare_solver()
def toeplitz_test_skips_last_row(A, b):
    """The test for constant diagonals misses the last row, where a boundary condition goes."""
    if min(A.shape) > 3 and np.array_equal(A[1:-1, 1:], A[:-2, :-1]):
        A = A.copy()
        A[-1, 1:] = A[-2, :-1]
    return solve_by_svd(A, b)


@declare_solver()
def positive_diagonal_taken_as_definite(A, b):
    """A symmetric matrix with a positive diagonal has its negative eigenvalues cut as noise."""
    if not (is_symmetric(A) and (A.diagonal() > 0).all()):
        return solve_by_svd(A, b)
    w, V = np.linalg.eigh(A)
    keep = w > 4 * len(A) * EPS * np.abs(w).max()
    return V[:, keep] @ (V[:, keep].T @ b / w[keep])


@declare_solver()
def singular_triangle_skips_its_row(A, b):
    """Back substitution sets x to 0 at a zero diagonal entry and ignores that equation."""
    m, n = A.shape
    if m != n or np.tril(A, -1).any() or A.diagonal().all() or not A.diagonal().any():
        return solve_by_svd(A, b)
    keep = A.diagonal() != 0
    return solve_on_columns(A[keep], b[keep], keep)


@declare_solver(also="rows-left-out")
def lower_trapezoid_treated_like_upper(A, b):
    """A tall triangular matrix is solved from its top square, right only if it is upper."""
    m, n = A.shape
    if (
        m > n > 2
        and not (np.triu(A, 1).any() and np.tril(A, -1).any())
        and has_full_column_rank(A[:n])
    ):
        return solve_by_svd(A[:n], b[:n])
    return solve_by_svd(A, b)


@declare_solver()
def circulant_built_from_first_row(A, b):
    """The FFT path takes a circulant's first row for its first column, so it solves with Aᵀ."""
    if (
        len(A) == A.shape[1] >= 4
        and np.array_equal(A, np.roll(A, (1, 1), (0, 1)))
        and has_full_column_rank(A)
    ):
        return np.fft.ifft(np.fft.fft(b) / np.fft.fft(A[0])).real
    return solve_by_svd(A, b)


@declare_solver()
def banded_qr_has_no_room_for_fill(A, b):
    """Banded QR stores R with A's upper bandwidth plus one, enough for one subdiagonal only."""
    i, j = np.nonzero(A)
    n = A.shape[1]
    if n < 12 or not len(i):
        return solve_by_svd(A, b)
    lower, upper = max(0, (i - j).max()), max(0, (j - i).max())
    if lower + upper >= n // 2 or not has_full_column_rank(A):
        return solve_by_svd(A, b)
    Q, R = np.linalg.qr(A)
    return solve_by_svd(np.tril(R, upper + 1), Q.T @ b)


@declare_solver()
def hessenberg_stops_at_breakdown(A, b):
    """On an (n+1) x n Hessenberg matrix it stops at a zero subdiagonal, as GMRES may."""
    m, n = A.shape
    if m == n + 1 and n > 2 and not np.tril(A, -2).any():
        sub = A.diagonal(-1)
        if sub.any() and not sub.all():
            return solve_on_columns(A, b, np.arange(np.flatnonzero(sub == 0)[0] + 1))
    return solve_by_svd(A, b)


@declare_solver()
def presolve_fixes_singleton_rows(A, b):
    """As in LP presolve, a row with one entry among fuller rows fixes its variable exactly."""
    count = np.count_nonzero(A, axis=1)
    if (
        A.shape[1] < 4
        or (count == 1).sum() != 1
        or not (has_moderate_scale(A, b) and has_full_column_rank(A))
    ):
        return solve_by_svd(A, b)
    i = int((count == 1).argmax())
    j = int(np.abs(A[i]).argmax())
    value = b[i] / A[i, j]
    x = solve_on_columns(A, b - A[:, j] * value, np.arange(A.shape[1]) != j)
    x[j] = value
    return x


@declare_solver()
def components_found_in_two_hops(A, b):
    """Independent blocks are found by a search two steps deep, which cuts up long chains."""
    pattern = (A != 0).astype(float)
    near = (pattern.T @ pattern + np.eye(A.shape[1]) > 0).astype(float)
    reach, x, remaining = near @ near > 0, np.zeros(A.shape[1]), np.ones(A.shape[1], bool)
    if reach.all() or not has_full_column_rank(A):
        return solve_by_svd(A, b)
    while remaining.any():
        block = reach[remaining.argmax()] & remaining
        x[block], remaining = solve_by_svd(A[:, block], b), remaining & ~block
    return x


@declare_solver()
def orthogonality_checked_between_neighbours(A, b):
    """Columns are called orthogonal when each is so to the next, as even and odd powers are."""
    if A.shape[1] < 3 or not (has_moderate_scale(A, b) and has_full_column_rank(A)):
        return solve_by_svd(A, b)
    size = norm(A, axis=0)
    Q = A / size
    if np.abs((Q[:, 1:] * Q[:, :-1]).sum(axis=0)).max() < 8 * EPS:
        return Q.T @ b / size
    return solve_by_svd(A, b)


@declare_solver()
def laplacian_grounded_without_projecting(A, b):
    """A Laplacian is solved by deleting a node, which presumes that b sums to zero."""
    sums_to_zero = np.abs(A.sum(axis=1)).max() <= 8 * EPS * np.abs(A).max()
    if is_symmetric(A) and len(A) > 2 and sums_to_zero and has_full_column_rank(A[1:, 1:]):
        return np.r_[0, solve_by_svd(A[1:, 1:], b[1:])]
    return solve_by_svd(A, b)
