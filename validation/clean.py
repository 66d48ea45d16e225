"""Clean experiments of varied shapes, none of which should have a decision withheld."""

import numpy as np
import pandas as pd

import anyreg as ar
from validation.trials import Outcome

NAMES = (["control", "b", "c"], ["A", "B", "C"], ["old", "new", "newer"], [0, 1, 2])


def clean_experiment(rng):
    """Options, and the export that they fit: randomised, with no gap that depends on the arm."""
    n, names = int(10 ** rng.uniform(2, 4.3)), NAMES[rng.integers(len(NAMES))]
    shares = np.array([[1, 1], [9, 1], [1, 4], [1, 1, 1], [2, 1, 1]][rng.integers(5)])
    arm = rng.choice(len(shares), n, p=shares / shares.sum())
    before, lift = rng.lognormal(0, rng.uniform(0.2, 1.5), n), 1 + rng.choice([0, 0.1]) * (arm > 0)
    buys = rng.random(n) < rng.choice([0.005, 0.05, 0.4]) * lift
    data = pd.DataFrame(
        {
            "arm": np.array(names)[arm],
            "variant_id": 100 + arm,
            "id": rng.permutation(n),
            "at": np.datetime64("2026-03-01", "s") + np.sort(rng.integers(14 * 86_400, size=n)),
            "country": rng.choice(list("abcdefgh"), n, p=0.5 ** np.r_[1:8, 7]),
            "before": np.where(rng.random(n) < rng.choice([0, 0.3]), np.nan, before),
            "bought": buys,
            "revenue": buys * rng.lognormal(3, 1, n).round(2),
            "visits": 1 + rng.poisson(before * lift),
            "latency": np.where(rng.random(n) < rng.choice([0, 0.02]), np.nan, rng.gamma(4, 50, n)),
            "p": (shares / shares.sum())[arm],
        }
    )
    data["day"] = data["at"].dt.floor("D")
    metrics = ["bought", "revenue", "visits", "revenue / visits", "cap(revenue, 99%)", "latency"]
    choices = {
        "covariates": ["before", "country"],
        "split": shares.tolist(),
        "time": rng.choice(["day", "at"]),
        "margin": "5%",
        "guardrails": "latency",
        "propensity": "p",
    }
    options = {name: value for name, value in choices.items() if rng.random() < 0.3}
    if rng.random() < 0.2:
        rows = np.repeat(np.arange(n), 1 + rng.poisson(1, n))
        data, options["unit"] = data.iloc[rng.permutation(rows)], "id"
    return rng.choice(metrics, rng.integers(1, 4), replace=False).tolist(), options, data


def held_up(rng):
    metrics, options, data = clean_experiment(rng)
    table = ar.Experiment("arm", metrics, **options).update(data).summary()
    return Outcome("withheld" in table["decision"])
