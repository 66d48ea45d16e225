import csv
import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import anyreg
from anyreg.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
FILE = str(EXAMPLES / "simulated_checkout.csv")
FORMULA = "spend ~ page + device + history"
COMMAND = [sys.executable, "-m", "anyreg"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def fit(capsys):
    """Run `anyreg fit`, check its exit code, and return what it printed."""

    def run(*flags, file=FILE, formula=FORMULA, code=0):
        assert main(["fit", str(file), formula, *map(str, flags)]) == code
        return capsys.readouterr()

    return run


def test_the_generator_reproduces_the_example():
    script = [sys.executable, EXAMPLES / "simulate_checkout.py"]
    assert subprocess.check_output(script, text=True) == Path(FILE).read_text()


def test_the_example_recovers_its_true_effects(fit):
    rows = json.loads(fit("--format", "json").out)["rows"]
    for row, truth in zip(rows, [20, 3, -4, 0.2], strict=True):
        assert row["lower"] < truth < row["upper"]
        assert 0 < row["p_value"] < 0.05


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.2}, {"horizon": 2800}, {"weights": "history"}, {"time": "day"}]
)
def test_flags_are_the_python_options(fit, options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert fit(*flags).out == f"{anyreg.fit(FORMULA, FILE, **options).summary()}\n"


def test_csv_sends_its_words_to_standard_error(fit, tmp_path):
    file = tmp_path / "gaps.csv"
    file.write_text(Path(FILE).read_text() + "2025-03-14,new,phone,1,\n")
    summary = anyreg.fit(FORMULA, file).summary()
    out, err = fit("--format", "csv", file=file)
    assert summary.notes
    assert out == summary.to_csv()
    assert err.splitlines() == [summary.guarantee, *summary.notes]
    assert fit("--format", "json", file=file).err.splitlines() == list(summary.notes)


@pytest.mark.parametrize("between", [[], ["--term"]])
def test_path_shows_the_chosen_terms_at_the_chosen_looks(fit, between):
    terms = ["page[T.new]", *between, "history"]
    out, _ = fit("--path", "--every", 700, "--format", "csv", "--term", *terms)
    assert {(row["term"], int(row["n"])) for row in csv.DictReader(io.StringIO(out))} == {
        (term, n) for term in ("page[T.new]", "history") for n in (700, 1400, 2100, 2800)
    }


@pytest.mark.parametrize("flags", [("--every", 100), ("--term", "history")])
def test_a_flag_with_nothing_to_act_on_says_so(fit, flags):
    assert f"{flags[0]} applies only to --path, --plot and --report" in fit(*flags).err


def test_plot_saves_a_picture_beside_the_summary(fit, tmp_path):
    out, _ = fit("--plot", tmp_path / "path.png", "--term", "history", "--time", "day")
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")
    assert out.count("Intercept") == 1


@pytest.mark.parametrize("name", ["plot.txt", "plot", "nowhere/plot.png", "folder.png"])
def test_a_bad_plot_file_is_refused_before_reading(fit, tmp_path, name):
    (tmp_path / "folder.png").mkdir()
    assert "--plot" in fit("--plot", tmp_path / name, file="absent.csv", code=2).err


@pytest.mark.parametrize(
    ("flags", "arguments", "message"),
    [
        ([], {"file": "absent.csv"}, "absent.csv"),
        ([], {"formula": "spend ~ histroy"}, "history"),
        (["--alpha", "2"], {}, "alpha"),
        (["--alpha", "small"], {}, "alpha"),
        (["--format", "xml"], {}, "xml"),
        (["--colour"], {}, "--colour"),
        (["--path", "--term", "[x]"], {}, "[x]"),
    ],
)
def test_bad_input_exits_2_with_a_message(fit, flags, arguments, message):
    out, err = fit(*flags, **arguments, code=2)
    assert not out
    assert err.startswith("error: ")
    assert message in err


@pytest.mark.parametrize("text", ["y,x\n", "y,x\n1,\n,2\n"])
def test_a_file_with_no_usable_rows_is_bad_input(fit, tmp_path, text):
    (tmp_path / "empty.csv").write_text(text)
    assert "no usable rows" in fit(file=tmp_path / "empty.csv", formula="y ~ x", code=2).err


def test_standard_input_in_an_ascii_locale():
    done = subprocess.run(
        [*COMMAND, "fit", "-", FORMULA],
        input=Path(FILE).read_bytes().replace(b"new", "新".encode()),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"page[T.\u65b0]" in done.stdout


def test_a_closed_pipe_exits_quietly():
    with subprocess.Popen([*COMMAND, "fit", FILE, FORMULA], **PIPES) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_exits_quietly():
    def as_in_a_terminal():  # Background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*COMMAND, "fit", "-", FORMULA]
    with subprocess.Popen(command, preexec_fn=as_in_a_terminal, **PIPES) as process:
        # More than a pipe holds, so the write returns only once the command is reading.
        process.stdin.write(b"spend,page,device,history\n" + b"1,a,b,2\n" * 50_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        process.stdin.close()  # Ctrl-C also ends the writer
        assert (process.wait(timeout=20), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--help"], "fit"), (["fit", "--help"], "arm * device"), (["--version"], version("anyreg"))],
)
def test_help_imports_no_numerical_library(arguments, expected):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert expected in done.stdout
    assert "anyreg.cli" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "numba", "matplotlib"}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--noise", "SubGaussian(12)"], {"noise": anyreg.SubGaussian(12)}),
        (["--noise", "bounded:-500,500"], {"noise": anyreg.Bounded(-500, 500)}),
        (["--noise", "gaussian", "--design", "fixed"], {"noise": "gaussian", "design": "fixed"}),
        (["--cluster", "history", "--stop-at", 900], {"cluster": "history", "stop_at": 900}),
        (["--offset", "log(history + 1)"], {"offset": "log(history + 1)"}),
    ],
)
def test_guarantee_flags_are_the_python_options(fit, flags, options):
    expected = anyreg.fit(FORMULA, FILE, **options).summary(simultaneous=True)
    assert (
        fit(*flags, "--simultaneous", "--format", "json").out.strip() == expected.to_json().strip()
    )


@pytest.mark.parametrize("noise", ["bounded", "Bounded(0, x)", "subgaussian:-1", "normal"])
def test_a_bad_noise_is_explained(fit, noise):
    assert "error: " in fit("--noise", noise, code=2).err


def test_a_logistic_fit_shows_odds_ratios(fit, tmp_path):
    flags = ["--family", "logistic", "--noise", "model", "--plot", tmp_path / "path.png"]
    assert "odds_ratio [lower, upper]" in fit(*flags, formula="I(spend > 35) ~ page").out


def test_report_saves_a_page(fit, tmp_path):
    fit("--report", tmp_path / "fit.html", "--term", "page")
    assert "page[T.new] is positive" in (tmp_path / "fit.html").read_text(encoding="utf-8")
