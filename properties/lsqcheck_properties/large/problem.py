"""A constructed problem, with its certified solution and bounds on its singular values."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from lsqcheck_properties.large import builders
from lsqcheck_properties.large.construction import LARGE_FAMILIES, Construction
from lsqcheck_properties.model.dtypes import Array

# The norm of [[1, 1], [0, 1]] and of its inverse, which adds the column of ones to the first.
_SHEAR_NORM = (1 + math.sqrt(5)) / 2


class InexactConstructionError(ValueError):
    """The construction's dtype cannot hold its A or b exactly."""


class LargeProblem:
    """A constructed problem. It keeps only the base matrix, so judging never needs A itself.

    Norms, singular values and products are those of the standard form: a column of ones comes
    first if there is an intercept, and a ridge adds the rows sqrt(ridge) I.
    """

    def __init__(self, construction: Construction) -> None:
        """Build b and the exact solution from `construction`, and certify that solution."""
        self.construction = construction
        family, n = LARGE_FAMILIES[construction.family], construction.shape[1]
        rng = np.random.default_rng(construction.seed)
        build_base = getattr(builders, family.functions[0])
        base = builders.pad_base(build_base(rng, n, construction.stiffness), n)
        self._B, _, self._null_vectors, self._min_base_value, self._max_base_value = base
        self._indices, self._signs, b, self.x_exact = builders.expand_base(
            rng, base, **construction.get_expansion_arguments()
        )
        self.b = b.astype(construction.dtype, copy=False)
        self._copy_counts = np.bincount(self._indices, abs(self._signs))
        self.b_norm, self.residual_norm = float(np.linalg.norm(b)), self._certify_solution()

    def _certify_solution(self) -> float:
        """Check Theorem 1 on the b that the solver gets, and return ‖r*‖.

        Every term is a multiple of one power of two, so floats add them exactly or else, when they
        are too long, almost surely leave a nonzero gradient.
        """
        construction, B, x = self.construction, self._B, self.x_exact
        offset = construction.exact_intercept + x[0] if construction.intercept else 0
        residual = self.b - (self._signs * (B @ x)[self._indices] + offset)
        gradient = B.T @ np.bincount(self._indices, self._signs * residual)
        max_exact_integer = 2.0 ** (np.finfo(construction.dtype).nmant + 1)
        is_exact = (
            abs(B).max() < max_exact_integer
            and (abs(B) @ abs(x)).max() < 2.0**53
            and np.array_equal(gradient, construction.ridge * x)
            and not (construction.intercept and residual.sum())
            and not (self._null_vectors.T @ x).any()
        )
        if not is_exact:
            raise InexactConstructionError(f"the {construction.describe()} cannot be held exactly")
        return math.sqrt(residual @ residual + construction.ridge * (x @ x))

    def build_matrix(self) -> Any:
        """Return A, as a dense array or in CSR format."""
        construction = self.construction
        return builders.assemble_matrix(
            self._B, self._indices, self._signs, construction.exact_intercept, construction.dtype
        )

    @property
    def rank(self) -> int:
        """The rank of the standard form."""
        nullity = 0 if self.construction.ridge else self._null_vectors.shape[1]
        return len(self.x_exact) + self.construction.intercept - nullity

    @cached_property
    def singular_value_bounds(self) -> tuple[float, float]:
        """A lower bound on the smallest nonzero singular value, and an upper one on the largest."""
        construction = self.construction
        low = self._min_base_value * math.sqrt(self._copy_counts.min())
        high = self._max_base_value * math.sqrt(self._copy_counts.max())
        if construction.ridge:
            root = math.sqrt(construction.ridge)
            low = root if self._null_vectors.shape[1] else math.hypot(low, root)
            high = math.hypot(high, root)
        if construction.intercept:  # Before the shear, the ones are orthogonal to every column.
            root = math.sqrt(len(self.b))
            low, high = min(low, root) / _SHEAR_NORM, max(high, root) * _SHEAR_NORM
        return float(low), float(high)

    @property
    def kappa(self) -> float:
        """An upper bound on the condition number."""
        low, high = self.singular_value_bounds
        return high / low

    @cached_property
    def max_nonzero_count(self) -> int:
        """The largest number of nonzero entries in a row or a column."""
        if self.construction.intercept or not scipy.sparse.issparse(self._B):
            return len(self.b)
        pattern = (self._B != 0).astype(float)
        return int(max((pattern.T @ self._copy_counts).max(), pattern.sum(axis=1).max()))

    def compute_image_norms(self, x: Array, intercept: float) -> tuple[float, float]:
        """Return ‖Mz‖ and ‖MᵀMz‖ for the standard form M and z = (intercept, x)."""
        ridge, base_image = self.construction.ridge, self._B @ x
        weighted_image = self._copy_counts * base_image
        squared_norm = base_image @ weighted_image + ridge * (x @ x)
        gradient = self._B.T @ weighted_image + ridge * x
        if self.construction.intercept:
            total = len(self.b) * (intercept + x[0])
            squared_norm += total * (intercept + x[0])
            gradient[0] += total
            gradient = np.append(gradient, total)
        return math.sqrt(squared_norm), float(np.linalg.norm(gradient))

    def project_onto_null_space(self, x: Array) -> Array:
        """Return the component of x that does not affect the objective."""
        N = self._null_vectors
        if self.construction.ridge or not N.shape[1]:
            return np.zeros_like(x)
        return np.asarray(N @ (N.T @ x / abs(N).sum(axis=0)))
