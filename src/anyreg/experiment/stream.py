"""Per-arm sums of an experiment's rows, in total and in blocks of neighbouring rows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

import numpy as np

from anyreg.arrays import Floats, Integers, grown
from anyreg.inference.moments import Moments

# Shorter blocks would often lack an arm.
SHORTEST_BLOCK = 64
# An arm whose first row was this unlikely to come so late, in nats, had not started.
LATE = 12.0


@dataclass(frozen=True)
class ArmRows:
    """`values` (columns, rows) holds the outcomes and then the covariates.

    Arms count from 0 as they come. Rows of one `moment` have no order among themselves.
    """

    arm: Integers
    values: Floats
    weights: Floats | None = None
    moment: Integers | None = None

    @classmethod
    def join(cls, parts: Sequence["ArmRows"]) -> "ArmRows":
        """Later parts may have more columns."""
        width = len(parts[-1].values)
        wide = [replace(part, values=grown(part.values, (width, len(part)))) for part in parts]
        columns = zip(*(vars(part).values() for part in wide), strict=True)
        joined: list[Any] = [None if c[0] is None else np.concatenate(c, axis=-1) for c in columns]
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, index: Any) -> "ArmRows":
        parts: list[Any] = [
            None if part is None else part[..., index] for part in vars(self).values()
        ]
        return ArmRows(*parts)


@dataclass(frozen=True)
class Snapshot:
    """A stream at one look. It had closed `closed` blocks, and `open_block` (arms, m) is Σ u since.

    `steps` counts neighbouring rows that have an order, and `switches` those of them whose arms
    differ. `last_row` is each arm's latest.
    """

    totals: Moments
    closed: int
    open_block: Floats
    last_row: Integers
    steps: int = 0
    switches: int = 0

    @property
    def n(self) -> int:
        return int(self.totals.count.sum())

    def saved(self) -> dict[str, Any]:
        return {
            "moments": self.totals.saved(),
            "closed_blocks": self.closed,
            "open_block": self.open_block,
            "last_rows": self.last_row,
            "steps": self.steps,
            "switches": self.switches,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Snapshot":
        names = ("closed_blocks", "open_block", "last_rows", "steps", "switches")
        return cls(Moments.restored(saved["moments"]), *(saved[name] for name in names))


class ArmStream:
    """Attributes are replaced and never changed in place, so a shallow copy is independent.

    Blocks are max(64, √n/2) rows long, which keeps the bias of a change inside one a constant
    share of the standard error. A block is extended until the moment changes or, without moments,
    until the arms start over: a file sorted by day and then arm gets a block for each day.
    """

    def __init__(self, outcomes: int) -> None:
        totals = Moments.zeros(np.zeros((0, 0)), outcomes)
        self.now = Snapshot(totals, 0, np.zeros((0, 0)), np.zeros(0, np.int64))
        self.blocks = np.zeros((0, 0, 0))
        self.weighted = False
        self.started: dict[int, Moments] = {}  # the totals before each late arm's first row
        self._due = SHORTEST_BLOCK
        self._last_arm: int | None = None
        self._last_moment: int | None = None

    def copy(self) -> "ArmStream":
        return copy.copy(self)

    def saved(self) -> dict[str, Any]:
        return {
            "late_arms": [
                {"arm": arm, "before": sums.saved()} for arm, sums in self.started.items()
            ],
            "now": self.now.saved(),
            "blocks": self.blocks,
            "weighted": self.weighted,
            "next_block": self._due,
            "last_arm": self._last_arm,
            "last_moment": self._last_moment,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "ArmStream":
        now = Snapshot.restored(saved["now"])
        stream = cls(now.totals.outcomes)
        stream.now, stream.blocks, stream.weighted = now, saved["blocks"], saved["weighted"]
        stream.started = {one["arm"]: Moments.restored(one["before"]) for one in saved["late_arms"]}
        stream._due = saved["next_block"]
        stream._last_arm, stream._last_moment = saved["last_arm"], saved["last_moment"]
        return stream

    def origins(self, arms: list[int], width: int) -> Floats:
        """What these arms' values were measured from. Only differences of covariates matter, and
        taking them here keeps a timestamp's digits."""
        origins, outcomes = self.now.totals.origin[arms, 1:width], self.now.totals.outcomes
        origins[:, outcomes:] -= origins[0, outcomes:].copy()
        return origins

    def add(self, rows: ArmRows) -> None:
        if not len(rows):
            return
        self.weighted = rows.weights is not None
        count, done = self.now.totals.count, 0
        if rows.weights is not None and (rows.arm.max() >= len(count) or not count.all()):
            arms, firsts = np.unique(rows.arm, return_index=True)
            start = self.now.n
            for first, arm in sorted(zip(firsts.tolist(), arms.tolist(), strict=True)):
                if not count[arm : arm + 1].any() and start + first > LATE * rows.weights[first]:
                    self._add(rows[done:first])
                    self.started, done = {**self.started, arm: self.now.totals}, first
        self._add(rows[done:])

    def _add(self, rows: ArmRows) -> None:
        if not len(rows):
            return
        now, start = self.now, self.now.n
        arms = max(len(now.last_row), int(rows.arm.max()) + 1)
        width = 1 + len(rows.values)
        totals, last_row = now.totals.sized(arms, width), grown(now.last_row, (arms,))
        starts, steps, switches = self._block_starts(rows, start)
        cells = np.zeros((len(starts) + 1, arms, width))
        cells[0] = grown(now.open_block, (arms, width))
        order = np.argsort(rows.arm.astype(np.uint8), kind="stable")
        ends = np.cumsum(np.bincount(rows.arm, minlength=arms))
        for arm, members in enumerate(np.split(order, ends[:-1])):
            if not len(members):
                continue
            u = np.ones((width, len(members)))
            rows.values.take(members, axis=1, out=u[1:], mode="clip")
            if not totals.count[arm]:
                totals.origin[arm, 1:] = u[1:, 0]
            u -= totals.origin[arm, :, None]
            totals.include(arm, u, None if rows.weights is None else rows.weights[members])
            edges = np.append(0, np.searchsorted(members, starts))
            filled = np.diff(edges, append=len(members)) > 0
            cells[filled, arm] += np.add.reduceat(u, edges[filled], axis=1).T
            last_row[arm] = start + members[-1] + 1
        if len(starts) or self.blocks.shape[1:] != (arms, width):
            self.blocks = np.concatenate(
                [grown(self.blocks, (now.closed, arms, width)), cells[:-1]]
            )
        self.now = Snapshot(
            totals,
            len(self.blocks),
            cells[-1].copy(),
            last_row,
            now.steps + steps,
            now.switches + switches,
        )
        self._last_arm = int(rows.arm[-1])
        self._last_moment = None if rows.moment is None else int(rows.moment[-1])

    def _block_starts(self, rows: ArmRows, start: int) -> tuple[Integers, int, int]:
        """Which rows start a block, and the counts of steps and switches."""
        change = np.diff(
            rows.arm, prepend=rows.arm[0] if self._last_arm is None else self._last_arm
        )
        if rows.moment is None:
            eligible, steps = np.flatnonzero(change < 0), len(rows)
        else:
            before = rows.moment[0] if self._last_moment is None else self._last_moment
            eligible = np.flatnonzero(np.diff(rows.moment, prepend=before))
            change, steps = change[eligible], len(eligible)
        marks = []
        while len(eligible) and self._due <= start + eligible[-1] and rows.weights is None:
            marks.append(self._due - start)
            self._due += max(SHORTEST_BLOCK, isqrt(self._due) // 2)
        starts = np.unique(eligible[np.searchsorted(eligible, marks)])
        return starts, steps, int(np.count_nonzero(change))
