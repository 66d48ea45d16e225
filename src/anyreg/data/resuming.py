"""Know which rows of a file a saved model has already counted.

A model keeps a record for each version of each file that it has read. The raw bytes say which
file this is, under whatever name. The cells say whether the counted rows are still the same,
which the bytes of a compressed file, a Parquet file or a workbook cannot.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from anyreg.data.cells import Chunk, ColumnError, Source
from anyreg.errors import DataError

# path (None for a pipe), sheet, rows, cells (a digest by column), size, bytes (a digest by length
# of prefix), and origin, which the versions and copies of one file share.
Record = dict[str, Any]
BLOCK_BYTES = 1 << 22
_MARKS = frozenset(1 << power for power in range(5, 60))
_REMEDY = (
    "Counted rows cannot be taken back: restore the file, or start again with a new --state file. "
    "If it was overwritten and holds only new rows, add --overwritten."
)


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


class Fingerprint:
    """Digests of a stream's prefixes: at each record's size, and at powers of two."""

    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.size = 0
        self._records = records
        self._marks = sorted(_MARKS.union(record["size"] for record in records))
        self._hash = hashlib.sha256()
        self._digests: dict[str, str] = {}

    def add(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            mark = self._marks[bisect_right(self._marks, self.size)]
            part, rest = rest[: mark - self.size], rest[mark - self.size :]
            self._hash.update(part)
            self.size += len(part)
            if self.size == mark:
                self._digests[str(mark)] = self._digest()

    def saved(self) -> Record:
        marks = {size: digest for size, digest in self._digests.items() if int(size) in _MARKS}
        return {"size": self.size, "bytes": marks | {str(self.size): self._digest()}}

    def match(self) -> Record | None:
        """The longest recorded file that these bytes start with."""
        found = [one for one in self._records if one["size"] <= self.size and self._agrees(one)]
        return max(found, key=lambda record: record["size"], default=None)

    def may_match_more(self) -> bool:
        """Whether the bytes so far could be the start of a longer recorded file."""
        return any(one["size"] > self.size and self._agrees(one) for one in self._records)

    def _agrees(self, record: Record) -> bool:
        return all(self._digests.get(size, it) == it for size, it in record["bytes"].items())

    def _digest(self) -> str:
        return self._hash.hexdigest()[:32]


class Tally:
    """The rows read from one file, and how many of them were counted before.

    `records` is the model's own list. `path` is resolved, or None for a pipe.
    """

    def __init__(
        self, records: list[Record], name: str, path: str | None, sheet: object, overwritten: bool
    ) -> None:
        self.name = "Standard input" if name == "-" else name
        self.rows = 0
        self.known: Record | None = None
        self.digests: dict[str, _CellDigest] = {}
        self._records, self._place = records, len(records)
        self._path, self.sheet = path, sheet
        self._peers = [one for one in records if not sheet or one["sheet"] in (None, sheet)]
        named = (record for record in self._peers[::-1] if path and record["path"] == path)
        self._own = None if overwritten else next(named, None)

    @property
    def counted(self) -> int:
        return self.known["rows"] if self.known else 0

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._peers)

    def recognise(self, whole: Fingerprint) -> None:
        """Find the fullest counted version of this file, by its bytes or else by its path."""
        if found := whole.match() or self._own:
            versions = (record for record in self._peers if record["origin"] == found["origin"])
            self.known = max(versions, key=lambda record: record["rows"])

    def repeats(self, whole: Fingerprint) -> bool:
        """Whether the file is byte for byte a counted one. If so, note its present name."""
        same, own = whole.match(), self._own
        if not same or same["size"] != whole.size:
            return False
        if own and own["origin"] == same["origin"] and own["rows"] > same["rows"]:
            return False  # cut back to an earlier version
        self.rows = same["rows"]
        self._note(same)
        return True

    def require_counted_rows(self, unfinished: bool = False) -> None:
        """An unfinished last line may be a row that a read to the end has counted."""
        if self.rows + unfinished < self.counted:
            raise self.refusal(f"has only {self.rows:,} rows now")

    def refusal(self, fault: str) -> DataError:
        return DataError(
            f"{self.name} {fault}, but the state has counted {self.counted:,} rows of "
            f"{self._known_as or 'it'}. {_REMEDY}"
        )

    def record(self, read: Fingerprint) -> None:
        """Note how far the file has been counted, in place of this tally's earlier note."""
        if self.rows >= max(self.counted, 1):
            cells = {name: digest.text() for name, digest in self.digests.items()}
            origin = self.known["origin"] if self.known else self._place
            found = {"sheet": self.sheet, "origin": origin, "rows": self.rows, "cells": cells}
            self._note(found | read.saved())

    def _note(self, record: Record) -> None:
        del self._records[self._place :]
        if (named := record | {"path": self._path}) not in self._records:
            self._records.append(named)

    def notice(self) -> str:
        """A sentence on the rows that were skipped."""
        skipped, new = min(self.counted, self.rows), max(self.rows - self.counted, 0)
        where = f" from {self._known_as}" if self._known_as else ""
        return f"{self.name}: {skipped:,} rows were already counted{where}; {new:,} are new."

    @property
    def _known_as(self) -> str | None:
        if not self.known or (self._own and self._own["origin"] == self.known["origin"]):
            return None
        return str(self.known["path"] or "standard input")


class NewRows(Source):
    """The rows of a source that a tally has not counted. No row comes before those are checked.

    The source continues from where the tally stands. `commit` moves the tally to its end.
    """

    def __init__(self, source: Source, tally: Tally) -> None:
        self._source, self._tally = source, tally
        self._rows, self._digests = tally.rows, dict(tally.digests)
        self.names, self.typed, self.is_file = source.names, source.typed, source.is_file
        self.size = source.size
        source.first_row = tally.rows
        self.first_row = max(tally.rows, tally.counted)

    def require(self, names: Sequence[str]) -> None:
        try:
            self._source.require(names)
        except ColumnError:
            # A later piece of JSON Lines, which has no header, may lack a key in all its rows.
            if not self._tally.rows:
                raise
        self.names = self._source.names

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        tally, rows = self._tally, self._tally.rows
        digests = {name: tally.digests.get(name, _CellDigest()) for name in names}
        self._source.labels = self.labels
        present = [name for name in names if name in self.names] or self.names[:1]
        for chunk in self._source.chunks(present):
            columns = dict.fromkeys(names, pa.nulls(chunk.size, pa.string())) | chunk.columns
            old = min(max(tally.counted - rows, 0), chunk.size)
            rows += chunk.size
            if old:
                digests = {name: digests[name].after(columns[name][:old]) for name in names}
                if rows >= tally.counted:
                    self._verify(digests)
            if old < chunk.size:
                new = {name: columns[name][old:] for name in names}
                digests = {name: digests[name].after(new[name]) for name in names}
                yield chunk._replace(columns=new, size=chunk.size - old)
        self._rows, self._digests = rows, self._digests | digests

    def commit(self) -> None:
        self._tally.rows, self._tally.digests = self._rows, self._digests
        self._tally.sheet = self._source.settled.sheet

    def _verify(self, digests: "dict[str, _CellDigest]") -> None:
        for name, digest in digests.items():
            if self._tally.known and self._tally.known["cells"].get(name) != digest.text():
                raise self._tally.refusal(f"has changed in its earlier rows (column {name!r})")


class _CellDigest:
    """SHA-256 of a column's cells as text, however they are cut into chunks."""

    def __init__(self, *hashes: Any) -> None:
        self._hashes = hashes or (hashlib.sha256(), hashlib.sha256())

    def after(self, cells: Any) -> Self:
        text = pc.utf8_trim_whitespace(pc.fill_null(_as_text(cells), ""))
        lengths, contents = (one.copy() for one in self._hashes)
        lengths.update(pc.binary_length(text).to_numpy().astype("<i8"))
        joined = pc.binary_join(
            pa.LargeListArray.from_arrays([0, len(text)], text), pa.scalar("", text.type)
        )
        contents.update(joined[0].as_buffer())
        return type(self)(lengths, contents)

    def text(self) -> str:
        return hashlib.sha256(b"".join(one.digest() for one in self._hashes)).hexdigest()[:32]


def _as_text(cells: Any) -> Any:
    """1 and 1.0 are spelt alike, since a column of whole numbers may gain a decimal."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if isinstance(cells, pa.Array):
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowException:
            cells = cells.to_pylist()
    spelt = [None if cell is None else str(cell).removesuffix(".0") for cell in cells]
    return pa.array(spelt, pa.large_string())
