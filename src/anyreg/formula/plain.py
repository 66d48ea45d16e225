"""Parse the commonest formulas, sums of products of columns, without waiting for formulaic."""

import keyword
import re
from itertools import chain
from typing import NamedTuple

# A column, or one inside a call such as C(arm) or np.log(x), written as Python would write it.
_FACTOR = re.compile(r"([A-Za-z_]\w*)|(?:np\.)?[A-Za-z_]\w*\([A-Za-z_]\w*\)", re.ASCII)
# Longer products go the general way, which bounds their expansion.
_MOST_CROSSED = 4


class WrittenFactor(NamedTuple):
    """`method` is formulaic's word: "lookup" for a column, "python" or "literal"."""

    text: str
    method: str


Side = list[list[WrittenFactor]]  # the factors of each term, by degree. The intercept has none.


def plain_sides(text: str) -> tuple[Side, Side] | None:
    """Both sides as formulaic gives them, or None for anything but factors, +, * and colons.

    >>> [[factor.text for factor in term] for term in plain_sides("y ~ a * b + x")[1]]
    [[], ['a'], ['b'], ['x'], ['a', 'b']]
    """
    left, _, right = text.partition("~")
    if (outcome := _factor(left)) is None:
        return None
    terms: dict[frozenset[WrittenFactor], list[WrittenFactor]] = {frozenset(): []}
    for summand in right.split("+"):
        if summand.strip(" ") == "1":
            continue
        if (crossed := _crossed(summand)) is None:
            return None
        for term in crossed:
            terms.setdefault(frozenset(term), term)
    return [[outcome]], sorted(terms.values(), key=len)


def _crossed(summand: str) -> Side | None:
    parts = summand.split("*")
    if len(parts) > _MOST_CROSSED:
        return None
    terms: Side = []
    for part in parts:
        found = list(map(_factor, part.split(":")))
        if None in found:
            return None
        term = list(dict.fromkeys(filter(None, found)))
        terms += [term, *(list(dict.fromkeys(chain(earlier, term))) for earlier in terms)]
    return terms


def _factor(text: str) -> WrittenFactor | None:
    if not (match := _FACTOR.fullmatch(text.strip(" "))):
        return None
    if any(map(keyword.iskeyword, [match[1]] if match[1] else re.findall(r"\w+", text))):
        return None
    return WrittenFactor(match[0], "lookup" if match[1] else "python")
