"""Self-normalised concentration by sequential probability assignment. See docs/theory.md."""

from anyreg.online.bounds import (
    bregman_divergence,
    information_gain,
    log_loss_mixture,
    log_score_mixture,
    regret_bound,
    regularised_set,
    ridge_ellipsoid,
    self_normalised_ellipsoid,
)
from anyreg.online.distributions import Distribution, Mixture, PointMass, Posterior, WeightedPoints
from anyreg.online.ellipsoid import Ellipsoid
from anyreg.online.forecasters import EWA, Forecaster, KernelForecaster, MixtureForecaster, PlugIn
from anyreg.online.game import Game
from anyreg.online.kernel_loss import KernelBand, KernelLoss
from anyreg.online.likelihoods import LogisticLoss, PoissonLoss
from anyreg.online.losses import ConfidenceSet, Loss, TotalLoss
from anyreg.online.priors import ConvexPrior, Gaussian, GaussianPrior
from anyreg.online.process import SelfNormalisedProcess
from anyreg.online.separable import SeparablePrior
from anyreg.online.squared import SquaredLoss

__all__ = [
    "EWA",
    "ConfidenceSet",
    "ConvexPrior",
    "Distribution",
    "Ellipsoid",
    "Forecaster",
    "Game",
    "Gaussian",
    "GaussianPrior",
    "KernelBand",
    "KernelForecaster",
    "KernelLoss",
    "LogisticLoss",
    "Loss",
    "Mixture",
    "MixtureForecaster",
    "PlugIn",
    "PointMass",
    "PoissonLoss",
    "Posterior",
    "SelfNormalisedProcess",
    "SeparablePrior",
    "SquaredLoss",
    "TotalLoss",
    "WeightedPoints",
    "bregman_divergence",
    "information_gain",
    "log_loss_mixture",
    "log_score_mixture",
    "regret_bound",
    "regularised_set",
    "ridge_ellipsoid",
    "self_normalised_ellipsoid",
]
