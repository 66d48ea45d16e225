"""The options that every regression shares: checked once, then turned into an estimator."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypedDict

from anyreg.arguments import one_of
from anyreg.errors import OptionError
from anyreg.inference.bets import Bets, BettingBoundary
from anyreg.inference.boundary import Boundary, LineBoundary, MixtureBoundary
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.inference.monitoring import Looks, Monitoring, StopAt
from anyreg.inference.spending import Spending
from anyreg.regression.absorbed import AbsorbedEstimator
from anyreg.regression.clusters import ClusteredEstimator
from anyreg.regression.epochs.fixed import Fixed, FixedToLastRow
from anyreg.regression.epochs.intervals import Adaptive, slab_cost
from anyreg.regression.epochs.ledger import WHEN_MARKED, Ledger
from anyreg.regression.epochs.linear import LinearEstimator
from anyreg.regression.epochs.variances import (
    Betting,
    Classical,
    Floored,
    Known,
    Noise,
    NormalNoise,
    Robust,
)
from anyreg.regression.estimator import Estimator
from anyreg.regression.outcomes import FAMILIES
from anyreg.state.boundaries import (
    restored_bets,
    restored_boundary,
    restored_mixture,
    restored_spending,
    saved_bets,
    saved_boundary,
    saved_mixture,
    saved_spending,
)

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
    stop_at: StopAt | None
    every: int | None
    looks: Looks | None


@dataclass(frozen=True)
class Boundaries:
    """What a model keeps from its start, so that no later release moves its boundary."""

    slab: Boundary
    least_excess: float
    fixed_design: MixtureBoundary
    spending: Spending
    bets: Bets | None

    def saved(self) -> dict[str, Any]:
        return {
            "slab": saved_boundary(self.slab),
            "least_excess": self.least_excess,
            "fixed_design": saved_mixture(self.fixed_design),
            "spending": saved_spending(self.spending),
            "bets": self.bets and saved_bets(self.bets),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Boundaries":
        slab, fixed = restored_boundary(saved["slab"]), restored_mixture(saved["fixed_design"])
        bets = saved["bets"] and restored_bets(saved["bets"])
        return cls(slab, saved["least_excess"], fixed, restored_spending(saved["spending"]), bets)


@dataclass(frozen=True, kw_only=True)
class Options(Monitoring):
    """How intervals are built and when they are looked at."""

    family: FamilyOption = "linear"
    noise: NoiseOption = "robust"
    design: DesignOption = "adaptive"
    clustered: bool = False
    absorbs: ClassVar[bool] = False

    @classmethod
    def of(cls, values: OptionValues, *, clustered: bool = False) -> "Options":
        if "simultaneous" in values:
            raise OptionError("simultaneous is an argument of summary, path and predict.")
        for name in values:
            one_of("option", name, [field.name for field in fields(cls)][:-1])
        return cls(**values, clustered=clustered)

    def __post_init__(self) -> None:
        super().__post_init__()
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

    @property
    def spends(self) -> bool:
        """Whether only the looks are paid for. That is asymptotic, so exact modes pay for all
        rows."""
        return bool(self.looks) and not self.exact

    def check_columns(self, *, weights: bool, trials: bool) -> None:
        if weights and isinstance(self.noise, Bounded):
            raise OptionError("Bounded takes no weights: it gives every row one range.")
        if weights and self.noise == "model":
            raise OptionError(
                "noise='model' takes no weights, since a weighted likelihood is not exact. "
                "For rows that sum several outcomes, give trials or an offset."
            )
        if trials and self.family != "logistic":
            raise OptionError("trials needs family='logistic'. For exposure, give an offset.")

    def boundaries(self) -> Boundaries:
        """Those of a model that starts now."""
        bets = (
            Bets.up_to(self.last_row or self.horizon) if isinstance(self.noise, Bounded) else None
        )
        slab = self.boundary(slab_cost(self._noise()) + (bets.cost if bets else 0.0))
        if self.last_row and self.noise != "robust":
            slab = LineBoundary(self.last_row)
        excess = 0.0 if self.last_row else LEAST_EXCESS
        return Boundaries(slab, excess, MixtureBoundary.open_ended(), Spending(), bets)

    def estimator(self, width: int, boundaries: Boundaries) -> Estimator:
        noise, mixture = self._noise(), boundaries.fixed_design
        slab: Boundary | BettingBoundary = boundaries.slab
        if isinstance(self.noise, Bounded) and (bets := boundaries.bets):
            noise, slab = Betting(self.noise.variance, bets), BettingBoundary(boundaries.slab, bets)
        every = WHEN_MARKED if self.looks else self.every
        fixed = Fixed(self.horizon, self.alpha, noise.share, mixture)
        if self.last_row:
            fixed = FixedToLastRow(share=noise.share, open_ended=mixture, last_row=self.last_row)
        adaptive = Adaptive(slab, noise, boundaries.least_excess)
        sequence = fixed if self.fixed else adaptive
        if_fixed = None if self.fixed or self.declared else fixed
        if self.family != "linear":
            from anyreg.regression.glm import ExactEstimator, History, WorkingEstimator

            history = History(FAMILIES[self.family], width, every)
            if self.noise == "model":
                return ExactEstimator(history)
            return WorkingEstimator(history, sequence, if_fixed, clustered=self.clustered)
        if self.absorbs:
            # A plan counts on rows to inform alike, but a level's first row says nothing.
            return AbsorbedEstimator(every, Fixed(None, self.alpha, noise.share, mixture))
        if self.clustered:
            return ClusteredEstimator(Ledger(width, every), sequence)
        ledger = Ledger(width, every, bounded=isinstance(noise, Betting))
        return LinearEstimator(ledger, noise, sequence, if_fixed)

    def _noise(self) -> Noise:
        if isinstance(self.noise, SubGaussian | Bounded):
            return Known(self.noise.variance)
        if self.noise == "gaussian":
            return Classical() if self.fixed else NormalNoise()
        return Robust() if self.family == "linear" or self.clustered else Floored()


class AbsorbingOptions(Options):
    """Those of a formula with absorbed effects."""

    absorbs = True

    def __post_init__(self) -> None:
        if self.family in FAMILIES:
            raise OptionError(
                f"Effects after | need family='linear', and not {self.family!r}. Fit a linear "
                "model, or write a factor of few levels as C(g) and give cluster."
            )
        if self.noise != "robust":
            raise OptionError(
                "Effects after | need noise='robust', since their errors are clustered. For an "
                "exact interval, write a factor of few levels as C(g)."
            )
        super().__post_init__()
