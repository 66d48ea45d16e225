"""What every source of data yields: named columns of raw cells, a chunk at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError, FormulaError
from anyreg.reading.file import File
from anyreg.reading.sampling import cells_at
from anyreg.wording import suggest


class ColumnError(FormulaError, DataError):
    """A column is named but not there: a fault of the formula or of the data."""


class Chunk(NamedTuple):
    """Consecutive rows. A column is a NumPy array, an Arrow array or a list."""

    columns: dict[str, Any]
    size: int
    fraction: float | None = None
    parsed: tuple[tuple[Any, Floats], ...] = ()  # columns of text, each with its numbers

    def numbers(self, name: str) -> Floats | None:
        """A column as numbers, if its source has had to parse these very cells."""
        return next((found for cells, found in self.parsed if cells is self.columns[name]), None)

    def at(self, places: Integers) -> "Chunk":
        """The rows at these ascending places."""
        columns = {name: cells_at(cells, places) for name, cells in self.columns.items()}
        return Chunk(columns, len(places))


class RowSample(NamedTuple):
    """Rows from all over a source, none twice, and about what share of its rows they are."""

    chunks: list[Chunk]
    share: float

    def of(self, names: Sequence[str]) -> "RowSample":
        """With only these columns, as far as each chunk has them."""
        chunks = [
            Chunk({name: one.columns[name] for name in names if name in one.columns}, one.size)
            for one in self.chunks
        ]
        return RowSample(chunks, self.share)


class Source:
    """A table that can be read more than once."""

    names: list[str]
    typed = True  # False where every cell is text, whatever it means
    is_file = False
    size: int | None = None
    labels: Collection[str] = ()  # the columns that are wanted only as labels
    first_row = 0  # added to the row numbers in errors
    settled: File  # a file's options, with those that were detected filled in
    preamble: bytes | None = None  # the bytes before the first row of a text file
    _written: Mapping[str, str] = MappingProxyType({})  # each required name, as the data has it

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield the named columns, which `require` has checked."""
        raise NotImplementedError

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        """As `chunks`, but with cells as written, and with no effect on any other read."""
        labels, self.labels = self.labels, names
        try:
            yield from self.chunks(names)
        finally:
            self.labels = labels

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        """Up to about so many of the rows of `scan`. Sources that can skip rows override this."""
        kept: list[Chunk] = []
        share, rng = 1.0, None

        def part(chunk: Chunk, chance: float) -> Chunk:
            nonlocal rng
            rng = rng or np.random.default_rng(seed)
            return chunk.at(np.flatnonzero(rng.random(chunk.size) < chance))

        for chunk in self.scan(names):
            kept.append(chunk if share == 1 else part(chunk, share))
            while sum(one.size for one in kept) > 2 * rows:
                kept, share = [part(one, 0.5) for one in kept], share / 2
        return RowSample([chunk for chunk in kept if chunk.size], share)

    def require(self, names: Sequence[str]) -> None:
        """Raise unless each name belongs to exactly one column.

        Failing an exact match, a column whose name differs only in case is renamed in `names`.
        """
        for name in names:
            if name not in self.names:
                self._rename(name, taken={*names, *self._written})
            count = self.names.count(name)
            if count == 0:
                raise ColumnError(f"There is no column {name!r}. {suggest(name, self.names)}")
            if count > 1:
                raise DataError(f"{count} columns are named {name!r}. Rename all but one.")
        self._written = dict(zip(names, names, strict=True)) | dict(self._written)

    def written(self, name: str) -> str:
        """One of `names`, as the data spells it."""
        return self._written.get(name, name)

    def _rename(self, name: str, taken: Collection[str]) -> None:
        alike = [one for one in self.names if one.casefold() == name.casefold()]
        if len(alike) > 1:
            raise ColumnError(f"{name!r} could be {alike[0]!r} or {alike[1]!r}. Write one exactly.")
        if alike and alike[0] not in taken:
            self.names = [name if one == alike[0] else one for one in self.names]
            self._written = {**self._written, name: alike[0]}


def chunk_rows(width: int) -> int:
    """How many rows of `width` float64 columns to hold at once: at most 16 MB."""
    return max(1, min(1 << 16, (1 << 21) // max(width, 1)))
