"""What the log has taught about the tools."""

from agent_tui.core.extension import Extension


class Learning(Extension):
    pass
