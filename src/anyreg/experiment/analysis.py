"""An experiment's comparisons at every look, before any doubt about the data is weighed."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Flags, Floats, Integers, grown
from anyreg.errors import DataError
from anyreg.experiment import deciding, sample_ratio
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.arm_pairs import Pairing
from anyreg.experiment.comparisons import Comparison, Reading, Wagers
from anyreg.experiment.control import first_regular_arm, recognised_control
from anyreg.experiment.deciding import Ruling
from anyreg.experiment.look_sums import LookSums, SegmentSeries
from anyreg.experiment.measuring import PairMeasure
from anyreg.experiment.pairs import Method
from anyreg.experiment.percentiles import BinChoice, QuantileReading, Quantiles, quantiles
from anyreg.experiment.record import Record
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.splits import Blocks, Choice
from anyreg.inference.boundary import Boundary, LastLookBoundary, MixtureBoundary
from anyreg.inference.effects import Effects
from anyreg.inference.numerics import or_one
from anyreg.inference.order import OrderCheck
from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending
from anyreg.reading.spelling import sort_labels
from anyreg.wording import suggest

# A control that has not appeared among this many rows of other arms was misnamed.
PATIENCE = 100
# The sample-ratio check stops a launch, so it should rarely fire by chance.
SAMPLE_RATIO_ALPHA = 0.01
_MOVED = (Method.BLOCKS, Method.UNEVEN_PASSES)


class Measured(NamedTuple):
    metric: str
    arm: str
    found: PairMeasure
    quantiles: Quantiles | None


class Analysis:
    """`names` lists the arms in order of first appearance, and then those with only blanks.

    `undefined` counts, for each metric, the units at which it has no finite value. `sizes` counts
    each arm's members at the last look, and `enrolled` also those whose window is open.
    """

    series, cut = SegmentSeries(), 0

    def __init__(
        self,
        plan: AnalysisPlan,
        boundary: Boundary | Spending,
        reader: ExperimentReader,
        record: Record,
        names: list[str],
        orders: list[OrderCheck],
    ) -> None:
        self.plan, self.boundary, self.reader, self.record = plan, boundary, reader, record
        self.blanks = record.blanks or reader.blanks_at_look
        self.undefined = record.units.undefined if record.units else [0] * len(orders)
        rows = max(
            int(record.rows[-1]) + record.waiting, record.units.entered if record.units else 0
        )
        self.names = list(dict.fromkeys([*names, *self.blanks.rows]))
        self.sizes = {name: self.blanks.rows.get(name, 0) for name in self.names}
        self.enrolled = dict(self.sizes)
        for name, count in record.units.open.items() if record.units else ():
            self.enrolled[name] += count
        self.known_control = plan.control or recognised_control(self.enrolled)
        self.control = self.known_control or first_regular_arm(self.enrolled)
        if self.control not in self.names and len(self.names) > 1 and rows >= PATIENCE:
            hint = suggest(str(self.control), self.names)
            raise DataError(f"No row has the control {self.control!r}. {hint}")
        self.others = [name for name in sort_labels(self.names) if name != self.control]
        self.columns = dict(zip(plan.goals, reader.columns, strict=False)) if rows else {}
        self.metrics = dict(zip(self.columns, reader.metrics, strict=False))
        self.shares = plan.shares(self.names, self.control)
        self.by_day = reader.by_day if record.by_day is None else record.by_day
        self.looks = np.arange(len(record.rows))  # among those of the whole experiment
        self._histories: dict[int, LookSums] = {}
        self._pairings: dict[tuple[int, str], Pairing] = {}
        self._moving: dict[str, Flags] = {}
        self.sorted_by = [
            metric
            for metric, order in zip(self.columns, orders, strict=False)
            if order.rows and order.was_sorted(self._scatter(metric))
        ]

    @cached_property
    def fits_split(self) -> bool:
        """Whether a split was declared, and the arms' sizes agree with it."""
        if not self.shares:
            return False
        counts = np.array([self.enrolled.get(arm, 0) for arm in self.shares])
        evidence = sample_ratio.log_evidence(counts, np.array([*self.shares.values()]))
        return bool(evidence < -np.log(SAMPLE_RATIO_ALPHA))

    @property
    def steady(self) -> bool:
        """Whether the split is known never to have changed, whatever the rows' order suggests."""
        return self.plan.pooled or (self.fits_split and not self.reader.intake.time)

    def sharing(self, *, secondary: bool = False) -> int:
        """How many comparisons share alpha in a decision."""
        count = sum(self.plan.goals[one.metric].secondary == secondary for one in self.comparisons)
        return 1 if self.plan.correction == "none" else max(count, 1)

    def places(self, arm: str) -> list[int]:
        """The control's number, and the arm's."""
        names = self.names
        return [
            names.index(self.control) if self.control in names else len(names),
            names.index(arm),
        ]

    @property
    def row_counts(self) -> dict[str, int]:
        """Each arm's rows, also when there are units."""
        if (rows := self._row_history) is None:
            return self.enrolled
        return dict(zip(self.names, rows.totals().count[-1].tolist(), strict=False))

    def history(self, metric: str) -> LookSums:
        shared = self.record.members.kept.columns[self.columns[metric][0]]
        if id(shared) not in self._histories:
            self._histories[id(shared)] = LookSums(
                shared.summaries, self.record.members, self._arms, self.series
            )
        return self._histories[id(shared)]

    def own_columns(self, metric: str) -> list[int]:
        """A metric's columns among the outcomes of its history."""
        first = self.record.members.kept.columns[self.columns[metric][0]].first
        return [column - first for column in self.columns[metric]]

    def pairing(self, metric: str, arm: str) -> Pairing:
        key = id(history := self.history(metric)), arm
        if key not in self._pairings:
            self._pairings[key] = Pairing(
                history,
                self.places(arm),
                self._may_move(metric, arm),
                weighted=self.record.weighted,
            )
        return self._pairings[key]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        measured = [
            self._measured(metric, arm, found)
            for metric in self.columns
            for arm in self.others
            for found in self._measures(metric, arm)
        ]
        readings: dict[tuple[str, str], list[Reading]] = {}
        for one, effects in zip(measured, self._effects(measured), strict=True):
            readings.setdefault((one.metric, one.arm), []).append(self._reading(one, effects))
        return [
            Comparison(metric, arm, self.history(metric).sizes, tuple(each))
            for (metric, arm), each in readings.items()
        ]

    @cached_property
    def rulings(self) -> list[Ruling]:
        plan = self.plan
        return deciding.rulings(
            self.comparisons, plan.goals, plan.monitoring.alpha, plan.correction
        )

    def only_last_look_counts(self, one: Comparison) -> bool:
        """Whether the rows are known not to be in their order of arrival."""
        if one.metric in self.sorted_by or not self.steady:
            return one.metric in self.sorted_by
        return self.pairing(one.metric, one.arm).moved_at_last_look(self.own_columns(one.metric))

    @property
    def members_word(self) -> str:
        return "units" if self.plan.has_units or self.record.aggregates else "rows"

    @property
    def is_final(self) -> bool:
        """Whether the last look is at the planned end."""
        progress = self.progress if self.record.rows[-1] and self.plan.monitoring.stop_at else None
        return progress is not None and bool(progress[-1] == 1)

    @property
    def _is_cumulative(self) -> bool:
        return bool(self.record.aggregates and self.record.aggregates.cumulative)

    @property
    def _members(self) -> Integers:
        return np.array([tally.n for tally in self.record.members.tallies])

    @property
    def _arms(self) -> int:
        return len(self.names) + (self.control not in self.names)

    @property
    def progress(self) -> Floats | None:
        if (last := self.plan.monitoring.last_row) and self.record.counts_units:
            # Totals may change after the last unit has entered, and the final look needs its share.
            shares = np.minimum(self._members / last, 0.9 if self.record.changing else 1.0)
            return np.append(shares[:-1], 1.0) if self.record.ended else shares
        if self.record.times is None and self.plan.monitoring.looks:
            return None
        return self.reader.intake.progress(self.record.times, self.record.rows)

    @cached_property
    def _row_history(self) -> LookSums | None:
        rows = self.record.row_arms
        return (
            LookSums(rows.kept.columns[0].summaries, rows, self._arms, SegmentSeries())
            if rows
            else None
        )

    def _scatter(self, metric: str) -> float:
        """The outcome's squared distances from its arms' means."""
        central = self.history(metric).totals()[-1].central()
        return float(central[0, :, self.own_columns(metric)[0]].sum())

    def _may_move(self, metric: str, arm: str) -> Flags | Choice:
        """An arm that makes units busier makes them appear sooner. That is an effect, and no
        change of split: a real one shows in the rows' arms too."""
        if self._row_history is None:
            return np.full(len(self.record.rows), not self._is_cumulative)
        if arm not in self._moving:
            self._moving[arm] = Blocks(self._row_history).moves(self.places(arm))
        return self._moving[arm]

    def _measures(self, metric: str, arm: str) -> list[PairMeasure]:
        """A drift along the file may be a ramp-up, or the trace of a sort by a later event."""
        pairing, columns = self.pairing(metric, arm), self.own_columns(metric)
        found = pairing.measure(columns, pool=self.steady or metric in self.sorted_by)
        if self._is_cumulative and (facts := self.record.aggregates):
            # Totals that keep changing compare only at one time, so a look that lacks one waits.
            known = grown(facts.known[self.columns[metric][0]], (len(found.source), self._arms))
            found = found.at(
                np.maximum.accumulate(found.source * known[:, self.places(arm)].all(axis=1))
            )
        unsettled = self.fits_split or not self.reader.intake.time
        if unsettled and np.isin(found.method, _MOVED).any():
            return [found, pairing.measure(columns, pool=True)]
        return [found]

    def bins(self, metric: str, *, strata: Flags | None = None) -> BinChoice:
        histogram = self.record.members.histograms[self.columns[metric][0]]
        return BinChoice(histogram, self.cut, self.series, self.looks, self.record.changing, strata)

    def steady_looks(self, metric: str, arm: str) -> Flags:
        """Of the whole experiment. Weights make up for a split that moves within one."""
        return Blocks(self.history(metric)).steady(self.places(arm)) | self.record.weighted

    def _measured(self, metric: str, arm: str, found: PairMeasure) -> Measured:
        if (share := self.metrics[metric].quantile) is None:
            return Measured(metric, arm, found, None)
        apart = self.record.members.arrivals.late or np.any(
            found.source != np.arange(len(found.source))
        )
        moved = bool(apart or np.isin(found.method, _MOVED).any()) and not self.record.changing
        strata = self.steady_looks(metric, arm) if moved else None
        return Measured(
            metric, arm, found, quantiles(self.bins(metric, strata=strata), share, self.places(arm))
        )

    def _guarded(self, one: Measured, boundary: Boundary) -> Effects:
        monitoring, record = self.plan.monitoring, self.record
        planned = bool(monitoring.stop_at and not monitoring.looks)
        by_units = record.counts_units and (planned or monitoring.horizon)
        effects = Effects.of(
            one.found.measure, self._members if by_units else record.rows, boundary, planned
        )
        if by_units and planned and record.changing:
            # The count of units is no clock for totals that keep changing.
            clock = np.append(
                np.maximum(record.rows[:-1], 1.0), 0.0 if record.ended else max(record.rows[-1], 1)
            )
            effects = replace(
                effects, boundary=LastLookBoundary(), clock=np.tile(clock, self.series.number)
            )
        return one.quantiles.replacing(effects) if one.quantiles else effects

    def _effects(self, measured: list[Measured]) -> list[Effects]:
        boundary, rows = self.boundary, self.record.rows
        if not isinstance(boundary, Spending):
            return [self._guarded(one, boundary) for one in measured]
        # Which looks are taken is known only once the guards have spoken.
        each, progress = (
            [self._guarded(one, MixtureBoundary.open_ended()) for one in measured],
            self.progress,
        )
        series = [
            LookSeries(*own, progress)
            for effects, links in zip(each, self._links(measured), strict=True)
            for own in zip(
                effects.usable.reshape(-1, len(rows)), links.reshape(-1, len(rows)), strict=True
            )
        ]
        if not series:
            return []
        shared = PeriodBoundary(boundary, series)
        clocks = np.arange(len(rows) * len(series), dtype=float).reshape(len(rows), -1).T
        return [
            replace(effects, boundary=shared, clock=clock)
            for effects, clock in zip(each, clocks.reshape(len(each), -1), strict=True)
        ]

    def _links(self, measured: list[Measured]) -> list[Floats]:
        return list(map(self._correlations, measured))

    def _correlations(self, one: Measured) -> Floats:
        if self._is_cumulative or (one.quantiles and self.record.changing):
            return np.zeros(len(one.found.source))  # they are not known, and 0 is the worst case
        if one.quantiles:
            before, now = one.quantiles.information[:-1], one.quantiles.information[1:]
            return np.append(
                0.0, np.sqrt(np.minimum(before, now) / or_one(np.maximum(before, now)))
            )
        return self.pairing(one.metric, one.arm).correlations(
            one.found, self.own_columns(one.metric)
        )

    def _reading(self, one: Measured, effects: Effects) -> Reading:
        (name, arm, found, own), noise = one, self.plan.noise
        metric, goal = self.metrics[name], self.plan.goals[name]
        pairing, columns = self.pairing(name, arm), self.own_columns(name)
        if noise:
            bets = Wagers.declared(
                pairing, found, columns[0], noise, np.tile(self._charge, self.series.number)
            )
            # The bets take each arm's mean as steady, which a moving split cannot rely on.
            both = np.isin(found.method, _MOVED)
        else:
            surely = goal.guardrail and goal.lower_is_better
            surely = (
                surely
                or self.record.aggregates is not None
                or metric.is_condition(self.reader.kinds)
            )
            bets = Wagers.on_rates(pairing, found, columns, effects.usable, surely)
            both = np.zeros_like(bets.looks)
        if own:
            bets = replace(bets.at(np.zeros(0, np.int64)), looks=both)
            return QuantileReading(found, effects, bets, both, None, False, own.pair)
        yes_no = pairing.yes_no(columns)[0].reshape(self.series.number, -1)[:, -1].all()
        return Reading(found, effects, bets, both, metric.log_scale, bool(yes_no))

    @cached_property
    def _charge(self) -> Floats:
        """Totals that change are no martingale, so each look has its own share of alpha."""
        looks = np.arange(len(self.record.rows) + 1.0)
        if not (self.record.changing and isinstance(self.boundary, Spending)):
            return 0 * looks[1:]
        return -np.log(np.diff(np.exp(self.boundary.log_spent(0 * looks, looks, None))))
