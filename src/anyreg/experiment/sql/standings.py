"""The counts of blanks and units that the cells give, and the caps."""

from dataclasses import replace

import numpy as np

from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.record import UnitCounts
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.census import as_times
from anyreg.experiment.sql.engines import Fetched
from anyreg.experiment.sql.query_monitor import QueryMonitor, Standing
from anyreg.formula.syntax import uses_of


def standing_of(
    blueprint: Blueprint,
    monitor: QueryMonitor,
    answers: list[Fetched],
    arms: list[str],
    seen: int,
    lookalikes: int,
    *,
    with_last: bool,
) -> Standing:
    """`seen` counts the units with and without an arm, if that is known."""
    everyone, calendar = answers[0], monitor.calendar
    last, intake = len(calendar.look_rows), blueprint.reader.intake
    counted = (everyone["kept"] == 1) | (not blueprint.unit)
    if not with_last and "look" in everyone.numbers:
        counted &= everyone["look"] < last
    elif not with_last and intake.periods and calendar.rows:
        periods = intake.period_numbers(as_times(blueprint, everyone["last_moment"]))
        counted &= np.less(periods, intake.period_numbers(np.array([calendar.clock.time])))  # type: ignore[arg-type]
    cells = everyone.where(counted)

    def by_arm(cells: Fetched, name: str) -> dict[str, int]:
        sums = np.bincount(cells["arm"].astype(np.int64), cells[name], len(arms))
        return {arm: round(one) for arm, one in zip(arms, sums, strict=True) if one}

    metrics = [one.expressions for one in blueprint.reader.metrics]
    sides = blueprint.unit_metrics.sides if blueprint.unit else metrics
    uses = list(enumerate(uses_of(side for own in sides for side in own)))
    blanks = BlankCounts(
        tuple(by_arm(cells, f"doubtful_{at}") for at in range(len(sides))),
        by_arm(cells, "n"),
        *(
            {use.column: cells.total(f"{kind}_{at}") for at, use in uses}
            for kind in ("blank", "zero")
        ),
    )
    caps = monitor.caps[:]
    for own in answers:
        own = own.kept
        own = own.where(own["look"] == last - (not with_last)) if "look" in own.numbers else own
        for column, cap in enumerate(caps):
            if limit := own[f"limit_y{column}"].max(initial=0):
                caps[column] = replace(cap, value=float(limit))
    if not blueprint.unit:
        return Standing(blanks, None, caps)
    entered, sizes = everyone.total("n"), blanks.rows
    still_open = {arm: count - sizes.get(arm, 0) for arm, count in by_arm(everyone, "n").items()}
    units = UnitCounts(
        seen=entered if monitor.ended else max(seen, entered),
        entered=entered,
        crossed=everyone.total("crossed"),
        undefined=[cells.total(f"undefined_{at}") for at in range(len(sides))],
        open=still_open if blueprint.plan.windows else {},
        matched=everyone.total("followed"),
        fed=[cells.total(f"fed_{at}") for at in range(len(blueprint.unit_metrics.aggregates))],
        lookalikes=lookalikes,
    )
    return Standing(blanks, units, caps)
