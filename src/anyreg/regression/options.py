"""The options that every regression shares: checked once, then turned into an estimator."""

import math
from dataclasses import dataclass, fields
from typing import Literal, TypedDict

from anyreg.arguments import count, is_number, one_of
from anyreg.errors import OptionError
from anyreg.inference.boundary import Boundary, Flat, Line, Mixture
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.regression.clusters import ClusteredEstimator
from anyreg.regression.epochs.fixed import Fixed, FixedToLastRow
from anyreg.regression.epochs.intervals import Adaptive, slab_cost
from anyreg.regression.epochs.ledger import Ledger
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.variances import Classical, Floored, Gaussian, Known, Noise, Robust
from anyreg.regression.estimator import Estimator
from anyreg.regression.outcomes import FAMILIES

NoiseOption = Literal["robust", "gaussian", "model"] | SubGaussian | Bounded
FamilyOption = Literal["linear", "logistic", "poisson"]
DesignOption = Literal["adaptive", "fixed"]


# No interval that may be looked at again comes nearer its estimate than 2.8 standard errors.
LEAST_EXCESS = 4.0


class OptionValues(TypedDict, total=False):
    """`Options` as keyword arguments."""

    family: FamilyOption
    alpha: float
    noise: NoiseOption
    design: DesignOption
    horizon: int | None
    stop_at: int | None
    every: int | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How intervals are built and when they are looked at."""

    family: FamilyOption = "linear"
    alpha: float = 0.05
    noise: NoiseOption = "robust"
    design: DesignOption = "adaptive"
    horizon: int | None = None
    stop_at: int | None = None
    every: int | None = None
    clustered: bool = False

    @classmethod
    def of(cls, values: OptionValues, *, clustered: bool = False) -> "Options":
        if "simultaneous" in values:
            raise OptionError("simultaneous is an argument of summary, path and predict.")
        for name in values:
            one_of("option", name, [field.name for field in fields(cls)][:-1])
        return cls(**values, clustered=clustered)

    def __post_init__(self) -> None:
        if not (is_number(self.alpha) and 0 < self.alpha < 1):
            raise OptionError(f"alpha must be between 0 and 1, such as 0.05, not {self.alpha!r}.")
        object.__setattr__(self, "alpha", float(self.alpha))
        for name in ("horizon", "stop_at", "every"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, count(name, getattr(self, name)))
        one_of("design", self.design, ("adaptive", "fixed"))
        one_of("family", self.family, ("linear", *FAMILIES))
        if self.family == "linear":
            choices = "'gaussian', SubGaussian(sigma) or Bounded(low, high)"
            allowed = self.noise == "gaussian" or isinstance(self.noise, SubGaussian | Bounded)
        else:
            choices, allowed = "'model'", self.noise == "model"
        if not (allowed or self.noise == "robust"):
            raise OptionError(
                f"For the {self.family} family, noise must be 'robust' or {choices}, "
                f"not {self.noise!r}."
            )
        if self.noise == "model" and self.horizon:
            raise OptionError("noise='model' has nothing to tune: leave out horizon.")
        if self.horizon and self.stop_at:
            raise OptionError("Give horizon or stop_at, not both: stop_at is narrowest at its row.")
        if self.clustered and self.noise != "robust":
            raise OptionError("cluster needs noise='robust': the others assume unrelated errors.")

    @property
    def declared(self) -> bool:
        """Whether the size of the noise is given, and not estimated."""
        return isinstance(self.noise, SubGaussian | Bounded) or self.noise == "model"

    @property
    def fixed(self) -> bool:
        """Whether the intervals rely on a fixed design. Declared noise stays exact without it."""
        return self.clustered or (self.design == "fixed" and not self.declared)

    @property
    def exact(self) -> bool:
        return self.noise != "robust" and not self.fixed

    def check_columns(self, *, weights: bool, trials: bool) -> None:
        if weights and isinstance(self.noise, Bounded):
            raise OptionError("Bounded takes no weights: it gives every row one variance.")
        if weights and self.noise == "model":
            raise OptionError(
                "noise='model' takes no weights, since a weighted likelihood is not exact. "
                "For rows that sum several outcomes, give trials or an offset."
            )
        if trials and self.family != "logistic":
            raise OptionError("trials needs family='logistic'. For exposure, give an offset.")

    def estimator(self, width: int) -> Estimator:
        noise = self._noise()
        fixed = Fixed(self.horizon, self.alpha, noise.share)
        if self.stop_at:
            fixed = FixedToLastRow(share=noise.share, last_row=self.stop_at)
        excess = 0.0 if self.stop_at else LEAST_EXCESS
        sequence = fixed if self.fixed else Adaptive(self._boundary(noise), noise, excess)
        if_fixed = None if self.fixed or self.declared else fixed
        if self.family != "linear":
            from anyreg.regression.glm import ExactEstimator, History, WorkingEstimator

            history = History(FAMILIES[self.family], width, self.every)
            if self.noise == "model":
                return ExactEstimator(history)
            return WorkingEstimator(history, sequence, if_fixed, clustered=self.clustered)
        if self.clustered:
            return ClusteredEstimator(Ledger(width, self.every), sequence)
        return LinearEstimator(Ledger(width, self.every), noise, sequence, if_fixed)

    def _noise(self) -> Noise:
        if isinstance(self.noise, SubGaussian | Bounded):
            return Known(self.noise.variance)
        if self.noise == "gaussian":
            return Classical() if self.fixed else Gaussian()
        return Robust() if self.family == "linear" or self.clustered else Floored()

    def _boundary(self, noise: Noise) -> Boundary:
        if self.stop_at:
            return Flat(self.stop_at) if self.noise == "robust" else Line(self.stop_at)
        if self.horizon:
            return Mixture.narrowest_at(self.horizon, slab_cost(noise) - math.log(self.alpha))
        return Mixture.open_ended()
