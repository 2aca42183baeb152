"""Trusted: the checks that a candidate rank or solution must pass. No candidate code is imported.

G = TᵀT is a Gram matrix, and H is its equilibrated form (see `gram.matrix`).

- The rank is bounded below by an eigenvalue bound or a rank modulo a prime, and above by null
  vectors or an echelon form.
- By Theorem 1 (b), x is a least-squares solution if and only if the normal equations hold. So a
  solution is certified by its exact residual, which is zero or else bounds the error.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from flint import fmpz, nmod_mat

from lsqcheck_oracle.arithmetic.outputs import round_to_floats
from lsqcheck_oracle.arithmetic.rational import (
    Array,
    DiagonalMatrix,
    RationalMatrix,
    apply_weights,
    identity,
    log2,
    power_of_two,
)
from lsqcheck_oracle.gram.limbs import LimbMatrix, ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import EquilibratedGram, GramMatrix, ImplicitGram

# Any prime under 2^22 is valid here.
PRIME = 4_194_301
_RANDOM_PRIME_BITS = 62
_TRIAL_COUNT = 2
_NULL_VECTOR_BATCH_SIZE = 256
# 4 u, for the unit roundoff u = 2^-53.
_ROUNDING_BOUND = 2.0**-51
# The bound on ‖XᵀHX - I‖ must be 1/2. The rest covers the rounding of the test itself.
_MAX_DISTANCE_FROM_IDENTITY = 0.49
# Above this rounding error, XᵀHX is computed from the rows, which does not square kappa.
_MAX_GRAM_ROUNDING_ERROR = 0.1


class CertificationError(ArithmeticError):
    """No candidate for the claim that the argument names, such as "rank", passed its check."""

    def __str__(self) -> str:
        return f"no {self.args[0]} could be certified. This is a bug in lsqcheck."


def require_certificate(is_certified: object, claim: str) -> None:
    """Raise CertificationError for `claim` unless `is_certified` is true."""
    if not is_certified:
        raise CertificationError(claim)


class EigenvalueLowerBound(NamedTuple):
    """At least `rank` eigenvalues of U⁻¹ G U⁻¹ are >= 2^`log2_min_eigenvalue`, for U = `scaling`.

    `log2_condition` is an estimate that only sets the working precision of candidates.
    """

    rank: int
    scaling: DiagonalMatrix
    log2_min_eigenvalue: float
    log2_condition: float


@np.errstate(all="ignore")
def bound_eigenvalues(H: EquilibratedGram, X: Array) -> EigenvalueLowerBound | None:
    """Prove an eigenvalue bound from a preconditioner X, or return None unless ‖XᵀHX - I‖ <= 1/2.

    If X has k columns and passes, then H >= 1 / (2 ‖X‖²) on the range of X. By Courant and Fischer,
    the k-th largest eigenvalue of H has the same bound, and the rank is at least k.

    A float product of inner size n errs by at most n u |A| |B|, in any order of summation. Each
    `rounding_error` is four times that, which covers the rounding of H to floats, any rounding mode
    in the threads of BLAS, and this function's own arithmetic. NaN fails the test.
    """
    X = np.asarray(X, dtype=float)
    (n, k), X_norm = X.shape, np.linalg.norm(X)
    H_norm = float(np.linalg.norm(H.floats))
    rounding_error = _ROUNDING_BOUND * (2 * n * H_norm + H.float_error) * X_norm**2
    if rounding_error > _MAX_GRAM_ROUNDING_ERROR and isinstance(H, ImplicitGram):
        product, H_norm, row_count = np.zeros((k, k)), 0.0, 0
        for Y in H.iterate_weighted_rows():
            Z = Y @ X
            product += Z.T @ Z
            H_norm += float(np.linalg.norm(Y)) ** 2
            row_count += len(Y)
        # If the test passes then ‖Z‖ < 5/4, so an error d in Z changes ZᵀZ by less than 3 d.
        Z_error = ((n + 4) * math.sqrt(H_norm) + 2.0**-400) * X_norm
        rounding_error = _ROUNDING_BOUND * (3 * Z_error + 2 * row_count * k)
    else:
        product = X.T @ (H.floats @ X)
    product.flat[:: k + 1] -= 1
    if not np.linalg.norm(product) + rounding_error <= _MAX_DISTANCE_FROM_IDENTITY:
        return None
    log2_norm = math.log2(X_norm)
    for C in H.basis_changes:
        floats, exponent = C.to_floats()
        log2_norm += math.log2(np.linalg.norm(floats)) + exponent
    log2_condition = math.log2(H_norm * X_norm**2) + 52 * len(H.basis_changes)
    return EigenvalueLowerBound(k, H.scaling, log2(H.scale) - 2 * log2_norm - 1, log2_condition)


class EchelonForm(NamedTuple):
    """The first independent columns of a matrix, and the nonzero `rows` of its reduced form."""

    pivots: list[int]
    rows: RationalMatrix

    def compute_null_space(self) -> RationalMatrix:
        """Return the basis of the null space that is the identity in the non-pivot rows."""
        size = self.rows.shape[1]
        free = complement_indices(self.pivots, size)
        coefficients = self.rows.take(range(len(self.pivots)), free).scatter_rows(self.pivots, size)
        return identity(len(free)).scatter_rows(free, size) - coefficients

    def is_in_row_space(self, x: RationalMatrix) -> bool:
        """Return True if each column of `x` is exactly a linear combination of `rows`."""
        return (self.rows.T @ x.take(self.pivots) - x).is_zero()


def complement_indices(indices: list[int], size: int) -> list[int]:
    """Return the elements of range(size) that are not in `indices`, ascending."""
    return sorted(set(range(size)).difference(indices))


def is_echelon_form(M: RationalMatrix, candidate: EchelonForm) -> bool:
    """Return True if the pivot columns are independent and the earlier ones span each column."""
    pivots, rows = candidate
    if pivots != sorted(set(pivots)) or min(pivots, default=0) < 0:
        return False
    basis = RationalMatrix(M.flint, M.scale).take(range(M.shape[0]), pivots)
    if not (basis @ rows - M).is_zero():
        return False
    if any(rows.flint[i, j] for i, pivot in enumerate(pivots) for j in range(pivot)):
        return False
    if nmod_mat(basis.flint, PRIME).rank() == len(pivots):
        return True
    return any(nmod_mat(basis.flint, p).rank() == len(pivots) for p in _draw_random_primes())


def certify_null_vectors(
    H: EquilibratedGram, pivots: list[int], candidate: Array
) -> LimbMatrix | None:
    """Return `candidate` rounded to integers N, if that proves rank(H) <= len(pivots); else None.

    The proof needs H N = 0, and N to be diagonal and nonsingular in the non-pivot rows.
    """
    N = LimbMatrix.from_rounded_floats(candidate)
    free = complement_indices(pivots, len(H.scaling.factors))
    if not np.array_equal(N.digits[:, free].any(axis=0), np.eye(len(free), dtype=bool)):
        return None
    batches = (
        N.take_block(slice(None), slice(start, start + _NULL_VECTOR_BATCH_SIZE))
        for start in range(0, len(free), _NULL_VECTOR_BATCH_SIZE)
    )
    return N if all(map(H.annihilates, batches)) else None


def verify_span_randomized(
    H: EquilibratedGram, pivots: list[int], solve_modular: Callable[[Array, int], Any]
) -> bool:
    """Return True if the pivot columns of H span the others. True is wrong with probability 2^-64.

    If they do not, some minor is nonzero. With under 2^28 bits, it is divisible by under 2^-32 of
    the 62-bit primes. Modulo any other, H v is outside their span for all but 2^-60 of the v.
    `solve_modular(w, p)` proposes the combination of the pivot columns that equals w modulo p.
    """
    size = len(H.scaling.factors)
    for p in _draw_random_primes():
        v = np.frombuffer(secrets.token_bytes(8 * size), np.uint64).astype(object)[:, None]
        combination = solve_modular((H @ RationalMatrix(v)).array % p, p)
        v[pivots] -= np.array([[int(entry)] for entry in combination], dtype=object)
        if ((H @ RationalMatrix(v)).array % p).any():
            return False
    return True


def _draw_random_primes() -> Iterator[int]:
    """Return one uniformly random 62-bit prime for each trial."""
    high_bit = 1 << (_RANDOM_PRIME_BITS - 1)
    integers = iter(lambda: secrets.randbits(_RANDOM_PRIME_BITS) | high_bit, None)
    return islice((integer for integer in integers if fmpz(integer).is_prime()), _TRIAL_COUNT)


class Enclosure(NamedTuple):
    """A `center` whose error E has ‖E‖ <= 2^`log2_radius` and ‖TE‖ <= 2^`log2_image_radius`.

    The norms are Frobenius norms. By default the center is exact.
    """

    center: RationalMatrix
    log2_radius: float = -math.inf
    log2_image_radius: float = -math.inf

    @property
    def is_exact(self) -> bool:
        """True if the radius is zero, so that `center` is the exact value."""
        return self.log2_radius == -math.inf

    def compose_projection(self, projection: Enclosure) -> Enclosure:
        """Return `projection`, which encloses a projection of this center, with both errors."""
        return Enclosure(
            projection.center,
            max(self.log2_radius, projection.log2_radius) + 1,
            max(self.log2_image_radius, projection.log2_image_radius) + 1,
        )

    def round_to_floats(self) -> Array | None:
        """Return the correctly rounded value, or None if the enclosure does not determine it."""
        if self.is_exact:
            return round_to_floats(self.center)
        unit = power_of_two(math.ceil(self.log2_radius))
        radius = RationalMatrix(np.ones(self.center.shape, object), unit)
        # Rounding is monotonic, so the endpoints decide. Comparing bytes tells 0.0 from -0.0.
        low, high = round_to_floats(self.center - radius), round_to_floats(self.center + radius)
        return low if low.tobytes() == high.tobytes() else None


def enclose_solution(
    G: GramMatrix, bound: EigenvalueLowerBound, V: RationalMatrix, x: RationalMatrix
) -> Enclosure:
    """Enclose G⁺V around x, for V in the range of G. The null-space part of x is not counted.

    `bound` must cover the whole rank of G. Let s = V - Gx, and H = U⁻¹GU⁻¹. The error is G⁺s, the
    minimum-norm e with Ge = s. One solution of that equation is U⁻¹H⁺U⁻¹s.
    """
    log2_residual = (bound.scaling.invert() @ (V - G @ x)).bound_log2_norm()
    log2_radius = log2_residual - bound.log2_min_eigenvalue - bound.scaling.get_log2_range()[0]
    return Enclosure(x, log2_radius, log2_residual - bound.log2_min_eigenvalue / 2)


def enclose_row_space_component(N: ScaledLimbMatrix, x: RationalMatrix) -> Enclosure:
    """Enclose the row-space component of x around x itself, given a basis N of the null space.

    Some rows of N.limbs form a diagonal of nonzero integers, so its singular values are at least 1.
    """
    log2_min_singular_value = N.left.get_log2_range()[0] + N.right.get_log2_range()[0]
    return Enclosure(x, (N.T @ x).bound_log2_norm() - log2_min_singular_value)


def bound_least_squares_error(
    G: GramMatrix,
    bound: EigenvalueLowerBound,
    V: RationalMatrix,
    W: DiagonalMatrix | None,
    u: RationalMatrix,
) -> float:
    """Return log2 of a bound on ‖T(u - u*)‖, where u* minimizes ‖V - Gu‖ in the norm of W.

    x = Tu is in the row space of A = Tᵀ. So its error is at most ‖AᵀW(V - Ax)‖ / (λ w), for G's
    smallest positive eigenvalue λ and the smallest weight w. Multiplying that vector by A gives
    GW(V - Gu), and multiplies its norm by at least √λ.
    """
    log2_min_eigenvalue = bound.log2_min_eigenvalue + 2 * bound.scaling.get_log2_range()[0]
    log2_min_weight = 0 if W is None else W.get_log2_range()[0]
    log2_gradient = (G @ apply_weights(W, V - G @ u)).bound_log2_norm()
    return log2_gradient - 1.5 * log2_min_eigenvalue - log2_min_weight
