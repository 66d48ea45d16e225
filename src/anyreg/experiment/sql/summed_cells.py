"""From the cells that come back to the calendar, streams and summaries that rows would give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from anyreg.arrays import Floats, Integers
from anyreg.experiment.keeping import Kept
from anyreg.experiment.monitor import Calendar
from anyreg.experiment.record import Stream
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.census import as_times
from anyreg.experiment.sql.engines import Fetched
from anyreg.experiment.sql.power_sums import MetricSums
from anyreg.experiment.summaries import Summaries
from anyreg.experiment.timeline import Tally
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one

# A mean this many standard deviations from its origin costs the fourth moment five digits.
FAR = 20.0
# The chance that arms with no runs scatter enough over the steps to have them counted.
_SCATTER_LEVEL = 1e-3


class Steps:
    """The steps of some cells, in order: each one's last time, and its members (steps, arms)."""

    def __init__(self, cells: Fetched, arms: int) -> None:
        self.cells, self._arm = cells, cells["arm"].astype(np.int64)
        step = _grouped(cells["tick"], cells["step"])[1]
        self.times = np.full(step.max(initial=-1) + 1, -np.inf)
        np.maximum.at(self.times, step, cells["last_moment"])
        self.sizes = np.zeros((len(self.times), arms + 1), np.int64)  # and last, those with no arm
        np.add.at(self.sizes, (step, self._arm), cells["n"].astype(np.int64))

    def calendar(self, blueprint: Blueprint) -> Calendar:
        every, times = blueprint.plan.monitoring.every, as_times(blueprint, self.times)
        if not (blueprint.time and len(times)):
            return Calendar(every, every or 1, int(self.sizes.sum()))
        periods = blueprint.reader.intake.period_numbers(times)
        return Calendar.of_steps(times, self.sizes.sum(axis=1), periods, every or 1, every)[0]

    def may_have_runs(self) -> bool:
        """Arms that come in runs make the steps' counts vary more than chance would."""
        counts = self.sizes[:, :-1][:, self.sizes[:, :-1].any(axis=0)]
        counts = counts[counts.any(axis=1)]
        if min(counts.shape) < 2:
            return False
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        return bool(chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)) < _SCATTER_LEVEL)

    def stream(self, ends: Floats) -> tuple[Stream, Integers]:
        """Of the cells with an arm, given the closed looks' last times. Also each step's block."""
        if not self.sizes[:, :-1].any():
            return replace(Stream.empty([]), tallies=(Tally(),) * len(ends)), np.zeros(0, np.int64)
        looks = np.searchsorted(ends, self.times)
        stream, blocks = Stream.empty([]).of_steps(self.sizes[:, :-1], looks, len(ends))
        cells, arm = self.cells.where(self._arm >= 0), self._arm[self._arm >= 0]
        look, size = np.searchsorted(ends, cells["last_moment"]), len(ends) + 1
        ordered, switched = (
            np.bincount(look, cells[name], size).cumsum().astype(np.int64).tolist()
            for name in ("ordered", "switched")
        )
        tallies = [*stream.tallies, stream.arrivals.tally]
        tallies = [
            one._replace(steps=a, switches=b)
            for one, a, b in zip(tallies, ordered, switched, strict=True)
        ]
        if "last_nth" in cells.numbers:
            last = np.zeros((size, self.sizes.shape[1] - 1), np.int64)
            np.maximum.at(last, (look, arm), cells["last_nth"].astype(np.int64))
            each = zip(tallies, np.maximum.accumulate(last).tolist(), strict=True)
            tallies = [one._replace(last_rows=tuple(own)) for one, own in each]
        late = {
            int(arm[at]): int(cells["late_nth"][at]) - 1 for at in np.flatnonzero(cells["late_nth"])
        }
        arrivals = replace(stream.arrivals, tally=tallies[-1], late=late)
        return Stream(stream.kept, arrivals, tuple(tallies[:-1])), blocks

    def keys(self, cells: Fetched, ends: Floats, blocks: Integers) -> Integers:
        """As `Summaries.of_cells` takes them, for any cells of these steps."""
        moment = cells["last_moment"]
        look = cells["look"] if "look" in cells.numbers else np.searchsorted(ends, moment)
        block = blocks[np.searchsorted(self.times, moment).clip(max=len(blocks) - 1)]
        return np.column_stack([look, 0 * look, cells["arm"], cells["cohort"], block]).astype(
            np.int64
        )

    def arms_alone(self, ends: Floats) -> Stream | None:
        """The stream that sums nothing but its rows' arms."""
        stream, blocks = self.stream(ends)
        if not (cells := self.cells.where(self._arm >= 0)).size:
            return None
        n = cells["n"]
        products = np.tile(n[:, None, None, None], (1, 2, 1, 1))
        moments = Moments(0 * n[:, None], n.astype(np.int64), products, n, np.zeros((len(n), 4, 0)))
        summaries = Summaries.of_cells(self.keys(cells, ends, blocks), moments)
        return replace(stream, kept=Kept.of([summaries]))


@dataclass(frozen=True)
class Spread:
    """Where a cell's sums go among the `width` covariate columns. -1 is nowhere.

    `numeric` has a column for each numeric input, and `levels` (cells, categorical covariates) the
    one that is 1 for all of a cell's members.
    """

    width: int
    numeric: Mapping[str, int]
    levels: Integers


def summaries_of(
    cells: Fetched,
    keys: Integers,
    sums: MetricSums,
    spread: Spread,
    origins: Mapping[str, Floats],
    arms: int,
) -> Summaries:
    outcomes = sums.powers.shape[1]
    if not cells.size:
        return Summaries.empty(outcomes)
    width = 1 + outcomes + spread.width
    # The extra column takes what goes nowhere, and is cut off.
    places = np.append(np.arange(1 + outcomes, width), width)
    own = [*range(1 + outcomes), *(places[spread.numeric[name]] for name in sums.inputs[outcomes:])]
    to = np.column_stack([np.tile(own, (cells.size, 1)), places[spread.levels]])
    of = np.append(np.arange(len(own)), np.zeros(spread.levels.shape[1], np.int64))
    origin = np.zeros((arms, width + 1))
    for name, place in zip(sums.inputs, own[1:], strict=True):
        origin[:, place] = origins[name][:arms] if name in origins else 0.0
    firsts, group = _grouped(*keys[:, :4].T)
    size = len(firsts)

    def added(name: str) -> Floats:
        return np.asarray(np.bincount(group, cells[name], size), np.float64)

    def matrices(names: Any) -> Floats:
        found = np.zeros((size, width + 1, width + 1))
        for i, j in np.ndindex(len(of), len(of)):
            np.add.at(found, (group, to[:, i], to[:, j]), cells[names[of[i], of[j]]])
        return found[:, :width, :width]

    moments = Moments(
        origin[keys[firsts, 2], :width],
        added(sums.count).round().astype(np.int64),
        np.stack([matrices(names) for names in sums.products], axis=1),
        added(sums.fourth),
        np.array([[added(name) for name in row] for row in sums.powers]).transpose(2, 0, 1),
    )
    changes = matrices(sums.changes) if sums.changes.size else np.zeros((size, 0, 0))
    starts, block = _grouped(*keys[:, [0, 1, 2, 4]].T)
    block_sums = np.zeros((len(starts), width + 1))
    for i in range(len(of)):
        np.add.at(block_sums, (block, to[:, i]), cells[sums.products[0, 0, of[i]]])
    block_keys = keys[starts][:, [0, 1, 2, 4]]
    return Summaries(
        origin[:, :width], keys[firsts, :4], moments, changes, block_keys, block_sums[:, :width]
    )


def far_origins(cells: Fetched, each: Sequence[MetricSums], arms: int) -> dict[str, Floats]:
    """For the inputs whose sums from 0 have lost digits, an origin near each arm's mean."""
    arm, found = cells["arm"].astype(np.int64), dict[str, Floats]()
    for sums in each:
        names = sums.products[0]
        mass = or_one(np.bincount(arm, cells[names[0, 0]], arms))
        for at, name in enumerate(sums.inputs, 1):
            mean, square = (np.bincount(arm, cells[names[i, at]], arms) / mass for i in (0, at))
            spread = np.sqrt(np.maximum(square - mean**2, 0.0))
            if (far := np.abs(mean) > FAR * spread).any():
                # Yes and no are known by an origin of 0 or 1.
                near = np.abs(mean - mean.round()) <= spread
                found.setdefault(name, np.where(near, mean.round(), mean) * far)
    return found


def _grouped(*keys: Any) -> tuple[Integers, Integers]:
    """A cell for each different key, in their order, and each cell's place among those."""
    order = np.lexsort(keys[::-1])
    new = np.ones(len(order), bool)
    new[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    group = np.empty(len(order), np.int64)
    group[order] = np.cumsum(new) - 1
    return order[new], group
