import numpy as np
import pandas as pd
import pytest

import anyreg as ar
from anyreg.cli import main
from anyreg.reading.cells import Source


def visits(users=400, each=5, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.permutation(np.repeat(np.arange(users), each))
    treated = rng.integers(2, size=users)[user]
    return pd.DataFrame(
        {
            "user": user,
            "arm": np.array(["a", "b"])[treated],
            "treated": treated,
            "page": rng.choice(["home", "cart"], len(user)),
            "x": rng.standard_normal(len(user)),
            "y": 3 * rng.standard_normal(users)[user] + rng.standard_normal(len(user)),
        }
    )


@pytest.mark.parametrize(
    "formula", ["y ~ arm", "y ~ x + C(arm)", "y ~ x * treated", "y ~ page + arm"]
)
def test_users_who_keep_their_arm_raise_an_alert(formula):
    [alert] = ar.fit(formula, visits()).summary().alerts
    assert "The column user repeats" in alert
    assert "give user as cluster" in alert


@pytest.mark.parametrize("option", [{"cluster": "user"}, {"independent": True}])
def test_either_reading_settles_it(option):
    assert not ar.fit("y ~ arm", visits(), **option).summary().alerts


def test_other_shapes_raise_none():
    rows = visits()
    by_row = rows.assign(arm=np.random.default_rng(1).permutation(rows["arm"]))
    for data in (by_row, visits(2000, 1), visits(20, 100)):
        assert not ar.fit("y ~ arm", data).summary().alerts


def test_users_who_return_in_a_later_batch_are_found_across_a_save(tmp_path):
    first = visits(1000, 1)
    ar.fit("y ~ arm", first).save(tmp_path / "state")
    model = ar.load(tmp_path / "state")
    assert not model.summary().alerts
    assert model.update(first.sample(frac=1, random_state=0)).summary().alerts
    model.declare(independent=True).save(tmp_path / "state")
    assert not ar.load(tmp_path / "state").summary().alerts


def test_a_scheduled_run_gives_no_verdict_until_it_is_settled(tmp_path):
    visits().to_csv(tmp_path / "rows.csv", index=False)
    command = ["fit", str(tmp_path / "rows.csv"), "y ~ arm", "--exit-code"]
    command += ["--state", str(tmp_path / "state")]
    assert main(command) == 4
    assert main([*command, "--independent"]) in (0, 3)


def test_a_file_is_sampled_once_for_all_the_variables(tmp_path, monkeypatch):
    visits().to_parquet(file := tmp_path / "visits.parquet")
    sampled, sample = [], Source.sample
    monkeypatch.setattr(Source, "sample", lambda *given: sampled.append(1) or sample(*given))
    [alert] = ar.fit("y ~ page + arm", file).summary().alerts
    assert "fixes their arm" in alert
    assert len(sampled) == 1
