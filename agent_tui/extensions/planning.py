"""Plans and questions that the user answers."""

from agent_tui.core.extension import Extension


class Planning(Extension):
    pass
