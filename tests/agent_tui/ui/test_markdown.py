import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui.ui import markdown
from agent_tui.ui.markdown import Document
from agent_tui.ui.themes import palette_of

PALETTE = palette_of("dark")
PIECES = [
    "# alpha\n",
    "beta **gamma** and `delta`\n",
    "- epsilon\n",
    "  - zeta 你好\n",
    "3. eta\n",
    "> theta\n",
    "```\n",
    "    iota = 1\n",
    "| kappa | lambda | mu |\n|---|--:|---|\n| nu | a much longer cell than fits | xi |\n",
    "<omicron>pi</omicron>\n",
    "[rho](http://sigma.example/tau)\n",
    "---\n",
    "\n",
]
documents = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def drawn(text, width=80):
    return [line.plain.rstrip() for line in Document(text).lines(width, PALETTE)]


@pytest.mark.parametrize(
    "text",
    [
        "See a[/]b and [bold]c.",
        "<tag> and <!-- comment --> and <div>x</div>",
        "[name]: http://example.org/definition",
        "Open __init__.py, then 2*3*4 in src/*/*.py",
        "&#27;[31m &amp; &lt;",
    ],
)
def test_text_that_looks_like_markup_stays_as_it_is(text):
    assert drawn(text) == [text]


def test_markup_becomes_layout():
    text = "# Title\n\nSome **bold** `code`.\n\n- one\n  - two\n\n7. seven\n\n> said"
    assert drawn(text) == [
        "Title",
        "",
        "Some bold code.",
        "",
        "• one",
        "  • two",
        "",
        "7. seven",
        "",
        "▎ said",
    ]


def test_a_link_shows_its_address_and_is_no_hyperlink():
    (line,) = Document("[your bank](http://elsewhere.example)").lines(80, PALETTE)
    assert line.plain == "your bank (http://elsewhere.example)"
    assert not any(getattr(span.style, "link", None) for span in line.spans)


def test_escape_sequences_are_spelled_out():
    text = "\n".join(drawn("a\x1b]2;title\x07 b\u202e\n```\n\x1b[2J\n```"))
    assert r"a\x1b]2;title\x07 b\u202e" in text
    assert r"\x1b[2J" in text


def test_a_table_row_with_too_many_cells_keeps_them():
    assert "lost" in "".join(drawn("| a | b |\n|---|---|\n| `x|y` | lost |"))


def test_deep_nesting_keeps_its_text():
    assert "bottom" in "".join(drawn("> " * 40 + "bottom"))


def test_code_is_highlighted():
    _, line = Document("```python\nreturn 1\n```").lines(40, PALETTE)
    assert "return" in [
        line.plain[span.start : span.end] for span in line.spans if span.style == PALETTE.accent
    ]


@given(documents, st.integers(16, 60))
def test_no_letter_is_lost_and_no_line_overflows_at_any_width(text, width):
    lines = Document(text).lines(width, PALETTE)
    assert all(line.cell_len <= width for line in lines)
    shown = "".join(line.plain for line in lines)
    assert all(shown.count(letter) >= text.count(letter) for letter in set(re.findall(r"[^\W\d]", text)))


@given(documents, st.integers(1, 9))
def test_streaming_ends_with_what_the_whole_text_gives(text, size):
    document = Document()
    for start in range(0, len(text), size):
        document.append(text[start : start + size])
        document.lines(40, PALETTE, streaming=True)
    assert [line.plain.rstrip() for line in document.lines(40, PALETTE)] == drawn(text, 40)


def test_only_the_unfinished_block_is_parsed_again(monkeypatch):
    document = Document("".join(f"- item {number}\n" for number in range(200)))
    document.lines(40, PALETTE)
    parsed = []
    parse = markdown._parser().parse
    monkeypatch.setattr(markdown._parser(), "parse", lambda text: parsed.append(text) or parse(text))
    document.append("- one more")
    assert document.lines(40, PALETTE)[-1].plain == "• one more"
    assert sum(map(len, parsed)) < 100
