"""Logistic and Poisson regression."""

from anyreg.regression.glm.history import History
from anyreg.regression.glm.projections import ExactEstimator
from anyreg.regression.glm.working import WorkingEstimator

__all__ = ["ExactEstimator", "History", "WorkingEstimator"]
