"""Two correct regression algorithms that return every output. Any finding is a false alarm.

Each step is a method, so that a planted fault can override just one.
"""

import numpy as np
from scipy import linalg, special

from benchmarks.solvers.correct_kernels import (
    conjugate_transpose,
    get_cutoff,
    get_max_exponent,
    scale_by_power_of_two,
    select_independent_columns,
)
from benchmarks.solvers.spec import SolverSpec
from lsqcheck_properties.outputs import OUTPUTS


class QRRegression:
    """As R's `lm`: indicator columns, a QR factorisation without the aliased columns, and the
    sandwich as a Gram matrix. Under frequency weights it really repeats the rows."""

    def __init__(self, covariance_type="classical", intercept=False, frequency_weights=False, **_):
        self.covariance_type = covariance_type
        self.has_intercept = intercept
        self.has_frequency_weights = frequency_weights

    @np.errstate(all="ignore")
    def __call__(self, A, b, error_covariance=None, **row_data):
        dtype = np.result_type(A, b, np.float32)
        A, b = A.astype(dtype), b.astype(dtype)
        row_data["weights"] = np.array(row_data.get("weights", np.ones(len(b), A.real.dtype)))
        rows = self.select_rows(A, b, row_data["weights"])
        row_data = {name: values[rows] for name, values in row_data.items()}
        if error_covariance is not None:
            row_data["error_covariance"] = error_covariance[np.ix_(rows, rows)].astype(dtype)
        results = [self.fit_rhs(A[rows], y, **row_data) for y in b[rows].reshape(len(rows), -1).T]
        if b.ndim == 1:
            return results[0]
        return {
            name: value
            if name in OUTPUTS and not OUTPUTS[name].has_rhs_axis
            else np.stack([result[name] for result in results], axis=-1)
            for name, value in results[0].items()
        }

    def select_rows(self, A, b, weights):
        """Return the indices of the rows with no NaN."""
        return np.flatnonzero(~np.isnan(np.column_stack([A, b, weights])).any(axis=1))

    def fit_rhs(self, A, b, weights, **row_data):
        """Return every output for one right-hand side."""
        if not self.has_frequency_weights:
            return self.fit_weighted(A, b, weights, **row_data)
        rows = np.repeat(np.arange(len(b)), weights.astype(int))
        repeated_data = {name: values[rows] for name, values in row_data.items()}
        result = self.fit_weighted(A[rows], b[rows], np.ones_like(weights)[rows], **repeated_data)
        for name in ("fitted_values", "residuals", "leverage"):
            values = np.zeros(len(b), result[name].dtype)
            values[rows] = result[name]
            result[name] = values
        return result

    def fit_weighted(self, A, b, weights, clusters=None, fixed_effects=None, error_covariance=None):
        """Return every output, with each row counted as `count_repetitions` says."""
        free_columns = self.build_free_columns(len(b), fixed_effects).astype(A.dtype)
        self.free_count, self.weights, self.clusters = free_columns.shape[1], weights, clusters
        design = np.column_stack([free_columns, A])
        whitened = self.whiten(np.column_stack([design, b]), error_covariance)
        # Whitening amplifies rounding errors, so the cutoff for the rank grows with it.
        amplification = 1 if error_covariance is None else np.linalg.cond(error_covariance)
        self.cutoff = get_cutoff(design) * amplification
        self.M, y = whitened[:, :-1], whitened[:, -1]
        exponent = get_max_exponent(self.M)
        z, self.Q, X = self.solve(scale_by_power_of_two(self.M, -exponent), y)
        z = scale_by_power_of_two(z, -exponent)
        self.X, self.r = scale_by_power_of_two(X, -exponent), y - self.M @ z
        self.count = self.count_observations()
        self.freedom = self.count_degrees_of_freedom()
        self.rss = np.sum(abs(self.r) ** 2)
        self.leverage = self.compute_leverage()

        covariance, first = self.compute_covariance(), self.free_count
        errors = self.compute_standard_errors(covariance)
        is_constant = self.is_constant(b[weights > 0])
        r_squared = np.nan if is_constant else self.compute_r_squared(b)
        result = {
            "x": z[first:],
            "rss": self.rss,
            "degrees_of_freedom": self.freedom,
            "covariance": covariance[first:, first:],
            "standard_errors": errors[first:],
            "fitted_values": design @ z,
            "residuals": self.compute_residuals(b, design @ z),
            "leverage": self.leverage,
            "r_squared": r_squared,
            "adjusted_r_squared": self.adjust_r_squared(r_squared),
        }
        if self.has_intercept:
            result |= {"intercept": z[0], "intercept_standard_error": errors[0]}
        if not np.iscomplexobj(z):
            t_values = z[first:] / (np.nan if is_constant else errors[first:])
            result |= {"t_values": t_values, "p_values": self.compute_p_values(t_values)}
        return result

    def build_free_columns(self, row_count, fixed_effects):
        """Return the intercept's column, or an indicator for every level of every factor."""
        if fixed_effects is None:
            return np.ones((row_count, int(self.has_intercept)))
        return np.hstack([labels[:, None] == np.unique(labels) for labels in fixed_effects.T])

    def whiten(self, rows, error_covariance):
        """Return `rows` transformed so that the objective is their plain sum of squares."""
        if error_covariance is None:
            return rows * np.sqrt(self.weights)[:, None]
        factor = linalg.cholesky(error_covariance, lower=True)
        return linalg.solve_triangular(factor, rows, lower=True)

    def solve(self, M, y):
        """Return a solution z, an orthonormal basis Q of M's range, and an X with MX = Q."""
        columns = select_independent_columns(M, self.cutoff)
        Q, R = linalg.qr(M[:, columns], mode="economic")
        z, X = np.zeros(M.shape[1], M.dtype), np.zeros((M.shape[1], len(columns)), M.dtype)
        z[columns] = linalg.solve_triangular(R, conjugate_transpose(Q) @ y)
        X[columns] = linalg.solve_triangular(R, np.eye(len(R), dtype=R.dtype))
        return z, Q, X

    def count_repetitions(self):
        """Return the number of observations that each row stands for."""
        return (self.weights > 0).astype(self.weights.dtype)

    def count_observations(self):
        return int(self.count_repetitions().sum(dtype=float))

    def count_degrees_of_freedom(self):
        return self.count - self.Q.shape[1]

    def compute_leverage(self):
        return np.sum(abs(self.Q) ** 2, axis=1) / self.count_repetitions().clip(1)

    def compute_residuals(self, b, fitted_values):
        return b - fitted_values

    def has_covariance(self):
        return self.freedom > 0 and (self.clusters is None or self.count_clusters() > 1)

    def compute_covariance(self):
        if not self.has_covariance():
            return np.full((len(self.X), len(self.X)), np.nan)
        if self.covariance_type == "classical":
            root = self.X * np.sqrt(self.rss / self.freedom)
            return root @ conjugate_transpose(root)
        return self.compute_sandwich() * self.compute_small_sample_factor()

    def compute_sandwich(self):
        scores = self.compute_scores(self.Q) @ conjugate_transpose(self.X)
        return conjugate_transpose(scores) @ scores

    def compute_scores(self, rows):
        """Return `rows` times the adjusted residuals, summed within any clusters."""
        scores = rows * self.r.conj()[:, None]
        if self.covariance_type == "cluster":
            return self.sum_within_clusters(scores)
        divisors = np.sqrt(self.count_repetitions().clip(1)) * self.compute_leverage_divisors()
        return scores / divisors[:, None]

    def sum_within_clusters(self, scores):
        labels, codes = np.unique(self.clusters, return_inverse=True)
        sums = np.zeros((len(labels), scores.shape[1]), scores.dtype)
        np.add.at(sums, codes, scores)
        return sums

    def compute_leverage_divisors(self):
        return abs(1 - self.leverage) ** {"HC2": 0.5, "HC3": 1}.get(self.covariance_type, 0)

    def count_clusters(self):
        return len(np.unique(self.clusters[self.weights > 0]))

    def compute_small_sample_factor(self):
        if self.covariance_type == "cluster":
            cluster_count = self.count_clusters()
            return np.divide(cluster_count * (self.count - 1), (cluster_count - 1) * self.freedom)
        return np.divide(self.count, self.freedom) if self.covariance_type == "HC1" else 1

    def compute_standard_errors(self, covariance):
        return np.sqrt(covariance.diagonal().real)

    def compute_p_values(self, t_values):
        freedom = self.count_clusters() - 1 if self.covariance_type == "cluster" else self.freedom
        return 2 * special.stdtr(freedom, -abs(t_values))

    def is_constant(self, b):
        """Return True if the total sum of squares of the observed `b` is exactly zero."""
        return bool((b == (b[0] if self.free_count else 0)).all())

    def compute_tss(self, b):
        if self.free_count:
            b = b - np.average(b, weights=self.weights / self.weights.max())
        return np.sum(abs(np.sqrt(self.weights) * b) ** 2)

    def compute_r_squared(self, b):
        return 1 - self.rss / self.compute_tss(b)

    def adjust_r_squared(self, r_squared):
        return 1 - (1 - r_squared) * np.divide(self.count - bool(self.free_count), self.freedom)


class SVDRegression(QRRegression):
    """As fixed-effects packages: demeaning, then the SVD, and the sandwich as a product of three
    matrices. It has formulas for frequency weights, and whitens by an eigendecomposition."""

    def fit_rhs(self, A, b, weights, **row_data):
        return self.fit_weighted(A, b, weights, **row_data)

    def count_repetitions(self):
        return self.weights if self.has_frequency_weights else super().count_repetitions()

    def whiten(self, rows, error_covariance):
        if error_covariance is None:
            return super().whiten(rows, None)
        eigenvalues, vectors = linalg.eigh(error_covariance)
        return conjugate_transpose(vectors) @ rows / np.sqrt(eigenvalues)[:, None]

    def solve(self, M, y):
        free_columns, A = np.hsplit(M, [self.free_count])
        cutoff = self.cutoff * linalg.norm(M, 2)
        free_basis, free_inverse = factorise_by_svd(free_columns, cutoff)
        demeaned, compute_means = np.column_stack([A, y]), conjugate_transpose(free_basis).dot
        for _ in range(2):
            demeaned = demeaned - free_basis @ compute_means(demeaned)
        basis, inverse = factorise_by_svd(demeaned[:, :-1], cutoff)
        x = inverse @ (conjugate_transpose(basis) @ demeaned[:, -1])
        z = np.concatenate([free_inverse @ compute_means(y - A @ x), x])
        zeros = np.zeros((len(inverse), free_basis.shape[1]), M.dtype)
        X = np.block([[free_inverse, -free_inverse @ compute_means(A) @ inverse], [zeros, inverse]])
        return z, np.hstack([free_basis, basis]), X

    def compute_sandwich(self):
        bread, scores = self.X @ conjugate_transpose(self.X), self.compute_scores(self.M)
        return bread @ (conjugate_transpose(scores) @ scores) @ bread


def factorise_by_svd(M, cutoff):
    """Return U and V / s, for the singular values s of M that are over `cutoff`."""
    U, values, Vh = linalg.svd(M, full_matrices=False, lapack_driver="gesvd")
    is_kept = values > cutoff
    return U[:, is_kept], conjugate_transpose(Vh[is_kept]) / values[is_kept]


CONTRACTS = {
    "outputs": {"intercept": True, "weights": True},
    **{
        name: {"intercept": True, "weights": name == "HC3", "covariance_type": name}
        for name in ("HC0", "HC1", "HC2", "HC3", "cluster")
    },
    "frequency_weights": {"frequency_weights": True, "covariance_type": "HC2"},
    "fixed_effects": {"fixed_effects": True},
    "missing": {"missing": True, "weights": True},
    "gls": {"gls": True, "intercept": True},
    "combined": {
        "fixed_effects": True,
        "frequency_weights": True,
        "missing": True,
        "covariance_type": "cluster",
    },
}


def list_solver_specs():
    """Yield each algorithm under each of `CONTRACTS`, in all floating-point dtypes."""
    dtypes = ("float64", "float32", "complex128", "int64")
    for contract_name, contract in CONTRACTS.items():
        for name, algorithm in (("qr", QRRegression), ("svd", SVDRegression)):
            yield SolverSpec(
                f"regression/{contract_name}/{name}",
                lambda algorithm=algorithm, contract=contract: algorithm(**contract),
                {"dtype": dtypes, "multi_rhs": True, **contract},
            )
