"""A test's definition in a file, and the tables beyond the summary."""

import json
from pathlib import Path

import pytest

import anyreg as ar
from anyreg.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPOSURES = str(EXAMPLES / "simulated_exposures.csv")
DEFINITION = f"""
arm = "variant"
unit = "user"
time = "at"
metric = "revenue"
secondary = ["count()"]
guardrail = ["quantile(revenue, 90%)"]
higher_is_better = ["quantile(revenue, 90%)"]
by = ["device"]
looks = "day"
stop-at = 2025-04-01
window = "7d"
alpha = 0.1
independent = true
events = {{orders = '{EXAMPLES / "simulated_orders.csv"}'}}
margin = {{"quantile(revenue, 90%)" = "20%"}}

[split]
2025-03-03 = [50, 50]
2025-03-10 = {{current = 1, free = 1}}
"""


def run(tmp_path, text, *flags):
    (tmp_path / "test.toml").write_text(text)
    return main(["experiment", EXPOSURES, "--config", str(tmp_path / "test.toml"), *flags])


def test_a_file_defines_the_test_and_flags_override_it(tmp_path, capsys):
    state = tmp_path / "state"
    assert (
        run(tmp_path, DEFINITION, "--alpha", "0.04", "--format", "json", "--state", str(state)) == 0
    )
    printed, settings = json.loads(capsys.readouterr().out), ar.load(state).settings
    assert (settings["alpha"], settings["stop_at"], settings["by"]) == (
        0.04,
        "2025-04-01",
        ["device"],
    )
    assert list(settings["split"]) == ["2025-03-03", "2025-03-10"]
    assert [row["metric"] for row in printed["rows"]] == [
        "revenue",
        "quantile(revenue, 90%)",
        "count()",
    ]
    assert printed["verdict"]["rows"][0]["verdict"] == "ship"
    assert {row["level"] for row in printed["segments"]["rows"]} == {"desktop", "phone"}
    assert run(tmp_path, DEFINITION, "--alpha", "0.04", "--state", str(state)) == 0
    assert "Segments of device" in capsys.readouterr().out


def test_one_table_as_csv(tmp_path, capsys):
    assert run(tmp_path, DEFINITION, "--table", "verdict", "--format", "csv") == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("free,ship,")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEFINITION.replace("window", "windo"), "windo"),
        ("arm = variant", "test.toml"),
        ("alpha = 'x'\narm = 'a'", "alpha"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path, capsys):
    assert run(tmp_path, text) == 2
    assert message in capsys.readouterr().err


def test_a_missing_file(capsys):
    assert main(["experiment", EXPOSURES, "--config", "nowhere.toml"]) == 2
    assert "nowhere.toml" in capsys.readouterr().err


def test_a_secondary_metric_has_no_say_in_the_exit_code(tmp_path):
    assert run(tmp_path, DEFINITION, "--lower-is-better", "count()", "--exit-code") == 0


def test_the_exit_code_follows_the_verdict(tmp_path):
    narrow = ["--margin", "quantile(revenue, 90%)=0.01%", "--exit-code"]
    assert run(tmp_path, DEFINITION, *narrow) == 3
    assert run(tmp_path, DEFINITION, "--stop-at", "8d", *narrow) == 0
