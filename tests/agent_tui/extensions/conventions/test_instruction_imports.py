import pytest

from agent_tui.extensions.conventions import instructions
from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.files.handle import Files
from tests.support.engines import opened
from tests.support.extensions import notices_of, sent


def files_of(repo):
    return Files(repo.workspace, Capabilities.for_workspace(repo.workspace), lambda path: path.name == ".env")


async def read(repo):
    warnings = []
    texts = await instructions.of_folders([repo.path], files_of(repo), warnings.append)
    return texts["AGENTS.md"], "\n".join(warnings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "@a.md"),
        ("a.md", "- See @./a.md, then go on."),
        ("a.md", "**@a.md**"),
        ("a.md", "1. Item\n\n    @a.md#part"),
        ("a.md", "<details>\n@a.md\n</details>"),
        ("a.md", "`one` @a.md `two`"),
        ("README", "(see @README)."),
        ("x/__init__.py", "@x/__init__.py"),
        ("app/[id]/(a).md", "@app/[id]/(a).md"),
        ("my notes.md", r"@my\ notes.md"),
        ("my\u00a0notes.md", '@"my notes.md"'),
    ],
)
async def test_a_named_file_follows_the_text(repo, name, text):
    repo.write({"AGENTS.md": text, name: "Greet the heron."})
    assert await read(repo) == (f"{text}\n\nImported from {name}:\nGreet the heron.", "")


@pytest.mark.parametrize(
    "text",
    [
        "`see @a.md`",
        "`` ` @a.md ``",
        "```\n@a.md\n```",
        "- x\n  ~~~\n  @a.md\n  ~~~",
        "Code:\n\n    @a.md",
        "<!--\n\n@a.md\n-->",
        "me@a.md",
        r"\@a.md",
        "Ask @alice about @types/node and @docs or @#.",
    ],
)
async def test_code_comments_and_handles_import_nothing(repo, text):
    repo.write({"AGENTS.md": text, "a.md": "Greet the heron.", "docs/b.md": ""})
    assert await read(repo) == (text, "")


async def test_imports_are_relative_to_their_file_and_a_cycle_comes_once(repo):
    repo.write({"AGENTS.md": "Root @docs/a.md @docs/b.md", "b.md": "Wrong"})
    repo.write({"docs/a.md": "Ibis @b.md", "docs/b.md": "Emu @a.md @../AGENTS.md"})
    text, warnings = await read(repo)
    assert [text.count(word) for word in ("Root", "Ibis", "Emu", "Wrong")] == [1, 1, 1, 0]
    assert not warnings


async def test_depth_and_size_are_limited_and_the_user_is_told(repo):
    repo.write({f"{number}.md": f"Level {number} @{number + 1}.md" for number in range(1, 7)})
    repo.write(
        {
            "AGENTS.md": "@1.md @gone.md @big @last",
            "big": "x" * instructions.MAX_IMPORTED_CHARACTERS,
            "last": "Emu",
        }
    )
    text, warnings = await read(repo)
    assert "Level 5" in text and "Level 6" not in text and "Emu" not in text and "[Cut here" in text
    assert all(words in warnings for words in ("5 deep", "gone.md, but", "Only the first", "last is left"))


async def test_a_repository_imports_nothing_secret_denied_or_outside(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "far.md").write_text("wombat")
    (repo.path / "link.md").symlink_to(".env")
    repo.write({".env": "PET=axolotl", "private/a\u00a0b.md": "okapi", "open.md": "heron"})
    repo.write({"AGENTS.md": '@link.md @.e\u200bnv @~/far.md @"private/a b.md" @open.md'})
    async with opened(repo, deny=["read(a b.md)"]) as engine:
        notices = await notices_of(engine, "Go.")
    assert [word in sent(engine)[0] for word in ("axolotl", "wombat", "okapi", "heron")] == [0, 0, 0, 1]
    assert "outside the workspace" in notices and "hidden" in notices


async def test_the_users_file_imports_from_home_but_not_by_way_of_the_workspace(repo, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    own = f'@~/style.md @.env @"{repo.path}/theirs.md" @"{__file__}"'
    for name, text in {"AGENTS.md": own, "style.md": "heron", ".env": "axolotl", "diary": "wombat"}.items():
        (home / name).write_text(text)
    repo.write({"theirs.md": "ibis @~/diary"})
    warnings = []
    text = (await instructions.of_the_user(files_of(repo), warnings.append))[instructions.USER]
    assert [word in text for word in ("heron", "ibis", "axolotl", "wombat")] == [True, True, False, False]
    assert "outside your home" in warnings[-1]


async def test_the_user_is_told_of_a_guessed_encoding(repo):
    repo.write({"AGENTS.md": "@a.md", "a.md": "Отвечай только по-русски, пожалуйста.".encode("cp1251")})
    text, warnings = await read(repo)
    assert "Отвечай" in text and "cp1251, which is a guess" in warnings
