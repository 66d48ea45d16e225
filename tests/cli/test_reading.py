import json

import numpy as np
import pandas as pd
import pytest
from reading.test_saved_forms import xlsx

from anyreg.cli import main


@pytest.fixture
def rows(capsys):
    def rows(file, formula, *flags):
        assert main(["fit", str(file), formula, "--format", "json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["rows"]

    return rows


@pytest.mark.parametrize(
    ("order", "last"), [("--day-first", "2024-02-01"), ("--month-first", "2024-01-02")]
)
def test_flags_settle_an_ambiguous_file(rows, tmp_path, order, last):
    file = tmp_path / "rows.txt"
    file.write_text("день~y\n01/01/2024~1,250\n01/01/2024~-9\n01/02/2024~1,750\n", "koi8-r")
    flags = ["--separator", "~", "--decimal", ",", "--encoding", "koi8-r", "--missing", "-9"]
    look = rows(file, "y ~ 1", *flags, order, "--time", "день", "--path")[-1]
    assert (look["estimate"], look["time"][:10]) == (pytest.approx(1.5), last)


@pytest.mark.parametrize("sheet", ["june", "2"])
def test_a_sheet_by_name_or_number(rows, tmp_path, sheet):
    (tmp_path / "book.xlsx").write_bytes(xlsx(may=[["y"], [1]], june=[["y"], [1], [2]]))
    assert rows(tmp_path / "book.xlsx", "y ~ 1", "--sheet", sheet)[0]["n"] == 2


def test_a_cluster_gives_the_local_result(rows, tmp_path):
    from distributed import LocalCluster

    for seed in range(3):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 2)), columns=["x", "y"])
        frame.to_csv(tmp_path / f"{seed}.csv", index=False)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        found = rows(tmp_path, "y ~ x", "--scheduler", cluster.scheduler_address)
    local = rows(tmp_path, "y ~ x")
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(local), rtol=1e-8, atol=0)
