"""The norms that the oracle reports for a solution, and for an answer x.

Each is a 2-norm with at least 9 correct digits, and is zero if and only if the true value is. It is
stored in an `arb` of radius zero, so that nothing overflows. No `arb` arithmetic is done here, so
FLINT's global precision has no effect.

With a `resolution`, an error under 2^-resolution of the scale (‖b‖, or the larger of ‖x‖ and ‖x*‖)
is also accepted. That avoids the exact solve which alone can prove that a norm is zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, RationalScalar
from lsqcheck_oracle.normal_equations import NormalEquations

# A norm is accepted when its relative error is under 2^-36, which is over 10 digits.
_ACCURACY_BITS = 36
# A good answer agrees with the solution to 53 bits, and the error bounds lose some more.
_INITIAL_PRECISION_BITS = 128
_GUARD_BITS = 8
# A square root is taken in floats directly if its binary exponent is within this range.
_MAX_FLOAT_ROOT_EXPONENT = 500
_ZERO = arb(0)


class SolutionNorms(NamedTuple):
    """‖b‖, ‖x*‖ and ‖b - Pb‖, where x* is the minimum-norm solution."""

    b: arb
    x: arb
    residual: arb


class ResidualNorms(NamedTuple):
    """‖b‖, ‖x‖, ‖r‖ and ‖Aᴴr‖ for r = b - Ax, and the unit vector along Aᴴr (or zeros)."""

    b: arb
    x: arb
    residual: arb
    gradient: arb
    direction: Array


class ErrorNorms(NamedTuple):
    """‖Ax - Pb‖, and the norms of the components of x - x* in the row space and the null space."""

    projection: arb
    row_space: arb
    null_space: arb


def compute_solution_norms(
    equations: NormalEquations, rhs_index: int, resolution: int | None
) -> SolutionNorms:
    """Return ‖b‖, ‖x*‖ and ‖b - Pb‖, raising the precision until it meets `resolution`."""
    b_squared_norm = equations.b_squared_norms[rhs_index]
    b_norm = compute_sqrt(b_squared_norm)
    for bits in _get_precision_schedule(equations, resolution):
        solution = equations.enclose_solution(rhs_index, bits)
        x_norm = _accept_norm(compute_norm(solution.center), solution.log2_radius)
        residual_norm: arb | None
        if equations.solver.rank == equations.row_count:
            residual_norm = _ZERO
        elif solution.is_exact:
            gradient = equations.compute_gradient(equations.reduced_rhs.take_column(rhs_index))
            residual_norm = compute_sqrt(b_squared_norm - solution.center.dot(gradient))
        else:
            estimate = compute_sqrt(equations.compute_residual(solution.center, rhs_index)[0])
            residual_norm = _accept_norm(estimate, solution.log2_image_radius, b_norm, resolution)
        if x_norm is not None and residual_norm is not None:
            return SolutionNorms(b_norm, x_norm, residual_norm)
    raise AssertionError("unreachable: the last precision is exact")


def compute_residual_norms(
    equations: NormalEquations, x: RationalMatrix, rhs_index: int
) -> ResidualNorms:
    """Return ‖b‖, ‖x‖, ‖r‖, ‖Aᴴr‖ and the direction of Aᴴr, for r = b - Ax at `rhs_index`."""
    squared_norm, residual = equations.compute_residual(x, rhs_index)
    gradient = equations.compute_gradient(residual)
    return ResidualNorms(
        compute_sqrt(equations.b_squared_norms[rhs_index]),
        compute_norm(x),
        compute_sqrt(squared_norm),
        compute_norm(gradient),
        _normalize_vector(gradient),
    )


def compute_error_norms(
    equations: NormalEquations, x: RationalMatrix, rhs_index: int, resolution: int | None
) -> ErrorNorms:
    """Return the norms of the error of `x`, raising the precision until it meets `resolution`."""
    b_norm = compute_sqrt(equations.b_squared_norms[rhs_index])
    for bits in _get_precision_schedule(equations, resolution):
        solution = equations.enclose_solution(rhs_index, bits)
        x_row = equations.project_onto_row_space(x, bits)
        x_scale = _ZERO
        if resolution and bits:
            x_scale = max(compute_norm(x), compute_norm(solution.center))
        difference = x - solution.center
        image = equations.multiply(x) - equations.multiply(solution.center)
        projection = compute_sqrt(equations.compute_image_squared_norm(difference, image))
        if x_row.center is x:
            row_space, null_space = compute_norm(difference), _ZERO
        else:
            row_space = compute_norm(x_row.center - solution.center)
            null_space = compute_norm(x - x_row.center)
        log2_row_space_error = max(x_row.log2_radius, solution.log2_radius) + 1
        accepted: list[Any] = [
            _accept_norm(projection, solution.log2_image_radius, b_norm, resolution),
            _accept_norm(row_space, log2_row_space_error, x_scale, resolution),
            _accept_norm(null_space, x_row.log2_radius, x_scale, resolution),
        ]
        if all(norm is not None for norm in accepted):
            return ErrorNorms(*accepted)
    raise AssertionError("unreachable: the last precision is exact")


def _get_precision_schedule(equations: NormalEquations, resolution: int | None) -> list[int | None]:
    """Return the increasing precisions in bits to try for `resolution`, ending in None (exact)."""
    initial_bits = resolution + _GUARD_BITS if resolution else _INITIAL_PRECISION_BITS
    return equations.solver.get_precision_schedule(initial_bits)


def _accept_norm(
    norm: arb, log2_error: float, scale: arb = _ZERO, resolution: int | None = None
) -> arb | None:
    """Return `norm` if its error is negligible relative to it or to `scale`; otherwise None.

    A norm that is accepted by `resolution` alone, and is within its error of zero, becomes zero.
    """
    if log2_error == -math.inf or log2_error + _ACCURACY_BITS < _floor_log2(norm):
        return norm
    if resolution and log2_error + 2 + resolution < _floor_log2(scale):
        return norm if log2_error + 1 < _floor_log2(norm) else _ZERO
    return None


def _floor_log2(norm: arb) -> float:
    """Return floor(log2(`norm`)), or -inf if `norm` is zero."""
    mantissa, exponent = map(int, norm.man_exp())
    return mantissa.bit_length() + exponent - 1 if mantissa else -math.inf


def compute_norm(vector: RationalMatrix) -> arb:
    """Return the unweighted 2-norm to about 15 digits."""
    return compute_sqrt(vector.dot(vector))


def compute_sqrt(square: RationalScalar) -> arb:
    """Return the square root to about 15 digits, at any magnitude."""
    if not square.integer:
        return _ZERO
    p, q = int(square.integer * square.scale.p), int(square.scale.q)
    exponent = (p.bit_length() - q.bit_length()) // 2
    if abs(exponent) < _MAX_FLOAT_ROOT_EXPONENT:
        return arb(math.sqrt(p / q))
    quotient = p / (q << 2 * exponent) if exponent > 0 else (p << -2 * exponent) / q
    return arb((int(math.sqrt(quotient) * 2.0**60), exponent - 60))


def _normalize_vector(vector: RationalMatrix) -> Array:
    """Return the float vector of norm 1 in the direction of `vector`, or zeros."""
    integers = vector.list_integers()
    max_magnitude = max(map(abs, integers)) or 1
    floats = [entry / max_magnitude for entry in integers]
    norm = math.hypot(*floats) or 1
    return np.array([entry / norm for entry in floats])
