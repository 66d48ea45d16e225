"""Rows of no exposure, whose offset is log(0)."""

from collections.abc import Sequence

import numpy as np

from anyreg.arguments import refuse
from anyreg.arrays import Flags, Floats, Integers


def exposed(offset: Floats, outcome: str, counts: Floats, index: Integers | Sequence[int]) -> Flags:
    """Which rows had any exposure. The others tell nothing, and can have had no events."""
    idle: Flags = offset == -np.inf
    rule = (
        "but the row's exposure is 0 (its offset is -inf), so it can have had no events. "
        "Correct the exposure, or remove the row"
    )
    refuse(idle & (counts != 0), f"The outcome {outcome!r}", counts, index, rule)
    return ~idle
