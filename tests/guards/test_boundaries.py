"""The constants of a regression's boundaries, and how each mode shares out alpha."""

from functools import partial

import numpy as np
import pytest
from guards.written_out import (
    ALPHA,
    ELLIPSOID_PRIORS,
    Fit,
    around,
    assert_same_ends,
    best_grid,
    ends_of,
    first_prior,
    fixed_z,
    mixture_z,
)
from helpers import random_walk, split_design
from scipy.optimize import brentq, minimize_scalar
from scipy.special import logsumexp
from scipy.stats import norm, t

import anyreg as ar
from anyreg.online import SelfNormalisedProcess, self_normalised_ellipsoid

N, D, SIGMA = 300, 3, 2.0
X = split_design(np.random.default_rng(0), N, D)
Y = X @ [0.3, 0.2, 0.1] + np.random.default_rng(1).uniform(-1, 1, N)
FIRST = np.eye(D)[0]
ROBUST = Fit(X, Y, FIRST)
CLASSICAL_VARIANCE = ROBUST.s2 * ROBUST.inverse[0, 0]


def fitted(**options):
    return ar.LinearModel(D, **options).update(X, Y)


@pytest.mark.parametrize("n", [12, 300, 10_000, 200_000])
def test_known_noise_band_is_the_notes_ellipsoid(n):
    """No outer bound: the band is the narrowest of Theorem 1's four sets, each at alpha/4."""
    rng = np.random.default_rng(n)
    design = np.c_[np.ones(n), rng.standard_normal((n, 2))]
    y, points = SIGMA * rng.standard_normal(n), np.vstack([design[:3], rng.normal(size=(3, 3))])
    model = ar.LinearModel(3, noise=ar.SubGaussian(SIGMA)).update(design, y)
    sets = [
        self_normalised_ellipsoid(g * first_prior(design), design, y, ALPHA / 4, sigma=SIGMA)
        for g in ELLIPSOID_PRIORS
    ]
    band = model.predict(points, simultaneous=True)
    for point, *found in zip(points, band["lower"], band["upper"], strict=True):
        assert_same_ends(found, min((one.interval(point) for one in sets), key=np.ptp), 1e-9)


def test_joint_evidence_averages_the_terms_and_the_ellipsoids():
    model = fitted(noise=ar.SubGaussian(1))
    processes = [SelfNormalisedProcess(g * first_prior(X)).update(X, Y) for g in ELLIPSOID_PRIORS]
    score = X.T @ Y
    statistics = [
        score @ np.linalg.solve(X.T @ X + g * first_prior(X), score) for g in ELLIPSOID_PRIORS
    ]
    penalties = [process.threshold(ALPHA) + 2 * np.log(ALPHA) for process in processes]
    jointly = np.mean(np.exp(np.subtract(statistics, penalties) / 2))
    singly = np.mean(np.exp(model.summary()["log_e_value"]))
    found = np.exp(model.test(model.terms)["log_e_value"][0])
    assert found == pytest.approx((jointly + singly) / 2)


def test_declared_noise_gives_every_row_its_variance():
    found = fitted(noise=ar.SubGaussian(SIGMA)).interval(0)
    assert_same_ends(found, Fit(X, Y, FIRST, SIGMA**2).interval())


def test_hoeffdings_boundary_keeps_two_thirds_of_a_bounded_slab():
    y = np.sign(Y - np.median(Y))
    found = ar.LinearModel(D, noise=ar.Bounded(-1, 1)).update(X, y).interval(0)
    expected = Fit(X, y, FIRST, 1.0).cut(z=lambda W, level: mixture_z(W, level * 2 / 3))
    assert_same_ends(found, expected)


def test_the_bets_share_a_third_of_a_bounded_slab():
    """For a mean, an epoch's rows have one weight and one leverage, so its sums lose nothing."""
    ones, y = np.ones((3000, 1)), 1.0 * (np.random.default_rng(3).random(3000) < 0.03)
    fit, bets = Fit(ones, y, np.ones(1), 0.25), 0.8 / 1.6 ** np.arange(20)
    shares, stakes = 1 / np.arange(4, 24), np.outer(bets, np.abs(fit.rows.weight)).clip(1e-30)
    small = np.minimum(stakes, 0.873)
    charges = (stakes / small) ** 2 * (-np.log1p(-small) - small) @ fit.rows.error**2
    charges += np.sum((stakes > 0.873) * stakes**2 / 8, axis=1)

    def z(W, level):
        def excess(total):
            return logsumexp(bets * total - charges, b=shares / shares.sum() / 6) + np.log(level)

        return brentq(excess, 0, 1e4) / np.sqrt(W / 4)

    found = ar.LinearModel(1, noise=ar.Bounded(0, 1)).update(ones, y).interval(0)
    assert_same_ends(found, fit.cut(z=z), 1e-4)


@pytest.mark.parametrize("calls", [1, 12], ids=["general", "compiled"])
def test_slab_and_ellipsoids_share_alpha_in_a_hostile_design(calls):
    design, y = random_walk(np.random.default_rng(2), 300)
    model = ar.LinearModel(3, noise=ar.SubGaussian(1)).update(design, y)
    found = [model.interval(0) for _ in range(calls)][-1]
    assert_same_ends(found, Fit(design, y, FIRST, 1.0).interval())


@pytest.mark.parametrize("calls", [1, 12], ids=["general", "compiled"])
@pytest.mark.parametrize(("plan", "excess"), [({}, 4), ({"stop_at": 400}, 0)], ids=["open", "plan"])
def test_an_end_keeps_its_distance_when_the_slab_lies_off_the_estimate(calls, plan, excess):
    y = 40.0 * (np.arange(400) == 0)  # the first row has no weight in the slab
    model = ar.LinearModel(1, noise=ar.SubGaussian(1), **plan).update(np.ones((400, 1)), y)
    upper = [model.interval(0)[1] for _ in range(calls)][-1]
    assert upper == pytest.approx(y.mean() + np.sqrt((norm.isf(ALPHA / 2) ** 2 + excess) / 400))


def test_gaussian_noise_spends_a_tenth_on_the_variance():
    predicted, tilts = ROBUST.rows.error[ROBUST.rows.leverage < 0.973], 3.0 ** np.arange(-8, 4)
    least = (len(predicted) / 2 * np.log(1 + 2 * tilts) - np.log(12 / (ALPHA / 10))) / tilts
    bound = predicted @ predicted / least.max()
    assert_same_ends(fitted(noise="gaussian").interval(0), Fit(X, Y, FIRST, bound).cut(0.9 * ALPHA))


def test_simultaneous_intervals_split_alpha():
    assert_same_ends(ends_of(fitted().summary(simultaneous=True)[0]), ROBUST.interval(ALPHA / D))


def test_horizon_takes_the_one_best_prior():
    z = partial(mixture_z, grid=best_grid(1000, 0.95 * ALPHA))
    assert_same_ends(fitted(horizon=1000).interval(0), ROBUST.interval(z=z))


@pytest.mark.parametrize("last_row", [N, 2 * N])
@pytest.mark.parametrize("trending", [False, True])
def test_flat_boundary_reflects_on_both_sides(last_row, trending):
    design = X * np.c_[np.arange(1, N + 1) ** trending, np.ones((N, 2))]
    fit = Fit(design, Y, FIRST)
    so_far, in_all = N - fit.rows.waited, last_row - fit.rows.waited

    def z(W, level):
        return norm.isf(level / 4) * (in_all / so_far) ** (max(1, W / so_far) / 2)

    found = ar.LinearModel(D, stop_at=last_row).update(design, Y).interval(0)
    assert_same_ends(found, fit.interval(z=z, excess=0))


@pytest.mark.parametrize("last_row", [N, 3 * N])
def test_exact_modes_stop_on_two_straight_lines(last_row):
    def z(W, level):
        """Ville's inequality for exp(±tS − t²W/2), at level/2 each."""
        tilt = np.sqrt(2 * np.log(2 / level) / last_row)
        return (np.log(2 / level) / tilt + tilt * W / 2) / np.sqrt(W)

    found = fitted(noise=ar.SubGaussian(SIGMA), stop_at=last_row).interval(0)
    assert_same_ends(found, Fit(X, Y, FIRST, SIGMA**2).interval(z=z, excess=0))


@pytest.mark.parametrize("noise", ["gaussian", "robust"])
def test_fixed_design_inverts_its_e_value(noise):
    variance, freedom = CLASSICAL_VARIANCE, N - D
    if noise == "robust":
        factor, freedom = ROBUST.guard(ROBUST.direct)
        variance = factor * ROBUST.variance
    expected = around(ROBUST.estimate, fixed_z(N, freedom) * np.sqrt(variance))
    assert_same_ends(fitted(design="fixed", noise=noise).interval(0), expected)


def test_fixed_design_band_horizon_and_last_row():
    def z_of(ends):
        return np.ptp(ends) / 2 / np.sqrt(CLASSICAL_VARIANCE)

    fixed = partial(fitted, design="fixed", noise="gaussian")
    band = fixed().predict(FIRST[None], simultaneous=True)[0]
    assert z_of(ends_of(band)) == pytest.approx(fixed_z(N, N - D, q=D))
    best = minimize_scalar(lambda g: fixed_z(N, N - D, grid={g: 1}), bounds=(5, 100))
    assert z_of(fixed(horizon=N).interval(0)) == pytest.approx(best.fun)
    planned, flat = fixed(stop_at=2 * N), np.sqrt(2)
    assert z_of(planned.interval(0)) == pytest.approx(t.isf(ALPHA / 4, N - D) * flat, rel=0.01)
    last = fixed(stop_at=N).summary()[0]
    assert z_of(ends_of(last)) == pytest.approx(t.isf(ALPHA / 4, N - D))
    statistic = abs(ROBUST.estimate) / np.sqrt(CLASSICAL_VARIANCE)
    assert last["p_value"] == pytest.approx(4 * t.sf(statistic, N - D))


@pytest.mark.parametrize("noise", ["robust", ar.SubGaussian(0.6)], ids=["flat", "lines"])
def test_a_planned_p_value_is_the_level_at_which_an_end_touches_zero(noise):
    planned = partial(fitted, noise=noise, stop_at=2 * N)
    p = planned().summary()["p_value"][0]
    assert planned(alpha=p).interval(0)[0] == pytest.approx(0, abs=1e-8)
