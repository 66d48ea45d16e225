"""Why an interval is unbounded."""

from enum import IntEnum


class Cause(IntEnum):
    """The first reason found for an unbounded interval. `explanations.py` has their sentences."""

    FEW_ROWS = 0
    EXACT_FIT = 1
    LONE_ROW = 2
    RARE_TERM = 3
    FEW_RESIDUALS = 4
    NEIGHBOURS = 5
    FEW_CLUSTERS = 6
    SINGLED_OUT = 7
    FEW_EVENTS = 8
    ABSORBED = 9  # so that there is no estimate either
