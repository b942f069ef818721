import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.files.lookalikes import fold
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.rules.rule_set import PathPattern
from agent_tui_tools.editing.replace import splice

SHOT = "at 9.41\u202fAM.txt"


def nfd(text):
    return unicodedata.normalize("NFD", text)


EDITS = {
    "curly quotes": (
        "a \u201cit\u2019s 10\u201d b",
        '"it\'s 10"',
        '"it\'s 12"',
        "a \u201cit\u2019s 12\u201d b",
    ),
    "all between the quotes": ("\u201cfoo\u201d", '"foo"', '"bar"', "\u201cbar\u201d"),
    "a dash between changed numbers": ("p. 1\u20132", "1-2", "3-4", "p. 3\u20134"),
    "no-break spaces": ("A\u00a0: 10\u202fkm", "A : 10 km", "A : 12 km", "A\u00a0: 12\u202fkm"),
    "an ellipsis": ("wait\u2026 10", "wait... 10", "wait... 12", "wait\u2026 12"),
    "zero width inside": ("ab\u200bcd = 1", "abcd = 1", "abcd = 2", "ab\u200bcd = 2"),
    "zero width beside the change": ("x \u200b1\u200b y", "x 1 y", "x 2 y", "x \u200b2\u200b y"),
    "zero width at an insertion": ("x,\u200b y", "x, y", "x,z y", "x,\u200bz y"),
    "zero width removed on purpose": ("\u2018a\u200b b", "'a\u200b b", "'a b", "\u2018a b"),
    "a decomposed file": (nfd("Müller 1"), "Müller 1", "Müllers 2", nfd("Müllers 2")),
    "a decomposed call": ("Müller 1", nfd("Müller 1"), nfd("Müller 2"), "Müller 2"),
    "decomposed Korean": (nfd("한글 1"), "한글 1", "한글 2", nfd("한글 2")),
    "decomposed Japanese": (nfd("がぎ 1"), "がぎ 1", "がぎ 2", nfd("がぎ 2")),
    "a plain file": ("say('it', 1)", "say(\u2018it\u2019, 1)", "say(\u2018it\u2019, 2)", "say('it', 2)"),
    "new text is as typed": ("\u2018a\u2019 b", "'a' b", "'a' b + f('é')", "\u2018a\u2019 b + f('é')"),
    "a quote in a new role": ('f("it\u2019s")', 'f("it\'s")', "f('fine now')", "f('fine now')"),
    "several lines": (
        "a\u2019\r\nb\u2019 1\r\nc",
        "a'\nb' 1",
        "a'\nb' 2\nd",
        "a\u2019\r\nb\u2019 2\r\nd\r\nc",
    ),
    "a moved line": ("a\u2019\nb\nc\n", "a'\nb\nc", "b\nc\na'", "b\nc\na\u2019\n"),
    "with trailing space": ("a\u2019 1  \nb\n", "a' 1\nb", "a' 2\nb", "a\u2019 2\nb\n"),
    "with indentation": ("  a\u2019 1\n  b\n", "a' 1\nb", "a' 2\nb", "  a\u2019 2\n  b\n"),
    "an exact match wins": ("it\u2019s\nit's\n", "it's", "x", "it\u2019s\nx\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), EDITS.values(), ids=EDITS)
async def test_an_edit_keeps_the_files_own_characters(tools, before, old, new, after):
    tools.write({"f": before})
    await tools.call("edit_file", path="f", old_string=old, new_string=new)
    assert tools.read("f").decode() == after


WHOLE_LINES = {name: edit for name, edit in EDITS.items() if fold(edit[0]).split() == fold(edit[1]).split()}


def update(path, old, new):
    lines = [f"{mark}{line}" for mark, text in (("-", old), ("+", new)) for line in text.split("\n")]
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", *lines, "*** End Patch"])


@pytest.mark.parametrize(("before", "old", "new", "after"), WHOLE_LINES.values(), ids=WHOLE_LINES)
async def test_a_patch_keeps_them_as_an_edit_does(tools, before, old, new, after):
    tools.write({"f": before})
    await tools.call("apply_patch", input=update("f", old, new))
    assert tools.read("f").decode() == after


async def test_a_patch_prefers_the_exact_line_and_refuses_two_lookalikes(tools):
    tools.write({"exact": "it\u2019s\nit's\n", "unclear": "it\u2019s\nit\u2018s\n"})
    await tools.call("apply_patch", input=update("exact", "it's", "x"))
    assert tools.read("exact").decode() == "it\u2019s\nx\n"
    assert "at line 1 and at line 2" in await tools.error("apply_patch", input=update("unclear", "it's", "x"))


texts = st.text("ab1 '\n\u2019\u00a0\u200b\u2026é", max_size=12)


@given(texts, texts)
def test_the_result_looks_like_what_was_asked_for(inside, new):
    result = splice(f"\u201c<{inside}>\u201d", f"<{fold(inside)}>", f"<{new}>", replace_all=False).text
    assert (result[0], fold(result[1:-1]), result[-1]) == ("\u201c", fold(f"<{new}>"), "\u201d")


@pytest.mark.parametrize(
    ("before", "old", "message"),
    [
        ("it\u2019s\nit\u2018s\n", "it's", "matches 2 places"),
        ("\u2018café", "'cafe", "not found"),
        ("a\u2026", "a..", "not found"),
    ],
    ids=["two look-alikes", "a letter without its accent", "part of an ellipsis"],
)
async def test_an_unclear_edit_is_refused(tools, before, old, message):
    tools.write({"f": before})
    assert message in await tools.error("edit_file", path="f", old_string=old, new_string="x")
    assert tools.read("f").decode() == before


@pytest.mark.parametrize(
    ("real", "typed"),
    [
        (SHOT, "at 9.41 AM.txt"),
        ("Bob\u2019s/a\u2013b", "Bob's/a-b"),
        (nfd("é/f"), "é/f"),
        ("a b", "a\u00a0b"),
    ],
)
async def test_every_file_tool_finds_a_lookalike_name(tools, real, typed):
    tools.write({real: "one\n"})
    assert "1\tone" in await tools.text("read_file", path=typed)
    await tools.call("edit_file", path=typed, old_string="one", new_string="two")
    assert ":1:two" in await tools.text("grep", pattern="two", path=typed)
    await tools.call("apply_patch", input=update(typed, "two", "2"))
    await tools.call("write_file", path=typed, content="three\n")
    assert [path.read_text() for path in tools.root.rglob("*") if path.is_file()] == ["three\n"]


async def test_the_model_is_told_the_spelling_on_disk(tools):
    tools.write({SHOT: "one\n"})
    assert r"9.41\u202fAM" in await tools.text("read_file", path="at 9.41 AM.txt")


async def test_a_new_file_goes_into_the_lookalike_folder(tools):
    tools.write({"Bob\u2019s/old": ""})
    await tools.call("write_file", path="Bob's/new", content="x")
    assert tools.read("Bob\u2019s/new") == b"x"


async def test_an_exact_name_wins_and_two_lookalikes_are_an_error(tools):
    tools.write({"a\u00a0b": "no-break", "a\u202fb": "narrow"})
    assert r"'a\xa0b', 'a\u202fb'" in await tools.error("read_file", path="a b")
    tools.write({"a b": "plain"})
    assert "plain" in await tools.text("read_file", path="a b")
    assert "narrow" in await tools.text("read_file", path="a\u202fb")


async def test_a_lookalike_is_judged_as_the_file_that_it_finds(tools, tmp_path):
    tools.write({".env": "KEY=1", ".git/config": "", "../outside": "far"})
    (tools.root / "a\u00a0link").symlink_to(tmp_path / "outside")
    assert "hidden" in await tools.error("read_file", path=".e\u200bnv")
    assert "read-only" in await tools.error("write_file", path=".g\u200bit/hooks/x", content="")
    assert "outside the workspace" in await tools.error("read_file", path="a link")


@pytest.mark.parametrize("name", ["[id]", "(shop)", "{a,b}"])
def test_brackets_in_a_rule_are_part_of_the_name(tools, name):
    pattern = PathPattern(Rule.parse(f"write(app/{name})").pattern, tools.files.workspace)
    matched = [
        it for it in (name, "i", "shop", "a") if pattern.matches(tools.root / "app" / it, any_case=True)
    ]
    assert matched == [name]


def test_only_a_rule_that_restricts_covers_lookalikes(tools):
    pattern = PathPattern("at 9.41 AM.*", tools.files.workspace)
    assert pattern.matches(tools.root / SHOT, any_case=True)
    assert not pattern.matches(tools.root / SHOT, any_case=False)
