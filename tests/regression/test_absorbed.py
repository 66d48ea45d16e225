"""Absorbed effects, against least squares on a dummy for every level."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_table
from hypothesis import given, settings
from hypothesis import strategies as st

import anyreg as ar
from anyreg.cli import main
from anyreg.errors import DataError, OptionError
from anyreg.regression import demeaning


def panel(n=600, users=150, seed=0):
    rng = np.random.default_rng(seed)
    user = (users * rng.random(n) ** 2).astype(int)
    data = pd.DataFrame({"user": user, "year": rng.integers(2001, 2007, n), "state": user % 12})
    level = rng.standard_normal(users)[user] + data.year % 3
    data["firm"] = (user // 3 + rng.integers(3, size=n)) % 50
    data["x"], data["z"] = level + rng.standard_normal(n), rng.standard_normal(n)
    data["w"], data["day"] = (
        rng.uniform(0.5, 3, n),
        np.datetime64("2126-01-01") + np.arange(n) // 100,
    )
    return data.assign(y=0.5 * data.x + level + rng.standard_normal(n))


def codes(data, factor):
    return data.groupby(factor.split(":")).ngroup().to_numpy()


def with_dummies(data, terms, factors, cluster=None, weights=None):
    """Estimates, the CR1 covariance with fixest's counts, and the fitted values."""
    while True:
        levels = [codes(data, factor) for factor in factors]
        if not (alone := np.any([np.bincount(own)[own] == 1 for own in levels], axis=0)).any():
            break
        data = data[~alone]
    root = np.sqrt(data[weights].to_numpy()) if weights else np.ones(len(data))
    X = np.column_stack([data[terms], *(np.eye(own.max() + 1)[own] for own in levels)])
    inverse = np.linalg.pinv(X * root[:, None], 1e-11)
    beta, group = inverse @ (root * data.y), codes(data, cluster or factors[0])
    scores = (inverse[: len(terms)] * root * (data.y - X @ beta).to_numpy()) @ np.eye(
        count := group.max() + 1
    )[group]
    free = [own.max() for own in levels if len({*zip(own, group, strict=True)}) > own.max() + 1]
    factor = count / (count - 1) * (len(X) - 1) / (len(X) - len(terms) - 1 - sum(free))
    return beta[: len(terms)], factor * scores @ scores.T, pd.Series(X @ beta, data.index)


def assert_matches(table, *arguments, **options):
    beta, covariance, _ = with_dummies(*arguments, **options)
    np.testing.assert_allclose(table["estimate"], beta, rtol=1e-8)
    np.testing.assert_allclose(table["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("effects", "cluster"),
    [
        ("user", None),
        ("user + year", None),
        ("year + user", None),
        ("user + firm + year", None),
        ("user + state:year", None),
        ("state:year", None),
        ("user + state", None),
        ("user + year", "state"),
        ("user + year", "firm"),
    ],
)
def test_it_matches_dummies(effects, cluster, weights):
    data = panel()
    table = ar.fit(f"y ~ x + z | {effects}", data, cluster=cluster, weights=weights).summary()
    assert list(table["term"]) == ["x", "z"]
    assert_matches(table, data, ["x", "z"], effects.split(" + "), cluster, weights)


def arithmetic_panel():
    t = np.arange(500)
    user = t * t % 211 * (t % 3 + 1) // 3
    columns = {"user": user, "year": t * 7 % 5, "firm": t * t * t % 43, "w": 1.0 + t % 4}
    return pd.DataFrame(columns | {"x": np.cos(7 * t) + user % 3, "y": np.sin(t * t) + user % 5})


PYFIXEST = [
    ("y ~ x | user", "user", None, 0.11412107944660253, 0.053385677057637033),
    ("y ~ x | user + year", "user", "w", 0.12677225787754953, 0.05598300555781721),
    ("y ~ x | user + firm", "year", None, 0.12703476829842225, 0.08597908324502088),
    ("y ~ x | user + firm^year", "user", None, 0.11546085649302387, 0.060330930661240637),
    ("y ~ x | year + user", "year", "w", 0.12677225787754953, 0.07460264321238844),
]


@pytest.mark.parametrize(("formula", "cluster", "weights", "estimate", "std_error"), PYFIXEST)
def test_it_matches_values_from_pyfixest_0_60(formula, cluster, weights, estimate, std_error):
    row = ar.fit(formula, arithmetic_panel(), cluster=cluster, weights=weights).summary()[0]
    assert (row["estimate"], row["std_error"]) == pytest.approx((estimate, std_error), rel=1e-8)


def test_two_large_factors_in_a_chain(monkeypatch):
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(300), 4)
    data = pd.DataFrame({"user": user, "firm": user + np.tile([0, 0, 1, 1], 300)})
    data = data.assign(x=rng.standard_normal(1200) + data.firm, y=rng.standard_normal(1200))
    table = ar.fit("y ~ x + firm | user + firm", data).summary()
    assert_matches(table[0], data, ["x"], ["user", "firm"])
    assert np.isnan(table["estimate"][1])
    monkeypatch.setattr(demeaning, "MOST_STEPS", 20)
    with pytest.raises(DataError, match="did not settle in 20 steps"):
        ar.fit("y ~ x | user + firm", data).summary()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.sampled_from([["day"], ["user"], ["year", "user"], ["y"]]),
    st.sets(st.integers(1, 399), max_size=4),
    st.sampled_from([int, float, "u{}".format, lambda user: user + 0.5]),
)
def test_order_batches_and_spelling_change_nothing(seed, order, cuts, spelt):
    data, formula = panel(400, seed=seed), "y ~ x + C(firm // 20) | user + state:year"
    other, model = data.sort_values(order), ar.Regression(formula, weights="w")
    other["user"] = other.user.map(spelt)
    for rows in np.split(np.arange(400), sorted(cuts)):
        model.update(other.iloc[rows])
    assert_same_table(model.summary(), ar.fit(formula, data, weights="w").summary(), 1e-7)


def test_single_rows_a_save_and_a_failed_batch_change_nothing(tmp_path):
    data, formula = panel(), "y ~ x | user + state:year"
    model = ar.fit(formula, data[:300], weights="w")
    model.predict(data)
    with pytest.raises(DataError):
        model.update(data.assign(user=data.user + 999, x=np.append(data.x[1:], np.inf)))
    for row in data[300:320].to_dict("records"):
        model.update(row)
    model.save(tmp_path / "state")
    for twin in (ar.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)), model):
        assert_same_table(twin.update(data[320:]).path(), ar.fit(formula, data, weights="w").path())


def test_packed_rows_give_every_look():
    data = panel(20_000, users=6).assign(year=lambda rows: rows.year % 2)
    model = ar.fit("y ~ x | user + year", data, weights="w", every=9000)
    assert sum(map(len, model._estimator.kept.through(20_000))) < 4000
    for row in model.path():
        assert_matches(row, data[: row["n"]], ["x"], ["user", "year"], weights="w")


def test_looks_wait_for_the_end_of_a_day(tmp_path):
    data = panel()
    ar.fit("y ~ x | user + day", data[:250], time="day", looks="day").save(tmp_path / "state")
    model = ar.load(tmp_path / "state").update(data[250:])
    assert list(model.path()["n"]) == [100, 200, 300, 400, 500]
    assert_matches(model.summary(), data[:500], ["x"], ["user", "day"])


@pytest.mark.parametrize("plan", ["stop_at", "horizon"])
def test_a_planned_number_of_rows_narrows_nothing(plan):
    table = ar.fit("y ~ x | user", panel(), **{plan: 600}).summary()
    assert_same_table(table, ar.fit("y ~ x | user", panel()).summary(), columns=("lower", "upper"))
    assert any("narrows nothing" in note for note in table.notes)


def test_rows_with_missing_cells_are_left_out():
    data = panel()
    data.loc[::7, "user"], data.loc[::11, "x"], data.loc[::13, "w"] = np.nan, np.nan, 0
    model, kept = ar.fit("y ~ x | user + year", data, weights="w"), data.dropna().query("w > 0")
    assert model.n == len(kept)
    assert_matches(model.summary(), kept, ["x"], ["user", "year"], weights="w")


def test_absorbed_and_collinear_terms_are_told_apart():
    data = panel().eval("age = year - 0.1 * user\ntwice = 2 * z + state\nstamp = 1.7e9 + x")
    table = ar.fit("y ~ stamp + age + state + z + twice | user + year", data).summary()
    assert np.isnan(table["estimate"]).tolist() == [False, True, True, True, True]
    assert table[0]["estimate"] == pytest.approx(
        with_dummies(data, ["x", "z"], ["user", "year"])[0][0], rel=1e-6
    )
    notes = {note.split()[0] + note.rpartition(":")[2] for note in table.notes}
    assert {"Absorbed age, state.", "Not z, twice."} <= notes


@pytest.mark.parametrize(
    "formula", ["y ~ 0 + x + g | user", "y ~ . | C(user)", "y~x+g|`user`+user", "y ~ x + g | USER"]
)
def test_spellings(formula):
    data = panel().assign(g=lambda rows: np.where(rows.z > 0, "a", "b"))[["y", "x", "g", "user"]]
    assert_same_table(ar.fit(formula, data).summary(), ar.fit("y ~ x + g | user", data).summary())


def test_contrasts_tests_and_reports():
    data = panel()
    model = ar.fit("y ~ x + z | user + year", data)
    beta, covariance, _ = with_dummies(data, ["x", "z"], ["user", "year"])
    row = model.contrast({"x": 1, "z": -1})[0]
    assert row["estimate"] == pytest.approx(beta[0] - beta[1])
    assert row["std_error"] ** 2 == pytest.approx([1, -1] @ covariance @ [1, -1])
    assert model.test(["x", "z"])[0]["p_value"] < 1e-4 < model.test("z")[0]["p_value"]
    assert "Absorbed effects: user" in model.report()


def test_covariances_and_marginal_effects():
    data = panel().eval("xz = x * z")
    model = ar.fit("y ~ x * z | user + year", data)
    beta, covariance, _ = with_dummies(data, ["x", "z", "xz"], ["user", "year"])
    np.testing.assert_allclose(model.params, beta)
    np.testing.assert_allclose(model.cov_params(), covariance)
    slopes = beta[:2] + beta[2] * data[["z", "x"]].mean().to_numpy()
    np.testing.assert_allclose(model.margins(data)["estimate"], slopes)
    with pytest.raises(OptionError, match=r"margins\(data\)"):
        model.margins()
    plain = ar.fit("y ~ x + state | user", data)
    assert_same_table(plain.margins(), plain.summary())


def test_predictions_include_the_effects_that_the_rows_fix():
    data = panel()
    data["year"] += 10 * (data.user % 2)
    model = ar.fit("y ~ x + state | user + year", data)
    fitted, found = with_dummies(data, ["x"], ["user", "year"])[2], model.predict(data)
    np.testing.assert_allclose(found["estimate"][fitted.index], fitted, atol=1e-8)
    assert np.isinf(found["upper"]).all()
    points = {"user": [0, 0, 999, 0, 0], "year": [2001, 2011, 2001, 2001, 2001]}
    points |= {"x": [1, 1, 1, None, 1], "state": [0, 0, 0, 0, 5]}
    assert np.isnan(model.predict(points)["estimate"]).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
def test_too_few_rows_give_no_bounds(rows):
    model = ar.fit("y ~ x | user + year", panel()[:rows])
    assert not np.isfinite([*model.summary()["upper"], *model.path()["upper"]]).any()


def test_an_exact_fit_gives_no_bounds():
    table = ar.fit("I(2 * x + state) ~ x | user", panel()).summary()
    assert (table[0]["estimate"], table[0]["upper"]) == (pytest.approx(2), np.inf)


@pytest.mark.parametrize(
    "options", [{"family": "poisson"}, {"noise": "gaussian"}, {"noise": ar.Bounded(0, 1)}]
)
def test_what_cannot_absorb_is_refused(options):
    with pytest.raises(OptionError, match=r"Effects after \| need"):
        ar.Regression("y ~ x | user", **options)


def test_dask_is_refused():
    import dask.dataframe as dd

    with pytest.raises(OptionError, match=r"after \| keeps rows"):
        ar.fit("y ~ x | user", dd.from_pandas(panel(), 2))


def test_a_category_of_too_many_levels_is_pointed_to_the_bar():
    with pytest.raises(DataError, match=r"'\| user'"):
        ar.fit("y ~ x + C(user)", panel(9000, users=9000))


def test_the_command_continues_a_state(tmp_path, capsys):
    data = panel()
    for start, formula in ((0, "y ~ x | user + year"), (300, "y~x|user+year")):
        data[start : start + 300].to_csv(file := tmp_path / f"{start}.csv", index=False)
        flags = ["--state", str(tmp_path / "state"), "--format", "json"]
        assert main(["fit", str(file), formula, *flags]) == 0
        row = json.loads(capsys.readouterr().out)["rows"][0]
        assert_matches(row, data[: start + 300], ["x"], ["user", "year"])


@pytest.mark.parametrize("rows_a_cell", [1, 200])
def test_a_staggered_start_with_negative_weights_is_an_alert(rows_a_cell):
    rng, users = np.random.default_rng(0), 300 if rows_a_cell == 1 else 30
    u, t = np.divmod(np.arange(12 * users).repeat(rows_a_cell), 12)
    rows = {"u": u, "t": t, "y": rng.normal(size=len(u))}
    rows["D"] = D = 1.0 * (t >= np.array([2, 5, 8])[u % 3])
    within = D - D.reshape(users, -1).mean(axis=1)[u] - np.bincount(t, D)[t] / np.bincount(t)[t]
    weights = D * (within + D.mean())
    model = ar.fit("y ~ D | u + t", rows)
    assert (
        f"add up to {-weights[weights < 0].sum() / weights.sum():.2f}" in model.summary().alerts[0]
    )
    with pytest.warns(UserWarning, match="negative weights"):
        model.conf_int()
    for harmless in ((t >= 5) & (u % 2 == 0), rng.random(len(u)) < 0.3):
        assert not ar.fit("y ~ D | u + t", rows | {"D": 1.0 * harmless}).summary().alerts
