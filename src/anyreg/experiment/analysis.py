"""An experiment's comparisons at every look, before any doubt about the data is weighed."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from anyreg.errors import DataError
from anyreg.experiment import deciding, sample_ratio
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.clocks import correlations
from anyreg.experiment.comparisons import Comparison, Reading
from anyreg.experiment.control import first_regular_arm, recognised_control
from anyreg.experiment.deciding import Ruling
from anyreg.experiment.keeping import RowSums
from anyreg.experiment.measuring import PairMeasure
from anyreg.experiment.monitor import Checkpoint, Monitor
from anyreg.experiment.pairs import Method
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.units import UnitTable
from anyreg.inference.boundary import Boundary, MixtureBoundary
from anyreg.inference.effects import Effects
from anyreg.inference.order import OrderCheck
from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending
from anyreg.reading.spelling import sort_labels
from anyreg.wording import suggest

# A control that has not appeared among this many rows of other arms was misnamed.
PATIENCE = 100
# The sample-ratio check stops a launch, so it should rarely fire by chance.
SAMPLE_RATIO_ALPHA = 0.01
_MOVED = (Method.BLOCKS, Method.UNEVEN_PASSES)


class Analysis:
    """`names` lists the arms in order of first appearance, and then those with only blanks.

    `undefined` counts, for each metric, the units at which it has no finite value.
    """

    def __init__(
        self,
        plan: AnalysisPlan,
        boundary: Boundary | Spending,
        reader: ExperimentReader,
        monitor: Monitor,
        names: list[str],
        orders: list[OrderCheck],
    ) -> None:
        self.plan, self.boundary, self.reader, self.monitor = plan, boundary, reader, monitor
        self.looks, source = monitor.looks(), monitor.source
        if monitor.rows and not reader.intake.look_is_due(self.looks[-1].time):
            nothing = RowSums(source.caps, reader.columns).views()
            self.looks = self.looks[:-1] or [Checkpoint(0, self.looks[-1].time, nothing)]
        self.blanks, self.undefined = (
            source.gaps(names)
            if isinstance(source, UnitTable)
            else (reader.blanks_at_look, [0] * len(orders))
        )
        self.names = list(dict.fromkeys([*names, *self.blanks.rows]))
        self.sizes = {name: self.blanks.rows.get(name, 0) for name in self.names}
        self.known_control = plan.control or recognised_control(self.sizes)
        self.control = self.known_control or first_regular_arm(self.sizes)
        if self.control not in self.names and len(self.names) > 1 and monitor.rows >= PATIENCE:
            hint = suggest(str(self.control), self.names)
            raise DataError(f"No row has the control {self.control!r}. {hint}")
        self.others = [name for name in sort_labels(self.names) if name != self.control]
        self.columns = dict(zip(plan.goals, reader.columns, strict=False)) if monitor.rows else {}
        self.metrics = dict(zip(self.columns, reader.metrics, strict=False))
        self.shares = plan.shares(self.names, self.control)
        views = self.looks[-1].views
        self.sorted_by = [
            metric
            for (metric, (column, *_)), order in zip(self.columns.items(), orders, strict=False)
            if order.was_sorted(views[column].snapshot.totals.scatter(views[column].place))
        ]

    @cached_property
    def fits_split(self) -> bool:
        """Whether a split was declared, and the arms' sizes agree with it."""
        if not self.shares:
            return False
        counts = np.array([self.sizes.get(arm, 0) for arm in self.shares])
        evidence = sample_ratio.log_evidence(counts, np.array([*self.shares.values()]))
        return bool(evidence < -np.log(SAMPLE_RATIO_ALPHA))

    @property
    def steady(self) -> bool:
        """Whether the split is known never to have changed, whatever the rows' order suggests."""
        return self.plan.pooled or (self.fits_split and not self.reader.intake.time)

    @property
    def sharing(self) -> int:
        """How many comparisons share alpha in a decision."""
        return 1 if self.plan.correction == "none" else max(len(self.comparisons), 1)

    def places(self, arm: str) -> list[int]:
        """The control's number, and the arm's."""
        names = self.names
        return [
            names.index(self.control) if self.control in names else len(names),
            names.index(arm),
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        found = []
        for metric, columns in self.columns.items():
            n = np.array([look.views[columns[0]].snapshot.n for look in self.looks])
            chosen = self._measures(
                metric, self.others, pool=self.steady or metric in self.sorted_by
            )
            for arm, series in zip(self.others, chosen, strict=True):
                # A drift along the file may be a ramp-up, or the trace of a sort by a later event.
                unsettled = self.fits_split or not self.reader.intake.time
                moved = unsettled and any(one.method in _MOVED for one in series)
                each = [series, *(self._measures(metric, [arm], pool=True) if moved else ())]
                found.append(
                    Comparison(
                        metric, arm, n, tuple(self._reading(metric, arm, one) for one in each)
                    )
                )
        return found

    @cached_property
    def rulings(self) -> list[Ruling]:
        plan, comparisons, alpha = self.plan, self.comparisons, self.plan.monitoring.alpha
        if not comparisons:
            return []
        goals = [plan.goals[one.metric] for one in comparisons]
        level = deciding.levels(comparisons, goals, alpha, plan.correction)
        each = zip(comparisons, goals, strict=True)
        return [deciding.decide(one, goal, level, alpha / self.sharing) for one, goal in each]

    def only_last_look_counts(self, one: Comparison) -> bool:
        """Whether the rows are known not to be in their order of arrival."""
        if one.metric in self.sorted_by or not self.steady:
            return one.metric in self.sorted_by
        columns, (control, arm) = self.columns[one.metric], self.places(one.arm)
        ((last,),) = self.monitor.measures(self.looks[-1:], columns, control, [arm], pool=False)
        return last.method in _MOVED

    def _measures(self, metric: str, arms: list[str], *, pool: bool) -> list[list[PairMeasure]]:
        if not arms:
            return []
        places = list(map(self.names.index, arms))
        control = self.places(arms[0])[0]
        return self.monitor.measures(self.looks, self.columns[metric], control, places, pool=pool)

    def _reading(self, name: str, arm: str, series: list[PairMeasure]) -> Reading:
        metric, goal, boundary = self.metrics[name], self.plan.goals[name], self.boundary
        rows, measures = (
            np.array([look.rows for look in self.looks]),
            [one.measure for one in series],
        )
        if isinstance(boundary, Spending):
            # Which looks are taken is known only once the guards have spoken.
            effects = Effects.of(measures, rows, MixtureBoundary.open_ended(), planned=False)
            at, times = list(self.metrics).index(name), np.array([look.time for look in self.looks])
            lagged = [look.lagged[at] if look.lagged else None for look in self.looks]
            links = correlations(series, lagged, self.places(arm))
            own = LookSeries(effects.usable, links, self.reader.intake.progress(times, rows))
            effects = replace(
                effects,
                boundary=PeriodBoundary(boundary, [own]),
                clock=np.arange(len(rows), dtype=float),
            )
        else:
            effects = Effects.of(measures, rows, boundary, bool(self.plan.monitoring.stop_at))
        yes_no = (goal.guardrail and goal.lower_is_better) or metric.is_condition(
            self.reader.intake.kinds
        )
        return Reading.of(series, effects, log_scale=metric.log_scale, surely_yes_no=yes_no)

    @property
    def is_final(self) -> bool:
        """Whether the last look is at the planned end."""
        intake, last = self.reader.intake, self.looks[-1]
        if not (last.rows and self.plan.monitoring.stop_at):
            return False
        progress = intake.progress(np.array([last.time]), np.array([last.rows]))
        return progress is not None and bool(progress[-1] == 1)
