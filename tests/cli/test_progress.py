import sys

import pytest

from anyreg.cli import progress


@pytest.mark.parametrize("fraction", [0.5, None])
@pytest.mark.parametrize(
    ("terminal", "seconds", "shown"), [(True, 5, True), (True, 0.1, False), (False, 5, False)]
)
def test_the_bar_needs_a_terminal_and_a_slow_read(
    capsys, monkeypatch, terminal, seconds, shown, fraction
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "monotonic", iter([0, seconds]).__next__)
    with progress.reading_progress() as report:
        report(12_000, fraction)
    out, err = capsys.readouterr()
    assert not out
    assert "12,000 rows" in err if shown else not err
