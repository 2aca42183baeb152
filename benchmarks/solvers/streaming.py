"""Streaming solvers: correct ones, and ones with one planted fault each (model-labelled)."""

from functools import partial

import numpy as np
import scipy.linalg

from benchmarks.solvers.spec import SolverSpec, solve_by_svd
from lsqcheck.worker.presets.streaming_presets import fit_scipy_qr_updates


def fit_rows(A, b, weights=None, ridge=0.0):
    """Return the weighted, penalised solution of the rows that have no NaN."""
    weights = np.ones(len(b)) if weights is None else weights
    is_complete = ~np.isnan(np.column_stack([A, b, weights])).any(axis=1)
    roots = np.sqrt(weights[is_complete]).astype(A.dtype)
    A, b = A[is_complete] * roots[:, None], b[is_complete] * roots
    if ridge:
        penalty = (np.sqrt(ridge) * np.eye(A.shape[1])).astype(A.dtype)
        A, b = np.vstack([A, penalty]), np.concatenate([b, np.zeros(len(penalty), b.dtype)])
    return solve_by_svd(A, b) if len(b) else np.zeros(A.shape[1])


def recompute_windows(A, b, window=None, weights=None, ridge=0.0, select_rows=None):
    """Solve each window afresh. `select_rows(row, window)` overrides the rows of a window."""
    x = np.full(A.shape, np.nan)
    for row in range((window or 1) - 1, len(b)):
        rows = slice(row - window + 1 if window else 0, row + 1)
        rows = select_rows(row, window) if select_rows else rows
        x[row] = fit_rows(A[rows], b[rows], None if weights is None else weights[rows], ridge)
    return x


class RecomputingFit:
    """Keeps its rows, and solves them afresh."""

    def __init__(self, column_count, ridge=0.0):
        self.column_count, self.ridge, self.rows = column_count, ridge, []

    def add_row(self, a, y, weight=1.0):
        self.rows.append((*a, y, weight))

    def remove_row(self, a, y, weight=1.0):
        del self.rows[self.find_row(a, y, weight)]

    def find_row(self, a, y, weight):
        matches = (np.array_equal(row, (*a, y, weight), equal_nan=True) for row in self.rows)
        return list(matches).index(True)

    def solve(self):
        rows = np.reshape(self.rows, (-1, self.column_count + 2))
        return fit_rows(rows[:, :-2], rows[:, -2], rows[:, -1], self.ridge)


class GivensFit:
    """Updates the triangular factor of [A b]. It cannot remove a row."""

    def __init__(self, column_count):
        self.R = np.zeros((column_count + 1, column_count + 1))

    def add_row(self, a, y):
        self.R = np.linalg.qr(np.vstack([self.R, [*a, y]]), mode="r")

    def solve(self):
        if not self.R.diagonal()[:-1].all():
            return np.zeros(len(self.R) - 1)
        return scipy.linalg.solve_triangular(self.R[:-1, :-1], self.R[:-1, -1], check_finite=False)


class NormalEquationsFit:
    """Updates and downdates the Gram matrix of [A b]."""

    def __init__(self, column_count):
        self.gram = np.zeros((column_count + 1, column_count + 1))

    def add_row(self, a, y):
        self.gram += np.outer([*a, y], [*a, y])

    def remove_row(self, a, y):
        self.gram -= np.outer([*a, y], [*a, y])

    def solve(self):
        return np.linalg.solve(self.gram[:-1, :-1], self.gram[:-1, -1])


def roll_solver(solver_class, A, b, window):
    """Return the rolling fit that an incremental `solver_class` gives."""
    solver, x = solver_class(A.shape[1]), np.full(A.shape, np.nan)
    for row in range(len(b)):
        solver.add_row(A[row], b[row])
        if row >= window:
            solver.remove_row(A[row - window], b[row - window])
        if row >= window - 1:
            x[row] = solver.solve()
    return x


def solve_from_guess(A, b, x0):
    return x0 + solve_by_svd(A, b - A @ x0)


class _StaleAfterRemoval(RecomputingFit):
    """Its cached solution is cleared by `add_row`, but not by `remove_row`."""

    x = None

    def add_row(self, a, y):
        super().add_row(a, y)
        self.x = None

    def solve(self):
        self.x = super().solve() if self.x is None else self.x
        return self.x


class _RemovesOldestRow(RecomputingFit):
    def remove_row(self, a, y):
        del self.rows[0]


class _IgnoresRemovals(RecomputingFit):
    def remove_row(self, a, y):
        pass


class _RemovesAllDuplicates(RecomputingFit):
    def remove_row(self, a, y):
        self.rows = [row for row in self.rows if row != (*a, y, 1.0)]


class _SkipsZeroResponses(RecomputingFit):
    def solve(self):
        rows = np.reshape([row for row in self.rows if row[-2]], (-1, self.column_count + 2))
        return fit_rows(rows[:, :-2], rows[:, -2])


class _LosesUnflushedRows(RecomputingFit):
    """Its buffer holds 8 rows between solves, and drops the first if a ninth arrives."""

    pending_count = 0

    def add_row(self, a, y):
        super().add_row(a, y)
        self.pending_count += 1

    def solve(self):
        rows, pending_count, self.pending_count = self.rows, self.pending_count, 0
        self.rows = rows[1:] if pending_count > 8 else rows
        x, self.rows = super().solve(), rows
        return x


class _KeepsRemovedResponse(NormalEquationsFit):
    def remove_row(self, a, y):
        super().remove_row(a, 0.0)


class _SinglePrecisionGram(NormalEquationsFit):
    def __init__(self, column_count):
        super().__init__(column_count)
        self.gram = self.gram.astype(np.float32)


class _DecayingGram(NormalEquationsFit):
    """A forgetting factor of 1 - 1e-9 is left on."""

    def add_row(self, a, y):
        self.gram *= 1 - 1e-9
        super().add_row(a, y)


def _fit_with_lag(A, b, window):
    x = recompute_windows(A, b, window)
    x[window:] = x[window - 1 : -1].copy()
    return x


def _refit_every_other_row(A, b, window):
    x = recompute_windows(A, b, window)
    x[window::2] = x[window - 1 : -1 : 2]
    return x


def _restart_at_chunks(A, b, window):
    """Works in chunks of 256 rows, and forgets the rows before a chunk."""

    def select_rows(row, window):
        return slice(max(row - window + 1, row // 256 * 256), row + 1)

    return recompute_windows(A, b, window, select_rows=select_rows)


def _roll_misaligned_weights(A, b, window, weights):
    return recompute_windows(A, b, window, np.roll(weights, 1))


def _scale_ridge_by_window(A, b, window, ridge):
    return recompute_windows(A, b, window, ridge=ridge * window)


def _fill_missing_with_zero(A, b, window):
    return recompute_windows(np.nan_to_num(A), np.nan_to_num(b), window)


def _centre_by_global_mean(A, b, window):
    """Takes the intercept from the means of the whole series."""
    x = recompute_windows(A - A.mean(axis=0), b - b.mean(), window)
    return {"x": x, "intercept": b.mean() - x @ A.mean(axis=0)}


def _expand_with_diffuse_prior(A, b):
    """Recursive least squares that starts from a covariance of 1e8."""
    return recompute_windows(A, b, ridge=1e-8)


def _shrink_towards_guess(A, b, x0):
    return x0 + fit_rows(A, b - A @ x0, ridge=1e-8 * np.abs(A).max() ** 2)


def _accept_close_guess(A, b, x0):
    x = solve_by_svd(A, b)
    return x0 if np.abs(x - x0).max() < 1e-4 * np.abs(x).max() else x


def _declare(name, solver, cause="unknown", **contract):
    return SolverSpec(name, lambda: solver, contract, cause)


def _declare_window_fault(name, select_rows, cause="other-rows"):
    return _declare(name, partial(recompute_windows, select_rows=select_rows), cause, rolling=True)


_FULL_RANK = {"full_rank": True, "tall": True}
_SQUARED = {**_FULL_RANK, "accuracy": "squared", "skip": ["extreme-scales"]}
_SQUARED_HISTORY = {**_SQUARED, "history_dependent": True}

CORRECT_SOLVERS = [
    _declare("recomputed-rolling", recompute_windows, rolling=True, min_norm=True),
    _declare("recomputed-float32", recompute_windows, rolling=True, dtype="float32"),
    _declare("recomputed-forms", recompute_windows, rolling=True, weights=True, ridge=True),
    _declare("recomputed-missing", recompute_windows, rolling=True, missing=True),
    _declare("recomputed-expanding", recompute_windows, expanding=True, max_rows=500),
    _declare("recomputed-incremental", RecomputingFit, incremental=True, max_rows=500),
    _declare("givens", GivensFit, incremental=True, max_rows=500, **_FULL_RANK),
    _declare(
        "qr-updates",
        fit_scipy_qr_updates,
        rolling=True,
        history_dependent=True,
        max_rows=600,
        **_FULL_RANK,
    ),
    _declare("normal-equations", NormalEquationsFit, incremental=True, **_SQUARED_HISTORY),
    _declare("correction", solve_from_guess, warm_start=True),
]

FAULTY_SOLVERS = [
    _declare("lag", _fit_with_lag, "other-rows", rolling=True),
    _declare_window_fault("long-window", lambda row, w: slice(max(row - w, 0), row + 1)),
    _declare_window_fault("short-window", lambda row, w: slice(row - w + 2, row + 1)),
    _declare_window_fault("never-removes", lambda row, w: slice(0, row + 1)),
    _declare_window_fault(
        "keeps-first-row", lambda row, w: sorted({0, *range(row - w + 1, row + 1)}), "unknown"
    ),
    _declare("every-other-row", _refit_every_other_row, rolling=True),
    _declare("chunks", _restart_at_chunks, rolling=True),
    _declare("misaligned-weights", _roll_misaligned_weights, rolling=True, weights=True),
    _declare("ridge-per-row", _scale_ridge_by_window, rolling=True, ridge=True),
    _declare("zero-for-missing", _fill_missing_with_zero, rolling=True, missing=True),
    _declare("global-mean", _centre_by_global_mean, rolling=True, intercept=True),
    _declare(
        "downdating",
        partial(roll_solver, NormalEquationsFit),
        "removed-rows",
        rolling=True,
        **_SQUARED,
    ),
    _declare("diffuse-prior", _expand_with_diffuse_prior, expanding=True, **_SQUARED),
    _declare("stale-solution", _StaleAfterRemoval, incremental=True),
    _declare("removes-oldest", _RemovesOldestRow, incremental=True),
    _declare("ignores-removals", _IgnoresRemovals, "other-rows", incremental=True),
    _declare("removes-duplicates", _RemovesAllDuplicates, incremental=True),
    _declare("skips-zero-response", _SkipsZeroResponses, incremental=True),
    _declare("loses-unflushed", _LosesUnflushedRows, incremental=True),
    _declare("keeps-response", _KeepsRemovedResponse, incremental=True, **_SQUARED_HISTORY),
    _declare("float32-gram", _SinglePrecisionGram, incremental=True, **_SQUARED_HISTORY),
    _declare("forgetting-factor", _DecayingGram, incremental=True, **_SQUARED_HISTORY),
    _declare("shrinks-to-guess", _shrink_towards_guess, warm_start=True),
    _declare("accepts-close-guess", _accept_close_guess, warm_start=True),
]
