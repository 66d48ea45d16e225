"""What a formula may say, and how the rest is refused."""

import re

import pytest

from anyreg.errors import FormulaError
from anyreg.regression.blocks import BlockReader
from anyreg.wording import suggest

SUM = "+".join("abcdefghij")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x^2)", "write **"),
        ("y ~ I((x + z)^2)", "write **"),
        ("y ~ x^2", "Write I(x**2)"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ np.load('x')", "not a known transform"),
        ("y ~ x.item()", "not a known transform"),
        ("y ~ x.shift(1)", "Add the column first"),
        ("y ~ I(x.__class__)", "not allowed"),
        ("y ~ I([a for a in x])", "not allowed"),
        ("y ~ I(x > 1 & z)", "in brackets"),
        ("y ~ C(g, print(1))", "not a known coding"),
        ("y ~ C(g, levels=list(g))", "must be a number"),
        ("y ~ C(g, Treatment('c'), levels=['a', 'b'])", "not among its levels"),
        ("y ~ log(x, 2)", "takes 1 unnamed argument"),
        ("y ~ scale(x, _state=1)", "takes a column"),
        ("y ~ poly(x, 1000000)", "degree=1000000"),
        ("y ~ log(bs(x))", "on its own"),
        ("y + z ~ x", "one outcome"),
        ("x + z", "needs an outcome"),
        ("", "needs an outcome"),
        ("y ~ 0", "no terms"),
        ("y ~ y + x", "both sides"),
        ("y ~ Intercept", "named Intercept"),
        ("y ~ 2:x", "as a factor"),
        ("y ~ x | g | h", "one |"),
        ("y | g ~ x", "one |"),
        ("y ~ x |", "After |, write columns"),
        ("y ~ x | g * h", "After |, write columns"),
        ("y ~ x | log(g)", "After |, write columns"),
        ("y ~ x | g[z]", "a slope for each level"),
        ("y ~ 1 | g", "nothing to estimate"),
        ("y ~ x | y", "both sides"),
        ("y ~ x | " + "+".join(f"g{i}" for i in range(17)), "At most 16"),
        ("y ~ x | z ~ w", "Instrumental"),
        ("y ~ x | g | z ~ w", "Instrumental"),
        ("y ~ w + [x ~ z]", "Instrumental"),
        ("y ~ w | g | (x ~ z)", "Instrumental"),
        ("y ~ x + (1 | g)", "Random effects"),
        ("y ~ x + (x || g)", "Random effects"),
        ("Surv(t, d) ~ x", "family='poisson'"),
        ("y ~ lag(x)", "Add the column first"),
        ("y ~ l(x, 1:3) | g", "Add the column first"),
        ("y ~ s(x)", "bs(x, df=5)"),
        ("y ~ x + offset(log(t))", "offset='log(column)'"),
        ("y ~ factor(g)", "write C(g)"),
        ("y ~ as.factor(g)", "write C(g)"),
        ("cbind(k, n - k) ~ x", "trials="),
        ("y ~ (x", "Cannot parse"),
        ("y ~ unit price", "backticks"),
        ("y ~ 9**9**9", "power"),
        (f"y ~ ({SUM})**20", "too large"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "too large"),
        ("y ~ I(" + "x+" * 5000 + "x)", "Cannot"),
        (None, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refused_at_once(formula, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        BlockReader(formula)


@pytest.mark.parametrize("formula", ["y ~ open({!r}, 'w')", "I(open({!r}, 'w')) ~ ."])
def test_nothing_is_run(formula, tmp_path):
    with pytest.raises(FormulaError, match="not a known transform"):
        BlockReader(formula.format(str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["cost ($)", "a-b", "any", "[x]", "<b>", "=1+1", "class", "g", "it's", "a:b", "µg", "1"]
)
def test_awkward_names(name, read):
    data = {"y": [1, 2], name: [1, 4]}
    reader, matrix, _ = read(f"y ~ `{name}` + sqrt(`{name}`) + I(`{name}` * `{name}`)", data)
    assert reader.design.terms[1] == name
    assert matrix.tolist() == [[1, 1, 1, 1], [1, 4, 2, 16]]
    assert read("y ~ .", data)[0].design.terms == ["Intercept", name]


def test_a_misspelt_column_gets_the_nearest_name(read):
    with pytest.raises(FormulaError, match=r"no column 'histroy'\. Did you mean 'History'"):
        read("y ~ histroy", {"y": [1], "History": [2]})


def test_the_dot_leaves_out_columns_with_another_role(read):
    data = {"": [0], "a": [1], "b": [2], "x": [3], "w": [1], "t": [5]}
    reader, *_ = read("I(a + b) ~ .", data, {**data, "late": [1]}, weights="w", time="t")
    assert (reader.outcome.text, reader.design.terms) == ("I(a + b)", ["Intercept", "x"])


def test_comparisons_with_labels_and_dates(read):
    data = {"y": [1, 2], "g": ["a", "b"], "day": ["2024-01-01", "2024-03-01"]}
    _, matrix, _ = read("y ~ 0 + I(g not in ['b', 'c']) + I(day >= '2024-02-01')", data)
    assert matrix.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "term", ["I(a | b)", "{a | b}", "I((a > 0) | ~(b < 1))", "`a|b`", "Q('a|b')"]
)
def test_a_bar_in_brackets_or_quotes_absorbs_nothing(term, read):
    data = {"y": [1, 2, 3], "a": [0, 1, 0], "b": [0, 0, 1], "a|b": [0, 1, 1]}
    reader, matrix, _ = read(f"y ~ {term}", data)
    assert (reader.effects, matrix[:, 1].tolist()) == ((), [0, 1, 1])


@pytest.mark.parametrize(
    ("given", "known", "meant"),
    [
        *[(*pair.split(), False) for pair in ("lag log", "age wage", "state date", "male female")],
        *[(*pair.split(), False) for pair in ("x10 x11", "treated untreated", "g[T.z] g[T.b]")],
        *[(*pair.split(), True) for pair in ("yaer year", "userid user_id", "g[b] g[T.b]")],
        *[(*pair.split(), True) for pair in ("revenua revenue", "rpice price", "min minimum")],
    ],
)
def test_only_a_slip_gets_a_suggestion(given, known, meant):
    assert suggest(given, [known]) == (
        f"Did you mean {known!r}?" if meant else f"Found: {known!r}."
    )
