"""Least squares within the levels of absorbed factors, at one look."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers
from anyreg.inference.numerics import or_one
from anyreg.online.rank import INPUT_ROUNDING, ROW_ROUNDING
from anyreg.regression.clusters import Scores
from anyreg.regression.demeaning import Demeaner, singletons, total_effect
from anyreg.regression.epochs.carriers import LEAST_FREEDOM
from anyreg.regression.epochs.geometry import Geometry
from anyreg.regression.unbounded import Cause

# A column with less than this share in a dependence among columns has no part in it.
NO_PART = 1e-7
# A contrast or a point with less than this share along such a dependence is identified.
IDENTIFIED = 1e-6
# Bounds the memory of a factorisation.
ROWS_AT_ONCE = 2**14


class WithinFit:
    """The fit to `n` rows. `columns` is √weight·[1, y, x] less `origin`, and is overwritten.

    Packed rows may stand for more than their number. Contrasts are of the x alone.
    """

    def __init__(
        self, n: int, columns: Floats, origin: Floats, factors: list[Integers], cluster: Integers
    ) -> None:
        self.n, self._cluster, self._origin = n, cluster, origin[1:]
        self._ones, self._x = columns[0], columns[2:]
        self._demeaner = Demeaner(factors, self._ones)
        root_weight = np.linalg.norm(self._ones)
        self._sizes = np.sqrt(np.vecdot(columns[1:], columns[1:])) / root_weight
        switches = self._switches(columns) if len(factors) > 1 else {}
        self._effects, errors = zip(*map(self._demeaner.take_out, columns[1:]), strict=True)
        given = np.abs(self._origin) + self._sizes
        slack = np.array(errors) + INPUT_ROUNDING * root_weight * given
        root = _root(columns[1:])
        self._solve(root[:, 1:], root[:, 0], slack[1:])
        self._absorbed &= given[1:] > 0
        self._residuals = columns[1] - self.coefficients @ self._x
        self._residual_sum = float(self._residuals @ self._residuals)
        self._noisy = self._residual_sum > slack[0] ** 2
        self._count(factors)
        self._switched, self._factors = switches, factors

    def _switches(self, columns: Floats) -> dict[int, Floats]:
        """The x that are 0 or 1, as they were given. Sums show that in packed rows too."""
        ones, origin, x = columns[0], self._origin[1:], columns[2:]
        sizes, sums = np.vecdot(x, x), x @ ones * (1 - 2 * origin)
        binary = np.isin(origin, (0, 1)) & np.isclose(sizes, sums, rtol=IDENTIFIED, atol=0)
        places = np.flatnonzero(binary & (sizes > 0)).tolist()
        return {at: x[at] + origin[at] * ones for at in places}

    def negative_weights(self) -> Floats:
        """For each x that is 0 or 1, the weight of the cells whose effects count against its slope.

        The weights sum to 1, and leave the other terms aside. Staggered starts give negative ones.
        """
        found, cells = np.zeros(len(self._x)), np.arange(len(self._ones))
        if self._switched and len(cells) < self.n:
            cells = np.unique(np.column_stack(self._factors), axis=0, return_inverse=True)[1]
        for at, given in self._switched.items():
            if not self._absorbed[at]:
                weights = np.bincount(cells, given * self._x[at])
                found[at] = -weights[weights < 0].sum() / weights.sum()
        return found

    def _solve(self, x: Floats, y: Floats, slack: Floats) -> None:
        """Judges the rank with each column in units of its `slack`."""
        lengths = np.linalg.norm(x, axis=0)
        self._absorbed = lengths <= slack
        live = np.flatnonzero(~self._absorbed)
        left, values, right = np.linalg.svd(x[:, live] / slack[live])
        self.rank = rank = int(np.count_nonzero(values > 1))
        directions = np.zeros((len(slack), len(live)))
        directions[live] = right.T / slack[live, None]
        self._whitener = directions[:, :rank] / values[:rank]
        self.coefficients = self._whitener @ (y @ left[:, :rank])
        null = directions[:, rank:]
        parts = np.abs(null) * lengths[:, None]
        null = null * (parts > NO_PART * parts.max(axis=0, initial=0.0))
        self._null = np.column_stack([null, np.eye(len(slack))[:, self._absorbed]])

    def _count(self, factors: list[Integers]) -> None:
        """The rows, clusters and parameters of the small-sample factor, as fixest counts them."""
        alone, cluster = singletons(factors), self._cluster
        self.singletons = int(np.count_nonzero(alone))
        if self.singletons:
            factors, cluster = [factor[~alone] for factor in factors], cluster[~alone]
        self._counted = np.flatnonzero(np.bincount(cluster))
        self._parameters = self.rank + 1
        for factor, totals in zip(factors, self._demeaner.totals, strict=True):
            home = np.full(len(totals), -1)
            home[factor] = cluster
            if not np.array_equal(home.take(factor), cluster):
                self._parameters += int(np.count_nonzero(home >= 0)) - 1

    def _identified(self, points: Floats, sizes: Floats) -> Flags:
        allowed = IDENTIFIED * sizes @ np.abs(self._null)
        return np.asarray((np.abs(points @ self._null) <= allowed).all(axis=1))

    def scores(self, contrasts: Floats) -> Scores:
        weights = (contrasts @ self._whitener @ self._whitener.T) @ self._x
        every = Scores.of(self._cluster, weights.T, self._residuals, self._ones)
        return Scores(*(part[self._counted] for part in vars(every).values()))

    def geometry(self, contrasts: Floats) -> Geometry:
        largest = np.abs(contrasts).max(axis=1, keepdims=True, initial=0.0)
        contrasts = contrasts * (np.abs(contrasts) > ROW_ROUNDING * largest)
        estimable = self._identified(contrasts, np.abs(contrasts))
        rows = self.n - self.singletons
        spare = rows - self._parameters
        cause = Cause.EXACT_FIT if spare > 0 else Cause.FEW_ROWS
        absorbed = (contrasts[:, self._absorbed] != 0).any(axis=1)
        classical = np.sum((contrasts @ self._whitener) ** 2, axis=1) / max(spare, 1)
        model = unknown_geometry(
            len(contrasts),
            n=rows,
            rank=self._parameters,
            estimate=np.where(estimable, contrasts @ self.coefficients, np.nan),
            variance=classical * self._residual_sum,
            usable=estimable & (spare > 0) & self._noisy,
            cause=np.where(absorbed, Cause.ABSORBED, cause),
        )
        if model.usable.any():
            scores = self.scores(contrasts * estimable[:, None])
            model = _for_few_carriers(scores.applied_to(model), scores)
        return replace(
            model, n=np.full_like(model.n, self.n), rank=np.full_like(model.n, self.rank)
        )

    def means(self, x: Floats, factors: list[Integers]) -> Floats:
        """The fitted mean at each point, or NaN where the rows do not identify it."""
        counts = [len(totals) for totals in self._demeaner.totals]
        seen = np.all([own < count for own, count in zip(factors, counts, strict=True)], axis=0)
        factors = [own * seen for own in factors]
        fitted = np.column_stack([total_effect(own, factors) for own in self._effects])
        shifted = x - self._origin[1:]
        within = shifted - fitted[:, 1:]
        known = self._identified(within, np.abs(shifted) + self._sizes[1:])
        known &= np.abs(total_effect(self._loose, factors)) < IDENTIFIED
        return np.where(
            seen & known, self._origin[0] + fitted[:, 0] + within @ self.coefficients, np.nan
        )

    @cached_property
    def _loose(self) -> list[Floats]:
        """Effects that add up to zero just where the rows fix their sum: made-up ones, less what a
        fit makes of them."""
        demeaner, rng = self._demeaner, np.random.default_rng(0)
        made_up = [rng.standard_normal(len(totals)) for totals in demeaner.totals]
        found, _ = demeaner.take_out(self._ones * total_effect(made_up, demeaner.factors))
        return [one - other for one, other in zip(made_up, found, strict=True)]


def unknown_geometry(count: int, **known: Any) -> Geometry:
    """That of so many contrasts with unbounded intervals, but for the `known` fields."""
    values = dict.fromkeys((field.name for field in fields(Geometry)), 0.0)
    values |= {"n": 0, "rank": 0, "waited": 0, "units": 0, "cause": int(Cause.FEW_ROWS)}
    values |= {"estimate": np.nan, "std_error": np.inf, "usable": False, "widening": 1.0}
    return Geometry(**{name: np.full(count, value) for name, value in (values | known).items()})


def _for_few_carriers(look: Geometry, scores: Scores) -> Geometry:
    """Count only the clusters that carry a contrast, as the treated do where few are.

    Weights sum to zero within a level, so the sides that `Scores` looks for do not show. With the
    shares h of Σw², the sandwich is low by 1 − Σh², and rests on 1/Σh² − 1 degrees of freedom.
    """
    shares = scores.sizes / or_one(scores.sizes.sum(axis=0))
    concentration = or_one(np.sum(shares**2, axis=0))
    freedom = np.minimum(look.freedom, 1 / concentration - 1)
    usable = look.usable & (freedom > LEAST_FREEDOM)
    low_by = np.where(usable, (1 - concentration) / or_one(1 - 1 / look.units), 1.0)
    return replace(look, freedom=freedom, inflation=look.inflation / low_by, usable=usable)


def _root(columns: Floats) -> Floats:
    """Few rows with the cross-products of these columns."""
    starts = range(0, columns.shape[1], ROWS_AT_ONCE)
    parts = [np.linalg.qr(columns[:, at : at + ROWS_AT_ONCE].T, mode="r") for at in starts]
    return np.asarray(np.linalg.qr(np.concatenate(parts), mode="r"))
