"""Simulated exports, with and without a hidden unit of randomisation."""

import uuid

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-01")
SPLITS = ([0.5, 0.5], [0.5, 0.5], [0.95, 0.05], [0.8, 0.2], [1 / 3] * 3, [0.4, 0.2, 0.2, 0.2])
HIDDEN = ("users", "crossing", "blanks", "guests", "panel", "stores", "hour", "day")


def ordinary_columns(rng, rows):
    seconds = np.sort(rng.integers(rng.choice([3, 14, 200]) * 86_400, size=rows))
    at = START + pd.to_timedelta(seconds, "s")
    return pd.DataFrame(
        {
            "event": rng.permutation(rows),
            "at": at,
            "date": at.normalize(),
            "country": rng.zipf(1.5, rows).clip(max=150).astype(str),
            "device": rng.choice(["ios", "web", "android"], rows),
            "age": rng.integers(18, 90, rows),
            "spend": rng.exponential(20, rows).round(2) * (rng.random(rows) < rng.random()),
            "y": rng.normal(size=rows),
        }
    )


def clean_table(rng):
    rows = int(10 ** rng.uniform(1, 5))
    table, split = ordinary_columns(rng, rows), SPLITS[rng.integers(len(SPLITS))]
    arm = rng.choice(len(split), rows, p=split)
    if rng.random() < 0.3:
        arm[: int(rows * rng.uniform(0.1, 0.9))] = 0
    strays = rng.random(rows) < rng.choice([0, 0.01, 0.03])
    table = table.assign(
        arm=arm,
        visitor=rng.integers(max(rows // rng.choice([1, 3, 50]), 2), size=rows),
        variant_id=np.where(strays, rng.integers(5, size=rows) + 10 * arm, 100 + arm),
        config=np.where(strays, None, np.char.add("colour=", arm.astype(str))),
        is_treated=arm > 0,
        coupon=np.where(arm > 0, rng.integers(1, 4, rows), np.nan),
        discount=np.where(arm > 0, rng.integers(1, 10**6, rows), 0),
    )
    table = pd.concat([table, table.sample(min(rows // 100, 20), random_state=rng)])
    order = [["at"], ["arm"], ["date", "arm"], ["event"], ["visitor"]][rng.integers(5)]
    return table.sort_values(order, kind="stable")


def hidden_unit_table(rng, kind):
    """A table, and the column and period that should be found."""
    rows = int(10 ** rng.uniform(3.5, 5))
    table, split = ordinary_columns(rng, rows), SPLITS[rng.integers(len(SPLITS))]
    if kind in ("hour", "day"):
        table["at"] = START + pd.to_timedelta(np.sort(rng.integers(14 * 86_400, size=rows)), "s")
        unit = (table["at"] - START) // pd.Timedelta(1, kind)
        arms = rng.permutation(np.arange(unit.max() + 1) % 2)
        return table.drop(columns="date").assign(arm=arms[unit]), ("at", kind)
    if kind == "stores":
        count = rng.choice([6, 20])
        unit = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 4)))
        arm = unit % 2
    else:
        count = max(rows // rng.choice([2, 5, 30, 1000]), 100)
        unit = np.arange(rows) % count if kind == "panel" else rng.integers(count, size=rows)
        arm = rng.choice(len(split), count, p=split)[unit]
    redrawn = rng.choice(len(split), rows, p=split)
    if kind == "crossing":
        arm = np.where((rng.random(count) < 0.05)[unit], redrawn, arm)
    spellings = (int, float, "u{}".format, lambda _: str(uuid.UUID(bytes=rng.bytes(16))))
    ids = pd.Series(map(spellings[rng.integers(4)], range(count))).take(unit).to_numpy()
    table = table.assign(who=ids, arm=arm)
    if kind in ("blanks", "guests"):
        unknown = rng.random(rows) < 0.2
        table["who"] = table["who"].mask(unknown, None if kind == "blanks" else ids[0])
        table["arm"] = np.where(unknown, redrawn, arm)
    order = [["at"], ["who"], ["arm", "who"]][rng.integers(3)]
    return table.sort_values(order, kind="stable"), ("who", None)
