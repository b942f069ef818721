import pytest

from agent_tui.ui.prompt.completion import FileIndex
from agent_tui.ui.prompt.syntax import mentioned_files
from tests.support.prompts import open_prompt

FILES = {
    "src/totals.py": "",
    "src/deep/subtotals.py": "",
    "tests/test_totals.py": "",
    "my notes/to do.md": "",
    "build/totals.o": "",
    "app/[id].tsx": "",
    ".gitignore": "build/\n",
}


@pytest.fixture
def repo(repo):
    repo.write(FILES)
    return repo


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("totals", ["src/totals.py", "tests/test_totals.py", "src/deep/subtotals.py"]),
        ("TTPY", ["src/totals.py", "tests/test_totals.py", "src/deep/subtotals.py"]),
        ("sdsub", ["src/deep/subtotals.py"]),
        ("src/d", ["src/deep/", "src/deep/subtotals.py"]),
        ("[id]", ["app/[id].tsx"]),
        ("^\\", []),
        ("HEAD", []),
    ],
)
def test_files_are_ranked_and_ignored_ones_left_out(repo, query, found):
    assert FileIndex(repo.workspace).search(query, 10) == found


def test_a_name_with_control_characters_is_not_offered(repo):
    repo.write({"evil\x1b]2;x\x07.txt": "", "evil\n.txt": "", "evil\u3000wide.txt": ""})
    assert FileIndex(repo.workspace).search("evil", 10) == ["evil\u3000wide.txt"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("see @src/totals.py, and (@README.md).", ["src/totals.py", "README.md"]),
        ('@"my notes/to do.md" @README.md @README.md', ["my notes/to do.md", "README.md"]),
        ("看看@src/totals.py:12-14。", ["src/totals.py"]),
        ("me@README.md @property @src @" + "x" * 5000, []),
    ],
)
def test_only_mentions_of_real_files_attach(repo, text, names):
    assert mentioned_files(text, repo.workspace) == [repo.path / name for name in names]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("at 9.41\u202fAM.png", 'see @"at 9.41 AM.png"'),
        ("a b.md", "see @\u201ca b.md\u201d"),
        ("Bob\u2019s.md", "see @Bob's.md."),
        ("app/(shop)/[id]", "(see @app/(shop)/[id])."),
        ("copy(1)", "see @copy(1), please"),
    ],
)
def test_a_mention_finds_names_with_lookalikes_and_brackets(repo, name, text):
    repo.write({name: ""})
    assert mentioned_files(text, repo.workspace) == [repo.path / name]


def test_completion_finds_a_lookalike_name(repo):
    repo.write({"Bob\u2019s.md": ""})
    assert FileIndex(repo.workspace).search("bob's", 5) == ["Bob\u2019s.md"]


async def test_tab_completes_a_path_with_spaces_even_in_a_burst_and_attaches_it(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("read @todo", "<tab>", "now")
        assert app.prompt.text == 'read @"my notes/to do.md" now'
        assert app.query_one("Frame").border_title == "attaches to do.md"
        await app.keys("<enter>")
        assert app.sent[0].files == [repo.path / "my notes/to do.md"]


async def test_arrows_and_enter_choose_and_a_folder_stays_open(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("@sr")
        await app.keys("<enter>")
        assert app.offered == ["src/deep/", "src/totals.py", "src/deep/subtotals.py"]
        await app.keys("<down>", "<enter>")
        assert (app.prompt.text, app.offered, app.sent) == ("@src/totals.py ", [], [])


async def test_enter_sends_a_whole_file_name_and_escape_closes_the_list(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("@README.md")
        await app.keys("<enter>", "ask @tot")
        assert app.offered
        await app.keys("<escape>", "<enter>")
        assert [message.text for message in app.sent] == ["@README.md", "ask @tot"]


async def test_commands_complete_and_an_exact_name_wins(repo, home):
    async with open_prompt(repo, home) as app:
        await app.keys("/mod")
        assert app.offered == ["/model", "/mode"]
        await app.keys(
            "e", "<enter>", "/sta", "<enter>", "/eff", "<tab>", "high", "<enter>", "/it", "<enter>"
        )
        assert [message.text for message in app.sent] == ["/mode", "/status", "/effort high", "/it"]
        assert {message.kind for message in app.sent} == {"command"}
