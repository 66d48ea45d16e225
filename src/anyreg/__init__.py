"""Anytime-valid regression: intervals and tests that stay right however often you look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anyreg.errors import AnyregError, DataError, FormulaError, OptionError, StateError

if TYPE_CHECKING:
    from anyreg.data.file import File
    from anyreg.models.bandit import Bandit
    from anyreg.models.decisions import Decision, Decisions
    from anyreg.models.evaluation import PolicyValue, evaluate
    from anyreg.models.experiment import Experiment
    from anyreg.models.linear import LinearModel
    from anyreg.models.noise import Bounded, SubGaussian
    from anyreg.models.planning import plan
    from anyreg.models.regression import Regression, fit
    from anyreg.models.saving import load
    from anyreg.report.table import Table

# Imported on first use, so that `import anyreg` and `anyreg --help` do not wait for NumPy.
_NAMES = {
    "data.file": "File",
    "models.bandit": "Bandit",
    "models.decisions": "Decision Decisions",
    "models.evaluation": "PolicyValue evaluate",
    "models.experiment": "Experiment",
    "models.linear": "LinearModel",
    "models.noise": "Bounded SubGaussian",
    "models.planning": "plan",
    "models.regression": "Regression fit",
    "models.saving": "load",
    "report.table": "Table",
}
_HOMES = {name: f"anyreg.{module}" for module, names in _NAMES.items() for name in names.split()}

__all__ = [
    "AnyregError",
    "Bandit",
    "Bounded",
    "DataError",
    "Decision",
    "Decisions",
    "Experiment",
    "File",
    "FormulaError",
    "LinearModel",
    "OptionError",
    "PolicyValue",
    "Regression",
    "StateError",
    "SubGaussian",
    "Table",
    "evaluate",
    "fit",
    "load",
    "plan",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'anyreg' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
