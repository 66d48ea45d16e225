"""`anyreg fit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import anyreg
from anyreg.cli.output import Format, check_plot_file, notify, save_plot, show
from anyreg.cli.progress import reading_progress
from anyreg.errors import DataError


def fit(
    file: str,
    formula: str,
    /,
    *,
    alpha: float = 0.05,
    horizon: int | None = None,
    every: int | None = None,
    weights: str | None = None,
    time: str | None = None,
    format: Format = "table",
    path: bool = False,
    term: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    plot: Path | None = None,
) -> None:
    """Fit a regression whose intervals and p-values hold however often you look.

    Example: anyreg fit orders.csv "spend ~ arm * device + history"

    Parameters
    ----------
    file
        A CSV (also gzipped) or Parquet file, rows in order of arrival; - for standard input.
    formula
        The model, such as "y ~ arm + x". Put `backticks` around unusual column names.
    alpha
        The chance that an interval ever misses its coefficient.
    horizon
        The row count at which intervals should be narrowest.
    every
        Rows between the looks of --path and --plot. By default at most 10% of the rows so far.
    weights
        A column of precision weights, as in weighted least squares.
    time
        A column that orders the rows and labels the looks.
    format
        How to print the result.
    path
        Print every look instead of only the last.
    term
        The terms of --path and --plot. By default all.
    plot
        Save a picture of the intervals at every look to this .png, .svg, .pdf or .jpg file.
    """
    if plot:
        check_plot_file(plot)
    for flag, value in (("--every", every), ("--term", term)):
        if value is not None and not (path or plot):
            notify(f"{flag} applies only to --path and --plot; add one of them to see the looks.")

    model = anyreg.Regression(
        formula, alpha=alpha, horizon=horizon, every=every, weights=weights, time=time
    )
    with reading_progress() as progress:
        model.update(file, progress=progress)
    if model.n == 0:
        source = "Standard input" if file == "-" else file
        raise DataError(" ".join([f"{source} has no usable rows.", *model.summary().notes[:-1]]))

    table = model.path(terms=term) if path else model.summary()
    if plot:
        save_plot(table if path else model.path(terms=term), plot)
    show(table, format)
