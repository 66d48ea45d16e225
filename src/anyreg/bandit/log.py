"""A bandit's rewarded decisions, in the order in which the rewards came."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.rounds import ARM, ID, PROPENSITY, REWARD, TICKET, X
from anyreg.bandit.saved_rounds import restored_rounds, saved_rounds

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
            "id": rows[:, TICKET].astype(np.int64),
            "arm": [arms[arm] for arm in rows[:, ARM].astype(np.int64)],
            "propensity": rows[:, PROPENSITY],
            "reward": rows[:, REWARD],
        }
        contexts = pd.DataFrame(self._cells or dict(zip(features, rows[:, X:].T, strict=True)))
        if clear:
            self._rows, self._cells = [], []
        contexts = contexts.rename(columns={name: f"{name}_context" for name in columns})
        return pd.concat([pd.DataFrame(columns), contexts], axis=1)

    def saved(self) -> dict[str, Any]:
        ids = np.array(list(self._waiting), np.int64)
        return {
            "rounds": list(map(saved_rounds, self._rows)),
            "cells": _by_column(self._cells),
            "waiting": {"ids": ids, "cells": _by_column(list(self._waiting.values()))},
        }

    def restore(self, saved: dict[str, Any], *, keeps_cells: bool) -> None:
        self._rows = list(map(restored_rounds, saved["rounds"]))
        self._cells = _by_row(saved["cells"], sum(map(len, self._rows)) if keeps_cells else 0)
        ids = saved["waiting"]["ids"].tolist()
        self._waiting = dict(zip(ids, _by_row(saved["waiting"]["cells"], len(ids)), strict=True))


def _by_column(cells: list[dict[str, Any]]) -> dict[str, Any]:
    columns = {name: [row[name] for row in cells] for name in (cells[0] if cells else ())}
    return {name: _typed(column) for name, column in columns.items()}


def _typed(column: list[Any]) -> Any:
    """Text as it is, and numbers or dates as an array. None stands for a missing cell."""
    first = next((cell for cell in column if cell is not None), "")
    return column if isinstance(first, str) else np.array(column, np.asarray(first).dtype)


def _by_row(columns: dict[str, Any], rows: int) -> list[dict[str, Any]]:
    return [
        {name: cells[row] if cells[row] == cells[row] else None for name, cells in columns.items()}
        for row in range(rows)
    ]
