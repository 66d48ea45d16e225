"""What a bandit returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats, Integers
from anyreg.errors import DataError


class Decision(NamedTuple):
    """The arm to play, the chance that it had, and the id by which its reward is given."""

    arm: Any
    propensity: float
    id: int


@dataclass(frozen=True, eq=False)
class Decisions:
    """A batch as arrays. Indexing and iterating give each `Decision`."""

    arms: NDArray[np.object_]
    propensities: Floats
    ids: Integers

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, Integral):
            return Decisions(self.arms[index], self.propensities[index], self.ids[index])
        at = int(index)
        return Decision(self.arms[at], float(self.propensities[at]), int(self.ids[at]))

    def __iter__(self) -> Iterator[Decision]:
        return map(Decision, self.arms, self.propensities.tolist(), self.ids.tolist())


def ids_of(decisions: Iterable[Decision | int]) -> Integers:
    if isinstance(decisions, Decisions):
        return decisions.ids
    ids = [one.id if isinstance(one, Decision) else one for one in decisions]
    for one in ids:
        if not isinstance(one, int | np.integer) or isinstance(one, bool) or not 0 <= one < 2**53:
            raise DataError(f"No decision has the id {one!r}.")
    return np.array(ids, dtype=np.int64)
