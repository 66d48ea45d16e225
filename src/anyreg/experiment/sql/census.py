"""A first pass over each table, for its arms, times, blanks and faults."""

from collections.abc import Mapping

import numpy as np

from anyreg.errors import DataError
from anyreg.experiment.events import EXPOSURES, blamed
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.dialects import Chain, aliased, double, every, floor, negated, only
from anyreg.experiment.sql.engines import Engine, Fetched
from anyreg.experiment.sql.measures import Measures
from anyreg.experiment.sql.relations import DATED, Fault, Relation
from anyreg.experiment.sql.scalars import Scalars
from anyreg.formula.syntax import Expression, uses_of
from anyreg.reading.counts import RowCounts, added
from anyreg.reading.durations import DAY
from anyreg.reading.intake import Intake, Use
from anyreg.reading.periods import LARGEST_TICK
from anyreg.reading.propensities import LEAST_PROPENSITY
from anyreg.reading.spelling import label, spelt_as

# More than any experiment's arms, and few enough that an id given as the arm fills no memory.
MOST_SPELLINGS = 1000
# Each spelling's days together.
MOST_DAYS = 200_000
# With more different times than this, numbers share steps as timestamps do.
MOST_MOMENTS = 100_000


class Census:
    """Fills in the blueprint's `known` and the reader's counts. `rows` are those of all tables."""

    def __init__(self, blueprint: Blueprint, engine: Engine) -> None:
        self._blueprint, self._engine = blueprint, engine
        self._known, self._reader = blueprint.known, blueprint.reader
        self.arms: list[str] = []
        self.rows = self._moments = 0
        for name in blueprint.tables:
            with blamed(name):
                if name == EXPOSURES:
                    self._exposures()
                elif self._known.opening is not None:
                    self._events(name)
        self._known.coarsened = self._moments > MOST_MOMENTS

    def _exposures(self) -> None:
        blueprint, known, intake = self._blueprint, self._known, self._reader.intake
        by_day, uses = self._counted(EXPOSURES)
        found = _by_arm(by_day)
        found = found.where(np.lexsort([-found["kept"], found.numbers["opening"]]))
        spellings = found.labels["arm"]
        labels = [label(one) for one in spellings]
        common = [labels[at] for at in np.argsort(-found["n"], kind="stable")]
        names = dict(zip(common, spelt_as((), (one or "" for one in common)), strict=True))
        named = [names[one] for one in labels]
        enrolled = zip(named, found["armed"], strict=True)
        self.arms = list(dict.fromkeys(name for name, rows in enrolled if name and rows))
        if found.size > MOST_SPELLINGS:
            self.arms = [str(one) for one in labels]
        numbers = {name: at for at, name in enumerate(self.arms)}
        each = zip(spellings, named, strict=True)
        known.arms = {spelling: numbers[name] for spelling, name in each if name in numbers}
        intake.group_names = tuple(self.arms)
        lost: Mapping[str, int] = {}
        for name, rows in zip(named, found["n"] - found["usable"], strict=True):
            lost = added(lost, {name: int(rows)} if name and rows else {})
        used = found.total("kept")
        if intake.room is not None:
            used = min(used, intake.room)
            intake.room -= used
        self._note(intake, EXPOSURES, found, uses, lost, found.total("measured") - used)
        self.rows = known.rows = used
        known.armless = found.total("timely") - found.total("armed")
        if found.total("timely") or found.total("usable"):
            known.opening = float(np.nanmin(found.numbers["opening"]))
            known.first = float(np.nanmin(found.numbers["first_kept"], initial=np.inf))
            known.latest = float(np.nanmax(found.numbers["latest"]))
            if blueprint.time:
                times = as_times(blueprint, [known.opening, known.latest])
                self._reader.events.first_exposure, intake.last_time = times
                if intake.periods:
                    intake.periods = intake.periods.reaching(blueprint.time, times, intake.zone)
        self._count_days(EXPOSURES, by_day)

    def _events(self, name: str) -> None:
        known, intake = self._known, self._reader.intake
        found, uses = self._counted(name)
        own = self._reader.events.readers[name].intake
        self._note(own, name, found, uses, {}, 0)
        if late := found.total("usable") - found.total("timely"):
            intake.counts += RowCounts(read=late, past_stop=late)
        self.rows += found.total("kept")
        self._count_days(name, found)
        if found.total("usable"):
            latest = float(np.nanmax(found.numbers["latest"]))
            known.latest = max(known.latest or -np.inf, latest)
            own.last_time = as_times(self._blueprint, [latest])[0]
            intake.reach(own.last_time)

    def _count_days(self, name: str, found: Fetched) -> None:
        if not self._blueprint.counts_days:
            return
        events, found = self._reader.events, found.where(found["kept"] > 0)
        self._reader.check_days(as_times(self._blueprint, [found["first_kept"], found["latest"]]))
        days, place = np.unique(found["day_number"].astype(np.int64), return_inverse=True)
        rows = np.bincount(place, found["kept"]).astype(np.int64).tolist()
        if rows:
            events.days = {**events.days, name: dict(zip(map(str, days), rows, strict=True))}

    def _note(
        self,
        intake: Intake,
        name: str,
        found: Fetched,
        uses: list[Use],
        lost: Mapping[str, int],
        past_stop: int,
    ) -> None:
        table = self._blueprint.tables[name]
        missing = {use.column: found.total(f"missing_{at}") for at, use in enumerate(uses)}
        intake.counts = RowCounts(
            read=found.total("n"),
            left_out=found.total("n") - found.total("measured"),
            past_stop=past_stop,
            missing={column: count for column, count in missing.items() if count},
            left_out_by=lost,
        )
        if self._blueprint.time and found.total("usable"):
            intake.whole_days = self._blueprint.dated and not found.total("timed")
        intake.zoned = bool(found.total("zoned"))
        self._known.zoned += [name] * bool(found.total("shifted"))
        intake.kinds = {use: "flag" for use in uses if table.is_flag(use)}
        lacking = {use.column for at, use in enumerate(uses) if found.total(f"blank_{at}")}
        table.complete = {use.column for use in uses} - lacking
        self._moments += found.total("moments")

    def _expressions(self, name: str) -> tuple[list[Expression], list[Expression]]:
        """Those whose cells a table's rows give, and those of them that must be finite."""
        blueprint, reader = self._blueprint, self._reader
        own = [one.expression for one in blueprint.covariates if name == EXPOSURES]
        if not blueprint.unit:
            own += [one.expression for one in blueprint.quantities]
            return own, own
        aggregates = [one for one in reader.aggregates_of(name) if one]
        summed = [one.argument for one in aggregates if one.name != "count"]
        return own + [one.argument for one in aggregates], own + summed

    def _counted(self, name: str) -> tuple[Fetched, list[Use]]:
        """A row for each spelling of an arm, and for each day if those are counted.

        `missing_0` and `blank_0` are of the first use.
        """
        blueprint, reader, table = self._blueprint, self._reader, self._blueprint.tables[name]
        arm, chance = (reader.intake.groups, reader.propensity) if name == EXPOSURES else ("", "")
        expressions, computed = self._expressions(name)
        keys = {Use(blueprint.unit or "", "label"), Use(arm or "", "label")}
        keys = {use for use in (*keys, Use(chance or "", "number")) if use.column}
        uses = list(dict.fromkeys([*sorted(keys), *uses_of(expressions)]))
        has = {use: table.has(use) for use in uses}
        faults = self._faults(table, uses, computed, chance)
        if blueprint.time:
            has = {Use(blueprint.time, "time"): f"{blueprint.moment(table)} IS NOT NULL", **has}
        required = reader.intake.required or ()
        needed = {
            use for use in has if use.column in required and (use in keys or use.role == "time")
        }
        sides = [] if blueprint.unit else [metric.expressions for metric in reader.metrics]
        measured = Measures.of(sides, table, units=False).any_known if sides else "TRUE"
        zoned, shifted = table.zones(blueprint.time) if blueprint.time else ("FALSE", "FALSE")
        columns = {
            "has_zone": zoned,
            "is_shifted": shifted,
            "arm": table.label(arm) if arm else "''",
            "moment": blueprint.moment(table),
            "has_metric": measured,
            **{f"has_{at}": text for at, text in enumerate(has.values())},
            **{f"fault_{at}": text for at, text in enumerate(faults.values())},
        }
        names = {use: f"has_{at}" for at, use in enumerate(has)}
        chain, usable = Chain(), every(*(names[use] for use in has if use in needed))
        given = chain.add("given", f"SELECT {aliased(columns)} FROM {table.source}")
        opening = f"(SELECT MIN(moment) FROM {given} WHERE {usable})"
        if self._known.opening is not None:
            opening = blueprint.literal(self._known.opening)
        timely = every("is_usable", blueprint.in_time("moment", opening))
        chain.extend("usable", {"is_usable": usable})
        chain.extend("timely", {"is_timely": timely})
        since = "TRUE" if name == EXPOSURES else f"moment >= {opening}"
        kept = every("is_timely", "has_metric", since)
        counts = {
            "usable": "is_usable",
            "timely": "is_timely",
            "measured": "is_usable AND has_metric",
            "kept": kept,
            "armed": every("is_timely", *(names[use] for use in sorted(keys))),
            "timed": f"is_usable AND moment % {DAY} <> 0" if blueprint.dated else "FALSE",
            **{f"wrong_{at}": f"fault_{at}" for at in range(len(faults))},
        }
        if zoned != "FALSE":
            counts |= {"zoned": "is_usable AND has_zone", "shifted": "is_usable AND is_shifted"}
        of_metrics = uses_of(side for own in sides for side in own)
        for at, use in enumerate(has):
            counts[f"blank_{at}"] = lacks = negated(names[use])
            if use in needed or use in of_metrics:
                dropped = "TRUE" if use in needed else "is_usable AND NOT has_metric"
                counts[f"missing_{at}"] = every(dropped, lacks)
        sums = {"n": "COUNT(*)"} | {
            key: f"COUNT({only(text, '1')})" for key, text in counts.items()
        }
        sums["opening"] = f"MIN({only('is_usable', 'moment')})"
        sums["first_kept"] = f"MIN({only(kept, 'moment')})"
        sums["latest"] = f"MAX({only('is_usable', 'moment')})"
        if blueprint.time and blueprint.keeps_moments:
            sums["moments"] = "COUNT(DISTINCT moment)"
        found = self._grouped(chain, sums)
        for at, fault in enumerate(faults):
            if count := found.total(f"wrong_{at}"):
                raise DataError(
                    f"{fault.finding} in {count:,} of {found.total('n'):,} rows. {fault.remedy}"
                )
        return found, list(has)

    def _grouped(self, chain: Chain, sums: dict[str, str]) -> Fetched:
        blueprint, keys, most = self._blueprint, "arm", MOST_SPELLINGS
        if blueprint.counts_days:
            day = floor(f"CAST(moment AS DOUBLE) / {double(DAY if blueprint.dated else 1)}")
            # Numbers that cannot be days share a row, and are then refused.
            chain.extend("days", {"day_number": only(f"ABS({day}) <= {LARGEST_TICK}", day)})
            keys, most = "arm, day_number", MOST_DAYS
        select = f"SELECT {keys}, {aliased(sums)} FROM {chain.last} GROUP BY {keys}"
        found = self._engine.answer(chain.ending(f"{select} LIMIT {most + 1}"), 1)
        if found.size > most and len(set(found.labels["arm"])) <= MOST_SPELLINGS:
            raise DataError(
                f"{blueprint.time!r} has over {most:,} days, counting each arm's apart. If its "
                "numbers are not days, write the times as dates."
            )
        return found

    def _faults(
        self, table: Relation, uses: list[Use], computed: list[Expression], chance: str | None
    ) -> dict[Fault, str]:
        faults, scalars = dict[Fault, str](), Scalars(table)
        if time := self._blueprint.time:
            faults |= table.faults(Use(time, "number"), is_time=True)
        for use in uses:
            faults |= table.faults(use)
        for one in computed:
            undefined = every(scalars.known(one.root), negated(scalars.finite(one)))
            fault = f"{one.text} has no finite value, as after log(0) or a division by 0,"
            faults[Fault(fault)] = undefined
        if chance:
            value = table.number(Use(chance, "number"))
            outside = f"({value} < {double(LEAST_PROPENSITY)} OR {value} > 1)"
            fault = f"Column {chance!r} is not a propensity, which is above 0 and at most 1,"
            faults[Fault(fault)] = "TRUE" if table.kind(chance) in DATED else outside
        return {fault: text for fault, text in faults.items() if text != "FALSE"}


def _by_arm(found: Fetched) -> Fetched:
    """With each spelling's days together."""
    places: dict[object, int] = {}
    place = np.array([places.setdefault(one, len(places)) for one in found.labels["arm"]], int)
    numbers = {}
    for name, column in found.numbers.items():
        combine = {"opening": np.fmin, "first_kept": np.fmin, "latest": np.fmax}.get(name, np.add)
        numbers[name] = np.full(len(places), 0.0 if combine is np.add else np.nan)
        combine.at(numbers[name], place, column)
    return Fetched({"arm": np.array(list(places), object)}, numbers, len(places))


def as_times(blueprint: Blueprint, moments: object) -> np.ndarray:
    numbers = np.asarray(moments, np.float64)
    return numbers.astype(np.int64).view("datetime64[us]") if blueprint.dated else numbers
