"""The formulas that serve both NumPy and compiled code."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp

from anyreg.inference.boundary import MixtureBoundary, mixture_square

MIXTURE = MixtureBoundary.open_ended()
ROWS = np.array([1e-3, 1.0, 1e3, 1e12])


@pytest.mark.parametrize("guess", [0.0, 12.0, 1e6])
@pytest.mark.parametrize("surprise", [0.01, 3.0, 1e4, 1e30])
def test_the_boundary_is_found_from_any_guess(surprise, guess):
    priors, shares = MIXTURE.priors[:, None], MIXTURE.shares[:, None]
    square = mixture_square(priors, shares, ROWS, surprise, guess)
    logs = (square * ROWS / (ROWS + priors) - np.log1p(ROWS / priors)) / 2
    np.testing.assert_allclose(logsumexp(logs, b=shares, axis=0), surprise, rtol=1e-9)


def test_a_batch_never_imports_numba():
    script = (
        "import sys, numpy as np, anyreg as ar\n"
        "X = np.random.default_rng(0).standard_normal((200, 3))\n"
        "ar.LinearModel(2, every=1).update(X[:, :2], X[:, 2]).path('x0')['p_value']\n"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
