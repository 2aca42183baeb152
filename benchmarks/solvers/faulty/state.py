"""Solvers that keep something from an earlier call."""

import itertools

import numpy as np

from benchmarks.solvers.building_blocks import compute_numerical_rank
from benchmarks.solvers.spec import declare_solver, solve_by_svd


def create_caching_solver(key):
    """Return a solver that keeps the last A, and reuses it while `key(A)` stays the same."""
    cache = {}

    def solve(A, b):
        if cache.get("key") != (A.shape, key(A)):
            cache.update(key=(A.shape, key(A)), A=A.copy(), reference=A)
        return solve_by_svd(cache["A"], b)

    return solve


@declare_solver(cause="state", stateful=True)
def cache_by_identity():
    """Recognises A by `id`, although its entries have changed."""
    return create_caching_solver(id)


@declare_solver(cause="state", stateful=True)
def cache_by_edges():
    """Recognises A by its first and last rows."""
    return create_caching_solver(lambda A: A[[0, -1]].tobytes() if A.size > 20 else A.tobytes())


@declare_solver(cause="state", stateful=True)
def cache_in_single_precision():
    """Recognises A by its entries rounded to 20 bits."""
    return create_caching_solver(
        lambda A: (np.round(np.frexp(A)[0] * 2**20).tobytes(), np.frexp(A)[1].tobytes())
    )


@declare_solver(cause="state", stateful=True, min_norm=True)
def warm_start():
    """Starts from the last x, whose part in the null space then stays."""
    cache = {}

    def solve(A, b):
        x, start = solve_by_svd(A, b), cache.get(A.shape[1])
        if start is not None and 1e-3 < np.abs(start).max() / (np.abs(x).max() or 1e-300) < 1e3:
            peak = np.abs(start).max()
            x = x + start - solve_by_svd(A, A @ (start / peak)) * peak
        cache.clear()
        cache[len(x)] = x
        return x

    return solve


@declare_solver(cause="state", stateful=True)
def rare_glitch():
    """One call in 700 reads a stale value."""
    calls = itertools.count(1)
    return lambda A, b: solve_by_svd(A, b) * (1.5 if next(calls) % 700 == 0 else 1)


@declare_solver(cause="state", stateful=True)
def cache_keyed_by_leading_rows():
    """The factorisation is reused while the shape and the first eight rows stay the same."""
    cache = {}

    def solve(A, b):
        key = A.shape, A[:8].tobytes()
        if cache.get("key") != key:
            cache.update(key=key, A=A.copy())
        return solve_by_svd(cache["A"], b)

    return solve


@declare_solver(cause="state", stateful=True)
def cache_keyed_by_checksum():
    """The cache's key is a sum of the entries' bits, which reordering the rows does not change."""
    cache = {}

    def solve(A, b):
        key = A.shape, np.array(A, float).view(np.uint64).sum(axis=0).tobytes()
        if cache.get("key") != key:
            cache.update(key=key, A=A.copy())
        return solve_by_svd(cache["A"], b)

    return solve


@declare_solver(cause="state", stateful=True)
def cache_accepts_nearby_matrix():
    """The last factorisation is reused for a matrix that agrees with it to seven digits."""
    cache = np.empty((0, 0))

    def solve(A, b):
        nonlocal cache
        if cache.shape != A.shape or np.abs(A - cache).max() > 1e-7 * np.abs(A).max():
            cache = A.copy()
        return solve_by_svd(cache, b)

    return solve


@declare_solver(cause="state", stateful=True, min_norm=True)
def warm_start_keeps_null_component():
    """On a repeated shape it corrects the last x, whose part in the null space survives."""
    cache = {}

    def solve(A, b):
        x = solve_by_svd(A, b)
        if cache.get("shape") == A.shape and np.abs(cache["x"]).max() <= 10 * np.abs(x).max():
            x = cache["x"] + solve_by_svd(A, b - A @ cache["x"])
        cache.update(shape=A.shape, x=x.copy())
        return x

    return solve


@declare_solver(cause="state", stateful=True)
def workspace_padding_not_cleared():
    """Rows are padded to a multiple of 8, and the padding is cleared only if the buffer is new."""
    work = np.zeros((0, 0))

    def solve(A, b):
        nonlocal work
        m, n = A.shape
        if m < 16:
            return solve_by_svd(A, b)
        if work.shape != (m + -m % 8, n + 1):
            work = np.zeros((m + -m % 8, n + 1))
        work[:m, :n], work[:m, n] = A, b
        return solve_by_svd(work[:, :n], work[:, n])

    return solve


@declare_solver(cause="state", stateful=True)
def dropped_columns_are_remembered():
    """A column found empty stays masked for as long as the shape is unchanged."""
    cache = {}

    def solve(A, b):
        if cache.get("shape") != A.shape:
            cache.update(shape=A.shape, used=True)
        if A.any():
            cache["used"] = cache["used"] & A.any(axis=0)
        return solve_by_svd(A * cache["used"], b)

    return solve


@declare_solver(cause="state", stateful=True)
def appended_rows_reuse_old_targets():
    """If A extends the last A, only the new rows are folded in, though b may have changed."""
    cache = {}

    def solve(A, b):
        old = cache.get("A")
        if old is not None and len(old) < len(A) and np.array_equal(old, A[: len(old)]):
            b = np.r_[cache["b"], b[len(old) :]]
        cache.update(A=A.copy(), b=b.copy())
        return solve_by_svd(A, b)

    return solve


@declare_solver(cause="state", stateful=True)
def rank_kept_with_symbolic_analysis():
    """The rank is cached with the analysis of a sparsity pattern, and outlives the values."""
    cache = {}

    def solve(A, b):
        if A.all():
            return solve_by_svd(A, b)
        U, s, Vt = np.linalg.svd(A, full_matrices=False)
        key, k = (A.shape, (A != 0).tobytes()), compute_numerical_rank(s, A)
        if cache.get("key") != key:
            cache.update(key=key, rank=k)
        k = min(k, cache["rank"])
        return Vt[:k].T @ (U[:, :k].T @ b / s[:k])

    return solve


@declare_solver(cause="state", stateful=True)
def transpose_hits_the_cache():
    """The cache's key is the shape and the raw buffer, which a square A shares with A.T."""
    cache = {}

    def solve(A, b):
        key = A.shape, A.tobytes("A")
        if cache.get("key") != key:
            cache.update(key=key, A=A.copy())
        return solve_by_svd(cache["A"], b)

    return solve
