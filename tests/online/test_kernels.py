"""The game over a kernel's functions, against closed forms and the finite-dimensional game."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from anyreg import DataError, OptionError
from anyreg.online import (
    EWA,
    Game,
    GaussianPrior,
    KernelForecaster,
    KernelLoss,
    MixtureForecaster,
    PlugIn,
    PointMass,
    SquaredLoss,
    kernel_ridges,
    ridge_ellipsoid,
)

SIGMA, NORM, DELTA = 0.3, 2.0, 0.05
THETA = np.array([1.2, -1.0, 0.5])


class RoundByRound(KernelForecaster):
    """The game scores a subclass's every commitment, where it lets the class's own telescope."""


class Zero:
    def commit(self, x, past):
        return PointMass([0])


def linear(A, B):
    return A @ B.T


def game_of(kernel, forecaster=None, sigma=SIGMA, norm=NORM):
    return Game(forecaster or KernelForecaster(), loss=KernelLoss(kernel, sigma=sigma, norm=norm))


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    return X, X @ THETA + rng.normal(0, SIGMA, n)


def test_the_log_loss_and_the_mean_are_a_gaussian_process_s():
    X, y = rows(700)  # more than one block
    game, points = game_of(RBF(0.7)).play(X, y), rows(9, 1)[0]
    theirs = GaussianProcessRegressor(NORM**2 * RBF(0.7), alpha=SIGMA**2, optimizer=None).fit(X, y)
    constant = len(y) * np.log(2 * np.pi * SIGMA**2) / 2
    assert game.log_loss == pytest.approx(-theirs.log_marginal_likelihood_value_ - constant)
    np.testing.assert_allclose(game.confidence_set(DELTA).at(points)[0], theirs.predict(points))


@pytest.mark.parametrize(("sigma", "tolerance"), [(SIGMA, 1e-9), (1e-7, 1e-3)])
def test_the_rounds_add_up_to_the_batch(sigma, tolerance):
    X, y = rows(40)
    X[20:], y = X[:20], np.resize(y[:20], 40)
    whole = game_of(RBF(0.7), sigma=sigma).play(X, y)
    single = game_of(RBF(0.7), RoundByRound(), sigma=sigma).play(X, y)
    assert single.log_loss == pytest.approx(whole.log_loss, rel=tolerance)


def test_any_forecaster_may_play_and_be_mixed():
    X, y = rows(30)
    idle, learner = (game_of(RBF(0.7), one).play(X, y) for one in (Zero(), KernelForecaster()))
    assert idle.log_loss == pytest.approx(y @ y / (2 * SIGMA**2))
    mixed = game_of(RBF(0.7), MixtureForecaster([Zero(), KernelForecaster()])).play(X, y)
    assert mixed.log_loss == pytest.approx(
        np.log(2) - np.logaddexp(-idle.log_loss, -learner.log_loss)
    )
    wide, narrow = (np.ptp(game.confidence_set(DELTA).interval(X[0])) for game in (idle, learner))
    assert narrow < wide


def test_a_linear_kernel_plays_the_finite_dimensional_game():
    X, y = rows(200)
    game = game_of(linear).play(X, y)
    finite = Game(EWA(GaussianPrior(np.zeros(3), NORM**-2)), loss=SquaredLoss(SIGMA)).play(X, y)
    assert game.log_loss == pytest.approx(finite.log_loss)
    assert game.information_gain == pytest.approx(finite.information_gain)
    assert game.regret(lambda points: points @ THETA) == pytest.approx(finite.regret(THETA))
    for shift in np.linspace(0, 0.2, 9):
        theta = THETA + shift
        inside = finite.confidence_set(DELTA).contains(theta)
        assert game.confidence_set(DELTA).contains(lambda X, theta=theta: X @ theta) == inside


@pytest.mark.parametrize("n", [2, 20, 400])
@pytest.mark.parametrize("norm", [1.7, 3, 50])
def test_a_linear_kernel_s_band_is_the_range_of_the_ellipsoid_within_the_ball(n, norm):
    X, y = rows(n)
    finite = Game(EWA(GaussianPrior(np.zeros(3), norm**-2)), loss=SquaredLoss(SIGMA)).play(X, y)
    level = finite.log_loss + np.log(1 / DELTA)
    limits = [
        {"type": "ineq", "fun": lambda theta: 1 - finite.total_loss(theta) / level},
        {"type": "ineq", "fun": lambda theta: 1 - theta @ theta / norm**2},
    ]
    band = game_of(linear, norm=norm).play(X, y).confidence_set(DELTA)
    textbook = ridge_ellipsoid(X, y, DELTA, norm_bound=norm, ridge=(SIGMA / norm) ** 2, sigma=SIGMA)
    for point in np.array([[1.0, 0, 0], [1, 1, 1], [-1, 2, 0.5]]):
        low, high = (
            point @ minimize(side.dot, THETA, constraints=limits, tol=1e-11).x
            for side in (point, -point)
        )
        lower, upper = band.interval(point)
        assert lower <= low + 1e-6
        assert high - 1e-6 <= upper
        # Five ridges stand for all of them.
        assert upper - lower <= 1.1 * (high - low)
        assert upper - lower < np.ptp(textbook.interval(point))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 40),
    sigma=st.floats(0.01, 10),
    norm=st.floats(0.1, 30),
    delta=st.floats(1e-6, 0.99),
)
def test_the_band_lies_within_abbasi_yadkori_s_whatever_the_rows(seed, n, sigma, norm, delta):
    rng, kernel, ridge = np.random.default_rng(seed), Matern(0.4), (sigma / norm) ** 2
    X, y, points = rng.random((n, 2)).round(1), rng.normal(0, sigma, n), rng.random((20, 2))
    fit = GaussianProcessRegressor(kernel, alpha=ridge, optimizer=None).fit(X, y)
    mean, spread = fit.predict(points, return_std=True)
    penalty = np.linalg.slogdet(np.eye(n) + kernel(X) / ridge)[1]
    reach = spread * (sigma * np.sqrt((penalty - 2 * np.log(delta)) / ridge) + norm)
    game = game_of(kernel, sigma=sigma, norm=norm).play(X, y)
    _, lower, upper = game.confidence_set(delta).at(points)
    assert (mean - reach <= lower).all()
    assert (upper <= mean + reach).all()


def test_totals_and_sets_never_change():
    (X, y), points = rows(60), rows(5, 1)[0]
    game = game_of(RBF(0.7)).play(X[:20], y[:20])
    total, band = game.total_loss, game.confidence_set(DELTA)
    before = band.at(points)
    after = game.play(X[20:40], y[20:40]).confidence_set(DELTA).at(points)
    branch = total + total.loss.total(X[40:], y[40:])
    alone = game_of(RBF(0.7)).play(np.r_[X[:20], X[40:]], np.r_[y[:20], y[40:]])
    assert branch.log_losses()[-1] == pytest.approx(alone.log_loss)
    np.testing.assert_allclose(band.at(points), before)
    np.testing.assert_allclose(game.confidence_set(DELTA).at(points), after)


def test_more_points_than_can_be_kept_give_the_same_band(monkeypatch):
    band, points = game_of(RBF(0.7)).play(*rows(30)).confidence_set(DELTA), rows(50, 1)[0]
    whole = band.at(points)
    monkeypatch.setattr(kernel_ridges, "_MOST_KEPT_NUMBERS", 5000)
    np.testing.assert_allclose(band.at(points), whole)


def test_a_function_beyond_the_norm_empties_the_set():
    X, y = rows(100)
    band = game_of(linear, norm=0.5).play(X, y).confidence_set(DELTA)
    assert band.is_empty
    assert band.interval(X[0]) == (np.inf, -np.inf)
    assert not band.contains(lambda points: points @ THETA)


@pytest.mark.parametrize("forecaster", [EWA, PlugIn])
def test_a_prior_over_vectors_cannot_play_for_a_function(forecaster):
    with pytest.raises(OptionError, match="theta is a function"):
        game_of(linear, forecaster(GaussianPrior([0], 1))).play([1], 2)


def test_the_forecaster_needs_its_loss():
    with pytest.raises(OptionError, match="KernelLoss"):
        Game(KernelForecaster()).play([1], 2)


def test_a_batch_past_the_limit_plays_no_round():
    game = game_of(linear, Zero()).play(*rows(2))
    with pytest.raises(DataError, match="5,001 rows"):
        game.play(*rows(4999))
    assert game.n == 2
