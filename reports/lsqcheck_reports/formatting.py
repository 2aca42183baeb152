"""Numbers, tables and users' text as plain text.

Exact numbers are rounded once, by Decimal, which is bound neither by the range of floats nor by the
limit on str(int).
"""

import math
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Any, Literal

import numpy as np

FLOAT_DIGITS = 17
NON_FINITE_TEXTS = ("inf", "-inf", "nan", "-nan")
MAX_LISTED_ENTRIES = 8

# Decimal(int) takes quadratic time, so a longer denominator is divided out in integers first.
_MAX_EXTRA_DENOMINATOR_BITS = 1000
_GUARD_DIGITS = 3
# The decimal exponents that are written without an "e".
_MIN_FIXED_EXPONENT, _MAX_FIXED_EXPONENT = -4, 16
_MIN_DISTINCT_DIGITS = 4
_MAX_FRACTION_LENGTH = 15


def round_to_decimal(value: Fraction, digits: int | None) -> Decimal:
    """Round `value` to `digits` significant digits; for None, to the repr of the nearest float.

    Trailing zeros are dropped only if the result is exact.
    """
    if digits is None and sys.float_info.min <= abs(value) <= sys.float_info.max:
        return Decimal(repr(float(value)))
    context = Context(prec=digits or FLOAT_DIGITS, Emin=MIN_EMIN, Emax=MAX_EMAX)
    numerator, denominator = value.as_integer_ratio()
    if denominator.bit_length() > 4 * context.prec + _MAX_EXTRA_DENOMINATOR_BITS:
        shift = context.prec + _GUARD_DIGITS - int(_estimate_log10(value))
        quotient, remainder = divmod(
            numerator * 10 ** max(shift, 0), denominator * 10 ** max(-shift, 0)
        )
        if remainder:  # Any point strictly between two integers rounds as the exact quotient does.
            return context.scaleb(Decimal(10 * quotient + 5), -shift - 1)
    return context.divide(numerator, denominator)


def round_square_root(square: Fraction, digits: int | None) -> Decimal:
    """Return the square root of `square`, rounded as by `round_to_decimal`."""
    shift = (digits or 4 * FLOAT_DIGITS) + _GUARD_DIGITS - int(_estimate_log10(square) / 2)
    scale = Fraction(10) ** shift
    floor = math.isqrt(int(square * scale**2))
    # Past the last digit kept, any point strictly between two integers rounds as the root does.
    root = Fraction(floor) if floor**2 == square * scale**2 else floor + Fraction(1, 2)
    return round_to_decimal(root / scale, digits)


def _estimate_log10(value: Fraction) -> float:
    """Return log10 of the magnitude of `value`, estimated from bit lengths to within 0.31."""
    return (value.numerator.bit_length() - value.denominator.bit_length()) * math.log10(2)


def format_fraction(value: Fraction) -> str:
    """Return "p/q", or "p" for an integer, with any number of digits."""
    numerator, denominator = Decimal(value.numerator), Decimal(value.denominator)
    return f"{numerator}" if denominator == 1 else f"{numerator}/{denominator}"


def parse_exact(entry: float | str) -> Fraction | float:
    """Return the exact value of a number, a decimal or "p/q"; NaN and infinity stay floats."""
    if entry in NON_FINITE_TEXTS:
        return float(entry)
    if isinstance(entry, str) and "/" in entry:
        numerator, denominator = map(Decimal, entry.split("/"))
        return Fraction(numerator) / Fraction(denominator)
    return Fraction(Decimal(entry))


def format_decimal(value: Any, digits: int) -> str:
    """Format any real or complex number with up to `digits` significant digits."""
    if value.imag:
        imag = format_decimal(value.imag, digits)
        return f"{format_decimal(value.real, digits)}{'' if imag.startswith('-') else '+'}{imag}j"
    real = value.real.item() if isinstance(value.real, np.generic) else value.real
    if isinstance(real, float) and not math.isfinite(real):
        return str(real)
    number = round_to_decimal(Fraction(real), digits)
    is_fixed = _MIN_FIXED_EXPONENT <= number.adjusted() <= min(digits, _MAX_FIXED_EXPONENT)
    mantissa, marker, exponent = format(number, "f" if is_fixed else "e").partition("e")
    if "." in mantissa:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return mantissa + marker + exponent


def encode_exact(value: Any, is_complex: bool, max_bits: float, digits: int) -> str | list[str]:
    """Return an exact number as "p/q" if that fits `max_bits`, else rounded to `digits` digits.

    A complex number becomes a list of its two parts.
    """
    if is_complex:
        parts = value.real, value.imag
        return [str(encode_exact(part, False, max_bits, digits)) for part in parts]
    if value.numerator.bit_length() + value.denominator.bit_length() <= max_bits:
        return format_fraction(value)
    return format_decimal(value, digits)


def format_distinct_pair(first: Any, second: Any, max_digits: int) -> tuple[str, str]:
    """Format two numbers with one digit more than it takes for them to differ."""
    for digits in range(_MIN_DISTINCT_DIGITS, max_digits + 1):
        if format_decimal(first, digits - 1) != format_decimal(second, digits - 1):
            break
    else:
        digits = _MIN_DISTINCT_DIGITS
    return format_decimal(first, digits), format_decimal(second, digits)


def format_entry(entry: Any, digits: int = FLOAT_DIGITS) -> str:
    """Format a stored entry for display: a number, exact text, or a [real, imaginary] pair."""
    if isinstance(entry, list):
        return _join_complex_parts(*(format_entry(part, digits) for part in entry))
    if isinstance(entry, str):
        is_short = len(entry) <= _MAX_FRACTION_LENGTH
        return entry if is_short else format_decimal(parse_exact(entry), digits)
    text = repr(entry) if digits >= FLOAT_DIGITS else f"{entry:.{digits}g}"
    return text.removesuffix(".0")


def _join_complex_parts(real: str, imag: str) -> str:
    """Return the text of a complex number, without a part that is zero."""
    sign, magnitude = "-" if imag.startswith("-") else "+", imag.removeprefix("-")
    if magnitude == "0":
        return real
    imag = f"{sign}({magnitude})j" if "/" in magnitude else f"{sign}{magnitude}j"
    return imag.removeprefix("+") if real in ("0", "-0") else real + imag


def format_vector(
    entries: Sequence[Any], digits: int = FLOAT_DIGITS, max_entries: int = MAX_LISTED_ENTRIES
) -> str:
    """Format the first `max_entries` stored entries as a list."""
    texts = [format_entry(entry, digits) for entry in entries[:max_entries]]
    if len(entries) > max_entries:
        texts.append("…")
    return f"[{', '.join(texts)}]"


def format_two_digits(value: float) -> str:
    """Round `value` to two significant digits, and write it without an exponent up to 1e6."""
    return f"{float(f'{value:.2g}'):g}"


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, as in "1 row" or "1,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def escape_control_characters(text: object) -> str:
    """Return `text` on one line, with an escape sequence for each unprintable character."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def join_command(arguments: Iterable[str]) -> str:
    """Return `arguments` as a command to type into this system's shell."""
    if sys.platform == "win32":
        return subprocess.list2cmdline(arguments)
    return shlex.join(arguments)


def format_table(
    rows: Sequence[Sequence[str]], justify: Literal["left", "right"] = "right"
) -> list[str]:
    """Return the lines of a table. `justify` aligns all columns but the first, which is left."""
    from rich.console import Console  # Workers import this module, and need not load Rich.
    from rich.table import Column, Table
    from rich.text import Text

    if not rows:
        return []
    columns = [Column(justify=justify if index else "left") for index in range(len(rows[0]))]
    table = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
