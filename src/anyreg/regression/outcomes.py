"""What each family asks of its outcome, and how its results are shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import refuse
from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.declared import Bounded
from anyreg.online.families import Family, Logistic, Poisson

FAMILIES: dict[str, Family] = {"logistic": Logistic(), "poisson": Poisson()}
RATIOS = {"logistic": "odds_ratio", "poisson": "rate_ratio"}
# Beyond these the Poisson loss loses its digits, and an exposure was given without its log.
MOST_EVENTS, LARGEST_OFFSET = 1e12, 50.0


def check_offset(offset: Floats, index: Integers | Sequence[int]) -> None:
    rule = f"beyond ±{LARGEST_OFFSET:g} on the log scale. For an exposure, give log(column)"
    refuse(np.abs(offset) > LARGEST_OFFSET, "The offset", offset, index, rule)


def check_outcome(
    family: str, name: str, y: Floats, trials: Floats | None, index: Integers | Sequence[int]
) -> None:
    subject, fraction = f"The outcome {name!r}", y != np.floor(y)
    if trials is not None:
        refuse(trials % 1 != 0, "The number of trials", trials, index, "but must be whole")
        rule = "but must be a whole number of successes, from 0 to the row's trials"
        refuse(fraction | (y < 0) | (y > trials), subject, y, index, rule)
    elif family == "logistic":
        rule = "but a logistic outcome is 0 or 1. For successes out of several, give trials"
        refuse((y != 0) & (y != 1), subject, y, index, rule)
    elif family == "poisson":
        rule = "but a Poisson outcome is a whole number from 0 to 1e12. For rates, give an offset"
        refuse(fraction | (y < 0) | (y > MOST_EVENTS), subject, y, index, rule)


@np.errstate(over="ignore")
def ratio_columns(family: str, columns: dict[str, NDArray[Any]]) -> dict[str, Floats]:
    """The estimate and its interval as odds or rate ratios."""
    if family not in RATIOS:
        return {}
    ends = {"": "estimate", "_lower": "lower", "_upper": "upper"}
    return {RATIOS[family] + suffix: np.exp(columns[name]) for suffix, name in ends.items()}


def within_bounds(
    bounds: Bounded, columns: dict[str, Floats], is_mean: Flags | bool = True
) -> dict[str, Floats]:
    """The ends, cut to the bounds where they are those of a mean outcome.

    An interval that lies wholly outside is an extrapolation, and is left as it is.
    """
    cut = is_mean & (columns["lower"] <= bounds.high) & (columns["upper"] >= bounds.low)
    return {
        end: np.where(cut, np.clip(columns[end], bounds.low, bounds.high), columns[end])
        for end in ("lower", "upper")
    }


def mean_columns(family: str, linear: dict[str, Floats], offset: Floats) -> dict[str, Floats]:
    """Predictions of the linear predictor, less the offset, as predictions of the mean."""
    columns = {name: values + offset for name, values in linear.items()}
    if family not in FAMILIES:
        return columns | {"std_error": linear["std_error"]}
    link, known = FAMILIES[family], np.isfinite(linear["std_error"])
    slope = link.derivatives(np.where(known, columns["estimate"], 0.0), np.zeros(len(known)))[1]
    means = {name: link.mean(values) for name, values in columns.items()}
    return means | {"std_error": linear["std_error"] * slope}
