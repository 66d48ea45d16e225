"""The logged chance that each row had of its own arm."""

import numpy as np

from anyreg.arrays import Floats
from anyreg.reading.column_types import Cells
from anyreg.reading.intake import Rows

# The fourth power of a larger weight would leave the other rows no digits.
LEAST_PROPENSITY = 1e-12


def read_propensities(rows: Rows, column: str) -> Floats:
    values: Floats = rows.numbers(column)
    dated = values.dtype.kind == "M"
    wrong = np.ones(len(values), bool) if dated else (values < LEAST_PROPENSITY) | (values > 1)
    if wrong.any():
        at = int(wrong.argmax())
        fault = "is not a propensity. Give the chance of the row's own arm, above 0 and at most 1."
        raise Cells(column, values).error(int(rows.index[at]), values[at], fault)
    return values
