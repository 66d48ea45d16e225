"""From a source to complete, typed rows in time order, with a count of what was left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.reading import column_types
from anyreg.reading.cells import Source, chunk_rows
from anyreg.reading.column_types import Cells, Column, Labels
from anyreg.reading.counts import RowCounts
from anyreg.reading.durations import DAY
from anyreg.reading.ids import read_ids
from anyreg.reading.periods import Periods
from anyreg.reading.spelling import spelt_as
from anyreg.reading.zones import Zone, read_stamps, states_zone

Progress = Callable[[int, float | None], object]
# Spellings that are remembered, so that an id given as the groups fills no memory.
_MOST_GROUPS = 1000


class Use(NamedTuple):
    """A column and how it is read: as a "number", as a "label", as "either", or as an "id"."""

    column: str
    role: str


_NAMING = ("label", "id")
_UTC_OFFSETS = Use("", "seconds ahead of UTC")
# Each column that is read, with the labels that the user has named for it.
Uses = Mapping[Use, tuple[str, ...]]


@dataclass(frozen=True)
class Rows:
    """Typed rows. `index` is each row's place in its batch, from 0."""

    values: dict[Use, Any]
    index: Integers

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows({use: column[rows] for use, column in self.values.items()}, self.index[rows])

    def numbers(self, column: str | None) -> Any:
        """A column that was read as numbers or dates, or None for no column."""
        return self.values[Use(column, "number")] if column else None

    def labels(self, column: str | None) -> Any:
        """A column that was read as labels, or None for no column."""
        return self.values[Use(column, "label")] if column else None

    def ids(self, column: str | None) -> Any:
        """A column that was read as ids, for `Numbering`, or None for no column."""
        return self.values[Use(column, "id")] if column else None

    def cut(self, width: int) -> Iterable["Rows"]:
        """Parts that are short enough to hold `width` numbers for each row."""
        step = chunk_rows(width)
        if 0 < len(self) <= step:
            return (self,)
        return (self[start : start + step] for start in range(0, len(self), step))


@dataclass
class Intake:
    """What must be remembered between batches to read the next one in the same way.

    Fields are replaced and never changed in place, so a shallow copy is independent.
    """

    time: str | None = None
    weights: str | None = None
    trials: str | None = None
    room: int | None = None  # rows until the planned last one
    required: frozenset[str] | None = None  # the columns that a row must have, if not all
    groups: str | None = None  # a column of labels, by which rows that lack those are counted
    kinds: Mapping[Use, str] = field(default_factory=dict)
    missing_words: Mapping[str, str] = field(default_factory=dict)  # by column of labels
    counts: RowCounts = field(default_factory=RowCounts)
    last_time: Any = None
    zone: Zone = field(default_factory=Zone)  # of the time column
    zoned: bool = False  # whether its cells have said which, if only UTC
    periods: Periods | None = None
    whole_days: bool | None = None  # whether every time so far has been a midnight
    log_exposure: str | None = None  # a column that may hold -inf
    group_names: tuple[str, ...] | None = None  # if given, groups are one whatever their case

    @property
    def _multipliers(self) -> list[str]:
        return [name for name in (self.weights, self.trials) if name]

    @property
    def notes(self) -> list[str]:
        """Sentences on labels that may not have been read as they were meant."""
        dropped = [
            f"{word!r} in column {name!r} was read as missing. If it is a level, write "
            f"C({quote(name)}, Treatment({word!r})) or list it in levels=[...]."
            for name, word in self.missing_words.items()
        ]
        coded = [
            f"Column {use.column!r} holds whole numbers stored as text, so it was read as labels. "
            f"Write I({quote(use.column)}) for a slope, or C({quote(use.column)}) to confirm it."
            for use, kind in self.kinds.items()
            if kind == "codes"
        ]
        return dropped + coded

    def blank(self) -> "Intake":
        """A copy that reads as this one does, but has counted nothing yet."""
        return replace(self, counts=RowCounts(), last_time=None, zone=Zone())

    def admits(self, rows: int, first_time: Any) -> bool:
        """Whether so many rows fit before the planned last one, and start late enough."""
        in_time = first_time is None or self.last_time is None or first_time >= self.last_time
        return bool(in_time) and (self.room is None or rows <= self.room)

    def absorb(self, later: "Intake") -> None:
        """Count what a blank copy has read."""
        self.room = None if self.room is None else self.room - later.counts.used
        self.counts += later.counts
        self.zone += later.zone
        self.whole_days = self.whole_days and later.whole_days is not False
        self.missing_words = {**later.missing_words, **self.missing_words}
        self.last_time = self.last_time if later.last_time is None else later.last_time

    def saved(self) -> dict[str, Any]:
        return {
            "types": [
                {"column": use.column, "role": use.role, "type": kind}
                for use, kind in self.kinds.items()
            ],
            "missing_words": dict(self.missing_words),
            "counts": self.counts.saved(),
            "rows_until_stop": self.room,
            "last_time": None if self.last_time is None else np.array([self.last_time]),
            "zone": self.zone.saved(),
            "zoned": self.zoned,
            "whole_days": self.whole_days,
            "first_tick": self.periods and self.periods.first,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.kinds = {Use(one["column"], one["role"]): one["type"] for one in saved["types"]}
        self.missing_words, self.room = saved["missing_words"], saved["rows_until_stop"]
        self.counts = RowCounts.restored(saved["counts"])
        self.last_time = None if saved["last_time"] is None else saved["last_time"][0]
        self.zone, self.whole_days = Zone.restored(saved["zone"]), saved["whole_days"]
        self.zoned = saved["zoned"]
        self.periods = self.periods and replace(self.periods, first=saved["first_tick"])

    def read(
        self,
        source: Source,
        uses: Uses,
        progress: Progress | None = None,
    ) -> Iterator[Rows]:
        """Yield the usable rows as given."""
        wanted: dict[Use, tuple[str, ...]]
        wanted = {Use(name, "number"): () for name in (*self._multipliers, self.time) if name}
        wanted = {**wanted, **uses}
        # At once, since a folder finds its new rows by all the columns that are used.
        source.require(list(dict.fromkeys(use.column for use in wanted)))
        return self._read(source, wanted, progress)

    def _read(self, source: Source, wanted: Uses, progress: Progress | None) -> Iterator[Rows]:
        names = list(dict.fromkeys(use.column for use in wanted))
        source.labels = set(names) - {use.column for use in wanted if use.role not in _NAMING}
        start = source.first_row
        for chunk in source.chunks(names):
            values = {}
            for use, declared in wanted.items():
                name = use.column
                cells = Cells(name, chunk.columns[name], start, source.typed, chunk.numbers(name))
                values[use] = self._typed(use, cells, declared)
            rows = self._usable(Rows(values, np.arange(start, start + chunk.size)))
            if self.time and len(rows) and rows.numbers(self.time).dtype.kind == "M":
                zone, offsets = read_stamps(chunk.columns[self.time])
                self.zone += Zone(zone)
                self.zoned = self.zoned or states_zone(chunk.columns[self.time])
                # They travel with the rows, since a zone's changes show only in time order.
                offsets = np.broadcast_to(np.asarray(offsets, np.int32), chunk.size)
                whole = len(rows) == chunk.size
                rows.values[_UTC_OFFSETS] = offsets if whole else offsets[rows.index - start]
            start += chunk.size
            self.counts += RowCounts(read=chunk.size)
            if len(rows):
                yield rows
            if progress and source.is_file:
                progress(start - source.first_row, chunk.fraction)

    def in_order(self, source: Source) -> bool:
        """Whether the rows are already in time order. Reads only the time column."""
        if not self.time:
            return True
        last = None
        for rows in Intake(kinds=self.kinds).read(source, {Use(self.time, "number"): ()}):
            times = rows.numbers(self.time)
            if (times[1:] < times[:-1]).any() or (last is not None and times[0] < last):
                return False
            last = times[-1]
        return True

    def advance(self, rows: Rows) -> None:
        """Record the time that ordered rows reach, and refuse them if they go back."""
        if not self.time:
            return
        times = rows.numbers(self.time)
        offsets = rows.values.get(_UTC_OFFSETS)
        zone = Zone() if offsets is None or self.zone.name else Zone.of(times, offsets)
        if self.last_time is not None and times[0] < self.last_time:
            reached = self.zone.local(np.array([self.last_time])).item()
            raise Cells(self.time, times).error(
                int(rows.index[0]),
                (Zone(self.zone.name) + zone).local(times[:1]).item(),
                f"is before {reached}, which earlier rows reached. "
                "Give the batches in time order, or fit all the rows again as one batch.",
            )
        self.last_time, self.zone = times[-1], self.zone + zone
        if self.whole_days is not False:
            self.whole_days = self.are_midnights(times)
        if self.periods:
            self.periods = self.periods.reaching(self.time, times, self.zone)

    def reach(self, time: Any) -> None:
        """Record a time that another table's rows have reached."""
        if time > self.last_time:
            self.last_time = time
            if self.periods and self.time:
                self.periods = self.periods.reaching(self.time, np.array([time]), self.zone)

    @property
    def has_dates(self) -> bool:
        """Whether the times so far are dates, and not numbers."""
        return np.asarray(self.last_time).dtype.kind == "M"

    def are_midnights(self, times: Any) -> bool:
        return times.dtype.kind == "M" and not (self.zone.wall_clock(times) % DAY).any()

    def is_in_time(self, times: Any) -> Flags:
        """Which times are no later than the planned last one."""
        if self.periods is None or (last := self.periods.last) is None:
            return np.ones(len(times), bool)
        return self.periods.ticks(times, self.zone) <= last

    def in_time(self, rows: Rows) -> Rows:
        """Those of the rows, which are in time order, that came by the planned last time."""
        if self.periods is None or self.periods.last is None:
            return rows
        return rows[: np.count_nonzero(self.is_in_time(rows.numbers(self.time)))]

    def before_stop(self, rows: Rows) -> Rows:
        """Later rows are only counted, so that their levels add no terms."""
        kept = self.in_time(rows)
        if self.room is not None:
            kept = kept[: self.room]
            self.room -= len(kept)
        if len(kept) < len(rows):
            self.counts += RowCounts(past_stop=len(rows) - len(kept))
        return kept

    @property
    def stopped(self) -> bool:
        """Whether the planned end has been passed, so that no further row can count."""
        return self.room == 0 or self.counts.past_stop > 0

    def period_numbers(self, times: Any) -> Integers | None:
        periods = self.periods
        return periods.numbers(periods.ticks(times, self.zone)) if periods else None

    def look_is_due(self, time: Any) -> bool:
        """Whether the rows so far, of which the last that counts is at `time`, make a look."""
        return (
            not self.periods
            or self.stopped
            or self.periods.has_ended(time, self.last_time, self.zone)
        )

    def progress(self, times: Any, rows: Integers) -> Floats | None:
        """Each period look's share of the way to the planned end, if there is one."""
        if self.periods and self.periods.end:
            shares = self.periods.progress(self.periods.ticks(times, self.zone))
            return np.append(shares[:-1], 1.0) if self.stopped else shares
        return None if self.room is None else rows / (self.counts.used + self.room)

    def _typed(self, use: Use, cells: Cells, declared: tuple[str, ...]) -> Column:
        either = use.role == "either"
        kind = "text" if use.role in _NAMING else self.kinds.get(use)
        if kind is None:
            kind = column_types.guess_kind(cells, allow_text=either)
            if kind is None:
                return np.full(len(cells.values), np.nan)
            self.kinds = {**self.kinds, use: kind}
        elif kind == "codes":
            self._check_codes(use, cells)
        if kind not in ("text", "codes"):
            remedy = f" If the cells are labels, write C({quote(use.column)})." if either else ""
            is_log = use.column == self.log_exposure
            return column_types.read_values(cells, kind, remedy, is_log=is_log)
        labels, words = (read_ids if use.role == "id" else column_types.read_labels)(
            cells, declared
        )
        if words:
            self.missing_words = {use.column: words[0], **self.missing_words}
        is_group = use == Use(self.groups or "", "label")
        if self.group_names is not None and is_group and isinstance(labels, Labels):
            names = spelt_as(self.group_names, labels.names)
            self.group_names = tuple(dict.fromkeys((*self.group_names, *names)))[:_MOST_GROUPS]
            return labels if names == labels.names else labels.renamed(names)
        return labels

    def _check_codes(self, use: Use, cells: Cells) -> None:
        """Words settle that a column of codes is labels. Decimals contradict it."""
        kind = column_types.guess_kind(cells, allow_text=True)
        if kind == "text":
            self.kinds = {**self.kinds, use: kind}
        elif kind == "number":
            values = column_types.read_values(cells, kind)
            if (decimal := values % 1 > 0).any():
                fault = (
                    "is a decimal, but the column's first cells were text and were read as labels. "
                    f"Start again with I({quote(use.column)}) for numbers or C(...) for labels."
                )
                raise cells.error(at := int(decimal.argmax()), values[at], fault)

    def _usable(self, rows: Rows) -> Rows:
        gaps: dict[str, Flags] = {}
        for use, column in rows.values.items():
            needed = self.required is None or use.column in self.required
            if not needed or column_types.is_plain(column):
                continue
            if np.count_nonzero(gap := column_types.is_missing(column)):
                gaps[use.column] = gap | gaps.get(use.column, False)
        drop = np.logical_or.reduce(list(gaps.values())) if gaps else None
        if drop is not None:
            self.counts += RowCounts(
                left_out=int(drop.sum()),
                missing={name: int(gap.sum()) for name, gap in gaps.items()},
                left_out_by=rows.labels(self.groups)[drop].counts() if self.groups else {},
            )
        for name in self._multipliers:
            weights = rows.numbers(name)
            wrong = ~np.isnan(weights) if weights.dtype.kind == "M" else weights < 0
            if wrong.any():
                at = int(wrong.argmax())
                fault = "cannot be a weight or a count of trials, which are numbers, 0 or more."
                raise Cells(name, weights).error(int(rows.index[at]), weights[at], fault)
        if drop is not None:
            rows = rows[~drop]
        return self.only(rows, rows.numbers(self.weights) > 0) if self.weights else rows

    def only(self, rows: Rows, counting: Flags) -> Rows:
        """Leave out, as of no weight, the rows that do not count."""
        self.counts += RowCounts(zero_weight=len(rows) - int(np.count_nonzero(counting)))
        return rows if counting.all() else rows[counting]


def gather(chunks: Iterable[Rows]) -> Rows | None:
    """All the chunks as one, or None if there are none."""
    parts = list(chunks)
    if len(parts) < 2:
        return parts[0] if parts else None
    # Popping frees each column's chunks as soon as they are joined.
    values = {
        use: column_types.concatenate([part.values.pop(use) for part in parts])
        for use in list(parts[0].values)
    }
    return Rows(values, np.concatenate([part.index for part in parts]))


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if name.isidentifier() else f"`{name}`"
