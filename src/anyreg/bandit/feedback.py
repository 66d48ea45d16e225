"""Checks on the rewards that a bandit is given, and on the decisions that they are for."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.bandit import rounds
from anyreg.bandit.arms import Arms
from anyreg.bandit.decisions import Decision, Decisions, ids_of
from anyreg.bandit.logged_rows import LEAST_ALIKE
from anyreg.bandit.player import Player, Rules
from anyreg.bandit.rounds import ANSWERED, ARM, FIRST_ID, ID, NEXT_ID, REWARD, TICKET
from anyreg.errors import DataError
from anyreg.reading.matrices import as_column


def checked_rewards(rules: Rules, rewards: Any, number: int) -> Floats:
    values = as_column("reward", rewards, number)
    wrong = ~((rules.rewards[0] <= values) & (values <= rules.rewards[1]))
    wrong |= rules.logistic & (values > 0) & (values < 1)
    if wrong.any():
        allowed = (
            "0 or 1" if rules.logistic else "a number from {:g} to {:g}".format(*rules.rewards)
        )
        raise DataError(f"A reward must be {allowed}, not {values[wrong.argmax()]:g}.")
    return values


def answered_rounds(
    player: Player, arms: Arms, decisions: Iterable[Decision | int], rewards: Any
) -> Floats:
    """Copies of these decisions' rows, with their rewards."""
    given = decisions if isinstance(decisions, Decisions) else list(decisions)
    ids, state, pending = ids_of(given), player.state, player.pending
    # Decisions that were saved in format 1 have ids with no check bits.
    unchecked = (pending[ids % len(pending), TICKET] == ids) & (ids < state[NEXT_ID])
    numbers = np.where(unchecked, ids, ids >> rounds.CHECK_BITS)
    rows: Floats = pending[numbers % len(pending)]
    late = state[NEXT_ID] - player.rules.window
    wrong = np.ones(len(ids), dtype=bool)
    wrong[np.unique(ids, return_index=True)[1]] = False
    wrong |= (rows[:, ID] != numbers) | (rows[:, TICKET] != ids) | (numbers < late)
    if (wrong := wrong | ~np.isnan(rows[:, REWARD])).any():
        one, number, row = (each[wrong.argmax()] for each in (ids, numbers, rows))
        if not state[FIRST_ID] <= number < state[NEXT_ID] or (
            row[ID] == number and row[TICKET] != one
        ):
            raise DataError(
                f"No decision of this bandit has the id {one}. If another bandit made it, give "
                "the reward to that one. If this one was loaded, it knows no decision that was "
                "made after the save."
            )
        old = f", or is over window={player.rules.window:,} decisions old" * int(number < late)
        raise DataError(f"Decision {one} has had its reward already{old}.")
    chosen = np.array(arms.labels, dtype=object)[rows[:, ARM].astype(np.int64)]
    if not (isinstance(given, Decisions) and np.array_equal(given.arms, chosen)):
        for decision, arm in zip(given, chosen, strict=True):
            if isinstance(decision, Decision) and decision.arm != arm:
                raise DataError(
                    f"Another bandit made this decision for {decision.arm!r}: this one's decision "
                    f"{decision.id} was for {arm!r}."
                )
    values = rows[:, REWARD] = checked_rewards(player.rules, rewards, len(ids))
    if (
        len(ids)
        and (values == values[0]).all()
        and rounds.only_successes(state, values[0], len(ids))
    ):
        raise _only_successes(state)
    return rows


def require_failures(player: Player) -> None:
    """Refuse to answer from rewards that are all alike, if most decisions were passed over."""
    state = player.state
    reward, passed = state[rounds.LEAST_REWARD], state[rounds.NEWEST] - state[FIRST_ID]
    if reward == 0:  # as the first to come often are, while the others are on their way
        passed -= state[rounds.LONGEST_DELAY]
    alike = player.rules.default_reward is None and reward == state[rounds.MOST_REWARD]
    if alike and LEAST_ALIKE <= state[ANSWERED] < passed / 2:
        raise _only_successes(state)


def _only_successes(state: Floats) -> DataError:
    return DataError(
        f"All {state[ANSWERED]:,.0f} rewards are {state[rounds.LEAST_REWARD]:g}, and most of the "
        f"{state[NEXT_ID] - state[FIRST_ID]:,.0f} decisions have had none, so the arms cannot be "
        "told apart. Report the other outcomes too, or make the bandit with default_reward, the "
        "reward that silence means, and a window."
    )
