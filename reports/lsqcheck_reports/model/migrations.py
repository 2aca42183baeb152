"""Conversion of case files and reports of formats 1 and 2 to the current format."""

import math
import re
from contextlib import suppress
from typing import Any

Fields = dict[str, Any]

_CASE_KEYS_OF_FORMAT_1 = {
    *("format", "dtype", "layout", "A", "b", "before"),
    *("repeats", "symptom", "solver", "contract"),
}


def migrate_case(fields: Fields, version: int) -> Fields:
    """Return the fields of a case file; format 1 must not hold the arrays of a form."""
    # A reader of format 1 would skip such arrays, and so judge another problem.
    if version == 1 and (unknown_keys := fields.keys() - _CASE_KEYS_OF_FORMAT_1):
        raise ValueError(f"unknown key `{min(unknown_keys)}` in a file of format 1")
    return fields


def migrate_report(fields: Fields, version: int) -> Fields:
    """Return the fields of a report, with the values that its examples held only as text."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # The decoder names these.
        for finding in fields["findings"]:
            example = finding["example"]
            if version == 1:
                _add_timeout(example)
            example["expected"] = {
                check: _parse_expected_output(returned, exact, example.get("ranks"), check)
                for check, (returned, exact) in example["extras"].items()
            }
    return fields


def _add_timeout(example: Fields) -> None:
    """Set `waited` from the message of a call that timed out."""
    if match := re.match(r"no answer within ([\d.e+]+) s", example["message"]):
        example["waited"] = float(match[1])


def _parse_expected_output(
    returned_text: str, exact_text: str, ranks: list[int] | None, check: str
) -> Fields:
    """Return an `ExpectedOutput` for the texts of a wrong output.

    The judge's bound was not stored, so half of the largest recorded error takes its place.
    """
    if check == "rank" and ranks:
        min_rank, max_rank = ranks
        return {"exact": [max_rank], "below": [max_rank - min_rank], "above": [0]}
    returned, exact = (
        [float(entry) for entry in text.split(", ") if entry not in ("", "…")]
        for text in (returned_text, exact_text)
    )
    errors = [abs(first - second) for first, second in zip(returned, exact, strict=False)]
    bounds = [max(filter(math.isfinite, errors), default=0.0) / 2] * len(exact)
    return {
        "indices": list(range(len(exact))),
        "exact": [repr(entry) for entry in exact],
        "below": bounds,
        "above": bounds,
    }
