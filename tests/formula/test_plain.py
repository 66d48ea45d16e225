"""What is done without formulaic, beside formulaic."""

import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest
from formulaic.transforms import ContrastsRegistry
from hypothesis import given, settings
from hypothesis import strategies as st

from anyreg.formula.parsing import parse_formula, products, reduced_coding
from anyreg.formula.plain import plain_sides


def joined(parts, signs, most):
    return st.builds(str.join, st.sampled_from(signs), st.lists(parts, min_size=1, max_size=most))


def sums(factors):
    crossed = joined(joined(st.sampled_from(factors), [":", " : "], 3), ["*", " * "], 3)
    return joined(crossed | st.just("1"), ["+", " + "], 4)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(sums(["a", "b", "_c1", "C(a)", "np.log(b)", "e"]))
def test_plain_formulas_parse_as_formulaic_parses_them(right):
    theirs = formulaic.Formula(f"log(y) ~ {right}")
    expected = tuple(
        [[(f.expr, f.eval_method.value) for f in term.factors if f.expr != "1"] for term in side]
        for side in (theirs.lhs, theirs.rhs)
    )
    assert plain_sides(f"log(y) ~ {right}") == expected


@pytest.mark.parametrize(
    "right",
    ["", "a - 1", "0 + a", ".", "a ~ b", "a**2", "a +", "a b", "1:a", "a | b", "C(in)", "I(a + b)"],
)
def test_other_formulas_are_left_to_formulaic(right):
    assert plain_sides(f"y ~ {right}") is None


@settings(derandomize=True, deadline=None, max_examples=100)
@given(sums(list("abcde")), st.sets(st.sampled_from("abcde")), st.sampled_from(["", " + a - 1"]))
def test_terms_are_made_full_rank_as_formulaic_makes_them(right, labelled, ending):
    terms = parse_formula(f"y ~ {right}{ending}").right
    names = [factor.text for factor in terms.factors]
    frame = pd.DataFrame({n: pd.Categorical([0, 1]) if n in labelled else [0, 1] for n in "abcde"})
    structure = formulaic.model_matrix(right + ending, frame).model_spec.structure
    assert products(terms, [name in labelled for name in names]) == [
        [
            tuple((names.index(part.factor.expr), part.reduced) for part in scoped.factors)
            for scoped in term.scoped_terms
        ]
        for term in structure
    ]


@pytest.mark.parametrize("name", ["treatment", "SAS"])
@pytest.mark.parametrize("base", ["", "'b'"])
def test_treatment_coding_is_formulaic_s(name, base):
    (factor,) = parse_formula(f"y ~ C(g, contr.{name}({base}))").right.factors
    theirs = getattr(ContrastsRegistry, name)(**factor.options).get_coding_matrix(list("abc"))
    names, matrix = reduced_coding(factor, list("abc"))
    assert names == [f"{factor.text}[T.{level}]" for level in theirs]
    np.testing.assert_array_equal(matrix, theirs)


def test_a_plain_fit_does_not_import_formulaic():
    script = (
        "import sys, anyreg\n"
        "anyreg.fit('y ~ g * x', {'y': [1, 2, 4], 'g': list('aba'), 'x': [1, 0, 3]}).summary()\n"
        "sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
