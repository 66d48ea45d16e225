"""The columns that the tables of a whole experiment and of its segments share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyreg.arrays import Floats, Integers
from anyreg.experiment.analysis import Analysis
from anyreg.experiment.comparisons import Comparison
from anyreg.experiment.deciding import DECIDED
from anyreg.inference.evidence import Question
from anyreg.inference.monitoring import Monitoring

NUMBERS = (
    "estimate",
    "lower",
    "upper",
    "lift",
    "lift_lower",
    "lift_upper",
    "p_value",
    "log_e_value",
)


def numbers(one: Comparison, question: Question, monitoring: Monitoring) -> Floats:
    """(`NUMBERS`, looks)"""
    ends, lift_ends = one.ends(question.surprise), one.lift_ends(question.surprise)
    p_value, log_e_value = question.evidence(one.log_evidence, *ends)
    if monitoring.stop_at or monitoring.looks:
        log_e_value = np.full(len(p_value), np.nan)
    return np.array([one.estimate, *ends, one.readings[0].lift, *lift_ends, p_value, log_e_value])


def first_decided(
    analysis: Analysis, decisions: NDArray[Any], n: Integers, only_last: Any
) -> dict[str, NDArray[Any]]:
    """When each of the last `decisions` (looks, comparisons) was first seen."""
    first = np.where(only_last, len(n) - 1, (decisions == decisions[-1]).argmax(axis=0))
    found = {"decided_at": n[first, np.arange(len(first))]}
    if analysis.record.times is not None:
        found["decided_on"] = analysis.reader.intake.zone.local(analysis.record.times[first])
    decided = np.isin(decisions[-1], DECIDED)
    return {
        name: np.where(decided, when.astype(object), np.array(None)) for name, when in found.items()
    }
