"""Rows that repeat what fixes their arm give no verdict until that is settled."""

import numpy as np
import pandas as pd
import pytest
from experiment.exports import arms, assert_withheld, summary

import anyreg as ar


def visits(seed, users=400, n=8000):
    rng, _, data = arms(seed, users)
    data = data.assign(visitor=np.arange(users), y=rng.normal(size=users))
    rows = data.iloc[rng.integers(users, size=n)]
    return rows.assign(
        y=rows.y + rng.normal(size=n), visit=np.arange(n) // 2 * users + rows.visitor
    )


def test_repeated_users_never_reach_a_decision_until_it_is_settled():
    for seed in range(10):
        assert_withheld(summary(visits(seed)), "give visitor as unit", "independent")
    data = visits(0)
    assert not summary(data, "mean(y)", unit="visitor").alerts
    assert not summary(data, independent=True).alerts
    assert not ar.Experiment("arm", "y").update(data).declare(independent=True).summary().alerts


def test_a_unit_finer_than_what_was_randomised_is_withheld():
    assert_withheld(summary(visits(1), unit="visit"), "several units", "visitor")


def test_users_who_recur_only_across_saved_days(tmp_path):
    rng, _, users = arms(2, 500)
    ar.Experiment("arm", "y").save(path := tmp_path / "state")
    for day in range(3):
        test = (
            ar.load(path).update(users.assign(user=users.index, y=rng.normal(size=500))).save(path)
        )
        assert (test.summary()[0]["decision"] == "withheld") == (day > 0)


@pytest.mark.parametrize("time", ["at", None])
def test_a_switchback_by_the_hour(time):
    rng, _, hours = arms(3, 100)
    seconds = np.sort(rng.integers(100 * 3600, size=5000))
    data = hours.iloc[seconds // 3600].assign(
        at=pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")
    )
    assert_withheld(summary(data.assign(y=rng.normal(size=5000)), time=time), "The hour of at")
