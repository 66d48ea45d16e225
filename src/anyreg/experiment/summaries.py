"""The sums from which every result of an experiment comes, whatever made them.

Rows, partitions, queries and aggregates all give `Summaries`, and those add up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers, grown
from anyreg.inference.moments import Moments

# The columns of a key. The last is a cohort for moments, and a block for plain sums.
LOOK, SEGMENT, ARM, ENTRY = range(4)


@dataclass(frozen=True)
class ArmRows:
    """Rows or units. `values` (columns, rows) holds the outcomes and then the covariates.

    Arms and segments count from 0 as they come.
    """

    arm: Integers
    values: Floats
    weights: Floats | None = None
    segment: Integers | None = None

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, index: Any) -> "ArmRows":
        parts: list[Any] = [
            None if part is None else part[..., index] for part in vars(self).values()
        ]
        return ArmRows(*parts)


class Stretches(NamedTuple):
    """Runs of rows that share their look, cohort and block. `starts` rise from 0."""

    starts: Integers
    look: Integers
    cohort: Integers
    block: Integers

    def joined(self, looks: int, blocks: int) -> "Stretches":
        """With so many looks, and so many blocks, as the first of them."""
        keys = np.array([self.look // looks * looks, self.cohort, self.block // blocks * blocks])
        firsts = _firsts(keys.T)
        return Stretches(self.starts[firsts], *keys[:, firsts])

    def among(self, members: Integers) -> "Stretches":
        """For only the rows at these rising places."""
        return self._replace(starts=np.searchsorted(members, self.starts))


@dataclass(frozen=True)
class Summaries:
    """What the rows of each look add to the sums of u = [1, values] less their arm's `origin`.

    `moments` has a group for each of the `keys`: look, segment, arm, and *cohort*, the number of
    late arms that had started. `block_sums` is Σu for each of the `block_keys`, which end instead
    with a *block* of neighbouring rows. A unit whose totals change is taken out and added anew,
    and then `changes` (keys, m, m) is Σ w²·u_old(u_new − u_old)ᵀ. Otherwise it has no columns.
    """

    origin: Floats
    keys: Integers
    moments: Moments
    changes: Floats
    block_keys: Integers
    block_sums: Floats

    @classmethod
    def empty(cls, outcomes: int) -> "Summaries":
        origin, keys = np.zeros((0, 1 + outcomes)), np.zeros((0, 4), np.int64)
        return cls(origin, keys, Moments.zeros(origin, outcomes), np.zeros((0, 0, 0)), keys, origin)

    @classmethod
    def of_cells(
        cls, keys: Integers, moments: Moments, changes: Floats | None = None
    ) -> "Summaries":
        """From moments that were summed elsewhere, all from one origin for each arm.

        The `keys` (cells, 5) are look, segment, arm, cohort and block. Weights must be 1 wherever
        blocks matter, since those are unweighted.
        """
        origin = np.zeros((keys[:, ARM].max(initial=-1) + 1, moments.origin.shape[1]))
        origin[keys[:, ARM]] = moments.origin
        sums = moments.products[:, 0, 0]
        changes = np.zeros((len(keys), 0, 0)) if changes is None else changes
        return cls.sum([cls(origin, keys[:, :4], moments, changes, keys[:, [0, 1, 2, 4]], sums)])

    @classmethod
    def of_rows(
        cls, rows: ArmRows, stretches: Stretches, origin: Floats, outcomes: int
    ) -> "Summaries":
        """`origin` has a row for each arm, from `origin_for`."""
        arms, width = origin.shape
        group = rows.arm if rows.segment is None else rows.segment * arms + rows.arm
        sizes = np.bincount(group)
        order = np.argsort(group.astype(np.min_scalar_type(len(sizes))), kind="stable")
        ends, u = np.cumsum(sizes), np.ones((width, len(rows)))
        rows.values.take(order, axis=1, out=u[1:], mode="clip")
        groups = np.flatnonzero(sizes)
        edges = np.empty((len(groups), len(stretches.starts) + 1), np.int64)
        for own, at in zip(edges, groups.tolist(), strict=True):
            members = slice(ends[at] - sizes[at], ends[at])
            u[:, members] -= origin[at % arms, :, None]
            own[:-1] = members.start + np.searchsorted(order[members], stretches.starts)
            own[-1] = members.stop
        which, stretch = (edges[:, 1:] != edges[:, :-1]).nonzero()
        starts, (segment, arm) = edges[which, stretch], np.divmod(groups[which], arms)
        keys = np.column_stack([stretches.look[stretch], segment, arm, stretches.cohort[stretch]])
        cells = _firsts(keys)
        weights = None if rows.weights is None else rows.weights[order]
        return cls(
            origin,
            keys[cells],
            Moments.of_runs(u, starts[cells], weights, origin[arm[cells]], outcomes),
            np.zeros((np.count_nonzero(cells), 0, 0)),
            np.column_stack([keys[:, :ENTRY], stretches.block[stretch]]),
            np.add.reduceat(u, starts, axis=1).T,
        )

    @classmethod
    def sum(cls, parts: Sequence["Summaries"]) -> "Summaries":
        """One cell for each key, in their order, from the origins of the earliest parts."""
        origin = np.zeros(np.max([part.origin.shape for part in parts], axis=0))
        for part in reversed(parts):
            arms = part.keys[:, ARM]
            origin[arms] = grown(part.origin, origin.shape)[arms]
        width = origin.shape[1] * any(part.changes.shape[1] for part in parts)
        parts = [part._about(origin) for part in parts]
        moments = Moments.join([part.moments for part in parts])
        keys, (changes, *sums) = added(
            np.vstack([part.keys for part in parts]),
            np.vstack([grown(part.changes, (len(part.keys), width, width)) for part in parts]),
            *moments.arrays[1:],
        )
        block_keys, (block_sums,) = added(
            np.vstack([part.block_keys for part in parts]),
            np.vstack([part.block_sums for part in parts]),
        )
        return cls(
            origin, keys, Moments(origin[keys[:, ARM]], *sums), changes, block_keys, block_sums
        )

    def __add__(self, other: "Summaries") -> "Summaries":
        return Summaries.sum([self, other])

    def __neg__(self) -> "Summaries":
        moments = Moments(self.moments.origin, *map(np.negative, self.moments.arrays[1:]))
        return replace(self, moments=moments, changes=-self.changes, block_sums=-self.block_sums)

    @property
    def outcomes(self) -> int:
        return self.moments.outcomes

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        return self.moments.products.size + self.block_sums.size

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"moments": self.moments.saved()}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Summaries":
        fields: dict[str, Any] = saved | {"moments": Moments.restored(saved["moments"])}
        own = cls(**fields)
        for keys in (own.keys, own.block_keys):
            if keys.min(initial=0) < 0 or keys[:, ARM].max(initial=-1) >= len(own.origin):
                raise ValueError("its sums are not those of its arms")
        return own

    def _about(self, origin: Floats) -> "Summaries":
        if origin.shape == self.origin.shape and np.array_equal(origin, self.origin):
            return self
        width, arms = origin.shape[1], self.keys[:, ARM]
        step = grown(self.origin, origin.shape) - origin
        moments = self.moments.sized(len(arms), width).about(origin[arms])
        sums = grown(self.block_sums, (len(self.block_keys), width))
        sums += sums[:, :1] * step[self.block_keys[:, ARM]]
        changes = self.changes
        if changes.shape[1]:
            shift = np.eye(width) + step[arms, :, None] * np.eye(width)[0]
            changes = shift @ grown(changes, shift.shape) @ shift.mT
        return Summaries(origin, self.keys, moments, changes, self.block_keys, sums)


def origin_for(rows: ArmRows, known: Floats) -> Floats:
    """The `known` origins, and the first row of each arm that has none, which is NaN there.

    An origin among an arm's values keeps their digits.
    """
    arms = max(len(known), int(rows.arm.max(initial=-1)) + 1)
    if known.shape == (arms, 1 + len(rows.values)) and not np.isnan(known[:, 0]).any():
        return known
    origin: Floats = grown(known, (arms, 1 + len(rows.values)))
    origin[len(known) :, 0] = np.nan
    for arm in np.flatnonzero(np.isnan(origin[:, 0])):
        if (own := rows.arm == arm).any():
            origin[arm] = 0.0, *rows.values[:, own.argmax()]
    return origin


def _firsts(keys: Integers) -> Flags:
    """Which keys differ from the one before."""
    return np.append(True, (keys[1:] != keys[:-1]).any(axis=1))[: len(keys)]


def added(keys: Integers, *arrays: Any) -> tuple[Integers, list[Any]]:
    """Each key once and in order, with the sums of its rows of the arrays."""
    order = np.lexsort(keys.T[::-1])
    firsts = np.flatnonzero(_firsts(keys[order]))
    return keys[order[firsts]], [np.add.reduceat(array[order], firsts) for array in arrays]
