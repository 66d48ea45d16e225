"""Terms and values against formulaic, over any split into batches."""

import copy
import pickle
import re
from itertools import pairwise

import formulaic
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from anyreg.errors import DataError, FormulaError, OptionError
from anyreg.regression.blocks import BlockReader

FIXED = [
    "y ~ 1",
    "y ~ x + z + flag",
    "y ~ g + x",
    "y ~ 0 + g + h",
    "y ~ g * h * x",
    "y ~ g:h",
    "y ~ x:g + z:h:g - 1",
    "y ~ g / x + h",
    "y ~ (x + g + h)**2",
    "y ~ .",
    "y ~ . - z + x:g",
    "I(y + z) ~ C(k) + C(flag)",
    "np.log(x) ~ C(g, Treatment('b')) * z",
    "y ~ C(g, contr.treatment(base='c')) + C(k, Treatment(reference=33))",
    "y ~ C(g, Sum) * C(h, Helmert)",
    "y ~ C(g, contr.diff) + C(k, contr.poly):x + C(h, contr.SAS)",
    "y ~ C(g, contr.helmert(reverse=False, scale=True)):h",
    "y ~ C(h, levels=['w', 'u', 'v'])",
    "y ~ I(x**2) + log(x):np.abs(z) + {x / 2} + Q('z') + Q('g')",
    "y ~ I(x > 2) + I((z < 0) & (x > 3)) + I(g == 'a') + C(z > 0)",
    "y ~ np.where(z > 0, x, 0) + np.clip(z, -1, 1) + poly(x, 3, raw=True)",
    "y ~ scale(x, center=2, scale=3) + bs(x, knots=[2, 3], lower_bound=0, upper_bound=6):h",
]
LEARNT = [
    "y ~ center(x) * g",
    "scale(y) ~ scale(log(x)) + standardize(z)",
    "y ~ poly(x, 3):h + I(center(z)**2)",
    "y ~ bs(x, df=5) + bs(z, degree=2)",
]


@pytest.mark.parametrize("formula", FIXED + LEARNT)
def test_terms_and_values_match_formulaic(formula, frame, read):
    expected = formulaic.model_matrix(formula, frame)
    reader, matrix, y = read(formula, frame)
    assert reader.design.terms == list(expected.rhs.columns)
    assert_allclose(matrix, expected.rhs.to_numpy(float), atol=1e-10)
    assert_allclose(y, expected.lhs.to_numpy(float)[:, 0], atol=1e-12)
    assert_allclose(reader.points(frame)[0], matrix @ reader.design.contrasts, atol=1e-10)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.sampled_from(FIXED), st.sets(st.integers(1, 39)), st.sampled_from(["g", "h", "y"]))
def test_any_split_equals_one_batch(frame, read, formula, cuts, order):
    rows = frame[:40].sort_values(order, ascending=False).to_dict("records")
    rows[0] |= {"g": None, "x": None}
    edges = [0, *sorted(cuts), 40]
    parts = [rows[a] if b == a + 1 else rows[a:b] for a, b in pairwise(edges)]
    whole, split = read(formula, rows), read(formula, *parts)
    assert (split[0].design.terms, split[0].intake.counts.missing) == (
        whole[0].design.terms,
        whole[0].intake.counts.missing,
    )
    assert_allclose(split[1], whole[1], atol=1e-10)


def test_a_late_level_only_appends_columns():
    reader = BlockReader("y ~ arm * x")
    first = {"y": [1, 2], "arm": ["b", "c"], "x": [3, 4]}
    (before,) = reader.read(first)
    list(reader.read({"y": 1, "arm": "a", "x": 5}))
    assert_array_equal(reader.points(first)[0], np.pad(before.X, [(0, 0), (0, 2)]))
    assert reader.design.groups["arm:x"] == ["arm[T.b]:x", "arm[T.c]:x"]
    assert set(reader.design.contrasts.flat) == {-1, 0, 1}


def test_a_reference_that_has_not_arrived_has_a_zero_column_and_a_note():
    reader = BlockReader("y ~ C(arm, Treatment('contrl'))")
    (block,) = reader.read({"y": [1, 2], "arm": ["control", "new"]})
    assert block.X.tolist() == [[1, 0, 0], [1, 1, 0]]
    assert "Did you mean 'control'?" in reader.design.unseen[0]
    list(reader.read({"y": 1, "arm": "contrl"}))
    assert (reader.design.unseen, reader.design.width) == ([], 3)


def test_a_level_outside_the_declared_ones_is_an_error(read):
    with pytest.raises(DataError, match="row 2: 'c' is not one of"):
        read("y ~ C(g, levels=['a', 'b'])", {"y": [1, 2], "g": ["a", "c"]})


def test_rows_to_predict(frame, read):
    reader, *_ = read("y ~ g + x", frame)
    state = pickle.dumps(reader)
    rows = reader.points({"g": ["a", None], "x": [1, 2]})[0]
    assert np.isnan(rows).tolist() == [[False] * 5, [True] * 5]
    with pytest.raises(DataError, match=r"row 1: 'A' is not one of the model's levels. Did you"):
        reader.points({"g": "A", "x": 1})[0]
    assert pickle.dumps(reader) == state


@pytest.mark.parametrize(
    "clone", [BlockReader.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))]
)
def test_copies_are_independent(clone, read):
    reader, *_ = read("y ~ g", {"y": [1, 2], "g": ["a", "b"]})
    other = clone(reader)
    list(other.read({"y": [1, None], "g": ["c", "d"]}))
    assert (other.design.terms[1:], other.intake.counts.missing) == (["g[T.b]", "g[T.c]"], {"y": 1})
    assert (
        reader.design.terms[1:],
        reader.intake.counts.missing,
        reader.intake.counts.left_out,
    ) == (["g[T.b]"], {}, 0)


@pytest.mark.parametrize("formula", LEARNT)
def test_a_second_batch_is_refused_with_a_replacement_that_works(formula, frame, read):
    with pytest.raises(FormulaError, match="start again and write") as refusal:
        read(formula, frame, frame)
    fixed = formula
    for change in str(refusal.value).partition(" write ")[2].removesuffix(".").split(", and "):
        fixed = fixed.replace(*change.split(" as "))
    assert_allclose(read(fixed, frame[:7], frame[7:])[1], read(formula, frame)[1], atol=1e-12)


def test_weights():
    reader = BlockReader("y ~ g", weights="w")
    (block,) = reader.read({"y": [1, 2, 3, 4], "g": list("abcd"), "w": [2, 0, None, 0.5]})
    assert block.weights.tolist() == [2, 0.5]
    assert (
        reader.intake.counts.left_out,
        reader.intake.counts.zero_weight,
        reader.intake.counts.missing,
    ) == (1, 1, {"w": 1})
    assert reader.design.terms == ["Intercept", "g[T.d]"]
    for weight in (-1.0, np.inf):
        with pytest.raises(DataError, match=f"'w', row 2: {weight}"):
            list(reader.read({"y": [1, 2], "g": ["a", "a"], "w": [1, weight]}))
    with pytest.raises(OptionError, match="name of a column"):
        BlockReader("y ~ g", weights=np.ones(3))


def test_time_sorts_stably_and_never_goes_back():
    reader = BlockReader("y ~ 1", time="t")
    days = ["2024-01-02", "2024-01-01", "2024-01-02", "2024-01-01"]
    (block,) = reader.read({"y": [1, 2, 3, 4], "t": days})
    assert block.y.tolist() == [2, 4, 1, 3]
    assert block.time[-1] == np.datetime64("2024-01-02")
    assert len(list(reader.read({"y": 1, "t": "2024-01-02"}))) == 1
    with pytest.raises(DataError, match=r"'t', row 2: 2024-01-01.* is before 2024-01-02"):
        list(reader.read({"y": [1, 2], "t": ["2024-01-03", "2024-01-01"]}))


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        ("y ~ log(x)", 0, "log(x) is -inf in row 3, where 'x' is 0.0"),
        ("y ~ I(log(x) > 0)", -1, "is nan in row 3"),
        ("y ~ x:I(x + 1)", 1e40, "is 1e+80 in row 3"),
        ("y ~ I(9**9**9)", 1, "is inf in row 1"),
        ("y ~ bs(x, lower_bound=0, upper_bound=2)", 3, "in row 3, where 'x' is 3.0"),
        ("y ~ scale(x)", 1, "too few different values"),
    ],
)
def test_values_that_cannot_be_computed(formula, x, message, read):
    with pytest.raises(DataError, match=re.escape(message)):
        read(formula, {"y": [1, 2, 3], "x": [1, None, x]})


@pytest.mark.parametrize("time", [None, "t"])
def test_an_id_used_as_a_category_is_refused_by_name(time, read):
    ids = np.arange(200_000)
    with pytest.raises(DataError, match=r"limit is 2,000: 'C\(user\)'"):
        read("y ~ C(user)", {"y": ids, "user": ids, "t": -ids}, time=time)


def test_a_wide_design_comes_in_small_blocks():
    ids = np.arange(20_000)
    sizes = [block.X.shape for block in BlockReader("y ~ C(g)").read({"y": ids, "g": ids % 500})]
    assert sum(rows for rows, _ in sizes) == 20_000
    assert max(rows * width for rows, width in sizes) <= 2**21
