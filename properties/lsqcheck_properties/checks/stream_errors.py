"""The errors of all the steps of a stream at once, from an exactly updated Gram matrix.

By Theorem 1, z - z* = -(AᵀA)⁻¹ Aᵀr. The Gram matrix, Aᵀr and ‖r‖² are computed in integers and
then rounded, so the error has several correct digits wherever the window is well-conditioned.
"""

from dataclasses import dataclass

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.standard_form import StandardForm
from lsqcheck_properties.model.streams import Schedule

# Up to this condition number, the rounded Gram matrix gives sigma_n and the error to 3 digits.
_MAX_KAPPA = 3e5
# Limits on squares and on z, relative to the stream's largest entries, that rule out underflow.
_MIN_SQUARE = 1e-100
_MAX_UNKNOWN = 1e50
_MANTISSA_BITS = 53


@dataclass(frozen=True)
class StreamErrors:
    """Arrays with an entry for each step. Norms include the weights and any ridge penalty.

    They are in units of 2^`A_exponent` for A and 2^`b_exponent` for b. `row_count`, `A_norm` and
    `b_norm` hold at every step, and the other arrays only where `is_measured`.
    """

    A_exponent: float
    b_exponent: float
    row_count: Array
    A_norm: Array
    b_norm: Array
    is_measured: Array
    kappa: Array
    error_norm: Array  # ‖z - z*‖
    z_exact_norm: Array
    exact_residual_norm: Array


def measure_stream(standard_form: StandardForm, schedule: Schedule, z: Array) -> StreamErrors:
    """Return the errors of the unknowns `z[step]`, for the standard form of the whole stream."""
    A, A_exponent, A_bits = _convert_to_integers(standard_form.A)
    b, b_exponent, b_bits = _convert_to_integers(standard_form.b)
    weights = np.ones(len(b)) if standard_form.weights is None else standard_form.weights
    weights, weight_exponent, weight_bits = _convert_to_integers(weights)

    def sum_rows(terms: Array) -> Array:
        """Return each step's sum of `terms`, which has a row for each row of the standard form."""
        data_row_count = standard_form.data_row_count
        rows = slice(None) if standard_form.row_indices is None else standard_form.row_indices
        stream_terms = np.zeros((schedule.step_count, *terms.shape[1:]), terms.dtype)
        stream_terms[rows] = terms[:data_row_count]
        return np.asarray(schedule.sum_rows(stream_terms) + terms[data_row_count:].sum(axis=0))

    # Each symmetric pair of entries of AᵀWA is computed once.
    n = A.shape[1]
    left, right = np.triu_indices(n)
    pair_indices = np.zeros((n, n), int)
    pair_indices[left, right] = pair_indices[right, left] = np.arange(len(left))
    weighted_A = A * weights[:, None]
    pairs = sum_rows(weighted_A[:, left] * A[:, right])
    moments, b_square = sum_rows(weighted_A * b[:, None]), sum_rows(weights * b * b)

    with np.errstate(all="ignore"):
        z = np.ldexp(z.astype(float), A_exponent - b_exponent)
    is_bounded = (np.abs(z) <= _MAX_UNKNOWN).all(axis=1)
    z[~is_bounded] = 0
    z_integers, z_exponent, z_bits = _convert_to_integers(z)
    # With these shifts, the integers of A z and of b have the same unit, 2^-bits.
    product_bits = A_bits + z_bits - z_exponent
    bits = max(product_bits, b_bits)
    z_integers, b_shift = z_integers << (bits - product_bits), bits - b_bits
    moments <<= b_shift
    gradient = moments - (pairs[:, pair_indices] * z_integers[:, None]).sum(axis=2)
    residual_square = (b_square << 2 * b_shift) - ((moments + gradient) * z_integers).sum(axis=1)

    gram = _round_to_floats(pairs, weight_bits + 2 * A_bits)[:, pair_indices]
    gradient = _round_to_floats(gradient, weight_bits + A_bits + bits)
    residual_square = _round_to_floats(residual_square, weight_bits + 2 * bits)
    b_square = _round_to_floats(b_square, weight_bits + 2 * b_bits)

    eigenvalues = np.linalg.eigvalsh(gram)
    smallest, largest = eigenvalues[:, 0], eigenvalues[:, -1]
    is_measured = is_bounded & (np.minimum(largest, b_square) > _MIN_SQUARE)
    is_measured &= smallest * _MAX_KAPPA**2 > largest
    gram[~is_measured] = np.eye(n)
    correction = np.linalg.solve(gram, gradient[:, :, None])[:, :, 0]
    exact_residual_square = residual_square - (gradient * correction).sum(axis=1)
    return StreamErrors(
        A_exponent=A_exponent + weight_exponent / 2,
        b_exponent=b_exponent + weight_exponent / 2,
        row_count=sum_rows(np.ones(len(b), int)),
        A_norm=np.sqrt(largest.clip(0)),
        b_norm=np.sqrt(b_square),
        is_measured=is_measured,
        kappa=np.sqrt(np.divide(largest, smallest, np.ones_like(largest), where=is_measured)),
        error_norm=_compute_row_norms(correction),
        z_exact_norm=_compute_row_norms(z + correction),
        exact_residual_norm=np.sqrt(exact_residual_square.clip(0, b_square)),
    )


def _compute_row_norms(matrix: Array) -> Array:
    """Return the 2-norm of each row, with no overflow or underflow."""
    return np.asarray(np.hypot.reduce(matrix, axis=1, initial=0))


def _convert_to_integers(array: Array) -> tuple[Array, int, int]:
    """Return (N, exponent, bits): Python integers with array = N 2^(exponent - bits) exactly.

    2^exponent is just above the largest magnitude, so that |N| < 2^bits.
    """
    mantissas, exponents = np.frexp(array.astype(float))
    is_nonzero = mantissas != 0
    if not is_nonzero.any():
        return np.zeros(array.shape, object), 0, 0
    low, high = int(exponents[is_nonzero].min()), int(exponents[is_nonzero].max())
    integers = np.ldexp(mantissas, _MANTISSA_BITS).astype(np.int64).astype(object)
    shifts = np.where(is_nonzero, exponents - low, 0).astype(object)
    return integers << shifts, high, high - low + _MANTISSA_BITS


def _round_to_floats(integers: Array, bits: int) -> Array:
    """Return `integers` / 2^`bits`, correctly rounded."""
    return np.asarray(integers / (1 << bits), dtype=float)
