"""Give a model the rows that it has not counted, from finished files or as they arrive."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from anyreg.errors import DataError
from anyreg.reading.cells import ColumnError, Source
from anyreg.reading.file import File
from anyreg.reading.following import Lines, arriving, look_ahead
from anyreg.reading.intake import Progress
from anyreg.reading.opening import UNPACKING_ERRORS, on_disk, unpacking
from anyreg.reading.resuming import FileCount, Fingerprint, NewRows, Record, blocks_of
from anyreg.reading.sources import open_bytes, open_source
from anyreg.reading.written import reading

# A followed file that lacks the columns after so many lines has no header coming.
_MOST_TITLE_LINES = 5


class Counting(Protocol):
    """A model, with a record of the files that it has read."""

    sources: list[Record]

    def update(self, data: object, *, progress: Progress | None = None) -> object: ...


@dataclass(frozen=True)
class Feeder:
    """Keeps `model.sources` in step with the model.

    With `overwritten`, a path that was read before may hold other rows now.
    """

    model: Counting
    notify: Callable[[str], object]
    overwritten: bool = False

    def add(self, file: File, progress: Progress | None = None) -> None:
        """Add one file's new rows. After an error, the model must not be saved."""
        with _on_disk(file) as stored:
            tally = self._tally(file, _sheet(stored))
            whole = _fingerprint(stored, tally)
            if not whole.size:
                self.notify(f"{tally.name} is empty: no new rows.")
                return
            tally.recognise(whole)
            if not tally.repeats(whole):
                with open_source(stored) as source:
                    self._update(source, tally, progress)
                tally.require_counted_rows()
                tally.record(whole)
        if notice := tally.notice():
            self.notify(notice)

    def follow(self, file: File, stopped: Callable[[], bool]) -> Iterator[None]:
        """Add rows as they come. Yields often, also when idle, at moments fit for saving."""
        tally, read, name = self._tally(file), Fingerprint(), os.path.expanduser(file.path)
        blocks, lines = arriving(name, stopped), Lines(tally.name)
        seen = _fingerprint(file, tally) if _is_stored(file) else tally.fingerprint()
        preamble, unheaded = b"", None

        def take(rows: bytes) -> None:
            nonlocal file, preamble, unheaded
            before, text = tally.rows, preamble + rows
            if not before:
                tally.recognise(seen)
                preamble = text  # until a row has come, the header may not have
            if rows.strip():
                try:
                    with open_bytes(text, file) as source:
                        self._update(source, tally)
                except ColumnError as error:
                    if before or text.count(b"\n") > _MOST_TITLE_LINES:
                        raise
                    self.notify(f"Waiting for a header. {error}")
                    unheaded = error
                else:
                    unheaded = None
                    if tally.rows:
                        file, lines.separator = source.settled, source.settled.separator
                        preamble = source.preamble or b""
            read.add(rows)
            tally.record(read)
            if before < max(tally.counted, 1) <= tally.rows and (notice := tally.notice()):
                self.notify(notice)

        for block in blocks if _is_stored(file) else look_ahead(blocks, seen):
            if stopped():
                break
            if rows := lines.add(block):
                take(rows)
            elif not block and _is_stored(file):
                tally.recognise(seen)
                tally.require_counted_rows(unfinished=bool(lines.waiting))
            yield
        if not stopped():  # Ctrl-C also ends a pipe's writer, perhaps in mid-line
            take(lines.waiting)
            tally.require_counted_rows()
            if unheaded:
                raise unheaded

    def _tally(self, file: File, sheet: object = None) -> FileCount:
        path = os.path.realpath(os.path.expanduser(file.path)) if _is_stored(file) else None
        return FileCount(self.model.sources, file, path, sheet, self.overwritten)

    def _update(self, source: Source, tally: FileCount, progress: Progress | None = None) -> None:
        rows = NewRows(source, tally)
        self.model.update(rows, progress=progress)
        rows.commit()


def _is_stored(file: File) -> bool:
    return file.path != "-" and os.path.isfile(os.path.expanduser(file.path))


def _sheet(file: File) -> object:
    """The title of the chosen sheet, which may have been given by its number."""
    if file.sheet is None:
        return None
    with open_source(file) as source:
        source.require(())
        return source.settled.sheet


def _fingerprint(file: File, tally: FileCount) -> Fingerprint:
    """Of the unpacked bytes, so that compressing a counted file does not make it new."""
    whole, path = tally.fingerprint(), Path(file.path).expanduser()
    with (
        reading(tally.name, *UNPACKING_ERRORS),
        unpacking(path, tally.name) or path.open("rb") as stream,
    ):
        for block in blocks_of(stream):
            whole.add(block)
    return whole


@contextmanager
def _on_disk(file: File) -> Iterator[File]:
    """A pipe's bytes must be known before its rows are read. Errors keep the pipe's name."""
    name = str(file.path)
    with ExitStack() as stack:
        copy = str(on_disk(name, stack))
        try:
            yield file if Path(copy) == Path(name).expanduser() else replace(file, path=copy)
        except DataError as error:
            error.args = (str(error).replace(copy, name),)
            raise
