"""A full disk, a notebook's settings and absurd numbers give a message, and lose nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from anyreg.cli import main

FIT = ["fit", str(Path(__file__).parents[2] / "examples" / "simulated_checkout.csv"), "spend ~ 1"]


def run(*flags, **options):
    command = [sys.executable, "-m", "anyreg", *FIT, *map(str, flags)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **options)


@pytest.mark.parametrize(("flag", "name"), [("--report", "r.html"), ("--plot", "p.png")])
def test_a_full_disk_leaves_the_old_file(flag, name, tmp_path):
    resource = pytest.importorskip("resource")
    (old := tmp_path / name).write_text("yesterday")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    import anyreg.report.page  # noqa: F401, so that matplotlib's own cache is written first

    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        code = main([*FIT, flag, str(old)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, old.read_text(), list(tmp_path.iterdir())) == (2, "yesterday", [old])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = run(stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: No space left on device.\n")


def test_a_notebooks_backend_does_not_stop_a_plot(tmp_path):
    backend = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    done = run("--plot", tmp_path / "p.png", env=os.environ | backend, stdout=subprocess.PIPE)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("flag", ["--stop-at", "--horizon", "--every", "--alpha"])
@pytest.mark.parametrize("number", ["1e30", "1e400", "nan", "9" * 5000], ids=lambda text: text[:5])
def test_absurd_numbers_are_refused(flag, number, capsys):
    assert main([*FIT, "--path", flag, number]) == 2
    assert flag[2:].replace("-", "_") in capsys.readouterr().err.replace("-", "_")


@pytest.mark.parametrize("flag", ["--stop-at", "--horizon", "--every"])
def test_the_largest_count_works(flag, tmp_path):
    experiment = ["experiment", FIT[1], "--arm", "page", "--metric", "spend"]
    for command, state in ((FIT, "one"), (experiment, "other")):
        for _ in range(2):
            assert (
                main([*command, "--path", flag, str(10**18), "--state", str(tmp_path / state)]) == 0
            )
