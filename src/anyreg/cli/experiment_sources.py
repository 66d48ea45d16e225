"""What `anyreg experiment` reads beside one file of rows: events, or aggregates."""

import os
from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Parameter

import anyreg
from anyreg.cli.progress import reading_progress
from anyreg.cli.reading_flags import ReadingFlags
from anyreg.cli.run import CommandRun
from anyreg.errors import OptionError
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


ROWS = AggregateFlags()


def event_files(texts: list[str], reading: ReadingFlags) -> dict[str, File]:
    """By name. A path may hold = too, as a partition's does."""
    found = {}
    for at, text in enumerate(texts, 1):
        name, _, path = text.partition("=")
        if not (path and name.isidentifier()) or os.path.exists(text):
            name, path = "events" if len(texts) == 1 else f"events {at}", text
        if name in found:
            raise OptionError(f"--events gives two files the name {name!r}.")
        found[name] = reading.file(path)
    return found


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
