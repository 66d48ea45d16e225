import re

import numpy as np
import pandas as pd
import pytest
from report.reading_pages import Page

import anyreg as ar
from anyreg.report import experiment_page
from anyreg.report.bars import Lift, Scale


@pytest.fixture
def _no_paths(monkeypatch):
    monkeypatch.setattr(experiment_page, "MOST_PATHS", 0)


def visits(n=40_000, slower=0.0):
    """Exactly 2.8% of the control buy, and 4% of the new arm."""
    rng = np.random.default_rng(0)
    new, place = np.arange(n) % 2 == 1, np.arange(n) // 2 * 377 % 1000
    rows = pd.DataFrame(
        {
            "arm": np.where(new, "new", "control"),
            "bought": 1.0 * (place < np.where(new, 40, 28)),
            "load": rng.normal(1500, 100, n) * (1 + slower * new),
            "stay": rng.normal(30, 5, n) - new,
        }
    ).sample(frac=1, random_state=0)
    seconds = np.arange(n) * (14 * 86_400 - 3600) // n
    return rows.assign(t=np.datetime64("2025-03-01T00:30:00") + seconds, user=np.arange(n))


def shop(rows, **options):
    guarded = {"guardrails": "load", "lower_is_better": "load", "margin": {"load": "2%"}}
    return ar.Experiment("arm", "bought", secondary="stay", **guarded | options).update(rows)


def assert_in_order(text, *parts):
    for part in parts:
        assert part in text
        text = text.split(part, 1)[1]


def percentages(text):
    found = re.findall(r"[−+]?[\d,]+\.?\d*(?=%)", text)
    return [float(one.replace("−", "-").replace(",", "")) for one in found]


def test_a_win_reads_from_the_verdict_down_to_the_assumptions(tmp_path):
    test, file = shop(visits(), time="t", split=[1, 1]), tmp_path / "page.html"
    page = Page(test.report(file, name="Checkout"))
    assert file.read_text("utf-8") == page.html
    assert_in_order(
        page.in_view,
        *("Checkout", "2025-03-01 to 2025-03-14 (14 days)", "40,000 rows"),
        *("Ship new", test.verdict()[0]["reason"], "worse on stay", "Passed Sample ratio"),
        *("Harm", "stay secondary", "Worse", "Primary", "bought 2.80% 4.00% +42.9%", "Better"),
        *("Guardrails", "margin 2% 1,5", "Within margin", "As the data arrived", "e-values"),
    )
    row = test.summary()[0]
    assert f"+{row['lift_lower']:.1%} to +{row['lift_upper']:.1%}" in page.in_view
    assert_in_order(page.text, "log e-value", "+1.20 points", "asymptotic")
    assert "asymptotic" not in page.in_view
    assert page.tags.count("figure") == 3
    assert "†" not in page.text


@pytest.mark.usefixtures("_no_paths")
def test_harm_comes_first_and_an_unchecked_split_is_said_to_be():
    page = Page(shop(visits(slower=0.05)).report())
    assert_in_order(page.in_view, "arm", "Stop new It is worse on load", "Not checked Sample ratio")
    assert_in_order(page.section("scorecard").text, "Harm", "load guardrail", "stay", "bought")


@pytest.mark.usefixtures("_no_paths")
def test_simultaneous_intervals_are_the_ones_shown():
    test = shop(visits())
    lower = f"+{test.summary(simultaneous=True)[0]['lift_lower']:.1%} to"
    assert lower in test.report(simultaneous=True)
    assert lower not in test.report()


def test_a_withheld_test_has_no_figures():
    rows = visits().assign(side=lambda rows: rows.user % 2)
    page = Page(shop(rows, split=[3, 2], by="side").report())
    assert_in_order(page.in_view, "Withheld new", "Sample ratio mismatch", "Failed Sample ratio")
    assert not {"svg", "table"} & set(page.tags)
    assert not re.search("Better|Worse|Ship|2.80", page.text)


def test_one_withheld_metric_has_no_figures_beside_the_others():
    rows = visits().assign(side=lambda rows: rows.user % 2)
    rows["stay"] = rows.stay.where(rows.user % 3 == 0)
    page = Page(shop(rows, by="side").report())
    assert_in_order(page.in_view, "Ship", "Failed Blanks", "2.80%", "stay No result", "Withheld")
    assert "stay" not in page.section("segments").text + page.section("paths").text
    assert "stay new" not in page.section("details").text


@pytest.mark.usefixtures("_no_paths")
def test_a_lift_that_is_not_the_ratio_of_the_values_is_marked():
    rng, late = np.random.default_rng(0), np.arange(8000) >= 4000
    arm = np.where(rng.random(8000) < np.where(late, 0.5, 0.1), "new", "control")
    rows = {"arm": arm, "t": np.arange(8000), "y": rng.normal(5 + 2 * late)}
    assert "%†" in Page(ar.Experiment("arm", "y", time="t").update(rows).report()).text


@pytest.mark.parametrize("seed", range(6))
def test_no_end_is_impossible_or_infinite_in_a_small_test(seed):
    rng, n = np.random.default_rng(seed), 12 * 3**seed
    new = rng.random(n) < 0.5
    rate = rng.random(n) < np.where(new, 0.05, 0.3)
    rows = {"arm": np.where(new, "b", "a"), "rate": rate, "spend": rate * rng.lognormal(3, 1, n)}
    test = ar.Experiment("arm", ["rate", "spend"], by="side")
    text = Page(test.update(rows | {"side": rng.integers(3, size=n)}).report()).text
    assert min(percentages(text)) >= -100
    assert not re.search(r"\b(inf|nan|None)\b", text)


@pytest.mark.parametrize(("mean", "least"), [(0.1, "−100% to"), (-1.0, "−2")])
def test_only_positive_values_have_their_lift_cut(mean, least):
    rng, new = np.random.default_rng(0), np.arange(2000) % 2 == 1
    rows = {"arm": np.where(new, "b", "a"), "y": rng.normal(np.where(new, mean, 1), 1.5)}
    test = ar.Experiment("arm", "y").update(rows)
    assert test.summary()[0]["lift_lower"] < -1
    page = Page(test.report())
    assert least in page.section("scorecard").text
    assert (min(percentages(page.text)) < -100) == (mean < 0)


def test_the_difference_stands_in_for_a_lift_with_no_bounds():
    rng, new = np.random.default_rng(0), np.arange(2000) % 2 == 1
    rows = {"arm": np.where(new, "b", "a"), "y": rng.normal(1.0 * new)}
    page = Page(ar.Experiment("arm", "y").update(rows).report())
    assert_in_order(
        page.in_view, "The lift has no range yet. Difference: +", "Better", "difference"
    )


@pytest.mark.usefixtures("_no_paths")
@pytest.mark.parametrize(
    ("margin", "options", "lifts"),
    [("2%", {}, [0.02]), (75, {}, [0.05]), ("2%", {"lower_is_better": ()}, [-0.02, 0.02])],
)
def test_a_margin_is_drawn_where_the_axis_says(margin, options, lifts):
    html = shop(visits(), margin={"load": margin}, **options).report().split("Guardrails</th>")[1]
    low, high = percentages(re.search('aria-label="(.*?)"', html)[1])
    places = np.array(re.findall(r'class="margin" x1="(.*?)%', html), float)
    assert (low + places / 100 * (high - low)) / 100 == pytest.approx(lifts, abs=3e-4)


def test_an_interval_that_leaves_the_axis_ends_in_an_arrow():
    usual, wide = Lift(0.01, -0.01, 0.03), Lift(0.5, -1, np.inf)
    scale = Scale.fitting([usual, usual, wide], [])
    assert scale == pytest.approx((-0.1, 0.1))
    assert scale.bar(usual) == (55, 45, 65, False, False, [])
    assert scale.bar(wide) == (None, 0, 100, True, True, [])


@pytest.mark.usefixtures("_no_paths")
def test_among_many_segments_only_what_is_decided_or_differs_is_in_view():
    rng, n = np.random.default_rng(0), 30_000
    new, market = rng.random(n) < 0.5, rng.integers(50, size=n)
    metrics = {f"m{at}": rng.normal(10, 1, n) for at in range(20)}
    metrics["m7"] -= new * (market == 41)
    rows = {"arm": np.where(new, "b", "a"), "market": np.char.add("no.", market.astype(str))}
    test = ar.Experiment("arm", list(metrics), by="market").update(rows | metrics)
    found = Page(test.report()).section("segments")
    assert_in_order(found.in_view, "m7, by market The effect differs", "no.41", "Worse", "44 more")
    assert "19 with no decision" in found.in_view
    assert (found.in_view.count("no."), found.text.count("no.")) == (6, 1000)


@pytest.mark.usefixtures("_no_paths")
def test_a_segment_that_the_arm_changes_is_only_an_alert():
    found = Page(shop(visits().eval("slow = stay > 30"), by="slow").report()).section("segments")
    assert "not alike in the arms" in found.in_view
    assert "table" not in found.tags


def test_many_arms_share_their_verdicts_and_harm_gets_the_picture(monkeypatch):
    monkeypatch.setattr(experiment_page, "MOST_PATHS", 1)
    rng = np.random.default_rng(0)
    arm = rng.integers(34, size=4000)
    rows = {"arm": arm, "y": rng.normal(10 - 3 * (arm == 33))}
    page = Page(ar.Experiment("arm", "y").update(rows).report())
    others = ", ".join(map(str, range(1, 33)))
    assert_in_order(page.in_view, "Stop 33", f"Continue {others}", "22 more, all undecided")
    assert_in_order(page.section("paths").text, "1 of the 33", "y in 33")


def test_the_page_is_self_contained_and_names_stay_text():
    rng, odd = np.random.default_rng(0), "</svg><script>売$a$_{{ 1 }}_&amp;"
    arm = rng.choice(["a", "b", odd], 900)
    rows = {"<i": arm, "<u": rng.normal(10 - (arm == odd)), "<s": rng.choice([odd, "\x1b"], 900)}
    test = ar.Experiment("<i", "`<u`", "a", by="<s").update(rows)
    page = Page(test.report(name="</title><script>"))
    assert not {"script", "u", "s", "link", "img"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    assert_in_order(page.text, "</title><script>", f"Stop {odd}", "by <s", r"\x1b")


@pytest.mark.usefixtures("_no_paths")
@pytest.mark.parametrize(
    ("options", "dates"),
    [
        ({"looks": "week"}, "2025-03-01 to 2025-03-14"),
        ({"looks": "hour"}, "2025-03-01 to 2025-03-14"),
        ({"every": 500}, "Until 2025-03-14"),
    ],
)
def test_the_first_date_is_the_first_rows_and_not_the_first_looks(options, dates):
    assert dates in ar.Experiment("arm", "stay", time="t", **options).update(visits(2000)).report()


@pytest.mark.parametrize("arms", [[], ["a"], ["a", "b"], ["a", "b"] * 20])
def test_too_little_data_gives_a_page_without_pictures(arms):
    test = ar.Experiment("arm", "y", margin=1, by="side")
    if arms:
        test.update({"arm": arms, "y": [0.0] * len(arms), "side": ["left"] * len(arms)})
    page = Page(test.report())
    assert ("nothing to compare yet" in page.in_view) == (len(arms) < 2)
    assert "figure" not in page.tags
    assert "0.00%" not in page.text


@pytest.mark.usefixtures("_no_paths")
def test_a_quantile_shows_each_arms_own_and_is_never_a_percentage():
    rows, metrics = visits(), ["quantile(load, 95%)", "quantile(bought, 99%)"]
    text = Page(ar.Experiment("arm", metrics).update(rows).report()).section("scorecard").text
    shown = re.search(r"95%\) (\S+) (\S+)", text.replace(",", "")).groups()
    assert np.array(shown, float) == pytest.approx(rows.groupby("arm").load.quantile(0.95), 0.005)
    assert "99%) 1.000 1.000" in text
