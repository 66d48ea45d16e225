"""How often `PolicyValue` ever misses, and how wide it ends: python benchmarks/off_policy.py"""

import numpy as np

from anyreg import Bounded
from anyreg.bandit.evaluation import evaluate

# Click rates by context (rows) and arm. The target is uniform, so its value is their mean.
RATES = np.array([[0.2, 0.3, 0.9], [0.8, 0.1, 0.3]])
CASES = {
    "Common rewards, floor 0.05": {"floor": 0.05},
    "Common rewards, floor 0.002": {"floor": 0.002},
    "Floor falls as 1/√n": {"floor": 0.3, "decay": 0.5},
    "Rare rewards (0.9%), floor 0.05": {"floor": 0.05, "scale": 0.02},
    "Rare rewards (0.9%), floor 0.005": {"floor": 0.005, "scale": 0.02},
    "One propensity of 1e-6, floor 0.05": {"floor": 0.05, "freak": 1e-6},
    "A gap of 2%, floor 0.05": {"floor": 0.05, "gap": 0.06},
    "A gap of 10%, floor 0.05": {"floor": 0.05, "gap": 0.3},
    "Deterministic log": {"floor": 0.0},
}
MODES = {
    "Default": {},
    "Doubly robust": {"predictions": ("logged_guess", "target_guess")},
    "`Bounded`": {"noise": Bounded(0, 1)},
    # Rewards of 0 or 2 are not yes or no, so they get the asymptotic interval alone.
    "Asymptotic alone": {"reward": "doubled"},
}


def hostile_log(rng, n, floor, scale=1.0, decay=0.0, gap=0.0, freak=None):
    """A log and the true value. Every 100 rows the logger turns to each context's worst arm so far,
    so the small propensities go with the high rewards. In a share `gap` of the rounds it never
    plays the best arm. The guesses are its rates so far."""
    context, barred = rng.integers(2, size=n), rng.random(n) < gap
    arm, (propensity, reward, earned) = np.zeros(n, int), np.zeros((3, n))
    wins, plays, guesses = np.zeros((2, 3)), np.ones((2, 3)), np.zeros((n, 3))
    for start in range(0, n, 100):
        rows, least = slice(start, start + 100), floor / (1 + start) ** decay
        x, guesses[rows] = context[rows], (wins / plays)[context[rows]]
        chances = least + (1 - 3 * least) * np.eye(3)[guesses[rows].argmin(axis=1)]
        chances[barred[rows], RATES.argmax(axis=1)[x[barred[rows]]]] = 0
        chances /= chances.sum(axis=1, keepdims=True)
        a = (rng.random((len(x), 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
        arm[rows], propensity[rows] = a, chances[np.arange(len(x)), a]
        reward[rows] = rng.random(len(x)) < scale * RATES[x, a]
        earned[rows] = scale * np.vecdot(chances, RATES[x])
        np.add.at(wins, (x, a), reward[rows])
        np.add.at(plays, (x, a), 1)
    if freak:
        propensity[rng.integers(n)] = freak
    log = {"context": context, "arm": arm, "propensity": propensity, "reward": reward}
    log |= {"logged_guess": guesses[np.arange(n), arm], "target_guess": guesses.mean(axis=1)}
    return log | {"earned": earned, "doubled": 2 * reward}, scale * RATES.mean()


def simulate(runs, n, **case):
    """For each mode, and for the value and the difference: the share of runs that ever miss, and
    the last ends, (runs, terms, 2)."""
    rng, found = np.random.default_rng(0), {mode: ([], []) for mode in MODES}
    for _ in range(runs):
        log, value = hostile_log(rng, n, **case)
        for mode, (missed, last) in found.items():
            path = evaluate(log, 1 / 3, compare=True, **MODES[mode]).path()
            so_far = np.cumsum(log["earned"])[path["n"] - 1] / path["n"]
            truth = value - so_far * (path["term"] == "difference")
            ends = np.c_[path["lower"], path["upper"]] / (2 if "reward" in MODES[mode] else 1)
            held = (ends[:, 0] <= truth) & (truth <= ends[:, 1])
            missed.append(~held.reshape(-1, 2).all(axis=0))
            last.append(ends[-2:])
    return {
        mode: (np.mean(missed, axis=0), np.array(last)) for mode, (missed, last) in found.items()
    }


if __name__ == "__main__":
    results = {name: simulate(200, 20_000, **case).values() for name, case in CASES.items()}
    head = f"| Log | {' | '.join(MODES)} |\n{'|---' * (1 + len(MODES))}|"
    print(f"The value: ever misses, and median width\n\n{head}")
    for name, modes in results.items():
        cells = (f"{missed[0]:.1%}, {np.median(np.diff(ends[:, 0])):.3f}" for missed, ends in modes)
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\nThe difference: ever misses, and found above 0\n\n{head}")
    for name, modes in results.items():
        cells = (f"{missed[1]:.1%}, {np.mean(ends[:, 1, 0] > 0):.0%}" for missed, ends in modes)
        print(f"| {name} | {' | '.join(cells)} |")
