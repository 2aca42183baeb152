"""Condition numbers and variance factors, from the pseudo-inverse of H = AᵀWA.

If the rows of R are a basis of A's row space, then H⁺ = Rᵀ M⁻¹ R for M = R H Rᵀ. The exact entries
can be very long and only a few digits are needed, so they are enclosed in Arb's balls.
"""

import math
from typing import Any

import numpy as np
from flint import arb_mat

from lsqcheck_oracle.arithmetic.outputs import get_endpoints, working_precision
from lsqcheck_oracle.arithmetic.rational import (
    DiagonalMatrix,
    RationalMatrix,
    apply_weights,
    identity,
    log2,
    max_bit_length,
    zeros,
)
from lsqcheck_oracle.certificates import require_certificate
from lsqcheck_oracle.gram.matrix import GramMatrix
from lsqcheck_oracle.gram_solver import GramSolver
from lsqcheck_oracle.normal_equations import NormalEquations, TallEquations

# The error of a float eigenvalue is a small multiple of 2^-53 times the largest, so down to this
# fraction of the largest, it has about 8 correct digits.
_MIN_FLOAT_EIGENVALUE_RATIO = 1e-7
_ACCURACY_BITS = 40
# An integer is shifted by this much before its square root is taken, which keeps 64 bits.
_ROOT_SHIFT_BITS = 130
_MAX_FLOAT_EXPONENT = 1024


def compute_condition_number(equations: NormalEquations, *, normalize_columns: bool) -> float:
    """Return the condition number of √W A, optionally with its nonzero columns scaled to norm 1.

    Roots are rounded to 64 bits, which changes each singular value by that relative amount at most.
    """
    pivots, W = equations.solver.pivots, equations.W
    if len(pivots) <= 1:
        return 1.0
    G, is_tall = equations.G.matrix.exact, isinstance(equations, TallEquations)
    if normalize_columns and is_tall:
        G = _scale_symmetrically(_compute_inverse_roots(G.array.diagonal().tolist()), G)
    elif normalize_columns:
        squares = apply_weights(W, RationalMatrix(equations.A.array**2)).array.sum(axis=0)
        T = _compute_inverse_roots(squares.tolist()) @ RationalMatrix(equations.A.array.T)
        G = T.T @ T
    if W is not None and not is_tall:
        roots = [math.isqrt(weight << _ROOT_SHIFT_BITS) for weight in W.factors.flat]
        G = _scale_symmetrically(DiagonalMatrix.from_factors(roots), G)
    floats, unit = G.to_floats()
    eigenvalues = np.linalg.eigvalsh(floats)
    if eigenvalues[-len(pivots)] > _MIN_FLOAT_EIGENVALUE_RATIO * eigenvalues[-1]:
        return math.sqrt(eigenvalues[-1] / eigenvalues[-len(pivots)])
    M, R = _restrict_to_row_space(G, pivots)
    balls = _enclose_pseudoinverse(M, R, _ACCURACY_BITS, diagonal_only=False)
    entries = [get_endpoints(ball)[0] for ball in balls]
    inverse, inverse_unit = RationalMatrix.from_rationals(entries, G.shape[0]).to_floats()
    ratio = eigenvalues[-1] * np.linalg.eigvalsh(inverse)[-1]
    exponent = (math.log2(ratio) + log2(unit * inverse_unit)) / 2
    return 2.0**exponent if exponent < _MAX_FLOAT_EXPONENT else math.inf


def compute_variance_bounds(
    equations: NormalEquations, bits: int | None
) -> tuple[RationalMatrix, RationalMatrix]:
    """Return lower and upper bounds on the diagonal of H⁺, to `bits` bits, or exact for None."""
    G, pivots = equations.G.matrix.exact, equations.solver.pivots
    if not pivots:
        return zeros(equations.column_count, 1), zeros(equations.column_count, 1)
    if isinstance(equations, TallEquations):
        M, R = _restrict_to_row_space(G, pivots)
    else:
        pivot_rows = G.take(pivots)
        M, R = pivot_rows @ apply_weights(equations.W, pivot_rows.T), equations.A.take(pivots)
    if bits:
        balls = _enclose_pseudoinverse(M, R, bits, diagonal_only=True)
        low, high = zip(*map(get_endpoints, balls), strict=True)
        return RationalMatrix.from_rationals(low), RationalMatrix.from_rationals(high)
    solver = GramSolver(GramMatrix.from_matrix(M))
    require_certificate(solver.rank == len(pivots), "basis")
    Y = solver.solve_min_norm(R, None).center
    diagonal = RationalMatrix((R.array * Y.array).sum(axis=0)[:, None], R.scale * Y.scale)
    return diagonal, diagonal


def _restrict_to_row_space(
    H: RationalMatrix, pivots: list[int]
) -> tuple[RationalMatrix, RationalMatrix]:
    """Return M = R H Rᵀ and R, where the rows of R are a basis of the row space of H."""
    if len(pivots) == H.shape[0]:
        return H, identity(len(pivots))
    R = H.take(pivots)
    return R @ H @ R.T, R


def _enclose_pseudoinverse(
    M: RationalMatrix, R: RationalMatrix, bits: int, *, diagonal_only: bool
) -> list[Any]:
    """Return balls for the entries of Rᵀ M⁻¹ R, with `bits` correct bits on the diagonal."""
    precision, (k, n) = 2 * bits + 64, R.shape
    # By Hadamard's bound on its condition number, a nonsingular M is solved below this precision.
    max_precision = 8 * (k * (max_bit_length(M.array) + 32) + bits)
    while True:
        with working_precision(precision):
            basis = arb_mat(R.flint)
            Y = arb_mat(M.flint).solve(basis, nonstop=True) * (R.scale**2 / M.scale)
            diagonal: Any = [sum(basis[i, j] * Y[i, j] for i in range(k)) for j in range(n)]
            if all(ball.rel_accuracy_bits() > bits for ball in diagonal):
                balls = diagonal if diagonal_only else (basis.transpose() * Y).entries()
                max_entry = max(ball.mid() for ball in diagonal)
                if max(ball.rad() for ball in balls) * 2**bits <= max_entry:
                    return list(balls)
        require_certificate(precision < max_precision, "basis")
        precision *= 2


def _scale_symmetrically(D: DiagonalMatrix, G: RationalMatrix) -> RationalMatrix:
    """Return a positive multiple of D G D."""
    return RationalMatrix(D.factors * G.array * D.factors.T)


def _compute_inverse_roots(squares: list[int]) -> DiagonalMatrix:
    """Return a multiple of diag(1 / √square), to 64 bits. A zero square gets the factor 1."""
    numerator = max(squares) << _ROOT_SHIFT_BITS
    roots = [math.isqrt(numerator // (square or numerator)) for square in squares]
    return DiagonalMatrix.from_factors(roots)
