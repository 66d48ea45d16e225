import numpy as np
import pytest

from anyreg import AnyregError
from anyreg.online import Ellipsoid, SelfNormalisedProcess
from anyreg.report.theory_plots import plot_process, plot_sets


def legend(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_bounded_sets_are_drawn_and_the_others_listed():
    sets = {
        "a": Ellipsoid([[1, 0]], [0], 1),
        "$b^$": Ellipsoid(np.eye(2), [1, 2], 9),
        "c": Ellipsoid(np.eye(2), [0, 0], -1),
    }
    figure = plot_sets(sets, truth=[1, 2])
    assert legend(figure) == ["a (unbounded)", "$b^$", "c (empty)", "truth"]
    (circle,) = figure.axes[0].patches
    np.testing.assert_allclose(np.linalg.norm(circle.get_xy() - [1, 2], axis=1), 3)


def test_the_process_is_drawn_with_its_first_crossing():
    figure = plot_process(SelfNormalisedProcess(1).update(np.ones((3, 1)), [2, 2, 4]), 0.05)
    statistic, threshold, _ = (line.get_ydata() for line in figure.axes[0].lines)
    np.testing.assert_allclose(statistic, [2, 16 / 3, 16])
    np.testing.assert_allclose(threshold, np.log([800, 1200, 1600]))
    assert legend(figure)[-1] == "first crossing, row 3"


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot_sets({}), "no sets"),
        (lambda: plot_sets({"a": Ellipsoid(np.eye(3), np.zeros(3), 1)}), "two dimensions"),
        (lambda: plot_process(SelfNormalisedProcess(1)), "no rows"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, cause):
    with pytest.raises(AnyregError, match=cause):
        draw()
