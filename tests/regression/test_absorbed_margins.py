"""Marginal effects and covariances beside absorbed effects, against a dummy for each level."""

import numpy as np
import pytest
from mixed_rows import ROWS, fitted

import anyreg as ar


def test_they_are_those_of_dummies():
    model, dummies = fitted("arm * x + z | user"), fitted("arm * x + z + C(user)", cluster="user")
    with pytest.raises(ar.OptionError, match=r"margins\(data\)"):
        model.margins()
    expected = dummies.margins()["estimate"][:4]
    np.testing.assert_allclose(model.margins(ROWS)["estimate"], expected)
    ratios = model.cov_params() / dummies.cov_params().loc[model.terms, model.terms]
    np.testing.assert_allclose(ratios, ratios.iloc[0, 0], rtol=1e-6)


def test_plain_effects_need_no_rows():
    model = fitted("arm + x | user")
    np.testing.assert_array_equal(model.margins()["upper"], model.conf_int()[1])
