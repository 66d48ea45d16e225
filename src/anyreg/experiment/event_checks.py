"""Tables of events that do not fit the exposures. They leave metrics too low in every arm."""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np

from anyreg.arrays import Integers
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.events import EXPOSURES
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.reading.durations import DAY_SECONDS

Doubt = tuple[str, str | None]  # the finding, and the one metric that it is about
# Fewer units, or fewer events, may have nothing to do with each other by chance.
LEAST_UNITS, LEAST_EVENTS = 100, 30
# Ids that differ only in their spelling matter from this share of those that match on.
MISSPELT = 0.01
# So many rows, or this share of them, may have stray times.
STRAY_ROWS, STRAY_SHARE = 5, 1e-3
WEEK = 7


def event_doubts(analysis: Analysis) -> Iterator[Doubt]:
    if not ((units := analysis.record.units) and units.entered):
        return
    yield from _stray_times(analysis)
    if not (tables := analysis.reader.events.readers):
        return
    if units.lookalikes > MISSPELT * min(units.entered, units.matched) + 2:
        finding = (
            f"{units.lookalikes:,} ids among the events are an exposed {analysis.reader.unit}'s"
        )
        yield f"{finding} but for case, spaces or leading zeros. Spell them alike in both.", None
    yield from _unfed(analysis)
    for name in tables:
        yield from _unlike_times(analysis, name)
        yield from _stale(analysis, name)


def _unfed(analysis: Analysis) -> Iterator[Doubt]:
    """An empty table of errors is good news, and one of anything else a failed export."""
    reader, metrics, units = analysis.reader, list(analysis.columns), analysis.record.units
    if units is None or sum(analysis.sizes.values()) < LEAST_UNITS:
        return
    each = zip(
        UnitMetrics.of(reader.metrics).aggregates, reader.events.homes, units.fed, strict=False
    )
    for metric, name in dict.fromkeys(
        (metrics[one.metric], home) for one, home, fed in each if home and not fed
    ):
        since = sum(reader.events.days.get(name, {}).values())
        rows = since or reader.events.readers[name].intake.counts.read
        if rows >= LEAST_EVENTS:
            yield (
                f"No event follows an exposure with a value for {metric}, of {rows:,} in the table "
                f"{name!r}. See that it spells the ids as the exposures do, covers the same days "
                "and has values. If there truly is none, give the table with no rows.",
                metric,
            )
        elif not (rows or analysis.plan.goals[metric].lower_is_better):
            yield f"The table {name!r}, which {metric} reads, has no rows.", metric


def _unlike_times(analysis: Analysis, name: str) -> Iterator[Doubt]:
    events, exposures = analysis.reader.events.readers[name].intake, analysis.reader.intake
    # A query's times are shown in UTC, whichever zone they came in.
    local = analysis.record.query.zoned if analysis.record.query else ()
    if events.whole_days and exposures.whole_days is False and events.counts.used > 2:
        yield (
            f"{events.time} has only dates in the table {name!r}, so an event on the day of "
            "exposure may have come before it or after. Give the events times of day, or the "
            "exposures only dates.",
            None,
        )
    elif events.counts.used and any(
        (one.zone.is_given or table in local) and not other.zoned
        for (table, one), (_, other) in permutations([(name, events), (EXPOSURES, exposures)])
    ):
        zoned = f"the table {name!r}" if events.zoned else "the exposures"
        yield (
            f"{events.time} has a time zone only in {zoned}, and the other table's may be that one "
            "or UTC. Convert both to UTC, or give both a zone.",
            None,
        )


def _stray_times(analysis: Analysis) -> Iterator[Doubt]:
    """A few rows long after all the others would close every window, or end the test."""
    tables, windows = analysis.reader.events.days, analysis.plan.windows.values()
    if not (windows and tables.get(EXPOSURES)):
        return
    days, rows = _in_order(*tables.values())
    before, longest = np.cumsum(rows)[:-1], max(one.closes for one in windows) / DAY_SECONDS
    entering = _in_order(tables[EXPOSURES])[0]
    apart = np.diff(days) > np.maximum(days[:-1] - entering[0], max(longest, WEEK))
    few = rows.sum() - before <= max(STRAY_ROWS, STRAY_SHARE * rows.sum())
    for at in np.flatnonzero(apart & few & (before >= LEAST_UNITS))[:1]:
        if entering[entering <= days[at]].max(initial=-(2**40)) + longest > days[at]:
            yield (
                f"The rows end on {_shown(analysis, days[at])}, but {rows.sum() - before[at]:,} as "
                f"late as {_shown(analysis, days[-1])} would close every window. Leave those out "
                "or, if nothing happened in between, the units whose windows were still open.",
                None,
            )


def _stale(analysis: Analysis, name: str) -> Iterator[Doubt]:
    """Events that were frequent, and stop while units still enter."""
    events = analysis.reader.events
    if not (events.days.get(name) and events.days.get(EXPOSURES)):
        return
    (days, rows), (entering, units) = (_in_order(events.days[one]) for one in (name, EXPOSURES))
    recent, later = (
        units[(days[-1] - WEEK < entering) & (entering <= days[-1])],
        units[entering > days[-1] + 1],
    )
    expected = rows[days > days[-1] - WEEK].sum() * later.sum() / max(recent.sum(), 1)
    if later.sum() >= LEAST_UNITS and expected >= LEAST_EVENTS and recent.any():
        aggregates, metrics = (
            UnitMetrics.of(analysis.reader.metrics).aggregates,
            list(analysis.columns),
        )
        each = zip(aggregates, events.homes, strict=True)
        for metric in dict.fromkeys(metrics[one.metric] for one, home in each if home == name):
            yield (
                f"The table {name!r}, which {metric} reads, ends on {_shown(analysis, days[-1])}, "
                f"and the exposures on {_shown(analysis, entering[-1])}. Export both up to the "
                "same time.",
                metric,
            )


def _in_order(*tables: Mapping[str, int]) -> tuple[Integers, Integers]:
    """The days that have rows, and how many."""
    days, place = np.unique([int(day) for table in tables for day in table], return_inverse=True)
    rows = np.bincount(place, [count for table in tables for count in table.values()])
    return days, rows.astype(np.int64)


def _shown(analysis: Analysis, day: int) -> str:
    dated = analysis.reader.intake.has_dates
    return str(np.datetime64(int(day), "D")) if dated else f"day {day}"
