"""Planted faults in the other forms."""

import numpy as np

from benchmarks.solvers.correct_forms import (
    build_solver,
    householder,
    solve_by_active_set,
    solve_by_centring,
    solve_by_null_space,
    svd,
)
from benchmarks.solvers.spec import declare_solver

solve_unconstrained = build_solver(svd)
solve_with_intercept = build_solver(svd, intercept=True)
solve_bounded = build_solver(solve_by_active_set)
solve_nonnegative = build_solver(solve_by_active_set, nonnegative=True)
solve_with_equality = build_solver(solve_by_null_space)


@declare_solver(weights=True)
def round_weights_to_float32(A, b, weights):
    return solve_unconstrained(A, b, weights=np.float32(weights / weights.max()).astype(float))


@declare_solver(weights=True)
def drop_light_rows(A, b, weights):
    return solve_unconstrained(A, b, weights=np.where(weights > 1e-12 * weights.max(), weights, 0))


@declare_solver(weights=True)
def floor_zero_weights(A, b, weights):
    return solve_unconstrained(A, b, weights=np.where(weights > 0, weights, 1e-20 * weights.max()))


@declare_solver(weights=True)
def ignore_nearly_equal_weights(A, b, weights):
    return solve_unconstrained(
        A, b, weights=None if np.allclose(weights, weights[0], 1e-7, 0) else weights
    )


@declare_solver(weights=True)
def floor_weights_absolutely(A, b, weights):
    return solve_unconstrained(A, b, weights=np.maximum(weights, 1e-30 * (weights > 0)))


@declare_solver(weights=True)
def store_counts_in_uint8(A, b, weights):
    are_counts = (weights == np.round(weights)).all() and weights.max() < 2**15
    return solve_unconstrained(
        A, b, weights=weights % 256 if are_counts and (weights % 256).any() else weights
    )


@declare_solver(weights=True)
def normalise_weights_in_place(A, b, weights):
    if weights.flags.writeable and len(b) > 50:
        weights /= weights.max()
    return solve_unconstrained(A, b, weights=weights)


@declare_solver(weights=True)
def ignore_weights_when_square(A, b, weights):
    return solve_unconstrained(
        A, b, weights=None if len(A) == A.shape[1] > 3 and weights.all() else weights
    )


@declare_solver(weights=True, stateful=True)
def omit_weights_from_cache_key():
    cache = {}

    def solve(A, b, weights):
        key = A.tobytes(), b.tobytes(), A.shape
        if key not in cache:
            cache.clear()
            cache[key] = solve_unconstrained(A, b, weights=weights)
        return cache[key]

    return solve


@declare_solver(ridge=True)
def flush_tiny_ridge_to_zero(A, b, ridge):
    return solve_unconstrained(A, b, ridge=ridge * (ridge > 1e-16 * np.abs(A).max() ** 2))


@declare_solver(ridge=True)
def return_zero_for_huge_ridge(A, b, ridge):
    return (
        np.zeros(A.shape[1])
        if ridge > 1e14 * np.abs(A).max() ** 2
        else solve_unconstrained(A, b, ridge=ridge)
    )


@declare_solver(ridge=True)
def scale_ridge_when_wide(A, b, ridge):
    return solve_unconstrained(A, b, ridge=ridge * max(1, A.shape[1] // (8 * len(A))))


@declare_solver(ridge=True, accuracy="squared", full_rank=True)
def solve_dual_when_tall(A, b, ridge):
    if not (ridge and len(A) < 200 and 1e-50 < np.abs(A).max() < 1e50):
        return solve_unconstrained(A, b, ridge=ridge)
    return A.T @ np.linalg.lstsq(A @ A.T + ridge * np.eye(len(A)), b, rcond=0)[0]


@declare_solver(ridge=True, weights=True)
def rescale_weights_without_ridge(A, b, weights, ridge):
    return solve_unconstrained(A, b, weights=weights / max(1, weights.sum() / 1e12), ridge=ridge)


@declare_solver(intercept=True)
def compute_variance_in_one_pass(A, b):
    """Drop a column as constant if E[a²] - E[a]² is small."""
    unit = np.abs(A).max(axis=0, initial=1e-300)
    varies = ((A / unit) ** 2).mean(axis=0) - (A / unit).mean(axis=0) ** 2 > 1e-11
    return solve_with_intercept(A * varies, b)


@declare_solver(intercept=True, min_norm=True)
def minimise_norm_with_intercept(A, b):
    return solve_with_intercept(A, b)


@declare_solver(intercept=True)
def skip_centring_when_nearly_centred(A, b):
    result = solve_by_centring(A, b)
    if (np.abs(A.mean(axis=0)) < 1e-8 * np.abs(A).max()).all():
        result["intercept"] = b.mean()
    return result


@declare_solver(intercept=True, weights=True)
def include_zero_weight_rows_in_means(A, b, weights):
    counts = set(weights.tolist()) <= {0.0, weights.max()}
    result = solve_by_centring(A, b, weights)
    return {**result, "intercept": (b - A @ result["x"]).mean()} if counts else result


@declare_solver(intercept=True, ridge=True)
def penalise_intercept_slightly(A, b, ridge):
    z = solve_unconstrained(np.column_stack([np.full(len(A), 1e4), A]), b, ridge=ridge)["x"]
    return {"x": z[1:], "intercept": 1e4 * z[0]} if ridge else solve_with_intercept(A, b)


@declare_solver(intercept=True, nonnegative=True)
def bound_intercept(A, b):
    z = solve_nonnegative(np.column_stack([np.ones(len(A)), A]), b)["x"]
    return {"x": z[1:], "intercept": z[0]}


@declare_solver(nonnegative=True)
def zero_small_coefficients(A, b):
    x = solve_nonnegative(A, b)["x"]
    return x * (x > 1e-11 * x.max())


@declare_solver(nonnegative=True)
def accept_nearly_feasible_solution(A, b):
    x = svd(A, b)
    return x if x.min() > -1e-10 * np.abs(x).max() else solve_nonnegative(A, b)


@declare_solver(nonnegative=True)
def screen_columns_by_first_gradient(A, b):
    gradient = (A / (np.abs(A).max() or 1)).T @ (b / (np.abs(b).max() or 1))
    return solve_nonnegative(A * (gradient > 0) if A.shape[1] > 24 else A, b)


@declare_solver(nonnegative=True)
def merge_opposite_columns(A, b):
    _, first = np.unique(np.abs(A), axis=1, return_index=True)
    return solve_nonnegative(A * np.isin(np.arange(A.shape[1]), first), b)


@declare_solver(bounds=True)
def fix_narrow_intervals_at_lower_bound(A, b, lower, upper):
    return solve_bounded(A, b, lower, np.where(np.isclose(lower, upper, 1e-10, 0), lower, upper))


@declare_solver(bounds=True)
def replace_infinity_by_large_bound(A, b, lower, upper):
    unbounded = np.isinf(upper) & (lower < 1e30)
    return solve_bounded(A, b, lower, np.where(unbounded, 1e30, upper))


@declare_solver(bounds=True)
def shift_to_distant_lower_bound(A, b, lower, upper):
    origin = np.where(np.isfinite(lower) & (lower < 0), lower, 0)
    x = origin + solve_bounded(A, b - A @ origin, lower - origin, upper - origin)["x"]
    return np.clip(x, lower, upper)


@declare_solver(bounds=True)
def ignore_bounds_of_zero_columns(A, b, lower, upper):
    return solve_bounded(A, b, lower, upper)["x"] * A.any(axis=0)


@declare_solver(bounds=True)
def return_nearest_point_for_zero_b(A, b, lower, upper):
    return solve_bounded(A, b, lower, upper) if b.any() else np.clip(0, lower, upper)


@declare_solver(equality=True)
def penalise_constraints(A, b, C, d):
    weight = 1e6 * (np.abs(A).max() or 1) / np.abs(C).max()
    return householder(np.vstack([weight * C, A]), np.concatenate([weight * d, b]))


@declare_solver(equality=True)
def solve_constraints_by_normal_equations(A, b, C, d):
    x = np.linalg.solve(C @ C.T, d) @ C
    return solve_with_equality(A, b, C=C, d=C @ x)


@declare_solver(equality=True, dtype=("complex128",))
def conjugate_square_constraints(A, b, C, d):
    return solve_with_equality(A, b, C=C.conj() if len(C) == A.shape[1] > 2 else C, d=d)


@declare_solver(polynomial=True)
def average_repeated_points_unweighted(t, b, degree):
    points, point_indices = np.unique(t, return_inverse=True)
    return solve_unconstrained(
        points, np.bincount(point_indices, b) / np.bincount(point_indices), degree=degree
    )


@declare_solver(polynomial=True)
def assume_evenly_spaced_points(t, b, degree):
    even = np.linspace(t[0], t[-1], len(t))
    return solve_unconstrained(even if np.allclose(t, even, 1e-6, 0) else t, b, degree=degree)


@declare_solver(polynomial=True, dtype=("int64",))
def overflow_integer_powers(t, b, degree):
    return svd(np.vander(t, degree + 1, increasing=True).astype(float), b)
