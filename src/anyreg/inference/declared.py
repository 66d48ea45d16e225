"""What a user can declare about the errors, in exchange for an exact guarantee."""

from collections.abc import Sequence
from dataclasses import dataclass

from anyreg.arguments import is_number, refuse
from anyreg.arrays import LARGEST, Floats, Integers
from anyreg.errors import OptionError


@dataclass(frozen=True)
class SubGaussian:
    """Errors with E exp(tε) ≤ exp(t²σ²/2) given the past, such as normal ones of sd ≤ `sigma`.

    With weights, that is assumed of √weight·ε.
    """

    sigma: float

    def __post_init__(self) -> None:
        if not (is_number(self.sigma) and 1 / LARGEST <= float(self.sigma) <= LARGEST):
            raise OptionError(f"sigma must be a positive number, not {self.sigma!r}.")

    @property
    def variance(self) -> float:
        return float(self.sigma) ** 2


@dataclass(frozen=True)
class Bounded:
    """An outcome that always lies in [`low`, `high`]. One outside is an error.

    Intervals are exact, and narrow as far as the outcome varies less than its bounds allow.

    >>> Bounded(0, 1).variance  # the largest possible
    0.25
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        numbers = is_number(self.low) and is_number(self.high)
        if not (numbers and 1 / LARGEST <= float(self.high) - float(self.low) <= LARGEST):
            raise OptionError(f"Bounded needs finite low < high, not {self.low!r}, {self.high!r}.")

    @property
    def variance(self) -> float:
        return (float(self.high) - float(self.low)) ** 2 / 4

    def check(self, name: str, y: Floats, index: Integers | Sequence[int]) -> None:
        """Refuse an outcome outside the bounds. `index` is each row's place in its batch."""
        rule = f"outside the declared bounds [{self.low:g}, {self.high:g}]"
        refuse((y < self.low) | (y > self.high), f"The outcome {name!r}", y, index, rule)
