"""Experiments beside GrowthBook's gbstats for width, and a Polars group-by for speed.

Both sides use the cores that they are given: run it under `taskset -c 0` for one.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RegressionAdjustedStatistic, SampleMeanStatistic
from timing import compare

import anyreg as ar

METRICS, COVARIATES = ["y0", "y1", "y2"], ["x0", "x1", "x2"]


def simulate(rng, n):
    X, treated = rng.standard_normal((3, n)), rng.random(n) < 0.5
    Y = 10 + 0.01 * treated + 0.5 * X.sum(axis=0) + rng.standard_normal((3, n))
    columns = dict(zip(METRICS + COVARIATES, [*Y, *X], strict=True))
    return pl.DataFrame(columns).with_columns(arm=pl.Series(["a", "b"])[treated.astype(int)])


def gbstats_half_width(data, adjusted):
    def statistic(arm):
        y, x = (data.filter(arm=arm)[name].to_numpy() for name in ("y0", "x0"))
        post, pre = (SampleMeanStatistic(n=len(v), sum=v.sum(), sum_squares=v @ v) for v in (y, x))
        if not adjusted:
            return post
        theta = np.polyfit(data["x0"], data["y0"], 1)[0]
        return RegressionAdjustedStatistic(
            n=len(y),
            post_statistic=post,
            pre_statistic=pre,
            post_pre_sum_of_products=x @ y,
            theta=theta,
        )

    config = SequentialConfig(difference_type="absolute")
    return (
        np.ptp(SequentialTwoSidedTTest(statistic("a"), statistic("b"), config).compute_result().ci)
        / 2
    )


def widths(rng):
    data = simulate(rng, 100_000)
    print("| Covariates | anyreg | gbstats |\n|---|---|---|")
    for count in (0, 1, 3):
        row = ar.Experiment("arm", "y0", covariates=COVARIATES[:count]).update(data).summary()[0]
        ours, theirs = row["upper"] - row["estimate"], gbstats_half_width(data, count > 0)
        print(f"| {count} | {ours:.5f} | {theirs:.5f} |")


def speed(rng, n):
    columns = METRICS + COVARIATES
    pairs = [
        *itertools.combinations_with_replacement(COVARIATES, 2),
        *itertools.product(METRICS, COVARIATES),
        *zip(METRICS, METRICS, strict=True),
    ]
    sums = [
        pl.len(),
        pl.col(columns).sum(),
        *((pl.col(a) * pl.col(b)).sum().alias(a + b) for a, b in pairs),
    ]
    with tempfile.TemporaryDirectory() as folder:
        simulate(rng, n).write_parquet(file := Path(folder, "rows.parquet"))
        compare(
            f"Parquet, {n:,} rows, 3 metrics, 3 covariates",
            lambda: ar.Experiment("arm", METRICS, covariates=COVARIATES).update(file).summary(),
            lambda: pl.scan_parquet(file).group_by("arm").agg(sums).collect(),
            repeats=2,
        )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    widths(rng)
    print("\n| Work | anyreg | Polars | Ratio |\n|---|---|---|---|")
    speed(rng, 10_000_000)
    speed(rng, 100_000)
