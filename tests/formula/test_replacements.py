"""What the error suggests for a transform that learns must work on the next batch."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_lsq_spline

import anyreg as ar

rng = np.random.default_rng(0)
FIRST, LATER = (
    pd.DataFrame({"x": x, "a b": np.maximum(x, 0), "y": np.sin(x) + rng.normal(size=300)})
    for x in (rng.uniform(-2, 2, 300), rng.uniform(-3, 3, 300))
)


def suggested(term):
    with pytest.raises(ar.FormulaError) as error:
        ar.fit(f"y ~ {term}", FIRST).update(LATER)
    return "y ~ " + str(error.value).rpartition(" as ")[2].removesuffix(".")


@pytest.mark.parametrize(
    "term",
    [
        *("bs(x, df=5)", "bs(x)", "bs(x, knots=[0], degree=1)", "bs(x, df=4, lower_bound=-2)"),
        *("bs(`a b`, df=6)", "bs(scale(x), df=4)", "bs(x, df=4, extrapolation='clip')"),
        *("poly(x, 3)", "poly(center(x), 2)", "center(x)", "scale(x)", "standardize(`a b`)"),
    ],
)
def test_same_fit_and_then_more_rows(term):
    model = ar.fit(suggested(term), FIRST)
    expected = ar.fit(f"y ~ {term}", FIRST).predict(FIRST)["estimate"]
    np.testing.assert_allclose(model.predict(FIRST)["estimate"], expected)
    assert np.isfinite(model.update(LATER).predict(LATER)["estimate"]).all()


def test_a_spline_goes_on_with_its_outer_pieces():
    both = pd.concat([FIRST, LATER]).sort_values("x")
    knots = [-3] * 4 + list(np.quantile(FIRST.x, [1 / 3, 2 / 3])) + [3] * 4
    spline, points = make_lsq_spline(both.x, both.y, knots), np.linspace(-4, 4, 9)
    model = ar.fit(suggested("bs(x, df=5)"), FIRST).update(LATER)
    np.testing.assert_allclose(model.predict({"x": points})["estimate"], spline(points))
