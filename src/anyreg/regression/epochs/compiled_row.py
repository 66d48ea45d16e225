"""The single-row update, compiled. Imported on first use, so batches never wait for numba."""

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.jit import compiled, share
from anyreg.regression.epochs.charges import raise_extremes
from anyreg.regression.epochs.neighbours import block_size
from anyreg.regression.epochs.row_terms import LEVERAGE_LIMIT, TALLIES, tally_terms, variance_terms

share(variance_terms, tally_terms, block_size, raise_extremes)

# A larger value, like NaN, is left to the general path, which checks it and names it in an error.
LARGEST_QUICK = 1e50


@compiled
def add_row(
    x: Floats,
    y: float,
    start: int,
    n: int,
    offset: Floats,
    anchor: int,
    constant: float,
    basis: Floats,
    slack: Floats,
    sums: Floats,
    blocks: Floats,
    tallies: Floats,
    extremes: Floats | None,
) -> bool:
    """Add an ordinary row to the open epoch. Any other row changes nothing and gives False."""
    size = len(offset)
    rank = size - len(slack)
    if len(x) != size - 1 or (constant != 0.0 and x[anchor] != constant):
        return False
    mapped = np.zeros(size)
    for i in range(size):
        value = (x[i] if i < size - 1 else y) - offset[i]
        if not abs(value) < LARGEST_QUICK:
            return False
        for j in range(size):
            mapped[j] += value * basis[i, j]
    leverage = 0.0
    for j in range(rank):
        leverage += mapped[j] ** 2
    if leverage > LEVERAGE_LIMIT:
        return False
    for j in range(rank + 1, size):
        if mapped[j] ** 2 > slack[j - rank] ** 2 * leverage:
            return False
    shrunken, borrowed = variance_terms(leverage, mapped[rank], start, n - start)
    for kind, weight in enumerate((1.0, shrunken**2, borrowed)):
        for i in range(size):
            for j in range(size):
                sums[kind, i, j] += weight * mapped[i] * mapped[j]
    rows = block_size(start)
    block = n // rows - start // rows
    for i in range(rank + 1):
        blocks[0, block, i] += shrunken * mapped[i] if i < rank else 1.0
        blocks[1, block, i] += mapped[i]
    terms = tally_terms(leverage, mapped[rank], shrunken)
    for i in range(TALLIES):
        tallies[i] += terms[i]
    if extremes is not None:
        raise_extremes(extremes, mapped, leverage)
    return True
