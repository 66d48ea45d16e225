import numpy as np
from report.reading_pages import Page

import anyreg
from anyreg.report import page


def rows(arms, n=600):
    rng = np.random.default_rng(0)
    arm = rng.choice(arms, n)
    return {"arm": arm, "y": 10 + rng.standard_normal(n) - 3 * (arm == arms[-1])}


def test_a_regressions_page_pictures_the_chosen_terms():
    model = anyreg.fit("y ~ arm", rows(["a", "b"]))
    found = Page(model.report(terms="arm"))
    assert found.tags.count("svg") == 2
    assert "arm[T.b] is negative" in found.text
    assert "Intercept is positive" in found.text


def test_names_stay_text_and_further_terms_are_listed(monkeypatch):
    monkeypatch.setattr(page, "MOST_CARDS", 1)
    found = Page(anyreg.fit("y ~ arm", rows(["$a$", "</svg><script>売"])).report())
    assert "script" not in found.tags
    assert all(link.startswith("#") for link in found.links)
    assert found.tags.count("svg") == 2
    assert "arm[T.</svg><script>売] is negative" in found.text.split("1 more, without pictures")[1]


def test_a_model_with_no_rows_has_a_page_without_pictures():
    tags = Page(anyreg.Regression("y ~ arm").report()).tags
    assert "h1" in tags
    assert "svg" not in tags
