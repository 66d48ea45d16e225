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
