"""`anyreg.load`: the one place that knows every kind of saved model."""

from typing import Any

import anyreg
from anyreg.state import archive
from anyreg.state.archive import StrPath

_CLASSES = {
    "array_regression": "LinearModel",
    "formula_regression": "Regression",
    "experiment": "Experiment",
    "bandit": "Bandit",
    "policy_value": "PolicyValue",
}


def load(path: StrPath) -> Any:
    """The model that was saved there, of whichever class. Nothing in the file is run."""
    model, revision = archive.read(
        path, lambda document: getattr(anyreg, _CLASSES[document["kind"]])._from_document(document)
    )
    return model._at_revision(path, revision)
