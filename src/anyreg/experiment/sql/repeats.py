"""The search for a hidden unit of randomisation, from counts that the database makes.

No value comes back: only how many values have had so many members in each arm.
"""

from dataclasses import dataclass, field

import numpy as np

from anyreg.arrays import Integers
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.dialects import Chain, aliased, double, every, floor, only
from anyreg.experiment.sql.engines import Engine, Fetched
from anyreg.experiment.sql.members import arm_number
from anyreg.experiment.sql.relations import DATED
from anyreg.formula.syntax import uses_of
from anyreg.reading.id_hashes import PERIODS
from anyreg.reading.intake import Use
from anyreg.reading.ramps import is_ramped
from anyreg.reading.recurrences import Recurrences
from anyreg.reading.unit_search import Candidate, FoundUnit, UnitSearch

# So many rows tell what a column holds.
_GLANCE = 1024
# The first so many rows clear most columns. The others are read in full.
SAMPLE_ROWS = 1 << 15
# A column with more values than this in the sample is thinned by value, and not by unit.
_MANY_VALUES = 512
# The most values, and the most patterns of their counts, that are weighed.
_MOST_VALUES = 4096


@dataclass(frozen=True, eq=False)
class _Tallied(Recurrences):
    table: Integers = field(default_factory=lambda: np.zeros((0, 0), np.int64))

    def _counts(self) -> Integers:
        return self.table


class RepeatSearch:
    def __init__(self, blueprint: Blueprint, engine: Engine, arms: int) -> None:
        self._blueprint, self._engine, self._arms = blueprint, engine, arms
        self._values = self._candidates()

    def run(self) -> tuple[FoundUnit | None, str | None]:
        """Also a column of times along which the split changes, if the experiment has no time."""
        measured = self._measured()
        blueprint, keys = self._blueprint, [key for key in self._values if key[0] not in measured]
        if not keys or self._arms < 2:
            return None, None
        rows = blueprint.reader.intake.counts.read
        seeks_ramp = not (blueprint.unit or blueprint.time)
        days = [key for key in keys if seeks_ramp and key[1] == "day"]
        found = self._patterns(dict.fromkeys(keys, "TRUE"), SAMPLE_ROWS)
        if rows > SAMPLE_ROWS:
            open_ = [key for key in keys if key in days or not self._is_cleared(key, found)]
            found = self._patterns({key: self._thinning(key, found[key], rows) for key in open_})
        tallied = {key: self._tallied(key, own) for key, own in found.items()}
        ramped = (key[0] for key in days if self._is_ramped(key, found[key]))
        return UnitSearch(candidates=tallied).found, next(ramped, None)

    def _candidates(self) -> dict[Candidate, str]:
        blueprint, reader, table = (
            self._blueprint,
            self._blueprint.reader,
            self._blueprint.exposures,
        )
        measured = (
            [one.argument for one in reader.aggregates_of("") if one]
            if blueprint.unit
            else [one.expression for one in blueprint.quantities]
        )
        taken = [reader.intake.groups, blueprint.unit, reader.propensity]
        taken += [use.column for use in uses_of(measured) if use.role != "either"]
        ignored = {table.spelt(name) for name in taken if name}
        found: dict[Candidate, str] = {}
        for name in table.names or ():
            if name in ignored or (table.names or []).count(name) > 1:
                continue
            is_time = blueprint.time and name == table.spelt(blueprint.time)
            kind = table.time_kind(name) if is_time else table.kind(name, "text")
            if kind in DATED:
                found[name, None] = time = table.time(name)
                for period, length in PERIODS.items():
                    found[name, period] = floor(f"CAST({time} AS DOUBLE) / {double(length)}")
            elif kind == "real":  # numbers with fractions name nobody
                number = table.number(Use(name, "number"))
                found[name, None] = only(f"{number} = FLOOR({number})", number)
            elif kind in ("whole", "text"):
                found[name, None] = table.label(name)
        return found

    def _measured(self) -> set[str]:
        """The columns whose first numbers mostly have fractions."""
        table = self._blueprint.exposures
        names = [name for name, _ in self._values if table.kind(name) == "real"]
        if not names:
            return set()
        cells, leads = {}, {}
        for at, name in enumerate(names):
            cells[f"cell_{at}"] = table.number(Use(name, "number"))
            whole = only(f"cell_{at} = FLOOR(cell_{at})", "1")
            leads[f"lead_{at}"] = f"COUNT(cell_{at}) - 2 * COUNT({whole})"
        first = f"SELECT {aliased(cells)} FROM {table.source} LIMIT {_GLANCE}"
        found = self._engine.answer(f"SELECT {aliased(leads)} FROM ({first}) AS r")
        return {name for at, name in enumerate(names) if found.total(f"lead_{at}") > 0}

    def _is_cleared(self, key: Candidate, sample: dict[Candidate, Fetched]) -> bool:
        """A period mixes the arms if a shorter one does, and a row's own time seldom recurs."""
        (name, period), table, time = key, self._blueprint.exposures, self._blueprint.time
        if (
            time
            and key == (table.spelt(time), None)
            and self._table(sample[key]).sum(0).max(initial=0) < 2
        ):
            return True
        finer = [(name, one) for one in PERIODS if period and PERIODS[one] < PERIODS[period]]
        return any(self._tallied(one, sample[one]).loyalty.hopeless for one in (*finer, key))

    def _thinning(self, key: Candidate, sample: Fetched, rows: int) -> str:
        """A share of the values, or else of the units, so that the engine's table stays small."""
        hashed, values = self._blueprint.writer.dialect.hashed, sample.total("times")
        by, share = (
            f"value_{list(self._values).index(key)}",
            min(rows // SAMPLE_ROWS, values // _MANY_VALUES),
        )
        if values <= _MANY_VALUES and self._blueprint.unit:
            by, share = "unit_id", rows // SAMPLE_ROWS // 4
        if not hashed or share < 2:
            return "TRUE"
        return f"{self._blueprint.writer.verbatim(hashed.format(by))} % {share} = 0"

    def _patterns(
        self, wanted: dict[Candidate, str], limit: int | None = None
    ) -> dict[Candidate, Fetched]:
        """How many `times` a value has had each pattern of members by arm."""
        if not wanted:
            return {}
        blueprint, chain, places = self._blueprint, Chain(), list(self._values)
        table, arms = blueprint.exposures, ", ".join(f"arm_{arm}" for arm in range(self._arms))
        member = "DISTINCT " * bool(blueprint.unit), "unit_id" if blueprint.unit else "1"
        counts = aliased(
            {
                f"arm_{arm}": f"COUNT({member[0]}{only(f'arm = {arm}', member[1])})"
                for arm in range(self._arms)
            }
        )
        columns = {"arm": arm_number(blueprint)}
        if blueprint.unit:
            columns["unit_id"] = table.identity(blueprint.unit)
        values = {f"value_{places.index(key)}": self._values[key] for key in wanted}
        if limit:
            chain.add(
                "sample", f"SELECT {aliased(columns | values)} FROM {table.source} LIMIT {limit}"
            )
        parts = []
        for (key, thinned), value in zip(wanted.items(), values, strict=True):
            # Each reads the table itself, or the engine would keep a copy of it.
            whole = f"(SELECT {aliased(columns | {value: values[value]})} FROM {table.source}) AS r"
            rows = (
                f"{'anyreg_sample' if limit else whole} WHERE {every('arm IS NOT NULL', thinned)}"
            )
            each = f"SELECT {only(f'{value} IS NULL', '1')} AS blank, {counts} "
            each += f"FROM {rows} GROUP BY {value}"
            parts.append(
                chain.add(
                    f"patterns_{places.index(key)}",
                    f"SELECT {places.index(key)} AS candidate, blank, {arms}, COUNT(*) AS times "
                    f"FROM ({each}) AS v GROUP BY blank, {arms} "
                    f"ORDER BY COUNT(*) DESC LIMIT {_MOST_VALUES}",
                )
            )
        found = self._engine.answer(
            chain.ending(" UNION ALL ".join(f"SELECT * FROM {one}" for one in parts))
        )
        return {key: found.where(found["candidate"] == places.index(key)) for key in wanted}

    def _table(self, patterns: Fetched) -> Integers:
        """(arms, values), in the patterns' proportions. Those of one member say little."""
        patterns = patterns.where(patterns["blank"] == 0)
        counts = np.array([patterns[f"arm_{arm}"] for arm in range(self._arms)], np.int64)
        times = patterns["times"]
        recurring = times[counts.sum(axis=0) > 1].sum()
        scale = min(1.0, _MOST_VALUES / max(recurring, 1), 16 * _MOST_VALUES / max(times.sum(), 1))
        repeats = np.diff(np.round(np.cumsum(times) * scale), prepend=0).astype(np.int64)
        table = np.repeat(counts, repeats, axis=1)
        return table[table.any(axis=1)][:, table.any(axis=0)]

    def _tallied(self, key: Candidate, patterns: Fetched) -> Recurrences:
        entries, of_times = np.zeros((3, 0), np.int64), (key[0], "day") in self._values
        return _Tallied(entries, of_times, rows_read=1, rows_passed=1, table=self._table(patterns))

    def _is_ramped(self, key: Candidate, patterns: Fetched) -> bool:
        """A time that some rows lack is that of a later event."""
        table = self._table(patterns)
        if patterns.total("blank") or not table.size:
            return False
        counts = np.round(table * min(1.0, SAMPLE_ROWS / table.sum())).astype(np.int64)
        arm, day = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(table.shape))
        return is_ramped([np.stack([day, day, arm])])
