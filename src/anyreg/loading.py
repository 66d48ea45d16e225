"""`anyreg.load`: the one place that knows every kind of saved model."""

from contextlib import suppress
from typing import Any

import numpy as np

import anyreg
from anyreg.errors import DataError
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
    model, revision = archive.read(path, _built)
    return model._at_revision(path, revision)


def _built(document: dict[str, Any], signed: bool) -> Any:
    model = getattr(anyreg, _CLASSES[document["kind"]])._from_document(document)
    if not signed:
        # Numbers that do not fit together show here, while that can still be blamed on the file.
        with suppress(DataError), np.errstate(all="ignore"):
            str(model.summary())
    return model
