import pytest

from agent_tui.models.scripted import call
from agent_tui_sandboxes.secrets.redaction import MARK
from agent_tui_tools.base import ToolError
from tests.support.engines import opened, until

REWRITES = {
    "crlf": (b"a\r\nb\r\n", "x\ny\nz\n", b"x\r\ny\r\nz\r\n"),
    "mixed endings": (b"a\r\nb\nc\r\n", "a\nb\nb2\nc\n", b"a\r\nb\nb2\nc\r\n"),
    "crlf asked for": (b"a\n", "a\r\n", b"a\r\n"),
    "bom": (b"\xef\xbb\xbfa\n", "b\n", b"\xef\xbb\xbfb\n"),
    "bom given too": (b"\xef\xbb\xbfa\n", "\ufeffb\n", b"\xef\xbb\xbfb\n"),
    "latin-1": (b"caf\xe9\n", "café\nthé\n", b"caf\xe9\nth\xe9\n"),
    "stray byte": (b"\xc3\xa9\xff\na\n", "é\ufffd\nb\n", b"\xc3\xa9\xff\nb\n"),
    "final newline forgotten": (b"a\r\nend\r\n", "b\nend", b"b\r\nend\r\n"),
    "final newline never there": (b"a\nend", "b\nend\n", b"b\nend"),
    "final newline added on purpose": (b"a\r\nend", "a\nend\n", b"a\r\nend\r\n"),
    "emptied": (b"a\n", "", b""),
}


@pytest.mark.parametrize(("before", "content", "after"), REWRITES.values(), ids=REWRITES)
async def test_a_replaced_file_keeps_its_style(tools, before, content, after):
    tools.write({"f": before})
    await tools.call("read_file", path="f")
    await tools.call("write_file", path="f", content=content)
    assert tools.read("f") == after


LONG = "".join(f"def step_{number}():\n    return {number}\n" for number in range(20))


@pytest.mark.parametrize(
    "placeholder",
    [
        "# ... rest of the code ...",
        "    // existing methods unchanged",
        "<!-- … other rows -->",
        "# Rest of the file",
    ],
)
async def test_a_placeholder_does_not_replace_the_lines_that_it_stands_for(tools, placeholder):
    tools.write({"f": LONG})
    await tools.call("read_file", path="f")
    with pytest.raises(ToolError, match="Give the whole file"):
        await tools.call("write_file", path="f", content=f"import os\n{placeholder}\n")
    assert tools.read("f") == LONG.encode()


async def test_comments_and_code_that_only_resemble_a_placeholder_are_written(tools):
    kept = "# the rest of the code is generated ...\n"
    tools.write({"f": kept + LONG})
    await tools.call("read_file", path="f")
    content = f"{kept}# Skips existing rows.\n  ...other,\n"
    await tools.call("write_file", path="f", content=content)
    assert tools.read("f") == content.encode()


async def test_a_new_file_gets_its_folders_and_is_then_known(tools):
    assert "Created a b/c/f (+1 -0" in await tools.text("write_file", path="a b/c/f", content="é\n")
    await tools.call("write_file", path=str(tools.root / "a b/c/f"), content="è\n")
    assert tools.read("a b/c/f") == "è\n".encode()


async def test_a_file_is_replaced_only_once_all_of_it_was_read(tools):
    tools.write({"f": "1\n2\n3\n"})
    for page in ({"limit": 1}, {"offset": 3}, {"offset": 2}):
        assert "not read all of it" in await tools.error("write_file", path="f", content="x")
        await tools.call("read_file", path="f", **page)
    await tools.call("read_file", path="f", limit=1)
    await tools.call("write_file", path="f", content="x")
    assert tools.read("f") == b"x"


async def test_a_line_that_was_cut_short_does_not_count_as_read(tools):
    tools.write({"f": "a\n" + "word " * 2000 + "\nb\n"})
    await tools.call("read_file", path="f")
    assert "not read all of it" in await tools.error("write_file", path="f", content="x")
    await tools.call("read_file", path="f", offset=2, limit=1)
    await tools.call("read_file", path="f", offset=3)
    assert (await tools.call("write_file", path="f", content="x")).ok


async def test_an_edit_keeps_a_known_file_known_and_an_unknown_one_unknown(tools):
    tools.write({"known": "a\n", "unknown": "a\n"})
    await tools.call("read_file", path="known")
    for name in ("known", "unknown"):
        await tools.call("edit_file", path=name, old_string="a", new_string="b")
    assert (await tools.call("write_file", path="known", content="c")).ok
    assert "not read" in await tools.error("write_file", path="unknown", content="c")


async def test_the_users_later_change_is_not_overwritten(tools):
    tools.write({"f": "1\n"})
    await tools.call("read_file", path="f")
    tools.write({"f": "2\n"})
    assert "changed since you read it" in await tools.error("write_file", path="f", content="3\n")


async def test_a_redaction_mark_is_never_written(tools):
    assert "redaction mark" in await tools.error("write_file", path="f", content=f"key = {MARK}")
    assert not (tools.root / "f").exists()


async def test_a_secret_is_not_swapped_for_a_mark_in_a_file_that_holds_one(tools):
    tools.write({"f": f"{MARK}\nkey = 1\n"})
    await tools.call("read_file", path="f")
    assert "redaction mark" in await tools.error("write_file", path="f", content=f"{MARK}\nkey = {MARK}\n")


async def test_a_folder_is_not_written(tools):
    tools.write({"folder/f": ""})
    assert "is a folder" in await tools.error("write_file", path="folder", content="x")
    assert "names a folder" in await tools.error("write_file", path="new/", content="x")
    assert "not a folder" in await tools.error("write_file", path="folder/f/g", content="x")


async def test_a_new_file_without_its_one_hunk_is_not_created(tools):
    tool, prepared = await tools.prepare("write_file", path="f", content="x")
    assert prepared.hashes == {"f": None}
    assert tool.keep_hunks(prepared, [0]) == prepared
    with pytest.raises(ToolError, match="not created"):
        tool.keep_hunks(prepared, [])


async def test_a_write_that_changes_nothing_is_not_asked_about(repo):
    same = call("write_file", path="README.md", content="# Sample\n")
    async with opened(repo, [call("read_file", path="README.md"), same], mode="ask") as engine:
        engine.send("Tidy the README.")
        await until(lambda: engine.state.approvals or not engine.busy)
        assert not engine.state.approvals and "unchanged" in engine.state.steps[2].finished.text
