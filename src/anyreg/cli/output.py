"""Where results go: tables to standard output, notices to standard error, the rest to files."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rich.console import Console

from anyreg.errors import OptionError
from anyreg.report.escape import visible

if TYPE_CHECKING:
    from anyreg.report.table import Table

Format = Literal["table", "json", "csv"]


def notify(*messages: str) -> None:
    """Write messages to standard error."""
    for message in messages:
        print(*map(visible, message.split("\n")), sep="\n", file=sys.stderr)


def show(table: "Table", format: Format) -> None:
    """Print a table. Words that a format has no place for, or buries, go to standard error."""
    alerts = [f"Alert: {alert}" for alert in table.alerts]
    if format == "json":
        print(table.to_json())
        notify(*alerts, *table.notes)
    elif format == "csv":
        print(table.to_csv(), end="")
        notify(*alerts, table.guarantee, *table.notes)
    elif sys.stdout.isatty():
        Console().print(table)
    else:
        print(table)


def show_all(tables: Mapping[str, "Table"], format: Format) -> None:
    """The first as `show` does. The others follow it as text, or are further keys of its JSON."""
    (_, first), *others = tables.items()
    others = [
        (
            name,
            replace(one, guarantee="", alerts=[it for it in one.alerts if it not in first.alerts]),
        )
        for name, one in others
    ]
    if format == "json" and others:
        documents = {name: json.loads(one.to_json()) for name, one in others}
        print(json.dumps(json.loads(first.to_json()) | documents))
        notify(*(f"Alert: {alert}" for alert in first.alerts), *first.notes)
        return
    show(first, format)
    for _, table in others if format == "table" else ():
        print()
        show(table, format)


def check_file(flag: str, file: Path, suffixes: Sequence[str], source: str) -> None:
    """Refuse a file that cannot or must not be written, before any time is spent on reading."""
    exists = os.path.exists(file)
    if exists and os.path.exists(source) and os.path.samefile(file, source):
        raise OptionError(f"{flag} {file}: that would overwrite the input file.")
    if suffixes and file.suffix.lower() not in suffixes:
        raise OptionError(f"{flag} {file}: the name must end in one of {', '.join(suffixes)}.")
    if not os.path.isdir(file.parent):
        raise OptionError(f"{flag} {file}: there is no folder {file.parent}.")
    # A file is replaced by one that is written beside it.
    needed = [file] * exists + [file.resolve().parent] * (os.path.isfile(file) or not exists)
    if os.path.isdir(file) or not all(os.access(place, os.W_OK) for place in needed):
        raise OptionError(f"{flag} {file}: cannot write a file there.")
