from html.parser import HTMLParser

import numpy as np
import pytest

import anyreg
from anyreg.report import page
from anyreg.report.verdicts import verdicts


class Page(HTMLParser):
    """The tags, links and text that a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def rows(arms, n=600):
    rng = np.random.default_rng(0)
    arm = rng.choice(arms, n)
    return {"arm": arm, "y": 10 + rng.standard_normal(n) - 3 * (arm == arms[-1])}


def test_verdicts_say_what_by_how_much_and_since_when(comparisons):
    better, undecided, unknown = verdicts(comparisons)
    assert better.headline == "new is better than the control on spend"
    for fact in ("between 0.2500 and 1.250", "+12.5% (at least +4.00%)", "1,200", "2025-03-04"):
        assert fact in better.detail
    assert undecided.headline.startswith("No decision yet")
    assert "cannot estimate" in unknown.detail


def test_an_experiments_page_is_self_contained_and_names_stay_text():
    data = rows(["a", "$a$", "</svg><script>売"])
    test = anyreg.Experiment("<script>", "y", "a", split=[90, 5, 5])
    found = Page(test.update({"<script>": data["arm"], "y": data["y"]}).report())
    assert "script" not in found.tags
    assert all(link.startswith("#") for link in found.links)
    assert found.tags.count("svg") == 5
    assert "y, $a$" in found.text
    parts = ["Alert: Sample", "No verdict for </svg><script>売", "The arms", "Health", "asymptotic"]
    places = [found.text.index(part) for part in parts]
    assert places == sorted(places)


def test_with_many_arms_all_get_a_verdict_and_harm_gets_the_pictures(monkeypatch):
    monkeypatch.setattr(page, "MOST_CARDS", 1)
    test = anyreg.Experiment("arm", "y").update(rows(list(range(34)), 4000))
    found = Page(test.report())
    pictured, listed = found.text.split("32 more, without pictures")
    assert "33 is worse" in pictured
    assert listed.count("No decision yet") == 32


def test_a_regressions_page_pictures_the_chosen_terms():
    model = anyreg.fit("y ~ arm", rows(["a", "b"]))
    found = Page(model.report(terms="arm"))
    assert found.tags.count("svg") == 2
    assert "arm[T.b] is negative" in found.text
    assert "Intercept is positive" in found.text


@pytest.mark.parametrize(
    ("report", "model"),
    [
        (anyreg.Experiment.report, anyreg.Experiment("arm", "y")),
        (anyreg.Regression.report, anyreg.Regression("y ~ arm")),
    ],
)
def test_a_model_with_no_rows_has_a_page_without_pictures(report, model):
    tags = Page(report(model)).tags
    assert "h1" in tags
    assert "svg" not in tags
