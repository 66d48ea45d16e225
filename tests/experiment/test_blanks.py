"""Blank metrics, covariates and other cells: the one right reading, or no verdict."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from experiment.exports import arms, assert_withheld, gap, summary

import anyreg as ar


def left_join(seed=0, n=4000):
    """The new arm has more buyers, who each spend less."""
    rng, new, data = arms(seed, n)
    buys = rng.random(n) < np.where(new, 0.3, 0.15)
    revenue = np.where(buys, rng.gamma(20, np.where(new, 2.0, 2.5)), np.nan)
    status = np.where(buys, rng.choice(["paid", "refunded"], n), None)
    return new, data.assign(
        revenue=revenue, status=status, bought=buys, visits=1.0 + rng.poisson(1, n)
    )


@pytest.mark.parametrize(
    "metric",
    [
        "revenue",
        "revenue > 40",
        "log(revenue)",
        "revenue / visits",
        "cap(revenue, 60)",
        "status == 'paid'",
    ],
)
def test_many_blanks_and_no_zeros_are_withheld(metric):
    assert_withheld(summary(left_join()[1], metric), "coalesce(", "observed(")


def test_each_remedy_gives_its_own_reading():
    new, data = left_join()
    zeros = data.revenue.fillna(0)
    expected = {
        "coalesce(revenue, 0)": zeros,
        "COALESCE(revenue, visits, 0)": data.revenue.fillna(data.visits),
        "where(bought, revenue, 0)": zeros,
        "coalesce(status == 'paid', 0)": data.status == "paid",
        "log1p(coalesce(revenue, 0))": np.log1p(zeros),
        "observed(revenue)": data.revenue,
        "log(observed(revenue))": np.log(data.revenue),
    }
    table = summary(data, list(expected), split=[1, 1])
    np.testing.assert_allclose(table["estimate"], [gap(one, new) for one in expected.values()])
    assert (table[0]["decision"], table[-1]["decision"], table.alerts) == ("better", "worse", ())


def test_only_the_metric_in_doubt_is_withheld():
    assert list(summary(left_join()[1], ["revenue", "bought"])["decision"]) == [
        "withheld",
        "better",
    ]


def test_a_few_free_orders_are_not_real_zeros():
    rng, _, data = arms(1, 8000)
    data["y"] = rng.choice([np.nan, 0, 20, 30], 8000, p=[0.8, 0.004, 0.098, 0.098])
    assert_withheld(summary(data), "seldom 0")


def test_a_ratio_that_lacks_both_sides_has_one_reading():
    _, data = left_join()
    table = summary(data.assign(orders=data.visits.where(data.bought)), "revenue / orders")
    assert (table[0]["decision"], table.alerts) == ("worse", ())


@pytest.mark.parametrize(("mean", "blank"), [(50, 0.03), (1, 0.4)])
def test_few_blanks_or_those_beside_zeros_are_left_out_unless_the_arms_differ(mean, blank):
    rng, new, data = arms(2, 6000)
    y, draw = rng.poisson(mean * (1 + 0.3 * new)), rng.random(6000)
    table = summary(data.assign(y=(alike := np.where(draw < blank, np.nan, y))))
    assert (table[0]["decision"], table[0]["estimate"]) == (
        "better",
        pytest.approx(gap(alike, new)),
    )
    unlike = np.where(draw < blank + 0.07 * new, np.nan, y)
    assert_withheld(summary(data.assign(y=unlike)), "of new but", "coalesce(y, 0)")


def test_an_arm_with_nothing_but_blanks_is_not_forgotten():
    rng, new, data = arms(3, 500)
    assert_withheld(
        summary(data.assign(y=np.where(new, np.nan, rng.poisson(1, 500)))), "100.0% of new"
    )


def test_a_time_that_only_buyers_have_is_withheld():
    _, data = left_join()
    data["paid_at"] = np.where(data.bought, np.arange(len(data)), np.nan)
    assert_withheld(summary(data, "coalesce(revenue, 0)", time="paid_at"), "paid_at is blank")


def test_a_pilot_with_many_blanks_is_refused():
    with pytest.raises(ar.DataError, match="coalesce"):
        ar.plan(pilot=left_join()[1], metric="revenue", effect="5%")


@pytest.mark.parametrize("cuts", [[], [1, 40, 700], [300, 301]])
def test_rows_that_lack_a_covariate_stay(cuts, tmp_path):
    rng, new, data = arms(4, 3000)
    fresh = (rng.random(3000) < 0.4) | (np.arange(3000) < 50)
    data["before"] = np.where(fresh, np.nan, rng.lognormal(2, 0.3, 3000))
    data["city"] = np.where(
        (rng.random(3000) < 0.2) | (data.index < 310), None, rng.choice(["p", "q", "r"], 3000)
    )
    data["y"] = data.before.fillna(3) + new * np.where(fresh, -3, 1) + rng.normal(size=3000)
    test = ar.Experiment("arm", "y", covariates=["log(before)", "city"])
    for rows in np.split(np.arange(3000), cuts):
        test = ar.load(
            test.update(data.iloc[rows].to_dict("list")).save(tmp_path / "s") and tmp_path / "s"
        )
    filled = data.assign(
        x=np.log(data.before).fillna(0), fresh=fresh, city=data.city.fillna("none")
    )
    expected = smf.ols("y ~ arm + x + fresh + city", filled).fit().params["arm[T.new]"]
    row = test.summary()[0]
    assert (row["n"], row["estimate"], row["decision"]) == (3000, pytest.approx(expected), "worse")


def test_a_learnt_transform_of_a_lacking_covariate_in_an_unsorted_file():
    rng, new, data = arms(5, 2000)
    x = np.where(rng.random(2000) < 0.3, np.nan, rng.normal(size=2000))
    data = data.assign(
        x=x, y=np.nan_to_num(x) + new + rng.normal(size=2000), t=rng.permutation(2000)
    )
    found, plain = (summary(data, covariates=name, time="t")[0] for name in ("scale(x)", "x"))
    assert found["estimate"] == pytest.approx(plain["estimate"])


@pytest.mark.parametrize(
    "spoil", [lambda x, new: x + 0.5 * new, lambda x, new: pd.Series(x).where(new | (x > -0.5))]
)
def test_a_covariate_that_the_arm_changes_is_withheld(spoil):
    rng, new, data = arms(6, 3000)
    x = rng.normal(size=3000)
    data = data.assign(x=spoil(x, new), y=x + rng.normal(size=3000))
    assert_withheld(summary(data, covariates="x"), "covariate x", "leave it out", "propensity")


@pytest.mark.parametrize("unit", [None, "user"])
def test_many_metrics_with_scattered_blanks_are_each_alone_and_take_linear_room(unit, tmp_path):
    rng, _, data = arms(7, 300)
    cells = np.where(rng.random((300, 32)) < 0.03, np.nan, rng.normal(size=(300, 32)))
    data = data.join(pd.DataFrame(cells).add_prefix("m")).assign(
        user=data.index, x=rng.normal(size=300)
    )
    metrics = [
        f"observed(m{j})" if j != 7 else "observed(m7 / (m8 + 9))" * (not unit) or "m7 / count()"
        for j in range(32)
    ]
    options = {"unit": unit, "covariates": "x", "every": 100}
    few, many = (ar.Experiment("arm", metrics[:size], **options).update(data) for size in (16, 32))
    sizes = [(test.save(tmp_path / "s") and tmp_path / "s").stat().st_size for test in (few, many)]
    assert sizes[1] < 2.2 * sizes[0]
    table = ar.load(tmp_path / "s").summary()
    for at in (0, 7, 8, 31):
        alone = summary(data, metrics[at], **options)[0]
        assert (table[at]["n"], table[at]["estimate"]) == (
            alone["n"],
            pytest.approx(alone["estimate"]),
        )
        # The boundary's clock counts the rows that have any metric.
        assert table[at]["upper"] == pytest.approx(alone["upper"], rel=1e-2)
