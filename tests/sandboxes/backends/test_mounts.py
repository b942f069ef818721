from dataclasses import replace

import pytest
from pydantic import ValidationError

from agent_tui_sandboxes.backends.isolation.mounts import MAX_MOUNTS, plan_mounts
from agent_tui_sandboxes.backends.isolation.runtime_folder import RuntimeFolder
from agent_tui_sandboxes.backends.profiles import SandboxProfile
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.git.preferences import GitPreferences
from agent_tui_sandboxes.protocol import SandboxSpec
from tests.support.fixtures import Repo


@pytest.fixture
def plan(repo, tmp_path):
    runtime = RuntimeFolder(tmp_path / "state", (1000, 1000), GitPreferences({}, ""), print)

    def make(**changes):
        spec = replace(
            SandboxSpec(repo.workspace, tmp_path / "state", private=[tmp_path / "state"]), **changes
        )
        return {mount.target: mount for mount in plan_mounts(spec, runtime, [], [], False).mounts}

    yield make
    runtime.remove()


def test_a_planted_git_pointer_or_link_brings_nothing_in(plan, repo, tmp_path):
    other = Repo(tmp_path / "other")
    other.commit({"private.txt": ""})
    repo.write({"a/.git": f"gitdir: {other.path}/.git", "b/keep": ""})
    (repo.path / "b/.git").symlink_to(other.path / ".git")
    (repo.path / ".agent-tui").symlink_to(other.path)
    assert all(mount.source.is_relative_to(repo.path) for mount in plan().values())


def test_settings_behind_a_link_in_the_workspace_are_read_only(plan, repo):
    repo.write({"settings/config.toml": ""})
    (repo.path / ".agent-tui").symlink_to("settings")
    assert not plan()[repo.path / "settings"].writable


def test_our_own_folder_in_the_workspace_is_covered_before_it_is_first_used(plan, repo):
    private = repo.path / ".config/agent-tui"
    mounts = plan(private=[private])
    assert mounts[private].source.name == "empty" and not mounts[private].writable
    assert private.parent in mounts


@pytest.mark.parametrize(
    ("entry", "problem"), [("absent", "does not exist"), ("../state", "own settings"), ("link:rw", "repoint")]
)
def test_a_profiles_bad_mount_is_named(plan, repo, tmp_path, entry, problem):
    (repo.path / "link").symlink_to(tmp_path)
    with pytest.raises(SandboxUnavailable, match=f"mounts {entry}, which .*{problem}"):
        plan(profile=SandboxProfile(mounts=[entry]))


def test_too_many_hidden_files_are_refused(plan, repo):
    repo.write({f"keys/{number}": "" for number in range(MAX_MOUNTS)})
    with pytest.raises(SandboxUnavailable, match="limit is 1,000"):
        plan(find_hidden=lambda _: list((repo.path / "keys").iterdir()))


@pytest.mark.parametrize(
    "setting", [{"memory": "lots"}, {"memory": "1m"}, {"variables": ["A B=1"]}, {"cpus": 0}]
)
def test_a_profiles_bad_value_is_refused(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        SandboxProfile(**setting)


def test_memory_is_read_in_the_usual_units():
    sizes = [SandboxProfile(memory=text).memory_bytes for text in ("1536m", "1.5g", "1.5 GiB")]
    assert sizes == [1536 * 1024**2] * 3


def test_other_spellings_of_a_hidden_file_are_covered_where_they_are_the_same_file(plan, repo):
    repo.write({".env": "A=1", ".Env": "another file"})
    (repo.path / ".ENV").hardlink_to(repo.path / ".env")  # as a disk that ignores case would show it
    mounts = plan(find_hidden=lambda _: [repo.path / ".env"])
    assert {path.name for path, it in mounts.items() if it.source.name == "placeholder"} == {".env", ".ENV"}
