"""Tools that the agent writes for itself."""

from agent_tui.core.extension import Extension


class Toolmaking(Extension):
    pass
