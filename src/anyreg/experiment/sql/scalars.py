"""The metric language in SQL. A value that is blank or undefined is NULL, and never an error."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from anyreg.arrays import LARGEST
from anyreg.errors import FormulaError
from anyreg.experiment.sql.dialects import double, every, floor, negated, only, some
from anyreg.formula.expressions import learners
from anyreg.formula.syntax import Expression, Node
from anyreg.reading.intake import Use

# Guards repeat their arguments, so deep nesting multiplies the text.
_LONGEST = 50_000
# Stands for infinity where it is only compared, and the argument of exp that nearly reaches it.
_HUGE, _STEEP = 1e300, 690
_PLAIN = {"abs": "ABS", "sin": "SIN", "cos": "COS", "tan": "TAN", "arctan": "ATAN", "tanh": "TANH"}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_TESTS = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} = {1}",
    "not_equal": "{0} <> {1}",
    # AND and OR would give an answer although one side is NULL.
    "logical_and": "ABS(SIGN({0})) + ABS(SIGN({1})) = 2",
    "logical_or": "ABS({0}) + ABS({1}) > 0",
    "logical_not": "{0} = 0",
}
_BASES = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_ALWAYS_FINITE = {*_OPERATORS, "negative", "positive", "abs", "minimum", "maximum", "clip", "where"}


class Leaves(Protocol):
    """A table's cells."""

    def number(self, use: Use) -> str: ...

    def has(self, use: Use) -> str: ...

    def among(self, use: Use, labels: Sequence[str]) -> str: ...


class Scalars:
    """Mirrors `formula.expressions`, and `blanks` for what is in doubt."""

    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves

    def value(self, expression: Expression) -> str:
        if learners(expression):
            raise FormulaError(
                f"{expression.text} learns constants from rows, which a Query does not fetch. "
                "Write the constants in or, for a curve, give powers such as I(x**2)."
            )
        return self._value(expression.root)

    def known(self, node: Node) -> str:
        """Whether a row has the cells that it needs."""
        if node.kind in ("column", "member"):
            return self._leaves.has(node.value if node.kind == "column" else node.value[0])
        found = list(map(self.known, node.arguments))
        if node.kind == "coalesce":
            return some(*found)
        if (node.kind, node.value) == ("function", "where") and every(*found[1:]) != "TRUE":
            chosen = f"COALESCE({self._value(node.arguments[0])}, 1) <> 0"
            either = some(every(chosen, found[1]), every(negated(chosen), found[2]))
            return every(found[0], either)
        return every(*found)

    def finite(self, expression: Expression) -> str:
        """Whether it has a value, for a row that has its cells."""
        risky = (one for one in expression.root.walk() if one.kind in ("function", "transform"))
        if all(one.kind == "function" and one.value in _ALWAYS_FINITE for one in risky):
            return "TRUE"
        return f"COALESCE(ABS({self.value(expression)}), {double(_HUGE)}) <= {double(LARGEST)}"

    def doubtful(self, sides: Sequence[Expression]) -> str:
        known = [self.known(side.root) for side in sides]
        each = zip(sides, known, strict=True)
        found = some(*(every(negated(own), negated(self._excused(one.root))) for one, own in each))
        return every(found, some(*known)) if len(sides) == 2 else found

    def _excused(self, node: Node) -> str:
        if node.kind == "observed":
            return negated(self.known(node))
        return some(*map(self._excused, node.arguments))

    def _value(self, node: Node, *, compared: bool = False) -> str:
        if node.kind == "constant":
            return double(max(min(node.value, _HUGE), -_HUGE))
        if node.kind == "column":
            return self._leaves.number(node.value)
        if node.kind == "member":
            return only(self.known(node), _truth(self._leaves.among(*node.value)))
        if node.kind in ("identity", "observed"):
            return self._value(node.arguments[0], compared=compared)
        compares = node.kind == "logic" or node.value in ("minimum", "maximum", "clip")
        parts = [self._value(part, compared=compares) for part in node.arguments]
        if sum(map(len, parts)) > _LONGEST:
            raise FormulaError(
                "An expression is nested too deeply for a Query. Move it to a SELECT."
            )
        if node.kind == "coalesce":
            each = zip(node.arguments, parts, strict=True)
            return f"CASE {' '.join(f'WHEN {self.known(one)} THEN {own}' for one, own in each)} END"
        if node.kind == "logic":
            return _truth(_TESTS[node.value].format(*parts))
        if node.kind == "transform":
            return _scaled(node, parts[0])
        return _function(node.value, parts, double(_HUGE) if compared else "NULL")


def _truth(condition: str) -> str:
    return f"CAST(CASE WHEN {condition} THEN 1 WHEN NOT ({condition}) THEN 0 END AS DOUBLE)"


def _scaled(node: Node, x: str) -> str:
    name, options, text, _ = node.value
    if name in ("poly", "bs"):
        raise FormulaError(f"A Query cannot compute {text}. Give powers, such as I(x**2).")
    scale = options.get("scale", options.get("rescale"))
    return f"(({x} - {double(options['center'])}) / NULLIF({double(scale or 1)}, 0))"


def least(a: str, b: str) -> str:
    """LEAST would fill a blank with the other side."""
    return f"CASE WHEN {a} <= {b} THEN {a} WHEN {a} > {b} THEN {b} END"


def _function(name: str, parts: Sequence[str], infinity: str) -> str:
    x, y, z = (*parts, "", "")[:3]

    def call(name: str, *parts: str) -> str:
        return _function(name, parts, infinity)

    if name in _PLAIN:
        return f"{_PLAIN[name]}({x})"
    if name in _OPERATORS:
        return f"({x} {_OPERATORS[name]} {y})"
    pole = infinity != "NULL"
    if name in _BASES:
        at_zero = f" WHEN {x} = 0 THEN -{infinity}" * pole
        return f"CASE WHEN {x} > 0 THEN LN({x}) / {double(_BASES[name])}{at_zero} END"
    small, half = f"WHEN ABS({x}) < 1e-5 THEN", floor(f"{x} + 0.5e0")
    forms: dict[str, Callable[[], str]] = {
        "positive": lambda: x,
        "negative": lambda: f"(-{x})",
        "sign": lambda: f"CAST(SIGN({x}) AS DOUBLE)",
        "square": lambda: f"({x} * {x})",
        "divide": lambda: (
            f"CASE WHEN {y} <> 0 THEN {x} / {y} WHEN {y} = 0 AND {x} <> 0 "
            f"THEN SIGN({x}) * {infinity} END"
            if pole
            else f"({x} / NULLIF({y}, 0))"
        ),
        "floor_divide": lambda: floor(f"{x} / NULLIF({y}, 0)"),
        "mod": lambda: f"({x} - {y} * {call('floor_divide', x, y)})",
        "power": lambda: only(
            f"{x} > 0 OR ({x} = 0 AND {y} >= 0) OR ({x} < 0 AND {y} = FLOOR({y}))",
            f"POWER({x}, {y})",
        ),
        "sqrt": lambda: only(f"{x} >= 0", f"SQRT({x})"),
        "cbrt": lambda: f"(SIGN({x}) * POWER(ABS({x}), {double(1 / 3)}))",
        "exp": lambda: (
            f"CASE WHEN {x} < -{_STEEP} THEN 0 WHEN {x} <= {_STEEP} THEN EXP({x}) "
            f"WHEN {x} > {_STEEP} THEN {infinity} END"
        ),
        "exp2": lambda: call("exp", f"({x} * {double(math.log(2))})"),
        "expm1": lambda: f"CASE {small} {x} * (1 + {x} / 2) ELSE {call('exp', x)} - 1 END",
        "log1p": lambda: f"CASE {small} {x} * (1 - {x} / 2) ELSE {call('log', f'(1 + {x})')} END",
        "arcsin": lambda: only(f"ABS({x}) <= 1", f"ASIN({x})"),
        "arccos": lambda: only(f"ABS({x}) <= 1", f"ACOS({x})"),
        "sinh": lambda: only(f"ABS({x}) <= {_STEEP}", f"SINH({x})"),
        "cosh": lambda: only(f"ABS({x}) <= {_STEEP}", f"COSH({x})"),
        "arcsinh": lambda: f"ASINH({x})",
        "floor": lambda: floor(x),
        "ceil": lambda: f"(-{floor(f'-{x}')})",
        # Halves go to the even side, as NumPy's do.
        "round": lambda: (
            f"CASE WHEN {half} - {x} = 0.5e0 THEN 2 * {floor(f'{half} / 2')} ELSE {half} END"
        ),
        "minimum": lambda: least(x, y),
        "maximum": lambda: f"CASE WHEN {x} >= {y} THEN {x} WHEN {x} < {y} THEN {y} END",
        "clip": lambda: least(call("maximum", x, y), z),
        "where": lambda: f"CASE WHEN {x} <> 0 THEN {y} WHEN {x} = 0 THEN {z} END",
    }
    return forms[name]()
