"""A real least-squares problem with positive weights W, reduced to its smaller Gram matrix G.

A vector v of length m enters through its *reduced* form, the shortest vector that determines A⁺v.
Norms of such vectors are weighted by W. In an `Enclosure` of A⁺v, the image of the error E is AE.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.rational import (
    DiagonalMatrix,
    RationalMatrix,
    RationalScalar,
    apply_weights,
)
from lsqcheck_oracle.certificates import EchelonForm, Enclosure
from lsqcheck_oracle.gram.limbs import LIMB_BITS, ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import (
    MAX_DIRECT_SIZE,
    GramMatrix,
    ImplicitGram,
    cache_last_product,
)
from lsqcheck_oracle.gram.products import BlockedMatrix, CrossProducts
from lsqcheck_oracle.gram_solver import GramSolver, solve_nonsingular
from lsqcheck_oracle.rank import compute_echelon_form

# With more right-hand sides, too much of the joint Gram matrix of [A b] would go unused.
_MAX_JOINT_RHS_COUNT = 64
# With more columns, the exact Gram matrix costs more for each row than all the products do.
_MAX_EXPLICIT_COLUMNS = 160


def _is_implicit_gram_cheaper(row_count: int, column_count: int, W: DiagonalMatrix | None) -> bool:
    """Return True if a few products with a tall matrix cost less than its exact Gram matrix."""
    # These are measured crossovers. Weights make the exact Gram matrix more expensive.
    min_columns, row_cost = (64, 8) if W is None else (40, 1)
    if column_count <= min_columns:
        return False
    return row_cost * row_count < column_count**2 or column_count > _MAX_EXPLICIT_COLUMNS


class NormalEquations(ABC):
    """The operations on one problem that do not depend on which Gram matrix is used."""

    def __init__(self, A: InputMatrix, b: InputMatrix, W: DiagonalMatrix | None = None) -> None:
        self.input_A, self.input_b, self.W = A, b, W
        (self.row_count, self.column_count), self.rhs_count = A.values.shape, b.values.shape[1]
        self._enclosures: dict[tuple[int, int], Enclosure] = {}

    @cached_property
    def A(self) -> RationalMatrix:
        return self.input_A.to_rational()

    @cached_property
    def b(self) -> RationalMatrix:
        return self.input_b.to_rational()

    @cached_property
    def b_squared_norms(self) -> list[RationalScalar]:
        """The exact bᵀWb of each right-hand side."""
        columns = map(self.b.take_column, range(self.rhs_count))
        return [b.dot(apply_weights(self.W, b)) for b in columns]

    @cached_property
    def x(self) -> RationalMatrix:
        """A⁺b, exactly."""
        return self.solve(self.reduced_rhs, None).center

    def enclose_solution(self, rhs_index: int, bits: int | None) -> Enclosure:
        """Enclose one column of A⁺b to about `bits` bits, or exactly if `bits` is None."""
        if bits is None or "x" in self.__dict__:
            return Enclosure(self.x.take_column(rhs_index))
        key = rhs_index, bits
        if key not in self._enclosures:
            self._enclosures[key] = self.solve(self.reduced_rhs.take_column(rhs_index), bits)
        return self._enclosures[key]

    def compute_descent(self, x: RationalMatrix, rhs_index: int) -> RationalMatrix:
        """Return AᵀW(b - Ax) for one right-hand side."""
        return self.compute_gradient(self.reduced_rhs.take_column(rhs_index) - self.multiply(x))

    @cached_property
    def cross_products(self) -> CrossProducts | None:
        """The Gram matrix of [A b], if it is computed in one pass. The rows are then not needed."""
        return None

    @cached_property
    @abstractmethod
    def G(self) -> GramMatrix:
        """AᵀWA if A is tall, and AAᵀ if it is wide."""

    @cached_property
    @abstractmethod
    def solver(self) -> GramSolver:
        """The solver for G, which has the rank of A."""

    @cached_property
    @abstractmethod
    def reduced_rhs(self) -> RationalMatrix:
        """The reduced form of b."""

    @cached_property
    @abstractmethod
    def echelon(self) -> EchelonForm:
        """The reduced row echelon form of A."""

    @abstractmethod
    def solve(self, reduced: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺v, given the reduced form of v."""

    @abstractmethod
    def project_onto_row_space(self, x: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺Ax."""

    @abstractmethod
    def multiply(self, x: RationalMatrix) -> RationalMatrix:
        """Return the reduced form of Ax."""

    @abstractmethod
    def compute_image_squared_norm(
        self, x: RationalMatrix, image: RationalMatrix
    ) -> RationalScalar:
        """Return ‖Ax‖², given the reduced form `image` of Ax."""

    @abstractmethod
    def compute_residual(
        self, x: RationalMatrix, rhs_index: int
    ) -> tuple[RationalScalar, RationalMatrix]:
        """Return ‖r‖² and the reduced form of r, for r = b - Ax."""

    @abstractmethod
    def compute_gradient(self, reduced: RationalMatrix) -> RationalMatrix:
        """Return AᵀWv, given the reduced form of v."""

    @abstractmethod
    def take_gram_block(self, indices: list[int]) -> RationalMatrix:
        """Return the principal submatrix of AᵀWA at `indices`."""


class TallEquations(NormalEquations):
    """G = AᵀWA and A⁺ = G⁺AᵀW. The reduced form of v is AᵀWv, so the rows are read only once."""

    @cached_property
    def _rows(self) -> BlockedMatrix | None:
        """A in blocks of rows, if products with it cost less than forming G; otherwise None."""
        if _is_implicit_gram_cheaper(self.row_count, self.column_count, self.W):
            return BlockedMatrix.from_input(self.input_A)
        return None

    @cached_property
    def cross_products(self) -> CrossProducts | None:
        """The Gram matrix of [A b], or None if it is not computed in one pass."""
        if self._rows or self.rhs_count > _MAX_JOINT_RHS_COUNT:
            return None
        return CrossProducts.from_inputs(self.W, self.input_A, self.input_b)

    @cached_property
    def G(self) -> GramMatrix:
        """The Gram matrix AᵀWA, formed on first use."""
        implicit = ImplicitGram(self._rows, self.W) if self._rows else None
        return GramMatrix(self.column_count, self._form_gram, implicit)

    def _form_gram(self) -> RationalMatrix | ScaledLimbMatrix:
        """Compute AᵀWA exactly, in limbs where the input allows it."""
        products = self.cross_products or CrossProducts.from_inputs(self.W, self.input_A)
        return products.get_product(0, 0) if products else self.A.T @ apply_weights(self.W, self.A)

    @cached_property
    def solver(self) -> GramSolver:
        """The solver for G = AᵀWA."""
        return GramSolver(self.G)

    @cached_property
    def reduced_rhs(self) -> RationalMatrix:
        """AᵀWb, the reduced form of b."""
        if self.cross_products:
            return self.cross_products.get_product(0, 1).exact
        rows, b = self._rows, apply_weights(self.W, self.b)
        return rows.scaling @ rows.multiply_transposed(b) if rows else self.A.T @ b

    @cached_property
    def b_squared_norms(self) -> list[RationalScalar]:
        """The exact bᵀWb of each right-hand side, from `cross_products` if available."""
        if not self.cross_products:
            return super().b_squared_norms
        return _get_diagonal(self.cross_products.get_product(1, 1).exact)

    @cached_property
    def echelon(self) -> EchelonForm:
        """The reduced row echelon form of G, which is also that of A."""
        return self.solver.echelon

    def solve(self, reduced: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺v to about `bits` bits (exactly if None), given `reduced` = AᵀWv."""
        return self.solver.solve_min_norm(reduced, bits)

    def project_onto_row_space(self, x: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺Ax to about `bits` bits, or exactly if `bits` is None."""
        if self.solver.rank == self.column_count:
            return Enclosure(x)
        return self.solver.project_onto_row_space(x, bits)

    def multiply(self, x: RationalMatrix) -> RationalMatrix:
        """Return AᵀWAx, the reduced form of Ax."""
        return self.G @ x

    def compute_image_squared_norm(
        self, x: RationalMatrix, image: RationalMatrix
    ) -> RationalScalar:
        """Return the weighted ‖Ax‖², given `image` = AᵀWAx."""
        return x.dot(image)

    def compute_residual(
        self, x: RationalMatrix, rhs_index: int
    ) -> tuple[RationalScalar, RationalMatrix]:
        """Return rᵀWr and AᵀWr, for r = b - Ax and right-hand side `rhs_index`."""
        rhs = self.reduced_rhs.take_column(rhs_index)
        gradient = rhs - self.G @ x
        return self.b_squared_norms[rhs_index] - x.dot(rhs) - x.dot(gradient), gradient

    def compute_gradient(self, reduced: RationalMatrix) -> RationalMatrix:
        """Return AᵀWv, which for a tall A is `reduced` itself."""
        return reduced

    def take_gram_block(self, indices: list[int]) -> RationalMatrix:
        """Return the principal submatrix of AᵀWA at `indices`."""
        G = self.G.matrix.exact
        return G if indices == list(range(self.column_count)) else G.take(indices, indices)


class GeneralizedEquations(TallEquations):
    """The tall equations with W = V⁻¹ for a positive definite V, whatever the shape of A."""

    def __init__(self, A: InputMatrix, b: InputMatrix, V: RationalMatrix) -> None:
        super().__init__(A, b)
        self._V = V

    @cached_property
    def _joint_gram(self) -> RationalMatrix:
        """[A b]ᵀ V⁻¹ [A b], from one exact solve."""
        n, size = self.column_count, self.column_count + self.rhs_count
        joint = self.A.T.scatter_rows(range(n), size) + self.b.T.scatter_rows(range(n, size), size)
        return joint @ solve_nonsingular(self._V, joint.T)

    @cached_property
    def cross_products(self) -> CrossProducts | None:
        """Always None: one-pass products support only diagonal weights."""
        return None

    @cached_property
    def G(self) -> GramMatrix:
        """The Gram matrix AᵀV⁻¹A, for the error covariance V."""
        columns = range(self.column_count)
        return GramMatrix.from_matrix(self._joint_gram.take(columns, columns).to_lowest_terms())

    @cached_property
    def reduced_rhs(self) -> RationalMatrix:
        """AᵀV⁻¹b, the reduced form of b."""
        n = self.column_count
        return self._joint_gram.take(range(n), range(n, n + self.rhs_count))

    @cached_property
    def b_squared_norms(self) -> list[RationalScalar]:
        """The exact bᵀV⁻¹b of each right-hand side."""
        return _get_diagonal(self._joint_gram)[self.column_count :]


class WideEquations(NormalEquations):
    """G = AAᵀ, and A⁺v = Aᵀu where u minimizes ‖v - Gu‖. The reduced form of v is v itself."""

    @cached_property
    def _rows(self) -> BlockedMatrix | None:
        """The rows of Aᵀ."""
        if self.row_count > MAX_DIRECT_SIZE:
            return BlockedMatrix.from_input(self.input_A.transpose())
        return None

    @cached_property
    def G(self) -> GramMatrix:
        """The Gram matrix AAᵀ, formed on first use."""
        implicit = None
        if _is_implicit_gram_cheaper(self.column_count, self.row_count, None) and self._rows:
            implicit = ImplicitGram(self._rows, None)
        return GramMatrix(self.row_count, self._form_gram, implicit)

    def _form_gram(self) -> RationalMatrix | ScaledLimbMatrix:
        """Compute AAᵀ exactly, in limbs where the input allows it."""
        if self._rows and (products := CrossProducts.from_inputs(None, self.input_A.transpose())):
            return products.get_product(0, 0)
        return self.A @ self.A.T

    @cached_property
    def solver(self) -> GramSolver:
        """The solver for G = AAᵀ, with the weights W."""
        return GramSolver(self.G, self.W)

    @cached_property
    def reduced_rhs(self) -> RationalMatrix:
        """The reduced form of b, which for a wide A is b itself."""
        return self.b

    @cached_property
    def echelon(self) -> EchelonForm:
        """The reduced row echelon form of A."""
        return compute_echelon_form(self.A)

    def solve(self, reduced: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺v to about `bits` bits (exactly if None), given `reduced` = v."""
        u = self.solver.solve_least_squares(reduced, bits)
        x = self._multiply_transposed(u.center)
        if u.is_exact:
            return Enclosure(x)
        return Enclosure(x, u.log2_image_radius, u.log2_image_radius + self._log2_norm_bound)

    @cached_property
    def _log2_norm_bound(self) -> float:
        """log2 of an upper bound on ‖√W A‖."""
        if self._rows:
            log2_max_entry = self._rows.scaling.get_log2_range()[1] + LIMB_BITS - 1
        else:
            log2_max_entry = self.A.bound_log2_norm()
        log2_max_weight = 0 if self.W is None else self.W.get_log2_range()[1]
        log2_size = math.log2(self.row_count * self.column_count)
        return log2_max_entry + (log2_size + log2_max_weight) / 2

    def project_onto_row_space(self, x: RationalMatrix, bits: int | None) -> Enclosure:
        """Enclose A⁺Ax to about `bits` bits, or exactly if `bits` is None."""
        return self.solve(self.multiply(x), bits)

    def multiply(self, x: RationalMatrix) -> RationalMatrix:
        """Return Ax exactly."""
        return self._multiply_cached(x)

    @cache_last_product
    def _multiply_cached(self, x: RationalMatrix) -> RationalMatrix:
        """Return Ax exactly, and cache the product on `x`."""
        if (rows := self._rows) and x.has_short_entries():
            return rows.scaling @ rows.multiply_transposed(x)
        return self.A @ x

    def _multiply_transposed(self, v: RationalMatrix) -> RationalMatrix:
        """Return Aᵀv."""
        if (rows := self._rows) and v.has_short_entries():
            return rows.multiply(rows.scaling @ v)
        return self.A.T @ v

    def compute_image_squared_norm(
        self, x: RationalMatrix, image: RationalMatrix
    ) -> RationalScalar:
        """Return the weighted ‖Ax‖², given `image` = Ax."""
        return image.dot(apply_weights(self.W, image))

    def compute_residual(
        self, x: RationalMatrix, rhs_index: int
    ) -> tuple[RationalScalar, RationalMatrix]:
        """Return rᵀWr and r, for r = b - Ax and right-hand side `rhs_index`."""
        r = self.b.take_column(rhs_index) - self.multiply(x)
        return r.dot(apply_weights(self.W, r)), r

    def compute_gradient(self, reduced: RationalMatrix) -> RationalMatrix:
        """Return AᵀWv, given `reduced` = v."""
        return self._multiply_transposed(apply_weights(self.W, reduced))

    def take_gram_block(self, indices: list[int]) -> RationalMatrix:
        """Return the principal submatrix of AᵀWA at `indices`."""
        columns = self.A.take(range(self.row_count), indices)
        return columns.T @ apply_weights(self.W, columns)


def build_normal_equations(
    A: InputMatrix, b: InputMatrix, W: DiagonalMatrix | None = None
) -> NormalEquations:
    """Return the equations that use the smaller Gram matrix of A."""
    m, n = A.values.shape
    return TallEquations(A, b, W) if m >= n else WideEquations(A, b, W)


def _get_diagonal(M: RationalMatrix) -> list[RationalScalar]:
    return [RationalScalar(M.flint[j, j], M.scale) for j in range(M.shape[0])]
