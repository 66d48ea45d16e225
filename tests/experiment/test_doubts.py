"""Splits, controls, directions and silent arms: the one right verdict, or none."""

import numpy as np
import pandas as pd
import pytest
from experiment.exports import arms, assert_withheld, gap, summary
from helpers import assert_rate_at_most
from scipy import stats

import anyreg as ar
from anyreg.cli import main
from anyreg.experiment.control import recognised_control


@pytest.fixture(scope="module")
def by_visits():
    """The new arm brings more visits and more buyers, but fewer buyers for each visit."""
    rng, new, data = arms(0, 60_000)
    visits = rng.poisson(np.where(new, 4, 3))
    bought = rng.random(60_000) < 1 - (1 - np.where(new, 0.072, 0.084)) ** visits
    return gap(bought, new), data.assign(visits=visits, y=bought).sort_values(
        "visits", kind="stable"
    )


@pytest.mark.parametrize("step", [1, -1])
def test_a_sort_by_a_later_event_gives_no_wrong_verdict(by_visits, step):
    truth, data = by_visits
    table = summary(data[::step])
    assert_withheld(table, "give time", "give pooled")
    assert table[0]["lower"] < 0 < truth < table[0]["upper"]
    assert table[0]["p_value"] == 1


@pytest.mark.parametrize("declared", [{"pooled": True}, {"split": [1, 1]}])
def test_a_steady_split_settles_it_also_afterwards(by_visits, declared):
    truth, data = by_visits
    later = ar.Experiment("arm", "y").update(data).declare(**declared).summary()
    for row in (summary(data, **declared)[0], later[0]):
        assert (row["decision"], row["decided_at"], row["estimate"]) == (
            "better",
            60_000,
            pytest.approx(truth),
        )


@pytest.mark.parametrize(("effect", "untimed"), [(-0.2, "withheld"), (1.0, "better")])
def test_a_ramp_decides_without_time_only_if_both_readings_agree(effect, untimed):
    late = np.arange(20_000) > 9000
    rng, new, data = arms(1, 20_000, np.where(late, 0.5, 0.1))
    data = data.assign(t=np.arange(20_000), y=late + effect * new + rng.normal(size=20_000))
    timed, plain = summary(data, time="t")[0], summary(data)[0]
    assert (timed["decision"], plain["decision"]) == ("better" if effect > 0 else "worse", untimed)
    assert plain["lower"] < effect < timed["upper"] < gap(data.y, new) < plain["upper"]


def test_a_failed_sample_ratio_is_withheld_at_every_look():
    rng, new, data = arms(2, 20_000, 0.45)
    test = ar.Experiment("arm", "y", split=[1, 1]).update(
        data.assign(y=new + rng.normal(size=20_000))
    )
    assert_withheld(test.summary(), "Sample ratio mismatch")
    assert set(test.path()["decision"]) == {"withheld"}
    assert "is better" not in test.report()


@pytest.mark.parametrize(
    ("rate", "options", "decision"),
    [
        (0.2, {"margin": "30%"}, "withheld"),
        (0.2, {}, "withheld"),
        (0.2, {"margin": "30%", "lower_is_better": "y"}, "worse"),
        (0.2, {"margin": "30%", "higher_is_better": "y"}, "equivalent"),
        (0.1, {"margin": "30%"}, "equivalent"),
        (0.05, {"margin": "30%"}, "worse"),
    ],
)
def test_a_guardrail_with_no_direction_never_passes_on_a_rise(rate, options, decision):
    rng, new, data = arms(3, 20_000)
    table = summary(
        data.assign(y=rng.random(20_000) < np.where(new, rate, 0.1)), [], guardrails="y", **options
    )
    assert table[0]["decision"] == decision
    assert bool(table.alerts) == (decision == "withheld")
    assert any("counts as" in note for note in table.notes)


@pytest.mark.parametrize(
    "labels",
    [
        ["stable", "canary"], ["old_page", "new_page"], ["A", "B", "C"], ["0", "1"], ["off", "on"],
        ["False", "True"], ["Control Group", "A"], ["oldCheckout", "newCheckout"], ["v0", "v1"],
        ["No E-Mail", "Mens E-Mail", "Womens E-Mail"], ["control", "holdout", "new"],
        ["checkout_a", "checkout_b"], ["Variant A", "Variant B"], ["placebo", "10 mg"],
        ["original", "0.5"], ["control_blue", "test_green"], ["old_panel", "new_control_panel"],
        ["default", "parental_control"],
    ],
)  # fmt: skip
def test_the_usual_names_of_a_control(labels):
    assert recognised_control(dict.fromkeys(labels, 500) | {"(not set)": 1}) == labels[0]


@pytest.mark.parametrize(
    "rows",
    [
        {"red": 500, "blue": 500}, {"10% off": 500, "free shipping": 500},
        {"B": 500, "C": 500, "0": 3},
        {"control 1": 500, "control 2": 500}, {"A": 500, "B": 500, "off": 100}, {"1": 9, "2": 9},
        {"x": 100, "y": 100, "control": 1}, {"buy a gift": 500, "other": 500},
        {"v1": 500, "v2_volume_control": 500}, {"legacy": 500, "stable_sort": 500},
    ],
)  # fmt: skip
def test_other_names_are_asked_about(rows):
    labels = np.random.default_rng(0).permutation(np.repeat(list(rows), list(rows.values())))
    test = ar.Experiment("arm", "y").update({"arm": labels, "y": np.sin(np.arange(len(labels)))})
    assert_withheld(test.summary(), "Give control")
    assert rows[test.arms()[0]["arm"]] == max(rows.values())
    assert "withheld" not in test.declare(control=next(iter(rows))).summary()["decision"]


@pytest.mark.parametrize(
    ("failing", "n", "decision"),
    [(1, 400, "worse"), (0.99, 4000, "worse"), (0, 100_000, "equivalent"), (0, 2000, "continue")],
)
@pytest.mark.parametrize("options", [{}, {"time": "t"}, {"unit": "t"}, {"stop_at": 200_000}])
def test_a_dead_canary_is_worse_and_a_clean_one_passes(failing, n, decision, options):
    rng, new, data = arms(4, n, 0.05 * (np.arange(n) >= n // 3 * ("time" in options)))
    data = data.assign(y=1 * (new & (rng.random(n) < failing)), t=np.arange(n))
    row = summary(data, [], guardrails="y", lower_is_better="y", margin=0.005, **options)[0]
    assert row["decision"] == decision
    assert -1 <= row["lower"] <= row["estimate"] + 1e-12 <= row["upper"] + 2e-12 < 1.001
    assert (row["p_value"] < 0.05) == (failing > 0)


def test_revenue_before_its_first_sale_is_not_taken_for_yes_or_no():
    data = arms(5, 600)[2].assign(y=0.0)
    assert list(summary(data, ["y", "y > 0"], margin=0.5)["decision"]) == ["continue", "equivalent"]


@pytest.mark.parametrize("metric", ["log(y)", "log10(y)", "np.log2(y)", "observed(log(y))"])
@pytest.mark.parametrize("scale", [1, 1e-4])
def test_the_lift_of_a_logarithm_is_that_of_the_geometric_mean(metric, scale):
    rng, new, data = arms(7, 5000)
    y = scale * rng.lognormal(8, 0.2, 5000) * (1 + 0.1 * new)
    row = summary(data.assign(y=y), metric, margin="15%")[0]
    assert row["lift"] == pytest.approx(stats.gmean(y[new]) / stats.gmean(y[~new]) - 1)
    assert 0.05 < row["lift_lower"] < 0.1 < row["lift_upper"] < 0.15
    assert row["decision"] == "equivalent"


def test_runs_of_one_users_rows_with_no_id_are_allowed_for():
    def decides(seed):
        rng, _, data = arms(seed, 600)
        rows = data.assign(y=rng.normal(size=600)).loc[np.repeat(np.arange(600), 8)]
        return summary(rows, every=4800, split=None)[0]["p_value"] < 0.05

    assert_rate_at_most([decides(seed) for seed in range(100)], 0.03)


def test_the_treatments_chance_given_as_the_propensity_is_withheld():
    chance = np.where(np.arange(8000) < 4000, 0.1, 0.5)
    rng, new, data = arms(8, 8000, chance)
    data = data.assign(
        y=5 * chance + rng.normal(size=8000), own=np.where(new, chance, 1 - chance), p=chance
    )
    assert_withheld(summary(data, propensity="p"), "its own arm")
    assert summary(data, propensity="own")[0]["decision"] == "continue"


def test_a_percentile_cap_on_sorted_rows_is_withheld():
    rng, _, data = arms(9, 4000)
    data = data.assign(y=rng.lognormal(0, 1, 4000)).sort_values(["arm", "y"])
    assert_withheld(summary(data, "cap(y, 95%)"), "Write the cap as a number")


@pytest.mark.parametrize(
    ("columns", "metric", "cause"),
    [
        ({"y": 3.0}, "y", "no noise"),
        ({"y": 0.0}, "y", "every value is 0"),
        ({"z": 0.0}, "y / z", "a denominator is 0"),
        ({"z": np.cos(np.arange(400) ** 2)}, "y / z", "a denominator could be 0"),
        ({"y": 9.0 * (np.arange(400) // 3 == 99)}, "y", "a few large values"),
        ({"arm": ["new", *["control"] * 399], "t": 0}, "y", "too few rows"),
        (
            {"arm": ["control"] * 200 + ["new"] * 200, "t": np.arange(400) // 200},
            "y",
            "share no period",
        ),
    ],
)
def test_an_unbounded_interval_names_its_cause(columns, metric, cause):
    data = (
        arms(10, 400)[2].assign(y=np.sin(np.arange(400) ** 2), t=np.arange(400)).assign(**columns)
    )
    (note,) = [
        note
        for note in summary(data, metric, time="t", control="control").notes
        if "Unbounded" in note
    ]
    assert cause in note


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--metric up", 0),
        ("--metric flat", 3),
        ("--metric flat --guardrail up", 4),
        ("--metric flat --split 9/1", 4),
        ("--metric up --lower-is-better up", 5),
        ("--metric up --guardrail down", 5),
        ("--metric flat down --guardrail up --decided all", 5),
    ],
)
def test_exit_codes(flags, code, tmp_path):
    rng, new, data = arms(11, 1000)
    flat = rng.normal(size=1000)
    data.assign(flat=flat, up=flat + new, down=flat - new).to_csv(file := tmp_path / "rows.csv")
    assert main(["experiment", str(file), "--arm", "arm", "--exit-code", *flags.split()]) == code


def test_a_state_takes_the_declaration_that_it_asked_for_but_no_change_of_mind(tmp_path):
    rng, new, _ = arms(12, 1000)
    data = pd.DataFrame({"arm": np.where(new, "red", "blue"), "y": new + rng.normal(size=1000)})
    data.to_csv(file := tmp_path / "rows.csv")
    command = (
        f"experiment {file} --arm arm --guardrail y --exit-code --state {tmp_path / 's'}".split()
    )
    assert main(command) == 4
    data.assign(y=data.y + 0.01).to_csv(tmp_path / "more.csv")
    command[1] = str(tmp_path / "more.csv")
    assert main([*command, "--control", "blue", "--lower-is-better", "y"]) == 5
    assert main([*command, "--control", "red", "--lower-is-better", "y"]) == 2


def test_a_ramp_in_a_file_that_is_not_in_time_order_is_found_by_its_dates(tmp_path):
    rng, n = np.random.default_rng(0), 6000
    day = rng.integers(14, size=n)
    data = pd.DataFrame(
        {
            "day": np.datetime64("2026-03-01") + day,
            "arm": np.where(rng.random(n) < np.where(day < 7, 0.05, 0.5), "new", "control"),
            "y": 0.2 * day + rng.standard_normal(n),
        }
    )
    ar.Experiment("arm", "y").update(data).save(tmp_path / "state")
    test = ar.load(tmp_path / "state")
    assert_withheld(test.summary(), "changes with day", "give it as time")
    assert not test.declare(pooled=True).summary().alerts
    assert summary(data, time="day")[0]["decision"] == "continue"
    assert "changes with day" not in str(summary(data.sort_values("day")).alerts)
    assert not summary(data.assign(day=rng.permutation(data["day"]))).alerts
