"""One round, compiled. The state is a few float arrays, since each argument costs a call time.

`state` holds the numbers named below; then each feature's centre, inverse scale, and lowest and
highest believable value; then each arm's count of awaited rewards. A model sees
z = [1, (x − centre)/scale], with 0 for a missing x. A row of `models` holds the lower triangle of
one model's covariance P in units of σ², row by row, then its coefficients, the plays that it is
owed, and last its log det(I + U⁻¹V) or, without a guarantee, its noise over σ. A row of `pending`
or `rows` holds the fields named below and then x. One that is set aside has a negative weight.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from anyreg.arrays import LARGEST, Floats
from anyreg.bandit.logged_rows import LEAST_ALIKE
from anyreg.inference.jit import inlined, lean
from anyreg.online.theorem import threshold

register_jitable(threshold)

POLICY, LOGISTIC, FLOOR, SEED, NEXT_ID, WINDOW, FILLED, REFIT_AT, LOW, HIGH = range(10)
BASE, SIGMA, FLAT, BONUS, SURPRISE, DIMENSION, BELIEVED_LOW, BELIEVED_HIGH, ASIDE = range(10, 19)
# An awaited reward is expected to add WORTH to the precision of its arm, in units of 1/σ². Those
# before the id AWAITED no longer count. With a default reward, Python is called at SETTLE_AT.
WORTH, AWAITED, SETTLE_AT = range(19, 22)
# Of this bandit's own decisions, and the rewards that they were given.
FIRST_ID, ANSWERED, NEWEST, LONGEST_DELAY, LEAST_REWARD, MOST_REWARD = range(22, 28)
KERNEL, FEATURES = range(28, 30)
CENTRES, INVERSE_SCALES, LOWS, HIGHS, WAITING = range(5)
UCB, THOMPSON, OFUL, MIXTURE = range(4)
# ID counts the decisions. TICKET is the id that users see: that count, and then CHECK_BITS of a
# hash of the arm and context. So when a bandit that was loaded after a crash counts the same
# numbers again, a reward for one of its lost decisions fits no other.
ID, ARM, PROPENSITY, REWARD, WEIGHT, WORKING, TICKET, X = range(8)
CHECK_BITS = 12
# A call that is refused has changed nothing, and Python takes over.
DONE, REFUSED, REFIT = 0, -1, -2
# The rows of a call's workspace. One array, since every view of it would cost time too.
Z, SQUARE, MEAN, WIDTH, CHANCE, LOG, GROWTH = range(7)
# Steps of the quadrature that gives Thompson's chances.
GRID = 64
# So many rounds with a wild feature bring on a refit, since the feature may have moved for good.
MOST_ASIDE = 32


def features(state: Floats) -> Floats:
    """A view with the rows CENTRES to HIGHS."""
    return state[FEATURES : FEATURES + WAITING * int(state[DIMENSION])].reshape(WAITING, -1)


def waiting(state: Floats) -> Floats:
    """A view of each arm's count of awaited rewards."""
    return state[FEATURES + WAITING * int(state[DIMENSION]) :]


@inlined
def _size(state: Floats) -> int:
    return int(state[DIMENSION]) + 1


@inlined
def _start(state: Floats, part: int) -> int:
    return FEATURES + part * int(state[DIMENSION])


@inlined
def standardised(value: float, centre: float, scale: float, low: float, high: float) -> float:
    """0 for a value that is missing, or beyond the ends."""
    return (value - centre) * scale if (low <= value) & (value <= high) else 0.0


@inlined
def trusted_ends(state: Floats, j: Any) -> tuple[float, float]:
    """A kernel's policy does not follow its linear part out to a wild value."""
    low = state[np.uint64(_start(state, LOWS)) + j]
    high = state[np.uint64(_start(state, HIGHS)) + j]
    return (low, high) if state[KERNEL] else (-np.inf, np.inf)


@inlined
def _standardise(state: Floats, x: Floats, start: int, work: Floats) -> None:
    d = _size(state) - 1
    work[Z, 0] = 1.0
    first, centres, scales = np.uint64(start), np.uint64(FEATURES), np.uint64(FEATURES + d)
    for j in range(np.uint64(d)):
        low, high = trusted_ends(state, j)
        z = standardised(x[first + j], state[centres + j], state[scales + j], low, high)
        work[Z, np.uint64(1) + j] = z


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
def _variance(models: Floats, model: int, size: int, work: Floats) -> float:
    return max(_dot(models, model, 0, work, SQUARE, size * (size + 1) // 2), 0.0)


@inlined
def _radius(state: Floats, last: float) -> float:
    """How many units of √(zᵀPz) an arm's bound lies from its mean."""
    if state[POLICY] < OFUL:
        return float(state[BONUS] * state[SIGMA] * last)
    # The ridge is σ²/norm², so the prior's pull on the estimate is at most 1 in these units.
    square = threshold(last, state[SURPRISE])
    radius = math.sqrt(square) + 1 if state[POLICY] == OFUL else math.sqrt(square + 1)
    return float(state[SIGMA] * radius)


@inlined
def widen(state: Floats, models: Floats, arms: int, work: Floats) -> None:
    """Turn each zᵀPz into the half-width that there will be once the awaited rewards have come."""
    counts = np.uint64(_start(state, WAITING))
    for arm in range(np.uint64(arms)):
        variance = work[WIDTH, arm]
        work[WIDTH, arm] = math.sqrt(variance / (1 + state[counts + arm] * state[WORTH] * variance))
    for arm in range(arms):
        work[WIDTH, arm] *= _radius(state, models[min(arm, len(models) - 1), -1])


def workspace(state: Floats, arms: int) -> Floats:
    size = int(state[DIMENSION]) + 1
    return np.zeros((GROWTH + 1, max(size * (size + 1) // 2, arms)))


@inlined
def fill_means(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    """Fill in the means, less `BASE`, and each zᵀPz in place of the half-width.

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
            work[WIDTH, arm] = _variance(models, model, size, work)


@lean
def bounds(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    fill_means(state, models, eligible, x, work)
    widen(state, models, len(eligible), work)


@lean
def _sample(state: Floats, models: Floats, arms: int, x: Floats, work: Floats) -> None:
    """Thompson's chances: that each of independent normals is the largest, by quadrature."""
    means, spreads, logs = work[MEAN, :arms], work[WIDTH, :arms], work[LOG, :arms]
    d, leader = _size(state) - 1, np.argmax(means)
    for arm in range(arms if len(x) > d else 0):
        # Shared coefficients move all arms together, so only distances from the leader count.
        work[Z, 0] = 0.0
        for j in range(d):
            z = (x[arm * d + j] - x[leader * d + j]) * state[FEATURES + d + j]
            work[Z, 1 + j] = 0.0 if math.isnan(z) else z
        _square(d + 1, work)
        spreads[arm] = _radius(state, models[0, -1]) * math.sqrt(_variance(models, 0, d + 1, work))
    least, top, low, high = (
        1e-9 * spreads[np.argmax(spreads)] + 1e-300,
        means[leader],
        -np.inf,
        -np.inf,
    )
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
def fill_chances(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    """Fill in each arm's chance of being chosen, from its bounds."""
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
    if total == 1 and not state[FLOOR]:
        return
    floor = min(state[FLOOR], 1 / count)
    rest = (1 - count * floor) / total
    for arm in range(arms):
        work[CHANCE, arm] = min(eligible[arm] * floor + rest * work[CHANCE, arm], 1.0)


@lean
def score(state: Floats, models: Floats, eligible: Floats, x: Floats, work: Floats) -> None:
    """Fill in each arm's mean less `BASE`, half-width and chance."""
    bounds(state, models, eligible, x, work)
    fill_chances(state, models, eligible, x, work)
    bounds(state, models, eligible, x, work)


@inlined
def _mixed(bits: np.uint64) -> np.uint64:
    """SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _uniform(seed: float, decision: int) -> float:
    """A decision's draw depends only on the seed and its number."""
    bits = _mixed(np.uint64(seed) + np.uint64(decision + 1) * np.uint64(0x9E3779B97F4A7C15))
    return int(bits >> np.uint64(11)) / 2.0**53


@inlined
def _stop_waiting(state: Floats, pending: Floats, slot: int) -> None:
    if pending[slot, ID] >= state[AWAITED]:
        state[_start(state, WAITING) + int(pending[slot, ARM])] -= 1


@inlined
def draw(
    state: Floats, models: Floats, pending: Floats, slot: int, x: Floats, arms: int, work: Floats
) -> int:
    """Draw an arm, and remember the decision."""
    d, decision = _size(state) - 1, int(state[NEXT_ID])
    left, chosen = _uniform(state[SEED], decision), 0
    for arm in range(arms):
        chosen = arm if (work[CHANCE, arm] > 0) & (left >= 0) else chosen
        left -= work[CHANCE, arm]
    start = chosen * d if len(x) > d else 0
    _stop_waiting(state, pending, slot)
    state[_start(state, WAITING) + chosen] += 1
    pending[slot, ID], pending[slot, ARM], pending[slot, REWARD] = decision, chosen, np.nan
    pending[slot, PROPENSITY] = work[CHANCE, chosen]
    bits = np.uint64(chosen + decision * arms)
    for j in range(np.uint64(d)):
        value = pending[slot, np.uint64(X) + j] = x[np.uint64(start) + j]
        own = np.float64(value).view(np.uint64)
        bits += (own ^ (own >> np.uint64(32))) * (j + j + np.uint64(1))
    check = int(_mixed(bits) >> np.uint64(64 - CHECK_BITS))
    pending[slot, TICKET] = (decision << CHECK_BITS) + check
    models[min(chosen, len(models) - 1), -2] -= 1
    state[NEXT_ID] += 1
    return chosen


@lean
def choose(
    state: Floats, models: Floats, pending: Floats, eligible: Floats, x: Floats, work: Floats
) -> tuple[int, float, int]:
    """The arm, its propensity and the decision's id."""
    decision = int(state[NEXT_ID])
    slot = decision % len(pending)
    for value in x:
        if abs(value) > LARGEST:
            return REFUSED, 0.0, 0
    may_grow = len(pending) < state[WINDOW] or state[SETTLE_AT] < np.inf
    if decision >= state[SETTLE_AT] or (may_grow and pending[slot, ID] >= 0):
        return REFUSED, 0.0, 0
    bounds(state, models, eligible, x, work)
    fill_chances(state, models, eligible, x, work)
    chosen = draw(state, models, pending, slot, x, len(eligible), work)
    return chosen, work[CHANCE, chosen], int(pending[slot, TICKET])


@lean
def _doubt(state: Floats, row: Floats) -> int:
    """0 for a round that is believed, and otherwise how far it brings on the next refit."""
    lows, highs, wild = np.uint64(_start(state, LOWS)), np.uint64(_start(state, HIGHS)), 0
    exact = state[POLICY] >= OFUL  # a guarantee cannot rest on a value that was filled in
    for j in range(np.uint64(_size(state) - 1)):
        value = row[np.uint64(X) + j]
        wild += (value < state[lows + j]) | (value > state[highs + j]) | (exact & math.isnan(value))
    if wild:
        return 1
    return 0 if state[BELIEVED_LOW] <= row[REWARD] <= state[BELIEVED_HIGH] else MOST_ASIDE


@lean
def observe(state: Floats, models: Floats, rows: Floats, source: Floats, work: Floats) -> int:
    """Update one model by a rank-one step, and keep the row `source` for the next refit."""
    size, row = _size(state), rows[int(state[FILLED])]
    for j in range(len(row)):
        row[j] = source[j]
    model = models[min(int(row[ARM]), len(models) - 1)]
    z, pulled, theta = work[Z], work[SQUARE], model[-2 - size : -2]
    _standardise(state, row, X, work)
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
    row[WEIGHT], row[WORKING] = weight, working
    state[FILLED] += 1
    doubt = _doubt(state, row)
    if doubt:
        row[WEIGHT], state[ASIDE] = -weight, state[ASIDE] + doubt
        return REFIT if state[ASIDE] >= MOST_ASIDE or state[FILLED] >= state[REFIT_AT] else DONE
    gain, at = weight / (1 + weight * leverage), np.uint64(0)
    for i in range(size):
        step = gain * pulled[i]
        theta[i] += step * (working - state[BASE] - mean)
        for j in range(np.uint64(i + 1)):
            model[at + j] -= step * pulled[j]
        at += np.uint64(i + 1)
    if state[POLICY] >= OFUL:
        model[-1] += math.log1p(weight * leverage)
    # Until rewards vary they have no scale, and a step of high leverage costs P its digits.
    surprising = (state[FLAT] and working != state[BASE]) or leverage > 1e6
    return REFIT if surprising or state[FILLED] >= state[REFIT_AT] else DONE


@lean
def only_successes(state: Floats, reward: float, count: int) -> bool:
    """Whether `count` such rewards are like all others, though most windows closed with none."""
    closed = state[NEXT_ID] - state[FIRST_ID] - state[WINDOW]
    alike = state[LEAST_REWARD] == reward == state[MOST_REWARD]
    few = LEAST_ALIKE <= state[ANSWERED] < closed / 2 - count
    return bool(alike and few and state[SETTLE_AT] == np.inf)


@inlined
def _answer(state: Floats, pending: Floats, decision: int, reward: float) -> None:
    """Note a reward. Without a default reward, that ends its decision."""
    slot = decision % len(pending)
    pending[slot, REWARD], state[ANSWERED] = reward, state[ANSWERED] + 1
    state[LEAST_REWARD] = min(state[LEAST_REWARD], reward)
    state[MOST_REWARD] = max(state[MOST_REWARD], reward)
    state[LONGEST_DELAY] = max(state[LONGEST_DELAY], state[NEXT_ID] - decision)
    state[NEWEST] = max(state[NEWEST], decision)
    if state[SETTLE_AT] < np.inf:
        return
    _stop_waiting(state, pending, slot)
    pending[slot, ID] = -1.0
    # A reward that others have overtaken by so much may never come, and must not stop exploration.
    overdue = state[NEWEST] - state[LONGEST_DELAY]
    if state[ANSWERED] < state[NEXT_ID] - state[FIRST_ID]:
        for old in range(int(max(state[AWAITED], state[NEXT_ID] - len(pending))), int(overdue)):
            _stop_waiting(state, pending, old % len(pending))
    state[AWAITED] = max(state[AWAITED], overdue)


@lean
def answer_each(state: Floats, pending: Floats, rows: Floats) -> None:
    for row in rows:
        _answer(state, pending, int(row[ID]), row[REWARD])


@lean
def learn(
    state: Floats,
    models: Floats,
    pending: Floats,
    rows: Floats,
    work: Floats,
    ticket: int,
    arm: int,
    reward: float,
) -> int:
    """Give a remembered decision its reward. Anything wrong changes nothing."""
    decision = ticket >> CHECK_BITS
    slot = pending[decision % len(pending)]
    if decision < 0 or slot[ID] != decision or slot[TICKET] != ticket:
        return REFUSED
    if slot[ARM] != arm or not math.isnan(slot[REWARD]):
        return REFUSED
    if not state[LOW] <= reward <= state[HIGH] or (state[LOGISTIC] and 0 < reward < 1):
        return REFUSED
    if state[NEXT_ID] - decision > state[WINDOW] or only_successes(state, reward, 1):
        return REFUSED
    slot[REWARD] = reward
    outcome = observe(state, models, rows, slot, work) if state[SETTLE_AT] == np.inf else DONE
    _answer(state, pending, decision, reward)
    return outcome


@lean
def observe_each(
    state: Floats, models: Floats, rows: Floats, sources: Floats, work: Floats
) -> tuple[int, int]:
    """Observe rows until a refit is due: how many, and the last one's outcome."""
    for at in range(len(sources)):
        if observe(state, models, rows, sources[at], work) == REFIT:
            return at + 1, REFIT
    return len(sources), DONE
