"""Seeded simulations of experiments: error rates and power."""

import numpy as np
import pytest
from experiment_streams import CASES, many_comparisons, sample_ratio_fires
from helpers import assert_rate_at_most

import anyreg as ar


@pytest.mark.parametrize("name", CASES)
@pytest.mark.simulation
def test_error_rate_and_power(name):
    case, rng = CASES[name], np.random.default_rng(51)
    misses, lower, upper = np.array([case.run(rng) for _ in range(50)]).T
    assert_rate_at_most(misses, 0.05)
    assert np.isfinite(upper).all()
    assert np.mean(lower > 0) > 0.6 or not case.truth


@pytest.mark.simulation
def test_family_wise_and_false_discovery_rates():
    rng, found = np.random.default_rng(52), {}
    assert_rate_at_most([many_comparisons(rng, "family-wise")[0].any() for _ in range(40)], 0.05)
    for correction in ("family-wise", "e-bh"):
        rng = np.random.default_rng(53)
        runs = [many_comparisons(rng, correction, real=4) for _ in range(30)]
        assert np.mean([wrong.max() for wrong, _ in runs]) <= 0.05
        found[correction] = np.mean([share for _, share in runs])
    assert 0.5 < found["family-wise"] < found["e-bh"]


def test_guardrails_and_margins_at_their_edges():
    rng, harmed, equivalent, caught = np.random.default_rng(54), [], [], []
    for _ in range(100):
        arm, noise = rng.choice(["a", "b"], 1500), rng.standard_normal(1500)
        rows = {"arm": arm, "same": noise, "edge": noise - 0.25 * (arm == "b")}
        options = {"guardrails": ["same", "edge"], "margin": {"edge": 0.25}, "alpha": 0.2}
        path = ar.Experiment("arm", [], correction="none", every=100, **options).update(rows).path()
        harmed.append("worse" in path["decision"][::2])
        equivalent.append("equivalent" in path["decision"][1::2])
        caught.append(path["decision"][-1] == "worse")
    assert_rate_at_most(harmed, 0.2)
    assert_rate_at_most(equivalent, 0.2)
    assert np.mean(caught) > 0.9


def test_sample_ratio_error_rate_and_power():
    rng = np.random.default_rng(55)
    assert_rate_at_most([sample_ratio_fires(rng, 0.1) for _ in range(100)], 0.01)
    assert np.mean([sample_ratio_fires(rng, 0.13) for _ in range(30)]) > 0.8
