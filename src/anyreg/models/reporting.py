"""A model's results as one self-contained HTML page."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anyreg.models.experiment import Experiment
    from anyreg.models.model import Model


def experiment_report(experiment: "Experiment", *, simultaneous: bool = False) -> str:
    """Alerts, a verdict for each comparison, pictures, the arms, health checks and assumptions."""
    from anyreg.report.page import page

    return page(
        experiment.summary(simultaneous=simultaneous),
        experiment.path(simultaneous=simultaneous),
        experiment.arms(),
        experiment.checks(),
    )


def regression_report(
    model: "Model", *, terms: str | Iterable[str] | None = None, simultaneous: bool = False
) -> str:
    """A verdict for each term, pictures of `terms`, the table and the assumptions."""
    from anyreg.report.page import page

    return page(
        model.summary(simultaneous=simultaneous), model.path(terms, simultaneous=simultaneous)
    )
