"""Each statement of docs/theory.md against SciPy's quadrature or a closed form."""

import numpy as np
import pytest
from scipy import integrate, optimize, special

from anyreg import AnyregError, online
from anyreg.online import EWA, ConvexPrior, Game, GaussianPrior

RNG = np.random.default_rng(0)
X, TRUTH, U = RNG.standard_normal((6, 2)), np.array([0.7, -0.4]), np.array([[2, 0.5], [0.5, 1]])
Y, V = X @ TRUTH + RNG.standard_normal(6), X.T @ X
PRIOR = GaussianPrior(TRUTH, U)


def close(value):
    return pytest.approx(value, abs=1e-8, rel=0)


def loss(theta):
    return 0.5 * np.sum((Y - theta @ X.T) ** 2, axis=-1)


def quadratic(theta):
    return 0.5 * np.sum((theta - TRUTH) @ U * (theta - TRUTH), axis=-1)


def quartic(theta):
    return np.sum(theta**4, axis=-1)


def log_cosh(theta):
    return np.sum(np.logaddexp(4 * theta, -4 * theta), axis=-1)


def log_integral(f):
    """log ∫exp(−f) over the plane."""
    found = integrate.cubature(lambda t: np.exp(-f(t)), [-12, -12], [12, 12], rtol=1e-11)
    assert found.status == "converged"
    return np.log(found.estimate)


class RoundByRound(EWA):
    """A subclass gets no telescoping."""


def test_lemma_5():
    a, b = np.array([1.0, 2.0]), np.array([-0.5, 0.3])

    def gradient(theta):
        return X.T @ (X @ theta - Y) + U @ (theta - TRUTH)

    divergence = online.bregman_divergence(lambda t: loss(t) + quadratic(t), gradient, a, b)
    # Taylor's remainder, as an integral of the gradient along the segment.
    remainder = integrate.quad(lambda s: (gradient(b + s * (a - b)) - gradient(b)) @ (a - b), 0, 1)
    assert divergence == close(remainder[0])
    assert divergence == close(0.5 * (a - b) @ (V + U) @ (a - b))


def test_lemma_6():
    expected = 0.5 * np.log(np.linalg.det(np.eye(2) + np.linalg.solve(U, V)))
    assert online.information_gain(PRIOR, X, Y) == close(expected)
    assert online.information_gain(ConvexPrior(quadratic, 2), X, Y) == close(expected)


@pytest.mark.parametrize("rho", [quadratic, quartic, log_cosh])
def test_information_gain_telescoped_regret_proposition_3_and_corollary_4(rho):
    prior = PRIOR if rho is quadratic else ConvexPrior(rho, 2)
    best = optimize.minimize(lambda t: loss(t) + rho(t), TRUTH, tol=1e-12)
    gain = log_integral(rho) - log_integral(lambda t: loss(t) + rho(t) - best.fun)
    regret = log_integral(rho) - log_integral(lambda t: loss(t) - loss(TRUTH) + rho(t))
    for forecaster in (EWA, RoundByRound):
        game = Game(forecaster(prior)).play(X[:4], Y[:4]).play(X[4:], Y[4:])
        assert game.information_gain == close(gain)
        assert game.regret(TRUTH) == close(regret)
    assert online.regret_bound(prior, X, Y, best.x) == close(game.regret(best.x))
    for theta in (TRUTH, np.zeros(2), best.x + 0.01):
        bound = online.regret_bound(prior, X, Y, theta)
        assert bound == close(rho(theta) + gain)
        assert game.regret(theta) < bound
    for region in (online.regularised_set(prior, X, Y, 0.1), game.confidence_set(0.1)):
        assert loss(region.outline()) == close(best.fun + gain + np.log(10))


def test_the_two_mixtures_are_equal():
    noise = Y - X @ TRUTH
    by_loss = log_integral(lambda t: loss(t) - loss(TRUTH) + quadratic(t))
    by_score = log_integral(lambda x: 0.5 * np.sum(x @ (V + U) * x, axis=-1) - x @ X.T @ noise)
    for expected in np.array([by_loss, by_score]) - log_integral(quadratic):
        assert online.log_loss_mixture(PRIOR, X, Y, TRUTH) == close(expected)
        assert online.log_score_mixture(U, X, noise) == close(expected)


@pytest.mark.parametrize(
    ("d", "n", "centre", "units"),
    [
        (1, 10**5, 1e3, 1),
        (2, 10**5, 300, 1),
        (2, 1, 50, 1e4),
        (2, 50, 0, [1e-6, 1e6]),
        (3, 99, 9, 1),
    ],
)
def test_quadrature_follows_a_narrow_or_distant_posterior(d, n, centre, units):
    rng = np.random.default_rng(1)
    rows = (1 + rng.standard_normal((n, d))) * units
    y = rows @ np.full(d, centre) + rng.standard_normal(n)
    exact = GaussianPrior(np.zeros(d), 1)
    closed, summed = (
        Game(EWA(prior)).play(rows, y) for prior in (exact, ConvexPrior(exact.rho, d))
    )
    assert summed.log_loss == close(closed.log_loss)
    assert summed.information_gain == close(closed.information_gain)


@pytest.mark.parametrize(
    ("part", "mass"),
    [
        (lambda t: special.huber(1, t), (2 * np.pi) ** 0.5 * special.erf(0.5**0.5) + 2 / np.e**0.5),
        (lambda t: np.abs(t - 40) ** 1.5, 2 * special.gamma(5 / 3)),
        (lambda t: np.maximum(np.abs(t) - 3, 0) ** 2, 6 + np.pi**0.5),
        (lambda t: np.exp(t) - 0.05 * t, special.gamma(0.05)),
    ],
    ids=["Huber", "power", "flat bottom", "skewed"],
)
@pytest.mark.parametrize("d", [1, 2])
def test_quadrature_of_awkward_regularisers(part, mass, d):
    assert ConvexPrior(lambda t: part(t).sum(axis=-1), d).log_normaliser == close(d * np.log(mass))


@pytest.mark.parametrize(
    ("rho", "d", "cause"),
    [
        (quartic, 4, "at most 3 dimensions"),
        (quartic, 0, "n_features"),
        (lambda t: np.sum(t**2), 2, "axis=-1"),
        (lambda t: t[:, 0] ** 2, 2, "finite integral"),
        (lambda t: t[:, 0], 1, "finite integral"),
        (lambda t: t[:, 0] * np.nan, 1, "finite"),
        (lambda t: np.log1p(t[:, 0] ** 2), 1, "not convex"),
    ],
)
def test_unusable_regularisers_are_refused(rho, d, cause):
    with pytest.raises(AnyregError, match=cause):
        ConvexPrior(rho, d)


def test_the_self_normalised_ellipsoid_is_where_theorem_1_is_tight():
    for theta in online.self_normalised_ellipsoid(U, X, Y, 0.1, sigma=2).outline(7):
        assert online.log_score_mixture(U, X, (Y - X @ theta) / 2) == close(np.log(10))


def test_the_ridge_ellipsoid_matches_its_formula():
    c, inverse = np.array([1, -2]), np.linalg.inv(V + 4 * np.eye(2))
    radius = 3 * np.sqrt(np.log(np.linalg.det(np.eye(2) + V / 4) * 100)) + 2 * 5
    expected = c @ inverse @ X.T @ Y + np.array([-1, 1]) * radius * np.sqrt(c @ inverse @ c)
    region = online.ridge_ellipsoid(X, Y, 0.1, norm_bound=5, ridge=4, sigma=3)
    assert region.interval(c) == close(expected)
