"""Give a model the rows that it has not counted, from finished files or as they arrive."""

import copy
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, ColumnError, Source
from anyreg.reading.file import File
from anyreg.reading.fingerprints import Fingerprint, Record
from anyreg.reading.folders import CountedFolder, Folder, Partitioned, Portion, has_bytes, within
from anyreg.reading.following import Lines, arriving
from anyreg.reading.intake import Progress
from anyreg.reading.opening import on_disk, open_file
from anyreg.reading.resuming import FileCount

# A followed file that lacks the columns after so many lines has no header coming.
_MOST_TITLE_LINES = 5


class Counting(Protocol):
    """A model, with a record of the files that it has read."""

    sources: list[Record]

    def update(self, data: object, *, progress: Progress | None = None) -> object: ...


@dataclass(frozen=True)
class Feeder:
    """Keeps `model.sources` in step with the model. After an error both are as they were."""

    model: Counting
    notify: Callable[[str], object]

    def add(
        self,
        file: File,
        progress: Progress | None = None,
        outputs: Collection[str] = (),
        events: Mapping[str, File] | None = None,
    ) -> None:
        """Add the new rows of a file, folder, glob or pipe. `outputs` are real paths to skip.

        Each table of `events` has records of its own, since its rows are no copies of another's.
        """
        tables, new, counts = {"": file, **(events or {})}, {}, []
        records = {
            name: [one for one in self.model.sources if one["table"] == name] for name in tables
        }
        with ExitStack() as stack:
            for name, given in tables.items():
                stored = stack.enter_context(_on_disk(given))
                files = [
                    one for one in stored.expand() if os.path.realpath(one.path) not in outputs
                ]
                pipe = None if stored is given else _shown(given)
                own = [FileCount(records[name], one, pipe, name) for one in files if has_bytes(one)]
                counts += own
                if files == [stored] and os.path.exists(stored.path) and not own:
                    self.notify(f"{_shown(given)} is empty: no new rows.")
                elif changed := [count for count in own if not count.is_unchanged()]:
                    new[name] = CountedFolder(files, changed)
            if new:
                data = new.pop("", None)
                beside: dict[str, Any] = {"events": new} if new else {}
                self.model.update(data, progress=progress, **beside)
        others = [one for one in self.model.sources if one["table"] not in tables]
        self.model.sources = list(chain(others, *records.values()))
        report(counts, self.notify)

    def divide(self, file: File) -> list[File | Folder]:
        """The new rows of each file, for other processes to read. The model is left alone."""
        files = [replace(one, path=Path(one.path).expanduser().absolute()) for one in file.expand()]
        if len(files) == 1:
            return list(files)
        trial = _Trial.of(files)
        copy.deepcopy(self.model).update(trial)  # which names the columns that it uses
        report(trial.counts, self.notify)
        return [
            Folder([one], [Portion(one, rows)]) if rows and rows.start else one
            for one, rows in trial.portions()
        ]

    def follow(self, file: File, stopped: Callable[[], bool]) -> Iterator[None]:
        """Add rows as they come. Yields often, also when idle, at moments fit for saving."""
        name = os.path.expanduser(file.path)
        is_stored = name != "-" and os.path.isfile(name)
        count = FileCount(self.model.sources, file, None if is_stored else _shown(file))
        count.seen = Fingerprint(count.peers())
        lines = Lines(count.name)
        with tempfile.TemporaryDirectory() as folder:
            stream = _Stream(self, count, Path(folder) / "rows")
            for block in arriving(name, stopped):
                if stopped():
                    break
                count.seen.add(block)
                stream.hold(lines.add(block))
                # The start is judged whole, since it may continue a counted file.
                backlog = is_stored and count.seen.size < os.path.getsize(name) and block
                replaying = not is_stored and count.seen.may_match_more()
                if count.rows or not (backlog or replaying):
                    stream.take()
                    lines.separator = stream.file.separator
                yield
            if not stopped():  # Ctrl-C also ends a pipe's writer, perhaps in mid-line
                stream.hold(lines.waiting)
                stream.take()
                if stream.unheaded:
                    raise stream.unheaded


def report(counts: Sequence[FileCount], notify: Callable[[str], object]) -> None:
    """Say which rows were skipped, with one notice for all the files that held nothing new."""
    old = [count for count in counts if count.known and count.rows <= count.counted]
    if len(old) > 1:
        notify(f"{len(old):,} files hold only rows that were already counted.")
    for count in counts:
        notice = count.notice() if len(old) < 2 or count.rows > count.counted else None
        for message in filter(None, [notice, *count.remarks]):
            notify(message)


class _Trial(CountedFolder):
    """Finds the new rows, but yields none."""

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self.portions()
        return iter(())


class _Stream:
    """The lines of a followed file, held at `path` below its header until they are taken."""

    def __init__(self, feeder: Feeder, count: FileCount, path: Path) -> None:
        self._feeder, self._count, self._path = feeder, count, path
        self.file, self._read, self._has_text = count.file, Fingerprint(), False
        self.unheaded: ColumnError | None = None

    def hold(self, lines: bytes) -> None:
        if lines:
            with self._path.open("ab") as held:
                held.write(lines)
            self._read.add(lines)
            self._has_text |= bool(lines.strip())

    def take(self) -> None:
        if not self._has_text:
            return
        count, self._has_text, before = self._count, False, self._count.rows
        try:
            held = replace(self.file, path=self._path)
            with _named(self._path, self.file), open_file(held) as source:
                self._feeder.model.update(_Piece(Partitioned(source, self.file.partition), count))
        except ColumnError as error:
            with self._path.open("rb") as text:
                if before or sum(1 for _ in text) > _MOST_TITLE_LINES:
                    raise
            self._feeder.notify(f"Waiting for a header. {error}")
            self.unheaded = error
            return
        self.unheaded = None
        if count.rows:  # until a row has come, the header may not have
            self.file = replace(source.settled, path=self.file.path)
            self._path.write_bytes(source.preamble or b"")
        count.note(self._read)
        if before < max(count.counted, 1) <= count.rows:
            report([count], self._feeder.notify)


class _Piece(Source):
    """The new rows among the next lines of a followed file."""

    is_file = True

    def __init__(self, source: Source, count: FileCount) -> None:
        self._lines, self._count = _Lenient(source, count.rows), count
        self.names, self.typed = source.names, source.typed
        self._rows_before = count.rows
        self._required: dict[str, None] = {}
        self._new: range | None = None

    def require(self, names: Sequence[str]) -> None:
        self._lines.require(names)
        self.names = self._lines.names
        self._required.update(dict.fromkeys(names))

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        rows = self._new_rows()
        self._lines.labels = self.labels
        return within(self._lines.chunks(names), rows)

    @property
    def first_row(self) -> int:  # type: ignore[override]
        return self._rows_before + self._new_rows().start

    def _new_rows(self) -> range:
        if self._new is None:
            self._new = self._count.admit(self._lines, list(self._required))
        return self._new


class _Lenient(Source):
    """A later piece of JSON Lines, which has no header, may lack a key in all its rows."""

    def __init__(self, source: Source, rows_before: int) -> None:
        self._source, self.typed, source.first_row = source, source.typed, rows_before
        self.names, self.settled = source.names, source.settled

    def require(self, names: Sequence[str]) -> None:
        try:
            self._source.require(names)
        except ColumnError:
            if not self._source.first_row:
                raise
        self.names = self._source.names

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._source.labels = self.labels
        present = [name for name in names if name in self.names] or self.names[:1]
        for chunk in self._source.chunks(present):
            blank = pa.nulls(chunk.size, pa.string())
            yield chunk._replace(columns={name: chunk.columns.get(name, blank) for name in names})


def _shown(file: File) -> str:
    return "Standard input" if file.path == "-" else str(file.path)


@contextmanager
def _on_disk(file: File) -> Iterator[File]:
    """A pipe's bytes must be known before its rows are read."""
    name = os.path.expanduser(file.path)
    if name != "-" and (os.path.isfile(name) or os.path.isdir(name) or not os.path.exists(name)):
        yield file
        return
    with ExitStack() as stack, _named(path := on_disk(name, stack), file):
        yield replace(file, path=path)


@contextmanager
def _named(spooled: Path, file: File) -> Iterator[None]:
    """Errors name the file, not its temporary copy."""
    try:
        yield
    except DataError as error:
        text = str(error).replace(f"In {str(spooled)!r}: ", "")
        error.args = (text.replace(str(spooled), str(file.path)),)
        raise
