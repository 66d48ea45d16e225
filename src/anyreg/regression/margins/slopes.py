"""The derivatives, degrees and inverses of a formula's expressions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from anyreg.arrays import Floats
from anyreg.formula.expressions import Learnt, compute
from anyreg.formula.parsing import basis
from anyreg.formula.syntax import Node
from anyreg.reading.intake import Rows

STEPS = ("floor", "ceil", "round", "sign", "floor_divide")
# Each function's derivative in each of its arguments.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda a, b: (1, 1),
    "subtract": lambda a, b: (1, -1),
    "multiply": lambda a, b: (b, a),
    "divide": lambda a, b: (1 / b, -a / b**2),
    "mod": lambda a, b: (1, -(a // b)),
    "power": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "minimum": lambda a, b: (a <= b, a > b),
    "maximum": lambda a, b: (a > b, a <= b),
    "clip": lambda a, low, high: ((low < a) & (a <= high), a <= low, a > high),
    "where": lambda test, a, b: (0, test != 0, test == 0),
    "negative": lambda a: (-1,),
    "positive": lambda a: (1,),
    "abs": lambda a: (np.sign(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "cbrt": lambda a: (1 / (3 * np.cbrt(a) ** 2),),
    "square": lambda a: (2 * a,),
    "exp": lambda a: (np.exp(a),),
    "exp2": lambda a: (np.exp2(a) * np.log(2),),
    "expm1": lambda a: (np.exp(a),),
    "log": lambda a: (1 / a,),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "sin": lambda a: (np.cos(a),),
    "cos": lambda a: (-np.sin(a),),
    "tan": lambda a: (1 / np.cos(a) ** 2,),
    "arcsin": lambda a: (1 / np.sqrt(1 - a**2),),
    "arccos": lambda a: (-1 / np.sqrt(1 - a**2),),
    "arctan": lambda a: (1 / (1 + a**2),),
    "sinh": lambda a: (np.cosh(a),),
    "cosh": lambda a: (np.sinh(a),),
    "tanh": lambda a: (1 / np.cosh(a) ** 2,),
    "arcsinh": lambda a: (1 / np.hypot(1, a),),
}
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda value: 10.0**value,
    "log1p": np.expm1,
    "sqrt": np.square,
    "arcsinh": np.sinh,
}
# A spline's central difference spans this share of its range.
_SPLINE_STEP = 1e-6
# The imaginary step that differentiates a polynomial, with no difference to lose digits in.
_IMAGINARY_STEP = 1e-60


def columns_of(node: Node) -> list[str]:
    """The names of the columns that an expression reads."""
    uses = (
        part.value if part.kind == "column" else part.value[0]
        for part in node.walk()
        if part.kind in ("column", "member")
    )
    return list(dict.fromkeys(use.column for use in uses))


def is_step(node: Node) -> bool:
    return node.kind in ("logic", "member") or (node.kind == "function" and node.value in STEPS)


def has_slope(node: Node, column: str) -> bool:
    """Whether the expression moves with the column between its steps."""
    if node.kind == "column":
        return bool(node.value.column == column)
    return not is_step(node) and any(has_slope(part, column) for part in node.arguments)


def rows_of(nodes: Iterable[Node], columns: Mapping[str, Floats], size: int) -> Rows:
    """Columns of numbers, as these expressions read them. Those not given are 0."""
    uses = {part.value for node in nodes for part in node.walk() if part.kind == "column"}
    return Rows({use: columns.get(use.column, np.zeros(size)) for use in uses}, np.arange(size))


@np.errstate(all="ignore")
def slope(node: Node, column: str, rows: Rows, learnt: Learnt) -> Floats:
    """The derivative in `column`: (rows,) or, for poly and bs, (rows, columns)."""
    if node.kind == "column" or not has_slope(node, column):
        return np.full(len(rows), float(has_slope(node, column)))
    values = [np.broadcast_to(compute(part, rows, learnt), len(rows)) for part in node.arguments]
    inner = [slope(part, column, rows, learnt) for part in node.arguments]
    if node.kind == "transform":
        return (_transform_slope(node, values[0], learnt).T * inner[0]).T
    total = np.zeros(len(rows))
    for partial, part in zip(_PARTIALS[node.value](*values), inner, strict=True):
        # A branch that is not taken may be undefined.
        total += np.where((part == 0) | (partial == 0), 0.0, partial * part)
    return total


def _transform_slope(node: Node, x: Floats, learnt: Learnt) -> Floats:
    name, options, text, _ = node.value
    options = learnt.get(text, options)
    if name == "poly" and options.get("raw"):
        powers = np.arange(options["degree"])
        return np.asarray((powers + 1) * x[:, None] ** powers)
    if name == "poly":
        stepped: Any = x + _IMAGINARY_STEP * 1j
        return basis(text, name, stepped, options).imag / _IMAGINARY_STEP
    if name == "bs":
        low, high = options["lower_bound"], options["upper_bound"]
        above, below = (x + side * _SPLINE_STEP * (high - low) for side in (1, -1))
        extended = options | {"extrapolation": "extend"}
        rise = basis(text, name, above, extended) - basis(text, name, below, extended)
        moves = ((low <= x) & (x <= high)) | (options.get("extrapolation") == "extend")
        return np.asarray(rise * (moves / (above - below))[:, None])
    return np.full(len(x), 1 / (options.get("scale", options.get("rescale")) or 1))


def degree(node: Node) -> float:
    """As a polynomial in its columns, or infinite if it is none."""
    if node.kind in ("column", "member"):
        return 1 if node.kind == "column" else np.inf
    inner = list(map(degree, node.arguments))
    if not any(inner):
        return 0
    name = node.value[0] if node.kind == "transform" else node.value
    if name in ("add", "subtract", "negative", "positive", "center", "scale", "standardize"):
        return max(inner)
    if name == "multiply" or (name == "divide" and not inner[1]):
        return sum(inner)
    if name in ("square", "poly"):
        return inner[0] * (2 if name == "square" else int(node.value[1]["degree"]))
    if name == "power" and (power := node.arguments[1]).kind == "constant":
        return inner[0] * power.value if power.value >= 1 and power.value % 1 == 0 else np.inf
    return np.inf


def line_of(node: Node, column: str, learnt: Learnt) -> tuple[float, float] | None:
    """(a, b), if the column is a + b times the expression's first column."""
    is_poly = node.kind == "transform" and node.value[0] == "poly"
    if columns_of(node) != [column] or degree(node.arguments[0] if is_poly else node) != 1:
        return None
    origin = rows_of([node], {}, 1)
    value, rise = compute(node, origin, learnt).flat[0], slope(node, column, origin, learnt).flat[0]
    return (-value / rise, 1 / rise) if rise else None


def inverse(node: Node, column: str, values: Floats, learnt: Learnt) -> Floats | None:
    """The column, from the values of an expression that can be undone."""
    if line := line_of(node, column, learnt):
        return line[0] + line[1] * (values if values.ndim == 1 else values[:, 0])
    if node.kind == "function" and node.value in _INVERSES:
        return inverse(node.arguments[0], column, _INVERSES[node.value](values), learnt)
    return None
