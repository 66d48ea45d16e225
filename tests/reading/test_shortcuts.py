"""The quick ways through a column give what the plain ones would."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyreg as ar
from anyreg.reading.column_types import Labels, cast_text, distinct_cells


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["bool", "int8", "uint8", "int64", "uint64"]), st.integers(0, 2**32))
def test_whole_numbers_are_told_apart_as_pandas_tells_them(dtype, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-rng.integers(2) * 128, rng.choice([2, 128, 5000]), 3000).astype(dtype)
    values[: rng.integers(2000)] = 0  # so that some come only late
    expected_codes, expected = pd.factorize(values)
    for cells in (values, pa.array(pd.Categorical(values))):
        codes, distinct = distinct_cells(cells)
        assert (codes.tolist(), distinct) == (expected_codes.tolist(), expected.tolist())


def test_names_are_used_in_order_of_appearance_however_late():
    codes = np.array([2, -1] * 1000 + [0, 3], np.int32)
    assert Labels(codes, list("abcde")).used() == ["c", "a", "d"]


@pytest.mark.parametrize("first", ["NA", "None", "nan", "inf", "Infinity"])
def test_a_first_cell_of_letters_may_still_start_numbers(first):
    assert cast_text(pa.array([first, "1.5"]), "number")[1] == 1.5


@pytest.mark.parametrize("wild", [np.inf, -np.inf, 1e61, -1e300])
def test_a_wild_value_is_found_with_or_without_a_blank(wild):
    for other in (1.0, np.nan):
        with pytest.raises(ar.DataError, match=r"'x', row 3.*beyond"):
            ar.fit("y ~ x", {"y": np.arange(4.0), "x": np.array([0, other, wild, 2])})


def test_large_values_within_the_limit_are_kept():
    assert ar.fit("y ~ x", {"y": np.arange(4.0), "x": np.array([0, 1e59, -1e59, 2])}).n == 4
