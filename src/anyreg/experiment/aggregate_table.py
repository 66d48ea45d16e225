"""The rows of `Aggregates`, checked and kept. A later row replaces one for the same time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import refuse
from anyreg.arrays import Flags, Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.experiment.aggregates import Aggregates
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Intake, Rows, Use, gather
from anyreg.reading.numbering import Numbering
from anyreg.reading.sources import open_source
from anyreg.reading.spelling import label, spelt_as
from anyreg.wording import suggest

# A rate's variance may differ by this share from that of yes and no, as both were rounded.
ROUNDED = 2e-3
# Cumulative counts may fall by this share, as when bots are struck off.
STRUCK_OFF = 0.1


@dataclass(frozen=True)
class AggregateTable:
    """Its rows are in order of time, metric and arm. A variance is NaN where it is not known."""

    time: NDArray[Any]
    metric: Integers
    arm: Integers
    count: Floats
    mean: Floats
    variance: Floats

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: Any) -> "AggregateTable":
        return AggregateTable(*(column[rows] for column in vars(self).values()))

    def updated(self, later: "AggregateTable") -> "AggregateTable":
        columns = zip(vars(self).values(), vars(later).values(), strict=True)
        both = AggregateTable(*map(np.concatenate, columns))
        both = both[both.order]
        return both[~np.append(both.repeats[1:], False)]

    @property
    def order(self) -> Integers:
        return np.lexsort((self.arm, self.metric, self.time))

    @property
    def repeats(self) -> Flags:
        """Which rows have the keys of the one before."""
        same = [key[1:] == key[:-1] for key in (self.time, self.metric, self.arm)]
        return np.append(False, np.all(same, axis=0))[: len(self)]

    @property
    def yes_no(self) -> Flags:
        """Which rows have the variance of yes and no, with or without Bessel's correction."""
        least = self.mean * (1 - self.mean)
        most = least * self.count / np.maximum(self.count - 1, 1)
        inside = (least * (1 - ROUNDED) <= self.variance) & (self.variance <= most * (1 + ROUNDED))
        return np.asarray(inside & (least >= 0))


def read_aggregates(
    given: Aggregates,
    intake: Intake,
    metrics: Sequence[str],
    arms: Numbering,
    *,
    control: str | None,
    at: float,
) -> AggregateTable | None:
    """`intake` has the arms as its groups, and moves on. Rows with no time come `at` this one."""
    if given.metric is None and len(metrics) > 1:
        raise OptionError(
            "With several metrics, give Aggregates the column that names them: metric."
        )
    numbers = filter(None, (given.count, given.mean, given.total, given.variance))
    uses: dict[Use, tuple[str, ...]] = {Use(name, "number"): () for name in numbers}
    uses[Use(intake.groups or "", "label")] = (control,) if control else ()
    if given.metric:
        uses[Use(given.metric, "label")] = tuple(metrics)
    with open_source(given.data) as source:
        rows = gather(intake.read(source, uses)) if source.size != 0 else None
    if rows is None:
        return None
    metric = _numbered(rows.labels(given.metric), metrics) if given.metric else 0 * rows.index
    wanted = (metric >= 0) & (rows.numbers(given.count) != 0)
    rows, metric = rows[wanted], metric[wanted]
    if not len(rows):
        return None
    time = rows.numbers(intake.time) if intake.time else np.full(len(rows), at)
    table = AggregateTable(
        time, metric, arms.number(rows.labels(intake.groups)), *_numbers(given, rows)
    )
    rows, table = rows[table.order], table[table.order]
    if table.repeats.any():
        second = int(table.repeats.argmax())
        first, second = rows.index[second - 1 : second + 1] + 1
        remedy = "Give metric, or add them up first." if intake.time else "Give time."
        raise DataError(f"Rows {first:,} and {second:,} are of one time, arm and metric. {remedy}")
    if intake.time:
        later = rows if intake.last_time is None else rows[table.time >= intake.last_time]
        if len(later):
            intake.advance(later)
    return table


def check_growth(table: AggregateTable, arms: Sequence[str]) -> None:
    """Refuse cumulative counts that fall."""
    own = table[np.lexsort((table.time, table.arm, table.metric))]
    same = (np.diff(own.arm) == 0) & (np.diff(own.metric) == 0)
    if (falls := same & (own.count[1:] < (1 - STRUCK_OFF) * own.count[:-1])).any():
        at = int(falls.argmax())
        raise DataError(
            f"The count of {arms[own.arm[at]]!r} falls from {own.count[at]:,.0f} to "
            f"{own.count[at + 1]:,.0f}, so it is not cumulative. Leave out cumulative."
        )


def _numbered(names: Labels, metrics: Sequence[str]) -> Integers:
    """Each row's metric, or -1 for one that was not asked for."""
    spelt = spelt_as(names.names, [str(label(metric)) for metric in metrics])
    found = names.recode({name: at for at, name in enumerate(spelt)}).astype(np.int64)
    if not (found >= 0).any():
        raise DataError(
            f"No row is of the metric {metrics[0]!r}. {suggest(metrics[0], names.names)}"
        )
    return found


def _numbers(given: Aggregates, rows: Rows) -> tuple[Floats, Floats, Floats]:
    def check(wrong: Any, column: str, rule: str) -> None:
        refuse(wrong, repr(column), rows.numbers(column), rows.index, rule)

    size = given.mean or given.total or ""
    for column in filter(None, (given.count, size, given.variance)):
        if rows.numbers(column).dtype.kind == "M":
            raise DataError(f"{column!r} holds dates, and not numbers.")
    count = rows.numbers(given.count)
    check(
        ~((count > 0) & (count < 1e15) & (count == np.round(count))),
        given.count,
        "which is no count",
    )
    mean = rows.numbers(size) / (count if given.total else 1)
    if not given.cumulative:
        check(np.isnan(mean), size, "but its units have been counted. If that means 0, write 0")
    if not given.variance:
        check((mean < 0) | (mean > 1), size, "so the metric is not yes or no. Give variance")
        return count, mean, mean * (1 - mean) * count / np.maximum(count - 1, 1)
    variance = np.where(count == 1, 0.0, rows.numbers(given.variance))
    check(variance < 0, given.variance, "which is no variance")
    if not given.cumulative:
        check(np.isnan(variance), given.variance, "but every time's is needed")
    return count, mean, np.where(np.isnan(mean), np.nan, variance)
