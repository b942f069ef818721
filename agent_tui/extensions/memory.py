"""What the agent remembers of the project."""

from agent_tui.core.extension import Extension


class Remembering(Extension):
    pass
