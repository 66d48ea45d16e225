import numpy as np
import pytest
from helpers import assert_rate_at_most
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import multivariate_normal, norm

from anyreg import AnyregError
from anyreg.online import (
    EWA,
    Game,
    Gaussian,
    GaussianPrior,
    Mixture,
    MixtureForecaster,
    PlugIn,
    PointMass,
    SquaredLoss,
    WeightedPoints,
)

RNG = np.random.default_rng(0)
X = RNG.standard_normal((30, 2))
Y = X @ [1, -1] + RNG.standard_normal(30)
PRIOR = GaussianPrior([0, 0], 1)
UNBOUNDED = (-np.inf, np.inf)


class Scripted:
    def __init__(self, script):
        self.script = script

    def commit(self, x, past):
        return self.script(past.n)


class Descent:
    def __init__(self, d):
        self.theta, self.n = np.zeros(d), 1

    def commit(self, x, past):
        return Gaussian(self.theta, self.n)

    def observe(self, x, y, loss):
        self.n += 1
        self.theta += x * (y - x @ self.theta) / (self.n + x @ x)


class Boastful(PointMass):
    def log_loss(self, total):
        return 0.0


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(float, (8, 3), elements=st.floats(-10, 10)), st.integers(0, 8))
def test_ewa_pays_the_marginal_likelihood_however_rows_are_batched(rows, cut):
    x, y = rows[:, :2], rows[:, 2]
    game = Game(EWA(GaussianPrior([1, 2], 4)), loss=SquaredLoss(3)).play(x[:cut], y[:cut])
    for row in zip(x[cut:], y[cut:], strict=True):
        game.play(*row)
    marginal = multivariate_normal(x @ [1, 2], 9 * np.eye(8) + x @ x.T / 4)
    assert game.log_loss == pytest.approx(-marginal.logpdf(y) - 4 * np.log(18 * np.pi), abs=1e-8)


def test_the_game_scores_each_kind_of_commitment():
    points = WeightedPoints([[0, 1], [2, 0], [9, 9]], [0.3, 0.7, 0])
    mixture = Mixture([PointMass([1, 1]), points, Gaussian([1, 0], 2)], [0.2, 0.3, 0.5])
    density = (
        0.2 * norm.pdf(Y, X.sum(axis=1))
        + 0.3 * (0.3 * norm.pdf(Y, X[:, 1]) + 0.7 * norm.pdf(Y, 2 * X[:, 0]))
        + 0.5 * norm.pdf(Y, X[:, 0], np.sqrt(1 + (X**2).sum(axis=1) / 2))
    )
    game = Game(Scripted(lambda n: mixture)).play(X, Y)
    assert game.log_loss == pytest.approx(-np.log(density * np.sqrt(2 * np.pi)).sum(), abs=1e-8)


def test_the_plug_in_forecaster_is_ridge_regression_on_earlier_rows():
    fits = [np.linalg.solve(X[:n].T @ X[:n] + np.eye(2), X[:n].T @ Y[:n]) for n in range(30)]
    expected = 0.5 * np.sum((Y - np.sum(X * fits, axis=1)) ** 2)
    assert Game(PlugIn(PRIOR)).play(X, Y).log_loss == pytest.approx(expected, abs=1e-8)


def test_a_mixture_of_forecasters_mixes_their_total_losses():
    members, weights = [EWA(PRIOR), PlugIn(PRIOR), Descent(2)], [0.2, 0.3, 0.5]
    losses = np.array([Game(member).play(X, Y).log_loss for member in members])
    game = Game(MixtureForecaster(members, weights)).play(X, Y)
    assert game.log_loss == pytest.approx(-np.log(np.exp(-losses) @ weights), abs=1e-8)


def test_a_mixture_keeps_a_member_that_fell_far_behind():
    members = [EWA(PointMass([0])), EWA(PointMass([50]))]
    game = Game(MixtureForecaster(members)).play(np.ones((5, 1)), [0, 50, 50, 50, 50])
    assert game.regret([50]) <= np.log(2)


def test_a_users_forecaster_covers_the_truth_and_rules_out_zero():
    misses, found = [], []
    for noise in np.random.default_rng(1).standard_normal((200, 40)):
        game, y, worst = Game(Descent(1)), 0.0, 0.0
        for error in noise:
            x = 1.0 if y > 0 else -2.0
            y = 0.8 * x + error
            worst = min(worst, game.play(x, y).regret([0.8]))
        misses.append(worst < np.log(0.2))
        found.append(not game.confidence_set(0.2).contains([0]))
    assert_rate_at_most(misses, 0.2)
    assert np.mean(found) > 0.95


def test_a_forecaster_sees_only_the_past_and_cannot_revise():
    class Reviser:
        def __init__(self):
            self.theta, self.events = np.zeros(2), []

        def commit(self, x, past):
            self.events.append((past.n, x.base))
            self.theta[:], x[:] = 0, 0
            return PointMass(self.theta)

        def observe(self, x, y, loss):
            self.events.append(y)
            self.theta[:] = x * y / (x @ x)

    original = Reviser()
    game = Game(original).play(X[:2], Y[:2])
    assert game.forecaster.events == [(0, None), Y[0], (1, None), Y[1]]
    assert original.events == []
    assert game.log_loss == pytest.approx(0.5 * Y[:2] @ Y[:2])
    assert game.regret([1, 1]) == pytest.approx(
        game.log_loss - 0.5 * np.sum((Y - X.sum(axis=1))[:2] ** 2)
    )


@pytest.mark.parametrize(
    ("commit", "cause"),
    [
        (lambda: 0.0, "not float"),
        (lambda: Boastful([0, 0]), "not Boastful"),
        (lambda: Mixture([Boastful([0, 0])]), "not Boastful"),
        (lambda: Mixture([]), "at least one"),
        (lambda: PointMass([0, np.nan]), "finite"),
        (lambda: PointMass([0]), "1 dimensions, not 2"),
        (lambda: WeightedPoints(np.eye(2), [1, 1]), "sum is 2"),
        (lambda: WeightedPoints(np.eye(2), [2, -1]), "least is -1"),
        (lambda: Gaussian([0, 0], -1), "positive definite"),
    ],
)
def test_a_bad_commitment_stops_the_game_at_its_round(commit, cause):
    game = Game(Scripted(lambda n: commit() if n == 2 else PointMass([0, 0])))
    with pytest.raises(AnyregError, match=cause):
        game.play(X, Y)
    assert (game.n, game.log_loss) == (2, pytest.approx(0.5 * Y[:2] @ Y[:2]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda game: game.play(X, np.r_[Y[1:], np.nan]), r"y\[29\] is nan"),
        (lambda game: game.play(X[:, :1], Y), "shapes"),
        (lambda game: game.regret([1]), r"shape \(2,\)"),
        (lambda game: game.confidence_set(2), "delta"),
        (lambda game: game.confidence_set(0.1).interval([1, np.inf]), "finite"),
        (lambda game: game.information_gain, "GaussianPrior"),
        (lambda game: Game(PRIOR), "commit"),
        (lambda game: Game(Descent(2)).confidence_set(0.1), "n_features"),
        (lambda game: SquaredLoss(0), "sigma"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    game = Game(Descent(2), n_features=2)
    with pytest.raises(AnyregError, match=cause):
        call(game)
    assert (game.n, game.log_loss, game.forecaster.n) == (0, 0, 1)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_only_identified_contrasts_are_bounded(unit):
    game = Game(EWA(GaussianPrior([0, 0, 0], np.diag([1, unit**2, 1]))))
    assert game.confidence_set(0.1).interval([1, 0, 0]) == UNBOUNDED
    x = X[:, 0]
    region = game.play(np.outer(x, [1, unit, 0]), Y).confidence_set(0.1)
    assert region.interval([1, 0, 0]) == region.interval([1, unit, 1e-20]) == UNBOUNDED
    lower, upper = region.interval([1, unit, 0])
    for end, outward in ((lower, -1e-6), (upper, 1e-6)):
        assert 0.5 * np.sum((Y - end * x) ** 2) == pytest.approx(game.log_loss + np.log(10))
        assert region.contains([end - outward, 0, 99])
        assert not region.contains([end + outward, 0, 99])


def test_an_empty_set_holds_nothing():
    # A forecaster that follows a change in theta beats every fixed theta.
    game = Game(Scripted(lambda n: PointMass([10 * n]))).play([[1], [1]], [0, 10])
    region = game.confidence_set(0.05)
    assert region.is_empty
    assert not region.contains([5])
    assert region.interval([1]) == (np.inf, -np.inf)
