"""The exception for a run that cannot start, and the warning for an undecided answer."""


class UsageError(ValueError):
    """A solver, file or option cannot be used. The message names the cause in one line."""


class UndecidedWarning(UserWarning):
    """No check failed, but the problem is too ill-conditioned to confirm the answer."""
