"""Many decisions in one call. They are made in turn, so each allows for those before it."""

import numpy as np

from anyreg.arrays import Floats, Integers
from anyreg.bandit import rounds
from anyreg.bandit.rounds import CHANCE, DIMENSION, FEATURES, MEAN, NEXT_ID, TICKET, WIDTH
from anyreg.inference.jit import inlined, lean

# Contexts are scored so many at a time, side by side in vector registers.
BLOCK = 128
# Fewer are scored faster one by one.
FEWEST = 24
# Of a triangle's rows, and of its columns, so many are multiplied in one pass over a block.
TILE = 4


def choose_each(
    state: Floats, models: Floats, pending: Floats, eligible: Floats, contexts: Floats
) -> tuple[Integers, Floats, Integers]:
    """Arms, propensities and ids. No context may be infinite, and `pending` must have room."""
    count, padded = len(contexts), (int(state[DIMENSION]) // TILE + 1) * TILE
    found = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
    # Rows of z are a little longer than a block, or they would compete for the same cache lines.
    block = BLOCK * (count >= FEWEST and len(models) == len(eligible) > 1)
    _choose_each(
        state, models, pending, eligible, contexts, rounds.workspace(state, len(eligible)),
        np.zeros((padded, block + 8)), np.empty((2, len(models), block)),
        np.empty((TILE, TILE)), *found,
    )  # fmt: skip
    return found


@lean
def _choose_each(
    state: Floats,
    models: Floats,
    pending: Floats,
    eligible: Floats,
    contexts: Floats,
    work: Floats,
    z: Floats,
    scored: Floats,
    tile: Floats,
    arms: Integers,
    propensities: Floats,
    tickets: Integers,
) -> None:
    """Fill in the last three. Without room in `scored`, each context is scored by itself."""
    slot = int(state[NEXT_ID]) % len(pending)
    for at in range(len(contexts)):
        if scored.size:
            if at % BLOCK == 0:
                _score_block(state, models, contexts[at : at + BLOCK], z, scored, tile)
            for arm in range(len(eligible)):
                work[MEAN, arm] = scored[0, arm, at % BLOCK] if eligible[arm] else -np.inf
                work[WIDTH, arm] = max(scored[1, arm, at % BLOCK], 0.0) * eligible[arm]
        else:
            rounds.fill_means(state, models, eligible, contexts[at], work)
        rounds.widen(state, models, len(eligible), work)
        rounds.fill_chances(state, models, eligible, contexts[at], work)
        chosen = rounds.draw(state, models, pending, slot, contexts[at], len(eligible), work)
        arms[at], propensities[at] = chosen, work[CHANCE, chosen]
        tickets[at] = pending[slot, TICKET]
        slot = slot + 1 if slot + 1 < len(pending) else 0


@lean
def _score_block(
    state: Floats, models: Floats, contexts: Floats, z: Floats, scored: Floats, tile: Floats
) -> None:
    """Each arm's mean and zᵀPz for each context, (2, arms, contexts)."""
    count, d = np.uint64(len(contexts)), contexts.shape[1]
    for at in range(count):
        z[0, at] = 1.0
    for j in range(np.uint64(d)):
        centre, scale = state[FEATURES + int(j)], state[FEATURES + d + int(j)]
        low, high = rounds.trusted_ends(state, j)
        for at in range(count):
            z[np.uint64(1) + j, at] = rounds.standardised(contexts[at, j], centre, scale, low, high)
    for arm in range(len(models)):
        model, means, variances = models[arm], scored[0, arm], scored[1, arm]
        for at in range(count):
            means[at] = variances[at] = 0.0
        for i in range(d + 1):
            coefficient, own = model[len(model) - 3 - d + i], z[i]
            for at in range(count):
                means[at] += coefficient * own[at]
        for top in range(0, d + 1, TILE):
            for left in range(0, top + 1, TILE):
                for i in range(top, top + TILE):
                    for j in range(left, left + TILE):
                        entry = model[i * (i + 1) // 2 + j] if j <= i <= d else 0.0
                        tile[i - top, j - left] = entry if i == j else 2 * entry
                _add_tile(tile, z[top:], z[left:], variances[: len(contexts)])


@inlined
def _add_tile(tile: Floats, down: Floats, across: Floats, variances: Floats) -> None:
    first, second, third, fourth = _row(tile, 0), _row(tile, 1), _row(tile, 2), _row(tile, 3)
    for at in range(np.uint64(len(variances))):
        own = across[0, at], across[1, at], across[2, at], across[3, at]
        variances[at] += (
            down[0, at] * _dot(first, own)
            + down[1, at] * _dot(second, own)
            + down[2, at] * _dot(third, own)
            + down[3, at] * _dot(fourth, own)
        )


@inlined
def _row(tile: Floats, at: int) -> tuple[float, ...]:
    return tile[at, 0], tile[at, 1], tile[at, 2], tile[at, 3]


@inlined
def _dot(one: tuple[float, ...], other: tuple[float, ...]) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2] + one[3] * other[3]
