"""What an experiment's result assumes, and what may be wrong with its data."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from anyreg.experiment import sample_ratio
from anyreg.experiment.keeping import UnitTable
from anyreg.experiment.pairs import Method
from anyreg.reading.spelling import lookalikes
from anyreg.report.notes import final_row, with_probability
from anyreg.wording import listed

if TYPE_CHECKING:
    from anyreg.experiment.analysis import Analysis

# The sample-ratio check stops a launch, so it should rarely fire by chance.
SAMPLE_RATIO_ALPHA = 0.01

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
UNEVEN_PASSES = (
    "The rows are sorted by arm in several passes, whose splits differ. Arms are compared within "
    "each pass, which is wrong if one pass spans periods, as when a day lacks an arm. Give time."
)
CORRECTIONS = {
    "family-wise": "The chance that any of the {} decisions is ever wrong is at most {}.",
    "e-bh": "Among {} comparisons, e-BH keeps the false discovery rate at most {}.",
    "none": "Each of the {} decisions has its own chance of being wrong, at most {}.",
}


class Check(NamedTuple):
    check: str
    passed: bool
    finding: str


def guarantee(analysis: "Analysis", simultaneous: bool) -> str:
    protocol = analysis.protocol
    last = protocol.monitoring.stop_at
    subject = (
        "all the effects' intervals together hold"
        if simultaneous
        else "each comparison's own interval holds"
    )
    return (
        f"{with_probability(protocol.monitoring.alpha)}, {subject} the "
        f"truth at every look{f' up to row {last:,}' if last else ''}; the guarantee is "
        f"asymptotic, and assumes independent {'units' if protocol.has_units else 'rows'} with "
        "finite variances whose arms were assigned without regard to their own outcomes."
    )


def checks(analysis: "Analysis") -> list[Check]:
    """The sample ratio comes first."""
    found, source = [], analysis.monitor.source
    if shares := analysis.protocol.shares(analysis.names):
        counts = dict.fromkeys(shares, 0) | dict(
            zip(analysis.names, source.arm_counts.tolist(), strict=True)
        )
        log_e = sample_ratio.log_evidence(
            np.array([*counts.values()]), np.array([*shares.values()])
        )
        total = max(sum(counts.values()), 1)
        seen = listed(
            [f"{arm} has {counts[arm] / total:.1%} against {shares[arm]:.1%}" for arm in shares]
        )
        passed = log_e < -np.log(SAMPLE_RATIO_ALPHA)
        alarm = f"Sample ratio mismatch: {seen}. Do not trust these results until you know why."
        found.append(
            Check("Sample ratio", passed, f"The arms fit the split: {seen}." if passed else alarm)
        )
    if isinstance(source, UnitTable):
        crossed = f"Units seen in more than one arm: {source.crossed:,} of {source.count:,}."
        kept = " Each counts for its first arm, which dilutes the effect." if source.crossed else ""
        found.append(Check("One arm for each unit", not source.crossed, crossed + kept))
    if alike := lookalikes(analysis.names):
        found.append(
            Check("Arm names", False, f"{' and '.join(map(repr, alike))} count as different arms.")
        )
    if any(one.last.method == Method.UNEVEN_PASSES for one in analysis.comparisons):
        found.append(Check("Periods", False, UNEVEN_PASSES))
    disorder = (
        f"The rows look sorted by the outcome {listed(analysis.sorted_by)}, so the split is "
        "taken as steady, and only the last look means anything."
    )
    in_order = not analysis.sorted_by
    found.append(
        Check(
            "Row order", in_order, "The rows are not sorted by a metric." if in_order else disorder
        )
    )
    return found


def remarks(analysis: "Analysis") -> list[str]:
    protocol, comparisons = analysis.protocol, analysis.comparisons
    counts = analysis.reader.intake.counts
    found = final_row(protocol.monitoring, analysis.monitor.rows, counts.past_stop)
    if analysis.control not in analysis.names or not analysis.others:
        found.append("There is nothing to compare until the control and another arm have rows.")
    elif protocol.control is None:
        found.append(
            f"The control is taken to be {analysis.control!r}. Name another to change that."
        )
    if len(comparisons) > 1:
        found.append(
            CORRECTIONS[protocol.correction].format(len(comparisons), protocol.monitoring.alpha)
        )
    if guardrails := [name for name, goal in protocol.goals.items() if goal.guardrail]:
        found.append(f"Guardrails are tested on one side, for harm: {listed(guardrails)}.")
    if protocol.has_units:
        found.append(f"n counts units, which have had {analysis.monitor.rows:,} rows.")
    if protocol.pooled:
        found.append("The split is declared steady, so all rows are pooled.")
    labels = [f"{one.metric} in {one.arm}" for one in comparisons]

    def sentence(text: str, applies: list[bool]) -> list[str]:
        chosen = [label for label, holds in zip(labels, applies, strict=True) if holds]
        return [text.format(listed(chosen))] if chosen else []

    for method, text in METHODS.items():
        found += sentence(text, [one.last.method == method for one in comparisons])
    found += sentence(
        "Unbounded, as the arms share no period, a denominator is 0 or no noise has shown: {}.",
        [not one.effects.usable[-1] for one in comparisons],
    )
    found += sentence(
        "Uneven propensities leave an arm with the information of under 30 rows, which makes the "
        "interval very wide for {}.",
        [
            one.last.method == Method.WEIGHTED and one.last.measure.share > 1 / 30
            for one in comparisons
        ],
    )
    waiting = analysis.decisions[-1] == "continue"
    surprise = -np.log(protocol.monitoring.alpha)
    found += sentence(
        "The interval leaves out 0, but a decision asks for more, for {}.",
        [
            still and one.effects.log_evidence()[-1] > surprise
            for still, one in zip(waiting, comparisons, strict=True)
        ],
    )
    if analysis.monitor.rows == protocol.monitoring.stop_at:
        found += sentence("The experiment has ended without a decision for {}.", list(waiting))
    lapsed = waiting & (analysis.decisions != "continue").any(axis=0)
    found += sentence(
        "An earlier look had reached a decision that no longer holds for {}.", list(lapsed)
    )
    for metric, columns in analysis.columns.items():
        for cap in (analysis.monitor.source.caps[column] for column in columns):
            if cap.quantile is not None:
                found.append(
                    f"The cap of {metric} is now {cap.value:.4g}, from its positive values. "
                    "The rows before the first ten of those set it, and are not counted."
                )
    if counts.missing and len({one.n[-1] for one in comparisons}) > 1:
        cells = listed([f"{name}: {count:,}" for name, count in counts.missing.items()])
        found.append(f"A row that lacks a metric is left out of that metric alone ({cells}).")
    return [*found, *analysis.reader.notes]
