"""Simulate each scenario's error rate, power and median final half-width.

A scenario fails if it misses too often, or if its median half-width exceeds the recorded limit.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from validation.rule import Rule
from validation.scenarios import SCENARIOS, run_once


def check(name, rule, seed, spread):
    """Run a scenario until it passes or its runs are spent, print its row, and give its faults."""
    outcomes, widest = [], SCENARIOS[name][1]
    for batch in rule.batches():
        outcomes += spread(partial(run_once, name, seed), batch)
        missed, found, half_widths = np.array(outcomes, dtype=float).T
        half_width, faults = np.median(half_widths), []
        if missed.sum() > rule.most_misses(batch.stop):
            faults.append("MISSES")
        if widest is not None and not half_width <= widest:
            faults.append("TOO WIDE")
        if not faults:
            break
    print_row(
        name,
        f"{len(outcomes):,}",
        f"{missed.mean():.1%}",
        "" if np.isnan(found).all() else f"{found.mean():.0%}",
        *(("", "") if widest is None else (f"{half_width:.4g}", f"{widest:g}")),
        ", ".join(faults) or "holds",
    )
    return faults


@contextmanager
def map_over(jobs):
    if jobs == 1:
        yield map
        return
    # Spawned workers load BLAS afresh, so they read these.
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield pool.map


def print_row(name, *cells):
    cells = [name.ljust(max(map(len, SCENARIOS))), *(cell.rjust(11) for cell in cells)]
    print("|", " | ".join(cells), "|", flush=True)


def arguments():
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("prefixes", nargs="*", metavar="NAME", help="a scenario, or a prefix")
    parser.add_argument("--runs", type=int, default=1000, help="the most for one scenario")
    parser.add_argument("--all-runs", action="store_true", help="let no scenario pass early")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes")
    options = parser.parse_args()
    if min(options.runs, options.jobs) < 1 or options.seed < 0:
        parser.error("--runs and --jobs must be positive, and --seed not negative")
    for prefix in options.prefixes:
        if not any(name.startswith(prefix) for name in SCENARIOS):
            parser.error(f"{prefix!r} begins none of: {', '.join(SCENARIOS)}")
    return options


def main():
    options = arguments()
    names = [name for name in SCENARIOS if name.startswith(tuple(options.prefixes) or "")]
    rule = Rule(options.runs, early=not options.all_runs)
    print(f"Seed {options.seed}. {rule}\n")
    print_row("Scenario", "Runs", "Ever missed", "Power", "Half-width", "Limit", "Verdict")
    print_row(*["---"] * 7)
    with map_over(options.jobs) as spread:
        failed = [name for name in names if check(name, rule, options.seed, spread)]
    print(f"\n{len(names) - len(failed)} of {len(names)} hold.", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
