"""Experiments whose metrics have declared bounds."""

import numpy as np
import pytest
from experiment_streams import drifting, jump, ramp, rows, sticky_winner
from helpers import assert_rate_at_most, ever_misses

import anyreg as ar
from anyreg.cli import main

UNIT = ar.Bounded(0, 1)


def conversions(rng, n, rates=(0.01, 0.01), share=0.5):
    treated = rng.random(n) < share
    return rows(treated, 1.0 * (rng.random(n) < np.where(treated, *rates[::-1])))


def bounded(data, metric="y", noise=UNIT, **options):
    return ar.Experiment("arm", metric, "a", noise=noise, **options).update(data)


def test_rare_conversions_are_nearly_as_narrow_as_by_default():
    data = conversions(np.random.default_rng(0), 100_000)
    exact, default = (bounded(data, noise=noise).summary() for noise in (UNIT, "robust"))
    assert exact["estimate"] == default["estimate"]
    assert exact["upper"] - exact["lower"] < 1.15 * (default["upper"] - default["lower"])
    assert "is exact" in exact.guarantee


def test_the_bounds_units_do_not_matter():
    rng = np.random.default_rng(1)
    data = rows(rng.random(900) < 0.3, rng.beta(2, 5, 900))
    plain = bounded(data).summary()[0]
    moved = bounded(data | {"y": 7 * data["y"] - 3}, noise=ar.Bounded(-3, 4)).summary()[0]
    scaled = bounded(data | {"y": 7 * data["y"]}, noise=ar.Bounded(0, 7)).summary()[0]
    for end in ("lower", "upper"):
        assert moved[end] == pytest.approx(7 * plain[end])
        assert scaled[f"lift_{end}"] == pytest.approx(plain[f"lift_{end}"])
    assert moved["p_value"] == pytest.approx(plain["p_value"])


def logged(rng, n=1500):
    x = rng.random(n)
    chance = np.where(x > 0.5, 0.9, 0.1)
    treated = rng.random(n) < chance
    y = 1.0 * (rng.random(n) < 0.7 * x + 0.25 * treated)
    return rows(treated, y, p=np.where(treated, chance, 1 - chance))


def returning(rng, n=2000):
    user = rng.integers(600, size=n)
    treated = (rng.random(600) < 0.5)[user]
    return rows(treated, rng.random(n) < 0.1, user=user, day=np.arange(n) // 200)


DESIGNS = {
    "rare, in a small arm": (lambda rng: conversions(rng, 3000, (0.01, 0.03), 0.1), 0.02, {}),
    "play the winner": (lambda rng: sticky_winner(rng, 1000), 0.0, {}),
    "propensities": (logged, 0.25, {"propensity": "p"}),
    "units": (returning, 0.0, {"metric": "any(y)", "unit": "user", "time": "day", "looks": "day"}),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_error_rate(name):
    (draw, truth, options), rng = DESIGNS[name], np.random.default_rng(2)
    paths = [bounded(draw(rng), alpha=0.3, **options).path() for _ in range(30)]
    assert_rate_at_most([ever_misses(path, truth) for path in paths], 0.3)
    assert np.median([path["upper"][-1] - path["lower"][-1] for path in paths]) < 0.5


def test_power():
    rng = np.random.default_rng(3)
    found = [bounded(conversions(rng, 20_000, (0.01, 0.02))).summary()[0] for _ in range(20)]
    assert np.mean([row["decision"] == "better" for row in found]) > 0.8
    assert all(row["lift_lower"] < 1 < row["lift_upper"] for row in found)


def test_the_p_value_is_the_level_at_which_the_interval_touches_zero():
    data = conversions(np.random.default_rng(4), 4000, (0.1, 0.15))
    row = bounded(data, alpha=bounded(data).summary()[0]["p_value"]).summary()[0]
    assert abs(row["lower"]) < 0.005 * row["upper"]


def test_a_moving_split_is_covered_and_not_called_exact():
    data = drifting(ramp, jump)(np.random.default_rng(5))
    table = bounded(data, noise=ar.Bounded(-10, 10), time="t").summary()
    assert table["lower"] < 0.3 < table["upper"]
    assert "is asymptotic" in table.guarantee


def test_what_breaks_the_declaration_is_refused():
    data = rows(np.arange(4) % 2, np.array([0, 1, 2, 1.0]), user=[1, 2, 3, 2])
    with pytest.raises(ar.DataError, match=r"'y' is 2 in row 3, outside the declared bounds"):
        bounded(data)
    with pytest.raises(ar.DataError, match="outside the declared bounds"):
        bounded(data | {"y": [0, 1, 0, 1]}, unit="user", every=100)
    with pytest.raises(ar.OptionError, match="ratio of totals"):
        bounded(data, "y / user")
    with pytest.raises(ar.OptionError, match="'robust' or Bounded"):
        bounded(data, noise="gaussian")
    assert bounded(data, "cap(y, 1)").n == 4


def test_the_flag_and_a_saved_state(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("arm,y\n" + "a,0\nb,1\n" * 30)
    command = ["experiment", str(tmp_path / "rows.csv"), "--arm", "arm", "--metric", "y"]
    assert main([*command, "--noise", "bounded:0,1", "--state", str(tmp_path / "state")]) == 0
    assert "better" in capsys.readouterr().out
    assert ar.load(tmp_path / "state").settings["noise"] == UNIT
