"""What each mode means, in a few words."""

from agent_tui_sessions.records import Mode

_MEANINGS: dict[Mode, str] = {
    "plan": "read-only: it looks and plans, and changes nothing",
    "ask": "asks before edits and commands",
    "edit": "edits freely, and asks before commands",
    "auto": "asks only for what leaves the sandbox",
}
_EXCEPTIONS = {
    ("auto", "local"): "runs commands unasked, with no sandbox",
    ("auto", "none"): "edits freely; with no sandbox, commands still ask",
}


def meaning(mode: Mode, sandbox: str) -> str:
    """`sandbox` is the kind of the session's sandbox."""
    return _EXCEPTIONS.get((mode, sandbox), _MEANINGS[mode])
