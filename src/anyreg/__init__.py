"""Anytime-valid regression: intervals and tests that stay right however often you look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anyreg.errors import AnyregError, DataError, FormulaError, OptionError

if TYPE_CHECKING:
    from anyreg.models.bandit import Bandit
    from anyreg.models.decisions import Decision
    from anyreg.models.experiment import Experiment
    from anyreg.models.linear import LinearModel
    from anyreg.models.noise import Bounded, SubGaussian
    from anyreg.models.planning import plan
    from anyreg.models.regression import Regression, fit
    from anyreg.report.table import Table

# Imported on first use, so that `import anyreg` and `anyreg --help` do not wait for NumPy.
_HOMES = {
    "Bandit": "anyreg.models.bandit",
    "Decision": "anyreg.models.decisions",
    "plan": "anyreg.models.planning",
    "Bounded": "anyreg.models.noise",
    "Experiment": "anyreg.models.experiment",
    "LinearModel": "anyreg.models.linear",
    "Regression": "anyreg.models.regression",
    "SubGaussian": "anyreg.models.noise",
    "Table": "anyreg.report.table",
    "fit": "anyreg.models.regression",
}

__all__ = [
    "AnyregError",
    "Bandit",
    "Bounded",
    "DataError",
    "Decision",
    "Experiment",
    "FormulaError",
    "LinearModel",
    "OptionError",
    "Regression",
    "SubGaussian",
    "Table",
    "fit",
    "plan",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'anyreg' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
