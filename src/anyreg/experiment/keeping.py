"""An experiment's summaries for each outcome, as its rows or units add to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers, stable_order
from anyreg.experiment.summaries import ARM, SEGMENT, ArmRows, Stretches, Summaries, origin_for
from anyreg.state.saveable import distinct

# Outcomes that are summed together. More would be quicker, but their products grow as the square.
SHARED_COLUMNS = 8
# Small additions wait, so that one row does not cost a pass over all the sums.
LOOSE_PARTS = 64


@dataclass(frozen=True, eq=False)
class Shared:
    """The summaries of the outcomes from column `first` on, for those that miss the same rows.

    `origin` is NaN in its first column for an arm with no rows. The blocks in `joined` belong to
    the one before them, as a saved experiment may have had longer ones for these outcomes.
    """

    first: int
    parts: tuple[Summaries, ...]
    origin: Floats
    joined: Integers

    @classmethod
    def of(cls, first: int, summaries: Summaries, joined: Sequence[int] = ()) -> "Shared":
        origin, arms = summaries.origin.copy(), summaries.keys[:, ARM]
        origin[:, 0], origin[arms, 0] = np.nan, 0.0
        return cls(first, (summaries,), origin, np.array(joined, np.int64))

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries.sum(self.parts) if len(self.parts) > 1 else self.parts[0]

    def plus(self, more: Sequence[Summaries], origin: Floats) -> "Shared":
        parts = (*self.parts, *more)
        if len(parts) > LOOSE_PARTS or (
            len(parts) > 3 and 2**16 < 2 * parts[0].size < sum(part.size for part in parts)
        ):
            parts = (Summaries.sum(parts),)
        return Shared(self.first, parts, origin, self.joined)

    def own(self, rows: ArmRows, outcomes: int) -> ArmRows:
        """With only its own of so many outcomes, and the covariates."""
        size = self.parts[0].outcomes
        if size == outcomes:
            return rows
        own = rows.values[self.first : self.first + size]
        return replace(rows, values=np.vstack([own, rows.values[outcomes:]]))


@dataclass(frozen=True)
class Kept:
    """Each outcome column's summaries. Neighbours share them while they miss the same rows."""

    columns: tuple[Shared, ...]

    @classmethod
    def empty(cls, metrics: Sequence[list[int]]) -> "Kept":
        sizes = [0]
        for columns in metrics:
            if sizes[-1] + len(columns) > SHARED_COLUMNS:
                sizes.append(0)
            sizes[-1] += len(columns)
        shared = (
            Shared.of(sum(sizes[:at]), Summaries.empty(size)) for at, size in enumerate(sizes)
        )
        return cls(
            tuple(one for one, size in zip(shared, sizes, strict=True) for _ in range(size or 1))
        )

    @classmethod
    def of(cls, each: Sequence[Summaries]) -> "Kept":
        """From summaries that hold the columns one after another."""
        columns: list[Shared] = []
        for summaries in each:
            columns += [Shared.of(len(columns), summaries)] * max(summaries.outcomes, 1)
        return cls(tuple(columns))

    def adding(
        self,
        rows: ArmRows,
        present: Flags,
        stretches: Stretches,
        before: tuple[ArmRows, Flags] | None = None,
        *,
        linked: bool = False,
    ) -> "Kept":
        """`present` (outcomes, rows) says where each outcome has a value.

        Units replace the values that they had `before`, and if `linked` their changes are summed.
        """
        added: dict[tuple[Any, ...], Shared] = {}
        masks = [present] if before is None else [present, before[1]]
        columns = []
        for column, shared in enumerate(self.columns):
            wheres = [mask[column] if len(mask) else np.ones(len(rows), bool) for mask in masks]
            key = id(shared), *(b"" if where.all() else where.tobytes() for where in wheres)
            if key not in added:
                sides = [shared.own(one, len(present)) for one in (rows, *(before or ())[:1])]
                added[key] = _plus(shared, sides, wheres, stretches, linked)
            columns.append(added[key])
        return Kept(tuple(columns))

    def saved(self) -> dict[str, Any]:
        shared, positions = distinct(self.columns)
        return {
            "shared": [
                {"first": one.first, "parts": [one.summaries.saved()], "joined": one.joined}
                for one in shared
            ],
            "shared_by": positions,
        }

    def restored(self, saved: dict[str, Any]) -> "Kept":
        """This one must be empty, and have the same outcomes."""
        shared = []
        for one in saved["shared"]:
            parts = [part for part in map(Summaries.restored, one["parts"]) if len(part.keys)]
            parts = parts or [self.columns[one["first"]].summaries]
            shared.append(Shared.of(one["first"], Summaries.sum(parts), one["joined"]))
        columns = tuple(shared[at] for at in saved["shared_by"]) or self.columns
        if len(columns) != len(self.columns) or any(
            not 0 <= at - one.first < max(one.summaries.outcomes, 1)
            for at, one in enumerate(columns)
        ):
            raise ValueError("its sums are not those of its metrics")
        return Kept(columns)


def _plus(
    shared: Shared, sides: list[ArmRows], wheres: list[Flags], stretches: Stretches, linked: bool
) -> Shared:
    """With the first of the `sides` added and any second taken out, `wheres` they are present."""
    origin, parts, outcomes = shared.origin, [], shared.parts[0].outcomes
    blocks = stretches.block - np.searchsorted(shared.joined, stretches.block, "right")
    stretches = stretches._replace(block=blocks)
    for at, (rows, where) in enumerate(zip(sides, wheres, strict=True)):
        own = stretches
        if not where.all():
            members = np.flatnonzero(where)
            rows, own = rows[members], stretches.among(members)
        if len(rows):
            origin = origin_for(rows, origin)
            part = Summaries.of_rows(rows, own, np.nan_to_num(origin), outcomes)
            parts.append(-part if at else part)
    if linked and len(sides) > 1 and wheres[1].any():
        changes = _changes(parts[-1], sides, wheres, stretches)
        parts[-1] = replace(parts[-1], changes=changes)
    return shared.plus(parts, origin) if parts else shared


def _changes(
    old: Summaries, sides: list[ArmRows], wheres: list[Flags], stretches: Stretches
) -> Floats:
    """Σ w²·u_old(u_new − u_old)ᵀ for each cell of the `old` values."""
    (new, before), width = sides, old.origin.shape[1]
    cohort = np.repeat(stretches.cohort, np.diff(stretches.starts, append=len(new)))
    found = np.zeros((len(old.keys), width, width))
    both, arms = np.flatnonzero(wheres[0] & wheres[1]), len(old.origin)
    groups = (new.arm if new.segment is None else new.segment * arms + new.arm)[both]
    order = stable_order(groups)
    wanted = old.keys[:, SEGMENT] * arms + old.keys[:, ARM]
    starts, ends = (np.searchsorted(groups[order], wanted, side) for side in ("left", "right"))
    for cell, start, end, (_, _, arm, own) in zip(
        found, starts, ends, old.keys.tolist(), strict=True
    ):
        members = both[order[start:end]]
        members = members[cohort[members] == own]
        early, late = (
            np.vstack([np.ones(len(members)), rows.values.take(members, axis=1)])
            - old.origin[arm, :, None]
            for rows in (before, new)
        )
        cell[:] = (early if new.weights is None else early * new.weights[members] ** 2) @ late.T
    # The old values have been negated already.
    return found + old.moments.products[:, 1]
