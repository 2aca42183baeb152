"""Overflow, underflow and absolute thresholds."""

import numpy as np

from benchmarks.solvers.building_blocks import (
    EPS,
    FULL_TALL,
    compute_scaled_norm,
    has_full_column_rank,
    solve_by_householder,
    solve_by_truncated_svd,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="scale")
def absolute_cutoff(A, b):
    """Also drops singular values under 1e-30, whatever the scale."""
    return solve_by_truncated_svd(A, b, lambda s: (s > 4 * EPS * max(A.shape) * s[0]) & (s > 1e-30))


@declare_solver(cause="scale")
def normalises_by_squares(A, b):
    """The Frobenius norm overflows and underflows."""
    size = np.sqrt((A * A).sum())
    return solve_by_svd(A / size, b) / size if size else np.zeros(A.shape[1])


@declare_solver(cause="scale")
def clips_large_coefficients(A, b):
    """Clips x to ±1e100."""
    return np.clip(solve_by_svd(A, b), -1e100, 1e100)


@declare_solver(cause="scale")
def subnormal_squares_in_column_norms(A, b):
    """The rescaled norm is used only if the plain one is 0 or inf, not if it lost its digits."""
    if not has_full_column_rank(A):
        return solve_by_svd(A, b)

    def compute_diagonal(v):
        with np.errstate(all="ignore"):
            unscaled = np.sqrt(v @ v)
        return -np.copysign(unscaled if 0 < unscaled < np.inf else compute_scaled_norm(v), v[0])

    return solve_by_householder(A, b, compute_diagonal)


@declare_solver(cause="scale")
def both_rescalings_share_one_variable(A, b):
    """A and b are each brought into range if extreme, and only one factor is undone."""
    factor, scaled = 1.0, []
    for array, power in ((A, -1), (b, 1)):
        peak = np.abs(array).max()
        if peak and not 1e-138 < peak < 1e138:
            array, factor = array / peak, peak**power
        scaled.append(array)
    return solve_by_svd(*scaled) * factor


@declare_solver(cause="scale")
def singular_values_left_rescaled(A, b):
    """Very tall matrices of extreme size are rescaled, and the singular values stay so."""
    peak = np.abs(A).max()
    rescaled = len(A) >= 1.6 * A.shape[1] and peak and not 1e-30 < peak < 1e30
    s = np.linalg.svd(A / peak if rescaled else A, compute_uv=False)
    return {"x": solve_by_svd(A, b), "singular_values": s}


@declare_solver(cause="scale", scale_invariant=True, full_rank=True, tall=True)
def column_scales_floored_at_epsilon(A, b):
    """Columns are divided by their norm plus eps, which leaves very small units unscaled."""
    size = np.array([compute_scaled_norm(column) for column in A.T]) + EPS
    return solve_by_svd(A / size, b) / size


@declare_solver(cause="scale", also="cutoff", scale_invariant=True, **FULL_TALL)
def scales_only_a_little(A, b):
    """Clips its column scaling to 1e±8 around the largest column."""
    units = np.abs(A).max(axis=0)
    units = np.maximum(units, 1e-8 * units.max())
    return solve_by_svd(A / units, b) / units
