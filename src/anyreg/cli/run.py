"""One run of a command that reads rows, from the file to the exit code."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal

from cyclopts import Parameter

from anyreg.cli.continuing import M, State, resumed
from anyreg.cli.live import Pace, display, stop_requests
from anyreg.cli.output import check_file, notify, show_all
from anyreg.cli.progress import reading_progress
from anyreg.cli.reading_flags import ReadingFlags
from anyreg.cli.shared_flags import ModelCalls, ResultFlags
from anyreg.cli.startup import resume_collection
from anyreg.errors import DataError, OptionError
from anyreg.reading.file import File

if TYPE_CHECKING:
    from anyreg import Table
    from anyreg.reading.feeding import Feeder

DECIDED, UNDECIDED, DOUBTFUL, HARM = 0, 3, 4, 5
# The least pauses of --follow, so that drawing and saving do not hold up the reading.
SHOW_SECONDS, SAVE_SECONDS = 0.2, 2.0


@Parameter(name="*", group="Running it every day")
@dataclass(frozen=True, kw_only=True)
class DailyFlags:
    """What is kept between runs, and when a run ends.

    Parameters
    ----------
    state
        Continue the model saved in this file, and save it again. No row is counted twice.
    follow
        Keep reading a growing CSV or JSON Lines file, or a slow pipe, until Ctrl-C.
    exit_code
        Exit with 0 after a decision with no harm, 3 to keep going, 4 if one is withheld or there
        is an alert, and 5 on harm.
    stop_on_decision
        End --follow at a decision. It implies --exit-code.
    decided
        Whether any one comparison or term makes a decision, or only all of them.
    """

    state: Path | None = None
    follow: bool = False
    exit_code: bool = False
    stop_on_decision: bool = False
    decided: Literal["any", "all"] = "any"

    @property
    def deciding(self) -> bool:
        return self.exit_code or self.stop_on_decision


READING, DAILY = ReadingFlags(), DailyFlags()


@dataclass(frozen=True)
class CommandRun(Generic[M]):
    """`answers` gives the results of a model, which may be a saved one."""

    file: File
    answers: Callable[[M], ModelCalls]
    reading: ReadingFlags
    daily: DailyFlags
    results: ResultFlags

    def __call__(self, fresh: M) -> int:
        """Read, save and print, and return the exit code."""
        self._check_flags()
        resume_collection()
        tables = None
        with resumed(fresh, self.daily.state) as state:
            answers = self.answers(state.model)
            if self.daily.follow:
                self._follow(state, answers)
            else:
                self._read(state.model)
                # Before the save, so that a misspelt name does not end up in the state.
                tables = self.results.tables(answers) if state.model.n else None
                self._check_rows(state.model, answers)
                state.save()
        if state.model.n:
            self.results.write_files(answers)
        if tables:
            show_all(tables, self.results.format)
        if not self.daily.deciding:
            return 0
        if not state.model.n:
            return UNDECIDED
        summary = answers.summary(simultaneous=self.results.simultaneous)
        if "worse" in answers.decisions(summary):
            return HARM
        if summary.alerts:
            return DOUBTFUL
        return DECIDED if self._is_decided(answers, summary) else UNDECIDED

    def _check_flags(self) -> None:
        daily, source = self.daily, str(self.file.path)
        self.results.check_files(source)
        if daily.state:
            check_file("--state", daily.state, (), source)
        if self.reading.scheduler and (daily.state or daily.follow or source == "-"):
            raise OptionError("--scheduler cannot be used with --state, --follow or a pipe.")
        if daily.follow and self.results.format == "csv":
            raise OptionError("--follow prints a live table or JSON lines, not --format csv.")
        if daily.decided == "all" and not daily.deciding:
            notify("--decided applies only to --exit-code and --stop-on-decision.")

    def _read(self, model: M) -> None:
        if self.reading.scheduler:
            from anyreg.reading.on_dask import files_on

            with files_on(self.reading.scheduler, self._feeder(model).divide(self.file)) as parts:
                model.update(parts)
            return
        with reading_progress() as progress:
            if self.daily.state or len(self.file.expand()) > 1:
                self._feeder(model).add(self.file, progress, self._outputs)
            else:
                model.update(self.file, progress=progress)

    @property
    def _outputs(self) -> set[str]:
        """The state and the pictures, which may lie in the folder that is read."""
        outputs = (self.daily.state, self.results.plot, self.results.report)
        return {os.path.realpath(path) for path in outputs if path}

    def _follow(self, state: State[M], answers: ModelCalls) -> None:
        model, shown, decided = state.model, 0, False

        def refresh() -> None:
            nonlocal shown, decided
            if model.n != shown:
                shown, summary = model.n, answers.summary(simultaneous=self.results.simultaneous)
                draw(self.results.table(answers) if self.results.path else summary)
                decided = self.daily.stop_on_decision and self._is_decided(answers, summary)

        with stop_requests() as stops, display(self.results.format) as draw:
            jobs = Pace(refresh, SHOW_SECONDS), Pace(state.save, SAVE_SECONDS)
            try:
                for _ in self._feeder(model).follow(self.file, lambda: bool(stops) or decided):
                    for job in jobs:
                        job()
                refresh()
            except (DataError, BrokenPipeError):
                state.save()  # the pieces before the faulty one stay counted
                raise
            state.save()
        if not stops:
            self._check_rows(model, answers)

    def _feeder(self, model: M) -> "Feeder":
        from anyreg.reading.feeding import Feeder

        return Feeder(model, notify)

    def _check_rows(self, model: M, answers: ModelCalls) -> None:
        if model.n == 0:
            source = "Standard input" if self.file.path == "-" else self.file.path
            reasons = model._counts().notes
            message = " ".join([f"{source} has no usable rows.", *reasons])
            if reasons or not (self.daily.state and self.daily.deciding):
                raise DataError(message)
            notify(message)  # a quiet first day
        elif lack := answers.lack():
            if not self.daily.state:
                raise DataError(lack)
            notify(lack)  # a later file may bring it

    def _is_decided(self, answers: ModelCalls, summary: "Table") -> bool:
        decisions = answers.decisions(summary)
        decided = [decision not in ("continue", "withheld") for decision in decisions]
        return "worse" in decisions or (
            any(decided) and (self.daily.decided == "any" or all(decided))
        )
