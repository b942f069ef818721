import codecs
import errno

import pytest

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files import writes
from agent_tui_tools.base import ToolError

TWO = "def one():\n    return 0\n\n\ndef two():\n    return 0\n"
CLASSES = "class A:\n    def f(self):\n        pass\nclass B:\n    def f(self):\n        pass\n"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def tree(tools):
    paths = sorted(tools.root.rglob("*"))
    return {str(it.relative_to(tools.root)): it.read_text() if it.is_file() else None for it in paths}


UPDATES = {
    "after an anchor": (TWO, "@@ def two():\n-    return 0\n+    return 2", TWO[:-2] + "2\n"),
    "nearest to the anchor": (TWO, "@@ def one\n-    return 0\n+    return 1", TWO.replace("0", "1", 1)),
    "anchor repeated as context": (
        TWO,
        "@@ def two():\n def two():\n+    x\n     return 0",
        TWO.replace("two():\n", "two():\n    x\n"),
    ),
    "nested anchors": (
        CLASSES,
        "@@ class A\n@@     def f(self):\n-        pass\n+        x",
        CLASSES.replace("pass", "x", 1),
    ),
    "equal hunks in order": ("a\nb\na\n", "@@\n-a\n+1\n@@\n-a\n+2", "1\nb\n2\n"),
    "end of file": ("a\nb\na\n", "-a\n+z\n*** End of File", "a\nb\nz\n"),
    "only additions": ("a\n", "@@\n+b", "a\nb\n"),
    "additions after an anchor": ("a\nc\n", "@@ a\n+b", "a\nb\nc\n"),
    "an empty file": ("", "+a", "a\n"),
    "line numbers": ("a\nb\n", "@@ -1,2 +1,2 @@\n a\n-b\n+c", "a\nc\n"),
    "blank context without its space": ("a\n\nb\n", " a\n\n-b\n+c\n", "a\n\nc\n"),
    "final newline as context": ("a\n", "-a\n+b\n ", "b\n"),
    "lines like markers": (
        "*** End Patch\n@@\n",
        " *** End Patch\n-@@\n+*** Add File: x",
        "*** End Patch\n*** Add File: x\n",
    ),
    "mixed line ends": ("a\r\nb\nc\r\n", " a\n b\n-c\n+d\n+e", "a\r\nb\nd\r\ne\r\n"),
    "carriage returns alone": ("a\rb\r", "-a\n+x", "x\rb\r"),
    "no final newline": ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
    "a form feed": ("a\fb\nc\n", "-c\n+d", "a\fb\nd\n"),
    "trailing space": ("a  \nb\n", " a\n-b\n+c", "a  \nc\n"),
    "look-alikes": ("it\u2019s\nb\n", " it's\n-b\n+c", "it\u2019s\nc\n"),
    "indentation": ("if a:\n    b\n", "-b\n+if c:\n+    d", "if a:\n    if c:\n        d\n"),
}


@pytest.mark.parametrize(("old", "hunks", "new"), UPDATES.values(), ids=UPDATES)
async def test_an_update_changes_only_what_it_names(tools, old, hunks, new):
    tools.write({"f": old})
    await tools.call("apply_patch", input=patch("*** Update File: f", hunks))
    assert tools.read("f").decode() == new


@pytest.mark.parametrize(
    ("mark", "codec"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"", "cp1252")]
)
async def test_a_moved_file_keeps_its_encoding_and_mode(tools, mark, codec):
    tools.write({"a": mark + "café\r\nold\r\n".encode(codec)})
    (tools.root / "a").chmod(0o751)
    await tools.call(
        "apply_patch", input=patch("*** Update File: a", "*** Move to: x/b", " café", "-old", "+né")
    )
    assert tools.read("x/b") == mark + "café\r\nné\r\n".encode(codec)
    assert (tools.root / "x/b").stat().st_mode & 0o777 == 0o751 and not (tools.root / "a").exists()


SEQUENCES = {
    "delete, add": (["*** Delete File: a", "*** Add File: a", "+new"], {"a": "new\n", "b": "2\n"}),
    "update twice": (
        ["*** Update File: a", "-1", "+x", "*** Update File: ./a", "-x", "+y"],
        {"a": "y\n", "b": "2\n"},
    ),
    "move, add": (
        ["*** Update File: a", "*** Move to: c", "*** Add File: a", "+x"],
        {"a": "x\n", "b": "2\n", "c": "1\n"},
    ),
    "delete, move there": (["*** Delete File: b", "*** Update File: a", "*** Move to: b"], {"b": "1\n"}),
    "add, move": (
        ["*** Add File: c", "*** Update File: c", "*** Move to: d"],
        {"a": "1\n", "b": "2\n", "d": ""},
    ),
    "swap": (
        [f"*** Update File: {old}\n*** Move to: {new}" for old, new in ("ac", "ba", "cb")],
        {"a": "2\n", "b": "1\n"},
    ),
}


@pytest.mark.parametrize(("lines", "wanted"), SEQUENCES.values(), ids=SEQUENCES)
async def test_a_section_builds_on_those_before_it(tools, lines, wanted):
    tools.write({"a": "1\n", "b": "2\n"})
    await tools.call("apply_patch", input=patch(*lines))
    assert tree(tools) == wanted


REFUSED = {
    "two places": ("*** Update File: two\n-    return 0\n+    return 1", "at line 2 and at line 6"),
    "two anchors": (
        "*** Update File: classes\n@@ def f(self):\n-        pass\n+        x",
        "at line 3 and at line 6",
    ),
    "a miss": ("*** Update File: two\n-def twoo():\n+x", "5\tdef two():"),
    "wrong order": ("*** Update File: two\n-def two():\n+x\n@@\n-def one():\n+y", "file's order"),
    "no such anchor": ("*** Update File: two\n@@ def three\n+x", "has no line 'def three'"),
    "no such file": ("*** Delete File: twoo", "Did you mean two?"),
    "adding over an unread file": ("*** Add File: two\n+x", "Read it first"),
    "moving over a file": ("*** Update File: two\n*** Move to: classes", "classes exists"),
    "deleting a link": ("*** Delete File: link", "is a link"),
    "a line without a mark": ("*** Add File: c\nx", "Line 5"),
    "outside": ("*** Add File: ../c\n+x", "outside the workspace"),
    "protected": ("*** Add File: .git/config\n+x", "read-only"),
    "secret": ("*** Add File: .env\n+x", "hidden"),
    "a file as a folder": ("*** Add File: new/file/c\n+x", "No file was changed"),
}


@pytest.mark.parametrize(("section", "advice"), REFUSED.values(), ids=REFUSED)
async def test_one_bad_section_stops_them_all(tools, section, advice):
    tools.write({"two": TWO, "classes": CLASSES})
    (tools.root / "link").symlink_to("two")
    before = tree(tools)
    assert advice in await tools.error("apply_patch", input=patch("*** Add File: new/file", "+x", section))
    assert tree(tools) == before


@pytest.mark.parametrize("text", ["", "--- a\n+++ b", "*** Begin Patch\n*** Add File: a\n+cut o", patch()])
async def test_a_malformed_patch_brings_an_example(tools, text):
    assert "*** Update File: app.py" in await tools.error("apply_patch", input=text)


EVERYTHING = patch(
    "*** Delete File: a",
    *("*** Update File: b", "*** Move to: x/y/b", "-2", "+moved"),
    *("*** Update File: c", "-3", "+changed"),
    *("*** Add File: z/d", "+last"),
)


async def test_a_write_that_fails_midway_takes_back_the_others(tools, monkeypatch):
    def save(folder, name, data, current, real=writes.save):
        if data == b"last\n":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(folder, name, data, current)

    monkeypatch.setattr(writes, "save", save)
    tools.write(before := {"a": "1\n", "b": "2\n", "c": "3\n"})
    assert "No space left on device. No file was changed." in await tools.error(
        "apply_patch", input=EVERYTHING
    )
    assert tree(tools) == before


@pytest.mark.parametrize("name", ["a", "c", "x/y/b", "z/d"])
async def test_a_file_that_changes_after_approval_stops_the_patch(tools, name):
    tools.write({"a": "1\n", "b": "2\n", "c": "3\n"})
    call = await tools.prepare("apply_patch", input=EVERYTHING)
    tools.write({name: "the user's\n"})
    before = tree(tools)
    with pytest.raises(SandboxError):
        await tools.run(*call)
    assert tree(tools) == before


async def test_hunks_are_numbered_across_files(tools):
    middle = "".join(f"{number}\n" for number in range(20))
    tools.write({"a": f"top\n{middle}end\n", "b": "old\n"})
    text = patch(
        "*** Update File: a",
        "-top",
        "+T",
        "@@",
        "-end",
        "+E",
        "*** Add File: c",
        "+x",
        "*** Update File: b",
        "-old",
        "+new",
    )
    tool, prepared = await tools.prepare("apply_patch", input=text)
    result = await tools.run(tool, tool.keep_hunks(prepared, [1, 3]))
    assert tree(tools) == {"a": f"top\n{middle}E\n", "b": "new\n"}
    assert "NOT applied" in result.text and "+T" in result.text


async def test_a_patch_with_a_move_is_approved_whole(tools):
    tools.write({"a": "1\n", "b": "2\n", "c": "3\n"})
    tool, prepared = await tools.prepare("apply_patch", input=EVERYTHING)
    with pytest.raises(ToolError, match="in part"):
        tool.keep_hunks(prepared, [0])


async def test_a_patch_that_came_as_a_command_starts_in_the_shells_folder(tools):
    tools.write({"x/keep": ""})
    await tools.call("shell", command="cd x")
    for name, place in {
        "a": {},
        "b": {"cd": "."},
        "c": {"cd": "y"},
        "d": {"cd": ".", "workdir": "w"},
    }.items():
        await tools.call("apply_patch", input=patch(f"*** Add File: {name}"), **place)
    assert [name for name, text in tree(tools).items() if text == ""] == [
        "a",
        "w/d",
        "x/b",
        "x/keep",
        "x/y/c",
    ]
