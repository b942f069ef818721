"""What the user is told when a session opens without a sandbox."""

from agent_tui.config.settings import Settings
from agent_tui_sessions.events import Configured

_COMMANDS_ASK = "commands run unsandboxed on your machine, and ask first even in auto mode"


def no_sandbox_notice(hints: str, settings: Settings, resumed: Configured | None) -> str:
    """The `hints` are given once in a session."""
    lint = " Your `lint` commands are not run." if settings.lint else ""
    if resumed and resumed.sandbox == "none":
        return f"There is still no sandbox: {_COMMANDS_ASK}.{lint} `agent-tui doctor` says how to get one."
    lost = f"This session ran in {resumed.sandbox}. " if resumed and resumed.sandbox else ""
    return f"{lost}No sandbox was found, so {_COMMANDS_ASK}.{lint} To get one:\n{hints}"
