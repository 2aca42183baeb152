"""The caller's problem as a real one.

A complex problem becomes a real one of twice the size (see `ParsedArray.to_real_blocks`), which has
the same norms and singular values, and twice the rank.
"""

from typing import NamedTuple

import numpy as np
from flint import fmpq

from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix, downcast_integers
from lsqcheck_oracle.arithmetic.inputs import ParsedArray
from lsqcheck_oracle.arithmetic.rational import Array, DiagonalMatrix, RationalMatrix
from lsqcheck_oracle.normal_equations import (
    GeneralizedEquations,
    NormalEquations,
    build_normal_equations,
)


class RealProblem(NamedTuple):
    """A, b, and at most one of `weights` (which may include zeros) and `error_covariance`.

    `component_count` is 2 if the caller's problem is complex, and otherwise 1.
    """

    A: InputMatrix
    b: InputMatrix
    is_vector: bool
    weights: RationalMatrix | None = None
    error_covariance: RationalMatrix | None = None
    component_count: int = 1

    @staticmethod
    def from_inputs(
        A: ParsedArray,
        b: ParsedArray,
        weights: RationalMatrix | None = None,
        error_covariance: ParsedArray | None = None,
        *,
        is_complex: bool,
    ) -> RealProblem:
        """Build the real problem; if `is_complex`, each entry of `A` becomes a 2 x 2 block."""
        is_vector = len(b.shape) == 1
        if not is_complex:
            V = None if error_covariance is None else error_covariance.to_real().to_rational()
            return RealProblem(A.to_real(), b.to_real(), is_vector, weights, V)
        V = None if error_covariance is None else error_covariance.to_real_blocks().to_rational()
        A_blocks, b_pairs = A.to_real_blocks(), b.to_stacked_pairs()
        return RealProblem(A_blocks, b_pairs, is_vector, _repeat_weights(weights), V, 2)

    def to_complex(self) -> RealProblem:
        """Return this real problem as a complex one with zero imaginary parts."""
        A, b = (
            ParsedArray(M.values.shape, M.get_verified_values(), None, M.denominators)
            for M in (self.A, self.b)
        )
        problem = RealProblem.from_inputs(A, b, self.weights, is_complex=True)
        if (V := self.error_covariance) is None:
            return problem
        blocks = np.kron(V.array, np.eye(2, dtype=object))
        return problem._replace(error_covariance=RationalMatrix(blocks, V.scale))

    def prepend_columns(self, columns: Array) -> RealProblem:
        """Return the problem with these real integer `columns` before those of A."""
        A = self.A
        blocks = np.kron(columns, np.eye(self.component_count, dtype=np.int8))
        denominators = A.denominators and [*[1] * blocks.shape[1], *A.denominators]
        values = np.hstack([blocks.astype(A.values.dtype), A.values])
        return self._replace(A=InputMatrix(values, denominators))

    def append_ridge_rows(self, ridge: fmpq, unpenalized_count: int) -> RealProblem:
        """Return the problem with a unit row of weight `ridge` for each penalized column."""
        A, b = self.A, self.b
        (m, n), first = A.values.shape, unpenalized_count * self.component_count
        if A.denominators is None:
            values = np.vstack([A.values, np.eye(n, dtype=A.values.dtype)[first:]])
        else:
            unit_rows = np.diag(np.array(A.denominators, dtype=object))[first:]
            values = downcast_integers(np.vstack([A.values, unit_rows]))
        zero_rows = np.zeros((n - first, b.values.shape[1]), b.values.dtype)
        problem = self._replace(
            A=InputMatrix(values, A.denominators),
            b=InputMatrix(np.vstack([b.values, zero_rows]), b.denominators),
        )
        if (V := self.error_covariance) is not None:
            ratio = 1 / (ridge * V.scale)
            blocks = np.eye(len(values), dtype=object) * int(ratio.p)
            blocks[:m, :m] = V.array * int(ratio.q)
            return problem._replace(error_covariance=RationalMatrix(blocks, V.scale / ratio.q))
        weights = self.weights or RationalMatrix(np.ones((m, 1), dtype=object))
        ratio = ridge / weights.scale
        ridge_weights = np.full((n - first, 1), int(ratio.p), object)
        stacked = np.vstack([weights.array * int(ratio.q), ridge_weights])
        return problem._replace(weights=RationalMatrix(stacked, weights.scale / ratio.q))

    def build_normal_equations(self) -> NormalEquations:
        """Return the normal equations, without the rows of weight zero."""
        A, b, weights = self.A, self.b, self.weights
        if self.error_covariance is not None:
            return GeneralizedEquations(A, b, self.error_covariance)
        if weights is None:
            return build_normal_equations(A, b)
        is_kept = weights.array[:, 0] != 0
        if not is_kept.all():
            A, b = A.take_rows(is_kept), b.take_rows(is_kept)
        return build_normal_equations(A, b, DiagonalMatrix(weights.array[is_kept], weights.scale))


def _repeat_weights(weights: RationalMatrix | None) -> RationalMatrix | None:
    """Return each weight twice, for the real and the imaginary row."""
    if weights is None:
        return None
    return RationalMatrix(np.repeat(weights.array, 2, axis=0), weights.scale)
