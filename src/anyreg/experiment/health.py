"""What may be wrong with an experiment's data, and which decisions that withholds.

Each finding says what to write for each reading. The thresholds are set so that all the checks
together hold up under 1% of clean experiments.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from anyreg.experiment import sample_ratio
from anyreg.experiment.analysis import SAMPLE_RATIO_ALPHA, Analysis
from anyreg.experiment.analysis_plan import day_number
from anyreg.experiment.comparisons import Comparison
from anyreg.experiment.event_checks import event_doubts
from anyreg.experiment.pairs import Method
from anyreg.experiment.splits import Blocks
from anyreg.experiment.unit_metrics import UnitMetrics
from anyreg.formula.syntax import uses_of
from anyreg.inference.numerics import or_one
from anyreg.reading.counts import MANY_BLANKS, may_be_zeros
from anyreg.reading.intake import quote
from anyreg.reading.spelling import lookalikes
from anyreg.wording import listed

# The z² at which two arms differ in their gaps. A daily look for a year passes it in 1 of 1,000.
UNEQUAL_GAPS = 18.0
# The same for a covariate's means or the weights' sums, which are many and have heavier tails.
IMBALANCE = 30.0
# With fewer rows in an arm, their own variance is too rough for that.
LEAST_ROWS = 50
# Sums of weights that differ by less than this share cannot move a result.
UNEQUAL_WEIGHTS = 0.2
# An arm that has been this share of its units ahead of its final split was ramped up or down.
RAMPED = 0.02
# If more of the units cross arms than this share, they were not what was randomised.
MANY_CROSSED = 0.1


class Check(NamedTuple):
    check: str
    passed: bool
    finding: str
    withholds: Callable[[Comparison], bool] = lambda comparison: False


def checks(analysis: Analysis) -> list[Check]:
    """The sample ratio comes first."""
    each = (
        _sample_ratio, _control, _blanks, _lost_rows, _hidden_unit, _hidden_ramp, _units,
        _covariates, _weights, _rulings, _caps, _quantiles, _events, _aggregates, _names, _order,
    )  # fmt: skip
    return [check for find in each for check in find(analysis)]


def _doubt(name: str, finding: str, metric: str | None = None, arm: str | None = None) -> Check:
    """A failed check that withholds the decisions of this metric and arm, or of all."""
    return Check(
        name, False, finding, lambda one: metric in (None, one.metric) and arm in (None, one.arm)
    )


def _sample_ratio(analysis: Analysis) -> Iterator[Check]:
    if analysis.plan.schedule:
        yield _scheduled_ratio(analysis)
    if not (shares := analysis.shares):
        return
    sizes, total = analysis.enrolled, max(sum(analysis.enrolled.values()), 1)
    seen = listed(
        [f"{arm} has {sizes.get(arm, 0) / total:.1%} against {shares[arm]:.1%}" for arm in shares]
    )
    if analysis.fits_split:
        yield Check("Sample ratio", True, f"The arms fit the split: {seen}.")
    else:
        yield _doubt(
            "Sample ratio",
            f"Sample ratio mismatch: {seen}. Find the rows that were lost or added or, if the "
            "split was another one, correct split.",
        )


def _scheduled_ratio(analysis: Analysis) -> Check:
    """The first day of each split is left out, since part of it may have had another."""
    phases, by_day = analysis.plan.phases(analysis.names, analysis.control), analysis.by_day
    if sum(sum(own.values()) for own in by_day.values()) < sum(analysis.enrolled.values()):
        return Check(
            "Sample ratio",
            False,
            "These data were not counted by day, so the schedule of splits went unchecked.",
        )
    starts, evidence, seen = [*map(day_number, phases)], [], []
    for at, (first, shares) in enumerate(phases.items()):
        days = [
            own
            for day, own in by_day.items()
            if int(day) not in starts and np.searchsorted(starts[1:], int(day)) == at
        ]
        counts = np.array([sum(own.get(arm, 0) for own in days) for arm in shares])
        evidence.append(sample_ratio.log_evidence(counts, np.array([*shares.values()])))
        found = zip(shares, counts / max(counts.sum(), 1), shares.values(), strict=True)
        seen.append(
            f"from {first}, "
            + listed([f"{arm} has {own:.1%} against {due:.1%}" for arm, own, due in found])
        )
    # Evidence against one phase must not be outweighed by the others' fit.
    if max(evidence) < np.log(len(phases) / SAMPLE_RATIO_ALPHA):
        return Check("Sample ratio", True, f"The arms fit the schedule of {len(phases)} splits.")
    return _doubt(
        "Sample ratio",
        f"Sample ratio mismatch: {seen[int(np.argmax(evidence))]}. Find the rows that were lost or "
        "added or, if the schedule was another one, correct split.",
    )


def _control(analysis: Analysis) -> Iterator[Check]:
    if analysis.others and not analysis.known_control:
        arms = listed([repr(arm) for arm in (analysis.control, *analysis.others)])
        yield _doubt(
            "Control", f"The names {arms} do not say which arm is the control. Give control."
        )


def _blanks(analysis: Analysis) -> Iterator[Check]:
    counts, total = analysis.blanks, sum(analysis.sizes.values())
    what = "units" if analysis.reader.unit else "rows"
    sides = (
        UnitMetrics.of(analysis.reader.metrics).sides
        if analysis.reader.unit
        else [one.expressions for one in analysis.reader.metrics]
    )
    for metric, own, doubtful, undefined in zip(
        analysis.columns, sides, counts.doubtful, analysis.undefined, strict=False
    ):
        if undefined:
            yield _doubt(
                "Blanks",
                f"{metric} has no finite value for {undefined:,} units, as after log(0) or a "
                "division by 0. Change it so that it has one or, to leave them out, write "
                f"observed({metric}).",
                metric,
            )
        if not doubtful:
            continue
        use = max(uses_of(own), key=lambda use: counts.blanks.get(use.column, 0))
        blanks, zeros = counts.blanks.get(use.column, 0), counts.zeros.get(use.column, 0)
        part = (
            metric
            if use.role == "label"
            else use.column
            if analysis.reader.unit
            else quote(use.column)
        )
        remedy = (
            f"If a blank means 0, write coalesce({part}, 0), and to compare only the {what} that "
            f"have a value, write observed({part})."
        )
        if may_be_zeros(share := sum(doubtful.values()) / total, blanks, zeros):
            often = "seldom" if zeros else "never"
            finding = f"{metric} is blank in {share:.0%} of the {what}, and {often} 0."
            yield _doubt("Blanks", f"{finding} {remedy}", metric)
            continue
        for arm, shares in _unequal(analysis, doubtful, analysis.sizes):
            yield _doubt("Blanks", f"{metric} is blank in {shares}. {remedy}", metric, arm)


def _lost_rows(analysis: Analysis) -> Iterator[Check]:
    """Rows that lack their time, unit or propensity may be those with no purchase."""
    counts, required = analysis.reader.intake.counts, analysis.reader.intake.required or ()
    if not counts.left_out_by:
        return
    kept = analysis.row_counts
    rows = {arm: kept.get(arm, 0) + counts.left_out_by.get(arm, 0) for arm in analysis.names}
    columns = " or ".join(
        name
        for name in counts.missing
        if name in required and name != analysis.reader.intake.groups
    )
    for arm, shares in _unequal(analysis, counts.left_out_by, rows):
        finding = (
            f"{columns} is blank in {shares}, so the rows that are left differ between the arms."
        )
        yield _doubt(
            "Rows left out",
            f"{finding} Fill it in, or leave out the option that names it.",
            arm=arm,
        )


def _unequal(
    analysis: Analysis, gaps: Mapping[str, int], sizes: Mapping[str, int]
) -> Iterator[tuple[str, str]]:
    """Each arm whose share of gaps is not the control's, by the G-test, and both shares in
    words."""
    for arm in analysis.others:
        both = (arm, str(analysis.control))
        lacking, rows = (
            np.array([counts.get(name, 0) for name in both]) for counts in (gaps, sizes)
        )
        seen = np.array([lacking, rows - lacking])
        expected = np.outer(seen.sum(axis=1), rows) / max(rows.sum(), 1)
        if 2 * xlogy(seen, seen / or_one(expected)).sum() > UNEQUAL_GAPS:
            own, other = lacking / rows
            yield arm, f"{own:.1%} of {arm} but {other:.1%} of {analysis.control}"


def _hidden_unit(analysis: Analysis) -> Iterator[Check]:
    search = analysis.record.query or analysis.reader.search
    members = "units" if analysis.reader.unit else "rows"
    if search and not analysis.plan.independent and (found := search.found):
        yield _doubt("Unit of randomisation", found.finding("unit", "arm", members))


def _hidden_ramp(analysis: Analysis) -> Iterator[Check]:
    """Where the rows' order shows the changing split, both readings are covered already."""
    search = analysis.record.query or analysis.reader.search
    if not (search and search.ramped_along) or analysis.steady or search.found:
        return
    for one in analysis.comparisons:
        if len(one.readings) == 1 and one.method != Method.WEIGHTED:
            yield _doubt(
                "Changing split",
                f"The split changes with {search.ramped_along}. If that is when each row got its "
                "arm, give it as time, and if it came later, give pooled.",
            )
            return


def _units(analysis: Analysis) -> Iterator[Check]:
    units, name = analysis.record.units, "One arm for each unit"
    if units is None:
        return
    crossed = f"Units seen in more than one arm: {units.crossed:,} of {units.entered:,}."
    if units.crossed > MANY_CROSSED * units.entered:
        yield _doubt(
            name, f"{crossed} Name as unit what was randomised or, if each row was, leave unit out."
        )
    else:
        kept = " Each counts for its first arm, which dilutes the effect." if units.crossed else ""
        yield Check(name, not units.crossed, crossed + kept)


def _covariates(analysis: Analysis) -> Iterator[Check]:
    """A covariate that differs between the arms came after them, or steered them."""
    names, everyone = (
        analysis.reader.indicators.names(analysis.reader.design),
        sum(analysis.sizes.values()),
    )
    for arm in analysis.others if names else ():
        # A metric that leaves rows out may do so unequally, and then says nothing of this.
        whole = [
            one
            for one in analysis.comparisons
            if one.arm == arm and one.n[-1] >= (1 - MANY_BLANKS) * everyone
        ]
        last = max(whole, key=lambda one: one.n[-1]).last if whole else None
        if (
            not last
            or last.method >= Method.NO_ROWS
            or last.measure.sides.scale.max() > 1 / LEAST_ROWS
        ):
            continue
        if apart := sorted(set(compress(names, last.imbalance > IMBALANCE))):
            yield _doubt(
                "Covariates",
                f"The covariate {listed(apart)} differs between {arm} and {analysis.control} by "
                "more than chance allows. If the arm can change it, or whether it is blank, "
                "leave it out, and if it steered who got which arm, give propensity.",
                arm=arm,
            )


def _weights(analysis: Analysis) -> Iterator[Check]:
    """With true propensities, every arm's weights add up to the same."""
    everyone = sum(analysis.sizes.values())
    for arm in analysis.others:
        whole = [one for one in analysis.comparisons if one.arm == arm and one.n[-1] == everyone]
        if not whole or whole[0].method != Method.WEIGHTED:
            continue
        totals = analysis.pairing(whole[0].metric, arm).plain.own[whole[0].last.source]
        sums, squares = totals.products[:, :, 0, 0].T
        varying = np.any(squares * totals.count > (1 + 1e-6) * sums**2)
        if varying and np.ptp(sums) > max(
            UNEQUAL_WEIGHTS * sums.max(), np.sqrt(IMBALANCE * squares.sum())
        ):
            yield _doubt(
                "Propensities",
                f"The weights add up to {sums[1]:,.0f} in {arm} but {sums[0]:,.0f} in "
                f"{analysis.control}, which true propensities rule out. Give each row's chance of "
                "its own arm, not of the treatment.",
                arm=arm,
            )


def _rulings(analysis: Analysis) -> Iterator[Check]:
    """The reasons for which a decision is withheld at this look alone."""
    for one, ruling in zip(analysis.comparisons, analysis.rulings, strict=True):
        if ruling.undirected[-1]:
            yield Check(
                "Direction",
                False,
                f"The guardrail {one.metric} has risen in {one.arm}. If that is bad, name it in "
                "lower_is_better, and if it is good, in higher_is_better.",
            )
        if ruling.conflicting[-1]:
            within, pooled = (reading.effects.estimate[-1] for reading in one.readings)
            yield Check(
                "Changing split",
                False,
                f"The split moves along the rows. If it was ramped up, the effect on {one.label} "
                f"is {within:.4g}: give time, as when each row got its arm. If it was steady and "
                f"the rows are sorted by a later event, it is {pooled:.4g}: give pooled, or split "
                "with no time.",
            )


def _caps(analysis: Analysis) -> Iterator[Check]:
    """A row's percentile cap comes from the rows before it, which a sort makes unlike it."""
    running = not (analysis.reader.unit or analysis.record.query)
    for metric, columns in analysis.columns.items() if running else ():
        caps = [cap for column in columns if (cap := analysis.record.caps[column]).quantile]
        if caps and (metric in analysis.sorted_by or Blocks(analysis.history(metric)).sorted[-1]):
            yield _doubt(
                "Caps",
                f"The rows are sorted, so the percentile in {metric} was not the same for every "
                f"arm. Write the cap as a number, such as {caps[0].value:.4g}, or give the rows "
                "in order of arrival.",
                metric,
            )


def _quantiles(analysis: Analysis) -> Iterator[Check]:
    """Values that keep coming cannot be compared within the periods of their units' entry."""
    for one in analysis.comparisons if analysis.record.changing else ():
        if analysis.metrics[one.metric].quantile and one.method == Method.BLOCKS:
            yield _doubt(
                "Changing split",
                f"The split moved, which {one.metric} of units can allow for only with a window. "
                "Give window or, if the split was steady, pooled.",
                one.metric,
                one.arm,
            )


def _events(analysis: Analysis) -> Iterator[Check]:
    for finding, metric in event_doubts(analysis):
        yield _doubt("Events", finding, metric)


def _aggregates(analysis: Analysis) -> Iterator[Check]:
    if not (facts := analysis.record.aggregates):
        return
    if facts.may_be_cumulative:
        yield _doubt(
            "Aggregates",
            "The counts never fall. If each row covers all the units so far, say cumulative=True, "
            "and if only its own time's new ones, cumulative=False.",
        )
    comparable = (
        facts.cumulative and not analysis.plan.pooled and analysis.control in analysis.names
    )
    for arm in analysis.others if comparable and len(facts.sizes) else ():
        sizes = facts.sizes[:, analysis.places(arm)]
        totals, share = sizes.sum(axis=1), sizes[-1, 1] / max(sizes[-1].sum(), 1)
        excess = np.abs(sizes[:, 1] - share * totals) - 2
        noise = IMBALANCE * share * (1 - share) * totals * (1 - totals / max(totals[-1], 1))
        if np.any((excess > np.sqrt(noise)) & (excess > RAMPED * sizes[-1].min())):
            yield _doubt(
                "Changing split",
                f"The share of {arm} has changed over time, which cumulative aggregates cannot "
                "allow for. Give rows, each time's new units or, to compare them anyway, pooled.",
                arm=arm,
            )


def _names(analysis: Analysis) -> Iterator[Check]:
    if alike := lookalikes(analysis.names):
        yield Check(
            "Arm names", False, f"{' and '.join(map(repr, alike))} count as different arms."
        )


def _order(analysis: Analysis) -> Iterator[Check]:
    if any(one.method == Method.UNEVEN_PASSES for one in analysis.comparisons):
        yield Check(
            "Periods",
            False,
            "The rows are sorted by arm in several passes, whose splits differ. Comparing within "
            "each pass is wrong if one spans periods, as when a day lacks an arm. Give time.",
        )
    finding = "The rows are not sorted by a metric."
    if analysis.sorted_by:
        finding = (
            f"The rows look sorted by the outcome {listed(analysis.sorted_by)}, so the split is "
            "taken as steady, and only the last look means anything."
        )
    yield Check("Row order", not analysis.sorted_by, finding)
