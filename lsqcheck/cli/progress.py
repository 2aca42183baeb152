"""Progress on stderr: a bar on a terminal, or a few plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

_MIN_LOG_INTERVAL_SECONDS = 5
# The interval between log lines grows with the elapsed time, so that a long run's log stays short.
_LOG_INTERVAL_FRACTION = 0.2


class ProgressBar(Progress):
    """A context manager that is called with the completed and total amounts. Silent in a log."""

    def __init__(self, stage: str = "reading", counter: ProgressColumn | None = None) -> None:
        """Create a transient bar labelled `stage` on stderr, hidden unless that is interactive."""
        console = Console(stderr=True)
        console.quiet = not console.is_interactive
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            counter or TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._task = self.add_task(stage, total=None)

    def __call__(self, completed: int, total: int, stage: str | None = None) -> None:
        """Show `completed` of `total`, and set the label to `stage` unless that is None."""
        self.update(self._task, completed=completed, total=total, description=stage)

    def start_indeterminate_stage(self, stage: str) -> None:
        """Show a stage whose length is not known."""
        self.remove_task(self._task)
        self._task = self.add_task(stage, total=None)


@contextmanager
def show_campaign_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback that displays a stage, with its completed and total case counts."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _ProgressLog(console)
        return
    with ProgressBar("starting", MofNCompleteColumn()) as bar:
        yield lambda stage, completed, total: bar(completed, total, stage)


class _ProgressLog:
    """Prints a campaign's progress as occasional lines."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._start_time = self._last_line_time = time.monotonic()

    def __call__(self, stage: str, completed: int, total: int) -> None:
        """Print a progress line, at most once per interval, which grows with the elapsed time."""
        now = time.monotonic()
        interval = max(_MIN_LOG_INTERVAL_SECONDS, (now - self._start_time) * _LOG_INTERVAL_FRACTION)
        if now - self._last_line_time >= interval:
            self._last_line_time = now
            self._console.out(f"{stage}: {completed:,} of {total:,} cases", highlight=False)
