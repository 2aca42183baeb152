"""Limits on the input that is read or solved, checked before memory is allocated for it."""

import math

from lsqcheck.datasets.dataset import Dataset
from lsqcheck.datasets.exact import ExactMatrix, estimate_column_digits, get_shape
from lsqcheck.errors import UsageError

# Wide enough for quadruple precision, and for every float64 written out in full.
MAX_EXPONENT = 5_000
MAX_DIGITS = 4_000
_MAX_COLUMNS = 5_000
_MAX_ENTRIES = 100_000_000
_MAX_TOTAL_DIGITS = 40 * _MAX_ENTRIES
_MAX_DEGREE = 100
_MAX_EMPTY_CELLS = 3_000_000
_SPARSE_DENSITY = 0.01
_MAX_SPARSE_ENTRIES = 25_000_000
_MAX_COMPLEX_SPARSE_ENTRIES = 4_000_000
_MAX_UNKNOWNS = 1_000
_MAX_COEFFICIENTS = 250_000
# The length of a typical column's entries, over their common denominator.
_TYPICAL_DIGITS = 60
_MAX_EXTRA_DIGITS = 750_000  # About three seconds of work.


def _check_limit(count: float, limit: int, noun: str, advice: str) -> None:
    """Raise UsageError if `count`, a number of `noun`, exceeds `limit`."""
    if count > limit:
        raise UsageError(f"{math.ceil(count):,} {noun} are past the limit of {limit:,}; {advice}")


def check_size(row_count: int, column_count: int) -> None:
    """Raise UsageError if a dense matrix of this shape is too large to read."""
    _check_limit(column_count, _MAX_COLUMNS, "columns", "use fewer")
    noun = "entries, zeros included,"
    _check_limit(row_count * column_count, _MAX_ENTRIES, noun, "use fewer rows or columns")


def check_total_digits(digit_count: float) -> None:
    """Raise UsageError if the exact entries of a matrix need too much memory.

    One tiny entry lengthens all of its column, since they share a denominator.
    """
    advice = "use fewer rows, or look for entries with extreme exponents"
    _check_limit(digit_count, _MAX_TOTAL_DIGITS, "digits in the exact entries", advice)


def check_sparse_size(entry_count: int, stored_count: int, *, is_complex: bool = False) -> None:
    """Raise UsageError if a very sparse matrix is too large to convert to a dense one."""
    if stored_count < _SPARSE_DENSITY * entry_count:
        limit = _MAX_COMPLEX_SPARSE_ENTRIES if is_complex else _MAX_SPARSE_ENTRIES
        noun = f"entries, of which under {_SPARSE_DENSITY:.0%} are stored,"
        _check_limit(entry_count, limit, noun, "use fewer rows or columns")


def check_empty_cells(last_row: int, last_column: int, filled_count: int) -> None:
    """Raise UsageError if a sheet has too many empty cells up to its furthest filled one."""
    noun = f"empty cells, out to row {last_row:,} and column {last_column:,},"
    advice = "clear the cells outside the table, or save it as .csv"
    _check_limit(last_row * last_column - filled_count, _MAX_EMPTY_CELLS, noun, advice)


def check_degree(row_count: int, abscissa_digits: float, degree: int) -> None:
    """Raise UsageError if the exact powers of the abscissae up to `degree` are too large."""
    _check_limit(degree, _MAX_DEGREE, "powers", "lower the --degree")
    check_size(row_count, degree)
    check_total_digits(row_count * abscissa_digits * degree**2 / 2)


def check_solution_cost(A: ExactMatrix, dataset: Dataset) -> None:
    """Raise UsageError if the exact solution would take too long, unless the user allows that.

    `A` is the dataset's, less any rows and columns that need not be solved for. A coefficient is
    about as long as all the columns together, each with the weights and the ridge.
    """
    (row_count, column_count), keywords = get_shape(A), dataset.keywords
    is_constrained = bool(keywords.keys() & {"nonnegative", "lower", "upper", "C"})
    unknown_count = column_count if is_constrained else min(row_count, column_count)
    advice = "use fewer, or pass --allow-slow"
    _check_limit(unknown_count, _MAX_UNKNOWNS, "unknowns to solve for exactly", advice)

    coefficient_count = dataset.shape[1] * get_shape(dataset.b)[1]
    advice = "use fewer right-hand sides, or pass --allow-slow"
    _check_limit(coefficient_count, _MAX_COEFFICIENTS, "coefficients", advice)

    lengths = sorted(estimate_column_digits(A))[-unknown_count:]
    lengths.append(max(estimate_column_digits(dataset.b)))
    shared_length = 0.0
    if "ridge" in keywords:
        shared_length += math.log10(max(keywords["ridge"].as_integer_ratio()))
    if dataset.weights is not None:
        shared_length += sum(estimate_column_digits(dataset.weights))
    extra_length = sum(lengths) + shared_length * unknown_count - _TYPICAL_DIGITS * len(lengths)
    advice = "look for entries of extreme size, or pass --allow-slow"
    noun = "extra digits in the exact solution"
    _check_limit(column_count * extra_length, _MAX_EXTRA_DIGITS, noun, advice)
