"""What every source of data yields: named columns of raw cells, a chunk at a time."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Integers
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

    def at(self, places: Integers) -> "Chunk":
        """The rows at these ascending places."""
        columns = {name: cells_at(cells, places) for name, cells in self.columns.items()}
        return Chunk(columns, len(places))


class RowSample(NamedTuple):
    """Rows from all over a source, none twice, and about what share of its rows they are."""

    chunks: list[Chunk]
    share: float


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
        """Raise unless each name belongs to exactly one column."""
        for name in names:
            count = self.names.count(name)
            if count == 0:
                raise ColumnError(f"There is no column {name!r}. {suggest(name, self.names)}")
            if count > 1:
                raise DataError(f"{count} columns are named {name!r}. Rename all but one.")


def chunk_rows(width: int) -> int:
    """How many rows of `width` float64 columns to hold at once: at most 16 MB."""
    return max(1, min(1 << 16, (1 << 21) // max(width, 1)))
