"""Tools that other packages register."""

from agent_tui.core.extension import Extension


class Plugins(Extension):
    pass
