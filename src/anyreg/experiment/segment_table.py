"""The table of every segment's comparisons. They share an alpha of their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.experiment import deciding, remarks
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.health import Check
from anyreg.experiment.levels import POOLED
from anyreg.experiment.results import NUMBERS, first_decided, numbers
from anyreg.experiment.segments import SegmentAnalysis
from anyreg.inference.evidence import Question, p_value
from anyreg.report.table import Table
from anyreg.wording import listed

Columns = dict[str, NDArray[Any]]


def segment_table(
    whole: Analysis, levels: Sequence[list[str]], checks: list[Check], *, simultaneous: bool
) -> Table:
    alpha = whole.plan.monitoring.alpha
    cuts = [
        SegmentAnalysis(whole, at, names) for at, names in enumerate(levels) if whole.comparisons
    ]
    count = sum(len(cut.levels) for cut in cuts)
    question = Question(
        alpha, together=max(count * len(whole.comparisons), 1) if simultaneous else 1
    )
    parts = [_columns(cut, checks, question, alpha / count) for cut in cuts] or [_empty()]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    shifts = [
        f"{finding}, so its segments are not alike in the arms. If the arm can change it, leave it "
        "out of by, and if it steered who got which arm, give propensity."
        for cut in cuts
        for finding in cut.shifted.values()
    ]
    return Table(
        columns,
        title=f"Segments of {listed(whole.reader.by)}",
        guarantee=remarks.guarantee(whole, simultaneous),
        alerts=[
            *(check.finding for check in checks if any(map(check.withholds, whole.comparisons))),
            *shifts,
        ],
        notes=list(_notes(whole, columns)),
        alpha=alpha,
    )


def _columns(
    cut: SegmentAnalysis, checks: list[Check], question: Question, alpha: float
) -> Columns:
    """Rows are in order of level, metric and arm."""
    plan, comparisons, shape = cut.plan, cut.comparisons, (len(cut.levels), len(cut.record.rows))
    places = np.arange(np.prod(shape)).reshape(shape)
    lasts, each = [one.at(places[:, -1]) for one in comparisons], []
    for one, last in zip(comparisons, lasts, strict=True):
        goal, decisions = plan.goals[one.metric], np.full(shape, "withheld", object)
        level = alpha / cut.sharing(secondary=goal.secondary)
        if not (doubted := one.arm in cut.shifted or any(check.withholds(one) for check in checks)):
            decisions[:, -1] = deciding.decide(last, goal, level, level).decisions
        # Earlier looks matter only for when a decision was first seen.
        if (decided := np.isin(decisions[:, -1], deciding.DECIDED)).any():
            ruling = deciding.decide(one.at(places[decided].ravel()), goal, level, level)
            decisions[decided] = ruling.decisions.reshape(-1, shape[1])
        differing = np.nan if doubted else cut.log_evidence_of_differing(one)
        each.append(
            {
                "by": np.full(shape[0], cut.column, object),
                "level": np.array(cut.levels, object),
                "metric": np.full(shape[0], one.metric, object),
                "arm": np.full(shape[0], one.arm, object),
                "n": last.n,
                **dict(zip(NUMBERS, numbers(last, question, plan.monitoring), strict=True)),
                "decision": decisions[:, -1],
                **first_decided(
                    cut, decisions.T, one.n.reshape(shape).T, cut.only_last_look_counts(one)
                ),
                "differ_p_value": np.full(shape[0], p_value(np.array(differing))),
            }
        )
    return {name: np.stack([one[name] for one in each], axis=1).ravel() for name in each[0]}


def _empty() -> Columns:
    kinds = dict.fromkeys(("by", "level", "metric", "arm"), object) | {"n": np.int64}
    kinds |= dict.fromkeys(NUMBERS, float) | dict.fromkeys(("decision", "decided_at"), object)
    return {name: np.zeros(0, kind) for name, kind in (kinds | {"differ_p_value": float}).items()}


def differing(whole: Analysis, columns: Mapping[str, NDArray[Any]]) -> list[tuple[str, str, str]]:
    """Each column, metric and arm whose segments are shown to differ. The tests share alpha."""
    tests = max(len(whole.reader.by) * len(whole.comparisons), 1)
    differ = columns["differ_p_value"] < whole.plan.monitoring.alpha / tests
    names = (columns[name][differ] for name in ("by", "metric", "arm"))
    return list(dict.fromkeys(zip(*names, strict=True)))


def _notes(whole: Analysis, columns: Columns) -> Iterator[str]:
    alpha = whole.plan.monitoring.alpha
    if whole.plan.correction != "none":
        again = ", and as much again for secondary metrics"
        again *= any(goal.secondary for goal in whole.plan.goals.values())
        yield f"The chance that any decision in a segment is ever wrong is at most {alpha}{again}."
    if found := [f"{metric} in {arm} by {by}" for by, metric, arm in differing(whole, columns)]:
        yield f"The effect differs between segments for {listed(found)}."
    elif len(columns["by"]):
        yield "No effect is shown to differ between segments, even where only some are decided."
    if POOLED in columns["level"]:
        yield f"Rare levels are pooled as {POOLED}."
