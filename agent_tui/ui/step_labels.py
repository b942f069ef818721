"""A step's short name, failure label and status mark, for the chat and the trace."""

from typing import TYPE_CHECKING

from rich.text import Text

from agent_tui_sessions.events import ToolFinished

from .themes import Palette

if TYPE_CHECKING:
    from agent_tui_tools.base import Display

PLAN = "propose_plan"
QUESTION = "ask_user"
_OUTCOMES = {
    "error": "failed",
    "invalid": "bad arguments",
    "denied": "denied",
    "rejected": "rejected",
    "cancelled": "interrupted",
    "unknown": "outcome unknown",
}


def display_of(tool: str) -> "Display":
    from agent_tui.extensions import catalog  # the first frame is drawn without the tools

    return catalog.display_of(tool)


def short_name(tool: str) -> str:
    return display_of(tool).label or tool


def failure_label(finished: ToolFinished) -> str:
    """What went wrong, in a word or two; empty if nothing did."""
    if finished.outcome in ("ok", "error") and (code := finished.details.get("exit_code")):
        return f"exit {code}"
    if finished.outcome == "rejected" and finished.tool == QUESTION:
        return "skipped"
    return _OUTCOMES.get(finished.outcome, "")


def status_mark(finished: ToolFinished | None, palette: Palette) -> Text:
    if finished is None:
        return Text("▸", palette.primary)
    if not failure_label(finished):
        return Text("✓", palette.success)
    return Text("✗", palette.warning if finished.outcome in ("rejected", "cancelled") else palette.error)
