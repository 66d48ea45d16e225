"""One run of each product. A trial takes a random generator and gives an `Outcome`."""

from typing import NamedTuple

import numpy as np

import anyreg as ar
from anyreg.online import SelfNormalisedProcess
from tests.experiment_streams import many_comparisons, sample_ratio_fires


class Outcome(NamedTuple):
    """Whether any look was wrong, and what the last one found. NaN means "does not apply"."""

    missed: bool
    found: float = np.nan
    half_width: float = np.nan


def judged(lower, upper, truth, null=0.0):
    """An end that is NaN counts as a miss."""
    held = np.all((lower <= truth) & (truth <= upper))
    found = np.nan if truth == null else not lower[-1] <= null <= upper[-1]
    return Outcome(not held, found, (upper[-1] - lower[-1]) / 2)


def regression(stream, truth, every=1, **options):
    """The coefficient of x0, by default with a look after every row."""

    def trial(rng):
        X, y = stream(rng)
        path = ar.LinearModel(X.shape[1], every=every, **options).update(X, y).path("x0")
        return judged(path["lower"], path["upper"], truth)

    return trial


def glm(stream, truth, family, **options):
    """Each look is a fit to all its rows, so these keep the default looks."""
    return regression(stream, truth, every=None, family=family, **options)


def formula(stream, truth, **options):
    def trial(rng):
        path = ar.fit("y ~ x0", stream(rng), **options).path("x0")
        return judged(path["lower"], path["upper"], truth)

    return trial


def clusters(stream, truth, **options):
    return formula(stream, truth, cluster="cluster", **options)


def experiment(stream, truth, metric="y", *, lift=False, **options):
    def trial(rng):
        path = ar.Experiment("arm", metric, "a", **options).update(stream(rng)).path()
        prefix = "lift_" if lift else ""
        return judged(path[prefix + "lower"], path[prefix + "upper"], truth)

    return trial


def twelve_comparisons(correction, effects):
    """Any wrong decision is a miss. That is also e-BH's promise when there are no effects."""

    def trial(rng):
        wrong, found = many_comparisons(rng, correction, effects)
        return Outcome(wrong.any(), found if effects else np.nan)

    return trial


def guardrail(rng, n=1500):
    """A harmless arm must not be called worse."""
    rows = {"arm": rng.choice(["a", "b"], n), "y": rng.standard_normal(n)}
    path = ar.Experiment("arm", [], "a", guardrails="y").update(rows).path()
    return Outcome("worse" in path["decision"])


def sample_ratio(rng):
    return Outcome(sample_ratio_fires(rng, 0.1, n=2000))


def bandit(rounds=600, looks=6, **options):
    """The best of three arms less the worst. Naming a wrong arm as best is a miss too."""
    rates = np.array([0.3, 0.45, 0.8])

    def trial(rng):
        player = ar.Bandit(3, seed=int(rng.integers(2**32)), floor=0.1, **options)
        ends, named = [], set()
        for look in range(looks):
            for _ in range(rounds // looks):
                choice = player.choose()
                player.learn(choice, float(rng.random() < rates[choice.arm]))
            gap = player.difference(2, 0)[0]
            ends.append((gap["lower"], gap["upper"]))
            if look % 2:
                named.add(player.best())
        outcome = judged(*np.transpose(ends), rates[2] - rates[0])
        return outcome._replace(missed=outcome.missed or bool(named - {None, 2}))

    return trial


def policy_value(stream, truth, logged, **options):
    """A uniform policy over three arms, which is found if it beats the `logged` mean reward."""

    def trial(rng):
        path = ar.evaluate(stream(rng), 1 / 3, **options).path()
        return judged(path["lower"], path["upper"], truth, logged)

    return trial


def policy_difference(stream, truth, **options):
    """A uniform policy's value less that of a logger that does not change."""

    def trial(rng):
        path = ar.evaluate(stream(rng), 1 / 3, compare=True, **options).path()
        return judged(path["lower"][1::2], path["upper"][1::2], truth)

    return trial


def theorem_1(draw_noise, n=500):
    """One covariate is the sign of the noise so far, so the design follows the outcomes."""

    def trial(rng):
        noise = draw_noise(rng, n)
        X = np.c_[np.ones(n), np.sign(np.cumsum(noise) - noise)]
        process = SelfNormalisedProcess(np.eye(2)).update(X, noise)
        return Outcome(process.first_crossing(0.05) is not None)

    return trial
