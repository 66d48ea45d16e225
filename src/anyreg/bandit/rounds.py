"""One round, compiled. The state is a few float arrays, since each argument costs a call time.

`state` holds the numbers named below, then each feature's centre, then its inverse scale. A model
sees z = [1, (x − centre)/scale]. A row of `models` holds the lower triangle of one model's
covariance P in units of σ², row by row, then its coefficients, the plays that it is owed, and last
its log det(I + U⁻¹V) or, without a guarantee, its noise over σ. A row of `pending` or `rows` holds
the fields named below and then x.
"""

import math

import numpy as np
from numba.extending import register_jitable

from anyreg.arrays import LARGEST, Floats, Integers
from anyreg.inference.jit import compiled, inlined
from anyreg.online.theorem import threshold

register_jitable(threshold)

POLICY, LOGISTIC, FLOOR, SEED, NEXT_ID, WINDOW, FILLED, REFIT_AT, LOW, HIGH = range(10)
BASE, SIGMA, FLAT, BONUS, SURPRISE, FEATURES = range(10, 16)
UCB, THOMPSON, OFUL, MIXTURE = range(4)
ID, ARM, PROPENSITY, REWARD, WEIGHT, WORKING, X = range(7)
# A call that is refused has changed nothing, and Python takes over.
DONE, REFUSED, REFIT = 0, -1, -2
# The rows of a call's workspace. One array, since every view of it would cost time too.
Z, SQUARE, MEAN, WIDTH, CHANCE, LOG, GROWTH = range(7)
# Steps of the quadrature that gives Thompson's chances.
GRID = 64


@inlined
def _size(state: Floats) -> int:
    return (len(state) - FEATURES) // 2 + 1


@inlined
def _standardise(state: Floats, x: Floats, start: int, work: Floats) -> None:
    d = _size(state) - 1
    work[Z, 0] = 1.0
    for j in range(d):
        work[Z, 1 + j] = (x[start + j] - state[FEATURES + j]) * state[FEATURES + d + j]


@inlined
def _square(size: int, work: Floats) -> None:
    """Lay zzᵀ out like P, so that each model's zᵀPz is one long dot product."""
    at = np.uint64(0)
    for i in range(size):
        own = work[Z, i]
        for j in range(np.uint64(i)):
            work[SQUARE, at + j] = 2 * own * work[Z, j]
        work[SQUARE, at + np.uint64(i)] = own * own
        at += np.uint64(i + 1)


@inlined
def _dot(models: Floats, model: int, start: int, work: Floats, row: int, length: int) -> float:
    total = 0.0
    for j in range(np.uint64(length)):
        total += models[model, np.uint64(start) + j] * work[row, j]
    return total


@inlined
def _spread(models: Floats, model: int, size: int, work: Floats) -> float:
    return math.sqrt(max(_dot(models, model, 0, work, SQUARE, size * (size + 1) // 2), 0.0))


@inlined
def _radius(state: Floats, last: float) -> float:
    """How many units of √(zᵀPz) an arm's bound lies from its mean."""
    if state[POLICY] < OFUL:
        return float(state[BONUS] * state[SIGMA] * last)
    # The ridge is σ²/norm², so the prior's pull on the estimate is at most 1 in these units.
    square = threshold(last, state[SURPRISE])
    radius = math.sqrt(square) + 1 if state[POLICY] == OFUL else math.sqrt(square + 1)
    return float(state[SIGMA] * radius)


@compiled
def workspace(state: Floats, arms: int) -> Floats:
    size = _size(state)
    return np.empty((GROWTH + 1, max(size * (size + 1) // 2, arms)))


@compiled
def bounds(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    """Fill in the means, less `BASE`, and the half-widths.

    x is one context or, flattened, one for each arm of a shared model.
    """
    size = _size(state)
    shared = len(x) >= size
    for arm in range(len(eligible)):
        if arm == 0 or (shared and eligible[arm]):
            _standardise(state, x, arm * (size - 1), work)
            _square(size, work)
        model, work[MEAN, arm], work[WIDTH, arm] = 0 if shared else arm, -np.inf, 0.0
        if eligible[arm]:
            work[MEAN, arm] = _dot(models, model, size * (size + 1) // 2, work, Z, size)
            work[WIDTH, arm] = _radius(state, models[model, -1]) * _spread(
                models, model, size, work
            )


@compiled
def _sample(state: Floats, models: Floats, arms: int, x: Floats, work: Floats) -> None:
    """Thompson's chances: that each of independent normals is the largest, by quadrature."""
    means, spreads, logs = work[MEAN, :arms], work[WIDTH, :arms], work[LOG, :arms]
    d, leader = _size(state) - 1, np.argmax(means)
    for arm in range(arms if len(x) > d else 0):
        # Shared coefficients move all arms together, so only distances from the leader count.
        work[Z, 0] = 0.0
        for j in range(d):
            work[Z, 1 + j] = (x[arm * d + j] - x[leader * d + j]) * state[FEATURES + d + j]
        _square(d + 1, work)
        spreads[arm] = _radius(state, models[0, -1]) * _spread(models, 0, d + 1, work)
    least, top, low, high = 1e-9 * spreads.max() + 1e-300, means[leader], -np.inf, -np.inf
    for arm in range(arms):
        spreads[arm], work[CHANCE, arm], logs[arm] = max(spreads[arm], least), 0.0, 0.0
        low = max(low, means[arm] - top - 4 * spreads[arm])
        high = max(high, means[arm] - top + 4 * spreads[arm])
    # Between two points of the grid, the maximum's mass is shared by the growth of each log cdf.
    before = 0.0
    for step in range(GRID + 1):
        point, total = low + (high - low) * (step / GRID) ** 2, 0.0
        for arm in range(arms):
            score = (point - (means[arm] - top)) / spreads[arm]
            log_cdf = math.log(math.erfc(-score / math.sqrt(2)) / 2) if score < 7 else 0.0
            work[GROWTH, arm], logs[arm], total = log_cdf - logs[arm], log_cdf, total + log_cdf
        if step and total > before:
            mass = (math.exp(total) - math.exp(before)) / (total - before)
            for arm in range(arms):
                work[CHANCE, arm] += mass * work[GROWTH, arm]
        before = total


@inlined
def _chances(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    """Fill in each arm's chance of being chosen."""
    bounds(state, models, eligible, x, work)
    arms, best, count, total = len(eligible), -np.inf, 0.0, 0.0
    owed = 0.0
    for arm in range(arms if len(models) > 1 else 0):
        work[CHANCE, arm] = eligible[arm] * (models[arm, -2] > 0)
        owed += work[CHANCE, arm]
    if not owed and state[POLICY] == THOMPSON:
        _sample(state, models, arms, x, work)
    elif not owed:
        for arm in range(arms):
            best = max(best, work[MEAN, arm] + work[WIDTH, arm])
        for arm in range(arms):
            # Arms that tie up to rounding share the choice.
            work[CHANCE, arm] = work[MEAN, arm] + work[WIDTH, arm] >= best - 1e-9 * work[WIDTH, arm]
    for arm in range(arms):
        count, total = count + eligible[arm], total + work[CHANCE, arm]
    floor = min(state[FLOOR], 1 / count)
    rest = (1 - count * floor) / total
    for arm in range(arms):
        work[CHANCE, arm] = min(eligible[arm] * floor + rest * work[CHANCE, arm], 1.0)


@compiled
def scores(state: Floats, models: Floats, eligible: Floats, x: Floats) -> Floats:
    """Each arm's mean less `BASE`, half-width and chance, as three rows."""
    work = workspace(state, len(eligible))
    _chances(state, models, eligible, x, work)
    bounds(state, models, eligible, x, work)
    return work[MEAN : CHANCE + 1, : len(eligible)]


@inlined
def _uniform(seed: float, decision: int) -> float:
    """SplitMix64, so that a decision's draw depends only on the seed and its id."""
    bits = np.uint64(seed) + np.uint64(decision + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inlined
def _draw(
    state: Floats, models: Floats, pending: Floats, x: Floats, arms: int, work: Floats
) -> int:
    """Draw an arm, and remember the decision."""
    d, decision = _size(state) - 1, int(state[NEXT_ID])
    left, chosen, slot = _uniform(state[SEED], decision), 0, decision % len(pending)
    for arm in range(arms):
        if work[CHANCE, arm] > 0 and left >= 0:
            left, chosen = left - work[CHANCE, arm], arm
    start = chosen * d if len(x) > d else 0
    pending[slot, ID], pending[slot, ARM] = decision, chosen
    pending[slot, PROPENSITY] = work[CHANCE, chosen]
    for j in range(d):
        pending[slot, X + j] = x[start + j]
    models[min(chosen, len(models) - 1), -2] -= 1
    state[NEXT_ID] += 1
    return chosen


@compiled
def choose(
    state: Floats, models: Floats, pending: Floats, eligible: Floats, x: Floats
) -> tuple[int, float, int]:
    """The arm, its propensity and the decision's id."""
    decision = int(state[NEXT_ID])
    for value in x:
        if not abs(value) <= LARGEST:
            return REFUSED, 0.0, 0
    if pending[decision % len(pending), ID] >= 0 and len(pending) < state[WINDOW]:
        return REFUSED, 0.0, 0
    work = workspace(state, len(eligible))
    _chances(state, models, eligible, x, work)
    chosen = _draw(state, models, pending, x, len(eligible), work)
    return chosen, work[CHANCE, chosen], decision


@compiled
def choose_each(
    state: Floats, models: Floats, pending: Floats, eligible: Floats, contexts: Floats
) -> tuple[Integers, Floats]:
    """Arms and propensities. The contexts must be finite, and `pending` must have room."""
    arms, propensities = np.empty(len(contexts), np.int64), np.empty(len(contexts))
    work = workspace(state, len(eligible))
    for at in range(len(contexts)):
        _chances(state, models, eligible, contexts[at], work)
        arms[at] = _draw(state, models, pending, contexts[at], len(eligible), work)
        propensities[at] = work[CHANCE, arms[at]]
    return arms, propensities


@compiled
def observe(state: Floats, models: Floats, rows: Floats, source: Floats) -> int:
    """Update one model by a rank-one step, and keep the row `source` for the next refit."""
    size, row = _size(state), rows[int(state[FILLED])]
    for j in range(len(row)):
        row[j] = source[j]
    model, room = models[min(int(row[ARM]), len(models) - 1)], np.zeros((2, size))
    z, pulled, theta = room[Z], room[1], model[-2 - size : -2]
    _standardise(state, row, X, room)
    mean, leverage, at = 0.0, 0.0, np.uint64(0)
    for i in range(size):
        total, own = model[at + np.uint64(i)] * z[i], z[i]
        for j in range(np.uint64(i)):
            total += model[at + j] * z[j]
            pulled[j] += model[at + j] * own
        pulled[i], at = total, at + np.uint64(i + 1)
    for i in range(size):
        mean, leverage = mean + theta[i] * z[i], leverage + pulled[i] * z[i]
    weight, working, leverage = 1.0, row[REWARD], max(leverage, 0.0)
    if state[LOGISTIC]:
        # Linearised at the predictive mean, which keeps an uncertain model from overreacting.
        chance = 1 / (1 + math.exp(-(mean + state[BASE]) / math.sqrt(1 + leverage * math.pi / 8)))
        weight = max(chance * (1 - chance), 1e-4)
        working = mean + state[BASE] + (row[REWARD] - chance) / weight
    gain, at = weight / (1 + weight * leverage), np.uint64(0)
    for i in range(size):
        step = gain * pulled[i]
        theta[i] += step * (working - state[BASE] - mean)
        for j in range(np.uint64(i + 1)):
            model[at + j] -= step * pulled[j]
        at += np.uint64(i + 1)
    if state[POLICY] >= OFUL:
        model[-1] += math.log1p(weight * leverage)
    row[WEIGHT], row[WORKING] = weight, working
    state[FILLED] += 1
    # Until rewards vary they have no scale, and a step of high leverage costs P its digits.
    surprising = (state[FLAT] and working != state[BASE]) or leverage > 1e6
    return REFIT if surprising or state[FILLED] >= state[REFIT_AT] else DONE


@compiled
def learn(
    state: Floats, models: Floats, pending: Floats, rows: Floats, decision: int, reward: float
) -> int:
    """Give a remembered decision its reward. Anything wrong changes nothing."""
    slot = pending[decision % len(pending)]
    if decision < 0 or slot[ID] != decision:
        return REFUSED
    if not state[LOW] <= reward <= state[HIGH] or (state[LOGISTIC] and 0 < reward < 1):
        return REFUSED
    slot[REWARD] = reward
    outcome = observe(state, models, rows, slot)
    slot[ID] = -1.0
    return outcome


@compiled
def observe_each(state: Floats, models: Floats, rows: Floats, sources: Floats) -> tuple[int, int]:
    """Observe rows until a refit is due: how many, and the last one's outcome."""
    for at in range(len(sources)):
        if observe(state, models, rows, sources[at]) == REFIT:
            return at + 1, REFIT
    return len(sources), DONE
