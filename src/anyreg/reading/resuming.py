"""Know which rows of a file a saved model has already counted.

A model keeps a record for each version of each file that it has read. The unpacked bytes, or else
the opening rows, say which file this is, under whatever name. The cells say whether the counted
rows are still the same, which the bytes of a Parquet file or a workbook cannot.
"""

import hashlib
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from anyreg.errors import DataError
from anyreg.reading.cells import Chunk, ColumnError, RowSample, Source
from anyreg.reading.file import File

# path (None for a pipe), sheet, missing, rows, cells (a digest by column), opening, size, bytes (a
# digest by length of prefix), and origin, which the versions and copies of one file share.
Record = dict[str, Any]
Head = dict[str, list[str]]  # the first rows of every column
BLOCK_BYTES = 1 << 22
_MARKS = frozenset(1 << power for power in range(5, 60))
_HEAD_ROWS = 1024
# An opening with so many different runs of so many rows does not recur by chance.
_RUN_ROWS, _DISTINCT_RUNS = 4, 16
# Leading zeros and more digits than a float holds mark an id, which is compared as text.
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})|((0|[1-9]\d*)?\.\d+|\d+\.)([eE][-+]?\d+)?|\d+[eE][-+]\d+)$"
_REMEDY = "Counted rows cannot be taken back: {}, or start again with a new --state file."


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
        return max(found[::-1], key=lambda record: record["size"], default=None)

    def may_match_more(self) -> bool:
        """Whether the bytes so far could be the start of a longer recorded file."""
        return any(one["size"] > self.size and self._agrees(one) for one in self._records)

    def _agrees(self, record: Record) -> bool:
        return all(self._digests.get(size, it) == it for size, it in record["bytes"].items())

    def _digest(self) -> str:
        return self._hash.hexdigest()[:32]


class FileCount:
    """The rows read from one file, and how many of them were counted before.

    `records` is the model's own list. `path` is resolved, or None for a pipe.
    """

    def __init__(
        self, records: list[Record], file: File, path: str | None, sheet: object, overwritten: bool
    ) -> None:
        self.name = "Standard input" if file.path == "-" else str(file.path)
        self.missing = sorted(set(file.missing))
        self.head: Head = {}
        self.rows = 0
        self.known: Record | None = None
        self.digests: dict[str, _CellDigest] = {}
        self._records, self._place = records, len(records)
        self._path, self.sheet = path, sheet
        self._peers = [one for one in records if not sheet or one["sheet"] in (None, sheet)]
        named = (record for record in self._peers[::-1] if path and record["path"] == path)
        self._own = None if overwritten else next(named, None)
        self._alike: Record | None = None  # a record that this file's content points to

    @property
    def counted(self) -> int:
        return self.known["rows"] if self.known else 0

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._peers)

    def recognise(self, whole: Fingerprint) -> None:
        """Find the fullest counted version of this file, by its bytes or else by its path."""
        self._identify(whole.match() or self._alike)

    def recognise_rows(self, head: Head) -> None:
        """Where the bytes say nothing, the opening rows count for more than the path."""
        alike = (record for record in self._peers[::-1] if self._opens_like(record, head))
        self._identify(self._alike or next(alike, None))

    def _identify(self, alike: Record | None) -> None:
        self._alike = alike
        if found := alike or self._own:
            versions = (one for one in self._peers[::-1] if one["origin"] == found["origin"])
            self.known = max(versions, key=lambda record: record["rows"])

    def _opens_like(self, record: Record, head: Head) -> bool:
        """Two days may agree in the used columns by chance, so two more signs are needed."""
        opening = record["opening"]
        if not opening or opening["used"] != _digest_of(head, record["cells"], opening["rows"]):
            return False
        same_path = bool(self._path) and record["path"] == self._path
        all_agree = opening["all"] == _digest_of(head, head, opening["rows"])
        return bool(opening["varied"] + same_path + all_agree >= 2)

    def repeats(self, whole: Fingerprint) -> bool:
        """Whether the file is byte for byte a counted one. If so, note its present name."""
        same, own = whole.match(), self._own
        if not same or same["size"] != whole.size:
            return False
        if own and own["origin"] == same["origin"] and own["rows"] > same["rows"]:
            return False  # cut back to an earlier version
        if same["missing"] != self.missing:
            self.known = same
            return False  # the same bytes may now give other cells
        self.rows = same["rows"]
        self._note(same)
        return True

    def require_counted_rows(self, unfinished: bool = False) -> None:
        """An unfinished last line may be a row that a read to the end has counted."""
        if self.rows + unfinished < self.counted:
            remedy = "restore the file" if self._is_own else "leave out this shorter copy"
            raise self._refusal(f"has only {self.rows:,} rows", remedy)

    def changed(self, column: str) -> DataError:
        if self.known and self.known["missing"] != self.missing:
            return self._refusal(
                f"reads differently in column {column!r} with {_flags(self.missing)}",
                f"give {_flags(self.known['missing'])} as when they were counted",
            )
        return self._refusal(
            f"has changed in its earlier rows (column {column!r})", "restore the file"
        )

    def _refusal(self, fault: str, remedy: str) -> DataError:
        hint = " If it was overwritten and holds only new rows, add --overwritten."
        return DataError(
            f"{self.name} {fault}, but the state has counted {self.counted:,} rows of "
            f"{self._known_as or 'it'}. {_REMEDY.format(remedy)}{'' if self._alike else hint}"
        )

    def record(self, read: Fingerprint) -> None:
        """Note how far the file has been counted, in place of this tally's earlier note."""
        if self.rows >= max(self.counted, 1):
            cells = {name: digest.text() for name, digest in self.digests.items()}
            origin = self.known["origin"] if self.known else self._place
            found = {"sheet": self.sheet, "origin": origin, "rows": self.rows, "cells": cells}
            opening = _opening(self.head, list(cells), self.rows)
            self._note(found | {"missing": self.missing, "opening": opening} | read.saved())

    def _note(self, record: Record) -> None:
        del self._records[self._place :]
        if (named := record | {"path": self._path}) not in self._records:
            self._records.append(named)

    def notice(self) -> str | None:
        """A sentence on the rows that were skipped, or that were read otherwise."""
        if not self.known:
            if not self._peers or (before := self._peers[-1]["missing"]) == self.missing:
                return None
            return (
                f"{self.name} is read with {_flags(self.missing)}. "
                f"Rows that were counted with {_flags(before)} stay as they are."
            )
        skipped, new = min(self.counted, self.rows), max(self.rows - self.counted, 0)
        where = f" from {self._known_as}" if self._known_as else ""
        return f"{self.name}: {skipped:,} rows were already counted{where}; {new:,} are new."

    @property
    def _is_own(self) -> bool:
        return bool(self.known and self._own and self._own["origin"] == self.known["origin"])

    @property
    def _known_as(self) -> str | None:
        if not self.known or self._is_own:
            return None
        return str(self.known["path"] or "standard input")


def rows_on_record(records: Sequence[Record]) -> int:
    """The rows of the fullest version of each file."""
    ordered = sorted(records, key=lambda record: record["rows"])
    return sum({record["origin"]: record["rows"] for record in ordered}.values())


def _flags(missing: Sequence[str]) -> str:
    return " ".join(f"--missing {word}" for word in missing) or "no --missing"


def _opening(head: Head, used: Sequence[str], total: int) -> Record | None:
    """Digests of the fewest first rows that are too varied to recur by chance, or else of all."""
    rows = list(zip(*(head.get(name, ()) for name in used), strict=False))
    runs: set[object] = set()
    end = 0
    while end < len(rows) and len(runs) < _DISTINCT_RUNS:
        end += 1
        if end >= _RUN_ROWS:
            runs.add(tuple(rows[end - _RUN_ROWS : end]))
    varied = len(runs) == _DISTINCT_RUNS
    if not varied and end < total:
        return None
    digests = {"used": _digest_of(head, used, end), "all": _digest_of(head, head, end)}
    return {"rows": end, "varied": varied} | digests


def _digest_of(head: Head, names: Iterable[str], rows: int) -> str:
    columns = [head.get(name, [])[:rows] for name in sorted(names)]
    return hashlib.sha256(json.dumps(columns).encode()).hexdigest()[:32]


def _head_of(source: Source, rows: int) -> Head:
    """The first cells as written, so that no reading flag changes them."""
    head: Head = {name: [] for name, count in Counter(source.names).items() if count == 1}
    settled, source.labels = source.settled, list(head)
    source.settled = replace(settled, missing=())
    # A fault in an unused column must not stop the run, and the real read reports any other.
    with suppress(DataError):
        for chunk in source.chunks(list(head)):
            for name, cells in head.items():
                cells += _spelt(chunk.columns[name][:rows]).to_pylist()
            if (rows := rows - chunk.size) <= 0:
                break
    source.settled = settled
    return head


class NewRows(Source):
    """The rows of a source that a tally has not counted. No row comes before those are checked.

    The source continues from where the tally stands. `commit` moves the tally to its end.
    """

    def __init__(self, source: Source, tally: FileCount) -> None:
        self._source, self._tally = source, tally
        self._rows, self._digests = tally.rows, dict(tally.digests)
        self.names, self.typed, self.is_file = source.names, source.typed, source.is_file
        self.size = source.size
        source.first_row = tally.rows
        self._head, self._head_names = tally.head, list[str]()

    def require(self, names: Sequence[str]) -> None:
        try:
            self._source.require(names)
        except ColumnError:
            # A later piece of JSON Lines, which has no header, may lack a key in all its rows.
            if not self._tally.rows:
                raise
        self.names, tally = self._source.names, self._tally
        # Only now is the header known, and with it which rows come first.
        if tally.rows < _HEAD_ROWS and self.names != self._head_names:
            self._head_names = self.names[:]
            more = _head_of(self._source, _HEAD_ROWS - tally.rows)
            self._head = {name: tally.head.get(name, []) + more[name] for name in more}
        if not tally.rows:
            tally.recognise_rows(self._head)
        self.first_row = max(tally.rows, tally.counted)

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

    def scan(self, names: Sequence[str]) -> Iterator[Chunk]:
        old = self._tally.counted - self._tally.rows
        for chunk in self._source.scan(names):
            if (skip := max(old, 0)) < chunk.size:
                new = {name: cells[skip:] for name, cells in chunk.columns.items()}
                yield Chunk(new, chunk.size - skip)
            old -= chunk.size

    def sample(self, names: Sequence[str], rows: int, seed: int) -> RowSample:
        if self._tally.counted > self._tally.rows:  # only counting finds where the new rows start
            return super().sample(names, rows, seed)
        return self._source.sample(names, rows, seed)

    def commit(self) -> None:
        self._tally.rows, self._tally.digests = self._rows, self._digests
        self._tally.sheet, self._tally.head = self._source.settled.sheet, self._head

    def _verify(self, digests: "dict[str, _CellDigest]") -> None:
        for name, digest in digests.items():
            if self._tally.known and self._tally.known["cells"].get(name) != digest.text():
                raise self._tally.changed(name)


class _CellDigest:
    """SHA-256 of a column's cells as text, however they are cut into chunks."""

    def __init__(self, *hashes: Any) -> None:
        self._hashes = hashes or (hashlib.sha256(), hashlib.sha256())

    def after(self, cells: Any) -> Self:
        text = _spelt(cells)
        lengths, contents = (one.copy() for one in self._hashes)
        lengths.update(pc.binary_length(text).to_numpy().astype("<i8"))
        joined = pc.binary_join(
            pa.LargeListArray.from_arrays([0, len(text)], text), pa.scalar("", text.type)
        )
        contents.update(joined[0].as_buffer())
        return type(self)(lengths, contents)

    def text(self) -> str:
        return hashlib.sha256(b"".join(one.digest() for one in self._hashes)).hexdigest()[:32]


def _spelt(cells: Any) -> Any:
    """Text with one spelling for each number, since a later export may write 3 as 3.0."""
    text = pc.utf8_trim_whitespace(pc.fill_null(_as_text(cells), ""))
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
    return pc.coalesce(numbers.cast(pa.float64()).cast(text.type), text)


def _as_text(cells: Any) -> Any:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if isinstance(cells, pa.Array):
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowException:
            cells = cells.to_pylist()
    spelt = [None if cell is None else str(cell) for cell in cells]
    return pa.array(spelt, pa.large_string())
