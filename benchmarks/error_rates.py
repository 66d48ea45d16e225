"""How often the default interval ever misses, looking at every row, and how wide it ends.

python benchmarks/error_rates.py [RUNS]
"""

import sys
from pathlib import Path

import numpy as np

import anyreg as ar

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from helpers import ever_misses, greedy_log, lagged_panel, random_walk, split_design


def split(n, d, share, outcome):
    def draw(rng):
        X = split_design(rng, n, d, share)
        return X, outcome(rng, X[:, 0])

    return draw


def normal(times=1):
    return lambda rng, arm: (1 + (times - 1) * arm) * rng.standard_normal(len(arm))


def lognormal(rng, n, sigma):
    return rng.lognormal(0, sigma, n) - np.exp(sigma**2 / 2)


def late_arm(rng, n=4000):
    arm = (rng.random(n) < 0.3) & (np.arange(n) > n / 2)
    return np.c_[arm, np.ones(n)], normal(3)(rng, arm)


STREAMS = {
    "Normal errors, 5,000 × 5": (split(5000, 5, 0.5, normal()), 0),
    "Small sample, 100 × 8": (split(100, 8, 0.5, normal()), 0),
    "5% arm with 10x the noise": (split(3000, 3, 0.05, normal(10)), 0),
    "10% arm, 1% conversions": (split(8000, 2, 0.1, lambda r, a: r.random(len(a)) < 0.01), 0),
    "10% arm with 4x lognormal(1) noise": (
        split(4000, 2, 0.1, lambda r, a: (1 + 3 * a) * lognormal(r, len(a), 1)),
        0,
    ),
    "Mean of lognormal(1.5)": (lambda r: (np.ones((3000, 1)), lognormal(r, 3000, 1.5)), 0),
    "Noisy arm that starts halfway": (late_arm, 0),
    "Average of 10 arms, played greedily": (lambda rng: greedy_log(rng, 1500, 10), 0),
    "Lagged panel of 15 stores": (lambda rng: lagged_panel(rng, 15, 100), 0.5),
    "Random walk with a trend term": (lambda rng: random_walk(rng, 2000), 1),
}


def measure(name, draw, truth, runs, every=1, **options):
    """Print one line of a Markdown table, for the coefficient of x0."""
    rng, misses, widths = np.random.default_rng(0), [], []
    for _ in range(runs):
        X, y = draw(rng)
        path = ar.LinearModel(X.shape[1], every=every, **options).update(X, y).path("x0")
        misses.append(ever_misses(path, truth))
        widths.append((path["upper"][-1] - path["lower"][-1]) / 2 / path["std_error"][-1])
    print(f"| {name} | {np.mean(misses):.1%} | {np.median(widths):.2f} |", flush=True)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| Stream | Ever missed | Final half-width, in standard errors |\n|---|---|---|")
    for name, stream in STREAMS.items():
        measure(name, *stream, runs)
