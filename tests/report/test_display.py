import io
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from anyreg.report.formatting import format_row
from anyreg.report.table import Table


def in_terminal(table, width=80):
    output = io.StringIO()
    Console(file=output, width=width, color_system=None).print(table)
    return output.getvalue()


def in_browser(table):
    return " ".join(ElementTree.fromstring(table._repr_html_()).itertext())


def test_piped_text_has_a_line_for_each_row(summary):
    title, _, header, first, second, last, _, *remarks = str(summary).splitlines()
    assert (title, remarks) == ("spend ~ segment", ["It holds.", "A note."])
    assert header.split() == list(summary.columns)
    assert first.split()[4:7] == ["1000000.010", "1000000.030", "<1e-300"]
    assert second.startswith(summary["term"][1])
    assert last.split() == ["copy", "64000", "-", "-", "-inf", "inf", "1.00", "0"]


@pytest.mark.parametrize("width", [30, 60, 80, 100, 200])
def test_no_width_loses_a_digit_or_part_of_a_name(summary, width):
    text = in_terminal(summary, width)
    assert max(map(len, text.splitlines())) <= width
    assert set(text.split()) == set(str(summary).split())


def test_at_80_columns_a_long_name_stands_whole_above_its_numbers(summary):
    lines = in_terminal(summary).splitlines()
    numbers = lines[lines.index(summary["term"][1]) + 1]
    assert " ".join(numbers.split()) == "64000 -0.3333 0.1300 -0.7500 0.08000 0.250 1.386"


def test_wide_characters_keep_the_columns_aligned(named):
    assert len({cell_len(line) for line in str(named(["売上高", "x"])).splitlines()}) == 1


@given(st.floats(-1e300, 1e300), st.floats(-15, 2))
def test_the_printed_ends_of_an_interval_differ(lower, log_relative_width):
    upper = lower + abs(lower) * 10**log_relative_width
    cells = format_row({"ratio_lower": lower, "ratio_upper": upper})
    assert (float(cells["ratio_lower"]) < float(cells["ratio_upper"])) == (lower < upper)


def test_numeric_times_keep_their_digits():
    assert format_row({"time": 1700000000123.0}) == {"time": "1700000000123"}


@pytest.mark.parametrize("render", [str, in_terminal, in_browser])
class TestEveryDisplay:
    @pytest.mark.parametrize("name", ["cost ($)", "[x]", "x:g[a]", "<b>", "$a$", "_x", ":smile:"])
    def test_names_show_as_text(self, render, named, name):
        table = named([name], title=name, guarantee=name, notes=[name])
        assert render(table).count(name) == 4

    def test_control_characters_are_spelt_out(self, render, named):
        name = "a\x1b[2J\n\u202e"
        assert render(named([name], title=name, notes=[name])).count(r"a\x1b[2J\n\u202e") == 3

    def test_no_value_is_never_nan(self, render, summary):
        assert "nan" not in render(summary).lower()

    def test_hundreds_of_terms_print_whole(self, render, named):
        terms = [f"x{j}" for j in range(500)]
        assert set(terms) <= set(render(named(terms)).split())

    def test_a_long_table_prints_its_head_and_tail(self, render):
        words = render(Table({"n": np.arange(1_000_000)})).split()
        assert words[1:22] == [*map(str, range(10)), "...", *map(str, range(999_990, 1_000_000))]
        assert "1,000,000" in words

    def test_an_empty_table_prints_its_header(self, render):
        assert render(Table({"n": np.arange(0)})).split() == ["n"]

    def test_alerts_come_first(self, render, comparisons):
        assert render(comparisons).startswith("Alert: Sample ratio mismatch.")

    def test_a_wide_table_joins_intervals_and_shows_lifts_as_percentages(self, render, comparisons):
        text = render(comparisons)
        assert "0.7500 [0.2500, 1.250]" in text
        assert "+12.5% [+4.00%, inf]" in text
        assert "2025-03-04" in text.split()
        assert "00:00" not in text

    def test_times_within_a_day_keep_their_hours(self, render):
        times = np.array(["2025-03-01T00", "2025-03-01T09"], "datetime64[ns]")
        assert "2025-03-01 00:00:00" in render(Table({"time": times}))


@pytest.mark.parametrize("width", [80, 100])
def test_an_experiment_fits_a_terminal_with_labels_beside_the_numbers(comparisons, width):
    lines = in_terminal(comparisons, width).splitlines()
    assert max(map(len, lines)) <= width
    assert min(len(line.split()) for line in lines if line.startswith("spend")) > 2
