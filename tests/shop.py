"""A simulated shop's exposures and events, and each user's totals by plain pandas."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-02")
DAY = pd.Timedelta(days=1)


def shop(rng, users=3000, entry=14, days=21, lift=0.0, hurry=1.0):
    """Exposures and orders, both unsorted. Arm b buys `lift` more, and `hurry` times as soon.

    Users are exposed again, some orders come before any exposure, and some are by strangers.
    """
    first, treated = rng.uniform(0, entry, users), rng.random(users) < 0.5
    keenness = rng.gamma(2, 0.5, users)
    people = pd.DataFrame(
        {
            "user": np.arange(users),
            "arm": np.where(treated, "b", "a"),
            "before": keenness + rng.standard_normal(users),
            "country": rng.choice(["de", "fr", "uk"], users),
        }
    )
    again = rng.integers(users, size=users // 2)
    exposures = people.iloc[np.r_[np.arange(users), again]].assign(
        at=np.r_[first, first[again] + rng.exponential(3, len(again))]
    )
    buyer = np.repeat(np.arange(users), rng.poisson(keenness * (1 + lift * treated)))
    delay = rng.uniform(0, 6, len(buyer)) / np.where(treated[buyer], hurry, 1)
    anyone = rng.integers(users + users // 5, size=users // 2)
    orders = pd.DataFrame(
        {
            "user": np.r_[buyer, anyone],
            "at": np.r_[first[buyer] + delay, rng.uniform(-3, days, len(anyone))],
            "revenue": rng.lognormal(3, 0.7, len(buyer) + len(anyone)).round(2),
        }
    )
    return tuple(
        table[table["at"] < days]
        .assign(at=lambda it: (START + it["at"] * DAY).dt.floor("s"))
        .sample(frac=1, random_state=0, ignore_index=True)
        for table in (exposures, orders)
    )


def per_user(exposures, orders, opens=0, closes=None, longest=None):
    """Each user who counts, with the revenue and the orders in a window of days."""
    users = exposures.sort_values("at", kind="stable").drop_duplicates("user").set_index("user")
    own = orders.join(users["at"].rename("start"), on="user", how="inner")
    age = (own["at"] - own["start"]) / DAY
    totals = own[(age >= opens) & (age < (closes or np.inf))].groupby("user")["revenue"]
    users = users.assign(revenue=totals.sum(), orders=totals.size(), largest=totals.max())
    latest = max(exposures["at"].max(), orders["at"].max())
    closed = users["at"] + (longest or closes or 0) * DAY <= latest
    return users[closed].fillna({"revenue": 0, "orders": 0}).reset_index()


def gap(users, values):
    return values[users["arm"] == "b"].mean() - values[users["arm"] == "a"].mean()
