"""Exposures with tables of events, and windows."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate_at_most, ever_misses
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shop import DAY, START, gap, per_user, shop

import anyreg as ar
from anyreg.cli import main

NUMBERS = ("n", "estimate", "lower", "upper", "p_value")
EXPOSURES, ORDERS = shop(np.random.default_rng(0))


def experiment(metrics="revenue", **options):
    return ar.Experiment("arm", metrics, unit="user", time="at", **options)


def assert_same(left, right):
    for name in NUMBERS:
        assert_allclose(left[name], right[name], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("window", "days"),
    [(None, ()), ("7d", (0, 7)), (timedelta(hours=36), (0, 1.5)), ("2d-5d", (2, 5))],
)
def test_the_estimates_are_those_of_pandas(window, days):
    metrics = ["revenue", "count()", "any(revenue > 30)", "observed(max(revenue))"]
    table = experiment(metrics, window=window).update(EXPOSURES, events=ORDERS).summary()
    users = per_user(EXPOSURES, ORDERS, *days)
    expected = users["revenue"], users["orders"], users["largest"] > 30, users["largest"]
    assert_allclose(table["estimate"], [gap(users, one) for one in expected], rtol=1e-9)
    assert list(table["n"]) == [one.count() for one in expected]
    assert not table.alerts


def test_closed_windows_are_rows_that_arrive_as_they_close():
    options = {"covariates": ["before", "country"], "looks": "day"}
    users = per_user(EXPOSURES, ORDERS, 0, 7).assign(at=lambda it: it["at"] + 7 * DAY)
    expected = ar.Experiment("arm", ["revenue", "revenue / orders"], time="at", **options)
    found = experiment(["revenue", "revenue / count()"], window="7d", **options)
    assert_same(found.update(EXPOSURES, events=ORDERS).path(), expected.update(users).path())


@pytest.mark.parametrize("window", [None, "3d"])
def test_two_tables_give_what_one_log_gives(window):
    orders = ORDERS[ORDERS["at"] >= EXPOSURES["at"].min()]
    log = experiment(window=window).update(pd.concat([EXPOSURES, orders]))
    assert_same(experiment(window=window).update(EXPOSURES, events=ORDERS).path(), log.path())


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(
    st.floats(0.1, 20), st.sampled_from([None, "4d"]), st.sampled_from([None, "day"]), st.booleans()
)
def test_batches_and_saving_change_nothing(tmp_path_factory, cut, window, looks, dates):
    tables = [
        one.assign(at=one["at"].dt.floor("D" if dates else "s")) for one in (EXPOSURES, ORDERS)
    ]
    whole = experiment(window=window, looks=looks).update(tables[0], events=tables[1])
    early = [one["at"] < START + cut * DAY for one in (EXPOSURES, ORDERS)]
    parts = experiment(window=window, looks=looks).update(
        tables[0][early[0]], events=tables[1][early[1]]
    )
    parts.save(path := tmp_path_factory.mktemp("states") / "state")
    parts = ar.load(path).update(tables[0][~early[0]], events=tables[1][~early[1]])
    assert_same(parts.path(), whole.path())


def test_a_window_is_half_open_and_closes_by_the_latest_time():
    exposures = {"user": [1, 2, 3], "arm": ["a", "b", "b"], "at": [0, 0, 1]}
    orders = {"user": [1, 1, 2, 2, 3], "at": [0, 7, -1, 6.5, 2], "revenue": [1, 2, 4, 8, 16]}
    test = experiment(window="7d").update(exposures, events=orders)
    assert list(test.arms()["mean"]) == [1, 8]
    assert "Still open: 1." in " ".join(test.summary().notes)
    test.update(events={"user": 9, "at": 8, "revenue": 1})
    assert list(test.arms()["mean"]) == [1, 12]


def test_before_any_window_closes_there_is_nothing_to_decide():
    for looks in (None, "day"):
        test = experiment(window="30d", split=[9, 1], looks=looks).update(EXPOSURES, events=ORDERS)
        assert (test.summary()[0]["n"], test.summary()[0]["upper"]) == (0, np.inf)
        assert "Sample ratio mismatch" in test.summary().alerts[0]
        assert "<html" in test.report()


def test_several_tables_and_a_window_for_each_metric():
    visits = ORDERS[["user", "at"]].sample(frac=0.5, random_state=1)
    window = {"revenue": "2d", "count(visits) > 0": "3d-6d", "max(before)": "1d"}
    test = experiment(list(window), window=window)
    table = test.update(EXPOSURES, events={"orders": ORDERS, "visits": visits}).summary()
    users = per_user(EXPOSURES, ORDERS, 0, 2, longest=6)
    back = per_user(EXPOSURES, pd.concat([ORDERS.loc[visits.index], ORDERS.assign(user=-1)]), 3, 6)
    expected = (
        gap(users, users["revenue"]),
        gap(back, back["orders"] > 0),
        gap(users, users["before"]),
    )
    assert_allclose(table["estimate"], expected)


def test_planned_ends():
    by_date = experiment(window="7d", looks="day", stop_at="14d").update(EXPOSURES, events=ORDERS)
    users = per_user(EXPOSURES, ORDERS, 0, 7)
    by_count = experiment(window="7d", stop_at=500).update(EXPOSURES, events=ORDERS)
    for test, counted in [(by_date, users[users["at"] < START + 7 * DAY]), (by_count, users[:500])]:
        assert test.summary()[0]["estimate"] == pytest.approx(gap(counted, counted["revenue"]))
        assert "final" in test.summary().notes[0]


def test_bringing_purchases_forward_does_not_win():
    exposures, orders = shop(np.random.default_rng(1), 20_000, entry=14, days=14, hurry=6)
    with_window, without = (
        experiment(window=window, looks="day").update(exposures, events=orders).summary()
        for window in ("7d", None)
    )
    assert (with_window[0]["decision"], without[0]["decision"]) == ("continue", "better")
    assert "brings events forward" in " ".join(without.notes)


@pytest.mark.simulation
def test_error_rate_and_power():
    rng = np.random.default_rng(2)

    def path(lift):
        exposures, orders = shop(rng, 2000, lift=lift, hurry=3)
        return experiment(window="7d", looks="day").update(exposures, events=orders).path()

    assert_rate_at_most([ever_misses(path(0), 0) for _ in range(400)], 0.05)
    assert np.mean(["better" in path(0.3)["decision"] for _ in range(50)]) > 0.8


@pytest.mark.parametrize(
    ("orders", "finding"),
    [
        (ORDERS.assign(user="u" + ORDERS["user"].astype(str)), "No event follows"),
        (ORDERS.assign(at=ORDERS["at"].dt.date), "only dates"),
        (ORDERS.assign(revenue=np.nan), "No event follows"),
        (ORDERS[:0], "has no rows"),
        (ORDERS.assign(user=ORDERS["user"].map("{:04}".format)), "leading zeros"),
        (ORDERS[ORDERS["at"] < START + 4 * DAY], "ends on 2026-03-05"),
        (
            pd.concat(
                [ORDERS[ORDERS["at"] < START + 15 * DAY], ORDERS[:1].assign(at=START + 999 * DAY)]
            ),
            "close every window",
        ),
        (ORDERS.assign(at=ORDERS["at"].dt.tz_localize("Asia/Tokyo")), "time zone only"),
    ],
)
def test_tables_that_do_not_fit_each_other_withhold_the_decision(orders, finding):
    table = experiment(window="7d").update(EXPOSURES, events=orders).summary()
    assert table[0]["decision"] == "withheld"
    assert finding in table.alerts[0]


def test_each_table_is_checked_and_clean_ones_pass():
    options = {"guardrails": "count(errors)", "lower_is_better": "count(errors)", "window": "7d"}
    errors = ORDERS[["user", "at"]]
    for table, withheld in [(errors.assign(user=-errors["user"] - 1), True), (errors[:0], False)]:
        test = experiment(**options).update(EXPOSURES, events={"orders": ORDERS, "errors": table})
        assert list(test.summary()["decision"] == "withheld") == [False, withheld]
    utc, local = (one.assign(at=one["at"].dt.tz_localize("UTC")) for one in (ORDERS, EXPOSURES))
    local["at"] = local["at"].dt.tz_convert("Asia/Tokyo")
    assert not experiment(window="7d").update(local, events=utc).summary().alerts


def test_windows_that_could_never_close_are_refused():
    with pytest.raises(ar.OptionError, match="No window would close"):
        experiment(window="7d", looks="day", stop_at="7d")
    seconds = [one.assign(at=one["at"].astype("int64") // 10**6) for one in (EXPOSURES, ORDERS)]
    with pytest.raises(ar.DataError, match="count days"):
        experiment(window="7d").update(seconds[0], events=seconds[1])


@pytest.mark.parametrize(
    ("metric", "events", "message"),
    [
        ("revenu", ORDERS, "No table has a column 'revenu'.*revenue"),
        ("revenue", [ORDERS, ORDERS], "could be of the tables"),
        ("count()", {"a": ORDERS, "b": ORDERS}, r"count\(orders\)"),
        ("sum(revenue * before)", ORDERS, "different tables"),
        ("revenue", ORDERS.rename(columns={"at": "when"}), "'events'.*no column 'at'"),
        ("revenue", ORDERS.assign(at=1.0), "dates in every table"),
        ("revenue", ORDERS.assign(revenue="much"), "'events'.*'much'"),
    ],
)
def test_bad_events_are_refused_and_nothing_is_kept(metric, events, message):
    test = experiment(metric, window="7d")
    with pytest.raises(ar.AnyregError, match=message):
        test.update(EXPOSURES, events=events)
    assert test.n == 0


@pytest.mark.parametrize("window", [None, "7d"])
def test_events_that_come_again_are_refused(window):
    test = experiment(window=window).update(EXPOSURES, events=ORDERS)
    with pytest.raises(ar.DataError, match="in time order"):
        test.update(events=ORDERS)


@pytest.mark.parametrize("window", [7, "7", "0d", "7 months", "14d-7d", "-1d", {"other": "7d"}, {}])
def test_what_is_no_window_is_refused(window):
    with pytest.raises(ar.OptionError, match=r"window|metric"):
        experiment(window=window)


def test_the_command_counts_each_tables_rows_once(tmp_path, capsys):
    names = [str(tmp_path / name) for name in ("exposures.csv", "orders.csv", "state")]
    command = f"experiment {names[0]} --events {names[1]} --window 7d --arm arm --metric revenue"
    command += f" --unit user --time at --looks day --state {names[2]}"
    for days in (10, 10, 30):
        for table, name in zip((EXPOSURES, ORDERS), names, strict=False):
            # The orders' export lags by an hour.
            own = table[table["at"] < START + (days - (table is ORDERS) / 24) * DAY]
            own.sort_values(["at", "user"]).to_csv(name, index=False)
        assert main(command.split()) == 0
    assert "added in Python" not in capsys.readouterr().err
    whole = experiment(window="7d", looks="day").update(EXPOSURES, events=ORDERS)
    assert_same(ar.load(names[2]).path(), whole.path())
