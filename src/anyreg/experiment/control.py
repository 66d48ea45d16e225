"""Which arm is the control, where the user has not said."""

import re
from collections.abc import Callable, Mapping

from anyreg.reading.spelling import sort_labels

_CONTROL = {"control", "ctrl", "ctl", "baseline"}
_INCUMBENT = {"original", "old", "stable", "placebo", "holdout", "current", "default", "existing"}
# These mean the control only as the whole of a name: "10% off" does not.
_WHOLE_NAMES = (["a"], ["0"], ["off"], ["false"], ["no"], ["none"], ["untreated"])
# Beside an arm that is named so, a usual word means the control even in a longer name.
_CHALLENGER = {"new", "test", "treatment", "treated", "variant", "experiment", "canary", "b"}
_NEGATIONS = {"no", "non", "not", "without"}
_FILLERS = {"arm", "bucket", "cell", "group", "v", "variant", "variation", "version"}
# An arm with a smaller share of the largest arm's rows is a stray label. A holdout may be small,
# so a name that says more needs fewer rows.
_STRAY, _STRAY_IF_NAMED = 0.02, 0.002
_MANY = 20  # rows in an arm, beside which one of a single row is stray too


def recognised_control(rows: Mapping[str, float]) -> str | None:
    """From each arm's rows: the one arm whose name says most clearly that it is the control."""
    words = {arm: _words(arm) for arm in rows}
    common = (
        set.intersection(*(set(words[arm]) for arm in _regular(rows, _STRAY))) if rows else set()
    )
    if len(_regular(rows, _STRAY)) < 2:
        common = set()
    challenged = any(_CHALLENGER & ({*own} - common) for own in words.values())

    def says(usual: set[str], own: list[str]) -> bool:
        """The word in parental_control or stable_sort may mean something else."""
        rest = {word for word in own if word.isalpha() and len(word) > 1} - _CONTROL - _INCUMBENT
        plain = not rest or (challenged and not rest & (_NEGATIONS | _CHALLENGER))
        return plain and bool(usual & {*own})

    tiers: list[tuple[float, Callable[[list[str]], object]]] = [
        (_STRAY_IF_NAMED, lambda own: says(_CONTROL, own)),
        (_STRAY_IF_NAMED, lambda own: says(_INCUMBENT, own)),
        (_STRAY, lambda own: own in _WHOLE_NAMES or own[:1] in (["no"], ["without"])),
    ]
    for least, fits in tiers:
        telling = {
            arm: [word for word in words[arm] if word not in common | _FILLERS]
            for arm in _regular(rows, least)
        }
        if found := [arm for arm, own in telling.items() if fits(own)]:
            return found[0] if len(found) == 1 else None
    return None


def first_regular_arm(rows: Mapping[str, float]) -> str | None:
    """What the others are shown against until a control is named."""
    return next(iter(sort_labels(_regular(rows, _STRAY))), None)


def _regular(rows: Mapping[str, float], share: float) -> list[str]:
    most = max(rows.values(), default=0)
    return [
        arm for arm, count in rows.items() if count >= share * most and (count != 1 or most < _MANY)
    ]


def _words(name: str) -> list[str]:
    """Split at case changes too, as in oldPage.

    >>> _words("oldPage_v0.5")
    ['old', 'page', 'v', '0.5']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", spaced.casefold())
