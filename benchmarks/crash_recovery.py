"""`kill -9` at random moments of `--state` runs: does the state open, and does a rerun mend it?

Each run is forked from a process that has done the imports, so that every kill falls in the work.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import anyreg
from anyreg.cli import main

# Units make the state large, and so the save long enough to hit.
COMMANDS = [
    ["fit", "{}", "y ~ arm + x"],
    ["experiment", "{}", "--arm", "arm", "--metric", "y", "--unit", "user"],
]
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["anyreg.cli", "anyreg.reading.feeding", "anyreg.reading.opening"])


def run(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        if main([*arguments, "--format", "json"]):
            raise RuntimeError(out.getvalue())
    return next(json.loads(line) for line in out.getvalue().splitlines() if line[0] == "{")


def start(arguments):
    child = PROCESSES.Process(target=run, args=(arguments,))
    child.start()
    return child


def crashes(folder, command, kills, rows, rng):
    """Count the kills by where they fell. Raises if a state is unreadable or an answer differs."""
    file, state, first = folder / "rows.csv", folder / "state", folder / "first"
    draft = folder / ".state.new"
    arguments = [*(word.format(file) for word in command), "--state", str(state)]
    user = rng.integers(rows, size=rows)
    frame = pd.DataFrame({"user": user, "arm": np.where(user % 2, "a", "b")})
    frame[["x", "y"]] = rng.standard_normal((rows, 2)).round(4)
    frame[: rows // 2].to_csv(file, index=False)
    run(arguments)
    shutil.copy(state, first)
    frame.to_csv(file, index=False)
    expected = run(arguments)

    for _ in range(2):  # the first also waits for the imports
        shutil.copy(first, state)
        child, began = start(arguments), time.perf_counter()
        child.join()
        seconds = time.perf_counter() - began

    found = Counter()
    while found.total() < kills:
        shutil.copy(first, state)
        child = start(arguments)
        if found.total() % 2:
            time.sleep(rng.uniform(0, seconds))
        else:  # the save is a small part of a run, so half of the kills wait for it
            while child.is_alive() and not draft.exists():
                time.sleep(1e-4)
            time.sleep(rng.exponential(1e-3))
        child.kill()
        child.join()
        if child.exitcode > 0:
            raise RuntimeError(f"A run failed with exit code {child.exitcode}.")
        if child.exitcode == 0:
            continue  # it had finished
        moment = {rows // 2: "before the save", rows: "after the save"}[anyreg.load(state).n]
        found["during the save" if draft.exists() else moment] += 1
        if run(arguments) != expected:
            raise RuntimeError("Running again gave another answer.")
    return found


def simulate(kills, rows):
    rng, found = np.random.default_rng(0), Counter()
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            found += crashes(Path(folder), command, kills // len(COMMANDS), rows, rng)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rows", type=int, default=100_000)
    found = simulate(**vars(parser.parse_args()))
    print(f"All {found.total()} states opened, and every rerun gave the uninterrupted answer.")
    print(dict(found))
