"""The SQL from the tables to their *members*: the rows or units, each with its arm and values.

A member has a `moment` at which it enters the analysis, and is `kept` unless it has no metric or
its window is open. If its values depend on the look, it has a row for each look that changes them.
"""

from collections.abc import Callable
from numbers import Number

from anyreg.experiment.events import EXPOSURES
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.dialects import Chain, aliased, double, every, flag, floor, only
from anyreg.experiment.sql.measures import Measures, UnitLeaves, aggregated_cell
from anyreg.experiment.timeline import LATE
from anyreg.reading.durations import DAY
from anyreg.reading.intake import Use

_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_NOTHING = "CAST(NULL AS DOUBLE)"
_COMBINED = {"min": "MIN", "max": "MAX", "any": "MAX"}


class Members:
    """Builds one statement's `chain`. `counts` names the columns that are simply added up.

    With `runs`, they include the neighbours in time, and those of them whose arms differ. With
    `every_look`, a unit has a row for each look since it entered.
    """

    def __init__(self, blueprint: Blueprint, *, runs: bool, every_look: bool = False) -> None:
        self._blueprint, self._known, self._runs = blueprint, blueprint.known, runs
        self._reader, self._most = blueprint.reader, blueprint.plan.monitoring.last_row
        self.chain, self.counts = Chain(), list[str]()
        self.weighted = bool(self._reader.propensity)
        self.by_look, self._every_look = False, every_look
        # What a unit takes from its first exposure.
        self._traits = {"arm": arm_number(blueprint), **self._weight()} | {
            f"x{at}": one.cell(blueprint.exposures) for at, one in enumerate(blueprint.covariates)
        }
        for at, name in enumerate(self._reader.by):
            self._traits[f"by{at}"] = blueprint.exposures.label(name)
        self.measures = (
            Measures.of(blueprint.unit_metrics.sides, self._unit_leaves(), units=True)
            if blueprint.unit
            else Measures.of(
                [one.expressions for one in self._reader.metrics], blueprint.exposures, units=False
            )
        )
        self._tables = {name: self._rows(at, name) for at, name in enumerate(blueprint.tables)}

    def timeline(self) -> None:
        """Ends with the rows that say when the looks are."""
        if self._blueprint.plan.windows:
            self._arrive(self._units())
        else:
            self._arrive(self._all_rows(), ranked=False)

    def values(self) -> None:
        """Ends with the members, and the columns of their `measures`."""
        blueprint = self._blueprint
        self.counts += self.measures.counts
        if not blueprint.unit:
            self._arrive(self._tables[EXPOSURES])
            return
        self.by_look = blueprint.is_changing or self._every_look
        fed = self._unit_leaves().fed()
        self.counts += ["crossed", "followed", *fed]
        members = self._arrive(self._units())
        if not self._known.one_row_each:
            self._totals(self.joinable())
        self.chain.extend("measured", self.measures.values | self.measures.counts | fed)
        if self._every_look and not blueprint.is_changing:
            measured, looks = self.chain.last, self._looks(members)
            self.chain.add(
                "states",
                f"SELECT m.*, l.look FROM {measured} AS m LEFT JOIN {looks} AS l "
                "ON m.kept = 1 AND l.moment >= m.moment",
            )

    def lookalikes(self) -> str:
        """The statement that counts `UnitCounts.lookalikes`, for ids that are text."""
        chain = self.chain
        rows = " UNION ALL ".join(
            f"SELECT unit_id, {'0' if name else flag('arm IS NOT NULL')} AS armed FROM {own}"
            for name, own in self._tables.items()
        )
        chain.add(
            "ids",
            "SELECT LTRIM(LOWER(TRIM(unit_id)), '0') AS plain, MAX(armed) AS armed "
            f"FROM ({rows}) AS r GROUP BY unit_id",
        )
        chain.add(
            "alike",
            f"SELECT SUM(1 - armed) AS unarmed FROM {chain.last} GROUP BY plain "
            "HAVING MAX(armed) = 1",
        )
        return chain.ending(f"SELECT SUM(unarmed) AS n FROM {chain.last}")

    def joinable(self, *keys: str) -> str:
        """The last part, which has one row for each unit and these keys.

        SQLite takes a window's result for one row, and would then join it with no index.
        """
        last, listed = self.chain.last, ", ".join(["unit_id", *keys])
        if self._blueprint.writer.dialect.name != "sqlite":
            return last
        return self.chain.add(f"each_{last}", f"SELECT * FROM {last} GROUP BY {listed}")

    def _unit_leaves(self) -> UnitLeaves:
        return UnitLeaves(self._blueprint.unit_metrics.aggregates)

    def _weight(self) -> dict[str, str]:
        if not (chance := self._reader.propensity):
            return {}
        return {"weight": f"1 / {self._blueprint.exposures.number(Use(chance, 'number'))}"}

    def _rows(self, at: int, name: str) -> str:
        """A table's usable rows up to the planned end."""
        blueprint, known, chain = self._blueprint, self._known, self.chain
        table, columns = blueprint.tables[name], {}
        columns["moment"] = blueprint.moment(table)
        if blueprint.unit:
            columns["unit_id"] = table.identity(blueprint.unit)
            for place, one in enumerate(self._reader.aggregates_of(name)):
                columns[f"v{place}"] = aggregated_cell(one, table) if one else _NOTHING
        else:
            columns |= self.measures.values | self.measures.counts
        if name == EXPOSURES:
            columns |= self._traits
            columns["kept"] = "1" if blueprint.unit else flag(self.measures.any_known)
            if self._most or self.weighted or (blueprint.unit and not known.one_row_each):
                columns["place"] = blueprint.writer.verbatim(blueprint.writer.dialect.place)
        given = chain.add(f"given_{at}", f"SELECT {aliased(columns)} FROM {table.source}")
        usable = f"moment IS NOT NULL AND {'unit_id' if blueprint.unit else 'arm'} IS NOT NULL"
        if name == EXPOSURES:
            self._opening = self._moment(known.opening, f"MIN(moment) FROM {given} WHERE {usable}")
        wanted = every(
            usable,
            blueprint.in_time("moment", self._opening),
            "TRUE" if name == EXPOSURES else f"moment >= {self._opening}",
            # Rows that have come since the census are left for the next update.
            "TRUE" if known.latest is None else f"moment <= {blueprint.literal(known.latest)}",
        )
        chain.add(f"rows_{at}", f"SELECT * FROM {given} WHERE {wanted}")
        if self._most and not blueprint.plan.windows:
            self._until_planned(at, name)
        return chain.last

    def _until_planned(self, at: int, name: str) -> None:
        """The rows up to the planned last one, or until one unit too many would enter."""
        chain, most, order = self.chain, self._most, "ORDER BY moment, place"
        if name != EXPOSURES:
            end = f"(SELECT MIN(moment) FROM anyreg_counted WHERE so_far > {most})"
            wanted = f"moment < COALESCE({end}, {self._blueprint.literal(2**62)})"
        else:
            enters, wanted = "kept", f"so_far - kept < {most}"
            if self._blueprint.unit:
                visit = f"ROW_NUMBER() OVER (PARTITION BY unit_id, {flag('arm IS NULL')} {order})"
                chain.extend("entries", {"enters": flag(f"arm IS NOT NULL AND {visit} = 1")})
                enters, wanted = "enters", f"so_far <= {most}"
            chain.extend("counted", {"so_far": f"SUM({enters}) OVER ({order} {_SO_FAR})"})
        chain.add(f"planned_{at}", f"SELECT * FROM {chain.last} WHERE {wanted}")

    def _moment(self, known: float | None, select: str) -> str:
        return f"(SELECT {select})" if known is None else self._blueprint.literal(known)

    def _all_rows(self) -> str:
        """Of every table. Events have the arm -1."""
        parts = (
            f"SELECT moment, {'-1' if name else 'COALESCE(arm, -1)'} AS arm, 1 AS kept FROM {rows}"
            for name, rows in self._tables.items()
        )
        return self.chain.add("all_rows", " UNION ALL ".join(parts))

    def _units(self) -> str:
        """Each unit, as its first exposure fixes it. Of two at one time, the first in the table."""
        blueprint, chain, exposures = self._blueprint, self.chain, self._tables[EXPOSURES]
        traits = [*self._traits, *["place"] * bool(self._most or self.weighted)]
        if self._known.one_row_each:
            own = {name: name for name in ("unit_id", "moment", "kept", *traits)}
            for at in range(len(blueprint.unit_metrics.aggregates)):
                own |= {f"total_{at}": f"v{at}", f"cells_{at}": flag(f"v{at} IS NOT NULL")}
            own |= {"crossed": "0", "followed": "0"}
            return chain.add("units", f"SELECT {aliased(own)} FROM {exposures}")
        chain.add("armed", f"SELECT * FROM {exposures} WHERE arm IS NOT NULL")
        first = self._first_of_unit()
        columns = {name: first(name) for name in traits}
        columns |= {"began": "MIN(moment)", "crossed": flag("MIN(arm) <> MAX(arm)")}
        chain.add(
            "entered", f"SELECT unit_id, {aliased(columns)} FROM {chain.last} GROUP BY unit_id"
        )
        if not blueprint.plan.windows:
            return chain.extend("units", {"moment": "began", "kept": "1"})
        ends = " UNION ALL ".join(
            f"SELECT MAX(moment) AS moment FROM anyreg_given_{at} WHERE unit_id IS NOT NULL"
            for at in range(len(self._tables))
        )
        latest = self._moment(self._known.latest, f"MAX(moment) FROM ({ends}) AS ends")
        day = floor(f"CAST(began AS DOUBLE) / {double(DAY if blueprint.dated else 1)}")
        closes = f"began + {self._longest}"
        closed = every(f"{closes} <= {latest}", blueprint.in_time(closes, self._opening))
        if self._most:
            chain.extend("queued", {"so_far": "ROW_NUMBER() OVER (ORDER BY began, place)"})
            closed = every(closed, f"so_far <= {self._most}")
        return chain.extend("units", {"moment": closes, "kept": flag(closed), "entry_day": day})

    def _first_of_unit(self) -> Callable[[str], str]:
        order = "PARTITION BY unit_id ORDER BY moment, place"
        if (pick := self._blueprint.writer.dialect.first) and self._blueprint.dated:
            # Much quicker than the window's sort.
            self.chain.extend("visits", {"visit": f"CAST(moment AS INT128) * {2**48} + place"})
            return lambda name: f"{pick}({name}, visit)"
        self.chain.extend("visits", {"visit": f"ROW_NUMBER() OVER ({order})"})
        return lambda name: f"MAX({only('visit = 1', name)})"

    @property
    def _longest(self) -> str:
        return self._blueprint.span(
            max(one.closes for one in self._blueprint.plan.windows.values())
        )

    def _arrive(self, members: str, *, ranked: bool = True) -> str:
        """With each one's step, and what its place in time says."""
        blueprint, known, chain = self._blueprint, self._known, self.chain
        # The clock starts with the first that counts or, if totals change, with any row.
        first = self._moment(known.first, f"MIN(moment) FROM {members} WHERE kept = 1")
        if blueprint.unit and not blueprint.plan.windows:
            first = self._opening
        elif blueprint.unit and known.first is not None:
            first = f"({first} + {self._longest})"
        columns = blueprint.steps(first)
        columns["step"] = only("kept = 1", columns["step"])
        if self._runs:
            # By day, so that a cluster need not sort in one place.
            days = f", {blueprint.tick_of('moment')}" * blueprint.dated
            order = f"OVER (PARTITION BY kept, {flag('arm >= 0')}{days} ORDER BY moment)"
            follows = f"LAG(moment) {order} < moment"
            columns |= {
                "ordered": flag(follows),
                "switched": flag(f"{follows} AND LAG(arm) {order} <> arm"),
            }
            self.counts += ["ordered", "switched"]
        if ranked := ranked and self.weighted and bool(blueprint.time):
            columns["nth"] = "ROW_NUMBER() OVER (PARTITION BY kept ORDER BY moment, place)"
        chain.add("arrived", f"SELECT *, {aliased(columns)} FROM {members}")
        if ranked:
            opens = "nth = MIN(nth) OVER (PARTITION BY kept, arm)"
            chain.extend("opened", {"late": flag(f"{opens} AND nth - 1 > {double(LATE)} * weight")})
            chain.extend(
                "cohorts", {"cohort": f"SUM(late) OVER (PARTITION BY kept ORDER BY nth {_SO_FAR})"}
            )
        return chain.last

    def _looks(self, rows: str) -> str:
        looked = f"SELECT moment, {self._blueprint.look_of('moment')} AS look FROM {rows}"
        return self.chain.add(
            "looks",
            f"SELECT look, MAX(moment) AS moment FROM ({looked} WHERE kept = 1) AS r GROUP BY look",
        )

    def _totals(self, members: str) -> None:
        """The members with their aggregates: in their windows, or up to each look."""
        blueprint, chain, changing = self._blueprint, self.chain, self._blueprint.is_changing
        aggregates = blueprint.unit_metrics.aggregates
        names = [f"v{at}" for at in range(len(aggregates))]
        parts, nothing = [], aliased(dict.fromkeys(names, _NOTHING))
        for name, rows in self._tables.items():
            if name or self._known.armless or any(self._reader.aggregates_of(name)):
                event = "1" if name else flag("arm IS NULL")
                parts.append(
                    f"SELECT unit_id, moment, {event} AS is_event, {', '.join(names)} FROM {rows}"
                )
        if changing and self._every_look:
            times = " UNION ALL ".join(
                f"SELECT moment, 1 AS kept FROM {one}" for one in self._tables.values()
            )
            looks = self._looks(chain.add("times", times))
            parts.append(
                f"SELECT unit_id, l.moment, 0, {nothing} "
                f"FROM anyreg_entered CROSS JOIN {looks} AS l"
            )
        elif changing and len(parts) < len(self._tables):
            parts.append(f"SELECT unit_id, began, 0, {nothing} FROM anyreg_entered")
        columns = {"unit_id": "r.unit_id", "is_event": "is_event"}
        windows = list(blueprint.plan.windows.values())
        for name, one in zip(names, aggregates, strict=True):
            inside = "TRUE"
            if windows:
                opens, closes = (f"began + {blueprint.span(end)}" for end in windows[one.metric])
                inside = f"r.moment >= {opens} AND r.moment < {closes}"
            columns[name] = only(inside, name)
        if changing:
            columns["look"] = blueprint.look_of("r.moment")
        chain.add(
            "since",
            f"SELECT {aliased(columns)} FROM ({' UNION ALL '.join(parts)}) AS r "
            "JOIN anyreg_entered AS e ON r.unit_id = e.unit_id AND r.moment >= e.began",
        )
        sums = {"followed": ("SUM", "SUM", "is_event")}
        for at, one in enumerate(aggregates):
            combined = _COMBINED.get(one.name, "SUM")
            if one.name != "count":
                sums[f"total_{at}"] = combined, combined, f"v{at}"
            if one.name in ("count", "mean"):
                sums[f"cells_{at}"] = "COUNT", "SUM", f"v{at}"
        keys = "unit_id, look" if changing else "unit_id"
        own = aliased({name: f"{first}({cell})" for name, (first, _, cell) in sums.items()})
        chain.add("totals", f"SELECT {keys}, {own} FROM {chain.last} GROUP BY {keys}")
        taken = {name: f"t.{name}" for name in sums}
        if changing:
            so_far = f"OVER (PARTITION BY t.unit_id ORDER BY t.look {_SO_FAR})"
            taken = {name: f"{then}(t.{name}) {so_far}" for name, (_, then, _) in sums.items()}
            taken["look"] = "t.look"
        chain.add(
            "joined",
            f"SELECT m.*, {aliased(taken)} FROM {members} AS m {'LEFT ' * (not changing)}JOIN "
            f"{chain.last} AS t ON m.unit_id = t.unit_id",
        )


def arm_number(blueprint: Blueprint) -> str:
    """A row's arm, or NULL. Until the arms are known, it is their label."""
    table, arms, chance = blueprint.exposures, blueprint.known.arms, blueprint.reader.propensity
    own = table.label(blueprint.reader.intake.groups or "")
    if arms is not None:
        cases = " ".join(
            f"WHEN {one if isinstance(one, Number) else blueprint.writer.text(str(one))} THEN {at}"
            for one, at in arms.items()
        )
        own = f"CASE {own} {cases} END"
    return only(table.has(Use(chance, "number")), own) if chance else own
