"""What `anyreg fit` and `anyreg experiment` share: flags, reading the file, and the results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from anyreg.cli.output import Format, check_file, notify, save, show
from anyreg.cli.progress import reading_progress
from anyreg.errors import DataError

if TYPE_CHECKING:
    from anyreg import Experiment, Regression, Table

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
REPORT_SUFFIXES = (".html", ".htm")


@Parameter(name="*", group="Monitoring")
@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """When the data are looked at.

    Parameters
    ----------
    alpha
        The chance that an interval ever misses the truth.
    horizon
        The row count at which intervals should be narrowest.
    stop_at
        The planned last row. Intervals are narrowest there, and later rows are ignored.
    every
        Rows between looks. By default at most 10% of the rows so far.
    time
        A column that orders the rows and labels the looks.
    """

    alpha: float = 0.05
    horizon: int | None = None
    stop_at: int | None = None
    every: int | None = None
    time: str | None = None


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class Results:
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

    def deliver(
        self,
        summary: Callable[..., "Table"],
        path: Callable[..., "Table"],
        report: Callable[..., str],
    ) -> None:
        """Call those that are needed. Files come first, since a closed pipe ends the command."""
        if self.path or self.plot:
            looks = path(simultaneous=self.simultaneous)
        if self.plot:
            save("--plot", self.plot, partial(looks.plot(self.plot_kind).savefig, dpi=150))
        if self.report:
            page = report(simultaneous=self.simultaneous)
            save("--report", self.report, lambda file: file.write_text(page, encoding="utf-8"))
        show(looks if self.path else summary(simultaneous=self.simultaneous), self.format)


MONITORING, RESULTS = Monitoring(), Results()


def read(model: "Regression | Experiment", file: str) -> None:
    """Add a file's rows to a model. A file with no usable rows is bad input."""
    with reading_progress() as progress:
        model.update(file, progress=progress)
    if model.n == 0:
        source = "Standard input" if file == "-" else file
        reasons = [note for note in model.summary().notes if "left out for" in note]
        raise DataError(" ".join([f"{source} has no usable rows.", *reasons]))
