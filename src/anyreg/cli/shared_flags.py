"""What the commands that read rows share: the flags for looks and for results."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

import anyreg
from anyreg.cli.output import Format, check_file, notify
from anyreg.errors import OptionError
from anyreg.replacing import write_whole

if TYPE_CHECKING:
    from anyreg import Table

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
REPORT_SUFFIXES = (".html", ".htm")


class ModelCalls(NamedTuple):
    """What a command asks of its model. The first three take `simultaneous`."""

    summary: Callable[..., "Table"]
    path: Callable[..., "Table"]
    report: Callable[..., str]
    decisions: Callable[["Table"], list[str]]  # for each row of a summary that counts
    lack: Callable[[], str | None] = lambda: None  # why the rows so far are not enough
    tables: Callable[..., dict[str, "Table"]] | None = None  # to print, if not the summary alone


@Parameter(name="*", group="Monitoring")
@dataclass(frozen=True, kw_only=True)
class MonitoringFlags:
    """When the data are looked at.

    Parameters
    ----------
    alpha
        The chance that an interval ever misses the truth.
    horizon
        The row count at which intervals should be narrowest.
    looks
        Look only when a period of --time ends, which decides sooner.
    stop_at
        The planned last row or unit or, with --looks, a last date or a duration such as 28d.
        Intervals are narrowest there, and later rows are ignored.
    every
        Rows between looks. By default at most 10% of the rows so far.
    time
        A column that orders the rows and labels the looks.
    """

    alpha: float = 0.05
    horizon: int | None = None
    looks: Literal["hour", "day", "week"] | None = None
    stop_at: str | None = None
    every: int | None = None
    time: str | None = None


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class ResultFlags:
    """What is printed and saved.

    Parameters
    ----------
    simultaneous
        Make alpha the chance that any of the printed intervals ever misses.
    format
        How to print the result.
    path
        Print every look instead of only the last.
    plot
        Save a picture to this .png, .svg, .pdf or .jpg file.
    plot_kind
        The intervals at every look (the default), the evidence, or the last look alone.
    report
        Save verdicts, pictures and assumptions as one page, to this .html file.
    """

    simultaneous: bool = False
    format: Format = "table"
    path: bool = False
    plot: Path | None = None
    plot_kind: Literal["path", "evidence", "forest"] | None = None
    report: Path | None = None

    def check_files(self, source: str) -> None:
        if self.plot:
            check_file("--plot", self.plot, PLOT_SUFFIXES, source)
        elif self.plot_kind:
            notify("--plot-kind applies only to --plot.")
        if self.report:
            check_file("--report", self.report, REPORT_SUFFIXES, source)

    def table(self, answers: ModelCalls) -> "Table":
        return (answers.path if self.path else answers.summary)(simultaneous=self.simultaneous)

    def tables(self, answers: ModelCalls) -> dict[str, "Table"]:
        if self.path or answers.tables is None:
            return {"summary": self.table(answers)}
        return answers.tables(simultaneous=self.simultaneous)

    def write_files(self, answers: ModelCalls) -> None:
        """Call this before printing, since a closed pipe ends the command."""
        if self.plot:
            figure = answers.path(simultaneous=self.simultaneous).plot(self.plot_kind)
            write_whole(
                self.plot, partial(figure.savefig, format=self.plot.suffix[1:].lower(), dpi=150)
            )
        if self.report:
            answers.report(self.report, simultaneous=self.simultaneous)


MONITORING, RESULTS = MonitoringFlags(), ResultFlags()


def parse_noise(text: str) -> Any:
    """The noise option from its Python spelling, or from one such as bounded:0,1."""
    name, *numbers = re.split(r"[\s(:=,]+", text.strip(" )").removeprefix("ar."))
    kind = name.lower().replace("-", "").replace("_", "")
    if kind not in ("subgaussian", "bounded"):
        return text
    try:
        return (anyreg.Bounded if kind == "bounded" else anyreg.SubGaussian)(*map(float, numbers))
    except OptionError:
        raise
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"Write SubGaussian(SIGMA) or Bounded(LOW,HIGH), not {text!r}."
        ) from error
