"""Metrics of units, against pandas."""

import numpy as np
import pandas as pd
import pytest
from experiment.exports import arms, assert_withheld, gap, summary
from hypothesis import given, settings
from hypothesis import strategies as st

import anyreg as ar


def events(seed=0, users=600):
    """An exposure for each user, and then rows with no arm for some."""
    rng, new, exposures = arms(seed, users)
    user = rng.permutation(np.repeat(np.arange(users), rng.poisson(0.8 + 0.8 * new)))
    n = len(user)
    later = pd.DataFrame(
        {
            "user": user,
            "spend": rng.choice([np.nan, 0, 5, 9.5, 30], n),
            "refund": rng.choice([np.nan, 1.0], n),
            "page": rng.choice(["cart", "home"], n),
        }
    )
    exposures = exposures.assign(user=np.arange(users), age=rng.normal(40, 9, users))
    return new, pd.concat([exposures, later], ignore_index=True)


def oracles(data):
    by = data.assign(buys=data.spend > 0, cart=data.page == "cart").groupby("user")
    total, some = by.spend.sum(), by.spend.count() > 0
    return {
        "spend": total,
        "coalesce(spend, 0)": total,
        "100 * (spend - refund)": 100 * (total - by.refund.sum()),
        "cap(spend, 20)": total.clip(upper=20),
        "sum(cap(spend, 20))": data.spend.clip(upper=20).groupby(data.user).sum(),
        "observed(spend)": total.where(some),
        "any(spend > 0)": by.buys.any(),
        "sum(spend > 0)": by.buys.sum(),
        "sum(spend) > 10": total > 10,
        "any(page == 'cart') & (count() > 2)": by.cart.any() & (by.size() > 2),
        "count()": by.size(),
        "count(page)": by.page.count(),
        "log1p(sum(spend))": np.log1p(total),
        "observed(mean(spend))": by.spend.mean(),
        "coalesce(max(spend) - min(spend), 0)": (by.spend.max() - by.spend.min()).fillna(0),
        "observed(I(sum(spend) / count(spend)))": by.spend.mean(),
    }


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(st.integers(0, 99), st.booleans(), st.lists(st.integers(1, 1000), max_size=3))
def test_every_aggregate_matches_pandas_in_any_order_and_batches(seed, shuffled, cuts):
    new, data = events(seed)
    expected, rows = oracles(data), data.sample(frac=1, random_state=seed) if shuffled else data
    test = ar.Experiment("arm", list(expected), unit="user", pooled=True, every=500)
    for part in np.split(np.arange(len(rows)), sorted(cuts)):
        test.update(rows.iloc[part])
    table = test.summary()
    np.testing.assert_allclose(table["estimate"], [gap(one, new) for one in expected.values()])
    assert list(table["n"]) == [one.count() for one in expected.values()]
    assert not table.alerts


def test_the_table_and_the_report_say_that_a_bare_column_is_summed():
    test = ar.Experiment("arm", "spend", unit="user", covariates="age").update(events()[1])
    assert "sum per user" in str(test.summary())
    assert "sum per user" in test.report()
    assert test.summary()[0]["n"] == 600


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("spend > 0", r"any\(spend > 0\).*sum\(spend > 0\).*sum\(spend\) > 0"),
        ("log(1 + spend)", r"log\(1 \+ sum\(spend\)\)"),
        ("page == 'cart'", r"any\(page == 'cart'\)"),
        ("spend - 1", "must say how"),
        ("spend * refund", "must say how"),
        ("I(spend / refund)", "must say how"),
        ("coalesce(spend, 1)", "must say how"),
        ("sum(spend) > refund", "inside an aggregate too"),
        ("max(sum(spend))", "inside another"),
        ("count(spend > 0)", r"write sum\(spend > 0\)"),
        ("max(spend, 0)", "maximum"),
        ("sum(cap(spend, 99%))", "outermost"),
    ],
)
def test_a_metric_with_two_readings_is_refused(metric, message):
    with pytest.raises(ar.FormulaError, match=message):
        summary(events()[1], metric, unit="user")


def test_units_with_no_value_or_no_finite_one_are_in_doubt():
    _, data = events(users=3000)
    assert_withheld(summary(data, "max(refund)", unit="user"), "coalesce(max(refund), 0)")
    assert_withheld(summary(data, "log(sum(spend))", unit="user"), "no finite value")


@pytest.mark.parametrize("step", [1, 2, 9])
def test_rows_before_a_units_arm_count_only_at_its_own_time(step, tmp_path):
    rows = [
        (1, None, 1, 100.0), (3, None, 1, 100.0), (1, None, 2, 2.0), (2, "new", 2, 7.0),
        (9, None, 2, 100.0), (1, "control", 2, 1.0), (3, "new", 3, None),
        (1, None, 4, 4.0), (2, None, 4, 10.0),
    ]  # fmt: skip
    data, path = pd.DataFrame(rows, columns=["user", "arm", "day", "spend"]), tmp_path / "state"
    ar.Experiment("arm", "spend", unit="user", time="day").save(path)
    for start in range(0, 9, step):
        test = ar.load(path).update(data[start : start + step]).save(path)
    assert (list(test.arms()["mean"]), list(test.arms()["n"])) == ([7.0, 8.5], [1, 2])
    assert any("no row with an arm are left out: 1" in note for note in test.summary().notes)


def test_a_unit_that_was_not_what_was_randomised_is_withheld():
    rng, new, data = arms(1, 4000)
    data = data.assign(user=rng.integers(500, size=4000), y=new + rng.normal(size=4000))
    assert_withheld(summary(data, unit="user"), "leave unit out")
