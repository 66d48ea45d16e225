"""All 14 daily looks in DuckDB beside tea-tasting's one look, and the client's memory."""

import sys
import tracemalloc

import duckdb
import tea_tasting as tt
from timing import compare

import anyreg as ar

USERS = int(float(sys.argv[1])) if sys.argv[1:] else 2_000_000
METRICS = ["revenue", "orders", "sessions"]
TABLES = """
CREATE OR REPLACE TABLE users AS SELECT
    range AS user_id, (random() < 0.5)::INT AS arm,
    TIMESTAMP '2026-03-02' + to_microseconds((range * 14 * 86400e6 // {users})::BIGINT) AS seen,
    earlier, earlier * random() AS revenue,
    floor(-ln(1 - random()))::INT AS orders, 1 + floor(-3 * ln(1 - random()))::INT AS sessions
FROM (SELECT range, -10 * ln(1 - random()) AS earlier FROM range({users}));
CREATE OR REPLACE TABLE exposures AS SELECT user_id, arm, seen, earlier FROM users;
CREATE OR REPLACE TABLE events AS SELECT
    floor(random() * {users})::BIGINT AS user_id,
    TIMESTAMP '2026-03-02' + to_microseconds((range * 21.1 * 86400e6 // {users} // 2)::BIGINT)
        AS seen,
    30 * random() AS revenue, (random() < 0.3)::INT AS orders, 1 AS sessions
FROM range(2 * {users});
"""
# tea-tasting takes a row for each user, so the join is its caller's.
JOINED = """
CREATE VIEW joined AS
WITH first AS (
    SELECT user_id, min(seen) AS began, arg_min(arm, seen) AS arm, arg_min(earlier, seen) AS earlier
    FROM exposures GROUP BY user_id
), totals AS (
    SELECT user_id, sum(revenue) AS revenue, sum(orders) AS orders, sum(sessions) AS sessions
    FROM events JOIN first USING (user_id)
    WHERE seen >= began AND seen < began + INTERVAL 168 HOUR GROUP BY user_id
)
SELECT arm, earlier, coalesce(revenue, 0) AS revenue, coalesce(orders, 0)::DOUBLE AS orders,
    coalesce(sessions, 0)::DOUBLE AS sessions
FROM first LEFT JOIN totals USING (user_id)
"""


def ours(table, events=None, **options):
    test = ar.Experiment("arm", METRICS, covariates="earlier", time="seen", looks="day", **options)
    test.update(ar.Query(connection, table), events=events and ar.Query(connection, events))
    path = test.path()
    assert len(path) == 14 * len(METRICS), len(path)


def theirs(table):
    metrics = {name: tt.Mean(name, "earlier") for name in METRICS}
    tt.Experiment(metrics, variant="arm").analyze(connection.sql(f"FROM {table}"))


connection = duckdb.connect()
connection.execute("SELECT setseed(0)")
connection.execute(TABLES.format(users=USERS) + JOINED)
print(f"| {USERS:,} users | anyreg, 14 looks | tea-tasting, one look | Ratio |\n|---|---|---|---|")
compare("A row for each user", lambda: ours("users"), lambda: theirs("users"))
compare("The same, with `unit`", lambda: ours("users", unit="user_id"), lambda: theirs("users"))
compare(
    "Exposures, events and a window of 7 days",
    lambda: ours("exposures", "events", unit="user_id", window="7d"),
    lambda: theirs("joined"),
)

print("\n| Users | The client's peak memory, without DuckDB's own |\n|---|---|")
for users in (USERS // 10, USERS, 5 * USERS):
    connection.execute(TABLES.format(users=users))
    tracemalloc.start()
    ours("exposures", "events", unit="user_id", window="7d")
    print(f"| {users:,} | {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB |", flush=True)
    tracemalloc.stop()
