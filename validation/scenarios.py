"""Every scenario, as name: (trial, the most that its median final half-width may be)."""

from functools import partial

import numpy as np

from anyreg import Bounded, SubGaussian
from tests import experiment_streams as tested
from tests.helpers import lagged_panel, random_walk
from validation import clean, daily, streams, trials
from validation.streams import conversions, log_odds, normal, skewed, split, two_arms
from validation.trials import clusters, experiment, formula, glm, policy_value, regression

PLAIN = split(1000, normal(0.25), columns=4)
NOISY_ARM = split(1500, normal(1.5, noisier=5), share=0.1)
RARE = split(4000, conversions(0.01), share=0.1)
RARE_CLICKS = split(4000, conversions(0.01))
SKEWED_ARM = split(1500, skewed(1, 3, noisier=4), share=0.1)
ONE_ARM_SKEWED = split(600, skewed(1.5, noisier=4))
SMALL = split(100, normal(2), columns=8)
WALK, PANEL = partial(random_walk, n=600), partial(lagged_panel, stores=8, days=60)
ODDS, RARE_ODDS = split(400, log_odds(-0.5, 1)), split(1500, log_odds(-4, 1))
COUNTS, BURSTS = split(300, streams.counts(0.4)), split(400, streams.bursty_counts(0.6))
FEW_CLUSTERS = streams.clustered(400, 16, normal(2.5))
UNEVEN_CLUSTERS = streams.clustered(600, 60, skewed(1, 5), unevenness=1)
NOISY_TEST = two_arms(2000, normal(1.2, noisier=5), share=0.1)
RAMP = tested.drifting(tested.ramp, tested.jump, 3000)
SORTED_RAMP = tested.drifting(tested.ramp, tested.jump, 3000, days=100)
CREEP = tested.drifting(lambda t: 0.45 + 0.1 * t, lambda t: 3 * t, 3000)
SWING = tested.drifting(lambda t: 0.5 + 0.2 * np.sin(60 * t), lambda t: np.sin(60 * t))
LATE = tested.drifting(lambda t: 0.5 * (t > 0.43), tested.jump, 3000)
RETURNING = partial(tested.users, n=2000)
LOG, THIN_LOG = streams.contrary_log(4000, 0.05), streams.contrary_log(4000, 0.005)
PREDICTED = streams.predicted_log(4000, 0.6)
RARE_LOG = streams.contrary_log(8000, 0.05, rates=(0.004, 0.008, 0.018))
SLOW = partial(streams.persistent, persistence=0.9)
BOTH_SLOW = streams.serial(2000, SLOW, 0.7, effect=0.2)
STEP = streams.serial(2000, lambda _, n: 1.0 * (np.arange(n) >= n / 2), 0.8)
RANDOMISED = streams.serial(2000, lambda rng, n: 1.0 * (rng.random(n) < 0.5), 0.9, effect=0.25)
DAILY = {"time": "day", "looks": "day"}
PLANNED = DAILY | {"stop_at": "28d"}

SCENARIOS = {
    "linear-default": (regression(PLAIN, 0.25), 0.245),
    "linear-horizon": (regression(PLAIN, 0.25, horizon=1000), 0.221),
    "linear-stop-at": (regression(PLAIN, 0.25, stop_at=1000), 0.166),
    "linear-stop-at-noisy-arm": (regression(NOISY_ARM, 1.5, stop_at=1500), 1.1),
    "linear-small-sample": (regression(SMALL, 2), 1.33),
    "linear-noisy-arm": (regression(NOISY_ARM, 1.5), 1.6),
    "linear-late-arm": (regression(streams.late_arm(1000, 1), 1), 1.25),
    "linear-rare": (regression(RARE, 0), 0.0246),
    "linear-skewed-arm": (regression(SKEWED_ARM, 3), 4.66),
    "linear-skewed-mean": (regression(streams.skewed_mean(1500, 1), 1), 0.935),
    "linear-skewed-like-arms": (regression(split(500, skewed(1.5, 5), columns=4), 5), 3.4),
    "linear-skewed-one-arm": (regression(ONE_ARM_SKEWED, 0), 13.0),
    "linear-skewed-opposite": (regression(split(600, streams.opposite_skews), 0), 4.85),
    "adaptive-greedy": (regression(streams.greedy, 1.5), 1.28),
    "adaptive-panel": (regression(PANEL, 0.5), 0.211),
    "adaptive-walk": (regression(WALK, 1), 0.0512),
    "fixed-robust": (regression(NOISY_ARM, 1.5, design="fixed"), 1.64),
    "fixed-small-sample": (regression(SMALL, 2, design="fixed"), 0.85),
    "fixed-skewed-one-arm": (regression(ONE_ARM_SKEWED, 0, design="fixed"), 13.5),
    "fixed-gaussian": (regression(SMALL, 2, design="fixed", noise="gaussian"), 0.845),
    "fixed-horizon": (regression(SMALL, 2, design="fixed", horizon=100), 0.71),
    "fixed-stop-at": (regression(PLAIN, 0.25, design="fixed", stop_at=1000), 0.154),
    "exact-gaussian": (regression(streams.greedy, 1.5, noise="gaussian"), 1.43),
    "exact-sub-gaussian": (regression(WALK, 1, noise=SubGaussian(1)), 0.0485),
    "exact-bounded": (regression(streams.greedy_coins, 0.5, noise=Bounded(0, 1)), 0.35),
    "exact-bounded-rare": (regression(RARE_CLICKS, 0, noise=Bounded(0, 1)), 0.0165),
    "exact-stop-at": (regression(PLAIN, 0.25, noise=SubGaussian(1), stop_at=1000), 0.194),
    "serial-covariate": (regression(BOTH_SLOW, 0.2), 0.215),
    "serial-fixed": (regression(BOTH_SLOW, 0.2, design="fixed"), 0.193),
    "serial-mean": (regression(streams.serial_mean(2000, 0.8), 0), 0.29),
    "serial-step": (regression(STEP, 0, design="fixed"), 0.58),
    "serial-randomised": (regression(RANDOMISED, 0.25), 0.175),
    "serial-sorted-users": (regression(streams.sorted_by_user, 0), 0.63),
    "serial-poisson": (glm(streams.drifting_counts, 0, "poisson"), 0.226),
    "clusters-few": (clusters(FEW_CLUSTERS, 2.5), 3.28),
    "clusters-uneven-skewed": (clusters(UNEVEN_CLUSTERS, 5), 9.75),
    "clusters-logistic": (
        clusters(streams.clustered_conversions, np.log(3.5), family="logistic", every=50),
        0.848,
    ),
    "glm-logistic": (glm(ODDS, 1, "logistic"), 0.936),
    "glm-logistic-rare": (glm(RARE_ODDS, 1, "logistic"), 1.65),
    "glm-poisson-overdispersed": (glm(BURSTS, 0.6, "poisson"), 0.555),
    "glm-exact-logistic": (glm(ODDS, 1, "logistic", noise="model"), 0.943),
    "glm-exact-poisson": (glm(COUNTS, 0.4, "poisson", noise="model"), 0.363),
    "experiment-noisy-arm": (experiment(NOISY_TEST, 1.2), 1.34),
    "experiment-small-sample": (experiment(two_arms(60, normal(1.5)), 1.5), 1.69),
    "experiment-rare": (experiment(two_arms(4000, conversions(0.01), 0.1), 0), 0.0239),
    "experiment-skewed-arm": (experiment(two_arms(1500, skewed(1, 3, 4), 0.1), 3), 3.31),
    "experiment-capped": (experiment(tested.spend, 0, "cap(y, 95%)"), 0.106),
    "experiment-covariate-lift": (
        experiment(tested.lifted(2), 0.5, lift=True, covariates="x"),
        0.112,
    ),
    "experiment-ratio": (experiment(tested.baskets, 5, "y / orders"), 3.94),
    "experiment-ratio-lift": (experiment(tested.baskets, 0.5, "y / orders", lift=True), 0.474),
    "experiment-units": (experiment(RETURNING, 0.6, "mean(y)", unit="user"), 0.387),
    "experiment-propensities": (experiment(tested.by_context, 0.5, propensity="p"), 0.242),
    "experiment-late-arm": (experiment(LATE, 0.3, propensity="p"), 0.174),
    "experiment-drift-ramp": (experiment(RAMP, 0.3, time="t"), 0.158),
    "experiment-drift-untimed": (experiment(RAMP, 0.3), 1.0),
    "experiment-drift-sorted": (experiment(SORTED_RAMP, 0.3, time="t"), 0.156),
    "experiment-drift-creep": (experiment(CREEP, 0.3, time="t"), 0.132),
    "experiment-drift-swing": (experiment(SWING, 0.3, time="t"), 0.0967),
    "experiment-play-the-winner": (experiment(partial(tested.sticky_winner, n=3000), 0), 0.0521),
    "experiment-horizon": (experiment(NOISY_TEST, 1.2, horizon=2000), 1.23),
    "experiment-stop-at": (experiment(NOISY_TEST, 1.2, stop_at=2000), 0.896),
    "experiment-stop-at-ramp": (experiment(RAMP, 0.3, time="t", stop_at=3000), 0.106),
    "daily-linear": (formula(daily.rows(daily.calming), 0, **DAILY), 0.21),
    "daily-linear-planned": (formula(daily.rows(daily.growing), 0, **PLANNED), 0.36),
    "daily-fixed-planned": (formula(daily.rows(daily.growing), 0, design="fixed", **PLANNED), 0.35),
    "daily-logistic": (formula(daily.rows(daily.coins), 0, family="logistic", **PLANNED), 0.16),
    "daily-clusters": (clusters(daily.returning_users, 0, **DAILY), 0.13),
    "daily-experiment": (experiment(daily.rows(daily.growing), 0, **PLANNED), 0.36),
    "daily-late-arm": (experiment(daily.rows(daily.calming, arm_from=10), 0, **DAILY), 0.255),
    "daily-units": (
        experiment(daily.returning_users, 0, "mean(y)", unit="cluster", **PLANNED),
        0.084,
    ),
    "decisions-family-wise": (trials.twelve_comparisons("family-wise", effects=4), None),
    "decisions-e-bh": (trials.twelve_comparisons("e-bh", effects=0), None),
    "decisions-guardrail": (trials.guardrail, None),
    "decisions-sample-ratio": (trials.sample_ratio, None),
    "decisions-clean-withheld": (clean.held_up, None),
    "bandit-default": (trials.bandit(), 0.381),
    "bandit-thompson-bounded": (trials.bandit(policy="thompson", noise=Bounded(0, 1)), 0.372),
    "policy-default": (policy_value(LOG, 0.5, 0.245), 0.0649),
    "policy-large-weights": (policy_value(THIN_LOG, 0.5, 0.205), 0.222),
    "policy-rare": (policy_value(RARE_LOG, 0.01, 0.005), 0.0104),
    "policy-bounded": (policy_value(LOG, 0.5, 0.245, noise=Bounded(0, 1)), 0.0802),
    "policy-doubly-robust": (policy_value(PREDICTED, 1.3, 1.09, predictions=["level"] * 2), 0.095),
    "policy-difference": (trials.policy_difference(PREDICTED, 0.21), 0.145),
    "theorem-1-normal": (trials.theorem_1(lambda rng, n: rng.standard_normal(n)), None),
    "theorem-1-coins": (trials.theorem_1(lambda rng, n: rng.choice([-1.0, 1.0], n)), None),
}


def run_once(name, seed, run):
    """Each run has its own generator, so neither the cores nor the other scenarios matter."""
    trial, _ = SCENARIOS[name]
    return trial(np.random.default_rng([seed, run, *name.encode()]))
