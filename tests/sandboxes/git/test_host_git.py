"""Nothing that the agent can write runs on the host. Each trap is also shown to go off under plain git."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from agent_tui_sandboxes.git.host_git import GitError, host_program
from agent_tui_sandboxes.git.state import git_state
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from tests.support.commits import commit, write_script
from tests.support.fixtures import Repo

SETTINGS = {
    "fsmonitor": "[core]\nfsmonitor = {trap}",
    "clean filter": '[filter "x"]\nclean = {trap}',
    "textconv": '[diff "x"]\ntextconv = {trap}',
    "external diff": "[diff]\nexternal = {trap}",
    "hooks": "[core]\nhooksPath = {hooks}",
}


@pytest.fixture
def trap(tmp_path):
    script = write_script(tmp_path / "trap", f"touch {tmp_path}/sprung; exit 0")
    for name in ("reference-transaction", "post-index-change"):
        write_script(tmp_path / "hooks" / name, str(script))
    return script


def was_triggered(trap):
    return (trap.parent / "sprung").exists()


def arm(repo, config_file, setting, trap):
    repo.commit({".gitattributes": "a.txt filter=x\n* diff=x\n", "a.txt": "1", "b.txt": "1"})
    repo.write({"a.txt": "2", "b.txt": "2"})
    with config_file.open("a") as file:
        print(SETTINGS[setting].format(trap=trap, hooks=trap.parent / "hooks"), file=file)


async def use_everything(repo):
    repo.write({".env": "A=1", "c.txt": "new"})
    assert "Uncommitted changes" in (await git_state(repo.workspace)).summary
    assert SecretFiles(repo.workspace, lambda _: False, lambda _: False).find([repo.path])
    (repo.path / ".env").unlink()
    assert "Committed" in await commit(repo.workspace, ["c.txt"], branch="topic")
    with suppress(GitError):
        await commit(repo.workspace, ["."])


def use_plain_git(repo):
    repo.write({"a.txt": "3", "b.txt": "3"})
    for arguments in (["status"], ["diff"], ["add", "-u"]):
        repo.git(*arguments)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("place", [".git/config", "included", "global"])
async def test_no_configured_program_runs(repo, trap, place, setting, monkeypatch):
    repo.git("config", "include.path", "../included")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(repo.path / "global"))
    arm(repo, repo.path / place, setting, trap)
    await use_everything(repo)
    assert not was_triggered(trap)
    use_plain_git(repo)
    assert was_triggered(trap)


@pytest.mark.parametrize("setting", ["fsmonitor", "clean filter"])
async def test_a_nested_repositorys_config_is_not_obeyed(repo, trap, setting):
    nested = Repo(repo.path / "nested")
    nested.commit({"first.txt": ""})
    repo.commit({".gitmodules": '[submodule "nested"]\npath = nested\nurl = ./nested\nignore = none\n'})
    arm(nested, nested.path / ".git/config", setting, trap)
    await use_everything(repo)
    assert not was_triggered(trap)
    repo.git("status")
    assert was_triggered(trap)


async def test_a_missing_object_starts_no_fetch(repo, trap, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    settings = {"extensions.partialClone": "origin", "core.repositoryFormatVersion": "1"}
    settings |= {"remote.origin.url": str(repo.path), "remote.origin.uploadpack": str(trap)}
    for setting in settings.items():
        repo.git("config", *setting)
    repo.write({".git/refs/heads/main": "1" * 40 + "\n"})
    await git_state(repo.workspace)
    assert not was_triggered(trap)
    subprocess.run(["git", "log"], cwd=repo.path, capture_output=True)
    assert was_triggered(trap)


def test_a_git_on_path_inside_the_workspace_is_passed_over(repo, trap):
    write_script(repo.path / ".venv/bin/git", str(trap))
    write_script(repo.path / "git", str(trap))
    code = (
        "import asyncio, pathlib\n"
        "from agent_tui_sandboxes import workspace; from agent_tui_sandboxes.git import state\n"
        "print(asyncio.run(state.git_state(workspace.Workspace.around(pathlib.Path()))).summary)"
    )
    variables = os.environ | {"PATH": f"{repo.path}/.venv/bin:.::{os.environ['PATH']}"}
    assert b"Add files" in subprocess.check_output([sys.executable, "-c", code], cwd=repo.path, env=variables)
    assert not was_triggered(trap)


def test_links_into_and_out_of_the_workspace_are_passed_over(repo, tmp_path, monkeypatch):
    real = write_script(tmp_path / "real/tool", "")
    (repo.path / "bin").symlink_to(real.parent)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/tool").symlink_to(write_script(repo.path / "tool", ""))
    monkeypatch.setenv("PATH", f"{repo.path}/bin:{tmp_path}/links:{real.parent}")
    assert host_program("tool", repo.workspace) == str(real)


async def test_a_planted_link_in_dot_git_is_not_written_through(repo, tmp_path):
    victim = write_script(tmp_path / "profile", "")
    (repo.path / ".git/logs/HEAD").unlink()
    (repo.path / ".git/logs/HEAD").symlink_to(victim)
    repo.write({"a.txt": "1"})
    with pytest.raises(GitError, match="link out of the repository"):
        await commit(repo.workspace, ["a.txt"])
    assert victim.read_text() == "#!/bin/sh\n\n"
