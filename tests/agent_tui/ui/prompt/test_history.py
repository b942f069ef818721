import asyncio
import subprocess
import sys

from agent_tui.models.protocol import Image
from agent_tui.ui.prompt.draft import Draft
from agent_tui.ui.prompt.history import DraftFile, History
from tests.support.prompts import PNG, open_prompt


async def test_up_and_down_walk_the_history_of_an_earlier_run_and_keep_the_draft(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("first", "<enter>", "/cost", "<enter>", "a", "<ctrl+j>", "b", "<enter>")
    async with open_prompt(repo, home) as app:
        await app.keys("typing")
        seen = []
        for key in ("up", "up", "up", "up", "up", "down", "down", "down", "down"):
            await app.keys(f"<{key}>")
            seen.append(app.prompt.text)
        assert seen == ["a\nb", "a\nb", "/cost ", "first", "first", "/cost ", "a\nb", "typing", "typing"]


async def test_the_history_is_searched_and_escape_returns_the_draft(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("fix the Tests", "<enter>", "other", "<enter>", "test the fix", "<enter>")
        await app.keys("draft", "<ctrl+r>", "fix test")
        assert app.offered == ["test the fix", "fix the Tests"]
        await app.keys("<escape>")
        assert (app.prompt.text, app.offered) == ("draft", [])
        await app.keys("<ctrl+r>", "fix", "<ctrl+r>", "<enter>")
        assert (app.prompt.text, len(app.sent)) == ("fix the Tests", 3)


async def test_a_draft_is_saved_while_typing_and_comes_back_until_it_is_sent(repo, home):
    repo.write({"a.png": PNG})
    async with open_prompt(repo, home) as app:
        await app.paste("line\n" * 20)
        await app.paste(f"{repo.path}/a.png")
        async with asyncio.timeout(30):
            while not list(home.glob("drafts/*.json")):
                await asyncio.sleep(0.02)
    async with open_prompt(repo, home) as app:
        await app.keys("end", "<enter>")
        assert app.sent[0].text == "line\n" * 20 + "[Image #1] end"
        assert app.sent[0].files == [Image("image/png", PNG)]
    assert list(home.glob("drafts/*")) == []


def test_a_draft_is_left_to_its_instance_until_that_is_killed(home):
    script = (
        "import sys, pathlib; from agent_tui.ui.prompt.history import Draft, DraftFile;"
        "DraftFile(pathlib.Path(sys.argv[1])).save(Draft('theirs')); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, home], **pipes) as other:
        other.stdout.readline()
        mine = DraftFile(home)
        assert mine.recover() is None
        mine.save(Draft("mine"))
        other.kill()
    assert DraftFile(home).recover().text == "theirs"
    mine.close()
    assert DraftFile(home).recover().text == "mine"


def test_what_is_kept_is_private_and_redacted(home, monkeypatch):
    secret = "a-very-secret-value-1234"
    monkeypatch.setenv("OPENAI_API_KEY", secret)
    draft = Draft()
    draft.text = f"use {secret} " + draft.fold(f"{secret}\n" * 20)
    History(home).add(draft)
    DraftFile(home).save(draft)
    for path in (home / "history.jsonl", *home.glob("drafts/*.json")):
        assert "use " in path.read_text() and secret not in path.read_text()
        assert path.stat().st_mode & 0o077 == 0


def test_instances_share_a_bounded_history_and_damaged_lines_are_passed_over(home, monkeypatch):
    monkeypatch.setattr("agent_tui.ui.prompt.history.MAX_ENTRIES", 3)
    (home / "history.jsonl").write_bytes(b'\xff{"cut\n[1]\n')
    one, other = History(home), History(home)
    one.add(Draft("a"))
    assert [draft.text for draft in other.load()] == ["a"]
    for history, text in ((other, "b"), (one, "c"), (other, "d"), (one, "c")):
        history.add(Draft(text))
    assert [draft.text for draft in one.load()] == ["b", "d", "c"]


async def test_a_folder_that_cannot_be_written_does_not_stop_the_prompt(repo, home):
    (home / "file").write_text("")
    async with open_prompt(repo, home / "file") as app:
        await app.keys("hello", "<enter>", "<up>")
        assert app.prompt.text == app.sent[0].text == "hello"


def test_the_messages_of_a_deleted_session_are_forgotten(home):
    history, folded = History(home), Draft()
    folded.text = folded.fold("line\n" * 20)
    for draft in (Draft("keep"), Draft("drop "), folded):
        history.add(draft)
    history.forget(["drop", "line\n" * 20])
    assert [draft.text for draft in history.load()] == ["keep"]


def test_joined_drafts_keep_each_paste_and_image():
    drafts = [Draft(), Draft()]
    for draft, letter in zip(drafts, "ab", strict=True):
        draft.text = draft.fold(letter * 3000) + draft.attach(Image("image/png", letter.encode()))
    whole = Draft.joined(drafts)
    assert whole.expanded == f"{'a' * 3000}[Image #1]\n{'b' * 3000}[Image #2]"
    assert [image.data for image in whole.attached] == [b"a", b"b"]
