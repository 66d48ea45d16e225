"""An estimator's last fit, in the design's own columns."""

import copy
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from anyreg.arrays import Floats
from anyreg.online.families import Family
from anyreg.regression.epochs.least_squares import Frame
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.variances import Betting, Robust
from anyreg.regression.estimator import Estimator
from anyreg.regression.glm import ExactEstimator, WorkingEstimator
from anyreg.regression.glm.history import DESIGN, MASS, OFFSET, SQUARES
from anyreg.regression.glm.sample import Maximum
from anyreg.regression.kept_rows import Piece


@dataclass(frozen=True)
class Shares:
    """Each row's offset, its weight in an average, and Σ weight² over the rows that it merges."""

    offset: Floats
    mass: Floats
    squares: Floats

    @classmethod
    def of(cls, offset: Floats, mass: Floats | None = None) -> Self:
        mass = np.ones(len(offset)) if mass is None else mass
        return cls(offset, mass, mass**2)


@dataclass(frozen=True)
class GlmFit:
    """`whitener` (width, rank) maps design rows to the coordinates of `maximum`."""

    family: Family
    frame: Frame
    maximum: Maximum
    whitener: Floats
    pieces: list[Piece]

    @classmethod
    def of(cls, estimator: Estimator, width: int) -> Self | None:
        if not isinstance(estimator, ExactEstimator | WorkingEstimator):
            return None
        history = estimator.history
        sample = history.sample(estimator.n)
        frame, known = sample.frame, np.eye(width, len(sample.frame.basis) - 1)
        shifted = known - np.outer(frame.shift.amounts(known), frame.shift.offset[:-1])
        start = estimator.start if isinstance(estimator, WorkingEstimator) else None
        whitener, pieces = shifted @ frame.basis[:-1, : frame.rank], history.kept.through(sample.n)
        return cls(history.family, frame, history.maximum(sample, start), whitener, pieces)

    def rows(self) -> tuple[Floats, Shares]:
        """The design rows that were fitted."""
        kept = Piece.join(self.pieces).rows
        X = np.zeros((len(kept), len(self.whitener)), order="F")
        X[:, : kept.shape[1] - DESIGN] = kept[:, DESIGN:]
        return X, Shares(kept[:, OFFSET], kept[:, MASS], kept[:, SQUARES.start])

    def predictor(self, X: Floats) -> Floats:
        """Xθ: NaN where it is not identified, and infinite under separation."""
        if self.frame.rank == X.shape[1] and not self.maximum.free.size:
            return X @ (self.whitener @ self.maximum.coefficients.theta)
        target, _, estimable = self.frame.locate(X)
        return self.maximum.at(target, estimable)[0]

    @property
    def root(self) -> Floats:
        """(width, rank): a root of θ's covariance under the model."""
        return self.whitener @ self.maximum.root


def frame_of(estimator: Estimator) -> Frame:
    """The coordinates of a linear model's rows so far."""
    return cast(LinearEstimator, estimator).ledger.latest().base.frame


def design_root(frame: Frame, width: int) -> Floats:
    """(rank, width) rows with the cross-products of the weighted design."""
    shifted = np.linalg.inv(frame.basis)[: frame.rank, :-1].astype(np.float64)
    root = shifted + np.outer(frame.shift.amounts(shifted), frame.shift.offset[:-1])
    return np.asarray(root @ np.eye(root.shape[1], width))


def covariance(estimator: Estimator, contrasts: Floats, std_error: Floats) -> Floats:
    """The contrasts' correlations, scaled by their standard errors.

    A contrast whose error is not finite has that as its variance, and NaN beside it.
    """
    known = np.flatnonzero(np.isfinite(std_error))
    result = np.full((len(contrasts), len(contrasts)), np.nan)
    if len(known):
        products = _products(estimator, contrasts[known])
        own = np.sqrt(np.maximum(products.diagonal(), 0.0))
        scale = np.divide(std_error[known], own, out=np.full(len(own), np.nan), where=own > 0)
        scaled = products * np.outer(scale, scale)
        result[np.ix_(known, known)] = (scaled + scaled.T) / 2
    np.fill_diagonal(result, std_error**2)
    return result


def _products(estimator: Estimator, contrasts: Floats) -> Floats:
    """The covariance, up to a factor."""
    clustered = isinstance(estimator, WorkingEstimator) and estimator.clustered
    if not clustered and (fit := GlmFit.of(estimator, contrasts.shape[1])):
        target, _, estimable = fit.frame.locate(contrasts)
        solved = fit.maximum.at(target, estimable)[1]
        exact = isinstance(estimator, ExactEstimator)
        return solved.T @ (target if exact else fit.maximum.score_products @ solved)
    view = copy.copy(cast(LinearEstimator, estimator))
    if isinstance(view.noise, Betting):
        # Its standard errors follow the residuals, and not the bounds.
        view.noise = Robust()
    return view.covariance(contrasts)
