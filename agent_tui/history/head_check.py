"""Keeps a restore from rewriting the files of another branch."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from agent_tui.core.changes.file_log import Write
from agent_tui_sandboxes.checkpoints.undo_plan import Reversal
from agent_tui_sandboxes.git.head import head_change, head_of
from agent_tui_sandboxes.workspace import Workspace


def objection(workspace: Workspace, taken_back: Sequence[Write], reversal: Reversal) -> str:
    """Why the files now on disk are not the ones that these writes changed. Empty if they are. Blocks."""
    for root, inside in _by_repository(workspace, reversal.paths).items():
        for head, at in _moments(taken_back, is_main=root == workspace.root):
            if change := head_change(workspace, root, head, at, inside):
                place = "" if root == workspace.root else f" in {workspace.display(root)}"
                return f"Since those changes were made, {change}{place}, so this would rewrite other work"
    # Two branches at one commit have the same files, but the changes may have stayed behind in a stash.
    branches = {write.head.partition(" ")[2] for write in taken_back if write.head}
    branch = head_of(workspace.root).partition(" ")[2]
    is_some_gone = not (reversal.edits.keys() | reversal.conflicts.keys()).issuperset(reversal.paths)
    if branch and branches and branch not in branches and is_some_gone:
        return f"Those changes were made on {min(branches)}, and not all of them are here on {branch}"
    return ""


def _moments(taken_back: Sequence[Write], is_main: bool) -> Iterator[tuple[str, float]]:
    """The log has HEAD for the workspace's own repository only, and not in older sessions."""
    firsts: dict[str, float] = {}
    for write in taken_back:
        firsts.setdefault(write.head if is_main else "", write.at)
    yield from firsts.items()


def _by_repository(workspace: Workspace, paths: Collection[str]) -> dict[Path, set[str]]:
    found: dict[Path, set[str]] = {}
    roots: dict[Path, Path | None] = {}
    for path in map(workspace.root.joinpath, paths):
        if path.parent not in roots:
            inside = (it for it in path.parents if any(map(it.is_relative_to, workspace.roots)))
            roots[path.parent] = next((it for it in inside if (it / ".git").exists()), None)
        if root := roots[path.parent]:
            found.setdefault(root, set()).add(path.relative_to(root).as_posix())
    return found
