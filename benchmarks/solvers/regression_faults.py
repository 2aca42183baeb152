"""Planted faults in regression outputs. Each overrides one step of a correct algorithm."""

import numpy as np
from scipy import linalg, special

from benchmarks.solvers.regression import QRRegression, SVDRegression
from benchmarks.solvers.spec import SolverSpec

INTERCEPT = {"intercept": True}
WEIGHTED = {"intercept": True, "weights": True}
CLUSTERED = {"intercept": True, "covariance_type": "cluster"}
COUNTS = {"intercept": True, "frequency_weights": True}
EFFECTS = {"fixed_effects": True}
MISSING = {"intercept": True, "weights": True, "missing": True}
GLS = {"gls": True}


def plant_fault(step, algorithm=SVDRegression, **contract):
    """Return a decorator that declares `algorithm`, with the function as its method `step`."""

    def create_spec(function):
        faulty_algorithm = type(function.__name__, (algorithm,), {step: function})
        return SolverSpec(function.__name__, lambda: faulty_algorithm(**contract), contract)

    return create_spec


@plant_fault("count_degrees_of_freedom", **INTERCEPT)
def omit_intercept_from_freedom(self):
    return self.count - self.Q.shape[1] + 1


@plant_fault("count_degrees_of_freedom", **INTERCEPT)
def count_aliased_columns(self):
    return self.count - min(self.M.shape)


@plant_fault("count_degrees_of_freedom", **INTERCEPT)
def floor_freedom_at_one(self):
    return max(self.count - self.Q.shape[1], 1)


@plant_fault("compute_standard_errors", **INTERCEPT)
def replace_undefined_errors_by_zero(self, covariance):
    return np.nan_to_num(np.sqrt(covariance.diagonal()))


@plant_fault("compute_standard_errors", **INTERCEPT)
def round_errors_to_float32(self, covariance):
    return np.sqrt(covariance.diagonal()).astype(np.float32)


@plant_fault("compute_standard_errors", **INTERCEPT)
def add_epsilon_to_variances(self, covariance):
    return np.sqrt(covariance.diagonal() + 1e-20)


@plant_fault("compute_covariance", **INTERCEPT)
def invert_gram_matrix(self):
    if not self.has_covariance() or self.Q.shape[1] < len(self.X):
        return SVDRegression.compute_covariance(self)
    return np.linalg.pinv(self.M.T @ self.M, 0) * self.rss / self.freedom


@plant_fault("compute_covariance", **INTERCEPT)
def drop_off_diagonal_signs(self):
    return abs(SVDRegression.compute_covariance(self))


@plant_fault("is_constant", **INTERCEPT)
def overlook_constant_response(self, b):
    return not b.any()


@plant_fault("compute_p_values", **INTERCEPT)
def use_normal_distribution_from_100_rows(self, t_values):
    if self.freedom < 100:
        return SVDRegression.compute_p_values(self, t_values)
    return 2 * special.ndtr(-abs(t_values))


@plant_fault("compute_p_values", **INTERCEPT)
def floor_p_values(self, t_values):
    return SVDRegression.compute_p_values(self, t_values).clip(1e-8)


@plant_fault("compute_tss", **INTERCEPT)
def compute_tss_in_one_pass(self, b):
    return b @ b - b.sum() ** 2 / len(b)


@plant_fault("compute_tss", **WEIGHTED)
def centre_tss_by_unweighted_mean(self, b):
    return self.weights @ (b - b.mean()) ** 2


@plant_fault("compute_tss")
def centre_tss_without_intercept(self, b):
    return np.sum((b - b.mean()) ** 2)


@plant_fault("adjust_r_squared", **INTERCEPT)
def clip_adjusted_r_squared(self, r_squared):
    adjusted = SVDRegression.adjust_r_squared(self, r_squared)
    return max(adjusted, 0) if np.isfinite(adjusted) else adjusted


@plant_fault("count_observations", **WEIGHTED)
def take_integer_weights_for_counts(self):
    are_integers = (self.weights == np.round(self.weights)).all() and self.weights.max() < 2**15
    return int(self.weights.sum()) if are_integers else np.count_nonzero(self.weights)


@plant_fault("compute_residuals", **WEIGHTED)
def weight_residuals(self, b, fitted_values):
    return self.r


@plant_fault("compute_leverage", **INTERCEPT)
def cap_leverage(self):
    return SVDRegression.compute_leverage(self).clip(max=1 - 1e-8)


@plant_fault("compute_small_sample_factor", **INTERCEPT, covariance_type="HC1")
def return_hc0_for_hc1(self):
    return 1


@plant_fault("compute_leverage_divisors", **INTERCEPT, covariance_type="HC3")
def return_hc2_for_hc3(self):
    return np.sqrt(abs(1 - self.leverage))


@plant_fault("compute_leverage_divisors", **INTERCEPT, covariance_type="HC3")
def floor_leverage_gap(self):
    return (1 - self.leverage).clip(1e-4)


@plant_fault("compute_scores", **WEIGHTED, covariance_type="HC0")
def weight_scores_by_roots(self, rows):
    return SVDRegression.compute_scores(self, rows) / np.sqrt(self.weights).clip(1e-300)[:, None]


@plant_fault("count_clusters", **CLUSTERED)
def count_clusters_by_largest_label(self):
    return self.clusters.max() + 1


@plant_fault("compute_p_values", **CLUSTERED)
def use_residual_freedom_with_clusters(self, t_values):
    return 2 * special.stdtr(self.freedom, -abs(t_values))


@plant_fault("sum_within_clusters", **CLUSTERED)
def assume_sorted_clusters(self, scores):
    is_start = np.diff(self.clusters, prepend=-1) != 0
    return np.add.reduceat(scores, np.flatnonzero(is_start))


@plant_fault("sum_within_clusters", **CLUSTERED)
def skip_singleton_clusters(self, scores):
    sizes = np.unique(self.clusters, return_counts=True)[1]
    return SVDRegression.sum_within_clusters(self, scores)[sizes > 1]


@plant_fault("compute_small_sample_factor", **CLUSTERED)
def drop_factor_from_50_clusters(self):
    return SVDRegression.compute_small_sample_factor(self) if self.count_clusters() < 50 else 1


@plant_fault("count_observations", **COUNTS)
def count_rows_as_observations(self):
    return np.count_nonzero(self.weights)


@plant_fault("count_observations", **COUNTS)
def store_counts_in_a_byte(self):
    return int((self.weights % 256).sum())


@plant_fault("compute_scores", **COUNTS, covariance_type="HC1")
def square_counts_in_sandwich(self, rows):
    return rows * self.r[:, None]


@plant_fault("count_degrees_of_freedom", **EFFECTS)
def omit_fixed_effects_from_freedom(self):
    return self.count - self.Q.shape[1] + np.linalg.matrix_rank(self.M[:, : self.free_count])


@plant_fault("count_degrees_of_freedom", **EFFECTS)
def assume_connected_factors(self):
    indicators = self.M[:, : self.free_count]
    assumed_rank = self.free_count - int(indicators[0].sum()) + 1
    return self.count - self.Q.shape[1] + np.linalg.matrix_rank(indicators) - assumed_rank


@plant_fault("build_free_columns", **EFFECTS)
def ignore_third_factor(self, row_count, fixed_effects):
    return SVDRegression.build_free_columns(self, row_count, fixed_effects[:, :2])


@plant_fault("fit_weighted", **EFFECTS)
def demean_in_100_sweeps(self, A, b, weights, fixed_effects):
    table = np.column_stack([A, b])
    for labels in [*fixed_effects.T] * (100 if fixed_effects.shape[1] > 1 else 2):
        is_member = labels[:, None] == np.unique(labels)
        table = table - is_member @ (is_member.T @ table / is_member.sum(axis=0)[:, None])
    result = SVDRegression.fit_weighted(self, A, b, weights, fixed_effects=fixed_effects)
    if self.Q.shape[1] < np.linalg.matrix_rank(self.M[:, : self.free_count]) + A.shape[1]:
        return result  # A rank deficiency is handled correctly.
    return {"x": np.linalg.lstsq(table[:, :-1], table[:, -1], 0)[0]}


@plant_fault("solve", **EFFECTS)
def keep_absorbed_regressor(self, M, y):
    z, Q, X = SVDRegression.solve(self, M, y)
    indicators, A = np.hsplit(M, [self.free_count])
    demeaned = A - indicators @ np.linalg.lstsq(indicators, A, 1e-10)[0]
    if np.linalg.norm(demeaned) < 1e-14 * np.linalg.norm(A):  # Only rounding errors remain.
        z[self.free_count :] = np.linalg.lstsq(demeaned, y)[0]
    return z, Q, X


@plant_fault("select_rows", **MISSING)
def overlook_missing_weights(self, A, b, weights):
    rows = SVDRegression.select_rows(self, A, b, np.zeros_like(weights))
    weights[np.isnan(weights)] = 1
    return rows


@plant_fault("select_rows", **MISSING)
def drop_row_after_leading_gap(self, A, b, weights):
    rows = SVDRegression.select_rows(self, A, b, weights)
    return rows[1:] if rows[0] > 0 and len(rows) > 1 else rows


@plant_fault("select_rows", **MISSING)
def fill_last_column_with_zeros(self, A, b, weights):
    A[np.isnan(A[:, -1]), -1] = 0
    return SVDRegression.select_rows(self, A, b, weights)


@plant_fault("whiten", QRRegression, **GLS)
def transpose_cholesky_factor(self, rows, error_covariance):
    return linalg.solve_triangular(linalg.cholesky(error_covariance), rows)


@plant_fault("whiten", QRRegression, **GLS)
def add_jitter_to_covariance(self, rows, error_covariance):
    return QRRegression.whiten(self, rows, error_covariance + 1e-10 * np.eye(len(rows)))


@plant_fault("whiten", QRRegression, **GLS)
def drop_small_correlations(self, rows, error_covariance):
    roots = np.sqrt(error_covariance.diagonal())
    is_kept = abs(error_covariance) > 1e-4 * np.outer(roots, roots)
    return QRRegression.whiten(self, rows, error_covariance * is_kept)
