"""Saving and loading models.

The format is the classes below, by name, with their attributes. Renaming or changing any of those
needs a new `archive.VERSION` and a migration; the fixtures of each version fail without one.
"""

from typing import Any, Self

from anyreg.errors import StateError
from anyreg.formula.design import Design
from anyreg.formula.parsing import parse_formula
from anyreg.formula.syntax import Node
from anyreg.state import archive
from anyreg.state.archive import StrPath

SAVED = {
    "formula.coding": "Layout",
    "bandit.contexts": "Contexts",
    "formula.design": "Design",
    "formula.parsing": "Formula",
    "reading.intake": "Intake Use",
    "experiment.metrics": "MetricDesign Quantity",
    "reading.numbering": "Numbering",
    "formula.syntax": "Expression Node",
    "bandit.player": "Player Rules",
    "bandit.tuning": "Sums",
    "inference.boundary": "Flat Line Mixture",
    "regression.clusters": "ClusteredEstimator _pack",
    "regression.epochs.epoch": "Epoch OpenEpoch Prior",
    "experiment.caps": "Cap",
    "experiment.deciding": "Goal",
    "experiment.monitor": "Look Monitor",
    "experiment.keeping": "RowSums UnitTable View",
    "experiment.stream": "ArmRows ArmStream Snapshot Totals",
    "regression.epochs.fixed": "Fixed FixedToLastRow",
    "regression.glm.projections": "ExactEstimator",
    "regression.glm.history": "History _merge",
    "regression.glm.sample": "Coefficients",
    "regression.glm.working": "Linearisation WorkingEstimator",
    "regression.epochs.intervals": "Adaptive",
    "regression.epochs.least_squares": "Fit Frame",
    "regression.epochs.ledger": "Ledger Run",
    "regression.epochs.linear": "LinearEstimator",
    "regression.epochs.variances": "Classical Floored Gaussian Known Robust",
    "regression.kept_rows": "Piece Pile",
    "bandit.policy_value": "Tally",
    "regression.epochs.shift": "Shift",
    "bandit.arms": "Arms",
    "bandit.bandit_model": "Bandit",
    "bandit.arm_estimates": "Answers",
    "bandit.log": "Log",
    "bandit.evaluation": "LogDesign PolicyValue",
    "experiment.ab_model": "Experiment",
    "experiment.analysis_plan": "Protocol",
    "regression.array_model": "LinearModel",
    "inference.declared": "Bounded SubGaussian",
    "regression.options": "Options",
    "inference.order": "OrderCheck",
    "regression.formula_model": "Regression",
    "online.families": "Logistic Poisson",
}
HOMES = {name: f"anyreg.{module}" for module, names in SAVED.items() for name in names.split()}


class Saveable:
    """`settings` are the constructor's arguments. `sources` lists the files that `--state` read."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings
        self.sources: list[dict[str, Any]] = []
        self._revisions: dict[str, str] = {}

    def save(self, path: StrPath) -> Self:
        """Write the whole state, atomically. `anyreg.load` continues from it.

        If this model has loaded or saved the file before and another writer has saved it since,
        that is a `StateError`.
        """
        key = str(archive.resolved(path))
        revision = archive.write(path, self, HOMES, self._revisions.get(key))
        self._revisions = {**self._revisions, key: revision}
        return self


def load(path: StrPath) -> Any:
    """The model that was saved there, of whichever class. Nothing in the file is run."""
    model, objects, revision = archive.read(path, HOMES)
    if not isinstance(model, Saveable):
        raise StateError(f"{path} holds no model.")
    for part in objects:
        if isinstance(part, Node):
            part.check_allowed()
        elif isinstance(part, Design):
            parse_formula(part.formula)
    model._revisions = {str(archive.resolved(path)): revision}
    return model
