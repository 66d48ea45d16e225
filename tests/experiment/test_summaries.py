"""Summaries add up, and units that change give what their final totals give."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import anyreg as ar
from anyreg.experiment.summaries import ArmRows, Stretches, Summaries, origin_for

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def summarised(rows):
    one = Stretches(*np.zeros((4, 1), np.int64))
    return Summaries.of_rows(rows, one, np.nan_to_num(origin_for(rows, np.zeros((0, 0)))), 2)


@quick
@given(st.integers(1, 79), st.sampled_from([0.0, 1e6]))
def test_parts_add_up_to_the_whole(cut, offset):
    rng = np.random.default_rng(cut)
    values = offset + rng.exponential(size=(3, 80))
    rows = ArmRows(
        rng.integers(3, size=80), values, rng.uniform(1, 3, 80), rng.integers(2, size=80)
    )
    whole, parts = summarised(rows), summarised(rows[:cut]) + summarised(rows[cut:])
    assert_array_equal(parts.keys, whole.keys)
    assert_allclose(parts.block_sums, whole.block_sums, atol=1e-7)
    for found, expected in zip(parts.moments.arrays, whole.moments.arrays, strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


@quick
@given(st.integers(0, 999), st.integers(1, 599))
def test_every_look_at_units_is_that_of_their_totals_so_far(seed, cut):
    rng = np.random.default_rng(seed)
    user = rng.integers(150, size=600)
    y = np.where(rng.random(600) < 0.3, np.nan, rng.exponential(size=600))
    data = pd.DataFrame({"user": user, "arm": np.where(user % 3, "a", "b"), "y": y})
    metrics = {"y": "sum", "observed(mean(y))": "mean", "observed(max(y))": "max"}
    test = ar.Experiment("arm", list(metrics), "a", unit="user", every=100, pooled=True)
    path = test.update(data[:cut]).update(data[cut:]).path()
    expected = [
        data[:end].groupby(["arm", "user"]).y.agg(combine).groupby("arm").mean().diff().iloc[-1]
        for end in range(100, 601, 100)
        for combine in metrics.values()
    ]
    assert_allclose(path["estimate"], expected, rtol=1e-9)
