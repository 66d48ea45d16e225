"""The SQL from the members to *cells*: their sums of powers and products, by step and arm.

Where a unit's values depend on the look, a cell holds f(now) − f(before) for each such sum f.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np

from anyreg.arrays import Floats
from anyreg.experiment.caps import LEAST_VALUES, OFFSET, STEP
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.dialects import aliased, double, flag, floor, only
from anyreg.experiment.sql.members import Members
from anyreg.experiment.sql.scalars import least

# The most that may come back. Each takes 8 bytes for each sum.
MOST_CELLS = 1_000_000
# PostgreSQL refuses a product that underflows, as the fourth power of less than this would.
_TINY = 1e-70


@dataclass(frozen=True)
class MetricSums:
    """The names of one metric's sums, in the shapes of `Moments` and `Summaries.changes`.

    u is 1, the metric's columns and then the numeric covariates, which are the `inputs`.
    """

    inputs: list[str]
    count: str
    products: np.ndarray
    fourth: str
    powers: np.ndarray
    changes: np.ndarray


class SumsQuery:
    """For some of the `metrics`. `origins` has, for some inputs, each arm's value to subtract.

    The first `labels` columns of its answer are the levels of categorical covariates, and of `by`.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        metrics: Sequence[int],
        origins: Mapping[str, Floats],
        *,
        runs: bool,
    ) -> None:
        self._blueprint, self._origins = blueprint, origins
        self._members = members = Members(blueprint, runs=runs, every_look=blueprint.is_recapped)
        self._terms: dict[str, str] = {}
        self._factors: dict[str, str] = {}
        members.values()
        columns = [column for metric in metrics for column in blueprint.reader.columns[metric]]
        self._values = {f"y{column}": self._capped(column) for column in columns}
        self._extremes = {"last_moment": "MAX(moment)"}
        self._keys = {"arm": "arm", "kept": "kept", "tick": "tick", "step": "step"}
        for name, value in self._values.items():
            if blueprint.plan.noise:
                own = only("kept = 1", value)
                self._extremes |= {f"least_{name}": f"MIN({own})", f"most_{name}": f"MAX({own})"}
            if blueprint.quantities[int(name[1:])].quantile:
                self._extremes[f"limit_{name}"] = f"MAX(cap_{name})"
        self._covariates = self._numeric_covariates()
        levels = [f"x{at}" for at, one in enumerate(blueprint.covariates) if one.categorical]
        levels += [f"by{at}" for at in range(len(blueprint.reader.by))]
        self.labels, self._levels = len(levels), levels
        if members.weighted and blueprint.time:
            self._keys["cohort"] = "cohort"
            self._extremes |= {"last_nth": "MAX(nth)", "late_nth": "MAX(late * nth)"}
        if blueprint.plan.windows and blueprint.has_ticks:
            self._keys["entry_day"] = "entry_day"
        if members.by_look:
            self._keys["look"] = "look"
        self.sums = {metric: self._metric_sums(metric) for metric in metrics}
        self._counts = {"n": self._sum([self._factor("1")])}
        for name in members.counts:
            self._counts[name] = self._sum([self._factor(f"COALESCE({name}, 0)")])
        for at, one in enumerate(blueprint.covariates):
            if one.may_lack(blueprint.exposures):
                self._counts[f"lacks_{at}"] = self._sum([self._factor(flag(f"x{at} IS NULL"))])

    @property
    def width(self) -> int:
        return len(self._terms) + len(self._extremes) + len(self._keys) + self.labels

    @property
    def counts(self) -> Mapping[str, str]:
        """The names of the counts among the sums."""
        return self._counts

    def statement(self) -> str:
        chain = self._members.chain
        factors = {name: text for text, name in self._factors.items()}
        chain.extend("centred", factors)
        if self._members.by_look:
            order = "OVER (PARTITION BY unit_id ORDER BY look)"
            chain.extend(
                "lagged", {f"old_{one}": f"COALESCE(LAG({one}) {order}, 0)" for one in factors}
            )
        keys = ", ".join([*self._levels, *self._keys])
        sums = self._extremes | {name: f"SUM({term})" for term, name in self._terms.items()}
        return chain.ending(
            f"SELECT {keys}, {aliased(sums)} FROM {chain.last} GROUP BY {keys} "
            f"LIMIT {MOST_CELLS + 1}"
        )

    def _capped(self, column: int) -> str:
        """A percentile is `Cap.over_all`, of the members at each look or of all the rows."""
        quantity, name, chain = (
            self._blueprint.quantities[column],
            f"y{column}",
            self._members.chain,
        )
        if quantity.quantile is None:
            return name if quantity.cap is None else least(name, double(quantity.cap))
        members, look = chain.last, "look" if self._members.by_look else "kept"
        step = floor(f"LN({only(f'{name} > 0', name)}) / {double(np.log(STEP))} + {double(OFFSET)}")
        steps = f"SELECT {look}, {step} AS bin FROM {members} WHERE kept = 1 AND {name} > 0"
        counted = f"SUM(COUNT(*)) OVER (PARTITION BY {look}"
        bins = chain.add(
            f"bins_{name}",
            f"SELECT {look}, bin, {counted} ORDER BY bin) AS below, {counted}) AS everyone "
            f"FROM ({steps}) AS steps GROUP BY {look}, bin",
        )
        caps = chain.add(
            f"caps_{name}",
            f"SELECT {look}, POWER({double(STEP)}, MIN(bin) + 1 - {double(OFFSET)}) AS cap_{name} "
            f"FROM {bins} WHERE everyone >= {LEAST_VALUES} "
            f"AND below >= {double(quantity.quantile)} * everyone GROUP BY {look}",
        )
        chain.add(
            f"capped_{name}",
            f"SELECT m.*, cap_{name} FROM {members} AS m "
            f"LEFT JOIN {caps} AS c ON m.{look} = c.{look}",
        )
        return f"CASE WHEN {name} > cap_{name} THEN cap_{name} ELSE {name} END"

    def _numeric_covariates(self) -> dict[str, str]:
        """A blank is 0, and has an indicator."""
        found = {}
        for at, one in enumerate(self._blueprint.covariates):
            if one.categorical:
                continue
            found[f"x{at}"] = f"x{at}"
            if one.may_lack(self._blueprint.exposures):
                found[f"x{at}"] = f"COALESCE(x{at}, 0)"
                found[f"lacks_{at}"] = f"CAST({flag(f'x{at} IS NULL')} AS DOUBLE)"
        return found

    def _metric_sums(self, metric: int) -> MetricSums:
        own = [f"y{column}" for column in self._blueprint.reader.columns[metric]]
        inputs = {name: self._values[name] for name in own} | self._covariates
        u = ["1", *(self._centred(name, text) for name, text in inputs.items())]
        if not self._members.measures.always[metric]:
            u = [f"CASE WHEN {own[0]} IS NULL THEN 0 ELSE {text} END" for text in u]
        u, weight = list(map(self._factor, u)), int(self._members.weighted)
        products = np.empty((2, len(u), len(u)), object)
        for power, (i, j) in product((1, 2), combinations_with_replacement(range(len(u)), 2)):
            factors = [u[i], u[j]] if i else [u[j]]
            products[power - 1, i, j] = products[power - 1, j, i] = self._sum(
                factors, weight * power
            )
        powers = [[self._sum([y] * power) for y in u[1 : 1 + len(own)]] for power in range(1, 5)]
        linked = u if self._members.by_look and self._blueprint.plan.monitoring.looks else []
        changes = [
            self._term(f"{'weight * weight * ' * weight}old_{one} * ({other} - old_{other})")
            for one, other in product(linked, linked)
        ]
        return MetricSums(
            list(inputs),
            self._sum(u[:1]),
            products,
            self._sum(u[:1], 4 * weight),
            np.array(powers, object),
            np.array(changes, object).reshape(len(linked), len(linked)),
        )

    def _centred(self, name: str, text: str) -> str:
        if name in self._origins:
            cases = (
                f"WHEN {arm} THEN {double(one)}" for arm, one in enumerate(self._origins[name])
            )
            text = f"({text} - CASE arm {' '.join(cases)} END)"
        if self._blueprint.writer.dialect.name in ("postgres", "redshift"):
            text = f"CASE WHEN ABS({text}) < {double(_TINY)} THEN 0 ELSE {text} END"
        return text

    def _factor(self, text: str) -> str:
        return self._factors.setdefault(text, f"u{len(self._factors)}")

    def _sum(self, factors: list[str], weights: int = 0) -> str:
        term = " * ".join(factors)
        if self._members.by_look:
            term = f"({term} - {' * '.join(f'old_{name}' for name in factors)})"
        return self._term("weight * " * weights + term)

    def _term(self, text: str) -> str:
        return self._terms.setdefault(text, f"sum_{len(self._terms)}")


def timeline_statement(blueprint: Blueprint, *, runs: bool) -> str:
    """Cells that only count the rows."""
    members, keys = Members(blueprint, runs=runs), "arm, kept, tick, step"
    members.timeline()
    counts = "".join(f", SUM({name}) AS {name}" for name in members.counts)
    return members.chain.ending(
        f"SELECT {keys}, MAX(moment) AS last_moment, COUNT(*) AS n{counts} "
        f"FROM {members.chain.last} WHERE kept = 1 GROUP BY {keys} LIMIT {MOST_CELLS + 1}"
    )
