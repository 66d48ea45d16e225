"""What `anyreg experiment` reads beside one file of rows: events, aggregates or a database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import anyreg
from anyreg.cli.output import notify
from anyreg.cli.progress import reading_progress
from anyreg.cli.run import READING, CommandRun
from anyreg.errors import AnyregError, OptionError
from anyreg.reading.file import File


@Parameter(name="*", group="Aggregates")
@dataclass(frozen=True, kw_only=True)
class AggregateFlags:
    """With --count, FILE has a row for each time and arm.

    Parameters
    ----------
    count
        The column that counts the units.
    mean
        The column of their mean.
    total
        The column of their sum, in place of --mean.
    variance
        The column of one unit's variance. With none, the metric is yes or no.
    metric
        The column that names each row's metric.
    cumulative
        Whether a row covers all the units so far, or only its own time's new ones.
    """

    count: str | None = None
    mean: str | None = None
    total: str | None = None
    variance: str | None = None
    metric: Annotated[str | None, Parameter(name="--metric-column")] = None
    cumulative: Annotated[bool | None, Parameter(negative="--no-cumulative")] = None


@Parameter(name="*", group="Databases")
@dataclass(frozen=True, kw_only=True)
class DatabaseFlags:
    """With --database, FILE and --events name its tables, or are SELECTs.

    Parameters
    ----------
    database
        postgresql://user@host/name, duckdb:///file, sqlite:///file or spark://host:port. The work
        is done there, and nothing is written.
    show_sql
        Print the query and do not run it. For this a dialect, such as bigquery, will do as
        --database.
    """

    database: str | None = None
    show_sql: bool = False


ROWS, FILES = AggregateFlags(), DatabaseFlags()


def event_texts(texts: list[str]) -> dict[str, str]:
    """By name. A path may hold = too, as a partition's does."""
    found = {}
    for at, text in enumerate(texts, 1):
        name, _, path = text.partition("=")
        if not (path and name.isidentifier()) or os.path.exists(text):
            name, path = "events" if len(texts) == 1 else f"events {at}", text
        if name in found:
            raise OptionError(f"--events gives two tables the name {name!r}.")
        found[name] = path
    return found


@contextmanager
def _queries(url: str, table: str, events: dict[str, str]) -> Iterator[tuple[Any, Any]]:
    from anyreg.experiment.sql.urls import connect

    connection, close = connect(url)
    try:
        queries = {name: anyreg.Query(connection, text) for name, text in events.items()}
        yield anyreg.Query(connection, table), queries or None
    finally:
        close()


@dataclass(frozen=True)
class DatabaseRun(CommandRun["anyreg.Experiment"]):
    """Its `file` only names the source in messages, since a SELECT may hold a password."""

    table: str
    events: dict[str, str]
    flags: DatabaseFlags
    aggregates: AggregateFlags

    def __call__(self, fresh: "anyreg.Experiment") -> int:
        from anyreg.experiment.sql.query import require_extra

        if not self.flags.database:
            raise OptionError(
                "--show-sql needs --database, with a URL or a dialect such as bigquery."
            )
        if self.aggregates != ROWS or self.daily.follow or self.reading != READING:
            raise OptionError(
                "--database takes no --follow, and no flags for aggregates or reading."
            )
        require_extra()
        if not self.flags.show_sql:
            return super().__call__(fresh)
        print(self._sql(fresh, self.flags.database))
        return 0

    def _sql(self, model: "anyreg.Experiment", url: str) -> str:
        from anyreg.experiment.sql.urls import split_url

        dialect, place = split_url(url)
        if place:
            try:
                with _queries(url, self.table, self.events) as (table, events):
                    return model.sql(dialect, table, events=events)
            except AnyregError as error:
                notify(f"The columns' types are presumed. {error}")
        return model.sql(dialect, self.table, events=self.events or None)

    def _read(self, model: "anyreg.Experiment") -> None:
        with _queries(self.flags.database or "", self.table, self.events) as (table, events):
            model.update(table, events=events)


@dataclass(frozen=True)
class ExperimentRun(CommandRun["anyreg.Experiment"]):
    events: dict[str, File]
    aggregates: AggregateFlags

    def _check_flags(self) -> None:
        super()._check_flags()
        for file in self.events.values():
            self.results.check_files(str(file.path))
        if self.aggregates != ROWS and not self.aggregates.count:
            raise OptionError("Aggregates need --count, the column that counts their units.")
        if self.events and self.aggregates.count:
            raise OptionError("--events needs rows, and cannot be used with --count.")
        if (self.events or self.aggregates.count) and (self.daily.follow or self.reading.scheduler):
            raise OptionError("--follow and --scheduler cannot be used with --events or --count.")

    def _read(self, model: "anyreg.Experiment") -> None:
        if self.aggregates.count:
            model.update(anyreg.Aggregates(self.file, **asdict(self.aggregates)))
        elif not self.events:
            super()._read(model)
        else:
            with reading_progress() as progress:
                if self.daily.state:
                    self._feeder(model).add(self.file, progress, self._outputs, self.events)
                else:
                    model.update(self.file, events=self.events, progress=progress)
