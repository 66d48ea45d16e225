"""The empirical Bernstein inequality."""

import numpy as np
import pytest
from helpers import assert_rate_at_most

from anyreg.online.bernstein import charge, psi


def test_psi_is_its_series():
    bets, powers = np.array([0.0, 1e-3, 0.3, 0.9]), np.arange(2, 600)[:, None]
    np.testing.assert_allclose(psi(bets), (bets**powers / powers).sum(axis=0), rtol=1e-11)
    assert psi(0.5) == pytest.approx(np.log(2) - 0.5)


def test_one_row_never_gains_on_average():
    """Exact means over outcomes with three values, for guesses outside the bounds too."""
    rng, size = np.random.default_rng(0), 200_000
    y = np.array([np.zeros(size), rng.random(size), np.ones(size)])
    chances = rng.dirichlet([0.2, 0.2, 0.2], size).T
    w, guess = rng.normal(0, 2, size), rng.uniform(-0.5, 1.5, size)
    bet, error = rng.lognormal(-1.5, 1.5, size).clip(max=5), y - (chances * y).sum(axis=0)
    logs = bet * w * error - charge(bet, np.abs(w), (w * (y - guess)) ** 2, w**2)
    assert 0.999 < (chances * np.exp(logs)).sum(axis=0).max() <= 1 + 1e-12


@pytest.mark.parametrize("rate", [0.02, 0.5, 0.98])
def test_crossing_rate_with_weights_that_follow_the_outcomes(rate):
    bet, y = 0.15, 1.0 * (np.random.default_rng(1).random((1000, 2000)) < rate)
    guess = (np.cumsum(y, axis=1) - y + rate) / np.arange(1, 2001)
    w = np.where(guess > rate, 1.5, 1.0)
    sums = (np.cumsum(part, axis=1) for part in ((w * (y - guess)) ** 2, w**2))
    logs = bet * np.cumsum(w * (y - rate), axis=1) - charge(bet, 1.5, *sums)
    crossed = logs.max(axis=1) >= np.log(1 / 0.2)
    assert_rate_at_most(crossed, 0.2)
    assert crossed.mean() > 0.2 / 10
