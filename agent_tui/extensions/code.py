"""What the agent knows of the code."""

from agent_tui.core.extension import Extension


class CodeKnowledge(Extension):
    pass
