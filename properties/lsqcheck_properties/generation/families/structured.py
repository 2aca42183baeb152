"""Families with a structure for which solvers have fast paths, exact or slightly perturbed."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.random_source import (
    RandomSource,
    compute_column_norms,
    compute_moduli,
    multiply_entries,
    multiply_matrices,
    rotate_rows,
)

_Builder = Callable[[RandomSource, int, int], Array]

# In a smaller matrix, a band of several diagonals is almost dense.
_MIN_SIZE_FOR_WIDE_BANDS = 9


def is_nearly_square(m: int, n: int) -> bool:
    """Return True if cropping m x n to a square keeps the order of magnitude of its cost."""
    return max(m, n) <= 64 + 2 * min(m, n)


def _add_perturbation(square_probability: float) -> Callable[[_Builder], _Builder]:
    """Return a decorator that perturbs half of a builder's matrices, and makes some square.

    A solver's test for structure fails by its tolerance, or by not reading every entry.
    """

    def decorate(build: _Builder) -> _Builder:
        @wraps(build)
        def build_perturbed(source: RandomSource, m: int, n: int) -> Array:
            if is_nearly_square(m, n) and source.draw_boolean(square_probability):
                m = n = min(m, n)
            A = build(source, m, n).astype(complex if source.is_complex else float)
            match source.draw_integer(0, 9):
                case 0 | 1:
                    A += source.draw_epsilon() * source.draw_normal(m, n)
                case 2:
                    A = multiply_entries(A, 1 + source.draw_epsilon() * source.draw_normal(m, n))
                case 3 | 4:
                    index = source.draw_index(m), source.draw_index(n)
                    A[index] += source.choose((1, source.draw_epsilon()))
            return A

        return build_perturbed

    return decorate


def _get_diagonal_offsets(m: int, n: int) -> Array:
    """Return the m x n matrix with entries j - i."""
    return np.asarray(np.arange(n) - np.arange(m)[:, None])


def _redraw_diagonal(source: RandomSource, A: Array) -> Array:
    """Return A, with its diagonal made dominant, unit, or small in one entry.

    A random banded or triangular matrix is nearly singular, and a fast path seldom pivots.
    """
    if source.draw_boolean(0.6):
        np.fill_diagonal(A, compute_moduli(A).sum(axis=1)[: A.shape[1]] + 1)
    elif source.draw_boolean(0.4):
        np.fill_diagonal(A, 1)
    if source.draw_boolean(0.35):
        k = source.choose((0, 0, 0, source.draw_index(min(A.shape))))
        A[k, k] *= source.choose((0, *(source.draw_epsilon() for _ in range(3))))
    return A


def _embed_block(source: RandomSource, block: Array, m: int, n: int) -> Array:
    """Return an m x n matrix of zeros or random entries, with `block` in its leading corner."""
    A = source.draw_entries(m, n) * source.choose((0, 1))
    A[: len(block), : len(block)] = block
    return np.asarray(A)


@_add_perturbation(square_probability=0.45)
def build_diagonal(source: RandomSource, m: int, n: int) -> Array:
    """Return a diagonal, identity, anti-diagonal or permutation matrix."""
    k = min(m, n)
    constant = np.full(k, source.choose((1, 1, 2, -1, 0.1)))
    diagonal = source.choose(
        (constant, constant, source.draw_entries(k), source.draw_entries(k), np.arange(1.0, k + 1))
    )
    block = np.diag(diagonal)
    if source.draw_boolean(0.3):
        block = block[::-1] if source.draw_boolean(0.3) else block[source.draw_permutation(k)]
    return _embed_block(source, block, m, n)


@_add_perturbation(square_probability=0.5)
def build_triangular(source: RandomSource, m: int, n: int) -> Array:
    """Return an upper or lower triangular, trapezoidal or Hessenberg matrix."""
    offsets = _get_diagonal_offsets(m, n) * source.choose((1, 1, -1))
    pattern = offsets >= source.choose((0, 0, 0, 0, -1, -1, 1))
    A = _redraw_diagonal(source, source.draw_entries(m, n) * pattern)
    return _embed_block(source, A[:n], m, n) if m > n and source.draw_boolean(0.3) else A


@_add_perturbation(square_probability=0.7)
def build_banded(source: RandomSource, m: int, n: int) -> Array:
    """Return a bidiagonal, tridiagonal, banded, cyclic, block-diagonal or arrow matrix."""
    offsets = _get_diagonal_offsets(m, n)
    rows, columns = np.ogrid[:m, :n]
    match source.draw_integer(0, 6):
        case 0:
            block_count = source.draw_integer(2, 4)
            pattern = rows * block_count // m == columns * block_count // n
        case 1:
            pattern = (offsets == 0) | (rows == m - 1) | (columns == n - 1)
        case 2:
            pattern = (offsets + 1) % max(m, n) <= 2
        case 3 | 4 | 5 if min(m, n) < _MIN_SIZE_FOR_WIDE_BANDS or source.draw_boolean(0.5):
            pattern = np.abs(offsets) <= 1
        case 3 | 4 | 5:
            lower_width, upper_width = source.draw_integer(2, 4), source.draw_integer(0, 3)
            pattern = (offsets >= -lower_width) & (offsets <= upper_width)
        case _:
            lower_width, upper_width = source.draw_integer(0, 2), source.draw_integer(0, 2)
            pattern = (offsets >= -lower_width) & (offsets <= upper_width)
    return _redraw_diagonal(source, source.draw_entries(m, n) * pattern)


@_add_perturbation(square_probability=0.85)
def build_symmetric(source: RandomSource, m: int, n: int) -> Array:
    """Return a symmetric or Hermitian matrix: (semi)definite, indefinite, saddle-point, skew."""
    k = min(m, n)
    B = source.draw_entries(k, k)
    transposed = B.conj().T if source.draw_boolean(0.6) else B.T
    block = B + transposed
    match source.draw_integer(0, 6):
        case 0:
            block = B - transposed
        case 1 | 2:
            factor = B[: source.choose((k, source.draw_integer(1, k)))]
            block = multiply_matrices(factor.conj().T, factor)
            block = (block + block.conj().T) / 2
        case 3:
            block[k // 2 :, k // 2 :] = 0
        case 4:
            block = _redraw_diagonal(source, block) * source.choose((1, 1, -1))
        case 5:  # A positive diagonal does not make a matrix definite.
            np.fill_diagonal(block, source.choose((1, source.draw_epsilon())))
            block[0, 0] *= source.choose((1, source.draw_epsilon()))
    return _embed_block(source, block, m, n)


@_add_perturbation(square_probability=0.45)
def build_toeplitz(source: RandomSource, m: int, n: int) -> Array:
    """Return a Toeplitz, Hankel or circulant matrix, as in filtering and autoregression."""
    series = source.draw_entries(m + n)
    if source.draw_boolean(0.3):
        series = np.cumsum(series)
    offsets = _get_diagonal_offsets(m, n)
    indices = source.choose((offsets, offsets[::-1], offsets % max(m, n), np.abs(offsets)))
    return np.asarray(series[indices])


@_add_perturbation(square_probability=0.25)
def build_orthogonal(source: RandomSource, m: int, n: int) -> Array:
    """Return orthonormal or orthogonal columns (rows, if wide), Hadamard signs, or unit columns."""
    shape = max(m, n), min(m, n)
    length, count = shape
    match source.draw_integer(0, 9):
        case 0:
            rows, columns = np.ogrid[:length, :count]
            Q = 1 - 2.0 * (np.bitwise_count(rows & columns) % 2)
        case 1:
            Q = source.draw_normal(*shape)
            Q /= compute_column_norms(Q)
        case 2:
            Q = rotate_rows(source, np.eye(*shape)) * (1 + source.draw_naturals(9, count))
        case _:
            Q = rotate_rows(source, np.eye(*shape))
            if source.draw_boolean(0.3):  # A computed Q with some loss of orthogonality.
                Q += source.draw_epsilon() * source.draw_normal(*shape)
    if count > 2 and source.draw_boolean(0.2):  # All pairs of columns but one are orthogonal.
        target, other = source.draw_index_pair(count)
        Q[:, target] = 0.6 * Q[:, target] + 0.8 * Q[:, other]
    return np.asarray(Q if m >= n else Q.T)
