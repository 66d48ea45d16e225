"""Threads that share a model lose nothing, and neither do those that write one report."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest

import anyreg as ar
from anyreg.online import EWA, Game, GaussianPrior, SelfNormalisedProcess


@pytest.fixture
def in_threads():
    """Maps a function over four threads that take very short turns."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield lambda function, items: list(pool.map(function, items))
    sys.setswitchinterval(usual)


def batch(seed):
    rng = np.random.default_rng(seed)
    user = rng.integers(300, size=50)
    return {"arm": user % 2, "user": user, "y": 1.0 * rng.poisson(2, 50), "p": np.full(50, 0.5)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: ar.Regression("y ~ arm"),
        lambda: ar.Regression("y ~ arm", family="poisson", cluster="user"),
        lambda: ar.Experiment("arm", "y", pooled=True),
        lambda: ar.Experiment("arm", "y", unit="user", pooled=True),
        lambda: ar.PolicyValue(0.5, reward="y", propensity="p"),
    ],
)
def test_updates_looks_and_saves_at_once(make, in_threads, tmp_path):
    shared, alone = make(), make()

    def work(seed):
        shared.update(batch(seed))
        if seed % 8 == 0:
            assert pickle.loads(pickle.dumps(shared.save(tmp_path / "state"))).n % 50 == 0
            shared.summary()

    in_threads(work, range(24))
    for seed in range(24):
        alone.update(batch(seed))
    assert shared.n == 1200
    np.testing.assert_allclose(shared.summary()["estimate"], alone.summary()["estimate"])


def test_single_rows_and_intervals_at_once(in_threads):
    rng = np.random.default_rng(0)
    X, y, model = (
        np.c_[np.ones(3000), rng.normal(size=3000)],
        rng.normal(size=3000),
        ar.LinearModel(2),
    )
    in_threads(lambda at: model.update(X[at], y[at]).interval(1), range(3000))
    np.testing.assert_allclose(model.summary()["estimate"], np.linalg.lstsq(X, y)[0])


def test_a_bandit_gives_each_decision_its_own_id(in_threads):
    bandit = ar.Bandit(5, 3, seed=0, log=True)

    def serve(x):
        decision = bandit.choose(x)
        bandit.learn(decision, float(x[0]))
        return decision.id

    ids = in_threads(serve, np.random.default_rng(0).normal(size=(4000, 3)))
    assert sorted(ids) == sorted(bandit.log()["id"])
    assert len(set(ids)) == 4000
    assert (bandit.log()["reward"] == bandit.log()["x0"]).all()


def test_the_game_and_the_process(in_threads):
    game, process = Game(EWA(GaussianPrior([0], 1))), SelfNormalisedProcess(1)
    in_threads(lambda y: (game.play([1], y), process.update([1], y)), np.ones(300))
    assert (game.n, process.n, process.statistic) == (300, 300, pytest.approx(300**2 / 301))


def test_reports_at_once_are_whole_and_leave_no_setting_behind(in_threads, tmp_path):
    before, file = dict(matplotlib.rcParams), tmp_path / "report.html"
    pages = in_threads(lambda _: ar.fit("y ~ 1", batch(0)).report(file), range(4))
    assert set(pages) == {file.read_text("utf-8")}
    assert (dict(matplotlib.rcParams), list(tmp_path.iterdir())) == (before, [file])
