"""What each mode means, in a few words."""

from agent_tui_sessions.records import Mode

_MEANINGS: dict[Mode, str] = {
    "plan": "read-only: it looks and plans, and changes nothing",
    "ask": "asks before edits and commands",
    "edit": "edits freely, and asks before commands",
    "auto": "asks only for what leaves the sandbox",
}


def meaning(mode: Mode, isolated: bool) -> str:
    return "runs commands unasked, with no sandbox" if mode == "auto" and not isolated else _MEANINGS[mode]
