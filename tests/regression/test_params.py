"""`params`, `conf_int` and `cov_params`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from mixed_rows import OUTCOMES, ROWS, fitted

import anyreg as ar

CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": ROWS.user}}
PEERS = {"linear": smf.ols, "logistic": smf.logit, "poisson": smf.poisson}
# The default's sandwich is only close to HC1.
MODES = [
    ("linear", {}, {"cov_type": "HC1"}, 0.05),
    ("linear", {"noise": ar.Bounded(-9, 9)}, {"cov_type": "HC1"}, 0.1),
    ("linear", {"noise": "gaussian"}, {}, 1e-8),
    ("linear", {"noise": "gaussian", "design": "fixed"}, {}, 1e-8),
    ("linear", {"noise": ar.SubGaussian(1)}, {"cov_type": "fixed scale"}, 1e-8),
    ("linear", {"cluster": "user"}, CLUSTERED, 1e-8),
    ("logistic", {}, {"cov_type": "HC0"}, 1e-6),
    ("logistic", {"noise": "model"}, {}, 1e-6),
    ("poisson", {}, {"cov_type": "HC0"}, 1e-6),
    ("poisson", {"cluster": "user"}, CLUSTERED, 1e-6),
]


@pytest.mark.parametrize(("family", "options", "asked", "tolerance"), MODES)
def test_they_match_statsmodels_and_the_summary(family, options, asked, tolerance):
    model = fitted("arm + x", family, **options)
    peer = PEERS[family](f"{OUTCOMES[family]} ~ arm + x", ROWS).fit(disp=0, **asked)
    summary, found = model.summary(), model.cov_params()
    pd.testing.assert_series_equal(model.params, peer.params, rtol=1e-7)
    scale = np.outer(peer.bse, peer.bse)
    pd.testing.assert_frame_equal(found / scale, peer.cov_params() / scale, atol=tolerance, rtol=0)
    np.testing.assert_allclose(np.diag(found), summary["std_error"] ** 2, rtol=1e-12)
    ends = pd.DataFrame({0: summary["lower"], 1: summary["upper"]}, peer.params.index)
    pd.testing.assert_frame_equal(model.conf_int(), ends)
    assert model.conf_int().attrs["guarantee"] == summary.guarantee


@pytest.mark.parametrize("family", OUTCOMES)
def test_another_alpha_is_that_of_a_model_made_with_it(family):
    found = fitted("arm + x", family).conf_int(alpha=0.01)
    pd.testing.assert_frame_equal(found, fitted("arm + x", family, alpha=0.01).conf_int())
    assert "99%" in found.attrs["guarantee"]


@pytest.mark.parametrize("alpha", [0, 95, "5%"])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(ar.OptionError, match="alpha"):
        fitted("x").conf_int(alpha)


@pytest.mark.parametrize("family", OUTCOMES)
def test_terms_that_are_not_identified_are_nan(family):
    model = fitted("x + z + I(2 * z)", family)
    known = np.array([True, True, False, False])
    np.testing.assert_array_equal(model.params.notna(), known)
    np.testing.assert_array_equal(model.cov_params().notna(), np.outer(known, known))


@pytest.mark.parametrize("family", OUTCOMES)
def test_models_without_rows(family):
    for model in (ar.LinearModel(2, family=family), ar.Regression("y ~ x", family=family)):
        assert list(model.params.index) == model.terms
        assert model.cov_params().isna().all(axis=None)
        assert np.isinf(model.conf_int()).all(axis=None)
