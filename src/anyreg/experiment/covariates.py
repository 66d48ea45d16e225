"""Covariates that some rows lack. Such a row stays, with a constant and an indicator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.formula.design import Design
from anyreg.formula.expressions import Learnt, evaluate, has_value
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows


@dataclass(frozen=True)
class Indicators:
    """The `factors` that a row has lacked, each with the number of covariate columns that there
    were by then. Its indicator comes after those, so that columns are only ever appended."""

    factors: tuple[int, ...] = ()
    places: tuple[int, ...] = ()

    def names(self, design: Design) -> list[str]:
        """The covariate that each column comes from."""
        texts = [factor.text for factor in design.factors]
        names = [
            ":".join(texts[at] for at, _ in product) for product, _ in design.layout.columns[1:]
        ]
        return list(
            np.insert(np.array(names, object), self.places, [texts[at] for at in self.factors])
        )


def with_gaps(
    design: Design, indicators: Indicators, rows: Rows, learnt: Learnt
) -> tuple[Design, Indicators, Iterator[tuple[Rows, Floats]]]:
    """The columns after these rows, and the rows in parts, each with its (columns, rows)."""
    known = [has_value(factor.root, rows) for factor in design.factors]
    values = [filled(design, at, rows, where, learnt) for at, where in enumerate(known)]
    design = design.admitting(values, rows)
    new = tuple(
        at for at, where in enumerate(known) if not where.all() and at not in indicators.factors
    )
    indicators = Indicators(
        indicators.factors + new, indicators.places + (design.width - 1,) * len(new)
    )
    flags = np.array([np.broadcast_to(~known[at], len(rows)) for at in indicators.factors])

    def parts() -> Iterator[tuple[Rows, Floats]]:
        done = 0
        for part, matrix in design.matrices(values, rows):
            columns, own = matrix.T[1:], slice(done, done := done + len(part))
            yield (
                part,
                np.insert(columns, indicators.places, flags[:, own], 0) if len(flags) else columns,
            )

    return design, indicators, parts()


def filled(design: Design, at: int, rows: Rows, known: Any, learnt: Learnt) -> Any:
    """A factor's values, with 0 or its reference level where a row lacks it."""
    factor, layout = design.factors[at], design.layout
    if known.all():
        return evaluate(factor, rows, learnt)
    fields = layout.fields[at] if layout.fields else ()
    if not known.any():
        if fields and layout.categorical[at]:
            return Labels(np.zeros(len(rows), np.int32), [fields[0]])
        return np.zeros((len(rows), len(fields)))
    found = evaluate(factor, rows[known], learnt)
    if not isinstance(found, Labels):
        numbers = np.zeros((len(rows), *found.shape[1:]))
        numbers[known] = found
        return numbers
    reference = fields[0] if fields else found.names[found.codes[0]]
    names = list(dict.fromkeys([reference, *found.names]))
    codes = np.zeros(len(rows), np.int32)
    codes[known] = found.recode({name: code for code, name in enumerate(names)})
    return Labels(codes, names)
