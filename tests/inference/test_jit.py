"""Compiled code is never taken from the cache of other source."""

import shutil
import subprocess
import sys
from pathlib import Path

import anyreg

KERNEL = """
from anyreg.inference.guard import PATIENCE
from anyreg.inference.jit import compiled

@compiled
def patience():
    return PATIENCE

print(patience(), sum(patience.stats.cache_hits.values()))
"""


def test_a_change_to_another_file_outdates_the_cache(tmp_path):
    package = tmp_path / "anyreg"
    shutil.copytree(
        Path(anyreg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "bandit" / "kernel.py").write_text(KERNEL)

    def run():
        command = [sys.executable, "-B", "-m", "anyreg.bandit.kernel"]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120).split()

    assert (run(), run()) == (["1000", "0"], ["1000", "1"])
    guard = package / "inference" / "guard.py"
    guard.write_text(
        guard.read_text("utf-8").replace("PATIENCE = 1000", "PATIENCE = 2000"), "utf-8"
    )
    assert run() == ["2000", "0"]
