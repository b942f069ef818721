"""A restore that can be looked at before it is applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agent_tui_sandboxes.checkpoints import Change
from agent_tui_sandboxes.checkpoints.trees import Difference
from agent_tui_sessions.events import Restored

Kind = Literal["undo", "redo", "rewind", "revert"]
_NAMED_FILES = 40


@dataclass(frozen=True)
class Plan:
    kind: Kind
    summary: str  # one line, such as: Undo the turn "fix the totals"
    seq: int  # of the log's last event when the plan was made
    target: int
    changes: list[Change] = field(default_factory=list)  # from the files as they are now
    diff: str = ""
    conflicts: list[str] = field(default_factory=list)  # "path: why"; these files are left as they are
    uncovered: list[str] = field(default_factory=list)  # what cannot be taken back, or only roughly
    conversation: int | None = None  # the seq that the conversation goes on from, if it moves
    kept: list[str] = field(default_factory=list)  # files that stay ahead of a rewound conversation
    edits: Mapping[str, Difference] = field(default_factory=dict, repr=False)
    moves: Mapping[str, str] = field(default_factory=dict)  # from: to, of what no checkpoint covers


def note_for_model(plan: Plan, restored: Restored) -> str:
    # The summary may quote a prompt, and one that was rewound must not come back this way.
    is_summary_safe = plan.conversation is None and plan.kind != "rewind"
    lines = [f"The user went back in time: {plan.summary if is_summary_safe else plan.kind}."]
    changed = [f"{change.path} ({change.kind})" for change in restored.changes]
    stuck = "\n".join(restored.conflicts)
    changed += [
        f"{to} (moved back from {path})" for path, to in plan.moves.items() if f"{path}: " not in stuck
    ]
    for heading, items in (
        ("That changed these files, so read them again before relying on them", changed),
        ("These files were left as they are", restored.conflicts),
        ("These files keep changes made after this point, which you no longer see here", plan.kept),
    ):
        if items:
            more = f" and {len(items) - _NAMED_FILES} more" if items[_NAMED_FILES:] else ""
            lines.append(f"{heading}: {', '.join(items[:_NAMED_FILES])}{more}.")
    if not changed:
        lines.append("No file was changed by it.")
    return "\n".join(lines)
