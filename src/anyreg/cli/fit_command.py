"""`anyreg fit`."""

from dataclasses import asdict
from functools import partial
from typing import Literal

import anyreg
from anyreg.cli.margins import Answering, with_margins
from anyreg.cli.output import notify
from anyreg.cli.reading_flags import ReadingFlags
from anyreg.cli.run import DAILY, READING, CommandRun, DailyFlags
from anyreg.cli.shared_flags import (
    MONITORING,
    RESULTS,
    ModelCalls,
    MonitoringFlags,
    Names,
    ResultFlags,
    parse_noise,
)
from anyreg.errors import OptionError


def fit(
    file: str,
    formula: str,
    /,
    *,
    family: Literal["linear", "logistic", "poisson"] = "linear",
    noise: str = "robust",
    design: Literal["adaptive", "fixed"] = "adaptive",
    weights: str | None = None,
    cluster: str | None = None,
    independent: bool = False,
    offset: str | None = None,
    trials: str | None = None,
    term: Names = None,
    margins: bool = False,
    monitoring: MonitoringFlags = MONITORING,
    reading: ReadingFlags = READING,
    daily: DailyFlags = DAILY,
    results: ResultFlags = RESULTS,
) -> int:
    """Fit a regression whose intervals and p-values hold however often you look.

    Example: anyreg fit orders.csv "spend ~ arm * device + history"

    Parameters
    ----------
    file
        A CSV, Parquet, xlsx or JSON Lines file, a folder or a glob; - for standard input.
        Rows are in order of arrival.
    formula
        The model, such as "y ~ arm + x". Put `backticks` around unusual column names.
        "y ~ x | user + year" absorbs those effects, and clusters by the first.
    family
        The kind of outcome: any number, yes or no, or a count.
    noise
        robust (asymptotic), or gaussian, "SubGaussian(SIGMA)" or "Bounded(LOW,HIGH)" (exact).
        For the logistic and Poisson families the exact one is model.
    design
        fixed if no covariate depends on an earlier outcome: narrower on small or sorted files.
    weights
        A column of precision weights, as in weighted least squares.
    cluster
        A column that groups rows whose errors may be related. It implies --design fixed.
    independent
        Declare that rows are unrelated, although a column that repeats fixes one of the variables.
    offset
        A column that is added to the linear predictor, or "log(COLUMN)" for an exposure.
    trials
        For the logistic family, a column of trials, of which the outcome counts the successes.
    term
        The terms of --path, --plot, the pictures of --report, and --exit-code. By default all.
    margins
        Print each variable's average marginal effect in place of the coefficients.
    """
    drawn = None if daily.deciding else term
    for flag, value in (("--every", monitoring.every), ("--term", drawn)):
        if value is not None and not (results.path or results.plot or results.report):
            notify(f"{flag} applies only to --path, --plot and --report; add one of them.")

    model = anyreg.Regression(
        formula,
        family=family,
        noise=parse_noise(noise),
        design=design,
        cluster=cluster,
        independent=independent,
        offset=offset,
        trials=trials,
        weights=weights,
        **asdict(monitoring),
    )
    answers: Answering = partial(_answers, terms=term, may_arrive=daily.follow)
    if margins:
        answers = with_margins(answers, reading.file(file), daily, results)
    return CommandRun(reading.file(file), answers, reading, daily, results)(model)


def _answers(model: "anyreg.Regression", terms: list[str] | None, may_arrive: bool) -> ModelCalls:
    from anyreg.report.verdicts import verdicts

    def decisions(summary: "anyreg.Table") -> list[str]:
        """Each term's verdict. The intercept counts only if it is named, or alone."""
        try:
            slopes = set(model.terms) - {"Intercept"} or {"Intercept"}
            names = set(model.path(terms)["term"]) if terms else slopes
        except OptionError as error:
            if not may_arrive:
                raise
            notify(f"No decision yet. {error}")
            return []
        return [one.decision for one in verdicts(summary) if one.label in names]

    report = partial(model.report, terms=terms)
    return ModelCalls(model.summary, partial(model.path, terms), report, decisions)
