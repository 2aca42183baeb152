"""Standard output and error that never raise, so that printing cannot end or change a run."""

import codecs
import errno
import io
import os
import sys
import unicodedata
from typing import Any

import click

_ERROR_HANDLER = "lsqcheck.transliterate"
# The ASCII spelling of each symbol in our output that a legacy encoding may lack.
_ASCII_SPELLINGS = {
    "ᵀ": "^T", "ᴴ": "^H", "⁺": "^+", "⁻": "^-", "¹": "1", "²": "^2", "ᵢ": "_i", "ᵏ": "^k",
    "✓": "ok", "✗": "x", "‖": "||", "×": "x", "·": "*", "−": "-", "–": "-", "—": "-",
    "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "→": "->", "⇔": "<=>", "√": "sqrt",
    "Σ": "sum", "σ": "sigma", "λ": "lambda", "κ": "kappa", "ε": "eps", "∞": "inf", "…": "...",
    "µ": "u", "“": '"', "”": '"', "≡": "=",
}  # fmt: skip
# A write to a pipe whose reader has exited fails with EPIPE, or under Windows with EINVAL.
_CLOSED_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL)


class _NonRaisingFile(io.FileIO):
    """Discards what it cannot write, and records the first error."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        """Write `data`. On OSError, store the first one in `error` and return `len(data)`."""
        try:
            return super().write(data)
        except OSError as error:
            self.error = self.error or error
            return len(data)


def protect_streams() -> None:
    """Make stdout and stderr survive write errors and characters outside their encoding.

    Redirected output is UTF-8, as in Python 3.15, unless PYTHONIOENCODING names an encoding.
    """
    codecs.register_error(_ERROR_HANDLER, _transliterate_characters)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        stream = getattr(sys, name)
        if stream is None:  # It was closed before the program began.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        elif stream.isatty():
            stream.reconfigure(errors=_ERROR_HANDLER)
            continue
        buffer = io.BufferedWriter(_NonRaisingFile(descriptor, "w", closefd=False))
        encoding = os.environ.get("PYTHONIOENCODING", "").partition(":")[0] or "utf-8"
        setattr(sys, name, io.TextIOWrapper(buffer, encoding, _ERROR_HANDLER, line_buffering=True))


def _transliterate_characters(error: UnicodeError) -> tuple[str, int]:
    """Return ASCII for the characters that `error` could not encode, as a codec error handler."""
    assert isinstance(error, UnicodeEncodeError)
    spellings = (
        _ASCII_SPELLINGS.get(character)
        or unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
        or character.encode("ascii", "backslashreplace").decode()
        for character in error.object[error.start : error.end]
    )
    return "".join(spellings), error.end


def get_output_error() -> OSError | None:
    """Return why standard output was not written, unless its reader exited, as `head` does."""
    sys.stdout.flush()
    file = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    error = file.error if isinstance(file, _NonRaisingFile) else None
    return error if error and error.errno not in _CLOSED_PIPE_ERRORS else None


def print_error(message: object) -> None:
    """Print `message` to stderr in one line."""
    from lsqcheck_reports.formatting import escape_control_characters

    click.echo(f"lsqcheck: {escape_control_characters(message)}", err=True)
