"""Peak memory and time of `anyreg fit` on files of ten million rows."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NAMES = ("rows.csv", "rows.csv.gz", "rows.parquet")
FORMULA = "y ~ arm + a + b + c + d + e"


def write_files(folder, n=10_000_000):
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.standard_normal(n).round(4) for name in "yabcde"})
    frame = frame.with_columns(arm=pl.Series(["old", "new", "newer"])[rng.integers(3, size=n)])
    frame.write_csv(folder / NAMES[0])
    subprocess.run(["gzip", "-1", "--keep", folder / NAMES[0]], check=True)
    frame.write_parquet(folder / NAMES[2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_files, args=(Path(folder),))
        writer.start()
        writer.join()
        print("| File | Time | Peak memory |\n|---|---|---|")
        for name in NAMES:
            command = ["-m", "anyreg", "fit", Path(folder, name), FORMULA]
            start = time.perf_counter()
            child = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"anyreg failed on {name}")
            seconds = time.perf_counter() - start
            print(f"| {name} | {seconds:.1f} s | {usage.ru_maxrss / 1024:.0f} MB |")
