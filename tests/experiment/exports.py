"""Small experiments for the tests of messy exports."""

import numpy as np
import pandas as pd

import anyreg as ar


def arms(seed, n, share=0.5):
    """A generator, who is treated, and a frame of the arms."""
    rng = np.random.default_rng(seed)
    new = rng.random(n) < share
    return rng, new, pd.DataFrame({"arm": np.where(new, "new", "control")})


def summary(data, metrics="y", **options):
    return ar.Experiment("arm", metrics, **options).update(data).summary()


def gap(values, new):
    values = np.asarray(values, float)
    return np.nanmean(values[new]) - np.nanmean(values[~new])


def assert_withheld(table, *remedies):
    assert set(table["decision"]) == {"withheld"}
    assert table[0]["decided_at"] is None
    assert any(all(remedy in alert for remedy in remedies) for alert in table.alerts), table.alerts
