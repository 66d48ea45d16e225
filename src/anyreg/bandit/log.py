"""A bandit's rewarded decisions, in the order in which the rewards came."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.rounds import ARM, ID, PROPENSITY, REWARD, X

if TYPE_CHECKING:
    import pandas as pd


class Log:
    """With a formula it keeps each context's own cells, and otherwise its features."""

    def __init__(self) -> None:
        self._rows: list[Floats] = []
        self._cells: list[dict[str, Any]] = []
        self._waiting: dict[int, dict[str, Any]] = {}

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def remember(self, first: int, cells: Iterable[dict[str, Any]]) -> None:
        """The contexts of the decisions from id `first` on."""
        self._waiting.update(enumerate(cells, first))

    def forget_before(self, decision: int) -> None:
        self._waiting = {key: cells for key, cells in self._waiting.items() if key >= decision}

    def add(self, rows: Floats) -> None:
        """Rows of a warm start are another policy's, and are left out."""
        own = rows[rows[:, ID] >= 0]
        if self._waiting:
            self._cells += [self._waiting.pop(int(key)) for key in own[:, ID]]
            own = own[:, :X].copy()
        if len(own):
            self._rows.append(own)

    def frame(self, arms: list[Any], features: list[str], *, clear: bool) -> "pd.DataFrame":
        import pandas as pd

        width = X + len(features)
        rows = np.concatenate([np.zeros((0, width)), *(part[:, :width] for part in self._rows)])
        columns = {
            "id": rows[:, ID].astype(np.int64),
            "arm": [arms[arm] for arm in rows[:, ARM].astype(np.int64)],
            "propensity": rows[:, PROPENSITY],
            "reward": rows[:, REWARD],
        }
        contexts = pd.DataFrame(self._cells or dict(zip(features, rows[:, X:].T, strict=True)))
        if clear:
            self._rows, self._cells = [], []
        contexts = contexts.rename(columns={name: f"{name}_context" for name in columns})
        return pd.concat([pd.DataFrame(columns), contexts], axis=1)
