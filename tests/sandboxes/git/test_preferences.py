import pytest

from agent_tui_sandboxes.git.preferences import GitPreferences, git_preferences
from agent_tui_sandboxes.workspace import Workspace
from tests.support.sandboxes import BWRAP, DOCKER, Boxes
from tests.support.tools import files_of

CONFIG = """
[user]
name = Zoë "Z" Example
email = zoe@example.org
[http]
extraHeader = Authorization: private
"""


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    (folder / ".config/git").mkdir(parents=True)
    (folder / ".config/git/ignore").write_text("*.swp\n")
    (folder / ".gitconfig").write_text(CONFIG, encoding="utf-8")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.mark.parametrize("kind", [BWRAP, DOCKER])
async def test_git_in_a_sandbox_knows_the_user_and_what_they_ignore(
    request, repo, tmp_path, monkeypatch, kind
):
    repo.write({"a.swp": "", "new": ""})
    async with Boxes(request, repo, tmp_path, monkeypatch) as boxes:
        box = await boxes.open(kind)
        assert await box.says("git status --short") == "?? new"
        trial = "cd /tmp && git init -q t && cd t && git commit -qm a --allow-empty && git log --format=%an"
        assert await box.says(trial) == "Zoë Z Example"
        assert "private" not in await box.says("git config --list")


async def test_searches_honour_the_global_ignore_file_and_a_linked_worktrees_excludes(repo, tmp_path):
    linked = tmp_path.resolve() / "linked"
    repo.git("worktree", "add", "-q", str(linked))
    repo.write({".git/info/exclude": "notes\n"})
    for name, text in {"a.swp": "", "kept.swp": "", "notes": "", ".gitignore": "!kept.swp\n"}.items():
        (linked / name).write_text(text)
    assert (await files_of(linked).glob(".", "*")).lines == [".gitignore", "README.md", "kept.swp"]


def test_settings_that_the_agent_can_write_name_no_file(repo, user_home):
    (user_home / "diary").write_text("private")
    repo.git("config", "core.excludesfile", "~/diary")
    assert git_preferences(repo.workspace).ignored == "*.swp"

    repo.write({"gitconfig": "[core]\nexcludesfile = ~/diary\n"})
    (repo.path / "ignore").symlink_to(user_home / "diary")
    for name, target in {".gitconfig": "gitconfig", ".config/git/ignore": "ignore"}.items():
        (user_home / name).unlink()
        (user_home / name).symlink_to(repo.path / target)
    assert git_preferences(repo.workspace) == GitPreferences({}, "")


def test_without_git_the_usual_ignore_file_still_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "plain").mkdir()
    assert git_preferences(Workspace.around(tmp_path / "plain")) == GitPreferences({}, "*.swp")
