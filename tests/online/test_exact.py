import math

import numpy as np
import pytest
from helpers import assert_rate_at_most
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, linprog, minimize
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

from anyreg.online.exact import ExactSets, GlmLoss
from anyreg.online.families import Logistic, Poisson

pytestmark = pytest.mark.filterwarnings("error")
LOGISTIC, POISSON = FAMILIES = Logistic(), Poisson()
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
SURPRISE = math.log(20)


def draw(rng, family, eta):
    return 1.0 * (rng.binomial(1, expit(eta)) if family == LOGISTIC else rng.poisson(np.exp(eta)))


def sample(family, n, k, intercept=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.standard_normal((n, k - 1))])
    return X, draw(rng, family, intercept + X[:, 1:].sum(axis=1) / math.sqrt(k))


def sets(family, X, y, **rest):
    return ExactSets(GlmLoss(family, X, y, **rest), X[: X.shape[1]])


def loss(family, eta, y):
    if family == LOGISTIC:
        return (np.logaddexp(0, eta) - y * eta).sum(axis=-1)
    return (np.exp(eta) - y * eta + y * np.log(np.maximum(y, 1)) - y).sum(axis=-1)


def least(family, X, y, offset=0.0):
    mean = expit if family == LOGISTIC else np.exp
    return minimize(
        lambda theta: loss(family, X @ theta + offset, y),
        np.zeros(X.shape[1]),
        jac=lambda theta: (mean(X @ theta + offset) - y) @ X,
        hess=lambda theta: X.T * family.derivatives(X @ theta + offset, y)[1] @ X,
        method="trust-exact",
        options={"gtol": 1e-9},
    )


@each_family
@pytest.mark.parametrize("intercept", [0, -4.6])
def test_the_bound_is_just_above_quadrature(family, intercept):
    X, y = sample(family, 2000, 2, intercept)
    fit, z = least(family, X, y), np.linspace(-9, 9, 37)
    frame = np.linalg.cholesky(np.linalg.inv(fit.hess))
    grid = fit.x + np.stack(np.meshgrid(z, z), axis=-1).reshape(-1, 2) @ frame.T
    priors = [multivariate_normal(cov=tau**2 * np.eye(2) + 9) for tau in (0.25, 1, 4)]
    density = np.array([prior.logpdf(grid @ X[:2].T) for prior in priors])
    cell = abs(np.linalg.det(X[:2] @ frame)) * (z[1] - z[0]) ** 2
    integral = -logsumexp(density - loss(family, grid @ X.T, y), b=cell / 3)
    assert 0 < sets(family, X, y).log_loss - integral < 0.1


@each_family
@pytest.mark.parametrize(("n", "k", "intercept"), [(500, 5, 0), (30, 3, 0), (2000, 4, -4.6)])
def test_ends_err_outward_and_evidence_downward(family, n, k, intercept):
    X, y = sample(family, n, k, intercept)
    exact, c = sets(family, X, y), np.eye(k)[-1]
    for end in exact.interval(c, SURPRISE):
        evidence = least(family, X[:, :-1], y, end * X[:, -1]).fun - exact.log_loss
        assert -1e-11 < evidence - SURPRISE < 1e-8
        assert -1e-11 < evidence - exact.log_evidence(c[None], [end]) < 1e-8


@each_family
def test_joint_evidence_with_dependent_rows(family):
    X, y = sample(family, 300, 4)
    exact, C = sets(family, X, y), np.array([[0, 0, 1, 0], [0, 0, 0, 2], [0, 0, 1, 1.0]])
    expected = least(family, X[:, :2], y, X[:, 2:] @ [0.1, -0.2]).fun - exact.log_loss
    assert exact.log_evidence(C, [0.1, -0.4, -0.1]) == pytest.approx(expected, rel=1e-9)
    assert exact.log_evidence(C, [0.1, -0.4, 1]) == math.inf
    everything = exact.log_evidence(np.eye(4), np.zeros(4))
    assert everything == pytest.approx(loss(family, np.zeros(300), y) - exact.log_loss)


@pytest.mark.parametrize("null", [1e8, -1e15, 1e200])
def test_a_far_null_costs_the_hinge_loss(null):
    X, y = sample(LOGISTIC, 80, 3)
    signed = X * (1 - 2 * y)[:, None]
    hinge = linprog(
        np.r_[0, 0, np.ones(80)],
        np.column_stack([signed[:, :2], -np.eye(80)]),
        -np.sign(null) * signed[:, 2],
        bounds=[(None, None)] * 2 + [(0, None)] * 80,
    ).fun
    (evidence,) = sets(LOGISTIC, X, y).log_evidences(np.eye(3)[2:], null)
    assert evidence == pytest.approx(hinge * abs(null), rel=1e-7 + 100 / abs(null))


def test_evidence_stays_finite_where_poisson_means_overflow():
    exact = sets(POISSON, *sample(POISSON, 80, 3))
    evidence = exact.log_evidences(np.eye(3)[[0, 0, 0, 1]], np.array([100, 1e4, 1e300, 1e300]))
    assert np.isfinite(evidence).all()
    assert evidence.min() > math.exp(100)


@each_family
def test_a_group_without_events_is_bounded_on_one_side(family):
    mixing, mass = np.array([[1.0, 0.3], [-0.7, 2.0]]), np.array([50.0, 20.0])
    exact = sets(family, mixing, np.array([0.4, 0.0]), mass=mass)
    room = exact.log_loss + SURPRISE - 50 * family.loss(np.log([2 / 3, 0.4]), 0.4).min()
    upper = math.log(math.expm1(room / 20) if family == LOGISTIC else room / 20)
    assert exact.interval(mixing[1], SURPRISE) == pytest.approx((-math.inf, upper), rel=1e-8)

    def excess(eta):
        return 50 * family.loss(np.array(eta), np.array(0.4)) - exact.log_loss - SURPRISE

    ends = brentq(excess, -9, -0.6), brentq(excess, -0.6, 9)
    assert exact.interval(mixing[0], SURPRISE) == pytest.approx(ends, rel=1e-8)
    assert exact.log_evidence(mixing[1:], [-1e6]) == pytest.approx(SURPRISE - room, abs=1e-8)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(FAMILIES),
    st.sampled_from([(1, 1), (3, 3), (6, 3), (40, 2), (40, 8), (200, 20)]),
    st.sampled_from([-30, -4.6, 0, 14]),
    st.sampled_from([0, 700]),
    st.integers(0, 999),
)
def test_hard_cases_in_any_coordinates(family, shape, intercept, offset, seed):
    n, k = shape
    X, y = sample(family, n, k, intercept, seed)
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((k, k)))[0]
    answers = []
    for change in (np.eye(k), 1e3 * np.linalg.inv(np.linalg.qr(X)[1]) @ rotation):
        total = GlmLoss(family, X @ change, y, offset=np.full(n, 1.0 * offset))
        exact = ExactSets(total, total.X[:k], centre=-offset)
        ends = exact.interval(change[-1], SURPRISE)
        answers.append([exact.log_loss, *ends, *exact.log_evidences(change[-1:], 1.0)])
    assert answers[0] == pytest.approx(answers[1], rel=1e-8, abs=1e-8)

    walls = np.vstack([X[y < 1 if family == LOGISTIC else y >= 0], -X[y > 0]])
    for sign, end in zip((-1, 1), ends, strict=True):
        escape = linprog(-sign * np.eye(k)[-1], walls, np.zeros(len(walls)), bounds=(-1, 1))
        if escape.fun < -1e-7:
            assert end == sign * math.inf
        else:
            assert exact.log_evidences(change[-1:], end) == pytest.approx([SURPRISE], abs=1e-6)


@each_family
def test_counts_stand_for_repeated_rows(family):
    rng = np.random.default_rng(1)
    cells, cell = rng.standard_normal((6, 3)), np.r_[0:6, rng.integers(6, size=300)]
    y, mass = draw(rng, family, cells[cell, 0]), np.bincount(cell) * 1.0
    rows = sets(family, cells[cell], y)
    counts = sets(family, cells, np.bincount(cell, y) / mass, mass=mass)
    C = np.eye(3)
    assert counts.intervals(C, SURPRISE) == pytest.approx(rows.intervals(C, SURPRISE), rel=1e-8)
    assert counts.log_evidences(C, 0.0) == pytest.approx(rows.log_evidences(C, 0.0), rel=1e-8)


def test_no_columns():
    exact = sets(LOGISTIC, np.empty((4, 0)), np.ones(4))
    assert exact.log_loss == pytest.approx(4 * math.log(2))
    assert exact.interval(np.empty(0), SURPRISE) == (0, 0)
    assert exact.log_evidence(np.empty((1, 0)), [0]) == pytest.approx(0, abs=1e-12)


@each_family
@pytest.mark.parametrize(("rate", "batch"), [(0.3, 50), (0.01, 600)])
def test_error_rate_and_power_under_a_greedy_design(family, rate, batch):
    """Each batch goes to the arm that looks best. δ is large, so that misses can be counted."""
    rng, arms, delta = np.random.default_rng(2), np.eye(3), 0.3
    truth = math.log(rate) + np.array([0, 0, 0.2])
    missed, found = [], []
    for _ in range(50):
        mass, events, worst, arm = np.zeros(3), np.zeros(3), -math.inf, 0
        for step in range(12):
            arm = step if step < 3 else np.argmax(events / mass)
            mass[arm] += batch
            events[arm] += draw(rng, family, np.full(batch, truth[arm])).sum()
            if step >= 2:
                total = GlmLoss(family, arms, events / mass, mass)
                exact = ExactSets(total, arms)
                worst = max(worst, total(truth) - exact.log_loss)
        missed.append(worst > -math.log(delta))
        # Ends lie about 4 standard errors out, and the last arm's is about 0.15.
        found.append(exact.interval(arms[arm], -math.log(delta))[0] > truth[arm] - 1)
    assert_rate_at_most(np.array(missed), delta)
    assert np.mean(found) > 0.9
