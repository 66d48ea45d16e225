"""What an experiment's page shows, gathered from one analysis."""

from datetime import date, datetime, timedelta

from anyreg.experiment.analysis import Analysis
from anyreg.experiment.readout import Readout
from anyreg.experiment.segment_table import differing
from anyreg.report.findings import Findings, MetricFacts
from anyreg.report.table import Table


def findings(
    analysis: Analysis, readout: Readout, levels: list[list[str]], *, simultaneous: bool
) -> Findings:
    """`levels` names those of each column of `by`."""
    arms, control = readout.arms(), analysis.control or ""
    segments = readout.segments(levels, simultaneous) if analysis.reader.by else None
    first_day, last_day = _days(analysis)
    return Findings(
        control=control,
        members=analysis.members_word,
        sizes={arm: analysis.sizes.get(arm, 0) for arm in (control, *analysis.others) if arm},
        first_day=first_day,
        last_day=last_day,
        metrics={metric: _facts(analysis, metric, arms) for metric in analysis.columns},
        verdict=readout.verdict(),
        checks=readout.checks(),
        summary=readout.summary(simultaneous),
        path=readout.path(simultaneous),
        segments=segments,
        differing=set(differing(analysis, segments.columns)) if segments else (),
    )


def _facts(analysis: Analysis, name: str, arms: Table) -> MetricFacts:
    goal, metric, own = analysis.plan.goals[name], analysis.metrics[name], arms["metric"] == name
    values = dict(zip(arms["arm"][own], arms["mean"][own].tolist(), strict=True))
    yes_no = not metric.quantile and all(
        analysis.pairing(name, arm).yes_no(analysis.own_columns(name))[0][-1]
        for arm in analysis.others
    )
    # Nothing but zeros may be revenue before its first sale.
    has_yes = any(value > 0 for value in values.values())
    return MetricFacts(
        role=goal.role,
        values=values,
        rate=yes_no and (has_yes or metric.is_condition(analysis.reader.kinds)),
        log_scale=metric.log_scale,
        lower_is_better=goal.lower_is_better,
        margin=goal.margin,
        relative=goal.relative,
        one_sided=goal.guardrail and goal.declared,
    )


def _days(analysis: Analysis) -> tuple[date | None, date | None]:
    """Of the first row, if that is known, and of the last look."""
    times, intake = analysis.record.times, analysis.reader.intake
    if times is None or times.dtype.kind != "M" or not analysis.record.rows[-1]:
        return None, None
    first, last = intake.zone.local(times[[0, -1]].astype("datetime64[us]")).tolist()
    if (periods := intake.periods) and periods.first is not None:
        tick = timedelta(hours=1 if periods.length == "hour" else 24)
        first = datetime(1970, 1, 1) + periods.first * tick
    elif analysis.plan.monitoring.every or analysis.plan.windows:
        return None, last.date()  # The first look may have come days after the first row.
    return first.date(), last.date()
