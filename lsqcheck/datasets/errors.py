"""Errors in users' files, each reported in one line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lsqcheck.errors import UsageError

NEGATIVE_WEIGHT = "is negative, which a weight cannot be; correct it"
_MAX_QUOTED_LENGTH = 40
_MAX_LISTED_NAMES = 20
_MAX_LIBRARY_MESSAGE_LENGTH = 120


class TableError(UsageError):
    """An error in a table. `advice` names the command-line option that resolves it."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause}; {advice}")
        self.cause, self.advice = cause, advice


def quote_text(text: str) -> str:
    """Return a user's text quoted, truncated and with control characters escaped."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = f"{text[: _MAX_QUOTED_LENGTH - 1]}…"
    return repr(text)


def quote_names(names: Iterable[str]) -> str:
    """Return the first few of `names`, quoted and separated by commas."""
    quoted = [quote_text(name) for name in names]
    if len(quoted) > _MAX_LISTED_NAMES:
        quoted[_MAX_LISTED_NAMES:] = ["…"]
    return ", ".join(quoted)


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Prefix `path` to the message of any UsageError or OSError raised in the block."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{path}: {error.cause}", error.advice) from error
    except (UsageError, OSError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def omit_option_advice() -> Iterator[None]:
    """Remove the advice from a TableError, for a file to which no option applies."""
    try:
        yield
    except TableError as error:
        raise UsageError(f"{error.cause}; correct the file") from error


@contextmanager
def translate_reader_errors(format_name: str, advice: str) -> Iterator[None]:
    """Raise UsageError for whichever exception a library raises on a corrupt file."""
    try:
        yield
    except UsageError, FileNotFoundError, IsADirectoryError, PermissionError:
        raise
    except Exception as error:
        reason = str(error)[:_MAX_LIBRARY_MESSAGE_LENGTH]
        raise UsageError(f"cannot be read as {format_name} ({reason}); {advice}") from error


@contextmanager
def translate_problem_errors() -> Iterator[None]:
    """Raise UsageError where the oracle or a form rejects the problem's data."""
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from error
    except OverflowError:
        raise UsageError("a number is too large for float64; rescale it") from None
