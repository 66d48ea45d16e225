"""The sentences under an experiment's table: what it guarantees, and how the rows were read."""

from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from anyreg.experiment.analysis import Analysis
from anyreg.experiment.comparisons import Comparison
from anyreg.experiment.deciding import DECIDED, Goal
from anyreg.experiment.pairs import Method
from anyreg.formula.syntax import spelt_column
from anyreg.inference.guard import student_factor
from anyreg.report.notes import about_looks, with_probability
from anyreg.wording import listed

# An arm with the information of fewer rows than this gives a very wide interval.
FEW_ROWS = 30
METHODS = {
    Method.WEIGHTED: "Rows are weighted by their logged propensities, which are taken as true.",
    Method.NO_OVERLAP: (
        "The propensities show that some rows had no chance of one of the arms, so there is no "
        "estimate for {}. Log the chance of the row's own arm, and keep every arm's above a floor."
    ),
    Method.BLOCKS: (
        "The split moved over time, so arms are compared within blocks of neighbouring rows for "
        "{}. This assumes that a row's arm does not follow the outcomes just before it."
    ),
    Method.SORTED: (
        "The rows are sorted by arm, so arms are compared within each pass through them. This "
        "assumes that the rows of one pass were randomised together, over the same period, with "
        "a steady split. If they were not, give time."
    ),
}
CORRECTIONS = {
    "family-wise": "The chance that any of the {} decisions is ever wrong is at most {}.",
    "e-bh": "Among {} comparisons, e-BH keeps the false discovery rate at most {}.",
    "none": "Each of the {} decisions has its own chance of being wrong, at most {}.",
}
FEW_CHANGES = "An arm shows too little noise, so bets on the rates give the interval for {}."
BOTH_READINGS = (
    "The split moves along the rows, as after a ramp-up or a sort by a later event, so the "
    "interval covers both readings for {}. For a ramp-up give time, and for a steady split give "
    "pooled."
)
FITS_YET_MOVES = (
    "The split fits in all but is uneven over time, so the interval covers both pooling and "
    "comparing within blocks for {}. If it was steady, give pooled."
)


def guarantee(analysis: Analysis, simultaneous: bool) -> str:
    plan = analysis.plan
    subject = (
        "all the effects' intervals together hold"
        if simultaneous
        else "each comparison's own interval holds"
    )
    when = plan.monitoring.when.replace("row", "unit" if analysis.record.counts_units else "row")
    members = analysis.members_word
    start = f"{with_probability(plan.monitoring.alpha)}, {subject} the truth {when}"
    assigned = "whose arms were assigned without regard to their own outcomes"
    if not plan.noise:
        return (
            f"{start}; the guarantee is asymptotic, and assumes independent {members} with finite "
            f"variances {assigned}."
        )
    strength = "exact"
    if any(reading.both[-1] for one in analysis.comparisons for reading in one.readings):
        strength = "asymptotic, since the split moved"
    elif analysis.record.changing and not plan.monitoring.looks:
        strength = "exact for each look alone, and for all of them only with looks or a window"
    return (
        f"{start}; the guarantee is {strength}, and assumes independent {members} within "
        f"[{plan.noise.low:g}, {plan.noise.high:g}] {assigned}."
    )


def notes(analysis: Analysis, decisions: NDArray[np.object_]) -> list[str]:
    """`decisions` is (looks, comparisons)."""
    return [
        *about_looks(
            analysis.plan.monitoring,
            analysis.reader.intake,
            waiting=0 if analysis.plan.windows else analysis.record.waiting,
            final=analysis.is_final,
            member="unit" if analysis.record.counts_units else "row",
        ),
        *_about_methods(analysis),
        *per_unit(analysis),
        *_about_aggregates(analysis),
        *_about_query(analysis),
        *_about_plan(analysis),
        *_about_decisions(analysis, decisions),
        *_about_metrics(analysis),
        *analysis.reader.notes,
    ]


def per_unit(analysis: Analysis) -> list[str]:
    units, unit = analysis.record.units, analysis.reader.unit
    if units is None:
        return []
    summed = list(dict.fromkeys(name for one in analysis.metrics.values() for name in one.summed))
    outside, still_open = units.seen - units.entered, sum(units.open.values())
    windows, events = analysis.plan.windows, analysis.reader.events
    given = events.counts.used
    applies = {
        f"Taken as the sum per {unit}: {listed(summed)}.": summed,
        f"n counts units, which have had {analysis.record.rows[-1]:,} rows.": not windows,
        f"A unit's window is {_windows(analysis)} from its first exposure.": windows,
        f"n counts the units whose window has closed. Still open: {still_open:,}.": windows,
        f"Units that have had no row with an arm are left out: {outside:,}.": outside
        and not events.readers,
        f"Events that follow an exposure: {units.matched:,} of {given:,}.": events.readers,
        "With no window, an arm that only brings events forward is ahead for as long as new units "
        "enter. Give window to tell that from a gain.": events.readers and not windows,
    }
    lost = [f"Among the events, {note}" for note in events.counts.notes]
    return [*compress(applies, applies.values()), *lost]


def _windows(analysis: Analysis) -> str:
    windows = analysis.plan.windows
    if len(set(windows.values())) == 1:
        return str(next(iter(windows.values())))
    return listed([f"{window} ({name})" for name, window in windows.items()])


def _about_aggregates(analysis: Analysis) -> list[str]:
    if not (facts := analysis.record.aggregates):
        return []
    behind = [one.label for one in analysis.comparisons if one.last.source < len(one.n) - 1]
    applies = {
        "Aggregates cannot feed the guards against skew and outliers, so a positive metric is "
        "taken to have a gamma's tails, unless it is yes or no. Nor can they show blanks, or units "
        "that are in several arms.": True,
        "Each time's units are taken to be new ones. If the same users come back, give "
        "cumulative aggregates.": not facts.cumulative and len(facts.sizes) > 1,
        "How cumulative looks depend on each other is not known, so each is paid for in "
        "full.": facts.cumulative and analysis.plan.monitoring.looks,
        f"An earlier time stands for {listed(behind)}, as the last is not whole.": behind,
    }
    return list(compress(applies, applies.values()))


def _about_query(analysis: Analysis) -> list[str]:
    if not (facts := analysis.record.query):
        return []
    time = analysis.reader.intake.time
    applies = {
        "A table's rows have no order, so there is one look, and the checks for a split that "
        "drifts and for arms that come in runs were not made. Give time for them.": not time,
        f"{time} has too many different values to sum each apart, so close ones were summed "
        "together, and a look may come a little later than from a file.": facts.coarsened,
        f"The days of {time} are those of UTC. For local ones, convert it in a SELECT.": facts.zoned
        and analysis.plan.monitoring.looks,
    }
    return list(compress(applies, applies.values()))


def _about_plan(analysis: Analysis) -> list[str]:
    plan, found = analysis.plan, []
    secondary = [name for name, goal in plan.goals.items() if goal.secondary]
    count = sum(one.metric not in secondary for one in analysis.comparisons)
    if analysis.control not in analysis.names or not analysis.others:
        found.append("There is nothing to compare until the control and another arm have rows.")
    elif plan.control is None and analysis.known_control:
        found.append(
            f"The control is taken to be {analysis.control!r}. Name another to change that."
        )
    if count > 1:
        found.append(CORRECTIONS[plan.correction].format(count, plan.monitoring.alpha))
    if secondary:
        found.append(f"Secondary metrics share an alpha of their own: {listed(secondary)}.")
    kinds: dict[str, Callable[[Goal], bool]] = {
        "Higher counts as better for {}.": lambda goal: (
            not goal.lower_is_better and (goal.declared or not goal.guardrail)
        ),
        "Lower counts as better for {}.": lambda goal: goal.lower_is_better,
        "Guardrails are tested on one side, for harm: {}.": lambda goal: goal.guardrail,
        "A fall counts as harm for {}, and a rise may be too, until lower_is_better or "
        "higher_is_better says which way is good.": lambda goal: (
            goal.guardrail and not goal.declared
        ),
    }
    for text, applies in kinds.items():
        if names := [name for name, goal in plan.goals.items() if applies(goal)]:
            found.append(text.format(listed(names)))
    if not (plan.split or plan.schedule or analysis.record.weighted):
        found.append(
            "The sample ratio went unchecked. Give split, such as 50/50, to find lost rows."
        )
    if plan.pooled:
        found.append("The split is declared steady, so all rows are pooled.")
    return found


def _about_methods(analysis: Analysis) -> list[str]:
    texts: dict[str, list[str]] = {}
    surprise = -np.log(analysis.plan.monitoring.alpha)
    for one in analysis.comparisons:
        (reading, *others), method, sides = one.readings, one.method, one.last.measure.sides
        applies = {
            METHODS.get(method, ""): method in METHODS,
            FITS_YET_MOVES if analysis.reader.intake.time else BOTH_READINGS: others
            and method != others[0].method,
            FEW_CHANGES: reading.bets.looks[-1] and not analysis.plan.noise,
            f"Uneven propensities leave an arm with the information of under {FEW_ROWS} rows, "
            "which "
            "makes the interval very wide for {}.": method == Method.WEIGHTED
            and sides.scale.max() > 1 / FEW_ROWS,
        }
        if np.isinf(one.ends(surprise)[1][-1]) and method != Method.NO_OVERLAP:
            applies[f"Unbounded, as {_why_unbounded(analysis, one)}: {{}}."] = True
        elif np.isinf(one.lift_ends(surprise)[1][-1]) and analysis.plan.goals[one.metric].relative:
            applies[
                "The control's mean could be 0, so no margin on the lift can be met for {}."
            ] = True
        for text in compress(applies, applies.values()):
            texts.setdefault(text, []).append(one.label)
    return [text.format(listed(labels)) for text, labels in texts.items()]


def _why_unbounded(analysis: Analysis, one: Comparison) -> str:
    measure = one.last.measure
    if one.method == Method.NO_ROWS:
        return "an arm has no values yet"
    if one.method == Method.NO_SHARED_PERIOD:
        return "the arms share no period"
    if analysis.metrics[one.metric].quantile:
        return "too few values lie beyond the quantile"
    if np.isnan(measure.effect):
        return "a denominator is 0"
    if np.isinf(student_factor(1.0, measure.sides.freedom)):
        return "an arm has too few rows"
    if analysis.pairing(one.metric, one.arm).yes_no(analysis.own_columns(one.metric))[0][-1]:
        return "every value is 0 so far (if it is yes or no, write it as a condition, x > 0)"
    if not measure.sides.row_variance > 0:
        return "the values have shown no noise"
    if one.readings[0].effects.usable[-1]:
        return "a denominator could be 0"
    return "too few rows, or a few large values, carry the noise so far"


def _about_decisions(analysis: Analysis, decisions: NDArray[np.object_]) -> list[str]:
    labels, surprise = (
        [one.label for one in analysis.comparisons],
        -np.log(analysis.plan.monitoring.alpha),
    )
    waiting = decisions[-1] == "continue"
    applies = {
        "The interval leaves out 0, but a decision asks for more, for {}.": [
            one.log_evidence[-1] > surprise for one in analysis.comparisons
        ],
        "The experiment has ended without a decision for {}.": [analysis.is_final] * len(labels),
        "An earlier look had reached a decision that no longer holds for {}.": [
            bool(set(own) & set(DECIDED)) for own in decisions.T
        ],
    }
    chosen = {
        text: list(compress(labels, waiting & np.array(flags, bool)))
        for text, flags in applies.items()
    }
    return [text.format(listed(names)) for text, names in chosen.items() if names]


def _about_metrics(analysis: Analysis) -> list[str]:
    reader, found = analysis.reader, []
    for (name, columns), meaning in zip(analysis.columns.items(), reader.definitions, strict=False):
        if meaning not in (name, spelt_column(name)):
            found.append(f"{name} means {meaning}, as it did when this experiment was saved.")
        if (metric := analysis.metrics[name]).quantile:
            over = "all the units' rows" if metric.of_rows else "units" if reader.unit else "rows"
            plain = ", and not adjusted for covariates" * bool(reader.design.factors)
            found.append(f"{name} is taken over {over}, to within 0.1%{plain}.")
        if analysis.metrics[name].log_scale is not None:
            found.append(f"The lift of {name} is the change in the geometric mean.")
        for cap in (analysis.record.caps[column] for column in columns):
            if cap.quantile is not None:
                early = " The rows before the first ten of those set it, and are not counted."
                found.append(
                    f"The cap of {name} is now {cap.value:.4g}, from its positive values."
                    + early * (not (reader.unit or analysis.record.query))
                )
    counts = {one.metric: int(one.n[-1]) for one in analysis.comparisons}
    if reader.unit or len(set(counts.values())) > 1:
        cells = listed(
            [f"{name}: {count:,}" for name, count in analysis.blanks.blanks.items() if count]
        )
        what = "unit" if reader.unit else "row"
        found += [
            f"A {what} that lacks a metric is left out of that metric alone ({cells})."
        ] * bool(cells)
    if lacking := [reader.design.factors[at].text for at in reader.indicators.factors]:
        found.append(
            f"Rows that lack {listed(lacking)} stay, with an indicator or a level of their own."
        )
    return found
