"""The CR1 sandwich, and the guards on the clusters' scores."""

import numpy as np
import pytest
from guards.written_out import UNBOUNDED, around, assert_same_ends, ends_of, fixed_z, student_factor

import anyreg as ar


def slope_interval(x, y, cluster):
    return ends_of(ar.fit("y ~ x", {"x": x, "y": y, "g": cluster}, cluster="g").summary()[1])


@pytest.mark.parametrize("skewed", [False, True])
def test_interval_is_the_guarded_sandwich(skewed):
    rng, n, G = np.random.default_rng(0), 600, 40
    cluster = np.r_[
        np.arange(G), rng.binomial(G - 1, 0.5, n - G) if skewed else np.arange(n - G) % G
    ]
    level = rng.lognormal(0, 1.5, G) if skewed else rng.uniform(-1, 1, G)
    x, y = rng.normal(size=G)[cluster], level[cluster] + rng.standard_normal(n)
    slope, intercept = np.polyfit(x, y, 1)
    w = (x - x.mean()) / (n * x.var())
    scores, sizes = (
        np.bincount(cluster, w * (y - intercept - slope * x)),
        np.bincount(cluster, w**2),
    )
    r2, concentration = scores**2 / sizes, sizes @ sizes / sizes.sum() ** 2
    kappa = max(r2 @ r2 / r2.sum() - 3 * r2.mean(), 0)
    assert kappa > 0 or not skewed
    variance = G / (G - 1) * (n - 1) / (n - 2) * scores @ scores
    variance += 1.5 * kappa * sizes.sum() * concentration
    variance *= student_factor(r2.sum() ** 2 / (r2 @ r2), 25 * (concentration - 1 / G))
    expected = around(slope, fixed_z(G, G - 1) * np.sqrt(variance))
    assert_same_ends(slope_interval(x, y, cluster), expected)


def test_a_term_that_one_cluster_carries_is_unbounded():
    cluster, y = np.arange(400) % 40, np.random.default_rng(1).standard_normal(400)
    assert slope_interval(1.0 * (cluster == 0), y, cluster) == UNBOUNDED


def test_scores_that_cancel_are_no_variance():
    """Every cluster has the same rows, so each one's own fit is the common fit."""
    x, y = np.random.default_rng(2).standard_normal((2, 10))
    assert slope_interval(np.tile(x, 40), np.tile(y, 40), np.arange(400) // 10) == UNBOUNDED
