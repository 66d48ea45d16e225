"""Many decisions in one call. They are made in turn, so each allows for those before it."""

import numpy as np
from scipy.linalg.blas import dtrmm

from anyreg.arrays import Floats, Integers
from anyreg.bandit import rounds

# From so many features and contexts on, a matrix product beats scoring each context by itself.
WIDE, MANY = 64, 32
BLOCK_ROWS = 512


def choose_each(
    state: Floats, models: Floats, pending: Floats, eligible: Floats, contexts: Floats
) -> tuple[Integers, Floats]:
    """Arms and propensities. No context may be infinite, and `pending` must have room."""
    arms, propensities = np.empty(len(contexts), np.int64), np.empty(len(contexts))
    width, work = int(state[rounds.DIMENSION]), rounds.workspace(state, len(eligible))
    in_blocks = width >= WIDE and len(contexts) >= MANY and len(models) == len(eligible) > 1
    step = BLOCK_ROWS * (1 + width // WIDE) if in_blocks else len(contexts) + 1
    for start in range(0, len(contexts), step):
        part = slice(start, start + step)
        scored = _scored(state, models, contexts[part]) if in_blocks else np.empty((0, 0, 0))
        rounds.choose_each(
            state, models, pending, eligible, contexts[part], scored, work, arms[part],
            propensities[part],
        )  # fmt: skip
    return arms, propensities


def _scored(state: Floats, models: Floats, contexts: Floats) -> Floats:
    """Each context's mean and zᵀPz for each arm, (contexts, 2, arms)."""
    centres, scales = rounds.features(state)[: rounds.LOWS]
    size = len(centres) + 1
    z = np.ones((len(contexts), size))
    np.multiply(contexts - centres, scales, out=z[:, 1:])
    z[np.isnan(z)] = 0.0
    scored = np.empty((len(z), 2, len(models)))
    scored[:, 0] = z @ models[:, -2 - size : -2].T
    half, lower = np.zeros((size, size)), np.tri(size, dtype=bool)
    for arm, model in enumerate(models):
        half[lower] = model[: -2 - size]
        half.flat[:: size + 1] /= 2
        scored[:, 1, arm] = np.maximum(np.vecdot(dtrmm(2.0, half.T, z.T).T, z), 0.0)
    return scored
