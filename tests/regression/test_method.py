"""The engine against the method written out row by row, and against numerical optimisation."""

import numpy as np
import pytest
from guards.written_out import Fit
from helpers import split_design
from scipy.integrate import quad
from scipy.optimize import brentq, minimize
from scipy.stats import norm

import anyreg as ar
from anyreg.inference.boundary import MixtureBoundary

SHARES = np.array([0.10, 0.18, 0.22, 0.20, 0.15, 0.09, 0.04, 0.02])
PRIORS = 10 ** np.arange(0.5, 8)


def reference_interval(X, y, c, alpha):
    """The slab and the ellipsoids as the constraints of a general optimiser."""
    fit, d = Fit(X, y, c), X.shape[1]
    w, v, s2, inverse = fit.rows.weight, fit.v, fit.s2, fit.inverse
    theta = inverse @ X.T @ y

    def mixture(z):
        W = w @ w
        return SHARES @ (np.exp(z * z * W / (2 * (W + PRIORS))) / np.sqrt(1 + W / PRIORS))

    z = brentq(lambda z: mixture(z) - 1 / (0.95 * alpha), 0, 20)
    half, middle = z * np.sqrt(fit.factor(w, alpha) * w**2 @ v), w @ (y - X @ theta)
    omega, prior = X.T * v @ X, X[:d].T / np.arange(1, d + 1) @ X[:d]
    reaches = np.zeros((4, 2))
    for row, g in enumerate((1, 30, 1e3, 3e4)):
        U = g * s2 * prior
        penalty = np.linalg.slogdet(np.eye(d) + np.linalg.solve(U, omega))[1]
        radius2 = fit.factor(fit.direct, alpha) * (penalty + 2 * np.log(4 / (0.05 * alpha)))
        axes = np.linalg.cholesky(inverse @ (omega + U) @ inverse) * np.sqrt(radius2)
        slab, goal = w @ X @ axes, c @ axes
        limits = [
            {"type": "ineq", "fun": lambda u: 1 - u @ u},
            {
                "type": "ineq",
                "fun": lambda u, s=slab: 1 + np.array([1, -1]) * (middle - s @ u) / half,
            },
        ]
        for column, unit in enumerate((-goal / np.linalg.norm(goal), goal / np.linalg.norm(goal))):
            best = minimize(
                lambda u, unit=unit: -unit @ u, np.zeros(d), constraints=limits, tol=1e-12
            )
            reaches[row, column] = -best.fun * np.linalg.norm(goal)
    fixed = np.hypot(norm.isf(alpha / 2), 2) * np.sqrt(c @ inverse @ omega @ inverse @ c)
    return c @ theta + np.array([-1, 1]) * np.maximum(reaches.min(axis=0), fixed)


@pytest.mark.parametrize("n", [60, 333, 6000])
@pytest.mark.parametrize("drifting", [False, True])
def test_interval_is_the_slab_cut_by_the_ellipsoids(n, drifting):
    rng = np.random.default_rng(n)
    X = np.c_[np.ones(n), rng.standard_normal((n, 2))]
    if drifting:
        X[:, 1] = np.cumsum(X[:, 1])
    y = X @ [1.0, 2.0, -1.0] + (1 + np.abs(X[:, 2])) * (rng.exponential(size=n) - 1)
    model = ar.LinearModel(3, alpha=0.1).update(X, y)
    for c in np.array([[0, 1.0, 0], [1, 0, -2]]):
        expected = reference_interval(X, y, c, 0.1)
        assert model.interval(c) == pytest.approx(expected, abs=1e-5 * np.ptp(expected))


@pytest.mark.parametrize("rows", [0.5, 30.0, 1e4, 1e8])
def test_boundary_is_where_the_mixed_martingale_reaches_its_level(rows):
    total = np.sqrt(MixtureBoundary.open_ended().square(np.log(20), np.array([rows]))[0] * rows)

    def martingale(prior):
        peak, width = total / (rows + prior), 12 / np.sqrt(rows + prior)
        return quad(
            lambda t: np.exp(t * total - t * t * rows / 2) * norm.pdf(t, scale=prior**-0.5),
            peak - width,
            peak + width,
        )[0]

    assert SHARES @ [martingale(prior) for prior in PRIORS] == pytest.approx(20, rel=1e-7)


def test_horizon_is_narrowest_where_it_says():
    tuned = MixtureBoundary.narrowest_at(5000, np.log(20))
    assert 5000 / tuned.priors[0] == pytest.approx(8.21, abs=0.01)
    z = np.sqrt(tuned.square(np.log(20), np.array([2500.0, 5000.0, 10_000.0])))
    assert z[1] == pytest.approx(3.035, abs=1e-3)
    assert z.argmin() == 1


def test_evidence_is_the_level_at_which_an_end_touches_the_value():
    rng = np.random.default_rng(0)
    X = split_design(rng, 900)
    y = 0.3 * X[:, 0] + rng.standard_normal(900)
    p = ar.LinearModel(3).update(X, y).summary()["p_value"][0]
    assert 0 < p < 0.5
    assert ar.LinearModel(3, alpha=p).update(X, y).interval(0)[0] == pytest.approx(0, abs=1e-9)
