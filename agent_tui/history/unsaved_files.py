"""Keeps the files that steps made in a worktree and no commit or patch carries: ignored and secret ones."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from agent_tui.core.changes.file_log import writes
from agent_tui.util.text import one_line
from agent_tui_sandboxes.checkpoints.trees import EXPECTED, SPECIAL, has_content
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git import kept_files

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine

_MOST_IN_A_FOLDER = 20


def keep_unlisted_files(engine: "Engine") -> set[str]:
    """Returns the files that steps wrote beyond their `changes`, and saves those that no checkpoint holds.

    Blocks. Call it once the sandbox has stopped.
    """
    root, trees = engine.checkpoints.workspace.root, engine.checkpoints.trees
    episodes = (it.episode for it in writes(list(engine.state.log)) if it.step or it.is_background)
    latest = {
        difference.path: difference
        for episode in episodes
        if episode.after
        for difference in trees.differences(episode.before, episode.after)
    }
    present = [it for it in latest.values() if os.path.lexists(root / it.path)]
    ignored = {it.path for it in present if it.ignored and has_content(it.new)}
    uncovered = {it.path for it in present if it.new and it.new.why not in ("", SPECIAL, *EXPECTED)}
    folder = engine.store.unsaved_folder(engine.id)
    try:
        kept_files.keep(root, uncovered, folder)
    except OSError as error:
        raise SandboxError(f"{error.filename} could not be kept in {folder}: {error.strerror}.") from error
    return ignored.union(kept_files.kept_names(folder))


def by_folder(names: Collection[str]) -> list[str]:
    """Replaces many names under one top folder, such as a build's output, with the folder and a count."""
    counts = Counter(name.partition("/")[0] for name in names)
    crowded = {top for top, count in counts.items() if count > _MOST_IN_A_FOLDER}
    return sorted(
        {f"{top}/ ({counts[top]:,} files)" for top in crowded}
        | {name for name in names if name.partition("/")[0] not in crowded}
    )


def note(lacking: str, names: Sequence[str], session_id: str) -> str:
    return (
        f"{lacking} {one_line(', '.join(by_folder(names)), 400)} (ignored, secret or under a git filter). "
        f"To get all its files: agent-tui sessions apply {session_id}"
    )
