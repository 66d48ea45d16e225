import json
from pathlib import Path

import pytest

import anyreg
from anyreg.cli import main

FILE = str(Path(__file__).parents[2] / "examples" / "simulated_checkout.csv")


@pytest.mark.parametrize("formula", ["spend ~ page * history", "spend ~ page * log1p(history)"])
def test_it_prints_the_effects_and_reads_the_file_again_if_it_must(formula, capsys):
    assert main(["fit", FILE, formula, "--margins", "--simultaneous", "--format", "json"]) == 0
    expected = anyreg.fit(formula, FILE).margins(FILE, simultaneous=True)
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["term"] for row in rows] == ["page[T.new]", "history"]
    for name in ("estimate", "lower", "upper"):
        assert [row[name] for row in rows] == pytest.approx(list(expected[name]))


def test_a_state_is_not_averaged_over_its_last_file(tmp_path, capsys):
    state = tmp_path / "model.anyreg"
    assert main(["fit", FILE, "spend ~ log1p(history)", "--margins", "--state", str(state)])
    assert "no --state" in capsys.readouterr().err
    assert not state.exists()


@pytest.mark.parametrize("flag", ["--path", "--follow"])
def test_it_has_no_path(flag, capsys):
    assert main(["fit", FILE, "spend ~ page", "--margins", flag])
    assert "--margins" in capsys.readouterr().err
