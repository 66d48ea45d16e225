"""Off-policy evaluation: what another policy would have earned, from a log with propensities."""

import math
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import check_column_names, is_number
from anyreg.arrays import LARGEST, Integers
from anyreg.bandit.logged_rows import (
    LEAST_ALIKE,
    LoggedRows,
    Predictions,
    Target,
    check_default_reward,
)
from anyreg.bandit.policy_value import ROUNDING, Weights, values, weights_of
from anyreg.bandit.reward_sums import RewardSums
from anyreg.errors import OptionError
from anyreg.inference.declared import Bounded
from anyreg.inference.guard import FEW_ROWS
from anyreg.inference.monitoring import Monitoring
from anyreg.locking import thread_safe
from anyreg.reading.counts import RowCounts, may_be_zeros
from anyreg.reading.intake import Intake, Progress, Use
from anyreg.reading.spelling import label
from anyreg.report.notes import with_probability
from anyreg.report.table import Table
from anyreg.state.boundaries import restored_boundary, saved_boundary
from anyreg.updatable import Updatable

UNCOVERED = (
    "The log has not covered the target: the weights average {:.3g}, not 1. The logging policy "
    "never or very seldom makes some of the target's choices, as when it is deterministic. The "
    "estimate speaks only for the other choices, and the interval allows any reward for these."
)
NEVER_CHOSEN = (
    "The target gives every logged arm a chance of 0. Check that its arms are spelt as in the log."
)
OVERWEIGHT = (
    "The weights average {:.3g}, clearly above 1, which true probabilities rule out. Check that "
    "the propensity and the target are both chances of the logged arm, and that no rows were "
    "filtered out."
)
ONLY_SUCCESSES = (
    "Every reward is 1. If the log holds only the successes, it says nothing of any policy: add "
    "the other decisions, each with a reward of 0. If no decision is missing, give "
    "default_reward=0 to say so."
)
BLANK_REWARDS = (
    "{!r} is blank in {:.0%} of the rows, and seldom or never 0. If a blank means no reward, give "
    "default_reward=0. If those rewards are unknown, whatever their size, drop their rows."
)
TRIMMED = (
    "Huge weights were set aside, since the weights average {:.3g} without them and {:.3g} with "
    "them. They count as weight that has not shown yet."
)


@thread_safe
class PolicyValue(Updatable):
    """The mean reward of a policy that was not run, with an interval that holds at every look.

    Parameters
    ----------
    target
        That policy's chance of the logged arm: a column, a number such as 1/34 for a uniform
        policy, or a dict from arms to probabilities, in which an arm that is left out has 0.
    choice
        In place of `target`, a column with the arm that a deterministic policy would choose.
    arm, reward, propensity
        The log's columns. `arm` is read only for a dict or a `choice`.
    default_reward
        The reward of a row where that cell is blank, as 0 after a join with the clicks.
    predictions
        For a doubly robust estimate: a dict from arms to columns of predicted rewards, or two
        columns, the prediction for the logged arm and the target's mean prediction. No prediction
        may have seen its own row's reward, or a later one.
    compare
        Add the term "difference": the value less the logging policy's mean reward.
    noise
        "robust" (asymptotic), or `Bounded(low, high)` for rewards within bounds (exact).
        For yes/no rewards "robust" is cut to an exact interval.
    alpha, time, every, horizon
        As for `Regression`.

    >>> rng = np.random.default_rng(0)
    >>> b = rng.random(5000) < 0.2
    >>> log = {"arm": 1 * b, "propensity": 0.8 - 0.6 * b, "reward": rng.normal(3 * b)}
    >>> value = PolicyValue({0: 0.5, 1: 0.5}).update(log).summary()[0]
    >>> 1.2 < value["lower"] < 1.5 < value["upper"] < 1.8
    True
    """

    _saved_kind = "policy_value"

    def __init__(
        self,
        target: Target | None = None,
        *,
        choice: str | None = None,
        arm: str = "arm",
        reward: str = "reward",
        propensity: str = "propensity",
        default_reward: float | None = None,
        predictions: Predictions | None = None,
        compare: bool = False,
        noise: Literal["robust"] | Bounded = "robust",
        alpha: float = 0.05,
        time: str | None = None,
        every: int | None = None,
        horizon: int | None = None,
    ) -> None:
        if (target is None) == (choice is None):
            raise OptionError("Give either target or choice.")
        named = {"arm": arm, "reward": reward, "propensity": propensity}
        check_column_names(
            **{option: name or "" for option, name in named.items()}, choice=choice, time=time
        )
        if not (isinstance(noise, Bounded) or noise == "robust"):
            raise OptionError(f"noise must be 'robust' or Bounded(low, high), not {noise!r}.")
        bounds = (float(noise.low), float(noise.high)) if isinstance(noise, Bounded) else None
        if bounds and horizon is not None:
            raise OptionError("Bounded has nothing to tune here: leave out horizon.")
        if not isinstance(compare, bool | np.bool_):
            raise OptionError(f"compare must be True or False, not {compare!r}.")
        check_default_reward(default_reward, bounds or (-LARGEST, LARGEST))
        target, compare = _checked(target), bool(compare)
        predictions = None if predictions is None else _checked_predictions(predictions, target)
        super().__init__(
            **named,
            target=target,
            choice=choice,
            default_reward=default_reward,
            predictions=predictions,
            compare=compare,
            noise=noise,
            alpha=alpha,
            time=time,
            every=every,
            horizon=horizon,
        )
        self.reward, self._noise = reward, noise
        self.options = Monitoring(alpha=alpha, every=every, horizon=horizon)
        self._boundary, self._intake = self.options.boundary(), Intake(time)
        self._log = LoggedRows(target, choice, arm, reward, propensity, predictions, default_reward)
        self._sums = RewardSums.empty(self.options.every, bounds, compare, bool(predictions))
        self._times: NDArray[Any] | None = None

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._sums.n

    def _update(self, data: object, progress: Progress | None) -> None:
        intake, sums, times = replace(self._intake), self._sums, self._times
        for rows, weights, rewards, predicted in self._log.read(intake, data, progress):
            if isinstance(self._noise, Bounded):
                self._noise.check(self.reward, rewards, rows.index)
            sums, places = sums.add(weights, rewards, predicted)
            if (time := rows.numbers(intake.time)) is not None:
                times = np.append((time[:1] if times is None else times)[:-1], time[places])
        self._intake, self._sums, self._times = intake, sums, times

    def _counts(self) -> RowCounts:
        return self._intake.counts

    def _saved(self) -> dict[str, Any]:
        return {
            "boundary": saved_boundary(self._boundary),
            "columns": self._intake.saved(),
            **self._sums.saved(),
            "look_times": self._times,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundary, self._times = restored_boundary(saved["boundary"]), saved["look_times"]
        self._intake.restore(saved["columns"])
        self._sums = self._sums.restored(saved)

    def summary(self, *, simultaneous: bool = False) -> Table:
        """The value and, with `compare`, the difference. `simultaneous` holds both at once."""
        return self._table(np.array([-1]), simultaneous)

    def path(self, *, simultaneous: bool = False) -> Table:
        """A row for each look and term, the last row included. `.plot()` draws it."""
        looks = np.flatnonzero(np.diff(self._sums.moments.count, prepend=0))
        return self._table(looks, simultaneous)

    def report(self, path: str | PathLike[str] | None = None, *, simultaneous: bool = False) -> str:
        """One self-contained HTML page, which is also written to `path`."""
        from anyreg.report.page import written
        from anyreg.report.value_page import value_page

        summary, looks = (table(simultaneous=simultaneous) for table in (self.summary, self.path))
        return written(value_page(summary, looks), path)

    @property
    def _is_yes_or_no(self) -> bool:
        """Amounts that are mostly 0, and small counts, can look so for a while."""
        sums = self._sums
        if sums.bounds or not sums.stakes:
            return False
        is_flag = self._intake.kinds.get(Use(self.reward, "number")) == "flag"
        return is_flag or (sums.n >= FEW_ROWS and 0 < sums.ones < sums.n)

    def _table(self, looks: Integers, simultaneous: bool) -> Table:
        sums, alpha, yes_or_no = self._sums, self.options.alpha, self._is_yes_or_no
        terms = ["value", "difference"][: 1 + sums.compare]
        together = simultaneous and sums.compare
        weights = weights_of(sums, self._boundary, -math.log(alpha))
        surprise = -math.log(alpha / (1 + together))
        found = values(sums, weights, looks, self._boundary, surprise, yes_or_no).reshape(3, -1)
        each, alerts = np.repeat(looks, len(terms)), self._alerts(weights)
        if self._lacks_failures():
            low, high = sums.bounds or (-np.inf, np.inf)
            found[1:] = np.tile([[low, low - high], [high, high - low]], len(looks))[
                :, :: 2 // len(terms)
            ]
        columns = {
            "term": np.tile(np.array(terms, dtype=object), len(looks)),
            "n": sums.moments.count[each],
            **({} if self._times is None else {"time": self._intake.zone.local(self._times[each])}),
            **dict(zip(("estimate", "lower", "upper"), found, strict=True)),
        }
        unbounded = not alerts and bool(np.isinf(found[2, -1:]).all())
        return Table(
            columns,
            title=f"Mean {self.reward} under the target policy",
            guarantee=_guarantee(alpha, self._noise, sums.compare, together),
            alerts=alerts,
            notes=self._notes(weights, unbounded),
            alpha=alpha,
        )

    def _lacks_failures(self) -> str:
        """An alert, if the rewards of 0 may have been lost. A default reward settles that."""
        counts, sums = self._counts(), self._sums
        if counts.read < LEAST_ALIKE or self._log.default_reward is not None:
            return ""
        blanks = counts.missing.get(self.reward, 0)
        if may_be_zeros(blanks / counts.read, blanks, sums.zeros):
            return BLANK_REWARDS.format(self.reward, blanks / counts.read)
        return ONLY_SUCCESSES * (sums.ones == sums.n >= LEAST_ALIKE)

    def _alerts(self, weights: Weights) -> list[str]:
        """Missing failures come alone, since they upset the weights too."""
        sums, alerts = self._sums, []
        if lacking := self._lacks_failures():
            return [lacking]
        if mismatch := weights.mismatch[-1]:
            alerts.append((UNCOVERED if mismatch < 0 else OVERWEIGHT).format(weights.mean[-1]))
            alerts += [NEVER_CHOSEN] * (not sums.moments.products[-1, 0, 0, 0])
        return alerts

    def _notes(self, weights: Weights, unbounded: bool) -> list[str]:
        sums, notes = self._sums, self._counts().notes
        if unbounded:
            notes.append("Unbounded until more rows show the size of the weights and the noise.")
            if sums.n and sums.stakes:
                notes.append("If rewards can only be 0 or 1, Bounded(0, 1) gives an interval now.")
        if np.isfinite(weights.limit[-1]):
            whole = sums.moments.products[-1, 0, 0, 0] / sums.n
            notes.append(TRIMMED.format(weights.mean[-1], whole))
        if self._is_yes_or_no:
            notes.append("The rewards are yes or no, so an exact interval limits this one.")
        if sums.bounds and self._log.predictions:
            notes.append("Predictions change only the estimate: an exact interval cannot use them.")
        return notes

    def __repr__(self) -> str:
        return f"PolicyValue({self.reward!r}, n={self.n})"


def evaluate(log: object, target: Target | None = None, **options: Any) -> PolicyValue:
    """`PolicyValue(target, **options).update(log)`."""
    return PolicyValue(target, **options).update(log)


def _checked(target: Any) -> Target | None:
    if isinstance(target, Mapping):
        chances = {str(label(arm)): chance for arm, chance in target.items()}
        valid = all(is_number(chance) and chance >= 0 for chance in chances.values())
        if not (valid and math.isclose(sum(chances.values()), 1, rel_tol=1e-6)):
            raise OptionError(f"The target's probabilities must sum to 1, unlike {target!r}.")
        return {arm: float(chance) for arm, chance in chances.items()}
    if is_number(target) and 0 < target <= 1:
        return float(target)
    if target is None or (isinstance(target, str) and target):
        return target
    raise OptionError(
        "target is a column, a chance above 0 and at most 1, or a dict from arms to "
        f"probabilities, not {target!r}."
    )


def _checked_predictions(predictions: Any, target: Target | None) -> Predictions:
    by_arm = isinstance(predictions, Mapping)
    pair = isinstance(predictions, list | tuple) and len(predictions) == 2
    columns = list(predictions.values() if by_arm else predictions if pair else ())
    if not columns or not all(isinstance(name, str) and name for name in columns):
        raise OptionError(
            "predictions is a dict from arms to columns, or two columns: the prediction for the "
            f"logged arm, and its mean under the target policy. It cannot be {predictions!r}."
        )
    if not by_arm:
        return columns
    named = {str(label(arm)): name for arm, name in predictions.items()}
    if isinstance(target, str):
        raise OptionError(
            "A target column has only the logged arm's chance, so give predictions as two columns: "
            "the prediction for the logged arm, and its mean under the target policy."
        )
    if isinstance(target, Mapping):
        if lacking := [arm for arm, chance in target.items() if chance and arm not in named]:
            raise OptionError(f"predictions names no column for the target's arm {lacking[0]!r}.")
    elif target and not math.isclose(target * len(named), 1, rel_tol=ROUNDING):
        raise OptionError(
            f"The target is uniform over {1 / target:.4g} arms, but predictions names {len(named)}."
        )
    return named


def _guarantee(alpha: float, noise: object, compare: bool, together: bool) -> str:
    kind, more = "asymptotic", "a log that covers the target, and finite variances"
    if isinstance(noise, Bounded):
        kind, more = "exact at every n", f"and rewards within [{noise.low:g}, {noise.high:g}]"
    claim = "the interval holds the target policy's mean reward"
    if compare:
        claim = (
            "the intervals hold the target policy's mean reward and its difference from the "
            f"logging policy's so far, {'both at once' if together else 'each on its own'},"
        )
    return (
        f"{with_probability(alpha)}, {claim} at every look, even if the logging policy adapted; "
        f"the guarantee is {kind}, and assumes rows in order of arrival, true propensities, a "
        f"value that does not drift, {more}."
    )
