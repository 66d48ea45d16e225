"""The guards of a policy's value, and the constants of its exact bound."""

import numpy as np
import pytest
from guards.written_out import (
    ALPHA,
    UNBOUNDED,
    around,
    assert_same_ends,
    ends_of,
    guard_of_sides,
    mixture_z,
    shape_of,
    wallace,
)
from scipy.optimize import brentq
from scipy.special import logsumexp

import anyreg as ar


def value(weights, rewards, **options):
    log = {"target": weights / weights.max(), "propensity": 0 * weights + 1 / weights.max()}
    return ar.evaluate(log | {"reward": rewards}, "target", every=len(weights), **options).summary()


@pytest.mark.parametrize("mean_weight", [1.02, 0.97, 0.9], ids=["excess", "short", "very short"])
def test_default_interval_allows_for_weight_that_has_not_shown(mean_weight):
    n, rng = 800, np.random.default_rng(0)
    w, r = np.resize([0.4, 0.4, 0.4, 2.8], n) * mean_weight, rng.gamma(2, size=n)
    estimate, share, (_, kurtosis) = w @ r / w.sum(), w / w.sum(), shape_of(r - r.mean())
    shortfall, weight_error = max(1 - w.mean(), 0), w.std() / np.sqrt(n)
    unshown = shortfall**2 + kurtosis * max(shortfall - 2 * weight_error, 0) ** 2
    factor, freedom = guard_of_sides([(w, r - r.mean())], variances=[r.var()])
    variance = share**2 @ (r - estimate) ** 2 + unshown * r.var()
    square = factor * mixture_z(n) ** 2 * wallace(mixture_z(n) ** 2, freedom)
    half = np.sqrt(square * variance) / (1 - square * (weight_error / w.mean()) ** 2)
    assert_same_ends(ends_of(value(w, r)[0]), around(estimate, half))


@pytest.mark.parametrize("side", [-1, 1])
def test_a_mean_weight_clearly_off_one_leaves_the_value_unbounded(side):
    n, z = 4000, mixture_z(4000)
    shape, r = np.resize([0.5, 1.5], n), np.random.default_rng(1).standard_normal(n)

    def beyond_chance(mean):
        w = mean * shape
        one_large_weight = z**2 * (w @ w) / w.sum() / n if side > 0 else 0
        return abs(mean - 1) - z * w.std() / np.sqrt(n) - one_large_weight - 0.001

    edge = brentq(beyond_chance, 1, 1 + side / 2)
    within, beyond = (value((edge + side * step) * shape, r) for step in (-1e-5, 1e-5))
    assert np.isfinite(ends_of(within[0])).all()
    assert not within.alerts
    assert ends_of(beyond[0]) == UNBOUNDED
    assert beyond.alerts


def test_unbounded_until_five_rewards_have_shown_the_noise():
    w = np.resize([0.5, 1.5], 400)
    assert ends_of(value(w, 2.0 * (np.arange(400) < 4))[0]) == UNBOUNDED
    assert np.isfinite(ends_of(value(w, 2.0 * (np.arange(400) < 6))[0])).all()


ODDS = 2.0 ** np.arange(-15, 5)
PRIOR = 1 / (1 + ((np.log2(ODDS) + 3) / 4) ** 2)


def least_mean(x, drifting=False):
    """From the wealth itself, row by row."""

    def surplus(mean):
        bets = ODDS[:, None] / (1 if drifting else mean)
        wealth = np.log((1 + bets * x) / (1 + bets * mean)).sum(axis=1)
        return logsumexp(wealth, b=PRIOR / PRIOR.sum()) - np.log(2 / ALPHA)

    return brentq(surplus, x.mean() / 100, x.mean(), xtol=1e-13)


@pytest.mark.parametrize("n", [60, 5000])
def test_exact_ends_are_where_the_mixture_of_bets_wins(n):
    """No two of these values share a bin, so the histogram loses nothing."""
    w, r = np.resize([0.25, 0.25, 2.5], n), 1.0 * (np.random.default_rng(2).random(n) < 0.4)
    found = value(w, 2 + 3 * r, noise=ar.Bounded(2, 5), compare=True)
    gain, loss = w * r, w * (1 - r)
    assert_same_ends(ends_of(found[0]), (2 + 3 * least_mean(gain), 5 - 3 * least_mean(loss)))
    ahead, behind = least_mean(gain + 1 - r, True), least_mean(loss + r, True)
    assert_same_ends(ends_of(found[1]), (3 * (ahead - 1), 3 * (1 - behind)))


def test_the_histogram_errs_wide_and_by_little():
    rng = np.random.default_rng(3)
    w, r = rng.lognormal(-0.5, size=3000), rng.random(3000)
    lower, upper = ends_of(value(w, r, noise=ar.Bounded(0, 1))[0])
    least, most = least_mean(w * r), 1 - least_mean(w * (1 - r))
    assert lower <= least < most <= upper
    assert upper - lower < 1.01 * (most - least)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.5])
def test_yes_or_no_gets_the_overlap_of_two_intervals_at_half_the_level(rate):
    w, r = np.resize([0.5, 1.5], 2000), 1.0 * (np.random.default_rng(4).random(2000) < rate)
    exact = ends_of(value(w, r, noise=ar.Bounded(0, 1), alpha=ALPHA / 2)[0])
    plain = np.array(ends_of(value(w, 2 * r, alpha=ALPHA / 2)[0])) / 2
    assert_same_ends(ends_of(value(w, r)[0]), (max(exact[0], plain[0]), min(exact[1], plain[1])))


@pytest.mark.parametrize(("n", "limit"), [(1000, 100), (20_000, 400)])
def test_a_weight_is_huge_above_100_and_a_fiftieth_of_its_row(n, limit):
    r = np.append(np.random.default_rng(5).standard_normal(n - 1), 50)
    for weight, kept in ((0.99 * limit, True), (1.01 * limit, False)):
        w = np.append(np.ones(n - 1), weight)
        expected = np.average(r, weights=w) if kept else r[:-1].mean()
        assert value(w, r)[0]["estimate"] == pytest.approx(expected)
