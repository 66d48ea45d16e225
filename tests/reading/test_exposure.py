"""A row of no exposure and no events is left out."""

import numpy as np
import pandas as pd
import pytest

import anyreg as ar


@pytest.fixture
def visits():
    days = np.arange(400) % 4
    with np.errstate(divide="ignore"):
        logs = np.log(days)
    return pd.DataFrame(
        {"days": days, "logs": logs, "y": np.random.default_rng(0).poisson(2 * days)}
    )


def fitted(offset, data, family="poisson"):
    if offset == "array":
        return ar.LinearModel(1, family=family).update(np.ones(len(data)), data.y, offset=data.logs)
    return ar.fit("y ~ 1", data, family=family, offset=offset)


@pytest.mark.parametrize("offset", ["log(days)", "I(log(2 * days) - log(2))", "logs", "array"])
def test_no_exposure(visits, offset):
    table = fitted(offset, visits).summary()
    assert "100 rows were left out for a weight, trials or exposure of 0." in table.notes
    assert table[0] == fitted(offset, visits[visits.days > 0]).summary()[0]
    assert table[0]["rate_ratio"] == pytest.approx(visits.y.sum() / visits.days.sum(), rel=0.01)
    assert fitted(offset, visits[:1]).n == 0
    with pytest.raises(ar.DataError, match="inf"):
        fitted(offset, visits, "linear")
    visits.loc[8, "y"] = 3
    with pytest.raises(ar.DataError, match="is 3 in row 9, but the row's exposure is 0"):
        fitted(offset, visits)


@pytest.mark.parametrize("offset", ["log(days)", "logs"])
def test_such_a_row_has_no_prediction(visits, offset, tmp_path):
    fitted(offset, visits).save(tmp_path / "s")
    means = ar.load(tmp_path / "s").predict(visits[:3])["estimate"]
    np.testing.assert_allclose(means, [np.nan, 2, 4], rtol=0.1)
