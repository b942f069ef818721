import os
import sys

import pytest

from agent_tui_sandboxes.files import handle
from agent_tui_sandboxes.files.pages import LINE_CHARACTERS, PAGE_CHARACTERS
from tests.support.tools import SECRET


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "latin-1", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_text_reads_the_same_however_it_was_saved(bench, codec, ending):
    bench.write({"f": f"café{ending}{ending}end".encode(codec)})
    assert (await bench.text("read_file", path="f")).split("\n[")[0] == "1\tcafé\n2\t\n3\tend"


async def test_pages_say_how_to_go_on(bench):
    bench.write({"f": "a\nb\nc\nd\n"})
    assert await bench.text("read_file", path="f", offset=2, limit=2) == (
        "2\tb\n3\tc\n[Lines 2-3 of 4. Go on with offset=4.]"
    )
    assert await bench.text("read_file", path="f", offset=-1) == "4\td\n[Lines 4-4 of 4.]"
    assert await bench.text("read_file", path="f", offset=0, limit=4) == "1\ta\n2\tb\n3\tc\n4\td"
    assert "only 4 lines" in await bench.error("read_file", path="f", offset=5)


@pytest.mark.parametrize(
    "content", ["some words\n" * 100_000, "x" * 3_000_000], ids=["many lines", "one line"]
)
@pytest.mark.parametrize("limit", [1, 10**9])
async def test_no_page_is_larger_than_the_cap(bench, content, limit):
    bench.write({"f": content})
    assert len(await bench.text("read_file", path="f", limit=limit)) < PAGE_CHARACTERS + 1000


async def test_a_cut_never_leaves_half_of_a_secret(bench):
    bench.write({"f": " " * (LINE_CHARACTERS - 10) + SECRET + " " * 500})
    assert f"{SECRET}…\n[Cut short: line 1." in await bench.text("read_file", path="f")


async def test_a_file_too_large_to_edit_can_still_be_paged(bench, monkeypatch):
    monkeypatch.setattr(handle, "MAX_FILE_BYTES", 1000)
    bench.write({"f": "".join(f"line {number}\n" for number in range(1, 20_001))})
    result = await bench.call("read_file", path="f", offset=19_000, limit=1)
    assert result.text.startswith("19000\tline 19000\n[Lines 19000-19000 of a huge file.")
    assert not result.seen
    assert "tail" in await bench.error("read_file", path="f", offset=-5)
    assert "Use the shell" in await bench.error("edit_file", path="f", old_string="a", new_string="b")


async def test_what_is_not_text_is_named_and_never_waited_for(bench):
    bench.write({"program": b"\x7fELF" + bytes(12), "empty": "", "folder/a": "", "folder/b/c": ""})
    os.mkfifo(bench.root / "pipe")
    (bench.root / "loop").symlink_to("loop")
    (bench.root / "device").symlink_to("/dev/zero")
    assert "binary file of 16 bytes" in await bench.error("read_file", path="program")
    assert "not a regular file" in await bench.error("read_file", path="pipe")
    assert "loops" in await bench.error("read_file", path="loop")
    assert "outside the workspace" in await bench.error("read_file", path="device")
    assert "NUL" in await bench.error("read_file", path="a\0b")
    assert "too long" in await bench.error("read_file", path="a" * 5000)
    assert await bench.text("read_file", path="empty") == "[The file is empty.]"
    assert await bench.text("read_file", path="folder") == "[folder is a folder of 2 entries.]\na\nb/"


async def test_a_missing_file_brings_suggestions(bench):
    bench.write({"src/totals.py": ""})
    assert "Did you mean src/totals.py?" in await bench.error("read_file", path="src/total.py")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS allows no such names")
async def test_a_name_that_is_not_text_is_shown_in_a_form_that_can_be_stored(bench):
    name = os.fsdecode(b"caf\xe9.txt")
    bench.write({name: "x"})
    (bench.root / "link").symlink_to(name)
    texts = [await bench.error("read_file", path=path) for path in ("cafe.txt", "link")]
    texts += [await bench.text(tool, pattern="x" if tool == "grep" else "c*") for tool in ("grep", "glob")]
    assert all("caf\ufffd.txt" in text for text in texts)


async def test_paths_start_at_the_root_wherever_the_shell_is(bench):
    bench.write({"a": "top", "src/a": "below", "src/b": ""})
    await bench.call("shell", command="cd src")
    text = await bench.text("read_file", path="a")
    assert text.startswith("1\ttop\n")
    assert "not to the shell's folder, src" in text
    assert "Did you mean src/b?" in await bench.error("read_file", path="b")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {}),
        ("grep", {"pattern": "x"}),
        ("write_file", {"content": ""}),
        ("edit_file", {"old_string": "x", "new_string": "y"}),
    ],
)
async def test_a_hidden_file_is_refused_under_any_name_with_the_rule_that_opens_it(bench, tool, arguments):
    bench.write({".env": "x"})
    (bench.root / "alias").symlink_to(".env")
    for path in (".env", "alias"):
        assert "read(.env)" in await bench.error(tool, path=path, **arguments)
