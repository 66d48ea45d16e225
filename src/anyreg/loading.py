"""`anyreg.load`: the one place that knows every kind of saved model."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import anyreg
from anyreg.errors import DataError, StateError
from anyreg.online.kernel_values import CheckedKernel, KernelFunction
from anyreg.state import archive
from anyreg.state.archive import StrPath

_CLASSES = {
    "array_regression": "LinearModel",
    "formula_regression": "Regression",
    "kernel_regression": "KernelModel",
    "experiment": "Experiment",
    "bandit": "Bandit",
    "policy_value": "PolicyValue",
}


def load(path: StrPath, *, kernel: KernelFunction | None = None) -> Any:
    """The model that was saved there, of whichever class. Nothing in the file is run.

    A `KernelModel` whose kernel is not one of scikit-learn's needs that `kernel` again. It is
    checked against values in the file.
    """
    if kernel is not None:
        CheckedKernel(kernel)  # here, where a refusal is not blamed on the file
    model, revision = archive.read(path, partial(_built, kernel))
    return model._at_revision(path, revision)


def _built(kernel: KernelFunction | None, document: dict[str, Any], signed: bool) -> Any:
    if kernel is not None:
        if (name := _CLASSES[document["kind"]]) != "KernelModel":
            raise StateError(f"kernel= is for a KernelModel, but this file's model is a {name}.")
        document["settings"]["kernel"] = kernel
    model = getattr(anyreg, _CLASSES[document["kind"]])._from_document(document)
    if not signed:
        # Numbers that do not fit together show here, while that can still be blamed on the file.
        with suppress(DataError), np.errstate(all="ignore"):
            str(model.summary())
    return model
