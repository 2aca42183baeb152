"""The Gram matrix G = Tᵀ W T of a tall matrix T, in the cheapest representation for each use.

For floating-point work, G is equilibrated as s U H U: a scalar `scale` s, a diagonal `scaling` U,
and a matrix H whose diagonal entries have similar magnitudes.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from weakref import ref

import numpy as np
from flint import fmpq, nmod_mat

from lsqcheck_oracle.arithmetic.rational import (
    ONE,
    Array,
    DiagonalMatrix,
    RationalMatrix,
    max_bit_length,
    power_of_two,
)
from lsqcheck_oracle.gram.limbs import LimbAccumulator, LimbMatrix, ScaledLimbMatrix
from lsqcheck_oracle.gram.products import BlockedMatrix

# Up to these sizes, an exact solve was measured to be faster than any approximation.
MAX_DIRECT_SIZE = 14
_MAX_DIRECT_SIZE_FOR_SHORT_ENTRIES = 40
_MAX_DIRECT_DETERMINANT_BITS = 2000
_MAX_IMBALANCE_BITS = 32

type _Product = Callable[[Any, RationalMatrix], RationalMatrix]


class ImplicitGram:
    """H = YᵀY, formed only in floats. Y is the scaled `rows`, times the roots of the weights."""

    basis_changes: tuple[LimbMatrix, ...] = ()

    def __init__(self, rows: BlockedMatrix, W: DiagonalMatrix | None) -> None:
        self.rows, self.scaling, self.scale, self._W = rows, rows.scaling, ONE, W
        if W is not None:
            max_weight = 1 << max_bit_length(W.factors)
            self.scale = W.scale * max_weight
            self._W = DiagonalMatrix(W.factors, fmpq(1, max_weight))

    def iterate_weighted_rows(self) -> Iterator[Array]:
        """Yield Y in blocks of rows. An entry has 3 rounding errors, or 2^-500 from underflow."""
        for span in self.rows.spans:
            Y = self.rows.get_float_rows(span)
            if self._W is not None:
                Y *= np.sqrt((self._W.factors[span] / int(self._W.scale.q)).astype(float))
            yield Y

    @cached_property
    def floats(self) -> Array:
        """H in floats. It is read-only, because certificates rely on it and candidates see it."""
        floats = np.asarray(sum(Y.T @ Y for Y in self.iterate_weighted_rows()))
        floats.flags.writeable = False
        return floats

    @property
    def float_error(self) -> float:
        """A bound on 2^51 ‖H - floats‖. The trace bounds the norm of |Y|ᵀ|Y|."""
        return (self.rows.spans[-1].stop + 8) * float(self.floats.trace()) + 2.0**-300

    def __matmul__(self, V: RationalMatrix) -> RationalMatrix:
        operand = LimbMatrix.from_integers(V.array)
        total = self.rows.accumulate_gram_product(
            lambda block: (block.T @ operand).to_limbs().T, self._W
        )
        return RationalMatrix(total.to_integers(), V.scale * self.unit)

    @property
    def unit(self) -> fmpq:
        """The scalar for which H / unit is an integer matrix."""
        return self.rows.unit**2 * (self._W.scale if self._W else 1)

    def take_columns(self, indices: list[int]) -> LimbMatrix:
        """Return these columns of the integer matrix H / unit."""
        return self.rows.accumulate_gram_product(
            lambda block: block.take_block(indices, slice(None)), self._W
        ).to_limbs()

    def annihilates(self, N: LimbMatrix) -> bool:
        """Return True if H N = 0 exactly."""
        return not any((block.T @ N).to_limbs().digits.any() for block in self.rows.blocks)

    def reduce_modulo(self, p: int) -> nmod_mat:
        """Return a matrix modulo p < 2^22 whose rank is at most that of H."""
        total = LimbAccumulator()
        for block in self.rows.blocks:
            residues = block.reduce_modulo(p)
            total.add_product(residues, residues)
        return total.to_limbs().to_nmod_mat(p)


class ExplicitGram:
    """H = Cᵀ H₀ C in exact limbs, where G = s U H₀ U, and C is the product of `basis_changes`."""

    def __init__(
        self,
        limbs: LimbMatrix,
        scaling: DiagonalMatrix,
        scale: fmpq,
        basis_changes: tuple[LimbMatrix, ...] = (),
    ) -> None:
        self.limbs, self.scaling, self.basis_changes = limbs, scaling, basis_changes
        self.floats, exponent = limbs.to_floats()
        self.floats.flags.writeable = False  # Certificates rely on it, and candidates see it.
        self.unit = power_of_two(-exponent)
        self.scale = scale / self.unit

    @staticmethod
    def from_matrix(G: RationalMatrix | ScaledLimbMatrix) -> ExplicitGram:
        """Equilibrate G. The two scalings of a `ScaledLimbMatrix` must be proportional."""
        if isinstance(G, ScaledLimbMatrix):
            diagonal = LimbMatrix(G.limbs.levels, G.limbs.digits.diagonal(0, 1, 2)[:, None])
            lengths = [entry.bit_length() for entry in diagonal.to_integers().flat if entry] or [0]
            if max(lengths) - min(lengths) <= _MAX_IMBALANCE_BITS:
                scale = G.left.scale * G.right.scale
                return ExplicitGram(G.limbs, DiagonalMatrix(G.left.factors), scale)
        G = G.exact
        exponents = [-(entry.bit_length() // 2) for entry in G.array.diagonal()]
        factors = DiagonalMatrix.from_exponents(exponents).factors
        limbs = LimbMatrix.from_integers(factors * G.array * factors.T)
        return ExplicitGram(limbs, DiagonalMatrix(factors).invert(), G.scale)

    @property
    def float_error(self) -> float:
        """A bound on 2^51 ‖H - floats‖, from that of `LimbMatrix.to_floats`."""
        return 4 * float(np.linalg.norm(self.floats))

    def take_columns(self, indices: list[int]) -> LimbMatrix:
        """Return these columns of the integer matrix H / unit."""
        return self.limbs.take_block(slice(None), indices)

    def change_basis(self, C: LimbMatrix) -> ExplicitGram:
        """Return Cᵀ H C, computed exactly."""
        limbs = (C.T @ (self.limbs @ C).to_limbs()).to_limbs()
        return ExplicitGram(limbs, self.scaling, self.scale * self.unit, (*self.basis_changes, C))

    def __matmul__(self, V: RationalMatrix) -> RationalMatrix:
        return self.limbs.multiply_rational(V).scale_by(self.unit)

    def annihilates(self, N: LimbMatrix) -> bool:
        """Return True if H N = 0 exactly."""
        return not (self.limbs @ N).to_limbs().digits.any()

    def reduce_modulo(self, p: int) -> nmod_mat:
        """Return H / unit modulo p < 2^22."""
        return self.limbs.to_nmod_mat(p)


type EquilibratedGram = ImplicitGram | ExplicitGram


def cache_last_product(multiply: _Product) -> _Product:
    """Decorate a method `multiply(self, V)` to store its result on V, and reuse it for `self`.

    Measuring one answer requests the same product several times.
    """

    def get_product(matrix: Any, V: RationalMatrix) -> RationalMatrix:
        """Return multiply(`matrix`, `V`), from `V.last_product` if that is for `matrix`."""
        if (cached := V.last_product) is None or cached[0]() is not matrix:
            cached = V.last_product = ref(matrix), multiply(matrix, V)
        return cached[1]

    return get_product


class GramMatrix:
    """G, computed by `form_matrix` on first use. Products avoid that if `implicit` is given.

    `is_direct` is True if G is so small that an exact solve is the fastest method.
    """

    def __init__(
        self,
        size: int,
        form_matrix: Callable[[], RationalMatrix | ScaledLimbMatrix],
        implicit: ImplicitGram | None = None,
    ) -> None:
        self.size, self._form_matrix, self.implicit = size, form_matrix, implicit
        self.is_direct = size <= MAX_DIRECT_SIZE or (
            size <= _MAX_DIRECT_SIZE_FOR_SHORT_ENTRIES and _has_short_determinant(self.matrix)
        )

    @staticmethod
    def from_matrix(G: RationalMatrix | ScaledLimbMatrix) -> GramMatrix:
        """Wrap the already computed Gram matrix `G`."""
        return GramMatrix(G.shape[0], lambda: G)

    @cached_property
    def matrix(self) -> RationalMatrix | ScaledLimbMatrix:
        """The exact entries of G, computed on first use."""
        return self._form_matrix()

    @cached_property
    def explicit(self) -> ExplicitGram:
        """The equilibrated form of G with stored entries, which requires forming G."""
        return ExplicitGram.from_matrix(self.matrix)

    @property
    def equilibrated(self) -> EquilibratedGram:
        """The equilibrated form of G: the implicit one if given, otherwise the explicit one."""
        return self.implicit or self.explicit

    @cache_last_product
    def __matmul__(self, V: RationalMatrix) -> RationalMatrix:
        H = self.implicit
        if H is None or "matrix" in self.__dict__:
            return (self.matrix.exact if self.is_direct else self.matrix) @ V
        return (H.scaling @ (H @ (H.scaling @ V))).scale_by(H.scale)

    def take_columns(self, indices: list[int]) -> ScaledLimbMatrix:
        """Return the columns of G at `indices`, exactly, with the equilibration undone."""
        H = self.equilibrated
        limbs = H.take_columns(indices)
        left = DiagonalMatrix(H.scaling.factors, H.scaling.scale * H.scale * H.unit)
        return ScaledLimbMatrix(limbs, left, H.scaling.take(indices))

    def reduce_modulo(self, p: int) -> nmod_mat:
        """Return a matrix modulo the prime p < 2^22 whose rank is at most that of G."""
        if self.is_direct:
            return nmod_mat(self.matrix.exact.flint, p)
        return self.equilibrated.reduce_modulo(p)


def _has_short_determinant(G: RationalMatrix | ScaledLimbMatrix) -> bool:
    """Return True if Hadamard's bound on det(G) is short enough for a direct exact solve."""
    if isinstance(G, ScaledLimbMatrix) and len(G.limbs.levels) > 2:
        return False
    bits = sum(G.exact.flint[j, j].bit_length() for j in range(G.shape[0]))
    return bool(bits <= _MAX_DIRECT_DETERMINANT_BITS)
