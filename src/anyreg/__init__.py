"""Anytime-valid regression: intervals and tests that stay right however often you look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anyreg.errors import AnyregError, DataError, FormulaError, OptionError, StateError

if TYPE_CHECKING:
    from anyreg.bandit.bandit_model import Bandit
    from anyreg.bandit.decisions import Decision, Decisions
    from anyreg.bandit.evaluation import PolicyValue, evaluate
    from anyreg.experiment.ab_model import Experiment
    from anyreg.experiment.aggregates import Aggregates
    from anyreg.experiment.planning import plan
    from anyreg.experiment.sql.query import Query
    from anyreg.inference.declared import Bounded, SubGaussian
    from anyreg.loading import load
    from anyreg.reading.file import File
    from anyreg.regression.array_model import LinearModel
    from anyreg.regression.formula_model import Regression, fit
    from anyreg.regression.kernel_model import KernelModel
    from anyreg.report.table import Table

# Imported on first use, so that `import anyreg` and `anyreg --help` do not wait for NumPy.
_NAMES = {
    "reading.file": "File",
    "bandit.bandit_model": "Bandit",
    "bandit.decisions": "Decision Decisions",
    "bandit.evaluation": "PolicyValue evaluate",
    "experiment.ab_model": "Experiment",
    "regression.array_model": "LinearModel",
    "inference.declared": "Bounded SubGaussian",
    "experiment.aggregates": "Aggregates",
    "experiment.sql.query": "Query",
    "experiment.planning": "plan",
    "regression.formula_model": "Regression fit",
    "regression.kernel_model": "KernelModel",
    "loading": "load",
    "report.table": "Table",
}
_HOMES = {name: f"anyreg.{module}" for module, names in _NAMES.items() for name in names.split()}

__all__ = [
    "Aggregates",
    "AnyregError",
    "Bandit",
    "Bounded",
    "DataError",
    "Decision",
    "Decisions",
    "Experiment",
    "File",
    "FormulaError",
    "KernelModel",
    "LinearModel",
    "OptionError",
    "PolicyValue",
    "Query",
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
