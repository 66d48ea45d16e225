"""Two arms over every look, for the outcomes that share their summaries."""

from functools import cached_property

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.experiment.look_sums import LookSums
from anyreg.experiment.measuring import PairMeasure, measure
from anyreg.experiment.pairs import Method, Pair, pooled
from anyreg.experiment.splits import Blocks, Choice
from anyreg.inference.bounded_means import BoundedMeans
from anyreg.inference.declared import Bounded
from anyreg.inference.numerics import or_one

# An arm that should have had this many rows since its last one has been retired.
RETIRED = 25


class Pairing:
    """Blocks may serve only at the looks where the split `may_move`, or as already chosen."""

    def __init__(
        self, history: LookSums, arms: list[int], may_move: Flags | Choice, *, weighted: bool
    ) -> None:
        self._history, self._arms, self._weighted = history, arms, weighted
        self._blocks = Blocks(history)
        self.plain: Pair = self._blocks.allowing_for_runs(pooled(history, arms, weighted=weighted))
        self._may_move = may_move

    def measure(self, columns: list[int], *, pool: bool) -> PairMeasure:
        found = measure(self.plain, columns)
        if self._weighted:
            return found.at(self._until_retired)
        if pool or not (needs := self.choice.needs[:, columns].any(axis=1)).any():
            return found
        return measure(self._within_blocks, columns).where(np.asarray(needs), found)

    def moved_at_last_look(self, columns: list[int]) -> bool:
        needs, method = self._last_choice
        moved = method[-1] in (Method.BLOCKS, Method.UNEVEN_PASSES)
        return bool(moved and needs[-1, columns].any())

    def yes_no(self, columns: list[int]) -> tuple[Flags, Flags]:
        """Whether every value is 0 or 1, then and at last, and whether an arm has only one."""
        own = self.plain.own
        first, (_, squares, cubes, fourths) = (
            own.origin[0, :, 1 + columns[0]],
            own.powers[..., columns[0]].transpose(2, 0, 1),
        )
        # Measured from a value of 0 or 1, the other one is s = ±1, and u²(u − s)² is 0 for both.
        binary = ~(fourths - 2 * (1 - 2 * first) * cubes + squares).any(axis=1)
        binary &= len(columns) == 1 and set(first.tolist()) <= {0.0, 1.0}
        binary &= np.repeat(
            binary[self._history.length - 1 :: self._history.length], self._history.length
        )
        return binary, ((squares == 0) | (squares == own.count)).any(axis=1)

    def bounded(self, column: int, bounds: Bounded, looks: Integers) -> BoundedMeans:
        own, span = self.plain.own[looks], bounds.high - bounds.low
        # The outcome's distances from its two bounds, as combinations of 1 and its column of u.
        above = (own.origin[..., 1 + column] - bounds.low) / span
        sides = np.stack(
            [np.stack([above, 1 - above], -1), 0 * above[..., None] + [1 / span, -1 / span]], -1
        )
        products = own.products[..., [[0], [1 + column]], [0, 1 + column]]
        totals = np.vecdot(sides, products[:, :, None, 0, 0]).clip(0, None)
        squares = np.vecdot(sides @ products[:, :, 1], sides)
        counts = (
            self.plain.totals.count[looks].sum(1, keepdims=True) if self._weighted else own.count
        )
        rows = np.broadcast_to(counts[..., None].astype(np.float64), totals.shape)
        return BoundedMeans(rows, totals, np.maximum(squares, totals**2 / or_one(rows)))

    def correlations(self, found: PairMeasure, columns: list[int]) -> Floats:
        """How closely the effect at each look follows the one before, which is its clock.

        That is from the members' residuals at both looks, or the information if it shows less.
        """
        own, width = self.plain.own, self.plain.own.origin.shape[-1]
        used = np.array([0, *np.add(columns, 1), *range(1 + own.outcomes, width)])
        first, second = np.moveaxis(own.products[..., used[:, None], used], 2, 0)
        mass = or_one(first[..., 0, :1])
        centre = np.vecdot(found.gradient, first[..., 0, 1:] / mass)[..., None]
        influence = np.concatenate([-centre, found.gradient], axis=-1) / mass
        shared, changes = second[:-1], self._history.changes(self._arms)
        if changes is not None:
            shared = shared + changes[1:, :, used[:, None], used]
        variance = np.einsum("lai,laij,laj->l", influence, second, influence)
        between = np.einsum("lai,laij,laj->l", influence[:-1], shared, influence[1:])
        scale, information = np.sqrt(or_one(variance)), found.measure.information
        share = np.minimum(information[:-1], information[1:]) / or_one(
            np.maximum(information[:-1], information[1:])
        )
        links = np.minimum(np.abs(between) / scale[:-1] / scale[1:], np.sqrt(share))
        return np.append(0.0, np.where(np.diff(found.source) == 0, 1.0, links))

    @cached_property
    def choice(self) -> Choice:
        return self._choice_among(np.ones(self._history.looks, bool))

    @cached_property
    def _last_choice(self) -> Choice:
        return self._choice_among(np.arange(self._history.looks) == self._history.looks - 1)

    def _choice_among(self, looks: Flags) -> Choice:
        if isinstance(self._may_move, Choice):
            return self._may_move
        pooling = self.plain.method == Method.POOLED
        return self._blocks.choose(self.plain, looks & self._may_move & pooling)

    @cached_property
    def _within_blocks(self) -> Pair:
        return self._blocks.compare(self.plain, self.choice)

    @cached_property
    def _until_retired(self) -> Integers:
        """The look that serves at each: weights cannot make up for rows that no arm could get."""
        history, looks = self._history, np.arange(self._history.looks)
        last, counts = history.last_rows[:, self._arms], history.totals().count[:, self._arms]
        stopped = (history.members[:, None] - last) * counts > RETIRED * last
        stopped &= (self.plain.method != Method.NO_ROWS)[:, None]
        ends = np.where(stopped, last, np.inf).min(axis=1)
        earlier = np.searchsorted(history.members[: history.length], ends, "right").clip(1) - 1
        found = np.minimum(looks - looks % history.length + earlier, looks)
        while (found != found[found]).any():
            found = found[found]
        return np.asarray(found)
