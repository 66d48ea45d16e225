"""The order of a factor's levels, as its column's type declares it."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from anyreg.errors import DataError, FormulaError
from anyreg.formula.syntax import Expression
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import quote
from anyreg.reading.spelling import label, parse, sort_labels
from anyreg.wording import listed

# With more, rounding spoils the polynomials: they are off by 1e-4 at 50 levels, and 0.4 at 60.
_MOST_POLY_LEVELS = 40


def in_order(levels: Collection[str], order: Sequence[str]) -> list[str]:
    """The levels in their declared order, or sorted if they have none."""
    places = {name: place for place, name in enumerate(order)}
    return sorted(sort_labels(levels), key=lambda name: places.get(name, len(places)))


def order_after(
    factor: Expression, order: tuple[str, ...], seen: frozenset[str], labels: Labels
) -> tuple[str, ...]:
    """The declared order once these rows have come. The first rows fix whether there is one."""
    if factor.coding == "poly":
        count = len(factor.levels or seen.union(labels.used()))
        if count > _MOST_POLY_LEVELS:
            raise FormulaError(
                f"{factor.text} has {count:,} or more levels, and Poly takes {_MOST_POLY_LEVELS}. "
                "For a trend in a number, write poly(x, 3). If it is an id, leave it out."
            )
    if factor.levels:
        return ()
    if order or not seen:
        for categories in labels.orders:
            names = dict.fromkeys(filter(None, map(label, categories.to_pylist())))
            order = _merged(factor, order, tuple(names))
    if (order or factor.coding == "poly") and not seen.issuperset(labels.names):
        _require_places(factor, order, [name for name in labels.used() if name not in seen])
    return order


def _require_places(factor: Expression, order: tuple[str, ...], new: list[str]) -> None:
    if order:
        if strays := sorted(set(new).difference(order)):
            raise DataError(
                f"{strays[0]!r} has no place among the ordered categories of {factor.text}, which "
                f"are {_shown(order)}. Give it as an ordered category too, or {_remedy(factor)}"
            )
    elif words := [name for name in new if parse(name)[0] not in ("number", "flag", "date")]:
        raise FormulaError(
            f"{factor.text} fits a trend, but words such as {words[0]!r} have no order. Add "
            "levels=[...] to it, from lowest to highest, or make the column an ordered categorical."
        )


def _merged(factor: Expression, known: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    """The one order that agrees with both. A partition may list only the categories it has."""
    if not known or not new or known == new:
        return known or new
    graph: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys((*known, *new), ()))
    for lower, higher in (*pairwise(known), *pairwise(new)):
        graph.add(higher, lower)
    try:
        merged = tuple(graph.static_order())
    except CycleError:
        merged = ()
    if not merged or not {*pairwise(known), *pairwise(new)}.issuperset(pairwise(merged)):
        raise DataError(
            f"The ordered categories of {factor.text} were {_shown(known)}, and are now "
            f"{_shown(new)}, which gives no one order. Give every batch the same categories, or "
            f"{_remedy(factor)}"
        )
    return merged


def _shown(order: Sequence[str]) -> str:
    return listed([repr(name) for name in order])


def _remedy(factor: Expression) -> str:
    return f"start again with C({quote(factor.root.value.column)}, ..., levels=[...])."
