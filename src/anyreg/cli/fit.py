"""`anyreg fit`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import anyreg
from anyreg.cli.output import Format, check_plot_file, notify, save_plot, show
from anyreg.cli.progress import reading_progress
from anyreg.errors import DataError, OptionError


def fit(
    file: str,
    formula: str,
    /,
    *,
    family: Literal["linear", "logistic", "poisson"] = "linear",
    alpha: float = 0.05,
    noise: str = "robust",
    design: Literal["adaptive", "fixed"] = "adaptive",
    horizon: int | None = None,
    stop_at: int | None = None,
    every: int | None = None,
    weights: str | None = None,
    time: str | None = None,
    cluster: str | None = None,
    offset: str | None = None,
    trials: str | None = None,
    simultaneous: bool = False,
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
    family
        The kind of outcome: any number, yes or no, or a count.
    alpha
        The chance that an interval ever misses its coefficient.
    noise
        robust (asymptotic), or gaussian, "SubGaussian(SIGMA)" or "Bounded(LOW,HIGH)" (exact).
        For the logistic and Poisson families the exact one is model.
    design
        fixed if no covariate depends on an earlier outcome: narrower on small or sorted files.
    stop_at
        The planned last row. Intervals are narrowest there, and later rows are ignored.
    horizon
        The row count at which intervals should be narrowest.
    every
        Rows between the looks of --path and --plot. By default at most 10% of the rows so far.
    weights
        A column of precision weights, as in weighted least squares.
    time
        A column that orders the rows and labels the looks.
    cluster
        A column that groups rows whose errors may be related. It implies --design fixed.
    offset
        A column that is added to the linear predictor, or "log(COLUMN)" for an exposure.
    trials
        For the logistic family, a column of trials, of which the outcome counts the successes.
    simultaneous
        Make alpha the chance that any of the printed intervals ever misses.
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
        formula,
        family=family,
        alpha=alpha,
        noise=_noise(noise),
        design=design,
        horizon=horizon,
        stop_at=stop_at,
        cluster=cluster,
        offset=offset,
        trials=trials,
        every=every,
        weights=weights,
        time=time,
    )
    with reading_progress() as progress:
        model.update(file, progress=progress)
    if model.n == 0:
        source = "Standard input" if file == "-" else file
        raise DataError(" ".join([f"{source} has no usable rows.", *model.summary().notes[:-1]]))

    if path or plot:
        looks = model.path(terms=term, simultaneous=simultaneous)
    if plot:
        save_plot(looks, plot)
    show(looks if path else model.summary(simultaneous=simultaneous), format)


def _noise(text: str) -> Any:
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
