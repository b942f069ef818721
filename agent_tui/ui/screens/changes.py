"""Changed files as rows, and the preview of a restore."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from agent_tui.ui.blocks import Block
from agent_tui.util.text import one_line
from agent_tui_sandboxes.checkpoints.compare import shortened

from .content import Prose, Span, diff, section, spaced
from .picker import Item

if TYPE_CHECKING:
    from agent_tui.history.restore_plan import Plan

_KINDS = {"added": ("A ", "success"), "modified": ("M ", "warning"), "deleted": ("D ", "error")}


class Change(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def added(self) -> int: ...
    @property
    def removed(self) -> int: ...


def change_item(change: Change) -> Item[str]:
    return Item(change.path, change.path, fact=line_counts([change]), lead=[_KINDS[change.kind]])


def change_list(changes: Sequence[Change]) -> list[Block]:
    return [Prose(one_line(it.path, 4096), " ", *line_counts([it]), marker=_KINDS[it.kind]) for it in changes]


def uncovered_section(uncovered: Sequence[str]) -> list[Block]:
    return section(("Not covered by checkpoints", "warning"), [Prose(it, marker="· ") for it in uncovered])


def preview(plan: "Plan") -> list[Block]:
    """What would go wrong comes first, so that it cannot be scrolled out of sight."""
    conflicts = [Prose(conflict, marker=("✗ ", "error")) for conflict in plan.conflicts]
    objection = [Prose(f"{plan.objection}. Return to where the agent worked first.")] * bool(plan.objection)
    unsure = [Prose(one_line(path, 4096), marker="? ") for path in shortened(plan.unsure)]
    jobs = [Prose(f"The background command of step {step} is stopped.") for step in plan.jobs]
    return spaced(
        [Prose(plan.summary), *jobs],
        section(("git has moved on", "error"), objection),
        section(("Conflicts", "error"), conflicts, "your edits stay as they are"),
        section(("May be your own changes", "warning"), unsure, "/redo PATH brings one back"),
        uncovered_section(plan.uncovered),
        section("Left as it is", [Prose(remark, marker="· ") for remark in plan.left]),
        change_list(plan.changes),
        diff(plan.diff),
    )


def line_counts(changes: Sequence[Change]) -> list[Span]:
    added = sum(change.added for change in changes)
    removed = sum(change.removed for change in changes)
    counts = [(f" +{added}", "success", added), (f" −{removed}", "error", removed)]
    return [(text, role) for text, role, count in counts if count]
