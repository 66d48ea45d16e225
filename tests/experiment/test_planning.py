import re

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

import anyreg as ar
from anyreg.experiment.planning import plan
from anyreg.experiment.power import crossing
from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending

_rng = np.random.default_rng(0)
_x = _rng.normal(size=50_000)
PILOT = {"x": _x, "y": 5 + _x + _rng.exponential(size=50_000)}
REVENUE = {"y": _rng.lognormal(size=50_000)}


def test_crossing_matches_the_multivariate_normal():
    n, barrier = np.array([100, 110, 121, 122]), np.array([2.0, 1.0, 0.5, 0.45])
    correlation = np.sqrt(np.minimum.outer(n, n) / np.maximum.outer(n, n))
    staying = multivariate_normal(cov=correlation, seed=0).cdf(barrier)
    assert crossing(n, barrier) == pytest.approx(1 - staying, abs=1e-3)


@pytest.mark.parametrize(("options", "level"), [({}, 0.05), ({"metrics": 5}, 0.01)])
def test_stop_at_matches_brownian_motion(options, level):
    row = plan(sd=2, effect=0.01, rows=1_000_000, **options)[2]
    drift, z = 2.5, norm.isf(level / 4)
    assert row["power_at_end"] == pytest.approx(norm.cdf(drift - z), abs=1e-3)
    # Siegmund's correction for looks a tenth apart, of which the last is shorter.
    shifts = np.array([0.583 * np.sqrt(0.1), 0.0])
    low, high = norm.cdf(drift - z - shifts) + np.exp(2 * drift * (z + shifts)) * norm.cdf(
        -drift - z - shifts
    )
    assert low < row["power"] < high - 0.02


def test_horizon_matches_the_normal_mixture_at_its_best_prior():
    ratio = np.linspace(1, 30, 10_000)
    z = np.sqrt(np.min((1 + 1 / ratio) * np.log((1 + ratio) / 0.05**2)))
    row = plan(sd=2, effect=0.012, rows=1_000_000)[1]
    assert row["power_at_end"] == pytest.approx(norm.cdf(3 - z), abs=1e-3)


def test_rows_effect_and_power_agree():
    table = plan(baseline=0.2, effect="10%", power=0.9)
    assert list(table["rows"]) == sorted(table["rows"], reverse=True)
    assert table["power"] == pytest.approx(0.901, abs=1e-3)
    for at, rows in enumerate(table["rows"]):
        assert plan(baseline=0.2, rows=rows, power=0.9)[at]["lift"] == pytest.approx(0.1, rel=0.01)
        assert plan(baseline=0.2, rows=0.98 * rows // 1, effect=0.02)[at]["power"] < 0.9


def test_units_of_measure_and_signs_do_not_matter():
    rows = plan(sd=1, effect=0.1)["rows"]
    scaled = plan(sd=1e9, baseline=-2e9, effect="-5%")
    assert scaled["rows"] == pytest.approx(rows, rel=2e-3)
    assert (scaled[0]["effect"], scaled[0]["lift"]) == pytest.approx((-1e8, -0.05))
    mirrored = plan(baseline=0.9, effect=-0.05)["rows"]
    assert plan(baseline=0.1, effect=0.05)["rows"] == pytest.approx(mirrored, rel=2e-3)


def test_the_smallest_arm_is_compared_with_the_control():
    listed = plan(sd=1, effect=0.1, split=[6, 3, 1])
    named = plan(sd=1, effect=0.1, split={"a": 1, "b": 3, "old": 6}, control="old")
    assert named.to_dicts() == listed.to_dicts()
    assert listed["smallest_arm"] == pytest.approx(listed["rows"] / 10, abs=1)
    three, two = plan(sd=1, effect=0.1, arms=3)[2], plan(sd=1, effect=0.1, metrics=2)[2]
    assert three["smallest_arm"] == pytest.approx(two["smallest_arm"], rel=0.01)


def test_a_yes_or_no_pilot_is_a_rate():
    pilot = {"bought": ["yes"] * 100 + ["no"] * 1900}
    found = plan(pilot=pilot, metric="bought", effect="100%")["rows"]
    assert found == pytest.approx(plan(baseline=0.05, effect="100%")["rows"], rel=2e-3)


def test_a_pilot_is_adjusted_and_counts_units():
    plain = plan(pilot=PILOT, metric="y", effect=0.01)["rows"]
    adjusted = plan(pilot=PILOT, metric="y", covariates=["x"], effect=0.01)["rows"]
    assert adjusted == pytest.approx(plain / 2, rel=0.03)
    halves = {"user": np.tile(np.arange(50_000), 2), "y": np.tile(PILOT["y"] / 2, 2)}
    by_user = plan(pilot=halves, metric="y", unit="user", effect=0.01)
    assert by_user["rows"] == pytest.approx(plain, rel=2e-3)
    assert "count units" in by_user.notes[-1]
    assert not any("count rows" in note for note in by_user.notes)


def test_a_ratio_has_the_delta_method_sd():
    orders = np.random.default_rng(0).poisson(3, 50_000) + 1.0
    revenue = orders * PILOT["y"]
    ratio = revenue.sum() / orders.sum()
    sd = np.std(revenue - ratio * orders) / orders.mean()
    found = plan(pilot={"r": revenue, "o": orders}, metric="r / o", effect="0.2%")["rows"]
    assert found == pytest.approx(plan(sd=sd, baseline=ratio, effect="0.2%")["rows"], rel=0.01)


def test_days_follow_from_the_rows_and_the_window():
    plain = plan(baseline=0.1, effect="10%")
    columns = ["monitoring", "rows", "smallest_arm", "effect", "lift", "power", "power_at_end"]
    assert list(plain[0]) == columns
    for window, wait in [(None, 0), ("7d", 7), ("1d-36h", 1.5)]:
        table = plan(baseline=0.1, effect="10%", per_day=5000, window=window)
        assert list(table["rows"]) == list(plain["rows"])
        assert list(table["days"]) == list(np.ceil(plain["rows"] / 5000 + wait))
    by_days = plan(baseline=0.1, days=17, per_day=5000, window="1w")
    assert list(by_days["effect"]) == list(plan(baseline=0.1, rows=50_000)["effect"])


@pytest.mark.parametrize(("looks", "step"), [("hour", 1 / 24), ("day", 1), ("week", 7)])
def test_the_days_are_the_fewest_periods_with_the_power(looks, step):
    options = {"baseline": 0.1, "effect": "10%", "per_day": 2000 / step, "looks": looks}
    table = plan(**options)
    assert list(table["monitoring"]) == ["open-ended", "stop_at"]
    for at, row in enumerate(table):
        assert row["rows"] == round(row["days"] * options["per_day"])
        assert plan(**options, days=row["days"])[at] == row == plan(**options, rows=row["rows"])[at]
        assert plan(**options, days=row["days"] - step)[at]["power"] < 0.8 <= row["power"]
    end = re.search(r"stop_at='(\w+)'", table.notes[0])[1]
    test = ar.Experiment("arm", "y", time="at", looks=looks, stop_at=end)
    assert test.settings["stop_at"] == f"{round(24 * table[1]['days'])}h"


def test_a_planned_end_has_the_published_boundary():
    """Lan and DeMets' O'Brien–Fleming edges for five equal looks at a two-sided 5%."""
    edges, share = np.array([4.877, 3.357, 2.680, 2.290, 2.031]), np.arange(1, 6) / 5
    correlation = np.sqrt(np.minimum.outer(share, share) / np.maximum.outer(share, share))
    staying = multivariate_normal(2.5 * np.sqrt(share), correlation, seed=0).cdf(edges)
    row = plan(sd=2, effect=0.01, days=5, per_day=200_000, looks="day")[1]
    assert row["power"] == pytest.approx(1 - staying, abs=2e-3)
    assert row["power_at_end"] == pytest.approx(norm.cdf(2.5 - edges[-1]), abs=1e-3)


def test_a_few_looks_stand_for_many():
    share, rng = np.arange(1, 241) / 240, np.random.default_rng(0)
    walks = rng.normal(size=(40_000, 240)).cumsum(axis=1) / np.sqrt(240 * share)
    table = plan(sd=2, effect=0.012, days=10, per_day=100_000, looks="hour")
    for row, progress in zip(table, (None, share), strict=True):
        series = LookSeries(share > 0, np.sqrt((share - share[0]) / share), progress)
        squares = PeriodBoundary(Spending(), [series]).square(-np.log(0.05), np.arange(240.0))
        crossed = (walks + 3 * np.sqrt(share) > np.sqrt(squares)).any(axis=1)
        assert row["power"] == pytest.approx(crossed.mean(), abs=0.01)


def test_only_a_planned_end_looks_within_a_week():
    table = plan(baseline=0.1, effect="10%", days=10, per_day=3000, looks="week")
    assert (list(table["days"]), list(table["rows"])) == ([7, 10], [21_000, 30_000])


def test_very_many_periods_are_advised_against():
    options = {"baseline": 0.1, "effect": "10%", "per_day": 5000}
    assert "without looks" in plan(**options, looks="hour").notes[-1]
    assert "without looks" not in plan(**options, looks="day").notes[-1]


@pytest.mark.parametrize("rise", [False, True])
def test_one_look_at_a_margin_is_the_textbook_test(rise):
    sign, z = 1 if rise else -1, norm.isf(0.05 / 1.05)
    options = {"sd": 2, "baseline": 0.05, "days": 1, "per_day": 1e6, "looks": "day"}
    row = plan(**options, margin=0.012, effect=sign * 0.002, lower_is_better=rise)[1]
    assert row["power"] == pytest.approx(norm.cdf(0.01 / 0.004 - z), abs=1e-3)
    row = plan(**options, margin="20%", lower_is_better=rise)[1]
    error = 2 * np.sqrt((1 + (1 + sign * 0.2) ** 2) / 500_000)
    assert (row["effect"], row["power"]) == pytest.approx((0, norm.cdf(0.01 / error - z)), abs=1e-3)


def test_a_lift_multiplies_a_pilot_and_a_number_shifts_it():
    mean = REVENUE["y"].mean()
    doubled, added = (plan(pilot=REVENUE, metric="y", effect=one) for one in ("100%", mean))
    assert np.all(doubled["rows"] > 1.3 * added["rows"])
    assert doubled["effect"] == pytest.approx(added["effect"])


def test_the_lift_of_a_logarithm_is_geometric():
    options = {"pilot": REVENUE, "metric": "log(y)"}
    row = plan(**options, effect="5%")[0]
    assert (row["effect"], row["lift"]) == pytest.approx((np.log(1.05), 0.05))
    lift, absolute = (plan(**options, margin=margin) for margin in ("5%", -np.log(0.95)))
    assert list(lift["rows"]) == list(absolute["rows"])


def test_time_cuts_a_pilot_to_its_window():
    y = PILOT["y"][:5000]
    rows = {
        "user": np.tile(np.arange(5000), 2),
        "day": np.repeat([0, 9], 5000),
        "y": np.append(y, 100 * y),
    }
    options = {"metric": "y", "effect": "1%"}
    cut = plan(pilot=rows, unit="user", time="day", window="7d", **options)
    assert cut["rows"] == pytest.approx(plan(pilot={"y": y}, **options)["rows"], rel=2e-3)
    with pytest.raises(ar.DataError, match="longer pilot"):
        plan(pilot=rows, unit="user", time="day", window="10d", **options)


@pytest.mark.parametrize("unit", [None, "user"])
def test_a_capped_pilot_has_the_capped_tail(unit):
    options, users = {"effect": "40%", "unit": unit}, {"user": np.arange(50_000)}
    capped = plan(pilot=REVENUE | users, metric="cap(y, 4)", **options)
    by_hand = plan(pilot={"y": REVENUE["y"].clip(0, 4)} | users, metric="y", **options)
    assert list(capped["rows"]) == list(by_hand["rows"])


def test_a_short_pilot_says_how_uncertain_it_is():
    for rows, warned in [(500, True), (50_000, False)]:
        notes = plan(pilot={"y": PILOT["y"][:rows]}, metric="y", effect=0.01).notes
        assert any("longer pilot" in note for note in notes) == warned


@pytest.mark.parametrize("noise", [{"baseline": 0.5}, {"sd": 1}])
def test_too_few_rows_detect_nothing(noise):
    table = plan(rows=3, **noise)
    assert [row["effect"] for row in table] == [None] * 3
    assert "too few" in table.notes[-1]
    assert not plan(rows=1, effect=0.1, **noise)["power"].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effect": None}, "Give effect"),
        ({"rows": 100, "power": 0.9}, "leave out one"),
        ({"power": 80}, "power must be"),
        ({"alpha": 5}, "alpha must be"),
        ({"rows": 10.5}, "rows must be"),
        ({"effect": 0}, "other than 0"),
        ({"effect": "big"}, "a lift like"),
        ({"effect": 1e-300}, "needs over"),
        ({"effect": 1e300}, "Check the units"),
        ({"effect": "5%"}, "needs a baseline"),
        ({"sd": -1}, "sd must be"),
        ({"sd": None}, "how noisy"),
        ({"sd": None, "baseline": 12}, "give sd too"),
        ({"sd": None, "baseline": 0.95}, "not between 0 and 1"),
        ({"metric": "y"}, "give pilot"),
        ({"pilot": PILOT, "metric": "y"}, "its own baseline"),
        ({"sd": None, "pilot": PILOT}, "one metric"),
        ({"arms": 1}, "control too"),
        ({"arms": 3, "split": [1, 1]}, "2 shares"),
        ({"split": [1, 0]}, "positive share"),
        ({"split": {"a": 1, "b": 1}, "control": "c"}, "no control 'c'"),
        ({"control": "a"}, "names an arm"),
        ({"metrics": 0}, "metrics must be"),
        ({"days": 14}, "days needs per_day"),
        ({"looks": "day"}, "looks needs per_day"),
        ({"window": "7d"}, "window needs per_day"),
        ({"per_day": 0}, "per_day is"),
        ({"per_day": "many"}, "per_day is"),
        ({"per_day": 9, "looks": "month"}, "no looks 'month'"),
        ({"per_day": 9, "days": 2.5}, "days must be"),
        ({"per_day": 9, "days": 2, "rows": 18}, "not both"),
        ({"per_day": 9, "days": 7, "window": "7d"}, "No window closes"),
        ({"per_day": 9, "window": "soon"}, "A window is"),
        ({"per_day": 9, "days": 1000, "looks": "hour"}, "limit for looks"),
        ({"per_day": 9, "days": 14, "power": 0.9}, "effect and days settle"),
        ({"time": "day"}, "give pilot"),
        ({"sd": None, "pilot": PILOT, "metric": "quantile(y, 95%)"}, "not a quantile"),
        ({"margin": 0}, "A margin is"),
        ({"margin": "2%"}, "needs a baseline"),
        ({"margin": 0.1, "lower_is_better": True}, "not within the margin"),
        ({"margin": 0.005, "sd": None, "baseline": 0.001}, "cannot fall"),
        ({"margin": 1, "lower_is_better": ["y"]}, "True or False"),
        ({"lower_is_better": True}, "goes with margin"),
        ({"sd": None, "pilot": REVENUE, "metric": "y", "effect": "-100%"}, "leaves nothing"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ar.OptionError, match=cause):
        plan(**{"sd": 1, "effect": 0.1} | options)


@pytest.mark.parametrize(
    ("pilot", "cause"),
    [
        ({"spend": []}, "no usable rows"),
        ({"spend": [1.5]}, "no noise"),
        ({"spend": [0] * 50}, "no noise"),
        ({"spent": [1, 2]}, "spent"),
    ],
)
def test_a_useless_pilot_is_refused(pilot, cause):
    with pytest.raises(ar.DataError, match=cause):
        plan(pilot=pilot, metric="spend", effect=1)
