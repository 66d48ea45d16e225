"""Evaluate translated expressions on rows, in float64, and learn their transforms' constants."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from anyreg.arrays import LARGEST, Floats
from anyreg.errors import DataError, FormulaError
from anyreg.formula import parsing
from anyreg.formula.syntax import Expression, Node
from anyreg.reading.column_types import Cells, Labels, as_numbers, is_missing, read_labels
from anyreg.reading.intake import Rows

# The options of each transform that learns, keyed by its text, with the constants filled in.
Learnt = Mapping[str, dict[str, Any]]


def evaluate(expression: Expression, rows: Rows, learnt: Learnt) -> Floats | Labels:
    """Labels, or finite numbers of shape (rows,) or, for poly and bs, (rows, columns)."""
    root = expression.root
    if root.kind == "column":
        column = rows.values[root.value]
        return column if isinstance(column, Labels) else as_numbers(column)
    values = _finite(expression.text, root, rows, learnt)
    if expression.coding is None:
        return values
    cells = values.astype(bool) if root.kind in ("logic", "member") else values
    return read_labels(Cells(expression.text, cells))[0]


def has_value(node: Node, rows: Rows) -> Any:
    """Which rows have the cells that the expression needs, or just True for all."""
    if node.kind in ("column", "member"):
        lacking = is_missing(rows.values[node.value if node.kind == "column" else node.value[0]])
        return ~lacking if lacking.any() else np.True_
    found = [has_value(argument, rows) for argument in node.arguments]
    if node.kind == "coalesce":
        return reduce(np.logical_or, found)
    if (node.kind, node.value) == ("function", "where") and not (found[1] & found[2]).all():
        with np.errstate(all="ignore"):
            return found[0] & np.where(compute(node.arguments[0], rows, {}), found[1], found[2])
    return reduce(np.logical_and, found, np.True_)


def learners(expression: Expression) -> list[Node]:
    """The transforms whose constants depend on the rows, innermost first."""
    return [
        node
        for node in expression.root.walk()
        if node.kind == "transform" and _learns(*node.value[:2])
    ]


def learn(node: Node, rows: Rows, learnt: Learnt) -> dict[str, Any]:
    """A transform's options, with the constants that these rows give."""
    name, options, text, argument = node.value
    x = _finite(argument, node.arguments[0], rows, learnt)
    if name == "center":
        return {"center": float(x.mean()), "scale": False}
    if len(np.unique(x)) <= (options["degree"] if name == "poly" else 1):
        raise DataError(
            f"{text} learns constants from the first batch, where {argument} takes too few "
            "different values. Give all the rows as one batch, or write the constants in."
        )
    if name == "poly":
        return {"degree": options["degree"], **parsing.poly_constants(x, options["degree"])}
    if name == "bs":
        return _spline_constants(text, x, options)
    center, scale = options["center"], options.get("scale", options.get("rescale"))
    center = float(x.mean()) if center is True else center
    if scale is True:
        with np.errstate(all="ignore"):
            scale = float(np.sqrt(np.square(x - center).sum() / (len(x) - options["ddof"])))
    return {"center": center, "scale": scale}


def replacement(node: Node, learnt: Learnt) -> str:
    """How to write a transform so that it has nothing left to learn."""
    name, given, text, argument = node.value
    for inner in reversed(list(node.arguments[0].walk())):
        if inner.kind == "transform" and inner.value[2] in learnt:
            argument = argument.replace(inner.value[2], replacement(inner, learnt))
    fixed = learnt[text]
    if name == "bs" and None in (given["lower_bound"], given["upper_bound"]):
        # Later rows will pass bounds that were only the first batch's extremes.
        fixed = {**fixed, "extrapolation": fixed.get("extrapolation", "extend")}
    options = ", ".join(f"{key}={value!r}" for key, value in fixed.items())
    return f"{name if name in ('poly', 'bs') else 'scale'}({argument}, {options})"


def _learns(name: str, options: dict[str, Any]) -> bool:
    if name == "poly":
        return not options["raw"] and None in (options["alpha"], options["norms2"])
    if name == "bs":
        return bool(options["df"]) or None in (options["lower_bound"], options["upper_bound"])
    return name == "center" or any(value is True for value in options.values())


def _spline_constants(text: str, x: Floats, options: dict[str, Any]) -> dict[str, Any]:
    low = float(x.min()) if options["lower_bound"] is None else options["lower_bound"]
    high = float(x.max()) if options["upper_bound"] is None else options["upper_bound"]
    knots, degree, mode = options["knots"], options["degree"], options["extrapolation"]
    if options["df"]:
        if knots is not None or options["df"] < degree:
            raise FormulaError(f"Cannot use {text}: give knots, or a df of at least {degree}.")
        inside = x if mode == "extend" else x[(x >= low) & (x <= high)]
        shares = np.linspace(0, 1, options["df"] - degree + 2)[1:-1]
        knots = np.quantile(inside if len(inside) else [low, high], shares).tolist()
    fixed = {"knots": list(knots or ()), "degree": degree, "lower_bound": low, "upper_bound": high}
    return fixed if mode == "raise" else {**fixed, "extrapolation": mode}


def _finite(text: str, node: Node, rows: Rows, learnt: Learnt) -> Floats:
    with np.errstate(all="ignore"):
        values = compute(node, rows, learnt)
    if np.ndim(values) == 0:
        values = np.full(len(rows), values)
    usable = np.abs(values) <= LARGEST
    if usable.all():
        return np.asarray(values)
    place = tuple(np.argwhere(~usable)[0])
    at = place[0]
    uses = dict.fromkeys(part.value for part in node.walk() if part.kind == "column")
    cells = ", ".join(f"{use.column!r} is {rows.values[use][at]}" for use in uses)
    remedy = "Change the expression, or correct or remove the row."
    if node.kind == "transform" and node.value[0] == "bs":
        remedy = "Widen lower_bound and upper_bound, or pass extrapolation='extend'."
    raise DataError(
        f"{text} is {values[place]} in row {rows.index[at] + 1:,}{cells and ', where '}{cells}. "
        f"Values must be finite and within ±{LARGEST:g}. {remedy}"
    )


def compute(node: Node, rows: Rows, learnt: Learnt) -> Any:
    """The values, unchecked. They mean nothing where a row lacks a cell that they need."""
    if node.kind == "constant":
        return np.float64(node.value)
    if node.kind == "column":
        return as_numbers(rows.values[node.value])
    if node.kind == "member":
        use, labels = node.value
        return rows.values[use].recode(dict.fromkeys(labels, 0)) + 1.0
    arguments = [compute(argument, rows, learnt) for argument in node.arguments]
    if node.kind in ("identity", "observed"):
        return arguments[0]
    if node.kind == "coalesce":
        known = [np.broadcast_to(has_value(part, rows), len(rows)) for part in node.arguments]
        return np.select(known, arguments, np.nan)
    if node.kind == "transform":
        name, options, text, _ = node.value
        options = learnt.get(text, options)
        x = np.broadcast_to(arguments[0], len(rows))
        if name in ("poly", "bs"):
            return parsing.basis(text, name, x, options)
        scale = options.get("scale", options.get("rescale"))
        return (x - options["center"]) / (1 if scale is False else scale)
    result = getattr(np, node.value)(*arguments)
    # A comparison must not turn a failure, such as log(-1), into False.
    tested = arguments if node.kind == "logic" else arguments[:1] if node.value == "where" else []
    for argument in tested:
        result = np.where(np.isnan(argument), np.nan, result)
    return result
