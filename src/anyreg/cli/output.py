"""Where results go: tables to standard output, notices to standard error, plots to files."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rich.console import Console

from anyreg.errors import OptionError
from anyreg.report.escape import visible

if TYPE_CHECKING:
    from anyreg.report.table import Table

Format = Literal["table", "json", "csv"]
PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def notify(*messages: str) -> None:
    """Write messages to standard error."""
    for message in messages:
        print(*map(visible, message.split("\n")), sep="\n", file=sys.stderr)


def show(table: "Table", format: Format) -> None:
    """Print a table. Words that a format has no place for, or buries, go to standard error."""
    if format == "json":
        print(table.to_json())
        notify(*table.notes)
    elif format == "csv":
        print(table.to_csv(), end="")
        notify(table.guarantee, *table.notes)
    elif sys.stdout.isatty():
        Console().print(table)
    else:
        print(table)


def check_plot_file(file: Path) -> None:
    """Refuse a file that a plot cannot be saved to, before any time is spent on reading."""
    if file.suffix.lower() not in PLOT_SUFFIXES:
        raise OptionError(f"--plot {file}: the name must end in one of {', '.join(PLOT_SUFFIXES)}.")
    if not os.path.isdir(file.parent):
        raise OptionError(f"--plot {file}: there is no folder {file.parent}.")
    if os.path.isdir(file) or not os.access(file if os.path.exists(file) else file.parent, os.W_OK):
        raise OptionError(f"--plot {file}: cannot write a file there.")


def save_plot(table: "Table", file: Path) -> None:
    """Draw a table and save the picture."""
    try:
        table.plot().savefig(file, dpi=150)
    except OSError as error:
        raise OptionError(f"--plot {file}: {error.strerror}.") from error
