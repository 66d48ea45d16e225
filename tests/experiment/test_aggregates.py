"""Experiments from counts, means and variances."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate_at_most, ever_misses
from numpy.testing import assert_allclose
from scipy.stats import norm

import anyreg as ar
from anyreg.cli import main

COLUMNS = {"count": "n", "mean": "mean", "variance": "var"}


def new_users(rng, days=20, daily=400, effect=0.0, share=lambda day: 0.5):
    day = np.repeat(np.arange(days), rng.poisson(daily, days))
    treated = rng.random(len(day)) < share(day)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2026-03-01") + pd.to_timedelta(day, "D"),
            "arm": np.where(treated, "b", "a"),
            "spend": rng.exponential(1 + effect * treated) * (1 + day / 10),
            "bought": rng.random(len(day)) < 0.1,
        }
    )


def daily(rows, metric="spend"):
    return (
        rows.groupby(["day", "arm"])[metric]
        .agg(n="size", mean="mean", var="var", total="sum")
        .reset_index()
    )


def cumulative(rows):
    so_far = (rows[rows["day"] <= day].assign(day=day) for day in rows["day"].unique())
    return daily(pd.concat(so_far))


def run(table, metrics="spend", columns=COLUMNS, cumulative=None, **options):
    test = ar.Experiment("arm", metrics, time="day", **options)
    return test.update(ar.Aggregates(table, cumulative=cumulative, **columns))


ROWS = new_users(np.random.default_rng(0))


@pytest.mark.parametrize("share", [lambda day: 0.5, lambda day: np.where(day < 9, 0.1, 0.5)])
def test_daily_aggregates_give_what_their_rows_give(share):
    rows = new_users(np.random.default_rng(1), share=share)
    spent, converted = (
        ar.Experiment("arm", name, time="day", looks="day").update(rows).path()
        for name in ("spend", "bought")
    )
    spend = run(daily(rows), looks="day").path()
    bought = run(
        daily(rows, "bought"), "bought", {"count": "n", "total": "total"}, looks="day"
    ).path()
    for name in ("n", "estimate", "lower", "upper"):
        assert_allclose(bought[name], converted[name], rtol=1e-9)
    assert_allclose(spend["estimate"], spent["estimate"], rtol=1e-9)
    assert spend["upper"][-1] == pytest.approx(spent["upper"][-1], abs=0.005)
    assert "cannot feed the guards" in " ".join(spend.notes)


def test_cumulative_looks_are_each_paid_for():
    row = run(cumulative(ROWS), cumulative=True, looks="day").summary()[0]
    last = cumulative(ROWS)[-2:]
    spent = [0.05 / (1 + (15 / look) ** 1.7) for look in (19, 20)]
    half = norm.isf((spent[1] - spent[0]) / 2) * np.sqrt(np.sum(last["var"] / last["n"]))
    assert row["estimate"] == pytest.approx(last["mean"].diff().iloc[-1])
    assert row["upper"] - row["estimate"] == pytest.approx(half, rel=0.005)


def test_several_metrics_later_rows_and_a_saved_state(tmp_path):
    table = pd.concat([daily(ROWS, name).assign(what=name) for name in ("spend", "bought")])
    columns = COLUMNS | {"metric": "what"}
    whole = run(table, ["bought", "spend"], columns, looks="day").path()
    restated = table[table["day"] < "2026-03-12"].assign(mean=0.5)
    run(restated, ["bought", "spend"], columns, looks="day").save(tmp_path / "state")
    test = ar.load(tmp_path / "state").update(ar.Aggregates(table[::-1], **columns))
    assert_allclose(test.path()["upper"], whole["upper"])
    assert_allclose(whole["estimate"][1::2], run(daily(ROWS), looks="day").path()["estimate"])


def test_a_cumulative_look_that_lacks_a_cell_waits():
    table = cumulative(ROWS)
    gaps = table.assign(var=table["var"].mask(table.index.isin([0, 1, 10, 39]))).drop(index=20)
    path, whole = (run(one, cumulative=True).path() for one in (gaps, table))
    expected = whole["estimate"][[1, 2, 3, 4, 4, *range(6, 10), 9, *range(11, 19), 18]]
    assert_allclose(path["estimate"][1:], expected)
    assert "An earlier time stands" in " ".join(path.notes)


def test_doubts():
    unsaid = run(cumulative(ROWS)).summary()
    assert (unsaid[0]["decision"], "cumulative=True" in unsaid.alerts[0]) == ("withheld", True)
    assert not run(cumulative(ROWS), cumulative=False).summary().alerts
    ramp = cumulative(new_users(np.random.default_rng(2), share=lambda day: 0.1 + 0.4 * (day > 9)))
    assert "changed over time" in run(ramp, cumulative=True).summary().alerts[0]
    assert not run(ramp, cumulative=True, pooled=True).summary().alerts
    assert "Sample ratio" in run(daily(ROWS), split=[2, 1]).summary().alerts[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda it: it.assign(n=it["n"] + 0.5), {}, "no count"),
        (lambda it: it.assign(var=-1), {}, "no variance"),
        (lambda it: it.assign(var=np.nan), {}, "every time's is needed"),
        (lambda it: it.assign(mean=np.nan), {}, "write 0"),
        (lambda it: pd.concat([it, it]), {}, "one time, arm and metric"),
        (lambda it: it, {"columns": {"count": "n", "mean": "mean"}}, "not yes or no"),
        (lambda it: it, {"cumulative": True}, "not cumulative"),
        (lambda it: it, {"metrics": ["a", "b"]}, "several metrics"),
        (lambda it: it, {"covariates": "x"}, "needs rows"),
    ],
)
def test_bad_aggregates_are_refused(change, options, message):
    with pytest.raises(ar.AnyregError, match=message):
        run(change(daily(ROWS)), **options)


def test_rows_and_aggregates_do_not_mix():
    with pytest.raises(ar.OptionError, match="began with Aggregates"):
        run(daily(ROWS)).update(ROWS)


def returning_users(rng, users=600, days=20):
    """Cumulative aggregates of totals that keep changing."""
    entered = np.arange(days)[:, None] >= rng.integers(days // 2, size=users)
    totals = np.cumsum(
        entered * rng.exponential(rng.exponential(size=users), (days, users)), axis=0
    )
    day, user = np.nonzero(entered)
    arm = rng.choice(["a", "b"], users)[user]
    return daily(pd.DataFrame({"day": day, "arm": arm, "spend": totals[day, user]}))


@pytest.mark.simulation
@pytest.mark.parametrize("looks", [None, "day"])
def test_error_rate_and_power(looks):
    rng = np.random.default_rng(3)
    for draw, kind in [
        (lambda: daily(new_users(rng)), False),
        (lambda: returning_users(rng), True),
    ]:
        paths = [run(draw(), cumulative=kind, looks=looks).path() for _ in range(400)]
        assert_rate_at_most([ever_misses(path, 0) for path in paths], 0.05)
    found = [run(daily(new_users(rng, effect=0.13)), looks=looks).path() for _ in range(50)]
    assert np.mean(["better" in path["decision"] for path in found]) > 0.8


def test_the_command_takes_the_same_file_day_after_day(tmp_path, capsys):
    command = f"experiment {tmp_path}/days.csv --arm arm --time day --metric spend --count n"
    command += f" --mean mean --variance var --cumulative --state {tmp_path}/state"
    for rows in (20, 40, 40):
        cumulative(ROWS)[:rows].to_csv(tmp_path / "days.csv", index=False)
        assert main(command.split()) == 0
    assert not capsys.readouterr().err
    expected = run(cumulative(ROWS), cumulative=True).path()
    assert_allclose(ar.load(tmp_path / "state").path()["upper"], expected["upper"])
