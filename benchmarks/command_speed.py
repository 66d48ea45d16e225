"""The command line's start and its reading of a large file, beside what any tool must pay."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from file_memory import FORMULA, NAMES, write_files
from linear_speed import PEER_SCRIPT, table
from timing import compare

READER = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"


def python(*arguments, compiled_before=True):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            cache = {} if compiled_before else {"NUMBA_CACHE_DIR": empty}
            command = [sys.executable, *arguments]
            subprocess.run(command, check=True, capture_output=True, env=os.environ | cache)

    return run


def small_file(folder):
    frame, formula = table(np.random.default_rng(0), 1000, 4, category=True)
    frame.to_csv(file := folder / "small.csv", index=False)
    peer = python("-c", PEER_SCRIPT, file, formula)
    for work, ours in {
        "`anyreg fit`, 1,000 rows, nothing compiled yet": python(
            "-m", "anyreg", "fit", file, formula, compiled_before=False
        ),
        "`anyreg --help`": python("-m", "anyreg", "--help"),
        "`import anyreg`": python("-c", "import anyreg"),
    }.items():
        compare(f"{work}; a statsmodels script", ours, peer)


def large_file(folder):
    write_files(folder)
    compare(
        "`anyreg fit`, CSV, 10,000,000 rows; pyarrow only reading it",
        python("-m", "anyreg", "fit", folder / NAMES[0], FORMULA),
        python("-c", READER, folder / NAMES[0]),
        repeats=2,
    )


if __name__ == "__main__":
    # Readers start threads of their own, so both sides are held to one core.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Work; peer | anyreg | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        small_file(Path(folder))
        large_file(Path(folder))
