"""Phrases that errors and notes share."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

MOST_NAMED = 12  # a longer list would bury its sentence


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence that gives the nearest of the known names, or else lists a few."""
    folded = {other.casefold(): other for other in known}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    shown = ", ".join(repr(other[:40]) for other in list(known)[:MOST_NAMED])
    return f"Found: {shown or 'none'}{', …' if len(known) > MOST_NAMED else '.'}"


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
