"""`--worktree`: creates or enters a worktree, and afterwards says where the work is."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_tui.errors import UsageError
from agent_tui.util.text import one_line
from agent_tui.util.units import counted
from agent_tui.wiring import worktrees
from agent_tui.wiring.launcher import Launcher
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import (
    Worktree,
    ignored_files,
    is_by_product,
    relocation_into,
    uncommitted,
    users_changes,
)

from .output import say


def chosen(launcher: Launcher, name: str) -> Worktree:
    return worktrees.worktree_named(launcher.workspace.root, name or worktrees.new_name())


@contextmanager
def in_worktree(
    launcher: Launcher, worktree: Worktree, must_exist: bool
) -> Iterator[tuple[Launcher, dict[str, str]]]:
    """Enters a worktree, creating it if needed. Yields its launcher, and its path and branch."""
    is_new = Worktree.at(worktree.root) is None
    if is_new and must_exist:
        raise UsageError(f"There is no worktree {worktree.name} to continue in. See `git worktree list`.")
    if is_new:
        worktrees.create(worktree, say)
    try:
        notices = [f"Working in {worktree.root}, on the branch {worktree.branch}."]
        notices += _what_it_lacks(worktree) if is_new else []
        inside = launcher.inside(worktree, notices)
        with worktrees.search_paths_relocated(relocation_into(worktree)):
            yield inside, {"path": str(worktree.root), "branch": worktree.branch}
    finally:
        with suppress(GitError, OSError):  # it may have been removed meanwhile, or the terminal closed
            _leave(worktree, is_new)


def _what_it_lacks(worktree: Worktree) -> list[str]:
    notices = []
    if left := users_changes(worktree):
        notices.append(
            f"It starts from your last commit: your uncommitted changes to {counted(len(left), 'file')} "
            f"are left behind in {worktree.origin}."
        )
    if (worktree.root / ".gitmodules").exists():
        notices.append("Submodules are empty there until you run `git submodule update --init` in it.")
    return notices


def _leave(worktree: Worktree, is_new: bool) -> None:
    with worktree.git(worktree.root) as git:
        is_dirty = not all(map(is_by_product, uncommitted(git)))
    if is_new and not is_dirty and worktrees.discard_unused([worktree]):
        return
    there, here = (f"git -C {shlex.quote(str(root))}" for root in (worktree.root, worktree.origin))
    say(f"The work is in {worktree.root}, on the branch {worktree.branch}.")
    if is_dirty:
        say(f"  Commit it: {there} add -A && {there} commit")
    say(f"  Merge it:  {here} merge {worktree.branch}")
    if ignored := ignored_files(worktree):
        names = one_line(", ".join(ignored), 400)
        say(f"  Copy out what you need of its ignored files, as no merge brings them along: {names}")
    say(f"  Remove it: {worktrees.removal_command(worktree)}")
