"""KernelModel: its error rate and power, its inputs, its files and its pictures."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_rate_at_most
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel

import anyreg as ar
from anyreg.state import archive

SIGMA, NORM = 0.2, 3.0
GRID = np.random.default_rng(9).random((40, 2))


def bell(A, B):
    return np.exp(-((A[:, None] - B) ** 2).sum(axis=-1) / (2 * 0.4**2))


def model_of(kernel=bell, sigma=SIGMA, norm=NORM, **options):
    return ar.KernelModel(kernel, noise=ar.SubGaussian(sigma), norm=norm, **options)


def rows(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.sin(3 * X[:, 0]) + rng.normal(0, SIGMA, n)


def values(model, points=GRID):
    return np.array(list(model.predict(points).columns.values()))


def assert_same(left, right, points=GRID):
    assert left.n == right.n
    np.testing.assert_allclose(values(left, points), values(right, points), rtol=1e-7, atol=1e-9)


def function_on(points, kernel, rng, norm=NORM):
    centres, weights = rng.random((10, points.shape[1])), rng.standard_normal(10)
    return (
        kernel(points, centres)
        @ weights
        * norm
        / np.sqrt(weights @ kernel(centres, centres) @ weights)
    )


def holds(band, truth):
    return not band.alerts and np.all((band["lower"] <= truth) & (truth <= band["upper"]))


def ucb_misses(model, points, truth, draw, rounds):
    band = model.predict(points)
    for _ in range(rounds):
        at = band["upper"].argmax()
        if not holds(band := model.update(points[at], draw(truth[at])).predict(points), truth):
            return True
    return False


@pytest.mark.simulation
@pytest.mark.parametrize("noise", ["normal", "signs", "clicks"])
def test_the_band_misses_at_most_alpha_under_ucb(noise):
    rng = np.random.default_rng(0)
    draw = {
        "normal": lambda mean: rng.normal(mean, SIGMA),
        "signs": lambda mean: mean + rng.choice([-SIGMA, SIGMA]),
        "clicks": lambda mean: rng.random() < mean,
    }[noise]
    missed = []
    for _ in range(200):
        if noise == "clicks":
            model = ar.KernelModel(bell, noise=ar.Bounded(0, 1), norm=1)
            truth = bell(GRID, rng.random((1, 2)))[:, 0]
        else:
            model, truth = model_of(), function_on(GRID, bell, rng)
        missed.append(ucb_misses(model, GRID, truth, draw, 80))
    assert_rate_at_most(missed, 0.05)


@pytest.mark.simulation
def test_where_the_band_is_tightest_it_misses_sometimes_and_at_most_alpha():
    """At one point the band is the whole set, so nothing is lost to the other directions."""
    rng, point = np.random.default_rng(0), np.zeros((1, 1))
    missed = [
        ucb_misses(model_of(sigma=1, norm=1, alpha=0.3), point, np.array([0.9]), rng.normal, 100)
        for _ in range(300)
    ]
    assert_rate_at_most(missed, 0.3)
    assert np.mean(missed) > 0.03


def test_the_band_is_narrower_than_abbasi_yadkori_s_and_finds_the_sign():
    rng, ratios, found = np.random.default_rng(0), [], []
    for kernel in (RBF(0.3), Matern(0.3), Matern(0.5, nu=2.5)):
        for sigma in (0.05, 0.2):
            truth, ridge = function_on(GRID, kernel, rng), (sigma / NORM) ** 2
            at = rng.integers(len(GRID), size=300)
            X, y = GRID[at], rng.normal(truth[at], sigma)
            band = model_of(kernel, sigma).update(X, y).predict(GRID)
            assert holds(band, truth)
            fit = GaussianProcessRegressor(kernel, alpha=ridge, optimizer=None).fit(X, y)
            penalty = np.linalg.slogdet(np.eye(len(y)) + kernel(X) / ridge)[1]
            radius = NORM * (np.sqrt(penalty + 2 * np.log(20)) + 1)
            theirs = 2 * radius * fit.predict(GRID, return_std=True)[1]
            ratios.append(np.mean((band["upper"] - band["lower"]) / theirs))
            found += list((band["lower"] * band["upper"] > 0)[np.abs(truth) > 5 * sigma])
    assert np.mean(ratios) < 0.7
    assert np.mean(found) > 0.9


@pytest.mark.parametrize("sigma", [1e-4, 1e-8, 1e-40])
@pytest.mark.parametrize("kernel", [bell, Matern(0.3, nu=0.5), DotProduct() ** 2])
def test_repeated_points_and_tiny_noise(kernel, sigma):
    rng = np.random.default_rng(0)
    truth, at = function_on(GRID, kernel, rng), np.r_[:30, np.zeros(300, int)]
    band = model_of(kernel, sigma).update(GRID[at], rng.normal(truth[at], sigma)).predict(GRID)
    assert holds(band, truth)
    assert band[0]["upper"] - band[0]["lower"] < 1e-3
    assert sigma == 1e-4 or any("rounding" in note for note in band.notes)


@pytest.mark.parametrize(
    ("sigma", "norm", "jump"), [(SIGMA / 2, NORM, 0), (SIGMA, 0.3, 0), (SIGMA, NORM, 1)]
)
def test_rows_that_refute_the_declarations_leave_no_band(sigma, norm, jump):
    X, y = rows(200)
    model = model_of(sigma=sigma, norm=norm).update(X, y + jump * (np.arange(200) > 100))
    band = model.predict(GRID)
    assert model.refuted
    assert "refute" in band.alerts[0]
    assert not band.guarantee
    assert np.isneginf(band["lower"]).all()
    assert np.isposinf(band["upper"]).all()
    assert np.isfinite(band["estimate"]).all()


def test_a_refutation_outlasts_quiet_rows():
    model = model_of().update(np.zeros(4), [1, -1, 1, -1])
    assert model.refuted
    assert model.update(np.zeros(500), np.zeros(500)).refuted


@pytest.mark.simulation
def test_true_declarations_are_seldom_refuted_and_understated_noise_is():
    rng, refuted = np.random.default_rng(0), []
    for _ in range(300):
        X = rng.random((300, 2))
        y = rng.normal(function_on(X, bell, rng), SIGMA)
        refuted.append([model_of(sigma=s).update(X, y).refuted for s in (SIGMA, SIGMA / 1.5)])
    wrongly, rightly = np.transpose(refuted)
    assert_rate_at_most(wrongly, 0.01)
    assert rightly.mean() > 0.9


def test_before_any_row_the_band_is_the_norm_s():
    np.testing.assert_allclose(values(model_of(4 * RBF()), [0.5]), [[0], [-6], [6]])


def test_rows_equal_batches_whatever_is_asked_between_them():
    X, y = rows(90)
    single = model_of()
    for at, (x, outcome) in enumerate(zip(X, y, strict=True)):
        single.update(x, outcome).predict(GRID[: 40 - at % 7])
        if at % 11 == 0:
            single.predict(GRID)
    assert_same(single, model_of().update(X, y))


def test_units_do_not_matter():
    X, y = rows()
    scaled = model_of(lambda A, B: 1e-6 * bell(A, B), 1e9 * SIGMA, 1e12 * NORM).update(X, 1e9 * y)
    np.testing.assert_allclose(values(scaled) / 1e9, values(model_of().update(X, y)), atol=1e-8)


def test_one_feature_needs_no_second_axis():
    X, y = rows()
    flat = model_of().update(X[0, 0], y[0]).update(pd.Series(X[1:, 0]), list(y[1:]))
    assert_same(flat, model_of().update(X[:, :1], y), GRID[:, 0])
    assert (len(flat.predict(0.5)), len(flat.predict([]))) == (1, 0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_their_columns_names(frame):
    X, y = rows()
    model = model_of().update(frame({"a": X[:30, 0], "b": X[:30, 1]}), y[:30])
    model.update(frame({"b": X[30:, 1], "a": X[30:, 0]}), y[30:])
    found = values(model, frame({"b": GRID[:, 1], "a": GRID[:, 0]}))
    np.testing.assert_allclose(found, values(model_of().update(X, y)), atol=1e-9)
    with pytest.raises(ar.DataError, match="must have the columns"):
        model.predict(frame({"a": [0.0], "c": [0.0]}))


def test_blanks_are_left_out_and_counted():
    X, y = rows()
    X[0, 1] = y[1] = np.nan
    model = model_of().update(np.empty(0), []).update(X, y)
    assert_same(model, model_of().update(X[2:], y[2:]))
    band = model.predict(X[:2])
    assert [row["upper"] is None for row in band] == [True, False]
    assert "2 rows were left out" in band.notes[0]


def test_bounded_outcomes_are_checked_and_cut_the_band():
    X, y = rows()
    model = ar.KernelModel(bell, noise=ar.Bounded(0, 1), norm=NORM).update(X, y > 0.7)
    expected = values(model_of(sigma=0.5).update(X, y > 0.7)).clip(0, 1)
    np.testing.assert_allclose(values(model), expected)
    with pytest.raises(ar.DataError, match=r"row 2, outside the declared bounds"):
        model.update(X[:2], [1, 2])


def test_a_white_kernel_is_noise_and_later_changes_to_a_kernel_do_nothing():
    kernel = 1.0 * (RBF(0.4) + WhiteKernel(0.3)) + WhiteKernel(2)
    model = model_of(kernel).update(*rows())
    assert kernel.k2.noise_level == 2
    kernel.set_params(k1__k1__constant_value=9)
    assert_same(model, model_of().update(*rows()))
    assert any("WhiteKernel" in note for note in model.predict(GRID).notes)


class WrongDiagonal:
    __call__ = staticmethod(bell)

    def diag(self, A):
        return np.full(len(A), 0.5)


@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: 1.0, "must have shape"),
        (lambda A, B: bell(A, B).ravel(), "must have shape"),
        (lambda A, B: bell(A, A), "must have shape"),
        (lambda A, B: bell(A, B) * np.nan, "must be finite"),
        (lambda A, B: bell(A, B) * 1j, "real numbers"),
        (lambda A, B: -bell(A, B), "not positive semi-definite"),
        (lambda A, B: 1.0 * (bell(A, B) > 0.5), "not positive semi-definite"),
        (kernels.ExpSineSquared(1, 0.5), "not positive semi-definite"),
        (lambda A, B: bell(A, B + 0.1), "not symmetric"),
        (lambda A: A, "failed on points"),
        (RBF([1, 2, 3]), "failed on points"),
        (WrongDiagonal(), "differs between diag"),
    ],
)
def test_what_is_no_kernel_is_refused(kernel, message, singly):
    model, batches = model_of(kernel), zip(*rows(), strict=True) if singly else [rows()]
    with pytest.raises(ar.DataError, match=message):
        [model.update(*batch) for batch in batches]


def test_a_negative_variance_at_new_points_is_refused():
    model = model_of(lambda A, B: 1.0 * (abs(A - B.T) < 1)).update([0, 1.5], [0, 0])
    with pytest.raises(ar.DataError, match="at these points"):
        model.predict([0.75])


@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": kernel} for kernel in ("rbf", RBF, WhiteKernel(), None)),
        *({"noise": noise} for noise in (0.2, "robust")),
        *({"norm": norm} for norm in (0, -1, np.inf, np.nan, "5", True)),
        {"alpha": 1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ar.OptionError, match=f"(?i){next(iter(options))}"):
        ar.KernelModel(**{"kernel": bell, "noise": ar.SubGaussian(1), "norm": 1} | options)


def fails_far_out(A, B):
    return np.where((A[:, :1] > 5) | (B[:, 0] > 5), np.nan, bell(A, B))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((2, 3)), [1, 2], "2 columns"),
        (np.ones((2, 2)), [1], "2 rows"),
        ([[0, np.inf]], [1], "must lie within"),
        ([["a", "b"]], [1], "numbers"),
        (np.r_[np.ones((600, 2)), [[9, 9]]], np.ones(601), "finite"),
        (np.ones((4971, 2)), np.ones(4971), "5,001 rows, above the limit of 5,000"),
        (pd.DataFrame(np.ones((2, 2))), pd.Series([1, 2], [1, 0]), "different pandas indexes"),
    ],
)
def test_a_bad_batch_changes_nothing(X, y, message):
    model = model_of(fails_far_out).update(*rows(30))
    model.predict(GRID)
    with pytest.raises(ar.DataError, match=message):
        model.update(X, y)
    assert_same(model.update(*rows(9, 1)), model_of().update(*rows(30)).update(*rows(9, 1)))


def test_a_bad_first_batch_does_not_fix_the_features():
    model = model_of(RBF([0.4, 0.4]))
    with pytest.raises(ar.DataError):
        model.update(np.ones((2, 3)), [1, 2])
    assert_same(model.update(*rows()), model_of().update(*rows()))


def test_threads_lose_no_row():
    shared, alone = model_of(), model_of()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: shared.update(*rows(5, seed)).predict(GRID), range(24)))
    for seed in range(24):
        alone.update(*rows(5, seed))
    assert_same(shared, alone)


@pytest.mark.parametrize("n", [0, 30])
@pytest.mark.parametrize(
    "kernel",
    [
        2.0 * RBF([0.3, 0.5]) + WhiteKernel(0.1),
        Matern(0.4, nu=np.inf) * DotProduct(2) ** 2 + kernels.RationalQuadratic(0.5, alpha=2),
        kernels.PairwiseKernel(2.0, metric="laplacian"),
    ],
)
def test_scikit_learn_s_kernels_are_saved(kernel, n, tmp_path):
    model = model_of(kernel, alpha=0.1).update(*rows(n)).save(tmp_path / "state")
    loaded = ar.load(tmp_path / "state")
    assert loaded.kernel == kernel
    assert_same(loaded.update(*rows(9, 1)), model.update(*rows(9, 1)))


class Stretched(RBF):
    def __call__(self, X, Y=None):
        return super().__call__(X / 2, Y / 2)


@pytest.mark.parametrize("kernel", [bell, Stretched(0.2) + WhiteKernel()])
def test_another_kernel_is_passed_again_and_checked(kernel, tmp_path):
    (X, y), path = rows(), tmp_path / "state"
    model = ar.KernelModel(kernel, noise=ar.Bounded(-2, 2), norm=NORM)
    model.update(pd.DataFrame(X, columns=["a", "b"]), np.r_[np.nan, y[1:]]).save(path)
    with pytest.raises(ar.StateError, match=r"load\(path, kernel=k\)"):
        ar.load(path)
    for other in (RBF(0.4001), RBF([1, 2, 3])):
        with pytest.raises(ar.StateError, match="not the kernel of the saved model"):
            ar.load(path, kernel=other)
    with pytest.raises(ar.OptionError, match="kernel must be"):
        ar.load(path, kernel="rbf")
    points = pd.DataFrame(GRID, columns=["b", "a"])
    assert str(ar.load(path, kernel=kernel).predict(points)) == str(model.predict(points))
    assert_same(ar.load(path, kernel=RBF(0.4)), model, points)


def test_only_a_kernel_model_takes_a_kernel(tmp_path):
    ar.LinearModel(1).save(tmp_path / "state")
    with pytest.raises(ar.StateError, match="is a LinearModel"):
        ar.load(tmp_path / "state", kernel=bell)


def test_a_file_may_name_only_the_listed_kernels(tmp_path):
    model_of(RBF()).save(tmp_path / "state")
    document, _ = archive.read(tmp_path / "state", lambda document, signed: document)
    document["state"]["kernel"][0]["name"] = "clone"
    archive.write(tmp_path / "edited", document, None)
    with pytest.raises(ar.StateError, match="damaged"):
        ar.load(tmp_path / "edited")


def test_copies_are_independent():
    model = model_of(RBF(0.4)).update(*rows())
    with_lambda = model_of(lambda A, B: bell(A, B)).update(*rows())
    twins = pickle.loads(pickle.dumps(model)), copy.deepcopy(with_lambda)
    for twin in twins:
        twin.update(*rows(9, 1))
    assert_same(*twins)
    assert_same(with_lambda, model_of().update(*rows()))


def test_your_own_kernel_needs_no_scikit_learn(tmp_path):
    script = """
import sys, anyreg as ar
k = lambda A, B: A @ B.T
ar.KernelModel(k, noise=ar.SubGaussian(1), norm=1).update([1, 2], [1, 2]).save("state")
ar.load("state", kernel=k).predict([1])
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_a_curve_shows_the_band_and_the_rows(tmp_path):
    X, y = rows()
    model = model_of().update(pd.DataFrame({r"$\bad$": X[:, 0]}), y)
    figure = model.plot([-1, 2])
    figure.savefig(tmp_path / "band.png")
    (axes,) = figure.axes
    (x, estimate), (_, seen) = (line.get_data() for line in axes.lines)
    band, drawn = model.predict(x), axes.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(estimate, band["estimate"])
    np.testing.assert_allclose(seen, y)
    assert (drawn.min(), drawn.max()) == (band["lower"].min(), band["upper"].max())
    assert (axes.get_xlim(), axes.get_xlabel()) == ((-1, 2), r"$\bad$")


def test_maps_put_the_first_feature_across():
    model = model_of().update(*rows())
    estimate, width = (
        axes.collections[0].get_array()
        for axes in model.plot([[0, 0], [1, 2]]).axes
        if axes.get_title()
    )
    corner = model.predict([1, 0])[0]
    assert estimate[0, -1] == pytest.approx(corner["estimate"])
    assert width[0, -1] == pytest.approx(corner["upper"] - corner["lower"])


def test_a_refuted_model_draws_its_alert_and_no_band():
    figure = model_of().update(np.zeros(4), [1, -1, 1, -1]).plot()
    assert "refute" in figure.get_suptitle()
    assert not figure.axes[0].collections


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ar.OptionError, match="no rows yet"):
        model_of().plot()
    with pytest.raises(ar.OptionError, match="one or two dimensions, not 3"):
        model_of().update(np.eye(3), np.zeros(3)).plot()


def test_a_frame_s_row_is_matched_by_its_labels():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 3, (50, 2)), columns=["a", "b"])
    model = ar.KernelModel(RBF(1), noise=ar.SubGaussian(0.1), norm=5)
    model.update(frame, np.sin(frame["a"]))
    swapped = frame[["b", "a"]].iloc[0]
    assert model.predict(swapped)[0] == pytest.approx(model.predict(frame.iloc[:1])[0])
    with pytest.raises(ar.DataError, match="must have the columns"):
        model.update(swapped.rename({"a": "c"}), 0.0)
