"""Metrics, as users write them."""

import ast
import re
from dataclasses import dataclass, replace

from anyreg.errors import FormulaError
from anyreg.formula import expressions
from anyreg.formula.syntax import Expression, Names, column_expression, parse_expression

_PERCENT = re.compile(r",\s*(?:p(\d+\.?\d*)|(\d+\.?\d*)\s*%)\s*\)")


@dataclass(frozen=True)
class Quantity:
    """A number for each row, how a unit's rows are combined, and a fixed or a quantile cap."""

    expression: Expression
    combine: str = "sum"
    cap: float | None = None
    quantile: float | None = None


def parse_metric(text: str) -> tuple[Quantity, ...]:
    """One quantity, or a ratio's numerator and denominator."""
    names = Names()
    hidden = _PERCENT.sub(lambda m: f", percent={m[1] or m[2]})", names.hide(text)).strip()
    try:
        tree = ast.parse(hidden, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Not an expression, so a name: the reader suggests the nearest column.
        return (Quantity(column_expression(text, "number")),)
    if isinstance(tree, ast.BinOp) and _is_ratio(tree):
        return _quantity(tree.left, text, names), _quantity(tree.right, text, names)
    return (_quantity(tree, text, names),)


def _is_ratio(tree: ast.AST) -> bool:
    if not (isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Div)):
        return False
    return any(isinstance(node, ast.Name) for node in ast.walk(tree.right))


def _quantity(tree: ast.expr, text: str, names: Names) -> Quantity:
    called = ast.unparse(tree.func) if isinstance(tree, ast.Call) else ""
    if isinstance(tree, ast.Call) and called == "cap":
        try:
            inner, limit = *tree.args, *(keyword.value for keyword in tree.keywords)
            number = float(ast.literal_eval(limit))
        except (TypeError, ValueError) as error:
            raise FormulaError(f"In {text!r}, write cap(x, 500) or cap(x, 99%).") from error
        if not tree.keywords:
            return replace(_quantity(inner, text, names), cap=number)
        if tree.keywords[0].arg != "percent" or not 50 <= number < 100:
            raise FormulaError(
                f"In {text!r}, a cap is a number or a percentile from 50% to below 100%."
            )
        return replace(_quantity(inner, text, names), quantile=number / 100)
    if isinstance(tree, ast.Call) and called in ("sum", "mean", "max") and len(tree.args) == 1:
        inner_quantity = _quantity(tree.args[0], text, names)
        if inner_quantity != Quantity(inner_quantity.expression):
            raise FormulaError(
                f"In {text!r}, put cap(...) outside {called}(...), and use one of each."
            )
        return replace(inner_quantity, combine=called)
    if called != "I" and any(map(_is_ratio, ast.walk(tree))):
        raise FormulaError(
            f"{text!r} could mean a ratio of totals or a mean of ratios. For the first, end with "
            "the denominator, as in 100 * a / b. For the second, wrap it in I(...)."
        )
    expression = parse_expression(ast.unparse(tree), names=names)
    if expressions.learners(expression) or not list(expression.uses()):
        raise FormulaError(f"The metric {text!r} must use a column, and learn no constants.")
    return Quantity(expression)
