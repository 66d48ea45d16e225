"""Mean days to a decision with daily looks, beside our default and gbstats' default.

python benchmarks/days_to_decision.py

Each method's half-width on each day comes from one stream of normal rows. At these sizes it hardly
varies between streams, so the many runs draw only the daily differences of means. An effect "needs"
the days at which one planned look has 80% power.
"""

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic
from scipy.stats import norm

import anyreg as ar

DAYS, RUNS = 200, 20_000
ROWS_A_DAY, NEEDED_DAYS = (100, 1000, 10**4, 10**5, 10**6), (1, 4, 7, 14, 28)


def half_widths(per_day, rng):
    """(method, day): daily looks, our default, and gbstats."""
    tests = [ar.Experiment("arm", "y", 0, time="day", looks="day"), ar.Experiment("arm", "y", 0)]
    found, sums = [], np.zeros((2, 3))
    for day in range(DAYS):
        rows = {"arm": rng.integers(2, size=per_day), "y": 10 + rng.standard_normal(per_day)}
        tests[0].update(rows | {"day": np.full(per_day, day)})
        ours = tests[1].update(rows).summary()[0]
        sums += np.transpose([np.bincount(rows["arm"], rows["y"] ** power) for power in range(3)])
        arms = [SampleMeanStatistic(n=int(n), sum=one, sum_squares=two) for n, one, two in sums]
        config = SequentialConfig(difference_type="absolute")
        lower, upper = SequentialTwoSidedTTest(*arms, config).compute_result().ci
        found.append((ours["upper"] - ours["lower"], upper - lower))
    path = tests[0].update({"arm": 0, "y": 10.0, "day": DAYS}).path()
    return np.array([path["upper"] - path["lower"], *np.transpose(found)]) / 2


def mean_days(estimates, half):
    """A run that never decides counts as `DAYS`."""
    decided = np.abs(estimates) > half
    return np.where(decided.any(axis=1), decided.argmax(axis=1) + 1, DAYS).mean()


if __name__ == "__main__":
    rng, days = np.random.default_rng(0), np.arange(1, DAYS + 1)
    print("| Rows a day | Missed |", " | ".join(f"Needs {days} days" for days in NEEDED_DAYS), "|")
    print("|---" * (2 + len(NEEDED_DAYS)) + "|")
    for per_day in ROWS_A_DAY:
        halves, daily_error = half_widths(per_day, rng), 2 / np.sqrt(per_day)
        errors = daily_error * np.cumsum(rng.standard_normal((RUNS, DAYS)), axis=1) / days
        cells = [f"{(np.abs(errors) > halves[0]).any(axis=1).mean():.1%}"]
        for needed in NEEDED_DAYS:
            effect = (norm.ppf(0.975) + norm.ppf(0.8)) * daily_error / np.sqrt(needed)
            daily, default, peer = (mean_days(effect + errors, half) for half in halves)
            cells.append(f"{daily:.1f} / {default:.1f} / {peer:.1f}: {peer / daily:.2f}x")
        print(f"| {per_day:,} |", " | ".join(cells), "|", flush=True)
