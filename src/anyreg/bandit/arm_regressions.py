"""An anytime-valid regression for each arm, or one that they all share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.rounds import ARM, REWARD, X
from anyreg.inference.evidence import Question
from anyreg.regression.estimator import DesignRows, Estimates, Estimator
from anyreg.regression.options import Boundaries, Options


class ArmRegressions:
    def __init__(self, options: Options, boundaries: Boundaries, *, shared: bool) -> None:
        self.options, self.boundaries, self.shared = options, boundaries, shared
        self.estimators: dict[int, Estimator] = {}

    def add(self, rows: Floats) -> None:
        models = np.zeros(len(rows), np.int64) if self.shared else rows[:, ARM].astype(np.int64)
        for model in np.flatnonzero(np.bincount(models)).tolist():
            own = rows[models == model]
            self.estimators[model] = estimator = self._estimator(model, rows.shape[1] - X)
            estimator.add(DesignRows(own[:, X:], own[:, REWARD]))

    def models_of(self, arms: Iterable[int]) -> list[int]:
        """Those that have had a round."""
        return sorted(self.estimators.keys() & ({0} if self.shared else arms))

    def estimates(self, arm: int, contrasts: Floats, question: Question) -> Estimates:
        estimator = self._estimator(0 if self.shared else arm, contrasts.shape[1])
        return estimator.current(contrasts, question)

    def saved(self) -> list[dict[str, Any]]:
        return [{"model": at, "estimator": one.saved()} for at, one in self.estimators.items()]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        for one in saved:
            self.estimators[one["model"]] = estimator = self._estimator(one["model"], 0)
            estimator.restore(one["estimator"])

    def _estimator(self, model: int, width: int) -> Estimator:
        if model in self.estimators:
            return self.estimators[model]
        return self.options.estimator(width, self.boundaries)
