"""The CR1 sandwich, and the guards on the clusters' scores."""

import numpy as np
import pytest
from guards.written_out import UNBOUNDED, around, assert_same_ends, ends_of, fixed_z, guard_of_sides

import anyreg as ar


def slope_interval(x, y, cluster):
    return ends_of(ar.fit("y ~ x", {"x": x, "y": y, "g": cluster}, cluster="g").summary()[1])


@pytest.mark.parametrize("term", [0, 1], ids=["one side", "two sides"])
@pytest.mark.parametrize("skewed", [False, True])
def test_interval_is_the_guarded_sandwich(skewed, term):
    rng, n, G = np.random.default_rng(0), 600, 40
    cluster = np.r_[
        np.arange(G), rng.binomial(G - 1, 0.5, n - G) if skewed else np.arange(n - G) % G
    ]
    level = rng.lognormal(0, 1.5, G) if skewed else rng.uniform(-1, 1, G)
    x, y = rng.normal(size=G)[cluster], level[cluster] + rng.standard_normal(n)
    X = np.c_[np.ones(n), x]
    weights = np.linalg.pinv(X)
    w, residuals = weights[term], y - X @ weights @ y
    scores, sizes = np.bincount(cluster, w * residuals), np.sqrt(np.bincount(cluster, w**2))
    signs = np.sign(np.bincount(cluster, w)) if term else np.ones(G)
    sides = [
        (sizes[own], sign * scores[own] / sizes[own] * sizes[own].sum())
        for sign in (1, -1)
        if (own := signs == sign).any()
    ]
    factor, freedom = guard_of_sides(sides, 0 if term else 6 / G + 2 / 3 * (1 - G / 60))
    assert factor > 2 or not skewed
    variance = factor * G / (G - 1) * (n - 1) / (n - 2) * scores @ scores
    expected = around(weights[term] @ y, fixed_z(G, freedom) * np.sqrt(variance))
    found = ar.fit("y ~ x", {"x": x, "y": y, "g": cluster}, cluster="g").summary()[term]
    assert_same_ends(ends_of(found), expected)


def test_a_term_that_one_cluster_carries_is_unbounded():
    cluster, y = np.arange(400) % 40, np.random.default_rng(1).standard_normal(400)
    assert slope_interval(1.0 * (cluster == 0), y, cluster) == UNBOUNDED


def test_scores_that_cancel_are_no_variance():
    """Every cluster has the same rows, so each one's own fit is the common fit."""
    x, y = np.random.default_rng(2).standard_normal((2, 10))
    assert slope_interval(np.tile(x, 40), np.tile(y, 40), np.arange(400) // 10) == UNBOUNDED
