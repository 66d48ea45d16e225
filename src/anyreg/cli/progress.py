"""A progress bar for long reads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

# A bar for a shorter read would only flicker.
QUIET_SECONDS = 0.5


@contextmanager
def reading_progress() -> Iterator[Callable[[int, float | None], None]]:
    """Give a `progress` callback that draws on a terminal's standard error, after a moment."""
    bar = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("", total=None)
    show_from = monotonic() + QUIET_SECONDS

    def report(rows_read: int, fraction: float | None) -> None:
        total = None if fraction is None else 1
        bar.update(task, description=f"{rows_read:,} rows", completed=fraction, total=total)
        if not bar.live.is_started and fraction != 1 and monotonic() >= show_from:
            cleanup.enter_context(bar)

    with ExitStack() as cleanup:
        yield report if sys.stderr.isatty() else lambda rows_read, fraction: None
