"""Loading a user's own Hypothesis strategy."""

from typing import Any

from hypothesis.strategies import SearchStrategy

from lsqcheck.errors import UsageError
from lsqcheck.worker.loading import import_object, split_target
from lsqcheck_properties.generation.user_strategy import UserStrategy


def load_strategy(target: str) -> UserStrategy:
    """Return the strategy that `target` names, as `module:name` or `file.py:name`."""
    if not all(split_target(target)):
        raise UsageError(f"--strategy must be module:name or file.py:name, not {target!r}")
    try:
        value = import_object(target)[0]
    except Exception as error:
        raise UsageError(f"cannot load the strategy {target}: {error}") from None
    return convert_to_strategy(value, target)


def convert_to_strategy(value: Any, name: str) -> UserStrategy:
    """Return `value` if it is a strategy, or the strategy that calling it returns."""
    try:
        value = value() if callable(value) else value
    except TypeError as error:
        raise UsageError(f"{name} must be a strategy, or need no arguments: {error}") from None
    if not isinstance(value, SearchStrategy):
        raise UsageError(f"{name} is a {type(value).__name__}, not a Hypothesis strategy")
    return value
