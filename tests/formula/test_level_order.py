"""Ordered categories keep their order. The oracle is least squares on formulaic's matrix."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import anyreg as ar

DOSES = ["none", "low", "medium", "high"]


@pytest.fixture
def doses():
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(4, size=400))[::-1]
    dose = pd.Categorical.from_codes(codes, DOSES, ordered=True)
    return pd.DataFrame({"dose": dose, "y": codes + rng.normal(size=400), "t": rng.random(400)})


def assert_as_formulaic(model, data):
    y, X = formulaic.model_matrix(model.formula, data)
    assert model.terms == list(X.columns)
    np.testing.assert_allclose(model.summary()["estimate"], np.linalg.lstsq(X, y)[0].ravel())


@pytest.mark.parametrize(
    "term", ["dose", "C(dose)", "t:dose", *(f"C(dose, {c})" for c in ("Poly", "Helmert", "Diff"))]
)
@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "parquet", "polars parquet"])
def test_the_declared_order_codes_the_levels(doses, term, form, tmp_path):
    enum = pl.from_pandas(doses.astype({"dose": str})).cast({"dose": pl.Enum(DOSES)})
    data = {"pandas": doses, "polars": enum, "arrow": pa.table(doses)}.get(form, tmp_path / "d")
    if form == "parquet":
        doses.to_parquet(data, row_group_size=70)
    elif form == "polars parquet":
        enum.write_parquet(data, row_group_size=70)
    assert_as_formulaic(ar.fit(f"y ~ {term}", data, time="t"), doses)


def test_bins_and_mixed_categories(doses):
    doses["bin"] = pd.cut(doses.t * 20, [0, 2, 10, 20])
    assert ar.fit("y ~ bin", doses).terms[1:] == ["bin[T.(2, 10]]", "bin[T.(10, 20]]"]
    doses["kids"] = doses.dose.cat.rename_categories(["none", 1, 2, "3+"])
    assert ar.fit("y ~ kids", doses).terms[1:] == ["kids[T.1]", "kids[T.2]", "kids[T.3+]"]


def test_order_survives_batches_saving_and_plain_text(doses, tmp_path):
    ar.fit("y ~ C(dose, Poly)", doses[:50]).save(tmp_path / "s")
    model = ar.load(tmp_path / "s").update(doses[50:].astype({"dose": str}))
    assert_as_formulaic(model, doses)
    with pytest.raises(ar.DataError, match="'huge' has no place"):
        model.update({"dose": "huge", "y": 1.0})


def test_partitions(doses):
    frame = pytest.importorskip("dask.dataframe").from_pandas(doses, npartitions=5)
    assert_as_formulaic(ar.fit("y ~ C(dose, Diff)", frame), doses)


def test_batches_that_list_only_their_own_categories(doses):
    model = ar.Regression("y ~ dose")
    for part in (doses[:250], doses[250:]):
        model.update(part.assign(dose=part.dose.cat.remove_unused_categories()))
    assert_as_formulaic(model, doses)


@pytest.mark.parametrize("later", [DOSES[::-1], ["low", "odd"]])
def test_orders_that_disagree_are_refused_unless_levels_settle_it(doses, later):
    more = {"dose": pd.Categorical(["low"], later, ordered=True), "y": [1.0]}
    with pytest.raises(ar.DataError, match="no one order"):
        ar.fit("y ~ dose", doses).update(more)
    assert ar.fit(f"y ~ C(dose, levels={DOSES})", doses).update(more).n == 401


def test_a_trend_over_words_needs_an_order(doses):
    words = doses.assign(dose=doses.dose.cat.as_unordered())
    with pytest.raises(ar.FormulaError, match=r"levels=\[\.\.\.\]"):
        ar.fit("y ~ C(dose, Poly)", words)
    assert ar.fit(f"y ~ C(dose, Poly, levels={DOSES})", words).summary()[1]["estimate"] > 2


def test_labels_are_not_compared_by_order():
    with pytest.raises(ar.FormulaError, match="List those that you mean"):
        ar.Regression("y ~ I(dose > 'low')")
