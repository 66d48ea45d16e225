import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from anyreg.errors import AnyregError
from anyreg.report.table import Table

LOOKS = np.array([1, 2, 10, 100, 500, 1000])
HALF_WIDTHS = np.array([np.inf, 1e9, 50, 0.3, 0.15, 0.1])


def path(terms, half_widths=HALF_WIDTHS, **looks):
    by_look = {
        "n": LOOKS,
        **looks,
        "estimate": np.where(np.isinf(half_widths), np.nan, 5.0),
        "lower": 5 - half_widths,
        "upper": 5 + half_widths,
    }
    columns = {name: np.repeat(column, len(terms)) for name, column in by_look.items()}
    return Table({"term": np.tile(terms, len(LOOKS)), **columns})


def drawn_text(figure):
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    return [text.text for text in ElementTree.fromstring(image.getvalue()).findall(".//{*}text")]


def test_a_path_has_a_panel_for_each_term_framed_on_the_settled_looks():
    figure = path(["a", "b"]).plot()
    assert [axes.get_title("left").split()[0] for axes in figure.axes] == ["a", "b"]
    for axes in figure.axes:
        low, high = axes.get_ylim()
        assert 4 < low < 4.7 < 5.3 < high < 6
        np.testing.assert_array_equal(axes.lines[0].get_xdata(), LOOKS)


def test_a_path_runs_over_time_if_it_has_one():
    days = np.datetime64("2025-03-01") + np.array([0, 0, 0, 1, 5, 9])
    figure = path(["a"], time=days).plot()
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_xdata(), np.unique(days))
    assert "time" in drawn_text(figure)


def test_a_path_within_one_day_runs_over_rows():
    assert "observations" in drawn_text(
        path(["a"], time=np.full(6, np.datetime64("2025-03-01"))).plot()
    )


def test_a_term_that_is_never_identified_is_said_to_be():
    assert "not identified" in drawn_text(path(["a"], np.full(6, np.inf)).plot())


def test_too_many_terms_are_cut_with_a_caption():
    figure = path([f"x{j}" for j in range(100)]).plot()
    assert f"the first {len(figure.axes)} of 100" in figure.get_suptitle()


def test_one_look_is_a_forest_plot(summary):
    figure = summary.plot()
    assert len(figure.axes) == 1
    assert {*summary["term"], "-0.3333  [-0.7500, 0.08000]"} <= set(drawn_text(figure))


def test_names_are_drawn_as_text(named):
    terms = ["$a$", r"$\bad{$", "_x", "<b>", "a\x1b"]
    shown = {*terms[:-1], r"a\x1b"}
    assert shown <= set(drawn_text(path(terms).plot()))
    assert shown | {"$y$ ~ x"} <= set(drawn_text(named(terms, title="$y$ ~ x").plot()))


def test_a_figure_shows_in_notebooks_without_pyplot(summary):
    figure = summary.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None


def test_a_table_without_intervals_cannot_be_plotted():
    with pytest.raises(AnyregError, match="estimate"):
        Table({"p_value": np.ones(1)}).plot()


@pytest.mark.parametrize(
    ("log_e", "threshold", "name"), [(2.0, 4.5, "log e-value"), (np.nan, None, "−log p")]
)
def test_evidence_is_drawn_against_its_threshold(log_e, threshold, name):
    looks = path(["a"], p_value=np.full(6, np.exp(-2)), log_e_value=np.full(6, log_e))
    (axes,) = Table(looks.columns, threshold=threshold).plot("evidence").axes
    evidence, line = (line.get_ydata() for line in axes.lines)
    np.testing.assert_allclose(evidence, 2)
    np.testing.assert_allclose(line, threshold or np.log(20))
    assert axes.get_ylabel() == name


def test_the_forest_of_a_path_is_its_last_look():
    assert drawn_text(path(["a", "b"]).plot("forest")).count("5.000  [4.900, 5.100]") == 2


def test_an_experiments_forest_shows_lifts_decisions_and_alerts(comparisons):
    shown = {"spend, new", "+12.5%  [+4.00%, inf]  better", "Alert: Sample ratio mismatch."}
    assert shown <= set(drawn_text(comparisons.plot()))


def test_a_decision_is_not_a_label():
    looks = path(["a"]).columns
    figure = Table({"decision": np.repeat(["continue", "better"], 3), **looks}).plot()
    assert len(figure.axes) == 1


@pytest.mark.parametrize("kind", ["path", "evidence", "pie"])
def test_a_kind_that_cannot_be_drawn_is_refused(summary, kind):
    with pytest.raises(AnyregError, match=kind):
        summary.plot(kind)
