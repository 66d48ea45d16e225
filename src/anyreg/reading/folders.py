"""The files of a folder or glob as one table, with each row once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, RowSample, Source
from anyreg.reading.column_roles import key_of
from anyreg.reading.file import File
from anyreg.reading.fingerprints import Record
from anyreg.reading.opening import open_file
from anyreg.reading.resuming import FileCount
from anyreg.reading.sampling import scattered

# A sample opens so many files of a folder, each of which must be unpacked and parsed anew.
_SAMPLED_FILES = 8


def open_files(file: File) -> AbstractContextManager[Source]:
    """Open one file, or the files of a folder or glob as one table."""
    files = file.expand()
    if files == [file] and not file.partition:
        return open_file(file)
    return Folder(files) if len(files) == 1 else CountedFolder.of(files)


class Portion(NamedTuple):
    """A file, and which of its rows are wanted, if not all."""

    file: File
    rows: range | None = None


def within(chunks: Iterable[Chunk], rows: range | None) -> Iterator[Chunk]:
    """Only these rows. A file may have grown since they were found to be new."""
    start = 0
    for chunk in chunks:
        first, end = 0, chunk.size
        if rows is not None:
            first, end = max(rows.start - start, 0), min(rows.stop - start, chunk.size)
        start += chunk.size
        if first < end:
            columns = {name: cells[first:end] for name, cells in chunk.columns.items()}
            yield chunk._replace(columns=columns, size=end - first)
    if rows is not None and start < rows.stop:
        raise DataError("The file shrank while it was read. Run again once it is written.")


class Folder(Source, AbstractContextManager[Source]):
    """Files that are opened one at a time, each with its own header and options."""

    is_file = True

    def __init__(self, files: Sequence[File], portions: Sequence[Portion] | None = None) -> None:
        self._files = [file for file in files if has_bytes(file)] or files
        self._given, self._required = portions, dict[str, None]()
        self._starts: list[tuple[int, int, File]] = []  # rows before it, and before its first
        self._named: DataError | None = None
        self._stack, self._last = ExitStack(), dict[File, Source]()
        # A folder such as run=1 above them all is a column only for those who name it.
        first, *others = (file.partition for file in files)
        self._listed = [name for name in first if any(it.get(name) != first[name] for it in others)]

    def __enter__(self) -> Source:
        self.require(())
        return self

    def portions(self) -> Sequence[Portion]:
        return self._given or [Portion(file) for file in self._files]

    def require(self, names: Sequence[str]) -> None:
        with self._open(self._files[0], names) as source:
            self.names, self.settled, self.typed = source.names, source.settled, source.typed
        self._required.update(dict.fromkeys(names))

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._starts, row, portions = [], self.first_row, self.portions()
        for done, (file, rows) in enumerate(portions):
            self._starts.append((row, row - (rows.start if rows else 0), file))
            with self._open(file, names) as source:
                source.labels, self.typed = self.labels, source.typed
                for chunk in within(source.chunks(names), rows):
                    row += chunk.size
                    yield chunk._replace(fraction=(done + (chunk.fraction or 0)) / len(portions))

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        for file, rows in self.portions():
            with self._open_with(file, names) as (source, present):
                yield from within(source.scan(present), rows)

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        portions = self.portions()
        if not portions or any(wanted and wanted.start for _, wanted in portions):
            return super().sample(names, rows, seed)  # only counting finds the new rows
        count = min(len(portions), _SAMPLED_FILES)
        chunks, total = [], 0.0
        for at in scattered(len(portions), count, np.random.default_rng(seed)):
            with self._open_with(portions[at].file, names) as (source, present):
                part = source.sample(present, rows // count, seed + int(at))
            chunks += part.chunks
            total += sum(chunk.size for chunk in part.chunks) / part.share
        share = sum(chunk.size for chunk in chunks) / total if total else 1.0
        return RowSample(chunks, share * count / len(portions))

    @contextmanager
    def _open_with(self, file: File, names: Sequence[str]) -> Iterator[tuple[Source, list[str]]]:
        """A file and those of the names that it has. The first name finds its header."""
        with self._open(file, names[:1]) as source:
            yield source, [name for name in names if source.names.count(name) == 1]

    @contextmanager
    def _open(self, file: File, names: Sequence[str]) -> Iterator[Source]:
        """The last file stays open, so that a single one is unpacked only once."""
        try:
            if file not in self._last:
                self._last.clear()
                self._stack.close()
                source = self._stack.enter_context(open_file(file))
                if file.partition:
                    source = Partitioned(source, file.partition, self._listed)
                self._last[file] = source
            if names:
                self._last[file].require(names)
            yield self._last[file]
        except DataError as error:
            file.blame(error)
            self._named = error
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Turn a row of the whole table, in an error from its reader, into a row of a file."""
        self._last.clear()
        self._stack.close()
        if self._starts and isinstance(error, DataError) and error is not self._named:
            error.args = (re.sub(r"(?<=\brow )\d+(,\d{3})*", self._place, str(error), count=1),)

    def _place(self, found: re.Match[str]) -> str:
        row = int(found[0].replace(",", ""))
        _, start, file = next((at for at in self._starts[::-1] if at[0] < row), self._starts[0])
        return f"{row - start:,} of {file.path!r}"


class CountedFolder(Folder):
    """Only the new rows of the files. They are found, and recorded, when rows are first asked for.

    By then the reader must have required every column that it uses.
    """

    is_counted = True

    def __init__(self, files: Sequence[File], counts: Sequence[FileCount]) -> None:
        """`counts` are of those among the files that may have changed."""
        super().__init__(files)
        self.counts = counts
        self._new: list[Portion] | None = None
        self._refusal: Exception | None = None
        self._files = [count.file for count in counts] or self._files

    @classmethod
    def of(cls, files: Sequence[File]) -> "CountedFolder":
        records: list[Record] = []
        return cls(files, [FileCount(records, file) for file in files if has_bytes(file)])

    def portions(self) -> Sequence[Portion]:
        # Files cannot be counted a second time, so a refusal that a search has ignored must recur.
        if self._refusal:
            raise self._refusal
        if self._new is None:
            try:
                found = [(count.file, self._new_rows(count)) for count in self.counts]
            except Exception as error:
                self._refusal = error
                raise
            self._new = [Portion(file, rows) for file, rows in found if rows]
        return self._new

    def _new_rows(self, count: FileCount) -> range:
        if count.is_unchanged() or not count.hashed().size:
            return range(0)
        with self._open(count.file, list(self._required)) as source:
            rows = count.admit(source, list(self._required))
        count.note(count.hashed())
        return rows


class Partitioned(Source):
    """A file, with the columns that its path holds. A column in the file itself comes first."""

    is_file = True

    def __init__(
        self, source: Source, partition: Mapping[str, str | None], listed: Sequence[str] = ()
    ) -> None:
        self._source, self.typed = source, source.typed
        self._values = {key_of(name): value for name, value in partition.items()}
        self._shown = {key_of(name): name for name in listed if name in partition}
        self.require(())

    def require(self, names: Sequence[str]) -> None:
        self._shown |= {key_of(name): name for name in names if key_of(name) in self._values}
        own = set(map(key_of, self._source.names))
        self._added = [name for key, name in self._shown.items() if key not in own]
        if stored := [name for name in names if name not in self._added]:
            self._source.require(stored)
        self.names, self.settled = [*self._source.names, *self._added], self._source.settled

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._source.labels, self._source.first_row = self.labels, self.first_row
        return (self._filled(it, names) for it in self._source.chunks(self._stored(names)))

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        chunks, share = self._source.sample(self._stored(names), rows, seed)
        return RowSample([self._filled(chunk, names) for chunk in chunks], share)

    def _stored(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._added] or self._source.names[:1]

    def _filled(self, chunk: Chunk, names: Sequence[str]) -> Chunk:
        columns = {
            name: pa.repeat(pa.scalar(self._values[key_of(name)], pa.string()), chunk.size)
            if name in self._added
            else chunk.columns[name]
            for name in names
        }
        return chunk._replace(columns=columns)


def has_bytes(file: File) -> bool:
    """What is no plain file is left for the reader to explain."""
    path = Path(file.path).expanduser()
    return not path.is_file() or path.stat().st_size > 0
