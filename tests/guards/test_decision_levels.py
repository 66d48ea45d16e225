"""The level behind each decision: it must flip exactly where its rule says."""

import numpy as np
import pytest
from guards.written_out import ALPHA, assert_same_ends, ends_of
from scipy.stats import dirichlet_multinomial, multinomial

import anyreg as ar

N = 1000
TREATED = np.arange(N) % 2 == 1
NOISE = np.random.default_rng(0).standard_normal(N)
NOISE -= np.where(TREATED, NOISE[TREATED].mean(), NOISE[~TREATED].mean())
EFFECTS = {"weak": 0.24, "strong": 0.5, "stronger": 0.6, "harmed": -0.24, "same": 0.0}
ROWS = {"arm": 1 * TREATED} | {name: NOISE + size * TREATED for name, size in EFFECTS.items()}
JUST = np.array([0.999, 1.001])


def summary(metrics, simultaneous=False, **options):
    experiment = ar.Experiment("arm", metrics, 0, every=N, **options)
    return experiment.update(ROWS).summary(simultaneous=simultaneous)


def first_decisions(alphas, metrics, **options):
    return [summary(metrics, alpha=alpha, **options)["decision"][0] for alpha in alphas]


@pytest.mark.parametrize(
    ("correction", "shares"), [("family-wise", 4), ("e-bh", 4 / 3), ("none", 1)]
)
def test_corrections_share_alpha(correction, shares):
    """Under e-BH three of the four are found together."""
    alphas = JUST * shares * summary("weak")["p_value"][0]
    found = first_decisions(alphas, ["weak", "strong", "stronger", "same"], correction=correction)
    assert found == ["continue", "better"]


def test_a_guardrail_that_gains_is_no_discovery_for_e_bh():
    alphas = JUST * 2 * summary("weak")["p_value"][0]
    found = first_decisions(alphas, "weak", guardrails="strong", correction="e-bh")
    assert found == ["continue", "better"]


def test_a_guardrail_is_one_sided():
    one_sided_e = 2 * np.exp(summary("harmed")["log_e_value"][0]) - 1
    assert first_decisions(JUST / one_sided_e, [], guardrails="harmed") == ["continue", "worse"]


def test_simultaneous_intervals_and_margins_share_alpha():
    alone = ends_of(summary("same", alpha=ALPHA / 2)[0])
    assert_same_ends(ends_of(summary(["same", "weak"], simultaneous=True)[0]), alone)
    found = [summary(["same", "weak"], margin=size)["decision"][0] for size in JUST * alone[1]]
    assert found == ["continue", "equivalent"]


def test_sample_ratio_fires_at_an_e_value_of_100():
    def e_value(count):
        counts = [N - count, count]
        mixed = [dirichlet_multinomial.pmf(counts, [10**k / 2] * 2, N) for k in range(1, 8)]
        return np.mean(mixed) / multinomial.pmf(counts, N, [0.5, 0.5])

    def passes(count):
        rows = {"arm": 1 * (np.arange(N) < count), "y": NOISE}
        return (
            ar.Experiment("arm", "y", 0, split=[1, 1], every=N).update(rows).checks()[0]["passed"]
        )

    first = next(count for count in range(N // 2, N) if e_value(count) >= 100)
    assert passes(first - 1)
    assert not passes(first)


def test_a_bandits_answers_split_alpha_between_its_arms():
    arms, ones = np.arange(N) % 3, np.ones((N, 1))
    rewards = NOISE + 0.2 * (arms == 0)
    bandit = ar.Bandit(3, 1).warm_start(ones, arms, rewards)

    def own(arm, alpha):
        model = ar.LinearModel(1, alpha=alpha)
        return model.update(ones[arms == arm], rewards[arms == arm]).interval(0)

    expected = np.subtract(own(0, ALPHA / 2), own(1, ALPHA / 2)[::-1])
    assert_same_ends(ends_of(bandit.difference(0, 1)[0]), expected)
    overlap = max(own(arm, ALPHA / 3)[1] for arm in (1, 2)) - own(0, ALPHA / 3)[0]
    assert [bandit.best(margin) for margin in JUST * overlap] == [None, 0]
