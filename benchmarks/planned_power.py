"""Planned power against the share of simulated experiments that reach the right decision.

Run: python benchmarks/planned_power.py [RUNS]
"""

import sys
import time

import numpy as np

import anyreg as ar
from anyreg.experiment.planning import plan


def rate(baseline):
    return lambda rng, shift: {"y": rng.random(len(shift)) < baseline + shift}


def normal(rng, shift):
    return {"y": rng.normal(shift)}


def spend(rng, shift):
    x = rng.normal(size=len(shift))
    return {"x": x, "y": 5 + x + rng.exponential(size=len(shift)) + shift}


def lognormal(rng, shift):
    return {"y": rng.lognormal(size=len(shift)) + shift}


def pilot(draw):
    return {"pilot": draw(np.random.default_rng(0), np.zeros(100_000)), "metric": "y"}


CASES = {
    "Rate 10%, lift 30%": (rate(0.1), {"baseline": 0.1, "effect": "30%"}),
    "Normal, 0.2 sd": (normal, {"sd": 1, "effect": 0.2}),
    "Skewed pilot, a covariate": (spend, {**pilot(spend), "covariates": ["x"], "effect": 0.2}),
    "Lognormal pilot": (lognormal, {**pilot(lognormal), "effect": 0.5}),
    "Rate 0.5%, lift 100%": (rate(0.005), {"baseline": 0.005, "effect": "100%"}),
    "Rate 1%, lift 150%, 90/10": (
        rate(0.01),
        {"baseline": 0.01, "effect": "150%", "split": [9, 1]},
    ),
    "Rate 5%, lift -60%, 90/10": (
        rate(0.05),
        {"baseline": 0.05, "effect": "-60%", "split": [9, 1]},
    ),
    "Three arms, 0.3 sd": (normal, {"sd": 1, "effect": 0.3, "split": [1, 1, 1]}),
    "Small sample, 1.2 sd": (normal, {"sd": 1, "effect": 1.2}),
}


def simulate(draw, options, row, runs, rng):
    """The shares of runs that decide rightly at some look, and at the last."""
    split = np.array(options.get("split", [1, 1]))
    monitoring = {} if row["monitoring"] == "open-ended" else {row["monitoring"]: row["rows"]}
    right = []
    for _ in range(runs):
        arm = rng.choice(len(split), row["rows"], p=split / split.sum())
        test = ar.Experiment("arm", "y", 0, covariates=options.get("covariates"), **monitoring)
        path = test.update({"arm": arm, **draw(rng, row["effect"] * (arm == 1))}).path()
        found = path["decision"][path["arm"] == "1"] == ("better" if row["effect"] > 0 else "worse")
        right.append((found.any(), found[-1]))
    return np.mean(right, axis=0)


def main(runs=200):
    rng = np.random.default_rng(1)
    print("| Case | Monitoring | Rows | Planned | Simulated | Planned at end | Simulated at end |")
    print("|---|---|--:|--:|--:|--:|--:|")
    errors, seconds = [], []
    for name, (draw, options) in CASES.items():
        start = time.process_time()
        table = plan(**options)
        seconds.append(time.process_time() - start)
        for row in table:
            ever, at_end = simulate(draw, options, row, runs, rng)
            errors.append(ever - row["power"])
            shares = " | ".join(
                f"{p:.0%}" for p in (row["power"], ever, row["power_at_end"], at_end)
            )
            print(f"| {name} | {row['monitoring']} | {row['rows']:,} | {shares} |", flush=True)
    print(f"\nSimulated less planned: mean {np.mean(errors):+.3f}, sd {np.std(errors):.3f}.")
    print(f"Chance alone gives an sd of {0.4 / runs**0.5:.3f}. Slowest plan: {max(seconds):.2f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
