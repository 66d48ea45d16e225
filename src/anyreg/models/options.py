"""The options that every regression shares, checked once."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypedDict

from anyreg.data.cells import suggest
from anyreg.engine.boundary import Mixture
from anyreg.engine.inference import Inference
from anyreg.engine.intervals import SLAB_COST, Sequence
from anyreg.engine.noise import Robust
from anyreg.errors import OptionError


class OptionValues(TypedDict, total=False):
    """`Options` as keyword arguments."""

    alpha: float
    horizon: int | None
    every: int | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How intervals are built and when they are looked at."""

    alpha: float = 0.05
    horizon: int | None = None
    every: int | None = None

    @classmethod
    def of(cls, values: OptionValues) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in values:
            if name not in known:
                raise OptionError(f"This model has no option {name!r}. {suggest(name, known)}")
        return cls(**values)

    def __post_init__(self) -> None:
        if not (is_number(self.alpha) and 0 < self.alpha < 1):
            raise OptionError(f"alpha must be between 0 and 1, such as 0.05, not {self.alpha!r}.")
        object.__setattr__(self, "alpha", float(self.alpha))
        for name in ("horizon", "every"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, count(name, getattr(self, name)))

    def inference(self) -> Inference:
        if self.horizon is None:
            boundary = Mixture.open_ended()
        else:
            boundary = Mixture.narrowest_at(self.horizon, SLAB_COST - math.log(self.alpha))
        return Inference(Robust(), Sequence(boundary), self.alpha)

    def guarantee(self) -> str:
        return (
            f"With probability at least {100 - 100 * self.alpha:.10g}%, each interval holds "
            "its true value at every look, even if earlier outcomes steered the covariates; the "
            "guarantee is asymptotic, and assumes rows in order of arrival whose errors have mean "
            "zero given the past and finite, possibly unequal, variances."
        )


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def count(name: str, value: Any) -> int:
    """`value` as a positive whole number; 1e5 is one."""
    if not (is_number(value) and (isinstance(value, Integral) or value % 1 == 0) and value >= 1):
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)
