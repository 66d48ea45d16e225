"""A model's results as one self-contained HTML page."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anyreg.experiment.ab_model import Experiment
    from anyreg.regression.base import Model


def saved(page: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(page, encoding="utf-8")
    return page


def experiment_report(experiment: "Experiment", *, simultaneous: bool = False) -> str:
    """Alerts, a verdict for each comparison, pictures, the arms, health checks and assumptions."""
    from anyreg.report.page import page

    analysis = experiment._analysis()
    return page(
        analysis.summary(simultaneous),
        analysis.path(simultaneous),
        analysis.arms(),
        analysis.checks(),
    )


def regression_report(
    model: "Model", *, terms: str | Iterable[str] | None = None, simultaneous: bool = False
) -> str:
    """A verdict for each term, pictures of `terms`, the table and the assumptions."""
    from anyreg.report.page import page

    return page(
        model.summary(simultaneous=simultaneous), model.path(terms, simultaneous=simultaneous)
    )
