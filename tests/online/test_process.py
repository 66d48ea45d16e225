import runpy
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_rate_at_most
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom

from anyreg import AnyregError
from anyreg.online import SelfNormalisedProcess

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/theorem_simulation.py"))
U = np.array([[2.0, 0.5], [0.5, 1.0]])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(float, (12, 3), elements=st.floats(-100, 100)), st.integers(0, 12))
def test_paths_match_the_definition_however_rows_are_batched(rows, cut):
    X, noise = rows[:, :2], rows[:, 2]
    process = SelfNormalisedProcess(U).update(X[:cut], noise[:cut])
    for row in zip(X[cut:], noise[cut:], strict=True):
        process.update(*row)
    sums = [(X[:n].T @ noise[:n], X[:n].T @ X[:n]) for n in range(1, 13)]
    statistic = np.array([S @ np.linalg.solve(V + U, S) for S, V in sums])
    penalty = np.log([np.linalg.det(np.eye(2) + np.linalg.solve(U, V)) for _, V in sums])
    for path, last, expected in (
        (process.statistic_path, process.statistic, statistic),
        (process.threshold_path(0.1), process.threshold(0.1), penalty + 2 * np.log(10)),
        (process.log_martingale_path, process.log_martingale, (statistic - penalty) / 2),
    ):
        np.testing.assert_allclose([*path, last], [*expected, expected[-1]], rtol=1e-8, atol=1e-8)


def test_a_long_path_matches_the_closed_form():
    noise = np.random.default_rng(0).standard_normal(200_000)
    process = SelfNormalisedProcess(3).update(np.ones((len(noise), 1)), noise)
    expected = noise.cumsum() ** 2 / (3 + np.arange(1, len(noise) + 1))
    np.testing.assert_allclose(process.statistic_path, expected, atol=1e-8)


def test_timestamps_match_exact_arithmetic():
    X = np.c_[np.ones(30), 1.7e12 + 1e3 * np.arange(30)]
    noise = np.random.default_rng(0).standard_normal(30)
    exact = np.vectorize(Fraction)
    expected = []
    for n in range(1, 31):
        (a, b), (_, c) = exact(X[:n]).T @ exact(X[:n]) + np.eye(2, dtype=int)
        s, t = exact(X[:n]).T @ exact(noise[:n])
        expected.append(float((c * s * s - 2 * b * s * t + a * t * t) / (a * c - b * b)))
    path = SelfNormalisedProcess(np.eye(2)).update(X, noise).statistic_path
    np.testing.assert_allclose(path, expected, atol=1e-8)


@pytest.mark.parametrize("noise", SIMULATION["NOISES"])
def test_theorem_1_holds_against_an_adversary_and_needs_its_factor_2(noise):
    draws = SIMULATION["NOISES"][noise](np.random.default_rng(0), (1000, 300))
    right, without = SIMULATION["crossings"](SIMULATION["adversarial_design"], draws)
    assert_rate_at_most(right, 0.05)
    assert without.sum() > binom.isf(1e-3, len(without), 0.05)


def test_a_shifted_mean_is_found_at_the_first_crossing():
    n = np.arange(1, 501)
    for noise in 0.4 + np.random.default_rng(0).standard_normal((30, 500)):
        crossed = n[noise.cumsum() ** 2 / (n + 1) > np.log((n + 1) * 400)]
        process = SelfNormalisedProcess(1).update(np.ones((500, 1)), noise)
        assert process.first_crossing(0.05) == crossed[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.update([[1, 2], [3, np.nan]], [0, 0]), r"X\[1, 1\] is nan"),
        (lambda p: p.update([1, 2], np.inf), "noise is inf"),
        (lambda p: p.update([1, 2, 3], 0), r"\(n, 2\)"),
        (lambda p: p.update([[1, 2]], [0, 0]), "shapes"),
        (lambda p: p.update(["a", 2], 0), "real numbers"),
        (lambda p: p.update([1j, 2], 0), "complex"),
        (lambda p: p.threshold(0), "delta"),
        (lambda p: p.first_crossing(1.5), "delta"),
        (lambda p: SelfNormalisedProcess([[1, 2], [2, 1]]), "positive definite"),
        (lambda p: SelfNormalisedProcess([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda p: SelfNormalisedProcess([1, 2]), "d × d"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    process = SelfNormalisedProcess(U)
    with pytest.raises(AnyregError, match=cause):
        call(process)
    assert (process.n, process.log_martingale, process.first_crossing(1)) == (0, 0, None)


def test_importing_the_theorem_loads_nothing_heavy():
    code = "import sys, anyreg.online.theorem; print({'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
