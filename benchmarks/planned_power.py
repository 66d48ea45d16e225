"""Planned power against the share of simulated experiments that reach the right decision.

Run: python benchmarks/planned_power.py [RUNS] [WORD]   (only the cases whose names hold WORD)
"""

import sys
import time
from pathlib import Path

import numpy as np

import anyreg as ar

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from planned_runs import CASES, case, simulate


def main(runs="300", word=""):
    runs, errors, seconds = int(runs), [], []
    print("| Case | Rows, open-ended | open-ended | horizon | stop_at |\n|---|--:|--:|--:|--:|")
    for seed, name in enumerate(CASES):
        if word not in name:
            continue
        draw, options = case(name)
        start, rng, cells = time.process_time(), np.random.default_rng(1 + seed), {}
        table = ar.plan(**options)
        seconds.append(time.process_time() - start)
        for row in table:
            ever, at_end = simulate(draw, options, row, runs, rng)
            errors.append([ever - row["power"], at_end - row["power_at_end"]])
            cells[row["monitoring"]] = f"{100 * row['power']:.0f} / {100 * ever:.0f}"
        shares = " | ".join(cells.get(way, "") for way in ("open-ended", "horizon", "stop_at"))
        print(f"| {name} | {table[0]['rows']:,} | {shares} |", flush=True)
    print("\nSimulated less planned, in points:")
    for column, own in zip(("power", "power_at_end"), 100 * np.transpose(errors), strict=True):
        print(
            f"{column}: mean {own.mean():+.1f}, sd {own.std():.1f}, "
            f"from {own.min():+.1f} to {own.max():+.1f}"
        )
    print(f"Chance alone gives an sd of {40 / runs**0.5:.1f}. Slowest plan: {max(seconds):.2f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
