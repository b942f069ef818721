"""What each mode means, in a few words."""

from agent_tui_sessions.records import Mode

_MEANINGS: dict[Mode, str] = {
    "ask": "edits and commands need a yes",
    "edit": "only commands need a yes",
    "auto": "only what leaves the sandbox needs a yes",
    "plan": "read-only",
}


def meaning(mode: Mode, isolated: bool) -> str:
    return "commands run unasked, with no sandbox" if mode == "auto" and not isolated else _MEANINGS[mode]
