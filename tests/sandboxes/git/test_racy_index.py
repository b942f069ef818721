import time

import pytest

from agent_tui_sandboxes.git import racy_index
from agent_tui_sandboxes.git.host_git import open_git
from agent_tui_sandboxes.git.layout import GitLayout
from agent_tui_sandboxes.git.state import git_state
from agent_tui_sandboxes.secrets.tracked_files import TrackedFiles
from tests.support.fixtures import Repo

FILES = {f"file {number}": "old\n" for number in range(8)}


def next_second():
    time.sleep(1.02 - time.time() % 1)


@pytest.fixture
def racy(repo, monkeypatch):
    """Files were added, and then `file 0` changed but kept its size, all in one second that is over."""
    monkeypatch.setattr(racy_index, "MIN_RACY", 3)
    repo.commit(FILES)
    while True:
        repo.write(FILES)
        repo.git("add", "-A")
        time.sleep(0.02)
        repo.write({"file 0": "new\n"})
        is_one_second = len({int((repo.path / name).stat().st_mtime) for name in FILES}) == 1
        next_second()
        if is_one_second:
            return repo


def uses_a_copy(repo):
    with open_git(repo.workspace, GitLayout.at(repo.path)) as git:
        return racy_index.without_racy_entries(git) is not git


async def test_a_change_in_the_indexs_own_second_is_seen_and_the_index_is_untouched(racy):
    (racy.path / "file 1").unlink()
    index = racy.read(".git/index")
    assert uses_a_copy(racy)
    assert (await git_state(racy.workspace)).summary.endswith('changes:\n   M "file 0"\n   D "file 1"')
    tracked = TrackedFiles(racy.workspace)
    tracked.reload()
    assert [name for name in FILES if not tracked.is_unchanged(f"{racy.path}/{name}")] == ["file 0", "file 1"]
    assert racy.read(".git/index") == index


def test_a_name_that_looks_like_gits_listing_is_only_a_name(racy):
    odd = "  ctime: 1:2\n  mtime: 3:4\nH 100644 ab 0\tx"
    for _ in range(10):  # a busy machine may take more than the one second
        racy.write({**FILES, odd: "old\n"})
        racy.git("add", "-A")
        racy.write({odd: "new\n"})
        next_second()
        if uses_a_copy(racy):
            break
    tracked = TrackedFiles(racy.workspace)
    tracked.reload()
    assert uses_a_copy(racy)
    assert [name for name in (*FILES, odd) if not tracked.is_unchanged(f"{racy.path}/{name}")] == [odd]


def test_a_refreshed_or_missing_index_is_not_copied(racy, tmp_path):
    racy.git("status")
    assert not uses_a_copy(racy)
    assert not uses_a_copy(Repo(tmp_path / "empty"))


async def test_a_change_between_two_looks_at_the_same_index_is_seen(racy):
    next_second()
    assert (await git_state(racy.workspace)).summary.endswith('changes:\n   M "file 0"')
    racy.write({"file 1": "new\n"})
    assert (await git_state(racy.workspace)).summary.endswith('changes:\n   M "file 0"\n   M "file 1"')
