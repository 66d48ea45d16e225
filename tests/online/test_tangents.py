"""Profiles that are followed together, against statsmodels' constrained fits."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from anyreg.online.families import Logistic, Poisson
from anyreg.online.glm_loss import GlmLoss
from anyreg.online.profiles import Profiles
from anyreg.online.tangents import Tangents

FAMILIES = [(Logistic(), sm.families.Binomial()), (Poisson(), sm.families.Poisson())]


@pytest.mark.parametrize(("family", "peer"), FAMILIES)
@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.integers(0, 999), st.sampled_from([1, 4]))
def test_bounds_meet_the_profile_from_outside(family, peer, seed, contrasts):
    rng = np.random.default_rng(seed)
    X, offset = rng.standard_normal((300, 4)) / 10, rng.uniform(-1, 1, 300)
    y, mass = 1.0 * (rng.random(300) < 0.4), rng.integers(1, 4, 300) * 1.0
    total, C = GlmLoss(family, X, y, mass, offset), np.eye(4)[:contrasts]

    def profile(j, value):
        rest = np.delete(X, j, axis=1)
        fit = sm.GLM(y, rest, peer, offset + value * X[:, j], var_weights=mass).fit(tol=1e-12)
        return total(np.insert(fit.params, j, value))

    level, tangents = total(np.zeros(4)) + 9, Tangents(total)
    ends, least = tangents.ends(C, level), tangents.least(C, np.full(contrasts, 2.0))
    for j in range(contrasts):
        assert -1e-10 < profile(j, ends[j]) - level < 1e-7
        assert -1e-10 < profile(j, 2.0) - least[j] < 1e-7


def test_a_value_out_of_reach_is_left_to_the_careful_search():
    total = GlmLoss(Logistic(), np.ones((1, 1)), np.array([0.5]), np.array([4.0]))
    C, values = np.ones((2, 1)), np.array([1.0, 1e6])
    assert np.isnan(Tangents(total).least(C, values)).tolist() == [False, True]
    found = Profiles(total, np.zeros(1), np.ones((1, 1))).each_least(C, values)
    np.testing.assert_allclose(found, 4 * np.logaddexp(values / 2, -values / 2), rtol=1e-8)
