"""Logistic and Poisson regression."""

from anyreg.engine.glm.exact import ExactEstimator
from anyreg.engine.glm.history import History
from anyreg.engine.glm.working import WorkingEstimator

__all__ = ["ExactEstimator", "History", "WorkingEstimator"]
