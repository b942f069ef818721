import os
import sys

import pytest

from agent_tui_sandboxes.files import handle
from agent_tui_sandboxes.files.pages import LINE_CHARACTERS, PAGE_CHARACTERS
from tests.support.tools import SECRET


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "latin-1", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_text_reads_the_same_however_it_was_saved(tools, codec, ending):
    tools.write({"f": f"café{ending}{ending}end".encode(codec)})
    assert (await tools.text("read_file", path="f")).split("\n[")[0] == "1\tcafé\n2\t\n3\tend"


async def test_pages_say_how_to_go_on(tools):
    tools.write({"f": "a\nb\nc\nd\n"})
    assert await tools.text("read_file", path="f", offset=2, limit=2) == (
        "2\tb\n3\tc\n[Lines 2-3 of 4. Go on with offset=4.]"
    )
    assert await tools.text("read_file", path="f", offset=-1) == "4\td\n[Lines 4-4 of 4.]"
    assert await tools.text("read_file", path="f", offset=0, limit=4) == "1\ta\n2\tb\n3\tc\n4\td"
    assert "only 4 lines" in await tools.error("read_file", path="f", offset=5)


@pytest.mark.parametrize(
    "content", ["some words\n" * 100_000, "x" * 3_000_000], ids=["many lines", "one line"]
)
@pytest.mark.parametrize("limit", [1, 10**9])
async def test_no_page_is_larger_than_the_cap(tools, content, limit):
    tools.write({"f": content})
    assert len(await tools.text("read_file", path="f", limit=limit)) < PAGE_CHARACTERS + 1000


async def test_a_cut_never_leaves_half_of_a_secret(tools):
    tools.write({"f": " " * (LINE_CHARACTERS - 10) + SECRET + " " * 500})
    assert f"{SECRET}…\n[Cut short: line 1." in await tools.text("read_file", path="f")


async def test_a_file_too_large_to_edit_can_still_be_paged(tools, monkeypatch):
    monkeypatch.setattr(handle, "MAX_FILE_BYTES", 1000)
    tools.write({"f": "".join(f"line {number}\n" for number in range(1, 20_001))})
    result = await tools.call("read_file", path="f", offset=19_000, limit=1)
    assert result.text.startswith("19000\tline 19000\n[Lines 19000-19000 of a huge file.")
    assert not result.seen
    assert "tail" in await tools.error("read_file", path="f", offset=-5)
    assert "Use the shell" in await tools.error("edit_file", path="f", old_string="a", new_string="b")


async def test_what_is_not_text_is_named_and_never_waited_for(tools):
    tools.write({"program": b"\x7fELF" + bytes(12), "empty": "", "folder/a": "", "folder/b/c": ""})
    os.mkfifo(tools.root / "pipe")
    (tools.root / "loop").symlink_to("loop")
    (tools.root / "device").symlink_to("/dev/zero")
    assert "binary file of 16 bytes" in await tools.error("read_file", path="program")
    assert "not a regular file" in await tools.error("read_file", path="pipe")
    assert "loops" in await tools.error("read_file", path="loop")
    assert "outside the workspace" in await tools.error("read_file", path="device")
    assert "NUL" in await tools.error("read_file", path="a\0b")
    assert "too long" in await tools.error("read_file", path="a" * 5000)
    assert await tools.text("read_file", path="empty") == "[The file is empty.]"
    assert await tools.text("read_file", path="folder") == "[folder is a folder of 2 entries.]\na\nb/"


async def test_a_missing_file_brings_suggestions(tools):
    tools.write({"src/totals.py": ""})
    assert "Did you mean src/totals.py?" in await tools.error("read_file", path="src/total.py")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS allows no such names")
async def test_a_name_that_is_not_text_is_shown_in_a_form_that_can_be_stored(tools):
    name = os.fsdecode(b"caf\xe9.txt")
    tools.write({name: "x"})
    (tools.root / "link").symlink_to(name)
    texts = [await tools.error("read_file", path=path) for path in ("cafe.txt", "link")]
    texts += [await tools.text(tool, pattern="x" if tool == "grep" else "c*") for tool in ("grep", "glob")]
    assert all("caf\ufffd.txt" in text for text in texts)


async def test_paths_start_at_the_root_wherever_the_shell_is(tools):
    tools.write({"a": "top", "src/a": "below", "src/b": ""})
    await tools.call("shell", command="cd src")
    text = await tools.text("read_file", path="a")
    assert text.startswith("1\ttop\n")
    assert "not to the shell's folder, src" in text
    assert "Did you mean src/b?" in await tools.error("read_file", path="b")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {}),
        ("grep", {"pattern": "x"}),
        ("write_file", {"content": ""}),
        ("edit_file", {"old_string": "x", "new_string": "y"}),
    ],
)
async def test_a_hidden_file_is_refused_under_any_name_with_the_rule_that_opens_it(tools, tool, arguments):
    tools.write({".env": "x"})
    (tools.root / "alias").symlink_to(".env")
    for path in (".env", "alias"):
        assert "read(.env)" in await tools.error(tool, path=path, **arguments)
