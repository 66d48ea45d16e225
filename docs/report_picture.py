"""Write `images/report.png`: the top of the report of a simulated test. It needs Chromium on PATH.

python docs/report_picture.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import anyreg as ar

DAYS, VISITS = 14, 280_000
WIDTH, HEIGHT = 1100, 730
COLOURS = 128  # A palette makes the file much smaller.


def simulated_test() -> ar.Experiment:
    """The new checkout sells 15% more often, and changes nothing else."""
    rng = np.random.default_rng(0)
    new = rng.random(VISITS) < 0.5
    bought = rng.random(VISITS) < 0.028 * (1 + 0.15 * new)
    rows = {
        "day": np.datetime64("2025-03-01") + np.arange(VISITS) * DAYS // VISITS,
        "page": np.where(new, "one-page", "current"),
        "bought": bought,
        "load_ms": rng.lognormal(6, 0.6, VISITS),
        "revenue": bought * rng.gamma(4, 15, VISITS),
        "asked_for_help": rng.random(VISITS) < 0.04,
    }
    return ar.Experiment(
        "page",
        "bought",
        control="current",
        split=[1, 1],
        time="day",
        looks="day",
        guardrails="load_ms",
        secondary=["revenue", "asked_for_help"],
        lower_is_better=["load_ms", "asked_for_help"],
        margin={"load_ms": "5%"},
    ).update(rows)


def photograph(page: Path, picture: Path) -> None:
    browser = shutil.which("chromium") or sys.exit("Install Chromium, and put it on PATH.")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it.
    flags += [f"--user-data-dir={page.parent / 'profile'}", f"--window-size={WIDTH},{HEIGHT}"]
    subprocess.run([browser, *flags, f"--screenshot={picture}", page.as_uri()], check=True)
    Image.open(picture).quantize(COLOURS, Image.Quantize.FASTOCTREE).save(picture, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        simulated_test().report(page, name="One-page checkout")
        photograph(page, Path(__file__).resolve().parent / "images" / "report.png")
