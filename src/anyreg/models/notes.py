"""The sentences that explain a result."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from anyreg.engine.inference import Estimates

MOST_NAMED = 12

SORTED = (
    "The rows look sorted by the outcome, or neighbouring rows share their errors, so their order "
    "is not an arrival order that the guarantee covers. If they were sorted, the last look is "
    "still a fixed-sample interval, but the path means nothing."
)


def about_terms(names: Sequence[str], found: Estimates) -> list[str]:
    """Why some terms have no estimate, or no bounds."""
    if not found.n.any():
        return ["No rows have been used yet."]
    unidentified = np.isnan(found.estimate)
    silent = ~unidentified & np.isinf(found.std_error)
    reasons = {
        "Not identified, since a column is empty or collinear with others so far": unidentified,
        "Unbounded, since the model fits every row exactly and so the noise is unknown": silent,
        "Unbounded until more rows show the size of the noise": (
            ~unidentified & ~silent & np.isinf(found.upper)
        ),
    }
    return [
        f"{reason}: {_listed(list(compress(names, which)))}."
        for reason, which in reasons.items()
        if which.any()
    ]


def left_out(rows: int, missing: Mapping[str, int], zero_weight: int) -> list[str]:
    """How many rows were not used, and why."""
    cells = _listed([f"{column}: {count:,}" for column, count in missing.items()])
    reasons = {f"for missing values ({cells})": rows, "for a weight of 0": zero_weight}
    return [
        f"{count:,} {'row was' if count == 1 else 'rows were'} left out {reason}."
        for reason, count in reasons.items()
        if count
    ]


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
