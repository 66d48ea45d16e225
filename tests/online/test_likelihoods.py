import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import norm

from anyreg.errors import DataError, OptionError
from anyreg.online import (
    EWA,
    ConvexPrior,
    Game,
    Gaussian,
    LogisticLoss,
    MixtureForecaster,
    PlugIn,
    PoissonLoss,
    regret_bound,
)
from anyreg.report.theory_plots import plot_sets

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 4))
Y = 1.0 * (RNG.random(60) < expit(X[:, 0]))
each_loss = pytest.mark.parametrize("loss", [LogisticLoss(), PoissonLoss()], ids=repr)


def by_hand(loss, eta, y):
    """For outcomes of 0 and 1."""
    return (np.logaddexp(0, eta) if loss == LogisticLoss() else np.exp(eta) - y) - y * eta


def integral(loss, x, y):
    """−log E exp(−Σℓ(xz)) for z ~ N(0, 1)."""

    def density(z):
        return norm.pdf(z) * np.exp(-by_hand(loss, x * z, y).sum())

    return -math.log(quad(density, -9, 9, epsabs=0, points=[0])[0])


def ewa(loss, X, y=Y):
    return Game(EWA(Gaussian(np.zeros(X.shape[1]), 1)), loss=loss).play(X, y)


@each_loss
def test_ewa_in_two_dimensions(loss):
    z = np.linspace(-4, 4, 161)
    grid = np.stack(np.meshgrid(z, z), axis=-1).reshape(-1, 2)
    joint = norm.logpdf(grid).sum(axis=1) - by_hand(loss, grid @ X[:, :2].T, Y).sum(axis=1)
    game = ewa(loss, X[:, :2])
    assert game.log_loss == pytest.approx(-logsumexp(joint, b=0.05**2), abs=1e-8)
    prior = game.forecaster.prior
    mode = prior.fit(game.total_loss).theta
    assert game.regret(mode) == pytest.approx(mode @ mode / 2 + game.information_gain)
    assert game.regret([1, 0]) < regret_bound(prior, X[:, :2], Y, [1, 0], loss=loss)


@each_loss
def test_rounds_telescope_under_any_prior(loss):
    convex = ConvexPrior(lambda theta: (theta**2).sum(axis=-1) / 2, 1)
    both = MixtureForecaster([EWA(Gaussian([0], 1)), EWA(convex)])
    game = Game(both, loss=loss).play(X[:3, :1], Y[:3])
    assert game.log_loss == pytest.approx(integral(loss, X[:3, 0], Y[:3]))


@each_loss
def test_beyond_two_dimensions_ewa_is_bounded_and_its_rounds_are_refused(loss):
    arm = np.arange(60) % 4
    exact = sum(integral(loss, 1.0, Y[arm == j]) for j in range(4))
    assert 0 < ewa(loss, np.eye(4)[arm]).log_loss - exact < 0.1
    game = Game(MixtureForecaster([EWA(Gaussian(np.zeros(4), 1))]), loss=loss)
    with pytest.raises(OptionError, match="rank 2 or less, not 3"):
        game.play(X, Y)
    assert game.n == 2


@each_loss
def test_the_plug_in_pays_the_loss_of_ridge(loss):
    def ridge(n):
        return minimize(lambda t: by_hand(loss, X[:n] @ t, Y[:n]).sum() + t @ t / 2, np.zeros(4)).x

    expected = sum(by_hand(loss, X[n] @ ridge(n), Y[n]) for n in range(12))
    game = Game(PlugIn(Gaussian(np.zeros(4), 1)), loss=loss).play(X[:12], Y[:12])
    assert game.log_loss == pytest.approx(expected, rel=1e-5)


@each_loss
def test_a_users_gaussian_is_scored_exactly_in_any_dimension(loss):
    class Stubborn:
        def commit(self, x, past):
            assert not past.X.flags.writeable
            return Gaussian(np.zeros(4), 1)

    expected = sum(integral(loss, np.linalg.norm(X[n]), Y[n]) for n in range(4))
    assert Game(Stubborn(), loss=loss).play(X[:4], Y[:4]).log_loss == pytest.approx(expected)


@each_loss
def test_sets_of_deficient_rank(loss):
    tripled = np.column_stack([X[:, 0], 1e6 * X[:, 1], X[:, 0] + X[:, 1], np.zeros(60)])
    region = loss.total(tripled, Y).sublevel_set(55)
    plain = loss.total(X[:, :2], Y).sublevel_set(55)
    inside = {"type": "ineq", "fun": lambda t: 55 - by_hand(loss, X[:, :2] @ t, Y).sum()}
    top = minimize(lambda t: -t[0], [0, 0], constraints=inside, tol=1e-12).x
    assert region.interval([1, 0, 1, 0])[1] == pytest.approx(top[0])
    assert region.interval([0, 1e6, 1, 0]) == pytest.approx(plain.interval([0, 1]))
    assert region.interval([1, 0, 0, 0]) == region.interval([0, 0, 0, 1]) == (-np.inf, np.inf)
    assert region.contains([top[0] - 1e-3, top[1] / 1e6, 0, 99])
    assert not region.contains([top[0] + 1e-3, top[1] / 1e6, 0, 99])
    assert not region.contains([1e9, 0, 0, 0])


@each_loss
def test_sets_that_are_everything_or_nothing(loss):
    fresh = Game(EWA(Gaussian([0, 0], 1)), loss=loss)
    assert fresh.information_gain == 0
    assert fresh.confidence_set(0.05).interval([1, 0]) == (-np.inf, np.inf)
    empty = loss.total(X, Y).sublevel_set(1)
    assert empty.is_empty
    assert empty.interval([1, 0, 0, 0]) == (np.inf, -np.inf)


@each_loss
def test_the_outline_is_a_contour(loss):
    total = loss.total(X[:, :2], Y)
    assert total(total.sublevel_set(55).outline(9)) == pytest.approx(np.full(9, 55))
    sets = {"all": total.sublevel_set(55), "one": loss.total(X[:1, :2], Y[:1]).sublevel_set(5)}
    labels = [text.get_text() for text in plot_sets(sets).legends[0].get_texts()]
    assert labels == ["all", "one (unbounded)"]


@pytest.mark.parametrize(
    ("loss", "value"),
    [(LogisticLoss(), 2.0), (LogisticLoss(), -1.0), (PoissonLoss(), -1.0), (PoissonLoss(), 0.5)],
)
def test_an_impossible_outcome_changes_nothing(loss, value):
    game = Game(PlugIn(Gaussian(np.zeros(4), 1)), loss=loss).play(X[:3], Y[:3])
    before = game.n, game.log_loss
    with pytest.raises(DataError, match=rf"y\[2\] is {value}"):
        game.play(X[:3], [0, 1, value])
    assert (game.n, game.log_loss) == before
