"""Errors that follow their neighbours: the widening, who pays for it, and what is said."""

import numpy as np
import pandas as pd
import pytest
from guards.written_out import wallace
from helpers import assert_rate_at_most, assert_same_table, split_design
from scipy.signal import lfilter
from statsmodels.stats.sandwich_covariance import S_hac_simple

import anyreg as ar
from anyreg.inference.serial import SUSPECT, Series, refuted_ratio, serial_factor
from anyreg.regression.epochs.neighbours import closed_blocks


def persistent(rng, n, persistence, lag=1):
    shocks = np.sqrt(1 - persistence**2) * rng.standard_normal(n + 200)
    return lfilter([1], [1, *[0] * (lag - 1), -persistence], shocks)[200:]


def summary(x, y, **options):
    X = np.ones((len(y), 1)) if x is None else np.c_[x, np.ones(len(y))]
    return ar.LinearModel(X.shape[1], **options).update(X, y).summary()


def half_width(table):
    """Of the first term, in row-by-row standard errors."""
    return (table["upper"][0] - table["lower"][0]) / 2 / table["std_error"][0]


def test_windows_are_newey_and_wests():
    terms = persistent(np.random.default_rng(0), 200, 0.6)[:, None]
    series = Series(terms, 1, np.sum(terms**2, axis=0))
    expected = [S_hac_simple(terms, nlags=lags).item() for lags in (1, 3, 7, 15, 31)]
    np.testing.assert_allclose(series.bartlett[:, 0] * series.squares, expected)


@pytest.mark.parametrize("persistence", [0.0, 0.5, 0.9])
def test_the_ratio_of_an_autoregression(persistence):
    rng = np.random.default_rng(1)
    terms = np.array([persistent(rng, 4096, persistence) for _ in range(41)]).T
    series = Series(terms.reshape(256, 16, -1).sum(axis=1), 16, np.sum(terms**2, axis=0))
    found = np.median(series.ratio(4096, 0.0, SUSPECT)) * (1 - persistence) / (1 + persistence)
    assert 0.95 < found < 1.35


def windows_written_out(terms):
    """Each window's length, and its long-run over row-by-row variance."""
    lengths = [2**power for power in range(1, 12) if 4 * 2**power <= len(terms)]
    return [(k, S_hac_simple(terms[:, None], k - 1).item() / (terms @ terms)) for k in lengths]


def ratio_written_out(terms, rows, gate):
    windows = windows_written_out(terms)
    peak = max(terms[lag:] @ terms[:-lag] for lag in range(1, windows[-1][0])) / (terms @ terms)
    gate *= 1 - np.clip(peak * np.sqrt(rows) - max(gate, 2.3) - 1.5, 0, 1)
    ratio = 1.0
    for k, seen in windows:
        chance = np.sqrt((k - 1) * (4 * k - 2) / (3 * k * rows))
        belief = np.clip(3 * (np.cbrt(seen / ratio) - 1) / chance - gate, 0, 1)
        ratio += belief * max(seen * (k - 1) / max(k - seen, k / rows) - ratio, 0)
        gate *= 1 - belief
    return ratio


def factor_written_out(errors):
    """For a mean, whose weights are all 1."""
    n, ratio = len(errors), ratio_written_out(errors, len(errors), 2.3)
    if (shared := ratio_written_out(errors, n, min(2.3, 0.18 * np.sqrt(n)))) > 1:
        windows = windows_written_out(np.ones(n))
        k, seen = next((one for one in windows if one[0] >= 4 * shared), windows[-1])
        smooth = max(seen / (1 + np.sqrt(2 / 3 * k / n)), 1)
        product = (smooth * shared + 1) / (smooth + shared)
        ratio = max(ratio, 1 + (product - 1) * 30 / max(n / k, 30))
    shown = max(windows_written_out(errors)[0][1] - 1, 1e-150)
    share = np.clip((ratio - 1) / shown - 1, ratio - 1, 4 * (ratio - 1)) / n
    return ratio * wallace(24, 1 / max(share * (1 + 200 / n + 10 * share), 1e-30))


@pytest.mark.parametrize(
    ("n", "persistence", "lag", "noise"),
    [(24, 0.4, 1, 0), (200, 0.25, 1, 0), (250, 0.95, 1, 2), (250, 0.4, 12, 0)],
    ids=["short", "slight", "hidden", "season"],
)
def test_the_factor_is_the_method_written_out(n, persistence, lag, noise):
    rng, rows = np.random.default_rng(11), np.array([n])
    for _ in range(10):
        errors = persistent(rng, n, persistence, lag) + noise * rng.standard_normal(n)
        scores = Series(errors[:, None], 1, np.array([errors @ errors]))
        weights = Series(np.ones((n, 1)), 1, rows)
        found = serial_factor(scores, weights, rows, scores, n, n)
        assert found[0] == pytest.approx(factor_written_out(errors))
        refuted = refuted_ratio(scores, weights, rows, n, n)
        assert refuted[0] == pytest.approx(ratio_written_out(errors, n, 4.0))


def test_scores_move_two_thirds_of_the_way_to_the_new_fit():
    z, residual, step = 0.5, 3.0, -2.0
    blocks = np.array([[[z * residual, 1.0]], [[z, residual]]])
    moved = closed_blocks(blocks, 4, 5, np.array([[1.0, step], [0.0, 1.0]]))
    assert moved[0, 0, 0] == pytest.approx(z * (residual + 2 / 3 * z * step / (1 + z**2)))


N = 20_000
ROW = np.arange(N)
# Each gives a covariate and errors, and has this long-run over row-by-row variance.
SHAPES = {
    "covariate": (lambda rng: (persistent(rng, N, 0.9), persistent(rng, N, 0.7)), 1.63 / 0.37),
    "mean": (lambda rng: (None, persistent(rng, N, 0.95)), 39),
    "moving average": (lambda rng: (None, np.convolve(rng.normal(size=N), np.ones(5))), 5),
    "season": (lambda rng: (None, persistent(rng, N, 0.6, lag=7)), 4),
    "step": (lambda rng: (ROW > N / 2, persistent(rng, N, 0.8)), 9),
    "trend": (lambda rng: (ROW / N, persistent(rng, N, 0.8)), 9),
    "users": (lambda rng: (rng.random(N)[ROW // 10] < 0.5, rng.normal(size=N)[ROW // 10]), 10),
    "randomised": (lambda rng: (rng.random(N) < 0.5, persistent(rng, N, 0.9)), 1),
    "independent": (lambda rng: (persistent(rng, N, 0.9), rng.normal(size=N)), 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_width_follows_the_long_run_variance(shape):
    (draw, ratio), rng = SHAPES[shape], np.random.default_rng(2)
    width = np.median([half_width(summary(*draw(rng), design="fixed")) for _ in range(3)])
    assert 0.9 < width / 3.4 / np.sqrt(ratio) < (1.02 if ratio == 1 else 1.5)


def test_a_young_step_borrows_the_correlation_of_the_rows_before_it():
    y = persistent(np.random.default_rng(3), 2016, 0.9)
    step = np.arange(2016) >= 2000
    shuffled = np.random.default_rng(4).permutation(y)
    widths = [half_width(summary(step, each, design="fixed")) for each in (y, shuffled)]
    assert widths[0] > 2 * widths[1]


def test_the_last_look_misses_rarely_and_finds_an_effect():
    rng, ends = np.random.default_rng(5), []
    for _ in range(40):
        x = persistent(rng, 600, 0.9)
        row = summary(x, x + persistent(rng, 600, 0.9))[0]
        ends.append((row["lower"], row["upper"]))
    lower, upper = np.transpose(ends)
    assert_rate_at_most((lower > 1) | (upper < 1), 0.01)
    assert np.mean(lower > 0) > 0.5


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_a_note_says_by_how_much(family):
    rng = np.random.default_rng(6)
    y = 1.0 * (persistent(rng, 3000, 0.9) > 0)
    table = summary(rng.random(3000) < 0.5, y, family=family)
    (note,) = [note for note in table.notes if "widened" in note]
    assert "x1 ×" in note
    assert "x0" not in note
    assert not table.alerts


def test_batches_rows_and_compiled_looks_agree():
    rng = np.random.default_rng(7)
    X = np.c_[persistent(rng, 700, 0.9), np.ones(700), np.arange(700) > 400]
    y = persistent(rng, 700, 0.7)
    path, model, ends = ar.LinearModel(3, every=1).update(X, y).path("x0"), ar.LinearModel(3), []
    for x, outcome in zip(X, y, strict=True):
        ends.append(model.update(x, float(outcome)).interval(0))
    assert any("widened" in note for note in path.notes)
    np.testing.assert_allclose(ends, np.c_[path["lower"], path["upper"]], rtol=1e-7)
    assert_same_table(model.summary(), ar.LinearModel(3).update(X, y).summary())


def test_a_long_compiled_path_and_partitions_are_widened_alike():
    dask, rng = pytest.importorskip("dask.dataframe"), np.random.default_rng(8)
    data = pd.DataFrame({"x": persistent(rng, N, 0.9), "y": persistent(rng, N, 0.7)})
    plain = ar.fit("y ~ x", data).path("x")
    long = ar.fit("y ~ x", data, every=1).path("x")
    np.testing.assert_allclose(long["upper"][plain["n"] - 1], plain["upper"], rtol=1e-3)
    assert_same_table(ar.fit("y ~ x", dask.from_pandas(data, npartitions=7)).path("x"), plain)


@pytest.mark.parametrize(
    "options",
    [{"noise": "gaussian"}, {"noise": ar.Bounded(0, 1)}, {"noise": "model", "family": "logistic"}],
)
def test_exact_modes_keep_their_width_and_raise_an_alert(options):
    rng = np.random.default_rng(9)
    y = 1.0 * (persistent(rng, 2000, 0.8) > 0)
    related, shuffled = (summary(None, each, **options) for each in (y, rng.permutation(y)))
    assert half_width(related) == pytest.approx(half_width(shuffled), rel=0.1)
    assert "follow their neighbours" in related.alerts[0]
    assert not shuffled.alerts


def test_a_sort_by_the_outcome_is_not_charged():
    rng = np.random.default_rng(10)
    X, y = split_design(rng, 2000, 2), np.sort(rng.standard_normal(2000))
    table = summary(X[:, 0], y, design="fixed")
    assert "sorted by the outcome" in table.alerts[0]
    assert np.all((table["upper"] - table["lower"]) / 2 < 3.7 * table["std_error"])
