"""The singular values of A, in floating point.

They only size the error bounds, for which a few digits suffice. On a well-posed problem the
smallest nonzero one is at least 1000 max(m, n) eps times the largest, so it has three or more.
"""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np
from flint import arb

from lsqcheck_properties.model.dtypes import (
    Array,
    compute_magnitudes,
    get_max_exponent,
    scale_by_power_of_two,
)

LARGE_DIMENSION = 64
# Condition numbers are clamped to this, so that their squares are finite.
MAX_KAPPA = 1e150
# From this many entries, a QR factorisation before the SVD of a tall matrix saves time.
_MIN_SIZE_FOR_QR = 2000
# The eigenvalues of a Gram matrix are accurate to about 1e-15 of the largest.
_MIN_RATIO_FROM_GRAM = 2e-5
# A damping this many times below the least nonzero singular value leaves the row space unchanged.
_DAMPING_MARGIN = 50


def normalize_array(array: Array) -> tuple[Array, int]:
    """Return (M, e) with array ≈ M 2^e, M in double precision, and its largest entry near 1."""
    if array.dtype == object:
        largest = Fraction(np.abs(array).max())
        exponent = largest.numerator.bit_length() - largest.denominator.bit_length()
        return (array / Fraction(2) ** exponent).astype(float), exponent
    array = array.astype(np.promote_types(array.dtype, float), copy=False)
    exponent = get_max_exponent(array)
    return scale_by_power_of_two(array, -exponent), exponent


class Spectrum:
    """The 2-norm, singular values and right singular vectors of a matrix.

    For a large matrix an SVD costs as much as a solve, and its vectors several times more. So there
    both are computed lazily, and the Gram matrix supplies whatever it can to three digits.
    """

    def __init__(self, A: Array) -> None:
        """Estimate the singular values of `A` by an SVD, or from its Gram matrix if large."""
        self._A, self._is_large = A, min(A.shape) >= LARGE_DIMENSION
        M, exponent = normalize_array(A)
        if self._is_large:
            self._gram = M.conj().T @ M if len(M) >= M.shape[1] else M @ M.conj().T
            self._estimates = np.sqrt(np.linalg.eigvalsh(self._gram)[::-1].clip(0))
        else:
            _, self._estimates, self.Vh = np.linalg.svd(_compress_rows(M), full_matrices=False)
        self._largest = float(self._estimates[0])
        self.norm = arb(self._largest) * arb(2) ** exponent

    @cached_property
    def relative_values(self) -> Array:
        """Each sigma_i / sigma_1, in descending order."""
        values = self._estimates
        if self._is_large:
            values = np.linalg.svdvals(normalize_array(self._A)[0])
        return np.asarray(values / (float(values[0]) or 1.0))

    @cached_property
    def Vh(self) -> Array:
        """The conjugated right singular vectors, as rows."""
        return np.linalg.svd(_compress_rows(normalize_array(self._A)[0]), full_matrices=False)[2]

    def compute_condition_number(self, rank: int) -> float:
        """Return sigma_1 / sigma_rank. A value past 1 / eps means only "very large"."""
        smallest = float(self._estimates[rank - 1]) / self._largest if rank else 1.0
        if smallest < _MIN_RATIO_FROM_GRAM:
            smallest = float(self.relative_values[rank - 1])
        return 1 / smallest if smallest > 1 / MAX_KAPPA else MAX_KAPPA

    def compute_damped_norm(self, direction: Array, damping: float, rank: int) -> float:
        """Return ‖(AᴴA / ‖A‖² + damping² I)^(-1/2) v‖ for v = `direction`, in the row space."""
        if not self._is_large:
            components = np.abs(self.Vh @ direction) / np.hypot(self.relative_values, damping)
            return math.hypot(*components.tolist())
        # The minimum damping keeps rounding errors in the null space from being amplified.
        min_damping = 1 / (_DAMPING_MARGIN * self.compute_condition_number(rank))
        damping, (m, n) = max(damping, min_damping), self._A.shape
        if m >= n and _DAMPING_MARGIN * damping > _MIN_RATIO_FROM_GRAM:
            return math.sqrt(abs(np.vdot(direction, self._solve_damped(damping, direction))))
        M = normalize_array(self._A)[0] / self._largest
        if _DAMPING_MARGIN * min_damping > _MIN_RATIO_FROM_GRAM:  # v = Mᴴt, where MMᴴt = Mv.
            image = M @ direction
            t = self._solve_damped(min_damping, image)
            return math.sqrt(abs(np.vdot(t, self._solve_damped(damping, image))))
        if m < n:  # Rotate the row space onto the first m axes.
            R = _compute_triangular_factor(np.column_stack([M.conj().T, direction]))
            M, direction = R[:m, :m].conj().T, R[:m, m]
        R = _compute_triangular_factor(np.vstack([M, damping * np.eye(M.shape[1])]))
        return math.hypot(*np.abs(np.linalg.solve(R.conj().T, direction)).tolist())

    def _solve_damped(self, damping: float, vector: Array) -> Array:
        """Return (G / ‖A‖² + damping² I)⁻¹ `vector`, where G is the smaller Gram matrix."""
        damped = self._gram / self._largest**2
        damped.flat[:: len(damped) + 1] += damping**2
        return np.linalg.solve(damped, vector)


def _compress_rows(M: Array) -> Array:
    """Return a matrix with M's singular values and right vectors, square if M is very tall."""
    is_tall = M.size > _MIN_SIZE_FOR_QR and len(M) > 2 * M.shape[1]
    return _compute_triangular_factor(M) if is_tall else M


def _compute_triangular_factor(M: Array) -> Array:
    """Return R of the QR factorisation of M."""
    return np.asarray(np.linalg.qr(M, mode="r"))


def compute_column_exponents(A: Array) -> list[int | None]:
    """Return, for each column, the e with 2^e nearest its norm; None for a column of zeros."""
    M, common_exponent = normalize_array(A) if A.dtype == object else (A, 0)
    columns = np.array(M.T, dtype=np.promote_types(M.dtype, float), order="C")
    max_exponents = np.frexp(compute_magnitudes(columns).max(axis=1))[1]
    # Scale first: the modulus of a complex entry can overflow.
    magnitudes = np.abs(scale_by_power_of_two(columns, -max_exponents[:, None]))
    squared_norms = np.einsum("ij,ij->i", magnitudes, magnitudes)
    return [
        common_exponent + exponent + round(math.log2(square) / 2) if square else None
        for exponent, square in zip(max_exponents.tolist(), squared_norms.tolist(), strict=True)
    ]
