"""A policy's arrays, and everything that a compiled round cannot do for itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.bandit import rounds, tuning, wild_values
from anyreg.bandit.rounds import (
    ARM,
    FEATURES,
    FILLED,
    ID,
    NEXT_ID,
    REFIT_AT,
    REWARD,
    WEIGHT,
    WINDOW,
    X,
)
from anyreg.bandit.saved_rounds import restored_rounds, saved_rounds

# Learnt rows wait here, since the intervals' engine takes them far faster in bulk.
BUFFER_ROWS, BUFFER_CELLS = 2**16, 2**22
# Scales are learnt again when the rows have grown by this factor, so refits stay a small cost.
REFIT_GROWTH = 1.4
# Old rows are discounted only at a refit, so these must be frequent enough to look smooth.
REFITS_PER_HALF_LIFE = 8
# With a default reward, the policy waits this many times the longest delay so far,
PATIENCE = 1.25
# and looks for what is due when the decisions have grown by one part in so many, or by this many.
SETTLING_SHARE, LONGEST_UNSETTLED = 50, 500
# So many steps of empirical Bayes fit the prior and the noise to a kernel's new features.
RELEARNING_STEPS = 3
_SAVED_COUNTS = {
    "seed": rounds.SEED,
    "first_id": rounds.FIRST_ID,
    "next_id": NEXT_ID,
    "awaited_from": rounds.AWAITED,
    "newest_answered": rounds.NEWEST,
    "answered": rounds.ANSWERED,
    "longest_delay": rounds.LONGEST_DELAY,
    "refit_at": REFIT_AT,
    "set_aside": rounds.ASIDE,
}
_SAVED_NUMBERS = {
    "base": rounds.BASE,
    "sigma": rounds.SIGMA,
    "bonus": rounds.BONUS,
    "awaited_worth": rounds.WORTH,
    "settle_at": rounds.SETTLE_AT,
    "least_reward": rounds.LEAST_REWARD,
    "most_reward": rounds.MOST_REWARD,
}
_BELIEVED_REWARDS = [rounds.BELIEVED_LOW, rounds.BELIEVED_HIGH]


@dataclass(frozen=True)
class Rules:
    """`sigma`, `norm` and `alpha` matter only to the policies with guaranteed radii.

    Their ridge is σ²/norm², which makes them free of the rewards' units.
    """

    policy: int
    logistic: bool
    shared: bool
    lifted: int  # the number of a kernel's features, which go before a context's own
    floor: float
    seed: int
    first_id: int
    default_reward: float | None
    window: int
    half_life: float | None
    rewards: tuple[float, float]
    sigma: float
    norm: float
    alpha: float


class Player:
    """Models, pending decisions, and the learnt rows that have not been handed on yet."""

    def __init__(self, rules: Rules, arms: int, width: int) -> None:
        self.rules, self.guaranteed = rules, rules.policy >= rounds.OFUL
        state = self.state = np.zeros(FEATURES)
        state[[rounds.POLICY, rounds.LOGISTIC, rounds.FLOOR]] = (
            rules.policy,
            rules.logistic,
            rules.floor,
        )
        state[[rounds.SEED, WINDOW, rounds.LOW, rounds.HIGH]] = (
            rules.seed,
            rules.window,
            *rules.rewards,
        )
        state[[rounds.SIGMA, rounds.BONUS, rounds.FLAT]] = (
            rules.sigma,
            1.0,
            not (self.guaranteed or rules.logistic),
        )
        state[rounds.KERNEL] = bool(rules.lifted)
        state[[NEXT_ID, rounds.FIRST_ID, rounds.AWAITED, rounds.NEWEST]] = rules.first_id
        state[[rounds.BELIEVED_LOW, rounds.MOST_REWARD]] = -np.inf
        state[[rounds.BELIEVED_HIGH, rounds.LEAST_REWARD]] = np.inf
        state[rounds.SETTLE_AT] = np.inf if rules.default_reward is None else rules.first_id
        prior = np.array(
            [0.0, (rules.norm / rules.sigma) ** 2, 0.0] if self.guaranteed else [1.0] * 3
        )
        self.sums = tuning.ModelSums(
            np.zeros((0, 2, 2)),
            np.zeros((2, 0)),
            prior,
            np.zeros(0),
            np.zeros(0),
            lifted=rules.lifted,
        )
        self.models, self.rows = np.zeros((0, 0)), np.zeros((0, X))
        self.pending = np.full((1, X), -1.0)
        self.learnt = self._summed = 0  # rows in all, and rows of the buffer that are in the sums
        self.resize(arms, width)

    @property
    def width(self) -> int:
        return int(self.state[rounds.DIMENSION])

    @property
    def n(self) -> int:
        return self.learnt + int(self.state[FILLED]) - self._summed

    def resize(self, arms: int, width: int) -> None:
        """Add arms, or features that have been zero so far."""
        if self.state[FILLED] > self._summed:
            self.refit()
        old, sums, count = self.width, self.sums, 1 if self.rules.shared else arms
        places = [old + 1] * (width - old)
        products = np.insert(np.insert(sums.products, places, 0.0, axis=1), places, 0.0, axis=2)
        sums.products = grown(products, (count, width + 2, width + 2))
        sums.counts, sums.noise = grown(sums.counts, (count,)), grown(sums.noise, (count,))
        extremes = np.array([[np.inf], [-np.inf]]) if not sums.rows else np.zeros((2, 1))
        sums.extremes = np.hstack([sums.extremes, np.repeat(extremes, width - old, axis=1)])
        features = grown(rounds.features(self.state), (rounds.WAITING, width))
        features[:, old:] = [[0.0], [self.guaranteed], [-np.inf], [np.inf]]
        waiting = grown(rounds.waiting(self.state), (arms,))
        self.state = np.concatenate([self.state[:FEATURES], features.ravel(), waiting])
        self.state[rounds.DIMENSION] = width
        self.work = rounds.workspace(self.state, arms)
        self.state[rounds.SURPRISE] = np.log(count / self.rules.alpha)
        self.pending = grown(self.pending, (len(self.pending), X + width))
        if width > old or not len(self.rows):
            length = max(min(BUFFER_ROWS, BUFFER_CELLS // (X + width)), self._summed + 1)
            self.rows = grown(self.unread(), (length, X + width))
        self.models = np.zeros((count, (width + 1) * (width + 4) // 2 + 2))
        self._solve()

    def make_room(self, decisions: int) -> None:
        """Lengthen the ring until so many new decisions push out only those past the window."""
        ids = self.pending[:, ID]
        if len(ids) == self._longest_ring:
            return
        first = int(self.state[NEXT_ID]) % len(ids)
        slots = ids[first : first + decisions], ids[: max(first + decisions - len(ids), 0)]
        if decisions <= len(ids) and not any((part >= 0).any() for part in slots):
            return
        waiting = self.pending[ids >= 0]
        needed = self.state[NEXT_ID] + decisions - waiting[:, ID].min(initial=self.state[NEXT_ID])
        if len(self.pending) < min(needed, self._longest_ring):
            self._lay_ring(waiting, max(needed, 2 * len(self.pending)))

    def scores(self, eligible: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each arm's mean, the half-width of its bounds, and its chance of being chosen."""
        work = rounds.workspace(self.state, len(eligible))
        rounds.score(self.state, self.models, eligible, x, work)
        means, widths, chances = work[rounds.MEAN : rounds.CHANCE + 1, : len(eligible)]
        return means + self.state[rounds.BASE], widths, chances

    def refit(self) -> None:
        self._sum_rows()
        if self.sums.rows and not self.guaranteed:
            unfitted = self.state[rounds.FLAT] and self.learnt > wild_values.EARLY
            tuning.retune(self.sums, self.state, self.models)
            if unfitted and not self.state[rounds.FLAT]:  # the noise shows only around a fit
                self._solve()
                tuning.retune(self.sums, self.state, self.models)
        self._solve()

    def lift_anew(self, features: Callable[[Floats], Floats]) -> None:
        """Just after a refit: give every round other kernel features, and learn from the buffer."""
        own = X + self.rules.lifted
        for rows in (self.unread(), self.pending):
            rows[:, X:own] = features(rows[:, own:])
        prior, self.sums, self.state[rounds.FLAT] = self.sums.prior, self.sums.emptied(), True
        self._add_to_sums(self.unread())
        if self.sums.rows:
            tuning.retune(self.sums, self.state, self.models)  # for the centres and scales
        self.sums.prior = prior
        self._solve()
        for _ in range(RELEARNING_STEPS):
            self.refit()

    def held(self, start: float, stop: float) -> Floats:
        """With a default reward: the decisions with these ids, each with its own or that."""
        rows = self.pending[np.arange(int(start), int(stop)) % len(self.pending)]
        rows[np.isnan(rows[:, REWARD]), REWARD] = self.rules.default_reward
        return rows

    def due(self) -> Floats:
        """With a default reward: the decisions that have now waited as long as rewards take.

        Learning a reward before the silence of its fellows would favour the arms played last.
        """
        state, window = self.state, self.rules.window
        patience = PATIENCE * state[rounds.LONGEST_DELAY] if state[rounds.ANSWERED] else window
        stop = max(state[NEXT_ID] - int(min(patience, window)), state[rounds.AWAITED])
        rows, state[rounds.AWAITED] = self.held(state[rounds.AWAITED], stop), stop
        np.subtract.at(rounds.waiting(state), rows[:, ARM].astype(np.int64), 1)
        gap = (state[NEXT_ID] - state[rounds.FIRST_ID]) // SETTLING_SHARE
        state[rounds.SETTLE_AT] = state[NEXT_ID] + min(gap + 1, LONGEST_UNSETTLED)
        return rows

    def release(self, closed: int) -> None:
        """With a default reward: free the places of the decisions before this id."""
        self.pending[self.pending[:, ID] < closed, ID] = -1

    def check_held(self, closed: int) -> None:
        """With a default reward, a saved state must have every decision that has yet to count."""
        holds, ids = self.rules.default_reward is not None, self.pending[:, ID]
        first = min(closed, self.state[rounds.AWAITED])
        if holds != (self.state[rounds.SETTLE_AT] < np.inf) or (
            holds and np.sum(ids >= first) != self.state[NEXT_ID] - first
        ):
            raise ValueError("it lacks decisions whose windows are open")

    @property
    def full(self) -> bool:
        return bool(self.state[FILLED] == len(self.rows))

    def unread(self) -> Floats:
        """The buffer's rows."""
        return self.rows[: int(self.state[FILLED])]

    def clear(self) -> None:
        """Empty a full buffer, just after a refit."""
        self.state[FILLED] = self._summed = 0
        self._schedule()

    def saved(self) -> dict[str, Any]:
        state, sums, size = self.state, self.sums, self.width + 1
        centres, inverse_scales = rounds.features(state)[: rounds.LOWS]
        return {
            **{name: int(state[field]) for name, field in _SAVED_COUNTS.items()},
            **{name: float(state[field]) for name, field in _SAVED_NUMBERS.items()},
            "flat": bool(state[rounds.FLAT]),
            "centres": centres,
            "inverse_scales": inverse_scales,
            "believed": self._believed(),
            "products": sums.products,
            "extremes": sums.extremes,
            "prior": sums.prior,
            "counts": sums.counts,
            "noise": sums.noise,
            "discounted_rows": sums.rows,
            "covariances": self.models[:, : -2 - size],
            "coefficients": self.models[:, -2 - size : -2],
            "owed_plays": self.models[:, -2],
            "radius_terms": self.models[:, -1],
            "pending": saved_rounds(self.pending[self.pending[:, ID] >= 0]),
            "recent": saved_rounds(self.unread()),
            "recent_summed": self._summed,
            "learnt": self.learnt,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Compiled code checks no index, so every array is filled in the shape that it has."""
        state, recent = self.state, restored_rounds(saved["recent"])
        for name, field in (_SAVED_COUNTS | _SAVED_NUMBERS | {"flat": rounds.FLAT}).items():
            state[field] = saved[name]
        rounds.features(state)[: rounds.LOWS] = saved["centres"], saved["inverse_scales"]
        state[FILLED] = len(recent)
        self._believe(saved["believed"])
        names = ("products", "extremes", "prior", "counts", "noise")
        self.sums = replace(
            self.sums, rows=saved["discounted_rows"], **{name: saved[name] for name in names}
        )
        parts = ("covariances", "coefficients", "owed_plays", "radius_terms")
        self.models[:] = np.column_stack([saved[name] for name in parts])
        self.learnt, self._summed = saved["learnt"], saved["recent_summed"]
        if (
            not self._summed
            <= len(recent)
            < saved["refit_at"]
            <= max(len(self.rows), len(recent) + 1)
        ):
            raise ValueError("its recent rounds do not fit their buffer")
        self.rows = grown(recent, (max(len(self.rows), len(recent) + 1), X + self.width))
        waiting = restored_rounds(saved["pending"])
        span = state[NEXT_ID] - waiting[:, ID].min(initial=state[NEXT_ID])
        self._lay_ring(waiting, max(span, 1))
        awaited = waiting[waiting[:, ID] >= state[rounds.AWAITED], ARM]
        np.add.at(rounds.waiting(state), awaited.astype(np.int64), 1)
        if not 0 <= state[rounds.AWAITED] <= state[NEXT_ID] >= state[rounds.NEWEST]:
            raise ValueError("it awaits decisions that it has not made")
        if state[rounds.LONGEST_DELAY] < 0:
            raise ValueError("its rewards came before their decisions")

    @property
    def _longest_ring(self) -> float:
        """With a default reward nothing may be pushed out: it is released once it has counted."""
        return self.rules.window if self.rules.default_reward is None else np.inf

    def _lay_ring(self, waiting: Floats, wanted: float) -> None:
        size = int(min(wanted, self._longest_ring))
        self.pending = np.full((size, X + self.width), -1.0)
        self.pending[waiting[:, ID].astype(np.int64) % size] = waiting

    def _believed(self) -> Floats:
        """The lowest and highest believable value of each feature, and then of a reward."""
        ends = rounds.features(self.state)[rounds.LOWS :]
        return np.column_stack([ends, self.state[_BELIEVED_REWARDS]])

    def _believe(self, ends: Floats) -> None:
        rounds.features(self.state)[rounds.LOWS :] = ends[:, :-1]
        self.state[_BELIEVED_REWARDS] = ends[:, -1]

    def _sum_rows(self) -> None:
        rows, fresh = self.unread(), int(self.state[FILLED]) - self._summed
        earlier = self._judge(rows) if self._must_judge(fresh) else rows[:0]
        new = rows[self._summed :]
        self._add_to_sums(np.vstack([earlier, new]) if len(earlier) else new)
        self._summed, self.learnt = len(rows), self.learnt + fresh
        self.state[rounds.ASIDE] = 0

    def _add_to_sums(self, new: Floats) -> None:
        half_life = self.rules.half_life
        new = new[kept] if not (kept := new[:, WEIGHT] > 0).all() else new
        step = int(half_life / REFITS_PER_HALF_LIFE) + 1 if half_life else len(self.rows)
        for start in range(0, len(new), step):
            part = new[start : start + step]
            self.sums.add(self.state, part, 0.5 ** (len(part) / half_life) if half_life else 1.0)

    def _must_judge(self, fresh: int) -> bool:
        """Once the limits have settled, only in doubt or when the rounds have grown fourfold."""
        early = self.learnt < wild_values.EARLY or self.state[rounds.BELIEVED_HIGH] == np.inf
        grew = self.learnt.bit_length() // 2 < (self.learnt + fresh).bit_length() // 2
        return bool(fresh and not self.guaranteed and (early or grew or self.state[rounds.ASIDE]))

    def _judge(self, rows: Floats) -> Floats:
        """Decide anew what is wild. Return the earlier rows that the sums must now take in."""
        old, ends = self._believed(), wild_values.limits(rows[:, X:], rows[:, REWARD])
        ends[:, : self.rules.lifted] = np.nan  # a kernel's features are bounded
        whole = self.learnt == self._summed  # the buffer still has every round
        if not whole:
            wider = np.array([np.minimum(old[0], ends[0]), np.maximum(old[1], ends[1])])
            ends = np.where(np.isfinite(old), wider, ends)
        self._believe(ends := np.where(np.isnan(ends), old, ends))
        # What was believed for want of other values is taken back, if it is well out.
        far, doubted = ends + (ends - ends[::-1]) / 2, rows[:, WEIGHT] < 0
        (low, high), rewards = self.sums.extremes, rows[~doubted, REWARD, None]
        fresh = rows[self._summed :, X:] if self._summed < wild_values.SAMPLE else rows[:0, X:]
        mistaken = whole and bool(
            ((low < far[0, :-1]) | (high > far[1, :-1])).any()
            or wild_values.outside(rewards, far[:, -1:]).any()
            or wild_values.outside(fresh[~doubted[self._summed :][: len(fresh)]], far[:, :-1]).any()
        )
        again = np.flatnonzero(doubted | mistaken)
        if not len(again):
            return rows[:0]
        wild = wild_values.outside(np.column_stack([rows[again, X:], rows[again, REWARD]]), ends)
        rows[again, WEIGHT] = np.abs(rows[again, WEIGHT]) * (1 - 2 * wild)
        if mistaken:
            self.sums, self.state[rounds.FLAT] = self.sums.emptied(), True
        return rows[again[again < self._summed]]

    def _solve(self) -> None:
        rows = self.unread()
        aside = rows[rows[:, WEIGHT] < 0]
        high = aside[aside[:, REWARD] > self.state[rounds.BELIEVED_HIGH]]
        windfalls = np.bincount(high[:, ARM].astype(np.int64), minlength=len(self.models))
        tuning.solve(self.sums, self.state, self.models, windfalls[: len(self.models)])
        self._schedule()

    def _schedule(self) -> None:
        gap = self.learnt * (REFIT_GROWTH - 1)
        if self.rules.half_life:
            gap = min(gap, self.rules.half_life / REFITS_PER_HALF_LIFE)
        self.state[REFIT_AT] = min(self._summed + max(int(gap), 1), len(self.rows))
