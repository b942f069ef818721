"""Done means checked."""

from agent_tui.core.extension import Extension


class Checking(Extension):
    pass
