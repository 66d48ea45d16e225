"""What an experiment asks of its tables, and what is known of them before the sums are taken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from anyreg.errors import DataError, OptionError
from anyreg.experiment.analysis_plan import AnalysisPlan
from anyreg.experiment.events import EXPOSURES, EventTables, blamed
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.sql.dialects import Writer, double, floor, rounded
from anyreg.experiment.sql.measures import Covariate
from anyreg.experiment.sql.relations import DATED, Relation
from anyreg.experiment.timeline import ROUNDER
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.formula.syntax import uses_of
from anyreg.reading.durations import DAY_SECONDS, HOUR_SECONDS, SECOND


@dataclass
class Counted:
    """From the census. With no database to ask, the query finds the times itself.

    `arms` numbers each spelling. `opening` is the first exposure's time, `first` that of the first
    row that counts, and `latest` the last in any table. `zoned` is as in `QueryFacts`.
    """

    arms: Mapping[object, int] | None = None
    opening: float | None = None
    first: float | None = None
    latest: float | None = None
    rows: int = 0
    armless: int = 0
    one_row_each: bool = False
    coarsened: bool = False
    look_ends: list[float] | None = None
    zoned: list[str] = field(default_factory=list)


@dataclass
class Blueprint:
    """The `reader` has met the tables' columns."""

    plan: AnalysisPlan
    reader: ExperimentReader
    writer: Writer
    tables: Mapping[str, Relation]
    known: Counted = field(default_factory=Counted)

    def __post_init__(self) -> None:
        reader, self.exposures = self.reader, self.tables[EXPOSURES]
        self.time, self.unit = reader.intake.time, reader.unit
        self.covariates = Covariate.each(reader.design, self.exposures)
        self.unit_metrics = UnitMetrics.of(reader.metrics)
        self.quantities = [part for metric in reader.metrics for part in metric.quantities]
        self.dated = self._has_dates()
        hours = self.plan.monitoring.looks == "hour"
        self.tick_seconds = HOUR_SECONDS if hours else DAY_SECONDS
        self.tick = self.tick_seconds * SECOND if self.dated else 1
        id_kinds = set()
        for name, table in self.tables.items():
            with blamed(name):
                if self.unit:
                    id_kinds.add(table.kind(self.unit))
        # Whole numbers would be rounded beside floats, and SQLite would join them with no index.
        for table in self.tables.values():
            table.joins_as_text = len(id_kinds) > 1

    def _has_dates(self) -> bool:
        """An empty table's times may have no type."""
        dated = set()
        for name, table in self.tables.items():
            with blamed(name):
                if self.time and not table.is_typeless(self.time):
                    dated.add(table.time_kind(self.time) in DATED)
                if len(dated) > 1:
                    raise DataError(f"{self.time!r} must hold dates in every table, or in none.")
        return any(dated)

    @property
    def is_changing(self) -> bool:
        """Whether a unit's totals may differ from look to look."""
        return bool(self.unit and self.time and not (self.plan.windows or self.known.one_row_each))

    @property
    def is_recapped(self) -> bool:
        """Whether every unit is capped anew at each look."""
        return bool(self.unit and self.time and any(one.quantile for one in self.quantities))

    @property
    def counts_days(self) -> bool:
        """Whether the checks need each table's rows by day."""
        return bool(self.plan.windows or (self.dated and len(self.tables) > 1))

    @property
    def keeps_moments(self) -> bool:
        return not self.dated or bool(self.plan.monitoring.every)

    @property
    def has_ticks(self) -> bool:
        """Numbers need not be days, unless the plan says so."""
        return bool(self.dated or self.plan.monitoring.looks or self.plan.schedule)

    def moment(self, table: Relation) -> str:
        return table.time(self.time) if self.time else "0"

    def literal(self, moment: float) -> str:
        return str(int(moment)) if self.dated else double(moment)

    def span(self, seconds: int) -> str:
        return self.literal(seconds * 10**6 if self.dated else seconds / self.tick_seconds)

    def tick_of(self, moment: str) -> str:
        return floor(f"CAST({moment} AS DOUBLE) / {double(self.tick)}")

    def in_time(self, moment: str, opening: str) -> str:
        """Whether it is no later than the planned end."""
        periods = self.reader.intake.periods
        if periods is None or periods.end is None:
            return "TRUE"
        last = str(replace(periods, first=0).last)
        is_duration = periods.end.endswith("h")
        return f"{self.tick_of(moment)} <= {f'{self.tick_of(opening)} + ' * is_duration}{last}"

    def steps(self, first: str) -> dict[str, str]:
        """The keys by which `timeline.Clock` tells one step from the next."""
        if not self.time:
            return {"tick": "0", "step": "0"}
        tick = self.tick_of("moment") if self.has_ticks else "0"
        if self.keeps_moments and not self.known.coarsened:
            return {"tick": tick, "step": "moment"}
        ends = [f"CAST({one} AS DOUBLE)" for one in ("moment", first)]
        ends = [floor(f"{one} / {double(1000)}") if self.dated else one for one in ends]
        return {"tick": tick, "step": rounded(f"({ends[0]} - {ends[1]})", ROUNDER)}

    def look_of(self, moment: str) -> str:
        """By bisection. Until the looks are known, each tick is one."""

        def among(ends: list[float], first: int) -> str:
            if not ends:
                return str(first)
            half = len(ends) // 2
            early, late = among(ends[:half], first), among(ends[half + 1 :], first + half + 1)
            return f"CASE WHEN {moment} <= {self.literal(ends[half])} THEN {early} ELSE {late} END"

        ends = self.known.look_ends
        return self.tick_of(moment) if ends is None else among(ends, 0)


def presumed_columns(
    reader: ExperimentReader, tables: Mapping[str, Relation], earlier: EventTables
) -> dict[str, list[str]]:
    """A SELECT may name its columns, or an `earlier` update have shown them. One table of events
    of which neither is true has all the others."""
    columns = {name: table.selected() for name, table in tables.items()}
    unnamed = [name for name, own in columns.items() if own is None and name != EXPOSURES]
    named = {name: own or [] for name, own in columns.items()}
    trial = reader.copy()
    trial.meet({EXPOSURES: [column for own in named.values() for column in own]})
    aggregates = UnitMetrics.of(trial.metrics).aggregates
    used = uses_of(one.argument for one in aggregates)
    if set(earlier.readers) == set(tables) - {EXPOSURES}:
        for one, home in zip(aggregates, earlier.homes, strict=False):
            named[home] += {use.column for use in uses_of([one.argument])} - set(tables)
    placed = {*tables, *(column for own in named.values() for column in own)}
    left = [use.column for use in used if use.column not in placed]
    if left and len(unnamed) > 1:
        raise OptionError(
            f"With no database to ask, it is not known which table holds {left[0]!r}. Give each "
            "table of events as a Query, or as a SELECT that names its columns."
        )
    named[unnamed[0] if unnamed else EXPOSURES] += left
    return named
