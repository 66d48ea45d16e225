"""The wheel does the main job away from the checkout, with no compiler and nowhere to cache."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
JOB = """
import json, sys
from importlib.metadata import distribution
import numpy as np
import anyreg

assert anyreg.__file__.startswith(sys.argv[1]), anyreg.__file__
rng = np.random.default_rng(0)
model = anyreg.LinearModel(1)
for y in rng.normal(5, 1, 200).tolist():
    model.update(np.ones(1), y)
bandit = anyreg.Bandit(["a", "b"])
bandit.learn(bandit.choose(), 1.0)
print(json.dumps({"interval": model.interval(0), "rewards": bandit.n}))

(command,) = distribution("anyreg").entry_points.select(group="console_scripts", name="anyreg")
sys.argv = ["anyreg", "fit", sys.argv[2], "spend ~ page", "--report", "report.html"]
sys.exit(command.load()())
"""


def test_the_wheel_does_the_main_job(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, timeout=60)
    (wheel,) = tmp_path.glob("anyreg-*-py3-none-any.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    assert (site / "anyreg" / "py.typed").exists()

    # Permissions do not stop root, but a file where a folder should be stops everybody.
    home = tmp_path / "home"
    home.touch()
    for module in list(site.rglob("__init__.py")):
        module.with_name("__pycache__").touch()

    done = subprocess.run(
        [sys.executable, "-c", JOB, site, ROOT / "examples" / "simulated_checkout.csv"],
        cwd=tmp_path,
        env={"PATH": "", "HOME": str(home), "PYTHONPATH": str(site), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    first, table = done.stdout.split("\n", 1)
    found = json.loads(first)
    assert 4 < found["interval"][0] < 5 < found["interval"][1] < 6
    assert found["rewards"] == 1
    assert "page[T.new]" in table
    assert "page[T.new]" in (tmp_path / "report.html").read_text("utf-8")
