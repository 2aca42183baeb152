"""Exact candidates, by elimination."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from flint import fmpq, fmpz_mat, nmod_mat

from lsqcheck_oracle.arithmetic.rational import (
    Array,
    DiagonalMatrix,
    RationalMatrix,
    apply_weights,
    identity,
    max_bit_length,
)
from lsqcheck_oracle.candidates.lifting import solve_by_lifting
from lsqcheck_oracle.certificates import PRIME, EchelonForm
from lsqcheck_oracle.gram.matrix import EquilibratedGram

# Measured crossovers: fraction-free elimination, then FLINT's own choice, then lifting by BLAS.
_MAX_SIZE_WITHOUT_GCDS = 12
_MAX_FRACTION_FREE_SIZE = 20
_MIN_LIFTING_SIZE = 24
_MIN_LIFTING_DETERMINANT_BITS = 3000
_MAX_LIFTING_ENTRY_BITS = 4000


def solve_nonsingular(M: RationalMatrix, C: RationalMatrix) -> RationalMatrix:
    """Return M⁻¹C."""
    if M.shape[0] <= _MAX_SIZE_WITHOUT_GCDS:
        return _solve_reduced(M, C)
    # The cost grows with the entry length, so the gcd of each row and column is divided out.
    left = _compute_row_gcds(M.array)
    right = _compute_row_gcds((M.array // left.factors).T)
    reduced = RationalMatrix(M.array // left.factors // right.factors.T, M.scale)
    return right.invert() @ _solve_reduced(reduced, (left.invert() @ C).to_lowest_terms())


def _solve_reduced(M: RationalMatrix, C: RationalMatrix) -> RationalMatrix:
    """Return M⁻¹C by the fastest method for the size of M and the length of its entries."""
    (size, rhs_count), X = C.shape, None
    if size >= _MIN_LIFTING_SIZE:
        if _MIN_LIFTING_DETERMINANT_BITS / size < max_bit_length(M.array) < _MAX_LIFTING_ENTRY_BITS:
            X = solve_by_lifting(M.array, C.array)
    elif size <= _MAX_FRACTION_FREE_SIZE and rhs_count <= 2 * size:
        # Unlike FLINT's `solve`, its `rref` reduces no fraction to lowest terms.
        left, right = _get_selection_matrices(size, rhs_count)
        rows, denominator, _ = (M.flint * left.flint + C.flint * right.flint).rref()
        X = _divide_matrix(rows * right.T.flint, denominator)
    if X is None:
        X = _divide_matrix(*M.flint.solve(C.flint).numer_denom())
    return X.scale_by(C.scale / M.scale)


def solve_min_norm(G: RationalMatrix, echelon: EchelonForm, V: RationalMatrix) -> RationalMatrix:
    """Return G⁺V for V in the range of G, given the echelon form of G."""
    pivots, basis = echelon
    F = G.take(pivots)
    # Both are bases of the row space, and the one with shorter entries is faster.
    is_small = G.shape[0] <= _MAX_FRACTION_FREE_SIZE
    if is_small or max_bit_length(basis.array) > max_bit_length(F.array):
        basis = F
    # F x = V in the pivot rows implies the other equations.
    return basis.T @ solve_nonsingular(F @ basis.T, V.take(pivots))


def solve_in_row_space(G: RationalMatrix, V: RationalMatrix) -> RationalMatrix | None:
    """Return a y with GGy = V, without proving the rank. Return None unless G seems singular."""
    pivots = find_independent_columns(nmod_mat(G.flint, PRIME))
    if not 0 < len(pivots) < G.shape[0]:
        return None
    F = G.take(pivots)
    return solve_nonsingular(F @ F.T, V.take(pivots)).scatter_rows(pivots, G.shape[0])


def solve_least_squares(
    G: RationalMatrix, pivots: list[int], V: RationalMatrix, W: DiagonalMatrix | None
) -> RationalMatrix:
    """Return a u that minimizes ‖V - Gu‖ in the norm of W, and is zero outside `pivots`."""
    F = G.take(pivots)
    u = solve_nonsingular(F @ apply_weights(W, F.T), F @ apply_weights(W, V))
    return u.scatter_rows(pivots, G.shape[0])


def compute_echelon_form(M: RationalMatrix) -> EchelonForm:
    """Return the pivot columns and nonzero rows of the reduced row echelon form of `M`."""
    rows, denominator, rank = M.flint.rref()
    nonzero_rows = _divide_matrix(rows, denominator).take(range(rank))
    return EchelonForm(_find_pivot_columns(rows, rank), nonzero_rows)


def find_independent_columns(residues: nmod_mat) -> list[int]:
    """Return the pivot columns of a matrix modulo a prime. They are independent over Q too."""
    return _find_pivot_columns(*residues.rref())


def build_modular_solver(H: EquilibratedGram, pivots: list[int]) -> Callable[[Array, int], Any]:
    """Return a function of (w, p) that expresses w in the pivot columns of H, modulo p."""
    block = fmpz_mat(H.take_columns(pivots).take_block(pivots, slice(None)).to_integers().tolist())
    return lambda w, p: nmod_mat(block, p).solve(nmod_mat(w[pivots].tolist(), p)).entries()


@lru_cache
def _get_selection_matrices(size: int, rhs_count: int) -> tuple[RationalMatrix, RationalMatrix]:
    """Return [I 0] and [0 I]. FLINT multiplies by them faster than Python copies entries."""
    selection = identity(size + rhs_count)
    return selection.take(range(size)), selection.take(range(size, size + rhs_count))


def _find_pivot_columns(rows: Any, rank: int) -> list[int]:
    """Return the column of the first nonzero entry in each row of a FLINT echelon form."""
    pivots, column = [], 0
    for row in range(rank):
        while rows[row, column] == 0:
            column += 1
        pivots.append(column)
    return pivots


def _divide_matrix(numerators: Any, denominator: Any) -> RationalMatrix:
    """Return an `fmpz_mat` divided by a nonzero integer of either sign."""
    return RationalMatrix(numerators if denominator > 0 else -numerators, fmpq(1, abs(denominator)))


def _compute_row_gcds(integers: Array) -> DiagonalMatrix:
    """Return the diagonal matrix of the GCD of each row of `integers`; 1 for a zero row."""
    return DiagonalMatrix.from_factors([math.gcd(*row) or 1 for row in integers.tolist()])
