"""Saving and loading models.

The format is the classes below, by name, with their attributes. Renaming or changing any of those
needs a new `state_file.VERSION` and a migration; the fixtures of each version fail without one.
"""

from typing import Any, Self

from anyreg.data import state_file
from anyreg.data.design import Design
from anyreg.data.formulas import parse_formula
from anyreg.data.state_file import StrPath
from anyreg.data.syntax import Node
from anyreg.errors import StateError

SAVED = {
    "data.coding": "Layout",
    "data.contexts": "Contexts",
    "data.design": "Design",
    "data.formulas": "Formula",
    "data.intake": "Intake Use",
    "data.metrics": "MetricDesign Quantity",
    "data.numbering": "Numbering",
    "data.syntax": "Expression Node",
    "engine.bandit.player": "Player Rules",
    "engine.bandit.tuning": "Sums",
    "engine.boundary": "Flat Line Mixture",
    "engine.clusters": "ClusteredEstimator _pack",
    "engine.epoch": "Epoch OpenEpoch Prior",
    "engine.experiment.caps": "Cap",
    "engine.experiment.decisions": "Goal",
    "engine.experiment.monitor": "Look Monitor",
    "engine.experiment.sources": "RowSums UnitTable View",
    "engine.experiment.stream": "ArmRows ArmStream Snapshot Totals",
    "engine.fixed": "Fixed FixedToLastRow",
    "engine.glm.exact": "ExactEstimator",
    "engine.glm.history": "History _merge",
    "engine.glm.sample": "Coefficients",
    "engine.glm.working": "Linearisation WorkingEstimator",
    "engine.intervals": "Adaptive",
    "engine.least_squares": "Fit Frame",
    "engine.ledger": "Ledger Run",
    "engine.linear": "LinearEstimator",
    "engine.noise": "Classical Floored Gaussian Known Robust",
    "engine.pile": "Piece Pile",
    "engine.policy_value": "Tally",
    "engine.shift": "Shift",
    "models.arms": "Arms",
    "models.bandit": "Bandit",
    "models.bandit_answers": "Answers",
    "models.bandit_log": "Log",
    "models.evaluation": "LogDesign PolicyValue",
    "models.experiment": "Experiment",
    "models.experiment_options": "Protocol",
    "models.linear": "LinearModel",
    "models.noise": "Bounded SubGaussian",
    "models.options": "Options",
    "models.order": "OrderCheck",
    "models.regression": "Regression",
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
        key = str(state_file.resolved(path))
        revision = state_file.write(path, self, HOMES, self._revisions.get(key))
        self._revisions = {**self._revisions, key: revision}
        return self


def load(path: StrPath) -> Any:
    """The model that was saved there, of whichever class. Nothing in the file is run."""
    model, objects, revision = state_file.read(path, HOMES)
    if not isinstance(model, Saveable):
        raise StateError(f"{path} holds no model.")
    for part in objects:
        if isinstance(part, Node):
            part.check_allowed()
        elif isinstance(part, Design):
            parse_formula(part.formula)
    model._revisions = {str(state_file.resolved(path)): revision}
    return model
