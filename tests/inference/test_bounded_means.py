"""Exact bounds on two means, against their wealth written out."""

import numpy as np
import pytest
from helpers import assert_rate_at_most
from scipy.optimize import brentq, minimize_scalar
from scipy.special import logsumexp

from anyreg.inference.bounded_means import BETS, SHARES, BoundedMeans
from anyreg.online.bernstein import least_log_winnings


def log_wealth(x, mean):
    return logsumexp(np.log((1 + np.outer(BETS, x)) / (1 + BETS[:, None] * mean)).sum(1), b=SHARES)


def least_log_wealth(control, arm, gap):
    """Over all the means with this gap, of a bet that the arm's is higher."""
    found = minimize_scalar(
        lambda mean: log_wealth(1 - control, 1 - mean) + log_wealth(arm, mean + gap),
        bounds=(max(-gap, 0), min(1 - gap, 1)),
        options={"xatol": 1e-10},
    )
    return found.fun


@pytest.mark.parametrize("counts", [(0, 500, 12, 40), (30, 3000, 55, 2900), (400, 800, 380, 700)])
def test_the_ends_are_just_beyond_where_the_wealth_reaches_its_level(counts):
    control, arm = (1.0 * (np.arange(n) < yeses) for yeses, n in (counts[:2], counts[2:]))
    means = BoundedMeans.of_rates(
        np.array([[control.mean(), arm.mean()]]), np.array([counts[1::2]])
    )
    lower, upper = np.squeeze(means.difference(np.log(20)))
    gap = arm.mean() - control.mean()
    least = brentq(lambda d: least_log_wealth(control, arm, d) - np.log(40), -0.99, gap)
    most = -brentq(lambda d: least_log_wealth(arm, control, d) - np.log(40), -0.99, -gap)
    slack = 0.01 * (most - least)  # for the tangents between budgets
    assert least - slack < lower <= least
    assert most <= upper < most + slack
    assert means.log_evidence[0] == pytest.approx(least_log_wealth(control, arm, 0) - np.log(2))


def test_two_sums_bound_the_winnings():
    rng = np.random.default_rng(0)
    for _ in range(300):
        x, bet = (
            rng.lognormal(0, rng.uniform(0, 3), 20) * (rng.random(20) < 0.7),
            rng.lognormal(0, 3),
        )
        assert least_log_winnings(bet, x.sum(), x @ x) <= np.log1p(bet * x).sum() + 1e-9
    assert least_log_winnings(0.3, 14.0, 28.0) == pytest.approx(7 * np.log(1.6))


def test_the_bounds_on_rates_hold_at_every_row_and_find_a_difference():
    rng, n = np.random.default_rng(6), np.tile(np.arange(1.0, 301), (2, 1)).T
    missed, found = [], []
    for _ in range(60):
        rates = BoundedMeans.of_rates(np.cumsum(rng.random((300, 2)) < [0.002, 0.15], 0) / n, n)
        lower, upper = rates.difference(np.log(2))  # a level of one half, so that a miss can show
        missed.append(np.any((lower > 0.148) | (upper < 0.148)))
        found.append(rates.log_evidence[-1] > np.log(20))
    assert_rate_at_most(missed, 0.5)
    assert np.mean(found) > 0.9
