"""The options, shared by every product, that say when the data are looked at."""

import math
from dataclasses import dataclass

from anyreg.arguments import count, is_number
from anyreg.errors import OptionError
from anyreg.inference.boundary import Boundary, FlatBoundary, MixtureBoundary


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """The level, and the plan of looks."""

    alpha: float = 0.05
    horizon: int | None = None
    stop_at: int | None = None
    every: int | None = None

    def __post_init__(self) -> None:
        if not (is_number(self.alpha) and 0 < self.alpha < 1):
            raise OptionError(f"alpha must be between 0 and 1, such as 0.05, not {self.alpha!r}.")
        object.__setattr__(self, "alpha", float(self.alpha))
        for name in ("horizon", "stop_at", "every"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, count(name, getattr(self, name)))
        if self.horizon and self.stop_at:
            raise OptionError("Give horizon or stop_at, not both: stop_at is narrowest at its row.")

    def boundary(self, cost: float = 0.0) -> Boundary:
        """That of a test which starts now, at a level below alpha by the factor exp(`cost`)."""
        if self.stop_at:
            return FlatBoundary(self.stop_at)
        if self.horizon:
            return MixtureBoundary.narrowest_at(self.horizon, cost - math.log(self.alpha))
        return MixtureBoundary.open_ended()
