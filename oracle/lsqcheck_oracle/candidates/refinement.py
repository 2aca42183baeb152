"""Candidates of any precision, by iterative refinement: float corrections, exact residuals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqcheck_oracle.arithmetic.rational import (
    Array,
    DiagonalMatrix,
    RationalMatrix,
    apply_weights,
    log2,
    power_of_two,
)
from lsqcheck_oracle.candidates import preconditioner
from lsqcheck_oracle.certificates import EigenvalueLowerBound
from lsqcheck_oracle.gram.limbs import ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import EquilibratedGram

_CORRECTION_BITS = 62
_MAX_GAIN_BITS = 52
_GAIN_MARGIN_BITS = 3
_MAX_LOG2_CONDITION = 80

# A function of a right-hand side and a precision in bits, which returns an approximate solution.
type ApproximateSolver = Callable[[RationalMatrix, float], RationalMatrix]


class PreconditionedGram(NamedTuple):
    """An equilibrated Gram matrix H and an X with XᵀHX near I, as `eigenvalue_bound` certifies."""

    gram: EquilibratedGram
    X: Array
    eigenvalue_bound: EigenvalueLowerBound

    def solve(self, V: RationalMatrix, bits: float) -> RationalMatrix:
        """Return a y with Gy ≈ V in the pivot rows, accurate enough to certify `bits` bits."""
        H, inverse_scaling = self.gram, self.gram.scaling.invert()
        V = (inverse_scaling @ V).scale_by(1 / H.scale)
        for C in H.basis_changes:
            V = C.T.multiply_rational(V)
        y = refine_solution(H.__matmul__, self.X, V, bits + self.eigenvalue_bound.log2_condition)
        for C in reversed(H.basis_changes):
            y = C.multiply_rational(y)
        return inverse_scaling @ y


@np.errstate(all="ignore")
def refine_solution(
    multiply: Callable[[RationalMatrix], RationalMatrix], X: Array, V: RationalMatrix, bits: float
) -> RationalMatrix:
    """Return a y with multiply(y) = V to `bits` bits, in the rows where X is nonzero.

    XXᵀ approximates the inverse of the matrix that `multiply` applies.
    """
    is_pivot_row = X.any(axis=1, keepdims=True)
    y, residual, log2_norms = RationalMatrix(np.zeros(V.shape, object), V.scale), V, []
    while not (residual := RationalMatrix(residual.array * is_pivot_row, residual.scale)).is_zero():
        floats, unit = residual.to_floats()
        preconditioned = X.T @ floats
        correction = X @ preconditioned
        exponent = math.frexp(np.abs(correction).max())[1] - _CORRECTION_BITS
        integers = np.rint(np.ldexp(correction, -exponent)).astype(np.int64).astype(object)
        step = RationalMatrix(integers, unit * power_of_two(exponent))
        y = y + step
        log2_norms.append(log2(unit) + math.log2(np.abs(preconditioned).max()))
        if len(log2_norms) > 1:
            # The last step should gain as many bits as the previous one, and needs no residual.
            gain = min(log2_norms[-2] - log2_norms[-1], _MAX_GAIN_BITS) - _GAIN_MARGIN_BITS
            if not 0 < gain < log2_norms[-1] - log2_norms[0] + bits:
                break
        residual = residual - multiply(step)
    return y


@np.errstate(all="ignore")
def build_refinement_solver(
    Q: ScaledLimbMatrix, W: DiagonalMatrix | None
) -> ApproximateSolver | None:
    """Return a solver for QᵀWQ that never forms it, or None if Q is too ill-conditioned."""
    row_weights, weight_unit = RationalMatrix(*Q.left.multiply(Q.left).multiply(W)).to_floats()
    Y, exponent = Q.limbs.to_floats()
    Y *= np.sqrt(row_weights)
    X = preconditioner.compute_from_cholesky(Y.T @ Y)
    if X is None:
        X = preconditioner.compute_from_qr(Y)
    if X is None:
        return None
    log2_condition = 2 * math.log2(np.linalg.norm(X * np.linalg.norm(Y, axis=0)[:, None]))
    scale, scaling = 1 / (weight_unit * power_of_two(2 * exponent)), Q.right.invert()

    def multiply_gram(z: RationalMatrix) -> RationalMatrix:
        """Return the product of the equilibrated QᵀWQ and `z`, without forming QᵀWQ."""
        return (scaling @ (Q.T @ apply_weights(W, Q @ (scaling @ z)))).scale_by(scale)

    def solve_gram(V: RationalMatrix, bits: float) -> RationalMatrix:
        """Solve QᵀWQ z = `V` to about `bits` bits, by iterative refinement."""
        rhs = (scaling @ V).scale_by(scale)
        return scaling @ refine_solution(multiply_gram, X, rhs, bits + log2_condition)

    return solve_gram if log2_condition < _MAX_LOG2_CONDITION else None
