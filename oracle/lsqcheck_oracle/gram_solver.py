"""Certified solutions of systems with a Gram matrix: each candidate passes a certificate first."""

import math
from functools import cached_property

from lsqcheck_oracle import certificates, rank
from lsqcheck_oracle.arithmetic.rational import DiagonalMatrix, RationalMatrix, apply_weights, zeros
from lsqcheck_oracle.candidates import elimination, refinement
from lsqcheck_oracle.candidates.refinement import ApproximateSolver, PreconditionedGram
from lsqcheck_oracle.certificates import EchelonForm, Enclosure, require_certificate
from lsqcheck_oracle.gram.limbs import ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import MAX_DIRECT_SIZE, GramMatrix
from lsqcheck_oracle.rank import CertifiedRank

_MAX_PRECISION_DOUBLINGS = 5
# Above this precision for each unknown, refinement costs more than an exact solve.
_MAX_BITS_PER_UNKNOWN = 32


class GramSolver:
    """Solves systems with one Gram matrix G = TᵀT.

    In each method, `bits` is the target relative precision, and None requests the exact result.
    `W` weights the residual in `solve_least_squares`.
    """

    def __init__(self, G: GramMatrix, W: DiagonalMatrix | None = None) -> None:
        self.G, self._W = G, W

    @cached_property
    def _certified_rank(self) -> CertifiedRank:
        """The proven rank of G, as pivot columns, with any by-products of the proof."""
        return rank.compute_rank(self.G)

    @property
    def pivots(self) -> list[int]:
        """The indices of a maximal set of linearly independent columns of G."""
        return self._certified_rank.pivots

    @property
    def rank(self) -> int:
        return len(self._certified_rank.pivots)

    @cached_property
    def echelon(self) -> EchelonForm:
        """The reduced row echelon form of G."""
        return self._certified_rank.echelon or rank.compute_echelon_form(self.G.matrix.exact)

    @cached_property
    def _preconditioned(self) -> PreconditionedGram | None:
        """G preconditioned on its pivot columns; None if G is zero or is solved directly."""
        if self.G.is_direct or not self.rank:
            return None
        return self._certified_rank.preconditioned or rank.precondition_gram(self.G, self.pivots)

    def get_precision_schedule(self, initial_bits: int) -> list[int | None]:
        """Return the values of `bits` to try in order. The last is None, for the exact result."""
        if not self._preconditioned:
            return [None]
        doubled = (initial_bits << k for k in range(_MAX_PRECISION_DOUBLINGS + 1))
        return [*(bits for bits in doubled if bits <= _MAX_BITS_PER_UNKNOWN * self.G.size), None]

    def solve_min_norm(self, V: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose G⁺V, for V in the range of G."""
        if V.is_zero():
            return Enclosure(V)
        if bits is None or not (preconditioned := self._preconditioned):
            return Enclosure(self._solve_exactly(V))
        y = preconditioned.solve(V, bits + self._count_scaling_bits())
        enclosure = certificates.enclose_solution(self.G, preconditioned.eigenvalue_bound, V, y)
        if self.rank == self.G.size:
            return enclosure
        return enclosure.compose_projection(self.project_onto_row_space(y, bits))

    def _solve_exactly(self, V: RationalMatrix) -> RationalMatrix:
        """Return G⁺V, for V in the range of G."""
        G, M = self.G, self.G.matrix.exact
        if MAX_DIRECT_SIZE < G.size <= rank.MAX_ELIMINATION_SIZE:
            # A solution that is a combination of G's rows has minimum norm, at any rank.
            y = elimination.solve_in_row_space(M, V)
            if y is not None and (M @ (x := M @ y) - V).is_zero():
                return x
        if self.rank == G.size:
            x = elimination.solve_nonsingular(M, V)
        else:
            x = elimination.solve_min_norm(M, self.echelon, V)
            require_certificate(self.echelon.is_in_row_space(x), "solution")
        require_certificate((G @ x - V).is_zero(), "solution")
        return x

    def project_onto_row_space(self, x: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose G⁺Gx."""
        G, N = self.G, self._certified_rank.null_space
        if bits is None or not (preconditioned := self._preconditioned):
            return self.solve_min_norm(G @ x, None)
        if N is not None and N is self._basis[0]:
            return certificates.enclose_row_space_component(N, x - N @ self._fit_basis(x, bits))
        projection = G @ self._fit_basis(x, bits)
        return certificates.enclose_solution(G, preconditioned.eigenvalue_bound, G @ x, projection)

    def solve_least_squares(self, V: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose a u that minimizes ‖V - Gu‖. Only Tu is unique, so only its radius is finite."""
        G, W = self.G, self._W
        if self.rank == G.size:
            return self.solve_min_norm(V, bits)
        if not self.rank:
            return Enclosure(zeros(*V.shape))
        if bits is None or not (preconditioned := self._preconditioned):
            u = elimination.solve_least_squares(G.matrix.exact, self.pivots, V, W)
            require_certificate((G @ apply_weights(W, V - G @ u)).is_zero(), "solution")
            return Enclosure(u)
        bound, basis = preconditioned.eigenvalue_bound, self._basis[0]
        target_bits = bits + bound.log2_condition + self._count_scaling_bits()
        u = self._fit_basis(V, target_bits)
        if basis is self._certified_rank.null_space:
            u = preconditioned.solve(V - basis @ u, target_bits)
        log2_error = certificates.bound_least_squares_error(G, bound, V, W, u)
        return Enclosure(u) if log2_error == -math.inf else Enclosure(u, math.inf, log2_error)

    def _count_scaling_bits(self) -> float:
        """Return the bits that an error bound loses to uneven scales when G is singular."""
        if self.rank == self.G.size:
            return 0
        ranges = [D.get_log2_range() for D in (self.G.equilibrated.scaling, self._W) if D]
        return sum(2 * (high - low) for low, high in ranges)

    def _fit_basis(self, V: RationalMatrix, bits: float) -> RationalMatrix:
        """Return candidate least-squares coefficients of V in the null vectors or G's columns."""
        basis, solve_gram = self._basis
        z = solve_gram(basis.T @ apply_weights(self._W, V), bits + self._count_scaling_bits())
        if basis is self._certified_rank.null_space:
            return z
        return z.scatter_rows(self.pivots, self.G.size)

    @cached_property
    def _basis(self) -> tuple[ScaledLimbMatrix, ApproximateSolver]:
        """A basis of the null space or else of the range, and a solver for its own Gram matrix."""
        basis = self._certified_rank.null_space
        if basis is None or self._W is not None or 4 * self.rank < self.G.size:
            basis = self.G.take_columns(self.pivots)
        is_large = basis.shape[1] > 2 * MAX_DIRECT_SIZE
        if is_large and (solve_gram := refinement.build_refinement_solver(basis, self._W)):
            return basis, solve_gram
        gram = GramMatrix.from_matrix(basis.form_gram(self._W))
        all_columns = list(range(gram.size))
        if not gram.is_direct and (preconditioned := rank.precondition_gram(gram, all_columns)):
            return basis, preconditioned.solve
        return basis, lambda V, _bits: elimination.solve_nonsingular(gram.matrix.exact, V)


def solve_nonsingular(M: RationalMatrix, V: RationalMatrix) -> RationalMatrix:
    """Return M⁻¹V for a matrix that is known to be nonsingular, certified by its residual."""
    X = elimination.solve_nonsingular(M, V)
    require_certificate((M @ X - V).is_zero(), "solution")
    return X
