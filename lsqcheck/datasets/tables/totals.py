"""Detection of a row that holds the sums or means of the other rows, by its values alone.

Such a row is an error and is never dropped, because observations can add up by coincidence. A row
with a label of its own is more likely to be a summary, so less evidence is required of it.
"""

import math
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.errors import TableError
from lsqcheck.datasets.exact import ExactColumn, is_complex
from lsqcheck.datasets.tables.notation import Notation, is_numeric
from lsqcheck.datasets.tables.rows import Row
from lsqcheck.datasets.tables.table import Table

_MIN_TERM_COUNT = 3
# One column is evidence enough if it holds the exact sum of this many terms of one sign.
_CONCLUSIVE_TERM_COUNT = 5
# A summary that was computed in floating point and saved in full has this relative error.
_FLOAT_ERROR = Fraction(1, 10**12)
# A summary may be rounded, but a match that allows more than this fraction shows nothing.
_MAX_ROUNDING_FRACTION = Fraction(1, 100)


class _SummaryCandidate(NamedTuple):
    """One column's entry in a row, and the entries that it may summarise, all as numerators."""

    value: int
    terms: NDArray[Any]
    total: int
    skipped_total: Fraction
    """The sum of the column's numbers in the rows that --skip-rows removed."""

    def matches_sum_of_terms(self, *, allow_rounding: bool) -> bool:
        """Return True if `value` is the sum of `terms`, with or without `skipped_total`.

        The tolerance covers floating-point error and, if `allow_rounding`, rounded cells.
        """
        tolerance = abs(self.value) * _FLOAT_ERROR
        if allow_rounding:
            rounding_error = Fraction(math.isqrt(len(self.terms)))
            tolerance += min(rounding_error, abs(self.value) * _MAX_ROUNDING_FRACTION)
        totals = Fraction(self.total), self.total + self.skipped_total
        return any(abs(self.value - total) <= tolerance for total in totals)

    def matches_sum_conclusively(self) -> bool:
        """Return True if `value` is the sum of enough `terms` of one sign to rule out chance."""
        return bool(
            self.matches_sum_of_terms(allow_rounding=False)
            and np.count_nonzero(self.terms) >= _CONCLUSIVE_TERM_COUNT
            and not self.terms.min() < 0 < self.terms.max()
        )

    def matches_grand_total(self) -> bool:
        """Return True if the value is the sum of terms that are followed by their subtotals."""
        return self._replace(value=2 * self.value).matches_sum_of_terms(allow_rounding=False)

    def matches_mean_of_terms(self) -> bool:
        """Return True if `value` is the mean of `terms`, up to rounding of 1% of their range."""
        error = abs(self.value - Fraction(self.total, len(self.terms)))
        float_error = abs(self.value) * _FLOAT_ERROR
        if error > Fraction(1, 2) + float_error:
            return False
        return error <= float_error + self.get_term_range() * _MAX_ROUNDING_FRACTION

    def get_term_range(self) -> int:
        """Return the maximum of `terms` minus their minimum."""
        return int(self.terms.max()) - int(self.terms.min())


def reject_totals_row(table: Table, columns: dict[int, ExactColumn], notation: Notation) -> None:
    """Raise TableError if the first row, or one of the last, summarises the others in `columns`.

    In a matrix, only a labelled row is tested: there a sum of rows is a common rank deficiency.
    """
    if table.options.keep_totals or any(is_complex(c.numerators) for c in columns.values()):
        return
    row_count = len(next(iter(columns.values())).numerators)
    # Each candidate is a row, its index, and the slice of the rows that it would summarise.
    candidates = [
        (row, index, slice(index))
        for index, row in enumerate(table.last_rows, row_count - len(table.last_rows))
    ][::-1]
    candidates += [(row, 0, slice(1, row_count)) for row in table.structure.sample[:1]]
    totals = {j: _sum_exactly(column.numerators) for j, column in columns.items()}
    skipped_totals = {
        j: _sum_skipped_cells(table, j, notation) * column.denominator
        for j, column in columns.items()
    }
    for row, index, term_rows in candidates:
        is_labelled = _has_unique_label(table, row)
        if not is_labelled and table.options.response is None:
            continue
        entries = []
        for j, (numerators, *_) in columns.items():
            terms = numerators[term_rows]
            outside = [*numerators[: term_rows.start or 0], *numerators[term_rows.stop :]]
            total = totals[j] - sum(map(int, outside))
            entries.append(
                _SummaryCandidate(int(numerators[index]), terms, total, skipped_totals[j])
            )
        is_last = index == row_count - 1
        if summary := _classify_row(entries, is_labelled=is_labelled, is_last=is_last):
            raise TableError(
                f"row {row.number} is ambiguous: it holds the {summary} of the rows "
                f"{'above' if index else 'below'} it",
                f"pass --skip-rows {row.number} if it is a summary, or --keep-totals if it is data",
            )


def _classify_row(entries: list[_SummaryCandidate], *, is_labelled: bool, is_last: bool) -> str:
    """Return the kind of summary that a row holds, in the plural, or "" if it holds none."""
    term_count = len(entries[0].terms)
    is_strong_candidate = is_labelled and len(entries) > 1
    if term_count < (2 if is_strong_candidate and is_last else _MIN_TERM_COUNT):
        return ""
    if any(entry.matches_sum_conclusively() for entry in entries):
        return "sums"
    if all(entry.matches_sum_of_terms(allow_rounding=is_labelled) for entry in entries):
        # A copy of the only nonzero row is also its sum.
        return "sums" if any(np.count_nonzero(entry.terms) > 1 for entry in entries) else ""
    if not is_strong_candidate or term_count < _MIN_TERM_COUNT:
        return ""
    if all(entry.matches_grand_total() and entry.value for entry in entries):
        return "totals, after subtotals that must be skipped too,"
    if all(
        entry.matches_mean_of_terms() or entry.matches_sum_of_terms(allow_rounding=True)
        for entry in entries
    ):
        return "means or sums" if sum(entry.get_term_range() > 0 for entry in entries) > 1 else ""
    return ""


def _has_unique_label(table: Table, row: Row) -> bool:
    """Return True if `row` has a text or empty cell that no other sampled row has there."""
    others = [other.cells for other in table.structure.sample if other.number != row.number]
    return any(
        not is_numeric(cell) and all(cells[j : j + 1] != [cell] for cells in others)
        for j, cell in enumerate(row.cells[: table.width])
    )


def _sum_exactly(integers: NDArray[Any]) -> int:
    """Return the sum of `integers`, in int64 if that cannot overflow."""
    fits_int64 = integers.dtype != object and int(np.abs(integers).max()) * len(integers) < 2**63
    return int(integers.sum(dtype=np.int64 if fits_int64 else object))


def _sum_skipped_cells(table: Table, column: int, notation: Notation) -> Fraction:
    """Return the sum of the numbers in the skipped rows of `column`, which a total includes."""
    total = Fraction(0)
    for row in table.skipped_rows:
        with suppress(ValueError, IndexError):
            total += notation.parse_number(row.cells[column]).real
    return total
