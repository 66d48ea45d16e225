"""A bandit's parts, how a round passes between them, and how they are saved."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit import batch_choices, rounds
from anyreg.bandit.arm_estimates import ArmEstimates
from anyreg.bandit.arms import Arms
from anyreg.bandit.contexts import Contexts
from anyreg.bandit.decisions import Decisions
from anyreg.bandit.landmarks import LANDMARKS
from anyreg.bandit.lifting import Plain
from anyreg.bandit.log import Log
from anyreg.bandit.player import Player
from anyreg.bandit.rounds import ID, NEXT_ID
from anyreg.errors import DataError, OptionError
from anyreg.state.saveable import Saveable


class Running(Saveable):
    _arms: Arms
    _contexts: Contexts
    _lifting: Plain
    _player: Player
    _answers: ArmEstimates
    _log: Log | None
    _plain: bool  # there is no context
    _handed: int  # rows of the player's buffer that the answers and the log have
    # With a default reward they take decisions as their windows close: those before this number.
    _closed: int

    def _read(
        self, x: Any, eligible: Iterable[Hashable] | None, *, asking: bool = False
    ) -> tuple[Floats, list[int], Contexts]:
        """One call's flat context, its eligible arms' places, and the contexts' state after it."""
        shared = self._player.rules.shared
        if (x is None) != self._plain:
            raise DataError("This bandit takes no context." if self._plain else "Give a context.")
        if shared and isinstance(x, Mapping) and self._arms.knows(x):
            eligible = list(x) if eligible is None else list(eligible)
            if lacking := [arm for arm in eligible if arm not in x]:
                raise DataError(f"There is no context for the arm {lacking[0]!r}.")
            x = [x[arm] for arm in eligible]
        arms = self._arms.active if eligible is None else Arms.listed(eligible)
        places, x = self._arms.positions(arms), [1.0] if self._plain else x
        matrix, after = (
            (self._contexts.points(x), self._contexts) if asking else self._contexts.read(x)
        )
        if len(matrix) != (len(arms) if shared else 1):
            wanted = (
                f"one for each of {len(arms)} arms"
                if shared
                else "one; for several, use choose_many"
            )
            raise DataError(f"Got {len(matrix):,} contexts, but this takes {wanted}.")
        if not shared:
            return matrix[0], places, after
        everything = np.zeros((len(self._arms.labels), matrix.shape[1]))
        everything[places] = matrix
        return everything.ravel(), places, after

    def _decide(self, matrix: Floats, places: list[int] | None, contexts: Contexts) -> Decisions:
        """Among the arms at these places, or all that are not retired."""
        mask, rules = self._arms.mask_of(places), self._player.rules
        if rules.default_reward is not None and len(matrix) > rules.window:
            raise OptionError(
                f"A batch of {len(matrix):,} is longer than window={rules.window:,}, so its first "
                "decisions would get the default reward unseen. Use a longer window."
            )
        if contexts is not self._contexts:
            self._adopt(contexts)
        player, first = self._player, self._next_id
        if first >= player.state[rounds.SETTLE_AT]:
            self._settle()
        if places is not None:
            self._answers.averages.bar(self._arms.mask, mask, len(matrix))
        player.make_room(len(matrix))
        matrix = self._lifting.lifted(matrix, contexts.width)
        arms, propensities, ids = batch_choices.choose_each(
            player.state, player.models, player.pending, mask, matrix
        )
        if self._log is not None and contexts.reader is not None:
            cells = contexts.cells()
            if places and rules.shared:
                cells = [cells[places.index(int(arms[0]))]]
            self._remember(self._log, first, cells)
        return Decisions(np.array(self._arms.labels, dtype=object).take(arms), propensities, ids)

    def _remember(self, log: Log, first: int, cells: list[dict[str, Any]]) -> None:
        """Keep the new decisions' cells for the log, and drop those that are past the window."""
        window = self._player.rules.window
        log.remember(first, cells)
        if log.waiting > 2 * window + len(self._player.rows):
            self._up_to_date()
            log.forget_before(first + len(cells) - window)

    def _adopt(self, contexts: Contexts) -> None:
        self._contexts, player = replace(contexts, rows=()), self._player
        arms, width = len(self._arms.labels), player.rules.lifted + contexts.width
        if (arms, width) != (len(rounds.waiting(player.state)), player.width):
            player.resize(arms, width)
            self._answers.averages.resize(arms, self._next_id)

    def _observe(self, rows: Floats) -> None:
        """Rounds with only their own features."""
        player, done = self._player, 0
        while done < len(rows):
            lifted = self._lifting.first_lifted(rows[done:])
            taken, outcome = rounds.observe_each(
                player.state, player.models, player.rows, lifted, player.work
            )
            done += taken
            if outcome == rounds.REFIT:
                self._refit()

    def _refit(self) -> None:
        self._player.refit()
        self._lifting.renew(self._player)
        if self._player.full:
            self._up_to_date()
            self._player.clear()
            self._handed = 0

    @property
    def _next_id(self) -> int:
        return int(self._player.state[NEXT_ID])

    def _settle(self) -> None:
        """With a default reward: teach the policy what is due, and drop the closed decisions."""
        self._observe(self._lifting.lowered(self._player.due()))
        self._up_to_date()
        self._player.release(self._closed)

    def _up_to_date(self) -> ArmEstimates:
        player = self._player
        rows = player.unread()[self._handed :]
        self._handed += len(rows)
        if player.rules.default_reward is not None:
            start, self._closed = (
                self._closed,
                max(self._closed, self._next_id - player.rules.window),
            )
            rows = np.vstack([rows[rows[:, ID] < 0], player.held(start, self._closed)])
        self._answers.add(rows := self._lifting.lowered(rows))
        if self._log is not None:
            self._log.add(rows)
        return self._answers

    def _saved(self) -> dict[str, Any]:
        return {
            "arms": self._arms.labels,
            "retired": np.flatnonzero(self._arms.mask == 0).tolist(),
            "reader": self._contexts.reader and self._contexts.reader.saved(),
            "policy": self._player.saved(),
            "kernel": self._lifting.saved(),
            "answers": self._answers.saved(),
            "recent_handed": self._handed,
            "closed_before": self._closed,
            "log": self._log and self._log.saved(),
        }

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        """The constructor must not be asked for larger arrays than the file holds."""
        settings, saved = document["settings"], document["state"]
        (models, size), arms = saved["policy"]["coefficients"].shape, len(saved["arms"])
        fits = len(settings["arms"]) <= arms and models == (1 if settings["shared"] else arms)
        if not fits or settings["n_features"] not in (
            None,
            size - 1 - LANDMARKS * bool(settings["kernel"]),
        ):
            raise ValueError("its policy is not that of its arms and features")
        model = super()._from_document(document)
        model.settings["seed"] = settings["seed"]  # release 0.1.0 did not keep a fresh one there
        return model

    def _restore(self, saved: dict[str, Any]) -> None:
        self._arms = Arms(saved["arms"])
        for place in saved["retired"]:
            self._arms.retire(saved["arms"][place])
        contexts = self._contexts.restored(saved["reader"])
        if self._player.rules.lifted + contexts.width != len(saved["policy"]["centres"]):
            raise ValueError("its policy is not that of its contexts")
        self._adopt(contexts)
        self._player.restore(saved["policy"])
        self._lifting.restore(saved["kernel"])
        self._answers.restore(saved["answers"])
        self._handed, self._closed = saved["recent_handed"], saved["closed_before"]
        self._player.check_held(self._closed)
        if self._log is not None:
            self._log.restore(saved["log"], keeps_cells=contexts.reader is not None)
