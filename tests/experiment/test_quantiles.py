"""Quantile metrics."""

import numpy as np
import pandas as pd
import pytest
from experiment_streams import drifting, jump, ramp, rows
from helpers import assert_rate_at_most, ever_misses
from numpy.testing import assert_allclose
from scipy import stats
from shop import DAY, per_user, shop

import anyreg as ar

P95 = "quantile(y, 95%)"


def exact(values, share=0.95):
    return np.quantile(values, share, method="inverted_cdf")


def run(data, metric=P95, **options):
    return ar.Experiment("arm", metric, "a", **options).update(data)


def latencies(rng, n=5000, factor=1.0, share=0.5):
    treated = rng.random(n) < share
    return rows(treated, rng.lognormal(4, 1, n) * np.where(treated, factor, 1))


def sessions(rng, users=400, n=4000, factor=1.0, heavy=0.0):
    busy = rng.lognormal(0, heavy, users)
    user = rng.choice(users, n, p=busy / busy.sum())
    treated, own = (rng.random(users) < 0.5)[user], rng.standard_normal(users)[user]
    y = np.exp(0.7 * own + 0.7 * rng.standard_normal(n)) * np.where(treated, factor, 1)
    return rows(treated, y, user=user, day=np.arange(n) * 20 // n)


@pytest.mark.parametrize(
    ("metric", "share"),
    [(P95, 0.95), ("median(y)", 0.5), ("quantile(y, 0.1)", 0.1), ("quantile(y, p99)", 0.99)],
)
def test_the_estimates_are_the_arms_own_quantiles(metric, share):
    data = latencies(np.random.default_rng(0), factor=1.3)
    data["y"] -= 30
    test = run(data, metric)
    expected = [exact(data["y"][data["arm"] == arm], share) for arm in "ab"]
    assert_allclose(test.arms()["mean"], expected, rtol=1e-3)
    assert test.summary()[0]["estimate"] == pytest.approx(np.diff(test.arms()["mean"])[0])


def test_the_width_is_that_of_the_density():
    row = run(latencies(np.random.default_rng(1), 400_000)).summary()[0]
    law = stats.lognorm(1, scale=np.exp(4))
    error = np.sqrt(2 * 0.95 * 0.05 / 200_000) / law.pdf(law.ppf(0.95))
    assert (row["upper"] - row["lower"]) / 2 / error == pytest.approx(3.6, rel=0.15)
    assert row["lift_upper"] == pytest.approx(row["upper"] / law.ppf(0.95), rel=0.05)


def test_whole_numbers_stay_whole_and_ties_can_clear_a_margin():
    rng = np.random.default_rng(2)
    treated = rng.random(20_000) < 0.5
    same = run(rows(treated, rng.poisson(3, 20_000)), margin=0.5).summary()[0]
    assert (same["lower"], same["upper"], same["decision"]) == (0, 0, "equivalent")
    more = run(rows(treated, rng.poisson(3 + 1.5 * treated)), lower_is_better=P95).summary()[0]
    assert (more["estimate"], more["decision"]) == (2, "worse")


def test_a_cap_on_units_totals_comes_before_their_quantile():
    data = sessions(np.random.default_rng(0))
    assert list(run(data, "median(cap(sum(y), 5))", unit="user").arms()["mean"]) == [5, 5]


@pytest.mark.parametrize("by", [None, "half"])
def test_a_ramp_up_within_a_day_is_no_effect(by):
    rng, t = np.random.default_rng(10), np.arange(100_000) / 10_000
    data = rows(
        rng.random(len(t)) < np.where(t < 4.5, 0.05, 0.5), rng.lognormal(0.3 * (t % 1 > 0.5), 0.1)
    )
    data |= {
        "at": np.datetime64("2026-03-01", "s") + (t * 86_400).astype(int),
        "half": np.arange(len(t)) % 2,
    }
    test = run(data, "quantile(y, 40%)", time="at", looks="day", by=by)
    table = test.segments() if by else test.path()
    assert not ever_misses(table, 0)
    assert table["upper"][-1] < 0.03


def test_few_rows_give_no_bounds():
    table = run(latencies(np.random.default_rng(3), 60)).summary()
    assert (table[0]["lower"], table[0]["upper"]) == (-np.inf, np.inf)
    assert "too few values lie beyond" in " ".join(table.notes)


def test_the_p_value_agrees_with_the_interval():
    data = latencies(np.random.default_rng(4), 8000, 1.25)
    p = run(data).summary()[0]["p_value"]
    assert (
        run(data, alpha=1.2 * p).summary()["lower"]
        > 0
        >= run(data, alpha=p / 1.2).summary()["lower"]
    )


def test_copies_of_a_units_row_add_nothing():
    data = pd.DataFrame(latencies(np.random.default_rng(5), 6000)).reset_index(names="user")
    once, copied = (run(one, unit="user").summary()[0] for one in (data, pd.concat([data] * 4)))
    assert copied["estimate"] == once["estimate"]
    assert copied["upper"] - copied["lower"] == pytest.approx(
        once["upper"] - once["lower"], rel=0.1
    )


@pytest.mark.parametrize("window", [None, "5d"])
def test_events_of_units_in_batches_and_segments(window, tmp_path):
    exposures, orders = shop(np.random.default_rng(6))
    metrics = ["quantile(revenue, 90%)", "quantile(sum(revenue), 90%)"]
    test = ar.Experiment("arm", metrics, unit="user", time="at", window=window, by="country")
    early = [one["at"] < "2026-03-10" for one in (exposures, orders)]
    test.update(exposures[early[0]], events=orders[early[1]]).save(tmp_path / "state")
    test = ar.load(tmp_path / "state").update(exposures[~early[0]], events=orders[~early[1]])
    users = per_user(exposures, orders, 0, window and 5)
    own = orders.merge(users[["user", "arm", "at", "country"]], on="user", suffixes=("", "_0"))
    own = own[((own["at"] - own["at_0"]) / DAY).between(0, 5 if window else 99, "left")]
    tables = [(test.summary()["estimate"], [own, users])]
    tables += [
        (test.segments()["estimate"][:2], [one[one["country"] == "de"] for one in (own, users)])
    ]
    for found, both in tables:
        expected = [one.groupby("arm")["revenue"].agg(exact, 0.9).diff().iloc[-1] for one in both]
        assert_allclose(found, expected, atol=0.2)


@pytest.mark.parametrize(
    "metric",
    ["quantile(y)", "quantile(y, 95)", "quantile(y, 100%)", "1 + median(y)", "median(cap(y, 99%))"],
)
def test_what_is_no_quantile_is_refused(metric):
    with pytest.raises(ar.FormulaError, match="quantile"):
        run(latencies(np.random.default_rng(7), 10), metric)


def whole(rng):
    data = latencies(rng, share=0.2)
    return data | {"y": np.ceil(data["y"] / 40)}


def on_the_edge(rng, n=5000):
    """Exactly 95% of the values are at most 19."""
    return rows(rng.random(n) < 0.5, rng.integers(1, 21, n))


UNITS = {"unit": "user"}
DAILY = {"time": "day", "looks": "day"}
STREAMS = {
    "rows": (latencies, 0, {}),
    "rows, daily": (lambda rng: latencies(rng) | {"day": np.arange(5000) // 200}, 0, DAILY),
    "whole numbers": (whole, 0, {}),
    "whole numbers on the edge": (on_the_edge, 0, {"stop_at": 5000}),
    "units": (sessions, 0, UNITS),
    "heavy units, daily": (lambda rng: sessions(rng, heavy=1.5), 0, UNITS | DAILY),
    "ramp": (drifting(ramp, jump), 0.3, {"time": "t"}),
    "propensities": (drifting(ramp, jump), 0.3, {"propensity": "p"}),
}


@pytest.mark.simulation
@pytest.mark.parametrize("name", STREAMS)
def test_error_rate(name):
    (draw, truth, options), rng = STREAMS[name], np.random.default_rng(8)
    missed = [ever_misses(run(draw(rng), **options).path(), truth) for _ in range(200)]
    assert_rate_at_most(missed, 0.05)


@pytest.mark.simulation
def test_power():
    rng = np.random.default_rng(9)
    by_row = [run(latencies(rng, factor=1.35)).summary()["lower"] > 0 for _ in range(40)]
    by_unit = [run(sessions(rng, factor=2.5), **UNITS).summary()["lower"] > 0 for _ in range(40)]
    assert min(np.mean(by_row), np.mean(by_unit)) > 0.8
