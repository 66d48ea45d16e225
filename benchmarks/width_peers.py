"""Misses and final widths of the default interval beside those of avlm, savvi and gbstats.

python benchmarks/width_peers.py [RUNS]

All four see the same rows and look at the same 50 times. Each cell gives the share of runs that
ever missed, and for a peer our median final width over its own.
"""

import sys
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic
from savvi.linear_regression import LinearRegression

import anyreg as ar

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.helpers import greedy_log, lagged_panel, random_walk
from validation.streams import conversions, late_arm, normal, skewed, skewed_mean, split

STREAMS = {
    "Normal errors, 5,000 × 5": (split(5000, normal(), columns=5), 0),
    "Small sample, 100 × 8": (split(100, normal(), columns=8), 0),
    "5% arm with 10x the noise": (split(3000, normal(noisier=10), 0.05, columns=3), 0),
    "10% arm, 1% conversions": (split(8000, conversions(0.01), 0.1), 0),
    "10% arm with 4x lognormal(1) noise": (split(4000, skewed(1, noisier=4), 0.1), 0),
    "Mean of lognormal(1.5)": (skewed_mean(3000), 0),
    "Noisy arm that starts halfway": (late_arm(4000), 0),
    "Average of 10 arms, played greedily": (lambda rng: greedy_log(rng, 1500, 10), 0),
    "Lagged panel of 15 stores": (lambda rng: lagged_panel(rng, 15, 100), 0.5),
    "Random walk with a trend term": (lambda rng: random_walk(rng, 2000), 1),
}
ALPHA, LOOKS = 0.05, 50
UNBOUNDED = (-np.inf, np.inf)


def anyreg(X, y, looks):
    model = ar.LinearModel(X.shape[1])
    for start, stop in zip([0, *looks], looks, strict=False):
        yield model.update(X[start:stop], y[start:stop]).interval(0)


def avlm(X, y, looks):
    """Its formula with HC1 errors, and the g that is best at the last row."""

    def radius(n, g):
        nu, r = n - X.shape[1], g / (g + n)
        level = (r * ALPHA**2) ** (1 / (nu + 1))
        return np.sqrt(nu * (1 - level) / np.maximum(level - r, 1e-300))

    grid = np.geomspace(0.01, len(y), 200)
    g = grid[np.argmin(radius(len(y), grid))]
    for n in looks:
        if n <= X.shape[1] or np.linalg.matrix_rank(X[:n]) < X.shape[1]:
            yield UNBOUNDED
            continue
        fit = sm.OLS(y[:n], X[:n]).fit(cov_type="HC1")
        yield fit.params[0] + np.array([-1, 1]) * fit.bse[0] * radius(n, g)


def savvi(X, y, looks):
    model = LinearRegression(alpha=ALPHA, p=X.shape[1], phi=1)
    for start, stop in zip([0, *looks], looks, strict=False):
        for row in np.c_[y, X][start:stop]:
            model.update(row)
        yield model.calculate_conf_int()[0]


def gbstats(X, y, looks):
    config = SequentialConfig(difference_type="absolute")
    for n in looks:
        arms = [y[:n][X[:n, 0] == arm] for arm in (0, 1)]
        if min(map(len, arms)) < 2:
            yield UNBOUNDED
            continue
        sums = [SampleMeanStatistic(n=len(v), sum=v.sum(), sum_squares=v @ v) for v in arms]
        result = SequentialTwoSidedTTest(*sums, config).compute_result()
        yield UNBOUNDED if result.error_message else result.ci


def measure(name, draw, truth, runs):
    rng, methods = np.random.default_rng(0), [anyreg, avlm, savvi]
    if set(draw(rng)[0][:, 0]) == {0, 1}:
        methods.append(gbstats)
    misses, widths = np.zeros((2, runs, len(methods)))
    for run in range(runs):
        X, y = (np.asarray(part, float) for part in draw(rng))
        looks = [len(y) * k // LOOKS for k in range(1, LOOKS + 1)]
        for index, method in enumerate(methods):
            lower, upper = np.array(list(method(X, y, looks))).T
            misses[run, index] = np.any((truth < lower) | (upper < truth))
            widths[run, index] = upper[-1] - lower[-1]
    rates, ratios = misses.mean(axis=0), np.median(widths[:, :1] / widths, axis=0)
    peers = [f"{rate:.1%}, {ratio:.2f}x" for rate, ratio in zip(rates, ratios, strict=True)][1:]
    print(f"| {name} | {rates[0]:.1%} | {' | '.join([*peers, ''][:3])} |", flush=True)


if __name__ == "__main__":
    print("| Stream | anyreg | avlm, HC1 | savvi | gbstats |\n|---|---|---|---|---|")
    with np.errstate(all="ignore"):
        for name, stream in STREAMS.items():
            measure(name, *stream, int(sys.argv[1]) if sys.argv[1:] else 200)
