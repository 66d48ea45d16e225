"""A database gives what frames give, and what plain pandas gives."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from databases import assert_agree, assert_same
from shop import DAY, START, gap, per_user, shop

import anyreg as ar
from anyreg.formula.syntax import FUNCTIONS

EXPOSURES, ORDERS = shop(np.random.default_rng(1), users=1200, lift=0.3)
OF_USERS = ["revenue", "any(revenue > 30)", "revenue / count()", "observed(mean(revenue))"]
of_users = partial(ar.Experiment, "arm", unit="user", time="at")


def visits(size=1500, seed=0):
    rng = np.random.default_rng(seed)
    arm, before = rng.choice(["a", "b", "c"], size), rng.normal(size=size)
    return pd.DataFrame(
        {
            "at": START + pd.to_timedelta(np.sort(rng.integers(10 * 86_400e6, size=size)), "us"),
            "arm": arm,
            "before": before,
            "country": rng.choice(["de", "fr", "uk", None], size),
            "tier": rng.integers(3, size=size),
            "age": np.where(rng.random(size) < 0.1, np.nan, rng.normal(40, 9, size)),
            "spend": rng.gamma(2, 5, size) + 2 * np.abs(before) + 2 * (arm == "b"),
            "items": rng.integers(1, 5, size),
            "rating": np.where(rng.random(size) < 0.3, np.nan, rng.integers(6, size=size)),
            "paid": rng.random(size) < 0.3,
        }
    )


VISITS = visits()


@pytest.mark.parametrize(
    "options",
    [
        {"window": "7d", "looks": "day", "covariates": ["before", "country"]},
        {"window": "2d-5d", "by": "country"},
        {"window": "3d", "looks": "day", "stop_at": "12d"},
        {"window": "3d", "stop_at": 700},
        {"looks": "day", "covariates": ["before", "country"], "by": "country"},
        {"looks": "week", "stop_at": "2026-03-15"},
        {"split": [1, 1], "stop_at": 900},
        {"window": "36h", "looks": "day", "split": {"2026-03-02": [1, 1], "2026-03-09": [3, 1]}},
    ],
    ids=str,
)
def test_exposures_and_events(engine, options):
    assert_agree(engine, partial(of_users, OF_USERS, **options), EXPOSURES, ORDERS)


@pytest.mark.parametrize("closes", [7, None])
def test_it_matches_plain_pandas(database, closes):
    test = of_users(["revenue", "count()"], window=closes and f"{closes}d", pooled=True)
    found = test.update(database.table(EXPOSURES), events=database.table(ORDERS)).summary()
    users = per_user(EXPOSURES, ORDERS, closes=closes)
    assert list(found["n"]) == [len(users)] * 2
    expected = [gap(users, users[name]) for name in ("revenue", "orders")]
    np.testing.assert_allclose(found["estimate"], expected, rtol=1e-10)
    spread = users.groupby("arm")["revenue"].std()
    np.testing.assert_allclose(test.arms()["sd"][:2], spread, rtol=1e-10)


@pytest.mark.parametrize("window", ["5d", None])
def test_caps_on_units(engine, window):
    metrics = ["cap(revenue, 90%)", "cap(revenue, 40)", "cap(revenue, 95%) / count()"]
    assert_agree(engine, partial(of_users, metrics, window=window, looks="day"), EXPOSURES, ORDERS)


@pytest.mark.parametrize("window", ["5d", None])
def test_quantiles_of_units(engine, window):
    metrics = ["quantile(revenue, 80%)", "quantile(sum(revenue), 70%)"]
    make = partial(of_users, metrics, window=window, looks="week", by="country")
    assert_agree(engine, make, EXPOSURES, ORDERS)


def test_quantiles_of_rows(engine):
    make = partial(ar.Experiment, "arm", ["median(age)", "median(items)"], time="at", looks="day")
    assert_agree(engine, make, VISITS)
    assert_agree(engine, partial(make, unit="id"), VISITS.assign(id=np.arange(len(VISITS))))


def test_several_tables_and_windows(engine):
    clicks = shop(np.random.default_rng(2), users=1200)[1].rename(columns={"revenue": "seconds"})
    windows = {
        "revenue / count(clicks)": "7d",
        "coalesce(max(seconds), 0)": "1d-3d",
        "min(revenue)": "2d",
        "log(count(orders))": "7d",
        "max(before)": "1d",
    }
    make = partial(of_users, list(windows), window=windows, looks="day")
    test = assert_agree(engine, make, EXPOSURES, {"orders": ORDERS, "clicks": clicks})
    assert list(test.summary()["decision"][2:4]) == ["withheld"] * 2


def test_units_with_several_rows_in_one_table(database):
    rng = np.random.default_rng(3)
    rows = pd.concat([EXPOSURES, ORDERS], ignore_index=True)
    rows.loc[rng.random(len(rows)) < 0.01, "arm"] = "B"
    rows.loc[rng.random(len(rows)) < 0.01, "at"] = pd.NaT
    rows["user"] = ("u" + rows["user"].astype(str)).where(rng.random(len(rows)) > 0.01)
    assert_agree(database, partial(of_users, OF_USERS, looks="day", covariates="before"), rows)
    assert_agree(database, partial(of_users, "revenue", stop_at=700), rows.dropna(subset="arm"))


def test_units_with_one_row_each(engine):
    rows = VISITS.assign(user=np.arange(len(VISITS)))
    metrics = ["spend", "mean(rating)", "any(paid)", "count(rating)"]
    assert_agree(engine, partial(of_users, metrics, looks="day", covariates="age"), rows)
    assert_agree(engine, partial(of_users, "cap(spend, 90%)", looks="day"), rows)


def test_dates_alone_keep_the_tables_first_exposure(database):
    exposures, orders = (one.assign(at=one["at"].dt.floor("D")) for one in (EXPOSURES, ORDERS))
    exposures = pd.concat([exposures, exposures[:60].assign(arm="a", before=0.0)])
    make = partial(of_users, "revenue", window="3d", looks="day", covariates="before")
    assert_agree(database, make, exposures, orders)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"looks": "day", "covariates": ["before", "country", "age", "C(tier)", "I(before**2)"]},
        {"looks": "hour", "stop_at": "48h"},
        {"every": 200, "horizon": 2000, "by": ["country", "tier"]},
        {"stop_at": 900, "covariates": "scale(before)"},
    ],
    ids=str,
)
def test_rows(engine, options):
    metrics = ["spend / items", "paid", "rating", "cap(spend, 20)", "(spend > 9) & paid"]
    assert_agree(engine, partial(ar.Experiment, "arm", metrics, time="at", **options), VISITS)


def test_every_function(database):
    x = "before / 9"
    plain = {
        "log": "spend",
        "log2": "spend",
        "log10": "spend",
        "sqrt": "spend",
        "round": "items / 2",
    }
    metrics = [f"{name}({plain.get(name, x)})" for name, count in FUNCTIONS.items() if count == 1]
    metrics += [
        *("power(spend, before)", "minimum(rating, 3)", "maximum(rating, 3)", "clip(age, 30, 50)"),
        *("where(paid, rating, 0)", "coalesce(rating, age, 0)", "observed(rating)", "-items // 2"),
        *("before % 2", "items ** 40", "(rating > 2) | paid", "paid & (rating != 2)", "~paid"),
        *(
            "country != 'de'",
            "country in ['de', 'uk']",
            "tier in [0, 2]",
            "at > '2026-03-05'",
            "minimum(I(1 / tier), 5)",
        ),
    ]
    make = partial(ar.Experiment, "arm", metrics, time="at", looks="week")
    assert_agree(database, make, VISITS[:500])


def test_numbers_as_times(database):
    exposures, orders = (it.assign(at=(it["at"] - START) / DAY) for it in (EXPOSURES, ORDERS))
    assert_agree(
        database, partial(of_users, "revenue", window="4d", looks="day"), exposures, orders
    )
    rows = VISITS.assign(at=(VISITS["at"] - START).dt.days)
    assert_agree(database, partial(ar.Experiment, "arm", "spend", time="at"), rows)


def test_an_unfinished_day_waits(engine, monkeypatch):
    today = (START + 9.5 * DAY).to_pydatetime()
    monkeypatch.setattr("anyreg.reading.periods.now", lambda: today)
    exposures, orders, rows = (it[it["at"] < today] for it in (EXPOSURES, ORDERS, VISITS))
    for window in ("2d", None):
        make = partial(of_users, ["cap(revenue, 90%)", "max(revenue)"], window=window, looks="day")
        assert_agree(engine, make, exposures, orders)
    assert_agree(engine, partial(ar.Experiment, "arm", "rating", time="at", looks="day"), rows)


def test_no_window_has_closed(engine):
    assert_agree(engine, partial(of_users, "revenue", window="60d"), EXPOSURES, ORDERS)


def test_propensities_with_a_late_arm_and_a_retired_one(engine):
    rng, late = np.random.default_rng(4), np.arange(len(VISITS))[:, None]
    chances = np.where(
        late < 400, [0.4, 0.6, 0], np.where(late < 1100, [0.3, 0.3, 0.4], [0.5, 0, 0.5])
    )
    arm = (rng.random((len(late), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    rows = VISITS.assign(arm=np.array([*"abc"])[arm], chance=chances[late[:, 0], arm])
    make = partial(ar.Experiment, "arm", "spend", time="at", propensity="chance", covariates="tier")
    assert_agree(engine, make, rows)
    exposures = EXPOSURES.assign(chance=0.4 + EXPOSURES["user"] % 3 / 10)
    make = partial(of_users, "revenue", looks="day", propensity="chance")
    assert_agree(engine, make, exposures, ORDERS)


def test_a_ramp_is_compared_within_blocks_and_runs_widen(engine):
    rng, make = np.random.default_rng(5), partial(ar.Experiment, "arm", "spend", time="at")
    rising = np.linspace(0.1, 0.7, len(VISITS))
    ramp = VISITS.assign(arm=np.where(rng.random(len(VISITS)) < rising, "b", "a"))
    test = assert_agree(engine, partial(make, covariates="country"), ramp)
    assert "within blocks" in " ".join(test.summary().notes)
    runs = VISITS.assign(arm=rng.choice(["a", "b"], 300).repeat(5), spend=rng.random(300).repeat(5))
    found = make(independent=True).update(engine.table(runs)).summary()
    assert_same(found, make(independent=True).update(runs).summary())


def test_bounded(engine):
    make = partial(of_users, "any(revenue > 0)", noise=ar.Bounded(0, 1), looks="day")
    assert_agree(engine, make, EXPOSURES, ORDERS)
    with pytest.raises(ar.DataError, match="'items' reaches 4, outside"):
        ar.Experiment("arm", "items", noise=ar.Bounded(0, 3)).update(engine.table(VISITS))


def test_without_time_there_is_one_look(engine):
    rows = pd.concat([EXPOSURES, ORDERS]).drop(columns="at").sample(frac=1, random_state=1)
    for make, frame in [
        (partial(ar.Experiment, "arm", ["spend", "rating"], covariates="before"), VISITS),
        (partial(ar.Experiment, "arm", ["revenue", "cap(revenue, 90%)"], unit="user"), rows),
    ]:
        test = make().update(engine.table(frame))
        found, expected = test.summary(), make().update(frame).summary()
        np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=1e-8)
        # A file's clock starts some rows later, once both arms have begun.
        widths = (one["upper"] - one["lower"] for one in (found, expected))
        np.testing.assert_allclose(*widths, rtol=1e-8)
        assert len(test.path()) == len(found)
        assert "no order" in " ".join(found.notes)


def test_a_rows_percentile_is_one_cap_for_all(engine):
    found = ar.Experiment("arm", "cap(spend, 90%)").update(engine.table(VISITS)).arms()
    cap = np.quantile(VISITS["spend"], 0.9, method="inverted_cdf")
    low, high = (
        VISITS["spend"].clip(upper=one).groupby(VISITS["arm"]).mean() for one in (cap, 1.01 * cap)
    )
    assert (low.to_numpy() <= found["mean"]).all()
    assert (found["mean"] <= high.to_numpy()).all()


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda e, o: (e, o.assign(user=o["user"] + 10**6)), "No event follows"),
        (lambda e, o: (e, o.assign(at=o["at"].dt.floor("D"))), "only dates"),
        (lambda e, o: (e.assign(arm=np.resize([*"ab"], len(e))), o), "more than one arm"),
        (
            lambda e, o: (e.assign(at=e["at"].mask((e["arm"] == "b") & (e.index < 300))), o),
            "blank in",
        ),
        (lambda e, o: (e[(e["arm"] == "a") | (e["user"] % 2 == 0)], o), "Sample ratio mismatch"),
        (
            lambda e, o: (e.assign(store=e["arm"] + (e["user"] % 20).astype(str)), o),
            "store repeats",
        ),
    ],
)
def test_health_checks_withhold(engine, change, finding):
    make = partial(of_users, "revenue", window="3d", looks="week", split=[1, 1])
    found = assert_agree(engine, make, *change(EXPOSURES, ORDERS)).summary()
    assert found[0]["decision"] == "withheld"
    assert finding in " ".join(found.alerts)


def test_a_hidden_unit_or_ramp_is_found_beyond_the_sample(engine, monkeypatch):
    monkeypatch.setattr("anyreg.experiment.sql.repeats.SAMPLE_ROWS", 700)
    rng = np.random.default_rng(6)
    user = rng.integers(1500, size=len(VISITS))
    rising = np.linspace(0, 0.8, len(VISITS))
    for rows, finding in [
        (VISITS.assign(user=user), None),
        (VISITS.assign(user=user, arm=user % 2), "column user repeats"),
        (VISITS.assign(arm=VISITS["at"].dt.hour % 2), "hour of at repeats"),
        (VISITS.assign(arm=rng.random(len(VISITS)) < rising), "split changes with at"),
    ]:
        alerts = ar.Experiment("arm", "spend").update(engine.table(rows)).summary().alerts
        assert finding in " ".join(alerts) if finding else not alerts


def test_a_query_replaces_the_last_and_is_saved(engine, tmp_path):
    make = partial(of_users, OF_USERS, looks="day", covariates="country", by="country")
    exposures, orders = engine.table(EXPOSURES), engine.table(ORDERS)
    test = make().update(engine.table(EXPOSURES[:300]), events=orders).save(tmp_path / "state")
    loaded = ar.load(tmp_path / "state")
    assert_same(loaded.path(), test.path())
    assert_same(loaded.segments(), test.segments())
    assert loaded.summary().notes == test.summary().notes
    whole = make().update(EXPOSURES, events=ORDERS)
    assert_same(loaded.update(exposures, events=orders).path(), whole.path())
    with pytest.raises(ar.OptionError, match="began with a Query"):
        loaded.update(EXPOSURES, events=ORDERS)
    with pytest.raises(ar.OptionError, match="began with rows"):
        whole.update(exposures, events=orders)
    with pytest.raises(ar.OptionError, match="each must be a Query"):
        make().update(exposures, events=ORDERS)


@pytest.mark.parametrize("window", ["7d", None])
def test_the_printed_query_runs(engine, window):
    test = of_users(
        ["revenue", "cap(count(), 90%)"], window=window, looks="day", covariates="before"
    )
    exposures, orders = (engine.table(it).table for it in (EXPOSURES, ORDERS))
    cells = engine.run(test.sql(engine.dialect, exposures, events=orders)).query("kept == 1")
    expected = per_user(EXPOSURES, ORDERS, closes=window and 7).groupby("arm")["revenue"]
    sums = cells.filter(regex="^sum_").astype(float).groupby(cells["arm"]).sum()
    np.testing.assert_allclose(sums[["sum_0", "sum_1"]], expected.agg(["size", "sum"]))
