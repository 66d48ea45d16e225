"""The examples of the README and the manual run as written, each page in a folder of its own."""

import json
import os
import re
import signal
import subprocess
import sysconfig
import threading
from pathlib import Path

import pytest

import anyreg

ROOT = Path(__file__).parent.parent
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
PATIENCE = 120  # seconds


def examples(languages, holding=""):
    found = {}
    for page, text in PAGES.items():
        for block in re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if re.search(holding, block):
                found.setdefault(page, []).append(block)
    return found


PYTHON = examples("python")
SHELL = examples("sh|console", holding=r"\banyreg (fit|experiment|plan|evaluate)\b")


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def commands_and_output(block):
    """In a transcript, commands follow `$ ` and the other lines are some of what they print."""
    if not block.startswith("$ "):
        return block, []
    lines = block.replace("\\\n", "").splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ")]
    return "\n".join(commands), [line for line in lines if not line.startswith("$ ")]


def run(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def first_update(script):
    """What a `--follow` example prints first. It is then stopped, and must end normally."""
    command = ["bash", "-c", f"trap : TERM\n{script}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as shell:
        watchdog = threading.Timer(PATIENCE, os.killpg, [shell.pid, signal.SIGKILL])
        watchdog.start()
        try:
            line = shell.stdout.readline()
            os.killpg(shell.pid, signal.SIGTERM)
            shell.communicate()
        finally:
            watchdog.cancel()
    assert shell.returncode == 0, script
    return json.loads(line)


@pytest.mark.usefixtures("_in_a_clone")
@pytest.mark.parametrize("page", PYTHON)
def test_python_examples_run(page):
    names = {}
    exec(compile("\n".join(PYTHON[page]), f"<{page}>", "exec"), names)
    assert len(names) > 1


@pytest.mark.usefixtures("_in_a_clone")
@pytest.mark.parametrize("page", SHELL)
def test_shell_examples_print_what_is_shown(page):
    for block in SHELL[page]:
        script, shown = commands_and_output(block)
        if "--follow" in script:
            assert first_update(script)["rows"]
            continue
        printed = run(script)
        assert printed, script
        assert not set(shown) - set(printed.splitlines()), f"It now prints:\n{printed}"
        for name in re.findall(r"--(?:plot|report|state) (\S+)", script):
            assert Path(name).stat().st_size


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: anyreg\.(\w+)$", PAGES["docs/api.md"], re.MULTILINE)
    assert sorted(listed) == sorted([*anyreg.__all__, "online"])


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\((docs/\S+?\.md)[)#]", PAGES["README.md"]))
    assert linked == set(PAGES) - {"README.md"}
