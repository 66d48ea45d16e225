"""Off-policy evaluation: what another policy would have earned, from a log with propensities."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from anyreg.arguments import check_column_names, is_number
from anyreg.bandit.logged_rows import LoggedRows, Target
from anyreg.bandit.policy_value import RewardSums, values
from anyreg.errors import OptionError
from anyreg.inference.declared import Bounded
from anyreg.inference.moments import Moments
from anyreg.inference.monitoring import Monitoring
from anyreg.locking import thread_safe
from anyreg.reading.column_types import as_numbers
from anyreg.reading.counts import RowCounts
from anyreg.reading.intake import Intake, Progress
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
OVERWEIGHT = (
    "The weights average {:.3g}, clearly above 1, which true probabilities rule out. Check that "
    "the propensity and the target are both chances of the logged arm, and that no rows were "
    "filtered out."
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
    noise
        "robust" (asymptotic), or `Bounded(low, high)` for rewards within bounds (exact).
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
        super().__init__(
            **named,
            target=_checked(target),
            choice=choice,
            noise=noise,
            alpha=alpha,
            time=time,
            every=every,
            horizon=horizon,
        )
        self.reward, self._noise = reward, noise
        self.options = Monitoring(alpha=alpha, every=every, horizon=horizon)
        self._boundary, self._intake = self.options.boundary(), Intake(time)
        self._log = LoggedRows(_checked(target), choice, arm, reward, propensity)
        self._sums = RewardSums(self.options.every, bounds)
        self._times: NDArray[Any] | None = None

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._sums.n

    def _update(self, data: object, progress: Progress | None) -> None:
        intake, sums, times = replace(self._intake), self._sums, self._times
        for rows, weights in self._log.read(intake, data, progress):
            rewards = as_numbers(rows.numbers(self.reward))
            if isinstance(self._noise, Bounded):
                self._noise.check(self.reward, rewards, rows.index)
            sums, places = sums.add(weights, rewards)
            if (time := rows.numbers(intake.time)) is not None:
                times = np.append((time[:1] if times is None else times)[:-1], time[places])
        self._intake, self._sums, self._times = intake, sums, times

    def _counts(self) -> RowCounts:
        return self._intake.counts

    def _saved(self) -> dict[str, Any]:
        return {
            "boundary": saved_boundary(self._boundary),
            "columns": self._intake.saved(),
            "moments": self._sums.moments.saved(),
            "stakes": self._sums.stakes,
            "next_look": self._sums.due,
            "look_times": self._times,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._boundary, self._times = restored_boundary(saved["boundary"]), saved["look_times"]
        self._intake.restore(saved["columns"])
        moments = Moments.restored(saved["moments"])
        self._sums = replace(
            self._sums, due=saved["next_look"], moments=moments, stakes=saved["stakes"]
        )

    def summary(self) -> Table:
        """One row: the estimate and its interval now."""
        return self._table(np.array([-1]))

    def path(self) -> Table:
        """A row for each look, the last row included. `.plot()` draws it."""
        return self._table(np.flatnonzero(np.diff(self._sums.moments.count, prepend=0)))

    def _table(self, looks: NDArray[Any]) -> Table:
        options = self.options
        found = values(self._sums, self._boundary, -math.log(options.alpha))
        columns = {
            "term": np.full(len(looks), "value", dtype=object),
            "n": self._sums.moments.count[looks],
            **(
                {} if self._times is None else {"time": self._intake.zone.local(self._times[looks])}
            ),
            **{name: getattr(found, name)[looks] for name in ("estimate", "lower", "upper")},
        }
        alerts, remarks = [], self._counts().notes
        if mismatch := found.mismatch[-1]:
            alerts.append((UNCOVERED if mismatch < 0 else OVERWEIGHT).format(found.mean_weight[-1]))
        elif np.isinf(found.upper[-1]):
            remarks.append("Unbounded until more rows show the size of the weights and the noise.")
        return Table(
            columns,
            title=f"Mean {self.reward} under the target policy",
            guarantee=_guarantee(options.alpha, self._noise),
            alerts=alerts,
            notes=remarks,
            alpha=options.alpha,
        )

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


def _guarantee(alpha: float, noise: object) -> str:
    kind, more = "asymptotic", "a log that covers the target, and finite variances"
    if isinstance(noise, Bounded):
        kind, more = "exact at every n", f"and rewards within [{noise.low:g}, {noise.high:g}]"
    return (
        f"{with_probability(alpha)}, the interval holds the "
        "target policy's mean reward at every look, even if the logging policy adapted; the "
        f"guarantee is {kind}, and assumes rows in order of arrival, true propensities, a value "
        f"that does not drift, {more}."
    )
