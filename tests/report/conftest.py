from datetime import datetime

import numpy as np
import pytest

from anyreg.report.table import Table


@pytest.fixture
def summary():
    """A long name, a narrow interval far from zero, a tiny p-value and an unidentified term."""
    terms = ["Intercept", "C(segment, Treatment('No E-Mail'))[T.Womens E-Mail]", "copy"]
    columns = {
        "term": np.array(terms, dtype=object),
        "n": np.full(3, 64000),
        "estimate": np.array([1000000.02, -1 / 3, np.nan]),
        "std_error": np.array([0.003, 0.13, np.nan]),
        "lower": np.array([1000000.01, -0.75, -np.inf]),
        "upper": np.array([1000000.03, 0.08, np.inf]),
        "p_value": np.array([np.finfo(float).tiny, 0.25, 1.0]),
        "log_e_value": np.array([54321.0, 1.386, 0.0]),
    }
    return Table(columns, title="spend ~ segment", guarantee="It holds.", notes=["A note."])


@pytest.fixture
def named():
    """Make a table of one look at the given terms."""

    def make(terms, **options):
        ones = np.ones(len(terms))
        columns = {"term": np.array(terms), "estimate": ones, "lower": -ones, "upper": 2 * ones}
        return Table(columns, **options)

    return make


@pytest.fixture
def comparisons():
    """An experiment's summary: one decision reached, one not, and one with nothing to go on."""
    columns = {
        "metric": np.array(["spend", "visit", "visit"], dtype=object),
        "arm": np.array(["new", "new", "other"], dtype=object),
        "n": np.full(3, 64000),
        "estimate": np.array([0.75, -0.01, np.nan]),
        "lower": np.array([0.25, -0.03, -np.inf]),
        "upper": np.array([1.25, 0.01, np.inf]),
        "lift": np.array([0.125, -0.05, np.inf]),
        "lift_lower": np.array([0.04, -0.15, -np.inf]),
        "lift_upper": np.array([np.inf, 0.05, np.inf]),
        "p_value": np.array([1e-5, 0.5, 1]),
        "log_e_value": np.array([11.5, 0.7, 0]),
        "decision": np.array(["better", "continue", "continue"], dtype=object),
        "decided_at": np.array([1200, None, None]),
        "decided_on": np.array([datetime(2025, 3, 4), None, None]),
    }
    return Table(columns, title="page", alerts=["Sample ratio mismatch."], guarantee="It holds.")
