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
    "Deterministic log": {"floor": 0.0},
}


def hostile_log(rng, n, floor, scale=1.0, decay=0.0):
    """A log and the true value. Every 100 rows the logger turns to each context's worst arm so far,
    so the small propensities go with the high rewards."""
    context = rng.integers(2, size=n)
    arm, propensity, reward = np.zeros(n, int), np.zeros(n), np.zeros(n)
    wins, plays = np.zeros((2, 3)), np.ones((2, 3))
    for start in range(0, n, 100):
        rows, least = slice(start, start + 100), floor / (1 + start) ** decay
        x = context[rows]
        chances = least + (1 - 3 * least) * np.eye(3)[(wins / plays).argmin(axis=1)]
        a = (rng.random((len(x), 1)) > chances.cumsum(axis=1)[x, :2]).sum(axis=1)
        arm[rows], propensity[rows] = a, chances[x, a]
        reward[rows] = rng.random(len(x)) < scale * RATES[x, a]
        np.add.at(wins, (x, a), reward[rows])
        np.add.at(plays, (x, a), 1)
    log = {"context": context, "arm": arm, "propensity": propensity, "reward": reward}
    return log, scale * RATES.mean()


def simulate(runs, n, **case):
    """For each mode: the share of runs that ever miss, and the last ends, (runs, 2)."""
    rng, found = np.random.default_rng(0), {"robust": [], "exact": []}
    for _ in range(runs):
        log, truth = hostile_log(rng, n, **case)
        for mode, noise in {"robust": "robust", "exact": Bounded(0, 1)}.items():
            path = evaluate(log, 1 / 3, noise=noise).path()
            held = (path["lower"] <= truth) & (truth <= path["upper"])
            found[mode].append([not held.all(), path["lower"][-1], path["upper"][-1]])
    return {mode: (np.mean(rows, axis=0)[0], np.array(rows)[:, 1:]) for mode, rows in found.items()}


if __name__ == "__main__":
    print("| Log | Default: ever misses | Median width | `Bounded`: ever misses | Median width |")
    print("|---|---|---|---|---|")
    for name, case in CASES.items():
        results = simulate(200, 20_000, **case).values()
        cells = (f"{missed:.1%} | {np.median(np.diff(ends)):.3f}" for missed, ends in results)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
