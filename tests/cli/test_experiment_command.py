import json
from pathlib import Path

import pytest

import anyreg
from anyreg.cli import main

FILE = Path(__file__).parents[2] / "examples" / "simulated_checkout.csv"


@pytest.fixture
def run(capsys):
    """Run `anyreg experiment` on spend, check its exit code, and return what it printed."""

    def run(*flags, file=FILE, code=0):
        command = ["experiment", file, "--arm", "page", "--metric", "spend", *flags]
        assert main(list(map(str, command))) == code
        return capsys.readouterr()

    return run


def test_the_example_recovers_its_true_effect(run):
    (row,) = json.loads(run("--covariate", "history", "device", "--format", "json").out)["rows"]
    assert row["lower"] < 3 < row["upper"]
    assert row["decision"] == "better"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("history", {"metrics": ["spend", "history"]}),
        ("--metric history", {"metrics": ["spend", "history"]}),
        ("--control new --pooled", {"control": "new", "pooled": True}),
        ("--covariate history --covariate device", {"covariates": ["history", "device"]}),
        ("--split new=60,current=40", {"split": {"new": 60, "current": 40}}),
        ("--split 95/5", {"split": [95, 5]}),
        ("--lower-is-better spend", {"lower_is_better": "spend"}),
        ("--margin 50%", {"margin": "50%"}),
        (
            "--guardrail history --margin 9 history=50%",
            {"guardrails": "history", "margin": {"spend": 9, "history": "50%"}},
        ),
        ("history --correction e-bh", {"metrics": ["spend", "history"], "correction": "e-bh"}),
        ("--alpha 0.2 --horizon 900 --every 70", {"alpha": 0.2, "horizon": 900, "every": 70}),
        ("--stop-at 2000 --time day", {"stop_at": 2000, "time": "day"}),
        ("--unit history", {"unit": "history"}),
    ],
)
def test_flags_are_the_python_options(run, flags, options):
    test = anyreg.Experiment("page", **{"metrics": "spend"} | options).update(FILE)
    printed = run(*flags.split()).out
    assert printed.startswith(f"{test.summary()}\n\npage: the verdict")
    assert test.verdict()[0]["reason"] in printed


@pytest.mark.parametrize("format", ["json", "csv"])
def test_an_alert_is_first_on_standard_error(run, format):
    out, err = run("--split", "95/5", "--format", format)
    assert err.startswith("Alert: Sample ratio mismatch")
    assert out.startswith('{"alerts": ["Sample ratio' if format == "json" else "metric,arm")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--control curent", "Did you mean 'current'?"),
        ("--split half", "Write --split"),
        ("--split new=1,new=2", "each arm once"),
        ("--split new=1,2", "Write --split"),
        ("--margin spnd=2%", "spend"),
        ("--margin 1 2", "two margins"),
        ("--margin wide", "positive number"),
    ],
)
def test_bad_flags_exit_2(run, flags, message):
    assert message in run(*flags.split(), code=2).err


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ("", [], "no usable rows"),
        (",1\n", [], "left out"),
        ("old,1\nold,2\n", [], "only the arm 'old'"),
        ("old,1\nnew,2\n", ["--control", "olde"], "Did you mean 'old'?"),
    ],
)
def test_a_file_with_nothing_to_compare_exits_2(run, tmp_path, lines, flags, message):
    file = tmp_path / "rows.csv"
    file.write_text(f"page,spend\n{lines}")
    assert message in run(*flags, file=file, code=2).err


def test_pictures_and_the_report_are_saved_beside_the_summary(run, tmp_path):
    report, plot = tmp_path / "report.html", tmp_path / "evidence.svg"
    assert run("--report", report, "--plot", plot, "--plot-kind", "evidence").out == run().out
    assert "It is better on spend." in report.read_text(encoding="utf-8")
    assert "threshold" in plot.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["report.csv", "nowhere/report.html"])
def test_a_bad_report_file_is_refused_before_reading(run, tmp_path, name):
    assert "--report" in run("--report", tmp_path / name, file="absent.csv", code=2).err


def test_a_report_never_overwrites_the_input(run, tmp_path):
    file, link = tmp_path / "rows.csv", tmp_path / "report.html"
    file.write_text("page,spend\n")
    link.symlink_to(file)
    assert "overwrite" in run("--report", link, file=file, code=2).err
    assert file.read_text() == "page,spend\n"
