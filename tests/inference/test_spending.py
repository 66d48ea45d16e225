import numpy as np
import pytest
from scipy.stats import multivariate_normal

from anyreg.inference.spending import LookSeries, PeriodBoundary, Spending

SURPRISE = -np.log(0.05)


def boundary(information, planned=False):
    information = np.asarray(information, float)
    links = np.sqrt(np.append(0, information[:-1] / information[1:]))
    progress = information / information[-1] if planned else None
    series = LookSeries(np.ones(len(links), bool), links, progress)
    return PeriodBoundary(Spending(), [series]), np.arange(len(links), dtype=float)


def edges(information, planned=False):
    found, clock = boundary(information, planned)
    return np.sqrt(found.square(SURPRISE, clock))


def test_five_planned_looks_give_the_published_boundary():
    published = [4.877, 3.357, 2.680, 2.290, 2.031]  # Lan and DeMets, O'Brien-Fleming type
    assert edges(range(1, 6), planned=True) == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize("information", [[1, 2, 3, 4], [1, 10, 11, 40], [5, 5.5, 6, 6.5]])
def test_the_chance_to_cross_is_what_has_been_spent(information):
    z = edges(information)
    correlation = np.sqrt(
        np.minimum.outer(information, information) / np.maximum.outer(information, information)
    )
    inside = type(multivariate_normal)(seed=0).cdf(z, cov=correlation, abseps=1e-6, lower_limit=-z)
    spent = 0.05 * 4**1.7 / (4**1.7 + 15**1.7)
    assert 1 - inside == pytest.approx(spent, rel=0.01)


def test_an_edge_does_not_depend_on_later_looks():
    z = edges(range(1, 91))
    assert z[[13, 27]] == pytest.approx([2.68, 2.74], abs=0.005)
    assert edges(range(1, 15)) == pytest.approx(z[:14], abs=1e-3)


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("alpha", [0.2, 0.05, 0.01, 1e-4])
def test_the_p_value_at_an_edge_is_its_level(alpha, planned):
    found, clock = boundary(range(1, 29), planned)
    surprises = found.surprise(found.square(-np.log(alpha), clock), clock)
    assert np.exp(-surprises) == pytest.approx(alpha, rel=0.05)
