"""Where engines differ, and what must never happen to the caller's database or password."""

import sqlite3
import sys
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from databases import assert_agree, assert_same
from shop import START, shop

import anyreg as ar
from anyreg.cli import main
from anyreg.experiment.sql.dialects import DIALECTS
from anyreg.experiment.sql.engines import Engine

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "at": START + pd.to_timedelta(np.arange(600) * 10, "min"),
        "arm": RNG.choice(["a", "b"], 600),
        "y": RNG.gamma(2, 1, 600),
        "x": RNG.normal(size=600),
        "k": RNG.integers(1, 4, 600),
    }
)
daily = partial(ar.Experiment, "arm", time="at", looks="day")
EXPOSURES, ORDERS = shop(np.random.default_rng(1), users=600)
FLAGS = "--arm arm --metric revenue --unit user --time at --window 7d --looks day".split()  # noqa: SIM905


def windowed():
    return daily("revenue", unit="user", window="7d")


def test_offsets_keep_their_digits(database):
    rows = ROWS.assign(near=ROWS["y"] + 1e4, far=ROWS["k"] + 1e9, x=ROWS["x"] + 1.7e9, flat=0.1)
    test = daily(["near", "far", "flat"], covariates="x").update(database.table(rows))
    expected = daily(["near", "far", "flat"], covariates="x").update(rows).path()
    # The difference of two means near 1e9 has seven decimals.
    for name in ("lower", "upper"):
        np.testing.assert_allclose(test.path()[name], expected[name], atol=3e-7)
    assert_agree(database, partial(daily, ["near", "k > 0"]), rows)


def test_types_are_cast_first(database):
    rows = ROWS.assign(
        big=ROWS["k"] * 3 * 10**9, single=ROWS["y"].astype(np.float32), flag=ROWS["x"] > 0
    )
    assert_agree(database, partial(daily, ["k / 2", "big", "single", "flag"]), rows)
    source = database.table(ROWS.assign(cents=ROWS["k"] / 100)).table
    query = database.select(f"SELECT t.at, arm, CAST(cents AS DECIMAL(9, 2)) AS y FROM {source} t")
    assert_same(
        daily("y").update(query).path(), daily("y").update(ROWS.assign(y=ROWS["k"] / 100)).path()
    )


def test_null_and_nan_are_blanks_that_no_cap_fills(database):
    nan = "NULL" if database.dialect == "sqlite" else "CAST('NaN' AS FLOAT)"
    y = f"CASE WHEN k = 1 THEN {nan} WHEN x < 1 THEN y END"
    query = database.select(f"SELECT t.at, arm, {y} AS y FROM {database.table(ROWS).table} t")
    rows = ROWS.assign(y=ROWS["y"].where((ROWS["k"] > 1) & (ROWS["x"] < 1)))
    make = partial(daily, ["cap(y, 2)", "minimum(y, 2)", "coalesce(y, 0)"])
    assert_same(make().update(query).path(), make().update(rows).path())


def test_underflow_division_by_zero_and_infinity(database):
    rows = ROWS.assign(y=ROWS["y"].mask(ROWS["k"] == 1, 1e-200), zero=ROWS["k"] - 1)
    assert_agree(database, partial(daily, ["y", "exp(-400 * k) + x"]), rows)
    with pytest.raises(ar.DataError, match=r"no finite value.* of 600 rows"):
        daily("I(y / zero)").update(database.table(rows))
    with pytest.raises(ar.DataError, match="'y' is infinite"):
        daily("y").update(database.table(ROWS.assign(y=ROWS["y"].mask(ROWS["k"] == 1, np.inf))))


def test_many_sums_take_several_queries(database, monkeypatch):
    monkeypatch.setattr("anyreg.experiment.sql.querying.MOST_SUMS", 25)
    metrics = ["y", "y > 1", "y / k", "k + 500", "cap(y, 3)"]
    assert_agree(database, partial(daily, metrics, covariates="x"), ROWS)


@pytest.mark.parametrize("form", ["zoned", "naive", "text"])
def test_a_window_is_hours_across_a_change_of_clocks(database, form):
    """The connections' zone is Berlin, whose clocks go forward on 29 March."""
    shift = pd.Timedelta(days=20, microseconds=999_600)
    exposures, orders = (
        it.assign(at=(it["at"] + shift).dt.tz_localize("UTC")) for it in (EXPOSURES, ORDERS)
    )
    edges = [
        exposures[["user"]].assign(at=exposures["at"] + pd.Timedelta(ends), revenue=5.0)
        for ends in ("167.5h", "168h")
    ]
    orders = pd.concat([orders, *edges])
    expected = windowed().update(exposures, events=orders).path()
    if form == "naive":
        for table in (exposures, orders):
            table["at"] = table["at"].dt.tz_localize(None)
    if form == "text":
        exposures["at"] = exposures["at"].dt.strftime("%Y-%m-%d %H:%M:%S.%fZ")
        orders["at"] = orders["at"].dt.tz_convert("Asia/Kolkata").map(pd.Timestamp.isoformat)
    found = windowed().update(database.table(exposures), events=database.table(orders))
    assert_same(found.path(), expected)


def test_names_and_values_stay_text(database):
    arms = {"a": "it's ${a} 100%", "b": "\\'; DROP TABLE t; -- anyreg_verbatim_0 ?"}
    names = {"y": 'spend "%s" ${b}.x', "arm": "select", "x": "moment"}
    rows = ROWS.assign(arm=ROWS["arm"].map(arms), plan=np.resize([*arms.values(), "é"], 600))
    metrics = [names["y"], f"plan == {arms['a']!r}", f"plan == {arms['b']!r}", "MOMENT"]
    make = partial(ar.Experiment, "select", metrics, arms["a"], time="at", looks="day")
    assert_agree(database, make, rows.rename(columns=names))
    with pytest.raises(ar.DataError, match="no column 'yy'"):
        daily("yy").update(database.table(ROWS, "order"))


def test_ids_join_across_types(database):
    orders = ORDERS.assign(user=ORDERS["user"].astype(str))
    assert_agree(database, windowed, EXPOSURES.assign(user=1.0 * EXPOSURES["user"]), orders)


def test_bad_input_is_named_and_changes_nothing(database):
    table = database.table(ROWS.assign(id=np.arange(600), word="x"))
    test = daily("y").update(table)
    for source, problem in [
        ("absent", "could not run the query"),
        (f"DELETE FROM {table.table}", "only reads"),
        (f"SELECT 1) t; DELETE FROM {table.table}; SELECT * FROM (SELECT 1", "one SELECT"),
        (f"SELECT t.at, arm, word AS y FROM {table.table} t", "does not hold numbers"),
        (f"SELECT t.at, id AS arm, y FROM {table.table} t", "Is it an id"),
    ]:
        with pytest.raises(ar.AnyregError, match=problem):
            test.update(database.select(source))
    assert test.n == test.update(database.select(f"SELECT * FROM {table.table}; -- all")).n == 600
    assert test.update(database.select(f"SELECT * FROM {table.table} WHERE k < 0")).n == 0
    with pytest.raises(ar.FormulaError, match="learns constants"):
        daily("y", covariates="bs(x, df=4)").update(table)


def test_sqlites_stray_text_is_no_zero():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    ROWS.to_sql("t", connection)
    for column, cell in (("y", "1,5"), ("at", "3 March")):
        connection.execute(f"UPDATE t SET {column} = ? WHERE rowid = 9", [cell])
        with pytest.raises(ar.DataError, match=f"{column!r} .* in 1 of 600 rows"):
            daily("y").update(ar.Query(connection, "t"))
        assert connection.in_transaction
        connection.rollback()


def test_postgres_transactions_are_left_as_they_were(database):
    if database.dialect != "postgres":
        pytest.skip("only there does a SELECT open one")
    import psycopg
    from adbc_driver_postgresql import dbapi

    name, expected = database.table(ROWS).table, daily("y").update(ROWS).path()
    database.run("CREATE SEQUENCE counter")
    with psycopg.connect(database.url, row_factory=psycopg.rows.dict_row) as own:
        for rows in (600, 599):
            status = own.info.transaction_status
            assert daily("y").update(ar.Query(own, name)).n == rows
            with pytest.raises(ar.DataError, match="read-only"):
                daily("y").update(
                    ar.Query(own, f"SELECT * FROM {name} WHERE nextval('counter') > 0")
                )
            assert own.info.transaction_status == status
            own.execute(f"DELETE FROM {name} WHERE y = (SELECT MAX(y) FROM {name})")
        own.rollback()
    for autocommit in (False, True):
        with dbapi.connect(database.url, autocommit=autocommit) as own:
            assert_same(daily("y").update(ar.Query(own, name)).path(), expected)
    assert (
        main(["experiment", name, "--arm", "arm", "--metric", "y", "--database", database.url]) == 0
    )


def test_what_comes_back_hardly_grows_with_the_rows(monkeypatch):
    sizes, answer = [], Engine.answer

    def counted(*arguments):
        sizes.append((found := answer(*arguments)).size)
        return found

    monkeypatch.setattr(Engine, "answer", counted)
    with duckdb.connect() as connection:
        for rows in (30_000, 300_000):
            connection.execute(
                f"CREATE OR REPLACE TEMP TABLE t AS SELECT hash(range // 3) % 2 AS arm, "
                f"make_timestamp(range * {10**12 // rows}) AS at, sin(range // 3) AS y "
                f"FROM range({rows})"
            )
            test = daily("y").update(ar.Query(connection, "t"))
            assert test.n == rows
            assert sum(sizes) < 8000
            sizes.clear()
        # Runs of three show in the steps' counts, and are then counted.
        assert_same(test.summary(), daily("y").update(connection.table("t").df()).summary())


def test_many_numeric_times_share_steps(database, monkeypatch):
    monkeypatch.setattr("anyreg.experiment.sql.census.MOST_MOMENTS", 100)
    rows, make = ROWS.assign(at=np.arange(600) / 50), partial(daily, "y")
    found = make().update(database.table(rows)).path()
    assert_same(found, make().update(rows).path())
    assert "summed together" in " ".join(found.notes)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_prints(dialect):
    events = {"orders": "shop.orders", "clicks": "SELECT user, t.at, seconds FROM clicks t"}
    metrics = ["cap(revenue, 99%) / count(clicks)", "log1p(mean(seconds))", "any(plan == '${a}')"]
    text = daily(metrics, unit="user", window="7d").sql(dialect, "exposures", events=events)
    tables = {one.name for one in sqlglot.parse_one(text, dialect).find_all(sqlglot.exp.Table)}
    assert {name for name in tables if "anyreg" not in name} == {"exposures", "orders", "clicks"}
    assert ("${a}" in text) == (dialect not in ("spark", "databricks"))


def test_the_command_reads_a_database_and_keeps_state(tmp_path, capsys):
    path, state = tmp_path / "shop.sqlite", tmp_path / "state"
    with sqlite3.connect(path) as connection:
        EXPOSURES.to_sql("exposures", connection)
        ORDERS.to_sql("orders", connection)
    orders = "SELECT * FROM orders WHERE 'password=hunter2' <> ''"
    command = [
        "experiment",
        "exposures",
        "--events",
        orders,
        *FLAGS,
        "--database",
        f"sqlite:///{path}",
    ]
    assert [main([*command, "--state", str(state)]) for _ in range(2)] == [0, 0]
    assert_same(ar.load(state).path(), windowed().update(EXPOSURES, events=ORDERS).path())
    assert "hunter2" not in repr(ar.load(state)._saved()) + "".join(capsys.readouterr())
    assert main([*command, "--show-sql"]) == 0
    assert len(connection.execute(capsys.readouterr().out).fetchall()) > 14


def test_no_password_reaches_a_message(tmp_path, capsys, monkeypatch):
    command = ["experiment", "exposures", "--events", "orders", *FLAGS, "--database"]
    for url in (
        f"postgresql://me:hunter2@/shop?host={tmp_path}",
        f"postgresql://me:hunter2%zz@/shop?host={tmp_path}",
        f"sqlite:///{tmp_path}/absent?password=hunter2",
        "bigquery://me:hunter2@project",
        "oracle://me:hunter2@shop",
    ):
        assert main([*command, url]) == 2
        assert main([*command, url, "--show-sql"]) == (2 if "oracle" in url else 0)
        assert "hunter2" not in "".join(capsys.readouterr())
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert main([*command, "duckdb:///shop.duckdb"]) == 2
    assert "pip install duckdb" in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ar.OptionError, match=r"anyreg\[sql\]"):
        ar.Query(sqlite3.connect(":memory:"), "t")
