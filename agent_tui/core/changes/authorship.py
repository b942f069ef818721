"""The agent's share of some changes, in the terms of the session's log."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from agent_tui_sandboxes.checkpoints.compare import Change, Comparison, describe, secret_changes
from agent_tui_sandboxes.checkpoints.store import Checkpoints
from agent_tui_sandboxes.checkpoints.tracking.agent_changes import Work
from agent_tui_sessions.records import Authorship, FileChange

_MOST_LEFT = 200


@dataclass(frozen=True)
class Recorded:
    checkpoint: str
    authorship: Authorship
    comparison: Comparison  # of the agent's share

    @property
    def changes(self) -> list[FileChange]:
        return [FileChange.model_validate(it, from_attributes=True) for it in self.comparison.changes]


def summary_of(checkpoints: Checkpoints, work: Work, end: str) -> Recorded:
    """Blocking: call from `in_thread`."""
    comparison = describe(checkpoints.objects, work.differences)
    changes = {path: Change(path, "modified") for path in work.mixed}
    for change in comparison.changes:
        first = changes.get(change.path, replace(change, added=0, removed=0))
        changes[change.path] = replace(
            first, added=first.added + change.added, removed=first.removed + change.removed
        )
    left = sorted(work.left.items(), key=lambda item: (item[1] == "other", item[0]))
    unlisted = comparison.ignored + secret_changes(work.differences)
    authorship = Authorship(
        parts=work.parts(checkpoints, end),
        unsure=sorted(work.unsure & {*changes, *(change.path for change in unlisted)}),
        left=dict(left[:_MOST_LEFT]),
    )
    return Recorded(end, authorship, replace(comparison, changes=[changes[it] for it in sorted(changes)]))


def summary_of_restore(checkpoints: Checkpoints, before: str, after: str, paths: Collection[str]) -> Recorded:
    """`paths` are those that it wrote. Others may have saved files meanwhile, which a redo must spare."""
    work = Work(before)
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    for difference in checkpoints.trees.differences(before, after):
        if difference.path in paths or difference.path in folders or not difference.covered:
            work.add(difference)
        else:
            work.leave(difference, "other")
    return summary_of(checkpoints, work, after)
