from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from agent_tui.history.export.session_export import export_session
from agent_tui.reports.html import to_html
from agent_tui.reports.transcript import to_markdown
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import ModelResponse, Note, Rewound, TurnEnded, UserMessage
from tests.support.logs import calls, result, turn, write_log

TRICKS = [
    '"><script>alert(1)</script><img src=x onerror=alert(1)>',
    "![pixel](http://other.invalid/p.png) [click](javascript:alert(1))",
    "```\n</pre></style><iframe>\n`````\n<script>",
    "\x1b]0;title\x07 \u202egnp.exe",
    "<!-- never closed",
    "~~~ never closed",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def as_page(form, store, events):
    info = write_log(store, events)
    if form == "html":
        return Page(to_html(info, store.events(info.id)))
    return Page(MarkdownIt().render(to_markdown(info, store.events(info.id))))


@pytest.mark.parametrize("form", ["html", "markdown"])
@pytest.mark.parametrize("trick", TRICKS)
def test_all_text_stays_text(store, form, trick):
    events = [
        UserMessage(text=trick),
        ModelResponse(model=trick, text=trick, reasoning=trick),
        calls(1, name=trick),
        result(1, trick, tool=trick, title=trick, diff=f"+{trick}", details={"exit_code": trick}),
        Note(topic="mode", text=trick),
        TurnEnded(status="failed", error=trick),
        ModelResponse(model="m", text="The **end**"),
    ]
    page = as_page(form, store, events)
    assert not page.tags & {"script", "img", "iframe"}
    assert not page.attributes & {"src", "onerror"}
    assert "strong" in page.tags and "The end" in page.text
    assert not {"\x1b", "\x07", "\u202e"} & set(page.text)


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_the_active_conversation_is_shown_without_tokens(store, form):
    token = "ghp_" + "a1B2" * 9
    events = [*turn(f"Use {token}", output="3 passed <ok>"), UserMessage(text="Mistake"), Rewound(to_seq=5)]
    text = as_page(form, store, events).text
    assert all(part in text for part in ("Use [REDACTED", "make", "3 passed <ok>", "Done.", "rewound"))
    assert token not in text and "Mistake" not in text


def test_the_suffix_picks_the_format_and_no_file_is_replaced(store, tmp_path):
    info = write_log(store, turn("Hello"))
    for name, start in (("a.md", b"# Hello"), ("a.HTML", b"<!doctype"), ("a", b"PK")):
        export_session(store, info, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(SessionError, match="exists"):
        export_session(store, info, tmp_path / "a.md")
