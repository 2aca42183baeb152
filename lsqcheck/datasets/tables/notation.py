"""The syntax of one number."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from lsqcheck.datasets.errors import TableError, quote_text
from lsqcheck.datasets.limits import MAX_DIGITS, MAX_EXPONENT
from lsqcheck.errors import UsageError
from lsqcheck_oracle import ComplexFraction

_THOUSANDS_SEPARATORS = " '’\u00a0\u2009\u202f"
# As East Asian keyboards type them. NFKC would also turn 10² into 102.
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789+-.,eE"}
_NON_FINITE = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|none|#n/a", re.IGNORECASE)
# How R, pandas, Excel, SQL, SAS and Stata write a missing value.
_MISSING = re.compile(r"|\.|nan|<?n/?a>?|null|none|#n/a", re.IGNORECASE)
_RATIO = re.compile(r"([+-]?\d+)//?(\d*[1-9]\d*)")
_UNSIGNED = r"\.?\d[\d.]*(?:[eEdD][-+]?\d+)?"
_COMPLEX = re.compile(rf"\(?(?:([-+]?{_UNSIGNED}) ?(?=[-+]))?\+?(-?) ?({_UNSIGNED})(?:[ij]|im)\)?")


def _compile_grammar(mark: str, separators: str) -> re.Pattern[str]:
    """Return the pattern of a real number with this decimal mark and thousands separators."""
    grouped = rf"[1-9]\d{{0,2}}(?P<separator>[{separators}])\d{{3}}(?:(?P=separator)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?=[{mark}]?\d)(?P<whole>\d*|{grouped})"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eEdD](?P<exponent>[-+−]?\d+))?(?<!,)"
    )


_GRAMMARS = {
    ".": _compile_grammar(".", "," + _THOUSANDS_SEPARATORS),
    ",": _compile_grammar(",", "." + _THOUSANDS_SEPARATORS),
    None: _compile_grammar(".", _THOUSANDS_SEPARATORS),
}
_NUMERIC_PATTERNS = _GRAMMARS["."], _GRAMMARS[","], _NON_FINITE, _RATIO, _COMPLEX


@dataclass(frozen=True)
class Notation:
    """The syntax of the numbers in one file."""

    decimal: str | None = None
    """The decimal mark. None, for an unknown one, accepts a point but no thousands commas."""
    algebraic: bool = False
    """Whether 1/3 and 1+2i are numbers. In a table of observations they are dates and codes."""

    def parse_number(self, text: str) -> Fraction | ComplexFraction:
        """Return the exact value of `text`. A ValueError's message continues "the cell ..."."""
        if len(text) > MAX_DIGITS:
            raise ValueError(f"is longer than the limit of {MAX_DIGITS:,} digits")
        text = text.translate(_FULL_WIDTH)
        if self.algebraic and (ratio := _RATIO.fullmatch(text)):
            return Fraction(int(ratio[1]), int(ratio[2]))
        if self.algebraic and (parts := _COMPLEX.fullmatch(text)):
            real, imag = parts[1] or "0", parts[2] + parts[3]
            return ComplexFraction(self._parse_real(real), self._parse_real(imag))
        return self._parse_real(text)

    def _parse_real(self, text: str) -> Fraction:
        """Return the exact value of the decimal number `text`, or raise ValueError."""
        match = _GRAMMARS[self.decimal].fullmatch(text)
        if not match:
            raise ValueError(_explain_non_number(text))
        exponent = int((match["exponent"] or "0").replace("−", "-"))
        if abs(exponent) > MAX_EXPONENT:
            raise ValueError(f"has an exponent past the limit of ±{MAX_EXPONENT:,}")
        fraction = match["fraction"] or ""
        mantissa = int(match["whole"].replace(match["separator"] or " ", "") + fraction)
        if match["sign"] not in ("", "+"):
            mantissa = -mantissa
        exponent -= len(fraction)
        return Fraction(mantissa * 10 ** max(exponent, 0), 10 ** max(-exponent, 0))


def _explain_non_number(text: str) -> str:
    """Return why a cell is not a number, as the end of a sentence."""
    if list_decimal_marks(text):
        return "has another decimal mark than the rows above"
    if not text:
        return "is empty"
    if text.startswith("="):
        return "is a formula with no saved value"
    return "is not a finite number" if _NON_FINITE.fullmatch(text) else "is not a number"


def list_decimal_marks(text: str) -> list[str]:
    """Return the decimal marks under which `text` is a number."""
    return [mark for mark in ".," if _GRAMMARS[mark].fullmatch(text.translate(_FULL_WIDTH))]


def is_numeric(text: str) -> bool:
    """Return True if `text` is a number in some notation, or a missing value such as NA."""
    text = text.translate(_FULL_WIDTH)
    return len(text) <= MAX_DIGITS and any(pattern.fullmatch(text) for pattern in _NUMERIC_PATTERNS)


def is_missing(text: str) -> bool:
    """Return True if `text` is empty, or a marker of a missing value such as NA."""
    return bool(_MISSING.fullmatch(text))


def detect_decimal_mark(cells: Iterable[tuple[str, str]], *, assume_point: bool) -> str | None:
    """Return the decimal mark that the (location, text) pairs prove, if any.

    1,234 and 1.234 prove nothing. With no proof they are an error, the latter unless
    `assume_point` is true.
    """
    proofs: dict[str, str] = {}
    ambiguous_cell = None
    for location, text in cells:
        marks = list_decimal_marks(text)
        if len(marks) == 1:
            proofs.setdefault(marks[0], f"{quote_text(text)} in {location}")
        elif marks and ("," in text or ("." in text and not assume_point)):
            ambiguous_cell = ambiguous_cell or f"{location}: {quote_text(text)}"
    if len(proofs) == 2:
        raise UsageError(f"{proofs[',']} and {proofs['.']} differ in their decimal mark; use one")
    if ambiguous_cell and not proofs:
        raise TableError(
            f"{ambiguous_cell} may have a decimal mark or a thousands separator",
            "pass --decimal . or --decimal ,",
        )
    return next(iter(proofs), None)
