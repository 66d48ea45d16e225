"""The effects of a model of plain columns, each of which is a variable of its own."""

from collections.abc import Iterator

import numpy as np

from anyreg.arrays import Floats
from anyreg.regression.estimator import Estimator
from anyreg.regression.fitted import GlmFit, Shares, frame_of
from anyreg.regression.margins.averaging import Average, Change, glm_average
from anyreg.regression.margins.effect_intervals import Margins, rows_given, rows_so_far
from anyreg.regression.margins.variables import SLOPE, SWITCH, is_switch


def array_margins(
    estimator: Estimator, terms: list[str], given: tuple[Floats, Shares] | None
) -> Margins:
    """A constant column is the intercept, and has no effect."""
    units, fit = np.eye(len(terms)), GlmFit.of(estimator, len(terms))
    over = rows_so_far(estimator.n) if given is None else rows_given(len(given[0]), estimator.n)
    if fit is None:
        shift = frame_of(estimator).shift
        columns = [at for at in range(len(terms)) if not (shift.constant and at == shift.anchor)]
        plain = [Average(units[at], is_fixed=True) for at in columns]
        return Margins([terms[at] for at in columns], [SLOPE] * len(plain), plain, over)
    fitted = fit.rows()
    columns = [at for at, column in enumerate(fitted[0].T) if np.ptp(column) or not column[0]]
    names = [terms[at] for at in columns]
    switches, (X, shares) = [is_switch(fitted[0][:, at]) for at in columns], given or fitted

    def averages() -> Iterator[Average]:
        for at, switch in zip(columns, switches, strict=True):
            rows = X * (1 - units[at]) if switch else X
            change = Change(rows, np.broadcast_to(units[at], X.shape), switch)
            yield glm_average(change, shares, fit)

    return Margins(names, [SWITCH if one else SLOPE for one in switches], averages(), over)
