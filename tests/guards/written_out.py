"""The formulas of docs/method.md, row by row and with plain inverses. Nothing here is anyreg's."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import logsumexp
from scipy.stats import norm

ALPHA = 0.05
GRID = {10 ** (k + 0.5): percent / 100 for k, percent in enumerate((10, 18, 22, 20, 15, 9, 4, 2))}
ELLIPSOID_PRIORS = (1, 30, 1e3, 3e4)
UNBOUNDED = (-np.inf, np.inf)


def mixture_z(W, level=ALPHA, grid=GRID):
    """Where the mixed martingale of a sum with variance W reaches 1/level."""
    priors, shares = np.array(list(grid.items())).T

    def log_martingale(z):
        return logsumexp(z * z * W / (W + priors) / 2, b=shares * np.sqrt(priors / (W + priors)))

    return brentq(lambda z: log_martingale(z) + np.log(level), 0, 1e4, xtol=1e-13)


def best_grid(horizon, level=ALPHA):
    """The one prior with the least z at the horizon."""
    best = minimize_scalar(lambda u: mixture_z(horizon, level, {horizon / np.exp(u): 1}), (1, 3))
    return {horizon / np.exp(best.x): 1}


def shape_of(residuals):
    """Skewness and kurtosis about zero."""
    unit = residuals / np.sqrt(np.mean(residuals**2))
    return np.mean(unit**3), np.mean(unit**4)


def wallace(square, freedom):
    """The t² with z² = (ν − ½) log(1 + t²/ν), over that z²."""
    return freedom * np.expm1(square / (freedom - 0.5)) / square if freedom > 1.5 else np.inf


def long_tail_of(residuals):
    skew, kurtosis = shape_of(residuals)
    return max(min(skew**2, 4 * (kurtosis - skew**2 - 1)), 0)


def guard(n, rarity, tail, kurtosis, unlike, reach):
    """The one factor on a variance."""
    left = min(unlike + (20 + kurtosis / 2) / n, 1)
    charged = np.clip(tail - 6 / n, 0, np.clip(15 / rarity, 1.5, 5))
    skewed = 100 * charged * left**2 * (rarity + min(rarity, 2)) / n
    return 1 + max(skewed, 2 * max(kurtosis - 3, 0) * reach)


def guard_of_sides(sides, tail=0, variances=None):
    """The factor and the freedom for one or two weighted means, as (weights, residuals) each."""
    weights, residuals = [w / w.sum() for w, _ in sides], [r for _, r in sides]
    count, signs = np.array([len(w) for w in weights]), np.array([1, -1])[: len(sides)]
    q, fourth = (np.array([np.sum(w**power) for w in weights]) for power in (2, 4))
    v = np.array([w**2 @ r**2 for w, r in zip(weights, residuals, strict=True)]) / q
    v = v if variances is None else np.array(variances)
    skews, n = np.array([shape_of(r)[0] for r in residuals]), count.sum()
    uneven = min((signs @ q**2) ** 2 / q.sum() / np.sum(q**3), 1)
    unlike = uneven + (signs @ v) ** 2 / (v @ q) / np.sum(v / q)
    unlike += (signs @ skews) ** 2 / len(sides) / (skews @ skews)
    tail = max(np.average([long_tail_of(r) for r in residuals], weights=q * v), tail)
    kurtosis, ordinary = shape_of(np.concatenate(residuals))[1], count @ v / n / (q @ v)
    factor = guard(n, n * q.max(), tail, kurtosis, unlike, ordinary * np.sqrt(uneven) * q @ q)
    freedom = min(part.sum() ** 2 / np.sum(part**2 / (1 / q - 1)) for part in (q * v, q))
    return factor + 2 * kurtosis * ordinary * np.sum(fourth / q - q**2), freedom


def around(centre, half_width):
    return centre - half_width, centre + half_width


def ends_of(row, prefix=""):
    return row[prefix + "lower"], row[prefix + "upper"]


def assert_same_ends(found, expected, tolerance=1e-6):
    """To within a share of the width. The default allows for the two sides' root finders."""
    width = expected[1] - expected[0]
    assert np.isfinite(width), "the data must give a bounded interval"
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * width)


def rank_raising_rows(X):
    found = []
    for t in range(len(X)):
        if len(found) < X.shape[1] and np.linalg.matrix_rank(X[[*found, t]]) > len(found):
            found.append(t)
    return found


def first_prior(X):
    """U₀."""
    return sum(np.outer(X[t], X[t]) / k for k, t in enumerate(rank_raising_rows(X), 1))


def scheduled_ends(n):
    ends = [1]
    while ends[-1] < n:
        ends.append(ends[-1] + max(1, ends[-1] // 10))
    return ends


def epoch_ends(X):
    """On schedule, and 4, 16, 64, … rows into the newest direction. The last may lie ahead."""
    raising, ends = rank_raising_rows(X), scheduled_ends(len(X))
    end = 0
    while end < len(X):
        due = min(one for one in ends if one > end)
        if earlier := [t for t in raising if t < end]:
            due = min(due, end + 3 * (end - earlier[-1]))
        end = min([due, *(t + 4 for t in raising if t >= end)])
        yield end


class Replay(NamedTuple):
    """Each row's w, e, h, λ and m, and the rows before the contrast became estimable."""

    weight: np.ndarray
    error: np.ndarray
    leverage: np.ndarray
    borrowed: np.ndarray
    start: np.ndarray
    waited: int

    @property
    def shrunken(self):
        return self.error / (1 + self.leverage)


def replay(X, y, c):
    w, e, h, borrowed, start = np.zeros((5, len(y)))
    previous = m = waited = 0
    for end in epoch_ends(X):
        V, x, rows = X[:m].T @ X[:m], X[m:end], slice(m, end)
        inverse, rank = np.linalg.pinv(V, rcond=1e-12), np.linalg.matrix_rank(V)
        leverage = np.sum(x @ inverse * x, axis=1)
        ordinary = np.isclose(x @ inverse @ V, x, atol=1e-6).all(axis=1) & (leverage <= 1.473)
        counted = np.where(leverage < 0.973e-3, 8 * (np.arange(len(x)) < m // 80), 1)
        h[rows], start[rows] = np.where(ordinary, leverage, np.inf), m
        borrowed[rows] = np.where(ordinary, counted * leverage / (1 + leverage), 1)
        e[rows] = y[rows] - x @ inverse @ (y[:m] @ X[:m])
        if not np.allclose(c @ inverse @ V, c, atol=1e-6):
            waited = m
        elif m >= rank + 2:
            G, length = w @ X, c @ inverse @ c
            damping = np.linalg.matrix_power(X[:previous].T @ X[:previous] @ inverse, 2)
            steering = 3.6 * damping @ (G - c * (G @ inverse @ c) / length)
            a = (1 - rank / m) ** 2 * inverse @ (c * np.sqrt((m - waited) / length) - steering)
            w[rows] = ordinary * (x @ a)
        previous, m = m, end
    return Replay(w, e, h, borrowed, start, waited)


def block_scores(X, y, w, rows, size):
    """Σwr by block. Each epoch's scores move two thirds of the way to the fit at its end."""
    scores, ordinary = np.zeros(len(X) // size + 1), np.isfinite(rows.leverage)
    for start, end in pairwise([0, *epoch_ends(X)]):
        if end > len(X):
            break
        before, after = (np.linalg.lstsq(X[:m], y[:m], rcond=1e-9)[0] for m in (start, end))
        inverse = np.linalg.pinv(X[:start].T @ X[:start], rcond=1e-12)
        kept, width = start + np.flatnonzero(ordinary[start:end]), block_size(start)
        for block in np.unique(kept // width):
            own = kept[kept // width == block]
            mean = X[own].mean(axis=0)
            moved = w[own].sum() * mean @ (before - after) / (1 + mean @ inverse @ mean)
            scores[own[0] // size] += w[own] @ rows.shrunken[own] + 2 / 3 * moved
    return scores[: -(-len(X) // size)]


def block_size(start):
    return 2 ** int(np.log2(max(start / 128, 1)))


def carriers(X, y, c, rows):
    """f, the confirmed share of Ew⁴, (Ew)², ℓ and u, from the rows of the closed epochs."""
    m = max(end for end in epoch_ends(X) if end <= len(X))
    X, r2, lent = X[:m], rows.shrunken[:m] ** 2, (rows.borrowed * rows.start)[:m]
    d, inverse, first = X.shape[1], np.linalg.inv(X.T @ X), rank_raising_rows(X)
    w, ordinary = X @ inverse @ c, np.isfinite(rows.leverage[:m])
    w /= np.sqrt(np.mean(w**2))
    leverage = np.sum(X[first] @ inverse * X[first], axis=1)
    focus = np.sum(w[first] ** 4) / (m * leverage @ w[first] ** 2)
    one = X @ inverse @ (ordinary @ X + X[first].sum(axis=0))
    guess = fourth_power(w, lent, d, focus)
    size = block_size(rows.start[m - 1])
    blocks = np.bincount(np.arange(m) // size, w * ordinary) / size
    second, third, fourth = (np.sum(blocks**power) * size / m for power in (2, 3, 4))
    unseen = 1 - min(second, 1) ** 2
    third += unseen * np.mean(one * w * (lent - d + 1))
    fourth = np.clip(fourth + unseen * guess, 1, guess)
    unlike = third**2 / fourth + fourth * ((one * w) @ r2 / (w**2 @ r2)) ** 2
    scores = block_scores(X, y, w, rows, size)
    roots = np.sign(scores - scores.mean()) * np.sqrt(np.abs(scores - scores.mean()))
    lopsided = np.clip(16 * (roots.sum() ** 2 - roots @ roots / 2) / np.abs(roots).sum() ** 2, 0, 1)
    unlike += lopsided + max(1 - m * one @ one / (np.sum(rows.leverage[:m] < 0.973) + d) ** 2, 0)
    return focus, fourth / guess, min(np.mean(one * w) ** 2, 1), lopsided, min(unlike, 1)


def fourth_power(w, lent, d, focus):
    mean = w**2 @ lent / (w @ w)
    return max(mean - d + 1, focus * mean, 1)


class Fit:
    """Least squares for the contrast c, with the robust variance or else a known one.

    With `floored`, a variance counts as at least 1, as for a GLM's working rows. Those of a
    `yes_no` outcome have no tail.
    """

    def __init__(self, X, y, c, known=None, floored=False, yes_no=False):
        self.X, self.c, self.known, self.floored = X, c, known, floored
        self.n, self.d = X.shape
        self.rows, self.inverse = replay(X, y, c), np.linalg.inv(X.T @ X)
        theta = self.inverse @ X.T @ y
        self.estimate, self.residuals = c @ theta, y - X @ theta
        self.s2 = known or max(self.residuals @ self.residuals / (self.n - self.d), floored)
        own, self.yes_no = self.rows.shrunken**2 + self.rows.borrowed * self.s2, yes_no
        self.v = np.full(self.n, known) if known else own
        self.direct, self.y = X @ self.inverse @ c, y
        self.variance = self.variance_of(self.direct)

    def variance_of(self, w):
        return max(w**2 @ self.v, self.floored * w @ w)

    def guard(self, w):
        """The factor on the variance of Σwε, and its degrees of freedom."""
        n, lent = self.n, self.rows.borrowed * self.rows.start
        r = np.delete(self.rows.shrunken, rank_raising_rows(self.X))
        focus, confirmed, one_sided, lopsided, unlike = carriers(self.X, self.y, self.c, self.rows)
        rarity = max(confirmed * fourth_power(w, lent, self.d, focus), 1) + 1 - one_sided
        skew, kurtosis = shape_of(r)
        hidden = lopsided**2 * min(kurtosis - 3 - skew**2, 5)
        tail = 0 if self.yes_no else max(long_tail_of(r), hidden)
        tail = max(tail, 6 / n + (1 - n / 60) * (1 + one_sided) / 3)
        reach = rarity / n * self.s2 * (w @ w) / self.variance_of(w)
        freedom = (n - self.d) / max(rarity - 1 + unlike, 1)
        factor = guard(n, rarity, tail, kurtosis, unlike, reach)
        return factor if freedom > 2 else np.inf, freedom

    def factor(self, w, alpha):
        """The guard, with Student's tails."""
        if self.known:
            return 1.0
        factor, freedom = self.guard(w)
        return factor * wallace(6 - 2 * np.log(alpha / (0.98 if self.floored else 1)), freedom)

    def ellipsoids(self, alpha):
        """For each prior, the M of the set {θ̂ + Au: AAᵀ = M, ‖u‖ ≤ 1}."""
        omega, level = (self.X.T * self.v) @ self.X, 0.05 * alpha
        raised = self.variance / (self.direct**2 @ self.v)
        for g in ELLIPSOID_PRIORS:
            U = g * self.s2 * first_prior(self.X)
            radius2 = np.log(np.linalg.det(omega + U) / np.linalg.det(U) * (4 / level) ** 2)
            shape = self.inverse @ (raised * omega + U) @ self.inverse
            yield self.factor(self.direct, alpha) * radius2 * shape

    def cut(self, alpha=ALPHA, z=mixture_z):
        """The range of cᵀθ over the slab and the tightest ellipsoid, by Lagrange duality."""
        w = self.rows.weight
        G, middle = w @ self.X, w @ self.residuals
        half = z(w @ w, 0.95 * alpha) * np.sqrt(self.factor(w, alpha) * self.variance_of(w))

        def reach(c, M):
            def dual(mu):
                return np.sqrt((c - mu * G) @ M @ (c - mu * G)) + mu * middle + abs(mu) * half

            scale = np.sqrt(c @ M @ c / (G @ M @ G))
            return minimize_scalar(lambda t: dual(t * scale), (-1, 1), tol=1e-12).fun

        shapes = list(self.ellipsoids(alpha))
        below, above = (min(reach(side * self.c, M) for M in shapes) for side in (-1, 1))
        return self.estimate - below, self.estimate + above

    def interval(self, alpha=ALPHA, z=mixture_z, excess=4):
        return widened(self.cut(alpha, z), self.estimate, self.variance, alpha, excess)


def widened(ends, estimate, variance, alpha=ALPHA, excess=4):
    least = around(estimate, np.sqrt((norm.isf(alpha / 2) ** 2 + excess) * variance))
    return min(ends[0], least[0]), max(ends[1], least[1])


def fixed_z(n, freedom, q=1, grid=GRID, level=ALPHA):
    """The root of the Wald statistic at which Lindon and others' e-value is 1/level."""

    def e_value(Q):
        r = np.array([g / (g + n) for g in grid])
        each = r ** (q / 2) * ((freedom + Q) / (freedom + r * Q)) ** ((freedom + q) / 2)
        return each @ list(grid.values())

    return np.sqrt(brentq(lambda Q: e_value(Q) - 1 / level, 0, 200, xtol=1e-13))
