"""The rows that compiled rounds keep, to and from the fields of a saved state."""

from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.rounds import ARM, ID, PROPENSITY, REWARD, TICKET, WEIGHT, WORKING, X

_WHOLE = {"ids": ID, "tickets": TICKET, "arms": ARM}
_REAL = {
    "propensities": PROPENSITY,
    "rewards": REWARD,
    "weights": WEIGHT,
    "working_rewards": WORKING,
}


def saved_rounds(rows: Floats) -> dict[str, Any]:
    return {
        **{name: rows[:, field].astype(np.int64) for name, field in _WHOLE.items()},
        **{name: rows[:, field] for name, field in _REAL.items()},
        "contexts": rows[:, X:],
    }


def restored_rounds(saved: dict[str, Any]) -> Floats:
    rows = np.pad(saved["contexts"], [(0, 0), (X, 0)])
    for name, field in (_WHOLE | _REAL).items():
        rows[:, field] = saved[name]
    return rows
