import json

import numpy as np
import pandas as pd
import pytest

import anyreg as ar
from anyreg.cli import main


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    b = rng.random(2000) < 0.3
    rows = {"arm": np.where(b, "b", "a"), "propensity": np.where(b, 0.3, 0.7), "pick": "b"}
    rows |= {"reward": 1 * (rng.random(2000) < 0.2 + 0.4 * b), "qa": 0.2, "qb": 0.6}
    frame = pd.DataFrame(rows).assign(id=range(2000))
    frame.to_csv("log.csv", index=False)
    return frame


def printed(capsys, flags):
    assert main(["evaluate", "log.csv", "--format", "json", *flags.split()]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--target 1/2 --compare", {"target": 0.5, "compare": True}),
        ("--target propensity --alpha 0.2", {"target": "propensity", "alpha": 0.2}),
        ("--choice pick --noise bounded:0,1", {"choice": "pick", "noise": ar.Bounded(0, 1)}),
        ("--target b=1 --predictions qb qb", {"target": {"b": 1}, "predictions": ["qb", "qb"]}),
        (
            "--target a=1/4,b=0.75 --predictions a=qa b=qb",
            {"target": {"a": 0.25, "b": 0.75}, "predictions": {"a": "qa", "b": "qb"}},
        ),
    ],
)
def test_flags_give_what_python_gives(flags, options, log, capsys):
    expected = ar.evaluate(log, **options).summary()
    assert printed(capsys, flags) == [pytest.approx(row) for row in expected]


def test_a_state_counts_each_row_once_and_keeps_its_options(log, capsys):
    flags = "--target 0.5 --predictions qa qb --compare"
    expected = printed(capsys, flags)
    for rows in (700, 2000, 2000):
        log[:rows].to_csv("log.csv", index=False)
        found = printed(capsys, f"{flags} --state state")
    assert found == [pytest.approx(row) for row in expected]
    assert main(["evaluate", "log.csv", "--target", "b=1", "--state", "state"]) == 2
    assert "--target 0.5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("target", "code"), [("b=1", 0), ("propensity", 3), ("c=1", 4), ("a=1", 5)]
)
def test_the_exit_code_compares_with_the_logging_policy(target, code, log):
    assert main(["evaluate", "log.csv", "--target", target, "--exit-code"]) == code


def test_a_path_a_plot_and_a_report(log, capsys, tmp_path):
    rows = printed(capsys, "--target 0.5 --compare --path --every 500 --plot p.svg --report r.html")
    assert [row["n"] for row in rows] == [500, 500, 1000, 1000, 1500, 1500, 2000, 2000]
    assert "difference" in (tmp_path / "p.svg").read_text("utf-8")
    assert (tmp_path / "r.html").read_text("utf-8").count("<svg") == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--target or --choice"),
        ("--target a=1,a=0", "each arm once"),
        ("--target a=1/0", "no number"),
        ("--target 34", "at most 1"),
        ("--target 0.5 --predictions qa", "two columns"),
        ("--target 0.5 --reward click", "click"),
        ("--target 0.5 --plot p.png --plot-kind evidence", "no evidence plot"),
    ],
)
def test_bad_flags_are_named(flags, words, log, capsys):
    assert main(["evaluate", "log.csv", *flags.split()]) == 2
    assert words in capsys.readouterr().err
