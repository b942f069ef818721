import subprocess
import sys

from agent_tui_sandboxes.git.layout import current_branch, git_folders
from agent_tui_sandboxes.git.state import git_state
from agent_tui_sandboxes.workspace import Workspace
from tests.support.fixtures import Repo


async def test_the_summary_names_the_branch_commits_and_changes(repo):
    repo.write({"README.md": "changed", **{f"new{n}.txt": "" for n in range(20)}})
    index = repo.read(".git/index")
    state = await git_state(repo.workspace)
    assert state.branch == "main"
    assert all(part in state.summary for part in ("Add files", " M README.md", "and 6 more"))
    assert repo.read(".git/index") == index


async def test_a_plain_folder_and_an_empty_repository(tmp_path):
    assert await git_state(Workspace.around(tmp_path)) is None
    assert git_folders(Workspace.around(tmp_path)) == []
    assert "No commits yet" in (await git_state(Repo(tmp_path / "empty").workspace)).summary


def test_a_detached_head_is_shown_by_its_commit(repo):
    repo.git("switch", "-q", "--detach")
    assert current_branch(repo.workspace) == repo.git("rev-parse", "HEAD")[:7]


async def test_a_linked_worktree_needs_the_main_repository(repo, tmp_path):
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    workspace = Workspace.around(tmp_path / "linked")
    assert git_folders(workspace) == [repo.path / ".git"]
    assert current_branch(workspace) == "linked"
    assert "No uncommitted changes" in (await git_state(workspace)).summary


def test_a_submodule_needs_its_folder_in_the_repository_above(repo, tmp_path):
    outer = Repo(tmp_path.resolve() / "outer")
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repo.path), "lib")
    assert git_folders(Workspace.around(outer.path / "lib")) == [outer.path / ".git/modules/lib"]


def test_a_planted_pointer_exposes_no_other_repository(repo, tmp_path):
    by_file, by_link, by_common = (tmp_path / name for name in ("file", "link", "common"))
    for folder in (by_file, by_link, by_common / ".git"):
        folder.mkdir(parents=True)
    (by_file / ".git").write_text(f"gitdir: {repo.path}/.git\n")
    (by_link / ".git").symlink_to(repo.path / ".git")
    (by_common / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (by_common / ".git/commondir").write_text(f"{repo.path}/.git\n")
    assert [git_folders(Workspace.around(folder)) for folder in (by_file, by_link, by_common)] == [[]] * 3


def test_without_git_the_branch_is_still_known(repo):
    code = (
        "import asyncio, pathlib, agent_tui_tools.builtin.git_commit\n"
        "from agent_tui_sandboxes import workspace; from agent_tui_sandboxes.git import state\n"
        "print(asyncio.run(state.git_state(workspace.Workspace.around(pathlib.Path()))).summary)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=repo.path, env={"PATH": ""}, text=True)
    assert output.startswith("Branch: main\n")
