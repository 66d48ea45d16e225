"""Moments add up, from any origin."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from anyreg.inference.moments import Moments


def assert_same(found, expected):
    for name, array in found.about(expected.origin).saved().items():
        assert_allclose(array, expected.saved()[name], rtol=1e-7, atol=1e-7)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(1, 59), st.sampled_from([0.0, 1e6]), st.booleans())
def test_parts_add_up_to_the_whole(cut, offset, weighted):
    rng = np.random.default_rng(cut)
    values, weights = offset + rng.exponential(size=(3, 60)), rng.uniform(1, 5, 60)

    def of(rows):
        return Moments.of(values[:, rows], 2, weights[rows] if weighted else None)

    early, late, whole = of(slice(cut)), of(slice(cut, None)), of(slice(None))
    assert_same(early + late, whole)
    assert_same(late + early, whole)
    assert_same(whole - early, late)
    expected = [60 * stats.moment(values[1], order) for order in (2, 3, 4)]
    assert_allclose((late + early).central()[:, 0, 1], expected, rtol=1e-7)


def test_running_sums_are_those_of_each_beginning():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(5, 1, 30), rng.uniform(1, 3, 30)
    running = Moments.running(y[None], weights, np.array([4.0]), np.array([0, 9, 29]))
    for at, rows in enumerate([1, 10, 30]):
        assert_same(running[[at]], Moments.of(y[None, :rows], 1, weights[:rows]))
