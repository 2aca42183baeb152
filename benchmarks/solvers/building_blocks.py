"""Correct components from which the faulty solvers are built."""

import numpy as np

from benchmarks.solvers.spec import solve_by_svd

EPS = float(np.finfo(float).eps)
FULL_TALL = {"full_rank": True, "tall": True}
norm = np.linalg.norm


def has_moderate_scale(*arrays):
    """Return True if the square of each array's largest entry neither overflows nor underflows."""
    return all(1e-100 < np.abs(array).max() < 1e100 for array in arrays)


def has_full_column_rank(A, max_condition=1e10):
    """Return True if A is tall or square, with a condition number under `max_condition`."""
    s = np.linalg.svd(A, compute_uv=False)
    return len(A) >= A.shape[1] and s[-1] > s[0] / max_condition


def compute_numerical_rank(s, A):
    """Return how many of A's singular values `s` lie above a safe cutoff."""
    return int((s > 4 * max(A.shape) * np.finfo(s.dtype).eps * s[0]).sum())


def compute_scaled_norm(vector):
    """Return the 2-norm, free of overflow and underflow."""
    peak = np.abs(vector).max(initial=0)
    return peak * norm(vector / peak) if peak else 0.0


def has_intercept(A):
    """Return True if A is tall, with a first column of ones and at least one more."""
    return len(A) > A.shape[1] > 1 and (A[:, 0] == 1).all()


def is_symmetric(A):
    return len(A) > 1 and np.array_equal(A, A.T)


def solve_by_householder(A, b, compute_diagonal):
    """Solve by QR. `compute_diagonal(column)` returns R's next diagonal entry, or None to skip."""
    n = A.shape[1]
    W = np.column_stack([A, b]).astype(float)
    for j in range(min(n, len(A) - 1)):
        v = W[j:, j].copy()
        beta = compute_diagonal(v)
        if beta is not None:
            v[0] -= beta
            v /= compute_scaled_norm(v)
            W[j:, j:] -= 2 * np.outer(v, v @ W[j:, j:])
    return solve_by_svd(np.triu(W[:n, :n]), W[:n, n])


def select_pivot_columns(A, compute_sizes=lambda W: norm(W, axis=0)):
    """Return the columns that pivoted QR takes, in order, until the rest are negligible."""
    W, order = A / (np.abs(A).max() or 1), []
    threshold = 4 * max(A.shape) * EPS * norm(W)
    for _ in range(min(A.shape)):
        sizes = compute_sizes(W)
        sizes[order] = 0
        j = int(sizes.argmax())
        if sizes[j] <= threshold:
            break
        q = W[:, j] / norm(W[:, j])
        W = W - np.outer(q, q.conj() @ W)
        order.append(j)
    return order


def solve_on_columns(A, b, columns):
    """Return the solution that uses only `columns`, with zeros elsewhere."""
    x = np.zeros(A.shape[1], np.result_type(A, b, float))
    if x[columns].size:
        x[columns] = solve_by_svd(A[:, columns], b)
    return x


def is_close(X, Y, tolerance):
    """Return True if X equals Y to within `tolerance` times Y's largest entry."""
    return X.shape == Y.shape and np.abs(X - Y).max() <= tolerance * np.abs(Y).max()


def normalize_problem(A, b):
    """Return A and b scaled to near 1, and the factor that restores x."""
    p, q = (np.frexp(np.abs(array).max())[1] for array in (A, b))
    return np.ldexp(A, -p), np.ldexp(b, -q), 2.0 ** (q - p)


def solve_by_truncated_svd(A, b, select_values):
    """Solve with only the singular values `s` for which `select_values(s)` is true."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    kept = select_values(s) & (s > 0)
    return Vt[kept].T @ ((U[:, kept].T @ b) / s[kept])
