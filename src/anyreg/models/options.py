"""The options that every regression shares: checked once, then turned into an estimator."""

import math
from dataclasses import dataclass, fields
from typing import Literal, TypedDict

from anyreg.engine.boundary import Boundary, Flat, Line, Mixture
from anyreg.engine.clusters import ClusterRows
from anyreg.engine.fixed import Fixed, FixedToLastRow
from anyreg.engine.intervals import Adaptive, slab_cost
from anyreg.engine.ledger import Ledger
from anyreg.engine.linear import LinearEstimator
from anyreg.engine.noise import Classical, Gaussian, Known, Noise, Robust
from anyreg.errors import OptionError
from anyreg.models.checks import count, is_number, one_of
from anyreg.models.noise import Bounded, SubGaussian

NoiseOption = Literal["robust", "gaussian"] | SubGaussian | Bounded
DesignOption = Literal["adaptive", "fixed"]


class OptionValues(TypedDict, total=False):
    """`Options` as keyword arguments."""

    alpha: float
    noise: NoiseOption
    design: DesignOption
    horizon: int | None
    stop_at: int | None
    every: int | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How intervals are built and when they are looked at."""

    alpha: float = 0.05
    noise: NoiseOption = "robust"
    design: DesignOption = "adaptive"
    horizon: int | None = None
    stop_at: int | None = None
    every: int | None = None
    clustered: bool = False

    @classmethod
    def of(cls, values: OptionValues, *, clustered: bool = False) -> "Options":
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
        if not self.declared and self.noise not in ("robust", "gaussian"):
            raise OptionError(
                "noise must be 'robust', 'gaussian', SubGaussian(sigma) or Bounded(low, high), "
                f"not {self.noise!r}."
            )
        if self.horizon and self.stop_at:
            raise OptionError("Give horizon or stop_at, not both: stop_at is narrowest at its row.")
        if self.clustered and self.noise != "robust":
            raise OptionError("cluster needs noise='robust': the others assume unrelated errors.")

    @property
    def declared(self) -> bool:
        """Whether the size of the noise is given, and not estimated."""
        return isinstance(self.noise, SubGaussian | Bounded)

    @property
    def fixed(self) -> bool:
        """Whether the intervals rely on a fixed design. Declared noise stays exact without it."""
        return self.clustered or (self.design == "fixed" and not self.declared)

    def check_weighted(self) -> None:
        if isinstance(self.noise, Bounded):
            raise OptionError("Bounded takes no weights: it gives every row one variance.")

    def estimator(self, width: int) -> LinearEstimator:
        ledger, noise = Ledger(width, self.every), self._noise()
        fixed = Fixed(self.horizon, self.alpha)
        if self.stop_at:
            fixed = FixedToLastRow(last_row=self.stop_at)
        if self.fixed:
            return LinearEstimator(
                ledger, noise, fixed, clusters=ClusterRows() if self.clustered else None
            )
        adaptive = Adaptive(self._boundary(noise), noise)
        return LinearEstimator(ledger, noise, adaptive, None if self.declared else fixed)

    def _noise(self) -> Noise:
        if isinstance(self.noise, SubGaussian | Bounded):
            return Known(self.noise.variance)
        if self.noise == "gaussian":
            return Classical() if self.fixed else Gaussian()
        return Robust()

    def _boundary(self, noise: Noise) -> Boundary:
        if self.stop_at:
            return Flat(self.stop_at) if self.noise == "robust" else Line(self.stop_at)
        if self.horizon:
            return Mixture.narrowest_at(self.horizon, slab_cost(noise) - math.log(self.alpha))
        return Mixture.open_ended()
