"""Priors with independent coefficients, in any dimension, by the variational bound."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats
from anyreg.errors import OptionError
from anyreg.online import checks
from anyreg.online.envelope import Envelope
from anyreg.online.factors import log_det, stacked
from anyreg.online.families import Normal
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.losses import Fit, TotalLoss
from anyreg.online.newton import descend, penalised_fit
from anyreg.online.priors import Prior
from anyreg.online.selection import Stepwise
from anyreg.online.span import Span
from anyreg.online.sublevel import START_PENALTY
from anyreg.online.variational import Approximation, Divergence, approximation, laplace, tightened

# The sparse prior's spike has this width, and its slab ends near the reciprocal.
SPIKE = 1e-40
# In the slab, log|θ| is Cauchy with this scale: half of it lies between 1/150 and 150.
LOG_SPREAD = 5.0
# Where rho is flat or concave, the search gives it this share of q's own precision.
LEAST_CURVATURE = 1e-3
# Choosing coefficients and refitting them alternate at most so often.
MOST_ROUNDS = 16
# Z is multiplied by each of these in turn, which shrinks q onto a minimiser.
COOLING = 10.0 ** np.arange(1, 8)
# The entropy of N(0, 1).
ENTROPY = math.log(2 * math.pi * math.e) / 2


class SeparablePrior(Prior):
    """The density ∝ exp(−Σ rho(θⱼ)) in any dimension, for the squared, logistic or Poisson loss.

    `rho` maps a number to a number, or an array to an array. It must be finite, with a finite
    ∫exp(−rho), and need not be smooth or convex. It is read once, into a table.

    The log loss, regret, regret bound and information gain are all **upper bounds**, so the
    confidence set contains EWA's own. The set is valid for any `rho`. The figures are bounds for
    `rho` itself unless it hides a feature between the table's points: see docs/theory.md.

    >>> from anyreg.online import EWA, Game
    >>> game = Game(EWA(SeparablePrior(abs, 5))).play(10 * np.eye(5), [20, 0, 0, 0, 0])
    >>> np.round(game.confidence_set(0.05).interval([1, 0, 0, 0, 0]), 2)
    array([1.44, 2.56])
    """

    def __init__(self, rho: Callable[[Any], Any], n_features: int) -> None:
        self.n_features = checks.dimension(n_features)
        self._envelope = Envelope(rho)
        self._peaks = _peaks(self._envelope)

    @classmethod
    def sparse(cls, n_features: int) -> Self:
        """A spike and a slab, for a θ with few non-zero coefficients, and nothing to tune.

        Each coefficient is all but 0, or else, with odds of about 1 to d, of any size from 1e-40 to
        1e40. A non-zero one costs log d, and a few nats more if its size is far from 1.

        >>> from anyreg.online import EWA, Game
        >>> round(Game(EWA(SeparablePrior.sparse(50))).play(np.eye(50), np.zeros(50)).log_loss)
        1
        """
        odds = 1 / checks.dimension(n_features)

        def rho(theta: Floats) -> Floats:
            size = np.log(np.hypot(theta, SPIKE))
            spike = -np.square(theta / SPIKE) / 2 - math.log(SPIKE * math.sqrt(2 * math.pi))
            slab = math.log(odds * LOG_SPREAD / (2 * math.pi)) - np.log(LOG_SPREAD**2 + size**2)
            slab -= size + np.log1p(np.square(theta * SPIKE))
            values: Floats = -np.logaddexp(spike, slab)
            return values

        at_zero = rho(np.zeros(1))
        return cls(lambda theta: rho(theta) - at_zero, n_features)

    def rho(self, theta: Floats) -> Floats:
        """Σ rho(θⱼ) from the table, which rounds it up, for points (m, d)."""
        values: Floats = (self._envelope.upper(theta) + self._envelope.least).sum(axis=-1)
        return values

    def log_loss(self, total: TotalLoss) -> float:
        """F, an upper bound on −log ∫exp(−total) dQ₁."""
        return self._bound(_rows(total))[0] if total.n else 0.0

    @np.errstate(all="ignore")
    def fit(self, total: TotalLoss) -> Fit:
        """A low point of Z, a lower bound on min Z, and so an upper bound on γ = L − min Z."""
        rows = _rows(total)
        bound, q = self._bound(rows)
        for factor in COOLING:
            colder = GlmLoss(rows.family, rows.X, rows.y, factor * rows.mass)
            start = approximation(colder, q.mean, q.root * math.sqrt(COOLING[0]))
            _, q = tightened(colder, _Penalty(self._envelope, factor), start)
        minimum = self._minimum(rows, q.mean)
        return Fit(q.mean, minimum, lambda: bound - minimum)

    def regret_bound(self, total: TotalLoss, theta: Floats) -> float:
        if self._envelope.is_convex:
            return super().regret_bound(total, theta)
        # ρ(θ) + γ holds too, but charges θ for the height of a spike that it is not in.
        return self.log_loss(total) - float(total(theta))

    @np.errstate(all="ignore")
    def _bound(self, rows: GlmLoss) -> tuple[float, Approximation]:
        penalty, mode = _Penalty(self._envelope), np.full(self.n_features, self._envelope.mode)
        # The extent, if rho has several wells, gives a start that spans them.
        deviations = [*(peak.deviation for peak in self._peaks), self._envelope.extent]
        starts = [laplace(rows, penalty, mode, np.eye(len(mode)) / s) for s in deviations if s]
        # For a convex rho the bound is convex in q, so any start will do.
        for peak in [] if self._envelope.is_convex else self._peaks:
            proposals = [laplace(rows, penalty, mode, root) for root in self._roots(rows, peak)]
            starts += sorted(proposals, key=lambda q: q.bound(penalty(q)))[:1]
        return min((tightened(rows, penalty, q) for q in starts), key=lambda pair: pair[0])

    def _roots(self, rows: GlmLoss, peak: "_Peak") -> Iterator[Floats]:
        """Gaussian priors that keep some coefficients in the peak and set the others free."""
        envelope, d = self._envelope, self.n_features
        mode, seen = np.full(d, envelope.mode), {bytes(d)}

        def worth(shift: Floats, error: Floats) -> Floats:
            ratio = np.square(peak.deviation / error)
            held = peak.divergence + (np.square(shift / error) / (1 + ratio) + np.log1p(ratio)) / 2
            height = np.maximum(*(envelope.upper(mode + shift + side) for side in (-error, error)))
            gain: Floats = held - (height + envelope.log_mass - np.log(error) - ENTROPY + 0.5)
            return gain

        for from_full_fit in (False, True):
            theta, chosen = mode, np.zeros(d, dtype=bool)
            for turn in range(MOST_ROUNDS):
                slope, curvature = rows.family.derivatives(rows.predictor(theta), rows.y)
                H = rows.products(rows.mass * curvature)
                model = Stepwise(H, H @ (theta - mode) - (rows.mass * slope) @ rows.X)
                start = model.clear_in_full_fit() if from_full_fit and not turn else chosen
                # Far from the fit, a quadratic model of another loss takes its error for signal.
                most = d if isinstance(rows.family, Normal) else 1 + int(start.sum())
                model.search(start, worth, most)
                chosen = model.chosen
                deviations = np.where(chosen, np.hypot(*model.estimates()), peak.deviation)
                if chosen.tobytes() in seen or not np.isfinite(deviations).all():
                    break
                seen.add(chosen.tobytes())
                yield (root := np.diag(1 / deviations))
                theta = mode + penalised_fit(rows, mode, root).theta

    def _minimum(self, rows: GlmLoss, theta: Floats) -> float:
        """A lower bound on min Z. The loss is above any mixture of a tangent and its infimum."""
        envelope, span = self._envelope, Span(stacked(rows.X))
        white, origin = rows.along(0 * theta, span.axes.T), np.zeros(span.rank)
        start = penalised_fit(white, origin, START_PENALTY * np.eye(span.rank))
        fit = descend(white, start.theta)
        floor = max(fit.value - fit.gap, 0.0)
        slope = (rows.mass * rows.family.derivatives(rows.predictor(theta), rows.y)[0]) @ rows.X
        tangent = rows(theta) + slope @ (envelope.mode - theta)
        # A tilt that is steeper than rho's tails would leave no minimum.
        steepness = np.array([slope.max(), -slope.min()]) / envelope.steepest()
        share = (1 - 1e-9) / max(1.0, steepness.max())
        bounds = (
            part * tangent + (1 - part) * floor + envelope.least_tilted(part * slope)
            for part in (0.0, share)
        )
        return float(max(bounds)) + self.n_features * envelope.least


@dataclass(frozen=True)
class _Penalty:
    """KL(q‖π) from above, which needs only q's marginals. `factor` multiplies rho."""

    envelope: Envelope
    factor: float = 1.0

    def __call__(self, q: Approximation) -> Divergence:
        deviations = np.linalg.norm(q.inverse, axis=1)
        means = [self.envelope.expected(*pair) for pair in zip(q.mean, deviations, strict=True)]
        value, slope, curvature = self.factor * np.array(means).T
        constant = len(value) * (self.envelope.log_mass - ENTROPY)
        root = np.diag(np.sqrt(np.maximum(curvature, LEAST_CURVATURE / deviations**2)))
        return Divergence(float(value.sum()) + constant + log_det(q.root) / 2, slope, root)


@dataclass(frozen=True)
class _Peak:
    """A normal distribution around the mode, and its divergence from one coefficient's prior."""

    deviation: float
    divergence: float


def _peaks(envelope: Envelope) -> list[_Peak]:
    """The narrowest normal that fits the prior better than its neighbours do, and the best one."""
    deviations = envelope.width / math.sqrt(2 * math.pi) * 2.0 ** np.arange(-8, 40, 0.25)
    heights = np.array([envelope.expected(envelope.mode, each)[0] for each in deviations])
    divergences = heights + envelope.log_mass - np.log(deviations) - ENTROPY
    places = {int((np.diff(divergences) > 0).argmax()), int(divergences.argmin())}
    return [_Peak(deviations[place], divergences[place]) for place in sorted(places)]


def _rows(total: TotalLoss) -> GlmLoss:
    if not hasattr(total, "as_glm"):
        raise OptionError("A SeparablePrior needs a SquaredLoss, a LogisticLoss or a PoissonLoss.")
    rows: GlmLoss = total.as_glm()
    return rows
