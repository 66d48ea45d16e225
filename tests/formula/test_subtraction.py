"""Minus signs, and other packages' marks."""

import numpy as np
import pytest

import anyreg as ar

ROWS = dict(
    zip(["x", "pre", "post", "x-usd"], np.random.default_rng(0).normal(size=(4, 50)), strict=True)
)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("post - pre ~ x", r"I\(a - b\)"),
        ("(post - pre) ~ x", r"I\(a - b\)"),
        ("exp(post) - exp(pre) ~ x", r"I\(a - b\)"),
        ("post ~ x - pre", "no term 'pre' to take out"),
        ("post ~ pre + x-usd", "backticks"),
        ("post ~ . - pree", "Did you mean 'pre'"),
        ("post ~ L.x", "add a lag"),
        ("post ~ x##pre", "a:b"),
        ("post ~ (x > 1)", r"inside I\(\)"),
        ("post x pre", "y ~ a"),
        ("post ~ I(x %in% c(1, 2))", "g in"),
        ("post ~ poly(x, 2, raw=TRUE)", "True"),
    ],
)
def test_it_is_refused_with_what_to_write(formula, message):
    with pytest.raises(ar.AnyregError, match=message):
        ar.fit(formula, ROWS)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("post ~ . - Pre - `x-usd`", ["Intercept", "x"]),
        ("I(post - pre) ~ -1 + `x-usd`", ["x-usd"]),
        ("post ~ x * pre - pre - 1", ["x", "x:pre"]),
    ],
)
def test_a_minus_that_takes_a_term_out_stays(formula, terms):
    assert ar.fit(formula, ROWS).terms == terms
