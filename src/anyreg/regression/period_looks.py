"""Answers for a regression that is looked at only when a period ends."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri_exp, stdtrit

from anyreg.arrays import Flags, Floats
from anyreg.inference.evidence import Question
from anyreg.inference.numerics import or_one
from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending
from anyreg.regression.epochs.fixed import log_student_tail
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.epochs.intervals import Adaptive, ConfidenceSequence
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.estimator import Estimates


@dataclass(frozen=True)
class PlacedGeometry(Geometry):
    place: Floats  # among all the looks and contrasts


class PlacedBoundary(PeriodBoundary):
    def clock(self, looks: Any) -> Floats:
        place: Floats = looks.place
        return place


@dataclass(frozen=True)
class StudentAtLooks:
    """For a fixed design: each look's own level, with Student's tails."""

    boundary: PlacedBoundary
    at_any_row: ConfidenceSequence
    share: float

    def reach(self, looks: Geometry, surprise: float) -> tuple[Floats, Floats]:
        square = self.boundary.square(surprise - np.log1p(-self.share), self.boundary.clock(looks))
        tail = ndtr(-np.sqrt(square))
        t = np.where(tail > 0, -stdtrit(looks.freedom, tail), np.inf)
        half = t * np.sqrt(looks.inflated_variance)
        return half, half

    def log_evidence(self, looks: Geometry, value: float) -> Floats:
        t = np.abs(looks.estimate - value) / np.sqrt(looks.inflated_variance)
        square = ndtri_exp(log_student_tail(looks.freedom, t)) ** 2
        surprise = self.boundary.surprise(square, self.boundary.clock(looks))
        return np.asarray(surprise + np.log1p(-self.share))

    def band(self, looks: Geometry, surprise: float) -> Floats:
        return self.at_any_row.band(looks, surprise)

    def joint_log_evidence(self, look: Geometry, covariance: Floats, priors: Floats) -> float:
        return self.at_any_row.joint_log_evidence(look, covariance, priors)


@dataclass(frozen=True)
class PeriodAnswers:
    """Each edge depends on all the looks before it. Bands and joint tests stay valid at any row.

    `progress` is each look's share of the way to a planned end.
    """

    estimator: LinearEstimator
    spending: Spending
    progress: Floats | None
    clustered: bool

    def current(self, contrasts: Floats, question: Question) -> Estimates:
        if question.band or not len(contrasts):
            return self.estimator.current(contrasts, question)
        parts = np.array_split(contrasts, len(contrasts) // self.estimator.contrasts_at_once + 1)
        return Estimates.join(
            self._answer(part, question, slice(-len(part), None)) for part in parts
        )

    def summary(self, contrasts: Floats, question: Question) -> tuple[Estimates, Flags]:
        return self.current(contrasts, question), np.zeros(len(contrasts), dtype=bool)

    def path(self, contrasts: Floats, question: Question) -> Estimates:
        return self._answer(contrasts, question, slice(None))

    def joint_log_evidence(self, contrasts: Floats) -> float:
        return self.estimator.joint_log_evidence(contrasts)

    def _answer(self, contrasts: Floats, question: Question, which: slice) -> Estimates:
        looks, view = self.estimator.all_looks(contrasts), copy.copy(self.estimator)
        each = (looks[at :: len(contrasts)] for at in range(len(contrasts)))
        series = [LookSeries(one.usable, self._correlations(one), self.progress) for one in each]
        boundary = PlacedBoundary(self.spending, series)
        view.sequence = (
            Adaptive(boundary, view.noise)
            if isinstance(view.sequence, Adaptive)
            else StudentAtLooks(boundary, view.sequence, view.noise.share)
        )
        placed = PlacedGeometry(**vars(looks), place=np.arange(len(looks.n), dtype=float))
        return view.estimates(placed[which], contrasts, question)

    def _correlations(self, looks: Geometry) -> Floats:
        """Of each look's statistic with the one before, by the faster of two clocks.

        A cluster's score can change in any way. Independent looks are the worst case (Šidák).
        """
        if self.clustered:
            return np.zeros(len(looks.n))
        adaptive = isinstance(self.estimator.sequence, Adaptive)
        clocks = (
            np.array([looks.weight_squares, looks.slab_variance])
            if adaptive
            else np.array([looks.n, 1 / or_one(looks.variance)])
        )
        clocks = np.where(looks.usable & np.isfinite(clocks), clocks, 0.0)
        return np.append(
            0.0, np.sqrt((clocks[:, :-1] / or_one(clocks[:, 1:])).min(axis=0).clip(0, 1))
        )
