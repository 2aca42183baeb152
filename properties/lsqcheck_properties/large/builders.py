"""Builders of A, x* and r* in integers with Aᵀr* = 0, so that x* is optimal by Theorem 1.

A reproducer holds the source of these functions, so they use only NumPy, SciPy and each other.

A family's builder takes a generator, a column count n and a `stiffness` that raises the condition
number. It returns a *base*: a matrix B of at most n columns; a vector r with Bᵀr = 0; a basis of
the null space, with entries ±1 and disjoint supports; and bounds on the smallest nonzero and the
largest singular value. `expand_base` repeats the rows of B to reach any number of rows.
"""

from typing import Any

import numpy as np
import scipy.sparse


def bound_smallest_eigenvalue(G: Any) -> float:
    """Return a lower bound on the eigenvalues of a small, well-conditioned positive definite G."""
    estimate = float(np.linalg.eigvalsh(G)[0])
    # It raises unless the shifted matrix is positive definite to within rounding, far below 1%.
    np.linalg.cholesky(G - 0.99 * estimate * np.eye(len(G)))
    return 0.98 * estimate


def build_difference_matrix(size: int, order: int) -> Any:
    """Return the sparse matrix that takes differences of this order of a vector of `size`."""
    D = scipy.sparse.eye_array(size, format="csr")
    for _ in range(order):
        D = D[1:] - D[:-1]
    return D


def build_grid_gradient(rng: Any, n: int, stiffness: int) -> Any:
    """Return the base of the differences on a square grid, whose null space is the constants."""
    p = int(n**0.5)
    q = n // p
    Dp, Dq = build_difference_matrix(p, 1), build_difference_matrix(q, 1)
    Ip, Iq = scipy.sparse.eye_array(p), scipy.sparse.eye_array(q)
    B = scipy.sparse.vstack([scipy.sparse.kron(Dp, Iq), scipy.sparse.kron(Ip, Dq)])
    # A curl is orthogonal to every gradient.
    field = rng.integers(-9, 10, (p - 1, q - 1))
    residual = np.concatenate([(Dq.T @ field.T).T.ravel(), -(Dp.T @ field).ravel()])
    return B, residual, np.ones((p * q, 1)), 2 * np.sin(np.pi / (2 * q)), 8**0.5


def build_smoother(rng: Any, n: int, stiffness: int) -> Any:
    """Return the base of Whittaker's smoother, with second differences times `stiffness`."""
    D = stiffness * build_difference_matrix(n, 2)
    B = scipy.sparse.vstack([scipy.sparse.eye_array(n), D])
    y = rng.integers(-9, 10, n - 2)
    return B, np.concatenate([-D.T @ y, y]), np.zeros((n, 0)), 1, np.hypot(1, 4 * stiffness)


def build_spline_surface(rng: Any, n: int, stiffness: int) -> Any:
    """Return the base of a tensor product of quadratic B-splines, at 4 x 4 points in each cell."""
    cell_count = int(n**0.5) - 2
    samples = [[16, 16, 0], [9, 22, 1], [4, 24, 4], [1, 22, 9]]  # The splines, times 32.
    factor = np.zeros((4 * cell_count, cell_count + 2))
    for cell in range(cell_count):
        factor[4 * cell : 4 * cell + 4, cell : cell + 3] = samples
    B = scipy.sparse.kron(scipy.sparse.csr_array(factor), scipy.sparse.csr_array(factor), "csr")
    # A third difference within one cell annihilates every quadratic.
    field = rng.integers(-9, 10, (len(factor), cell_count))
    residual = np.kron(field, [1, -3, 3, -1]).ravel()
    gram = factor.T @ factor
    max_eigenvalue = gram.sum(axis=1).max()
    return B, residual, np.zeros((B.shape[1], 0)), bound_smallest_eigenvalue(gram), max_eigenvalue


def build_two_way_effects(rng: Any, n: int, stiffness: int) -> Any:
    """Return the base of worker and firm indicators in two periods. 1 in `stiffness` moves."""
    firm_count = min(max(n // 20, 2), 400)
    worker_count = n - firm_count
    first, other = (firm_count * rng.random((2, worker_count)) ** 1.25).astype(int)
    second = np.where(rng.random(worker_count) < 1 / stiffness, other, first)
    chain = np.arange(firm_count - 1)  # These workers connect all firms.
    first[chain], second[chain] = chain, chain + 1
    workers = scipy.sparse.eye_array(worker_count, format="csr")
    firms = scipy.sparse.eye_array(firm_count, format="csr")
    B = scipy.sparse.block_array([[workers, firms[first]], [workers, firms[second]]])
    null_vector = np.repeat([[1.0], [-1.0]], [worker_count, firm_count], axis=0)
    # With the diagonal of BᵀB scaled to 1, its eigenvalues are 1 and 1 ± s, for the s² of K.
    spells = firms[first] + firms[second]
    degrees = np.asarray(spells.sum(axis=0)).ravel()
    roots = np.sqrt(np.outer(degrees, degrees))
    K = (spells.T @ spells).toarray() / (2 * roots)
    gap = bound_smallest_eigenvalue(np.eye(firm_count) - K + roots / degrees.sum()) / 2
    min_value, max_value = np.sqrt([gap * min(2, degrees.min()), 2 * degrees.max()])
    return B, np.zeros(2 * worker_count), null_vector, min_value, max_value


def build_hadamard(rng: Any, n: int, stiffness: int, nullity: int = 0) -> Any:
    """Return the base U diag(sigma) V for Hadamard U and V, with sigma from 1 to `stiffness`."""
    signs = np.array([[1.0, 1], [1, -1]])
    hadamard = signs
    while len(hadamard) < n:
        hadamard = np.kron(hadamard, signs)
    U = hadamard[:, rng.permutation(len(hadamard))[:n]]
    blocks = [np.kron(signs, signs)] * (n // 4) + [np.array([[2.0]])] * (n % 4)
    V = scipy.sparse.block_diag(list(map(scipy.sparse.coo_array, blocks)), "csr")
    sigma = rng.permutation(np.resize(np.geomspace(1, stiffness, 12).round(), n))
    dropped = 4 * rng.permutation(n // 4)[:nullity]
    sigma[dropped] = 0
    B = np.ascontiguousarray((V.T @ (U * sigma).T).T)
    scale = 2 * len(U) ** 0.5
    return B, np.zeros(len(U)), V[dropped].T, scale, scale * sigma.max()


def build_deficient_hadamard(rng: Any, n: int, stiffness: int) -> Any:
    """Return the base of `build_hadamard`, with one singular value in 16 set to zero."""
    return build_hadamard(rng, n, stiffness, nullity=n // 16)


def pad_base(base: Any, n: int) -> Any:
    """Return `base` with exactly n columns, by a diagonal block, and with sparse parts as CSR."""
    B, residual, null_vectors, min_value, max_value = base
    null_vectors = scipy.sparse.csr_array(null_vectors)
    if count := n - B.shape[1]:
        entry = abs(B).max()
        B = scipy.sparse.block_diag([B, entry * scipy.sparse.eye_array(count)])
        residual, min_value = np.append(residual, np.zeros(count)), min(min_value, entry)
        null_vectors.resize((n, null_vectors.shape[1]))
    if scipy.sparse.issparse(B):
        B = scipy.sparse.csr_array(B)
        B.eliminate_zeros()
    return B, residual, null_vectors, min_value, max_value


def expand_base(
    rng: Any,
    base: Any,
    m: int,
    max_entry: int,
    relative_residual: float,
    ridge: float,
    intercept: int,
) -> Any:
    """Return (indices, signs, b, x) for the problem whose row i is signs[i] * B[indices[i]].

    A nonzero `intercept` is the exact one. The second half of the rows then negates the first, and
    `assemble_matrix` adds 1 to the first column, so that the columns are not centered.
    """
    B, base_residual, null_vectors = base[:3]
    (base_rows, n), half = B.shape, m // 2 if intercept else m
    indices = np.arange(half, dtype=np.int32) % base_rows
    signs = np.ones(half, np.int8)
    if not scipy.sparse.issparse(B):
        signs = rng.choice([-1, 1], half).astype(np.int8)
    # The residuals of the copies of each row sum to its base residual.
    residual = rng.integers(-9, 10, half).astype(float)
    residual[:base_rows] += base_residual - np.bincount(indices, residual)
    y = rng.integers(-1, 2, base_rows).astype(float)
    if ridge:  # Aᵀ(b - Ax) = ridge x, if the residual has a further part ridge y, and x = Aᵀy.
        x = B.T @ y * (2 if intercept else 1)
    else:
        x = rng.integers(-max_entry, max_entry + 1, n).astype(float)
        for vector in null_vectors.T.toarray():
            x -= vector * (vector @ x // (vector @ vector))
            first = np.flatnonzero(vector)[0]
            x[first] -= vector[first] * (vector @ x)
    fitted = (B @ x)[indices]
    if relative_residual:
        ratio = relative_residual * np.linalg.norm(fitted) / np.linalg.norm(residual)
        fitted += residual * 2.0 ** round(np.log2(ratio))
    fitted[:base_rows] += ridge * y
    b = signs * fitted
    if intercept:
        padding = [0] * (m % 2)
        indices = np.concatenate([indices, indices, padding]).astype(np.int32)
        signs = np.concatenate([signs, -signs, padding]).astype(np.int8)
        b = np.concatenate([b, -b, padding]) + (intercept + x[0])
    return indices, signs, b, x


def assemble_matrix(B: Any, indices: Any, signs: Any, intercept: int, dtype: str) -> Any:
    """Return A, which is dense or CSR like B."""
    A = B.astype(dtype, copy=False)[indices]
    if not scipy.sparse.issparse(A):
        A *= signs.astype(dtype)[:, None]
        A[:, 0] += bool(intercept)
        return A
    A.data *= np.repeat(signs, np.diff(A.indptr))
    if intercept:
        ones = scipy.sparse.csr_array(np.ones((len(indices), 1), dtype))
        ones.resize(A.shape)
        A = A + ones
    return A
