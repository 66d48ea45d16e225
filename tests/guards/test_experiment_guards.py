"""The guards as an experiment applies them, and its choice between pooling and blocks."""

from typing import NamedTuple

import numpy as np
import pytest
from experiment_streams import rows
from guards.written_out import (
    ALPHA,
    UNBOUNDED,
    around,
    assert_same_ends,
    best_grid,
    ends_of,
    guard_of_sides,
    mixture_z,
    wallace,
)
from scipy.stats import norm

import anyreg as ar


def one_look(data, metric="y", **options):
    """With no earlier look, the boundary's clock is the number of rows."""
    options = {"every": len(data["arm"])} | options
    return ar.Experiment("arm", metric, "a", **options).update(data).summary()[0]


class Arm(NamedTuple):
    """A mean that gives its rows these `shares` has `scale` times one row's `variance`."""

    mean: float
    variance: float
    shares: np.ndarray

    @classmethod
    def of(cls, y, weights=None):
        share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        mean, scale = share @ y, share @ share
        return cls(mean, share**2 @ (y - mean) ** 2 / (scale * (1 - scale)), share)

    @property
    def scale(self):
        return self.shares @ self.shares


class Comparison:
    """Two arms with their guard. `outcome` gives the skewness and kurtosis."""

    def __init__(self, arms, treated, outcome):
        self.arms, self.n, self.effect = arms, len(treated), arms[1].mean - arms[0].mean
        residuals = [outcome[own] - outcome[own].mean() for own in (~treated, treated)]
        self.row_variance = sum(len(arm.shares) * arm.variance for arm in arms) / self.n
        self.plain = np.array([arm.scale * arm.variance for arm in arms])
        self.factor, self.freedom = guard_of_sides(
            [(arm.shares, own) for arm, own in zip(arms, residuals, strict=True)],
            1 - self.n / 20 + 6 / self.n if self.n < 20 else 0,
            [arm.variance for arm in arms],
        )

    @classmethod
    def pooled(cls, treated, y):
        return cls([Arm.of(y[~treated]), Arm.of(y[treated])], treated, y)

    def student(self, z=None):
        z = z or mixture_z(self.n)
        return z * np.sqrt(wallace(z**2, self.freedom))

    def interval(self, z=None, plain=None, denominator_error=0):
        t, variance = self.student(z), self.factor * (plain or self.plain.sum())
        margin = 1 - t**2 * self.factor * denominator_error
        return around(self.effect, t * np.sqrt(variance) / margin)


def randomised(n, share=0.3):
    rng = np.random.default_rng(n)
    return rng, rng.random(n) < share


OUTCOMES = {
    "few normal rows": (40, lambda rng, n: rng.standard_normal(n)),
    "rare conversions": (900, lambda rng, n: 1.0 * (rng.random(n) < 0.02)),
    "mild skew": (300, lambda rng, n: rng.gamma(4, size=n)),
    "long tail": (700, lambda rng, n: rng.lognormal(0, 1, n)),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_guard_and_students_tails(name):
    n, draw = OUTCOMES[name]
    rng, treated = randomised(n)
    y = draw(rng, n)
    found = ends_of(one_look(rows(treated, y), pooled=True))
    assert_same_ends(found, Comparison.pooled(treated, y).interval())


def test_units_are_guarded_as_rows_of_their_totals():
    rng, treated = randomised(200)
    user = np.r_[np.arange(200), rng.integers(200, size=600)]
    y = rng.exponential(size=800)
    found = ends_of(one_look(rows(treated[user], y, user=user), unit="user", pooled=True))
    expected = Comparison.pooled(treated, np.bincount(user, y)).interval(mixture_z(800))
    assert_same_ends(found, expected)


def test_unbounded_until_five_rows_have_shown_the_noise():
    def with_purchases(count):
        return ends_of(one_look(rows(np.arange(400) % 2, 2.0 * (np.arange(400) < count))))

    assert with_purchases(4) == UNBOUNDED
    assert np.isfinite(with_purchases(5)).all()


@pytest.mark.parametrize(("outlier_at", "bounded_from"), [(3, 1100), (250, 100)])
def test_an_outlier_holds_the_interval_open_only_if_early_and_for_1000_rows(
    outlier_at, bounded_from
):
    rng, treated = randomised(1200)
    y = rng.standard_normal(1200) + 300 * (np.arange(1200) == outlier_at)
    path = ar.Experiment("arm", "y", "a", every=100, pooled=True).update(rows(treated, y)).path()
    assert list(np.isfinite(path["upper"])) == list(path["n"] >= bounded_from)


@pytest.mark.parametrize(("size", "bounded"), [(2, False), (3, True)])
def test_an_arm_needs_three_rows(size, bounded):
    data = rows(np.arange(100) < size, np.random.default_rng(0).standard_normal(100))
    assert np.isfinite(one_look(data, pooled=True)["upper"]) == bounded


def test_an_exact_fit_shows_no_noise():
    rng, treated = randomised(300)
    x = rng.standard_normal(300)
    data = rows(treated, 0.7 * x + 1e-7 * rng.standard_normal(300), x=x)
    assert ends_of(one_look(data, covariates="x")) == UNBOUNDED


def test_covariates_pay_for_their_slopes():
    rng, treated = randomised(80)
    x = rng.standard_normal(80)
    y = x + rng.standard_normal(80)
    design = np.c_[~treated, treated, x]
    adjusted = y - x * np.linalg.lstsq(design, y)[0][2]
    expected = Comparison([Arm.of(adjusted[~treated]), Arm.of(adjusted[treated])], treated, y)
    gap, slope_scale = (
        x[treated].mean() - x[~treated].mean(),
        np.linalg.inv(design.T @ design)[2, 2],
    )
    plain = (expected.plain.sum() + expected.row_variance * gap**2 * slope_scale) * 78 / 77
    found = ends_of(one_look(rows(treated, y, x=x), covariates="x", pooled=True))
    assert_same_ends(found, expected.interval(plain=plain))


def test_a_ratio_widens_as_its_denominator_nears_zero():
    rng, treated = randomised(600)
    y, below = rng.lognormal(0, 1, 600), rng.uniform(-1, 3, 600)
    arms, doubts = [], []
    for own in (~treated, treated):
        ratio, size = y[own].sum() / below[own].sum(), below[own].mean()
        arms.append(Arm.of(ratio + (y[own] - ratio * below[own]) / size))
        doubts.append(below[own].var(ddof=1) / own.sum() / size**2)
    expected = Comparison(arms, treated, y)
    row = one_look(rows(treated, y, below=below), "y / below", pooled=True)
    assert_same_ends(ends_of(row), expected.interval(denominator_error=max(doubts)))
    vague = one_look(rows(treated, y, below=below - 0.9), "y / below", pooled=True)
    assert ends_of(vague) == UNBOUNDED


def test_a_ratios_p_value_is_the_level_at_which_its_interval_touches_zero():
    rng, treated = randomised(900)
    data = rows(treated, rng.normal(1 + treated), below=rng.uniform(0, 2, 900))
    p = one_look(data, "y / below")["p_value"]
    assert one_look(data, "y / below", alpha=p)["lower"] == pytest.approx(0, abs=1e-6)


def test_lift_is_fiellers_interval_with_both_arms_guarded():
    rng, treated = randomised(500)
    y = rng.gamma(2, size=500)
    guarded = Comparison.pooled(treated, y)
    (control, arm), reach = guarded.arms, np.array([one.scale**2 for one in guarded.arms])
    variances = guarded.plain + (guarded.factor - 1) * guarded.plain.sum() * reach / reach.sum()
    for lift in ends_of(one_look(rows(treated, y), pooled=True), "lift_"):
        error = np.sqrt(variances @ [(1 + lift) ** 2, 1])
        assert abs(arm.mean - (1 + lift) * control.mean) / error == pytest.approx(guarded.student())
    assert ends_of(one_look(rows(treated, y - 2), pooled=True), "lift_") == UNBOUNDED


def test_horizon_and_last_row_get_the_whole_of_alpha():
    rng, treated = randomised(400)
    y = rng.standard_normal(400)
    expected, data = Comparison.pooled(treated, y), rows(treated, y)
    for plan, z in [
        ({"horizon": 900}, mixture_z(400, grid=best_grid(900))),
        ({"stop_at": 400}, norm.isf(ALPHA / 4)),
        ({"stop_at": 1600}, norm.isf(ALPHA / 4) * 2),
    ]:
        assert_same_ends(ends_of(one_look(data, pooled=True, **plan)), expected.interval(z))


def test_a_last_row_allows_for_information_that_grows_faster_than_the_rows():
    rng, treated = randomised(400, np.repeat([0.1, 0.5], 200))
    y = rng.standard_normal(400)
    growth = 400 * treated.var() / (200 * treated[:200].var())  # while the rows doubled
    found = ends_of(one_look(rows(treated, y), pooled=True, stop_at=800, every=200))
    assert_same_ends(
        found, Comparison.pooled(treated, y).interval(norm.isf(ALPHA / 4) * growth**0.5)
    )


def test_the_clock_starts_when_both_arms_have():
    rng, treated = randomised(400, np.repeat([0, 0.5], 200))
    y = rng.standard_normal(400)
    found = ends_of(one_look(rows(treated, y), pooled=True, every=200))
    assert_same_ends(found, Comparison.pooled(treated, y).interval(mixture_z(200)))


def logged(chances):
    rng, treated = randomised(len(chances), chances)
    y = rng.gamma(4, size=len(chances))
    return treated, rows(treated, y, p=np.where(treated, chances, 1 - chances))


def test_propensities_weight_the_guards():
    treated, data = logged(np.resize([0.1, 0.6], 600))
    arms = [Arm.of(data["y"][own], 1 / data["p"][own]) for own in (~treated, treated)]
    found = ends_of(one_look(data, propensity="p"))
    assert_same_ends(found, Comparison(arms, treated, data["y"]).interval())


def test_late_and_retired_arms_are_compared_over_their_own_period():
    treated, data = logged(np.repeat([0, 0.5], 300))
    since = slice(treated.argmax(), None)
    y, weights = data["y"][since], 1 / data["p"][since]
    means = [np.average(y[own], weights=weights[own]) for own in (~treated[since], treated[since])]
    assert one_look(data, propensity="p")["estimate"] == pytest.approx(means[1] - means[0])
    _, data = logged(np.repeat([0.5, 0], [350, 550]))
    path = ar.Experiment("arm", "y", "a", propensity="p", every=300).update(data).path()
    assert path["estimate"][-1] == path["estimate"][0]


def test_no_estimate_if_some_rows_had_no_chance_of_an_arm():
    assert one_look(logged(np.resize([0.5, 0], 900))[1], propensity="p")["estimate"] is None


DAYS, DAILY = 24, 100
DAY = np.repeat(np.arange(DAYS), DAILY)


def by_day(counts, jump=0.0, swing=0.0):
    """So many treated rows each day. The baseline may jump halfway, and the effect swing daily."""
    treated = np.concatenate([np.arange(DAILY) < count for count in counts])
    noise = np.random.default_rng(0).standard_normal(len(DAY))
    return treated, jump * (DAY >= DAYS // 2) + swing * treated * (-1) ** DAY + noise


def within_days(treated, y):
    """The interval from each day's difference, and whether their scatter widened it."""
    counts = np.array([np.bincount(DAY, own) for own in (~treated, treated)])
    means = np.array([np.bincount(DAY, own * y) for own in (~treated, treated)]) / counts
    share = counts.prod(axis=0) / counts.prod(axis=0).sum()
    arms = []
    for own, count, mean in zip((~treated, treated), counts, means, strict=True):
        squares = np.sum((y[own] - mean[DAY[own]]) ** 2) + 10 * y[own].var(ddof=1)
        shares = (share / count)[DAY[own]]
        arms.append(Arm(share @ mean, squares / (own.sum() - DAYS + 10), shares))
    found, concentration = Comparison(arms, treated, y), share @ share
    scatter = share**2 @ (means[1] - means[0] - found.effect) ** 2
    scatter /= (1 - concentration) * (1 + np.sqrt(2 * concentration))
    return found.interval(plain=max(scatter, found.plain.sum())), scatter > found.plain.sum()


@pytest.mark.parametrize(
    "days",
    [
        pytest.param(by_day(np.repeat([44, 56], 12)), id="cusum"),
        pytest.param(by_day(np.resize([41, 59], DAYS)), id="scatter of the split"),
        pytest.param(by_day(np.repeat([49, 52], 12), jump=3), id="bias of pooling"),
    ],
)
def test_each_sign_of_drift_alone_leads_to_blocks(days):
    assert_same_ends(ends_of(one_look(rows(*days, day=DAY), time="day")), within_days(*days)[0])


def test_a_split_that_hardly_moves_is_pooled():
    days = by_day(np.repeat([47, 53], 12))
    found = ends_of(one_look(rows(*days, day=DAY), time="day"))
    assert_same_ends(found, Comparison.pooled(*days).interval())


def test_blocks_that_disagree_widen_the_interval():
    days = by_day(np.repeat([30, 60], 12), swing=1)
    expected, widened = within_days(*days)
    assert widened
    assert_same_ends(ends_of(one_look(rows(*days, day=DAY), time="day")), expected)


def test_a_file_sorted_by_day_and_arm_is_compared_within_days():
    days = by_day(np.resize([48, 52], DAYS))
    assert_same_ends(ends_of(one_look(rows(*days))), within_days(*days)[0])


def test_arms_that_come_in_runs_are_no_moving_split():
    rng = np.random.default_rng(0)
    treated, y = np.repeat(rng.random(800) < 0.5, 4), rng.standard_normal(3200)
    assert_same_ends(ends_of(one_look(rows(treated, y))), Comparison.pooled(treated, y).interval())
