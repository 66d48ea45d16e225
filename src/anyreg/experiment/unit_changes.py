"""What units add to the sums at a look. A pass over the sums costs as much as thousands of units,
so the changes of several looks wait and are summed as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Integers
from anyreg.experiment.record import Stream
from anyreg.experiment.summaries import ArmRows, Stretches
from anyreg.experiment.units import PART

Totals = tuple[ArmRows, Flags]  # units as rows, and where their outcomes are present


class UnitChange(NamedTuple):
    """Units as they are `now`, and as they were summed `before` unless they are new."""

    now: Totals
    before: Totals | None
    stretches: Stretches
    levels: Integers | None


@dataclass(frozen=True)
class Waiting:
    """Changes in order of their looks, of so many `units` in all."""

    changes: tuple[UnitChange, ...] = ()
    units: int = 0

    def has_room_for(self, change: UnitChange) -> bool:
        """A covariate's new level gives units more values than those that wait have."""
        rows = change.now[0]
        alike = not self.changes or len(self.changes[0].now[0].values) == len(rows.values)
        return alike and self.units + len(rows) <= PART

    def plus(self, change: UnitChange) -> "Waiting":
        return Waiting((*self.changes, change), self.units + len(change.now[0]))

    def added_to(self, members: Stream, *, linked: bool) -> Stream:
        """If `linked`, all the changes must be those of one look."""
        for are_new in (True, False):
            if own := [one for one in self.changes if (one.before is None) == are_new]:
                now, before, stretches, levels = _joined(own)
                members = members.summing(*now, stretches, levels, before, linked=linked)
        return members


def _joined(changes: Sequence[UnitChange]) -> UnitChange:
    if len(changes) == 1:
        return changes[0]
    now, before, stretches, levels = zip(*changes, strict=True)
    firsts = np.cumsum([0, *(len(rows) for rows, _ in now[:-1])])
    moved = [
        own._replace(starts=own.starts + at) for own, at in zip(stretches, firsts, strict=True)
    ]
    return UnitChange(
        _joined_totals(now),
        before[0] and _joined_totals(before),
        Stretches(*map(_side_by_side, zip(*moved, strict=True))),
        _side_by_side(levels),
    )


def _joined_totals(parts: Sequence[Totals]) -> Totals:
    rows, present = zip(*parts, strict=True)
    fields = zip(*(vars(own).values() for own in rows), strict=True)
    return ArmRows(*map(_side_by_side, fields)), _side_by_side(present)


def _side_by_side(arrays: Sequence[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays, axis=-1)
