"""Exact intervals: the projections of the prediction game's confidence set."""

import copy
from typing import Any, Self

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.evidence import Question
from anyreg.online.exact import ExactSets, GlmLoss
from anyreg.regression.estimator import DesignRows, Estimates
from anyreg.regression.glm.fits import Fits
from anyreg.regression.glm.history import History
from anyreg.regression.glm.sample import Sample
from anyreg.regression.unbounded import Cause


class Projections:
    """The exact set of one look, for contrasts. A `dispersion` above 1 tempers the likelihood."""

    def __init__(self, sample: Sample, contrasts: Floats, dispersion: float = 1.0) -> None:
        target, _, self.estimable = sample.frame.locate(contrasts)
        self.estimable &= target.any(axis=0)
        self._contrasts = target.T[self.estimable]
        self._sets = None
        if self.estimable.any():
            mass = sample.mass / dispersion
            total = GlmLoss(sample.family, sample.Z.T, sample.y, mass, sample.offset)
            self._sets = ExactSets(total, sample.anchors, sample.centre)

    def answer(self, question: Question, cost: float = 0.0) -> tuple[Floats, Floats, Floats]:
        """Lower and upper ends and log e-values, at a level lower by the factor exp(`cost`).

        One set answers every contrast, so they hold together at no further cost.
        """
        lower, upper, log_e = np.full((3, len(self.estimable)), [[-np.inf], [np.inf], [-cost]])
        if self._sets is not None:
            ends = self._sets.intervals(self._contrasts, cost - np.log(question.alpha))
            lower[self.estimable], upper[self.estimable] = ends.T
            if question.value is not None:
                log_e[self.estimable] += self._sets.log_evidences(self._contrasts, question.value)
        return lower, upper, log_e

    def joint_log_evidence(self) -> float:
        if self._sets is None:
            return 0.0
        return self._sets.log_evidence(self._contrasts, np.zeros(len(self._contrasts)))


class ExactEstimator:
    """Exact at every n and for any design, if the family is right."""

    def __init__(self, history: History) -> None:
        self.history = history

    @property
    def n(self) -> int:
        return self.history.design.n

    @property
    def residual_sum(self) -> float:
        return self.history.residual_sum(None)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.history = self.history.copy()
        return twin

    def as_sorted(self) -> Self:
        return self

    def mark(self) -> None:
        self.history.design.mark()

    def at_last_mark(self) -> Self:
        return type(self)(self.history.at_last_mark())

    def saved(self) -> dict[str, Any]:
        return {"kind": "exact_glm", "history": self.history.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.history.restore(saved["history"])

    def add(self, rows: DesignRows) -> None:
        self.history.add(rows)

    def look_rows(self, after: int) -> list[int]:
        return self.history.look_rows(after)

    def interval(self, contrast: Floats, question: Question) -> tuple[float, float]:
        lower, upper, _ = Projections(self.history.sample(self.n), contrast[None]).answer(question)
        return float(lower[0]), float(upper[0])

    def current(self, contrasts: Floats, question: Question) -> Estimates:
        return self._at(self.n, contrasts, question, Fits(self.history))

    def summary(self, contrasts: Floats, question: Question) -> tuple[Estimates, Flags]:
        return self.current(contrasts, question), np.zeros(len(contrasts), dtype=bool)

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        fits, looks = Fits(self.history), dict.fromkeys([*self.look_rows(0), self.n])
        return Estimates.join(self._at(n, contrasts, question, fits) for n in looks)

    def joint_log_evidence(self, contrasts: Floats) -> float:
        return Projections(self.history.sample(self.n), contrasts).joint_log_evidence()

    def _at(self, n: int, contrasts: Floats, question: Question, fits: Fits) -> Estimates:
        sample, maximum = fits.at(n)
        target, _, estimable = sample.frame.locate(contrasts)
        estimate, solved = maximum.at(target, estimable)
        variance = np.where(np.isfinite(estimate), np.einsum("kq,kq->q", target, solved), np.inf)
        lower, upper, own = Projections(sample, contrasts).answer(question)
        p, log_e = question.evidence(own + np.log(question.together), lower, upper)
        numbers = np.full(len(p), n), estimate, np.sqrt(variance), lower, upper, p, log_e
        return Estimates(*numbers, np.ones(len(p)), np.full(len(p), Cause.FEW_EVENTS))
