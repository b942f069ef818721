"""The agent's share of some changes, in the terms of the session's log."""

from dataclasses import dataclass, replace

from agent_tui_sandboxes.checkpoints import Change, Checkpoints, Comparison
from agent_tui_sandboxes.checkpoints.comparing import describe
from agent_tui_sandboxes.tracking.attribution import Attribution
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


def summary_of(checkpoints: Checkpoints, attribution: Attribution) -> Recorded:
    work, end = attribution.work, attribution.last.checkpoint
    comparison = describe(checkpoints.objects, work.differences)
    changes = {path: Change(path, "modified") for path in work.mixed}
    for change in comparison.changes:
        first = changes.get(change.path, replace(change, added=0, removed=0))
        changes[change.path] = replace(
            first, added=first.added + change.added, removed=first.removed + change.removed
        )
    left = sorted(work.left.items(), key=lambda item: (item[1] == "other", item[0]))
    authorship = Authorship(
        parts=work.parts(checkpoints, end),
        unsure=sorted(work.unsure & {*changes, *(change.path for change in comparison.ignored)}),
        left=dict(left[:_MOST_LEFT]),
    )
    return Recorded(end, authorship, replace(comparison, changes=[changes[it] for it in sorted(changes)]))
