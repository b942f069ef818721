"""The user's commands before and after a tool, on a prompt and on stop."""

from agent_tui.core.extension import Extension


class Hooks(Extension):
    pass
