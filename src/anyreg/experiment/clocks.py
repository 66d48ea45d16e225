"""How closely a comparison at each look follows the one before, which is its boundary's clock."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.experiment.measuring import PairMeasure


def correlations(
    series: Sequence[PairMeasure], lagged: Sequence[Floats | None], arms: list[int]
) -> Floats:
    """From the growth in information, or from the residuals where those show less.

    Units' totals keep changing, so for them the residuals at both looks are needed: `lagged`.
    """
    found = np.zeros(len(series))
    for at, (before, now) in enumerate(pairwise(series), 1):
        if before.gradient is None or now.gradient is None:
            continue
        share = before.measure.information / now.measure.information
        if (link := lagged[at]) is None:
            squared = share**2 * before.measure.var_effect / now.measure.var_effect
        else:
            early, late = grown(before.gradient, now.gradient.shape), now.gradient
            first, between, second = (
                np.einsum("ai,aij,aj->", left, link[arms, kind], right)
                for kind, (left, right) in enumerate([(early, early), (early, late), (late, late)])
            )
            squared = between**2 / (first * second) if first * second > 0 else 0.0
        found[at] = np.sqrt(min(squared, share, 1 / share))
    return found
