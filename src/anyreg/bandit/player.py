"""A policy's arrays, and everything that a compiled round cannot do for itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats, grown
from anyreg.bandit import rounds, tuning
from anyreg.bandit.rounds import FEATURES, FILLED, ID, NEXT_ID, REFIT_AT, WINDOW, X
from anyreg.bandit.saved_rounds import restored_rounds, saved_rounds

# Learnt rows wait here, since the intervals' engine takes them far faster in bulk.
BUFFER_ROWS, BUFFER_CELLS = 2**16, 2**22
# Scales are learnt again when the rows have grown by this factor, so refits stay a small cost.
REFIT_GROWTH = 1.4
# Old rows are discounted only at a refit, so these must be frequent enough to look smooth.
REFITS_PER_HALF_LIFE = 8
_SAVED_COUNTS = {"seed": rounds.SEED, "next_id": NEXT_ID, "refit_at": REFIT_AT}
_SAVED_NUMBERS = {"base": rounds.BASE, "sigma": rounds.SIGMA, "bonus": rounds.BONUS}


@dataclass(frozen=True)
class Rules:
    """`sigma`, `norm` and `alpha` matter only to the policies with guaranteed radii.

    Their ridge is σ²/norm², which makes them free of the rewards' units.
    """

    policy: int
    logistic: bool
    shared: bool
    floor: float
    seed: int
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
        prior = np.array([0.0, (rules.norm / rules.sigma) ** 2] if self.guaranteed else [1.0, 1.0])
        self.sums = tuning.ModelSums(
            np.zeros((0, 2, 2)), np.zeros((2, 0)), prior, np.zeros(0), np.zeros(0)
        )
        self.models, self.rows = np.zeros((0, 0)), np.zeros((0, X))
        self.pending = np.full((1, X), -1.0)
        self.learnt = self._summed = 0  # rows in all, and rows of the buffer that are in the sums
        self.resize(arms, width)

    @property
    def width(self) -> int:
        return (len(self.state) - FEATURES) // 2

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
        features = grown(self.state[FEATURES:].reshape(2, old), (2, width))
        features[1, old:] = self.guaranteed
        self.state = np.append(self.state[:FEATURES], features)
        self.state[rounds.SURPRISE] = np.log(count / self.rules.alpha)
        self.pending = grown(self.pending, (len(self.pending), X + width))
        if width > old or not len(self.rows):
            length = max(min(BUFFER_ROWS, BUFFER_CELLS // (X + width)), self._summed + 1)
            self.rows = grown(self.unread(), (length, X + width))
        self.models = np.zeros((count, (width + 1) * (width + 4) // 2 + 2))
        tuning.solve(sums, self.state, self.models)
        self._schedule()

    def make_room(self, decisions: int) -> None:
        """Lengthen the ring until so many new decisions push out only those past the window."""
        ids, first = self.pending[:, ID], int(self.state[NEXT_ID])
        slots = np.arange(first, first + decisions) % len(ids)
        if len(ids) == self.rules.window or (decisions <= len(ids) and (ids[slots] < 0).all()):
            return
        waiting = self.pending[ids >= 0]
        needed = self.state[NEXT_ID] + decisions - waiting[:, ID].min(initial=self.state[NEXT_ID])
        if len(self.pending) < min(needed, self.rules.window):
            self._lay_ring(waiting, max(needed, 2 * len(self.pending)))

    def scores(self, eligible: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each arm's mean, the half-width of its bounds, and its chance of being chosen."""
        means, widths, chances = rounds.scores(self.state, self.models, eligible, x)
        return means + self.state[rounds.BASE], widths, chances

    def refit(self) -> None:
        self._sum_rows()
        if not self.guaranteed:
            tuning.retune(self.sums, self.state, self.models)
        tuning.solve(self.sums, self.state, self.models)
        self._schedule()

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
        centres, inverse_scales = state[FEATURES:].reshape(2, -1)
        return {
            **{name: int(state[field]) for name, field in _SAVED_COUNTS.items()},
            **{name: float(state[field]) for name, field in _SAVED_NUMBERS.items()},
            "flat": bool(state[rounds.FLAT]),
            "centres": centres,
            "inverse_scales": inverse_scales,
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
        state[FEATURES:], state[FILLED] = (
            np.append(saved["centres"], saved["inverse_scales"]),
            len(recent),
        )
        names = ("products", "extremes", "prior", "counts", "noise", "discounted_rows")
        self.sums = tuning.ModelSums(*(saved[name] for name in names))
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

    def _lay_ring(self, waiting: Floats, wanted: float) -> None:
        size = int(min(wanted, self.rules.window))
        self.pending = np.full((size, X + self.width), -1.0)
        self.pending[waiting[:, ID].astype(np.int64) % size] = waiting

    def _sum_rows(self) -> None:
        if len(new := self.unread()[self._summed :]):
            memory = 0.5 ** (len(new) / self.rules.half_life) if self.rules.half_life else 1.0
            self.sums.add(self.state, new, memory)
            self._summed, self.learnt = self._summed + len(new), self.learnt + len(new)

    def _schedule(self) -> None:
        gap = self.learnt * (REFIT_GROWTH - 1)
        if self.rules.half_life:
            gap = min(gap, self.rules.half_life / REFITS_PER_HALF_LIFE)
        self.state[REFIT_AT] = min(self._summed + max(int(gap), 1), len(self.rows))
