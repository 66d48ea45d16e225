"""Contextual bandits that need no tuning, and can say when to stop."""

import secrets
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arguments import count, is_number
from anyreg.arrays import MOST_COLUMNS, Floats
from anyreg.bandit import feedback, rounds
from anyreg.bandit.arm_estimates import AVERAGE, ArmEstimates, policy_guarantee
from anyreg.bandit.arms import Arms
from anyreg.bandit.contexts import Contexts
from anyreg.bandit.decisions import Decision, Decisions
from anyreg.bandit.landmarks import Landmarks
from anyreg.bandit.lifting import Kernel, Plain
from anyreg.bandit.log import Log
from anyreg.bandit.player import Player
from anyreg.bandit.rounds import ARM, ID, REWARD, X
from anyreg.bandit.rules import checked_rules
from anyreg.bandit.running import Running
from anyreg.errors import DataError, OptionError
from anyreg.inference.evidence import Question
from anyreg.locking import locks_itself, thread_safe
from anyreg.pairing import require_same_index
from anyreg.regression import explanations
from anyreg.regression.estimator import Estimates
from anyreg.regression.options import NoiseOption, Options
from anyreg.report.table import Table

if TYPE_CHECKING:
    import pandas as pd

_FLOAT = np.dtype(np.float64)


@thread_safe
class Bandit(Running):
    """Chooses an arm for each context, and learns from the rewards.

    Parameters
    ----------
    arms
        The arms' labels, or their number.
    n_features
        The length of a context. With neither this nor `formula`, there is no context.
    seed
        For the same run again. By default a fresh one is drawn, and kept in `settings`.
    formula
        Such as "age + device", for contexts that come as dicts and frames.
    kernel
        "rbf", for rewards that are not linear in the features. There is nothing to tune.
    shared
        One model for all arms. Each call then gives a context for each arm.
    family
        "linear", or "logistic" for rewards of 0 and 1.
    policy
        "ucb" learns the noise and every scale, and has no guarantee; nor has "thompson". "oful"
        and the tighter "mixture" have one, and need `noise` and `norm`.
    floor
        The least chance of each eligible arm. Logs need some, and so do averages over contexts.
    half_life
        The number of rewards after which an old one counts half, for arms that change.
    window
        How many later decisions may be made before a reward is too late.
    default_reward
        The reward of a decision whose window closes with none, as 0 if only clicks are reported.
    log
        Keep every rewarded decision, for `log()`.
    noise, alpha
        As for `Regression`. `norm` bounds the length of an arm's coefficients.

    >>> bandit, rng = Bandit(["red", "blue"], 1, seed=0), np.random.default_rng(0)
    >>> for x in rng.standard_normal((500, 1)):
    ...     decision = bandit.choose(x)
    ...     bandit.learn(decision, x[0] * (decision.arm == "red") + rng.normal(0, 0.1))
    >>> bandit.choose([2.0]).arm, bandit.choose([-2.0]).arm
    ('red', 'blue')
    """

    _saved_kind = "bandit"

    def __init__(
        self,
        arms: Iterable[Hashable] | int,
        n_features: int | None = None,
        seed: int | None = None,
        *,
        formula: str | None = None,
        kernel: Literal["rbf"] | None = None,
        shared: bool = False,
        family: Literal["linear", "logistic"] = "linear",
        policy: Literal["ucb", "thompson", "oful", "mixture"] = "ucb",
        floor: float = 0.0,
        half_life: float | None = None,
        window: int = 100_000,
        default_reward: float | None = None,
        log: bool = False,
        noise: NoiseOption = "robust",
        norm: float | None = None,
        alpha: float = 0.05,
    ) -> None:
        if formula is not None and n_features is not None:
            raise OptionError("Give n_features or formula, not both.")
        self._plain = formula is None and n_features is None
        width = 1 if n_features is None else count("n_features", n_features)
        if width > MOST_COLUMNS or ((shared or kernel) and self._plain):
            raise OptionError(
                f"A bandit takes up to {MOST_COLUMNS:,} features, and shared and kernel need some."
            )
        options = Options(family=family, noise=noise, alpha=alpha)
        seed = secrets.randbits(52) if seed is None else seed
        rules = checked_rules(
            options, policy=policy, shared=shared, floor=floor, seed=seed, window=window,
            half_life=half_life, norm=norm, default_reward=default_reward, kernel=kernel,
        )  # fmt: skip
        self._arms = Arms(arms)
        if floor * len(labels := self._arms.labels) > 1:
            raise OptionError(f"{len(labels)} arms cannot each have a chance of {floor}.")
        super().__init__(
            arms=labels[:], n_features=n_features, seed=seed, formula=formula, shared=shared,
            family=family, policy=policy, floor=floor, half_life=half_life, window=window, log=log,
            noise=noise, norm=norm, alpha=alpha, default_reward=default_reward, kernel=kernel,
        )  # fmt: skip
        self._contexts = Contexts(width) if formula is None else Contexts.of_formula(formula)
        self._player = Player(rules, len(labels), rules.lifted + self._contexts.width)
        self._lifting = Kernel(Landmarks.none()) if kernel else Plain()
        self._answers = ArmEstimates(
            options, shared=rules.shared, forgets=half_life is not None, floor=rules.floor
        )
        self._answers.averages.resize(len(labels), rules.first_id)
        self._log = Log() if log else None
        self._handed, self._closed = 0, rules.first_id
        self._quick_shape = (width,) if formula is None and not (shared or kernel) else None

    @property
    def arms(self) -> list[Any]:
        """The arms that are not retired."""
        return self._arms.active

    @property
    def n(self) -> int:
        """The number of rewards given, and of windows that have closed on the default reward."""
        if self._player.rules.default_reward is None:
            return self._player.n
        counted, pending = self._up_to_date().count, self._player.pending
        return counted + int(
            np.sum((pending[:, ID] >= self._closed) & ~np.isnan(pending[:, REWARD]))
        )

    @locks_itself
    def choose(self, x: Any = None, *, eligible: Iterable[Hashable] | None = None) -> Decision:
        """Decide for one context, among the `eligible` arms or all.

        A shared model takes a row for each eligible arm, or a dict from arms to rows.
        """
        with self._lock:
            if (
                type(x) is np.ndarray
                and x.shape == self._quick_shape
                and x.dtype is _FLOAT
                and eligible is None
            ):
                # Each other memory layout of x would be compiled for anew.
                player, arms, x = self._player, self._arms, x if x.flags.carray else x.copy()
                arm, propensity, decision = rounds.choose(
                    player.state, player.models, player.pending, arms.mask, x, player.work
                )
                if arm >= 0:
                    return tuple.__new__(Decision, (arms.labels[arm], propensity, decision))
            context, places, contexts = self._read(x, eligible)
            return next(iter(self._decide(context[None], places, contexts)))

    def choose_many(
        self, contexts: Any, *, eligible: Iterable[Hashable] | None = None
    ) -> Decisions:
        """A decision for each context, as `choose` would make them one by one."""
        if self._plain:
            contexts = np.ones((count("The number of decisions", contexts), 1))
        if not self._player.rules.shared:
            matrix, after = self._contexts.read(contexts)
            places = None if eligible is None else self._arms.positions(eligible)
            return self._decide(matrix, places, after)
        if self._contexts.reader is not None:
            raise OptionError(
                "A shared model with a formula decides one call at a time: use choose."
            )
        eligible = None if eligible is None else list(eligible)
        read = [self._read(one, eligible) for one in contexts]
        if not read or any(places != read[0][1] for _, places, _ in read):
            raise DataError("Give one or more contexts, all for the same arms.")
        return self._decide(np.array([one[0] for one in read]), *read[0][1:])

    @locks_itself
    def learn(self, decision: Decision | int, reward: float) -> None:
        """Give a decision, or its id, its reward. They may come in any order."""
        with self._lock:
            if type(decision) is Decision and isinstance(reward, float):
                player, arm = self._player, self._arms.places.get(decision[0], -1)
                outcome = rounds.learn(
                    player.state, player.models, player.pending, player.rows, player.work,
                    decision[2], arm, reward,
                )  # fmt: skip
                if outcome == rounds.DONE:
                    return None
                if outcome == rounds.REFIT:
                    return self._refit()
            elif (
                type(reward) in (int, bool, np.bool_, np.int64)
                and type(decision) is Decision
                and abs(reward) < 2**53
            ):
                return self.learn(decision, float(reward))
            return self.learn_many([decision], [reward])

    def learn_many(self, decisions: Iterable[Decision | int], rewards: ArrayLike) -> None:
        """Learn several rewards. If any is wrong, none is learnt."""
        require_same_index({"decisions": decisions, "rewards": rewards})
        player = self._player
        rows = feedback.answered_rounds(player, self._arms, decisions, rewards)
        rounds.answer_each(player.state, player.pending, rows)
        if player.rules.default_reward is None:
            self._observe(self._lifting.lowered(rows))

    def warm_start(self, log: Any, arm: Any = "arm", reward: Any = "reward") -> Self:
        """Learn from another policy's rounds: a file or frame with these two columns and the
        features, or else an array of contexts with arrays of arms and rewards."""
        if not isinstance(arm, str):
            columns = log if isinstance(log, Mapping) else {"contexts": log}
            require_same_index({**columns, "the arms": arm, "the rewards": reward})
            arms = self._arms.positions(arm)
            matrix, after = self._contexts.read(np.ones((len(arms), 1)) if self._plain else log)
        else:
            contexts = Contexts.of_formula("1") if self._plain else self._contexts
            matrix, names, reward, after = contexts.read_log(log, arm, reward)
            arms, after = (
                self._arms.positions_by_text(names),
                self._contexts if self._plain else after,
            )
        if len(arms) != len(matrix):
            raise DataError(f"There are {len(matrix):,} contexts but {len(arms):,} arms.")
        rows = np.full((len(matrix), X + matrix.shape[1]), -1.0)
        rows[:, ARM], rows[:, REWARD], rows[:, X:] = (
            arms,
            feedback.checked_rewards(self._player.rules, reward, len(arms)),
            matrix,
        )
        self._adopt(after)
        self._observe(rows)
        return self

    def add_arm(self, arm: Hashable) -> None:
        """Add a new arm, or bring back a retired one with what it had learnt."""
        self._arms.add(arm)
        self._adopt(self._contexts)

    def retire_arm(self, arm: Hashable) -> None:
        """Stop choosing an arm. Its late rewards still count."""
        self._arms.retire(arm)

    def scores(self, x: Any = None, *, eligible: Iterable[Hashable] | None = None) -> Table:
        """What the policy thinks of each arm at a context, and its chance. Changes nothing.

        `lower` and `upper` are guaranteed only for the policies "oful" and "mixture".
        """
        context, places, _ = self._read(x, eligible, asking=True)
        player, mask = self._player, self._arms.mask_of(places)
        context = self._lifting.lifted(context[None], self._contexts.width)[0]
        (means, widths, chances), kept = player.scores(mask, context), mask > 0
        columns = {
            "arm": self._arms.names,
            "estimate": means,
            "lower": means - widths,
            "upper": means + widths,
            "probability": chances,
        }
        return Table(
            {name: column[kept] for name, column in columns.items()},
            title="The policy's scores" + ", in log odds" * player.rules.logistic,
            guarantee=policy_guarantee(self._answers.options, guaranteed=player.guaranteed),
            alpha=player.rules.alpha,
        )

    def summary(self) -> Table:
        """Each arm's coefficients, with intervals that hold however the arms were chosen."""
        answers, terms = self._asked(), self._contexts.terms
        models = ["all"] if answers.shared else self._arms.names
        question = Question(answers.options.alpha)
        found = Estimates.join(
            answers.estimates(at, self._contexts.contrasts, question) for at in range(len(models))
        )
        arms, names = (
            np.repeat(np.array(models, object), len(terms)),
            np.array(terms * len(models), object),
        )
        labels = [f"{term} of {arm}" for arm, term in zip(arms, names, strict=True)]
        return answers.table(
            {"arm": arms, "term": names, **found.columns},
            "Each arm's coefficients",
            [*explanations.about_terms(labels, found), *self._open_windows()],
            alerts=answers.not_linear(range(len(models)), self._contexts.width),
        )

    def difference(self, arm: Hashable, other: Hashable, x: Any = None) -> Table:
        """`arm` less `other`: at the context x, or else on average and term by term.

        The average over contexts needs a `floor`, and holds whether or not rewards are linear.
        """
        answers, (one, two) = self._asked(), self._arms.positions([arm, other])
        weighted, notes = x is None and answers.varied, self._open_windows()
        terms = [] if x is not None or self._plain or answers.shared else self._contexts.terms
        names = ["at this context" if x is not None else AVERAGE, *terms]
        at_point = not weighted or answers.context_is_mean
        points = self._points([arm, other], x) if at_point else np.zeros((2, self._contexts.width))
        columns = answers.difference([one, two], points, self._contexts.contrasts[: len(terms)])
        alerts = (
            answers.not_linear([one, two], self._contexts.width) if terms or not weighted else []
        )
        if alerts:
            columns["lower"][:], columns["upper"][:] = -np.inf, np.inf
        if weighted:
            gaps = answers.average_gaps(one, [two], self._next_id)
            if at_point and np.isnan(gaps.estimate[0]):
                gaps = gaps._replace(estimate=columns["estimate"][:1])
                notes.append("The average's estimate is the linear one at the saved mean context.")
            for name, values in gaps._asdict().items():
                columns[name] = np.append(values, columns[name][1:])
            notes.append(answers.average_guarantee())
            alerts = answers.unsupported({one: arm, two: other}, self._next_id) + alerts
        return answers.table(
            {"term": np.array(names, object), **columns}, f"{arm} less {other}", notes,
            alerts=alerts, starts_with_average=weighted,
        )  # fmt: skip

    def best(self, margin: float = 0.0, x: Any = None) -> Any:
        """The arm that is shown to be within `margin` of the best, or None if none is yet.

        That is at the context x, or else on average over contexts, which needs a `floor`. However
        often you ask, the chance of ever getting a wrong arm is at most alpha.
        """
        if not (is_number(margin) and margin >= 0):
            raise OptionError(f"margin must be a number, 0 or more, not {margin!r}.")
        if self._answers.forgets:
            raise OptionError(
                "With half_life the arms may change, so none can be shown to be best."
            )
        answers, arms = self._asked(), self.arms
        places = self._arms.positions(arms)
        if x is None and answers.varied:
            winner = answers.best_on_average(places, margin, self._next_id)
        else:
            winner = (
                answers.best_at(places, self._points(arms, x), margin) if answers.count else None
            )
        return None if winner is None else self._arms.labels[winner]

    def log(self, *, clear: bool = False) -> "pd.DataFrame":
        """The rewarded decisions, for `Experiment`, `fit` and `evaluate`. `clear` forgets them."""
        if self._log is None:
            raise OptionError("This bandit keeps no log. Make it with log=True.")
        self._up_to_date()
        features = [] if self._plain or self._contexts.reader else self._contexts.terms
        return self._log.frame(self._arms.labels, features, clear=clear)

    def _points(self, arms: Sequence[Hashable], x: Any) -> Floats:
        """The row at which each of these arms is judged."""
        if self._player.rules.shared:
            rows = self._read(x, arms, asking=True)[0].reshape(len(self._arms.labels), -1)
            return rows[self._arms.positions(arms)]
        point = (
            self._answers.only_context(self._contexts.width)
            if x is None
            else self._read(x, None, asking=True)[0]
        )
        return np.tile(point, (len(arms), 1))

    def _asked(self) -> ArmEstimates:
        feedback.require_failures(self._player)
        return self._up_to_date()

    def _open_windows(self) -> list[str]:
        if self._player.rules.default_reward is None:
            return []
        return [
            f"The last {self._next_id - self._closed:,} decisions count only once their "
            f"window={self._player.rules.window:,} has closed. A shorter one answers sooner."
        ]

    def __repr__(self) -> str:
        return f"Bandit({self.arms!r}, n={self.n})"
