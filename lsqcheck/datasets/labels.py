"""Matching the labels of a saved answer to the columns of its problem."""

import re
from collections.abc import Callable, Sequence

from lsqcheck.datasets.dataset import INTERCEPT, get_default_column_name
from lsqcheck.datasets.errors import quote_names
from lsqcheck.datasets.tables.rows import normalize_name
from lsqcheck.errors import UsageError

# As R, patsy, statsmodels, Stata and others label the intercept, without punctuation.
_INTERCEPT_KEYS = {"intercept", "const", "constant", "cons"}
# The wrappers in formula terms such as I(t^2) and C(soil)[T.clay].
_FORMULA_SYNTAX = re.compile(r"^(?:c|i|factor|as\.factor)\(|\[t\.")
# A label that only numbers a coefficient: 2, x2, beta_2 or b[2].
_NUMBERED_LABEL = re.compile(r"(\D*)(\d{1,9})\D?")


def match_labels(labels: Sequence[str], columns: Sequence[str]) -> dict[int, int]:
    """Return the index in `columns` that each label names, by the label's index.

    Exact matches come first, then those up to case and spacing, then those up to punctuation.
    """
    matches: dict[int, int] = {}
    key_functions: list[Callable[[str], str]] = [str, normalize_name, _get_term_key]
    for get_key in key_functions:
        matched_columns = set(matches.values())
        unmatched: dict[str, list[int]] = {}
        for j, column in enumerate(columns):
            if j not in matched_columns:
                unmatched.setdefault(get_key(column), []).append(j)
        for i, label in enumerate(labels):
            candidates = unmatched.get(get_key(label), [])
            # Columns with the very same name are matched in order.
            if i not in matches and len({columns[j] for j in candidates}) == 1:
                matches[i] = candidates.pop(0)
    return matches


def order_by_labels(labels: Sequence[str], columns: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the index of the label for each of `columns`, and notes on how they were matched.

    Raises UsageError unless every column has exactly one label.
    """
    matches = match_labels(labels, columns)
    notes = []
    if len(matches) < len(labels) == len(columns):
        positions = _match_by_position(labels, columns, matches)
        if positions and matches.items() <= positions.items():
            unknown = (label for i, label in enumerate(labels) if i not in matches)
            notes.append(f"matched the labels {quote_names(unknown)} by position")
            matches = positions
    if unknown_labels := [label for i, label in enumerate(labels) if i not in matches]:
        raise UsageError(
            f"the labels {quote_names(unknown_labels)} are repeated, or match none of the columns "
            f"{quote_names(columns)}; correct the labels, or --columns"
        )
    order = {j: i for i, j in matches.items()}
    if unlabelled := [column for j, column in enumerate(columns) if j not in order]:
        raise UsageError(
            f"no coefficient is labelled {quote_names(unlabelled)}; give 0 for a column that the "
            "fit left out, or correct --columns or --intercept"
        )
    indices = [order[j] for j in range(len(columns))]
    if indices != sorted(indices):
        notes.append("reordered the answer by its labels")
    return indices, notes


def _get_term_key(name: str) -> str:
    """Return a key that is equal for spellings of one term, such as soil=clay and soilclay."""
    key = re.sub(r"[\W_]", "", _FORMULA_SYNTAX.sub("", normalize_name(name)))
    return INTERCEPT if key in _INTERCEPT_KEYS else key


def _match_by_position(
    labels: Sequence[str], columns: Sequence[str], matches: dict[int, int]
) -> dict[int, int] | None:
    """Return the column for each label by position, or None if the labels should name columns.

    That is so for numbered labels, for a single predictor, and for columns without names.
    """
    intercept = {i: j for i, j in matches.items() if columns[j] == INTERCEPT}
    label_indices = [i for i in range(len(labels)) if i not in intercept]
    column_indices = [j for j in range(len(columns)) if j not in intercept.values()]
    numbered = {i: match for i in label_indices if (match := _NUMBERED_LABEL.fullmatch(labels[i]))}
    numbers = {i: int(match[2]) for i, match in numbered.items()}
    first = min(numbers.values(), default=0)
    is_numbered = (
        len({match[1] for match in numbered.values()}) == 1
        and first <= 2
        and sorted(numbers.values()) == list(range(first, first + len(label_indices)))
    )
    predictors = [column for column in columns if column != INTERCEPT]
    has_names = predictors != list(map(get_default_column_name, range(len(predictors))))
    if is_numbered:
        label_indices.sort(key=numbers.__getitem__)
    elif has_names and len(predictors) > 1:
        return None
    return intercept | dict(zip(label_indices, column_indices, strict=True))
