"""What segments and quantiles cost: an experiment with them over the same one without.

python benchmarks/segment_speed.py
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from timing import best_times

import anyreg as ar

ROWS, METRICS, LEVELS = 1_000_000, 20, 50


def visits(rates: bool) -> pd.DataFrame:
    """Three arms, of which one is a little better. With `rates`, half the metrics are yes or no."""
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b", "c"], ROWS)
    columns = {
        f"m{at}": rng.random(ROWS) < 0.1
        if rates and at % 2
        else rng.exponential(1 + 0.03 * (arm == "b"))
        for at in range(METRICS)
    }
    day = np.datetime64("2026-03-01") + np.arange(ROWS) * 14 // ROWS
    country = rng.choice([f"c{at}" for at in range(LEVELS)], ROWS)
    return pd.DataFrame({"arm": arm, "country": country, "day": day, **columns})


def analysed(data: pd.DataFrame, metrics: list[str], **options: object) -> None:
    test = ar.Experiment("arm", metrics, "a", **options).update(data)
    test.summary()
    if "by" in options:
        test.segments()


def row(case: str, plain: Callable[[], None], more: Callable[[], None]) -> None:
    without, with_them = best_times(plain, more, repeats=3)
    print(f"| {case} | {without:.2f} s | {with_them:.2f} s | {with_them / without:.1f} |")


if __name__ == "__main__":
    names = [f"m{at}" for at in range(METRICS)]
    print("| Case | Without | With | Ratio |\n|---|---|---|---|")
    for case, data in (("amounts", visits(False)), ("half of them rates", visits(True))):
        for looks in ({}, {"time": "day", "looks": "day"}):
            plain = partial(analysed, data, names, **looks)
            row(
                f"{LEVELS} segments, {case}" + ", daily" * bool(looks),
                plain,
                partial(plain, by="country"),
            )
    row(
        "A quantile in place of one mean",
        *(partial(analysed, data, [one]) for one in ("m0", "median(m0)")),
    )
