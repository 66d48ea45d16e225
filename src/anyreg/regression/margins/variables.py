"""Which effects a formula has: one for each variable, or for each of its levels."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from anyreg.arrays import Floats
from anyreg.formula.coding import Layout
from anyreg.formula.level_order import in_order
from anyreg.regression.margins.slopes import columns_of, has_slope, is_step
from anyreg.wording import listed

SLOPE, SWITCH = "slope", "1 - 0"
# A column that was recovered from a transform, such as scale, may be off by this much.
UNDOING_ERROR = 1e-12


@dataclass(frozen=True)
class Effect:
    """The slope in the column `name` of these factors, or their change `before` to `after`.

    Those two hold, by factor, a level's internal code or a number.
    """

    name: str
    change: str
    factors: tuple[int, ...]
    before: dict[int, int] = field(default_factory=dict)
    after: dict[int, int] = field(default_factory=dict)


def effects_of(layout: Layout) -> tuple[list[Effect], list[str]]:
    """The effects in the formula's order, and sentences on what they leave out."""
    factors, readers = layout.formula.factors, defaultdict(list)
    for at, factor in enumerate(factors):
        for column in columns_of(factor.root):
            readers[column].append(at)
    effects: dict[str, Effect] = {}
    tangled, jumping = [], []
    for column, places in readers.items():
        roots, first = [factors[at].root for at in places], factors[places[0]]
        alone = all(readers[other] == places[:1] for other in columns_of(first.root))
        labelled = [at for at in places if layout.categorical[at]]
        sloped = tuple(
            at for at in places if at not in labelled and has_slope(factors[at].root, column)
        )
        nodes = [node for root in roots for node in root.walk() if column in columns_of(node)]
        if labelled == places and (alone or all(root.kind == "column" for root in roots)):
            effects |= {effect.name: effect for effect in _levels(layout, places)}
        elif alone and first.root.kind in ("logic", "member"):
            at = places[0]
            effects[first.text] = Effect(first.text, SWITCH, (at,), {at: 0}, {at: 1})
        elif sloped and not any(factors[at].root.kind == "column" for at in labelled):
            effects[column] = Effect(column, SLOPE, sloped)
            if labelled or any(is_step(node) or node.value == "mod" for node in nodes):
                jumping.append(column)
        else:
            tangled.append(column)
    notes = {
        "The slope leaves out any jumps at the formula's steps": jumping,
        "No effect is given where the formula has neither a slope nor one set of levels; "
        "compare predictions instead": tangled,
    }
    return list(effects.values()), [f"{say}: {listed(it)}." for say, it in notes.items() if it]


def is_switch(column: Floats) -> bool:
    """Whether a column holds 0s and 1s, and nothing else."""
    zeros, ones = (np.abs(column - value) < UNDOING_ERROR for value in (0, 1))
    return bool((zeros | ones).all() and zeros.any() and ones.any())


def _levels(layout: Layout, places: list[int]) -> list[Effect]:
    factor = layout.formula.factors[places[0]]
    order = layout.orders.get(factor.text, ())
    levels = list(factor.levels or in_order(layout.fields[places[0]], order))
    levels = [level for level in levels if all(level in layout.positions[at] for at in places)]
    reference = factor.options.get("base", levels[-1 if factor.coding == "sas" else 0])
    codes = {level: {at: layout.positions[at][level] for at in places} for level in levels}
    return [
        Effect(
            f"{factor.text}[T.{level}]",
            f"{level} - {reference}",
            tuple(places),
            codes[reference],
            codes[level],
        )
        for level in levels
        if level != reference
    ]
