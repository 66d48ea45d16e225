"""Streams with no effect that are looked at once a day, which spends nearly all of alpha."""

import numpy as np

from validation.streams import centred_lognormal

DAYS = 28


def rows(outcome, per_day=300, arm_from=0):
    """Traffic varies tenfold between days, and some have none. Arm b may start late."""

    def draw(rng):
        day = np.repeat(np.arange(DAYS), (per_day * rng.choice([0, 0.2, 1, 2], DAYS)).astype(int))
        arm = (rng.random(len(day)) < 0.5) & (day >= arm_from)
        return {"day": day, "arm": np.where(arm, "b", "a"), "x0": 1.0 * arm, "y": outcome(rng, day)}

    return draw


def calming(rng, day):
    """Noise that falls fourfold, so that neither the rows nor the variance is the whole clock."""
    return rng.standard_normal(len(day)) * (4 - 3 * day / DAYS)


def growing(rng, day):
    return centred_lognormal(rng, len(day), 0.75) * (1 + day / 4)


def coins(rng, day):
    return 1.0 * (rng.random(len(day)) < 0.2)


def returning_users(rng, users=800):
    """No user is new after the first week, but their totals keep changing."""
    user, day = np.nonzero(rng.random((users, DAYS)) < 0.3)
    known = day >= rng.integers(7, size=users)[user]
    user, day = user[known], day[known]
    arm = rng.integers(2, size=users)[user]
    y = 0.3 * rng.standard_normal(users)[user] + rng.standard_normal(len(user))
    return {"day": day, "cluster": user, "arm": np.where(arm, "b", "a"), "x0": arm, "y": y}
