"""One update from a database: the queries in turn, and their answers as a `QueryMonitor`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError, OptionError
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.events import EXPOSURES, EventTables, blamed
from anyreg.experiment.histograms import Histogram
from anyreg.experiment.keeping import Kept
from anyreg.experiment.levels import BLANK, check_levels, joined_blocks
from anyreg.experiment.record import QueryFacts
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.sample_ratio import DayCounts, days_of
from anyreg.experiment.sql.bin_sums import BIN_SUMS, histogram_statement
from anyreg.experiment.sql.blueprint import Blueprint, presumed_columns
from anyreg.experiment.sql.census import Census, as_times
from anyreg.experiment.sql.covariate_columns import spread_of
from anyreg.experiment.sql.dialects import Writer, dialect_named
from anyreg.experiment.sql.engines import Engine, Fetched
from anyreg.experiment.sql.members import Members
from anyreg.experiment.sql.power_sums import MOST_CELLS, SumsQuery, timeline_statement
from anyreg.experiment.sql.query import Query
from anyreg.experiment.sql.query_monitor import QueryMonitor
from anyreg.experiment.sql.relations import Relation
from anyreg.experiment.sql.repeats import RepeatSearch
from anyreg.experiment.sql.standings import standing_of
from anyreg.experiment.sql.summed_cells import Steps, far_origins, summaries_of
from anyreg.experiment.summaries import SEGMENT, Summaries, added
from anyreg.experiment.units import as_numbers
from anyreg.reading.counts import RowCounts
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
        steps = Steps(answers[0][1].kept, len(self.arms))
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
            self._check_bounds(cells := everyone.kept)
            spread = spread_of(blueprint, cells)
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
        lookalikes = self._lookalikes()
        monitor.standings = [
            standing_of(
                blueprint,
                monitor,
                [own for _, own in answers],
                self.arms,
                self._units,
                lookalikes,
                with_last=with_last,
            )
            for with_last in (False, True)
        ]

    def _check_plan(self) -> None:
        most = self._blueprint.plan.monitoring.last_row
        members = self._units or self.rows + self._reader.intake.counts.past_stop
        if most and members > most and not self._blueprint.time:
            raise OptionError(
                "A table has no order, so stop_at needs time to say which rows count."
            )

    def _note_end(self, monitor: QueryMonitor, everyone: Fetched) -> None:
        """A planned number counts the units."""
        if self._blueprint.unit:
            monitor.ended = everyone.kept.total("n") == self._blueprint.plan.monitoring.last_row
        if monitor.ended and monitor.changing:
            self._reader.intake.counts += RowCounts(past_stop=self.rows - monitor.calendar.rows)
            monitor.rows = monitor.calendar.rows

    def _by_day(self, everyone: Fetched) -> DayCounts:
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

    def _levels(self, at: int, cells: Fetched) -> list[str]:
        """Of one column of `by`, in order of arrival."""
        own = cells.labels[f"by{at}"][np.argsort(cells["last_moment"], kind="stable")]
        levels = list(dict.fromkeys(label(one) or BLANK for one in dict.fromkeys(own)))
        check_levels(self._reader.by[at], len(levels), self.rows)
        return levels

    def _divided(self, at: int, cells: Fetched, keys: Integers, stride: int) -> Integers:
        """The keys by segment, whose looks and blocks are longer."""
        lengths = np.array([stride, 1, 1, 1, joined_blocks(max(len(self.levels[at]), 1))])
        divided: Integers = keys // lengths * lengths
        divided[:, SEGMENT] = self._segments(at, cells)
        return divided

    def _segments(self, at: int, cells: Fetched) -> list[int]:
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

    def _lookalikes(self) -> int:
        blueprint, tables = self._blueprint, self._blueprint.tables.values()
        if len(tables) < 2 or all(one.kind(blueprint.unit or "") != "text" for one in tables):
            return 0
        return self._engine.answer(Members(blueprint, runs=False).lookalikes()).total("n")

    def _facts(self) -> QueryFacts:
        blueprint, found = self._blueprint, (None, None)
        search = RepeatSearch(blueprint, self._engine, len(self.arms))
        searched = found if blueprint.plan.independent else search.run()
        return QueryFacts(
            *searched, coarsened=blueprint.known.coarsened, zoned=blueprint.known.zoned
        )

    def _cells(self, statement: str, labels: int = 0) -> Fetched:
        cells = self._engine.answer(statement, labels)
        if cells.size > MOST_CELLS:
            raise DataError(
                f"The sums would fill over {MOST_CELLS:,} rows: one for each arm, step of time and "
                "level of the covariates. Leave out a covariate with many levels, or give window."
            )
        return cells

    def _with_runs(self, cells: Callable[[bool], Fetched]) -> Steps:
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

    def _sums(self, metrics: Sequence[int]) -> tuple[SumsQuery, Fetched]:
        """Summed again if values lie far from 0, or the arms may come in runs."""

        def summed(runs: bool) -> tuple[SumsQuery, Fetched]:
            query = SumsQuery(self._blueprint, metrics, self._origins, runs=runs)
            cells = self._cells(query.statement(), query.labels)
            counts = {name: cells[own] for name, own in query.counts.items()}
            return query, replace(cells, numbers=cells.numbers | counts)

        timed, arms = bool(self._blueprint.time), len(self.arms)
        query, cells = summed(runs := timed and self.rows <= FEW_ROWS)
        far = far_origins(cells.kept, list(query.sums.values()), arms)
        # An earlier query's sums were taken with the covariates' origins as they were.
        far = {name: own for name, own in far.items() if metrics[0] == 0 or name[0] == "y"}
        suspect = timed and not runs and metrics[0] == 0 and Steps(cells.kept, arms).may_have_runs()
        self._origins |= far
        return summed(runs or suspect) if far or suspect else (query, cells)

    def _check_bounds(self, cells: Fetched) -> None:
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
