"""Looks whose changes are summed together give what looks summed one by one give."""

import numpy as np
import pandas as pd
import pytest

import anyreg as ar


def visits(rng, users, towns):
    return pd.DataFrame(
        {
            "user": users,
            "arm": np.where(users % 2, "a", "b"),
            "town": np.array(towns)[users // 2 % len(towns)],
            "spend": np.where(rng.random(len(users)) < 0.2, np.nan, rng.normal(size=len(users))),
            "clicks": rng.poisson(2, len(users)),
        }
    )


@pytest.mark.parametrize("options", [{"covariates": ["town"]}, {"by": "town"}])
def test_a_level_that_comes_after_several_looks_of_a_batch(options):
    rng = np.random.default_rng(0)
    first = visits(rng, rng.integers(0, 200, 2000), ["x", "y"])
    returning = visits(rng, first["user"].to_numpy()[:1000], ["x", "y"])
    second = pd.concat([returning, visits(rng, rng.integers(200, 400, 1000), ["x", "y", "z"])])

    def path(step):
        test = ar.Experiment("arm", ["mean(spend)", "clicks"], unit="user", control="a", **options)
        test.update(first)
        for start in range(0, len(second), step):
            test.update(second[start : start + step])
        return test.path()

    together, apart = path(len(second)), path(50)
    assert np.isfinite(together["upper"][-1])
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(together[name], apart[name], rtol=1e-8)
