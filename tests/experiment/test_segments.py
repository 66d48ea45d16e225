"""Comparisons within segments."""

import numpy as np
import pandas as pd
import pytest
from experiment_streams import drifting, jump, ramp
from helpers import assert_rate_at_most
from numpy.testing import assert_allclose
from shop import shop

import anyreg as ar


def visits(rng, n=6000, effects=(0, 0, 0, 0)):
    arm, level = rng.choice(["a", "b"], n), rng.choice(len(effects), n)
    x = rng.standard_normal(n)
    y = level + x + rng.exponential(size=n) + np.take(effects, level) * (arm == "b")
    columns = {"phone": rng.random(n) < 0.3, "day": np.arange(n) * 15 // n}
    return pd.DataFrame(
        {"arm": arm, "country": [f"c{at}" for at in level], "x": x, "y": y, **columns}
    )


def run(data, metrics="y", by="country", **options):
    return ar.Experiment("arm", metrics, "a", by=by, **options).update(data)


DATA = visits(np.random.default_rng(0), effects=(0, 0, 0, 0.5))


@pytest.mark.parametrize("options", [{"covariates": "x"}, {"time": "day", "looks": "day"}])
def test_segments_are_separate_runs_and_cost_the_whole_nothing(options):
    data, metrics = DATA.assign(day=pd.to_datetime(DATA["day"], unit="D")), ["y", "y > 2"]
    test = run(data, metrics, ["country", "phone"], **options)
    assert test.path().to_dicts() == run(data, metrics, None, **options).path().to_dicts()
    table = test.segments().to_pandas()
    assert list(table)[:4] == ["by", "level", "metric", "arm"]
    for (by, level), found in table.groupby(["by", "level"]):
        alone = run(
            data[data[by].astype(str) == level], metrics, None, pooled=True, **options
        ).summary()
        for name in ("n", "estimate", "lift"):
            assert_allclose(found[name], alone[name], rtol=1e-9)
        assert_allclose(found["upper"] - found["lower"], alone["upper"] - alone["lower"], rtol=0.02)


def test_the_segment_that_differs_is_found():
    table = run(DATA, by=["country", "phone"], covariates="x").segments()
    assert list(table["decision"][:4]) == ["continue", "continue", "continue", "better"]
    assert 0 < table[3]["decided_at"] <= table[3]["n"]
    assert table[0]["differ_p_value"] < 1e-4 < 0.5 < table[4]["differ_p_value"]
    assert "The effect differs between segments for y in b by country." in table.notes


def test_units_keep_their_first_level_through_batches_and_saving(tmp_path):
    exposures, orders = shop(np.random.default_rng(1))
    options = {"unit": "user", "time": "at", "looks": "day"}
    later = exposures.sort_values("at").duplicated("user")
    moved = exposures.assign(country=exposures["country"].mask(later, "elsewhere"))
    test = ar.Experiment("arm", "revenue", by="country", **options)
    early = [one["at"] < "2026-03-10" for one in (moved, orders)]
    test.update(moved[early[0]], events=orders[early[1]]).save(tmp_path / "state")
    table = (
        ar.load(tmp_path / "state").update(moved[~early[0]], events=orders[~early[1]]).segments()
    )
    assert list(table["level"]) == ["de", "fr", "uk"]
    own = exposures[exposures["country"] == "fr"]
    alone = ar.Experiment("arm", "revenue", **options).update(own, events=orders).summary()[0]
    for name in ("n", "estimate", "upper"):
        assert table[1][name] == pytest.approx(alone[name], rel=1e-4)


def test_a_ramp_up_is_allowed_for_in_every_segment():
    rng = np.random.default_rng(2)
    data = drifting(ramp, jump, 20_000)(rng)
    data["country"] = np.where(rng.random(20_000) < 0.3 + data["t"] / 50_000, "x", "y")
    table = run(data, time="t").segments()
    assert not table.alerts
    assert np.all((table["lower"] < 0.3) & (table["upper"] > 0.3) & (table["upper"] < 0.5))


def test_rare_and_blank_levels():
    country = (
        DATA["country"].mask(DATA.index % 20 == 0).mask(DATA.index < 30, DATA.index.astype(str))
    )
    table = run(DATA.assign(country=country)).segments()
    assert list(table["level"]) == ["c0", "c1", "c2", "c3", "(blank)", "(other)"]
    assert (table["n"][-1], table["n"].sum()) == (30, len(DATA))


def test_a_segment_that_the_arm_changes_is_withheld():
    rng = np.random.default_rng(3)
    clicked = rng.random(len(DATA)) < np.where(DATA["arm"] == "b", 0.5, 0.4)
    test = run(DATA.assign(clicked=clicked), by=["clicked", "country"])
    table = test.segments()
    assert list(table["decision"] == "withheld") == list(table["by"] == "clicked")
    assert "If the arm can change it" in table.alerts[0]
    assert not test.summary().alerts


@pytest.mark.parametrize("by", ["id", "x", "arm", "y"])
@pytest.mark.parametrize("n", [300, 6000])
def test_what_is_no_segment_is_refused(by, n):
    with pytest.raises(ar.AnyregError, match="by"):
        run(DATA.reset_index(names="id")[:n], by=by)


def test_nothing_to_show():
    assert not len(ar.Experiment("arm", "y", by="country").segments())
    assert run(DATA[:3]).segments()[0]["decision"] == "continue"
    with pytest.raises(ar.OptionError, match="needs by"):
        run(DATA, by=None).segments()


def watched(data, **options):
    """Whether a segment was ever decided, ever seemed to differ, or was ever withheld."""
    test = ar.Experiment("arm", "y", "a", by="country", **options)
    tables = [test.update(own).segments() for _, own in data.groupby(data["day"] // 3)]
    return [
        any(set(table["decision"]) & {"better", "worse"} for table in tables),
        any((table["differ_p_value"] < 0.05).any() for table in tables),
        any(table.alerts for table in tables),
    ]


@pytest.mark.simulation
@pytest.mark.parametrize("options", [{}, {"time": "day", "looks": "day"}], ids=["default", "daily"])
def test_error_rates_and_power(options):
    rng = np.random.default_rng(4)
    none, same, one = (
        np.array([watched(visits(rng, 9000, effects), **options) for _ in range(runs)]).T
        for effects, runs in [([0] * 10, 150), ([0.3] * 10, 60), ([0] * 9 + [0.6], 40)]
    )
    for wrong in (none[0], none[1], same[1]):
        assert_rate_at_most(wrong, 0.05)
    assert_rate_at_most(none[2], 0.01)
    assert one[0].mean() > 0.8
    assert one[1].mean() > 0.5
