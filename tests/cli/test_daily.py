import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anyreg
from anyreg.cli import live, main
from anyreg.state.archive import locked

ROOT = Path(__file__).parents[2]
HEADER = "arm,y,noise\n"
ROWS = [
    f"{'ab'[at % 2]},{at % 2 + y:.3f},{noise:.3f}\n"
    for at, (y, noise) in enumerate(np.random.default_rng(0).normal(size=(1000, 2)))
]
FIT, EXPERIMENT = ("fit", "y ~ arm"), ("experiment", "--arm", "arm", "--metric", "y")
STATE = ("--state", "state")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(ROWS)


def write(rows, name="rows.csv"):
    Path(name).write_text(HEADER + "".join(rows))


@pytest.fixture
def run(capsys):
    def run(command, *flags, file="rows.csv", code=0):
        assert main([command, file, *flags]) == code
        return capsys.readouterr()

    return run


@pytest.fixture
def spawn():
    children = []

    def spawn(command, *flags, file="rows.csv"):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = [sys.executable, "-m", "anyreg", command, file, *flags]
        children.append(subprocess.Popen(arguments, text=True, **pipes))
        return children[-1]

    yield spawn
    for child in children:
        with child:
            child.kill()


def next_n(child):
    return json.loads(child.stdout.readline())["rows"][0]["n"]


@pytest.mark.parametrize("command", [FIT, EXPERIMENT])
def test_days_add_up_to_one_run(run, command):
    whole = run(*command).out
    Path("days").mkdir()
    flags = (*command, "--state", "days/state")
    for day, rows in ((1, ROWS[:1]), (2, ROWS[1:300]), (2, ROWS[1:600]), (10, ROWS[600:])):
        write(rows, f"days/{day}.csv")
        last = run(*flags, file="days").out
    saved = Path("days/state").read_bytes()
    assert last == run(*flags, file="days").out == whole
    assert Path("days/state").read_bytes() == saved


@pytest.mark.parametrize(
    ("command", "rows", "message"),
    [
        ((*FIT, "--alpha", "0.1"), ROWS, "--alpha 0.05, but this run has 0.1"),
        (("fit", "y ~ 1"), ROWS, "the formula 'y ~ arm', but this run has 'y ~ 1'"),
        (EXPERIMENT, ROWS, "holds a saved Regression"),
        (FIT, ROWS[::-1], "repeats rows"),
        (FIT, [*ROWS, "a,1,1\n", "a,inf,1\n"], "row 1,002"),
    ],
)
def test_a_refusal_leaves_the_state_alone(run, command, rows, message):
    run(*FIT, *STATE)
    saved = Path("state").read_bytes()
    write(rows)
    assert message in run(*command, *STATE, code=2).err
    assert Path("state").read_bytes() == saved


def test_an_error_in_a_folder_names_its_file(run):
    Path("empty.csv").touch()
    write(["a,inf,1\n"], "wrong.csv")
    assert "wrong.csv" in run(*FIT, *STATE, file="*.csv", code=2).err
    assert not Path("state").exists()


def test_a_misspelt_control_is_not_saved(run):
    assert "No row has the control" in run(*EXPERIMENT, "--control", "c", *STATE, code=2).err
    assert not Path("state").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--state", "rows.csv"), "would overwrite the input"),
        (("--state", "nowhere/state"), "no folder"),
        (("--follow", "--format", "csv"), "not --format csv"),
        (("--scheduler", "tcp://127.0.0.1:1", *STATE), "cannot be used with"),
    ],
)
def test_flags_that_cannot_work(run, flags, message):
    assert message in run(*FIT, *flags, code=2).err


def test_a_second_writer_waits_and_loses_nothing(run, spawn):
    write(ROWS[:10], "other.csv")
    write(ROWS[10:])
    with locked("state"):
        child = spawn(*FIT, *STATE, file="other.csv")
        assert "Waiting" in child.stderr.readline()
        run(*FIT, *STATE)
    assert child.wait() == 0
    assert anyreg.load("state").n == 1000


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (FIT, 0),
        (("fit", "I(noise + 5) ~ arm"), 3),
        (("fit", "I(noise + 5) ~ arm", "--term", "Intercept"), 0),
        (("fit", "y ~ arm + noise", "--decided", "all"), 3),
        (("fit", "y ~ arm + noise", "--decided", "all", "--term", "arm"), 0),
        ((*FIT, "--term", "army"), 2),
        ((*EXPERIMENT, "noise"), 0),
        ((*EXPERIMENT, "noise", "--decided", "all"), 3),
        ((*EXPERIMENT, "--guardrail", "noise", "--decided", "all"), 0),
        ((*EXPERIMENT, "--split", "90/10"), 4),
    ],
)
def test_the_exit_code_tells_of_a_decision(command, code):
    assert main([command[0], "rows.csv", *command[1:], "--exit-code"]) == code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_following_cleanly(run, spawn, number):
    write(ROWS[:100])
    child = spawn(*FIT, *STATE, "--follow", "--report", "page.html")
    assert next_n(child) == 100
    with open("rows.csv", "a") as file:
        file.write("".join(ROWS[100:200]) + ROWS[200][:3])
    while next_n(child) < 200:  # a write may be seen in parts
        pass
    child.send_signal(number)
    assert child.wait() == 0
    assert anyreg.load("state").n == 200
    assert "<html" in Path("page.html").read_text()
    write(ROWS)
    assert run(*FIT, *STATE).out == run(*FIT).out


def test_a_slow_pipe_shows_each_row_and_keeps_those_before_an_error(spawn):
    child = spawn(*FIT, *STATE, "--follow", file="-")
    child.stdin.write(HEADER)
    for n, row in enumerate(ROWS[:3], 1):
        print(row, end="", file=child.stdin, flush=True)
        assert next_n(child) == n
    assert "row 4" in child.communicate("a,inf,1\n")[1]
    assert (child.returncode, anyreg.load("state").n) == (2, 3)


def test_following_stops_on_a_decision_and_draws_in_a_terminal(run, monkeypatch):
    flags = (*EXPERIMENT, "--follow", "--stop-on-decision")
    assert json.loads(run(*flags).out)["rows"][0]["decision"] == "better"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "each arm against a\n" in run(*flags).out.replace("\x1b[0m", "")


def test_a_slow_job_runs_less_often(monkeypatch):
    times, runs = iter([0, 1, 4.9, 5, 5.01, 5.1]), []
    monkeypatch.setattr(live, "monotonic", times.__next__)
    pace = live.Pace(lambda: runs.append(1), 0.2)
    assert [pace() or len(runs) for _ in range(4)] == [1, 1, 2, 2]


def test_a_killed_run_can_be_run_again():
    script = [sys.executable, ROOT / "benchmarks/crash_recovery.py", "--kills=4", "--rows=2000"]
    assert "All 4 states opened" in subprocess.check_output(script, text=True)


def test_rows_added_in_python_get_a_notice(run):
    run(*FIT, *STATE)
    assert "Python" not in run(*FIT, *STATE).err
    anyreg.load("state").update({"arm": "a", "y": 1}).save("state")
    assert "added in Python" in run(*FIT, *STATE).err


def test_spaces_in_the_formula_do_not_matter(run):
    first = run("fit", "y ~ arm + I(noise * 2)", *STATE).out
    assert run("fit", "y~arm+I(noise*2)", *STATE).out == first


@pytest.mark.parametrize("command", [FIT, EXPERIMENT])
@pytest.mark.parametrize("text", ["", HEADER])
def test_quiet_days(run, command, text):
    Path("quiet.csv").write_text(text)
    run(*command, *STATE, "--exit-code", file="quiet.csv", code=3)
    assert run(*command, *STATE).out == run(*command, *STATE, file="quiet.csv").out


@pytest.mark.parametrize("flag", ["--new-rows", "--overwritten"])
def test_rows_may_be_declared_new(run, flag):
    write(ROWS[:500])
    run(*FIT, *STATE)
    write(ROWS[500:])
    assert "--new-rows" in run(*FIT, *STATE, code=2).err
    assert run(*FIT, *STATE, flag).out == run(*FIT, *STATE, flag).out
    assert anyreg.load("state").n == 1000


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ()),
        ({"margin": 0.5}, ("--margin", "0.5")),
        ({"margin": {"y": 1}}, ("--margin", "1.0")),
        ({"margin": "2%"}, ("--margin", "y=2.0%")),
        ({"margin": {"y": None}, "pooled": None, "horizon": 1e4}, ("--horizon", "10000")),
        ({"split": {"b": 0.5, "a": 0.5}}, ("--split", "50/50")),
        ({"split": [1, 1], "control": "a"}, ("--split", "a=50,b=50")),
        ({"lower_is_better": "y", "pooled": 1}, ("--lower-is-better", "y", "--pooled")),
    ],
)
def test_a_state_saved_in_python_is_continued(run, options, flags):
    write(ROWS[:500], "first.csv")
    write(ROWS[500:])
    anyreg.Experiment("arm", "y", **options).update("first.csv").save("state")
    assert "--margin" in run(*EXPERIMENT, "--margin", "7", *STATE, code=2).err
    run(*EXPERIMENT, *flags, *STATE)
    assert anyreg.load("state").n == 1000
