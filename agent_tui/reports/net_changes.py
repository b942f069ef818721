"""What a session has made of the files in all, without what you changed in others meanwhile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agent_tui.history.export.secret_filter import withhold_secret_files
from agent_tui_sandboxes.checkpoints.compare import Change, Comparison, describe
from agent_tui_sandboxes.checkpoints.objects import CheckpointError, ObjectStore
from agent_tui_sandboxes.checkpoints.trees import Difference, Trees, shallow
from agent_tui_sandboxes.git.worktrees import is_by_product
from agent_tui_sessions.events import Event, FilesWritten, Restored, ToolFinished, ToolStarted, unwrapped
from agent_tui_sessions.records import FileChange


def net_changes(log: Sequence[Event], checkpoint_folder: Path) -> Comparison:
    """Each file from before its first change to after its last. An undo counts as a change."""
    ends: dict[str, tuple[str, str]] = {}
    for change, before, after in _changes(log):
        ends[change.path] = (ends.get(change.path, (before,))[0], after)
    if not ends:
        return Comparison()
    try:
        objects = ObjectStore(checkpoint_folder)
        trees = Trees(objects)
        differences = (
            Difference(path, *(shallow(trees.find(checkpoint, path)) for checkpoint in pair))
            for path, pair in sorted(ends.items())
        )
        return describe(objects, (it for it in differences if it.old != it.new))
    except (CheckpointError, OSError):
        return _step_by_step(log)


def _changes(log: Sequence[Event]) -> Iterator[tuple[FileChange, str, str]]:
    started = ""
    for event in map(unwrapped, log):
        if isinstance(event, ToolStarted):
            started = event.checkpoint or started
        elif isinstance(event, ToolFinished) and event.checkpoint and started:
            yield from ((it, started, event.checkpoint) for it in event.changes if not is_by_product(it.path))
        elif isinstance(event, FilesWritten) and event.authorship.parts:
            ends = (event.authorship.parts[0][0], event.checkpoint)
            own = (it for it in event.changes if it.path not in event.authorship.left)
            yield from ((it, *ends) for it in own if not is_by_product(it.path))
        elif isinstance(event, Restored):
            yield from ((it, event.before, event.after) for it in event.changes if not is_by_product(it.path))


def _step_by_step(log: Sequence[Event]) -> Comparison:
    """From the log alone, where the checkpoints are on another machine or damaged."""
    files: dict[str, Change] = {}
    for change, _, _ in _changes(log):
        known = files.get(change.path, Change(change.path, change.kind))
        files[change.path] = replace(
            known, added=known.added + change.added, removed=known.removed + change.removed
        )
    events = map(unwrapped, withhold_secret_files(log).events)
    diff = "".join(event.diff for event in events if isinstance(event, ToolFinished))
    note = "\\ The checkpoints are not on this machine, so each step's diff follows the last\n"
    return Comparison([files[path] for path in sorted(files)], note + diff)
