import pytest
from textual._xterm_parser import XTermParser

from agent_tui.ui.commands.registry import SUMMARIES
from agent_tui.ui.prompt.syntax import kind_of
from tests.support.prompts import open_prompt


async def test_a_burst_of_keys_is_taken_in_order(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("helo", "<left>", "l", "<end>", "!x", "<backspace>", "<enter>", "next", "<enter>", "z")
        assert [message.text for message in app.sent] == ["hello!", "next"]
        assert app.prompt.text == "z"


async def test_lines_break_and_a_message_can_be_queued(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys(" ", "<enter>", "<backspace>", "a", "<ctrl+j>", "b", "<shift+enter>", "c", "<enter>")
        await app.keys("later", "<ctrl+s>")
        assert [(it.text, it.queued) for it in app.sent] == [("a\nb\nc", False), ("later", True)]


async def test_a_remapped_key_sends_and_is_named_in_the_hint(repo, home):
    async with open_prompt(repo, home) as app:
        app.set_keymap({"prompt.queue": "f2"})
        app.prompt.busy = True
        await app.keys("later")
        assert app.query_one("Frame").border_subtitle == "enter steers · f2 queues"
        await app.keys("<f2>")
        assert app.sent[0].queued


async def test_a_shell_command_is_marked_and_sent_without_its_mark(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("!", "<enter>", "cat @README.md")
        assert "outside the sandbox" in app.query_one("Frame").border_subtitle
        await app.keys("<enter>")
        assert [(it.kind, it.text, it.files) for it in app.sent] == [("shell", "cat @README.md", [])]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("/model gpt", "command"),
        ("/hlep", "command"),
        ("/?", "command"),
        ("/usr/bin is missing python", "message"),
        ("/tmp is full", "message"),
        ("/api/users returns 500", "message"),
        ("// a comment", "message"),
        (" /help", "message"),
        (" !important", "message"),
    ],
)
def test_a_leading_path_makes_no_command(text, kind):
    assert kind_of(text, SUMMARIES) == kind


async def test_wide_text_and_emoji_are_typed_and_erased_whole(repo, home):
    family = "👨\u200d👩\u200d👧"
    async with open_prompt(repo, home) as app:
        await app.keys(f"你好\u3000{family}")
        assert app.prompt.text == f"你好\u3000{family}"
        await app.keys("<backspace>", "e\u0301", "<left>", "x")
        assert app.prompt.text == "你好\u3000xe\u0301"


async def test_the_terminal_cursor_follows_wide_text_as_the_box_grows(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("a", "<ctrl+j>", "b", "<ctrl+j>", "你好")
        await app.pilot.pause()
        assert tuple(app.cursor_position) == (4 + 4, 22)


async def test_an_interceptor_sees_keys_first(repo, home):
    async with open_prompt(repo, home) as app:
        seen = []
        app.prompt.intercept = lambda key: seen.append(key.key) or key.key == "y"
        await app.keys("yes")
        assert app.prompt.text == "es"
        assert seen == list("yes")


async def test_a_refused_message_comes_back_with_its_paste(repo, home):
    async with open_prompt(repo, home) as app:
        await app.paste("line\n" * 12)
        await app.keys("<enter>", "more")
        app.prompt.restore(app.sent[0])
        assert app.shown == "[Pasted #1: 12 lines]\nmore"
        assert app.prompt.text == "line\n" * 12 + "\nmore"


async def test_clearing_can_be_undone(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("precious")
        app.prompt.clear()
        assert app.prompt.is_empty
        await app.keys("<ctrl+underscore>")
        assert app.prompt.text == "precious"


async def test_alt_enter_as_older_terminals_send_it_breaks_the_line(repo, home):
    async with open_prompt(repo, home) as app:
        for event in XTermParser().feed("a\x1b\rb\r"):
            app.post_message(event)
        await app.settle()
        assert [message.text for message in app.sent] == ["a\nb"]
