"""How a step is named and marked, in the chat and in the trace alike."""

from rich.text import Text

from agent_tui_sessions.events import ToolFinished

from .themes import Palette

_SHORT_NAMES = {"read_file": "read", "write_file": "write", "edit_file": "edit", "update_plan": "plan"}
_OUTCOMES = {
    "error": "failed",
    "invalid": "bad arguments",
    "denied": "denied",
    "rejected": "rejected",
    "cancelled": "interrupted",
    "unknown": "outcome unknown",
}


def short_name(tool: str) -> str:
    return _SHORT_NAMES.get(tool, tool)


def trouble(finished: ToolFinished) -> str:
    """What went wrong, in a word or two; empty if nothing did."""
    if finished.outcome in ("ok", "error") and (code := finished.details.get("exit_code")):
        return f"exit {code}"
    return _OUTCOMES.get(finished.outcome, "")


def mark(finished: ToolFinished | None, palette: Palette) -> Text:
    if finished is None:
        return Text("▸", palette.primary)
    if not trouble(finished):
        return Text("✓", palette.success)
    return Text("✗", palette.warning if finished.outcome in ("rejected", "cancelled") else palette.error)
