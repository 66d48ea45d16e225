"""All that formulaic does for us: parsing, contrast matrices and bases.

It never sees a user's data frame and never evaluates a user's code. It is slow to import, so plain
formulas and treatment coding do without it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import product as grid
from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import MOST_COLUMNS, Floats
from anyreg.errors import FormulaError
from anyreg.formula import lacking
from anyreg.formula.plain import Side, WrittenFactor, plain_sides
from anyreg.formula.syntax import Expression, Names, column_expression, parse_expression
from anyreg.reading.intake import Use

# These refuse a formula before parsing or expanding it takes minutes.
_MAX_CHARACTERS = 50_000
_MAX_ORDER = 8
_MAX_PRODUCTS = 50_000
_MAX_POWER = 64

# A product of factors: each one's position, and whether it leaves out a reference level.
Product = tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Terms:
    """The right side of a formula. A term lists positions in `factors`; the intercept none."""

    factors: tuple[Expression, ...]
    terms: tuple[tuple[int, ...], ...]
    has_dot: bool = False


class Formula(NamedTuple):
    outcome: Expression
    right: Terms


def parse_formula(text: str, columns: Sequence[str] = ()) -> Formula:
    """Parse and allow-list a formula. `.` stands for those `columns` that the outcome leaves."""
    names = Names()
    left, right, has_dot = _parse(_hidden(text, names), names, [])
    if left is None:
        raise FormulaError("The formula needs an outcome and a ~, as in 'y ~ x'.")
    if len(left) != 1 or len(left[0]) != 1:
        raise FormulaError("Write one outcome to the left of ~. For arithmetic, write I(a + b).")
    outcome = _expression(left[0][0], names, factor=False)
    if has_dot and columns:
        used = {use.column for use, _ in outcome.uses()}
        terms = parse_terms(text, [name for name in columns if name not in used])
    else:
        terms = _terms(right, names, has_dot=has_dot)
    if any(f.root.value == Use(outcome.text, "either") for f in terms.factors):
        raise FormulaError(f"The outcome {outcome.text!r} is on both sides of ~.")
    return Formula(outcome, terms)


def parse_terms(text: str, columns: Sequence[str] | None = None) -> Terms:
    """The right side alone, with or without a ~. `.` waits until `columns` are given."""
    names = Names()
    _, right, has_dot = _parse(_hidden(text, names), names, list(map(names.alias, columns or ())))
    return _terms(right, names, has_dot=has_dot and columns is None)


def _hidden(text: str, names: Names) -> str:
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    if len(text) > _MAX_CHARACTERS:
        raise FormulaError(f"The formula is longer than {_MAX_CHARACTERS:,} characters.")
    lacking.check_structure(text)
    return names.hide(text)


def _terms(right: Side, names: Names, *, has_dot: bool) -> Terms:
    if not right and not has_dot:
        raise FormulaError("The formula has no terms. For a mean, write y ~ 1.")
    if len(right) > MOST_COLUMNS or any(len(term) > _MAX_ORDER for term in right):
        raise _too_large()
    found = {factor.text: factor for term in right for factor in term}
    positions = {text: position for position, text in enumerate(found)}
    factors = tuple(_expression(factor, names, factor=True) for factor in found.values())
    if [] in right and any(factor.text == "Intercept" for factor in factors):
        raise FormulaError("A column is named Intercept. Rename it, or add - 1 to the formula.")
    terms = tuple(tuple(positions[factor.text] for factor in term) for term in right)
    return Terms(factors, terms, has_dot)


def _too_large() -> FormulaError:
    return FormulaError(
        f"The formula is too large: the limits are {MOST_COLUMNS:,} design columns, {_MAX_ORDER} "
        f"factors in an interaction and {_MAX_PRODUCTS:,} products in one expansion."
    )


def _parse(text: str, names: Names, columns: list[str]) -> tuple[Side | None, Side, bool]:
    """The factors of each term on the left and on the right, and whether `.` occurs."""
    if plain := plain_sides(text):
        return *plain, False
    parser = import_module("formulaic.parser").DefaultFormulaParser(
        operator_resolver=_bounded_resolver()(), feature_flags={"twosided"}
    )
    try:
        has_dot = any(token.token == "." for token in parser.get_tokens(text))
        # The key is the one that formulaic's `model_matrix` documents for `.`.
        sides = parser.get_terms(text, context={"__formulaic_variables_available__": columns})
    except FormulaError:
        raise
    except Exception as error:  # formulaic lets many kinds through, from Python's parser too
        for call in re.findall(r"(?<![\w.])([\w.]+) ?\(", lacking.without_quotes(text)):
            if "%in%" not in text and (
                advice := lacking.advice_on(call)
            ):  # as.factor(g) is not Python
                raise FormulaError(f"Cannot use {call}(...): {advice}.") from error
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0].rstrip(".")
        raise FormulaError(
            names.show(f"Cannot parse the formula {text[:200]!r}: {reason}. ")
            + lacking.advice_on_marks(text)
        ) from error
    if not hasattr(sides, "lhs"):
        return None, _factors(sides.root), has_dot
    return _factors(sides.lhs), _factors(sides.rhs), has_dot


def _factors(side: Any) -> Side:
    terms = (
        [WrittenFactor(one.expr, one.eval_method.value) for one in term.factors] for term in side
    )
    return sorted(([one for one in term if one != ("1", "literal")] for term in terms), key=len)


@cache
def _bounded_resolver() -> Any:
    """formulaic's class of operators, with a bound on those that multiply terms."""
    base: Any = import_module("formulaic.parser").DefaultOperatorResolver

    def bounded(operator: Any) -> Any:
        if operator.symbol not in ("*", ":", "**", "^"):
            return operator
        return type(operator)(
            operator.symbol,
            arity=operator.arity,
            precedence=operator.precedence,
            associativity=operator.associativity,
            to_terms=_bounded(operator.to_terms, power=operator.symbol in ("**", "^")),
        )

    class BoundedResolver(base):  # type: ignore[misc]
        @property
        def operators(self) -> list[Any]:
            return [bounded(operator) for operator in super().operators]

    return BoundedResolver


def _bounded(expand: Callable[..., Any], *, power: bool) -> Callable[..., Any]:
    """Refuse an expansion by its size, before formulaic spends time on it."""

    def checked(left: Any, right: Any) -> Any:
        size = len(left) * len(right)
        if power:
            if len(right) != 1 or not (exponent := str(next(iter(right)))).isdecimal():
                raise FormulaError("A power of terms must be a whole number, as in (a + b)**2.")
            if len(left) == 1:
                # R and formulaic silently read x^2 as x.
                raise FormulaError("Outside I(), a power only crosses terms. Write I(x**2).")
            size = len(left) ** min(int(exponent), _MAX_POWER)
        if size > _MAX_PRODUCTS or (power and int(exponent) > _MAX_POWER):
            raise _too_large()
        return expand(left, right)

    return checked


def _expression(token: WrittenFactor, names: Names, *, factor: bool) -> Expression:
    if token.method == "literal":
        raise FormulaError(f"Cannot use {token.text} as a factor. Write I(2 * x) to rescale x.")
    if token.method == "lookup":
        return column_expression(names.column(token.text), "either" if factor else "number")
    return parse_expression(token.text, factor=factor, names=names)


def products(formula: Terms, categorical: Sequence[bool]) -> list[list[Product]]:
    """For each term, the products that make it full rank beside the terms before it.

    The rule is patsy's and formulaic's. A category spans the constant and its reduced columns, so
    a term spans one piece for each subset of its categories, and keeps the pieces that are new.
    """
    spanned: set[frozenset[tuple[int, bool]]] = set()
    result = []
    for term in formula.terms:
        choices = [(((f, True),), ()) if categorical[f] else (((f, False),),) for f in term]
        pieces = [sum(choice, ()) for choice in grid(*choices)]
        result.append(_joined([piece for piece in pieces if frozenset(piece) not in spanned]))
        spanned.update(map(frozenset, pieces))
    return result


def _joined(pieces: list[Product]) -> list[Product]:
    """The same span in few products: p, and p times a reduced factor, are p times the full one."""
    kept: list[Product] = []
    for piece in sorted(pieces, key=len):
        for shorter in kept:
            extra = set(piece).difference(shorter) if len(piece) == len(shorter) + 1 else ()
            if len(extra) == 1 and min(extra)[1]:
                full = tuple((one[0], one[1] and one not in extra) for one in piece)
                kept = _joined([*(other for other in kept if other != shorter), full])
                break
        else:
            kept.append(piece)
    return kept


def _transforms() -> Any:
    return import_module("formulaic.transforms")


def reduced_coding(factor: Expression, levels: list[str]) -> tuple[list[str], Floats]:
    """The names, and the (levels, levels - 1) matrix, of a factor's columns beside an intercept."""
    if len(levels) == 1:
        return [], np.empty((1, 0))
    if factor.coding in (None, "treatment", "sas"):
        base = factor.options.get("base", levels[-1 if factor.coding == "sas" else 0])
        names = [f"{factor.text}[T.{level}]" for level in levels if level != base]
        return names, np.delete(np.eye(len(levels)), levels.index(base), axis=1)
    coding = getattr(_transforms().ContrastsRegistry, str(factor.coding))(**factor.options)
    matrix, form = coding.get_coding_matrix(levels), coding.get_factor_format(levels)
    return [form.format(name=factor.text, field=field) for field in matrix], matrix.to_numpy()


def poly_constants(x: Floats, degree: int) -> dict[str, list[float]]:
    """The recurrence constants of the polynomials that are orthogonal on `x`."""
    alpha: list[float] = []
    norms2 = [float(len(x))]
    before, current = np.zeros(len(x)), np.ones(len(x))
    with np.errstate(all="ignore"):
        for _ in range(degree):
            alpha.append(float(np.sum(x * current**2) / norms2[-1]))
            before, current = current, _next_polynomial(x, before, current, alpha[-1], norms2)
            norms2.append(float(np.sum(current**2)))
    return {"alpha": alpha, "norms2": norms2}


def _next_polynomial(
    x: Floats, before: Floats, current: Floats, alpha: float, norms2: list[float]
) -> Floats:
    """The three-term recurrence. `norms2` ends with the squared norm of `current`."""
    beta = np.divide(norms2[-1], norms2[-2]) if len(norms2) > 1 else 0.0
    return (x - alpha) * current - beta * before


def _orthonormal(x: Floats, alpha: list[float], norms2: list[float]) -> Floats:
    """The columns of R's poly(). formulaic's takes fixed constants only as private state."""
    columns: list[Floats] = [np.zeros(len(x)), np.ones(len(x))]
    for k, centre in enumerate(alpha):
        columns.append(_next_polynomial(x, columns[-2], columns[-1], centre, norms2[: k + 1]))
    return np.asarray(np.column_stack(columns[2:]) / np.sqrt(norms2[1:]))


def basis(text: str, name: str, x: Floats, options: dict[str, Any]) -> Floats:
    """The columns of poly or bs with fixed constants. Rows where it is undefined are NaN."""
    if name == "poly":
        degree, alpha, norms2 = options["degree"], options["alpha"], options["norms2"]
        if options.get("raw", False):
            return np.array(_transforms().poly(x, degree, raw=True))
        if (len(alpha), len(norms2)) != (degree, degree + 1):
            raise FormulaError(f"Cannot use {text}: give {degree} alpha and {degree + 1} norms2.")
        return _orthonormal(x, alpha, norms2)
    low, high, knots = options["lower_bound"], options["upper_bound"], options["knots"] or []
    if not (low < high and all(low <= knot <= high for knot in knots)):
        raise FormulaError(f"Cannot use {text}: the knots must lie between {low} and {high}.")
    mode = options.get("extrapolation", "raise")
    undefined = np.isnan(x) | (((x < low) | (x > high)) & (mode == "raise"))
    given = options | {"knots": sorted(knots)}
    columns = _transforms().basis_spline(np.where(undefined, low, x), **given)
    return np.where(undefined[:, None], np.nan, np.column_stack(list(columns.values())))
