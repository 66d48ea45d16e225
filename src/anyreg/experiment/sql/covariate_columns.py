"""The covariates' columns, from the levels and blanks that the cells show."""

import re

import numpy as np

from anyreg.arrays import Floats
from anyreg.errors import DataError
from anyreg.experiment.covariates import Indicators
from anyreg.experiment.rows import ExperimentReader
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.engines import Fetched
from anyreg.experiment.sql.summed_cells import Spread
from anyreg.reading.column_types import Labels
from anyreg.reading.intake import Rows
from anyreg.reading.spelling import label


def spread_of(blueprint: Blueprint, cells: Fetched) -> Spread:
    """Also gives the reader's design the levels, in order of arrival."""
    reader, covariates = blueprint.reader, blueprint.covariates
    order, values = np.argsort(cells["last_moment"], kind="stable"), list[Labels | Floats]()
    for at, one in enumerate(covariates):
        if not one.categorical:
            values.append(np.zeros(cells.size))
            continue
        own = cells.labels[f"x{at}"]
        spelt = {cell: label(cell) for cell in dict.fromkeys(own[order])}
        names = {name: 0 for name in spelt.values() if name is not None}
        names = {name: code for code, name in enumerate(names)}
        codes = np.array([names.get(spelt[cell] or "", -1) for cell in own], np.int32)
        values.append(Labels(codes, list(names)))
    if cells.size and covariates:
        _admit(reader, values, cells.size)
    layout, lacking = reader.design.layout, reader.indicators.factors
    lacking += tuple(
        at for at in range(len(covariates)) if cells.total(f"lacks_{at}") and at not in lacking
    )
    width = reader.design.width - 1
    reader.indicators = Indicators(lacking, (width,) * len(lacking))
    places = {(product[0][0], *own): at for at, (product, own) in enumerate(layout.columns[1:])}
    numeric, levels = dict[str, int](), [np.zeros((cells.size, 0), np.int64)]
    for at, value in enumerate(values):
        indicator = width + lacking.index(at) if at in lacking else -1
        if isinstance(value, Labels):
            known = [places.get((at, layout.positions[at][name]), -1) for name in value.names]
            levels.append(np.array([*known, indicator])[value.codes, None])
        else:
            numeric |= {f"x{at}": places.get((at, 0), -1), f"lacks_{at}": indicator}
    return Spread(width + len(lacking), numeric, np.hstack(levels))


def _admit(reader: ExperimentReader, values: list[Labels | Floats], size: int) -> None:
    given: list[Labels | Floats] = []
    for one in values:
        if isinstance(one, Labels):
            each = Labels(np.arange(len(one.names), dtype=np.int32), one.names)
            one = each if one.names else np.zeros((1, 0))  # with no type until a row has one
        given.append(one)
    try:
        rows = Rows({}, np.arange(size))
        reader.design = reader.design.admitting(given, rows)
    except DataError as error:  # a table's rows have no numbers
        raise DataError(re.sub(r"(,| in) row [\d,]*\d", "", str(error))) from None
