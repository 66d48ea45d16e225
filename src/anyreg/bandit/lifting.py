"""A context as the policy sees it: any kernel's features, and then its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit.landmarks import LANDMARKS, SAMPLE, Landmarks
from anyreg.bandit.player import Player
from anyreg.bandit.rounds import X

# The first landmarks are chosen after so many rewards, and again whenever those have about doubled.
FIRST = 8
# Past `SAMPLE` rewards they stay, unless there is a new feature, or they reach the LATEST contexts
# only this share as well as those that they came from. Even then they last so many rewards.
LATEST, LOST_REACH, SHORTEST_LIFE = 256, 0.8, 1024


class Plain:
    """No kernel."""

    def lifted(self, contexts: Floats, width: int) -> Floats:
        """Each row is one context of this width or, for a shared model, several."""
        return contexts

    def first_lifted(self, rows: Floats) -> Floats:
        """The first of these rounds, lifted."""
        return rows

    def lowered(self, rows: Floats) -> Floats:
        """The player's rounds, with only their own features."""
        return rows

    def renew(self, player: Player) -> None:
        """Called after each refit."""

    def saved(self) -> dict[str, Any] | None:
        return None

    def restore(self, saved: Any) -> None:
        pass


@dataclass
class Kernel(Plain):
    """`reach` is the mean of ‖features‖², at most 1, over the contexts that gave the landmarks."""

    landmarks: Landmarks
    due: int = FIRST
    reach: float = 0.0

    def lifted(self, contexts: Floats, width: int) -> Floats:
        each = contexts.reshape(-1, width)
        both = np.concatenate([self.landmarks.features(each), each], axis=1)
        return both.reshape(len(contexts), contexts.shape[1] // width * both.shape[1])

    def first_lifted(self, rows: Floats) -> Floats:
        """Only a few, since the landmarks may change before the others are learnt."""
        rows = rows[:LATEST]
        return np.hstack([rows[:, :X], self.lifted(rows[:, X:], rows.shape[1] - X)])

    def lowered(self, rows: Floats) -> Floats:
        return np.hstack([rows[:, :X], rows[:, X + LANDMARKS :]])

    def renew(self, player: Player) -> None:
        rows = player.unread()
        contexts = rows[:, X + LANDMARKS :]
        if player.n < self.due or len(rows) < min(player.n, SHORTEST_LIFE, len(player.rows)):
            return
        outdated = len(self.landmarks.centres) < contexts.shape[1]
        if not (player.n <= SAMPLE or outdated or _reach(rows[-LATEST:]) < LOST_REACH * self.reach):
            return
        self.landmarks = Landmarks.among(contexts)
        player.lift_anew(self.landmarks.features)
        self.due = player.n + (int(0.9 * player.n) if player.n <= SAMPLE else SHORTEST_LIFE)
        self.reach = _reach(rows[-SAMPLE:])

    def saved(self) -> dict[str, Any]:
        return {"landmarks": self.landmarks.saved(), "due": self.due, "reach": self.reach}

    def restore(self, saved: Any) -> None:
        if saved is None or saved["landmarks"]["whitener"].shape[1] != LANDMARKS:
            raise ValueError("it lacks its kernel's landmarks")
        self.landmarks = Landmarks(**saved["landmarks"])
        self.due, self.reach = saved["due"], saved["reach"]


def _reach(rows: Floats) -> float:
    return float(np.square(rows[:, X : X + LANDMARKS]).sum(axis=1).mean())
