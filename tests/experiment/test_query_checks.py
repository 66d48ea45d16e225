"""Tables of events that do not fit the exposures: a query doubts and refuses what frames do."""

import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest
from databases import assert_agree, assert_same
from shop import START, shop

import anyreg as ar

DAY = pd.Timedelta(days=1)
EXPOSURES, ORDERS = shop(np.random.default_rng(1), users=600)
PADDED = ORDERS.assign(user=ORDERS["user"].map("{:03}".format))


def experiment(metrics="revenue", **options):
    options = {"unit": "user", "time": "at", "window": "7d", "looks": "day"} | options
    return ar.Experiment("arm", metrics, **options)


def alerts(database, exposures, orders, make=experiment):
    """Which are those of frames."""
    found = assert_agree(database, make, exposures, orders).summary().alerts
    assert found == make().update(exposures, events=orders).summary().alerts
    return " ".join(found)


@pytest.mark.parametrize(
    ("orders", "finding"),
    [
        (ORDERS.assign(user="u" + ORDERS["user"].astype(str)), "No event follows"),
        (ORDERS.assign(revenue=np.nan), "No event follows"),
        (PADDED, "leading zeros"),
        (ORDERS[ORDERS["at"] < START + 4 * DAY], "ends on 2026-03-05"),
        (
            pd.concat(
                [ORDERS[ORDERS["at"] < START + 15 * DAY], ORDERS[:1].assign(at=START + 999 * DAY)]
            ),
            "close every window",
        ),
    ],
)
def test_events_that_do_not_fit_are_doubted(database, orders, finding):
    assert finding in alerts(database, EXPOSURES, orders)


def test_each_table_is_checked_while_totals_change(database):
    errors = ORDERS[["user", "at"]].assign(user=-ORDERS["user"] - 1)
    make = partial(experiment, ["revenue", "count(errors)"], window=None)
    found = alerts(database, EXPOSURES, {"orders": ORDERS, "errors": errors}, make)
    assert "for count(errors)" in found
    assert "for revenue" not in found


def test_doubts_are_saved(database, tmp_path):
    exposures = EXPOSURES.assign(
        user=EXPOSURES["user"].map("u{}".format), at=EXPOSURES["at"].dt.tz_localize("Asia/Tokyo")
    )
    orders = ORDERS.assign(user=ORDERS["user"].map("U{} ".format))[ORDERS["at"] < START + 4 * DAY]
    test = experiment().update(database.table(exposures), events=database.table(orders))
    test.save(tmp_path / "state")
    found = ar.load(tmp_path / "state").summary().alerts
    assert found == test.summary().alerts
    for finding in ("but for case", "No event follows", "zone only in the exposures", "ends on"):
        assert finding in " ".join(found)


@pytest.mark.parametrize(
    ("ending", "doubted"), [("", False), ("Z", False), ("+00:00", False), ("-01:00", True)]
)
def test_text_in_utc_may_stand_beside_times_with_no_zone(database, ending, doubted):
    orders = ORDERS.assign(at=ORDERS["at"].dt.strftime(f"%Y-%m-%d %H:%M:%S{ending}"))
    test = experiment().update(database.table(EXPOSURES), events=database.table(orders))
    assert test.summary().alerts == experiment().update(EXPOSURES, events=orders).summary().alerts
    assert ("time zone only" in str(test.summary().alerts)) == doubted


def test_seconds_are_not_taken_for_days(database):
    exposures, orders = (
        database.table(one.assign(at=(one["at"] - pd.Timestamp(0)).dt.total_seconds()))
        for one in (EXPOSURES, ORDERS)
    )
    with pytest.raises(ar.DataError, match="count days"):
        experiment(looks=None).update(exposures, events=orders)


@pytest.mark.parametrize(("kind", "start"), [(np.float64, 2**56), (np.float32, 2**25)])
def test_ids_that_a_float_has_rounded_are_refused(database, kind, start):
    if kind is np.float32 and database.dialect == "sqlite":
        pytest.skip("it has only doubles")
    exposures, orders = (one.assign(user=7 * one["user"] + start) for one in (EXPOSURES, ORDERS))
    whole = database.table(exposures)
    with pytest.raises(ar.DataError, match=r"'events'.*'user' is too large a float"):
        experiment().update(whole, events=database.table(orders.astype({"user": kind})))
    assert not alerts(database, exposures, orders)


@pytest.mark.parametrize("own", [int, float, str])
@pytest.mark.parametrize("form", ["{}.0", "{}.00", "float"])
def test_a_whole_number_is_one_id_however_it_is_written(database, own, form):
    users = ORDERS["user"].mask(ORDERS.index % 9 == 0, -1)
    written = users.astype(float) if form == "float" else users.map(form.format)
    orders = ORDERS.assign(user=written.mask(users < 0, 10.25 if form == "float" else "10.50"))
    assert not alerts(database, EXPOSURES.astype({"user": own}), orders)


def test_sqlite_joins_floats_to_whole_numbers_with_an_index():
    def thousands_of_steps(kind):
        steps = []
        with closing(sqlite3.connect(":memory:")) as connection:
            EXPOSURES.to_sql("exposures", connection)
            ORDERS.astype({"user": kind}).to_sql("orders", connection)
            connection.set_progress_handler(lambda: steps.append(1), 1000)
            exposures, orders = (ar.Query(connection, name) for name in ("exposures", "orders"))
            experiment().update(exposures, events=orders)
        return len(steps)

    assert thousands_of_steps(float) < 1.5 * thousands_of_steps(int)


def test_yes_and_no_are_numbers(database):
    words = np.resize(["yes", "No", " TRUE", "n", "0", "NA", "", None], len(ORDERS))
    orders = ORDERS.assign(ok=words)
    assert not alerts(database, EXPOSURES, orders, partial(experiment, ["any(ok)", "mean(ok)"]))
    rows = EXPOSURES.drop(columns="user").assign(ok=np.resize(words, len(EXPOSURES)))
    assert_agree(database, partial(experiment, "ok", unit=None, window=None), rows)
    rows.loc[rows.index[5], "ok"] = "maybe"
    with pytest.raises(ar.DataError, match="neither yes nor no in 1 of"):
        experiment("ok", unit=None, window=None).update(database.table(rows))


@pytest.mark.parametrize("window", ["7d", None])
def test_a_table_may_be_empty(database, window):
    make = partial(experiment, window=window)
    full = database.table(EXPOSURES), database.table(ORDERS)
    empty = [database.select(f"SELECT * FROM {one.table} WHERE 1 = 0") for one in full]
    found = make().update(full[0], events=empty[1]).summary()
    assert_same(found, make().update(EXPOSURES, events=ORDERS[:0]).summary())
    assert "has no rows" in found.alerts[0]
    assert make().update(empty[0], events=full[1]).n == 0


@pytest.mark.parametrize("seconds", ["%S", "%S.%f"])
def test_each_spelling_of_a_zone_is_read(database, seconds):
    hours = {"+00": 0, "+0000": 0, " UTC": 0, "-03": -3, "+0530": 5.5, "+02:00": 2}
    endings = pd.Series(np.resize(list(hours), len(ORDERS)), ORDERS.index)
    instants = ORDERS["at"].dt.floor("us" if "f" in seconds else "s")
    local = instants + pd.to_timedelta(endings.map(hours), "h")
    orders = ORDERS.assign(at=local.dt.strftime(f"%Y-%m-%d %H:%M:{seconds}") + endings)
    exposures = EXPOSURES.assign(at=EXPOSURES["at"].dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ"))
    found = experiment().update(database.table(exposures), events=database.table(orders))
    expected = experiment().update(EXPOSURES, events=ORDERS.assign(at=instants))
    assert_same(found.path(), expected.path())


def test_measurements_are_not_searched_for_a_hidden_unit(database):
    """Though the few whole numbers among them each keep to one arm."""
    rng = np.random.default_rng(2)
    users = rng.integers(100, size=3000)
    rows = pd.DataFrame({"arm": np.where(users % 2, "a", "b"), "y": rng.normal(size=3000)})
    for fractions, withheld in [
        (0.8 * rng.random(3000) * (rows.index % 4 > 0), False),
        (0.0, True),
    ]:
        test = ar.Experiment("arm", "y").update(database.table(rows.assign(x=users + fractions)))
        expected = ar.Experiment("arm", "y").update(rows.assign(x=users + fractions))
        assert bool(test.summary().alerts) == bool(expected.summary().alerts) == withheld
