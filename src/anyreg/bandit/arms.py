"""A bandit's arms: their labels, their places in its arrays, and which are retired."""

from collections.abc import Hashable, Iterable
from enum import Enum
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.reading.spelling import label
from anyreg.wording import suggest

# Every round scores every arm.
MOST_ARMS = 10_000


class Arms:
    """`mask` is 1 for each arm of `labels` that may be chosen, and 0 for a retired one."""

    def __init__(self, arms: Iterable[Hashable] | int) -> None:
        self.labels: list[Any] = []
        self.mask: Floats = np.zeros(0)
        self.places: dict[Any, int] = {}
        for arm in range(int(arms)) if isinstance(arms, Integral) else self.listed(arms):
            self.add(arm)
        if not self.labels:
            raise OptionError("A bandit needs at least one arm.")

    @staticmethod
    def listed(arms: Any) -> list[Any]:
        if isinstance(arms, str) or not isinstance(arms, Iterable):
            raise OptionError(f"Give the arms as a list, not {arms!r}.")
        return list(map(_plain, arms))

    @property
    def active(self) -> list[Any]:
        return [arm for arm, kept in zip(self.labels, self.mask.tolist(), strict=True) if kept]

    @property
    def names(self) -> NDArray[np.object_]:
        return np.array([str(arm) for arm in self.labels], dtype=object)

    def add(self, arm: Any) -> None:
        (arm,) = self.listed([arm])
        if not isinstance(arm, str | int | float) or label(arm) is None:
            raise OptionError(f"An arm's label is text or a number, not {arm!r}.")
        if arm in self.places and self.mask[self.places[arm]]:
            raise OptionError(f"There is an arm {arm!r} already.")
        if arm not in self.places:
            if len(self.labels) == MOST_ARMS:
                raise OptionError(f"A bandit takes up to {MOST_ARMS:,} arms.")
            self.places[arm], self.mask = len(self.labels), np.append(self.mask, 0.0)
            self.labels.append(arm)
        self.mask[self.places[arm]] = 1.0

    def retire(self, arm: Hashable) -> None:
        if self.active == [arm]:
            raise OptionError("The last arm cannot be retired.")
        self.mask[self.positions([arm])] = 0.0

    def knows(self, arms: Iterable[Any]) -> bool:
        return all(isinstance(arm, Hashable) and arm in self.places for arm in arms)

    def positions(self, arms: Iterable[Any]) -> list[int]:
        return _looked_up(self.listed(arms), self.places)

    def positions_by_text(self, names: list[str]) -> list[int]:
        """For labels as a file or frame gives them."""
        return _looked_up(names, {label(arm): place for arm, place in self.places.items()})

    def mask_of(self, places: list[int] | None) -> Floats:
        """1 for those of these arms, or of all, that are not retired."""
        mask = self.mask
        if places is not None:
            mask = np.zeros(len(self.mask))
            mask[places] = self.mask[places]
        if not mask.any():
            raise DataError("No eligible arm is left to choose.")
        return mask


def _plain(arm: Any) -> Any:
    """NumPy's and enums' labels as the plain values that they equal, which can be saved."""
    if isinstance(arm, Enum) and isinstance(arm, str | int):
        return arm.value
    return arm.item() if isinstance(arm, np.generic) else arm


def _looked_up(arms: list[Any], places: dict[Any, int]) -> list[int]:
    for arm in arms:
        if not isinstance(arm, Hashable) or arm not in places:
            raise DataError(f"There is no arm {arm!r}. {suggest(str(arm), list(map(str, places)))}")
    return [places[arm] for arm in arms]
