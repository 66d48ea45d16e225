"""The part of a formula after `|`: the factors whose effects are absorbed."""

import ast
import re

from anyreg.errors import FormulaError
from anyreg.formula import lacking
from anyreg.formula.syntax import Names, Translator

# The columns whose combinations are a factor's levels.
Factor = tuple[str, ...]

# Each one is a column of the kept rows, and a part of every step of a fit.
_MOST_COLUMNS = 16


def split_effects(formula: str) -> tuple[str, tuple[Factor, ...]]:
    """The formula up to its `|`, and the factors after it. One in brackets or quotes is not it.

    >>> split_effects("y ~ I(a | b) | user + state:`tax year`")
    ('y ~ I(a | b)', (('user',), ('state', 'tax year')))
    """
    if not isinstance(formula, str) or "|" not in formula:
        return formula, ()
    lacking.check_structure(formula)
    head, *tails = _split(formula, "|")
    if not tails:
        return formula, ()
    if len(tails) > 1 or "~" not in head:
        raise FormulaError("Write one | after the terms, as in 'y ~ x | user + year'.")
    parts = [_split(term, ":^") for term in _split(tails[0], "+")]
    if sum(map(len, parts)) > _MOST_COLUMNS:
        raise FormulaError(f"At most {_MOST_COLUMNS} columns may follow |.")
    factors: dict[frozenset[str], Factor] = {}
    for part in parts:
        columns = tuple(dict.fromkeys(map(_column, part)))
        factors.setdefault(frozenset(columns), columns)
    return head.strip(), tuple(factors.values())


def _split(text: str, separators: str) -> list[str]:
    """At those of the separators that stand outside all brackets and quotes."""
    parts, start, depth = [], 0, 0
    for at, letter in enumerate(lacking.without_quotes(text)):
        depth += (letter in "([{") - (letter in ")]}")
        if not depth and letter in separators:
            parts.append(text[start:at])
            start = at + 1
    return [*parts, text[start:]]


def _column(text: str) -> str:
    names, text = Names(), text.strip()
    if re.fullmatch(r"[^\W\d][\w.]*", text):
        return text
    translator = Translator(text, names)
    try:
        tree = translator.parsed(names.hide(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = ast.Constant(None)
    match tree:
        case ast.Call(ast.Name("C"), [inner], []):
            tree = inner
        case ast.Subscript():
            raise FormulaError(
                f"Cannot absorb {text[:200]}: a slope for each level is not supported. For a "
                "factor of few levels, write it before | as C(g):x."
            )
    if (name := translator.column(tree)) is None:
        raise FormulaError(
            f"Cannot absorb {text[:200]!r}. After |, write columns joined by + or :, as in "
            "'y ~ x | user + state:year', with backticks around unusual names."
        )
    return name
