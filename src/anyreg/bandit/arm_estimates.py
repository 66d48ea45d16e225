"""Anytime-valid answers about a bandit's arms, from one regression for each model.

Averages over contexts come from weighting instead, unless every context has been the same.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.bandit.arm_regressions import ArmRegressions
from anyreg.bandit.averages import Averages, Gaps
from anyreg.bandit.linearity import Linearity
from anyreg.bandit.rounds import X
from anyreg.bandit.screen import Screen
from anyreg.inference.declared import Bounded
from anyreg.inference.evidence import Question
from anyreg.regression import explanations, outcomes
from anyreg.regression.estimator import Estimates
from anyreg.regression.options import Boundaries, Options
from anyreg.report.notes import with_probability
from anyreg.report.table import Table

FORGETTING = (
    "These intervals use every round alike and assume that the arms never change. With half_life "
    "you expect that they do, and then the intervals do not hold for the arms as they are now."
)
NO_FLOOR = (
    "Without a floor an arm is played only where it looks good, so the rounds cannot show its mean "
    "over all contexts. Make the bandit with floor=, such as 0.02, or, if rewards are linear "
    "in the features, ask about one context x."
)
LINEAR = "Terms, and answers at one context, assume that rewards are linear in the features."
NOT_LINEAR = (
    "The rounds show that rewards are not linear in the features, so a term describes an arm only "
    "where it was played, and no interval holds at one context. Add terms, such as squares or "
    "products, or ask about the average over contexts."
)
AVERAGE = "on average"


def policy_guarantee(options: Options, *, guaranteed: bool) -> str:
    if not guaranteed:
        return "These bounds only steer the policy, and have no guarantee; summary() has one."
    return (
        f"{with_probability(options.alpha)}, all the bounds hold the "
        "true means in every round; the guarantee is exact at every n, and assumes linear rewards, "
        "the declared noise, and coefficients no longer than norm."
    )


class ArmEstimates:
    """Takes a bandit's learnt rows in bulk. A shared model has one estimator for all arms."""

    context_is_mean = False  # whether `only_context` is that of a saved bandit's earlier rounds

    def __init__(self, options: Options, *, shared: bool, forgets: bool, floor: float) -> None:
        self.options, self.shared, self.forgets = options, shared, forgets
        self._start(options.boundaries())
        self.averages = Averages(
            floor, options.noise if isinstance(options.noise, Bounded) else None
        )
        self.count, self.varied = 0, shared
        self._first_context = np.zeros(0)

    def add(self, rows: Floats) -> None:
        if not len(rows):
            return
        self.averages.add(rows)
        if not self.varied:
            first = self._first_context = self._first_context if self.count else rows[0, X:].copy()
            self.varied = len(first) != rows.shape[1] - X or bool((rows[:, X:] != first).any())
            self.varied |= not first.any()  # at a row of zeros a regression estimates nothing
        self.count += len(rows)
        if self._screen.ends_first_rounds(len(rows)):
            earlier = self._screen.recent
            rows = np.vstack([grown(earlier, (len(earlier), rows.shape[1])), rows])
            self._start(self._fits.boundaries)
        rows = rows if (passed := self._screen.passed(rows)).all() else rows[passed]
        self._fits.add(rows)
        self._linearity.add(rows)

    def not_linear(self, arms: Iterable[int], width: int) -> list[str]:
        """An alert, if the rounds refute the model of any of these arms."""
        return [NOT_LINEAR] * self._linearity.refuted(arms, width)

    def only_context(self, width: int) -> Floats:
        """The context of every round so far, while they have not `varied`."""
        first = self._first_context if self.count else np.ones(width)
        return np.pad(first, (0, width - len(first)))

    def average_gaps(self, arm: int, others: Sequence[int], next_id: int) -> Gaps:
        """`arm` less each of the `others`, which share alpha."""
        pairs = np.column_stack([others, np.full(len(others), arm)])
        if not self.averages.floor:
            return Gaps(*np.outer([np.nan, -np.inf, np.inf], np.ones(len(others))))
        surprise = Question(self.options.alpha, None, together=len(others)).surprise
        return self.averages.gaps(pairs, surprise, self._fits.boundaries.slab, next_id)

    def best_on_average(self, arms: Sequence[int], margin: float, next_id: int) -> int | None:
        """A wrong arm must be shown near the truly best, so only that one's pairs share alpha."""
        if len(arms) == 1:
            return arms[0]
        if not self.averages.floor:
            warnings.warn(f"best() can name no arm. {NO_FLOOR}", stacklevel=4)
            return None
        means = np.nan_to_num(self.averages.means[list(arms)], nan=-np.inf)
        leader = arms[int(means.argmax())]
        gaps = self.average_gaps(leader, [arm for arm in arms if arm != leader], next_id)
        return leader if (gaps.lower + margin >= 0).all() else None

    def best_at(self, arms: Sequence[int], contexts: Floats, margin: float) -> int | None:
        lower, upper = self.rewards(arms, contexts)
        # Where every row is zeros, the arms tie by the model's form and not by evidence.
        for leader in np.argsort(-lower)[:2] if contexts.any() else ():
            if lower[leader] + margin >= np.delete(upper, leader).max(initial=-np.inf):
                if not self.not_linear(arms, contexts.shape[1]):
                    return arms[int(leader)]
                warnings.warn(f"best() can name no arm. {NOT_LINEAR}", stacklevel=4)
                break
        return None

    def unsupported(self, labels: Mapping[int, Any], next_id: int) -> list[str]:
        """Why the rounds cannot show these arms' averages in full."""
        if not self.averages.floor:
            return [NO_FLOOR]
        shares = self.averages.barred_shares(next_id)
        return [
            f"{label!r} was not eligible in {100 * shares[at]:.3g}% of the rounds. The estimate "
            "speaks only for the others, and the interval allows any reward for these."
            for at, label in labels.items()
            if shares[at]
        ]

    def average_guarantee(self) -> str:
        kind = "exact at every n" if self.averages.bounds else "asymptotic"
        return (
            f"The row '{AVERAGE}' is weighted by the propensities, so it holds whether or not "
            f"rewards are linear; its guarantee is {kind}, and assumes that the arms' means over "
            "the contexts do not drift."
        )

    def estimates(self, arm: int, contrasts: Floats, question: Question) -> Estimates:
        return self._fits.estimates(arm, contrasts, question)

    def _at_points(
        self, arm: int, points: Floats, terms: Floats | None, question: Question
    ) -> Estimates:
        """An arm's mean at the first point less that at any second, and then any terms."""
        signs = np.array([1.0, -1.0])[: len(points)]
        contrasts = np.vstack([signs @ points, *([] if terms is None else terms)])
        linear = self.estimates(arm, contrasts, question)
        return self._linearity.covering(linear, arm, points, signs, question)

    def rewards(self, arms: Sequence[int], contexts: Floats) -> tuple[Floats, Floats]:
        """Bounds on each arm's mean reward at its own row of `contexts`, all at once."""
        question = Question(self.options.alpha, None, together=len(arms))
        found = Estimates.join(
            self._at_points(arm, context[None], None, question)
            for arm, context in zip(arms, contexts, strict=True)
        )
        # A row of zeros has a predictor of 0, which needs no estimate.
        linear = {
            name: np.where(contexts.any(axis=1), values, 0.0)
            for name, values in vars(found).items()
        }
        means = outcomes.mean_columns(self.options.family, linear, np.zeros(len(arms)))
        return means["lower"], means["upper"]

    def difference(self, arms: Sequence[int], points: Floats, terms: Floats) -> dict[str, Floats]:
        """The first arm less the second, each at its point and then term by term.

        Separate models get half of alpha each.
        """
        if self.shared:
            found = self._at_points(0, points, None, Question(self.options.alpha, None))
            return {name: getattr(found, name) for name in ("estimate", "lower", "upper")}
        question = Question(self.options.alpha, None, together=2)
        one, other = (self._at_points(arms[at], points[[at]], terms, question) for at in range(2))
        with np.errstate(invalid="ignore"):  # two arms that both run off have no difference
            estimate = one.estimate - other.estimate
        return {
            "estimate": estimate,
            "lower": one.lower - other.upper,
            "upper": one.upper - other.lower,
        }

    def table(
        self,
        columns: dict[str, Any],
        title: str,
        more: Sequence[str] = (),
        *,
        alerts: Sequence[str] = (),
        starts_with_average: bool = False,
    ) -> Table:
        ratios = outcomes.ratio_columns(self.options.family, columns)
        if ratios and starts_with_average:
            more = [
                *more,
                f"The row '{AVERAGE}' is in rates of reward, and others in log odds.",
            ]
            for column in ratios.values():
                column[0] = np.nan
        return Table(
            columns | ratios,
            title=title,
            guarantee=explanations.guarantee(self.options, "each interval holds its true value"),
            alerts=[FORGETTING] * self.forgets + list(alerts),
            notes=[*more, *[LINEAR] * self.varied, *self._screen.notes],
            alpha=self.options.alpha,
        )

    def saved(self) -> dict[str, Any]:
        return {
            "boundaries": self._fits.boundaries.saved(),
            "estimators": self._fits.saved(),
            "screen": self._screen.saved(),
            "linearity": self._linearity.saved(),
            "averages": self.averages.saved(),
            "first_context": self._first_context,
            "context_is_mean": self.context_is_mean,
            "contexts_varied": self.varied,
            "rows": self.count,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.context_is_mean = saved["context_is_mean"]
        self._start(Boundaries.restored(saved["boundaries"]))
        self.averages.restore(saved["averages"])
        self._first_context, self.varied = saved["first_context"], saved["contexts_varied"]
        self.count = saved["rows"]
        self._fits.restore(saved["estimators"])
        self._screen.restore(saved["screen"])
        self._linearity.restore(saved["linearity"])

    def _start(self, boundaries: Boundaries) -> None:
        self._fits = ArmRegressions(self.options, boundaries, shared=self.shared)
        self._screen, self._linearity = Screen(), Linearity(self.options, shared=self.shared)
