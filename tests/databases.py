"""The engines that the SQL tests run on, each with a way to store a frame.

PostgreSQL and Spark are started here, and only under `make test-engines`.
"""

import glob
import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import anyreg as ar

SERVERS = os.environ.get("ANYREG_TEST_ENGINES", "").split()
_NUMBERS = itertools.count()


class Database:
    def __init__(self, dialect, connection, store, url=None):
        self.dialect, self.connection, self._store, self.url = dialect, connection, store, url

    def table(self, frame, name=None):
        name = name or f"table_{next(_NUMBERS)}"
        self._store(name, frame)
        return ar.Query(self.connection, name)

    def select(self, text):
        return ar.Query(self.connection, text)

    def run(self, text):
        if self.dialect == "spark":
            return self.connection.sql(text).toPandas()
        cursor = self.connection.execute(text)
        names = [column[0] for column in cursor.description or ()]
        return pd.DataFrame(cursor.fetchall() if names else [], columns=names)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@contextmanager
def on_duckdb():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'Europe/Berlin'")

        def store(name, frame):
            connection.from_arrow(arrow(frame)).create(f'"{name}"')

        yield Database("duckdb", connection, store)


@contextmanager
def on_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database(
            "sqlite", connection, lambda name, it: it.to_sql(name, connection, index=False)
        )


@contextmanager
def on_postgres():
    """A server of its own, on a socket in a temporary folder."""
    import psycopg
    from adbc_driver_postgresql import dbapi

    programs = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    user = {"user": "nobody"} if os.getuid() == 0 else {}  # PostgreSQL refuses root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)

        def run(program, *arguments):
            command = [os.path.join(os.path.dirname(programs), program), "-D", f"{folder}/data"]
            subprocess.run([*command, *arguments], check=True, cwd=folder, **user)

        run("initdb", "-A", "trust", "-U", "anyreg", "-E", "UTF8", "--locale=C", "--no-sync")
        options = f"-c listen_addresses='' -c timezone=Europe/Berlin -k {folder}"
        run("pg_ctl", "-l", f"{folder}/log", "-w", "-o", options, "start")
        url = f"postgresql://anyreg@/postgres?host={folder}"
        try:
            with psycopg.connect(url, autocommit=True) as connection:

                def store(name, frame):
                    with dbapi.connect(url, autocommit=True) as own, own.cursor() as cursor:
                        cursor.adbc_ingest(name, arrow(frame))
                    connection.execute("ANALYZE")

                yield Database("postgres", connection, store, url)
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@contextmanager
def on_spark():
    """With executors in processes of their own."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    import pyarrow.parquet as pq
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder:
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.session.timeZone", "Europe/Berlin")
            .config("spark.sql.warehouse.dir", folder)
            # For such small tables, planning and compiling take longer than the work.
            .config("spark.sql.adaptive.enabled", "false")
            .config("spark.sql.constraintPropagation.enabled", "false")
            .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
            .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
            .getOrCreate()
        )

        def store(name, frame):
            path = f"{folder}/{next(_NUMBERS)}.parquet"
            pq.write_table(arrow(frame), path, coerce_timestamps="us")
            session.read.parquet(path).createOrReplaceTempView(f"`{name}`")

        try:
            yield Database("spark", session, store)
        finally:
            session.stop()


@pytest.fixture(scope="session", params=SERVERS or ["duckdb", "sqlite"])
def database(request):
    with globals()[f"on_{request.param}"]() as found:
        yield found


@pytest.fixture
def engine(database):
    """For what engines differ little in, which `make test` leaves to DuckDB."""
    if database.dialect == "sqlite" and not SERVERS:
        pytest.skip("it runs with make test-engines")
    return database


def assert_same(found, expected):
    """Two tables agree to 1e-8."""
    assert len(found) == len(expected)
    for name in expected.to_dicts()[0] if len(expected) else ():
        if np.asarray(expected[name]).dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected[name], 1e-8, 1e-10, err_msg=name)
        else:
            assert list(found[name]) == list(expected[name]), name


def assert_agree(database, make, exposures, events=None):
    """A query gives what the frames give, in every table and sentence. Returns its experiment."""
    if isinstance(events, dict):
        queries = {name: database.table(frame) for name, frame in events.items()}
    else:
        queries = None if events is None else database.table(events)
    found = make().update(database.table(exposures), events=queries)
    expected = make().update(exposures, events=events)
    for name in ("summary", "path", "checks", *["segments"] * bool(found.settings["by"])):
        own, other = getattr(found, name)(), getattr(expected, name)()
        assert_same(own, other)
        assert not set(own.notes) ^ set(other.notes)
    assert found.n == expected.n
    return found
