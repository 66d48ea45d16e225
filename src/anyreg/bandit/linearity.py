"""Whether the rounds refute that an arm's rewards are linear in the features.

A second regression adds bent and crossed features, whose coefficients would then all be 0.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.bandit.arm_regressions import ArmRegressions
from anyreg.bandit.rounds import X
from anyreg.inference.evidence import Question
from anyreg.regression.estimator import Estimates
from anyreg.regression.options import Options

# The chance that linear rewards are ever refuted.
FALSE_ALARM = 0.005
# An interval stretches by the gap between the two estimates where that is one standard error, and
# this many times as fast from there, since the second regression follows only a part of most bends.
STRETCH = 3.0
# The first contexts give each feature's centre and scale.
FIRST = 32
# Past so many rounds, one in THINNED is taken, which keeps the check a small part of the work.
EVERY_ROUND, THINNED = 2**14, 13
# Bent features are summed in so many groups, and the first features are crossed with each other.
GROUPS, MOST_CROSSED = 8, 5


class Linearity:
    def __init__(self, options: Options, *, shared: bool) -> None:
        robust = Options(family=options.family)
        self._fits = ArmRegressions(robust, robust.boundaries(), shared=shared)
        self._first, self._seen = np.zeros((0, 0)), 0

    def add(self, rows: Floats) -> None:
        """Rounds with no missing feature."""
        numbers, self._seen = self._seen + np.arange(len(rows)), self._seen + len(rows)
        if len(self._first) < FIRST:
            earlier = grown(self._first, (len(self._first), rows.shape[1] - X))
            self._first = np.vstack([earlier, rows[: FIRST - len(earlier), X:]])
        rows = rows[(numbers >= FIRST) & ((numbers < EVERY_ROUND) | (numbers % THINNED == 0))]
        if len(rows) and (added := self._added(rows[:, X:])).size:
            self._fits.add(np.hstack([rows[:, :X], added, rows[:, X:]]))

    def refuted(self, arms: Iterable[int], width: int) -> bool:
        """For any of these arms, whose contexts now have this width."""
        models = self._fits.models_of(arms)
        if not models:
            return False
        count = self._added(self._first[:1]).shape[1]
        question = Question(FALSE_ALARM, None, together=count * len(self._fits.estimators))
        contrasts = np.eye(count, count + width)
        found = (self._fits.estimates(model, contrasts, question) for model in models)
        return any(((one.lower > 0) | (one.upper < 0)).any() for one in found)

    def covering(
        self, linear: Estimates, arm: int, points: Floats, signs: Floats, question: Question
    ) -> Estimates:
        """The first of `linear` is the signed sum of an arm's means at the `points`. Stretch it
        toward the second regression's estimate: a bend shows there before it is proved.
        """
        if not self._fits.models_of([arm]):
            return linear
        contrast = signs @ np.hstack([self._added(points), points])
        bent = self._fits.estimates(arm, contrast[None], question)
        with np.errstate(invalid="ignore"):
            gap = bent.estimate[0] - linear.estimate[0]
            error = np.sqrt(bent.std_error[0] ** 2 - linear.std_error[0] ** 2)
        lower, upper = linear.lower.copy(), linear.upper.copy()
        if (stretch := STRETCH * abs(gap) - (STRETCH - 1) * error) > 0:
            (upper if gap > 0 else lower)[0] += np.copysign(stretch, gap)
        return replace(linear, lower=lower, upper=upper)

    def saved(self) -> dict[str, Any]:
        return {"first": self._first, "rounds": self._seen, "estimators": self._fits.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        self._first, self._seen = saved["first"], saved["rounds"]
        self._fits.restore(saved["estimators"])

    def _added(self, contexts: Floats) -> Floats:
        """Each is bounded, so that a few far contexts can neither raise the alarm nor hide it."""
        steps = np.count_nonzero(np.diff(np.sort(self._first, axis=0), axis=0), axis=0)
        varied = np.flatnonzero(steps)
        centres = np.median(self._first[:, varied], axis=0)
        distances = np.sort(np.abs(self._first[:, varied] - centres), axis=0)
        # The median of those that are not 0, which a code for missing values cannot move far.
        middle = len(distances) - 1 - np.count_nonzero(distances, axis=0) // 2
        scales = 2.4 * distances[middle, np.arange(len(varied))]
        z = (contexts[:, varied] - centres) / scales
        z /= np.sqrt(1 + z**2)
        bent = z[:, steps[varied] > 1]
        groups = np.eye(GROUPS)[np.arange(bent.shape[1]) % GROUPS, : bent.shape[1]]
        one, other = np.triu_indices(min(len(varied), MOST_CROSSED), 1)
        return np.hstack([bent @ groups, bent**2 @ groups, z[:, one] * z[:, other]])
