import os
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_tui_sandboxes.files import search
from agent_tui_sandboxes.files.search import LineMatcher
from tests.support.tools import ToolRunner


@pytest.fixture(params=["with ripgrep", "without ripgrep"])
def with_and_without_ripgrep(request, monkeypatch):
    if request.param == "without ripgrep":
        monkeypatch.setattr(search, "ripgrep_program", lambda _: None)


SAMPLES = {
    ".hidden/a": "dot\n",
    "binary": b"\0\1\2dot",
    "crlf": "one\r\ntwo\r\n",
    "latin": b"caf\xe9\n",
    "plain": "one <b>\n\nTwo -x\n",
    "wide": "wide\n".encode("utf-16"),
}
GUESSED = "[Not UTF-8, so the encoding is a guess: latin.]"
SEARCHES = {
    "dot": [".hidden/a:1:dot"],
    "one$": ["crlf:1:one"],
    "(?i)^two": ["crlf:2:two", "plain:3:Two -x"],
    "café|wide": ["latin:1:café", "wide:1:wide", GUESSED],
    r"caf\w": ["latin:1:café", GUESSED],
    "(?<=T)wo": ["plain:3:Two -x"],
    r"\<b\>": ["plain:1:one <b>"],
    "[[:upper:]]": ["plain:3:Two -x"],
    "-x": ["plain:3:Two -x"],
    "^$": ["plain:2:"],
    r"one\s+two": ["No matches."],
    r"two(?!\s)": ["crlf:2:two"],
    r"^(\w)\w+ <b>|(o)ne\2": ["plain:1:one <b>"],
    r"\p{Lu}": ["plain:3:Two -x"],
    r"one[^!]*": ["crlf:1:one", "plain:1:one <b>"],
}


@pytest.mark.parametrize("pattern", SEARCHES)
async def test_grep_finds_the_same_lines(tools, with_and_without_ripgrep, pattern):
    tools.write(SAMPLES)
    assert (await tools.text("grep", pattern=pattern)).split("\n") == SEARCHES[pattern]


async def test_ignored_hidden_and_outside_files_are_skipped(tools, with_and_without_ripgrep, tmp_path):
    rules = {".gitignore": "*.log\nbuild/\n", "sub/.gitignore": "!kept.log\n/own\n", ".ignore": "extra\n"}
    skipped = ["a.log", "build/a", "sub/own", "extra", "private", ".git/HEAD", ".env", "sub/.env"]
    tools.write({**rules, ".git/info/exclude": "private\n"})
    tools.write(dict.fromkeys([*skipped, "own", "sub/kept.log"], "needle"))
    (tmp_path / "outside").write_text("needle")
    (tools.root / "file link").symlink_to(tmp_path / "outside")
    (tools.root / "folder link").symlink_to(tmp_path)
    os.mkfifo(tools.root / "pipe")
    assert await tools.text("grep", pattern="needle") == "own:1:needle\nsub/kept.log:1:needle"
    assert await tools.text("glob", pattern="*", path="sub") == "sub/.gitignore\nsub/kept.log"


async def test_an_ignored_folder_is_searched_when_named(tools):
    tools.write({".gitignore": "vendor/\n*.js\n", "vendor/lib/a.js": "needle", "src/a.js": "needle"})
    assert "give it as the path" in await tools.text("grep", pattern="needle")
    assert "No matches" in await tools.text("grep", pattern="needle", path="src")
    for path in ("vendor/lib", "vendor/lib/a.js"):
        assert await tools.text("grep", pattern="needle", path=path) == "vendor/lib/a.js:1:needle"


async def test_grep_takes_a_glob_and_shows_context(tools):
    tools.write({"a.py": "1\nx\nx\n4\n5\n6\nx\n", "a.md": "x"})
    text = await tools.text("grep", pattern="x", glob="*.py", context=1)
    assert text.split("\n") == ["a.py-1-1", "a.py:2:x", "a.py:3:x", "a.py-4-4", "a.py-6-6", "a.py:7:x"]


async def test_results_are_capped_and_a_long_line_shows_its_match(tools):
    tools.write({"many": "x\n" * 1000, "long": "a " * 50_000 + "needle" + " b" * 50_000})
    assert (await tools.text("grep", pattern="x")).endswith(
        "first 200 matches. Narrow the pattern or the path.]"
    )
    text = await tools.text("grep", pattern="needle")
    assert "a needle b" in text
    assert len(text) < 400


async def test_a_file_too_large_to_search_is_named(tools, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCHED_BYTES", 10_000)
    tools.write({"huge": "x" * 20_000, ".env": "x" * 20_000})
    assert "not searched: huge." in await tools.text("grep", pattern="x")


async def test_a_pathological_pattern_runs_out_of_time_and_keeps_earlier_matches(tools, monkeypatch):
    monkeypatch.setattr("agent_tui_sandboxes.files.search.MATCH_SECONDS", 0.3)
    tools.write({"1": "aa\n", "2": "a" * 100 + "!\n"})
    result = await tools.call("grep", pattern="^(a|aa)+(?=$)")
    assert not result.ok
    assert result.text.startswith("1:1:aa\n[The search ran out of time")


async def test_a_hidden_file_cannot_make_a_search_run_out_of_time(tools, monkeypatch):
    monkeypatch.setattr(search, "MATCH_SECONDS", 0.1)
    tools.write({".env": "a" * 100 + "!\n"})
    assert await tools.text("grep", pattern="^(a|aa)+(?=$)") == "No matches."


async def test_a_bad_pattern_is_explained(tools):
    assert "put \\ before it" in await tools.error("grep", pattern="print(")
    assert "too large" in await tools.error("grep", pattern="((a{1000}){1000}){1000}")
    assert "alternatives" in await tools.error("glob", pattern="{a,b}" * 30)


TEXTS = ["", "a", "ab\n", "a b\n\nB\n", "b\na\n", " \n(a)\n", "aab-\n"]
PARTS = [
    "a",
    "b*",
    ".*",
    r"\w+",
    r"\s*",
    r"\W",
    "[^a]+",
    "[a-b]?",
    "(a|B)",
    "|",
    "^",
    "$",
    r"\b",
    r"\(",
    "a{2}",
]
patterns = st.tuples(st.sampled_from(["", "(?i)"]), *[st.sampled_from(["", *PARTS])] * 3).map("".join)


@settings(max_examples=300)
@given(patterns)
def test_the_lines_found_are_those_that_match_one_by_one(pattern):
    for text in TEXTS:
        expected = [number for number, line in enumerate(text.splitlines()) if re.search(pattern, line)]
        assert [number for number, _ in LineMatcher(pattern).matches(text)] == expected


GLOBS = {
    "*.py": ["a.py", "src/b.py", "src/deep/c.py"],
    "./*.py": ["a.py"],
    "src/*.py": ["src/b.py"],
    "src/**/*.{py,ts}": ["src/b.py", "src/deep/c.py", "src/deep/d.ts"],
    "src/deep/": ["src/deep/c.py", "src/deep/d.ts"],
    "[!a-c].??": ["src/deep/d.ts"],
    "ROOT/src/*.py": ["src/b.py"],
    "ROOT/a.py": ["a.py"],
    "*a" * 30 + "b": ["No files."],
}


@pytest.mark.parametrize("pattern", GLOBS)
async def test_glob_lists_files_by_name(tools, pattern):
    tools.write(dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/deep/d.ts", "a" * 200], ""))
    text = await tools.text("glob", pattern=pattern.replace("ROOT", str(tools.root)))
    assert text.split("\n") == GLOBS[pattern]


async def test_a_search_cannot_leave_the_workspace(tools):
    assert "outside the workspace" in await tools.error("glob", pattern="../*")
    assert "outside the workspace" in await tools.error("grep", pattern="x", path="..")


@pytest.mark.parametrize(
    "name",
    ["[id]", "[...slug]", "[[...slug]]", "[user-id]", "[!x]", "(group)", "{a,b}", "{{name}}", "a[", "[id].d"],
)
async def test_brackets_also_stand_for_themselves(tools, name):
    path = f"app/{name}/page.tsx"
    tools.write({path: "needle", "app/other/page.tsx": "needle"})
    for pattern in (path, f"app/{name}/*.{{ts,tsx}}".replace("{a,b}", r"\{a,b}"), f"**/{name}/**"):
        assert await tools.text("glob", pattern=pattern) == path
        assert await tools.text("grep", pattern="needle", glob=pattern) == f"{path}:1:needle"


async def test_a_class_and_a_literal_bracket_work_in_one_glob(tools):
    tools.write(dict.fromkeys(["[id]/v1.txt", "[id]/v3.txt"], ""))
    assert await tools.text("glob", pattern="[id]/v[12].txt") == "[id]/v1.txt"


async def test_an_absolute_glob_works_under_a_root_with_brackets(tmp_path):
    (tmp_path / "[work] {1}").mkdir()
    tools = ToolRunner(tmp_path / "[work] {1}")
    tools.write({"src/a.py": ""})
    assert await tools.text("glob", pattern=f"{tools.root}/src/*.py") == "src/a.py"


async def test_a_glob_matches_lookalike_names(tools):
    tools.write({"at 9.41\u202fAM.png": ""})
    assert await tools.text("glob", pattern="at * AM.png") == "at 9.41\u202fAM.png"


def link(tools, links):
    for name, target in links.items():
        (tools.root / name).parent.mkdir(parents=True, exist_ok=True)
        (tools.root / name).symlink_to(target)


async def test_links_inside_the_workspace_are_searched_and_a_file_comes_once(tools, with_and_without_ripgrep):
    tools.write({"lib/util.ts": "needle", "top.md": "needle"})
    link(tools, {"app/shared": "../lib", "app/twin": "../lib", "app/doc.md": "../top.md"})
    assert await tools.text("grep", pattern="needle") == "top.md:1:needle\nlib/util.ts:1:needle"
    in_app = await tools.text("grep", pattern="needle", path="app")
    assert in_app == "app/doc.md:1:needle\napp/shared/util.ts:1:needle"
    assert await tools.text("glob", pattern="app/twin/*.ts") == "app/twin/util.ts"


async def test_links_in_loops_and_rings_come_to_an_end(tools):
    tools.write({"a/one": "needle", "b/two": "needle", "far": "needle"})
    link(tools, {"a/self": ".", "a/up": "..", "a/b": "../b", "b/a": "../a", "a/knot": "knot", "a/gone": "x"})
    assert await tools.text("grep", pattern="needle", path="a") == "a/one:1:needle\na/b/two:1:needle"


async def test_a_link_opens_nothing_that_is_hidden_ignored_or_outside(tools, tmp_path):
    closed = ["lib/.env", "lib/a.log", "lib/denied", "build/out", ".git/config", "../outside/far"]
    tools.write({".gitignore": "build/\n*.log\n", **dict.fromkeys([*closed, "lib/open"], "needle")})
    link(tools, {f"app/{name.strip('.')}": f"../{name}" for name in ("lib", "build", ".git")})
    link(tools, {"app/key": "../lib/.env", "lib/out": tmp_path / "outside"})
    hidden = {tools.root / "lib/.env", tools.root / "lib/denied"}
    tools.files = replace(tools.files, is_hidden=hidden.__contains__)
    assert await tools.text("grep", pattern="needle", path="app") == "app/lib/open:1:needle"
    assert await tools.text("glob", pattern="app/*/*") == "app/lib/open\napp/lib/out"


async def test_a_link_does_not_widen_what_a_handle_reads(tools):
    tools.write({"lib/a": "needle"})
    link(tools, {"app/lib": "../lib"})
    narrow = tools.files.narrowed(tools.files.capabilities.narrow(read=["app"]))
    assert (await narrow.grep("app", "needle")).lines == []
