"""How often the intervals of marginal effects ever miss, and how often they find an effect."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_rate_at_most
from scipy.special import expit

import anyreg as ar

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(200)
MEANS = {"linear": lambda eta: eta, "logistic": expit, "poisson": np.exp}


@dataclass(frozen=True)
class Scenario:
    """The predictor is a + b·d + c·x + e·d·x, with x normal and d 1 for a `share` of the rows."""

    family: str
    right: str
    theta: tuple[float, float, float, float]
    share: float
    rows: int
    power: float

    def mean(self, d, x):
        a, b, c, e = self.theta
        return MEANS[self.family](a + b * d + c * x + e * d * x)

    def effects(self, d, x):
        slope = (self.mean(d, x + 1e-5) - self.mean(d, x - 1e-5)) / 2e-5
        return np.array([self.mean(1, x) - self.mean(0, x), slope])

    def run(self, rng, looks=8):
        """For d and x: whether it ever misses the population's, the rows' own, and 0."""
        d, x = 1.0 * (rng.random(self.rows) < self.share), rng.standard_normal(self.rows)
        draw = {"linear": rng.normal, "logistic": lambda p: rng.binomial(1, p)}
        y = draw.get(self.family, rng.poisson)(self.mean(d, x))
        mixed = self.share * self.effects(1, NODES) + (1 - self.share) * self.effects(0, NODES)
        population, each = mixed @ WEIGHTS / WEIGHTS.sum(), self.effects(d, x)
        model, missed = ar.Regression(f"y ~ {self.right}", family=self.family), False
        for end in np.geomspace(60, self.rows, looks).round().astype(int):
            part = slice(model.n, end)
            table = model.update({"y": y[part], "d": d[part], "x": x[part]}).margins()
            values = np.array([population, each[:, :end].mean(axis=1), [0, 0]])
            missed |= (values < table["lower"]) | (table["upper"] < values)
        return missed


SCENARIOS = {
    "strong interaction": Scenario("linear", "d * x", (0, 0.5, 1, 4), 0.5, 3000, 0.8),
    "strong logistic": Scenario("logistic", "d + x", (-1, 2, 4, 0), 0.5, 3000, 0.95),
    "rare events": Scenario("logistic", "d + x", (-5, 1.2, 0.3, 0), 0.1, 20_000, 0.8),
    "rare and no effect": Scenario("logistic", "d + x", (-5, 0, 0, 0), 0.1, 12_000, 0),
    "rare in even arms": Scenario("logistic", "d + x", (-5, 0, 0, 0), 0.5, 6000, 0),
    "strong Poisson": Scenario("poisson", "d * x", (0, 0.5, 0.8, 0.3), 0.5, 3000, 0.9),
}


@pytest.mark.simulation
@pytest.mark.parametrize("name", SCENARIOS)
def test_misses_and_power(name):
    scenario, rng = SCENARIOS[name], np.random.default_rng(0)
    population, own, found = np.transpose([scenario.run(rng) for _ in range(100)], (1, 2, 0))
    for missed in (*population, *own):
        assert_rate_at_most(missed, 0.05)
    assert_rate_at_most(~found[0], 1 - scenario.power)
