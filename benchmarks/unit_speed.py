"""Experiments with `unit` and `time`, beside DuckDB's group-by of one look at the same file.

python benchmarks/unit_speed.py [ROWS] [CASE ...]. Each side runs in a process of its own, on one
thread, and is timed in CPU seconds after its imports.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DAY = 86_400 * 10**6
METRICS = ["revenue", "clicks", "any(revenue > 0)"]


class Case(NamedTuple):
    ids: str = "integer"
    rows_a_user: int = 5
    in_order: bool = True
    looks: str | None = "day"
    events: bool = False
    window: str | None = None
    form: str = "parquet"


CASES = {
    "integers": Case(),
    "default-looks": Case(looks=None),
    "one-row": Case(rows_a_user=1),
    "ten-rows": Case(rows_a_user=10),
    "text": Case("text"),
    "uuids": Case("uuid"),
    "unsorted": Case(in_order=False),
    "unsorted-uuids": Case("uuid", in_order=False),
    "events": Case(events=True),
    "unsorted-events": Case("text", in_order=False, events=True),
    "window": Case(events=True, window="7d"),
    "csv": Case("text", form="csv"),
    "pandas": Case("text", form="pandas"),
    "polars": Case("text", form="polars"),
}


def paths(case, folder):
    name = f"{case.ids}-{case.rows_a_user}-{case.in_order}-{case.events}"
    suffix = "csv" if case.form == "csv" else "parquet"
    return [f"{folder}/{name}-{table}.{suffix}" for table in ("rows", "events")[: 1 + case.events]]


def write(case, folder, rows):
    """Users arrive over 14 days, and come back at random times until the end."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv, parquet

    rng, users = np.random.default_rng(0), rows // case.rows_a_user
    ids = pa.array(rng.choice(50 * users, users, replace=False))
    if case.ids == "text":
        ids = pc.binary_join_element_wise("user", ids.cast(pa.string()), "_")
    elif case.ids == "uuid":
        digits = np.frombuffer(rng.bytes(16 * users).hex().encode(), np.uint8).reshape(users, 32)
        ids = pa.array(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel())
        ids = ids.cast(pa.string())
    arms = pa.array(["control", "treatment"]).take(rng.integers(2, size=users))
    before, start = rng.gamma(2, 5, users).round(2), rng.uniform(0, 14 * DAY, users)
    user = np.append(np.arange(users), rng.integers(users, size=rows - users))
    times = np.append(start, rng.uniform(start[user[users:]], 14 * DAY)).astype(np.int64)
    times = np.datetime64("2026-03-02", "us") + times
    tables = [(np.arange(rows), None)]
    if case.events:
        tables = [(np.arange(users), ["arm", "before"]), (np.arange(users, rows), METRICS[:2])]
    for path, (own, columns) in zip(paths(case, folder), tables, strict=True):
        own = own[np.argsort(times[own])] if case.in_order else rng.permutation(own)
        who, bought = user[own], rng.random(len(own)) < 0.1
        table = pa.table(
            {
                "user": ids.take(who),
                "time": times[own],
                "arm": arms.take(who),
                "before": before[who],
                "revenue": (bought * rng.exponential(before[who] + 5)).round(2),
                "clicks": rng.poisson(2, len(own)),
            }
        )
        table = table.select(["user", "time", *columns]) if columns else table
        (csv.write_csv if case.form == "csv" else parquet.write_table)(table, path)


def tables(case, folder):
    if case.form == "pandas":
        import pandas as pd

        return list(map(pd.read_parquet, paths(case, folder)))
    if case.form == "polars":
        import polars as pl

        return list(map(pl.read_parquet, paths(case, folder)))
    return paths(case, folder)


def ours(case, folder):
    import pyarrow as pa

    import anyreg as ar

    pa.set_cpu_count(1)
    options = {"covariates": "before", "unit": "user", "time": "time", "looks": case.looks}

    def run(rows, events=None):
        test = ar.Experiment("arm", METRICS, window=case.window, **options)
        test.update(rows, events=events).summary()
        return test

    def means(test):
        return [row["mean"] for row in test.arms() if row["metric"] == "revenue"]

    return run, means


def duckdb(case, folder):
    """Each arm's count, means and covariances of the users' totals, at the end alone."""
    import duckdb

    connection = duckdb.connect(config={"threads": 1})
    totals = (
        "coalesce(sum(revenue), 0) a, coalesce(sum(clicks), 0) b, "
        "coalesce(max((revenue > 0)::int), 0) c"
    )
    units = f"select arg_min(arm, time) arm, arg_min(before, time) x, {totals} from r group by user"
    if case.events:
        closes = f"and e.time < start + interval '{case.window}'" if case.window else ""
        closed = f"where start + interval '{case.window}' <= (select max(time) from e)"
        units = (
            f"select any_value(arm) arm, any_value(x) x, {totals} from (select user, min(time) "
            "as start, arg_min(arm, time) arm, arg_min(before, time) x from r group by user) u "
            f"left join e on u.user = e.user and e.time >= start {closes} "
            f"{closed if case.window else ''} group by u.user"
        )
    sums = ", ".join(f"avg({y}), var_samp({y}), covar_samp({y}, x)" for y in "abcx")

    def run(*given):
        for name, table in zip("re", given, strict=False):
            if isinstance(table, str):
                connection.execute(f"create or replace view {name} as from '{table}'")
            else:
                connection.register(name, table)
        query = f"select {sums}, count(*) from ({units}) group by arm order by arm"
        return connection.execute(query).fetchall()

    return run, lambda rows: [row[0] for row in rows]


def measure(side, case, folder):
    run, means = side(case, folder)
    run(*tables(case, f"{folder}/small"))  # for the imports
    given = tables(case, folder)
    start = time.process_time()
    result = run(*given)
    seconds = time.process_time() - start
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(json.dumps([seconds, peak, means(result)]))


def in_process(*arguments):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    command = [sys.executable, __file__, "--step", *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | threads)


def main(rows="2e6", *names):
    print(f"{'case':16}{'seconds':>9}{'DuckDB':>9}{'ratio':>7}{'MB':>7}{'DuckDB':>8}")
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            in_process("write", name, folder, int(float(rows)))
            (own, peak, means), (peer, peer_peak, peer_means) = (
                json.loads(in_process(side, name, folder)) for side in ("ours", "duckdb")
            )
        if any(abs(a / b - 1) > 1e-9 for a, b in zip(means, peer_means, strict=True)):
            raise SystemExit(f"{name}: the arms' means differ: {means} and {peer_means}")
        print(
            f"{name:16}{own:9.2f}{peer:9.2f}{own / peer:7.1f}{peak:7.0f}{peer_peak:8.0f}",
            flush=True,
        )


def step(action, name, folder, rows=None):
    if action != "write":
        measure({"ours": ours, "duckdb": duckdb}[action], CASES[name], folder)
        return
    os.makedirs(f"{folder}/small", exist_ok=True)
    write(CASES[name], f"{folder}/small", 1000)
    write(CASES[name], folder, int(rows))


if __name__ == "__main__":
    step(*sys.argv[2:]) if sys.argv[1:2] == ["--step"] else main(*sys.argv[1:])
