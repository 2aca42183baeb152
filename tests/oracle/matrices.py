"""Seeded matrices that reach each of the oracle's code paths."""

import zlib
from fractions import Fraction

import numpy as np

MATRIX_KINDS = {}


def register_kind(build):
    MATRIX_KINDS[build.__name__.removeprefix("build_")] = build
    return build


def make_rng(*key):
    """Return a generator whose seed depends only on `key`."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def build_matrix(name, m, n):
    """Return a matrix of the named kind. A wide one is the transpose of a tall one."""
    A = MATRIX_KINDS[name](make_rng(name, m, n), max(m, n), min(m, n))
    return A if m >= n else A.T


@register_kind
def build_normal(rng, m, n):
    return rng.standard_normal((m, n))


@register_kind
def build_digits(rng, m, n):
    return rng.integers(-9, 10, (m, n)).astype(float)


@register_kind
def build_single_precision(rng, m, n):
    return rng.standard_normal((m, n), dtype=np.float32)


@register_kind
def build_long_integers(rng, m, n):
    return rng.integers(-(2**63), 2**63, (m, n))


@register_kind
def build_rationals(rng, m, n):
    numerators, denominators = rng.integers(-99, 100, (m, n)), rng.choice([1, 3, 7, 10, 1000], n)
    return np.frompyfunc(Fraction, 2, 1)(numerators.astype(object), denominators.astype(object))


@register_kind
def build_low_rank(rng, m, n):
    rank = max(n // 2, n - 16)
    return (rng.integers(-999, 999, (m, rank)) @ rng.integers(-999, 999, (rank, n))).astype(float)


@register_kind
def build_repeated_column(rng, m, n):
    A = build_normal(rng, m, n)
    A[:, n // 2] = -4 * A[:, 0]
    return A


@register_kind
def build_thirds(rng, m, n):
    """Return a matrix whose null vector has thirds, which no float represents."""
    A = rng.integers(-(2**40), 2**40, (m, n)).astype(float)
    A[:, 0] = 3 * A[:, -1] - A[:, n // 2]
    return A


@register_kind
def build_zero_columns(rng, m, n):
    return build_normal(rng, m, n) * (np.arange(n) % 8 != 1)


@register_kind
def build_ill_conditioned(rng, m, n):
    A = build_normal(rng, m, n)
    A[:, -1] = A[:, 0] + 2.0**-40 * A[:, -1]
    return A


@register_kind
def build_ill_and_repeated(rng, m, n):
    A = build_ill_conditioned(rng, m, n)
    A[:, n // 2] = A[:, 0]
    return A


@register_kind
def build_rounded_product(rng, m, n):
    return (build_normal(rng, m, 1) * build_normal(rng, 1, n)) + (
        build_normal(rng, m, 1) * build_normal(rng, 1, n)
    )


@register_kind
def build_huge(rng, m, n):
    return build_repeated_column(rng, m, n) * 2.0**900


@register_kind
def build_minute(rng, m, n):
    return build_normal(rng, m, n) * 2.0**-900


@register_kind
def build_scaled_columns(rng, m, n):
    return np.ldexp(build_digits(rng, m, n), rng.integers(-100, 101, n))


@register_kind
def build_scaled_low_rank(rng, m, n):
    return np.ldexp(build_low_rank(rng, m, n), rng.integers(-12, 13, n))


@register_kind
def build_scaled_rows(rng, m, n):
    return np.ldexp(build_digits(rng, m, n), rng.integers(-60, 61, (m, 1)))


@register_kind
def build_subnormal_entry(rng, m, n):
    A = build_digits(rng, m, n)
    A[-1, -1] = 3 * 5e-324
    return A


@register_kind
def build_zero(rng, m, n):
    return np.zeros((m, n))
