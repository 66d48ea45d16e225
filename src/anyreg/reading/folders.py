"""The files of a folder or glob as one table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, RowSample, Source
from anyreg.reading.file import File
from anyreg.reading.opening import open_file
from anyreg.reading.sampling import scattered

# A sample opens so many files of a folder, each of which must be unpacked and parsed anew.
_SAMPLED_FILES = 8


def open_files(file: File) -> AbstractContextManager[Source]:
    """Open one file, or the files of a folder or glob as one table."""
    files = file.expand()
    return open_file(file) if files == [file] else _Several(files)


class _Several(Source, AbstractContextManager[Source]):
    """Files that are opened one at a time, each with its own header and options."""

    is_file = True

    def __init__(self, files: list[File]) -> None:
        self._files = [file for file in files if Path(file.path).stat().st_size] or files
        self._starts: list[tuple[int, File]] = []
        self._named: DataError | None = None
        self.require(())

    def require(self, names: Sequence[str]) -> None:
        with self._open(self._files[0], names) as source:
            self.names, self.settled = source.names, source.settled

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        self._starts, row = [], self.first_row
        for done, file in enumerate(self._files):
            self._starts.append((row, file))
            with self._open(file, names) as source:
                source.labels, self.typed = self.labels, source.typed
                for chunk in source.chunks(names):
                    row += chunk.size
                    yield chunk._replace(fraction=(done + (chunk.fraction or 0)) / len(self._files))

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        for file in self._files:
            with self._open_with(file, names) as (source, present):
                yield from source.scan(present)

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        count = min(len(self._files), _SAMPLED_FILES)
        chunks, total = [], 0.0
        for at in scattered(len(self._files), count, np.random.default_rng(seed)):
            with self._open_with(self._files[at], names) as (source, present):
                part = source.sample(present, rows // count, seed + int(at))
            chunks += part.chunks
            total += sum(chunk.size for chunk in part.chunks) / part.share
        share = sum(chunk.size for chunk in chunks) / total if total else 1.0
        return RowSample(chunks, share * count / len(self._files))

    @contextmanager
    def _open_with(self, file: File, names: Sequence[str]) -> Iterator[tuple[Source, list[str]]]:
        """A file and those of the names that it has. The first name finds its header."""
        with self._open(file, names[:1]) as source:
            yield source, [name for name in names if source.names.count(name) == 1]

    @contextmanager
    def _open(self, file: File, names: Sequence[str]) -> Iterator[Source]:
        try:
            with open_file(file) as source:
                if names:
                    source.require(names)
                yield source
        except DataError as error:
            file.blame(error)
            self._named = error
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Turn a row of the whole table, in an error from its reader, into a row of a file."""
        if self._starts and isinstance(error, DataError) and error is not self._named:
            error.args = (re.sub(r"(?<=\brow )\d+(,\d{3})*", self._place, str(error), count=1),)

    def _place(self, found: re.Match[str]) -> str:
        row = int(found[0].replace(",", ""))
        start, file = next((at for at in self._starts[::-1] if at[0] < row), self._starts[0])
        return f"{row - start:,} of {file.path!r}"
