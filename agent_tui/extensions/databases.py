"""The databases that the model may query."""

from agent_tui.core.extension import Extension


class Databases(Extension):
    pass
