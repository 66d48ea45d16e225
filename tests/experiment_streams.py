"""Simulated experiments with known answers, for the tests and the benchmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import anyreg as ar


class Case(NamedTuple):
    """`truth` is the effect or, with `lift`, the lift of arm b against arm a."""

    draw: Callable
    truth: float = 0.0
    options: tuple = ()
    metric: str = "y"
    lift: bool = False

    def run(self, rng):
        """Whether any look missed, and the last interval."""
        experiment = ar.Experiment("arm", self.metric, "a", **dict(self.options))
        path = experiment.update(self.draw(rng)).path()
        lower, upper = (path[("lift_" if self.lift else "") + end] for end in ("lower", "upper"))
        return np.any((self.truth < lower) | (upper < self.truth)), lower[-1], upper[-1]


def rows(treated, y, **more):
    return {"arm": np.where(treated, "b", "a"), "y": y, **more}


def lifted(baseline, n=3000):
    """The covariate holds most of the variance, so its mean matters to the control's."""

    def draw(rng):
        treated, x = rng.random(n) < 0.3, rng.standard_normal(n)
        return rows(treated, baseline + 1.0 * treated + 4 * x + rng.standard_normal(n), x=x)

    return draw


def baskets(rng, n=4000):
    treated = rng.random(n) < 0.3
    orders = rng.poisson(np.where(treated, 0.15, 0.1))
    return rows(treated, rng.gamma(2 * orders, np.where(treated, 7.5, 5)), orders=orders)


def spend(rng, n=8000):
    return rows(rng.random(n) < 0.2, (rng.random(n) < 0.05) * rng.pareto(1.2, n))


def drifting(shares, baseline, n=6000, days=0):
    def draw(rng):
        t = np.arange(n) / n
        treated = rng.random(n) < shares(t)
        order = np.lexsort((treated, np.arange(n) * days // n)) if days else slice(None)
        y = baseline(t) + 0.3 * treated + rng.standard_normal(n)
        chances = np.where(treated, shares(t), 1 - shares(t))
        return rows(treated[order], y[order], p=chances[order], t=np.arange(n) * (days or n) // n)

    return draw


def ramp(t):
    return np.where(t < 0.43, 0.1, 0.5)


def jump(t):
    return 3.0 * (t >= 0.43)


def sticky_winner(rng, n=8000):
    """Stay on an arm after a success, which is usual, and switch after a failure."""
    y = 1.0 * (rng.random(n) < 0.8)
    return rows(np.r_[0, np.cumsum(1 - y[:-1])] % 2 == 1, y)


def by_context(rng, n=4000):
    x = rng.standard_normal(n)
    share = np.where(x > 0, 0.9, 0.2)
    treated = rng.random(n) < share
    return rows(
        treated, 0.5 * treated + x + rng.standard_normal(n), p=np.where(treated, share, 1 - share)
    )


def users(rng, n=5000):
    user = rng.integers(500, size=n)
    treated = (rng.random(500) < 0.5)[user]
    return rows(
        treated, 0.6 * treated + rng.standard_normal(500)[user] + rng.standard_normal(n), user=user
    )


ADJUSTED, LOGGED = (("covariates", "x"),), (("propensity", "p"),)
CASES = {
    "Lift, with a covariate": Case(lifted(2.0), 0.5, ADJUSTED, lift=True),
    "Lift, negative control mean": Case(lifted(-2.0), 0.5, ADJUSTED, lift=True),
    "Ratio metric": Case(baskets, 5.0, metric="y / orders"),
    "Lift of a ratio metric": Case(baskets, 0.5, metric="y / orders", lift=True),
    "Heavy tail capped at 95%": Case(spend, metric="cap(y, 95%)"),
    "Ramp as the baseline jumps 3 sd": Case(drifting(ramp, jump), 0.3),
    "The same, sorted by day and arm": Case(drifting(ramp, jump, days=100), 0.3),
    "Split and baseline both creep": Case(drifting(lambda t: 0.45 + 0.1 * t, lambda t: 3 * t), 0.3),
    "Split and baseline swing daily": Case(
        drifting(lambda t: 0.5 + 0.2 * np.sin(60 * t), lambda t: np.sin(60 * t)), 0.3
    ),
    "Play the winner": Case(sticky_winner),
    "Propensities that follow a context": Case(by_context, 0.5, LOGGED),
    "Propensities, arm starts late": Case(drifting(lambda t: 0.5 * (t > 0.43), jump), 0.3, LOGGED),
    "Returning users": Case(users, 0.6, (("unit", "user"),), "mean(y)"),
    "Ramp with a planned last row": Case(drifting(ramp, np.sin), 0.3, (("stop_at", 6000),)),
}


def many_comparisons(rng, correction, real=0, n=1500):
    """The share of wrong decisions at each look, and the last look's share of effects found.

    Four arms and four related metrics; arm b really raises the first `real` metrics.
    """
    arm, common = rng.choice(list("abcd"), n), rng.standard_normal(n)
    metrics = {
        f"y{j}": common + rng.standard_normal(n) + 0.5 * (j < real) * (arm == "b") for j in range(4)
    }
    experiment = ar.Experiment("arm", list(metrics), correction=correction, every=n // 15)
    path = experiment.update({"arm": arm, **metrics}).path()
    decided = (path["decision"] != "continue").reshape(-1, 4, 3)
    true = np.outer(np.arange(4) < real, [True, False, False])
    wrong = (decided & ~true).sum(axis=(1, 2)) / np.maximum(decided.sum(axis=(1, 2)), 1)
    return wrong, decided[-1][true].sum() / max(real, 1)


def sample_ratio_fires(rng, share, n=4000):
    """Whether a declared 90/10 split is ever doubted, looking every 200 rows."""
    experiment = ar.Experiment("arm", "y", "a", split=[9, 1], every=n)
    batches = (rows(rng.random(200) < share, rng.random(200)) for _ in range(n // 200))
    return any(not experiment.update(batch).checks()[0]["passed"] for batch in batches)
