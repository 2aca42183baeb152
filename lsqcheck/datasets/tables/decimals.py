"""Parse many plain decimals at once, exactly.

A finite automaton takes one character of every cell at each step, so the work is done by NumPy.
What it does not accept is left to `Notation.parse_number`, which defines a number.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CELL_BYTES = 32
_UINT64_DIGITS = 19
_MAX_EXPONENT_DIGITS = 3

# The two states that follow a digit of the mantissa come first, so that one comparison finds both.
_WHOLE, _FRACTION, _START, _SIGN, _BARE_MARK, _MARK, _E, _E_SIGN, _E_MINUS = range(9)
_EXPONENT, _END, _REJECTED = range(9, 12)


class Decimals(NamedTuple):
    """Arrays of numbers equal to sign · mantissa · 10^exponent."""

    sign: NDArray[np.int8]
    mantissa: NDArray[np.uint64]
    exponent: NDArray[np.int16]


@cache
def _build_transitions(mark: str) -> NDArray[np.uint8]:
    """Return the automaton's next state, indexed by 256 · state + character."""
    digit, e, end = "0123456789", "eEdD", "\0"
    transitions = {
        _START: {digit: _WHOLE, "+-": _SIGN, mark: _BARE_MARK},
        _SIGN: {digit: _WHOLE, mark: _BARE_MARK},
        _WHOLE: {digit: _WHOLE, mark: _MARK if mark == "." else _BARE_MARK, e: _E, end: _END},
        _BARE_MARK: {digit: _FRACTION},
        _MARK: {digit: _FRACTION, e: _E, end: _END},
        _FRACTION: {digit: _FRACTION, e: _E, end: _END},
        _E: {digit: _EXPONENT, "+": _E_SIGN, "-": _E_MINUS},
        _E_SIGN: {digit: _EXPONENT},
        _E_MINUS: {digit: _EXPONENT},
        _EXPONENT: {digit: _EXPONENT, end: _END},
        _END: {end: _END},
    }
    table = np.full((_REJECTED + 1, 256), _REJECTED, dtype=np.uint8)
    for state, targets in transitions.items():
        for characters, target in targets.items():
            table[state, list(characters.encode())] = target
    return table.ravel()


def parse_decimals(cells: NDArray[Any], mark: str) -> tuple[Decimals, NDArray[np.bool_]]:
    """Return the value of each byte string, and a mask of the unparsed ones, which are zero."""
    text = (
        np.ascontiguousarray(cells, dtype=f"S{CELL_BYTES}").view(np.uint8).reshape(-1, CELL_BYTES)
    )
    state = np.full(len(text), _START, dtype=np.uint8)
    mantissa = np.zeros(len(text), dtype=np.uint64)
    exponent = np.zeros(len(text), dtype=np.int16)
    significant_digits, fraction_digits, exponent_digits = np.zeros((3, len(text)), np.uint8)
    nonzero, exponent_is_negative = np.zeros((2, len(text)), dtype=bool)
    max_length = int(np.strings.str_len(text.view(f"S{CELL_BYTES}")).max(initial=0))
    for characters in np.ascontiguousarray(text[:, : max_length + 1].T):
        state = _build_transitions(mark).take(state.astype(np.uint16) << 8 | characters)
        digit = characters - np.uint8(ord("0"))
        in_mantissa = state <= _FRACTION
        _append_digit(mantissa, digit, in_mantissa)
        nonzero |= in_mantissa & (digit != 0)
        significant_digits += in_mantissa & nonzero
        fraction_digits += state == _FRACTION
        exponent_is_negative |= state == _E_MINUS
        if (in_exponent := state == _EXPONENT).any():
            _append_digit(exponent, digit, in_exponent)
            exponent_digits += in_exponent
    unparsed = state != _END
    unparsed |= (significant_digits > _UINT64_DIGITS) | (exponent_digits > _MAX_EXPONENT_DIGITS)
    mantissa[unparsed] = 0
    exponent = (np.where(exponent_is_negative, -exponent, exponent) - fraction_digits) * (
        mantissa != 0
    )
    sign = 1 - 2 * (text[:, 0] == ord("-")).astype(np.int8)
    decimals = Decimals._make(part.reshape(cells.shape) for part in (sign, mantissa, exponent))
    return decimals, unparsed.reshape(cells.shape)


def _append_digit(numbers: NDArray[Any], digit: NDArray[Any], where: NDArray[np.bool_]) -> None:
    """Set `numbers` to 10 · numbers + digit, in place, where the mask is true."""
    # Plain arithmetic is several times faster than a masked operation.
    numbers *= where * np.uint8(9) + np.uint8(1)
    numbers += digit * where
