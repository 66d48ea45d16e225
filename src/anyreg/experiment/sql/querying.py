"""One update from a database: the queries in turn, and their answers as a `QueryMonitor`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.covariates import Indicators
from anyreg.experiment.events import EXPOSURES, EventTables, blamed
from anyreg.experiment.histograms import Histogram
from anyreg.experiment.keeping import Kept
from anyreg.experiment.levels import BLANK, check_levels, joined_blocks
from anyreg.experiment.record import QueryFacts, UnitCounts
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.sample_ratio import DayCounts, days_of
from anyreg.experiment.sql.bin_sums import BIN_SUMS, histogram_statement
from anyreg.experiment.sql.blueprint import Blueprint, presumed_columns
from anyreg.experiment.sql.census import Census, as_times
from anyreg.experiment.sql.dialects import Writer, dialect_named
from anyreg.experiment.sql.engines import Answer, Engine
from anyreg.experiment.sql.power_sums import MOST_CELLS, SumsQuery, timeline_statement
from anyreg.experiment.sql.query import Query
from anyreg.experiment.sql.query_monitor import QueryMonitor, Standing
from anyreg.experiment.sql.relations import Relation
from anyreg.experiment.sql.repeats import RepeatSearch
from anyreg.experiment.sql.summed_cells import Spread, Steps, far_origins, summaries_of
from anyreg.experiment.summaries import SEGMENT, Summaries, added
from anyreg.experiment.units import as_numbers
from anyreg.formula.syntax import uses_of
from anyreg.reading.column_types import Labels
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Rows
from anyreg.reading.spelling import label

# PostgreSQL gives at most 1,664 columns, so more sums than this take several queries.
MOST_SUMS = 1500
# Each look is a branch of the query.
MOST_LOOKS = 5000
# Counting runs of one arm takes a sort. With more rows, it waits until their counts suggest any.
FEW_ROWS = 200_000


@contextmanager
def connected(
    plan: AnalysisPlan, reader: ExperimentReader, tables: Mapping[str, object]
) -> Iterator[tuple[Blueprint, Engine]]:
    queries = {name: table for name, table in tables.items() if isinstance(table, Query)}
    if len(queries) < len(tables) or len({id(one.connection) for one in queries.values()}) > 1:
        raise OptionError(
            "The database joins the events to the exposures, so each must be a Query, all on one "
            "connection."
        )
    engine = Engine(next((one for one in queries.values() if one.dialect), queries[EXPOSURES]))
    relations = {name: Relation(query.table, engine.writer) for name, query in queries.items()}
    with engine.reading():
        for name, relation in relations.items():
            with blamed(name):
                relation.describe(engine)
        relations[EXPOSURES].spelt(reader.intake.groups or "")
        reader.meet({name: one.names or [] for name, one in relations.items()})
        yield Blueprint(plan, reader, engine.writer, relations), engine


def printed(
    plan: AnalysisPlan,
    reader: ExperimentReader,
    dialect: str,
    tables: Mapping[str, object],
    earlier: EventTables,
) -> str:
    """The query for the sums. If the tables are Queries, their columns are looked up."""
    writer = Writer(dialect_named(dialect))
    if all(isinstance(table, str) and table.strip() for table in tables.values()):
        relations = {name: Relation(str(table), writer) for name, table in tables.items()}
        reader.meet(presumed_columns(reader, relations, earlier))
        blueprint = Blueprint(plan, reader, writer, relations)
    elif all(isinstance(table, Query) for table in tables.values()):
        with connected(plan, reader, tables) as (blueprint, engine):
            if engine.dialect != writer.dialect:
                raise OptionError(f"The Query's dialect is {engine.dialect.name}, not {dialect}.")
    else:
        raise OptionError("Give every table as a name or a SELECT, or every one as a Query.")
    query = SumsQuery(blueprint, range(len(reader.metrics)), {}, runs=False)
    return blueprint.writer.rendered(query.statement(), pretty=True)


class Summing:
    """Takes the census when it is made, so that its `arms` can be checked before `fill`."""

    def __init__(self, blueprint: Blueprint, engine: Engine) -> None:
        self._blueprint, self._engine, self._reader = blueprint, engine, blueprint.reader
        census = Census(blueprint, engine)
        self.arms, self.rows = census.arms, census.rows
        self._origins: dict[str, Floats] = {}
        self._units = 0
        self.levels: list[list[str]] = []

    def fill(self, monitor: QueryMonitor) -> None:
        """It leaves out of `arms` those that have come only after the planned end."""
        blueprint, known = self._blueprint, self._blueprint.known
        self._count_units()
        self._check_plan()
        monitor.facts = self._facts()
        monitor.rows, monitor.weighted = self.rows, bool(self._reader.propensity)
        monitor.changing = bool(blueprint.unit and not blueprint.plan.windows)
        timeline = None
        if blueprint.is_recapped or (monitor.changing and not known.one_row_each):
            timeline = self._with_runs(
                lambda runs: self._cells(timeline_statement(blueprint, runs=runs))
            )
            monitor.calendar = timeline.calendar(blueprint)
            known.look_ends = self._ends(monitor).tolist()
            if len(known.look_ends) > MOST_LOOKS:
                raise OptionError(
                    f"Totals that change take at most {MOST_LOOKS:,} looks in a database. Look "
                    "less often, or give window."
                )
        answers = [
            self._sums(metrics) for metrics in self._batches(range(len(self._reader.metrics)))
        ]
        self.arms = self.arms[: int(answers[0][1]["arm"].max(initial=-1)) + 1]
        steps = Steps(_kept(answers[0][1]), len(self.arms))
        if timeline is None:
            monitor.calendar = steps.calendar(blueprint)
        ends = self._ends(monitor)
        self._note_end(monitor, answers[0][1])
        monitor.by_day = self._by_day(answers[0][1])
        if monitor.changing:
            monitor.row_arms = Steps((timeline or steps).cells, len(self.arms)).arms_alone(ends)
        members, blocks = steps.stream(ends)
        self.levels = [self._levels(at, steps.cells) for at in range(len(self._reader.by))]
        stride = monitor.members.stride
        each: list[list[Summaries]] = [[] for _ in range(1 + len(self.levels))]
        for query, everyone in answers:
            self._check_bounds(cells := _kept(everyone))
            spread = self._spread(cells)
            whole = steps.keys(cells, ends, blocks)
            divided = (self._divided(at, cells, whole, stride) for at in range(len(self.levels)))
            for own, keys in zip(each, [whole, *divided], strict=True):
                own += [
                    summaries_of(cells, keys, sums, spread, self._origins, len(self.arms))
                    for sums in query.sums.values()
                ]
        known.look_ends, binned = ends.tolist(), monitor.outcomes.binned
        histograms = {column: self._histogram(column, at) for column, at in binned.items()}
        kept, *segments = map(Kept.of, each)
        monitor.members = replace(
            members, kept=kept, segments=tuple(segments), stride=stride, histograms=histograms
        )
        monitor.standings = [
            self._standing(monitor, answers, with_last) for with_last in (False, True)
        ]

    def _check_plan(self) -> None:
        most = self._blueprint.plan.monitoring.last_row
        members = self._units or self.rows + self._reader.intake.counts.past_stop
        if most and members > most and not self._blueprint.time:
            raise OptionError(
                "A table has no order, so stop_at needs time to say which rows count."
            )

    def _note_end(self, monitor: QueryMonitor, everyone: Answer) -> None:
        """A planned number counts the units."""
        if self._blueprint.unit:
            monitor.ended = _kept(everyone).total("n") == self._blueprint.plan.monitoring.last_row
        if monitor.ended and monitor.changing:
            self._reader.intake.counts += RowCounts(past_stop=self.rows - monitor.calendar.rows)
            monitor.rows = monitor.calendar.rows

    def _by_day(self, everyone: Answer) -> DayCounts:
        """The members by the day of their first exposure, for a schedule of splits."""
        if not (self._blueprint.time and self._blueprint.has_ticks):
            return {}
        day = (
            everyone["entry_day"]
            if "entry_day" in everyone.numbers
            else days_of(
                as_times(self._blueprint, everyone["last_moment"]), self._reader.intake.zone
            )
        )
        keys, (sizes,) = added(
            np.column_stack([day, everyone["arm"]]).astype(np.int64), everyone["n"]
        )
        found: dict[str, dict[str, int]] = {}
        for (own, arm), size in zip(keys.tolist(), sizes, strict=True):
            found.setdefault(str(own), {})[self.arms[arm]] = round(size)
        return found

    def _levels(self, at: int, cells: Answer) -> list[str]:
        """Of one column of `by`, in order of arrival."""
        own = cells.labels[f"by{at}"][np.argsort(cells["last_moment"], kind="stable")]
        levels = list(dict.fromkeys(label(one) or BLANK for one in dict.fromkeys(own)))
        check_levels(self._reader.by[at], len(levels), self.rows)
        return levels

    def _divided(self, at: int, cells: Answer, keys: Integers, stride: int) -> Integers:
        """The keys by segment, whose looks and blocks are longer."""
        lengths = np.array([stride, 1, 1, 1, joined_blocks(max(len(self.levels[at]), 1))])
        divided: Integers = keys // lengths * lengths
        divided[:, SEGMENT] = self._segments(at, cells)
        return divided

    def _segments(self, at: int, cells: Answer) -> list[int]:
        own = cells.labels[f"by{at}"]
        numbers = {one: self.levels[at].index(label(one) or BLANK) for one in set(own)}
        return [numbers[one] for one in own]

    def _histogram(self, column: int, aggregate: int | None) -> Histogram:
        cells = self._cells(
            histogram_statement(self._blueprint, column, aggregate), len(self.levels)
        )
        look, arm = (cells[name].astype(np.int64) for name in ("look", "arm"))
        bins = (cells["bin"] + 0.0).view(np.int64)  # with no negative zero
        sums = np.column_stack([cells[name] for name in BIN_SUMS])
        cuts = [
            0 * look,
            *(np.array(self._segments(at, cells), np.int64) for at in range(len(self.levels))),
        ]
        keys = (
            np.column_stack([look, own, arm, 0 * arm + at, bins]) for at, own in enumerate(cuts)
        )
        return Histogram(tuple((own, sums) for own in keys))

    def _ends(self, monitor: QueryMonitor) -> Floats:
        return as_numbers(np.array(monitor.calendar.look_times))

    def _count_units(self) -> None:
        """If each has one row, nothing needs to be joined, and no total can change."""
        blueprint, known = self._blueprint, self._blueprint.known
        needless = len(blueprint.tables) > 1 or (blueprint.plan.windows and not known.armless)
        if needless or not blueprint.unit:
            return
        table = blueprint.exposures
        timely = blueprint.in_time(blueprint.moment(table), blueprint.literal(known.opening or 0))
        self._units = self._engine.answer(
            f"SELECT COUNT(DISTINCT {table.identity(blueprint.unit)}) AS n FROM {table.source} "
            f"WHERE {blueprint.moment(table)} IS NOT NULL AND {timely}"
        ).total("n")
        plain = not (known.armless or blueprint.plan.windows or blueprint.plan.monitoring.last_row)
        known.one_row_each = plain and self._units == known.rows

    def _facts(self) -> QueryFacts:
        blueprint, found = self._blueprint, (None, None)
        search = RepeatSearch(blueprint, self._engine, len(self.arms))
        zoned = any(
            blueprint.time and table.time_kind(blueprint.time) == "zoned"
            for table in blueprint.tables.values()
        )
        searched = found if blueprint.plan.independent else search.run()
        return QueryFacts(*searched, coarsened=blueprint.known.coarsened, zoned=zoned)

    def _cells(self, statement: str, labels: int = 0) -> Answer:
        cells = self._engine.answer(statement, labels)
        if cells.size > MOST_CELLS:
            raise DataError(
                f"The sums would fill over {MOST_CELLS:,} rows: one for each arm, step of time and "
                "level of the covariates. Leave out a covariate with many levels, or give window."
            )
        return cells

    def _with_runs(self, cells: Callable[[bool], Answer]) -> Steps:
        timed = bool(self._blueprint.time)
        steps = Steps(cells(timed and self.rows <= FEW_ROWS), len(self.arms))
        if timed and self.rows > FEW_ROWS and steps.may_have_runs():
            return Steps(cells(True), len(self.arms))
        return steps

    def _batches(self, metrics: Sequence[int]) -> Iterator[Sequence[int]]:
        if SumsQuery(self._blueprint, metrics, {}, runs=True).width <= MOST_SUMS:
            yield metrics
        elif len(metrics) == 1:
            raise OptionError(
                f"One metric would need over {MOST_SUMS:,} sums. Give fewer covariates or metrics."
            )
        else:
            yield from self._batches(metrics[: len(metrics) // 2])
            yield from self._batches(metrics[len(metrics) // 2 :])

    def _sums(self, metrics: Sequence[int]) -> tuple[SumsQuery, Answer]:
        """Summed again if values lie far from 0, or the arms may come in runs."""

        def summed(runs: bool) -> tuple[SumsQuery, Answer]:
            query = SumsQuery(self._blueprint, metrics, self._origins, runs=runs)
            cells = self._cells(query.statement(), query.labels)
            counts = {name: cells[own] for name, own in query.counts.items()}
            return query, replace(cells, numbers=cells.numbers | counts)

        timed, arms = bool(self._blueprint.time), len(self.arms)
        query, cells = summed(runs := timed and self.rows <= FEW_ROWS)
        far = far_origins(_kept(cells), list(query.sums.values()), arms)
        # An earlier query's sums were taken with the covariates' origins as they were.
        far = {name: own for name, own in far.items() if metrics[0] == 0 or name[0] == "y"}
        suspect = (
            timed and not runs and metrics[0] == 0 and Steps(_kept(cells), arms).may_have_runs()
        )
        self._origins |= far
        return summed(runs or suspect) if far or suspect else (query, cells)

    def _check_bounds(self, cells: Answer) -> None:
        if not (bounds := self._blueprint.plan.noise):
            return
        for name, (column, *_) in zip(
            self._blueprint.plan.goals, self._reader.columns, strict=True
        ):
            for end in ("least", "most"):
                values = cells.numbers.get(f"{end}_y{column}", np.zeros(0))
                if len(outside := values[(values < bounds.low) | (values > bounds.high)]):
                    raise DataError(
                        f"The outcome {name!r} reaches {outside[0]:g}, outside the declared bounds "
                        f"[{bounds.low:g}, {bounds.high:g}]."
                    )

    def _spread(self, cells: Answer) -> Spread:
        """Also gives the reader's design the levels, in order of arrival."""
        reader, covariates = self._reader, self._blueprint.covariates
        order, values = np.argsort(cells["last_moment"], kind="stable"), list[Labels | Floats]()
        for at, one in enumerate(covariates):
            if not one.categorical:
                values.append(np.zeros(cells.size))
                continue
            own = cells.labels[f"x{at}"]
            spelt = {cell: label(cell) for cell in dict.fromkeys(own[order])}
            names = {name: 0 for name in spelt.values() if name is not None}
            names = {name: code for code, name in enumerate(names)}
            codes = np.array([names.get(spelt[cell] or "", -1) for cell in own], np.int32)
            values.append(Labels(codes, list(names)))
        if cells.size and covariates:
            self._admit(values)
        layout, lacking = reader.design.layout, reader.indicators.factors
        lacking += tuple(
            at for at in range(len(covariates)) if cells.total(f"lacks_{at}") and at not in lacking
        )
        width = reader.design.width - 1
        reader.indicators = Indicators(lacking, (width,) * len(lacking))
        places = {(product[0][0], *own): at for at, (product, own) in enumerate(layout.columns[1:])}
        numeric, levels = {}, [np.zeros((cells.size, 0), np.int64)]
        for at, value in enumerate(values):
            indicator = width + lacking.index(at) if at in lacking else -1
            if isinstance(value, Labels):
                known = [places.get((at, layout.positions[at][name]), -1) for name in value.names]
                levels.append(np.array([*known, indicator])[value.codes, None])
            else:
                numeric |= {f"x{at}": places.get((at, 0), -1), f"lacks_{at}": indicator}
        return Spread(width + len(lacking), numeric, np.hstack(levels))

    def _admit(self, values: list[Labels | Floats]) -> None:
        given = [
            (
                Labels(np.arange(len(one.names), dtype=np.int32), one.names)
                if one.names
                else np.zeros((1, 0))
            )
            if isinstance(one, Labels)
            else one
            for one in values
        ]
        try:
            rows = Rows({}, np.arange(max(len(getattr(one, "codes", one)) for one in given)))
            self._reader.design = self._reader.design.admitting(given, rows)
        except DataError as error:  # a table's rows have no numbers
            raise DataError(re.sub(r"(,| in) row [\d,]*\d", "", str(error))) from None

    def _standing(
        self, monitor: QueryMonitor, answers: list[tuple[SumsQuery, Answer]], with_last: bool
    ) -> Standing:
        blueprint, everyone, calendar = self._blueprint, answers[0][1], monitor.calendar
        last, intake = len(calendar.look_rows), self._reader.intake
        counted = (everyone["kept"] == 1) | (not blueprint.unit)
        if not with_last and "look" in everyone.numbers:
            counted &= everyone["look"] < last
        elif not with_last and intake.periods and calendar.rows:
            periods = intake.period_numbers(as_times(blueprint, everyone["last_moment"]))
            counted &= np.less(periods, intake.period_numbers(np.array([calendar.clock.time])))  # type: ignore[arg-type]
        cells = everyone.where(counted)

        def by_arm(cells: Answer, name: str) -> dict[str, int]:
            sums = np.bincount(cells["arm"].astype(np.int64), cells[name], len(self.arms))
            return {arm: round(one) for arm, one in zip(self.arms, sums, strict=True) if one}

        metrics = [one.expressions for one in self._reader.metrics]
        sides = blueprint.unit_metrics.sides if blueprint.unit else metrics
        uses = list(enumerate(uses_of(side for own in sides for side in own)))
        blanks = BlankCounts(
            tuple(by_arm(cells, f"doubtful_{at}") for at in range(len(sides))),
            by_arm(cells, "n"),
            *(
                {use.column: cells.total(f"{kind}_{at}") for at, use in uses}
                for kind in ("blank", "zero")
            ),
        )
        caps = monitor.caps[:]
        for _, own in answers:
            own = _kept(own)
            own = own.where(own["look"] == last - (not with_last)) if "look" in own.numbers else own
            for column, cap in enumerate(caps):
                if limit := own[f"limit_y{column}"].max(initial=0):
                    caps[column] = replace(cap, value=float(limit))
        if not blueprint.unit:
            return Standing(blanks, None, caps)
        entered, sizes = everyone.total("n"), blanks.rows
        still_open = {
            arm: count - sizes.get(arm, 0) for arm, count in by_arm(everyone, "n").items()
        }
        units = UnitCounts(
            seen=entered if monitor.ended else max(self._units, entered),
            entered=entered,
            crossed=everyone.total("crossed"),
            undefined=[cells.total(f"undefined_{at}") for at in range(len(sides))],
            open=still_open if blueprint.plan.windows else {},
            matched=everyone.total("followed"),
        )
        return Standing(blanks, units, caps)


def _kept(cells: Answer) -> Answer:
    return cells.where(cells["kept"] == 1)
