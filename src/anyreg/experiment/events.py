"""Tables of events beside the exposures: which one each aggregate reads, and their rows."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.errors import DataError, FormulaError, OptionError
from anyreg.experiment.sample_ratio import days_of
from anyreg.experiment.timeline import restored_time, saved_time
from anyreg.experiment.unit_metrics import Aggregate
from anyreg.formula.batches import FormulaReader
from anyreg.formula.parsing import Terms
from anyreg.formula.syntax import Expression, Node, uses_of
from anyreg.reading.cells import ColumnError, Source
from anyreg.reading.counts import RowCounts, added
from anyreg.reading.intake import Intake, Rows, Use
from anyreg.reading.zones import Zone
from anyreg.wording import listed, suggest

# Stands for the exposures among the names of the tables.
EXPOSURES = ""
_ONE = Node("constant", 1.0)


def named_tables(events: Any, unit: str) -> dict[str, Any]:
    """One table, a list of them, or a dict of them by name."""
    if events is None:
        return {}
    if isinstance(events, Mapping) and unit.casefold() not in map(str.casefold, map(str, events)):
        if all(map(_is_table, events.values())) and all(map(str, events)):
            return {str(name): table for name, table in events.items()}
    elif isinstance(events, list | tuple) and events and not _is_row(events[0]):
        if len(events) > 1:
            return {f"events {at}": table for at, table in enumerate(events, 1)}
        return {"events": events[0]}
    return {"events": events}


def _is_row(value: Any) -> bool:
    return isinstance(value, Mapping) and not any(np.ndim(cell) for cell in value.values())


def _is_table(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(row, Mapping) for row in value)
    return isinstance(value, str | os.PathLike) or getattr(value, "ndim", 2) == 2


def homes_of(aggregates: Sequence[Aggregate], columns: Mapping[str, Collection[str]]) -> list[str]:
    """The table that each aggregate reads, from each table's columns. Events come before exposures.

    count() counts the events, and count(name) those of the table with that name.
    """
    known = {table: {name.casefold() for name in names} for table, names in columns.items()}
    everything = set().union(*known.values())
    found = []
    for aggregate in aggregates:
        used = list(dict.fromkeys(use.column for use in uses_of([aggregate.argument])))
        wanted, text = {name.casefold() for name in used}, aggregate.argument.text
        if _counted_table(aggregate) in columns and not wanted <= everything:
            found.append(used[0])
            continue
        for name in used:
            if name.casefold() not in everything:
                names = sorted({name for own in columns.values() for name in own})
                raise ColumnError(f"No table has a column {name!r}. {suggest(name, names)}")
        fitting = [table for table, own in known.items() if wanted <= own]
        if not fitting:
            raise FormulaError(
                f"{text} mixes columns of different tables, {listed(used)}. Give each table's "
                "columns an aggregate of their own, as in sum(a) * max(b)."
            )
        if len(events := [table for table in fitting if table != EXPOSURES]) > 1:
            remedy = "Rename the column in all but one" if used else "Name one, as in count(orders)"
            raise FormulaError(f"{text} could be of the tables {listed(events)}. {remedy}.")
        found.append((events or fitting)[0])
    return found


def within(aggregate: Aggregate, table: str) -> Aggregate:
    """As its table computes it: count(orders) is count() there."""
    if _counted_table(aggregate) != table:
        return aggregate
    return replace(aggregate, argument=Expression(aggregate.argument.text, _ONE))


def _counted_table(aggregate: Aggregate) -> str | None:
    root = aggregate.argument.root
    return root.value.column if aggregate.name == "count" and root.kind == "column" else None


@dataclass
class EventTables:
    """The `homes` of the aggregates, and a reader for each table of events.

    Fields are replaced and never changed in place, so a shallow copy is independent.
    """

    unit: str
    time: str
    homes: Sequence[str] = ()
    readers: Mapping[str, FormulaReader] = field(default_factory=dict)
    days: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # each table's rows
    first_exposure: Any = None
    latest: Any = None

    def meet(self, aggregates: Sequence[Aggregate], columns: Mapping[str, Collection[str]]) -> None:
        """From the columns of the first batch's tables, with the exposures."""
        self.homes = homes_of(aggregates, columns)
        self.readers = {name: self._reader() for name in columns if name != EXPOSURES}

    def count(self, table: str, times: NDArray[Any]) -> None:
        """By day, in UTC."""
        if len(times):
            days = days_of(times, Zone())
            own, rows = (
                np.unique(days, return_counts=True) if np.ptp(days) else (days[:1], [len(days)])
            )
            counted = dict(zip(map(str, own), map(int, rows), strict=True))
            self.days = {**self.days, table: added(self.days.get(table, {}), counted)}

    def check(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.readers:
                began = f"the events {listed([*self.readers])}" if self.readers else "no events"
                raise OptionError(f"This experiment began with {began}, and cannot take {name!r}.")

    def rows(
        self,
        name: str,
        source: Source,
        aggregates: Sequence[Aggregate | None],
        *,
        since: Any,
        ordered: bool,
    ) -> Iterator[Rows]:
        """A table's rows, none of which may be earlier than `since`."""
        reader, uses = self.readers[name].copy(), uses_of(one.argument for one in aggregates if one)
        uses[Use(self.unit, "id")] = uses.get(Use(self.unit, "label"), ())
        self.readers = {**self.readers, name: reader}
        intake = reader.intake
        intake.last_time = since
        if ordered:
            yield from reader.ordered(source, uses)
            return
        latest = since
        for rows in intake.read(source, uses):
            times, intake.last_time = rows.numbers(self.time), since
            intake.advance(rows[[times.argmin(), times.argmax()]])
            intake.whole_days = intake.whole_days and intake.are_midnights(times)
            latest = intake.last_time = times.max() if latest is None else max(latest, times.max())
            yield rows

    @property
    def counts(self) -> RowCounts:
        return sum((reader.intake.counts for reader in self.readers.values()), RowCounts())

    def saved(self) -> dict[str, Any]:
        columns = {name: reader.intake.saved() for name, reader in self.readers.items()}
        first = saved_time(self.first_exposure)
        return {
            "homes": list(self.homes),
            "tables": columns,
            "first_exposure": first,
            "days": dict(self.days),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.homes, self.readers = (
            saved["homes"],
            {name: self._reader() for name in saved["tables"]},
        )
        self.first_exposure, self.days = restored_time(saved["first_exposure"]), saved["days"]
        for name, reader in self.readers.items():
            reader.intake.restore(saved["tables"][name])
        if not set(self.homes) <= {EXPOSURES, *self.readers}:
            raise ValueError("a metric reads a table that it does not have")

    def _reader(self) -> FormulaReader:
        intake = Intake(self.time, required=frozenset((self.time, self.unit)))
        return FormulaReader(Terms((), ((),)), intake)


@contextmanager
def blamed(table: str) -> Iterator[None]:
    """Errors name a table of events."""
    try:
        yield
    except DataError as error:
        if table != EXPOSURES:
            error.args = (f"In the table {table!r}: {error}",)
        raise
