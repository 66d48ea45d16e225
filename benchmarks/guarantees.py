"""Error rates and widths of the exact modes and of planned monitoring.

python benchmarks/guarantees.py [RUNS]
"""

import sys

import numpy as np
from error_rates import greedy_log, lagged_panel, measure, normal, random_walk, split

import anyreg as ar
from anyreg.online import SelfNormalisedProcess

N = 100_000
ADAPTIVE = {
    "greedy bandit": (lambda rng: greedy_log(rng, 1000, 10), 0),
    "lagged panel": (lambda rng: lagged_panel(rng, 10, 100), 0.5),
    "random walk": (lambda rng: random_walk(rng, 1000), 1),
}


def coin_flips(rng):
    return greedy_log(rng, 1000, 10, 1.0 * (rng.random(1000) < 0.5))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| Mode and stream | Ever missed | Final half-width, in standard errors |\n|---|---|---|")
    for name, stream in ADAPTIVE.items():
        measure(f"`SubGaussian(1)`, {name}", *stream, runs, noise=ar.SubGaussian(1))
        measure(f'`"gaussian"`, {name}', *stream, runs, noise="gaussian")
    measure("`Bounded(0, 1)`, greedy bandit", coin_flips, 0.5, runs, noise=ar.Bounded(0, 1))
    plain = split(N, 5, 0.5, normal())
    for name, plan in {
        "No plan": {},
        "`horizon`": {"horizon": N},
        "`stop_at`": {"stop_at": N},
    }.items():
        measure(f"{name}, 100,000 × 5, a look every 50 rows", plain, 0, runs, every=50, **plan)
    unequal = split(5000, 3, 0.1, normal(5))
    measure("`stop_at`, 5,000 × 3, 10% arm with 5x the noise", unequal, 0, runs, stop_at=5000)

    X, y = split(10_000, 20, 0.5, normal())(np.random.default_rng(0))
    ours = np.ptp(ar.LinearModel(20, noise=ar.SubGaussian(1)).update(X, y).interval(0)) / 2
    inverse = np.linalg.inv(V := X.T @ X)
    radius = SelfNormalisedProcess(np.eye(20)).update(X, y).threshold(0.05)
    projected = np.sqrt(radius * (inverse @ (V + np.eye(20)) @ inverse)[0, 0])
    print(f"\nKnown sigma, 10,000 × 20: {projected / ours:.2f}x narrower than Theorem 1 with U = I")
