"""The design matrices of statistics, surveying and engineering."""

import numpy as np

from lsqcheck_properties.generation.families.structured import is_nearly_square
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.random_source import RandomSource

_YEAR, _SPREADSHEET_DAY, _JULIAN_DAY, _UNIX_TIME = 1990, 45_000, 2_460_000, 1_700_000_000
_TIME_ORIGINS = (
    *(0, 100, _YEAR, _SPREADSHEET_DAY, _JULIAN_DAY, 10**8),
    *(_UNIX_TIME, _UNIX_TIME, 1000 * _UNIX_TIME),
)


def _draw_indicators(source: RandomSource, m: int, level_count: int) -> Array:
    """Return the m x `level_count` indicator matrix of one categorical factor."""
    rows = np.arange(m)
    has_last_level = rows == source.draw_index(m)
    rare_last = np.where(has_last_level, level_count - 1, rows % max(level_count - 1, 1))
    scattered = source.draw_naturals(level_count, m)
    levels = source.choose((rows % level_count, rows * level_count // m, scattered, rare_last))
    return np.asarray(levels[:, None] == np.arange(level_count), dtype=float)


def build_dummies(source: RandomSource, m: int, n: int) -> Array:
    """Return an intercept, the indicators of one or two factors, and covariates."""
    is_panel = n >= 5 and source.draw_boolean(0.5)  # Two-way fixed effects, and covariates too.
    blocks = [np.ones((m, 1))] if source.draw_boolean(0.3 if is_panel else 0.85) else []
    free_columns, dropped_levels = n - len(blocks), source.choose((0, 0, 1))
    first = source.choose((free_columns, free_columns, source.draw_integer(0, free_columns)))
    second = source.choose((free_columns - first, source.draw_integer(0, free_columns - first)))
    if is_panel:
        first, second = (source.draw_integer(2, max((free_columns - 1) // 2, 2)) for _ in range(2))
    blocks += [
        _draw_indicators(source, m, column_count + dropped_levels)[:, dropped_levels:]
        for column_count in (first, second)
        if column_count
    ]
    blocks.append(source.draw_entries(m, free_columns - first - second))
    return np.hstack(blocks if source.draw_boolean(0.8) else blocks[::-1])


def build_mixtures(source: RandomSource, m: int, n: int) -> Array:
    """Return rows that sum to 1: proportions, interpolation weights, soft memberships."""
    total = source.choose((2, 4, 16, 100, 1024))
    breakpoints = np.sort(source.draw_naturals(total + 1, m, n - 1), axis=1)
    A = np.diff(breakpoints, axis=1, prepend=0, append=total) / total
    if source.draw_boolean(0.5):  # One component alone in most rows, or in all but one.
        is_pure = source.choose((source.draw_mask(0.8, m), np.arange(m) != source.draw_index(m)))
        A[is_pure] = _draw_indicators(source, m, n)[is_pure]
    return A


def build_regression(source: RandomSource, m: int, n: int) -> Array:
    """Return a constant or nearly constant column, and covariates in their own units."""
    A = source.draw_entries(m, n)
    match source.draw_integer(0, 4):
        case 0:
            A = A * source.choose((1, 10)) + source.draw_naturals(source.choose((10, 1000)), n)
        case 1:
            A -= A.mean(axis=0)
        case 2:  # The covariates sum to a multiple of the intercept.
            A[:] = source.draw_naturals(30, m, n)
            A[:, -1] = 30 * n - A[:, 1:-1].sum(axis=1)
    constant = np.full(m, source.choose((1, 1, 1, 1, 2, -1, 0.1, 100)), dtype=A.dtype)
    match source.draw_integer(0, 7):
        case 0:
            constant += source.draw_epsilon() * source.draw_normal(m)
        case 1:
            constant[source.draw_index(m)] += source.choose((1, -1, source.draw_epsilon()))
    A[:, source.choose((0, 0, source.draw_index(n)))] = constant
    return A


def build_offsets(source: RandomSource, m: int, n: int) -> Array:
    """Return trends in years, day numbers or Unix timestamps, evenly spaced or almost."""
    origin = source.choose(_TIME_ORIGINS)
    if source.mantissa_bits < 53:
        origin = min(origin, _SPREADSHEET_DAY)
    jitter = source.choose((0, 0, source.draw_epsilon(), 0.25)) * source.draw_uniform(m)
    times = origin + (np.arange(m) + jitter) * source.choose((1, 1, 0.25, 60, 3600, 86400))
    A = source.draw_entries(m, n) + (origin if source.draw_boolean(0.2) else 0)
    term_count = min(n, 3 if source.draw_boolean(0.25) else 2)
    A[:, :term_count] = np.vander(times, term_count, increasing=True) if n > 1 else times[:, None]
    return A if source.draw_boolean(0.8) else A[:, ::-1]


def build_repeated_rows(source: RandomSource, m: int, n: int) -> Array:
    """Return replicated observations: in runs, in cycles, or unevenly."""
    distinct_count = min(m, source.choose((1, n, n + 1, 2 * n, max(n - 1, 1), max(m // 2, 1))))
    rows = np.arange(m)
    uneven = np.maximum(rows - (m - distinct_count), 0)
    scattered = source.draw_naturals(distinct_count, m)
    indices = source.choose((rows % distinct_count, rows * distinct_count // m, uneven, scattered))
    return np.asarray(source.draw_entries(distinct_count, n)[indices.astype(int)])


def build_stiff_weights(source: RandomSource, m: int, n: int) -> Array:
    """Return a few rows that are weighted far above the rest, or the rows of a ridge penalty."""
    A = source.draw_entries(m, n)
    if m > n and source.draw_boolean(0.3):
        penalty = np.eye(n) * source.choose((1, 3, source.draw_epsilon()))
        A[source.choose((slice(-n, None), slice(n)))] = penalty
    else:
        for _ in range(source.draw_integer(1, min(n, 4))):
            heavy_row = source.draw_entries(n) * source.draw_mask(0.8, n) / source.draw_epsilon()
            A[source.draw_index(m)] = heavy_row
    return A


def build_network(source: RandomSource, m: int, n: int) -> Array:
    """Return the incidence matrix of a graph, anchored or not, or its Laplacian."""
    if is_nearly_square(m, n) and source.draw_boolean(0.4):
        k = min(m, n)
        edges = np.triu(source.draw_naturals(source.choose((2, 9)), k, k), 1) + np.eye(k, k=1)
        edges += edges.T if source.draw_boolean(0.8) else np.tril(source.draw_naturals(2, k, k), -1)
        return np.asarray(np.diag(edges.sum(axis=1)) - edges)
    rows, is_cycle = np.arange(m), source.draw_boolean(0.4)
    steps = 1 if is_cycle else 1 + source.draw_naturals(max(n - 1, 1), m).astype(int)
    A = np.zeros((m, n))
    A[rows, rows % n] = 1
    A[rows, (rows + steps) % n] -= 1
    if source.draw_boolean(0.5):
        A[source.draw_index(m)] = np.eye(1, n)
    return A


def build_grid_points(source: RandomSource, m: int) -> Array:
    """Return m evenly spaced points: whole numbers from some origin, or within [-1, 1]."""
    origin = source.choose((0, 1, -(m // 2), _YEAR))
    step = 1 if source.dtype == "int64" else source.choose((1, 1, 0.1, 1 / m, 2 / m))
    return np.asarray((origin + np.arange(m, dtype=float)) * step)


def build_even_grid(source: RandomSource, m: int, n: int) -> Array:
    """Return a polynomial trend in evenly spaced t, and seasonal indicators."""
    term_count = min(n, source.draw_integer(2, 4))
    trend = np.vander(build_grid_points(source, m), term_count, increasing=True)
    seasons = np.arange(m) % (n - term_count + 1)
    return np.hstack([trend, seasons[:, None] == np.arange(1, n - term_count + 1)])
