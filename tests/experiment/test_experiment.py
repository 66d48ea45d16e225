"""Experiments: estimates against oracles, and what they do with awkward exports."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import anyreg as ar

NUMBERS = ["n", "estimate", "lower", "upper", "lift", "lift_lower", "lift_upper", "p_value"]


def export(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.integers(n // 3, size=n)
    arm = rng.choice(["a", "b", "c"], n // 3)[user]
    x, orders = rng.standard_normal(n), rng.poisson(1, n)
    y = 5 + 0.5 * (arm == "b") + 2 * x + rng.standard_normal(n)
    columns = {
        "arm": arm,
        "user": user,
        "x": x,
        "y": y,
        "orders": orders,
        "day": np.arange(n) // 250,
    }
    return pd.DataFrame(columns).assign(
        revenue=orders * rng.lognormal(2, 0.5, n), city=rng.choice(["p", "q", "r"], n), p=1 / 3
    )


def run(data, metrics="y", **options):
    # Users repeat in the export, but share no noise.
    return ar.Experiment("arm", metrics, "a", independent=True, **options).update(data)


def assert_same(left, right, tolerance=1e-8):
    for name in NUMBERS:
        np.testing.assert_allclose(left[name], right[name], rtol=tolerance, atol=1e-10)
    assert list(left["decision"]) == list(right["decision"])


def test_adjusted_effects_are_least_squares_with_robust_widths():
    data = export(30_000)
    table = run(data, covariates=["x", "city"]).summary()
    expected = smf.ols("y ~ arm + x + city", data).fit(cov_type="HC1")
    terms = ["arm[T.b]", "arm[T.c]"]
    np.testing.assert_allclose(table["estimate"], expected.params[terms], atol=1e-10)
    assert (table["upper"] - table["estimate"]) / expected.bse[terms].to_numpy() == pytest.approx(
        3.35, abs=0.04
    )
    assert table[0]["lift_lower"] < 0.1 < table[0]["lift_upper"]
    assert list(table["decision"]) == ["better", "continue"]


def test_ratios_and_fixed_caps_are_what_they_say():
    data = export()
    experiment = run(
        data, ["revenue / orders", "100 * revenue / orders", "cap(revenue, 12)", "revenue / 100"]
    )
    totals = (
        data.assign(capped=data["revenue"].clip(upper=12), one=1)
        .groupby("arm")
        .sum(numeric_only=True)
    )
    ratio, mean = totals["revenue"] / totals["orders"], totals["revenue"] / totals["one"]
    levels = [ratio, 100 * ratio, totals["capped"] / totals["one"], mean / 100]
    np.testing.assert_allclose(experiment.arms()["mean"], np.concatenate(levels))
    lifts = np.concatenate([level[1:] / level["a"] - 1 for level in levels])
    np.testing.assert_allclose(experiment.summary()["lift"], lifts)


def test_a_percentile_cap_ignores_the_zeros_and_tames_an_outlier():
    rng = np.random.default_rng(1)
    spend = (rng.random(60_000) < 0.009) * rng.lognormal(4, 1, 60_000)
    spend[50_000] = 1e6
    table = run(
        {"arm": rng.choice(["a", "b"], 60_000), "spend": spend}, ["cap(spend, 99%)", "spend"]
    ).summary()
    cap = float(
        next(note for note in table.notes if "The cap" in note).split("now ")[1].split(",")[0]
    )
    assert cap == pytest.approx(np.quantile(spend[spend > 0], 0.99), rel=0.25)
    assert 0 < 50 * (table[0]["upper"] - table[0]["lower"]) < table[1]["upper"] - table[1]["lower"]


def test_units_are_their_reduced_rows():
    data = export()
    data.loc[::7, "y"] = np.nan
    metrics = ["revenue", "mean(y)", "max(y - 9)", "revenue / orders"]
    experiment = run(data[:1500], metrics, unit="user", covariates="x").update(data[1500:])
    users = data.groupby("user", sort=False).agg(
        arm=("arm", "first"), x=("x", "first"), revenue=("revenue", "sum"),
        orders=("orders", "sum"), mean=("y", "mean"), most=("y", "max"),
    )  # fmt: skip
    expected = run(
        users, ["revenue", "mean", "most - 9", "revenue / orders"], covariates="x"
    ).summary()
    table = experiment.summary()
    np.testing.assert_allclose(table["estimate"], expected["estimate"])
    np.testing.assert_allclose(
        table["upper"] - table["lower"], expected["upper"] - expected["lower"], rtol=0.01
    )
    assert list(table["n"]) == list(expected["n"])
    assert not table.alerts
    moved = data[:5].assign(arm="z")
    assert "more than one arm: 5 of" in experiment.update(moved).summary().alerts[0]


OPTIONS = [
    {"covariates": ["x", "city"]},
    {"unit": "user", "margin": "5%"},
    {"time": "day", "correction": "e-bh"},
    {"propensity": "p", "every": 100},
    {"stop_at": 700},
]
METRICS = ["y", "cap(revenue, 90%) / orders"]


def awkward(seed):
    """The control and a city come late, the split moves, and one metric has gaps."""
    data = export(900, seed)
    data.loc[:200, ["arm", "city"]] = data.loc[:200, ["arm", "city"]].replace({"a": "b", "p": "q"})
    data.loc[400::9, "y"] = np.nan
    return data


@settings(derandomize=True, deadline=None, max_examples=15, phases=[Phase.generate])
@given(
    st.integers(0, 99),
    st.lists(st.integers(0, 900), min_size=1, max_size=6),
    st.sampled_from(OPTIONS),
)
def test_batches_and_libraries_change_nothing(seed, cuts, options):
    data, experiment = awkward(seed), ar.Experiment("arm", METRICS, independent=True, **options)
    for rows in np.split(np.arange(900), sorted(cuts)):
        experiment.update(pl.from_pandas(data.iloc[rows])).summary()
    path = ar.Experiment("arm", METRICS, independent=True, **options).update(data).path()
    assert_same(experiment.path(), path)
    assert np.array_equal((path["lower"] > 0) | (path["upper"] < 0), path["p_value"] < 0.05)
    bounded = np.isfinite(path["lift_lower"])
    assert np.array_equal((path["lift_lower"] > 0)[bounded], (path["lower"] > 0)[bounded])


@pytest.mark.parametrize("options", OPTIONS)
def test_rows_copies_and_failed_updates_change_nothing(options):
    data = awkward(0)
    experiment = run(data[:600], METRICS, **options)
    spoilt = pd.concat([data.assign(day=2, arm="z", user=-data["user"])] * 80, ignore_index=True)
    spoilt.loc[70_000, "y"] = np.inf
    with pytest.raises(ar.DataError, match="70,001"):
        experiment.update(spoilt)
    expected = run(data, METRICS, **options).path()
    assert_same(pickle.loads(pickle.dumps(experiment)).update(data[600:]).path(), expected)
    assert_same(copy.deepcopy(experiment).update(data[600:]).path(), expected)
    for row in data[600:].to_dict("records"):
        experiment.update(row)
    assert_same(experiment.path(), expected)


def test_a_gap_in_one_metric_costs_the_others_nothing():
    data = export()
    data.loc[data["orders"] == 0, "revenue"] = np.nan
    both = run(data, ["orders", "revenue"], correction="none").summary()
    for metric, rows in (("orders", slice(2)), ("revenue", slice(2, 4))):
        np.testing.assert_allclose(
            both["estimate"][rows], run(data.dropna(subset=metric), metric).summary()["estimate"]
        )
    assert any("left out of that metric alone" in note for note in both.notes)


def test_units_of_covariates_and_outcomes_change_no_evidence():
    data = export().assign(x=lambda frame: np.round(100 * frame["x"]))
    before = run(data, covariates="x").summary()
    for moved in (
        data.assign(x=data["x"] + 1.7e12),
        data.assign(x=data["x"] * 1e-8, y=data["y"] * 1e8 + 1e11),
    ):
        np.testing.assert_allclose(
            run(moved, covariates="x").summary()["log_e_value"], before["log_e_value"], rtol=1e-6
        )


@pytest.mark.parametrize("order", [["arm"], ["day", "arm"], ["y"], ["arm", "y"]])
def test_a_sorted_file_is_as_useful_and_says_what_it_assumes(order):
    data = export()
    plain, table = run(data).summary(), run(data.sort_values(order, kind="stable")).summary()
    np.testing.assert_allclose(table["estimate"], plain["estimate"], atol=0.02)
    np.testing.assert_allclose(
        table["upper"] - table["lower"], plain["upper"] - plain["lower"], rtol=0.03
    )
    assert "sorted" in " ".join([*table.alerts, *table.notes])
    np.testing.assert_allclose(
        run(data.sort_values(order), pooled=True).summary()["estimate"], plain["estimate"]
    )


def test_rows_of_one_time_have_no_order():
    data = export()
    data.loc[data["day"] < 5, "arm"] = data["arm"].replace("c", "a")
    assert_same(
        run(data.sort_values(["day", "arm", "y"]), time="day").path(), run(data, time="day").path()
    )
    assert list(run(data, time="day").path()["time"][:4]) == [0, 0, 1, 1]


def test_arms_that_share_no_period_are_not_compared():
    data = export().assign(arm=lambda frame: np.where(frame["day"] < 8, "a", "b"))
    assert run(data, time="day").summary()[0]["upper"] == np.inf


@pytest.mark.parametrize(("shift", "bounded"), [(-10, True), (-5, False)])
def test_lift_keeps_the_sign_or_is_unbounded(shift, bounded):
    data = export()
    data["y"] += shift - (not bounded) * (data["y"][data["arm"] == "a"].mean() - 5.001)
    row = run(data).summary()[0]
    assert row["lift"] > 0
    assert (0 < row["lift_lower"] < row["lift_upper"] < np.inf) == bounded


def test_decisions_follow_directions_margins_and_guardrails():
    data = export(20_000).assign(cost=lambda frame: frame["y"], harm=lambda frame: -frame["y"])
    experiment = run(
        data, ["y", "cost"], covariates="x", lower_is_better="cost", guardrails=["harm", "y + 0"],
        higher_is_better="y + 0",
        margin={"y": 0.2, "cost": "0.1%", "y + 0": "5%"},
    )  # fmt: skip
    table, path = experiment.summary(), experiment.path().to_pandas()
    assert list(table["decision"]) == [
        "better", "equivalent", "worse", "continue", "worse", "continue", "equivalent", "equivalent"
    ]  # fmt: skip
    assert (
        table[0]["decided_at"]
        == path.query("metric == 'y' and arm == 'b' and decision == 'better'")["n"].min()
    )
    assert table[3]["decided_at"] is None
    together = experiment.summary(simultaneous=True)
    assert np.all(together["upper"] > table["upper"])
    assert "together" in together.guarantee


def test_the_sample_ratio_check():
    rows = {"arm": ["a"] * 950 + ["b"] * 50, "y": np.sin(np.arange(1000))}
    assert not run(rows, split={"a": 95, "b": 5}).summary().alerts
    assert not run(rows, split=[0.95, 0.05]).summary().alerts
    assert "mismatch" in run(rows, split={"a": 1, "b": 1}).summary().alerts[0]
    assert not run(rows, split={"a": 95, "b": 5, "c": 5}).checks()[0]["passed"]


@pytest.mark.parametrize("rows", [0, 1, 5, 300])
@pytest.mark.parametrize("options", [{}, {"unit": "user"}, {"propensity": "p", "covariates": "x"}])
def test_little_or_constant_data_decide_nothing(rows, options):
    data = export()[:rows].assign(y=0.1 * ("unit" not in options), orders=0)
    data.loc[data.index[-1:], "arm"] = "solo"
    experiment = run(data, ["y", "revenue / orders"], split=None, margin=1.0, **options)
    for table in (experiment.summary(), experiment.path()):
        assert np.isinf(table["upper"]).all()
        assert set(table["decision"]) <= {"continue"}
        assert "nan" not in str(table).lower().split() + str(experiment.arms()).split()


def test_odd_names_and_yes_no_outcomes():
    data = export().rename(columns={"y": "a-b", "x": "cost ($)"})
    data["<script>"], data["arm"] = (
        np.where(data["orders"] > 0, "yes", "no"),
        data["arm"].map({"a": 0, "b": 1, "c": 2}),
    )
    table = (
        ar.Experiment("arm", ["a-b", "<script>", "`a-b` / orders"], 0, covariates="cost ($)")
        .update(data)
        .summary()
    )
    assert list(table["arm"]) == ["1", "2"] * 3
    assert np.isfinite(table["upper"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "revenu"}, "Did you mean 'revenue'"),
        ({"metrics": "total revenue"}, "Did you mean 'revenue'"),
        ({"metrics": "revenue / orders * 100"}, "ratio of totals"),
        ({"metrics": "max(y)"}, "needs unit"),
        ({"metrics": "cap(y)"}, r"cap\(x, 500\)"),
        ({"metrics": "__import__('os')"}, "__import__"),
        ({"metrics": []}, "at least one"),
        ({"control": "aa"}, "Did you mean 'a'"),
        ({"arm": "user"}, "Is it an id"),
        ({"covariates": "y"}, "cannot be a covariate"),
        ({"propensity": "x"}, r"'x', row \d+: .* is not a propensity"),
        ({"split": {"a": 1, "b": 1}}, "'c' has no share"),
        ({"split": [1, 0]}, "positive share"),
        ({"margin": "a lot"}, "A margin is"),
        ({"lower_is_better": "z"}, "no metric 'z'"),
        ({"correction": "e-bh", "stop_at": 9}, "needs e-values"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ar.AnyregError, match=message):
        ar.Experiment(**{"arm": "arm", "metrics": "y"} | options).update(export()).summary()


def test_a_log_without_exploration_gives_no_estimate():
    data = export().assign(arm=lambda frame: np.where(frame["x"] > 0, "b", "a"), p=1.0)
    table = run(data, propensity="p").summary()
    assert (table[0]["estimate"], table[0]["decision"]) == (None, "continue")
    assert "no chance" in table.notes[0]


def test_a_retired_arm_is_compared_over_its_own_period():
    data = export(20_000)
    late = data["day"] >= 40
    data.loc[late, ["arm", "p"]] = data[late].assign(p=0.5)[["arm", "p"]]
    data = data[~late | (data["arm"] != "c")].assign(
        y=lambda frame: frame["y"] + 9 * (frame["day"] > 45)
    )
    row = run(data, propensity="p", covariates="x").summary()[1]
    assert -0.3 < row["lower"] < 0 < row["upper"] < 0.3


def test_an_arm_that_makes_users_busier_is_not_taken_for_a_ramp():
    rng = np.random.default_rng(2)
    treated = rng.random(30_000) < 0.5
    user = rng.permutation(np.repeat(np.arange(30_000), 1 + rng.poisson(4 + treated)))
    data = pd.DataFrame(
        {"user": user, "arm": np.where(treated[user], "b", "a"), "y": rng.random(len(user))}
    )
    totals = data.groupby(["arm", "user"])["y"].sum().groupby("arm").mean()
    assert run(data, unit="user").summary()[0]["estimate"] == pytest.approx(
        totals["b"] - totals["a"]
    )


def test_a_real_ramp_of_returning_users_is_still_seen():
    rng = np.random.default_rng(3)
    joined = np.arange(6000)
    treated = rng.random(6000) < np.where(joined < 3000, 0.1, 0.5)
    user = np.concatenate([rng.integers(day * 200 + 200, size=day * 60 + 60) for day in range(30)])
    rows = {"user": user, "arm": np.where(treated[user], "b", "a"), "y": rng.random(len(user))}
    row = run(rows, unit="user").summary()[0]
    assert row["lower"] < 0 < row["upper"]
    assert run(rows, unit="user", pooled=True).summary()[0]["upper"] < 0


def test_an_early_outlier_does_not_escape_its_cap():
    data = export()
    data.loc[3, "y"] = 1e9
    assert abs(run(data, "cap(y, 99%)").summary()["estimate"]).max() < 1


def test_sorted_passes_with_different_splits_raise_an_alert():
    data = export().assign(arm=lambda frame: frame["arm"].where(frame["day"] < 15, "c"))
    assert "Give time" in run(data.sort_values(["day", "arm"])).summary().alerts[0]
