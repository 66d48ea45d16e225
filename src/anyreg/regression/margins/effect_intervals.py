"""From averages to intervals, through the engine's for their gradients."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.evidence import Question
from anyreg.regression import explanations
from anyreg.regression.estimator import Answers, Estimates
from anyreg.regression.margins.averaging import Average
from anyreg.wording import listed

# Bounds the memory of curves, each of which holds a few numbers for every row.
CURVE_ROWS_AT_ONCE = 2**22
# A null value nearer to 0 than this share of the estimate is moved there, to be divided by.
LEAST_NULL = 1e-12
NO_ROWS = "The data have no complete row to average over."


class Over(NamedTuple):
    """The rows of an average in words, and whether they stand for a population."""

    rows: str
    is_sample: bool


def rows_so_far(n: int) -> Over:
    return Over(f"the {n:,} rows so far", is_sample=True)


def rows_given(count: int, n: int) -> Over:
    """Fewer than the model's own `n` were chosen, as a segment or a few profiles are."""
    return Over(f"the {count:,} rows given" if count > 1 else "the row given", count >= n)


@dataclass(frozen=True)
class Margins:
    """A model's effects. Their averages may be worked out only as they are read."""

    names: list[str]
    changes: list[str]
    averages: Iterable[Average]
    over: Over
    notes: list[str] = field(default_factory=list)

    def answer(
        self, answers: Answers, question: Question, *, population: bool
    ) -> tuple[Estimates, bool, list[str]]:
        """The estimates, whether every contrast was fixed beforehand, and notes."""
        parts, flags = [], []
        for averages in _batches(self.averages):
            parts.append(_estimates(averages, answers, question, population))
            flags += [(one.is_fixed, one.separated, one.undefined) for one in averages]
        found, (fixed, separated, undefined) = Estimates.join(parts), np.array(flags).T
        ordinary = ~(separated | undefined)
        rest = Estimates(*(part[ordinary] for part in vars(found).values()))
        names = list(compress(self.names, ordinary))
        reasons = {
            "Separation: some group has had only one kind of outcome, such as no events, so "
            "nothing bounds the effect; summary() still bounds the ratio": separated,
            "There is no finite slope at some row, as with sqrt(x) at 0": undefined,
        }
        notes = explanations.about_terms(names, rest) if names else []
        notes += [
            f"{reason}: {listed(list(compress(self.names, which)))}."
            for reason, which in reasons.items()
            if which.any()
        ]
        return found, bool(fixed.all()), [*notes, *self.notes]


def _batches(averages: Iterable[Average]) -> Iterator[list[Average]]:
    batch: list[Average] = []
    for average in averages:
        if average.curve and len(batch) * len(average.curve.weights) > CURVE_ROWS_AT_ONCE:
            yield batch
            batch = []
        batch.append(average)
    yield batch


@np.errstate(invalid="ignore")
def _estimates(
    averages: list[Average], answers: Answers, question: Question, population: bool
) -> Estimates:
    """The interval is the contrast's, laid along the curve and then widened for the mix of rows."""
    contrasts = np.array([one.contrast for one in averages])
    found = answers.current(contrasts, question)
    if all(one.is_fixed for one in averages):
        return found
    centres = zip(averages, found.estimate, strict=True)
    estimate = np.array([own if one.estimate is None else one.estimate for one, own in centres])
    known = contrasts.any(axis=1) & np.isfinite(found.estimate) & (found.std_error > 0)
    std_error = np.where(known, found.std_error, np.inf)
    mix = np.sqrt([one.mix_variance * population for one in averages]) / std_error
    mix = np.where(known, mix, 0.0)
    reach = np.where(known, [found.estimate - found.lower, found.upper - found.estimate], np.inf)
    bent, to_null = reach.copy(), -estimate / np.hypot(1, mix)
    for at in np.flatnonzero(known):
        if curve := averages[at].curve:
            ends = estimate[at] - curve.end(-reach[0, at]), curve.end(reach[1, at]) - estimate[at]
            bent[:, at] = np.maximum(ends, 0.0)
            to_null[at] = curve.move_to_zero(estimate[at], mix[at])
    reach = np.hypot(bent, mix * reach)
    lower, upper = np.where(np.isinf(reach), 0.0, estimate) + reach * [[-1], [1]]
    limit = np.array([one.limit for one in averages])
    lower, upper = np.maximum(lower, -limit), np.minimum(upper, limit)
    own = np.zeros(len(averages))
    if known.any():
        nulls = (found.estimate + to_null)[known]
        own[known] = _log_evidence(
            answers, contrasts[known], nulls, found.estimate[known], question
        )
    p, log_e = question.evidence(own, lower, upper)
    numbers = {"estimate": estimate, "std_error": std_error, "lower": lower, "upper": upper}
    return replace(found, **numbers, p_value=p, log_e_value=log_e)


def _log_evidence(
    answers: Answers, contrasts: Floats, nulls: Floats, estimates: Floats, question: Question
) -> Floats:
    """Against each contrast's own null value: divided by it, they are all tested against 1."""
    least = LEAST_NULL * np.where(estimates == 0, 1.0, np.abs(estimates))
    scaled = contrasts / np.where(np.abs(nulls) < least, least, nulls)[:, None]
    found = answers.current(scaled, replace(question, value=1.0))
    return np.asarray(found.log_e_value + np.log(question.together))
