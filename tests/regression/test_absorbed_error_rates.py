"""How often a path with absorbed effects ever misses, and how often it finds an effect."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate_at_most, ever_misses

import anyreg as ar


def panel(rng, users, years, *, treated=None, by="year", carry=0.8, skewed=False):
    """Errors follow their user's last one, and x has no effect. `treated` users start halfway."""

    def series(shocks):
        for year in range(1, years):
            shocks[year] += carry * shocks[year - 1]
        return shocks.ravel()

    year, user = np.divmod(np.arange(users * years), users)
    level = rng.standard_normal(users)[user] + rng.standard_normal(years)[year]
    own = series(rng.standard_normal((years, users)))
    x = level + own if treated is None else 1.0 * (user < treated) * (year >= years // 2)
    shocks = rng.exponential(size=(years, users)) - 1 if skewed else rng.normal(size=(years, users))
    errors = series(shocks) * (np.sqrt(0.5 + own**2 / 4) if treated is None else 1)
    data = pd.DataFrame({"user": user, "year": year, "x": x, "y": level + errors})
    data["firm"] = (user // 3 + rng.integers(4, size=len(user))) % (users // 3)
    return data.sample(frac=0.85, random_state=rng).sort_values(by, kind="stable")


# The factors, the panel, the cluster, and an effect that the last look should find.
SCENARIOS = {
    "by year": ("user + year", {"users": 150, "years": 8}, None, 0.4),
    "by user": ("user + year", {"users": 300, "years": 4, "by": "user"}, None, 0.3),
    "skewed": ("user + year", {"users": 600, "years": 2, "by": "user", "skewed": True}, None, 0.5),
    "long": ("user + year", {"users": 20, "years": 100, "skewed": True}, None, 1.5),
    "half treated": ("user + year", {"users": 100, "years": 8, "treated": 50}, None, 1.5),
    "8 treated": ("user + year", {"users": 100, "years": 8, "treated": 8}, None, 5),
    "4 treated": ("user + year", {"users": 100, "years": 8, "treated": 4}, None, None),
    "1 treated": ("user + year", {"users": 100, "years": 8, "treated": 1}, None, None),
    "firms": ("user + firm + year", {"users": 150, "years": 8}, None, 0.4),
    "not nested": ("user + year", {"users": 300, "years": 3, "carry": 0}, "firm", 0.3),
}


def outcomes(name, runs):
    factors, shape, cluster, effect = SCENARIOS[name]
    rng, missed, found = np.random.default_rng(0), [], []
    for _ in range(runs):
        data = panel(rng, **shape)
        data["y"] += (effect or 0) * data.x
        path = ar.fit(f"y ~ x | {factors}", data, cluster=cluster).path()
        missed.append(ever_misses(path, effect or 0))
        found.append(path["lower"][-1] > 0)
    return missed, found


@pytest.mark.simulation
@pytest.mark.parametrize("name", SCENARIOS)
def test_error_rate_and_power(name):
    missed, found = outcomes(name, 200)
    assert_rate_at_most(missed, 0.05)
    assert SCENARIOS[name][-1] is None or np.mean(found) >= 0.8


def test_one_treated_cluster_gives_no_bounds():
    data = panel(np.random.default_rng(0), 100, 8, treated=1)
    table = ar.fit("y ~ x | user + year", data).summary()
    assert np.isfinite(table[0]["estimate"])
    assert table[0]["upper"] == np.inf
    assert any("too few clusters" in note for note in table.notes)


@pytest.mark.simulation
def test_error_rate_when_only_the_last_rows_inform():
    """All rows of the first years come before any is treated, so rows are no clock."""
    rng, (year, user), missed = np.random.default_rng(0), np.divmod(np.arange(3000), 300), []
    for _ in range(200):
        rows = pd.DataFrame({"user": user, "year": year, "x": (year == 9) * (user % 2)})
        rows["y"] = rng.standard_normal(3000)
        model = ar.fit("y ~ x | user + year", rows[:2700], stop_at=3000)
        looks = (model.update(rows[at : at + 30]).summary() for at in range(2700, 3000, 30))
        missed.append(any(ever_misses(look, 0) for look in looks))
    assert_rate_at_most(missed, 0.05)
