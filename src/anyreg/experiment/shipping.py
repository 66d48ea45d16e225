"""One verdict for each arm, from the decisions on its primary metrics and guardrails."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anyreg.experiment.analysis import Analysis
from anyreg.experiment.deciding import Goal
from anyreg.experiment.forecast import HORIZON, Days, futures
from anyreg.experiment.health import Check
from anyreg.wording import listed

_UNKNOWN = Days(np.nan, np.nan, np.nan)


class ArmVerdict(NamedTuple):
    arm: str
    verdict: str
    reason: str
    days: Days


def rule(decisions: NDArray[Any], goals: Sequence[Goal]) -> NDArray[np.str_]:
    """The verdicts for `decisions` (metrics, ...).

    With only guardrails there is nothing to win, and it is enough that all are cleared.
    """
    primary = np.array([not goal.guardrail for goal in goals])
    to_clear = np.array([goal.guardrail and goal.margin is not None for goal in goals])
    cleared = (decisions[to_clear] == "equivalent").all(axis=0)
    won = (decisions[primary] == "better").any(axis=0) | to_clear.all()
    futile = primary.any() & (decisions[primary] == "equivalent").all(axis=0)
    harm, withheld = ((decisions == word).any(axis=0) for word in ("worse", "withheld"))
    return np.select(
        [harm, withheld, won & cleared, futile], ["stop", "withheld", "ship", "stop"], "continue"
    )


def verdicts(analysis: Analysis, decisions: list[str], checks: list[Check]) -> list[ArmVerdict]:
    """From each comparison's last decision."""
    found, goals = [], analysis.plan.goals
    for arm in analysis.others if analysis.comparisons else ():
        places = [
            at
            for at, one in enumerate(analysis.comparisons)
            if one.arm == arm and not goals[one.metric].secondary
        ]
        own = [analysis.comparisons[at] for at in places]
        said = {one.metric: decisions[at] for one, at in zip(own, places, strict=True)}
        wanted, days = [goals[metric] for metric in said], _UNKNOWN
        verdict = str(rule(np.array([*said.values()]), wanted))
        reason = _reason(verdict, said, goals)
        if verdict == "withheld":
            doubts = [check for check in checks if any(map(check.withholds, own))]
            reason = doubts[0].finding if doubts else reason
        elif verdict == "continue" and analysis.is_final:
            verdict, reason = "stop", f"{reason} The test has reached its planned end."
        elif verdict == "continue" and (ahead := futures(analysis, own)):
            days = ahead.days_until(rule(ahead.decisions, wanted) != "continue")
            reason = f"{reason} {_forecast(days)}"
        found.append(ArmVerdict(arm, verdict, reason, days))
    return found


def _reason(verdict: str, decisions: dict[str, str], goals: dict[str, Goal]) -> str:
    def named(decision: str, *roles: str) -> list[str]:
        return [
            name for name, own in decisions.items() if own == decision and goals[name].role in roles
        ]

    if harmed := named("worse", "primary", "guardrail"):
        return f"It is worse on {listed(harmed)}."
    if verdict == "withheld":
        return f"See the alert on {listed(named('withheld', 'primary', 'guardrail'))}."
    if verdict == "stop":
        return (
            f"It is within the margin of the control on {listed(named('equivalent', 'primary'))}."
        )
    wins, cleared = named("better", "primary"), named("equivalent", "guardrail")
    open_rails = named("continue", "guardrail")
    waiting = [name for name in open_rails if goals[name].margin is not None]
    unbounded = [name for name in open_rails if name not in waiting]
    only_rails = all(goals[name].guardrail for name in decisions)
    sentences = {
        f"It is better on {listed(wins)}.": wins,
        f"No gain is shown yet on {listed(named('continue', 'primary'))}.": not (
            wins or only_rails
        ),
        f"Harm beyond the margin is ruled out for {listed(cleared)}.": cleared,
        f"Harm beyond the margin is not yet ruled out for {listed(waiting)}.": waiting,
        f"No harm is shown on {listed(unbounded)}, though with no margin none is ruled out.": (
            unbounded and (verdict == "ship" or only_rails)
        ),
    }
    return " ".join(text for text, applies in sentences.items() if applies)


def _forecast(days: Days) -> str:
    if days.fewest > HORIZON:
        return "At this traffic, a verdict within a year is unlikely."
    if days.most > HORIZON:
        return (
            f"At this traffic, expect {days.fewest:.0f} more days or longer, perhaps over a year."
        )
    span = f"{days.fewest:.0f}" + f" to {days.most:.0f}" * (days.fewest < days.most)
    return f"At this traffic, expect {span} more day{'s' * (days.most != 1)}."
