"""Phrases that errors and notes share."""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher, get_close_matches

MOST_NAMED = 12  # a longer list would bury its sentence


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence that gives the nearest of the known names, or else lists a few."""
    if (stata := re.fullmatch(r"(?:i|c|ib\d+|[LFDlfd]\d*)\.(.+)", name)) and stata[1] in known:
        return (
            f"In place of Stata's prefixes, write C({stata[1]}) for a category and {stata[1]} for "
            "a number, and add a lag or a difference as a column first."
        )
    folded = {other.casefold(): other for other in known}
    for near in get_close_matches(name.casefold(), folded, n=MOST_NAMED):
        if _could_mean(name.casefold(), near):
            return f"Did you mean {folded[near]!r}?"
    shown = ", ".join(repr(other[:40]) for other in list(known)[:MOST_NAMED])
    return f"Found: {shown or 'none'}{', …' if len(known) > MOST_NAMED else '.'}"


def _could_mean(given: str, known: str) -> bool:
    """Whether they differ by a word more or less, or by a slip of the hand.

    >>> _could_mean("lgo", "log"), _could_mean("lag", "log"), _could_mean("week1", "week2")
    (True, False, False)
    """
    words = [re.findall(r"[^\W_]+", name) for name in (given, known)]
    shared = set(words[0]) & set(words[1])
    one, other = ("".join(word for word in own if word not in shared) for own in words)
    if not one or not other:
        return bool(shared) or given == known
    digits = [re.findall(r"\d+", part) for part in (one, other)]
    if all(digits) and digits[0] != digits[1]:
        return False
    matcher = SequenceMatcher(None, one, other)
    if one[0] != other[0]:
        return matcher.ratio() > 0.9 or (one[1::-1], one[2:]) == (other[:2], other[2:])
    short, long = sorted((one, other), key=len)
    return (
        sorted(one) == sorted(other)
        or any(long[:at] + long[at + 1 :] == short for at in range(len(long)))
        or (len(one) >= 3 and other.startswith(one))
        or (len(short) >= 5 and matcher.ratio() >= 0.8)
    )


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
