"""Epochs that are closed and replayed together, against the same ones taken one at a time."""

import numpy as np
import pytest
from helpers import assert_same_table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import anyreg as ar
from anyreg.inference.numerics import crossing
from anyreg.regression.epochs import ledger, records

DESIGNS = {
    "plain": lambda rng, n: rng.normal(size=(n, 3)),
    "rare levels": lambda rng, n: np.eye(4)[rng.choice(4, n, p=[0.7, 0.2, 0.09, 0.01])],
    "far rows": lambda rng, n: rng.standard_cauchy((n, 2)),
    "times": lambda rng, n: np.c_[1.7e12 + 1000.0 * np.arange(n), rng.normal(size=n)],
    "late": lambda rng, n: np.c_[rng.normal(size=n), np.arange(n) > n / 2],
}
OPTIONS = [{}, {"every": 1}, {"every": 70}, {"noise": ar.Bounded(-1e3, 1e3)}, {"noise": "gaussian"}]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(30, 500),
    design=st.sampled_from(list(DESIGNS)),
    options=st.sampled_from(OPTIONS),
    quiet=st.sampled_from([0, 25]),
)
def test_a_sweep_gives_the_epochs_of_single_steps(seed, n, design, options, quiet):
    rng = np.random.default_rng(seed)
    X, weights = np.c_[np.ones(n), DESIGNS[design](rng, n)], rng.exponential(size=n)
    y = 2 + rng.standard_t(4, n).clip(-99, 99) * (np.arange(n) >= quiet)

    def answers():
        model = ar.LinearModel(X.shape[1], **options)
        model.update(X, y, None if "noise" in options else weights)
        return model.summary(), model.path("x1")

    together = answers()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "SHORT_EPOCH", 0)
        patch.setattr(records, "MOST_CELLS", 0)
        for one, other in zip(together, answers(), strict=True):
            assert_same_table(one, other, 1e-6)


def test_a_summary_keeps_its_evidence_when_more_rows_come():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.ones(400), rng.normal(size=400)], rng.normal(0.4, size=400)
    model = ar.LinearModel(2).update(X[:200], y[:200])
    unread, expected = model.summary(), model.summary()["p_value"]
    model.update(X[200:], y[200:])
    assert unread["p_value"].tolist() == expected.tolist() != model.summary()["p_value"].tolist()


@pytest.mark.parametrize("shape", [np.expm1, np.sqrt, lambda x: np.minimum(x**3, 9.0)])
def test_the_root_search_agrees_with_brents(shape):
    levels = np.array([-1.0, 0.0, 1e-6, 0.3, 2.0, 5.0])
    found = crossing(lambda x, at: shape(x) - levels[at], np.full(6, 40.0))
    roots = [brentq(lambda x, c=c: shape(x) - c, 0, 40, xtol=1e-15) for c in levels[2:]]
    assert found == pytest.approx([0, 0, *roots], rel=1e-10, abs=1e-11)
