import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_rate_at_most
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, k0, logsumexp

from anyreg.errors import OptionError
from anyreg.online import (
    EWA,
    Game,
    Gaussian,
    LogisticLoss,
    Mixture,
    MixtureForecaster,
    PlugIn,
    PoissonLoss,
    Posterior,
    SeparablePrior,
    SquaredLoss,
    information_gain,
    regret_bound,
    regularised_set,
)
from anyreg.online.envelope import Envelope

SQUARED, LOGISTIC, POISSON = LOSSES = SquaredLoss(), LogisticLoss(), PoissonLoss()
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2

# Each rho with its log ∫exp(−rho).
RHOS = {
    "laplace": (abs, math.log(2)),
    "quadratic": (lambda t: t * t / 2, LOG_ROOT_2PI),
    "cauchy": (lambda t: np.log1p(t * t), math.log(math.pi)),
    "cusp": (lambda t: np.abs(t) ** 0.5, math.log(4)),
    "shifted kink": (lambda t: 3 * np.abs(t - 0.37) + 1e4, math.log(2 / 3) - 1e4),
    "skewed": (lambda t: np.exp(t) - t, 0.0),
    "overflowing": (np.cosh, math.log(2 * k0(1))),
    "jump": (lambda t: np.abs(t) + 3 * (t > 1), math.log(2 - math.exp(-1) + math.exp(-4))),
    "high step": (lambda t: np.abs(t) + 1e6 * (np.abs(t) > 2), math.log(2 - 2 * math.exp(-2))),
    "two peaks": (lambda t: (np.abs(t) - 3) ** 2 * 2, LOG_ROOT_2PI + math.log(stats.norm.cdf(6))),
    "spike": (lambda t: -np.log(stats.norm.pdf(t, 0, 0.05) + stats.norm.pdf(t)), math.log(2)),
}
ODD_RHOS = {
    "narrow": (lambda t: 1e30 * abs(t), math.log(2e-30)),
    "wide": (lambda t: 1e-60 * abs(t), math.log(2e60)),
    "far": (lambda t: ((t - 1e6) * 100) ** 2 / 2, LOG_ROOT_2PI - math.log(100)),
    "barely proper": (lambda t: 1.1 * np.log1p(abs(t)), math.log(20)),
    "scipy": (lambda t: -stats.t.logpdf(t, 3), 0.0),
    "scalar": (lambda t: math.log(math.cosh(t)), math.log(math.pi)),
    "branching": (lambda t: t if t > 0 else -2 * t, math.log(1.5)),
    "summing": (lambda t: (t**4).sum(axis=-1), math.log(2 * math.gamma(1.25))),
}


@cache
def prior(name, d):
    return SeparablePrior.sparse(d) if name == "sparse" else SeparablePrior(RHOS[name][0], d)


def outcomes(rng, loss, eta):
    if loss == SQUARED:
        return eta + rng.standard_normal(len(eta))
    return rng.random(len(eta)) < expit(eta) if loss == LOGISTIC else rng.poisson(np.exp(eta))


def sample(seed, loss, n, d, effects=(1, -0.5)):
    rng = np.random.default_rng(seed)
    X, theta = rng.standard_normal((n, d)), np.r_[effects, np.zeros(d)][:d]
    return X, outcomes(rng, loss, X @ theta), theta


def play(Q, X, y, loss=SQUARED):
    return Game(EWA(Q), loss=loss).play(X, y)


def on_grid(name, game, count, reach=10):
    """EWA's log loss and min Z, by Gauss-Legendre rules on `count` panels that end at kinks."""
    (rho, log_mass), d = RHOS[name], game.total_loss.n_features
    step, (nodes, weights) = 2 * reach / count, np.polynomial.legendre.leggauss(6)
    axis = (-reach + step * (np.arange(count)[:, None] + (nodes + 1) / 2)).ravel()
    shares = np.prod(np.meshgrid(*[np.tile(weights * step / 2, count)] * d), axis=0).ravel()
    points = np.stack(np.meshgrid(*[axis] * d), axis=-1).reshape(-1, d)
    heights = game.total_loss(points) + rho(points).sum(axis=-1)
    return d * log_mass - logsumexp(-heights, b=shares), heights.min()


@pytest.mark.parametrize("name", RHOS | ODD_RHOS)
def test_the_normaliser_is_rounded_up_and_close(name):
    rho, log_mass = (RHOS | ODD_RHOS)[name]
    envelope = Envelope(rho)
    assert -1e-9 < envelope.log_mass - envelope.least - log_mass < 1e-3


@pytest.mark.parametrize("name", RHOS)
def test_rho_is_rounded_up(name):
    points = np.random.default_rng(0).uniform(-5, 5, (20_000, 1))
    exact = RHOS[name][0](points[:, 0])
    excess = prior(name, 1).rho(points) - exact
    assert excess.min() >= 0
    assert np.median(excess / (1 + exact - exact.min())) < 1e-3


def test_the_prior_has_a_mass_of_at_most_1_even_if_rho_is_too_rough_to_read():
    Q = SeparablePrior(lambda t: abs(t) + np.sin(1e7 * t), 1)
    points = np.linspace(-30, 30, 600_001)
    log_total = logsumexp(-Q.rho(points[:, None])) + math.log(1e-4)
    assert log_total <= Q._envelope.log_mass - Q._envelope.least


@pytest.mark.parametrize("deviation", [1e-30, 1e-7, 0.01, 1, 1e9])
@pytest.mark.parametrize("mean", [0, 0.3, -5, 1e8])
def test_the_mean_of_a_kink_is_the_folded_normals(mean, deviation):
    value, slope, curvature = Envelope(abs).expected(mean, deviation)
    z = mean / deviation
    sign, density = 2 * stats.norm.cdf(z) - 1, 2 * stats.norm.pdf(z)
    exact = mean * sign + deviation * density
    assert exact <= value <= exact + 1e-8 * (1 + exact)
    if abs(z) < 1e3:
        assert (slope, curvature * deviation) == pytest.approx((sign, density), abs=1e-6)


@each_loss
@pytest.mark.parametrize("name", RHOS)
def test_no_figure_is_below_quadrature(name, loss):
    for seed, n in enumerate((4, 40)):
        X, y, theta = sample(seed, loss, n, 1)
        game = play(prior(name, 1), X, y, loss)
        log_loss, least = on_grid(name, game, 2000)
        assert log_loss <= game.log_loss < log_loss + 1.5
        assert game.information_gain >= log_loss - least
        regret = log_loss - game.total_loss(theta)
        assert regret_bound(prior(name, 1), X, y, theta, loss=loss) >= regret


@each_loss
@pytest.mark.parametrize("n", [5, 30, 100])
@pytest.mark.parametrize("effects", [(0, 0), (0.3, 0), (1, -1)])
def test_laplace_in_two_dimensions_is_within_0_3(loss, n, effects):
    X, y, _ = sample(n, loss, n, 2, effects)
    game = play(prior("laplace", 2), X, y, loss)
    assert 0 <= game.log_loss - on_grid("laplace", game, 80, 10 if n < 100 else 3)[0] < 0.3


@given(st.integers(0, 999), st.integers(1, 300), st.floats(-2, 2), st.floats(0, 5), st.booleans())
@settings(max_examples=25, deadline=None, derandomize=True)
def test_a_quadratic_is_within_0_05_of_the_closed_form(seed, n, log_unit, size, collinear):
    X, y, theta = sample(seed, SQUARED, n, 12, [size] * 12)
    X = X * 10**log_unit
    y = y * 10**log_unit
    if collinear:
        X[:, 1], X[:, 2] = X[:, 0], 0

    def figures(Q):
        return play(Q, X, y).log_loss, information_gain(Q, X, y), regret_bound(Q, X, y, theta)

    gaps = np.subtract(figures(prior("quadratic", 12)), figures(Gaussian(np.zeros(12), 1)))
    assert (gaps >= 0).all()
    assert (gaps < 0.05).all()


def test_laplace_gain_and_plug_in_match_soft_thresholding():
    y = np.array([3.0, -2.0, 0.05, 0.0, 0.4])
    X, lasso = 4 * np.eye(5), np.sign(y) * np.maximum(np.abs(y) / 4 - 1 / 16, 0)
    game = play(prior("laplace", 5), X, y)
    least = game.total_loss(lasso) + np.abs(lasso).sum()
    assert 0 <= game.information_gain - (game.log_loss - least) < 0.01
    guess = PlugIn(prior("laplace", 5)).commit(X[0], game.total_loss)
    assert guess.log_loss(game.total_loss) == pytest.approx(game.total_loss(lasso), abs=0.01)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_sparse_is_above_and_near_its_own_integral(unit):
    # With orthogonal columns, the integral is a product. Its grid is even in log|θ|.
    y, logs = np.array([8.0, -5.0, 0.5, -1.0, 0.0]), np.arange(-110, 100, 0.002)
    points, one = np.r_[-np.exp(logs), np.exp(logs)], SeparablePrior.sparse(5)
    log_weights = np.r_[logs, logs] - one.rho(np.pad(points[:, None], [(0, 0), (0, 4)]))
    losses = (y[:, None] - unit * points) ** 2 / 2
    exact = (logsumexp(log_weights) - logsumexp(log_weights - losses, axis=1)).sum()
    assert 0 <= play(one, unit * np.eye(5), y).log_loss - exact < 0.7


def width(game):
    return np.ptp(game.confidence_set(0.05).interval(np.eye(game.total_loss.n_features)[0]))


@each_loss
@pytest.mark.parametrize("size", [0.03, 0.1, 0.3, 1, 3])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.simulation) for s in (1, 2))]
)
def test_sparse_intervals_are_at_most_0_65_as_wide(loss, size, seed):
    X, y, _ = sample(seed, loss, 2000, 100, [size, -size, size])
    sparse, normal = (play(Q, X, y, loss) for Q in (prior("sparse", 100), Gaussian([0] * 100, 1)))
    assert width(sparse) <= 0.65 * width(normal)


@pytest.mark.simulation
@each_loss
@pytest.mark.parametrize("size", [0.1, 1])
def test_sparse_sets_cover_and_find_the_effects(loss, size):
    missed, found = [], []
    for seed in range(12):
        X, y, theta = sample(seed, loss, 2000, 100, [size, -size, size])
        game = Game(EWA(prior("sparse", 100)), loss=loss)
        looks = (game.play(X[game.n : n], y[game.n : n]) for n in (1, 400, 2000))
        missed.append(min(look.regret(theta) for look in looks) < math.log(0.05))
        found.append(game.confidence_set(0.05).interval(np.eye(100)[0])[0] > 0)
    assert_rate_at_most(missed, 0.05)
    assert size < 1 or np.mean(found) > 0.8


@pytest.mark.simulation
def test_the_error_rate_where_the_bound_is_tight():
    # The prior is centred on the truth, each row aims at the noise, and every row is a look.
    rng, missed = np.random.default_rng(0), []
    for _ in range(200):
        game, pull, least = Game(EWA(prior("quadratic", 2))), np.zeros(2), 0
        for _ in range(12):
            x, y = np.eye(2)[np.abs(pull).argmax()], rng.standard_normal()
            pull += x * y
            least = min(least, game.play(x, y).regret([0, 0]))
        missed.append(least < math.log(0.5))
    assert_rate_at_most(missed, 0.5)
    assert np.mean(missed) > 0.05


@each_loss
def test_sparse_hardly_depends_on_units(loss):
    X, y, _ = sample(0, loss, 500, 20)
    plain = play(prior("sparse", 20), X, y, loss).log_loss
    for units in (1e-9, 1e9, 10.0 ** np.linspace(-8, 8, 20)):
        assert abs(play(prior("sparse", 20), X * units, y, loss).log_loss - plain) < 2 * 4


@each_loss
@pytest.mark.parametrize("design", ["wide", "collinear", "cancelling"])
def test_sparse_finds_the_effects_in_hard_designs(loss, design):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 120) if design == "wide" else (500, 20))
    theta = np.r_[2, -2, np.zeros(X.shape[1] - 2)]
    if design == "collinear":
        X[:, 2], X[:, 3], X[:, 4] = X[:, 0], 0, X[:, 5] - X[:, 1]
    if design == "cancelling":
        X[:, 1], theta = X[:, 0] + X[:, 1] / 100, 50 * theta
    game = play(prior("sparse", len(theta)), X, outcomes(rng, loss, X @ theta), loss)
    assert game.regret(theta) < 2 * (math.log(len(theta)) + 12)
    assert game.confidence_set(0.05).contains(theta)
    assert math.isinf(width(game)) == (design != "cancelling")


@each_loss
def test_rows_equal_a_batch_and_corollary_4(loss):
    X, y, _ = sample(0, loss, 12, 4)
    Q, game = prior("sparse", 4), Game(EWA(prior("sparse", 4)), loss=loss)
    for row, outcome in zip(X, y, strict=True):
        game.play(row, outcome)
    assert game.log_loss == pytest.approx(play(Q, X, y, loss).log_loss, abs=1e-6)
    ends = regularised_set(Q, X, y, 0.05, loss=loss).interval([1, 0, 0, 0])
    assert game.confidence_set(0.05).interval([1, 0, 0, 0]) == pytest.approx(ends, abs=1e-4)


@pytest.mark.parametrize("name", ["laplace", "cauchy", "sparse"])
def test_the_regret_bound_holds_everywhere(name):
    X, y, theta = sample(0, SQUARED, 100, 6)
    game = play(prior(name, 6), X, y)
    for point in (theta, 0 * theta, np.linalg.lstsq(X, y)[0]):
        bound = regret_bound(prior(name, 6), X, y, point)
        whole = prior(name, 6).rho(point) + game.information_gain
        assert game.regret(point) - 1e-9 <= bound <= whole + 1e-9


@each_loss
def test_plug_in_learns_and_may_be_hedged(loss):
    X, y, theta = sample(0, loss, 15, 3)
    plug_in = PlugIn(prior("laplace", 3))
    alone = Game(plug_in, loss=loss).play(X, y)
    hedge = Game(MixtureForecaster([plug_in, plug_in]), loss=loss).play(X, y)
    assert hedge.log_loss == pytest.approx(alone.log_loss)
    assert alone.confidence_set(0.05).contains(theta)


def test_a_mixture_of_priors_costs_log_2():
    X, y, _ = sample(0, SQUARED, 200, 10)
    parts = [prior("sparse", 10), Gaussian(np.zeros(10), 1)]
    best = min(play(part, X, y).log_loss for part in parts)
    assert best <= play(Mixture(parts), X, y).log_loss <= best + math.log(2)


@pytest.mark.parametrize("wrap", [lambda Q: Q, lambda Q: Mixture([Mixture([Q])])])
def test_a_difference_of_bounds_is_refused(wrap):
    Q = wrap(prior("laplace", 2))
    game = Game(MixtureForecaster([EWA(Q), EWA(Gaussian([0, 0], 1))]))
    with pytest.raises(OptionError, match="subtract one upper bound"):
        game.play([1, 0], 1)
    assert game.n == 0
    with pytest.raises(OptionError, match="subtract one upper bound"):
        Posterior(Q, game.total_loss)


def test_no_rows_cost_nothing_and_other_losses_are_refused():
    assert prior("sparse", 4).log_loss(Game(EWA(prior("sparse", 4))).total_loss) == 0
    with pytest.raises(OptionError, match="needs a SquaredLoss"):
        prior("sparse", 4).log_loss(SimpleNamespace(n=1))


def test_rho_is_read_once():
    scale = [1.0]
    Q = SeparablePrior(lambda t: scale[0] * abs(t), 2)
    scale[0] = 100.0
    assert Q.rho(np.array([1.0, -2.0])) == pytest.approx(3)


@pytest.mark.parametrize(
    ("rho", "message"),
    [
        (lambda t: 0.0, "finite integral"),
        (lambda t: t, "finite integral"),
        (lambda t: -t * t, "finite integral"),
        (np.exp, "finite integral"),
        (lambda t: np.log1p(abs(t)), "finite integral"),
        (lambda t: 0 if abs(t) < 1 else math.inf, "finite everywhere"),
        (lambda t: np.where(abs(t) < 10, t * t, np.inf), "finite everywhere"),
        (lambda t: t - math.log(t), "finite everywhere"),
        (lambda t: abs(t) + np.log(abs(t)) / 2, "finite everywhere"),
        (lambda t: np.where(abs(t - 1) < 0.1, np.nan, abs(t)), "finite everywhere"),
        (lambda t: t * np.nan, "finite everywhere"),
        (lambda t: abs(t) * np.array([1, 2]), "one real number"),
        (lambda t: t * 1j, "one real number"),
        (lambda t: None, "one real number"),
        (lambda t: t[:, 0], "function of one number"),
        ("laplace", "function of one number"),
    ],
)
def test_an_unusable_rho_is_refused(rho, message):
    with pytest.raises(OptionError, match=message):
        SeparablePrior(rho, 2)


@pytest.mark.parametrize("d", [0, 2.5, None])
def test_a_bad_dimension_is_refused(d):
    with pytest.raises(OptionError, match="n_features"):
        SeparablePrior.sparse(d)
