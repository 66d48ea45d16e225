"""pandas objects whose indexes differ are never paired by position."""

import numpy as np
import pandas as pd
import pytest

import anyreg as ar

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.random((60, 3)), rng.permutation(60), ["x", "y", "w"]).assign(
    arm=[0, 1] * 30
)


def learn_many(rewards):
    bandit = ar.Bandit(2, 1, seed=0)
    ids = [decision.id for decision in bandit.choose_many(DATA[["x"]])]
    bandit.learn_many(pd.Series(ids, DATA.index), rewards)


@pytest.mark.parametrize(
    "call",
    [
        lambda y: ar.fit("y ~ x", {"x": DATA.x, "y": y}),
        lambda y: ar.Experiment("arm", ["y"]).update({"arm": DATA.arm, "y": y}),
        lambda y: ar.LinearModel(1).update(DATA[["x"]], y),
        lambda y: ar.LinearModel(1).update(DATA.x.to_numpy(), DATA.w, weights=y),
        lambda y: ar.LinearModel(1).predict(DATA[["x"]], offset=y),
        lambda y: ar.Bandit(2, 1).warm_start(DATA[["x"]], DATA.arm, y),
        lambda y: ar.Bandit(2, formula="x").warm_start({"x": DATA.x}, list(DATA.arm), y),
        learn_many,
    ],
)
def test_another_index_is_refused(call):
    call(DATA.y.copy())
    for other in (DATA.y.sort_values(), DATA.y.reset_index(drop=True)):
        with pytest.raises(ar.DataError, match="different pandas indexes"):
            call(other)


def test_both_remedies_work_and_unused_columns_do_not_matter():
    for y in (DATA.y.sort_values().reindex(DATA.index), DATA.y.to_numpy()):
        model = ar.fit("y ~ x", {"x": DATA.x, "y": y, "w": DATA.w.sort_values()})
        np.testing.assert_allclose(model.summary()["estimate"], np.polyfit(DATA.x, DATA.y, 1)[::-1])
