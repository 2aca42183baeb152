"""The certified rank of a Gram matrix: candidates are tried in order of cost until one passes."""

from typing import NamedTuple

import numpy as np

from lsqcheck_oracle import certificates
from lsqcheck_oracle.arithmetic.rational import Array, DiagonalMatrix, RationalMatrix
from lsqcheck_oracle.candidates import elimination, preconditioner
from lsqcheck_oracle.candidates.refinement import PreconditionedGram
from lsqcheck_oracle.certificates import PRIME, EchelonForm, require_certificate
from lsqcheck_oracle.gram.limbs import LimbMatrix, ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import EquilibratedGram, ExplicitGram, GramMatrix, ImplicitGram

# Above this size, exact null vectors with long entries cost far more than a solution does.
MAX_ELIMINATION_SIZE = 64
_MAX_BASIS_CHANGES = 12
# Where entries need more limbs, a dependence with long coefficients is nearly always inexact.
_MAX_LEVELS_FOR_EXACT_DEPENDENCE = 2


class CertifiedRank(NamedTuple):
    """The rank is len(`pivots`). The other fields keep whatever its proof computed, for reuse."""

    pivots: list[int]
    preconditioned: PreconditionedGram | None = None
    null_space: ScaledLimbMatrix | None = None
    echelon: EchelonForm | None = None


def compute_rank(G: GramMatrix) -> CertifiedRank:
    """Return the proven rank of `G`, trying floats, then residues, then exact elimination."""
    guess, is_proven = (None, False) if G.is_direct else _compute_rank_in_floats(G)
    if guess and is_proven:
        return guess
    residues = G.reduce_modulo(PRIME)
    if (min_rank := residues.rank()) == G.size:
        return CertifiedRank(list(range(min_rank)))
    if G.size > MAX_ELIMINATION_SIZE:
        if not guess or len(guess.pivots) != min_rank:
            guess = CertifiedRank(elimination.find_independent_columns(residues))
        if len(guess.pivots) == min_rank > 0 and _pivots_span_range(G.equilibrated, guess.pivots):
            return guess
    echelon = compute_echelon_form(G.matrix.exact)
    if guess and guess.preconditioned and len(guess.pivots) == len(echelon.pivots):
        return guess._replace(echelon=echelon)
    return CertifiedRank(echelon.pivots, echelon=echelon)


def compute_echelon_form(M: RationalMatrix) -> EchelonForm:
    """Return the certified reduced row echelon form of M."""
    candidate = elimination.compute_echelon_form(M)
    require_certificate(certificates.is_echelon_form(M, candidate), "rank")
    return candidate


@np.errstate(all="ignore")
def is_positive_definite(M: RationalMatrix) -> bool:
    """Return True if and only if the symmetric matrix M is positive definite."""
    H, size = ExplicitGram.from_matrix(M), M.shape[0]
    if _certify_preconditioner(H, preconditioner.compute_from_cholesky(H.floats), size):
        return True
    # The eigenvalues are real, so all are positive exactly when det(t I + M) has positive terms.
    return all(coefficient > 0 for coefficient in (-M.flint).charpoly().coeffs())


@np.errstate(all="ignore")
def precondition_gram(G: GramMatrix, pivots: list[int]) -> PreconditionedGram | None:
    """Change basis exactly until floats can precondition the `pivots` of G. None if they cannot."""
    H = G.explicit
    if len(pivots) < G.size:
        C = np.zeros((G.size, len(pivots)))
        C[pivots] = preconditioner.compute_basis_change(H.floats[np.ix_(pivots, pivots)])
        H = H.change_basis(LimbMatrix.from_rounded_floats(C))
    while True:
        X = preconditioner.compute_from_cholesky(H.floats)
        preconditioned = _certify_preconditioner(H, X, len(pivots))
        if preconditioned or len(H.basis_changes) == _MAX_BASIS_CHANGES:
            return preconditioned
        C = preconditioner.compute_basis_change(H.floats)
        H = H.change_basis(LimbMatrix.from_rounded_floats(C))


@np.errstate(all="ignore")
def _compute_rank_in_floats(G: GramMatrix) -> tuple[CertifiedRank | None, bool]:
    """Return pivots that are proven independent, and whether they are also proven to span G."""
    H, all_columns = G.equilibrated, list(range(G.size))
    X = preconditioner.compute_from_cholesky(H.floats)
    if preconditioned := _certify_preconditioner(H, X, G.size):
        return CertifiedRank(all_columns, preconditioned), True
    pivots, X, N = preconditioner.factor_with_pivoting(H.floats)
    if isinstance(H, ImplicitGram) and not preconditioner.is_numerically_null(H, N):
        X = preconditioner.compute_from_qr(np.vstack([*H.iterate_weighted_rows()]))
        preconditioned = _certify_preconditioner(H, X, G.size)
        return preconditioned and CertifiedRank(all_columns, preconditioned), True
    is_deficient = 0 < len(pivots) < G.size
    if not (is_deficient and (preconditioned := _certify_preconditioner(H, X, len(pivots)))):
        return None, False
    for multiple in preconditioner.find_integer_multiples(N):
        if null_vectors := certificates.certify_null_vectors(H, pivots, multiple):
            ones = DiagonalMatrix.from_factors([1] * (G.size - len(pivots)))
            null_space = ScaledLimbMatrix(null_vectors.drop_zero_levels(), H.scaling.invert(), ones)
            return CertifiedRank(pivots, preconditioned, null_space), True
    may_be_exact = (
        isinstance(H, ImplicitGram)
        and len(next(H.rows.blocks).levels) <= _MAX_LEVELS_FOR_EXACT_DEPENDENCE
    )
    return CertifiedRank(pivots, preconditioned), may_be_exact and _pivots_span_range(H, pivots)


def _certify_preconditioner(
    H: EquilibratedGram, X: Array | None, rank: int
) -> PreconditionedGram | None:
    """Return H with the preconditioner X if X proves that rank(H) >= `rank`; otherwise None."""
    bound = None if X is None else certificates.bound_eigenvalues(H, X)
    return PreconditionedGram(H, np.asarray(X), bound) if bound and bound.rank == rank else None


def _pivots_span_range(H: EquilibratedGram, pivots: list[int]) -> bool:
    """Return True if the randomized certificate shows that the pivot columns span H."""
    solve_modular = elimination.build_modular_solver(H, pivots)
    return certificates.verify_span_randomized(H, pivots, solve_modular)
