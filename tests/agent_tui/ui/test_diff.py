import pytest

from agent_tui.ui.diff import draw_rows, number_width, parse_diff, without_headers
from agent_tui.ui.themes import THEMES, palette_of
from agent_tui_sandboxes.files.diffs import unified


def drawn(diff, width=60, file_names=True):
    rows = parse_diff(diff) if file_names else without_headers(parse_diff(diff))
    lines = draw_rows(rows, width, palette_of("dark"), number_width(rows))
    return [line.plain.rstrip() for line in lines]


def test_lines_are_numbered_and_signed():
    diff = unified("a.py", "one\ntwo\nthree\n", "one\n2\n2b\nthree\n")
    assert drawn(diff) == ["a.py", "1   one", "2 - two", "2 + 2", "3 + 2b", "4   three"]


def test_content_that_looks_like_a_header_is_content():
    diff = unified("a.sql", "-- old\n", "++ new\n")
    assert drawn(diff, file_names=False) == ["1 - -- old", "1 + ++ new"]


def test_hidden_characters_are_spelled_out_and_marked():
    rows = parse_diff(unified("a.py", "x\n", "x\u202e\x1b[2K\rz\n"))
    line = draw_rows(rows, 60, palette_of("dark"), 1)[-1]
    assert r"x\u202e\x1b[2K\rz" in line.plain
    marked = [
        line.plain[span.start : span.end] for span in line.spans if getattr(span.style, "reverse", None)
    ]
    assert marked == [r"\u202e", r"\x1b", r"\r"]


def test_carriage_returns_show_only_where_they_change():
    assert "\\r" not in "".join(drawn(unified("a", "a\r\nb\r\n", "a\r\nc\r\n")))
    assert "1 - a\\r" in drawn(unified("a", "a\r\n", "a\n"))


def test_a_long_line_is_folded_and_never_cut():
    lines = drawn(unified("a", None, "x" * 100 + "\n"), width=20)
    assert "".join(lines).count("x") == 100


def test_the_changed_words_stand_out():
    *_, added = parse_diff(unified("a.py", "total = net + 1\n", "total = newest + 1\n"))
    assert added.text[slice(*added.changed)] == "newest"


def test_what_is_not_understood_is_still_shown():
    assert drawn("Binary files differ\n") == ["Binary files differ"]


@pytest.mark.parametrize("theme", THEMES)
def test_every_theme_tells_added_from_removed(theme):
    assert palette_of(theme).added != palette_of(theme).removed
