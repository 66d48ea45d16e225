"""What `--follow` needs of the terminal and the clock: a live table, a pace, and Ctrl-C."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live

from anyreg.cli.output import Format, show

if TYPE_CHECKING:
    from anyreg import Table


class Pace:
    """Runs a job when called, but `seconds` apart and for at most a fifth of the time."""

    def __init__(self, job: Callable[[], object], seconds: float) -> None:
        self._job, self._seconds, self._due = job, seconds, float("-inf")

    def __call__(self) -> None:
        if (start := monotonic()) >= self._due:
            self._job()
            end = monotonic()
            self._due = end + max(self._seconds, 4 * (end - start))


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that they interrupt no update and no save."""
    received: list[int] = []
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda number, _: received.append(number))
            stack.callback(signal.signal, number, previous)
        yield received


@contextmanager
def display(format: Format) -> Iterator[Callable[["Table"], None]]:
    """Give a function that redraws a table in a terminal, and otherwise prints a JSON line."""
    if format != "table" or not sys.stdout.isatty():
        yield lambda table: print(table.to_json(), flush=True)
        return
    shown: list[Table] = []

    def redraw(table: "Table") -> None:
        shown[:] = [table]
        live.update(table, refresh=True)

    try:
        with Live(console=Console(), auto_refresh=False, transient=True) as live:
            yield redraw
    finally:
        for table in shown:  # in full, since a live table is cut to the screen's height
            show(table, format)
