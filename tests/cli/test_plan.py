import json
from pathlib import Path

import pytest

from anyreg.cli import main
from anyreg.experiment.planning import plan

FILE = str(Path(__file__).parents[2] / "examples" / "simulated_checkout.csv")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--baseline 0.1 --effect -5% --arms 3", {"baseline": 0.1, "effect": "-5%", "arms": 3}),
        ("--sd 2 --rows 1e4 --split 90/10", {"sd": 2, "rows": 10_000, "split": [9, 1]}),
        (
            "--sd 2 --rows 900 --effect 1 --split a=1,b=2,c=3 --control c --metrics 2 --alpha 0.1",
            {"sd": 2, "rows": 900, "effect": 1, "split": [3, 1, 2], "metrics": 2, "alpha": 0.1},
        ),
        (
            "--baseline 0.1 --effect 5% --per-day 5000 --looks day",
            {"baseline": 0.1, "effect": "5%", "per_day": 5000, "looks": "day"},
        ),
        (
            "--sd 2 --margin 0.05 --lower-is-better --days 21 --per-day 1e3 --window 7d",
            {"sd": 2, "margin": 0.05, "lower_is_better": True, "days": 21, "per_day": 1000}
            | {"window": "7d"},
        ),
    ],
)
def test_flags_are_the_python_options(flags, options, capsys):
    assert main(["plan", *flags.split(), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == plan(**options).to_dicts()


def test_a_pilot_file(capsys):
    flags = ["--metric", "spend", "--covariate", "history", "device", "--effect", "5%"]
    assert main(["plan", "--pilot", FILE, *flags]) == 0
    expected = plan(pilot=FILE, metric="spend", covariates=["history", "device"], effect="5%")
    assert capsys.readouterr().out == f"{expected}\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--effect 5%", "how noisy"),
        ("--baseline 0.1 --effect 5% --looks day", "the rows of a day"),
        ("--sd 1 --effect 1 --split a=1,2", "--split"),
        ("--pilot absent.csv --metric y --effect 1", "absent.csv"),
    ],
)
def test_bad_input_exits_with_a_message(flags, cause, capsys):
    assert main(["plan", *flags.split()]) == 2
    assert cause in capsys.readouterr().err
