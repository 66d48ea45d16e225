"""Anytime-valid answers about a bandit's arms, from one regression for each model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.rounds import ARM, REWARD, X
from anyreg.inference.evidence import Question
from anyreg.regression import explanations, outcomes
from anyreg.regression.estimator import DesignRows, Estimates, Estimator
from anyreg.regression.options import Boundaries, Options
from anyreg.report.notes import with_probability
from anyreg.report.table import Table

FORGETTING = (
    "These intervals use every round alike and assume that the arms never change. With half_life "
    "you expect that they do, and then the intervals do not hold for the arms as they are now."
)


def policy_guarantee(options: Options, *, guaranteed: bool) -> str:
    if not guaranteed:
        return "These bounds only steer the policy, and have no guarantee; summary() has one."
    return (
        f"{with_probability(options.alpha)}, all the bounds hold the "
        "true means in every round; the guarantee is exact at every n, and assumes linear rewards, "
        "the declared noise, and coefficients no longer than norm."
    )


class ArmEstimates:
    """Takes a bandit's learnt rows in bulk. A shared model has one estimator for all arms."""

    def __init__(self, options: Options, *, shared: bool, forgets: bool) -> None:
        self.options, self.shared, self.forgets = options, shared, forgets
        self._boundaries = options.boundaries()
        self._estimators: dict[int, Estimator] = {}
        self._total, self._count = np.zeros(0), 0

    def add(self, rows: Floats) -> None:
        models = np.zeros(len(rows), np.int64) if self.shared else rows[:, ARM].astype(np.int64)
        for model in np.flatnonzero(np.bincount(models)):
            own = rows[models == model]
            self._estimator(int(model), rows.shape[1] - X).add(
                DesignRows(own[:, X:], own[:, REWARD])
            )
        total = rows[:, X:].sum(axis=0)
        total[: len(self._total)] += self._total
        self._total, self._count = total, self._count + len(rows)

    def mean_context(self, width: int) -> Floats:
        return np.pad(self._total, (0, width - len(self._total))) / max(self._count, 1)

    def estimates(self, arm: int, contrasts: Floats, question: Question) -> Estimates:
        return self._estimator(arm, contrasts.shape[1]).current(contrasts, question)

    def rewards(self, arms: Sequence[int], contexts: Floats) -> tuple[Floats, Floats]:
        """Bounds on each arm's mean reward at its own row of `contexts`, all at once."""
        question = Question(self.options.alpha, None, together=len(arms))
        found = Estimates.join(
            self.estimates(arm, context[None], question)
            for arm, context in zip(arms, contexts, strict=True)
        )
        # A row of zeros has a predictor of 0, which needs no estimate.
        linear = {
            name: np.where(contexts.any(axis=1), values, 0.0)
            for name, values in vars(found).items()
        }
        means = outcomes.mean_columns(self.options.family, linear, np.zeros(len(arms)))
        return means["lower"], means["upper"]

    def difference(
        self, arms: tuple[int, int], contrasts: tuple[Floats, Floats]
    ) -> dict[str, Floats]:
        """The first arm's contrasts less the second's. Separate models get half of alpha each."""
        if self.shared:
            found = self.estimates(
                0, contrasts[0] - contrasts[1], Question(self.options.alpha, None)
            )
            return {name: getattr(found, name) for name in ("estimate", "lower", "upper")}
        question = Question(self.options.alpha, None, together=2)
        one, other = (self.estimates(*pair, question) for pair in zip(arms, contrasts, strict=True))
        with np.errstate(invalid="ignore"):  # two arms that both run off have no difference
            estimate = one.estimate - other.estimate
        return {
            "estimate": estimate,
            "lower": one.lower - other.upper,
            "upper": one.upper - other.lower,
        }

    def table(self, columns: dict[str, Any], title: str, more: Sequence[str] = ()) -> Table:
        return Table(
            columns | outcomes.ratio_columns(self.options.family, columns),
            title=title,
            guarantee=explanations.guarantee(self.options, "each interval holds its true value"),
            alerts=[FORGETTING] if self.forgets else [],
            notes=more,
            alpha=self.options.alpha,
        )

    def saved(self) -> dict[str, Any]:
        return {
            "boundaries": self._boundaries.saved(),
            "estimators": [
                {"model": model, "estimator": one.saved()}
                for model, one in self._estimators.items()
            ],
            "context_total": self._total,
            "rows": self._count,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._boundaries = Boundaries.restored(saved["boundaries"])
        self._total, self._count = saved["context_total"], saved["rows"]
        for one in saved["estimators"]:
            self._estimator(one["model"], 0).restore(one["estimator"])

    def _estimator(self, model: int, width: int) -> Estimator:
        model = 0 if self.shared else model
        if model not in self._estimators:
            self._estimators[model] = self.options.estimator(width, self._boundaries)
        return self._estimators[model]
