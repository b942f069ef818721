"""How a check's result is put, for the user and the model alike."""

from collections.abc import Sequence

from agent_tui.util.text import one_line
from agent_tui.util.units import format_seconds
from agent_tui_sessions.events import Checked

from ..loop_detection.extension import name_some


def outcome(checked: Checked) -> str:
    if checked.exit_code is None:
        return f"stopped after {format_seconds(checked.seconds)}"
    return f"exit code {checked.exit_code}"


def verdict(checked: Checked) -> str:
    command = one_line(checked.command, 100)
    if checked.exit_code == 0:
        text = f"Checked: `{command}` passed in {format_seconds(checked.seconds)}."
    else:
        text = f"The check `{command}` failed: {outcome(checked)}."
    return f"{text} {flag_tests(checked.changed_tests)}" if checked.changed_tests else text


def flag_tests(paths: Sequence[str]) -> str:
    return f"Tests or their settings were changed: {name_some(paths)}."
