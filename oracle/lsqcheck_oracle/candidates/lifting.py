"""Solve integer systems by Dixon's p-adic lifting, with the inner loop in BLAS.

Multiplying M X = C by M's inverse modulo p gives (I + p H1 + p² H2 + ...) X = C0 + p C1 + ....
Digit i of X in base p is then Ci + carry - Σ Hl (digit i - l), modulo p: one product per digit.
"""

import math
from fractions import Fraction
from itertools import count

import numpy as np
from flint import fmpq, fmpz, fmpz_mat, fmpz_poly, nmod_mat

from lsqcheck_oracle.arithmetic.rational import Array, RationalMatrix, max_bit_length

_MAX_DIGIT_COUNT = 1 << 24
_MAX_PRIME = 1 << 23
_GUARD_BITS = 64
# A constructed solution is often short, so reconstruction is first tried on 1/24 of the digits.
_EARLY_ATTEMPT_DIVISOR = 24
# The coefficients of the linear combination in `_reconstruct_rationals` are below this prime.
_COEFFICIENT_MODULUS = 251


def solve_by_lifting(M: Array, C: Array) -> RationalMatrix | None:
    """Return M⁻¹C, or None if lifting fails. M is a Gram matrix, possibly scaled or bordered."""
    p = choose_lifting_prime(len(M), max_bit_length(M))
    # By Hadamard, the determinant is at most the product of the diagonal. The numerators in
    # Cramer's rule have about the same length.
    diagonal_bits = (row[j].bit_length() or max_bit_length(row) for j, row in enumerate(M))
    bits = sum(diagonal_bits) + max_bit_length(C) + _GUARD_BITS
    max_length = int(2 * bits / math.log2(p)) + 1
    if max_length * C.size > _MAX_DIGIT_COUNT:
        return None
    M_digits = _to_digits(M, p)
    try:
        residues = nmod_mat(M_digits[0].astype(np.int64).tolist(), p).inv().entries()
    except ZeroDivisionError:  # p divides the determinant.
        return None
    inverse = _reduce_balanced(np.array(list(map(int, residues))).reshape(M.shape), p)
    H_digits = _multiply_digits(inverse, M_digits, p)
    lifter = _Lifter(H_digits, _multiply_digits(inverse, _to_digits(C, p), p), p, max_length)
    lengths = [max_length // _EARLY_ATTEMPT_DIVISOR, max_length]
    if not any(M.diagonal(1)[::2]):  # The 2 x 2 blocks of a complex problem halve the length.
        lengths.insert(1, max_length // 2 + 16)
    for length in lengths:
        X = _reconstruct_rationals(lifter.compute_digits(min(length + 1, max_length)), p, M, C)
        if X is not None:
            return X
    return None


def choose_lifting_prime(size: int, entry_bits: int) -> int:
    """Return a prime for which a row of all the Hl, times digits within p/2, sums to under 2^52."""
    term_count = size * (entry_bits // 16 + 4)
    start = min(math.isqrt((1 << 54) // term_count), _MAX_PRIME)
    return next(p for p in count(start, -1) if fmpz(p).is_prime())


def _reduce_balanced(integers: Array, p: int) -> Array:
    """Return the residues within ±p/2, as floats."""
    return np.asarray((integers + p // 2) % p - p // 2, dtype=float)


def _propagate_carries(sums: list[Array], p: int) -> Array:
    """Return the digits within ±p/2, lowest first, of Σ sums[i] p^i for int64 matrices."""
    digits: list[Array] = []
    carry = np.zeros_like(sums[0])
    while len(digits) < len(sums) or carry.any():
        total = carry + sums[len(digits)] if len(digits) < len(sums) else carry
        carry = (total + p // 2) // p
        digits.append(total - carry * p)
    return np.array(digits, dtype=float)


def _to_digits(integers: Array, p: int) -> Array:
    """Return the base-p digits within ±p/2, lowest first, of an object array of ints."""
    sums = []
    for _ in range(max_bit_length(integers) // (2 * p.bit_length() - 2)):
        sums += [(integers % p**2).astype(np.int64), np.zeros(integers.shape, np.int64)]
        integers = integers // p**2
    return _propagate_carries([*sums, integers.astype(np.int64)], p)


def _multiply_digits(matrix: Array, digits: Array, p: int) -> Array:
    """Return the base-p digits of `matrix` times the matrix that has these `digits`."""
    return _propagate_carries(list((matrix @ digits).astype(np.int64)), p)


class _Lifter:
    """Computes the digits of X on demand, from those of H = I + p H1 + ... and of C."""

    def __init__(self, H: Array, C: Array, p: int, max_length: int) -> None:
        self._depth = len(H) - 1
        self._H = np.hstack([np.empty((len(H[0]), 0)), *H[:0:-1]])
        self._C, self._p, self._length = C, p, 0
        self._carry = np.zeros(C.shape[1:])
        self._digits = np.zeros((self._depth + max_length, *C.shape[1:]))

    def compute_digits(self, length: int) -> Array:
        """Return the lowest `length` digits of X."""
        H, C, depth, carry = self._H, self._C, self._depth, self._carry
        size, p, digits = len(H), np.full_like(carry, self._p), self._digits
        stacked = digits.reshape(-1, C.shape[2])
        for i in range(self._length, length):
            total = carry - H.dot(stacked[i * size : (i + depth) * size])
            if i < len(C):
                total += C[i]
            carry = np.rint(total / p)
            np.subtract(total, carry * p, digits[depth + i])
        self._length, self._carry = max(self._length, length), carry
        return self._digits[depth : depth + length]


def _reconstruct_rationals(digits: Array, p: int, M: Array, C: Array) -> RationalMatrix | None:
    """Return the rational X = M⁻¹C with these p-adic digits, or None if they are too few."""
    digits = digits.reshape(len(digits), -1).astype(np.int64)
    # The denominator of a linear combination of the entries is nearly always the common one.
    coefficients = np.arange(C.size, dtype=np.int64) ** 2 % _COEFFICIENT_MODULUS + 1
    combination = fmpz_poly(digits.dot(coefficients).tolist())(p)
    modulus = fmpz(p) ** len(digits)
    lattice = fmpz_mat([[modulus, 0], [combination, 1]]).lll()
    denominator = abs(lattice[0, 1])
    bits = max(lattice[0, 0].bit_length(), denominator.bit_length())
    if not denominator or 2 * bits + _GUARD_BITS // 2 > modulus.bit_length():
        return None

    # The numerators need only about half of the digits.
    margin = max(max_bit_length(M), max_bit_length(C)) + len(M).bit_length() + 1
    digits = digits[: (bits + margin + 2 * _GUARD_BITS) // (p.bit_length() - 1)]
    modulus = fmpz(p) ** len(digits)
    half, limit = modulus // 2, modulus >> (margin + 1)
    numerators: list[fmpz] = []
    for entry_digits in digits.T.tolist():
        numerator = (fmpz_poly(entry_digits)(p) * denominator + half) % modulus - half
        if abs(numerator) > limit:  # A factor of the denominator cancelled in the combination.
            ratio = Fraction(int(numerator), int(modulus))
            factor = ratio.limit_denominator(1 << _GUARD_BITS // 2).denominator
            numerator = (numerator * factor + half) % modulus - half
            numerators = [previous * factor for previous in numerators]
            denominator *= factor
            if abs(numerator) > limit:
                return None
        numerators.append(numerator)
    # M numerators ≡ denominator C. If both sides are under half the modulus, they are equal.
    if max(denominator, *map(abs, numerators)) > limit:
        return None
    return RationalMatrix(fmpz_mat(len(C), C.shape[1], numerators), fmpq(1, denominator))
