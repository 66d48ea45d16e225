"""One pass over a file's cells: digests that verify a continuation, and rows to know it by."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import numpy as np
from pandas import factorize

from anyreg.arrays import Floats, Integers
from anyreg.reading.cell_codes import coded
from anyreg.reading.cells import Chunk
from anyreg.reading.column_roles import is_time, key_of, kind_of, role_of
from anyreg.reading.id_hashes import as_arrow, mixed

# Rows that are kept of a file. They meet an overlap of 1% of it in all but 1 case of 30,000.
WITNESSES = 1024
# So many rows in sequence are recognised even where single rows are all alike.
RUN_ROWS = 128
# Used columns in a witness, so that a model with many metrics has no larger state.
_MOST_USED = 8
# The rows that show whether a column is unique, and how often its cells agree by chance.
_HEAD_ROWS = 1 << 15
# Rows whose pattern packs into fewer bytes may recur by chance: at a file's start, and anywhere.
_TELLING_BYTES, _TELLING_RUN_BYTES = 18, 30
# More times than these in one file tell its rows apart well enough.
_MOST_TIMES = 1024
# Cells that tell what a column holds.
_GLANCE = 32


class CodeSpool:
    """The codes of every surveyed row, on disk, since they are searched more than once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._shapes = file, list[tuple[int, ...]]()

    def add(self, codes: Integers) -> None:
        self._file.write(codes.tobytes())
        self._shapes.append(codes.shape)

    def clear(self) -> None:
        self._file.seek(0)
        self._shapes.clear()

    def blocks(self, skip: int) -> Iterator[Integers]:
        """(columns, rows), after the first `skip` rows."""
        self._file.seek(0)
        for width, rows in self._shapes:
            block = np.frombuffer(self._file.read(8 * width * rows), np.int64).reshape(width, rows)
            if skip < rows:
                yield block[:, max(skip, 0) :]
            skip -= rows


class FileSurvey:
    """What the rows so far look like. `prefixes` holds the digests at each of the `marks`.

    Arrays have a row for each of the `compared` columns, of which the `used` ones come first.
    """

    def __init__(self, used: Sequence[str], others: Sequence[str], marks: Collection[int]) -> None:
        used = sorted(used, key=key_of)
        self.names = [*used[:_MOST_USED], *others, *used[_MOST_USED:]]
        self.used = [key_of(name) for name in used[:_MOST_USED]]
        self.compared = [*self.used, *map(key_of, others)]
        self.rows, self.prefixes = 0, dict[int, dict[str, str]]()
        self.kinds: dict[str, str] = {}
        width = len(self.compared)
        self.head = self._tail = np.zeros((width, 0), np.int64)
        self.ends = np.full((width, 2), np.nan)
        self._marks, self._sums = marks, np.zeros(len(self.names), np.int64)
        self._bag = np.zeros(1, np.int64)
        self._by_time: Integers | None = np.zeros((2, 0), np.int64)
        self._kept, self._ranks = self.head, np.zeros(0, np.int64)
        self._kept_numbers: Floats = np.zeros((width, 0))
        self._roles: dict[str, str] = {}

    def add(self, chunk: Chunk) -> Integers:
        """Take the next rows, and return their codes."""
        columns = [coded(chunk.columns[name]) for name in self.names]
        codes = np.stack([column.codes for column in columns])
        places = mixed(np.arange(self.rows, self.rows + chunk.size))
        weights = places | 1  # random and odd, so that a sum depends on every cell and its place
        for mark in self._marks:
            if 0 < (end := mark - self.rows) <= chunk.size:
                self.prefixes[mark] = self._digests(self._sums + codes[:, :end] @ weights[:end])
        self._sums, self.rows = self._sums + codes @ weights, self.rows + chunk.size
        width = len(self.compared)
        for name, column in zip(self.names[:width], columns, strict=False):
            if key_of(name) not in self.kinds:
                first = as_arrow(chunk.columns[name][:_GLANCE]).to_pylist()
                self.kinds[key_of(name)] = kind_of(first, column.numbers, column.dated)
        codes, self._roles = codes[:width], {}
        used = joined(codes[: len(self.used)])
        self._bag += used.sum(keepdims=True)
        if self._clock and self._by_time is not None:
            times = codes[self.compared.index(self._clock)]
            sums = sums_by_time(np.hstack([self._by_time, [times, used]]))
            self._by_time = sums if sums.shape[1] <= _MOST_TIMES else None
        if room := _HEAD_ROWS - self.head.shape[1]:
            self.head = np.hstack([self.head, codes[:, :room]])
        self._tail = np.hstack([self._tail, codes[:, -RUN_ROWS:]])[:, -RUN_ROWS:]
        self._keep(codes, np.stack([column.numbers for column in columns[:width]]), places)
        return codes

    @property
    def roles(self) -> dict[str, str]:
        self._roles = self._roles or {
            key: role_of(name, self.kinds[key], head, self.rows, tuple(ends))
            for key, name, head, ends in zip(
                self.compared, self.names, self.head, self.ends, strict=False
            )
        }
        return self._roles

    @property
    def dates_its_ids(self) -> bool:
        """Whether the rows have an id or a user, and a time that varies."""
        roles = list(self.roles.values())
        timed = any(
            role == "time" and least < most
            for role, (least, most) in zip(roles, self.ends, strict=True)
        )
        return timed and bool({"id", "member"}.intersection(roles))

    @property
    def _clock(self) -> str | None:
        names = zip(self.compared, self.names, strict=False)
        return next((key for key, name in names if is_time(name, self.kinds[key])), None)

    @property
    def bag(self) -> str:
        """A digest of the used cells, whatever the order of the rows."""
        return str(self._bag[0])

    def saved(self) -> dict[str, Any]:
        """Without `witnesses`, which only the fullest version of a file keeps."""
        marked = {"time", "id"}.intersection(self.roles.values())
        varied = _packed_size(joined(self.head[:, :WITNESSES])) >= _TELLING_BYTES
        return {
            "digests": self._digests(self._sums),
            "roles": self.roles,
            "telling": bool(marked or varied or "fraction" in self.kinds.values()),
        }

    def witnesses(self) -> dict[str, Any]:
        """Rows to know the file by, the most useful first: its ends, then a random sample."""
        clock = self._clock
        keyed = [role not in ("value", "constant") for role in self.roles.values()]
        order = np.r_[_extremes(self._kept_numbers[keyed]), np.argsort(self._ranks)]
        order = factorize(order)[1][:WITNESSES]
        times = self._kept_numbers[self.compared.index(clock)] if clock else self._ranks * np.nan
        ends = (part[: len(self.used)] for part in (self.head[:, :RUN_ROWS], self._tail))
        return {
            "columns": self.compared,
            "codes": self._kept[:, order],
            "clock": clock,
            "times": times[order],
            "runs": np.array([run_codes(part)[0] for part in ends if _is_telling(part)], np.int64),
            "bag": self.bag,
            "by_time": np.zeros((2, 0), np.int64) if self._by_time is None else self._by_time,
        }

    def _keep(self, codes: Integers, numbers: Floats, ranks: Integers) -> None:
        """Rows rank at random, after the first and the last. Each column's extremes stay too."""
        ranks, earlier = ranks.copy(), self._ranks.copy()
        earlier[earlier == -1] = np.iinfo(np.int64).max  # no longer the last row
        ranks[-1] = -1
        if not len(earlier):
            ranks[0] = -2
        ranks = np.r_[earlier, ranks]
        codes, numbers = np.hstack([self._kept, codes]), np.hstack([self._kept_numbers, numbers])
        lowest = np.argpartition(ranks, min(WITNESSES, len(ranks) - 1))[: WITNESSES + 1]
        kept = np.union1d(lowest, _extremes(numbers))
        self._kept, self._kept_numbers, self._ranks = codes[:, kept], numbers[:, kept], ranks[kept]
        self.ends = np.c_[
            np.fmin.reduce(self._kept_numbers, 1), np.fmax.reduce(self._kept_numbers, 1)
        ]

    def _digests(self, sums: Integers) -> dict[str, str]:
        return dict(zip(map(key_of, self.names), map(str, sums.tolist()), strict=True))


def joined(codes: Sequence[Integers] | Integers) -> Integers:
    """One code for each row, from its cells' codes."""
    key: Integers = codes[0]
    for column in codes[1:]:
        key = key * 1_000_003 + column
    return mixed(key)


def sums_by_time(pairs: Integers) -> Integers:
    """From (2, rows) of a time's code and a row's: each time once, with the sum of its rows."""
    places, times = factorize(pairs[0])
    sums = np.zeros(len(times), np.int64)
    np.add.at(sums, places, pairs[1])
    return np.array([times, sums])


def run_codes(codes: Integers) -> Integers:
    """One code for each `RUN_ROWS` rows in sequence."""
    runs, length = joined(codes), 1
    while length < RUN_ROWS:
        runs, length = joined([runs[:-length], runs[length:]]), 2 * length
    return runs


def _is_telling(run: Integers) -> bool:
    """Every column must vary, or the same users on a day with no sales would pass for a repeat."""
    if run.shape[1] < RUN_ROWS or _packed_size(joined(run)) < _TELLING_RUN_BYTES:
        return False
    return all(np.unique(column, return_counts=True)[1].max() < RUN_ROWS - 3 for column in run)


def _packed_size(codes: Integers) -> int:
    return len(zlib.compress(factorize(codes)[0].astype(np.uint8).tobytes(), wbits=-15))


def _extremes(numbers: Floats) -> Integers:
    """The places of each row's greatest and least numbers."""
    present = (row for row in numbers if not np.isnan(row).all())
    found = [find(row) for row in present for find in (np.nanargmax, np.nanargmin)]
    return np.array(found, np.int64)
